//! The internal nodes and density sparseness of one DBCV cluster, from its minimum spanning tree
//! under the mutual reachability distance with all-points core distances.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::power_mean::compute_power_means;
use crate::context::PointSet;
use crate::data::{InverseIndex, RowIndex, invert_permutation};
use crate::error::Result;
use crate::mst::{Edge, reattach_to_lowest_indices, run_prim};
use crate::neighbors::{KdTree, KnnQuery, Tolerance};
use crate::runtime::{limits, parallel, progress};

/// The implementation of DBCV to reproduce. Mutual reachability distances have many ties, and each
/// implementation breaks them differently when it builds the minimum spanning tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DbcvVariant {
    /// Squared Euclidean distances, with ties broken by rank. This is the only variant that is
    /// independent of the row order.
    Canonical,
    /// The authors' MATLAB code.
    Matlab,
    /// `validity_index` of the hdbscan package.
    Hdbscan,
    /// The permetrics package, whose core distances use a positive exponent.
    Permetrics,
}

/// The nodes of degree above 1 in a cluster's minimum spanning tree. All distances are reduced.
pub(crate) struct InternalNodes {
    /// The row and core distance of each internal node.
    pub rows: Vec<(RowIndex, f64)>,
    /// The density sparseness: the largest weight of an internal edge, or of any edge if none is
    /// internal.
    pub sparseness: f64,
}

/// Returns the cached internal nodes of the cluster `point_set`, which must have at least two rows.
pub(crate) fn get_internal_nodes(
    point_set: &PointSet,
    (variant, tolerance): (DbcvVariant, Tolerance),
    dimensions: usize,
) -> Result<Arc<InternalNodes>> {
    let build_nodes = || InternalNodes::new(point_set, variant, dimensions as i32, tolerance);
    point_set.index_cache.get_or_compute((variant, dimensions, tolerance), build_nodes)
}

/// Estimates the cost of [`get_internal_nodes`] for a cluster of `row_count` rows.
pub(crate) fn estimate_internal_nodes_cost(
    point_set: &PointSet,
    row_count: usize,
    (variant, tolerance): (DbcvVariant, Tolerance),
) -> f64 {
    let cost = &point_set.cost;
    let mst_cost = match variant {
        DbcvVariant::Canonical | DbcvVariant::Permetrics => cost.estimate_mst(row_count),
        DbcvVariant::Matlab | DbcvVariant::Hdbscan => {
            cost.estimate_pairs(2.0 * limits::count_pairs(row_count) as f64)
        }
    };
    cost.estimate_sums(row_count, tolerance) + mst_cost
}

impl InternalNodes {
    fn new(
        point_set: &PointSet,
        variant: DbcvVariant,
        dimensions: i32,
        tolerance: Tolerance,
    ) -> Result<Self> {
        // The order of nearly equal core distances determines the tree, so their last bits matter.
        // Summing in rank order makes them independent of the row order.
        let order = point_set.argsort_rows(&point_set.rows, None);
        let rows: Vec<RowIndex> = order.iter().map(|&i| point_set.rows[i as usize]).collect();
        let tree = point_set.build_tree(&rows)?;
        let power = if variant == DbcvVariant::Permetrics { dimensions } else { -dimensions };
        let estimate_cost = || point_set.cost.estimate_sums(rows.len(), tolerance);
        let mut core_distances =
            progress::track(estimate_cost, || compute_power_means(&tree, power, tolerance));

        if variant == DbcvVariant::Hdbscan
            && point_set.fitted_metric.is_square_root()
            && tree.has_coordinates()
        {
            skip_cancelled_distances(point_set, &tree, &mut core_distances, power);
        }

        // Points with equal coordinates sum the same terms in different orders, but their core
        // distances must be equal.
        let point_indices = InverseIndex::new(tree.rows(), 0..);
        let mut order: Vec<u32> =
            rows.iter().map(|&row| point_indices.get_position(row) as u32).collect();
        for pair in order.windows(2) {
            let [a, b] = [pair[0] as usize, pair[1] as usize];
            let is_near = (core_distances[a] - core_distances[b]).abs() <= 0.2 * core_distances[a];
            if is_near
                && tree.points.feature_count > 0
                && tree.points.get_point(a) == tree.points.get_point(b)
            {
                core_distances[b] = core_distances[a];
            }
        }

        let build_unique_mst = |order: &[u32]| {
            let ranks = invert_permutation(order);
            let core_attribute =
                tree.build_core_distances(|point_index| core_distances[point_index]);
            let ranks = tree.build_ranks(|point_index| ranks[point_index]);
            let query = KnnQuery {
                core_distances: Some(&core_attribute),
                ..KnnQuery::with_ranks(&tree, &ranks)
            };
            point_set.build_mst(query, None)
        };
        let edges = match variant {
            DbcvVariant::Canonical => {
                order.sort_by_key(|&point_index| core_distances[point_index as usize].to_bits());
                build_unique_mst(&order)
            }
            DbcvVariant::Permetrics => build_unique_mst(&tree.argsort_by_row()),
            DbcvVariant::Matlab | DbcvVariant::Hdbscan => {
                build_mst_in_row_order(point_set, &tree, &core_distances, variant)?
            }
        };

        let mut degrees = vec![0_u32; tree.len()];
        edges
            .iter()
            .flat_map(|edge| edge.endpoints)
            .for_each(|point_index| degrees[point_index as usize] += 1);
        // Only a tree of two rows has no internal node. Both rows are then used, except that
        // hdbscan uses only the first.
        let is_fallback_node =
            |row: RowIndex| variant != DbcvVariant::Hdbscan || row == point_set.rows[0];
        let is_internal = |point_index: usize| {
            degrees[point_index] > 1
                || tree.len() == 2 && is_fallback_node(tree.rows()[point_index])
        };
        let find_max_weight = |predicate: &dyn Fn(&&Edge) -> bool| {
            edges.iter().filter(predicate).map(|edge| edge.weight).reduce(f64::max)
        };
        let sparseness = find_max_weight(&|edge| {
            edge.endpoints.iter().all(|&point_index| is_internal(point_index as usize))
        });
        Ok(Self {
            sparseness: sparseness
                .or_else(|| find_max_weight(&|_| true))
                .expect("the tree has at least one edge"),
            rows: (0..tree.len())
                .filter(|&point_index| is_internal(point_index))
                .map(|point_index| (tree.rows()[point_index], core_distances[point_index]))
                .collect(),
        })
    }
}

/// Recomputes the `core_distances` that catastrophic cancellation changes in hdbscan.
///
/// hdbscan computes a squared distance as ‖x‖² − 2 x·y + ‖y‖², which can cancel to 0 for
/// near-duplicates. It then skips that pair, whose term would have dominated both core distances.
fn skip_cancelled_distances(
    point_set: &PointSet,
    tree: &KdTree,
    core_distances: &mut [f64],
    power: i32,
) {
    /// Near-duplicates are within this fraction of the cluster's squared extent.
    const MAX_RELATIVE_DISTANCE: f64 = 1e-12;
    let squared_extent: f64 =
        tree.get_node_bounds(0).iter().map(|[low, high]| (high - low).powi(2)).sum();
    let points = &tree.points;
    let other_count = (tree.len() - 1) as f64;
    let power = f64::from(power) / 2.0;
    let dot_product = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    // No row with a larger core distance has a near-duplicate.
    let max_core_distance =
        MAX_RELATIVE_DISTANCE * squared_extent * other_count.powf(-power.recip());
    let candidates = core_distances
        .iter_mut()
        .enumerate()
        .filter(|(_, core_distance)| **core_distance <= max_core_distance);
    parallel::for_each(candidates, |(point_index, core_distance)| {
        let point = points.get_point(point_index);
        let mut distances = point_set.compute_distances((points, point_index), points);
        let mut has_cancelled = false;
        for (other_index, distance) in distances.iter_mut().enumerate().filter(|(_, distance)| {
            **distance > 0.0 && **distance <= MAX_RELATIVE_DISTANCE * squared_extent
        }) {
            let other = points.get_point(other_index);
            if -2.0 * dot_product(&point, &other)
                + dot_product(&point, &point)
                + dot_product(&other, &other)
                <= 0.0
            {
                (*distance, has_cancelled) = (0.0, true);
            }
        }
        distances.retain(|&distance| distance > 0.0);
        if let Some(unit) = distances.iter().copied().reduce(f64::min).filter(|_| has_cancelled) {
            let sum: f64 = distances.iter().map(|distance| (distance / unit).powf(power)).sum();
            *core_distance = unit * (sum / other_count).powf(power.recip());
        }
    });
}

/// Runs Prim's algorithm on the rows in input order, and returns the edges with their endpoints as
/// point indices of `tree`.
fn build_mst_in_row_order(
    point_set: &PointSet,
    tree: &KdTree,
    core_distances: &[f64],
    variant: DbcvVariant,
) -> Result<Vec<Edge>> {
    let point_indices = tree.argsort_by_row();
    let mut points = point_set.gather_points(&point_set.rows)?;
    points.cache_blocks();
    let core_distances: Vec<f64> =
        point_indices.iter().map(|&point_index| core_distances[point_index as usize]).collect();
    let estimate_cost =
        || point_set.cost.estimate_pairs(2.0 * limits::count_pairs(tree.len()) as f64);
    let mut edges = progress::track(estimate_cost, || {
        run_prim(&tree.fitted_metric.norm, &points, &core_distances)
    });
    if variant == DbcvVariant::Hdbscan {
        // hdbscan recomputes each parent with `numpy.isclose`, at its default tolerances.
        let fitted_metric = &tree.fitted_metric;
        let get_bound = |weight: f64| {
            let max_distance = fitted_metric.to_distance(weight) * (1.0 + 1e-5) + 1e-8;
            fitted_metric.to_reduced_bound(max_distance.next_up()).max(weight.next_up())
        };
        reattach_to_lowest_indices(
            &fitted_metric.norm,
            &points,
            &core_distances,
            &mut edges,
            get_bound,
        );
    }
    edges
        .iter_mut()
        .for_each(|edge| edge.endpoints = edge.endpoints.map(|i| point_indices[i as usize]));
    Ok(edges)
}
