//! The prefilter: lower bounds on distances from an `f32` or int8 matrix product.
//!
//! Each bound accounts for the worst-case rounding error, so the prefilter never discards a true
//! neighbor. The pairs that pass are re-ranked by exact distance. A *filter value* is a lower bound
//! in the units of the quantized coordinates.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::distance::BoundingBox;
use super::f64x32::to_mask;
use super::gemm::{PackedRow, Panels, count_roundings, subtract_product};
use super::{int8, lower_bound};
use crate::data::{LANES, LaneArray, Mask, iter_lanes, sample_evenly};
use crate::distance::{Norm, Points};
use crate::math::{compute_power_of_two_scale, fast_max};
use crate::runtime::{parallel, vectorized};

/// The number of rows in a panel: half a block, which is one cache line per feature.
const PANEL_ROWS: usize = 16;

/// The binary exponent to which the largest coordinate is scaled, so that sums of squares do not
/// overflow `f32`.
const PACKED_EXPONENT: i32 = 44;

/// The largest relative standard error of an estimated distance. For embeddings, it is well below
/// the gap between consecutive neighbors.
const MAX_ESTIMATE_ERROR: f32 = 0.004;

/// The largest relative error of a lower bound that is not refined.
const MAX_TIGHT_ERROR: f32 = 5e-4;

/// The int8 bound underestimates a squared distance by about 1/40 of a point's squared distance
/// from the center. If the squared distance between nearby points is below this fraction of the
/// latter, too many pairs would pass.
const MIN_INT8_DISTANCE_RATIO: f64 = 0.25;

const VALUES_PER_TASK: usize = 1 << 15;

/// The map from points to the low-precision coordinates of the prefilter. The coordinates are
/// centered, because the rounding error grows with the distance from the origin.
pub(crate) struct Quantizer {
    center: Vec<f64>,
    scale: f64,
    /// The product of `scale` and each feature's weight.
    factors: Vec<f64>,
    kernel: PrefilterKernel,
    /// The reduced distance that corresponds to a filter value of 1.
    unit: f64,
    inverse_unit: f64,
    /// An upper bound on the relative error of a sum over the features, with a safety margin.
    relative_error: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum PrefilterKernel {
    /// ‖x − y‖² / 2 = ‖x‖² / 2 + ‖y‖² / 2 − x · y.
    DotProduct,
    /// The same product in [`int8`] arithmetic, which underestimates by a few percent.
    Int8DotProduct,
    /// Σ |x − y| = Σ 2 max(x, y) − Σ x − Σ y, which takes two operations per feature instead of
    /// three.
    MaxSum,
    /// Σ min(|x − y|, cap).
    ClippedSum { cap: f32 },
}

/// Points in the coordinates of a [`Quantizer`], in row-major order. Each row starts with its
/// offset.
pub(crate) struct QuantizedRows {
    words: Vec<f32>,
    stride: usize,
}

impl QuantizedRows {
    #[inline(always)]
    pub fn get_row(&self, point_index: usize) -> PackedRow<'_, f32> {
        let words = &self.words[point_index * self.stride..][..self.stride];
        PackedRow { values: &words[1..], offset: words[0] }
    }

    /// Packs up to 32 points, given by `point_indices`, into a block.
    pub fn pack_block(&self, point_indices: impl Iterator<Item = usize>) -> QuantizedBlock {
        let rows: Vec<_> = point_indices.map(|point_index| self.get_row(point_index)).collect();
        QuantizedBlock::new_unpadded(&rows)
    }
}

/// Up to 32 quantized points, transposed to form the lanes of a tile.
pub(crate) type QuantizedBlock = Panels<f32, PANEL_ROWS>;

/// The result of filtering up to 32 rows against a block.
pub(crate) struct FilteredTile {
    /// The filter value of each row and lane.
    pub values: [LaneArray<f32>; LANES],
    /// For each row that passed, the lanes whose filter value is within the threshold of the row or
    /// of the lane.
    pub masks: [Mask; LANES],
}

impl FilteredTile {
    pub fn new() -> Self {
        Self { values: [LaneArray::splat(0.0); LANES], masks: [0; LANES] }
    }
}

impl Quantizer {
    /// Returns a quantizer that is centered on `points` and covers every point inside `boxes`.
    pub fn new(norm: &Norm, points: &Points, boxes: &[&BoundingBox]) -> Self {
        let center = points.estimate_center();
        let get_weight = |i: usize| match norm {
            Norm::ClippedL1(weights) => weights[i],
            _ => 1.0,
        };
        let max_extent = (boxes.iter().flat_map(|bounds| bounds.iter().zip(&center).enumerate()))
            .map(|(i, ([low, high], middle))| (high - middle).max(middle - low) * get_weight(i))
            .fold(1e-130, f64::max);
        let scale = compute_power_of_two_scale(PACKED_EXPONENT, max_extent);
        let (kernel, unit) = match norm {
            Norm::SquaredL2
                if points.row_major.is_some() && is_int8_sufficient(points, &center) =>
            {
                (PrefilterKernel::Int8DotProduct, 2.0 / scale / scale)
            }
            Norm::SquaredL2 => (PrefilterKernel::DotProduct, 2.0 / scale / scale),
            Norm::ClippedL1(weights) if !can_reach_clip(weights, boxes) => {
                (PrefilterKernel::MaxSum, 1.0 / scale)
            }
            Norm::L1 => (PrefilterKernel::MaxSum, 1.0 / scale),
            Norm::ClippedL1(_) => (PrefilterKernel::ClippedSum { cap: scale as f32 }, 1.0 / scale),
        };
        let factors = Vec::from_fn(center.len(), |i| get_weight(i) * scale);
        let relative_error = (count_roundings(center.len()) + 8) as f64 * f64::from(f32::EPSILON);
        Self { center, scale, factors, kernel, unit, inverse_unit: unit.recip(), relative_error }
    }

    /// Returns this quantizer with `f32` instead of int8 arithmetic, for scans with too few pairs
    /// to benefit from the coarser filter.
    pub fn without_int8(self) -> Self {
        Self {
            kernel: if self.is_int8() { PrefilterKernel::DotProduct } else { self.kernel },
            ..self
        }
    }

    pub fn is_int8(&self) -> bool {
        self.kernel == PrefilterKernel::Int8DotProduct
    }

    /// Returns the largest filter value that a pair within the reduced distance `bound` can have.
    #[inline]
    pub fn to_threshold(&self, bound: f64) -> f32 {
        // `bound` is non-negative, so incrementing the bits gives the next float, up to infinity.
        f32::from_bits((self.to_filter_value(bound).to_bits() + 1).min(f32::INFINITY.to_bits()))
    }

    /// Converts a `reduced` distance to a filter value, which is within the threshold of any
    /// distance that is at least as large.
    #[inline]
    pub fn to_filter_value(&self, reduced: f64) -> f32 {
        (reduced * self.inverse_unit) as f32
    }

    /// Returns a tighter lower bound on the reduced distance between the points at `index_a` and
    /// `index_b`, whose filter value is `value`.
    #[inline(always)]
    pub fn refine_lower_bound<S: Simd>(
        &self,
        simd: S,
        value: f32,
        (points_a, index_a): (&Points, usize),
        (points_b, index_b): (&Points, usize),
    ) -> f64 {
        let filter_bound = self.to_reduced_distance(value);
        match (&points_a.row_major, &points_b.row_major) {
            (Some(view_a), Some(view_b))
                if matches!(
                    self.kernel,
                    PrefilterKernel::DotProduct | PrefilterKernel::Int8DotProduct
                ) =>
            {
                let (a, b) = (view_a.get_stored_row(index_a), view_b.get_stored_row(index_b));
                fast_max(filter_bound, lower_bound::compute_lower_bound(simd, a, b, self.scale))
            }
            _ => filter_bound,
        }
    }

    /// Returns whether the filter value `value` of two `rows` is so close to their distance that
    /// [`Self::refine_lower_bound`] would gain nothing.
    #[inline(always)]
    pub fn is_tight(&self, value: f32, [a, b]: [PackedRow<f32>; 2]) -> bool {
        self.kernel == PrefilterKernel::DotProduct
            && value * MAX_TIGHT_ERROR > self.relative_error as f32 * (a.offset + b.offset)
    }

    /// Returns the smallest reduced distance that a pair with the filter value `value` can have.
    #[inline(always)]
    pub fn to_reduced_distance(&self, value: f32) -> f64 {
        if value > 0.0 { f64::from(value) * self.unit } else { 0.0 }
    }

    /// Returns a slightly low estimate of what the filter value `value` of two `rows` would be
    /// without quantization. Returns `None` unless the kernel is int8 and the estimate is accurate
    /// enough.
    #[inline(always)]
    pub fn estimate_distance(&self, value: f32, rows: [PackedRow<f32>; 2]) -> Option<f32> {
        let estimate = self.is_int8().then(|| {
            int8::estimate_distance(value, rows, self.center.len(), MAX_ESTIMATE_ERROR)
        })??;
        Some(estimate * (1.0 - MAX_ESTIMATE_ERROR))
    }

    pub fn quantize_points(&self, points: &Points) -> QuantizedRows {
        let feature_count = points.feature_count;
        let stride =
            1 + if self.is_int8() { int8::count_words(feature_count) } else { feature_count };
        let points_per_task = VALUES_PER_TASK.div_ceil(feature_count);
        let mut words = vec![0.0; points.len() * stride];
        let tasks = words.chunks_mut(points_per_task * stride).enumerate();
        parallel::for_each(tasks, |(task_index, words)| {
            let mut point = vec![0.0; feature_count];
            let mut values = vec![0.0; feature_count.next_multiple_of(int8::CHUNK_SIZE)];
            vectorized!(simd => {
                let rows = words.chunks_exact_mut(stride);
                for (point_index, out) in (task_index * points_per_task..).zip(rows) {
                    points.copy_point(point_index, 0, &mut point);
                    for (((value, coordinate), center), factor) in
                        values.iter_mut().zip(&point).zip(&self.center).zip(&self.factors)
                    {
                        *value = ((coordinate - center) * factor) as f32;
                    }
                    out[0] = match self.kernel {
                        PrefilterKernel::Int8DotProduct => {
                            int8::quantize_row(simd, &values, &mut out[1..])
                        }
                        _ => {
                            out[1..].copy_from_slice(&values[..feature_count]);
                            self.compute_offset(&values)
                        }
                    };
                }
            });
        });
        QuantizedRows { words, stride }
    }

    /// Returns the terms of the kernel's formula that depend only on the row `values`, minus the
    /// row's contribution to the error bound.
    #[inline(always)]
    fn compute_offset(&self, values: &[f32]) -> f32 {
        let (mut sums, mut norms) = ([0.0; int8::CHUNK_SIZE], [0.0; int8::CHUNK_SIZE]);
        let is_dot_product = self.kernel == PrefilterKernel::DotProduct;
        for chunk in values.as_chunks::<{ int8::CHUNK_SIZE }>().0 {
            for ((sum, norm), value) in sums.iter_mut().zip(&mut norms).zip(chunk.map(f64::from)) {
                *sum += value;
                *norm += if is_dot_product { value * value / 2.0 } else { value.abs() };
            }
        }
        let [sum, norm] = [sums, norms].map(|lanes| lanes.iter().sum::<f64>());
        let row_term = match self.kernel {
            PrefilterKernel::MaxSum => -sum,
            PrefilterKernel::ClippedSum { .. } => 0.0,
            _ => norm,
        };
        let underflow_margin = values.len() as f64 * f64::from(f32::MIN_POSITIVE);
        (row_term - self.relative_error * norm - underflow_margin) as f32
    }

    /// Sets `out[i][lane]` to the filter value between `rows[i]` and the point in `lane` of
    /// `block`.
    #[inline(always)]
    pub fn compute_tile<S: Simd>(
        &self,
        simd: S,
        rows: &[PackedRow<f32>],
        block: &QuantizedBlock,
        out: &mut [LaneArray<f32>; LANES],
    ) {
        match self.kernel {
            PrefilterKernel::DotProduct => {
                block.multiply_rows(simd, rows, out, true, subtract_product::<S, f32x16<S>>)
            }
            PrefilterKernel::Int8DotProduct => int8::multiply_rows(simd, rows, block, out),
            PrefilterKernel::MaxSum => block.multiply_rows(
                simd,
                rows,
                out,
                false,
                #[inline(always)]
                |sum, a: f32x16<S>, b| a.max(b).mul_add(2.0, sum),
            ),
            PrefilterKernel::ClippedSum { cap } => block.multiply_rows(
                simd,
                rows,
                out,
                false,
                #[inline(always)]
                |sum: f32x16<S>, a, b| sum + (a - b).abs().min(cap),
            ),
        }
    }

    /// Filters up to 32 `rows` against `block`, and writes the values and masks to `out`. A pair
    /// passes if it is within the threshold of its row or of its lane. Returns the mask of the
    /// `rows` for which any pair passes.
    pub fn filter_tile(
        &self,
        (rows, row_thresholds): (&[PackedRow<f32>], &LaneArray<f32>),
        (block, lane_thresholds): (&QuantizedBlock, &LaneArray<f32>),
        out: &mut FilteredTile,
    ) -> Mask {
        vectorized!(simd => {
            self.compute_tile(simd, rows, block, &mut out.values);
            let (low_thresholds, high_thresholds) = load_halves(simd, lane_thresholds);
            let mut passed_rows = 0;
            for i in 0..rows.len().min(LANES) {
                let (low, high) = load_halves(simd, &out.values[i]);
                let threshold = row_thresholds[i];
                let is_candidate = low.simd_le(low_thresholds.max(threshold))
                    | high.simd_le(high_thresholds.max(threshold));
                passed_rows |= Mask::from(is_candidate.any_true()) << i;
            }
            for i in iter_lanes(passed_rows) {
                let (low, high) = load_halves(simd, &out.values[i]);
                let threshold = row_thresholds[i];
                out.masks[i] = to_mask(
                    low.simd_le(low_thresholds.max(threshold)),
                    high.simd_le(high_thresholds.max(threshold)),
                );
            }
            passed_rows
        })
    }
}

/// Returns whether a weighted difference between points inside `boxes` can exceed 1 by more than a
/// rounding error, as differences of category codes can.
fn can_reach_clip(weights: &[f64], boxes: &[&BoundingBox]) -> bool {
    let pairs = boxes.iter().flat_map(|a| boxes.iter().map(move |b| a.iter().zip(*b)));
    let mut weighted_ranges = pairs.flat_map(|ranges| ranges.zip(weights));
    weighted_ranges.any(|(([_, high], [low, _]), weight)| (high - low) * weight > 1.0 + 1e-12)
}

/// Returns whether int8 precision separates nearby points, for most of a small sample of `points`.
/// It does not in clusters that are small relative to their distance from `center`.
fn is_int8_sufficient(points: &Points, center: &[f64]) -> bool {
    const SAMPLE_SIZE: usize = 9;
    let is_sufficient_at = |&point_index: &u32| {
        // Consecutive points are close to each other in k-d tree order.
        let [point, others @ ..] = [0, 1, 2, 3]
            .map(|offset| points.get_point((point_index as usize + offset) % points.len()));
        let [squared_radius, a, b, c] = Norm::SquaredL2
            .measure_row_to_rows(&point, [center, &others[0], &others[1], &others[2]]);
        a.min(b).min(c) >= MIN_INT8_DISTANCE_RATIO * squared_radius
    };
    let sample = sample_evenly(points.len(), SAMPLE_SIZE);
    2 * sample.iter().filter(|point_index| is_sufficient_at(point_index)).count() > sample.len()
}

#[inline(always)]
fn load_halves<S: Simd>(simd: S, values: &LaneArray<f32>) -> (f32x16<S>, f32x16<S>) {
    (
        f32x16::from_slice(simd, &values[..PANEL_ROWS]),
        f32x16::from_slice(simd, &values[PANEL_ROWS..]),
    )
}
