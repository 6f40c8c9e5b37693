//! The inputs of one plugin call, and the parallel loop over its groups.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::grouped::GroupedView;
use super::labels::{LabelColumn, NoiseRule};
use super::roles::Inputs;
use crate::context::Dataset;
use crate::distance::Metric;
use crate::error::Error;
use crate::io::reader::{
    ArrayView, FeatureMatrix, InputError, ReadMode, Result, ScalarKind, Standardize, ValueRanges,
    read_features, validate_categorical_text,
};
use crate::runtime::{parallel, progress};

pub struct PluginCall<'a> {
    pub features: &'a [GroupedView<'a>],
    /// The index of each feature's space, in ascending order.
    space_indices: &'a [usize],
    pub labelings: Vec<LabelColumn<'a>>,
    truths: Vec<LabelColumn<'a>>,
    pub noise: &'a NoiseRule,
    standardize: Standardize,
    group_count: usize,
}

impl<'a> PluginCall<'a> {
    pub fn new(
        inputs: &'a Inputs<GroupedView>,
        noise: &'a NoiseRule,
        standardize: Standardize,
    ) -> Result<Self> {
        // A literal is imploded to one List, whatever the number of groups.
        let group_count = (inputs.features.iter().chain(&inputs.labels).chain(&inputs.truths))
            .map(|view| view.column.group_count())
            .find(|&group_count| group_count != 1)
            .unwrap_or(1);
        Ok(Self {
            features: &inputs.features,
            space_indices: &inputs.space_indices,
            labelings: inputs.labels.iter().map(LabelColumn::new).collect::<Result<_>>()?,
            truths: inputs.truths.iter().map(LabelColumn::new).collect::<Result<_>>()?,
            noise,
            standardize,
            group_count,
        })
    }

    /// Returns a call that has only the features of the space at `space_index`, and no labels.
    pub fn select_space(&self, space_index: usize) -> Self {
        let count_before = |bound| self.space_indices.partition_point(|&other| other < bound);
        let range = count_before(space_index)..count_before(space_index + 1);
        Self {
            features: &self.features[range.clone()],
            space_indices: &self.space_indices[range],
            labelings: Vec::new(),
            truths: Vec::new(),
            ..*self
        }
    }

    /// Returns the label column, for a task that takes exactly one.
    pub fn get_labels(&self) -> Result<&LabelColumn<'a>> {
        match &self.labelings[..] {
            [labels] => Ok(labels),
            labelings => Err(format!(
                "the label must be one column, but {} match; use `compare` to score several \
                 labelings",
                labelings.len()
            )
            .into()),
        }
    }

    /// Returns the column of ground-truth classes, if one was passed.
    pub fn get_truth(&self) -> Result<Option<&LabelColumn<'a>>> {
        match self.truths.len() {
            0 | 1 => Ok(self.truths.first()),
            count => Err(format!("the truth must be one column, but {count} match").into()),
        }
    }

    pub fn has_null_features(&self) -> bool {
        self.features.iter().any(|view| view.values.has_nulls())
    }

    /// Runs `task` on every group in parallel, and reports progress in proportion to their rows.
    pub fn map_groups<T: Send>(&self, task: impl Fn(&Group) -> Result<T> + Sync) -> Result<Vec<T>> {
        let row_count = (0..self.group_count).map(|i| self.count_rows(i)).sum::<Result<usize>>();
        progress::split_span(row_count.unwrap_or(0) as f64, || {
            self.map_groups_untracked(|group| {
                progress::track_group(|| group.row_count as f64, || task(group))
            })
        })
    }

    /// Like [`map_groups`](Self::map_groups), for a `task` that is too cheap to report progress.
    fn map_groups_untracked<T: Send>(
        &self,
        task: impl Fn(&Group) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        // Only the groups after a failed one are skipped, so the error is always that of the first.
        let first_failed_index = AtomicUsize::new(usize::MAX);
        let run_group = |group_index| {
            (group_index < first_failed_index.load(Relaxed)).then(|| {
                self.count_rows(group_index)
                    .and_then(|row_count| task(&Group { call: self, group_index, row_count }))
                    .inspect_err(|_| {
                        first_failed_index.fetch_min(group_index, Relaxed);
                    })
            })
        };
        let results: Result<_> =
            parallel::collect(self.group_count, 1, run_group).into_iter().flatten().collect();
        results.map_err(|error| self.add_nan_advice(error)).map_err(|error| {
            match self.group_count {
                1 => error,
                _ => format!("in one of the groups: {error}").into(),
            }
        })
    }

    /// Rewrites an `error` about a NaN in a nested column to give the expression that replaces it.
    /// The core cannot, because it only sees flattened columns.
    fn add_nan_advice(&self, error: InputError) -> InputError {
        let Some(Error::NotANumber { column, row }) = error.downcast_ref() else { return error };
        let expression = (self.features.iter())
            .filter(|view| view.values.as_scalars().is_none())
            .find_map(|view| view.values.format_expression(column, "fill_nan(None)"));
        let Some(expression) = expression else { return error };
        format!("column {column:?} has NaN in row {row}; use {expression} to leave such rows out")
            .into()
    }

    /// Runs `task` on the data set of each group, with the call's label column and noise rule.
    pub fn map_labeled<T: Send>(
        &self,
        metric: Metric,
        task: impl Fn(&Dataset) -> crate::Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let labels = self.get_labels()?;
        let noise_code = labels.find_noise_code(self.noise)?;
        self.map_groups(|group| group.with_dataset(metric, labels, noise_code, &task))
    }

    /// Runs `task` on the data set of each group, with all rows in one class.
    pub fn map_unlabeled<T: Send>(
        &self,
        metric: Metric,
        task: impl Fn(&Dataset) -> crate::Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map_groups(|group| group.with_unlabeled_dataset(metric, &task))
    }

    /// Rejects text features that do not look categorical, which a default metric would misread.
    pub fn validate_text_features(&self) -> Result<()> {
        let is_text = |view: &ArrayView| {
            view.as_scalars().is_some_and(|scalars| scalars.kind == ScalarKind::Text)
        };
        for view in self.features.iter().filter(|view| view.values.any_nested(is_text)) {
            self.map_groups_untracked(|group| {
                validate_categorical_text(&view.values, &group.select_values(view))
            })?;
        }
        Ok(())
    }

    /// Fails if `noise` is the default rule and the rows labeled -1 are as dense as a class. A task
    /// that drops noise calls this first.
    pub fn reject_dense_noise(
        &self,
        labels: &LabelColumn,
        noise: &NoiseRule,
        metric: Metric,
    ) -> Result<()> {
        let noise_code = labels.find_noise_code(noise)?;
        if *noise != NoiseRule::Auto || noise_code.is_none() {
            return Ok(());
        }
        let validate_group = |group: &Group| {
            let is_noise_dense = |data: &Dataset| data.is_noise_dense(metric);
            if !group.with_dataset(metric, labels, noise_code, is_noise_dense)? {
                return Ok(());
            }
            Err(format!(
                "the rows with -1 in label column '{}' are no sparser than the others, so -1 may \
                 be a class rather than noise: pass noise=None if it is a class, or noise=-1 to \
                 drop those rows",
                labels.view.name()
            )
            .into())
        };
        self.map_groups_untracked(validate_group).map(drop)
    }

    /// Returns the number of rows in a group, which must be equal for all inputs.
    fn count_rows(&self, group_index: usize) -> Result<usize> {
        let label_views = self.labelings.iter().chain(&self.truths).map(|labels| labels.view);
        let mut row_counts = (self.features.iter().chain(label_views))
            .filter_map(|view| Some((view.name(), view.count_rows(group_index)?)));
        let Some((first_name, row_count)) = row_counts.next() else { return Ok(1) };
        match row_counts.find(|&(_, other_count)| other_count != row_count) {
            None => Ok(row_count),
            Some((other_name, other_count)) => Err(format!(
                "the inputs differ in length: '{first_name}' has {row_count} rows, \
                 '{other_name}' has {other_count}"
            )
            .into()),
        }
    }
}

/// The rows of one group.
pub struct Group<'a> {
    call: &'a PluginCall<'a>,
    group_index: usize,
    pub row_count: usize,
}

impl<'a> Group<'a> {
    /// Returns the same rows with the features of `call`, a result of [`PluginCall::select_space`].
    pub fn with_features_of(&self, call: &'a PluginCall<'a>) -> Self {
        Self { call, ..*self }
    }

    /// Returns the ranges of this group's values in `view`.
    pub fn select_values(&self, view: &GroupedView) -> ValueRanges {
        view.select_group(self.group_index, self.row_count)
    }

    /// Returns the codes of this group's `labels`, with the class `noise_code` as noise.
    pub fn read_codes(&self, labels: &LabelColumn, noise_code: Option<u32>) -> Result<Vec<u32>> {
        labels.encoded.collect_codes(&self.select_values(labels.view), noise_code)
    }

    /// Reads this group's features for `metric`, excluding the rows that are missing in `codes`.
    pub fn read_features(&self, metric: Metric, codes: &[u32]) -> Result<FeatureMatrix<'a>> {
        let features = self.call.features.iter();
        let inputs: Vec<_> =
            features.map(|view| (&view.values, self.select_values(view))).collect();
        let mode = ReadMode::new(metric, self.call.has_null_features());
        read_features(&inputs, mode, self.call.standardize, codes)
    }

    /// Runs `task` on this group's features and `labels`.
    pub fn with_dataset<T>(
        &self,
        metric: Metric,
        labels: &LabelColumn,
        noise_code: Option<u32>,
        task: impl FnOnce(&Dataset) -> crate::Result<T>,
    ) -> Result<T> {
        let codes = self.read_codes(labels, noise_code)?;
        self.read_features(metric, &codes)?.with_dataset(codes, task)
    }

    /// Runs `task` on this group's features, with all rows in one class.
    pub fn with_unlabeled_dataset<T>(
        &self,
        metric: Metric,
        task: impl FnOnce(&Dataset) -> crate::Result<T>,
    ) -> Result<T> {
        let codes = vec![0; self.row_count];
        self.read_features(metric, &codes)?.with_dataset(codes, task)
    }
}
