//! Reference implementation of the label-noise model, with dense confusion matrices.
//!
//! Classes and labels are indices into the classes sorted by decreasing size. A row's values are
//! listed by candidate, followed by one for all other classes together.

mod predictors;
mod softmax;

use polars_cvi::Metric;

use self::predictors::{Candidate, list_candidates, round_to_f32};
use self::softmax::{Softmax, Vector, compute_posteriors, normalize};
use super::reference::list_unique_rows;
use crate::reference::frame::Matrix;
use crate::reference::neighbors::sort_distances;
use crate::reference::{Frame, mean, safe_divide, sort_values};

/// The fields of a `Diagnosis` that come from the model.
pub struct LabelPosterior {
    pub p_wrong: f64,
    /// The class code of the most probable other class.
    pub suggested: u32,
    pub is_outvoted: bool,
}

/// Returns the posterior of each row of `frame`, which must have at least two classes.
pub fn estimate_label_errors(frame: &Frame, metric: Metric) -> Vec<LabelPosterior> {
    // A tie between classes goes to the larger one, and then to the one with the lowest row rank.
    let (mut class_codes, ranks) = (frame.list_labels(), frame.compute_ranks());
    class_codes.sort_by_cached_key(|&code| {
        let rows = frame.list_members(code);
        (std::cmp::Reverse(rows.len()), rows.iter().map(|&i| ranks[i]).min())
    });
    let (row_count, class_count) = (frame.len(), class_codes.len());
    assert!(row_count <= 20_000, "the core fits only a sample of {row_count} rows");
    let find_class_index = |code: u32| class_codes.iter().position(|&other| other == code).unwrap();
    let labels: Vec<usize> = frame.rows.iter().map(|row| find_class_index(row.label)).collect();
    let mut distances = frame.compute_distances(metric);
    if matches!(metric, Metric::Sqeuclidean | Metric::Cosine | Metric::Correlation) {
        distances.iter_mut().flatten().for_each(|distance| *distance = distance.sqrt());
    }
    let compute_fraction = |&code: &u32| frame.list_members(code).len() as f64 / row_count as f64;
    let sample = Sample {
        rows: list_candidates(frame, metric, &distances, &labels),
        class_fractions: class_codes.iter().map(compute_fraction).collect(),
    };

    let (priors, confusion) = sample.fit_random_errors();
    let posteriors = compute_posteriors(&priors, &sample.list_likelihoods(&confusion));
    let isolations = compute_isolations(frame, &distances);
    let p_random = Vec::from_fn(row_count, |i| {
        multiply_odds(sum_error_probability(&posteriors[i]), isolations[i].clamp(1.0, 10.0).powi(2))
    });
    // The odds are discounted in a class that is a minority even around its correct members.
    let discounts = Vec::from_fn(class_count, |class| {
        let iter_members = || (0..row_count).filter(|&i| labels[i] == class);
        let prior_sum: f64 = iter_members().map(|i| (1.0 - p_random[i]) * priors[i][0]).sum();
        let member_count = 2.0 + iter_members().map(|i| 1.0 - p_random[i]).sum::<f64>();
        (2.0 * prior_sum / member_count).min(1.0).powi(2)
    });
    let mut p_wrong = Vec::from_fn(row_count, |i| multiply_odds(p_random[i], discounts[labels[i]]));
    if let weight @ f64::MIN_POSITIVE.. = compute_embedding_weight(frame, &distances) {
        p_wrong = sample.add_boundary_errors(&p_wrong, weight);
    }

    // Returns the other class whose rows most often have `label`, or else the largest other class.
    let find_main_source = |label: usize| {
        let get_count = |class: usize| round_to_f32(confusion.counts[class][label]);
        let sources = (0..class_count).rev().filter(|&it| it != label && get_count(it) > 0.5);
        let main_source = sources.max_by(|&a, &b| get_count(a).total_cmp(&get_count(b)));
        main_source.unwrap_or(usize::from(label == 0))
    };
    Vec::from_fn(row_count, |i| {
        let suggested = match find_most_probable(&posteriors[i], 1) {
            Some(candidate_index) => sample.rows[i][candidate_index].class,
            None => find_main_source(labels[i]),
        };
        LabelPosterior {
            p_wrong: p_wrong[i],
            suggested: class_codes[suggested],
            is_outvoted: find_most_probable(&priors[i], 0) != Some(0),
        }
    })
}

/// Returns the most probable candidate from `first_index` on. The earlier one wins a tie within
/// rounding error.
fn find_most_probable(probabilities: &[f64], first_index: usize) -> Option<usize> {
    (first_index..probabilities.len() - 1).reduce(|best, i| {
        if probabilities[i] > probabilities[best] * (1.0 + 1e-9) { i } else { best }
    })
}

/// Returns each row's mean distance to the five nearest rows of its class, divided by the larger of
/// its neighborhood's radius and twice its class's median of that mean.
fn compute_isolations(frame: &Frame, distances: &Matrix) -> Vec<f64> {
    let means = Vec::from_fn(frame.len(), |i| {
        let same_class_distances = sort_distances(&distances[i], &frame.list_same_class(i));
        mean(same_class_distances.into_iter().take(5)).unwrap_or(0.0)
    });
    Vec::from_fn(frame.len(), |i| {
        let other_distances = sort_distances(&distances[i], &frame.list_other_rows(i));
        let sorted = sort_values(frame.list_members(frame.get_label(i)).iter().map(|&j| means[j]));
        let twice_median = sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2];
        safe_divide(means[i], other_distances[(frame.len() - 2).min(39)].max(twice_median))
    })
}

fn sum_error_probability(posterior: &[f64]) -> f64 {
    posterior[1..].iter().sum::<f64>().min(1.0 - 1e-9)
}

fn multiply_odds(probability: f64, factor: f64) -> f64 {
    safe_divide(factor * probability, 1.0 - probability + factor * probability)
}

/// Returns a weight from 0 for tabular data to 1 for an embedding. It increases with the feature
/// count and with the median Levina-Bickel estimate of the intrinsic dimension.
fn compute_embedding_weight(frame: &Frame, distances: &Matrix) -> f64 {
    let feature_weight = ((frame.feature_count() as f64 / 48.0).log2() / 2.0).clamp(0.0, 1.0);
    let unique_rows = list_unique_rows(frame, &frame.list_rows());
    let estimate_inverse_dimension = |&i: &usize| {
        let other_rows: Vec<usize> = unique_rows.iter().copied().filter(|&j| j != i).collect();
        let mut nearest = sort_distances(&distances[i], &other_rows);
        nearest.truncate(20);
        if nearest.chunk_by(|a, b| a == b).count() <= 10 {
            return f64::INFINITY;
        }
        let radius = nearest.pop().unwrap();
        nearest.iter().map(|distance| (radius / distance).ln()).sum::<f64>() / nearest.len() as f64
    };
    let inverse_dimensions = sort_values(unique_rows.iter().map(estimate_inverse_dimension));
    let dimension = 1.0 / inverse_dimensions[unique_rows.len() / 2];
    feature_weight * ((dimension - 11.0) / 3.0).clamp(0.0, 1.0)
}

struct Sample {
    rows: Vec<Vec<Candidate>>,
    class_fractions: Vec<f64>,
}

struct ConfusionMatrix {
    /// The weighted row counts, by true class and then by label.
    counts: Matrix,
    /// The smoothed probabilities of the labels, in the same layout.
    rates: Matrix,
    /// The probability of each label for a class that is not a candidate.
    label_rates: Vec<f64>,
}

impl Sample {
    /// Runs expectation-maximization, and returns the priors of the true classes and the confusion.
    fn fit_random_errors(&self) -> (Matrix, ConfusionMatrix) {
        let has_votes = |candidate: &Candidate| f64::from(candidate.predictors[1] > 0.0);
        let mut softmax = self.build_softmax([3.0, 6.0, 3.0, 3.0, 2.0], 0.05, false, has_votes);
        let to_one_hot = |prior: &Vec<f64>| {
            Vec::from_fn(prior.len(), |i| f64::from(Some(i) == find_most_probable(prior, 0)))
        };
        let mut confusion =
            self.estimate_confusion(&softmax.predict().iter().map(to_one_hot).collect());
        // Each class loses the votes that it is expected to get from mislabeled rows of the others.
        for (inputs, candidates) in softmax.inputs.iter_mut().zip(&self.rows) {
            for (input, Candidate { class, predictors }) in inputs.iter_mut().zip(candidates) {
                for i in 0..3 {
                    let others = candidates.iter().filter(|other| other.class != *class);
                    let fraction = others.fold(predictors[i].powi(2), |fraction, other| {
                        let rates = &confusion.rates[other.class];
                        fraction - rates[*class] / rates[other.class] * other.predictors[i].powi(2)
                    });
                    input[i] = round_to_f32(fraction.max(0.0).sqrt());
                }
            }
        }
        for _ in 0..20 {
            softmax.update_weights(&self.list_likelihoods(&confusion));
            let priors = softmax.predict();
            for _ in 0..3 {
                let posteriors = compute_posteriors(&priors, &self.list_likelihoods(&confusion));
                confusion = self.estimate_confusion(&posteriors);
            }
        }
        (softmax.predict(), confusion)
    }

    /// Returns the average of `p_random` and of the boundary model, which has `weight`.
    fn add_boundary_errors(&self, p_random: &[f64], weight: f64) -> Vec<f64> {
        let (row_count, fractions) = (self.rows.len(), &self.class_fractions);
        let get_log_size = |it: &Candidate| (fractions[it.class] * fractions.len() as f64).ln();
        let mut softmax = self.build_softmax([0.0; 5], 0.002, true, get_log_size);
        let to_identity = |row: &Vec<Candidate>| Vec::from_fn(row.len() + 1, |i| f64::from(i == 0));
        let likelihoods = self.rows.iter().map(to_identity).collect();
        (0..8).for_each(|_| softmax.update_weights(&likelihoods));
        let probabilities = softmax.predict();
        let confusion = self.estimate_anchor_confusion(&probabilities);
        let posteriors = compute_posteriors(&probabilities, &self.list_likelihoods(&confusion));
        let p_wrong = Vec::from_fn(row_count, |i| {
            (1.0 - weight) * p_random[i] + weight * sum_error_probability(&posteriors[i])
        });

        let assume_error_count = |class: usize| {
            let members =
                Vec::from_iter((0..row_count).filter(|&i| self.rows[i][0].class == class));
            let is_misclassified =
                |&&i: &&usize| find_most_probable(&probabilities[i], 0) != Some(0);
            let count = members.iter().filter(is_misclassified).count() as f64;
            0.85 * count * (1.0 - count / members.len() as f64).sqrt()
        };
        let assumed_count: f64 = (0..fractions.len()).map(assume_error_count).sum();
        let suspect_count = (weight * assumed_count.max(p_random.iter().sum())).floor();
        if suspect_count == 0.0 {
            return p_wrong;
        }
        let sorted = sort_values(p_wrong.iter().copied());
        let position = (1.0 - suspect_count / row_count as f64) * (row_count - 1) as f64;
        let [low, high] = [0, 1].map(|offset| sorted[position as usize + offset]);
        let cutoff = low + (high - low) * position.fract();
        let factor = (0.4 / 0.6 * (1.0 - cutoff) / cutoff).max(1.0);
        p_wrong.into_iter().map(|probability| multiply_odds(probability, factor)).collect()
    }

    fn build_softmax(
        &self,
        weights: Vector,
        precision: f64,
        is_offset_fitted: bool,
        get_offset: impl Fn(&Candidate) -> f64,
    ) -> Softmax {
        let to_input = |candidate: &Candidate| {
            let [near, all, ridge, closeness] = candidate.predictors;
            [near, all, ridge, closeness, get_offset(candidate)]
        };
        let inputs = self.rows.iter().map(|row| row.iter().map(to_input).collect()).collect();
        Softmax {
            inputs,
            weights,
            prior: (weights, precision),
            is_offset_fitted,
            class_count: self.class_fractions.len(),
        }
    }

    /// Returns the probability of each row's label, given each of its candidates.
    fn list_likelihoods(&self, confusion: &ConfusionMatrix) -> Matrix {
        let list_rates = |row: &Vec<Candidate>| {
            let rates = row.iter().map(|candidate| confusion.rates[candidate.class][row[0].class]);
            rates.chain([confusion.label_rates[row[0].class]]).collect()
        };
        self.rows.iter().map(list_rates).collect()
    }

    /// Sums the `weights` of the candidates, by class and then by label.
    fn count_confusions(&self, weights: &Matrix) -> Matrix {
        let class_count = self.class_fractions.len();
        let mut counts = vec![vec![0.0; class_count]; class_count];
        for (row, weights) in self.rows.iter().zip(weights) {
            for (candidate, weight) in row.iter().zip(weights) {
                counts[candidate.class][row[0].class] += weight;
            }
        }
        counts
    }

    /// Runs the M step for the confusion matrix, given each row's class `probabilities`.
    fn estimate_confusion(&self, probabilities: &Matrix) -> ConfusionMatrix {
        let error_count: f64 = probabilities.iter().map(|row| row[1..].iter().sum::<f64>()).sum();
        let error_rate = ((error_count + 0.5) / (self.rows.len() + 1) as f64).max(0.01);
        let label_rates = self.class_fractions.iter().map(|it| error_rate * it).collect();
        let get_factor = |class: usize| 1.0 / (1.0 - self.class_fractions[class]);
        let counts = self.count_confusions(probabilities);
        smooth_counts(counts, 2.0 / error_rate, error_rate, label_rates, get_factor)
    }

    /// Estimates the confusion matrix from the rows whose balanced `probabilities` are near 1.
    fn estimate_anchor_confusion(&self, probabilities: &Matrix) -> ConfusionMatrix {
        let compute_weights = |(row, probabilities): (&Vec<Candidate>, &Vec<f64>)| {
            let get_divisor = |i: usize| self.class_fractions[row[i].class].powf(1.25);
            let balanced =
                normalize(Vec::from_fn(row.len(), |i| probabilities[i] / get_divisor(i)));
            balanced.iter().map(|probability| probability.powi(4)).collect()
        };
        let weights = self.rows.iter().zip(probabilities).map(compute_weights).collect();
        let counts = self.count_confusions(&weights);
        let class_count = counts.len();
        let total: f64 = counts.iter().flatten().sum();
        let correct_count: f64 = (0..class_count).map(|class| counts[class][class]).sum();
        let error_rate = (1.0 - correct_count / total).max(0.01);
        let label_rates = Vec::from_fn(class_count, |label| {
            let iter_rows = || (0..class_count).filter(|&it| it != label).map(|it| &counts[it]);
            (iter_rows().map(|row| row[label]).sum::<f64>() + 50.0 * error_rate)
                / iter_rows().map(|row| row.iter().sum::<f64>() + 50.0).sum::<f64>()
        });
        smooth_counts(counts, 50.0, error_rate, label_rates, |_| 1.0)
    }
}

/// Adds `pseudocount` rows to each class, with wrong labels at `get_factor(class) × label_rates`.
fn smooth_counts(
    counts: Matrix,
    pseudocount: f64,
    error_rate: f64,
    label_rates: Vec<f64>,
    get_factor: impl Fn(usize) -> f64,
) -> ConfusionMatrix {
    let rates = Vec::from_fn(counts.len(), |class| {
        let total = counts[class].iter().sum::<f64>() + pseudocount;
        Vec::from_fn(counts.len(), |label| {
            let prior_rate = match class == label {
                true => 1.0 - error_rate,
                false => get_factor(class) * label_rates[label],
            };
            (counts[class][label] + pseudocount * prior_rate) / total
        })
    });
    ConfusionMatrix { counts, rates, label_rates }
}
