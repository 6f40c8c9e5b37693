//! The flattened features that a [`Dataset`] borrows.

use std::borrow::Cow;

use super::csr_matrix::CsrMatrix;
use super::error::Result;
use crate::context::Dataset;
use crate::data::{Column, MISSING, Values};
use crate::distance::Metric;

/// How features are read for a metric. Metrics with the same mode can share a [`FeatureMatrix`].
#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    /// A null excludes its row.
    CompleteRows,
    /// A null is imputed, unless over half of the features of its row are null.
    ImputeNulls,
    /// Like `CompleteRows`, but values are only tested for equality, so any scalar dtype is valid.
    EqualityOnly,
    /// Each row holds its distances to the other rows.
    Precomputed,
}

impl ReadMode {
    /// `has_nulls` is whether any feature column contains a null.
    pub fn new(metric: Metric, has_nulls: bool) -> Self {
        match metric {
            Metric::Hamming => Self::EqualityOnly,
            Metric::Precomputed => Self::Precomputed,
            Metric::Gower if has_nulls => Self::ImputeNulls,
            _ => Self::CompleteRows,
        }
    }

    /// Returns whether a row that contains a null can still be scored.
    pub(super) fn allows_nulls(self) -> bool {
        matches!(self, Self::ImputeNulls | Self::Precomputed)
    }
}

/// The values of a [`FeatureColumn`]. Dense values are in row-major order.
pub(super) enum Storage<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    /// NaN represents a null. No column has this storage once reading has finished.
    Nullable(Vec<f64>),
    Categories(Vec<u32>),
    Sparse(CsrMatrix),
    /// The upper triangle of a distance matrix, without the diagonal.
    Condensed(Cow<'a, [f64]>),
}

pub(super) struct FeatureColumn<'a> {
    pub name: &'a str,
    /// The number of features in each row.
    pub width: usize,
    pub storage: Storage<'a>,
}

/// The features of a frame or group.
pub struct FeatureMatrix<'a> {
    /// For each row, whether it is excluded from scoring. Such a row's values are unspecified.
    pub(super) is_excluded: Vec<bool>,
    pub(super) columns: Vec<FeatureColumn<'a>>,
}

impl FeatureMatrix<'_> {
    pub fn to_columns(&self) -> Vec<Column<'_>> {
        let columns = self.columns.iter().map(|&FeatureColumn { name, width, ref storage }| {
            let values = match storage {
                Storage::F32(values) => Values::F32(values),
                Storage::F64(values) => Values::F64(values),
                Storage::Nullable(values) => Values::F64(values),
                Storage::Categories(codes) => Values::Categories(codes),
                Storage::Sparse(matrix) => matrix.as_values(),
                Storage::Condensed(values) => Values::Condensed(values),
            };
            Column { name, width, values }
        });
        columns.collect()
    }

    /// Returns the label `codes` with [`MISSING`] in the excluded rows.
    pub fn mask_excluded_rows<'c>(&self, mut codes: Cow<'c, [u32]>) -> Cow<'c, [u32]> {
        if self.is_excluded.contains(&true) {
            let rows = codes.to_mut().iter_mut().zip(&self.is_excluded);
            rows.filter(|(_, is_excluded)| **is_excluded).for_each(|(code, _)| *code = MISSING);
        }
        codes
    }

    /// Runs `task` on the data set that has these features and the label `codes`.
    pub fn with_dataset<T>(
        &self,
        codes: Vec<u32>,
        task: impl FnOnce(&Dataset) -> crate::Result<T>,
    ) -> Result<T> {
        let columns = self.to_columns();
        let codes = self.mask_excluded_rows(codes.into());
        Ok(task(&Dataset::new(&columns, &codes)?)?)
    }

    /// Returns whether each row is all zeros, or `None` for an excluded row.
    pub fn flag_zero_rows(&self) -> Vec<Option<bool>> {
        let is_zero_in_column = |row: usize, column: &FeatureColumn| {
            let range = row * column.width..(row + 1) * column.width;
            match &column.storage {
                Storage::F32(values) => values[range].iter().all(|&value| value == 0.0),
                Storage::F64(values) => values[range].iter().all(|&value| value == 0.0),
                Storage::Sparse(matrix) => matrix.iter_row(row).next().is_none(),
                _ => false,
            }
        };
        let is_zero = |row| self.columns.iter().all(|column| is_zero_in_column(row, column));
        Vec::from_fn(self.is_excluded.len(), |row| (!self.is_excluded[row]).then(|| is_zero(row)))
    }
}
