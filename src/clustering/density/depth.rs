//! The depth test: whether the density valley at each merge of a spanning forest is deeper than
//! sampling error explains.

use super::graph::{DensityEstimate, DensityGraph, Saddle};
use crate::clustering::components::Components;
use crate::clustering::parameters::DepthThreshold;
use crate::mst::UnionFind;
use crate::runtime;

/// The smallest standard error of a log radius. On a perfect lattice the estimate is 0.
pub(super) const MIN_ERROR: f32 = 0.02;

/// An isolated group is at least this many times as far from other points as its radius.
const MIN_ISOLATION_RATIO: f32 = 8.0;
/// The largest expected number of isolated groups among independent points on a line.
const MAX_FALSE_ISOLATIONS: f32 = 0.01;

/// Returns whether a point and its `neighbor_count` neighbors are too isolated for chance in any
/// dimension, after `trial_count` trials. `log_ratio` compares their distance with their radius.
pub(in crate::clustering) fn is_isolated(
    log_ratio: f32,
    neighbor_count: usize,
    trial_count: usize,
) -> bool {
    log_ratio > MIN_ISOLATION_RATIO.ln()
        && log_ratio * neighbor_count as f32 > (trial_count as f32 / MAX_FALSE_ISOLATIONS).ln()
}

/// The conditions on each side of a valley.
#[derive(Clone, Copy)]
pub(super) struct DepthTest {
    pub threshold: DepthThreshold,
    pub min_point_count: usize,
    pub min_row_count: usize,
}

/// The valley at one saddle.
#[derive(Clone, Copy)]
pub(super) struct Valley<const N: usize> {
    /// For each test, whether both sides pass it or contain a valley that does.
    pub passes: [bool; N],
    /// The mean depth of a side times the root of its size, for the side where that is smaller.
    pub strength: f32,
}

/// A subtree of the dendrogram, with sums over its nodes.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Subtree<const N: usize> {
    log_radius_sum: f64,
    point_count: f32,
    row_count: u32,
    error_sum: f32,
    inverse_dimension_sum: f32,
    /// The log radius of its last merge, and the tests that one of its children passed there.
    height: f32,
    child_passes: [bool; N],
    has_valley: [bool; N],
}

impl<const N: usize> Subtree<N> {
    fn sum_depths(&self, log_radius: f32) -> f32 {
        (f64::from(log_radius) * f64::from(self.point_count) - self.log_radius_sum) as f32
    }

    fn passes_test(&self, test: &DepthTest, log_radius: f32, component_size: u32) -> bool {
        let (threshold, size) = (&test.threshold, self.point_count);
        if size < test.min_point_count as f32 || (self.row_count as usize) < test.min_row_count {
            return false;
        }
        // This is 1 for an intrinsic dimension of 1, and 0 for a dimension of 2 or more.
        let linearity = (2.0 - size / self.inverse_dimension_sum).clamp(0.0, 1.0);
        let errors =
            threshold.errors + threshold.errors_per_trial * (component_size as f32 / size).ln();
        let min_depth = threshold.planar + threshold.linear * linearity + errors / size.sqrt();
        let depth_sum = self.sum_depths(log_radius);
        depth_sum > min_depth * self.error_sum.max(MIN_ERROR * size)
            // The lists of a very small side reach across the gap, which inflates its errors.
            || is_isolated(depth_sum / size, size as usize - 1, component_size as usize)
    }
}

/// Returns the valley at each saddle of `forest`, which spans each of `components`.
pub(super) fn test_depths<const N: usize>(
    graph: &DensityGraph,
    density: &DensityEstimate,
    forest: &[Saddle],
    components: &Components,
    tests: [DepthTest; N],
) -> Vec<Valley<N>> {
    let mut subtrees = graph.knn.map_nodes(|node| Subtree {
        log_radius_sum: density.log_radii[node].into(),
        point_count: 1.0,
        row_count: graph.weights[node],
        error_sum: density.errors[node],
        inverse_dimension_sum: graph.inverse_dimensions[node],
        height: 0.0,
        child_passes: [false; N],
        has_valley: [false; N],
    });
    let mut sets = UnionFind::new(graph.len());
    let merge_subtrees = |(i, &Saddle { log_radius, endpoints, .. }): (usize, &Saddle)| {
        if i % UnionFind::PREFETCH_BATCH_SIZE == 0 {
            runtime::check_cancelled();
            let batch = forest[i..].iter().take(UnionFind::PREFETCH_BATCH_SIZE);
            sets.prefetch(batch.flat_map(|saddle| saddle.endpoints), |root| {
                subtrees[root as usize].row_count | components.labels[root as usize]
            });
        }
        let (root, other_root, _) =
            sets.union(endpoints[0], endpoints[1]).expect("a forest has no cycle");
        let [a, b] = [root, other_root].map(|root| subtrees[root as usize]);
        let component_size = components.sizes[components.get_label(root)];
        // Merges at one height are one multiway merge, so each child is tested as it was before.
        let passes_test = |side: &Subtree<N>, test: usize| {
            side.has_valley[test]
                || match side.height == log_radius {
                    true => side.child_passes[test],
                    false => side.passes_test(&tests[test], log_radius, component_size),
                }
        };
        let side_passes: [_; N] =
            std::array::from_fn(|test| [passes_test(&a, test), passes_test(&b, test)]);
        let passes = side_passes.map(|[a, b]| a && b);
        subtrees[root as usize] = Subtree {
            log_radius_sum: a.log_radius_sum + b.log_radius_sum,
            point_count: a.point_count + b.point_count,
            row_count: a.row_count + b.row_count,
            error_sum: a.error_sum + b.error_sum,
            inverse_dimension_sum: a.inverse_dimension_sum + b.inverse_dimension_sum,
            height: log_radius,
            child_passes: side_passes.map(|[a, b]| a || b),
            has_valley: std::array::from_fn(|test| {
                passes[test] || a.has_valley[test] || b.has_valley[test]
            }),
        };
        let compute_strength = |side: Subtree<N>| {
            side.sum_depths(log_radius) / side.point_count * (side.point_count - 1.0).sqrt()
        };
        Valley { passes, strength: compute_strength(a).min(compute_strength(b)) }
    };
    forest.iter().enumerate().map(merge_subtrees).collect()
}
