//! Categorical features with many rare values, which no k-d tree can partition well.
//!
//! Splitting such a feature separates rows that are close in all other features, and a search for a
//! row of another category must then visit every part. So the tree hardly splits it. A query
//! compares itself directly with its *peers*, the few points that share a rare value with it. It
//! then searches the tree with that value *masked*, which makes every box 1 farther away.

use std::borrow::Cow;
use std::range::Range;

use fearless_simd::Simd;

use super::tree::KdTree;
use crate::data::{LANES, LaneArray, Mask, PointIndex, to_block_and_lane, to_sort_key};
use crate::distance::{Norm, Points};
use crate::kernels::F64x32;
use crate::runtime::{self, parallel, sort};

/// A value that at most this many points have is rare.
const MAX_RARE_COUNT: usize = 64;

/// A feature is masked if at least one in this many points has a rare value.
const MIN_RARE_DIVISOR: usize = 10;

/// A value whose term with any category is 1.
const MASKED_VALUE: f64 = f64::MAX;

/// One feature of some points.
pub(super) struct RareCategories {
    pub feature_index: usize,
    /// The number of values that are not rare.
    pub frequent_count: usize,
    /// The points, sorted by value.
    sorted_points: Vec<PointIndex>,
    /// For each point, the range of its value in `sorted_points`. It is empty unless that is rare.
    ranges: Vec<Range<u32>>,
}

impl RareCategories {
    /// Returns the categorical features of `points` that have many rare values.
    pub fn find_all(norm: &Norm, points: &Points) -> Vec<Self> {
        let (Norm::ClippedL1(weights), None) = (norm, &points.row_major) else {
            return Vec::new();
        };
        // The terms of a numeric feature have another weight, or are not all 0 or 1.
        let candidates = (0..points.feature_count).filter(|&i| weights[i] == 1.0);
        parallel::map(candidates, |i| Self::new(points, i)).into_iter().flatten().collect()
    }

    fn new(points: &Points, feature_index: usize) -> Option<Self> {
        let blocks = points.lane_arrays[feature_index..].iter().step_by(points.feature_count);
        let values = blocks.flat_map(|block| block.0).take(points.len());
        let max_rare_count = runtime::scale_task_size(MAX_RARE_COUNT).max(3);
        let max_value = values.clone().fold(0.0, f64::max);
        if max_value < max_rare_count as f64 || values.clone().any(|value| value.fract() != 0.0) {
            return None;
        }
        let mut entries = Vec::from_iter(values.map(to_sort_key).zip(0..));
        sort::by_key(&mut entries, |&(key, i): &(u64, PointIndex)| {
            u128::from(key) << 32 | u128::from(i)
        });
        let mut ranges = vec![Range::from(0..0); points.len()];
        let (mut start, mut frequent_count, mut rare_point_count) = (0, 0, 0);
        for group in entries.chunk_by(|a, b| a.0 == b.0) {
            let range = Range::from(start..start + group.len() as u32);
            if group.len() <= max_rare_count {
                group.iter().for_each(|&(_, point_index)| ranges[point_index as usize] = range);
                rare_point_count += group.len();
            } else {
                frequent_count += 1;
            }
            start = range.end;
        }
        let sorted_points = entries.into_iter().map(|(_, point_index)| point_index).collect();
        (rare_point_count * MIN_RARE_DIVISOR >= points.len()).then_some(Self {
            feature_index,
            frequent_count,
            sorted_points,
            ranges,
        })
    }

    /// Returns the points that share a rare value with `point_index`, including that point.
    #[inline]
    fn get_peers(&self, point_index: usize) -> &[PointIndex] {
        let Range { start, end } = self.ranges[point_index];
        &self.sorted_points[start as usize..end as usize]
    }
}

impl KdTree<'_> {
    /// Returns the coordinates of block `block_index`, with its rare values masked.
    #[inline(always)]
    pub(super) fn get_masked_block(&self, block_index: usize) -> Cow<'_, [LaneArray]> {
        let mut block = self.points.get_block(block_index);
        for feature in &self.rare_categories {
            let values = block.to_mut()[feature.feature_index].iter_mut();
            for (value, point_index) in values.zip(block_index * LANES..self.len()) {
                if !feature.get_peers(point_index).is_empty() {
                    *value = MASKED_VALUE;
                }
            }
        }
        block
    }

    /// Calls `visit_peer(peer_index, distance)` once for each peer of `point_index`. A point with a
    /// rare value is its own peer.
    #[inline(always)]
    pub(super) fn for_each_peer(&self, point_index: usize, mut visit_peer: impl FnMut(usize, f64)) {
        for (i, feature) in self.rare_categories.iter().enumerate() {
            for peer_index in feature.get_peers(point_index).iter().map(|&peer| peer as usize) {
                let is_shared = |earlier: &RareCategories| {
                    let range = earlier.ranges[point_index];
                    !range.is_empty() && range == earlier.ranges[peer_index]
                };
                if !self.rare_categories[..i].iter().any(is_shared) {
                    let (block_index, lane) = to_block_and_lane(point_index);
                    let block = self.points.get_block(block_index);
                    visit_peer(peer_index, self.measure_to_point((&block, lane), peer_index));
                }
            }
        }
    }

    /// Returns the reduced distance from `lane` of `block` to the point at `point_index`.
    #[inline(always)]
    pub(super) fn measure_to_point(
        &self,
        (block, lane): (&[LaneArray], usize),
        point_index: usize,
    ) -> f64 {
        let (other_block_index, other_lane) = to_block_and_lane(point_index);
        let other_block = self.points.get_block(other_block_index);
        let differences = block.iter().zip(&*other_block).map(|(a, b)| a[lane] - b[other_lane]);
        let norm = &self.fitted_metric.norm;
        differences.enumerate().fold(0.0, |sum, (i, value)| sum + norm.compute_term(i, value))
    }

    /// Returns the lanes of block `block_index` that are peers of `point_index`.
    #[inline(always)]
    pub(super) fn find_peer_lanes<S: Simd>(
        &self,
        simd: S,
        point_index: usize,
        block_index: usize,
    ) -> Mask {
        let mut lanes = 0;
        for feature in &self.rare_categories {
            if !feature.get_peers(point_index).is_empty() {
                let get_values = |i| self.points.get_block(i)[feature.feature_index];
                let value =
                    F64x32::splat(simd, get_values(point_index / LANES)[point_index % LANES]);
                let others = F64x32::load(simd, &get_values(block_index));
                lanes |= others.le(value) & value.le(others);
            }
        }
        lanes
    }
}
