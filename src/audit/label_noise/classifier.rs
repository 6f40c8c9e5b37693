//! A classifier of the labels as they are given, without any model of their errors.

use super::confusion::Sample;
use super::example::{CandidateValues, Example};
use super::softmax::{Softmax, SoftmaxInput, WeightPrior};

const WEIGHT_PRIOR: WeightPrior =
    WeightPrior { mean: [0.0; _], precision: 0.002, is_offset_fitted: true };

/// The problem is convex, so Newton's method needs few steps unless the classes are separable.
const MAX_STEP_COUNT: usize = 8;

pub struct LabelClassifier {
    softmax: Softmax,
    /// The logarithm of each class's size over the mean size.
    log_relative_sizes: Vec<f64>,
    /// The result of [`Self::predict`] for each example of the sample.
    pub sample_probabilities: Vec<CandidateValues>,
}

impl LabelClassifier {
    pub fn fit(sample: &Sample) -> Self {
        let class_count = sample.class_count();
        let compute_log_size = |fraction: &f64| (fraction * class_count as f64).ln();
        let mut classifier = Self {
            softmax: Softmax::new(WEIGHT_PRIOR, class_count),
            log_relative_sizes: sample.class_fractions.iter().map(compute_log_size).collect(),
            sample_probabilities: Vec::new(),
        };
        let inputs = Vec::from_iter(sample.examples.iter().map(|it| classifier.build_input(it)));
        let likelihoods = vec![std::array::from_fn(|i| f64::from(i == 0)); inputs.len()];
        let mut probabilities = classifier.softmax.predict_all(&inputs);
        for _ in 0..MAX_STEP_COUNT {
            if !classifier.softmax.update_weights(&inputs, &likelihoods, &mut probabilities) {
                break;
            }
        }
        Self { sample_probabilities: probabilities, ..classifier }
    }

    /// Returns the probability that a row with the predictors of `example` has each label.
    pub fn predict(&self, example: &Example) -> CandidateValues {
        self.softmax.predict(&self.build_input(example))
    }

    fn build_input(&self, example: &Example) -> SoftmaxInput {
        let mut offsets = CandidateValues::default();
        for (offset, &class) in offsets.iter_mut().zip(example.candidates()) {
            *offset = self.log_relative_sizes[class as usize];
        }
        SoftmaxInput { example: *example, offsets }
    }
}
