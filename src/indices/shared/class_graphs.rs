//! The within-class ε-NN graphs of the `density` and `cls_coef` indices.

use super::kth_neighbor::find_kth_neighbors;
use super::radius_graph::{Cutoff, RadiusGraph};
use crate::context::ScoringContext;
use crate::data::InverseIndex;
use crate::error::Result;
use crate::runtime::progress;

/// The condition under which two rows of a class are adjacent.
#[derive(Clone, Copy)]
pub(crate) enum EdgeRule {
    /// Their distance is less than this radius.
    Radius(f64),
    /// Either is among the k nearest neighbors of the other, where k is this fraction of all rows.
    NearestFraction(f64),
}

/// Returns the graph of each class under `edge_rule`.
pub(crate) fn build_radius_graphs<'a>(
    context: &ScoringContext<'_, 'a>,
    edge_rule: EdgeRule,
) -> Result<Vec<RadiusGraph<'a>>> {
    let build_for_radius = |radius| {
        context.map_classes(|_, point_set| {
            Ok(RadiusGraph::from_radius(point_set.get_row_tree()?, radius))
        })
    };
    let k = match edge_rule {
        EdgeRule::Radius(eps) => {
            return build_for_radius(context.fitted_metric.to_reduced_bound(eps));
        }
        EdgeRule::NearestFraction(fraction) => count_rows_in_fraction(context, fraction),
    };
    if k == 0 {
        return build_for_radius(0.0);
    }
    let full_tree = context.point_set.get_row_tree()?;
    let ranks = context.point_set.compute_ranks(&full_tree, Some(&context.data.labels));
    let kth_neighbors = context.cache.get_or_compute(k, || {
        let estimate_cost = || estimate_graph_cost(context, edge_rule);
        progress::track(estimate_cost, || find_kth_neighbors(&full_tree, &ranks, k))
    })?;
    let point_indices = InverseIndex::new(full_tree.rows(), 0..);
    context.map_classes(|_, point_set| {
        let tree = point_set.get_row_tree()?;
        let cutoffs = tree.map_points(|point_index| {
            let full_index = point_indices.get_position(tree.rows()[point_index]);
            Cutoff { rank: ranks.get(full_index), kth_neighbor: kth_neighbors[full_index] }
        });
        Ok(RadiusGraph::from_cutoffs(tree, &cutoffs))
    })
}

/// Estimates the cost of [`build_radius_graphs`].
pub(crate) fn estimate_graph_cost(context: &ScoringContext, edge_rule: EdgeRule) -> f64 {
    let (EdgeRule::NearestFraction(fraction), row_count) = (edge_rule, context.point_set.len())
    else {
        return 0.0;
    };
    // Quickselect takes about six cycles per distance.
    let pair_count = (row_count as f64).powi(2);
    let knn_cost = 4.0
        * context.point_set.cost.estimate_knn(row_count, count_rows_in_fraction(context, fraction));
    knn_cost.min(context.point_set.cost.estimate_pairs(pair_count) + 6.0 * pair_count)
}

/// Returns `fraction` of the row count, rounded down and capped at the number of other rows.
pub(crate) fn count_rows_in_fraction(context: &ScoringContext, fraction: f64) -> usize {
    ((fraction * context.point_set.len() as f64) as usize).min(context.point_set.len() - 1)
}
