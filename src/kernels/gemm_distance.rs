//! Squared Euclidean distances of high-dimensional points by a double-precision matrix product.
//!
//! It uses ‖x − y‖² / 2 = ‖x‖² / 2 + ‖y‖² / 2 − x · y on centered coordinates. The rounding differs
//! from that of the exact kernels, so the results may be summed but not compared.

use std::cell::OnceCell;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::f64x32::F64x32;
use super::gemm::{PackedRow, Panels, subtract_product};
use crate::data::{LANES, LaneArray};
use crate::distance::{Norm, Points};
use crate::runtime::vectorized;

/// The product loses precision by cancellation when two points are much nearer to each other than
/// to the center. A squared distance below this fraction of the sum of their squared norms is
/// recomputed directly.
const MIN_RELATIVE_DISTANCE: f64 = 1.0 / 128.0;

/// A block of points from which a center has been subtracted.
pub(crate) struct CenteredBlock {
    /// The centered coordinates, in row-major order.
    values: Vec<f64>,
    /// Half of each point's squared norm.
    offsets: Vec<f64>,
    panels: OnceCell<Panels<f64, 8>>,
}

impl CenteredBlock {
    /// Returns whether `norm` is the squared Euclidean and `points` has enough features and blocks
    /// to amortize the cost of packing.
    pub fn should_use_gemm(norm: &Norm, points: &Points) -> bool {
        *norm == Norm::SquaredL2 && points.feature_count >= 24 && points.block_count() >= 8
    }

    pub fn new(points: &Points, block_index: usize, center: &[f64]) -> Self {
        let point_count = points.valid_lanes(block_index).count_ones() as usize;
        let mut values = vec![0.0; point_count * points.feature_count];
        let mut offsets = Vec::with_capacity(point_count);
        vectorized!(simd => {
            let rows = values.chunks_mut(points.feature_count);
            for (point_index, row) in (block_index * LANES..).zip(rows) {
                points.copy_point(point_index, 0, row);
                row.iter_mut().zip(center).for_each(|(value, center)| *value -= center);
                let (chunks, remainder) = row.as_chunks::<8>();
                let mut squares = f64x8::splat(simd, 0.0);
                for chunk in chunks {
                    let chunk = f64x8::from_slice(simd, chunk);
                    squares += chunk * chunk;
                }
                let squared_norm =
                    remainder.iter().fold(squares.reduce_sum(), |sum, value| sum + value * value);
                offsets.push(squared_norm / 2.0);
            }
        });
        Self { values, offsets, panels: OnceCell::new() }
    }

    fn get_rows(&self) -> Vec<PackedRow<'_, f64>> {
        let rows = self.values.chunks(self.values.len() / self.offsets.len()).zip(&self.offsets);
        rows.map(|(values, &offset)| PackedRow { values, offset }).collect()
    }

    /// Computes [`Norm::measure_tile`] from this block to `other`, which must have the same center.
    /// `get_blocks` returns both uncentered blocks, and is only called for nearby pairs.
    #[inline(always)]
    pub fn measure_tile<'a, S: Simd>(
        &self,
        simd: S,
        other: &Self,
        get_blocks: impl Fn() -> [&'a [LaneArray]; 2],
        mut visit: impl FnMut(usize, F64x32<S>),
    ) {
        let rows = self.get_rows();
        let panels = other.panels.get_or_init(|| Panels::new(&other.get_rows()));
        let mut tile = [LaneArray::splat(0.0); LANES];
        panels.multiply_rows(simd, &rows, &mut tile, true, subtract_product::<S, f64x8<S>>);
        for (lane, row) in rows.iter().enumerate() {
            let half_distances = F64x32::load(simd, &tile[lane]);
            let half_norms = F64x32::load(simd, &panels.offsets) + F64x32::splat(simd, row.offset);
            let thresholds = half_norms * F64x32::splat(simd, MIN_RELATIVE_DISTANCE);
            let distances = if (half_distances - thresholds).any_le(0.0) {
                let [query_block, target_block] = get_blocks();
                Norm::SquaredL2.measure_row_to_block(simd, query_block, lane, target_block)
            } else {
                half_distances + half_distances
            };
            visit(lane, distances);
        }
    }
}
