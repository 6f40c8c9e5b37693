//! The k-th nearest neighbor of each row, for a k that may be a large fraction of the row count.

use crate::data::{LANES, LaneArray, Rank};
use crate::error::Result;
use crate::kernels::{Rounding, for_each_distance_row};
use crate::neighbors::{KdTree, KnnQuery, NodeAttribute};
use crate::runtime::parallel;

/// A k-NN search is used if k is less than `1 / LIST_LENGTH_DIVISOR` of the rows. Otherwise
/// quickselect on all distances is faster.
const LIST_LENGTH_DIVISOR: usize = 128;

/// Returns the reduced distance and rank of the `k`-th nearest other row of each point of `tree`.
/// Requires `0 < k < tree.len()`.
pub(crate) fn find_kth_neighbors(
    tree: &KdTree,
    ranks: &NodeAttribute<Rank>,
    k: usize,
) -> Result<Vec<(f64, Rank)>> {
    if k * LIST_LENGTH_DIVISOR < tree.len() {
        let query = KnnQuery::with_ranks(tree, ranks);
        return query
            .map_neighbors(k, |_, neighbors| (neighbors[k - 1].weight, neighbors[k - 1].rank));
    }
    let points = &tree.points;
    let process_block = |block: usize| {
        let queries = (points, block, points.valid_lanes(block));
        let mut scratch = vec![];
        let mut kth_neighbors = vec![];
        for_each_distance_row(
            &tree.fitted_metric.norm,
            Rounding::Exact,
            queries,
            points,
            &mut |lane, distances| {
                let distances = &mut LaneArray::flatten(distances)[..points.len()];
                distances[block * LANES + lane] = f64::INFINITY;
                kth_neighbors.push(select_kth(distances, ranks, k, &mut scratch));
            },
        );
        kth_neighbors
    };
    Ok(parallel::map_tracked(0..points.block_count(), process_block).concat())
}

/// Returns the `k`-th smallest of `distances` and its rank, with ties broken by `ranks`.
fn select_kth(
    distances: &[f64],
    ranks: &NodeAttribute<u32>,
    k: usize,
    scratch: &mut Vec<u64>,
) -> (f64, u32) {
    scratch.clear();
    scratch.extend(distances.iter().map(|distance| distance.to_bits()));
    let (smaller, &mut bits, _) = scratch.select_nth_unstable(k - 1);
    let preceding_tie_count = smaller.iter().filter(|&&other| other == bits).count();
    let tied_indices =
        (0..distances.len()).filter(|&point_index| distances[point_index].to_bits() == bits);
    scratch.clear();
    scratch.extend(tied_indices.map(|point_index| u64::from(ranks.get(point_index))));
    (f64::from_bits(bits), *scratch.select_nth_unstable(preceding_tie_count).1 as u32)
}
