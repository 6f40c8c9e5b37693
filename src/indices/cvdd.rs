//! CVDD, the cluster validity index based on density-involved distance (Hu and Zhong 2019).
//!
//! The minimax distances are read from dendrograms, so no distance matrix is stored.

use super::scorer::Scorer;
use super::shared::two_minima::TwoMinima;
use crate::context::{CacheKey, Computation, PointSet, ScoringContext};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined, validate_positive};
use crate::math::{compensated_sum, safe_divide};
use crate::mst::{DensityHierarchy, MutualReachabilityMst};
use crate::neighbors::{KnnGraph, KnnQuery};
use crate::options::options;

options! {
    /// The sum of the classes' separations divided by the sum of their compactness. Separation uses
    /// minimax paths that penalize changes of density, and compactness uses the minimax distances
    /// within a class. The index is not scale-invariant.
    Cvdd {
        /// The number of nearest neighbors whose mean distance estimates a row's inverse density.
        k: usize = 7,
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether to return v / (1 + v), which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for Cvdd {
    fn validate(&self) -> Result<()> {
        validate_positive("k", self.k)
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Knn(self.k)]
    }

    fn estimate_cost(
        &self,
        ScoringContext { data, point_set, .. }: &ScoringContext,
    ) -> Result<f64> {
        let intraclass_cost = data.sum_over_class_sizes(|row_count| {
            point_set.cost.estimate_knn(row_count, 4) + point_set.cost.estimate_mst(row_count)
        });
        Ok(3.0 * point_set.cost.estimate_mst(point_set.len()) + intraclass_cost)
    }
}

impl Scorer for Cvdd {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let ScoringContext { point_set, fitted_metric, .. } = context;
        let unique_points = point_set.get_unique_points()?;
        let k = self.k.min(point_set.len() - 1);
        let knn = point_set.get_knn(k.max(CacheKey::Mst.list_length(&unique_points.tree)))?;
        let mean_knn_distances = unique_points.tree.map_points(|point_index| {
            let distances = unique_points
                .iter_distances_from(point_index, knn.get_neighbors(point_index))
                .take(k);
            distances.map(|reduced| fitted_metric.to_scaled_distance(reduced)).sum::<f64>()
                / k as f64
        });
        // Distances are divided by this unit, so that their squares do not overflow or underflow.
        let unit = mean_knn_distances.iter().copied().fold(0.0, f64::max);
        if unit == 0.0 {
            return Ok(Err(Undefined::ZeroDispersion));
        }
        let separation =
            compensated_sum(compute_separations(context, &knn, &mean_knn_distances, unit)?);
        drop(knn);
        let compactness = compensated_sum(
            context.map_classes(|_, class_points| compute_compactness(class_points, unit))?,
        );
        let compactness = if compactness > 0.0 {
            compactness * fitted_metric.to_distance(fitted_metric.to_reduced_distance(unit))
        } else {
            0.0
        };
        Ok(Ok(safe_divide(
            separation,
            if self.normalize { separation + compactness } else { compactness },
        )))
    }
}

/// Returns, for each class, the smallest density-involved distance from one of its rows to a row of
/// another class, in multiples of `unit`.
fn compute_separations(
    context: &ScoringContext,
    seeds: &KnnGraph,
    mean_knn_distances: &[f64],
    unit: f64,
) -> Result<Vec<f64>> {
    let ScoringContext { data, point_set, fitted_metric, .. } = context;
    let edge_weight_fn = |from: usize, to: usize, reduced: f64| {
        let (a, b) = (mean_knn_distances[from], mean_knn_distances[to]);
        if a == b {
            return reduced;
        }
        let density_penalty = -(-((a - b) / a * ((a - b) / b))).exp_m1();
        let weight = fitted_metric.to_scaled_distance(reduced) + (a + b) * density_penalty;
        fitted_metric.to_reduced_distance(weight).max(reduced)
    };
    let unique_points = point_set.get_unique_points()?;
    let ranks = unique_points.tree.build_ranks(|point_index| point_index as u32);
    let query = KnnQuery {
        edge_weight_fn: Some(&edge_weight_fn),
        ..KnnQuery::with_ranks(&unique_points.tree, &ranks)
    };
    let edges = point_set.build_mst(query, Some(seeds));
    let mst = MutualReachabilityMst { core_distances: vec![0.0; unique_points.len()], edges };
    let hierarchy = DensityHierarchy::new(&unique_points, mst);
    let point_indices = unique_points.build_inverse_index();

    // The height of any common ancestor of two rows is at least their minimax distance, with
    // equality at the lowest one. The minimum over all ancestors is therefore exact.
    let leaf_factors = hierarchy.leaves.iter().map(|leaf| {
        let mean_distance = mean_knn_distances[point_indices.get_position(leaf.row)];
        (data.get_class_index(leaf.row), (mean_distance / unit).sqrt())
    });
    let leaf_minima = leaf_factors
        .clone()
        .map(|(class_index, factor)| TwoMinima::from_value(class_index, factor))
        .collect();
    let ancestor_minima = hierarchy.dendrogram.min_over_ancestors(
        (leaf_minima, TwoMinima::merge),
        |height, minima| minima.scale_by(height / unit),
        (TwoMinima::default(), TwoMinima::merge),
    );
    let mut separations = vec![f64::INFINITY; data.classes.len()];
    for ((class_index, factor), minima) in leaf_factors.zip(ancestor_minima) {
        let separation = &mut separations[class_index as usize];
        *separation = separation.min(factor * minima.get_min_excluding(class_index));
    }
    Ok(separations)
}

/// Returns the compactness of the class `point_set`: the mean of its minimax distance matrix times
/// the matrix's standard deviation, divided by the class size. Distances are in multiples of
/// `unit`.
fn compute_compactness(point_set: &PointSet, unit: f64) -> Result<f64> {
    if point_set.len() == 1 {
        return Ok(0.0);
    }
    let hierarchy = point_set.get_hierarchy(1)?;
    let row_count = point_set.len() as f64;
    let entries = hierarchy
        .dendrogram
        .iter_merged_pair_counts()
        .map(|(height, pair_count)| (height / unit, 2.0 * pair_count));
    let mean = compensated_sum(entries.clone().map(|(height, count)| height * count))
        / (row_count * row_count);
    let sum_of_squares = compensated_sum(
        entries.chain([(0.0, row_count)]).map(|(height, count)| (height - mean).powi(2) * count),
    );
    Ok(mean * (sum_of_squares / (row_count * row_count - 1.0)).sqrt() / row_count)
}
