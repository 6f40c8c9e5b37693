//! A sparse matrix in compressed sparse row (CSR) format.

use super::error::Result;
use crate::data::Values;
use crate::runtime;

/// Stores no zeros. Each row's feature indices ascend.
pub struct CsrMatrix {
    offsets: Vec<i64>,
    feature_indices: Vec<u32>,
    values: Vec<f64>,
}

impl CsrMatrix {
    /// Returns a matrix with no rows.
    pub fn new() -> Self {
        Self { offsets: vec![0], feature_indices: Vec::new(), values: Vec::new() }
    }

    /// Appends a non-zero `value` to the unfinished row.
    pub fn push_entry(&mut self, feature_index: u32, value: f64) {
        self.feature_indices.push(feature_index);
        self.values.push(value);
    }

    pub fn finish_row(&mut self) {
        self.offsets.push(self.values.len() as i64);
    }

    pub fn as_values(&self) -> Values<'_> {
        let Self { offsets, feature_indices, values } = self;
        Values::Sparse { offsets, features: feature_indices, values }
    }

    /// Iterates over the feature indices and values of the entries in `row`.
    pub fn iter_row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        entries.map(|i| (self.feature_indices[i] as usize, self.values[i]))
    }

    /// Returns the row-major dense matrix with `width` columns.
    pub fn to_dense(&self, width: usize) -> Result<Vec<f64>> {
        let value_count = (self.offsets.len() - 1).saturating_mul(width);
        runtime::check_allocation(value_count.saturating_mul(size_of::<f64>()))?;
        let mut dense = vec![0.0; value_count];
        for (row, output) in dense.chunks_mut(width.max(1)).enumerate() {
            self.iter_row(row).for_each(|(feature_index, value)| output[feature_index] = value);
        }
        Ok(dense)
    }
}
