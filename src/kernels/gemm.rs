//! A register-blocked matrix product (GEMM) of two blocks, in single or double precision.
//!
//! A general BLAS would repack both operands for each tile, and write every product to memory
//! before it is read. Here a block is packed once for many tiles, and each tile stays in the L1
//! cache.

use std::ops::Deref;
use std::range::Range;

use fearless_simd::prelude::*;

use crate::data::{LANES, Lane, LaneArray, transpose};

/// The number of features of a panel that stay in the L1 cache while the rows are multiplied with
/// it.
const CACHED_FEATURES: usize = 192;

/// One feature of the `N` rows of a panel, which fills a cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct CacheLine<T, const N: usize>([T; N]);

impl<T, const N: usize> Deref for CacheLine<T, N> {
    type Target = [T; N];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T, const N: usize> AsMut<[T]> for CacheLine<T, N> {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// A row of the operand that a product reads in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct PackedRow<'a, T> {
    pub(super) values: &'a [T],
    /// The constant that is added to each product of this row.
    pub(super) offset: T,
}

/// The transposed operand of a product: up to 32 rows in panels of `N` lanes, padded with the last
/// row.
pub(crate) struct Panels<T, const N: usize> {
    /// One cache line per feature of each panel, in panel-major order.
    lines: Vec<CacheLine<T, N>>,
    pub(super) offsets: LaneArray<T>,
    /// The number of lanes that the caller reads. A product need not write the others.
    pub(super) active_lane_count: usize,
}

impl<T: Lane, const N: usize> Panels<T, N> {
    pub fn new(rows: &[PackedRow<T>]) -> Self {
        let mut panels = Self::empty();
        panels.pack_rows(rows);
        panels
    }

    pub fn empty() -> Self {
        Self {
            lines: Vec::new(),
            offsets: LaneArray::splat(T::default()),
            active_lane_count: LANES,
        }
    }

    /// Replaces the contents with `rows`, reusing the allocation.
    pub fn pack_rows(&mut self, rows: &[PackedRow<T>]) {
        let feature_count = rows[0].values.len();
        let get_row = |lane: usize| rows[lane.min(rows.len() - 1)];
        self.lines.resize(feature_count * LANES / N, CacheLine([T::default(); N]));
        for (first_lane, lines) in (0..LANES).step_by(N).zip(self.lines.chunks_mut(feature_count)) {
            transpose::<T, N>(std::array::from_fn(|i| get_row(first_lane + i).values), lines);
        }
        self.offsets = LaneArray(std::array::from_fn(|lane| get_row(lane).offset));
    }

    /// Like [`new`](Self::new), for a caller that ignores the padding lanes, which products may
    /// then skip.
    pub fn new_unpadded(rows: &[PackedRow<T>]) -> Self {
        Self { active_lane_count: rows.len(), ..Self::new(rows) }
    }

    #[inline(always)]
    pub(super) fn feature_count(&self) -> usize {
        self.lines.len() / (LANES / N)
    }

    #[inline(always)]
    pub(super) fn get_panel(&self, panel_index: usize) -> &[CacheLine<T, N>] {
        &self.lines[panel_index * self.feature_count()..][..self.feature_count()]
    }

    /// Sets `out[i][lane]` to the offsets of `rows[i]` and of the row in `lane`, plus a sum that
    /// `accumulate(sum, lane_value, row_value)` updates for each feature.
    ///
    /// `V` must have `N` lanes. `is_in_place` states that `accumulate` needs no temporary register,
    /// which allows larger micro-tiles.
    #[inline(always)]
    pub fn multiply_rows<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        simd: S,
        rows: &[PackedRow<T>],
        out: &mut [LaneArray<T>; LANES],
        is_in_place: bool,
        accumulate: impl Fn(V, V, V) -> V + Copy,
    ) {
        let feature_count = self.feature_count();
        let panel_count = self.active_lane_count.div_ceil(N);
        for start in (0..feature_count).step_by(CACHED_FEATURES) {
            let features = Range { start, end: feature_count.min(start + CACHED_FEATURES) };
            // A micro-tile has as many accumulators as fit in the registers, to saturate both
            // multiply-add units.
            if size_of::<S::f32s>() == size_of::<V>() {
                for panel_index in (0..panel_count).step_by(2) {
                    let part = (panel_index, features);
                    if is_in_place {
                        self.multiply_micro_tiles::<S, V, 8, 2>(simd, part, rows, out, accumulate);
                    } else {
                        self.multiply_micro_tiles::<S, V, 4, 2>(simd, part, rows, out, accumulate);
                    }
                }
                continue;
            }
            // The rows before `split_index` use six-row micro-tiles, and the others four-row ones.
            let split_index = if is_in_place { rows.len().min(24) / 12 * 12 } else { 0 };
            for panel_index in 0..panel_count {
                let part = (panel_index, features);
                if split_index > 0 {
                    let rows = &rows[..split_index];
                    self.multiply_micro_tiles::<S, V, 6, 1>(simd, part, rows, out, accumulate);
                }
                let (rows, out) = (&rows[split_index..], &mut out[split_index..]);
                self.multiply_micro_tiles::<S, V, 4, 1>(simd, part, rows, out, accumulate);
            }
        }
    }

    /// Multiplies one range of `features` of the `PANELS` panels from `first_panel` with `rows`,
    /// `ROWS` rows at a time.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the same indices go through several arrays")]
    fn multiply_micro_tiles<
        S: Simd,
        V: SimdFloat<S, Element = T>,
        const ROWS: usize,
        const PANELS: usize,
    >(
        &self,
        simd: S,
        (first_panel, features): (usize, Range<usize>),
        rows: &[PackedRow<T>],
        out: &mut [LaneArray<T>],
        accumulate: impl Fn(V, V, V) -> V,
    ) {
        let feature_count = features.end - features.start;
        let mut lines = [&[][..]; PANELS];
        for j in 0..PANELS {
            lines[j] = &self.get_panel(first_panel + j)[features.start..][..feature_count];
        }
        for (rows, out) in rows.chunks(ROWS).zip(out.as_chunks_mut::<ROWS>().0) {
            let mut values: [&[T]; ROWS] = [&[]; ROWS];
            for i in 0..ROWS {
                values[i] = &rows[i.min(rows.len() - 1)].values[features.start..][..feature_count];
            }
            let mut sums = [[V::splat(simd, T::default()); PANELS]; ROWS];
            for feature_index in 0..feature_count {
                for j in 0..PANELS {
                    let line = V::from_slice(simd, &lines[j][feature_index].0);
                    for i in 0..ROWS {
                        let value = V::splat(simd, values[i][feature_index]);
                        sums[i][j] = accumulate(sums[i][j], line, value);
                    }
                }
            }
            for j in 0..PANELS {
                let lanes = Range::from((first_panel + j) * N..(first_panel + j + 1) * N);
                let offsets = V::from_slice(simd, &self.offsets[lanes]);
                for i in 0..ROWS {
                    let out = &mut out[i][lanes];
                    let initial = match features.start {
                        0 => offsets + V::splat(simd, rows[i.min(rows.len() - 1)].offset),
                        _ => V::from_slice(simd, out),
                    };
                    (initial + sums[i][j]).store_slice(out);
                }
            }
        }
    }
}

/// Returns the maximum number of roundings that affect any term of a product over `feature_count`
/// features. Each chunk of features is summed from zero, so this can be far below `feature_count`.
pub(crate) fn count_roundings(feature_count: usize) -> usize {
    feature_count.min(CACHED_FEATURES) + feature_count.div_ceil(CACHED_FEATURES)
}

/// Returns `sum - a * b`. With half of each squared norm as the offsets, the product is then half
/// of the squared distance.
#[inline(always)]
pub(crate) fn subtract_product<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V {
    (-a).mul_add(b, sum)
}

#[cfg(test)]
mod tests {
    use fearless_simd::f64x8;

    use super::*;
    use crate::runtime::vectorized;

    /// Only AVX-512 selects eight-row micro-tiles, so this test calls them directly on any CPU.
    #[test]
    fn eight_row_micro_tiles_equal_the_naive_product() {
        let get_value = |row_index: usize, feature_index: usize| {
            ((row_index * 7 + feature_index * 3) % 11) as f64
        };
        for (feature_count, row_count) in [(1, 1), (13, 9), (CACHED_FEATURES + 5, LANES)] {
            let values = Vec::from_fn(LANES * feature_count, |i| {
                get_value(i / feature_count, i % feature_count)
            });
            let rows: Vec<_> = (0..LANES)
                .zip(values.chunks(feature_count))
                .map(|(lane, values)| PackedRow { values, offset: lane as f64 })
                .collect();
            let panels = Panels::<f64, 8>::new(&rows);
            let rows = &rows[..row_count];
            let mut out = [LaneArray::splat(f64::NAN); LANES];
            for start in (0..feature_count).step_by(CACHED_FEATURES) {
                let features = Range { start, end: feature_count.min(start + CACHED_FEATURES) };
                for panel_index in (0..LANES / 8).step_by(2) {
                    vectorized!(simd => panels.multiply_micro_tiles::<_, f64x8<_>, 8, 2>(
                        simd,
                        (panel_index, features),
                        rows,
                        &mut out,
                        subtract_product,
                    ));
                }
            }
            for (row_index, actual) in out[..row_count].iter().enumerate() {
                let expected = std::array::from_fn(|lane| {
                    let products =
                        (0..feature_count).map(|i| get_value(row_index, i) * get_value(lane, i));
                    (row_index + lane) as f64 - products.sum::<f64>()
                });
                assert_eq!(actual.0, expected);
            }
        }
    }
}
