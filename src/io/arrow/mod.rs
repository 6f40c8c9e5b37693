//! Scores an Arrow [`RecordBatch`], for Rust callers. Requires the `arrow` feature.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
//! use polars_cvi::arrow::Labeled;
//! use polars_cvi::{Dunn, Index};
//!
//! let batch = RecordBatch::try_from_iter([
//!     ("x", Arc::new(Float64Array::from(vec![0.0, 1.0, 5.0, 7.0])) as ArrayRef),
//!     ("label", Arc::new(StringArray::from(vec!["a", "a", "b", "b"]))),
//! ])?;
//! let labeled = Labeled::new(&batch, &["x"], "label", None)?;
//! let scores = labeled.scores(&[Index::Dunn(Dunn::default())])?;
//! assert_eq!(scores["dunn"].as_ref(), &Float64Array::from(vec![2.0]));
//! # Ok::<(), arrow_schema::ArrowError>(())
//! ```

mod adapter;

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use arrow_schema::ArrowError;
use arrow_select::take::take;

use self::adapter::CanonicalColumn;
use super::batching::{IndexBatch, ScoreRow, batch_indices};
use super::reader::{
    self, EncodedLabels, InputError, ReadMode, Standardize, ValueRanges, read_features,
};
use crate::context::Dataset;
use crate::distance::Metric;
use crate::error::{Error, Score};
use crate::indices::Index;

type Result<T> = std::result::Result<T, ArrowError>;

/// The features and labels of a [`RecordBatch`].
///
/// An [`Error`] of the core is returned inside [`ArrowError::ExternalError`].
pub struct Labeled {
    features: Vec<CanonicalColumn>,
    labels: ArrayRef,
    codes: Vec<u32>,
    /// For each class code, the first row that has it.
    first_occurrences: Vec<usize>,
}

impl Labeled {
    /// Reads the columns `features` and `label` of `batch`, by the same rules as the Polars
    /// expressions: a null excludes its row, except that the Gower metric imputes a null feature.
    ///
    /// A feature is a number, a Boolean, text (for the Gower metric), or a dictionary, struct or
    /// list of those. Floats are not copied. `noise` is the noise label as text, such as
    /// `Some("-1")`, for a `label` of any type.
    pub fn new(
        batch: &RecordBatch,
        features: &[&str],
        label: &str,
        noise: Option<&str>,
    ) -> Result<Self> {
        let get_column = |name| Ok::<_, ArrowError>(batch.column(batch.schema().index_of(name)?));
        let labels = get_column(label)?.clone();
        let label_column = CanonicalColumn::new(label, &labels)?;
        let encode_labels = || {
            let view = label_column.to_view();
            let dtype_name = labels.data_type().to_string();
            let encoded = EncodedLabels::new(&view, &dtype_name, 0..labels.len(), |row| row)?;
            let noise_code = noise.map_or(Ok(None), |noise| encoded.find_code(noise))?;
            let codes = encoded.collect_codes(&(0..labels.len()).into(), noise_code)?;
            Ok((codes, encoded.first_occurrences().to_vec()))
        };
        let (codes, first_occurrences) = encode_labels().map_err(to_arrow_error)?;
        let features = (features.iter().filter(|&&name| name != label))
            .map(|name| CanonicalColumn::new(name, get_column(name)?))
            .collect::<Result<_>>()?;
        Ok(Self { features, labels, codes, first_occurrences })
    }

    /// Returns one row, with a Float64 column for each of `indices`. An undefined score is null.
    pub fn scores(&self, indices: &[Index]) -> Result<RecordBatch> {
        let mut row = vec![None; indices.len()];
        for batch in self.plan_batches(indices) {
            let scores = self.with_metric(batch.metric, |data| data.scores(&batch.indices))?;
            batch.write_scores(&scores, &mut row, to_nullable).map_err(to_arrow_error)?;
        }
        RecordBatch::try_from_iter_with_nullable(build_score_columns(indices, [&row].into_iter()))
    }

    /// Returns a row for each pair of classes, with `label_a`, `label_b`, and the values of
    /// `indices` on the rows of those two classes.
    pub fn by_pair(&self, indices: &[Index]) -> Result<RecordBatch> {
        let mut table = Vec::new();
        for batch in self.plan_batches(indices) {
            let pairs = self.with_metric(batch.metric, |data| data.by_pair(&batch.indices))?;
            batch
                .merge_pair_scores(pairs, &mut table, indices.len(), to_nullable)
                .map_err(to_arrow_error)?;
        }
        let decode_side = |side: usize| self.decode(table.iter().map(|(classes, _)| classes[side]));
        let mut columns =
            vec![("label_a", decode_side(0)?, false), ("label_b", decode_side(1)?, false)];
        columns.extend(build_score_columns(indices, table.iter().map(|(_, scores)| scores)));
        RecordBatch::try_from_iter_with_nullable(columns)
    }

    /// Runs `task` on the [`Dataset`], which gives access to methods such as the per-row scores.
    ///
    /// Use [`with_metric`](Self::with_metric) for the Hamming metric, precomputed distances, or the
    /// Gower metric with nulls.
    pub fn with_dataset<T>(&self, task: impl FnOnce(&Dataset) -> crate::Result<T>) -> Result<T> {
        self.with_metric(Metric::Euclidean, task)
    }

    /// Runs `task` on the [`Dataset`] whose features are read by the rules of `metric`.
    pub fn with_metric<T>(
        &self,
        metric: Metric,
        task: impl FnOnce(&Dataset) -> crate::Result<T>,
    ) -> Result<T> {
        let views: Vec<_> = self.features.iter().map(CanonicalColumn::to_view).collect();
        let inputs: Vec<_> =
            views.iter().map(|view| (view, ValueRanges::from(0..self.codes.len()))).collect();
        read_features(
            &inputs,
            ReadMode::new(metric, self.has_nulls()),
            Standardize::Never,
            &self.codes,
        )
        .and_then(|features| features.with_dataset(self.codes.clone(), task))
        .map_err(to_arrow_error)
    }

    /// Converts `classes`, the class codes in the results of a [`Dataset`], back to labels.
    pub fn decode(&self, classes: impl IntoIterator<Item = u32>) -> Result<ArrayRef> {
        let find_row = |code: u32| Some(*self.first_occurrences.get(code as usize)? as u64);
        take(&self.labels, &classes.into_iter().map(find_row).collect::<UInt64Array>(), None)
    }

    fn has_nulls(&self) -> bool {
        self.features.iter().any(|column| column.to_view().has_nulls())
    }

    /// Batches `indices` by read mode alone, since they all have the same noise label.
    fn plan_batches(&self, indices: &[Index]) -> Vec<IndexBatch<()>> {
        let indices = indices.iter().map(|index| (index.clone(), ())).collect();
        batch_indices(indices, self.has_nulls(), None)
    }
}

/// Converts an undefined `score` to null, whatever its column.
fn to_nullable(_output_column: usize, score: Score) -> reader::Result<Option<f64>> {
    Ok(score.ok())
}

/// Returns the name, values and nullability of the column for each of `indices`.
fn build_score_columns<'r>(
    indices: &[Index],
    rows: impl Iterator<Item = &'r ScoreRow> + Clone,
) -> Vec<(&'static str, ArrayRef, bool)> {
    Vec::from_fn(indices.len(), |i| {
        let values: Float64Array = rows.clone().map(|row| row[i]).collect();
        (indices[i].info().name, Arc::new(values) as ArrayRef, true)
    })
}

fn to_arrow_error(error: InputError) -> ArrowError {
    match error.is::<Error>() {
        true => ArrowError::ExternalError(error),
        false => ArrowError::InvalidArgumentError(error.to_string()),
    }
}
