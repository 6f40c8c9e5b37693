//! Reduced distances between points, blocks and bounding boxes.
//!
//! Every exact distance adds the same terms in feature order, without fused multiply-add. The
//! distance of a pair is therefore bit-identical in every function here and on every CPU, which
//! preserves ties. Rounding is monotonic, so the bounds from boxes also hold exactly.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::f64x32::{F64x32, load_part, parts};
use crate::data::{LANES, LaneArray, Mask, iter_lanes};
use crate::distance::Norm;
use crate::math::fast_max;

/// The minimum and maximum of each feature over a set of points.
pub(crate) type BoundingBox = [[f64; 2]];

/// The rounding of a distance, which depends on whether it is compared or only summed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    /// Without fused multiply-add, so that the result is reproducible and can be compared.
    Exact,
    /// With fused multiply-add, which is faster and as accurate, but may differ in the last bit.
    Fused,
}

/// The number of features for which two blocks fit in the L1 cache together.
const CACHED_FEATURES: usize = 40;

impl Norm {
    /// Returns `sums` plus the terms of `features`. `compute_difference(feature_index, part)`
    /// returns the differences in one 8-lane part of the vector.
    #[inline(always)]
    fn add_terms<S: Simd>(
        &self,
        rounding: Rounding,
        F64x32(mut sums): F64x32<S>,
        features: Range<usize>,
        compute_difference: impl Fn(usize, usize) -> f64x8<S>,
    ) -> F64x32<S> {
        // Each part is updated completely before the next, so that the sums stay in registers.
        macro_rules! accumulate {
            (|$sum:ident, $difference:ident, $feature_index:ident| $update:expr) => {
                for $feature_index in features {
                    sums = parts!(part => {
                        let $sum = sums[part];
                        let $difference = compute_difference($feature_index, part);
                        $update
                    });
                }
            };
        }
        match self {
            Self::SquaredL2 if rounding == Rounding::Fused => {
                accumulate!(|sum, difference, i| difference.mul_add(difference, sum));
            }
            Self::SquaredL2 => accumulate!(|sum, difference, i| sum + difference * difference),
            Self::L1 => accumulate!(|sum, difference, i| sum + difference.abs()),
            Self::ClippedL1(weights) => {
                accumulate!(|sum, difference, i| sum + (difference.abs() * weights[i]).min(1.0));
            }
        }
        F64x32(sums)
    }

    #[inline(always)]
    fn sum_terms<S: Simd>(
        &self,
        simd: S,
        feature_count: usize,
        compute_difference: impl Fn(usize, usize) -> f64x8<S>,
    ) -> F64x32<S> {
        self.add_terms(
            Rounding::Exact,
            F64x32::splat(simd, 0.0),
            0..feature_count,
            compute_difference,
        )
    }

    /// Returns the distances from the point in `lane` of `query_block` to each point of
    /// `target_block`.
    #[inline(always)]
    pub fn measure_row_to_block<S: Simd>(
        &self,
        simd: S,
        query_block: &[LaneArray],
        lane: usize,
        target_block: &[LaneArray],
    ) -> F64x32<S> {
        let zero = F64x32::splat(simd, 0.0);
        self.add_row_terms(
            simd,
            Rounding::Exact,
            zero,
            0..target_block.len(),
            (query_block, lane),
            target_block,
        )
    }

    #[inline(always)]
    fn add_row_terms<S: Simd>(
        &self,
        simd: S,
        rounding: Rounding,
        sums: F64x32<S>,
        features: Range<usize>,
        (query_block, lane): (&[LaneArray], usize),
        target_block: &[LaneArray],
    ) -> F64x32<S> {
        let (query_block, target_block) =
            (&query_block[..features.end], &target_block[..features.end]);
        self.add_terms(
            rounding,
            sums,
            features,
            #[inline(always)]
            |feature_index, part| {
                f64x8::splat(simd, query_block[feature_index][lane % LANES])
                    - load_part(simd, &target_block[feature_index], part)
            },
        )
    }

    /// Calls `visit(lane, distances)` for each of the `active_lanes` of `query_block`, with its
    /// distances to the points of `target_block`.
    #[inline(always)]
    pub fn measure_tile<S: Simd>(
        &self,
        simd: S,
        rounding: Rounding,
        (query_block, active_lanes): (&[LaneArray], Mask),
        target_block: &[LaneArray],
        mut visit: impl FnMut(usize, F64x32<S>),
    ) {
        let feature_count = target_block.len();
        let last_start = (feature_count - 1) / CACHED_FEATURES * CACHED_FEATURES;
        // Each chunk of features but the last is added to partial sums while it is in the cache.
        let mut partial_sums = None;
        for start in (0..last_start).step_by(CACHED_FEATURES) {
            let sums = partial_sums.get_or_insert([LaneArray::splat(0.0); LANES]);
            for lane in iter_lanes(active_lanes) {
                let sum = F64x32::load(simd, &sums[lane]);
                let (features, query) = (start..start + CACHED_FEATURES, (query_block, lane));
                sums[lane] =
                    self.add_row_terms(simd, rounding, sum, features, query, target_block).store();
            }
        }
        for lane in iter_lanes(active_lanes) {
            let sum = match &partial_sums {
                Some(sums) => F64x32::load(simd, &sums[lane]),
                None => F64x32::splat(simd, 0.0),
            };
            let (features, query) = (last_start..feature_count, (query_block, lane));
            visit(lane, self.add_row_terms(simd, rounding, sum, features, query, target_block));
        }
    }

    /// Returns the distance from each point of `block` to the nearest point of the box `bounds`.
    #[inline(always)]
    pub fn measure_block_to_box<S: Simd>(
        &self,
        simd: S,
        block: &[LaneArray],
        bounds: &BoundingBox,
    ) -> F64x32<S> {
        self.sum_terms(
            simd,
            block.len(),
            #[inline(always)]
            |feature_index, part| {
                let value = load_part(simd, &block[feature_index], part);
                let [low, high] = bounds[feature_index];
                value.max(low).min(high) - value
            },
        )
    }

    /// Returns the distance from each point of `block` to the farthest corner of the box `bounds`.
    #[inline(always)]
    pub fn measure_block_to_corner<S: Simd>(
        &self,
        simd: S,
        block: &[LaneArray],
        bounds: &BoundingBox,
    ) -> F64x32<S> {
        self.sum_terms(
            simd,
            block.len(),
            #[inline(always)]
            |feature_index, part| {
                let value = load_part(simd, &block[feature_index], part);
                let [low, high] = bounds[feature_index];
                (value - low).max(f64x8::splat(simd, high) - value)
            },
        )
    }

    /// Returns the minimum distance between the boxes `a` and `b`.
    #[inline(always)]
    pub fn measure_box_to_box(&self, a: &BoundingBox, b: &BoundingBox) -> f64 {
        let gaps = a.iter().zip(b).map(|(a, b)| fast_max(fast_max(a[0] - b[1], b[0] - a[1]), 0.0));
        gaps.enumerate().fold(0.0, |sum, (i, gap)| sum + self.compute_term(i, gap))
    }

    /// Returns `sums` plus the terms between `query` and eight `targets`, which are in feature-major
    /// order and begin at `first_feature`.
    #[inline(always)]
    pub fn add_lane_terms<S: Simd>(
        &self,
        simd: S,
        sums: [f64; 8],
        (query, first_feature): (&[f64], usize),
        targets: &[[f64; 8]],
    ) -> [f64; 8] {
        let query = &query[..first_feature + targets.len()];
        // Only the first part is read, so the compiler eliminates the other three.
        let sums = self.add_terms(
            Rounding::Exact,
            F64x32([f64x8::from_slice(simd, &sums); 4]),
            first_feature..query.len(),
            #[inline(always)]
            |i, _| {
                f64x8::splat(simd, query[i]) - f64x8::from_slice(simd, &targets[i - first_feature])
            },
        );
        sums.0[0].into()
    }

    /// Returns the distances from `query` to `N` `targets`. Interleaving the sums hides the latency
    /// of their additions.
    #[inline(always)]
    pub fn measure_row_to_rows<const N: usize>(
        &self,
        query: &[f64],
        targets: [&[f64]; N],
    ) -> [f64; N] {
        let targets = targets.map(|target| &target[..query.len()]);
        let mut sums = [0.0; N];
        for (i, value) in query.iter().enumerate() {
            for (sum, target) in sums.iter_mut().zip(targets) {
                *sum += self.compute_term(i, value - target[i]);
            }
        }
        sums
    }
}
