//! The steps of reading features: row exclusion, flattening, standardization and imputation.

use super::array_view::ArrayView;
use super::distance_matrix::{read_distance_matrix, reject_distance_matrix};
use super::error::Result;
use super::feature_matrix::{FeatureMatrix, ReadMode};
use super::flatten::flatten_columns;
use super::imputation::impute_nulls;
use super::standardization::{Standardize, standardize_columns};
use super::value_ranges::ValueRanges;
use crate::data::MISSING;

/// Reads each of `inputs` at its ranges, which select one value for each row.
///
/// A row whose label in `codes` is [`MISSING`] is excluded, and its features need not be valid.
pub fn read_features<'a>(
    inputs: &[(&'a ArrayView<'a>, ValueRanges)],
    mode: ReadMode,
    standardize: Standardize,
    codes: &[u32],
) -> Result<FeatureMatrix<'a>> {
    let mut is_excluded: Vec<bool> = codes.iter().map(|&code| code == MISSING).collect();
    match mode {
        ReadMode::Precomputed => return read_distance_matrix(inputs, is_excluded),
        ReadMode::ImputeNulls => exclude_all_null_rows(inputs, &mut is_excluded),
        ReadMode::CompleteRows | ReadMode::EqualityOnly => {
            exclude_incomplete_rows(inputs, &mut is_excluded);
        }
    }
    let columns = flatten_columns(inputs, mode, &is_excluded)?;
    let mut matrix = FeatureMatrix { is_excluded, columns };
    reject_distance_matrix(&matrix.to_columns(), codes.len())?;
    standardize_columns(&mut matrix, standardize)?;
    if mode == ReadMode::ImputeNulls {
        impute_nulls(&mut matrix)?;
    }
    Ok(matrix)
}

fn exclude_all_null_rows(inputs: &[(&ArrayView, ValueRanges)], is_excluded: &mut [bool]) {
    let mut is_all_null = vec![true; is_excluded.len()];
    for (view, ranges) in inputs {
        for (is_all_null, value_index) in is_all_null.iter_mut().zip(ranges.iter_indices()) {
            *is_all_null = *is_all_null && view.is_all_null(value_index);
        }
    }
    for (is_excluded, is_all_null) in is_excluded.iter_mut().zip(is_all_null) {
        *is_excluded |= is_all_null;
    }
}

fn exclude_incomplete_rows(inputs: &[(&ArrayView, ValueRanges)], is_excluded: &mut [bool]) {
    for (view, ranges) in inputs.iter().filter(|(view, _)| view.has_nulls()) {
        for (is_excluded, value_index) in is_excluded.iter_mut().zip(ranges.iter_indices()) {
            *is_excluded = *is_excluded || view.contains_null(value_index);
        }
    }
}
