//! Minimum spanning trees (MSTs) of a complete graph, by Prim's algorithm.

#[derive(Clone, Copy)]
pub struct Edge {
    /// The endpoint that was added to the tree first.
    pub parent: usize,
    pub child: usize,
    pub weight: f64,
}

/// Runs Prim's algorithm from the first of `rows`, and returns the edges in insertion order.
///
/// Among edges with equal `get_sort_key`, the child that comes first in `rows` is inserted first,
/// with the parent that was inserted first.
fn run_prim<K: PartialOrd>(
    rows: &[usize],
    get_weight: impl Fn(usize, usize) -> f64,
    get_sort_key: impl Fn(&Edge) -> K,
) -> Vec<Edge> {
    let build_edge = |parent, child| Edge { parent, child, weight: get_weight(parent, child) };
    let is_less = |a: &Edge, b: &Edge| get_sort_key(a) < get_sort_key(b);
    let mut candidates: Vec<Edge> =
        rows.iter().skip(1).map(|&child| build_edge(rows[0], child)).collect();
    let mut mst = Vec::new();
    while let Some(min_index) = (0..candidates.len()).reduce(|min_index, i| {
        if is_less(&candidates[i], &candidates[min_index]) { i } else { min_index }
    }) {
        let min_edge = candidates.remove(min_index);
        for candidate in &mut candidates {
            let edge = build_edge(min_edge.child, candidate.child);
            if is_less(&edge, candidate) {
                *candidate = edge;
            }
        }
        mst.push(min_edge);
    }
    mst
}

/// Returns an MST of `rows`, with ties broken as in [`run_prim`].
pub fn build_mst(rows: &[usize], get_weight: impl Fn(usize, usize) -> f64) -> Vec<Edge> {
    run_prim(rows, get_weight, |edge| edge.weight)
}

/// Returns the unique MST of `rows` under the edge order (weight, lower rank, higher rank).
pub fn build_unique_mst(
    rows: &[usize],
    ranks: &[usize],
    get_weight: impl Fn(usize, usize) -> f64,
) -> Vec<Edge> {
    run_prim(rows, get_weight, |edge| {
        let (parent_rank, child_rank) = (ranks[edge.parent], ranks[edge.child]);
        (edge.weight, parent_rank.min(child_rank), parent_rank.max(child_rank))
    })
}
