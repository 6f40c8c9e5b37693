//! The silhouette (Rousseeuw 1987).

mod average;
mod sampled;

pub use average::Average;

use super::scorer::Scorer;
use super::shared::class_sums::{
    RowSums, compute_row_sums, estimate_intraclass_cost, estimate_row_sums_cost, needs_all_pairs,
};
use crate::context::{Computation, ScoringContext};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::math::rescale_to_unit_interval;
use crate::options::options;

options! {
    /// The mean of (b − a) / max(a, b), where a is a row's mean distance to the other rows of its
    /// class, and b is its smallest mean distance to another class.
    Silhouette {
        /// The method of averaging the per-row scores.
        average: Average = Average::Micro,
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether every row must be scored. If `false`, the Euclidean silhouette may be estimated
        /// from a sample, to within 0.005.
        exact: bool = true,
        /// Whether to return (v + 1) / 2, which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for Silhouette {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        match context.data.classes.len() {
            0 | 1 => Ok(0.0),
            _ if self.is_sampled(context) => Ok(sampled::estimate_cost(context)),
            _ => estimate_row_sums_cost(context),
        }
    }

    fn estimate_min_cost(&self, context: &ScoringContext) -> f64 {
        if needs_all_pairs(context) && !self.is_sampled(context) {
            estimate_intraclass_cost(context)
        } else {
            0.0
        }
    }
}

impl Scorer for Silhouette {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let estimate =
            self.is_sampled(context).then(|| sampled::estimate_silhouette(context, self.average));
        let value = match estimate.transpose()?.flatten() {
            Some(estimate) => estimate,
            None => self.average.average_scores(
                compute_row_sums(context)?
                    .iter()
                    .map(|class_sums| compute_silhouettes(class_sums).collect()),
            ),
        };
        Ok(Ok(rescale_to_unit_interval(value, self.normalize)))
    }
}

impl Silhouette {
    /// Returns each input row's exact silhouette.
    pub(crate) fn compute_samples(&self, context: &ScoringContext) -> Result<Vec<Option<f64>>> {
        let data = context.data;
        let sums_by_class =
            if data.classes.len() < 2 { Default::default() } else { compute_row_sums(context)? };
        let rows = sums_by_class
            .iter()
            .flat_map(|class_sums| class_sums.iter().zip(compute_silhouettes(class_sums)));
        Ok(data.scatter_to_rows(
            rows.map(|(sums, score)| (sums.row, rescale_to_unit_interval(score, self.normalize))),
        ))
    }

    fn is_sampled(&self, context: &ScoringContext) -> bool {
        !self.exact && self.metric == Metric::Euclidean && sampled::should_sample(context)
    }
}

/// Returns the silhouette of each row of one class, from its `class_sums`.
fn compute_silhouettes(class_sums: &[RowSums]) -> impl Iterator<Item = f64> {
    class_sums.iter().map(|sums| sums.compute_silhouette(class_sums.len(), |mean| mean))
}
