//! The model of class-conditional label noise, in which errors are independent of the features.
//!
//! A row's true class follows a softmax of its predictors, and its label follows from that class by
//! a confusion matrix. Both are fitted by expectation-maximization (EM). The rate of errors is then
//! the same everywhere in a class, whereas overlap decays with the distance from the class
//! boundary, and that difference separates the two.

use super::confusion::{ConfusionCounts, ConfusionMatrix, ConfusionPrior, Sample};
use super::example::{ALL_VOTES, CandidateValues, Example, NEAR_VOTES, RIDGE_PREDICTION};
use super::softmax::{Softmax, SoftmaxInput, WeightPrior, apply_bayes_rule};
use crate::runtime::{self, parallel};

/// The prior trusts the predictors, and a class with any vote gains a logit of 2. Otherwise the fit
/// could explain a few errors far inside a class as a heavy tail of overlap.
const WEIGHT_PRIOR: WeightPrior =
    WeightPrior { mean: [3.0, 6.0, 3.0, 3.0, 2.0], precision: 0.05, is_offset_fitted: false };

const ROUND_COUNT: usize = 20;

/// The number of updates of the confusion matrix per update of the weights, which costs more.
const CONFUSION_UPDATES_PER_ROUND: usize = 3;

/// The number of errors in the prior of each class.
const PRIOR_ERROR_COUNT: f64 = 2.0;

/// The minimum error rate of the confusion prior, for the same reason as [`WEIGHT_PRIOR`].
pub const MIN_ERROR_RATE: f64 = 0.01;

pub struct RandomErrorModel<'s> {
    softmax: Softmax,
    /// The estimate by which the predictors are denoised.
    initial_confusion: ConfusionMatrix<'s>,
    pub confusion: ConfusionMatrix<'s>,
}

impl<'s> RandomErrorModel<'s> {
    pub fn fit(sample: &'s Sample) -> Self {
        let examples = &sample.examples;
        let mut softmax = Softmax::new(WEIGHT_PRIOR, sample.class_count());
        // The initial estimate assigns each row to the class that its predictors favor.
        let count_assignments = || {
            sample.count_confusions(|i| {
                let prior = softmax.predict(&build_input(&examples[i]));
                let mut weights = CandidateValues::default();
                weights[examples[i].argmax(&prior, 0)] = 1.0;
                weights
            })
        };
        let [initial_confusion, mut confusion] =
            [(); 2].map(|()| estimate_confusion(sample, count_assignments()));
        let inputs = parallel::collect(examples.len(), 1024, |i| {
            build_denoised_input(&examples[i], &initial_confusion)
        });
        let mut priors = softmax.predict_all(&inputs);
        let mut likelihoods = confusion.list_sample_likelihoods();
        for _ in 0..ROUND_COUNT {
            runtime::check_cancelled();
            softmax.update_weights(&inputs, &likelihoods, &mut priors);
            for _ in 0..CONFUSION_UPDATES_PER_ROUND {
                let get_posterior = |i: usize| apply_bayes_rule(&priors[i], &likelihoods[i]).0;
                confusion = estimate_confusion(sample, sample.count_confusions(get_posterior));
                likelihoods = confusion.list_sample_likelihoods();
            }
        }
        Self { softmax, initial_confusion, confusion }
    }

    /// Returns the probability of each true class given the predictors, and given the label too.
    pub fn predict(&self, example: &Example) -> (CandidateValues, CandidateValues) {
        let prior = self.softmax.predict(&build_denoised_input(example, &self.initial_confusion));
        (prior, apply_bayes_rule(&prior, &self.confusion.get_likelihoods(example)).0)
    }
}

/// Smooths `counts` toward errors whose labels are distributed as all labels are.
fn estimate_confusion(sample: &Sample, counts: ConfusionCounts) -> ConfusionMatrix<'_> {
    let error_count: f64 = counts.errors_by_label.iter().sum();
    let error_rate = ((error_count + 0.5) / (sample.examples.len() + 1) as f64).max(MIN_ERROR_RATE);
    let fractions = &sample.class_fractions;
    let prior = ConfusionPrior {
        pseudocount: PRIOR_ERROR_COUNT / error_rate,
        error_rate,
        class_factors: fractions.iter().map(|fraction| (1.0 - fraction).recip()).collect(),
        label_rates: fractions.iter().map(|fraction| error_rate * fraction).collect(),
    };
    ConfusionMatrix { sample, counts, prior }
}

fn build_input(example: &Example) -> SoftmaxInput {
    let mut offsets = CandidateValues::default();
    for (offset, predictors) in offsets.iter_mut().zip(&example.predictors) {
        *offset = f64::from(predictors[ALL_VOTES] > 0.0);
    }
    SoftmaxInput { example: *example, offsets }
}

/// Like [`build_input`], but each candidate's votes and ridge prediction exclude the part that the
/// wrong labels of the other candidates account for.
fn build_denoised_input(example: &Example, confusion: &ConfusionMatrix) -> SoftmaxInput {
    const DENOISED: [usize; 3] = [NEAR_VOTES, ALL_VOTES, RIDGE_PREDICTION];
    let get_fractions =
        |i: usize| DENOISED.map(|predictor| f64::from(example.predictors[i][predictor]).powi(2));
    let mut input = build_input(example);
    let candidates = example.candidates();
    let mut diagonal = CandidateValues::default();
    for (rate, &class) in diagonal.iter_mut().zip(candidates) {
        *rate = confusion.get_rate(class, class);
    }
    for (i, &class) in candidates.iter().enumerate() {
        let mut fractions = get_fractions(i);
        for (j, &source) in candidates.iter().enumerate().filter(|&(j, _)| j != i) {
            let ratio = confusion.get_rate(source, class) / diagonal[j];
            for (fraction, source_fraction) in fractions.iter_mut().zip(get_fractions(j)) {
                *fraction -= ratio * source_fraction;
            }
        }
        for (predictor, fraction) in DENOISED.into_iter().zip(fractions) {
            input.example.predictors[i][predictor] = fraction.max(0.0).sqrt() as f32;
        }
    }
    input
}
