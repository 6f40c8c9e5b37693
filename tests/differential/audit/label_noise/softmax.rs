//! Reference implementation of the conditional logit and of its projected Newton step.

use crate::reference::frame::Matrix;

/// The four predictors of a candidate and its offset, or their weights.
pub type Vector = [f64; 5];

pub struct Softmax {
    /// For each row, the input of each candidate.
    pub inputs: Vec<Vec<Vector>>,
    pub weights: Vector,
    /// The mean and the precision of the weights' Gaussian prior.
    pub prior: (Vector, f64),
    pub is_offset_fitted: bool,
    pub class_count: usize,
}

impl Softmax {
    /// Returns each row's probability of each candidate, and last that of all other classes.
    pub fn predict(&self) -> Matrix {
        self.predict_with(self.weights)
    }

    fn predict_with(&self, weights: Vector) -> Matrix {
        let predict_row = |inputs: &Vec<Vector>| {
            let odds = inputs.iter().map(|input| dot(&weights, input).clamp(-200.0, 200.0).exp());
            normalize(odds.chain([(self.class_count - inputs.len()) as f64]).collect())
        };
        self.inputs.iter().map(predict_row).collect()
    }

    /// Takes one Newton step with a backtracking line search, given the probability of each row's
    /// label under each candidate. Where the log-likelihood is not clearly concave, the step uses
    /// the curvature of the expectation-maximization objective.
    pub fn update_weights(&mut self, likelihoods: &Matrix) {
        let (weights, priors) = (self.weights, self.predict());
        let (mean_weights, precision) = self.prior;
        let subtract_mean = |weights: Vector| Vec::from_fn(5, |i| weights[i] - mean_weights[i]);
        let (prior_means, prior_covariance) = self.sum_moments(&priors);
        let (means, covariance) = self.sum_moments(&compute_posteriors(&priors, likelihoods));
        let gradient =
            Vec::from_fn(5, |i| means[i] - prior_means[i] - precision * subtract_mean(weights)[i]);
        let is_free = |&i: &usize| match i {
            4 => self.is_offset_fitted,
            _ => weights[i] > 0.0 || gradient[i] > 0.0,
        };
        let free_indices = Vec::from_iter((0..5).filter(is_free));
        let solve_step = |missing_weight: f64| {
            let build_row = |&i: &usize| {
                let compute_entry = |&j: &usize| {
                    prior_covariance[i][j] - missing_weight * covariance[i][j]
                        + precision * f64::from(i == j)
                };
                free_indices.iter().map(compute_entry).collect()
            };
            let right_sides = free_indices.iter().map(|&i| vec![gradient[i]]).collect();
            solve(free_indices.iter().map(build_row).collect(), right_sides, 0.001)
        };
        let mut step = [0.0; 5];
        let solution = solve_step(1.0).or_else(|| solve_step(0.0)).unwrap_or_default();
        free_indices.iter().zip(solution).for_each(|(&i, value)| step[i] = value[0]);
        if dot(&step, &gradient) <= 1e-3 {
            return;
        }
        let compute_objective = |weights: Vector| {
            let priors = self.predict_with(weights);
            let terms = priors.iter().zip(likelihoods).map(|(a, b)| dot(a, b).ln());
            terms.sum::<f64>()
                - precision / 2.0 * dot(&subtract_mean(weights), &subtract_mean(weights))
        };
        let apply_step = |halving_count: i32| -> Vector {
            let lower_bounds = [0.0, 0.0, 0.0, 0.0, f64::NEG_INFINITY];
            let length = 0.5_f64.powi(halving_count);
            std::array::from_fn(|i| (weights[i] + length * step[i]).max(lower_bounds[i]))
        };
        let is_sufficient = |trial: &Vector| {
            let linear_gain = dot(&Vec::from_fn(5, |i| trial[i] - weights[i]), &gradient);
            let gain = compute_objective(*trial) - compute_objective(weights);
            linear_gain > 0.0 && gain > 0.1 * linear_gain
        };
        self.weights = (0..8).map(apply_step).find(is_sufficient).unwrap_or(weights);
    }

    /// Sums each row's mean and covariance of the inputs under its `probabilities`. The classes that
    /// are not candidates have the zero vector.
    fn sum_moments(&self, probabilities: &Matrix) -> (Vector, [Vector; 5]) {
        let (mut means, mut covariance) = ([0.0; 5], [[0.0; 5]; 5]);
        for (inputs, probabilities) in self.inputs.iter().zip(probabilities) {
            let iter_terms = || inputs.iter().chain([&[0.0; 5]]).zip(probabilities);
            let mean: Vector = std::array::from_fn(|i| iter_terms().map(|(x, p)| p * x[i]).sum());
            for i in 0..5 {
                means[i] += mean[i];
                for j in 0..5 {
                    let terms = iter_terms().map(|(x, p)| p * (x[i] - mean[i]) * (x[j] - mean[j]));
                    covariance[i][j] += terms.sum::<f64>();
                }
            }
        }
        (means, covariance)
    }
}

pub fn compute_posteriors(priors: &Matrix, likelihoods: &Matrix) -> Matrix {
    let apply_bayes_rule = |(prior, likelihood): (&Vec<f64>, &Vec<f64>)| {
        normalize(prior.iter().zip(likelihood).map(|(a, b)| a * b).collect())
    };
    priors.iter().zip(likelihoods).map(apply_bayes_rule).collect()
}

pub fn normalize(values: Vec<f64>) -> Vec<f64> {
    let sum: f64 = values.iter().sum();
    values.into_iter().map(|value| value / sum).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves `matrix · X = right_sides` by Gauss–Jordan elimination. Returns `None` if a pivot is
/// below `min_pivot`.
pub fn solve(mut matrix: Matrix, right_sides: Matrix, min_pivot: f64) -> Option<Matrix> {
    let size = matrix.len();
    matrix.iter_mut().zip(right_sides).for_each(|(row, values)| row.extend(values));
    for i in 0..size {
        let pivot = Some(matrix[i][i]).filter(|&pivot| pivot >= min_pivot)?;
        let pivot_row = Vec::from_iter(matrix[i].iter().map(|entry| entry / pivot));
        for row in &mut matrix {
            let factor = row[i];
            row.iter_mut().zip(&pivot_row).for_each(|(entry, other)| *entry -= factor * other);
        }
        matrix[i] = pivot_row;
    }
    Some(matrix.into_iter().map(|row| row[size..].to_vec()).collect())
}
