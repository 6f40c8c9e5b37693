//! The values of one array that belong to the rows being read.

use super::array_view::ArrayView;
use super::error::Result;
use super::feature_matrix::Storage;
use super::value_ranges::ValueRanges;
use crate::error::Error;

/// Maps the values that `ranges` selects to rows. An *offset* counts those values from 0.
#[derive(Clone, Copy)]
pub struct ValueSelection<'s> {
    pub ranges: &'s ValueRanges,
    pub values_per_row: usize,
    /// For each offset, whether the value or one of its parents is null. It is empty if no such
    /// null is in a scored row.
    pub null_mask: &'s [bool],
    /// For each row, whether it is excluded from scoring.
    pub is_excluded: &'s [bool],
}

impl ValueSelection<'_> {
    /// Returns whether the value at `offset` is in a scored row and is not null.
    pub fn is_scored(&self, offset: usize) -> bool {
        !self.is_excluded[offset / self.values_per_row] && self.null_mask.get(offset) != Some(&true)
    }

    /// Returns the value index and length of the first scored value of `view`, if there is one.
    ///
    /// Fails unless `get_length(value_index)` is equal for all scored values.
    pub fn find_common_length(
        &self,
        view: &ArrayView,
        get_length: impl Fn(usize) -> usize,
    ) -> Result<Option<(usize, usize)>> {
        let mut scored_values = (self.ranges.iter_indices().enumerate())
            .filter(|&(offset, _)| self.is_scored(offset))
            .map(|(offset, value_index)| (offset / self.values_per_row, value_index));
        let Some((first_row, first_index)) = scored_values.next() else { return Ok(None) };
        let length = get_length(first_index);
        match scored_values.find(|&(_, value_index)| get_length(value_index) != length) {
            None => Ok(Some((first_index, length))),
            Some((row, value_index)) => Err(format!(
                "the Lists of feature column '{}' differ in length: {} in row {row}, \
                 but {length} in row {first_row}",
                view.name,
                get_length(value_index),
            )
            .into()),
        }
    }

    /// Replaces the nulls among the selected `values` of `view` with NaN.
    ///
    /// Rejects a scored value that is already NaN, since it could no longer be told from a null.
    pub fn mark_nulls<'a>(&self, view: &ArrayView, mut values: Vec<f64>) -> Result<Storage<'a>> {
        for (offset, (value, &is_null)) in values.iter_mut().zip(self.null_mask).enumerate() {
            if is_null {
                *value = f64::NAN;
            } else if value.is_nan() && self.is_scored(offset) {
                let row = offset / self.values_per_row;
                return Err(Error::NotANumber { column: view.name.clone(), row }.into());
            }
        }
        Ok(Storage::Nullable(values))
    }
}
