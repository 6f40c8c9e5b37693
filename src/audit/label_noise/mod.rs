//! The probability that each label is wrong, and bounds on the fraction of wrong labels.
//!
//! Each row gets predictors of its class from its neighbors' [`votes`] and from a [`ridge`]
//! regression, neither of which sees its own label. The result is the average of two models of the
//! errors, [`random_errors`] and [`boundary_errors`]. Only the first contributes to the lower
//! bound, and only where the [`identifiability`] test excludes class overlap.

mod boundary_errors;
mod classifier;
mod confusion;
mod design_matrix;
mod example;
mod identifiability;
mod model;
mod random_errors;
mod ridge;
mod softmax;
mod votes;

use self::boundary_errors::compute_embedding_weight;
use self::confusion::Sample;
use self::design_matrix::DesignMatrix;
use self::example::Example;
use self::model::{LabelModel, RowEstimate, multiply_odds};
use self::ridge::RidgeRegression;
use self::votes::VoteEncoder;
use crate::context::{ScoringContext, map_votes};
use crate::data::{RowIndex, invert_permutation};
use crate::distance::Metric;
use crate::error::Result;
use crate::math::{quantile, safe_divide};
use crate::runtime::parallel::ROWS_PER_TASK;
use crate::runtime::{self, parallel};

/// The minimum `p_wrong` of a suspect row. It is below 0.5 because a false negative costs more than
/// the review of a false positive.
pub(super) const SUSPECT_THRESHOLD: f64 = 0.4;

/// The maximum number of rows that the models are fitted to. They have few parameters per class.
const MAX_SAMPLE_SIZE: usize = 20_000;

/// The number of same-class neighbors that determine how isolated a row is from its class.
pub(super) const ISOLATION_NEIGHBOR_COUNT: usize = 5;

/// Bounds on the fraction of labels that are wrong.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NoiseRate {
    /// The fraction that class overlap cannot explain.
    pub low: f64,
    /// The fraction if the classes do not overlap at all.
    pub high: f64,
}

/// The model's part of a [`Diagnosis`](super::Diagnosis), whose fields these are.
#[derive(Clone, Copy)]
pub(super) struct LabelPosterior {
    pub row: RowIndex,
    pub p_wrong: f64,
    pub p_wrong_low: f64,
    pub suggested: u32,
    pub is_outvoted: bool,
}

/// Returns the number of neighbors that vote among `row_count` rows. Long neighbor lists are
/// expensive in large data, where the fit has enough rows to compensate for shorter ones.
pub(super) fn choose_neighbor_count(row_count: usize) -> usize {
    if row_count <= 100_000 { 40 } else { 20 }
}

/// Returns the posterior of each row of `context`, which must have at least two classes.
/// `same_class_distances` has each input row's mean linear distance to the
/// [`ISOLATION_NEIGHBOR_COUNT`] nearest other rows of its class.
pub(super) fn estimate_label_errors(
    context: &ScoringContext,
    same_class_distances: &[f64],
) -> Result<(Vec<LabelPosterior>, NoiseRate)> {
    let ScoringContext { data, point_set, .. } = context;
    let row_size = size_of::<Example>() + size_of::<RowEstimate>() + size_of::<LabelPosterior>();
    runtime::check_allocation(point_set.len() * row_size)?;
    let class_indices = sort_classes(context);
    let class_ranks = invert_permutation(&class_indices);
    let get_class = |rank: u32| &data.classes[class_indices[rank as usize] as usize];
    let get_rank =
        |&code: &u32| *class_ranks.get(data.encoder.encode_label(code) as usize).unwrap_or(&code);
    let labels: Vec<u32> = data.labels.iter().map(get_rank).collect();

    // Samples and sums follow the rows' rank order, so that the input order changes no bit.
    let unique_points = point_set.get_unique_points()?;
    let rows = unique_points.rows();
    let order = point_set.argsort_rows(rows, Some(&labels));
    let iter_sample =
        || order.iter().step_by(rows.len().div_ceil(MAX_SAMPLE_SIZE)).map(|&i| i as usize);
    let sampled_rows = Vec::from_iter(iter_sample().map(|i| rows[i]));
    let examples = build_examples(context, &class_ranks, &labels, &sampled_rows)?;
    let class_fractions = Vec::from_fn(class_indices.len(), |rank| {
        get_class(rank as u32).len() as f64 / rows.len() as f64
    });
    let sample = Sample::new(iter_sample().map(|i| examples[i]).collect(), class_fractions);

    let embedding_weight = compute_embedding_weight(context)?;
    let model = LabelModel::fit(&sample, embedding_weight > 0.0);
    let spacings = parallel::map(&data.classes, |class| {
        let distances = class.row_set.rows.iter().map(|&row| same_class_distances[row as usize]);
        quantile(&mut Vec::from_iter(distances), 0.5)
    });
    let mut estimates = parallel::collect(rows.len(), ROWS_PER_TASK / 8, |rank| {
        let (example, row) = (&examples[order[rank] as usize], rows[order[rank] as usize]);
        let scale = example.radius.max(2.0 * spacings[data.get_class_index(row) as usize]);
        model.estimate_row(example, safe_divide(same_class_distances[row as usize], scale))
    });
    drop(examples);
    discount_minority_classes(&mut estimates, sample.class_count());
    let p_wrong = average_models(&estimates, embedding_weight, model.get_assumed_error_fraction());
    let posteriors = Vec::from_fn(rows.len(), |rank| {
        let estimate = &estimates[rank];
        LabelPosterior {
            row: rows[order[rank] as usize],
            p_wrong: p_wrong[rank],
            p_wrong_low: p_wrong[rank].min(estimate.identifiability * estimate.p_random_error),
            suggested: get_class(estimate.suggested).code,
            is_outvoted: estimate.is_outvoted,
        }
    });
    Ok((posteriors, estimate_noise_rate(&estimates, embedding_weight)))
}

/// Returns the class indices by decreasing size, and then by their rows' features. A class's
/// position is its rank, which breaks ties independently of the class names.
fn sort_classes(ScoringContext { data, fitted_metric, .. }: &ScoringContext) -> Vec<u32> {
    let compare_rows = |&a: &RowIndex, &b: &RowIndex| match fitted_metric.kind {
        Metric::Precomputed => a.cmp(&b),
        _ => data.features.compare_rows(a, b),
    };
    let first_rows = parallel::map(&data.classes, |class| {
        class.row_set.rows.iter().copied().min_by(compare_rows).expect("a class has a row")
    });
    let mut class_indices: Vec<u32> = (0..first_rows.len() as u32).collect();
    class_indices.sort_by(|&a, &b| {
        let [a, b] = [a, b].map(|class_index| class_index as usize);
        (data.classes[b].len().cmp(&data.classes[a].len()))
            .then_with(|| compare_rows(&first_rows[a], &first_rows[b]))
    });
    class_indices
}

/// Returns the example of each row, in the order of the unique points' rows. The ridge regression
/// is fitted to `sampled_rows`. `labels` has the class rank of each input row.
fn build_examples(
    context: &ScoringContext,
    class_ranks: &[u32],
    labels: &[u32],
    sampled_rows: &[RowIndex],
) -> Result<Vec<Example>> {
    let unique_points = context.point_set.get_unique_points()?;
    let inverse_index = unique_points.build_inverse_index();
    let (point_indices, labels): (Vec<usize>, Vec<u32>) = (sampled_rows.iter())
        .map(|&row| (inverse_index.get_position(row), labels[row as usize]))
        .unzip();
    let design = DesignMatrix::new(context, &unique_points.tree.points, &point_indices);
    let regression = RidgeRegression::fit(design, &point_indices, &labels, class_ranks.len())?;
    let neighbor_count = choose_neighbor_count(context.point_set.len());
    let encoder = VoteEncoder::new(context, class_ranks, neighbor_count);
    map_votes(context, encoder.k, |votes| {
        let mut example = encoder.encode_votes(votes);
        if let Some(regression) = &regression {
            regression.add_predictions(votes.point_index, &mut example);
        }
        example
    })
}

/// Lowers the probability of a random error in each class that is a minority even around its own
/// correct members. Those have the same likelihood as errors, so its error rate is unidentifiable.
fn discount_minority_classes(estimates: &mut [RowEstimate], class_count: usize) {
    // Each class starts with two members whose prior is 0, so that a few rows are not conclusive.
    let mut class_sums = vec![(0.0, 2.0); class_count];
    for estimate in &*estimates {
        let (prior_sum, member_count) = &mut class_sums[estimate.label as usize];
        *prior_sum += (1.0 - estimate.p_random_error) * estimate.label_prior;
        *member_count += 1.0 - estimate.p_random_error;
    }
    for estimate in estimates {
        let (prior_sum, member_count) = class_sums[estimate.label as usize];
        let factor = (2.0 * prior_sum / member_count).min(1.0).powi(2);
        estimate.p_random_error = multiply_odds(estimate.p_random_error, factor);
    }
}

/// Returns each row's `p_wrong`, with the weight `embedding_weight` on the boundary model. All odds
/// are raised by one factor until as many rows are suspect as that model expects errors.
fn average_models(
    estimates: &[RowEstimate],
    embedding_weight: f64,
    assumed_error_fraction: f64,
) -> Vec<f64> {
    let compute_average = |estimate: &RowEstimate| {
        (1.0 - embedding_weight) * estimate.p_random_error
            + embedding_weight * estimate.p_boundary_error
    };
    let p_wrong: Vec<f64> = estimates.iter().map(compute_average).collect();
    let random_error_count: f64 = estimates.iter().map(|estimate| estimate.p_random_error).sum();
    let error_count = random_error_count.max(assumed_error_fraction * estimates.len() as f64);
    let suspect_count = (embedding_weight * error_count) as usize;
    if suspect_count == 0 {
        return p_wrong;
    }
    let fraction = 1.0 - suspect_count as f64 / estimates.len() as f64;
    let cutoff = quantile(&mut p_wrong.clone(), fraction);
    let to_odds = |probability: f64| probability / (1.0 - probability);
    let factor = safe_divide(to_odds(SUSPECT_THRESHOLD), to_odds(cutoff)).max(1.0);
    p_wrong.into_iter().map(|probability| multiply_odds(probability, factor)).collect()
}

/// Returns the bounds on the fraction of wrong labels, each widened by about two standard errors.
fn estimate_noise_rate(estimates: &[RowEstimate], embedding_weight: f64) -> NoiseRate {
    // The first two count the outvoted rows by their identifiability, and the errors among them.
    let (mut tested_count, mut error_count) = (0.0, 0.0);
    let (mut max_error_count, mut undetected_count) = (0.0, 0.0);
    for estimate in estimates {
        if estimate.is_outvoted {
            tested_count += estimate.identifiability;
            error_count += estimate.identifiability * estimate.p_random_error;
            max_error_count += 1.0;
        } else {
            undetected_count += estimate.p_random_error;
            // A systematic error is shared by similar rows, so it is not outvoted.
            max_error_count += embedding_weight * estimate.p_other_label;
        }
    }
    let overlap_count: f64 = tested_count - error_count;
    let variance = error_count * (safe_divide(overlap_count, tested_count).max(0.0) + 0.01);
    // The fit can attribute some overlap to errors: about a tenth of it, and more if they are many.
    let low = 0.99 * error_count - 2.0 * variance.sqrt() - 0.1 * overlap_count;
    let expected_count: f64 = estimates.iter().map(|estimate| estimate.p_random_error).sum();
    let high = (max_error_count + 2.0 * f64::sqrt(undetected_count) + 1.0).max(expected_count);
    let to_fraction = |row_count: f64| (row_count / estimates.len() as f64).clamp(0.0, 1.0);
    NoiseRate { low: to_fraction(low - 1.0), high: to_fraction(high) }
}
