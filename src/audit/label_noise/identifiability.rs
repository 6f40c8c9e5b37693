//! The test of whether label errors can be distinguished from class overlap.
//!
//! Overlap concentrates the misclassified rows near the class boundary. Random errors in separable
//! classes are equally frequent everywhere. The test therefore compares the misclassification rate
//! of a predicted class with that of its more confident half. The difference is measured relative
//! to the class's margin over chance, because weak features make both small.

use super::confusion::Sample;
use super::example::CandidateValues;
use crate::math::safe_divide;

/// The relative differences between which the identifiability falls from 1 to 0. Two Gaussian
/// classes have about 0.15 at a distance of three standard deviations, 0.35 at two and 0.5 at one.
const RELATIVE_DIFFERENCES: [f64; 2] = [0.35, 0.5];

/// The number of standard errors that are added to the difference.
const Z_SCORE: f64 = 2.0;

/// The statistics of one predicted class, or their weighted sum over the classes.
#[derive(Default)]
struct BoundaryStatistics {
    /// The misclassification rate minus that of the more confident half.
    difference: f64,
    /// The variance of `difference` if the rate is the same everywhere.
    variance: f64,
    /// The amount by which the misclassification rate could rise before the prediction is no better
    /// than another label, or than chance.
    margin: f64,
}

impl BoundaryStatistics {
    fn compute_identifiability(&self) -> f64 {
        if self.margin == 0.0 {
            return 0.0;
        }
        let upper_bound = (self.difference + Z_SCORE * self.variance.sqrt()) / self.margin;
        let [low, high] = RELATIVE_DIFFERENCES;
        ((high - upper_bound) / (high - low)).clamp(0.0, 1.0)
    }
}

/// One example under its predicted class.
struct Prediction {
    class: u32,
    probability: f64,
    label: u32,
}

/// Returns a weight for each class, from 0 if overlap can explain the other labels among its rows
/// to 1 if it cannot. `probabilities` are the classifier's for `sample`.
pub fn compute_identifiabilities(sample: &Sample, probabilities: &[CandidateValues]) -> Vec<f64> {
    let mut predictions = Vec::from_fn(probabilities.len(), |i| {
        let (example, probabilities) = (&sample.examples[i], &probabilities[i]);
        let best = example.argmax(probabilities, 0);
        let (class, label) = (example.classes[best], example.label());
        Prediction { class, probability: probabilities[best], label }
    });
    predictions.sort_unstable_by_key(|prediction| (prediction.class, prediction.label));

    let mut identifiabilities = vec![0.0; sample.class_count()];
    // Small classes are only conclusive together. Each counts by its misclassified rows.
    let mut pooled = BoundaryStatistics::default();
    for class_predictions in predictions.chunk_by(|a, b| a.class == b.class) {
        let class = class_predictions[0].class as usize;
        let (statistics, misclassified_count) =
            compute_statistics(class_predictions, sample.class_fractions[class]);
        identifiabilities[class] = statistics.compute_identifiability();
        pooled.difference += misclassified_count * statistics.difference;
        pooled.variance += misclassified_count.powi(2) * statistics.variance;
        pooled.margin += misclassified_count * statistics.margin;
    }
    let pooled_identifiability = pooled.compute_identifiability();
    identifiabilities.into_iter().map(|value| value.max(pooled_identifiability)).collect()
}

/// Returns the statistics and the number of misclassified rows of one class, which has the fraction
/// `class_fraction` of all labels. Its `predictions` must be sorted by label.
fn compute_statistics(
    predictions: &[Prediction],
    class_fraction: f64,
) -> (BoundaryStatistics, f64) {
    let compute_error_rate = |min_probability: f64| {
        let iter_rows = || predictions.iter().filter(|row| row.probability >= min_probability);
        let error_count = iter_rows().filter(|row| row.label != row.class).count();
        safe_divide(error_count as f64, iter_rows().count() as f64)
    };
    let row_count = predictions.len() as f64;
    let mut probabilities = Vec::from_iter(predictions.iter().map(|row| row.probability));
    let (_, &mut median, _) =
        probabilities.select_nth_unstable_by(predictions.len() / 2, f64::total_cmp);
    let error_rate = compute_error_rate(0.0);
    let label_groups = predictions.chunk_by(|a, b| a.label == b.label);
    let other_groups = label_groups.filter(|rows| rows[0].label != rows[0].class);
    let runner_up_rate = other_groups.map(<[_]>::len).max().unwrap_or(0) as f64 / row_count;
    let precision = 1.0 - error_rate;
    let statistics = BoundaryStatistics {
        difference: error_rate - compute_error_rate(median),
        variance: error_rate * precision / row_count,
        margin: ((precision - runner_up_rate) / 2.0).min(precision - class_fraction).max(0.0),
    };
    (statistics, error_rate * row_count)
}
