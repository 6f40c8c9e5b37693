//! Sums of a power of the Euclidean distance over all points of a k-d tree, by a fast multipole
//! method. It applies in up to three dimensions, and takes about n log n time.
//!
//! Each target node receives from its parent the source nodes that are not yet summed. It expands
//! those that are far enough in a [`TaylorSeries`], and passes on the others. A leaf sums the rest
//! directly.
//!
//! Every expansion has a bound on its truncation error, and is charged to an [`ErrorBudget`]. The
//! budget is a fraction of a lower bound on the target's sums, so it bounds their relative error.

use std::sync::OnceLock;

use super::build::bound_blocks;
use super::tree::KdTree;
use crate::data::{LANES, LaneArray};
use crate::distance::{FittedMetric, Norm};
use crate::kernels::{
    Ball, F64x32, MAX_AXIS_COUNT, PairTerm, TaylorSeries, Translation, sum_to_block, sum_within,
};
use crate::runtime::progress::LoopTracker;
use crate::runtime::{self, limits, parallel, vectorized};

/// A steeper power law converges too slowly.
const MAX_POWER: u32 = 8;

/// A target with at most this many blocks is processed on one thread.
const BLOCKS_PER_TASK: usize = 16;

/// The bound on the relative error of a sum. It assumes that all points lie in the worst corners
/// of their nodes, so the actual errors are smaller by orders of magnitude.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tolerance {
    /// 10⁻⁹.
    Exact,
    /// 0.1.
    Approximate,
}

impl Tolerance {
    fn get_bound(self) -> f64 {
        if self == Self::Exact { 1e-9 } else { 0.1 }
    }

    /// Estimates the cost per point of the multipole method, in pairs of a direct summation. It is
    /// infinite unless the reduced distance of `fitted_metric` is a low-dimensional Euclidean one.
    fn estimate_pairs_per_point(self, fitted_metric: &FittedMetric) -> f64 {
        let is_euclidean = fitted_metric.norm == Norm::SquaredL2 && !fitted_metric.is_spherical();
        let pair_count = match (fitted_metric.coordinate_count(), self) {
            _ if !is_euclidean => return f64::INFINITY,
            (1, _) => 500,
            (2, Self::Approximate) => 1_000,
            (2, Self::Exact) => 3_000,
            (3, Self::Approximate) => 10_000,
            // At 10⁻⁹, a point in three dimensions has about 100,000 others in its near field.
            _ => return f64::INFINITY,
        };
        runtime::scale_task_size(pair_count) as f64
    }

    /// Estimates the cost of [`sum_within_tree`] on `point_count` points, in pairs.
    pub fn estimate_pairs(self, fitted_metric: &FittedMetric, point_count: usize) -> f64 {
        (point_count as f64 * self.estimate_pairs_per_point(fitted_metric))
            .min(limits::count_pairs(point_count) as f64)
    }

    /// Returns whether the multipole method is faster than summing all pairs of the points.
    pub fn is_far_field_faster(self, fitted_metric: &FittedMetric, point_count: usize) -> bool {
        self.estimate_pairs(fitted_metric, point_count) < limits::count_pairs(point_count) as f64
    }
}

/// Returns, for each point of `tree`, the sum of its terms with all other points.
pub(crate) fn sum_within_tree(
    term: &impl PairTerm,
    tree: &KdTree,
    tolerance: Tolerance,
) -> Vec<f64> {
    let is_faster = tolerance.is_far_field_faster(&tree.fitted_metric, tree.len());
    match is_faster.then(|| FarField::new(term, tree, tolerance)).flatten() {
        Some(far_field) => far_field.sum_within(),
        None => sum_within(term, &tree.points),
    }
}

/// The points of a tree as the sources of far-field expansions.
pub(crate) struct FarField<'t, T> {
    term: &'t T,
    tree: &'t KdTree<'t>,
    tolerance: Tolerance,
    series: TaylorSeries,
    /// The ball of each node, and its moments once they are needed.
    balls: Vec<Ball>,
    moments: Vec<OnceLock<Vec<f64>>>,
}

/// The points of some consecutive blocks, whose sums are being computed.
struct Target<'b> {
    ball: Ball,
    blocks: &'b [LaneArray],
    sums: &'b mut [LaneArray],
}

/// The error of the sums of a target, including the expansions of its ancestors.
#[derive(Clone, Copy, Default)]
struct ErrorBudget {
    /// A bound on the absolute error so far.
    error: f64,
    /// A lower bound on the part of each sum that was expanded.
    min_expanded_sum: f64,
    /// A lower bound on each whole sum.
    min_sum: f64,
}

/// The geometry of a source node and a target.
struct Interaction {
    node_index: usize,
    point_count: usize,
    /// The distance between the centers, and its term.
    distance: f64,
    term: f64,
    /// The sum of the radii, divided by `distance`.
    radius_ratio: f64,
    /// A lower bound on the sum of the source's terms with any point of the target.
    min_sum: f64,
}

impl<'t, T: PairTerm> FarField<'t, T> {
    /// Returns `None` unless `term` is a power law that can be expanded on `tree`.
    pub fn new(term: &'t T, tree: &'t KdTree<'t>, tolerance: Tolerance) -> Option<Self> {
        let axis_count = tree.points.feature_count;
        let law = term.to_power_law().filter(|law| {
            law.power.unsigned_abs() <= MAX_POWER && (1..=MAX_AXIS_COUNT).contains(&axis_count)
        })?;
        let balls = parallel::collect(tree.nodes.len(), BLOCKS_PER_TASK, |node_index| {
            let blocks = tree.nodes[node_index].block_range();
            let lane_arrays = blocks.start * axis_count..blocks.end * axis_count;
            enclose_blocks(&tree.points.lane_arrays[lane_arrays], axis_count)
        });
        let moments = Vec::from_fn(balls.len(), |_| OnceLock::new());
        let series = TaylorSeries::new(law, axis_count);
        Some(Self { term, tree, tolerance, series, balls, moments })
    }

    /// Returns, for each point of `block`, the sum of its terms with all points of the tree. Also
    /// returns the cost, in directly computed terms per lane.
    pub fn sum_to_block(&self, block: &[LaneArray]) -> (LaneArray, usize) {
        let mut sums = [LaneArray::splat(0.0)];
        let ball = enclose_blocks(block, block.len());
        let mut target = Target { ball, blocks: block, sums: &mut sums };
        let (_, cost) = self.sum_sources(&mut target, vec![0], &mut ErrorBudget::default());
        (sums[0], cost / LANES)
    }

    fn sum_within(&self) -> Vec<f64> {
        let points = &self.tree.points;
        // A point's own block often holds most of its sum, if the terms decay with the distance.
        let own_sums = parallel::collect(points.block_count(), BLOCKS_PER_TASK, |block_index| {
            self.sum_directly(&points.get_block(block_index), &[self.tree.leaves[block_index]])
        });
        let min_sums = self.tree.build_attribute(|i| own_sums[i / LANES][i % LANES], f64::min);
        let mut sums = vec![LaneArray::splat(0.0); points.block_count()];
        let tracker = LoopTracker::new(sums.len());
        self.descend(0, &mut sums, (vec![0], ErrorBudget::default()), (&min_sums.nodes, &tracker));
        LaneArray::flatten(&mut sums)[..points.len()].to_vec()
    }

    /// Adds the terms of the nodes `sources` to the `sums` of the blocks under `node_index`.
    /// `min_sums` has a lower bound on the whole sums under each node.
    fn descend(
        &self,
        node_index: usize,
        sums: &mut [LaneArray],
        (sources, mut budget): (Vec<u32>, ErrorBudget),
        (min_sums, tracker): (&[f64], &LoopTracker),
    ) {
        let (node, axis_count) = (&self.tree.nodes[node_index], self.tree.points.feature_count);
        let blocks = &self.tree.points.lane_arrays[node.first_block as usize * axis_count..];
        budget.min_sum = budget.min_sum.max(min_sums[node_index]);
        let mut target = Target { ball: self.balls[node_index], blocks, sums };
        let (sources, _) = self.sum_sources(&mut target, sources, &mut budget);
        if node.is_leaf() {
            return tracker.add_steps(1);
        }
        let descend_to = |child_index: usize, sums: &mut [LaneArray]| {
            self.descend(child_index, sums, (sources.clone(), budget), (min_sums, tracker))
        };
        let [left_index, right_index] = node.get_children(node_index);
        let (left, right) = sums.split_at_mut((node.middle_block - node.first_block) as usize);
        if node.block_range().len() > runtime::scale_task_size(BLOCKS_PER_TASK) {
            parallel::join(|| descend_to(left_index, left), || descend_to(right_index, right));
        } else {
            descend_to(left_index, left);
            descend_to(right_index, right);
        }
    }

    /// Adds the terms of the nodes `sources` to the sums of `target`, as far as they can be
    /// expanded, or completely if the target is one block. Returns the remaining nodes, and the cost
    /// in directly computed terms.
    fn sum_sources(
        &self,
        target: &mut Target,
        mut sources: Vec<u32>,
        budget: &mut ErrorBudget,
    ) -> (Vec<u32>, usize) {
        runtime::check_cancelled();
        let block_count = target.sums.len();
        // A larger target may spend less, so that most of the budget remains for the many leaves.
        let tolerance = self.tolerance.get_bound() / (block_count as f64).sqrt();
        let (mut translations, mut remaining, mut cost) = (Vec::new(), Vec::new(), 0);
        while !sources.is_empty() {
            let interactions = sources.drain(..).filter_map(|i| self.relate_to(&target.ball, i));
            let interactions = Vec::from_iter(interactions);
            let min_sum: f64 = interactions.iter().map(|interaction| interaction.min_sum).sum();
            budget.min_sum = budget.min_sum.max(budget.min_expanded_sum + min_sum);
            // Half of what is left goes to these sources, and half to their children.
            let max_error =
                (tolerance * budget.min_sum - budget.error) / (2 * interactions.len()) as f64;
            for interaction in interactions {
                let Interaction { node_index, point_count, distance, term, .. } = interaction;
                let (node, source) = (&self.tree.nodes[node_index], &self.balls[node_index]);
                let magnitude = term * point_count as f64;
                let expansion =
                    self.series.select_order(interaction.radius_ratio, max_error / magnitude);
                if let Some((order, relative_error)) = expansion
                    && self.series.costs[order] < point_count * block_count * LANES
                {
                    budget.error += relative_error * magnitude;
                    budget.min_expanded_sum += interaction.min_sum;
                    cost += self.series.costs[order];
                    let moments = self.get_moments(node_index);
                    translations.push(Translation { source, moments, distance, term, order });
                } else if !node.is_leaf()
                    && (block_count == 1 || source.radius > target.ball.radius)
                {
                    sources.extend(node.get_children(node_index).map(|i| i as u32));
                } else {
                    remaining.push(node_index as u32);
                }
            }
        }
        self.series.add_translations(&mut translations, (&target.ball, target.blocks), target.sums);
        if let [sums] = target.sums {
            let block = &target.blocks[..self.tree.points.feature_count];
            let direct_sums = self.sum_directly(block, &remaining);
            sums.iter_mut().zip(direct_sums.0).for_each(|(sum, direct_sum)| *sum += direct_sum);
            cost += remaining.len() * LANES * LANES;
        }
        (remaining, cost)
    }

    /// Returns `None` if all points of `target` and of the source at `node_index` are equal, since
    /// their terms are then 0.
    #[inline]
    fn relate_to(&self, target: &Ball, node_index: u32) -> Option<Interaction> {
        let (node_index, law) = (node_index as usize, self.series.law);
        let source = &self.balls[node_index];
        let distance = source.measure_distance(&target.center);
        let radius_ratio = (source.radius + target.radius) / distance;
        let term = (distance / law.unit).powi(law.power);
        let point_count = self.tree.get_point_range(&self.tree.nodes[node_index]).len();
        // By Bernoulli's inequality, no term is below this fraction of that of the centers.
        let min_fraction = 1.0 - f64::from(law.power.abs()) * radius_ratio;
        let min_sum =
            if min_fraction > 0.0 { min_fraction * term * point_count as f64 } else { 0.0 };
        let interaction =
            Interaction { node_index, point_count, distance, term, radius_ratio, min_sum };
        (!radius_ratio.is_nan()).then_some(interaction)
    }

    fn get_moments(&self, node_index: usize) -> &[f64] {
        let points = &self.tree.points;
        self.moments[node_index].get_or_init(|| {
            let mut blocks = self.tree.nodes[node_index].block_range().map(|i| {
                let block = &points.lane_arrays[i * points.feature_count..][..points.feature_count];
                (block, points.valid_lanes(i))
            });
            self.series.compute_moments(&self.balls[node_index], &mut blocks)
        })
    }

    /// Returns, for each point of `block`, the sum of its terms with the points of `leaves`.
    fn sum_directly(&self, block: &[LaneArray], leaves: &[u32]) -> LaneArray {
        let block_indices =
            leaves.iter().map(|&i| self.tree.nodes[i as usize].first_block as usize);
        vectorized!(simd => {
            sum_to_block(simd, self.term, block, (&self.tree.points, block_indices)).store()
        })
    }
}

/// Returns the smallest ball around the center of the bounding box of `blocks` that contains them.
fn enclose_blocks(blocks: &[LaneArray], axis_count: usize) -> Ball {
    let mut ball = Ball::default();
    vectorized!(simd => {
        let mut bounds = [[0.0; 2]; MAX_AXIS_COUNT];
        bound_blocks(simd, blocks, &mut bounds[..axis_count]);
        ball.center = bounds.map(|[low, high]| low.midpoint(high));
        let center = ball.center.map(|value| [value; 2]);
        let mut squares = F64x32::splat(simd, 0.0);
        for block in blocks.chunks(axis_count) {
            squares = squares.max(Norm::SquaredL2.measure_block_to_box(simd, block, &center));
        }
        ball.radius = squares.reduce_max().sqrt();
    });
    ball
}

#[cfg(test)]
mod tests;
