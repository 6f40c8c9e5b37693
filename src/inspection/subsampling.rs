//! Random subsamples without replacement, which depend on the rows' content and not on their order.

use crate::context::{Dataset, NoisePolicy, ScoringContext};
use crate::data::{MISSING, RowIndex};
use crate::distance::Metric;
use crate::error::{Result, validate_option};
use crate::math::splitmix64;
use crate::runtime::{parallel, progress};

const MIN_ROW_COUNT: usize = 10;
const MAX_RESAMPLES: usize = 10_000;

/// Subsamples are processed concurrently only up to about this many feature values in total, which
/// bounds the memory. Each row counts as [`ROW_OVERHEAD`] more values.
const MAX_CONCURRENT_VALUES: usize = 1 << 27;
const ROW_OVERHEAD: usize = 32;

pub(super) fn validate_resamples(resamples: usize) -> Result<()> {
    let is_in_bounds = (2..=MAX_RESAMPLES).contains(&resamples);
    validate_option(is_in_bounds, "resamples", "between 2 and 10,000", resamples)
}

pub(super) struct Subsampler<'s, 'a> {
    /// The same rows and labels in one or more feature spaces.
    spaces: &'s [Dataset<'a>],
    /// The scored rows, sorted by content. A row's offset here is its *rank*.
    ranked_rows: Vec<RowIndex>,
    seed: u64,
}

impl<'s, 'a> Subsampler<'s, 'a> {
    /// Ranks the rows by their features in the first of `spaces`, then by label, then by their
    /// features in the others. Fails if there are too few rows to resample.
    pub fn new(spaces: &'s [Dataset<'a>], metric: Metric, seed: u64) -> Result<Self> {
        let (first_space, other_spaces) = (&spaces[0], &spaces[1..]);
        let Dataset { features, labels, scored, .. } = first_space;
        let quantity = "the number of rows to resample";
        validate_option(scored.len() >= MIN_ROW_COUNT, quantity, "at least 10", scored.len())?;
        let context = ScoringContext::new(first_space, NoisePolicy::Include, metric, true)?;
        let order = context.point_set.argsort_rows(&scored.rows, Some(labels));
        let mut ranked_rows: Vec<_> = order.iter().map(|&i| scored.rows[i as usize]).collect();
        if metric != Metric::Precomputed && !other_spaces.is_empty() {
            let are_tied = |&a: &RowIndex, &b: &RowIndex| {
                labels[a as usize] == labels[b as usize] && features.compare_rows(a, b).is_eq()
            };
            for tied_rows in ranked_rows.chunk_by_mut(are_tied) {
                tied_rows.sort_by(|&a, &b| {
                    let orders = other_spaces.iter().map(|data| data.features.compare_rows(a, b));
                    orders.fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
                });
            }
        }
        Ok(Self { spaces, ranked_rows, seed })
    }

    /// Returns the result of `summarize` on each of `resamples` subsamples of `sample_size` rows,
    /// which must be fewer than all. It receives the labels, with [`MISSING`] for the other rows.
    pub fn map_subsamples<T: Send>(
        &self,
        resamples: usize,
        sample_size: usize,
        summarize: impl Fn(Vec<u32>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let feature_counts = self.spaces.iter().map(|data| data.features.feature_count());
        let values_per_row = ROW_OVERHEAD + feature_counts.max().unwrap_or(0);
        let batch_size = MAX_CONCURRENT_VALUES.div_ceil(values_per_row * sample_size);
        let run_subsample = |&resample_index: &usize| {
            progress::track_group(
                || 1.0,
                || summarize(self.draw_labels(resample_index, sample_size)),
            )
        };
        progress::split_span(resamples as f64, || {
            let resample_indices = Vec::from_iter(0..resamples);
            let batches = resample_indices.chunks(batch_size);
            batches.flat_map(|batch| parallel::map(batch, run_subsample)).collect()
        })
    }

    /// Gives each rank a pseudorandom key, and keeps the labels of the `sample_size` smallest.
    fn draw_labels(&self, resample_index: usize, sample_size: usize) -> Vec<u32> {
        let stream = splitmix64(splitmix64(self.seed) ^ resample_index as u64);
        // SplitMix64 is a bijection, so the keys are distinct.
        let compute_key = |rank: usize| splitmix64(stream.wrapping_add(rank as u64));
        let mut keys = Vec::from_fn(self.ranked_rows.len(), compute_key);
        let key_bound = *keys.select_nth_unstable(sample_size).1;
        let mut labels = self.spaces[0].labels.to_vec();
        for (rank, &row) in self.ranked_rows.iter().enumerate() {
            let label = &mut labels[row as usize];
            *label = if compute_key(rank) < key_bound { *label } else { MISSING };
        }
        labels
    }
}
