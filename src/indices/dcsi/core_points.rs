//! The core points of one class and their connectedness, as defined by DCSI.

use std::sync::Arc;

use crate::context::{CacheKey, PointSet};
use crate::data::RowIndex;
use crate::error::Result;
use crate::math::quantile;
use crate::neighbors::{ClosestPairFinder, KdTree, KnnGraph, KnnQuery, Neighbor, may_approximate};

/// The k of the k-NN graph that bounds an approximate closest-pair search.
const BOUNDING_NEIGHBOR_COUNT: usize = 10;

/// The largest k for which the k-NN graph that identifies the core points is reused to seed their
/// minimum spanning tree.
const MAX_REUSED_K: usize = 16;

/// The parameters that define a class's core points.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CoreOptions {
    pub min_pts: usize,
    pub eps: Option<f64>,
    pub eps_quantile: f64,
}

impl CoreOptions {
    /// Returns `[core_k, eps_k]` for a class of `row_count` rows. A core point's `core_k`-th
    /// neighbor is within ε, and the distances to the `eps_k`-th neighbors determine ε.
    fn compute_neighbor_counts(self, row_count: usize) -> [usize; 2] {
        let core_k = self.min_pts.min(row_count - 1);
        [core_k, if self.eps.is_some() { core_k } else { (2 * core_k).min(row_count - 1) }]
    }
}

pub(crate) struct CorePoints<'a> {
    /// A k-d tree of the core points, with duplicates represented by their first row.
    pub tree: Arc<KdTree<'a>>,
    /// The reduced length of the longest edge of the core points' minimum spanning tree.
    pub connectedness: f64,
}

/// Returns the core points of the class `point_set`, or `None` if it has none.
pub(crate) fn find_core<'a>(
    point_set: &PointSet<'a>,
    options: CoreOptions,
) -> Result<Option<CorePoints<'a>>> {
    let cached = point_set.index_cache.get_or_compute(options, || {
        let unique_points = point_set.get_unique_points()?;
        let [_, eps_k] = options.compute_neighbor_counts(point_set.len());
        let seed_count = CacheKey::Mst.list_length(&unique_points.tree);
        // In low dimensions, a new search is as fast as reading stored neighbor lists.
        let is_search_expensive =
            point_set.fitted_metric.is_exact && !unique_points.tree.is_low_dimensional();
        let should_reuse_knn = is_search_expensive && (seed_count..=MAX_REUSED_K).contains(&eps_k);
        let knn = should_reuse_knn.then(|| point_set.get_knn(eps_k)).transpose()?;
        let point_indices = find_core_points(point_set, options, knn.as_deref())?;
        if point_indices.is_empty() {
            return Ok(None);
        }
        let rows: Arc<[RowIndex]> = point_indices
            .into_iter()
            .map(|point_index| unique_points.tree.rows()[point_index])
            .collect();
        // The core points of all classes are in memory at once, and their search quantizes its own
        // copy of the rows.
        unique_points.tree.evict_quantized();
        let tree = point_set.get_subset_tree(&rows)?;
        let seeds = match (CacheKey::Mst.list_length(&tree), knn) {
            (0, _) => None,
            (k, Some(knn)) => Some(knn.restrict_to(&tree, &unique_points.tree, k)?),
            (k, None) => Some(
                point_set.track_search(tree.len(), k, || KnnQuery::new(&tree).build_graph(k))?,
            ),
        };
        let edges = point_set.build_mst(
            KnnQuery::with_ranks(&tree, &tree.build_ranks(|point_index| point_index as u32)),
            seeds.as_ref(),
        );
        let connectedness = edges.iter().map(|edge| edge.weight).fold(0.0, f64::max);
        tree.evict_quantized();
        Ok(Some((rows, connectedness)))
    })?;
    let Some((rows, connectedness)) = &*cached else { return Ok(None) };
    Ok(Some(CorePoints { tree: point_set.get_subset_tree(rows)?, connectedness: *connectedness }))
}

/// Prepares a closest-pair search between `sides`, which are queries on subsets of `point_set`.
pub(crate) fn prepare_closest_pairs<'s>(
    point_set: &PointSet,
    sides: Vec<KnnQuery<'s>>,
) -> Result<ClosestPairFinder<'s>> {
    let rows: Vec<RowIndex> = sides.iter().flat_map(|side| side.tree.rows()).copied().collect();
    let mut finder = ClosestPairFinder::new(sides);
    if may_approximate(&point_set.fitted_metric, rows.len()) {
        let full_tree = point_set.build_tree(&rows)?;
        let k = BOUNDING_NEIGHBOR_COUNT.min(rows.len() - 1);
        let knn =
            point_set.track_search(rows.len(), k, || KnnQuery::new(&full_tree).build_graph(k))?;
        finder.set_knn_bounds(&full_tree, &knn);
    }
    Ok(finder)
}

/// Returns the rows of all core points, in unspecified order. A singleton class has none.
pub(crate) fn find_core_rows(point_set: &PointSet, options: CoreOptions) -> Result<Vec<RowIndex>> {
    let point_indices = find_core_points(point_set, options, None)?;
    let unique_points = point_set.get_unique_points()?;
    Ok(point_indices
        .into_iter()
        .flat_map(|point_index| &unique_points.rows()[unique_points.row_range(point_index)])
        .copied()
        .collect())
}

/// Returns the indices of the unique points that are core points. Runs a k-NN search if `knn` is
/// `None`.
fn find_core_points(
    point_set: &PointSet,
    options: CoreOptions,
    knn: Option<&KnnGraph>,
) -> Result<Vec<usize>> {
    let unique_points = point_set.get_unique_points()?;
    let fitted_metric = &point_set.fitted_metric;
    let neighbor_counts = options.compute_neighbor_counts(point_set.len());
    if point_set.len() == 1 {
        return Ok(Vec::new());
    }
    let compute_radii = |point_index, neighbors: &[Neighbor]| {
        neighbor_counts.map(|k| unique_points.find_kth_distance(point_index, neighbors, k))
    };
    let radii = match knn {
        Some(knn) => unique_points
            .tree
            .map_points(|point_index| compute_radii(point_index, knn.get_neighbors(point_index))),
        None => point_set.map_neighbors(neighbor_counts[1], compute_radii)?,
    };
    let select_points = |is_core: &dyn Fn(f64) -> bool| {
        (0..unique_points.len()).filter(|&point_index| is_core(radii[point_index][0])).collect()
    };
    Ok(match options.eps {
        Some(eps) => select_points(&|core_radius| fitted_metric.to_distance(core_radius) <= eps),
        None => {
            let eps_radii = radii
                .iter()
                .map(|&[_, eps_radius]| fitted_metric.to_scaled_distance(eps_radius))
                .collect();
            let eps = quantile(&mut unique_points.expand_to_rows(eps_radii), options.eps_quantile);
            select_points(&|core_radius| fitted_metric.to_scaled_distance(core_radius) <= eps)
        }
    })
}
