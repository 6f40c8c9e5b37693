//! The bichromatic closest pair: the nearest two points from two disjoint sets, called *sides*.
//!
//! A dual-tree traversal of the two k-d trees runs first, under a cost budget. If it exceeds the
//! budget, a brute-force scan with a quantized prefilter and exact re-ranking finishes the search.

mod candidates;

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::Simd;

use self::candidates::{CandidateSet, KnnGraphBounds};
use super::brute_force::pair_scan::TileRow;
use super::brute_force::prefilter::SearchCosts;
use super::kdtree::tree::KdTree;
use super::knn::KnnGraph;
use super::neighbor::AtomicBound;
use super::query::KnnQuery;
use crate::data::{LANES, LaneArray, Mask, PointIndex, filter_mask, iter_lanes};
use crate::distance::Points;
use crate::kernels::{
    F64x32, FilteredTile, QuantizedBlock, QuantizedRows, Quantizer, QueryBlock, Reranker,
};
use crate::runtime::{self, SearchAlgorithm, parallel, vectorized};

/// The maximum number of blocks of the first tree in one task of the dual-tree traversal.
const BLOCKS_PER_TASK: usize = 512;

/// The number of points of the first side that are prefiltered against each packed block of the
/// second side, which amortizes the packing.
const BAND_ROWS: usize = 8 * LANES;

/// The dual-tree traversal may spend `1 / TREE_BUDGET_DIVISOR` of the cost of a brute-force scan
/// before it is abandoned.
const TREE_BUDGET_DIVISOR: usize = 6;

/// The setup cost of a brute-force scan in cycles. Below it, computing every distance is cheaper.
const BRUTE_FORCE_OVERHEAD: usize = 8192;

/// One point from each of two sides. Pairs are ordered lexicographically by their fields.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct ClosestPair {
    /// The reduced distance, or the mutual reachability distance if the sides have core distances.
    pub weight: f64,
    /// The tie-break ranks of the two points, in ascending order.
    ranks: [u32; 2],
    /// The index of each point in its own side's tree.
    pub point_indices: [usize; 2],
}

impl ClosestPair {
    const NONE: Self = Self { weight: f64::INFINITY, ranks: [0; 2], point_indices: [0; 2] };

    fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }
}

/// Finds the closest pair between any two of several sides, and caches each quantized side.
pub(crate) struct ClosestPairFinder<'a> {
    sides: Vec<KnnQuery<'a>>,
    /// The quantizer that all sides share, or `None` if the points have no coordinates.
    quantizer: Option<Quantizer>,
    quantized_sides: Vec<OnceLock<QuantizedSide>>,
    knn_bounds: Option<KnnGraphBounds>,
}

struct QuantizedSide {
    rows: QuantizedRows,
    center: Vec<f64>,
    /// The packed points, if they fit in one block. There can be thousands of such sides, and each
    /// is compared with all the others.
    single_block: Option<QuantizedBlock>,
}

impl<'a> ClosestPairFinder<'a> {
    /// Creates a finder for `sides`, each of which is a tree with optional core distances and
    /// tie-break ranks. The ranks must be distinct across all sides.
    pub fn new(sides: Vec<KnnQuery<'a>>) -> Self {
        let boxes: Vec<_> = sides.iter().map(|side| side.tree.get_node_bounds(0)).collect();
        let largest_tree = sides
            .iter()
            .map(|side| side.tree)
            .max_by_key(|tree| tree.len())
            .filter(|tree| tree.has_coordinates());
        let quantizer =
            largest_tree.map(|tree| Quantizer::new(&tree.fitted_metric.norm, &tree.points, &boxes));
        let point_count: usize = sides.iter().map(|side| side.tree.len()).sum();
        let are_sides_small = point_count <= LANES * sides.len();
        let quantizer = quantizer
            .map(|quantizer| if are_sides_small { quantizer.without_int8() } else { quantizer });
        let quantized_sides = Vec::from_fn(sides.len(), |_| OnceLock::new());
        Self { sides, quantizer, quantized_sides, knn_bounds: None }
    }

    /// Prunes later searches with `graph`, the k-NN graph of `full_tree`, which is assumed to be
    /// exact. `full_tree` must hold the rows of all sides, and no side may have core distances.
    pub fn set_knn_bounds(&mut self, full_tree: &KdTree, graph: &KnnGraph) {
        let trees: Vec<_> = self.sides.iter().map(|side| side.tree).collect();
        self.knn_bounds = Some(KnnGraphBounds::new(&trees, full_tree, graph));
    }

    /// Returns the closest pair between the two `side_indices`, which must be ascending. Without
    /// tie-break ranks, only its weight is deterministic.
    pub fn find_between(&self, side_indices: [usize; 2]) -> ClosestPair {
        let sides = side_indices.map(|side_index| &self.sides[side_index]);
        let (tree_a, tree_b) = (sides[0].tree, sides[1].tree);
        let costs = SearchCosts::new(&tree_a.fitted_metric.norm, tree_a.points.feature_count);
        let scan_visit_count = tree_a.len() * tree_b.points.block_count();
        let max_visits = match runtime::forced_algorithm() {
            _ if !tree_a.has_coordinates() => usize::MAX,
            Some(SearchAlgorithm::KdTree) => usize::MAX,
            Some(SearchAlgorithm::BruteForce) => 0,
            None if tree_a.is_low_dimensional()
                || tree_a.points.row_major.is_none()
                    && scan_visit_count * costs.exact <= BRUTE_FORCE_OVERHEAD =>
            {
                usize::MAX
            }
            None if tree_a.can_prune && tree_b.can_prune => {
                scan_visit_count * costs.prefilter / (costs.exact * TREE_BUDGET_DIVISOR)
            }
            None => 0,
        };
        let search = PairSearch {
            tree_a,
            tree_b,
            sides,
            bound: AtomicBound::default(),
            visit_count: AtomicUsize::new(0),
            max_visits,
        };
        let Some(quantizer) = &self.quantizer else {
            return if tree_a.can_prune {
                search.search_dual_tree(0)
            } else {
                search.search_all_pairs()
            };
        };
        let best_pair = if max_visits > 0 { search.search_dual_tree(0) } else { ClosestPair::NONE };
        if search.visit_count.load(Relaxed) < max_visits {
            return best_pair;
        }

        let quantize_side = |points: &Points| {
            let rows = quantizer.quantize_points(points);
            let single_block =
                (points.block_count() == 1).then(|| rows.pack_block(0..points.len()));
            QuantizedSide { rows, center: points.estimate_center(), single_block }
        };
        let quantized = side_indices.map(|side_index| {
            parallel::get_or_init_racy(&self.quantized_sides[side_index], || {
                quantize_side(&self.sides[side_index].tree.points)
            })
        });
        if let (1, Some(block)) = (tree_a.points.block_count(), &quantized[1].single_block) {
            return best_pair.min(search.search_single_tile(quantizer, &quantized[0].rows, block));
        }
        let knn_edges =
            self.knn_bounds.iter().flat_map(|knn_bounds| knn_bounds.iter_min_edges(side_indices));
        let best_pair = knn_edges
            .map(|(weight, point_indices)| search.build_pair(point_indices, weight))
            .fold(best_pair, ClosestPair::min);
        search.bound.update_min(best_pair.weight);
        let mut candidates = side_indices.map(|side_index| match &self.knn_bounds {
            Some(knn_bounds) => knn_bounds.select_unresolved(side_index, best_pair.weight),
            None => {
                CandidateSet::new((0..self.sides[side_index].tree.len() as PointIndex).collect())
            }
        });
        let centers = quantized.map(|side| &side.center[..]);
        CandidateSet::sort_by_projection(&mut candidates, [tree_a, tree_b], centers);
        best_pair.min(search.search_brute_force(quantizer, quantized, &candidates))
    }
}

/// The state of the search between two sides, which its parallel tasks share.
struct PairSearch<'a> {
    tree_a: &'a KdTree<'a>,
    tree_b: &'a KdTree<'a>,
    sides: [&'a KnnQuery<'a>; 2],
    /// The smallest weight that any task has found.
    bound: AtomicBound,
    /// The block visits of the dual-tree traversal, which stops when they reach `max_visits`.
    visit_count: AtomicUsize,
    max_visits: usize,
}

impl PairSearch<'_> {
    /// Returns the closest pair between the subtree of `tree_a` at `root_index` and all of
    /// `tree_b`, by dual-tree branch and bound. If `max_visits` is reached, it returns the best
    /// pair found so far.
    fn search_dual_tree(&self, root_index: usize) -> ClosestPair {
        let (tree_a, tree_b) = (self.tree_a, self.tree_b);
        let norm = &tree_a.fitted_metric.norm;
        let measure_nodes = |node_indices: [usize; 2]| {
            let box_distance = norm.measure_box_to_box(
                tree_a.get_node_bounds(node_indices[0]),
                tree_b.get_node_bounds(node_indices[1]),
            );
            (box_distance, node_indices)
        };
        let root = &tree_a.nodes[root_index];
        if root.block_range().len() > runtime::scale_task_size(BLOCKS_PER_TASK) {
            let entries = root.get_children(root_index).map(|child| measure_nodes([child, 0]));
            let [(_, [near_child, _]), (_, [far_child, _])] = sort_by_distance(entries);
            let (near_pair, far_pair) = parallel::join(
                || self.search_dual_tree(near_child),
                || self.search_dual_tree(far_child),
            );
            return near_pair.min(far_pair);
        }
        let mut best_pair = ClosestPair::NONE;
        let mut next_entry = Some((0.0, [root_index, 0]));
        let mut stack = Vec::new();
        while let Some((box_distance, [index_a, index_b])) =
            next_entry.take().or_else(|| stack.pop())
        {
            let get_min_rank = |side_index: usize, node_index: usize| {
                self.sides[side_index].tie_break_ranks.map_or(0, |ranks| ranks.nodes[node_index])
            };
            let min_ranks = sort_pair(get_min_rank(0, index_a), get_min_rank(1, index_b));
            if box_distance > self.bound.get()
                || (box_distance, min_ranks) >= (best_pair.weight, best_pair.ranks)
            {
                continue;
            }
            let (node_a, node_b) = (&tree_a.nodes[index_a], &tree_b.nodes[index_b]);
            if node_a.is_leaf() && node_b.is_leaf() {
                runtime::check_cancelled();
                let (block_a, block_b) = (node_a.first_block as usize, node_b.first_block as usize);
                let visit_count = vectorized!(simd => {
                    let lower_bounds = norm.measure_block_to_box(
                        simd,
                        &tree_a.points.get_block(block_a),
                        tree_b.get_node_bounds(index_b),
                    );
                    let mut remaining_lanes = tree_a.points.valid_lanes(block_a);
                    let mut visit_count = 2;
                    // The point nearest to the other box goes first, as it usually prunes the rest.
                    for max_distance in [lower_bounds.reduce_min(), f64::INFINITY] {
                        let threshold = F64x32::splat(simd, max_distance.min(self.bound.get()));
                        let lanes = remaining_lanes & lower_bounds.le(threshold);
                        self.measure_blocks(
                            simd,
                            &tree_a.prepare_query_block(block_a, lanes, tree_b),
                            [block_a, block_b],
                            lanes,
                            &mut best_pair,
                        );
                        remaining_lanes &= !lanes;
                        visit_count += lanes.count_ones() as usize;
                    }
                    visit_count
                });
                if self.max_visits != usize::MAX
                    && self.visit_count.fetch_add(visit_count, Relaxed) + visit_count
                        >= self.max_visits
                {
                    break;
                }
                continue;
            }
            // Split the larger node, and continue with the nearer of the two new node pairs.
            let entries = if node_a.block_range().len() >= node_b.block_range().len() {
                node_a.get_children(index_a).map(|child| measure_nodes([child, index_b]))
            } else {
                node_b.get_children(index_b).map(|child| measure_nodes([index_a, child]))
            };
            let [near_entry, far_entry] = sort_by_distance(entries);
            stack.push(far_entry);
            next_entry = Some(near_entry);
        }
        best_pair
    }

    /// Returns the closest pair between the two sets of `candidates`, by prefiltering all their
    /// pairs and re-ranking those that pass. Pairs that exceed `self.bound` are ignored.
    fn search_brute_force(
        &self,
        quantizer: &Quantizer,
        [quantized_a, quantized_b]: [&QuantizedSide; 2],
        candidates: &[CandidateSet; 2],
    ) -> ClosestPair {
        let indices_a = &candidates[0].point_indices;
        let indices_b = &candidates[1].point_indices;
        // Only the tile's rows have a threshold, so its columns let no further pair pass.
        let column_thresholds = LaneArray::splat(f32::NEG_INFINITY);
        let search_band = |band_start: usize| {
            let band = &indices_a[band_start..indices_a.len().min(band_start + BAND_ROWS)];
            let band_rows: Vec<_> = band
                .iter()
                .map(|&point_index| quantized_a.rows.get_row(point_index as usize))
                .collect();
            let mut best_pair = ClosestPair::NONE;
            let mut tile = FilteredTile::new();
            let norm = &self.tree_a.fitted_metric.norm;
            let mut reranker = Reranker::new(norm, &self.tree_a.points, &self.tree_b.points);
            for (offset_b, other_indices) in (0..).step_by(LANES).zip(indices_b.chunks(LANES)) {
                runtime::check_cancelled();
                let mut packed_block = None;
                let chunks_a = (band_start..).step_by(LANES).zip(band.chunks(LANES));
                for ((offset_a, point_indices), rows) in chunks_a.zip(band_rows.chunks(LANES)) {
                    let offsets = [offset_a, offset_b];
                    if CandidateSet::compute_lower_bound(candidates, offsets) > self.bound.get() {
                        break;
                    }
                    let block = packed_block.get_or_insert_with(|| {
                        quantized_b.rows.pack_block(other_indices.iter().map(|&i| i as usize))
                    });
                    let row_thresholds = LaneArray::splat(quantizer.to_threshold(self.bound.get()));
                    let passed_rows = quantizer.filter_tile(
                        (rows, &row_thresholds),
                        (block, &column_thresholds),
                        &mut tile,
                    );
                    for row_lane in iter_lanes(passed_rows) {
                        let is_within_bound = |lane| {
                            let offsets = [offset_a + row_lane, offset_b + lane];
                            CandidateSet::compute_lower_bound(candidates, offsets)
                                <= self.bound.get()
                        };
                        let passed_lanes =
                            tile.masks[row_lane] & Mask::MAX >> (LANES - other_indices.len());
                        let tile_row = TileRow {
                            point_index: point_indices[row_lane] as usize,
                            other_indices,
                            filter_values: &tile.values[row_lane],
                        };
                        vectorized!(simd => self.process_row(
                            simd,
                            (quantizer, &mut reranker),
                            tile_row,
                            filter_mask(passed_lanes, is_within_bound),
                            &mut best_pair,
                        ));
                    }
                }
            }
            best_pair
        };
        match indices_a.len() {
            ..=BAND_ROWS => search_band(0),
            point_count => parallel::map((0..point_count).step_by(BAND_ROWS), search_band)
                .into_iter()
                .fold(ClosestPair::NONE, ClosestPair::min),
        }
    }

    /// Re-ranks the `candidate_lanes` of a tile row by exact distance, and updates `best_pair`.
    #[inline(always)]
    fn process_row<S: Simd>(
        &self,
        simd: S,
        (quantizer, reranker): (&Quantizer, &mut Reranker),
        TileRow { point_index, other_indices, filter_values }: TileRow,
        candidate_lanes: Mask,
        best_pair: &mut ClosestPair,
    ) {
        reranker.filter_and_rerank(
            simd,
            (point_index, other_indices, candidate_lanes),
            best_pair,
            #[inline(always)]
            |best_pair, lane| {
                let other_index = other_indices[lane] as usize;
                let bound = self.bound.get();
                filter_values[lane] <= quantizer.to_threshold(bound) && {
                    let lower_bound = quantizer.refine_lower_bound(
                        simd,
                        filter_values[lane],
                        (&self.tree_a.points, point_index),
                        (&self.tree_b.points, other_index),
                    );
                    let ClosestPair { weight, ranks, .. } =
                        self.build_pair([point_index, other_index], lower_bound);
                    weight <= bound && (weight, ranks) < (best_pair.weight, best_pair.ranks)
                }
            },
            #[inline(always)]
            |best_pair, other_index, distance| {
                *best_pair = best_pair.min(self.build_pair([point_index, other_index], distance));
                self.bound.update_min(best_pair.weight);
            },
        );
    }

    /// Returns the closest pair between `rows_a` and `block_b`, for sides of one block each.
    ///
    /// The pair with the smallest filter value is re-ranked first, which prunes most of the others.
    fn search_single_tile(
        &self,
        quantizer: &Quantizer,
        rows_a: &QuantizedRows,
        block_b: &QuantizedBlock,
    ) -> ClosestPair {
        let (points_a, points_b) = (&self.tree_a.points, &self.tree_b.points);
        let mut reranker = Reranker::new(&self.tree_a.fitted_metric.norm, points_a, points_b);
        let mut best_pair = ClosestPair::NONE;
        let packed_rows = Vec::from_fn(points_a.len(), |point_index| rows_a.get_row(point_index));
        let other_indices: [PointIndex; LANES] = std::array::from_fn(|lane| lane as PointIndex);
        let mut tile = [LaneArray::splat(0.0); LANES];
        vectorized!(simd => {
            quantizer.compute_tile(simd, &packed_rows, block_b, &mut tile);
            let mut minimum = (f32::INFINITY, 0, 0);
            for (point_index, filter_values) in tile[..points_a.len()].iter().enumerate() {
                for (lane, &value) in filter_values[..points_b.len()].iter().enumerate() {
                    minimum = if value < minimum.0 { (value, point_index, lane) } else { minimum };
                }
            }
            let (_, min_index, min_lane) = minimum;
            let other_pairs = (0..points_a.len()).map(|point_index| {
                let excluded_lanes = Mask::from(point_index == min_index) << min_lane;
                (point_index, points_b.valid_lanes(0) & !excluded_lanes)
            });
            let all_pairs = [(min_index, 1 << min_lane)].into_iter().chain(other_pairs);
            for (point_index, lanes) in all_pairs {
                let threshold = quantizer.to_threshold(self.bound.get());
                let filter_values = &tile[point_index];
                self.process_row(
                    simd,
                    (quantizer, &mut reranker),
                    TileRow { point_index, other_indices: &other_indices, filter_values },
                    filter_mask(lanes, |lane| filter_values[lane] <= threshold),
                    &mut best_pair,
                );
            }
        });
        best_pair
    }

    /// Returns the pair of `point_indices`, one from each side, given their reduced `distance`.
    fn build_pair(&self, point_indices: [usize; 2], distance: f64) -> ClosestPair {
        let get_core_distance = |side_index: usize| {
            self.sides[side_index]
                .core_distances
                .map_or(0.0, |core_distances| core_distances.get(point_indices[side_index]))
        };
        let ranks = sort_pair(
            self.sides[0].get_rank(point_indices[0]),
            self.sides[1].get_rank(point_indices[1]),
        );
        let weight = distance.max(get_core_distance(0)).max(get_core_distance(1));
        ClosestPair { weight, ranks, point_indices }
    }

    /// Returns the closest pair by computing every distance, for points without coordinates.
    fn search_all_pairs(&self) -> ClosestPair {
        let search_block = |block_a: usize| {
            let lanes = self.tree_a.points.valid_lanes(block_a);
            let mut best_pair = ClosestPair::NONE;
            let query_block = self.tree_a.prepare_query_block(block_a, lanes, self.tree_b);
            vectorized!(simd => for block_b in 0..self.tree_b.points.block_count() {
                self.measure_blocks(simd, &query_block, [block_a, block_b], lanes, &mut best_pair);
            });
            best_pair
        };
        parallel::map(0..self.tree_a.points.block_count(), search_block)
            .into_iter()
            .fold(ClosestPair::NONE, ClosestPair::min)
    }

    /// Updates `best_pair` with the exact distances from the `lanes` of `block_a`, which
    /// `query_block` holds, to the points of `block_b`.
    #[inline(always)]
    fn measure_blocks<S: Simd>(
        &self,
        simd: S,
        query_block: &QueryBlock,
        [block_a, block_b]: [usize; 2],
        lanes: Mask,
        best_pair: &mut ClosestPair,
    ) {
        if lanes == 0 {
            return;
        }
        let block_pair = query_block.pair_with(block_b);
        for lane in iter_lanes(lanes) {
            let mut weights = block_pair.measure_row(simd, lane);
            if let (Some(core_distances_a), Some(core_distances_b)) =
                (self.sides[0].core_distances, self.sides[1].core_distances)
            {
                weights = weights
                    .max(F64x32::splat(simd, core_distances_a.lane_arrays[block_a][lane]))
                    .max(F64x32::load(simd, &core_distances_b.lane_arrays[block_b]));
            }
            if !weights.any_le(best_pair.weight) {
                continue;
            }
            let min_weight = weights.reduce_min();
            let min_lanes = weights.le(F64x32::splat(simd, min_weight))
                & self.tree_b.points.valid_lanes(block_b);
            for other_lane in iter_lanes(min_lanes) {
                let point_indices = [block_a * LANES + lane, block_b * LANES + other_lane];
                *best_pair = best_pair.min(self.build_pair(point_indices, min_weight));
            }
        }
        self.bound.update_min(best_pair.weight);
    }
}

fn sort_pair(a: u32, b: u32) -> [u32; 2] {
    [a.min(b), a.max(b)]
}

fn sort_by_distance<T>([a, b]: [(f64, T); 2]) -> [(f64, T); 2] {
    if b.0 < a.0 { [b, a] } else { [a, b] }
}
