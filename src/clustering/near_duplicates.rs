//! Near-duplicates: small groups of points that are far closer to each other than to any other.
//! They are clustered as exact duplicates would be.

use super::components::Components;
use super::density::{ClusterTree, DensityGraph, is_isolated};
use crate::data::Rank;

/// Groups are merged only if one in this many points is a duplicate, since chance forms a few, or
/// if a group would otherwise be a cluster.
const PREVALENCE_DIVISOR: usize = 10;

/// Returns the groups of near-duplicates, or `None` if they would not affect the clustering.
pub(super) fn group_near_duplicates(
    graph: &DensityGraph,
    tree: &ClusterTree,
) -> Option<Components> {
    let (knn, node_count) = (&graph.knn, graph.len());
    // Copies of a record are far fewer than the records. A larger group is a tight cluster.
    let max_size = node_count.isqrt() / 2;

    // A small group ends at a jump in a neighbor list.
    let partners = knn.map_nodes(|node| {
        let edges = knn.get_edges(node);
        let is_jump = |&count: &usize| {
            let ratio = edges[count].length / edges[count - 1].length;
            ratio > 2.0 && is_isolated(ratio.ln(), count, 1)
        };
        let count = (1..knn.k.min(max_size)).rev().find(is_jump).unwrap_or(0);
        edges[..count].iter().map(|edge| edge.target).fold(node as Rank, Rank::min)
    });
    // A group that is longer than the lists is a component between gaps.
    let components = &tree.gap_components;
    let mut gaps = vec![f32::INFINITY; components.count()];
    let mut heights = vec![0.0_f32; components.count()];
    for saddle in &tree.saddles {
        match saddle.endpoints.map(|node| components.get_label(node)) {
            [a, b] if a == b => heights[a] = heights[a].max(saddle.log_radius),
            sides => {
                sides.into_iter().for_each(|side| gaps[side] = gaps[side].min(saddle.log_radius))
            }
        }
    }
    let is_tight = |label: usize| {
        let size = components.sizes[label] as usize;
        size <= max_size && is_isolated(gaps[label] - heights[label], size - 1, 1)
    };

    let listed_edges = (0..).zip(partners).filter(|(node, partner)| node != partner);
    let listed_edges: Vec<[Rank; 2]> = listed_edges.map(Into::into).collect();
    let has_tight_component = (0..components.count()).any(is_tight);
    if !has_tight_component && listed_edges.len() * PREVALENCE_DIVISOR < node_count {
        return None;
    }
    let tight_edges = tree.saddles.iter().map(|saddle| saddle.endpoints).filter(|endpoints| {
        let [a, b] = endpoints.map(|node| components.get_label(node));
        a == b && is_tight(a)
    });
    Some(Components::from_edges(node_count, listed_edges.into_iter().chain(tight_edges)))
}
