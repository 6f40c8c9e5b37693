//! The fitted models together, and their output for one row.

use super::boundary_errors::BoundaryErrorModel;
use super::classifier::LabelClassifier;
use super::confusion::Sample;
use super::example::{CandidateValues, Example};
use super::identifiability::compute_identifiabilities;
use super::random_errors::RandomErrorModel;
use crate::math::safe_divide;
use crate::runtime::parallel;

/// The maximum probability of an error, which keeps its odds finite.
const MAX_PROBABILITY: f64 = 1.0 - 1e-9;

/// The isolation above which a row's odds of an error no longer increase.
const MAX_ISOLATION: f64 = 10.0;

pub struct LabelModel<'s> {
    random_model: RandomErrorModel<'s>,
    classifier: LabelClassifier,
    boundary_model: Option<BoundaryErrorModel<'s>>,
    identifiabilities: Vec<f64>,
    /// For each label, the suggestion for a row that has no neighbor in another class.
    main_sources: Vec<u32>,
}

/// The output of the models for one row.
#[derive(Clone, Copy)]
pub struct RowEstimate {
    pub label: u32,
    pub suggested: u32,
    pub is_outvoted: bool,
    /// The probability that the label is the true class, given only the predictors.
    pub label_prior: f64,
    /// The identifiability of the predicted class.
    pub identifiability: f64,
    pub p_random_error: f64,
    /// This and `p_other_label` are 0 without a boundary model.
    pub p_boundary_error: f64,
    /// The classifier's probability of any label other than the row's.
    pub p_other_label: f64,
}

impl<'s> LabelModel<'s> {
    pub fn fit(sample: &'s Sample, has_boundary_errors: bool) -> Self {
        let (random_model, classifier) =
            parallel::join(|| RandomErrorModel::fit(sample), || LabelClassifier::fit(sample));
        Self {
            boundary_model: has_boundary_errors
                .then(|| BoundaryErrorModel::fit(sample, &classifier)),
            identifiabilities: compute_identifiabilities(sample, &classifier.sample_probabilities),
            main_sources: random_model.confusion.list_main_sources(),
            random_model,
            classifier,
        }
    }

    /// Returns the fraction of wrong labels that the boundary model assumes, or 0 without one.
    pub fn get_assumed_error_fraction(&self) -> f64 {
        self.boundary_model.as_ref().map_or_default(|model| model.error_fraction)
    }

    /// Applies the models to `example`. `isolation` is its distance to the rows with its label,
    /// relative to the largest distance that is ordinary there.
    pub fn estimate_row(&self, example: &Example, isolation: f64) -> RowEstimate {
        let sum_other_classes =
            |values: CandidateValues| values[1..].iter().sum::<f64>().min(MAX_PROBABILITY);
        let (prior, posterior) = self.random_model.predict(example);
        // The votes are the same whether a class is just outside the neighborhood or far away.
        let odds_factor = isolation.clamp(1.0, MAX_ISOLATION).powi(2);
        let [p_boundary_error, p_other_label] =
            self.boundary_model.as_ref().map_or_default(|model| {
                let probabilities = self.classifier.predict(example);
                [model.predict(example, &probabilities), probabilities].map(sum_other_classes)
            });
        let predicted_index = example.argmax(&prior, 0);
        RowEstimate {
            label: example.label(),
            suggested: match example.len {
                1 => self.main_sources[example.label() as usize],
                _ => example.classes[example.argmax(&posterior, 1)],
            },
            is_outvoted: predicted_index > 0,
            label_prior: prior[0],
            identifiability: self.identifiabilities[example.classes[predicted_index] as usize],
            p_random_error: multiply_odds(sum_other_classes(posterior), odds_factor),
            p_boundary_error,
            p_other_label,
        }
    }
}

pub fn multiply_odds(probability: f64, factor: f64) -> f64 {
    safe_divide(probability * factor, probability * factor + (1.0 - probability))
}
