//! The intra-class and between-class distance samples of one class (DSI's ICD and BCD sets). They
//! are recomputed in each pass instead of being stored.

use std::ops::RangeInclusive;

use crate::data::{LaneArray, Mask, filter_mask};
use crate::kernels::{F64x32, lanes_eq};
use crate::neighbors::{KdTree, NodeAttribute};
use crate::runtime::{self, parallel, progress, vectorized};

/// The number of distances that justifies a parallel task with its own counters.
const DISTANCES_PER_TASK: u64 = 1 << 20;

/// The indices of the two samples in per-sample arrays.
pub const INTRACLASS: usize = 0;
pub const INTERCLASS: usize = 1;

/// The two samples of the class `code`. Both trees store duplicate rows of the same class as one
/// point.
pub struct DistanceSamples<'a> {
    pub class_tree: &'a KdTree<'a>,
    pub code: u32,
    pub full_tree: &'a KdTree<'a>,
    /// The number of rows at each point of `class_tree` and `full_tree`, or `None` if there are no
    /// duplicates.
    pub multiplicities: Option<[&'a [LaneArray<u32>]; 2]>,
    /// The number of distances in each sample.
    pub sizes: [u64; 2],
    pub components: &'a NodeAttribute<u32>,
}

/// A consumer of reduced distances, which may arrive in any order.
pub trait DistanceSink: Send {
    /// Adds the lanes of `distances` in `mask` to the sample at `sample_index`, each
    /// `get_multiplicity(lane)` times.
    fn push_distances(
        &mut self,
        sample_index: usize,
        distances: &LaneArray,
        mask: Mask,
        get_multiplicity: impl Fn(usize) -> u64,
    );
}

impl DistanceSamples<'_> {
    /// Returns the number of distances that one pass computes.
    pub fn count_distances(&self) -> u64 {
        self.class_tree.len() as u64 * (self.full_tree.len() - self.class_tree.len() / 2) as u64
    }

    /// Returns the range of the nonzero distances from one row to up to 16 blocks of each tree.
    pub fn estimate_range(&self) -> RangeInclusive<f64> {
        let (mut low, mut high) = (f64::INFINITY, 0.0_f64);
        for other_tree in [self.class_tree, self.full_tree] {
            let middle_block = self.class_tree.points.block_count() / 2;
            let query_block = self.class_tree.prepare_query_block(middle_block, 1, other_tree);
            let block_count = other_tree.points.block_count();
            for block in (0..block_count).step_by(block_count.div_ceil(16)) {
                let distances =
                    vectorized!(simd => query_block.pair_with(block).measure_row(simd, 0).store());
                for &distance in distances.iter().filter(|&&distance| distance > 0.0) {
                    (low, high) = (low.min(distance), high.max(distance));
                }
            }
        }
        low.min(high)..=high
    }

    /// Runs one pass over the distances in `range`, and returns the sinks that received them. Each
    /// parallel task calls `create_sink` once.
    pub fn scan_distances<S: DistanceSink>(
        &self,
        range: &RangeInclusive<f64>,
        create_sink: impl Fn() -> S + Sync,
    ) -> Vec<S> {
        let task_count = (self.count_distances().div_ceil(DISTANCES_PER_TASK) as usize)
            .min(rayon::current_num_threads());
        let block_count = self.class_tree.points.block_count();
        let run_task = |first_block: usize| {
            let mut sink = create_sink();
            for block in progress::track_items((first_block..block_count).step_by(task_count)) {
                self.scan_block(range, INTRACLASS, (block, self.class_tree), &mut sink);
                self.scan_block(range, INTERCLASS, (block, self.full_tree), &mut sink);
            }
            sink
        };
        parallel::map_tracked(0..task_count.min(block_count), run_task)
    }

    /// Pushes the distances in `range` from `block` of the class to the rows of `other_tree` that
    /// belong to the sample at `sample_index`.
    fn scan_block(
        &self,
        range: &RangeInclusive<f64>,
        sample_index: usize,
        (block, other_tree): (usize, &KdTree),
        sink: &mut impl DistanceSink,
    ) {
        let norm = &self.class_tree.fitted_metric.norm;
        let query_lanes = self.class_tree.points.valid_lanes(block);
        let query_block = self.class_tree.prepare_query_block(block, query_lanes, other_tree);
        let queries = self.class_tree.points.get_block(block);
        let block_count =
            if sample_index == INTRACLASS { block + 1 } else { other_tree.points.block_count() };
        if let Some([class_multiplicities, _]) =
            self.multiplicities.filter(|_| sample_index == INTRACLASS && *range.start() == 0.0)
        {
            let multiplicities = &class_multiplicities[block];
            let count_duplicate_pairs = |lane: usize| {
                u64::from(multiplicities[lane]) * u64::from(multiplicities[lane] - 1) / 2
            };
            let mask = filter_mask(query_lanes, |lane| count_duplicate_pairs(lane) > 0);
            sink.push_distances(INTRACLASS, &LaneArray::splat(0.0), mask, count_duplicate_pairs);
        }
        vectorized!(simd => for other_block in 0..block_count {
            let mut active_lanes = other_tree.points.valid_lanes(other_block);
            if sample_index == INTERCLASS {
                let class_codes = &self.components.lane_arrays[other_block];
                active_lanes &= !lanes_eq(simd, class_codes, self.code);
            }
            if active_lanes == 0
                || norm.measure_box_to_box(
                    self.class_tree.get_block_bounds(block),
                    other_tree.get_block_bounds(other_block),
                ) > *range.end()
            {
                continue;
            }
            runtime::check_cancelled();
            let is_diagonal = sample_index == INTRACLASS && block == other_block;
            let lower_bounds =
                norm.measure_block_to_box(simd, &queries, other_tree.get_block_bounds(other_block));
            query_block.measure_tile(
                simd,
                query_lanes & lower_bounds.le(F64x32::splat(simd, *range.end())),
                other_block,
                #[inline(always)]
                |lane, distances| {
                    if !distances.any_le(*range.end()) {
                        return;
                    }
                    let mut mask =
                        if is_diagonal { active_lanes & ((1 << lane) - 1) } else { active_lanes };
                    mask &= F64x32::splat(simd, *range.start()).le(distances)
                        & distances.le(F64x32::splat(simd, *range.end()));
                    match self.multiplicities {
                        _ if mask == 0 => {}
                        None => sink.push_distances(sample_index, &distances.store(), mask, |_| 1),
                        Some(multiplicities) => {
                            let query_count = u64::from(multiplicities[INTRACLASS][block][lane]);
                            let other_counts = &multiplicities[sample_index][other_block];
                            sink.push_distances(sample_index, &distances.store(), mask, |lane| {
                                query_count * u64::from(other_counts[lane])
                            });
                        }
                    }
                },
            );
        });
    }
}
