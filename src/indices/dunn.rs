//! Dunn's index (Dunn 1974).

use super::scorer::Scorer;
use crate::context::{Computation, ScoringContext, find_min_interclass_distance};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::math::safe_divide;
use crate::options::options;
use crate::runtime::parallel;

options! {
    /// The smallest distance between rows of different classes, divided by the largest class
    /// diameter.
    Dunn {
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether to return v / (1 + v), which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for Dunn {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let ScoringContext { data, point_set, .. } = context;
        Ok(point_set.cost.estimate_knn(point_set.len(), 1)
            + data.sum_over_class_sizes(|row_count| point_set.cost.estimate_knn(row_count, 1)))
    }
}

impl Scorer for Dunn {
    fn should_run_last(&self) -> bool {
        true
    }

    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let (separation, diameters) = parallel::join(
            || find_min_interclass_distance(context),
            || context.map_classes(|_, point_set| point_set.get_diameter()),
        );
        let separation = context.fitted_metric.to_scaled_distance(separation?);
        let max_diameter =
            context.fitted_metric.to_scaled_distance(diameters?.into_iter().fold(0.0, f64::max));
        Ok(Ok(safe_divide(
            separation,
            if self.normalize { separation + max_diameter } else { max_diameter },
        )))
    }
}
