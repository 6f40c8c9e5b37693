//! The model of errors near the class boundaries, which annotators make on ambiguous items.
//!
//! The likelihood cannot distinguish such errors from class overlap. So this model ranks the rows
//! by the classifier's probabilities, and its number of errors is an assumption.

use super::classifier::LabelClassifier;
use super::confusion::{ConfusionMatrix, ConfusionPrior, Sample};
use super::example::{CandidateValues, Example, normalize_values};
use super::random_errors::MIN_ERROR_RATE;
use super::softmax::apply_bayes_rule;
use crate::audit::intrinsic_dimension::estimate_intrinsic_dimension;
use crate::context::ScoringContext;
use crate::error::Result;
use crate::math::safe_divide;

/// The feature counts between which the model's weight rises from 0 to 1, on a logarithmic scale.
const EMBEDDING_FEATURE_COUNTS: [f64; 2] = [48.0, 192.0];

/// The same for the intrinsic dimension, on a linear scale.
const EMBEDDING_DIMENSIONS: [f64; 2] = [11.0, 14.0];

/// A row's probabilities are divided by the class sizes to this power, so that small classes have
/// anchor points too. It exceeds 1 because the classifier underestimates them.
const BALANCING_EXPONENT: f64 = 1.25;

/// A row is an anchor point of each class with a weight of its balanced probability to this power.
const ANCHOR_EXPONENT: i32 = 4;

/// The number of anchor points in the prior of each class.
const PSEUDOCOUNT: f64 = 50.0;

/// The assumed number of errors per misclassified row, in a class that is otherwise separable.
const ERRORS_PER_MISCLASSIFICATION: f64 = 0.85;

/// Returns the prior probability of this model: 0 for a table of measurements, and 1 for an
/// embedding of texts or images. The content of such an item determines its class, so true overlap
/// is rare there.
pub fn compute_embedding_weight(context: &ScoringContext) -> Result<f64> {
    let rescale =
        |value: f64, [low, high]: [f64; 2]| ((value - low) / (high - low)).clamp(0.0, 1.0);
    let feature_count = context.data.features.feature_count() as f64;
    let feature_weight = rescale(feature_count.ln(), EMBEDDING_FEATURE_COUNTS.map(f64::ln));
    if feature_weight == 0.0 {
        return Ok(0.0);
    }
    let dimension = estimate_intrinsic_dimension(context)?.unwrap_or(0.0);
    Ok(feature_weight * rescale(dimension, EMBEDDING_DIMENSIONS))
}

pub struct BoundaryErrorModel<'s> {
    confusion: ConfusionMatrix<'s>,
    /// The assumed fraction of wrong labels.
    pub error_fraction: f64,
}

impl<'s> BoundaryErrorModel<'s> {
    pub fn fit(sample: &'s Sample, classifier: &LabelClassifier) -> Self {
        let probabilities = &classifier.sample_probabilities;
        Self {
            confusion: estimate_anchor_confusion(sample, probabilities),
            error_fraction: estimate_error_fraction(sample, probabilities),
        }
    }

    /// Returns the posterior of each candidate of `example`, given the classifier's `probabilities`.
    pub fn predict(&self, example: &Example, probabilities: &CandidateValues) -> CandidateValues {
        apply_bayes_rule(probabilities, &self.confusion.get_likelihoods(example)).0
    }
}

/// Estimates the confusion matrix from the labels of anchor points, the rows whose class is nearly
/// certain. The prior gives each label the same error rate in all other classes.
fn estimate_anchor_confusion<'s>(
    sample: &'s Sample,
    probabilities: &[CandidateValues],
) -> ConfusionMatrix<'s> {
    let divisors =
        Vec::from_iter(sample.class_fractions.iter().map(|it| it.powf(BALANCING_EXPONENT)));
    let counts = sample.count_confusions(|example_index| {
        let mut balanced = CandidateValues::default();
        for (i, &class) in sample.examples[example_index].candidates().iter().enumerate() {
            balanced[i] = probabilities[example_index][i] / divisors[class as usize];
        }
        normalize_values(balanced).0.map(|probability| probability.powi(ANCHOR_EXPONENT))
    });
    let total: f64 = counts.by_class.iter().sum();
    let error_rate = (counts.errors_by_label.iter().sum::<f64>() / total).max(MIN_ERROR_RATE);
    let other_class_count = (sample.class_count() - 1) as f64;
    let label_rates = Vec::from_fn(sample.class_count(), |label| {
        (counts.errors_by_label[label] + PSEUDOCOUNT * error_rate)
            / (total - counts.by_class[label] + PSEUDOCOUNT * other_class_count)
    });
    let class_factors = vec![1.0; sample.class_count()];
    let prior = ConfusionPrior { pseudocount: PSEUDOCOUNT, error_rate, class_factors, label_rates };
    ConfusionMatrix { sample, counts, prior }
}

/// Returns the assumed fraction of wrong labels. A misclassified row counts less the more of its
/// class is misclassified, since the features then fail to describe that class.
fn estimate_error_fraction(sample: &Sample, probabilities: &[CandidateValues]) -> f64 {
    let mut class_counts = vec![(0.0, 0.0); sample.class_count()];
    for (example, probabilities) in sample.examples.iter().zip(probabilities) {
        let (misclassified_count, row_count) = &mut class_counts[example.label() as usize];
        *misclassified_count += f64::from(example.argmax(probabilities, 0) > 0);
        *row_count += 1.0;
    }
    let discount_count = |&(misclassified_count, row_count): &(f64, f64)| {
        misclassified_count * (1.0 - safe_divide(misclassified_count, row_count)).sqrt()
    };
    ERRORS_PER_MISCLASSIFICATION * class_counts.iter().map(discount_count).sum::<f64>()
        / sample.examples.len() as f64
}
