//! The batches in which a list of [`IndexSpec`]s is scored on one label column.

use super::call::{Group, PluginCall};
use super::index_spec::IndexSpec;
use super::labels::{LabelColumn, NoiseRule};
use crate::context::Dataset;
use crate::error::Score;
use crate::indices::Index;
use crate::io::batching::{IndexBatch, batch_indices};
use crate::io::reader::Result;
use crate::runtime::parallel::ROWS_PER_TASK;
use crate::runtime::{limits, progress};

/// A batch whose `noise` is the code of the noise label, if that label occurs.
pub type EncodedBatch = IndexBatch<Option<u32>>;

pub struct ScoringPlan<'a> {
    pub labels: &'a LabelColumn<'a>,
    /// The spec of each output column.
    pub specs: &'a [IndexSpec],
    pub batches: Vec<EncodedBatch>,
}

impl<'a> ScoringPlan<'a> {
    /// Validates the inputs of `call` for `specs`, and groups them by [`batch_indices`].
    ///
    /// The grouping depends on noise rules rather than codes, so the plans for different `labels`
    /// have corresponding batches.
    pub fn new(
        call: &PluginCall,
        labels: &'a LabelColumn<'a>,
        specs: &'a [IndexSpec],
        first_noise: Option<&NoiseRule>,
    ) -> Result<Self> {
        if specs.iter().any(|spec| spec.is_default_metric) {
            call.validate_text_features()?;
        }
        let drops_default_noise =
            |spec: &&IndexSpec| spec.noise == NoiseRule::Auto && !spec.index.info().scores_noise;
        if let Some(spec) = specs.iter().find(drops_default_noise) {
            call.reject_dense_noise(labels, &spec.noise, spec.index.metric())?;
        }
        let indices = (specs.iter())
            .map(|spec| Ok((spec.resolve_index(labels)?, &spec.noise)))
            .collect::<Result<_>>()?;
        let encode_noise = |IndexBatch { noise, metric, indices, output_columns }| {
            let noise = labels.find_noise_code(noise)?;
            Ok(IndexBatch { noise, metric, indices, output_columns })
        };
        let batches = batch_indices(indices, call.has_null_features(), first_noise);
        let batches = batches.into_iter().map(encode_noise).collect::<Result<_>>()?;
        Ok(Self { labels, specs, batches })
    }

    /// Runs `task` on the data set of `group` that `batch` is scored on.
    pub fn with_dataset<T>(
        &self,
        group: &Group,
        batch: &EncodedBatch,
        task: impl FnOnce(&Dataset) -> crate::Result<T>,
    ) -> Result<T> {
        group.with_dataset(batch.metric, self.labels, batch.noise, task)
    }

    /// Returns each batch with the result of `score_indices` on the rows of `group`.
    pub fn run_batches<T>(
        &self,
        group: &Group,
        score_indices: impl Fn(&Dataset, &[Index]) -> crate::Result<T>,
    ) -> Result<Vec<(&EncodedBatch, T)>> {
        // The core checks the time limit when a batch starts, which could be an hour from now.
        for batch in self.batches.iter().skip(1).filter(|_| group.row_count > ROWS_PER_TASK) {
            self.with_dataset(group, batch, |data| {
                batch.indices.iter().try_for_each(|index| {
                    let cycles = data.work(index)? * limits::CYCLES_PER_SECOND;
                    limits::check_time(index.info().name, cycles)
                })
            })?;
        }
        let run_batch = |batch| {
            let score_batch =
                || self.with_dataset(group, batch, |data| score_indices(data, &batch.indices));
            Ok((batch, progress::track_group(|| 1.0, score_batch)?))
        };
        let batch_count = self.batches.len() as f64;
        progress::split_span(batch_count, || self.batches.iter().map(run_batch).collect())
    }

    /// Converts `score` to an output value by the spec of `output_column`.
    pub fn resolve_score(&self, output_column: usize, score: Score) -> Result<Option<f64>> {
        self.specs[output_column].resolve_score(score)
    }
}
