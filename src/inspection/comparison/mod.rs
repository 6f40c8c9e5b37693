//! Confidence intervals for indices, and for their paired differences between feature spaces.
//!
//! The variance of a mean over a random half of the rows equals its sampling variance over all of
//! them, so the spread of an index over half-samples estimates its standard error. A bootstrap does
//! not, because the copies of a row become its nearest neighbors.

mod intervals;
mod shared_n3;
mod student_t;

use self::intervals::{IntervalBuilder, Replicates};
use self::shared_n3::SharedN3;
use super::subsampling::{Subsampler, validate_resamples};
use crate::context::Dataset;
use crate::data::Column;
use crate::error::{Result, Score, validate_option};
use crate::indices::{Index, IndexPlan, compute_scores};
use crate::options::options;
use crate::runtime::{self, limits, progress};

/// The cost of scoring a half-sample relative to that of all rows, between the 1/4 of a quadratic
/// algorithm and the 1/2 of a linear one.
const HALF_SAMPLE_COST: f64 = 0.4;

options! {
    /// The options of [`compare_features`].
    IntervalOptions {
        /// The confidence level of the intervals.
        confidence: f64 = 0.95,
        /// The number of half-samples.
        resamples: usize = 40,
        /// The random seed. The half-samples depend only on it and on the rows' content.
        seed: u64 = 0,
    }
}

impl IntervalOptions {
    /// Checks that the options are within their bounds.
    pub fn validate(&self) -> Result<()> {
        let is_in_bounds = self.confidence > 0.0 && self.confidence < 1.0;
        validate_option(is_in_bounds, "confidence", "above 0 and below 1", self.confidence)?;
        validate_resamples(self.resamples)
    }
}

/// One index in one feature space.
///
/// An interval is `None` if the index has no method with adequate coverage, or is undefined on half
/// of the half-samples or more.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SpaceScore {
    /// The value on all rows.
    pub value: Score,
    /// The confidence interval for the mean value on as many rows from the same population.
    pub interval: Option<[f64; 2]>,
    /// The value minus that in the first space, if both are defined.
    pub difference: Option<f64>,
    /// The confidence interval for the difference, from the same half-samples in both spaces.
    pub difference_interval: Option<[f64; 2]>,
}

/// Scores `labels` by each of `indices` in each of `spaces`, which hold features of the same rows.
/// Returns one list per space, with one entry per index.
///
/// # Errors
///
/// Fails under the conditions of [`Dataset::score`], or if there are fewer than 10 rows.
pub fn compare_features(
    spaces: &[&[Column]],
    labels: &[u32],
    indices: &[Index],
    options: &IntervalOptions,
) -> Result<Vec<Vec<SpaceScore>>> {
    runtime::run(|| {
        options.validate()?;
        let datasets = spaces.iter().map(|columns| Dataset::new(columns, labels));
        let datasets = datasets.collect::<Result<Vec<_>>>()?;
        let (Some(first_space), Some(first_index)) = (datasets.first(), indices.first()) else {
            return Ok(vec![Vec::new(); spaces.len()]);
        };
        let scorer = HalfSampleScorer::new(indices, options.resamples);
        let costs = datasets.iter().map(|data| scorer.estimate_costs(data));
        let costs = costs.collect::<Result<Vec<_>>>()?;
        let total_cost = costs.as_flattened().iter().sum();
        limits::check_time("compare_features", total_cost)?;

        let subsampler = Subsampler::new(&datasets, first_index.metric(), options.seed)?;
        let replicates = progress::split_span(total_cost, || {
            let spaces = datasets.iter().zip(costs);
            let replicates = spaces.map(|(data, costs)| scorer.score(data, &subsampler, costs));
            replicates.collect::<Result<Vec<_>>>()
        })?;
        let row_count = first_space.non_noise.len();
        let builder = IntervalBuilder { confidence: options.confidence, row_count };
        let summarize_index = |space_index: usize, i: usize| {
            let (index, own, first) = (&indices[i], &replicates[space_index][i], &replicates[0][i]);
            let interval = builder.bound_value(index, own);
            // Two infinite values have no difference.
            let difference = own.value.ok().zip(first.value.ok()).map(|(a, b)| a - b);
            SpaceScore {
                value: own.value,
                interval,
                difference: difference.filter(|difference| !difference.is_nan()),
                difference_interval: match space_index {
                    0 => interval.map(|_| [0.0; 2]),
                    _ => builder.bound_difference(index, own, first),
                },
            }
        };
        Ok(Vec::from_fn(spaces.len(), |space_index| {
            Vec::from_fn(indices.len(), |i| summarize_index(space_index, i))
        }))
    })
}

/// Scores some indices on all rows, and those that have an interval on each half-sample.
struct HalfSampleScorer<'r> {
    indices: &'r [Index],
    /// The indices that are computed anew on each half-sample, and their offsets in `indices`.
    recomputed: (Vec<Index>, Vec<usize>),
    resamples: usize,
}

impl<'r> HalfSampleScorer<'r> {
    fn new(indices: &'r [Index], resamples: usize) -> Self {
        let is_recomputed = |(index, _): &(Index, usize)| {
            intervals::has_interval(index) && !matches!(index, Index::N3(_))
        };
        let recomputed = indices.iter().cloned().zip(0..).filter(is_recomputed).unzip();
        Self { indices, recomputed, resamples }
    }

    /// Estimates the CPU cycles for all rows of `data`, and for all its half-samples.
    fn estimate_costs(&self, data: &Dataset) -> Result<[f64; 2]> {
        let estimate_cost = |indices| Ok(IndexPlan::new(data, indices)?.plan.compute_cost(1));
        let half_sample_cost = HALF_SAMPLE_COST * estimate_cost(&self.recomputed.0)?;
        Ok([estimate_cost(self.indices)?, self.resamples as f64 * half_sample_cost])
    }

    /// Returns the replicates of each index. `costs` is the result of [`Self::estimate_costs`].
    fn score(
        &self,
        data: &Dataset,
        subsampler: &Subsampler,
        costs: [f64; 2],
    ) -> Result<Vec<Replicates>> {
        // These pin their k-NN graphs, so that the values on all rows share the same search.
        let shared_n3s = (self.indices.iter().enumerate()).filter_map(|(i, index)| match index {
            Index::N3(options) => Some(SharedN3::new(data, options).map(|n3| (i, n3))),
            _ => None,
        });
        let shared_n3s = shared_n3s.collect::<Result<Vec<_>>>()?;
        let values = progress::track_group(|| costs[0], || compute_scores(data, self.indices))?;
        let score_half_sample = |labels: Vec<u32>| {
            let mut scores = vec![None; self.indices.len()];
            for (i, n3) in shared_n3s.iter().filter(|(i, _)| values[*i].is_ok()) {
                scores[*i] = n3.score_subsample(&labels)?;
            }
            let (indices, offsets) = &self.recomputed;
            if !indices.is_empty() {
                let half_sample = data.with_row_subset(labels.into());
                let entries = offsets.iter().zip(compute_scores(&half_sample, indices)?);
                entries.for_each(|(&i, score)| scores[i] = score.ok());
            }
            Ok(scores)
        };
        let half_samples = progress::track_group(
            || costs[1],
            || subsampler.map_subsamples(self.resamples, data.scored.len() / 2, score_half_sample),
        )?;
        Ok(Vec::from_fn(self.indices.len(), |i| Replicates {
            value: values[i],
            half_samples: half_samples.iter().map(|scores| scores[i]).collect(),
        }))
    }
}
