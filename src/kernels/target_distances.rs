//! Squared Euclidean distances from row-major points to a few fixed targets, by a matrix product.
//! Only the targets are transposed. The rounding error is relative to the two squared norms.

use fearless_simd::f64x8;

use super::gemm::{PackedRow, Panels, subtract_product};
use crate::data::{LANES, LaneArray};
use crate::math::{fast_max, fold_lanes};
use crate::runtime::vectorized;

pub(crate) struct TargetDistances {
    blocks: Vec<Panels<f64, 8>>,
    target_count: usize,
}

impl TargetDistances {
    /// Packs the targets in `values`, which has `feature_count` columns in row-major order.
    pub fn new(values: &[f64], feature_count: usize) -> Self {
        let pack_block = |values: &[f64]| Panels::new_unpadded(&split_rows(values, feature_count));
        Self {
            blocks: values.chunks(LANES * feature_count).map(pack_block).collect(),
            target_count: values.len() / feature_count,
        }
    }

    /// Writes the squared distances from up to 32 row-major `rows` to every target into `out`, in
    /// row-major order.
    pub fn compute_distances(&self, rows: &[f64], out: &mut [f64]) {
        let rows = split_rows(rows, self.blocks[0].feature_count());
        let mut tile = [LaneArray::splat(0.0); LANES];
        for (first_target, block) in (0..).step_by(LANES).zip(&self.blocks) {
            vectorized!(simd => {
                block.multiply_rows(simd, &rows, &mut tile, true, subtract_product::<_, f64x8<_>>)
            });
            for (out, distances) in out.chunks_mut(self.target_count).zip(&tile[..rows.len()]) {
                for (out, half_distance) in out[first_target..].iter_mut().zip(distances.iter()) {
                    *out = fast_max(2.0 * half_distance, 0.0);
                }
            }
        }
    }
}

fn split_rows(values: &[f64], feature_count: usize) -> Vec<PackedRow<'_, f64>> {
    let mut rows = Vec::with_capacity(LANES);
    vectorized!(_ => for values in values.chunks(feature_count) {
        let offset = fold_lanes(values, |value| value * value, |a, b| a + b) / 2.0;
        rows.push(PackedRow { values, offset });
    });
    rows
}
