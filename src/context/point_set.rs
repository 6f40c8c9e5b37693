//! Rows under a fitted metric, with their label-independent results: unique points, k-d trees, k-NN
//! graphs, minimum spanning trees and density hierarchies.
//!
//! Each result is computed on first use. The large ones stay cached only while a
//! [`CacheGuard`](super::CacheGuard) pins their [`CacheKey`].

use std::sync::{Arc, Mutex};

use super::cache::{Cache, TypedCache, lock_mutex};
use super::cache_key::CacheKey;
use super::cost::CostModel;
use crate::data::{
    Features, LaneArray, Rank, RowIndex, argsort_rows, invert_permutation, to_block_and_lane,
};
use crate::distance::{FittedMetric, MIN_ROW_MAJOR_FEATURES, Metric, Points};
use crate::error::Result;
use crate::kernels::{Rounding, for_each_distance_row};
use crate::mst::{DensityHierarchy, Edge, MutualReachabilityMst, RowMst, build_mst};
use crate::neighbors::{
    KdTree, KnnGraph, KnnQuery, Neighbor, NodeAttribute, SupersetGraph, Tolerance, UniquePoints,
    compute_diameter, sum_within_tree,
};
use crate::runtime::{self, parallel, progress};

/// The approximate peak memory that an index allocates per row.
const BYTES_PER_ROW: usize = 220;
/// The additional memory per feature value, for points in blocks and in row-major storage.
const BYTES_PER_VALUE: usize = 28;
const BYTES_PER_ROW_MAJOR_VALUE: usize = 10;

/// A k-NN graph is shared if its k is at most `MAX_SHARED_K`, or if it has at most
/// `MAX_SHARED_NEIGHBORS` entries in total. A larger one is recomputed by each reader.
const MAX_SHARED_K: usize = 64;
const MAX_SHARED_NEIGHBORS: usize = 1 << 24;

/// Inputs with fewer feature values skip the allocation check, since they cannot exhaust memory.
const MIN_CHECKED_VALUES: usize = 1 << 14;

pub(crate) struct PointSet<'a> {
    pub features: Arc<Features<'a>>,
    pub fitted_metric: Arc<FittedMetric>,
    /// The row indices, in ascending order.
    pub rows: Arc<Vec<RowIndex>>,
    pub cost: CostModel<'a>,
    /// The results whose types are private to one index.
    pub index_cache: TypedCache,
    /// The keys of all live cache guards, with one entry per guard that pins a key.
    pinned_keys: Mutex<Vec<CacheKey>>,
    cache: PointSetCache<'a>,
}

#[derive(Default)]
struct PointSetCache<'a> {
    unique_points: Cache<UniquePoints<'a>>,
    /// The tree of all rows. It is only built if there are duplicates.
    row_tree: Cache<KdTree<'a>>,
    /// The k-NN graphs, keyed by list length.
    knn: Cache<KnnGraph, usize>,
    nearest_distances: Cache<Vec<f64>>,
    mst: Cache<RowMst>,
    /// The hierarchies, keyed by `min_pts`.
    hierarchies: Cache<DensityHierarchy, usize>,
    /// The trees of row subsets, keyed by their rows.
    subset_trees: Cache<KdTree<'a>, Arc<[RowIndex]>>,
    distance_sums: Cache<Vec<f64>>,
    diameter: Cache<f64>,
}

impl<'a> PointSet<'a> {
    /// Creates a point set. If `rows` is empty, no result may be requested from it.
    pub fn new(
        features: Arc<Features<'a>>,
        fitted_metric: Arc<FittedMetric>,
        rows: Arc<Vec<RowIndex>>,
    ) -> Self {
        let cost = CostModel::new(features.clone(), fitted_metric.clone(), rows.clone());
        let (index_cache, pinned_keys, cache) = Default::default();
        Self { features, fitted_metric, rows, cost, index_cache, pinned_keys, cache }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Checks that there is enough memory to score `row_count` rows.
    pub fn check_allocation(&self, row_count: usize) -> Result<()> {
        let feature_count = self.fitted_metric.coordinate_count();
        let bytes_per_value = if feature_count < MIN_ROW_MAJOR_FEATURES {
            BYTES_PER_VALUE
        } else {
            BYTES_PER_ROW_MAJOR_VALUE
        };
        if row_count * feature_count.max(1) < MIN_CHECKED_VALUES {
            return Ok(());
        }
        runtime::check_allocation(row_count * (BYTES_PER_ROW + feature_count * bytes_per_value))
    }

    /// Returns `rows` as [`Points`], or fails if there is not enough memory to score them.
    pub fn gather_points(&self, rows: &[RowIndex]) -> Result<Points<'a>> {
        self.check_allocation(rows.len())?;
        Points::new(&self.features, &self.fitted_metric, rows)
    }

    /// Builds a k-d tree of `rows`, without caching it.
    pub fn build_tree(&self, rows: &[RowIndex]) -> Result<KdTree<'a>> {
        Ok(KdTree::new(&self.fitted_metric, self.gather_points(rows)?))
    }

    /// Returns the reduced distances from the point at `point_index` of `from` to all points of
    /// `to`.
    pub fn compute_distances(
        &self,
        (from, point_index): (&Points, usize),
        to: &Points,
    ) -> Vec<f64> {
        let (block, lane) = to_block_and_lane(point_index);
        let mut distances = Vec::new();
        for_each_distance_row(
            &self.fitted_metric.norm,
            Rounding::Exact,
            (from, block, 1 << lane),
            to,
            &mut |_, distance_row| {
                distances = LaneArray::flatten(distance_row)[..to.len()].to_vec();
            },
        );
        distances
    }

    /// Returns the deduplicated rows, on which neighbor searches run.
    pub fn get_unique_points(&self) -> Result<Arc<UniquePoints<'a>>> {
        self.cache.unique_points.get_or_init(|| self.build_unique_points(|_| 0))
    }

    /// Returns a k-d tree of all rows including duplicates, for distance sums and radius counts.
    pub fn get_row_tree(&self) -> Result<Arc<KdTree<'a>>> {
        let unique_points = self.get_unique_points()?;
        match unique_points.has_duplicates() {
            true => self.cache.row_tree.get_or_init(|| self.build_tree(&self.rows)),
            false => Ok(unique_points.tree.clone()),
        }
    }

    /// Returns, for each point of the [row tree](Self::get_row_tree), the sum of its scaled
    /// distances to the other rows.
    pub fn get_distance_sums(&self) -> Result<Arc<Vec<f64>>> {
        self.cache.distance_sums.get_or_init(|| {
            let tree = self.get_row_tree()?;
            let estimate_cost = || self.cost.estimate_sums(self.len(), Tolerance::Exact);
            let compute_sums = || sum_within_tree(&*self.fitted_metric, &tree, Tolerance::Exact);
            Ok(progress::track(estimate_cost, compute_sums))
        })
    }

    /// Returns the largest reduced distance between two rows.
    pub fn get_diameter(&self) -> Result<f64> {
        let compute_value = || {
            let points = self.gather_points(&self.rows)?;
            let estimate_cost = || self.cost.estimate_knn(self.len(), 1);
            Ok(progress::track(estimate_cost, || compute_diameter(&self.fitted_metric, points)))
        };
        Ok(*self.cache.diameter.get_or_init(compute_value)?)
    }

    /// Returns a cached k-d tree of `rows`.
    pub fn get_subset_tree(&self, rows: &Arc<[RowIndex]>) -> Result<Arc<KdTree<'a>>> {
        self.cache.subset_trees.get_or_compute(rows.clone(), || self.build_tree(rows))
    }

    /// Deduplicates the rows. Equal rows stay separate if `get_tag` differs for them.
    pub fn build_unique_points(
        &self,
        get_tag: impl Fn(RowIndex) -> u32 + Sync,
    ) -> Result<UniquePoints<'a>> {
        let first_occurrences =
            self.fitted_metric.find_first_occurrences(&self.features, &self.rows, get_tag);
        UniquePoints::new(&self.rows, first_occurrences, |rows| {
            Ok(KdTree::for_queries(&self.fitted_metric, self.gather_points(rows)?))
        })
    }

    /// Returns the indices that sort `rows` by features and then by `labels`. This order breaks
    /// ties independently of the input row order.
    pub fn argsort_rows(&self, rows: &[RowIndex], labels: Option<&[u32]>) -> Vec<u32> {
        if self.fitted_metric.kind != Metric::Precomputed {
            return argsort_rows(&self.features, labels, rows);
        }
        // Permuting the rows of a precomputed matrix also permutes its columns, so no content-based
        // order exists, and the input order is used.
        let mut order: Vec<u32> = (0..rows.len() as u32).collect();
        order.sort_unstable_by_key(|&i| rows[i as usize]);
        order
    }

    /// Returns the rank of each point of `tree` in the order of [`Self::argsort_rows`].
    pub fn compute_ranks(&self, tree: &KdTree, labels: Option<&[u32]>) -> NodeAttribute<Rank> {
        let ranks = invert_permutation(&self.argsort_rows(tree.rows(), labels));
        tree.build_ranks(|point_index| ranks[point_index])
    }

    /// Returns a k-NN graph of the unique points with at least `k` neighbors per point, or with all
    /// other points if there are fewer.
    pub fn get_knn(&self, k: usize) -> Result<Arc<KnnGraph>> {
        let tree = &self.get_unique_points()?.tree;
        let k = k.min(tree.len() - 1);
        self.get_shared_knn(tree, k)?.map_or_else(|| self.build_knn(tree, k).map(Arc::new), Ok)
    }

    /// Returns the cached k-NN graph, if there is one and another search would be expensive.
    pub fn find_superset(&self) -> Option<Arc<SupersetGraph>> {
        let unique_points = self.cache.unique_points.find(|()| true)?;
        let knn = self.cache.knn.find(|_| !unique_points.tree.is_low_dimensional())?;
        Some(SupersetGraph::new(knn, &unique_points))
    }

    /// Lets `subset`, whose rows are among these, read its k-NN graph from [`Self::find_superset`].
    pub fn share_knn(&self, subset: &Self) -> Result<()> {
        if subset.fitted_metric == self.fitted_metric
            && !subset.rows.is_empty()
            && let Some(superset) = self.find_superset()
        {
            subset.get_unique_points()?.tree.replace_superset(Some(superset));
        }
        Ok(())
    }

    /// Returns `summarize(point_index, neighbors)` for each unique point, with neighbor lists as in
    /// [`Self::get_knn`]. The full graph is only stored if other computations will read it.
    pub fn map_neighbors<T: Send>(
        &self,
        k: usize,
        summarize: impl Fn(usize, &[Neighbor]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let tree = &self.get_unique_points()?.tree;
        let k = k.min(tree.len() - 1);
        match self.get_shared_knn(tree, k)? {
            Some(knn) => Ok(tree
                .map_points(|point_index| summarize(point_index, knn.get_neighbors(point_index)))),
            None => {
                self.track_search(self.len(), k, || KnnQuery::new(tree).map_neighbors(k, summarize))
            }
        }
    }

    /// Returns, for each unique point, the reduced distance to the nearest other row. Requires at
    /// least two rows.
    pub fn get_nearest_distances(&self) -> Result<Arc<Vec<f64>>> {
        self.cache.nearest_distances.get_or_init(|| {
            let unique_points = self.get_unique_points()?;
            self.map_neighbors(1, |point_index, neighbors| {
                unique_points.find_kth_distance(point_index, neighbors, 1)
            })
        })
    }

    /// Returns the lowest recall measured by a search of the unique points, or `None` if all
    /// searches were exact.
    pub fn get_recall(&self) -> Option<f64> {
        self.cache.unique_points.find(|()| true)?.tree.get_recall()
    }

    /// Runs `search` in a progress span sized for a `k`-NN search of `row_count` rows.
    pub fn track_search<T>(&self, row_count: usize, k: usize, search: impl FnOnce() -> T) -> T {
        progress::track(|| self.cost.estimate_knn(row_count, k), search)
    }

    /// Returns a cached graph with at least `k` neighbors. If there is none and several pinned keys
    /// will read one, builds and caches a graph that serves them all. Otherwise returns `None`.
    fn get_shared_knn(&self, tree: &KdTree, k: usize) -> Result<Option<Arc<KnnGraph>>> {
        if k == 0 {
            return Ok(Some(Arc::new(KnnGraph::empty())));
        }
        if let Some(knn) = self.cache.knn.find(|&length| length >= k) {
            return Ok(Some(knn));
        }
        let max_length = MAX_SHARED_K.max(MAX_SHARED_NEIGHBORS / tree.len());
        let lengths =
            self.list_knn_readers().into_iter().map(|cache_key| cache_key.list_length(tree));
        let lengths: Vec<usize> = lengths.filter(|&length| length <= max_length).collect();
        if k > max_length || lengths.len() < 2 {
            return Ok(None);
        }
        let length = lengths.into_iter().fold(k, usize::max);
        self.cache.knn.get_or_compute(length, || self.build_knn(tree, length)).map(Some)
    }

    fn build_knn(&self, tree: &KdTree, k: usize) -> Result<KnnGraph> {
        self.track_search(self.len(), k, || KnnQuery::new(tree).build_graph(k))
    }

    /// Returns the unique minimum spanning tree of the rows, with ties broken by rank.
    pub fn get_mst(&self) -> Result<Arc<RowMst>> {
        let mst = self.cache.mst.get_or_init(|| {
            let unique_points = self.get_unique_points()?;
            let (seeds, ranks) = parallel::join(
                || self.get_knn(CacheKey::Mst.list_length(&unique_points.tree)),
                || self.compute_ranks(&unique_points.tree, None),
            );
            let edges =
                self.build_mst(KnnQuery::with_ranks(&unique_points.tree, &ranks), Some(&*seeds?));
            Ok(RowMst::new(&unique_points, &ranks, edges))
        });
        self.evict_unused_knn();
        mst
    }

    /// Builds the minimum spanning tree under the weights and ranks of `query`, in a progress span.
    /// The query's tree may hold a subset of the rows.
    pub fn build_mst(&self, query: KnnQuery, seeds: Option<&KnnGraph>) -> Vec<Edge> {
        let estimate_cost = || self.cost.estimate_mst(query.tree.len());
        progress::track_rounds(estimate_cost, || build_mst(query, seeds))
    }

    /// Like [`Self::build_mst`], but under the mutual reachability distance for `core_distances`.
    pub fn build_reachability_mst(
        &self,
        query: KnnQuery,
        seeds: &KnnGraph,
        core_distances: Vec<f64>,
    ) -> MutualReachabilityMst {
        let estimate_cost = || self.cost.estimate_mst(query.tree.len());
        progress::track_rounds(estimate_cost, || {
            MutualReachabilityMst::new(query, seeds, core_distances)
        })
    }

    /// Returns the single-linkage hierarchy under the mutual reachability distance for `min_pts`.
    pub fn get_hierarchy(&self, min_pts: usize) -> Result<Arc<DensityHierarchy>> {
        let hierarchy = self.cache.hierarchies.get_or_compute(min_pts, || {
            let unique_points = self.get_unique_points()?;
            let k = min_pts.min(self.len()) - 1;
            let tree = &unique_points.tree;
            let list_length = CacheKey::Hierarchy(min_pts).list_length(tree);
            let seeds = self.get_knn(list_length)?;
            let core_distances = match k <= list_length {
                true => tree.map_points(|point_index| {
                    let neighbors = seeds.get_neighbors(point_index);
                    unique_points.find_kth_distance(point_index, neighbors, k)
                }),
                false => self.map_neighbors(k, |point_index, neighbors| {
                    unique_points.find_kth_distance(point_index, neighbors, k)
                })?,
            };
            // All minimum spanning trees give the same minimax distances, so any ranks suffice.
            let ranks = tree.build_ranks(|point_index| point_index as u32);
            let mst = self.build_reachability_mst(
                KnnQuery::with_ranks(tree, &ranks),
                &seeds,
                core_distances,
            );
            drop(seeds);
            Ok(DensityHierarchy::new(&unique_points, mst))
        });
        self.evict_unused_knn();
        hierarchy
    }

    /// Builds the result of [`Self::get_hierarchy`] from an existing `mst`, and caches it.
    pub fn cache_hierarchy(&self, min_pts: usize, mst: &MutualReachabilityMst) -> Result<()> {
        let build_hierarchy =
            || Ok(DensityHierarchy::new(&*self.get_unique_points()?, mst.clone()));
        self.cache.hierarchies.get_or_compute(min_pts, build_hierarchy).map(drop)
    }

    /// Keeps the results for `cache_keys` cached until they are passed to [`Self::unpin_keys`].
    pub(super) fn pin_keys(&self, cache_keys: &[CacheKey]) {
        lock_mutex(&self.pinned_keys).extend(cache_keys);
    }

    /// Releases one pin of each of `cache_keys`, and evicts the results that are no longer pinned.
    pub(super) fn unpin_keys(&self, cache_keys: &[CacheKey]) {
        let mut pinned_keys = lock_mutex(&self.pinned_keys);
        for cache_key in cache_keys {
            let i = pinned_keys.iter().position(|key| key == cache_key).expect("the key is pinned");
            pinned_keys.swap_remove(i);
        }
        self.cache
            .hierarchies
            .retain(|&min_pts| pinned_keys.contains(&CacheKey::Hierarchy(min_pts)));
        self.cache.mst.retain(|()| pinned_keys.contains(&CacheKey::Mst));
        drop(pinned_keys);
        self.evict_unused_knn();
    }

    /// Returns the pinned keys that will still read the k-NN graph. A hierarchy or spanning tree
    /// reads it only once, when it is built.
    fn list_knn_readers(&self) -> Vec<CacheKey> {
        let pinned_keys = lock_mutex(&self.pinned_keys).clone();
        let mut readers = Vec::new();
        for cache_key in pinned_keys {
            if matches!(cache_key, CacheKey::Knn(_))
                || !(self.is_cached(cache_key) || readers.contains(&cache_key))
            {
                readers.push(cache_key);
            }
        }
        readers
    }

    fn evict_unused_knn(&self) {
        let has_readers = !self.list_knn_readers().is_empty();
        self.cache.knn.retain(|_| has_readers);
    }

    /// Returns whether the result for `cache_key` is already computed.
    pub fn is_cached(&self, cache_key: CacheKey) -> bool {
        let cache = &self.cache;
        match cache_key {
            CacheKey::Knn(k) => cache.knn.find(|&length| length > k).is_some(),
            CacheKey::Hierarchy(min_pts) => cache.hierarchies.find(|&key| key == min_pts).is_some(),
            CacheKey::Mst => cache.mst.find(|()| true).is_some(),
        }
    }
}
