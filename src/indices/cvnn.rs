//! CVNN, the clustering validation index based on nearest neighbors (Liu et al. 2013), in the DCSI
//! paper's normalized form, CVNN*.

use super::scorer::Scorer;
use super::shared::class_sums::{compute_total_distances, estimate_total_distances_cost};
use crate::context::{CacheKey, Computation, ScoringContext, map_votes};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined, validate_positive};
use crate::math::{mean, safe_divide};
use crate::options::options;
use crate::runtime::limits;

options! {
    /// 1 / (1 + Comp + Sep). The compactness Comp is the mean within-class distance divided by the
    /// mean distance between all rows. The separation Sep is the maximum over the classes of the
    /// mean fraction of neighbors that are in another class.
    Cvnn {
        /// The number of nearest neighbors.
        k: usize = 10,
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
    }
}

impl Computation for Cvnn {
    fn validate(&self) -> Result<()> {
        validate_positive("k", self.k)
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Knn(self.k)]
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(estimate_total_distances_cost(context))
    }
}

impl Scorer for Cvnn {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let data = context.data;
        let unique_points = context.point_set.get_unique_points()?;
        let mut fraction_sums = vec![0.0; data.classes.len()];
        let other_class_fractions =
            map_votes(context, self.k, |votes| votes.compute_other_class_fraction())?;
        for (&row, fraction) in unique_points.rows().iter().zip(other_class_fractions) {
            fraction_sums[data.get_class_index(row) as usize] += fraction;
        }
        let iter_class_sizes = || data.classes.iter().map(|class| class.len());
        let separation = fraction_sums
            .iter()
            .zip(iter_class_sizes())
            .map(|(sum, row_count)| sum / row_count as f64)
            .fold(0.0, f64::max);

        let (class_totals, total) = compute_total_distances(context)?;
        if total == 0.0 {
            return Ok(Err(Undefined::AllRowsEqual));
        }
        let compute_pair_mean = |(total, row_count): (f64, usize)| {
            safe_divide(total, limits::count_pairs(row_count) as f64)
        };
        let class_means: Vec<f64> =
            class_totals.into_iter().zip(iter_class_sizes()).map(compute_pair_mean).collect();
        let compactness = mean(&class_means) / compute_pair_mean((total, context.point_set.len()));
        Ok(Ok((1.0 + compactness + separation).recip()))
    }
}
