//! MMJ-SC, the silhouette coefficient under the min-max-jump distance (Liu 2023). It equals DISCO
//! with `min_pts` = 1 on the non-noise rows.

use super::disco::compute_disco_scores;
use super::scorer::Scorer;
use crate::context::{CacheKey, Computation, ScoringContext};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::math::{mean, rescale_to_unit_interval};
use crate::options::options;

options! {
    /// The mean silhouette under the minimax distance: the minimum, over all paths between two
    /// rows, of the longest edge.
    MmjSc {
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether to return (v + 1) / 2, which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for MmjSc {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Hierarchy(1)]
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(200.0 * context.point_set.len() as f64)
    }
}

impl Scorer for MmjSc {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let scores = compute_disco_scores(
            &*context.point_set.get_hierarchy(1)?,
            context.data,
            &context.fitted_metric,
        );
        Ok(Ok(rescale_to_unit_interval(mean(&scores), self.normalize)))
    }
}
