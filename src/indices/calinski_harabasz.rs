//! The Calinski–Harabasz index (Caliński and Harabasz 1974).

use super::scorer::Scorer;
use crate::context::{Computation, ScoringContext, estimate_centroids_cost, get_centroids};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined};
use crate::math::{compensated_sum, safe_divide};
use crate::options::options;

options! {
    /// The ratio of the between-class sum of squares B to the within-class sum of squares W, each
    /// divided by its degrees of freedom. Only the Euclidean metric is supported.
    CalinskiHarabasz {
        /// Whether to return B / (B + W), which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for CalinskiHarabasz {
    fn metric(&self) -> Metric {
        Metric::Euclidean
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(estimate_centroids_cost(context))
    }
}

impl Scorer for CalinskiHarabasz {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let data = context.data;
        let row_count = data.non_noise.len();
        let class_count = data.classes.len();
        if row_count == class_count {
            return Ok(Err(Undefined::OnlySingletons));
        }
        let centroids = get_centroids(context)?;
        let between_scatter = centroids.between_scatter;
        let within_scatter = compensated_sum(centroids.scatters.iter().copied());
        Ok(Ok(match self.normalize {
            true => safe_divide(between_scatter, between_scatter + within_scatter),
            false => safe_divide(
                between_scatter / (class_count - 1) as f64,
                within_scatter / (row_count - class_count) as f64,
            ),
        }))
    }
}
