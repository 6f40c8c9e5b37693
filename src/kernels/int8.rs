//! Lower bounds on squared distances by int8 scalar quantization, at over three times the
//! throughput of single precision.
//!
//! A row x is quantized to x̂, whose features are integer multiples (*levels*) of a per-row *step*,
//! with a known error eₓ = ‖x − x̂‖. By the triangle inequality, ‖x − y‖ ≥ ‖x̂ − ŷ‖ − eₓ − e_y, and
//! so for any λ in (0, 1)
//!
//! ‖x − y‖² / 2 ≥ (1 − λ) ‖x̂ − ŷ‖² / 2 − (1 / λ − 1) (eₓ² + e_y²).
//!
//! The right side is an offset for each row, minus a scaled integer dot product.
//!
//! Products are accumulated in 16 bits, which is twice as fast as widening each one. Intermediate
//! sums may wrap, but the step bounds the norm of each *segment* of a row so that, by the
//! Cauchy–Schwarz inequality, the final sum fits. Levels are stored with a bias that makes them
//! positive, because x86 only multiplies a signed byte by an unsigned one. They stay below 128, so
//! that the instruction's sum of two products never saturates.

use std::range::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, i32x16};

use super::gemm::{PackedRow, Panels};
use crate::data::{LANES, LaneArray};

/// The largest absolute level of a quantized value.
const MAX_LEVEL: f32 = 63.0;
/// The constant that is added to each level, so that the stored byte is in `1..=127`.
const BIAS: i16 = 64;

/// The number of four-byte words in a segment. The low two bytes of each word go to one 16-bit
/// accumulator, and the high two bytes to another.
const WORDS_PER_SEGMENT: usize = 48;

/// The largest norm, in steps, of the values that go to one accumulator. Rounding adds less than 5,
/// and 181² < 2¹⁵.
const MAX_SEGMENT_NORM: f32 = 176.0;

/// The λ of the bound, which is tightest for pairs whose distance is 1 / λ times the sum of their
/// errors.
const LAMBDA: f64 = 1.0 / 24.0;

/// The smallest step, whose square does not underflow.
const MIN_STEP: f32 = 1e-18;

/// The number of features that [`quantize_row`] processes at a time.
pub(crate) const CHUNK_SIZE: usize = 16;

/// The length of a quantized row's header, which holds its step and its squared error.
const HEADER_WORDS: usize = 2;

/// Returns the number of words in a quantized row of `feature_count` features. After the header,
/// each segment has one word with the sums of its two halves, followed by its bytes.
pub(crate) fn count_words(feature_count: usize) -> usize {
    let data_word_count = feature_count.next_multiple_of(CHUNK_SIZE) / 4;
    HEADER_WORDS + data_word_count.div_ceil(WORDS_PER_SEGMENT) + data_word_count
}

/// Quantizes `values` into `out`, and returns the row's offset. `values` must be padded with zeros
/// to a multiple of [`CHUNK_SIZE`].
#[inline(always)]
pub(crate) fn quantize_row<S: Simd>(simd: S, values: &[f32], out: &mut [f32]) -> f32 {
    let zero = f32x16::splat(simd, 0.0);
    // Sums the lanes that go to the low half of a word, and those that go to the high half.
    let sum_halves = |sums: [f32; CHUNK_SIZE]| {
        [0, 2].map(|half| (0..4).map(|i| sums[4 * i + half] + sums[4 * i + half + 1]).sum::<f32>())
    };
    let mut max_magnitudes = zero;
    let mut max_squared_norm = 0.0_f32;
    for segment in values.chunks(4 * WORDS_PER_SEGMENT) {
        let mut squares = zero;
        for chunk in segment.as_chunks::<CHUNK_SIZE>().0 {
            let chunk = f32x16::from_slice(simd, chunk);
            max_magnitudes = max_magnitudes.max(chunk.abs());
            squares += chunk * chunk;
        }
        max_squared_norm = sum_halves(squares.into()).into_iter().fold(max_squared_norm, f32::max);
    }
    let step = (max_magnitudes.reduce_max() / MAX_LEVEL)
        .max(max_squared_norm.sqrt() / MAX_SEGMENT_NORM)
        .max(MIN_STEP);

    // Adding this constant rounds to an integer, and leaves the biased level in the lowest byte.
    let rounding_offset = (1 << 23) as f32 + f32::from(BIAS);
    let (mut squared_norm, mut squared_error) = (0.0, 0.0);
    let segments = values.chunks(4 * WORDS_PER_SEGMENT);
    for (segment, out) in segments.zip(out[HEADER_WORDS..].chunks_mut(WORDS_PER_SEGMENT + 1)) {
        let (mut sums, mut squares, mut errors) = (zero, zero, zero);
        let chunks = segment.as_chunks::<CHUNK_SIZE>().0;
        for (chunk, out) in chunks.iter().zip(out[1..].as_chunks_mut::<4>().0) {
            let scaled = f32x16::from_slice(simd, chunk) * step.recip();
            let biased = scaled + rounding_offset;
            let levels = biased - rounding_offset;
            let bytes = <[f32; CHUNK_SIZE]>::from(biased).map(|value| value.to_bits() as u8);
            sums += levels;
            squares += levels * levels;
            errors += (scaled - levels) * (scaled - levels);
            *out = std::array::from_fn(|i| f32::from_le_bytes(bytes.as_chunks().0[i]));
        }
        // (x + B)(y + B) = xy + B ((x + B / 2) + (y + B / 2)), so each row sums its levels + B / 2.
        let level_sums = sums + (segment.len() / CHUNK_SIZE) as f32 * f32::from(BIAS / 2);
        let [low, high] = sum_halves(level_sums.into()).map(|sum| u32::from(sum as i16 as u16));
        out[0] = f32::from_bits(high << 16 | low);
        squared_norm += f64::from(squares.reduce_sum());
        squared_error += f64::from(sum_halves(errors.into()).iter().sum::<f32>());
    }

    // Each margin is several times the rounding error of its term, here or in `multiply_rows`.
    let error =
        squared_error.sqrt() + 2e-5 * (values.len() as f64).sqrt() + 1e-5 * squared_error.sqrt();
    let offset =
        (1.0 - LAMBDA) * squared_norm / 2.0 * (1.0 - 2e-6) - (1.0 / LAMBDA - 1.0) * error * error;
    out[0] = (f64::from(step) * (1.0 - LAMBDA).sqrt()) as f32;
    out[1] = (error * f64::from(step)).powi(2) as f32;
    (offset * f64::from(step).powi(2)) as f32 - f32::MIN_POSITIVE
}

/// Estimates half of the squared distance between rows `a` and `b` from its `lower_bound`, assuming
/// that the quantization errors are uncorrelated with the difference. Returns `None` if the
/// relative standard error would exceed `max_error`.
#[inline(always)]
pub(crate) fn estimate_distance(
    lower_bound: f32,
    [a, b]: [PackedRow<f32>; 2],
    feature_count: usize,
    max_error: f32,
) -> Option<f32> {
    let squared_errors = a.values[1] + b.values[1];
    let estimate =
        lower_bound * (1.0 / (1.0 - LAMBDA)) as f32 + squared_errors * (1.0 / LAMBDA - 0.5) as f32;
    (2.0 * squared_errors < max_error * max_error * feature_count as f32 * estimate)
        .then_some(estimate)
}

/// Sets `out[i][lane]` to the lower bound between `rows[i]` and the row in `lane` of `panels`.
#[inline(always)]
pub(crate) fn multiply_rows<S: Simd>(
    simd: S,
    rows: &[PackedRow<f32>],
    panels: &Panels<f32, 16>,
    out: &mut [LaneArray<f32>; LANES],
) {
    // A micro-tile has as many accumulators as fit in the registers beside the operands.
    match size_of::<S::f32s>() {
        64 => multiply_micro_tiles::<S, 8, 2>(simd, rows, panels, out),
        32 => multiply_micro_tiles::<S, 2, 2>(simd, rows, panels, out),
        _ => multiply_micro_tiles::<S, 4, 1>(simd, rows, panels, out),
    }
}

/// Computes [`multiply_rows`] in micro-tiles of `ROWS` rows and `PANELS` panels.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "the same indices go through several arrays")]
fn multiply_micro_tiles<S: Simd, const ROWS: usize, const PANELS: usize>(
    simd: S,
    rows: &[PackedRow<f32>],
    panels: &Panels<f32, 16>,
    out: &mut [LaneArray<f32>; LANES],
) {
    let word_count = panels.feature_count();
    let zero = i32x16::splat(simd, 0);
    let splat_word = |value: f32| i32x16::splat(simd, value.to_bits() as i32);
    let load_line = |line: &[f32; 16]| f32x16::from_slice(simd, line).bitcast::<i32x16<S>>();
    for first_panel in (0..2).step_by(PANELS) {
        for (rows, out) in rows.chunks(ROWS).zip(out.as_chunks_mut::<ROWS>().0) {
            let rows: [_; ROWS] = std::array::from_fn(|i| rows[i.min(rows.len() - 1)]);
            let mut products = [[zero; PANELS]; ROWS];
            for start in (HEADER_WORDS..word_count).step_by(WORDS_PER_SEGMENT + 1) {
                let segment_length = (word_count - start).min(WORDS_PER_SEGMENT + 1);
                let (mut values, mut lines) = ([&[][..]; ROWS], [&[][..]; PANELS]);
                for i in 0..ROWS {
                    values[i] = &rows[i].values[start..][..segment_length];
                }
                for j in 0..PANELS {
                    lines[j] = &panels.get_panel(first_panel + j)[start..][..segment_length];
                }
                let mut sums = [[zero; PANELS]; ROWS];
                // Four words per iteration, since the loop is bound by the instruction count.
                let row_chunks = values.map(|words| words[1..].as_chunks::<4>().0);
                let line_chunks = lines.map(|lines| lines[1..].as_chunks::<4>().0);
                for chunk_index in 0..(segment_length - 1) / 4 {
                    let words = row_chunks.map(|chunks| &chunks[chunk_index]);
                    let lines = line_chunks.map(|chunks| &chunks[chunk_index]);
                    for word_index in 0..4 {
                        for i in 0..ROWS {
                            for j in 0..PANELS {
                                sums[i][j] = add_products(
                                    simd,
                                    sums[i][j],
                                    load_line(&lines[j][word_index]),
                                    splat_word(words[i][word_index]),
                                );
                            }
                        }
                    }
                }
                for i in 0..ROWS {
                    for j in 0..PANELS {
                        let level_sums = to_i16_lanes(load_line(&lines[j][0]))
                            + to_i16_lanes(splat_word(values[i][0]));
                        products[i][j] += remove_bias(simd, sums[i][j], level_sums);
                    }
                }
            }
            for i in 0..ROWS {
                for j in 0..PANELS {
                    let lanes = Range::from(16 * (first_panel + j)..16 * (first_panel + j + 1));
                    let steps = f32x16::from_slice(simd, &panels.get_panel(first_panel + j)[0][..])
                        * rows[i].values[0];
                    let offsets = f32x16::from_slice(simd, &panels.offsets[lanes]) + rows[i].offset;
                    (offsets - steps * products[i][j].to_float::<f32x16<S>>())
                        .store_slice(&mut out[i][lanes]);
                }
            }
        }
    }
}

#[inline(always)]
fn to_i16_lanes<S: Simd>(words: i32x16<S>) -> i16x32<S> {
    words.bitcast()
}

/// Adds the products of the bytes of `a` and `b` to `sums`. The accumulators have 32 bits with
/// AVX-512, and 16 bits otherwise.
#[inline(always)]
fn add_products<S: Simd>(simd: S, sums: i32x16<S>, a: i32x16<S>, b: i32x16<S>) -> i32x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(sums) = x86::add_products(simd.level(), sums.into(), a.into(), b.into()) {
        return sums.simd_into(simd);
    }
    let (a, b, low_byte_mask) = (to_i16_lanes(a), to_i16_lanes(b), i16x32::splat(simd, 0xff));
    (to_i16_lanes(sums) + (a & low_byte_mask) * (b & low_byte_mask) + (a >> 8) * (b >> 8)).bitcast()
}

/// Returns the dot products of a segment's levels, by subtracting [`BIAS`] times `level_sums` from
/// the `sums` of its biased bytes.
#[inline(always)]
fn remove_bias<S: Simd>(simd: S, sums: i32x16<S>, level_sums: i16x32<S>) -> i32x16<S> {
    match size_of::<S::f32s>() {
        64 => sums - level_sums.pairwise_dot_product(i16x32::splat(simd, BIAS)),
        _ => (to_i16_lanes(sums) - level_sums * BIAS).pairwise_dot_product(i16x32::splat(simd, 1)),
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_add_epi16, _mm256_maddubs_epi16, _mm512_dpbusd_epi32};

    use fearless_simd::prelude::*;
    use fearless_simd::{Level, i32x8, i32x16, kernel};

    type Words = [i32; 16];

    #[inline(always)]
    pub fn add_products(level: Level, sums: Words, a: Words, b: Words) -> Option<Words> {
        if let Some(avx512) = level.as_avx512() {
            return Some(add_products_avx512(avx512, sums, a, b));
        }
        Some(add_products_avx2(level.as_avx2()?, sums, a, b))
    }

    kernel!(
        #[inline(always)]
        fn add_products_avx512(simd: Avx512, sums: Words, a: Words, b: Words) -> Words {
            let load_words = |words: Words| i32x16::simd_from(simd, words).into();
            i32x16::simd_from(
                simd,
                _mm512_dpbusd_epi32(load_words(sums), load_words(a), load_words(b)),
            )
            .into()
        }
    );

    kernel!(
        #[inline(always)]
        fn add_products_avx2(simd: Avx2, sums: Words, a: Words, b: Words) -> Words {
            let process_half = |start: usize| {
                let load_words =
                    |words: Words| i32x8::from_slice(simd, &words[start..][..8]).into();
                i32x8::simd_from(
                    simd,
                    _mm256_add_epi16(
                        load_words(sums),
                        _mm256_maddubs_epi16(load_words(a), load_words(b)),
                    ),
                )
            };
            process_half(0).combine(process_half(8)).into()
        }
    );
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use fearless_simd::{Level, dispatch};

    use super::*;

    /// Rows of ±1 maximize the 16-bit sums. A row with one outlier quantizes its other features to
    /// 0, which maximizes the error.
    #[test]
    fn lower_bounds_are_valid_and_tight_for_every_micro_tile_shape() {
        let mut rng = Rng::with_seed(0);
        let segment_size = 4 * WORDS_PER_SEGMENT;
        for feature_count in [CHUNK_SIZE, segment_size, segment_size + CHUNK_SIZE, 1024] {
            let mut generate_value = |row_index: usize, feature_index: usize| match row_index % 4 {
                0 => [1.0, -1.0][row_index / 4 % 2],
                1 if feature_index == row_index % feature_count => 300.0,
                _ => rng.f32() - 0.5,
            };
            let values = Vec::from_fn(27 * feature_count, |i| {
                generate_value(i / feature_count, i % feature_count)
            });
            let values = Vec::from_iter(values.chunks(feature_count));
            for level in [Level::baseline(), Level::new()] {
                let mut words = vec![vec![0.0; count_words(feature_count)]; values.len()];
                let rows = Vec::from_iter(values.iter().zip(&mut words).map(|(values, words)| {
                    let offset = dispatch!(level, simd => quantize_row(simd, values, words));
                    PackedRow { values: words, offset }
                }));
                let panels = Panels::new(&rows);
                let mut out = [[LaneArray::splat(f32::NAN); LANES]; 2];
                dispatch!(level, simd => multiply_rows(simd, &rows, &panels, &mut out[0]));
                dispatch!(level, simd => {
                    multiply_micro_tiles::<_, 8, 2>(simd, &rows, &panels, &mut out[1])
                });
                for (a, b) in (0..rows.len()).flat_map(|a| (0..rows.len()).map(move |b| (a, b))) {
                    let differences =
                        values[a].iter().zip(values[b]).map(|(a, b)| f64::from(a - b));
                    let exact: f64 = differences.map(|value| value * value / 2.0).sum();
                    assert_eq!(out[0][a][b], out[1][a][b]);
                    let bound = f64::from(out[0][a][b]);
                    assert!(bound <= exact, "{bound} exceeds {exact} at {feature_count} features");
                    let should_be_tight = a % 4 != 1 && b % 4 != 1 && exact > 0.0;
                    assert!(!should_be_tight || bound > 0.9 * exact, "{bound} <= 0.9 * {exact}");
                }
            }
        }
    }
}
