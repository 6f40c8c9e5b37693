//! Labels for unlabeled rows, by a distance-weighted vote of their labeled neighbors (Dudani 1976).
//!
//! The labeled and the unlabeled rows share one k-d tree. Searches run only for the unlabeled rows,
//! and for a sample of each predicted class, which sets that class's outlier threshold.

mod labeled_points;
mod thresholds;
mod voting;

use std::sync::Arc;

use self::labeled_points::LabeledPoints;
use self::thresholds::estimate_thresholds;
use self::voting::{Vote, collect_votes};
use super::validation::validate_length;
use crate::context::{
    Computation, ComputationSpec, Dataset, NoisePolicy, PointSet, ScoringContext, run_computation,
};
use crate::data::{MISSING, RowIndex};
use crate::distance::{FittedMetric, Metric, Norm};
use crate::error::{Result, validate_option, validate_positive};
use crate::math::safe_divide;
use crate::options::options;
use crate::runtime::progress;

options! {
    /// The options of [`Dataset::predict_labels`].
    PredictionOptions {
        /// The number of labeled neighbors that vote. It is capped at the number of labeled rows
        /// minus one.
        k: usize = 10,
        /// The distance metric between rows.
        metric: Metric = Metric::Euclidean,
        /// Whether the neighbor search must be exact. If `false`, many unlabeled rows of high
        /// dimension are faster.
        exact: bool = true,
    }
}

/// The label of one row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction {
    /// A class code, or [`NOISE`](crate::NOISE).
    pub label: u32,
    /// The label's fraction of the weighted votes. It is 1 for a labeled row.
    pub confidence: f64,
    /// Whether the row's mean distance to its `k` labeled neighbors exceeds that of about 99% of
    /// the rows with this label. It is `false` for a labeled row.
    pub is_outlier: bool,
}

impl PredictionOptions {
    /// Returns an error if `k` is 0.
    pub fn validate(&self) -> Result<()> {
        validate_positive("k", self.k)
    }
}

/// A prediction as a step of a plan.
struct PredictionStep<'r> {
    options: &'r PredictionOptions,
    /// The fraction of the scored rows that have no label.
    unlabeled_fraction: f64,
}

impl Computation for PredictionStep<'_> {
    fn validate(&self) -> Result<()> {
        self.options.validate()
    }

    fn metric(&self) -> Metric {
        self.options.metric
    }

    fn is_exact(&self) -> bool {
        self.options.exact
    }

    fn estimate_cost(&self, ScoringContext { point_set, .. }: &ScoringContext) -> Result<f64> {
        // A full search visits each pair once, and this one only the pairs with one labeled row.
        let pair_fraction = 2.0 * self.unlabeled_fraction * (1.0 - self.unlabeled_fraction);
        Ok(pair_fraction * point_set.cost.estimate_knn(point_set.len(), self.options.k))
    }
}

/// Returns each row's entry of `labels`, or a prediction if that is [`MISSING`]. A row that is
/// [`MISSING`] in `data` neither votes nor gets a prediction.
pub(crate) fn predict_labels(
    data: &Dataset,
    labels: &[u32],
    options: &PredictionOptions,
) -> Result<Vec<Option<Prediction>>> {
    validate_length("labels", labels.len(), data.labels.len())?;
    let (unlabeled_rows, labeled_rows): (Vec<RowIndex>, Vec<RowIndex>) =
        data.scored.rows.iter().partition(|&&row| labels[row as usize] == MISSING);
    let unlabeled_fraction = safe_divide(unlabeled_rows.len() as f64, data.scored.len() as f64);
    let spec = ComputationSpec {
        name: "predict_labels",
        noise_policy: NoisePolicy::Include,
        computation: &PredictionStep { options, unlabeled_fraction },
    };
    run_computation(data, spec, |context| {
        let keep_label = |&label: &u32| {
            (label != MISSING).then_some(Prediction { label, confidence: 1.0, is_outlier: false })
        };
        let mut predictions: Vec<_> = labels.iter().map(keep_label).collect();
        if !unlabeled_rows.is_empty() {
            let quantity = "the number of rows that have both a label and features";
            validate_option(!labeled_rows.is_empty(), quantity, "at least 1", 0)?;
            let point_set = fit_point_set(context, &labeled_rows)?;
            let points = LabeledPoints::new(&point_set, labels, &labeled_rows, options.k)?;
            write_predictions(&points, &mut predictions)?;
        }
        Ok(predictions)
    })
}

/// Sets the entry of each unlabeled row in `predictions`.
fn write_predictions(points: &LabeledPoints, predictions: &mut [Option<Prediction>]) -> Result<()> {
    let votes = progress::track_fraction(0.9, || collect_votes(points))?;
    let thresholds = estimate_thresholds(points, votes.iter().map(|vote| vote.label))?;
    let unique_points = &points.unique_points;
    for Vote { point_index, label, confidence, mean_distance } in votes {
        let is_outlier = mean_distance > thresholds[&label];
        for &row in &unique_points.rows()[unique_points.row_range(point_index)] {
            predictions[row as usize] = Some(Prediction { label, confidence, is_outlier });
        }
    }
    Ok(())
}

/// Returns the point set of `context`, with Gower's ranges taken from `labeled_rows`. Otherwise one
/// extreme unlabeled row would remove a feature from the distances of all the others.
fn fit_point_set<'a>(
    context: &ScoringContext<'_, 'a>,
    labeled_rows: &[RowIndex],
) -> Result<Arc<PointSet<'a>>> {
    let PointSet { features, fitted_metric, rows, .. } = &*context.point_set;
    if fitted_metric.kind != Metric::Gower {
        return Ok(context.point_set.clone());
    }
    let mut metric = FittedMetric::new(features, Metric::Gower, fitted_metric.is_exact, rows)?;
    if let Norm::ClippedL1(weights) = &mut metric.norm {
        for (i, [low, high]) in features.compute_ranges(labeled_rows).into_iter().enumerate() {
            let weight = (high * metric.scales[i] - low * metric.scales[i]).recip();
            if weight.is_finite() && !features.flattened[i].is_categorical() {
                weights[i] = weight;
            }
        }
    }
    Ok(Arc::new(PointSet::new(features.clone(), Arc::new(metric), rows.clone())))
}
