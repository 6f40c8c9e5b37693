//! An estimate of the Euclidean silhouette from a sample of rows, each compared with all rows.
//!
//! The silhouette under root-mean-square distances takes linear time and is close to the exact one.
//! It is computed for every row as a control variate, so the sample only has to estimate the mean
//! difference. Sampling the reference rows instead would bias the smallest mean distance downward.

use super::average::Average;
use crate::context::{ScoringContext, estimate_centroid_distances_cost};
use crate::data::{RowIndex, invert_permutation};
use crate::error::Result;
use crate::indices::shared::class_sums::{RowSums, compute_squared_sums, needs_all_pairs};
use crate::kernels::sum_between;
use crate::math::{compensated_sum, splitmix64};
use crate::runtime::{self, parallel, progress};

/// The size of the first sample. It misses a subpopulation of 1% of the rows with a probability of
/// about 1 / 600.
const INITIAL_SAMPLE_SIZE: f64 = 640.0;

/// The standard error at which sampling stops: a fifth of the documented tolerance of 0.005.
const MAX_STANDARD_ERROR: f64 = 0.001;

/// The number of reference rows that are compared with the sample at a time.
const ROWS_PER_BATCH: usize = 4096;

/// Returns whether sampling is expected to be much cheaper than the exact silhouette.
pub fn should_sample(context: &ScoringContext) -> bool {
    let row_count = context.point_set.len() as f64;
    let intraclass_pair_count =
        context.data.sum_over_class_sizes(|class_size| (class_size as f64).powi(2));
    // In low dimensions, pruning may reduce the exact method to the within-class pairs.
    let is_low_dimensional = context.fitted_metric.coordinate_count() < 24;
    needs_all_pairs(context)
        && (if is_low_dimensional { intraclass_pair_count } else { row_count * row_count })
            > 8.0 * INITIAL_SAMPLE_SIZE * row_count
}

pub fn estimate_cost(context: &ScoringContext) -> f64 {
    estimate_centroid_distances_cost(context)
        + context
            .point_set
            .cost
            .estimate_pairs(INITIAL_SAMPLE_SIZE * context.point_set.len() as f64)
}

/// A row that may be sampled.
struct Candidate {
    row: RowIndex,
    class_index: usize,
    /// The row's weight in the mean silhouette.
    weight: f64,
    /// The row is in every sample whose size exceeds this value.
    threshold: f64,
    rms_score: f64,
}

/// Returns the estimate, or `None` if the sample would have to be so large that the exact value
/// costs no more.
pub fn estimate_silhouette(context: &ScoringContext, average: Average) -> Result<Option<f64>> {
    let ScoringContext { data, point_set, .. } = context;
    // The random numbers are keyed by rank, so the sample is independent of the row order.
    let ranks = invert_permutation(&point_set.argsort_rows(&point_set.rows, Some(&data.labels)));
    let mut candidates = Vec::with_capacity(point_set.len());
    for (class_index, class_sums) in compute_squared_sums(context)?.into_iter().enumerate() {
        let weight = match average {
            Average::Micro => 1.0 / point_set.len() as f64,
            Average::Macro => 1.0 / (data.classes.len() * class_sums.len()) as f64,
        };
        candidates.extend(class_sums.iter().map(|sums| {
            let rank = ranks[point_set.rows.partition_point(|&row| row < sums.row)];
            let threshold = splitmix64(rank.into()) as f64 / u64::MAX as f64 / weight;
            Candidate {
                row: sums.row,
                class_index,
                weight,
                threshold,
                rms_score: sums.compute_silhouette(class_sums.len(), f64::sqrt),
            }
        }));
    }
    let rms_mean =
        compensated_sum(candidates.iter().map(|candidate| candidate.weight * candidate.rms_score));
    candidates.sort_unstable_by(|a, b| a.threshold.total_cmp(&b.threshold));

    let mut sample_size = INITIAL_SAMPLE_SIZE;
    let mut differences = Vec::new();
    while 4.0 * sample_size < point_set.len() as f64 {
        let sample = &candidates
            [..candidates.partition_point(|candidate| candidate.threshold < sample_size)];
        let added = &sample[differences.len()..];
        let exact_scores = compute_exact_scores(context, added)?.into_iter().zip(added);
        differences.extend(exact_scores.map(|(score, candidate)| score - candidate.rms_score));

        // Inverse probability weighting: each weight is divided by the inclusion probability.
        let iter_weighted = || {
            sample.iter().zip(&differences).map(|(candidate, &difference)| {
                (candidate.weight.max(sample_size.recip()), difference)
            })
        };
        let mean_difference =
            compensated_sum(iter_weighted().map(|(weight, difference)| weight * difference))
                / compensated_sum(iter_weighted().map(|(weight, _)| weight));
        let variance = compensated_sum(
            iter_weighted()
                .map(|(weight, difference)| (weight * (difference - mean_difference)).powi(2)),
        );
        if variance <= MAX_STANDARD_ERROR.powi(2) {
            return Ok(Some((rms_mean + mean_difference).clamp(-1.0, 1.0)));
        }
        sample_size *= (variance / MAX_STANDARD_ERROR.powi(2)).ceil();
    }
    Ok(None)
}

fn compute_exact_scores(context: &ScoringContext, sample: &[Candidate]) -> Result<Vec<f64>> {
    let ScoringContext { data, point_set, fitted_metric, .. } = context;
    let rows: Vec<RowIndex> = sample.iter().map(|candidate| candidate.row).collect();
    let points = point_set.gather_points(&rows)?;
    let mut sums = Vec::from_iter(rows.iter().copied().map(RowSums::new));
    for (class_index, class) in data.classes.iter().enumerate() {
        let sum_batch = |batch: &[RowIndex]| {
            let batch_points = point_set.gather_points(batch)?;
            let estimate_cost = || point_set.cost.estimate_pairs((batch.len() * rows.len()) as f64);
            let [sample_sums, _] = progress::track(estimate_cost, || {
                sum_between(&**fitted_metric, &points, &batch_points)
            });
            Ok(sample_sums)
        };
        runtime::check_cancelled();
        let batch_sums: Vec<Vec<f64>> =
            parallel::map(class.row_set.rows.chunks(ROWS_PER_BATCH), sum_batch)
                .into_iter()
                .collect::<Result<_>>()?;
        for (i, (sums, candidate)) in sums.iter_mut().zip(sample).enumerate() {
            let sum = batch_sums.iter().map(|sample_sums| sample_sums[i]).sum();
            sums.add_class_sum(candidate.class_index == class_index, sum, class.len());
        }
    }
    let compute_score = |(sums, candidate): (&RowSums, &Candidate)| {
        sums.compute_silhouette(data.classes[candidate.class_index].len(), |mean| mean)
    };
    Ok(sums.iter().zip(sample).map(compute_score).collect())
}
