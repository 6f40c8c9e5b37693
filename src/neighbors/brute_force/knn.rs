//! Exact k-NN search by filter and refine.
//!
//! A scan first keeps the `k + EXTRA_CANDIDATES` candidates with the smallest lower bounds for each
//! query point, and these are re-ranked by exact distance. A list is exact if no discarded point
//! can precede its k-th neighbor. The other lists are recomputed by a scan with exact distances.

use std::sync::Arc;

use fearless_simd::Simd;

use super::pair_scan::{PairScan, ScanMode};
use super::prefilter::{EXTRA_CANDIDATES, QuantizedPoints};
use crate::data::{LANES, Mask, PointIndex, iter_lanes, to_block_and_lane};
use crate::kernels::{RERANK_BATCH_SIZE, Reranker};
use crate::neighbors::neighbor::{BlockNeighbors, Neighbor, sort_list};
use crate::neighbors::query::{ComponentBounds, KnnQuery};
use crate::runtime::{self, parallel, vectorized};

/// Runs a [`PairScan`] over the pairs that a search considers: all pairs, or those of an IVF probe.
pub(crate) type PairSchedule<'a> = &'a (dyn Fn(&PairScan) + Sync);

/// Returns the schedule that scans every pair of points in the tree of `query`.
pub(crate) fn schedule_all_pairs(query: &KnnQuery) -> impl Fn(&PairScan) + Sync {
    let point_indices: Vec<PointIndex> = (0..query.tree.len() as PointIndex).collect();
    move |scan| scan.scan_within(&point_indices)
}

/// Returns the exact `k` nearest neighbors of each of `point_indices` among the pairs in
/// `schedule`, as concatenated sorted lists.
pub(crate) fn scan_nearest(
    query: &KnnQuery,
    quantized: &Arc<QuantizedPoints>,
    point_indices: &[PointIndex],
    k: usize,
    schedule: PairSchedule,
) -> Vec<Neighbor> {
    let (mut lists, unresolved_indices) =
        scan_candidates(query, quantized, ScanMode::LowerBounds, (point_indices, k), schedule);
    // Ties, or quantization error far from the center, gave these points too many candidates.
    replace_lists(&mut lists, (point_indices, k), &unresolved_indices, |point_indices, lists| {
        for list in lists.chunks_mut(k) {
            list.fill(Neighbor::from_bound(list[k - 1].weight));
        }
        schedule(&PairScan::new(*query, quantized.clone(), ScanMode::Exact, point_indices, lists));
        lists.chunks_mut(k).for_each(sort_list);
    });
    lists
}

/// Collects `k + EXTRA_CANDIDATES` candidates for each of `point_indices` by a scan of `schedule`
/// in `mode`, and re-ranks them by exact distance.
///
/// Returns the concatenated lists of the best `k`, and the indices of the unresolved lists: those
/// in which a discarded point may belong.
pub(crate) fn scan_candidates(
    query: &KnnQuery,
    quantized: &Arc<QuantizedPoints>,
    mode: ScanMode,
    (point_indices, k): (&[PointIndex], usize),
    schedule: PairSchedule,
) -> (Vec<Neighbor>, Vec<usize>) {
    let tree = query.tree;
    let query_count = point_indices.len();
    let candidate_count = k + EXTRA_CANDIDATES;
    let mut lists = parallel::collect(query_count * candidate_count, 1 << 16, |_| Neighbor::NONE);
    schedule(&PairScan::new(*query, quantized.clone(), mode, point_indices, &mut lists));

    let tasks = lists.chunks_mut(LANES * candidate_count).zip(point_indices.chunks(LANES));
    let exact_flags = parallel::map(tasks, |(lists, point_indices)| {
        let mut reranker = Reranker::new(&tree.fitted_metric.norm, &tree.points, &tree.points);
        let mut neighbors = vec![Neighbor::NONE; k];
        let mut exact_flags = [true; LANES];
        vectorized!(simd => {
            let queries = lists.chunks_mut(candidate_count).zip(point_indices);
            for ((candidates, &point_index), is_exact) in queries.zip(&mut exact_flags) {
                neighbors.fill(Neighbor::NONE);
                *is_exact = rerank_candidates(
                    query,
                    simd,
                    &mut reranker,
                    point_index as usize,
                    candidates,
                    &mut neighbors,
                );
                sort_list(&mut neighbors);
                candidates[..k].copy_from_slice(&neighbors);
            }
        });
        exact_flags
    });
    // Compact the lists in place, from a stride of `candidate_count` to a stride of `k`.
    (1..query_count).for_each(|list_index| {
        let start = list_index * candidate_count;
        lists.copy_within(start..start + k, list_index * k)
    });
    lists.truncate(query_count * k);
    let is_unresolved = |&list_index: &usize| !exact_flags.as_flattened()[list_index];
    (lists, (0..query_count).filter(is_unresolved).collect())
}

/// Computes the exact distances from `point_index` to its `candidates`, in ascending order of their
/// lower bounds, and keeps the nearest in `list`. Returns whether the bounds prove `list` exact.
#[inline(always)]
fn rerank_candidates<S: Simd>(
    query: &KnnQuery,
    simd: S,
    reranker: &mut Reranker,
    point_index: usize,
    candidates: &mut [Neighbor],
    list: &mut [Neighbor],
) -> bool {
    runtime::check_cancelled();
    sort_list(candidates);
    let may_improve = |candidate: Neighbor, list: &[Neighbor]| {
        candidate.is_found() && candidate.precedes(list[list.len() - 1])
    };
    // The first batch has at most k candidates, whose distances may exclude all the others.
    let (first, others) = candidates.split_at(list.len().min(RERANK_BATCH_SIZE));
    for batch in [first].into_iter().chain(others.chunks(RERANK_BATCH_SIZE)) {
        let rerank_count =
            batch.iter().take_while(|&&candidate| may_improve(candidate, list)).count();
        if rerank_count == 0 {
            return true;
        }
        let other_indices: [PointIndex; RERANK_BATCH_SIZE] =
            std::array::from_fn(|i| batch[i.min(rerank_count - 1)].point_index);
        let mut distances = [0.0; RERANK_BATCH_SIZE];
        reranker.compute_distances(
            simd,
            point_index,
            &other_indices[..rerank_count],
            &mut distances,
        );
        for i in 0..rerank_count {
            let other_index = other_indices[i] as usize;
            query.build_neighbor(point_index, other_index, distances[i]).insert_into(list);
        }
    }
    !may_improve(candidates[candidates.len() - 1], list)
}

/// Implements [`KnnQuery::find_closest`] by brute force, for the `active_lanes` of each block.
pub(crate) fn scan_closest<'a>(
    query: &KnnQuery<'a>,
    block_states: &mut [BlockNeighbors],
    active_lanes: &[Mask],
    bounds: ComponentBounds<'a>,
) {
    let components = query.components.expect("a query with component bounds has components");
    let point_indices = (0..).zip(active_lanes).flat_map(|(block_index, &mask)| {
        iter_lanes(mask).map(move |lane| (block_index * LANES + lane) as PointIndex)
    });
    let point_indices: Vec<PointIndex> = point_indices.collect();
    if point_indices.is_empty() {
        return;
    }
    let build_sentinel = |&point_index: &PointIndex| {
        Neighbor::from_bound(bounds.get_bound(components.get(point_index as usize)).get())
    };
    let mut neighbors: Vec<Neighbor> = point_indices.iter().map(build_sentinel).collect();
    schedule_all_pairs(query)(&PairScan::new(
        *query,
        query.tree.get_quantized(),
        ScanMode::ExactWithinBounds(bounds),
        &point_indices,
        &mut neighbors,
    ));
    for (point_index, neighbor) in point_indices.into_iter().zip(neighbors) {
        let (block_index, lane) = to_block_and_lane(point_index as usize);
        let state = &mut block_states[block_index];
        if neighbor.is_found() || neighbor.weight > state.neighbors[lane].weight {
            state.neighbors[lane] = neighbor;
            state.found_lanes |= Mask::from(neighbor.is_found()) << lane;
        }
    }
}

/// Recomputes the `lists` at `list_indices`, if there are any. `lists` holds `k` neighbors for each
/// of `point_indices`.
///
/// `recompute_lists` receives the selected points, and a copy of their lists to update in place.
pub(crate) fn replace_lists(
    lists: &mut [Neighbor],
    (point_indices, k): (&[PointIndex], usize),
    list_indices: &[usize],
    recompute_lists: impl FnOnce(&[PointIndex], &mut [Neighbor]),
) {
    if list_indices.is_empty() {
        return;
    }
    let mut selected_lists: Vec<Neighbor> =
        list_indices.iter().flat_map(|list_index| &lists[list_index * k..][..k]).copied().collect();
    let selected_points: Vec<PointIndex> =
        list_indices.iter().map(|&list_index| point_indices[list_index]).collect();
    recompute_lists(&selected_points, &mut selected_lists);
    for (list_index, list) in list_indices.iter().zip(selected_lists.chunks(k)) {
        lists[list_index * k..][..k].copy_from_slice(list);
    }
}
