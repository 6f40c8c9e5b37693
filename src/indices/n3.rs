//! N3, the leave-one-out error of the 1-NN classifier (Lorena et al. 2019), reported as accuracy.

use super::scorer::Scorer;
use crate::context::{CacheKey, Computation, ScoringContext, map_votes};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::math::mean;
use crate::options::options;

options! {
    /// The fraction of rows whose nearest neighbor has the same class. Tied neighbors share the
    /// vote equally.
    N3 {
        /// The distance metric.
        metric: Metric = Metric::Gower,
        /// Whether the neighbor search must be exact. If `false`, high-dimensional data is faster,
        /// and the value is within 0.005 of the exact one.
        exact: bool = true,
    }
}

impl Computation for N3 {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Knn(1)]
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(50.0 * context.point_set.len() as f64)
    }
}

impl Scorer for N3 {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        Ok(Ok(1.0 - mean(&map_votes(context, 1, |votes| votes.compute_other_class_fraction())?)))
    }
}
