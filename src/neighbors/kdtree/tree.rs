//! The k-d tree, its per-point attributes, and the depth-first traversal that its queries share.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::build;
use super::node::Node;
use super::rare_categories::RareCategories;
use crate::data::{
    LANES, LaneArray, Mask, PointIndex, Rank, RowIndex, build_lane_arrays, sample_evenly,
    to_block_and_lane,
};
use crate::distance::{FittedMetric, Points, Representation, RowMajorView};
use crate::kernels::{BoundingBox, QueryBlock, Rounding};
use crate::math::reduce_lanes;
use crate::neighbors::brute_force::prefilter::QuantizedPoints;
use crate::neighbors::ivf::index::IvfIndex;
use crate::neighbors::neighbor::AtomicBound;
use crate::neighbors::superset::SupersetGraph;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::sort;

/// A scan with fewer points than this for each neighbor uses `f32` instead of int8 products.
const MIN_INT8_POINTS_PER_NEIGHBOR: usize = 300;

/// A k-d tree, with the lazily built data of the brute-force and IVF searches on the same points.
///
/// `points` is stored in tree order, and a point index is an index into that order.
pub(crate) struct KdTree<'a> {
    pub fitted_metric: Arc<FittedMetric>,
    pub points: Points<'a>,
    /// The nodes in preorder, so a node's left child is the next node.
    pub nodes: Vec<Node>,
    /// The tight bounding box of each node, or only that of the root if `can_prune` is false.
    bounds: Vec<[f64; 2]>,
    /// The index of each block's leaf node.
    pub leaves: Vec<u32>,
    /// Whether the bounding boxes can prune a search. It is false for points without coordinates,
    /// and for high-dimensional points whose boxes overlap too much.
    pub can_prune: bool,
    /// The features whose rare values a query masks.
    pub(super) rare_categories: Vec<RareCategories>,
    /// Initialized by the first brute-force scan. The quantized points are not cached if they are
    /// as large as the input.
    quantized: OnceLock<Mutex<Option<Arc<QuantizedPoints>>>>,
    ivf_index: OnceLock<IvfIndex>,
    /// The lowest recall that an approximate search has measured.
    min_recall: AtomicBound,
    /// The graph of a superset of the rows under the same metric, which replaces most of the next
    /// search for a k-NN graph.
    superset: Mutex<Option<Arc<SupersetGraph>>>,
}

/// A value for each point, with an aggregate for each node that lets a query prune whole subtrees.
pub(crate) struct NodeAttribute<T> {
    /// The values of the points, one array per block.
    pub lane_arrays: Vec<LaneArray<T>>,
    /// The aggregate of the values under each node.
    pub nodes: Vec<T>,
}

impl<T: Copy> NodeAttribute<T> {
    #[inline]
    pub fn get(&self, point_index: usize) -> T {
        let (block_index, lane) = to_block_and_lane(point_index);
        self.lane_arrays[block_index][lane]
    }
}

/// The aggregate component of a node whose points belong to more than one component.
pub(crate) const MIXED_COMPONENTS: u32 = u32::MAX;

impl<'a> KdTree<'a> {
    /// Builds the tree of `points`, which must not be empty.
    pub fn new(fitted_metric: &Arc<FittedMetric>, points: Points<'a>) -> Self {
        Self::build(fitted_metric, points, &[])
    }

    /// Like [`Self::new`], but for k-NN and radius queries, which handle rare categories apart from
    /// the tree. Its boxes alone then prune less.
    pub fn for_queries(fitted_metric: &Arc<FittedMetric>, points: Points<'a>) -> Self {
        let rare_categories = RareCategories::find_all(&fitted_metric.norm, &points);
        let mut tree = Self::build(fitted_metric, points, &rare_categories);
        if !rare_categories.is_empty() {
            tree.rare_categories = RareCategories::find_all(&fitted_metric.norm, &tree.points);
        }
        tree
    }

    fn build(
        fitted_metric: &Arc<FittedMetric>,
        mut points: Points<'a>,
        rare_categories: &[RareCategories],
    ) -> Self {
        let (nodes, bounds) = build::build_nodes(&fitted_metric.norm, &mut points, rare_categories);
        let leaves = (0..)
            .zip(&nodes)
            .filter(|(_, node)| node.is_leaf())
            .map(|(node_index, _)| node_index)
            .collect();
        let can_prune = points.source.is_none();
        let mut tree = Self {
            fitted_metric: fitted_metric.clone(),
            points,
            nodes,
            bounds,
            leaves,
            can_prune,
            rare_categories: Vec::new(),
            quantized: OnceLock::new(),
            ivf_index: OnceLock::new(),
            min_recall: AtomicBound::default(),
            superset: Mutex::default(),
        };
        match &tree.points.row_major {
            Some(_) if !tree.are_boxes_separated() => {
                tree.bounds = tree.get_node_bounds(0).to_vec();
                tree.can_prune = false;
            }
            // A traversal reads each block many times, for a few query points at a time. Caching
            // the blocks only doubles the memory of double-precision input.
            Some(row_major) if !row_major.is_single_precision() => tree.points.cache_blocks(),
            _ => {}
        }
        tree
    }

    /// Returns whether the leaves' bounding boxes are separated enough to prune a search.
    ///
    /// They are if, on average, a sampled leaf is farther from at least one other sampled leaf than
    /// its first point is from the nearest of the next four.
    fn are_boxes_separated(&self) -> bool {
        const SAMPLE_SIZE: usize = 8;
        let norm = &self.fitted_metric.norm;
        let block_count = self.points.block_count();
        let count_separated_blocks = |block_index: PointIndex| {
            let start_index = block_index as usize * LANES;
            let [first_point, next_points @ ..] =
                [0, 1, 2, 3, 4].map(|lane| self.points.get_point(start_index + lane));
            let neighbor_distance = norm
                .measure_row_to_rows(&first_point, next_points.each_ref().map(Vec::as_slice))
                .into_iter()
                .fold(f64::INFINITY, f64::min);
            let is_separated = |other_block: &&PointIndex| {
                let box_distance = norm.measure_box_to_box(
                    self.get_block_bounds(block_index as usize),
                    self.get_block_bounds(**other_block as usize),
                );
                box_distance > neighbor_distance
            };
            sample_evenly(block_count, SAMPLE_SIZE).iter().filter(is_separated).count()
        };
        block_count > SAMPLE_SIZE && {
            let sample = sample_evenly(block_count - 1, SAMPLE_SIZE);
            sample.into_iter().map(count_separated_blocks).sum::<usize>() >= SAMPLE_SIZE
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.points.len()
    }

    /// Returns the input row index of each point.
    #[inline]
    pub fn rows(&self) -> &[RowIndex] {
        &self.points.rows
    }

    /// Returns whether the points have dense coordinates. Only then can their distances be
    /// prefiltered, and be assumed to satisfy the triangle inequality.
    pub fn has_coordinates(&self) -> bool {
        self.fitted_metric.representation == Representation::Coordinates
    }

    /// Returns whether there are so few coordinates that the tree prunes well on any data, so that
    /// no other algorithm needs to be considered.
    pub fn is_low_dimensional(&self) -> bool {
        (1..=4).contains(&self.fitted_metric.coordinate_count())
    }

    /// Prepares to compute exact distances from the `active_lanes` of block `block_index` to the
    /// points of `target_tree`.
    #[inline(always)]
    pub fn prepare_query_block<'p>(
        &'p self,
        block_index: usize,
        active_lanes: Mask,
        target_tree: &'p KdTree,
    ) -> QueryBlock<'p> {
        QueryBlock::new(
            &self.fitted_metric.norm,
            Rounding::Exact,
            (&self.points, block_index, active_lanes),
            &target_tree.points,
        )
    }

    /// Like [`Self::prepare_query_block`] for this tree's own points, with rare values masked.
    #[inline(always)]
    pub(super) fn prepare_masked_block(&self, block_index: usize, lanes: Mask) -> QueryBlock<'_> {
        let mut prepared = self.prepare_query_block(block_index, lanes, self);
        if let QueryBlock::Coordinates { query_block, .. } = &mut prepared
            && !self.rare_categories.is_empty()
        {
            *query_block = self.get_masked_block(block_index);
        }
        prepared
    }

    /// Returns the quantized points for the prefilter, and computes them if they are not cached.
    pub fn get_quantized(&self) -> Arc<QuantizedPoints> {
        if let Some(cached) = self.lock_quantized().clone() {
            return cached;
        }
        let quantized = Arc::new(QuantizedPoints::new(
            &self.fitted_metric.norm,
            &self.points,
            self.get_node_bounds(0),
            true,
        ));
        let should_cache = quantized.quantizer.is_int8()
            || !self.points.row_major.as_ref().is_some_and(RowMajorView::is_single_precision);
        *self.lock_quantized() = should_cache.then(|| quantized.clone());
        quantized
    }

    /// Like [`Self::get_quantized`], for an exact scan for `k` neighbors. Where they are a large
    /// part of all points, refining the loose int8 bounds would cost more than `f32` products.
    pub fn get_quantized_for(&self, k: usize) -> Arc<QuantizedPoints> {
        if self.len() >= k * MIN_INT8_POINTS_PER_NEIGHBOR || self.points.row_major.is_none() {
            return self.get_quantized();
        }
        self.quantized.get_or_init(Mutex::default);
        let bounds = self.get_node_bounds(0);
        Arc::new(QuantizedPoints::new(&self.fitted_metric.norm, &self.points, bounds, false))
    }

    /// Drops the cached quantized points. A later scan recomputes them.
    pub fn evict_quantized(&self) {
        if self.has_been_quantized() {
            *self.lock_quantized() = None;
        }
    }

    fn lock_quantized(&self) -> MutexGuard<'_, Option<Arc<QuantizedPoints>>> {
        self.quantized.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get_superset(&self) -> Option<Arc<SupersetGraph>> {
        self.superset.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Sets the graph from which the next k-NN graph is read, and returns the previous one.
    pub fn replace_superset(
        &self,
        graph: Option<Arc<SupersetGraph>>,
    ) -> Option<Arc<SupersetGraph>> {
        std::mem::replace(&mut self.superset.lock().unwrap_or_else(PoisonError::into_inner), graph)
    }

    /// Returns the IVF index, and trains it on the `quantized` points at the first call.
    pub fn get_ivf_index(&self, quantized: &QuantizedPoints) -> &IvfIndex {
        parallel::get_or_init_racy(&self.ivf_index, || IvfIndex::new(&self.points, quantized))
    }

    /// Returns the lowest recall that an approximate search has measured, or `None` if none ran.
    pub fn get_recall(&self) -> Option<f64> {
        Some(self.min_recall.get()).filter(|recall| recall.is_finite())
    }

    pub fn record_recall(&self, recall: f64) {
        self.min_recall.update_min(recall);
    }

    /// Returns whether the points were ever quantized, which means that an earlier search found a
    /// scan cheaper than the tree.
    pub fn has_been_quantized(&self) -> bool {
        self.quantized.get().is_some()
    }

    /// Returns the bounding box of `node_index`, or that of the root if `can_prune` is false.
    #[inline]
    pub fn get_node_bounds(&self, node_index: usize) -> &BoundingBox {
        let node_index = if self.can_prune { node_index } else { 0 };
        &self.bounds[node_index * self.points.feature_count..][..self.points.feature_count]
    }

    #[inline]
    pub fn get_block_bounds(&self, block_index: usize) -> &BoundingBox {
        self.get_node_bounds(self.leaves[block_index] as usize)
    }

    /// Returns `compute_value(point_index)` for each point, computed in parallel.
    pub fn map_points<T: Send>(&self, compute_value: impl Fn(usize) -> T + Sync) -> Vec<T> {
        parallel::collect(self.len(), ROWS_PER_TASK, compute_value)
    }

    /// Returns the point indices, sorted by input row index.
    pub fn argsort_by_row(&self) -> Vec<PointIndex> {
        let mut entries: Vec<(RowIndex, PointIndex)> =
            self.rows().iter().copied().zip(0..).collect();
        sort::by_key(&mut entries, |entry| entry.0);
        entries.into_iter().map(|(_, point_index)| point_index).collect()
    }

    /// Returns the indices of the points under `node`.
    #[inline]
    pub fn get_point_range(&self, node: &Node) -> Range<usize> {
        node.first_block as usize * LANES..self.len().min(node.end_block as usize * LANES)
    }

    /// Builds a query's `components` from `get_component(point_index)`. A node's aggregate is the
    /// component of all its points, or [`MIXED_COMPONENTS`].
    pub fn build_components(
        &self,
        get_component: impl Fn(usize) -> u32 + Sync,
    ) -> NodeAttribute<u32> {
        self.build_attribute(get_component, |a, b| if a == b { a } else { MIXED_COMPONENTS })
    }

    /// Builds a query's `core_distances` from `get_core_distance(point_index)`, which returns a
    /// reduced distance. A node's aggregate is the minimum.
    pub fn build_core_distances(
        &self,
        get_core_distance: impl Fn(usize) -> f64 + Sync,
    ) -> NodeAttribute<f64> {
        self.build_attribute(get_core_distance, |a, b| if a < b { a } else { b })
    }

    /// Builds a query's `tie_break_ranks` from `get_rank(point_index)`, which must return distinct
    /// ranks. A node's aggregate is the minimum.
    pub fn build_ranks(&self, get_rank: impl Fn(usize) -> Rank + Sync) -> NodeAttribute<Rank> {
        self.build_attribute(get_rank, u32::min)
    }

    /// Stores `get_value(point_index)` for each point, and aggregates it with `merge_values`.
    pub(super) fn build_attribute<T>(
        &self,
        get_value: impl Fn(usize) -> T + Sync,
        merge_values: impl Fn(T, T) -> T,
    ) -> NodeAttribute<T>
    where
        T: Copy + Default + Send,
    {
        let lane_arrays = build_lane_arrays(self.len(), get_value);
        let mut nodes = vec![T::default(); self.nodes.len()];
        for (node_index, node) in self.nodes.iter().enumerate().rev() {
            nodes[node_index] = if node.is_leaf() {
                reduce_lanes(lane_arrays[node.first_block as usize].0, &merge_values)
            } else {
                let [left_index, right_index] = node.get_children(node_index);
                merge_values(nodes[left_index], nodes[right_index])
            };
        }
        NodeAttribute { lane_arrays, nodes }
    }

    /// Traverses the tree depth-first, nearer child first, for the `active_lanes` of its own block
    /// `block_index`.
    ///
    /// `visit_node(node_index, node, lanes)` receives the lanes that reached the node, and returns
    /// those that continue to its children. Returning 0 prunes the subtree.
    #[inline(always)]
    pub fn traverse_nodes(
        &self,
        block_index: usize,
        active_lanes: Mask,
        mut visit_node: impl FnMut(usize, &Node, Mask) -> Mask,
    ) {
        let query_bounds = self.get_block_bounds(block_index);
        let mut stack = Vec::with_capacity(64);
        stack.push((0, active_lanes));
        while let Some((mut node_index, mut lanes)) = stack.pop() {
            loop {
                let node = &self.nodes[node_index];
                lanes = visit_node(node_index, node, lanes);
                if lanes == 0 || node.is_leaf() {
                    break;
                }
                let is_right_nearer = match node.block_range().contains(&block_index) {
                    true => block_index >= node.middle_block as usize,
                    false => (query_bounds.get(node.split_feature as usize))
                        .is_some_and(|[low, high]| low + high > 2.0 * node.split_value),
                };
                let children = node.get_children(node_index);
                stack.push((children[usize::from(!is_right_nearer)], lanes));
                node_index = children[usize::from(is_right_nearer)];
            }
        }
    }
}
