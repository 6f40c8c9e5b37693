//! Permutation tests: the null distribution of each index on the same rows with shuffled labels.

use super::duplicates::{Duplicate, search_duplicates};
use crate::context::{Dataset, NoisePolicy, ScoringContext};
use crate::error::{Result, Score, validate_option};
use crate::indices::{Index, IndexPlan, score_labelings};
use crate::math::{mean, splitmix64};
use crate::options::options;
use crate::runtime::{self, progress};

const MAX_SHUFFLES: usize = 1_000_000;

options! {
    /// The options of [`Dataset::baseline`].
    PermutationOptions {
        /// The number of random permutations of the labels of the non-noise rows.
        shuffles: usize = 99,
        /// The random seed. The permutations depend only on it and on the rows' content.
        seed: u64 = 0,
    }
}

impl PermutationOptions {
    /// Checks that the options are within their bounds.
    pub fn validate(&self) -> Result<()> {
        let is_in_bounds = (1..=MAX_SHUFFLES).contains(&self.shuffles);
        validate_option(is_in_bounds, "shuffles", "between 1 and 1,000,000", self.shuffles as f64)
    }
}

/// An index's value and its permutation test.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Baseline {
    /// The value under the given labels.
    pub value: Score,
    /// The number of permutations.
    pub shuffles: usize,
    /// A summary of the values under the permutations for which the index is defined.
    pub null_distribution: Option<NullDistribution>,
    /// (1 + the number of permutations that score at least as well) / (1 + `shuffles`).
    pub p_value: Option<f64>,
}

/// A summary of an index's values under permuted labels.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NullDistribution {
    /// The mean.
    pub mean: f64,
    /// The 2.5% quantile.
    pub low: f64,
    /// The 97.5% quantile.
    pub high: f64,
}

/// Returns the value and permutation test of each of `indices`. The permutations share all
/// label-independent results, and give each [`Duplicate`] the label of its original.
pub(crate) fn compute_baselines(
    data: &Dataset,
    indices: &[Index],
    options: &PermutationOptions,
) -> Result<Vec<Baseline>> {
    runtime::run(|| {
        options.validate()?;
        let Some(first_index) = indices.first() else { return Ok(Vec::new()) };
        // The plan stays alive, so that the duplicate search shares its cached results.
        let index_plan = IndexPlan::new(data, indices)?;
        let plan = &index_plan.plan;
        plan.check_time_limit(1 + options.shuffles)?;
        let run_search =
            || search_duplicates(data, first_index.metric(), first_index.scorer().is_exact());
        progress::split_span(plan.compute_cost(1) + plan.compute_cost(1 + options.shuffles), || {
            let duplicates = progress::track_group(|| plan.compute_cost(1), run_search)?;
            let mut rows = rank_shuffled_rows(data, Some(first_index))?;
            rows.retain(|&row| {
                duplicates.binary_search_by_key(&(row as u32), |duplicate| duplicate.row).is_err()
            });
            score_shuffles(data, indices, &rows, &duplicates, options)
        })
    })
}

/// Returns the non-noise rows, sorted independently of the input order under the metric of `index`.
/// Returns no rows if `index` is `None`.
pub(crate) fn rank_shuffled_rows(data: &Dataset, index: Option<&Index>) -> Result<Vec<usize>> {
    let Some(index) = index else { return Ok(Vec::new()) };
    let point_set =
        ScoringContext::new(data, NoisePolicy::Exclude, index.metric(), true)?.point_set;
    let order = point_set.argsort_rows(&point_set.rows, Some(&data.labels));
    Ok(order.iter().map(|&i| point_set.rows[i as usize] as usize).collect())
}

/// Returns the baselines of `indices` from `shuffles` permutations of the labels of `rows`.
/// `shuffles` may be 0.
pub(crate) fn score_shuffles(
    data: &Dataset,
    indices: &[Index],
    rows: &[usize],
    duplicates: &[Duplicate],
    &PermutationOptions { shuffles, seed }: &PermutationOptions,
) -> Result<Vec<Baseline>> {
    let classes: Vec<u32> = rows.iter().map(|&row| data.labels[row]).collect();
    let permute_labels = |permutation_index: usize| {
        let mut classes = classes.clone();
        let mut labels = data.labels.to_vec();
        shuffle_items(&mut classes, splitmix64(splitmix64(seed) ^ permutation_index as u64));
        rows.iter().zip(classes).for_each(|(&row, class)| labels[row] = class);
        for &Duplicate { row, original } in duplicates {
            labels[row as usize] = labels[original as usize];
        }
        labels.into()
    };
    let scores = score_labelings(data, indices, shuffles, permute_labels, |_, scores| scores)?;
    let build_baseline = |(i, index): (usize, _)| {
        let null_values = scores[1..].iter().filter_map(|scores: &Vec<Score>| scores[i].ok());
        Baseline::new(index, scores[0][i], null_values.collect(), shuffles)
    };
    Ok(indices.iter().enumerate().map(build_baseline).collect())
}

impl Baseline {
    /// Creates a baseline from `null_values`, the values of those of the `shuffle_count`
    /// permutations for which `index` is defined.
    pub(super) fn new(
        index: &Index,
        value: Score,
        mut null_values: Vec<f64>,
        shuffle_count: usize,
    ) -> Self {
        null_values.sort_by(f64::total_cmp);
        let compute_quantile = |probability: f64| {
            let position = probability * (null_values.len() - 1) as f64;
            let low = null_values[position as usize];
            let high = null_values[position.ceil() as usize];
            if low == high { low } else { low + (high - low) * position.fract() }
        };
        let null_distribution = (!null_values.is_empty()).then(|| NullDistribution {
            mean: mean(&null_values),
            low: compute_quantile(0.025),
            high: compute_quantile(0.975),
        });
        let sign = if index.is_higher_better() { 1.0 } else { -1.0 };
        let p_value = value.ok().filter(|_| shuffle_count > 0).map(|value| {
            // The tolerance covers equal scores that differ only by their order of summation.
            let threshold = sign * value * (1.0 - 1e-12_f64.copysign(sign * value));
            let extreme_count =
                null_values.iter().filter(|&&null_value| sign * null_value >= threshold).count();
            (1 + extreme_count) as f64 / (1 + shuffle_count) as f64
        });
        Self { value, shuffles: shuffle_count, null_distribution, p_value }
    }
}

/// Permutes `items` by the Fisher–Yates shuffle.
fn shuffle_items<T>(items: &mut [T], seed: u64) {
    for remaining_count in (2..=items.len()).rev() {
        let random = u128::from(splitmix64(seed.wrapping_add(remaining_count as u64)));
        items.swap(remaining_count - 1, ((random * remaining_count as u128) >> 64) as usize);
    }
}
