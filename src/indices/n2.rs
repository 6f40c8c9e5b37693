//! N2, the ratio of intra-class to extra-class nearest-neighbor distances (Lorena et al. 2019),
//! reported as 1 minus the complexity.

use super::scorer::Scorer;
use super::shared::variant::Variant;
use crate::context::{Computation, PointSet, ScoringContext, get_other_class_distances};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined};
use crate::math::compensated_sum;
use crate::options::options;
use crate::runtime::parallel;

options! {
    /// e / (e + f), where e is the distance to the nearest row of another class, and f is the
    /// distance to the nearest other row of the same class. Singleton classes are excluded.
    N2 {
        /// Whether to sum e and f over the rows first, as the paper does, or to average the per-row
        /// ratios, as ECoL does.
        variant: Variant = Variant::Paper,
        /// The distance metric.
        metric: Metric = Metric::Gower,
        /// Whether the neighbor search must be exact. If `false`, high-dimensional data is faster,
        /// and the value is within 0.005 of the exact one.
        exact: bool = true,
    }
}

impl Computation for N2 {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let ScoringContext { data, point_set, .. } = context;
        Ok(point_set.cost.estimate_knn(point_set.len(), 1)
            + data.sum_over_class_sizes(|row_count| point_set.cost.estimate_knn(row_count, 1)))
    }
}

impl Scorer for N2 {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        if context.data.count_non_singletons() == 0 {
            return Ok(Err(Undefined::OnlySingletons));
        }
        let cache_nearest_distances = |_: &_, point_set: &PointSet| {
            (point_set.len() > 1).then(|| point_set.get_nearest_distances()).transpose()
        };
        let (other_class_distances, _) = parallel::join(
            || get_other_class_distances(context),
            || context.map_classes(cache_nearest_distances),
        );
        let other_class_distances = other_class_distances?;
        let fitted_metric = &context.fitted_metric;
        let distances_by_class = context.map_classes(|_, point_set| {
            if point_set.len() == 1 {
                return Ok(Vec::new());
            }
            let unique_points = point_set.get_unique_points()?;
            let same_class_distances = point_set.get_nearest_distances()?;
            Ok(unique_points.expand_to_rows(unique_points.tree.map_points(|point_index| {
                let row = unique_points.tree.rows()[point_index];
                [other_class_distances.get_distance(row), same_class_distances[point_index]]
                    .map(|reduced| fitted_metric.to_scaled_distance(reduced))
            })))
        })?;

        let iter_rows = || distances_by_class.iter().flatten();
        let compute_ratio = |[other_class, same_class]: [f64; 2]| {
            if other_class == same_class { 0.5 } else { other_class / (other_class + same_class) }
        };
        Ok(Ok(match self.variant {
            Variant::Paper => {
                compute_ratio([0, 1].map(|i| compensated_sum(iter_rows().map(|row| row[i]))))
            }
            Variant::Ecol => {
                compensated_sum(iter_rows().copied().map(compute_ratio))
                    / iter_rows().count() as f64
            }
        }))
    }
}
