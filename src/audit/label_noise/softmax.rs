//! A conditional logit: the probability of each candidate class is a softmax of its weighted
//! predictors. The weights are shared by all classes, and fitted by a projected Newton method.

use std::array::from_fn;

use super::example::{CandidateValues, Example, PREDICTOR_COUNT, normalize_values};
use crate::runtime::parallel;

/// The predictors' weights are followed by that of an offset, which each model defines.
const WEIGHT_COUNT: usize = PREDICTOR_COUNT + 1;

/// The smallest pivot of a Hessian that counts as positive definite.
const MIN_PIVOT: f64 = 0.001;

/// The fit has converged if a Newton step promises a smaller gain in log-likelihood.
const MIN_EXPECTED_GAIN: f64 = 1e-3;

/// The line search accepts a step that realizes this fraction of its first-order gain.
const ARMIJO_FRACTION: f64 = 0.1;
const MAX_STEP_HALVINGS: i32 = 8;

/// The bound on a logit's magnitude, which keeps a long trial step from overflowing.
const MAX_LOGIT: f64 = 200.0;

const EXAMPLES_PER_TASK: usize = 1024;

type Vector = [f64; WEIGHT_COUNT];
type Matrix = [Vector; WEIGHT_COUNT];

/// An example, and the offset of each candidate. The remaining classes have a logit of 0.
#[derive(Clone, Copy)]
pub struct SoftmaxInput {
    pub example: Example,
    pub offsets: CandidateValues,
}

#[derive(Clone, Copy)]
pub struct Softmax {
    /// The predictors' weights are never negative. A leave-one-out predictor is slightly lower for
    /// the row's own label, so a negative weight could recover that label.
    weights: Vector,
    prior: WeightPrior,
    class_count: usize,
}

/// A Gaussian prior on the weights, which keeps them finite if the classes are separable.
#[derive(Clone, Copy)]
pub struct WeightPrior {
    /// The mean, which is also the initial value.
    pub mean: Vector,
    pub precision: f64,
    /// Whether the offset's weight may differ from its mean.
    pub is_offset_fitted: bool,
}

/// The sums of the means and of the covariances of the inputs, each under a distribution over the
/// candidates.
#[derive(Default)]
struct Moments {
    mean: Vector,
    covariance: Matrix,
}

impl Softmax {
    pub fn new(prior: WeightPrior, class_count: usize) -> Self {
        Self { weights: prior.mean, prior, class_count }
    }

    /// Returns the probability of each candidate of `input`, and of the remaining classes.
    pub fn predict(&self, input: &SoftmaxInput) -> CandidateValues {
        let candidate_count = input.example.candidates().len();
        let mut odds = CandidateValues::default();
        for (i, odds) in odds[..candidate_count].iter_mut().enumerate() {
            let logit = compute_dot_product(self.weights, input.get_vector(i));
            *odds = logit.clamp(-MAX_LOGIT, MAX_LOGIT).exp();
        }
        odds[candidate_count] = (self.class_count - candidate_count) as f64;
        normalize_values(odds).0
    }

    pub fn predict_all(&self, inputs: &[SoftmaxInput]) -> Vec<CandidateValues> {
        parallel::collect(inputs.len(), EXAMPLES_PER_TASK, |i| self.predict(&inputs[i]))
    }

    /// Takes one Newton step, and returns whether the weights changed. `likelihoods` has the
    /// probability of each input's label given each candidate. `priors` must be the predictions for
    /// `inputs`, and are updated.
    pub fn update_weights(
        &mut self,
        inputs: &[SoftmaxInput],
        likelihoods: &[CandidateValues],
        priors: &mut Vec<CandidateValues>,
    ) -> bool {
        let WeightPrior { mean, precision, is_offset_fitted } = self.prior;
        let [expected, observed] = sum_moments(inputs, likelihoods, priors);
        let mut gradient: Vector = from_fn(|i| {
            observed.mean[i] - expected.mean[i] - precision * (self.weights[i] - mean[i])
        });
        let is_free: [bool; WEIGHT_COUNT] = from_fn(|i| match i {
            PREDICTOR_COUNT => is_offset_fitted,
            _ => self.weights[i] > 0.0 || gradient[i] > 0.0,
        });
        gradient = from_fn(|i| if is_free[i] { gradient[i] } else { 0.0 });
        let solve_step = |missing_information: &Matrix| {
            let compute_entry = |i: usize, j: usize| {
                let information = expected.covariance[i][j] - missing_information[i][j];
                f64::from(is_free[i] && is_free[j]) * information + precision * f64::from(i == j)
            };
            solve_positive_definite(from_fn(|i| from_fn(|j| compute_entry(i, j))), gradient)
        };
        // Where the log-likelihood is not concave, the step is that of expectation-maximization.
        let step = solve_step(&observed.covariance).or_else(|| solve_step(&Matrix::default()));
        let Some(step) =
            step.filter(|&step| compute_dot_product(step, gradient) > MIN_EXPECTED_GAIN)
        else {
            return false;
        };
        let objective = self.compute_objective(likelihoods, priors);
        for length in (0..MAX_STEP_HALVINGS).map(|halving_count| 0.5_f64.powi(halving_count)) {
            let mut weights: Vector = from_fn(|i| self.weights[i] + length * step[i]);
            weights[..PREDICTOR_COUNT].iter_mut().for_each(|weight| *weight = weight.max(0.0));
            let linear_gain =
                compute_dot_product(from_fn(|i| weights[i] - self.weights[i]), gradient);
            let trial = Self { weights, ..*self };
            let trial_priors = trial.predict_all(inputs);
            let gain = trial.compute_objective(likelihoods, &trial_priors) - objective;
            if linear_gain > 0.0 && gain > ARMIJO_FRACTION * linear_gain {
                (*self, *priors) = (trial, trial_priors);
                return true;
            }
        }
        false
    }

    /// Returns the penalized log-likelihood.
    fn compute_objective(
        &self,
        likelihoods: &[CandidateValues],
        priors: &[CandidateValues],
    ) -> f64 {
        let deviations = from_fn(|i| self.weights[i] - self.prior.mean[i]);
        let terms = priors.iter().zip(likelihoods);
        terms.map(|(prior, likelihood)| apply_bayes_rule(prior, likelihood).1.ln()).sum::<f64>()
            - self.prior.precision / 2.0 * compute_dot_product(deviations, deviations)
    }
}

impl SoftmaxInput {
    #[inline]
    fn get_vector(&self, candidate_index: usize) -> Vector {
        let predictors = &self.example.predictors[candidate_index];
        from_fn(|i| predictors.get(i).map_or(self.offsets[candidate_index], |&value| value.into()))
    }
}

impl Moments {
    fn add_input(&mut self, input: &SoftmaxInput, probabilities: &CandidateValues) {
        let mut mean = Vector::default();
        for (candidate_index, probability) in
            probabilities[..input.example.candidates().len()].iter().enumerate()
        {
            let vector = input.get_vector(candidate_index);
            let weighted = vector.map(|value| probability * value);
            mean = from_fn(|i| mean[i] + weighted[i]);
            self.add_outer_product(weighted, vector);
        }
        self.mean = from_fn(|i| self.mean[i] + mean[i]);
        self.add_outer_product(mean.map(|value| -value), mean);
    }

    #[inline]
    fn add_outer_product(&mut self, a: Vector, b: Vector) {
        for (row, a) in self.covariance.iter_mut().zip(a) {
            row.iter_mut().zip(b).for_each(|(entry, b)| *entry += a * b);
        }
    }

    fn merge(&self, other: &Self) -> Self {
        Self {
            mean: from_fn(|i| self.mean[i] + other.mean[i]),
            covariance: from_fn(|i| from_fn(|j| self.covariance[i][j] + other.covariance[i][j])),
        }
    }
}

/// Returns the moments of `inputs` under their `priors`, and under their posteriors.
fn sum_moments(
    inputs: &[SoftmaxInput],
    likelihoods: &[CandidateValues],
    priors: &[CandidateValues],
) -> [Moments; 2] {
    let partial_sums = parallel::map((0..inputs.len()).step_by(EXAMPLES_PER_TASK), |start| {
        let [mut expected, mut observed] = <[Moments; 2]>::default();
        for i in start..inputs.len().min(start + EXAMPLES_PER_TASK) {
            expected.add_input(&inputs[i], &priors[i]);
            observed.add_input(&inputs[i], &apply_bayes_rule(&priors[i], &likelihoods[i]).0);
        }
        [expected, observed]
    });
    partial_sums
        .iter()
        .fold(Default::default(), |sums, terms| from_fn(|i| sums[i].merge(&terms[i])))
}

/// Returns the posterior of each candidate, and the marginal probability of the label.
#[inline]
pub fn apply_bayes_rule(
    prior: &CandidateValues,
    likelihood: &CandidateValues,
) -> (CandidateValues, f64) {
    normalize_values(from_fn(|i| prior[i] * likelihood[i]))
}

#[inline]
fn compute_dot_product(a: Vector, b: Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves a linear system by Gauss–Jordan elimination. Returns `None` unless `matrix` is clearly
/// positive definite.
fn solve_positive_definite(mut matrix: Matrix, mut values: Vector) -> Option<Vector> {
    for pivot in 0..WEIGHT_COUNT {
        if matrix[pivot][pivot] < MIN_PIVOT {
            return None;
        }
        for row in (0..WEIGHT_COUNT).filter(|&row| row != pivot) {
            let factor = matrix[row][pivot] / matrix[pivot][pivot];
            matrix[row] = from_fn(|i| matrix[row][i] - factor * matrix[pivot][i]);
            values[row] -= factor * values[pivot];
        }
    }
    Some(from_fn(|i| values[i] / matrix[i][i]))
}
