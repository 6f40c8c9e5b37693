//! An approximate minimum spanning tree: Kruskal's algorithm on an approximate k-NN graph, with
//! additional searches where the graph may lack an edge.
//!
//! Each point has a *search radius*, below which all its edges are assumed to be known. An edge is
//! safe if its weight is within the search radius of every point in one of its two components: no
//! lighter edge then leaves that component, so the cut property applies. When no safe edge remains,
//! the points whose radius is too small search for their nearest neighbor in another component.

use super::edge::Edge;
use super::union_find::UnionFind;
use crate::data::PointIndex;
use crate::math::fast_max;
use crate::neighbors::{KnnGraph, KnnQuery, find_approximate_closest};
use crate::runtime::sort;

/// Returns a spanning tree under the core distances and ranks of `query`, starting from the k-NN
/// graph `seeds`. The tree is minimal if no approximate search missed a neighbor.
pub(super) fn build_approximate_mst(query: KnnQuery, seeds: &KnnGraph) -> Vec<Edge> {
    let tree = query.tree;
    let point_count = tree.len();
    let get_kth_distance =
        |point_index: usize| seeds.get_neighbors(point_index)[seeds.list_length() - 1].weight;
    let mut search_radii = tree.map_points(|point_index| {
        query.build_neighbor(point_index, point_index, get_kth_distance(point_index)).weight
    });
    let mut candidate_edges: Vec<Edge> = Vec::with_capacity(point_count * seeds.list_length());
    for point_index in 0..point_count {
        // An edge that is in the lists of both its endpoints is added from the lower index.
        let is_new_edge = |other_index: usize, distance: f64| {
            other_index > point_index
                || distance >= get_kth_distance(other_index)
                || seeds
                    .get_neighbors(other_index)
                    .iter()
                    .all(|neighbor| neighbor.point_index as usize != point_index)
        };
        let new_seeds = seeds
            .get_neighbors(point_index)
            .iter()
            .filter(|seed| is_new_edge(seed.point_index as usize, seed.weight));
        candidate_edges.extend(new_seeds.map(|seed| {
            let neighbor =
                query.build_neighbor(point_index, seed.point_index as usize, seed.weight);
            Edge::new(neighbor.weight, point_index as PointIndex, seed.point_index)
        }));
    }
    let compute_sort_key = |edge: &Edge| {
        let [rank_a, rank_b] =
            edge.endpoints.map(|point_index| query.get_rank(point_index as usize));
        (edge.weight.to_bits(), rank_a.min(rank_b), rank_a.max(rank_b))
    };

    let mut union_find = UnionFind::new(point_count);
    let mut mst_edges = Vec::with_capacity(point_count - 1);
    loop {
        sort::by_key(&mut candidate_edges, compute_sort_key);
        // The minimum search radius of each component, indexed by its root.
        let mut min_radii = vec![f64::INFINITY; point_count];
        for (point_index, radius) in (0..).zip(&search_radii) {
            let min_radius = &mut min_radii[union_find.find(point_index) as usize];
            *min_radius = min_radius.min(*radius);
        }
        // Kruskal's algorithm adds the safe edges. Unsafe edges remain for the next iteration.
        candidate_edges.retain(|&edge| {
            let [root_a, root_b] =
                edge.endpoints.map(|point_index| union_find.find(point_index) as usize);
            let is_safe = edge.weight <= fast_max(min_radii[root_a], min_radii[root_b]);
            if is_safe && let Some((root, ..)) = union_find.union(root_a as u32, root_b as u32) {
                min_radii[root as usize] = min_radii[root_a].min(min_radii[root_b]);
                mst_edges.push(edge);
            }
            root_a != root_b && !is_safe
        });
        if mst_edges.len() == point_count - 1 {
            return mst_edges;
        }

        let roots = Vec::from_fn(point_count, |point_index| union_find.find(point_index as u32));
        candidate_edges
            .retain(|edge| roots[edge.endpoints[0] as usize] != roots[edge.endpoints[1] as usize]);
        // The minimum weight of each component's known outgoing edges, indexed by its root.
        let mut min_weights = vec![f64::INFINITY; point_count];
        for edge in candidate_edges.iter().rev() {
            edge.endpoints.iter().for_each(|&point_index| {
                min_weights[roots[point_index as usize] as usize] = edge.weight
            });
        }
        let mut component_sizes = vec![0; point_count];
        roots.iter().for_each(|&root| component_sizes[root as usize] += 1);
        // The largest component is the most expensive to search, and the others connect to it.
        let largest_root = (0..point_count)
            .max_by_key(|&root| component_sizes[root])
            .expect("a k-d tree has at least one point");
        let is_unresolved = |&point_index: &PointIndex| {
            let root = roots[point_index as usize] as usize;
            root != largest_root && search_radii[point_index as usize] < min_weights[root]
        };
        let unresolved_points: Vec<PointIndex> =
            (0..point_count as PointIndex).filter(is_unresolved).collect();
        if unresolved_points.is_empty() {
            continue;
        }
        let components = tree.build_components(|point_index| roots[point_index]);
        let component_query = KnnQuery { components: Some(&components), ..query };
        let neighbors = find_approximate_closest(&component_query, &unresolved_points);
        for (point_index, neighbor) in unresolved_points.into_iter().zip(neighbors) {
            search_radii[point_index as usize] = neighbor.weight;
            candidate_edges.push(Edge::new(neighbor.weight, point_index, neighbor.point_index));
        }
    }
}
