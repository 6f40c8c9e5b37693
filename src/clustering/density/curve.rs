//! The detection of thin strips, by the growth of geodesic balls.

use super::graph::DensityGraph;
use crate::clustering::components::Components;
use crate::clustering::parameters::PARAMETERS;
use crate::data::Rank;
use crate::graph::ShortestPaths;

/// A ball of this many points is much longer than a strip that random gaps can cut is wide.
const BALL_SIZE: usize = 100;

/// Returns whether the component of `node` is one-dimensional around it. Four times as many points
/// then need four times the radius, instead of twice as in a plane.
pub(super) fn is_on_curve(
    graph: &DensityGraph,
    components: &Components,
    paths: &mut ShortestPaths,
    node: Rank,
) -> bool {
    let iter_edges = |source: Rank| {
        let edges = graph.knn.get_edges(source as usize).iter();
        let internal =
            edges.filter(|edge| components.get_label(edge.target) == components.get_label(node));
        internal.map(|edge| (edge.target, edge.length.into()))
    };
    let ball = paths.search([(node, 0.0)], iter_edges).take(BALL_SIZE);
    let radii: Vec<f64> = ball.map(|(_, distance)| distance).collect();
    radii[radii.len() - 1] > f64::from(PARAMETERS.min_strip_growth) * radii[radii.len() / 4]
}
