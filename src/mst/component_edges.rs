//! Completes a minimum spanning tree in one pass, once a few large, distant components remain.
//!
//! If the k-d tree cannot prune, each remaining round of Borůvka's algorithm scans nearly all pairs
//! of points again. Finding the closest pair between every two components takes only one such scan,
//! and Kruskal's algorithm on those pairs replaces all the rounds.

use super::edge::Edge;
use super::union_find::UnionFind;
use crate::neighbors::{ClosestPairFinder, KdTree, KnnQuery, NodeAttribute};
use crate::runtime::parallel;

/// Returns the minimum spanning tree edges that connect the `component_count` `components`, under
/// the core distances and ranks of `query`.
pub(super) fn connect_components(
    query: KnnQuery,
    components: &NodeAttribute<u32>,
    component_count: usize,
) -> Vec<Edge> {
    let mut members = vec![Vec::new(); component_count];
    (0..query.tree.len()).for_each(|point_index| {
        members[components.get(point_index) as usize].push(point_index as u32)
    });
    // The rows of each component's tree are point indices of `query.tree`.
    let trees = parallel::map(members, |point_indices| {
        KdTree::new(&query.tree.fitted_metric, query.tree.points.select_points(point_indices))
    });
    let attributes = parallel::map(&trees, |tree| {
        let to_full_index = |point_index: usize| tree.rows()[point_index] as usize;
        let core_distances = query.core_distances.map(|core_distances| {
            tree.build_core_distances(|point_index| core_distances.get(to_full_index(point_index)))
        });
        (core_distances, tree.build_ranks(|point_index| query.get_rank(to_full_index(point_index))))
    });
    let sides = trees.iter().zip(&attributes).map(|(tree, (core_distances, ranks))| KnnQuery {
        core_distances: core_distances.as_ref(),
        tie_break_ranks: Some(ranks),
        ..KnnQuery::new(tree)
    });
    let finder = ClosestPairFinder::new(sides.collect());

    let component_pairs =
        (0..component_count).flat_map(|i| (i + 1..component_count).map(move |j| [i, j]));
    let mut closest_pairs = parallel::map(component_pairs, |side_indices| {
        (finder.find_between(side_indices), side_indices)
    });
    closest_pairs.sort_by(|a, b| a.0.partial_cmp(&b.0).expect("no edge weight is NaN"));
    let mut union_find = UnionFind::new(component_count);
    closest_pairs.retain(|&(_, [i, j])| union_find.union(i as u32, j as u32).is_some());
    let edges = closest_pairs.into_iter().map(|(pair, [i, j])| {
        let [point_a, point_b] = pair.point_indices;
        Edge::new(pair.weight, trees[i].rows()[point_a], trees[j].rows()[point_b])
    });
    edges.collect()
}
