//! Grouping of indices into batches that can be scored on one data set.
//!
//! The indices of a batch agree on the noise rule and on the [`ReadMode`], so the input is read
//! once for all of them and the core shares its intermediate results.

use super::reader::{ReadMode, Result};
use crate::distance::Metric;
use crate::error::Score;
use crate::indices::{Index, PairScores};
use crate::runtime;

/// A value or null for each requested index, in the order of the request.
pub type ScoreRow = Vec<Option<f64>>;

/// The codes of two classes, and their scores.
pub type PairRow = ([u32; 2], ScoreRow);

/// Indices that share a data set. `N` identifies the label that is noise.
pub struct IndexBatch<N> {
    pub noise: N,
    /// A metric whose [`ReadMode`] is that of every index in the batch.
    pub metric: Metric,
    pub indices: Vec<Index>,
    /// For each of `indices`, its column in a [`ScoreRow`].
    pub output_columns: Vec<usize>,
}

/// Groups `indices`, each with its noise rule, into batches in order of first occurrence.
///
/// `has_nulls` is whether any feature contains a null. If `first_noise` is given, the first batch
/// has that rule and the read mode of the first index, even if that leaves it empty.
pub fn batch_indices<N: PartialEq>(
    indices: Vec<(Index, N)>,
    has_nulls: bool,
    first_noise: Option<N>,
) -> Vec<IndexBatch<N>> {
    let first_metric = indices.first().map_or(Metric::Euclidean, |(index, _)| index.metric());
    let mut batches = Vec::from_iter(first_noise.map(|noise| IndexBatch::new(noise, first_metric)));
    for (output_column, (index, noise)) in indices.into_iter().enumerate() {
        let mode = ReadMode::new(index.metric(), has_nulls);
        let is_compatible = |batch: &IndexBatch<N>| {
            batch.noise == noise && ReadMode::new(batch.metric, has_nulls) == mode
        };
        let batch = match batches.iter().position(is_compatible) {
            Some(batch_index) => &mut batches[batch_index],
            None => batches.push_mut(IndexBatch::new(noise, index.metric())),
        };
        batch.indices.push(index);
        batch.output_columns.push(output_column);
    }
    batches
}

impl<N> IndexBatch<N> {
    fn new(noise: N, metric: Metric) -> Self {
        Self { noise, metric, indices: Vec::new(), output_columns: Vec::new() }
    }

    /// Writes `to_value(output_column, score)` to `row` for each of this batch's `scores`.
    pub fn write_scores(
        &self,
        scores: &[Score],
        row: &mut ScoreRow,
        to_value: impl Fn(usize, Score) -> Result<Option<f64>>,
    ) -> Result<()> {
        for (&output_column, &score) in self.output_columns.iter().zip(scores) {
            row[output_column] = to_value(output_column, score)?;
        }
        Ok(())
    }

    /// Merges this batch's `pairs` into `table`, which is sorted by class codes and has
    /// `column_count` scores in each row. `to_value` is that of [`Self::write_scores`].
    pub fn merge_pair_scores(
        &self,
        pairs: Vec<PairScores>,
        table: &mut Vec<PairRow>,
        column_count: usize,
        to_value: impl Fn(usize, Score) -> Result<Option<f64>>,
    ) -> Result<()> {
        let row_bytes = size_of::<PairRow>() + column_count * size_of::<Score>();
        runtime::check_allocation(pairs.len() * row_bytes)?;
        table.reserve_exact(pairs.len());
        let sorted_count = table.len();
        for pair in pairs {
            let existing = table[..sorted_count].binary_search_by_key(&pair.classes, |row| row.0);
            // A class of this batch may be noise or excluded in all earlier batches.
            let (_, row) = match existing {
                Ok(row_index) => &mut table[row_index],
                Err(_) => table.push_mut((pair.classes, vec![None; column_count])),
            };
            self.write_scores(&pair.scores, row, &to_value)?;
        }
        table.sort_unstable_by_key(|row| row.0);
        Ok(())
    }
}
