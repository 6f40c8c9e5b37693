//! k-nearest-neighbor search, by k-d tree or by brute force, whichever is estimated to be cheaper.
//!
//! Both algorithms are exact and compute bit-identical weights. If the metric allows approximate
//! results, an IVF search is tried before the brute-force scan.

use std::sync::Mutex;

use super::brute_force::knn::{scan_closest, scan_nearest, schedule_all_pairs};
use super::brute_force::prefilter::{EXTRA_CANDIDATES, SearchCosts};
use super::ivf::knn::{
    estimate_filtered_pairs, find_approximate_neighbors, find_approximate_neighbors_of,
    may_approximate,
};
use super::kdtree::query::query_block;
use super::kdtree::tree::KdTree;
use super::neighbor::{AtomicBound, BlockNeighbors, Neighbor, sort_list};
use super::query::{ComponentBounds, KnnQuery};
use super::superset::SupersetGraph;
use crate::data::{
    InverseIndex, LANES, Mask, PointIndex, filter_mask, iter_lanes, to_block_and_lane,
};
use crate::error::Result;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, SearchAlgorithm, progress};

/// The number of neighbors that a brute-force scan holds in memory at once. A larger search is
/// split into batches of query points.
const NEIGHBORS_PER_BATCH: usize = 1 << 24;

/// A search is only approximate for `k < point_count / MAX_APPROXIMATE_K_DIVISOR`. For a larger
/// `k`, the exact search is as fast.
const MAX_APPROXIMATE_K_DIVISOR: usize = 32;

/// If a superset's graph leaves more than one in this many lists incomplete, a search for all
/// points is about as fast as one for those.
const MAX_INCOMPLETE_DIVISOR: usize = 2;

/// The number of blocks of low-dimensional points that one parallel task queries.
const BLOCKS_PER_TASK: usize = 8;

/// A k-NN graph: the `k` nearest neighbors of each point, nearest first.
pub(crate) struct KnnGraph {
    k: usize,
    /// The neighbor lists, concatenated in point order.
    neighbors: Vec<Neighbor>,
    is_exact: bool,
}

impl KnnGraph {
    /// Returns a graph with `k` = 0.
    pub fn empty() -> Self {
        Self { k: 0, neighbors: Vec::new(), is_exact: true }
    }

    /// Returns the subgraph induced by the points of `subset_tree`, with lists of length `k`.
    ///
    /// `self` must be the graph of `full_tree`, which contains every row of `subset_tree`. A list
    /// with fewer than `k` neighbors in the subset is padded with self-loops, whose weight is that
    /// of the last neighbor in the original list.
    pub fn restrict_to(&self, subset_tree: &KdTree, full_tree: &KdTree, k: usize) -> Result<Self> {
        runtime::check_allocation(subset_tree.len() * k * size_of::<Neighbor>())?;
        let inverse_index = InverseIndex::new(full_tree.rows(), 0..);
        let full_indices = subset_tree
            .map_points(|point_index| inverse_index.get_position(subset_tree.rows()[point_index]));
        let mut subset_indices = vec![None; full_tree.len()];
        for (point_index, &full_index) in (0..).zip(&full_indices) {
            subset_indices[full_index] = Some(point_index);
        }
        let mut neighbors = parallel::collect(subset_tree.len() * k, 1 << 16, |_| Neighbor::NONE);
        let tasks = neighbors.chunks_mut(k * ROWS_PER_TASK).zip((0..).step_by(ROWS_PER_TASK));
        parallel::for_each(tasks, |(lists, start_index)| {
            for (list, point_index) in lists.chunks_mut(k).zip(start_index..) {
                let full_list = self.get_neighbors(full_indices[point_index]);
                let subset_neighbors = full_list.iter().filter_map(|&neighbor| {
                    let subset_index = subset_indices[neighbor.point_index as usize]?;
                    Some(Neighbor { point_index: subset_index, ..neighbor })
                });
                let self_loop =
                    Neighbor { point_index: point_index as PointIndex, ..full_list[self.k - 1] };
                list.fill(self_loop);
                list.iter_mut()
                    .zip(subset_neighbors)
                    .for_each(|(entry, neighbor)| *entry = neighbor);
            }
        });
        Ok(Self { k, neighbors, is_exact: self.is_exact })
    }

    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// Returns `k`, the length of every neighbor list.
    pub fn list_length(&self) -> usize {
        self.k
    }

    #[inline]
    pub fn get_neighbors(&self, point_index: usize) -> &[Neighbor] {
        &self.neighbors[point_index * self.k..][..self.k]
    }
}

impl<'a> KnnQuery<'a> {
    /// Builds the graph of the `k` nearest neighbors of each point. The list of a point with fewer
    /// than `k` eligible neighbors is padded with [`Neighbor::NONE`].
    pub fn build_graph(&self, k: usize) -> Result<KnnGraph> {
        if self.is_unconstrained()
            && let Some(superset) = self.tree.replace_superset(None)
            && let Some(graph) = self.read_superset(&superset, k)?
        {
            return Ok(graph);
        }
        let mut neighbors = self.allocate_lists(k)?;
        let block_outputs: Vec<_> = neighbors.chunks_mut(LANES * k).map(Mutex::new).collect();
        let (_, is_exact) = self.map_blocks(k, |block_index, lists| {
            let mut output =
                block_outputs[block_index].lock().expect("each block's output is locked only once");
            let neighbor_count = output.len();
            output.copy_from_slice(&lists[..neighbor_count]);
        })?;
        Ok(KnnGraph { k, neighbors, is_exact })
    }

    /// Returns the graph from the lists of `superset` and a search for the points that they leave
    /// incomplete, or `None` if those are too many. Only `components` may constrain the query.
    pub fn read_superset(&self, superset: &SupersetGraph, k: usize) -> Result<Option<KnnGraph>> {
        if k > superset.graph.k {
            return Ok(None);
        }
        let mut neighbors = self.allocate_lists(k)?;
        let incomplete = superset.fill_lists(self, k, &mut neighbors);
        if incomplete.len() > self.tree.len() / MAX_INCOMPLETE_DIVISOR {
            return Ok(None);
        }
        let is_exact = superset.graph.is_exact;
        let lists = self.map_neighbors_of(&incomplete, k, is_exact, |_, list| list.to_vec())?;
        for (point_index, list) in incomplete.into_iter().zip(lists) {
            neighbors[point_index as usize * k..][..k].copy_from_slice(&list);
        }
        superset.recall.into_iter().for_each(|recall| self.tree.record_recall(recall));
        Ok(Some(KnnGraph { k, neighbors, is_exact }))
    }

    fn allocate_lists(&self, k: usize) -> Result<Vec<Neighbor>> {
        runtime::check_allocation(self.tree.len() * k * size_of::<Neighbor>())?;
        Ok(parallel::collect(self.tree.len() * k, 1 << 16, |_| Neighbor::NONE))
    }

    /// Returns `summarize_list(point_index, neighbors)` for the `k` nearest neighbors of each
    /// point, without storing the whole graph.
    pub fn map_neighbors<T: Send>(
        &self,
        k: usize,
        summarize_list: impl Fn(usize, &[Neighbor]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let summarize_block = |block_index: usize, lists: &[Neighbor]| -> Vec<T> {
            let point_indices = block_index * LANES..self.tree.len();
            point_indices
                .zip(lists.chunks_exact(k))
                .map(|(point_index, list)| summarize_list(point_index, list))
                .collect()
        };
        let mut summaries = Vec::with_capacity(self.tree.len());
        let (block_summaries, _) = self.map_blocks(k, summarize_block)?;
        block_summaries.into_iter().for_each(|block| summaries.extend(block));
        Ok(summaries)
    }

    /// Like [`Self::map_neighbors`], but searches only for the ascending `point_indices`. If
    /// `is_exact` is set, the search is exact even if the metric allows an approximate one.
    pub fn map_neighbors_of<T: Send>(
        &self,
        point_indices: &[PointIndex],
        k: usize,
        is_exact: bool,
        summarize_list: impl Fn(usize, &[Neighbor]) -> T + Sync,
    ) -> Result<Vec<T>> {
        if point_indices.is_empty() {
            return Ok(Vec::new());
        }
        let mut active_lanes: Vec<Mask> = vec![0; self.tree.points.block_count()];
        for &point_index in point_indices {
            let (block_index, lane) = to_block_and_lane(point_index as usize);
            active_lanes[block_index] |= 1 << lane;
        }
        runtime::check_allocation(
            rayon::current_num_threads() * LANES * k * size_of::<Neighbor>(),
        )?;
        let query_tree = |block_index: usize, max_visits: usize| {
            let mut lists = vec![Neighbor::NONE; LANES * k];
            (
                query_block(self, block_index, active_lanes[block_index], &mut lists, max_visits),
                lists,
            )
        };
        let count_visits = |block_index, max_visits| query_tree(block_index, max_visits).0;
        if self.select_algorithm(&|| active_lanes.clone(), k, &count_visits)
            == SearchAlgorithm::KdTree
        {
            let active_blocks = (0..active_lanes.len()).filter(|&i| active_lanes[i] != 0);
            let summaries = parallel::map_tracked(active_blocks, |block_index| {
                let (_, mut lists) = query_tree(block_index, usize::MAX);
                Vec::from_iter(iter_lanes(active_lanes[block_index]).map(|lane| {
                    let list = &mut lists[lane * k..][..k];
                    sort_list(list);
                    summarize_list(block_index * LANES + lane, list)
                }))
            });
            return Ok(summaries.into_iter().flatten().collect());
        }

        let quantized = self.tree.get_quantized();
        let batch_size = runtime::scale_task_size(NEIGHBORS_PER_BATCH).div_ceil(k);
        let mut summaries = Vec::with_capacity(point_indices.len());
        let is_exact = is_exact || k * MAX_APPROXIMATE_K_DIVISOR >= self.tree.len();
        for batch in point_indices.chunks(batch_size) {
            check_scan_allocation(batch.len(), k)?;
            let fraction = batch.len() as f64 / (point_indices.len() - summaries.len()) as f64;
            let lists = progress::track_fraction(fraction, || {
                let probe_cells = || find_approximate_neighbors_of(self, &quantized, batch, k);
                (!is_exact).then(probe_cells).flatten().unwrap_or_else(|| {
                    scan_nearest(self, &quantized, batch, k, &schedule_all_pairs(self))
                })
            });
            summaries.extend(parallel::collect(batch.len(), LANES, |i| {
                summarize_list(batch[i] as usize, &lists[i * k..][..k])
            }));
        }
        Ok(summaries)
    }

    /// Returns the `k` nearest neighbors of each of `point_indices` within its own group, as
    /// concatenated lists that are padded with sentinels. `groups` must be disjoint, and each must
    /// be ascending. The search is by brute force.
    pub fn scan_groups(
        &self,
        point_indices: &[PointIndex],
        groups: &[Vec<PointIndex>],
        k: usize,
    ) -> Result<Vec<Neighbor>> {
        check_scan_allocation(point_indices.len(), k)?;
        Ok(scan_nearest(self, &self.tree.get_quantized(), point_indices, k, &|scan| {
            parallel::for_each(groups, |group| scan.scan_within(group));
        }))
    }

    /// Returns `process_block(block_index, lists)` for each block, and whether the search was
    /// exact. `lists` holds the sorted `k` nearest neighbors of each lane.
    fn map_blocks<T: Send>(
        &self,
        k: usize,
        process_block: impl Fn(usize, &[Neighbor]) -> T + Sync,
    ) -> Result<(Vec<T>, bool)> {
        let finish_block = |block_index: usize, lists: &mut [Neighbor]| {
            lists.chunks_mut(k).for_each(sort_list);
            process_block(block_index, lists)
        };
        let points = &self.tree.points;
        let active_lanes =
            Vec::from_fn(points.block_count(), |block_index| points.valid_lanes(block_index));
        let query_tree = |block_index: usize, max_visits: usize| {
            let mut lists = vec![Neighbor::NONE; LANES * k];
            let visit_count =
                query_block(self, block_index, active_lanes[block_index], &mut lists, max_visits);
            (visit_count, lists)
        };
        runtime::check_allocation(
            rayon::current_num_threads() * LANES * k * size_of::<Neighbor>(),
        )?;
        let count_visits = |block_index, max_visits| query_tree(block_index, max_visits).0;
        let algorithm = self.select_algorithm(&|| active_lanes.clone(), k, &count_visits);
        if algorithm == SearchAlgorithm::KdTree {
            let search_block = |block_index: usize| {
                finish_block(block_index, &mut query_tree(block_index, usize::MAX).1)
            };
            let blocks_per_task = self.select_blocks_per_task();
            let results =
                parallel::collect_tracked(active_lanes.len(), blocks_per_task, search_block);
            return Ok((results, true));
        }

        let point_count = points.len();
        let point_indices: Vec<u32> = (0..point_count as u32).collect();
        let mut results = Vec::with_capacity(active_lanes.len());
        let mut finish_batch = |mut neighbors: Vec<Neighbor>| {
            let first_block = results.len();
            let blocks = neighbors.chunks_mut(LANES * k).enumerate();
            results.extend(parallel::map(blocks, |(offset, lists)| {
                finish_block(first_block + offset, lists)
            }));
        };
        if may_approximate(&self.tree.fitted_metric, point_count)
            && k * MAX_APPROXIMATE_K_DIVISOR < point_count
        {
            check_scan_allocation(point_count, k)?;
            if let Some(neighbors) = find_approximate_neighbors(self, &self.tree.get_quantized(), k)
            {
                finish_batch(neighbors);
                return Ok((results, false));
            }
        }
        let batch_size =
            runtime::scale_task_size(NEIGHBORS_PER_BATCH).div_ceil(k).next_multiple_of(LANES);
        check_scan_allocation(batch_size.min(point_count), k)?;
        let quantized = self.tree.get_quantized_for(k);
        for batch in point_indices.chunks(batch_size) {
            let remaining_count = point_count - batch[0] as usize;
            let fraction = batch.len() as f64 / remaining_count as f64;
            finish_batch(progress::track_fraction(fraction, || {
                scan_nearest(self, &quantized, batch, k, &schedule_all_pairs(self))
            }));
        }
        Ok((results, true))
    }

    /// Lowers each component's bound to the minimum weight of an edge that leaves the component.
    /// `bounds` has either one entry per component, or a single entry shared by all.
    pub fn find_min_weights(&self, bounds: &'a [AtomicBound]) {
        let points = &self.tree.points;
        let init_state = |block_index| BlockNeighbors {
            neighbors: [Neighbor::from_bound(0.0); LANES],
            found_lanes: 0,
            active_lanes: points.valid_lanes(block_index),
        };
        self.find_closest(&mut parallel::collect(points.block_count(), 64, init_state), bounds);
    }

    /// Finds the nearest neighbor in another component for each active lane of `block_states`.
    ///
    /// The search is limited to the component's entry in `bounds`, which is lowered to the weight
    /// of each neighbor found. A lane with no neighbor within it may get a higher lower bound.
    pub fn find_closest(&self, block_states: &mut [BlockNeighbors], bounds: &'a [AtomicBound]) {
        let bounds = ComponentBounds(bounds);
        let components = self.components.expect("a query with component bounds has components");
        let get_bound = |block_index: usize, lane: usize| {
            bounds.get_bound(components.lane_arrays[block_index][lane])
        };
        let select_lanes = |block_index: usize, state: &BlockNeighbors| {
            state.select_within_bound(|lane| get_bound(block_index, lane).get())
        };
        let query_tree = |block_index: usize, state: &mut BlockNeighbors, max_visits: usize| {
            let active_lanes = select_lanes(block_index, state);
            if active_lanes == 0 {
                return 0;
            }
            iter_lanes(active_lanes).for_each(|lane| {
                state.neighbors[lane] = Neighbor::from_bound(get_bound(block_index, lane).get())
            });
            let visit_count =
                query_block(self, block_index, active_lanes, &mut state.neighbors, max_visits);
            let found_lanes = filter_mask(active_lanes, |lane| state.neighbors[lane].is_found());
            iter_lanes(found_lanes).for_each(|lane| {
                get_bound(block_index, lane).update_min(state.neighbors[lane].weight)
            });
            state.found_lanes |= found_lanes;
            visit_count
        };
        let collect_active_lanes = || {
            parallel::collect(block_states.len(), 64, |block_index| {
                select_lanes(block_index, &block_states[block_index])
            })
        };
        let count_visits = |block_index: usize, max_visits| {
            query_tree(block_index, &mut block_states[block_index].clone(), max_visits)
        };
        let algorithm = self.select_algorithm(&collect_active_lanes, 1, &count_visits);
        if algorithm == SearchAlgorithm::BruteForce {
            let active_lanes = collect_active_lanes();
            return scan_closest(self, block_states, &active_lanes, bounds);
        }
        let blocks_per_task = 4 * self.select_blocks_per_task();
        let tasks = block_states.chunks_mut(blocks_per_task).enumerate();
        parallel::for_each_tracked(tasks, |(task_index, states)| {
            for (block_index, state) in (task_index * blocks_per_task..).zip(states) {
                query_tree(block_index, state, usize::MAX);
            }
        });
    }

    /// Estimates the block visits per point of a k-d tree search for `k` neighbors, from a sample
    /// of blocks. See [`query_block`] for the unit.
    pub fn sample_block_visits(&self, k: usize) -> f64 {
        const SAMPLE_BLOCK_COUNT: usize = 4;
        let points = &self.tree.points;
        let count_visits = |sample_index: usize| {
            let block_index =
                (2 * sample_index + 1) * points.block_count() / (2 * SAMPLE_BLOCK_COUNT);
            let mut lists = vec![Neighbor::NONE; LANES * k];
            query_block(self, block_index, points.valid_lanes(block_index), &mut lists, usize::MAX)
        };
        let visit_count: usize = parallel::map(0..SAMPLE_BLOCK_COUNT, count_visits).iter().sum();
        visit_count as f64 / (SAMPLE_BLOCK_COUNT * LANES) as f64
    }

    fn select_blocks_per_task(&self) -> usize {
        if self.tree.is_low_dimensional() { BLOCKS_PER_TASK } else { 1 }
    }

    /// Returns the cheaper algorithm for finding `k` neighbors, by comparing the k-d tree's cost on
    /// a sample of blocks with the estimated cost of a brute-force scan.
    ///
    /// `collect_active_lanes` returns the query lanes of each block.
    /// `count_visits(block_index, max_visits)` queries the tree, and returns its block visits.
    fn select_algorithm(
        &self,
        collect_active_lanes: &dyn Fn() -> Vec<Mask>,
        k: usize,
        count_visits: &(dyn Fn(usize, usize) -> usize + Sync),
    ) -> SearchAlgorithm {
        let KdTree { fitted_metric, points, .. } = self.tree;
        if !self.tree.has_coordinates() {
            return SearchAlgorithm::KdTree;
        }
        if let Some(algorithm) = runtime::forced_algorithm() {
            return algorithm;
        }
        if self.tree.is_low_dimensional() {
            return SearchAlgorithm::KdTree;
        }
        let active_lanes = collect_active_lanes();
        let block_count = active_lanes.len();
        let query_count: usize = active_lanes.iter().map(|mask| mask.count_ones() as usize).sum();
        let costs = SearchCosts::new(&fitted_metric.norm, points.feature_count);
        // If the choice decides whether the result is exact, it must not depend on past searches.
        let is_quantized = fitted_metric.is_exact && self.tree.has_been_quantized();
        let pair_count = (2 * query_count).min(points.len())
            * estimate_filtered_pairs(fitted_metric, points.len());
        // The cost of the scan is converted to block visits, the unit of the tree's cost.
        let scan_cost =
            costs.estimate_scan(points, is_quantized, pair_count, (query_count, k)) / costs.exact;
        if query_count * block_count <= scan_cost {
            return SearchAlgorithm::KdTree;
        }
        if !self.tree.can_prune {
            return SearchAlgorithm::BruteForce;
        }
        let active_blocks: Vec<usize> =
            (0..block_count).filter(|&block_index| active_lanes[block_index] != 0).collect();
        let sample_size = (active_blocks.len() / 128).clamp(2, 32);
        let scan_cost_per_block = scan_cost / active_blocks.len();
        let visit_counts = parallel::map(0..sample_size, |i| {
            let block_index = active_blocks[(2 * i + 1) * active_blocks.len() / (2 * sample_size)];
            count_visits(block_index, 4 * scan_cost_per_block)
        });
        if visit_counts.into_iter().sum::<usize>() <= sample_size * scan_cost_per_block {
            SearchAlgorithm::KdTree
        } else {
            SearchAlgorithm::BruteForce
        }
    }
}

/// Checks that there is enough memory to scan for `k` neighbors of `query_count` points. A scan
/// holds the candidate lists and, in the worst case, two more copies of the lists.
fn check_scan_allocation(query_count: usize, k: usize) -> Result<()> {
    runtime::check_allocation(3 * query_count * (k + EXTRA_CANDIDATES) * size_of::<Neighbor>())
}
