//! SIMD lane permutations: matrix transposition and stream compaction.

use std::range::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::blocks::{LANES, Mask};
use crate::runtime;

/// The largest number of lanes in a native vector.
const MAX_LANES: usize = 16;

/// A scalar type with a native-width SIMD vector type.
pub(crate) trait Lane: Copy + Default {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

impl Lane for f32 {
    type Vector<S: Simd> = S::f32s;
}

impl Lane for u32 {
    type Vector<S: Simd> = S::u32s;
}

impl Lane for f64 {
    type Vector<S: Simd> = S::f64s;
}

/// Sets `out[feature_index][lane]` to `rows[lane][feature_index]`. `ROWS` must be a multiple of the
/// native vector length, which holds if `ROWS` values take 64 bytes.
pub(crate) fn transpose<T: Lane, const ROWS: usize>(
    rows: [&[T]; ROWS],
    out: &mut [impl AsMut<[T]>],
) {
    dispatch!(runtime::simd_level(), simd => transpose_vectors::<_, T, ROWS>(simd, rows, out));
}

#[inline(always)]
fn transpose_vectors<S: Simd, T: Lane, const ROWS: usize>(
    simd: S,
    rows: [&[T]; ROWS],
    out: &mut [impl AsMut<[T]>],
) {
    // AVX2 needs two shuffles to interleave whole vectors, but one for their 128-bit blocks.
    match size_of::<S::f32s>() {
        32 => transpose_squares::<S, <T::Vector<S> as SimdBase<S>>::Block, ROWS>(simd, rows, out),
        _ => transpose_squares::<S, T::Vector<S>, ROWS>(simd, rows, out),
    }
}

#[inline(always)]
fn transpose_squares<S: Simd, V: SimdBase<S>, const ROWS: usize>(
    simd: S,
    rows: [&[V::Element]; ROWS],
    out: &mut [impl AsMut<[V::Element]>],
) {
    let Some(last_start) = out.len().checked_sub(V::LEN) else {
        for (feature_index, out) in out.iter_mut().enumerate() {
            out.as_mut().copy_from_slice(&rows.map(|row| row[feature_index]));
        }
        return;
    };
    let rows: [_; ROWS] = std::array::from_fn(|lane| &rows[lane][..out.len()]);
    // The last square may overlap the one before it.
    for start in (0..out.len()).step_by(V::LEN).map(|start| start.min(last_start)) {
        let features = Range::from(start..start + V::LEN);
        let out = &mut out[features];
        for first_lane in (0..ROWS / V::LEN).map(|i| i * V::LEN) {
            let mut square = [V::splat(simd, rows[0][start]); MAX_LANES];
            for i in 0..V::LEN {
                square[i] = V::from_slice(simd, &rows[first_lane + i][features]);
            }
            // Each perfect shuffle moves one bit of the row index into the feature index.
            for _ in 0..V::LEN.ilog2() {
                let previous = square;
                for i in 0..V::LEN / 2 {
                    (square[2 * i], square[2 * i + 1]) =
                        previous[i].interleave(previous[i + V::LEN / 2]);
                }
            }
            for i in 0..V::LEN {
                square[i].store_slice(&mut out[i].as_mut()[first_lane..][..V::LEN]);
            }
        }
    }
}

/// Copies the lanes that each mask selects from its block in `sources`, in order, into the blocks
/// of `targets`. The last target block is padded with the last value. The last block on either side
/// may be shorter than [`LANES`].
#[inline(always)]
pub(crate) fn compress_lanes<'b, S: Simd, T: Lane + 'b>(
    simd: S,
    sources: impl Iterator<Item = (&'b [T], Mask)>,
    mut targets: impl Iterator<Item = &'b mut [T]>,
) {
    // Several blocks are buffered before any is read back, to avoid store-forwarding stalls.
    const BUFFER_LENGTH: usize = 6 * LANES;
    let mut buffer = [T::default(); BUFFER_LENGTH + LANES];
    let mut buffered_count = 0;
    let mut padded = [T::default(); LANES];
    let vector_length = T::Vector::<S>::LEN;
    for (block, mask) in sources {
        let block = block.as_array::<LANES>().unwrap_or_else(|| {
            padded[..block.len()].copy_from_slice(block);
            &padded
        });
        for first_lane in (0..LANES).step_by(vector_length) {
            let bits = u64::from(mask >> first_lane) & ((1 << vector_length) - 1);
            T::Vector::<S>::from_slice(simd, &block[first_lane..][..vector_length])
                .compress(SimdMask::from_bitmask(simd, bits))
                .store_slice(&mut buffer[buffered_count..][..vector_length]);
            buffered_count += bits.count_ones() as usize;
        }
        if buffered_count >= BUFFER_LENGTH {
            store_blocks(&buffer[..BUFFER_LENGTH], &mut targets);
            buffer.copy_within(BUFFER_LENGTH.., 0);
            buffered_count -= BUFFER_LENGTH;
        }
    }
    if let Some(&last) = buffer[..buffered_count].last() {
        buffer[buffered_count..][..LANES].fill(last);
        store_blocks(&buffer[..buffered_count.next_multiple_of(LANES)], &mut targets);
    }
}

#[inline(always)]
fn store_blocks<'b, T: Lane + 'b>(values: &[T], targets: impl Iterator<Item = &'b mut [T]>) {
    for (values, block) in values.as_chunks::<LANES>().0.iter().zip(targets) {
        match block.as_mut_array() {
            Some(full_block) => *full_block = *values,
            None => block.copy_from_slice(&values[..block.len()]),
        }
    }
}
