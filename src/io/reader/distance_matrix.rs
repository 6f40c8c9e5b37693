//! Reading of precomputed distance matrices, and detection of one that is passed as features.

use std::borrow::Cow;

use super::array_view::{ArrayLayout, ArrayView};
use super::error::Result;
use super::feature_matrix::{FeatureColumn, FeatureMatrix, ReadMode, Storage};
use super::flatten::flatten_columns;
use super::scalars::{NumericValues, ScalarView};
use super::value_ranges::ValueRanges;
use crate::data::{Column, Values};

/// Detection compares at most this many rows with the corresponding columns.
const MAX_SAMPLED_ROWS: usize = 32;

/// The tolerance of detection, relative to the largest distance. It covers the rounding errors of
/// Float32, and of a distance that is computed as 1 minus a similarity.
const RELATIVE_TOLERANCE: f64 = 1e-4;

/// Reads a square or condensed distance matrix, and excludes rows until no distance is null.
pub fn read_distance_matrix<'a>(
    inputs: &[(&'a ArrayView<'a>, ValueRanges)],
    mut is_excluded: Vec<bool>,
) -> Result<FeatureMatrix<'a>> {
    let mut null_pairs = Vec::new();
    let mut columns = if let [(view, ranges)] = inputs
        && let Some(column) = read_condensed(view, ranges, &mut null_pairs)?
    {
        vec![column]
    } else {
        // A null List excludes its row, so that its length is not validated.
        for (view, ranges) in inputs.iter().filter(|(view, _)| view.as_scalars().is_none()) {
            let rows = is_excluded.iter_mut().zip(ranges.iter_indices());
            rows.for_each(|(is_excluded, value_index)| *is_excluded |= view.is_null(value_index));
        }
        flatten_columns(inputs, ReadMode::Precomputed, &is_excluded)?
    };
    if columns.iter().map(|column| column.width).sum::<usize>() != is_excluded.len() {
        // The core reports that the matrix is not square.
        columns.iter_mut().for_each(|column| fill_nulls(&mut column.storage));
        return Ok(FeatureMatrix { is_excluded, columns });
    }
    let mut first_column = 0;
    for &mut FeatureColumn { width, ref mut storage, .. } in &mut columns {
        if let Storage::Nullable(values) = storage {
            let null_offsets = (0..values.len()).filter(|&i| values[i].is_nan());
            null_pairs.extend(null_offsets.map(|i| [i / width, first_column + i % width]));
        }
        fill_nulls(storage);
        first_column += width;
    }
    exclude_null_pairs(null_pairs, &mut is_excluded);
    clear_excluded_columns(&mut columns, &is_excluded);
    Ok(FeatureMatrix { is_excluded, columns })
}

/// Reads `view` as a condensed matrix, in which each List holds the distances to the later rows,
/// and appends the pairs of rows whose distance is null to `null_pairs`.
///
/// Returns `None` if `view` has another shape.
fn read_condensed<'a>(
    view: &'a ArrayView<'a>,
    ranges: &ValueRanges,
    null_pairs: &mut Vec<[usize; 2]>,
) -> Result<Option<FeatureColumn<'a>>> {
    let row_count = ranges.value_count();
    let ArrayLayout::List { items, .. } = &view.layout else { return Ok(None) };
    let Some(list_range) = ranges.to_contiguous_range() else { return Ok(None) };
    let Some(ScalarView { numbers: Some(numbers), .. }) = items.as_scalars() else {
        return Ok(None);
    };
    let iter_item_ranges = || list_range.clone().map(|i| view.get_child_range(i));
    if row_count == 0 || !iter_item_ranges().map(|range| range.len()).eq((0..row_count).rev()) {
        return Ok(None);
    }
    if items.validity.is_some() {
        for (row, item_range) in iter_item_ranges().enumerate() {
            let nulls = (row + 1..).zip(item_range).filter(|&(_, i)| items.is_null(i));
            null_pairs.extend(nulls.map(|(other_row, _)| [row, other_row]));
        }
    }
    let all_items = ValueRanges::from(view.to_child_range(list_range));
    let values = match numbers {
        NumericValues::F64(values) => all_items.select_values(values)?,
        _ => numbers.gather(&all_items)?.into(),
    };
    let storage = Storage::Condensed(values);
    Ok(Some(FeatureColumn { name: &view.name, width: row_count, storage }))
}

/// Replaces the nulls in `storage` with 0.
fn fill_nulls(storage: &mut Storage) {
    if let Storage::Nullable(values) = storage {
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = 0.0);
        *storage = Storage::F64(std::mem::take(values).into());
    }
}

/// Excludes the rows whose distances are mostly null, and then both rows of each remaining pair in
/// `null_pairs`.
fn exclude_null_pairs(mut null_pairs: Vec<[usize; 2]>, is_excluded: &mut [bool]) {
    null_pairs.retain(|&[a, b]| a != b && !is_excluded[a] && !is_excluded[b]);
    null_pairs.iter_mut().for_each(|pair| pair.sort_unstable());
    null_pairs.sort_unstable();
    null_pairs.dedup();
    let mut null_counts = vec![0; is_excluded.len()];
    null_pairs.as_flattened().iter().for_each(|&row| null_counts[row] += 1);
    // Even a complete row has one null for each all-null row, so the minimum is the baseline.
    let min_null_count = (null_counts.iter().zip(&*is_excluded))
        .filter_map(|(&null_count, &is_excluded)| (!is_excluded).then_some(null_count))
        .min()
        .unwrap_or(0);
    let row_count = is_excluded.iter().filter(|&&is_excluded| !is_excluded).count();
    let is_mostly_null =
        |row: usize| 2 * null_counts[row] >= row_count.saturating_sub(1) + min_null_count;
    for [a, b] in null_pairs {
        is_excluded[a] |= is_mostly_null(a) || !is_mostly_null(b);
        is_excluded[b] |= is_mostly_null(b) || !is_mostly_null(a);
    }
}

/// Replaces the non-finite distances to excluded rows with 0, since the core validates whole rows.
fn clear_excluded_columns(columns: &mut [FeatureColumn], is_excluded: &[bool]) {
    fn clear_non_finite<T: Copy + Default + Into<f64>>(
        values: &mut Cow<[T]>,
        offsets: impl Iterator<Item = usize>,
    ) {
        for offset in offsets {
            if !values[offset].into().is_finite() {
                values.to_mut()[offset] = T::default();
            }
        }
    }
    let row_count = is_excluded.len();
    let mut first_column = 0;
    for &mut FeatureColumn { width, ref mut storage, .. } in columns {
        for column in (0..width).filter(|column| is_excluded[first_column + column]) {
            let dense_offsets = (0..row_count).map(|row| row * width + column);
            match storage {
                Storage::F32(values) => clear_non_finite(values, dense_offsets),
                Storage::F64(values) => clear_non_finite(values, dense_offsets),
                Storage::Condensed(values) => {
                    let get_row_start = |row: usize| row * (2 * row_count - row - 1) / 2;
                    let offsets = (0..column).map(|row| get_row_start(row) + column - row - 1);
                    clear_non_finite(values, offsets);
                }
                _ => {}
            }
        }
        first_column += width;
    }
}

/// Rejects feature `columns` that form the distance matrix of their own `row_count` rows.
pub fn reject_distance_matrix(columns: &[Column], row_count: usize) -> Result<()> {
    if row_count < 3 || columns.iter().map(|column| column.width).sum::<usize>() != row_count {
        return Ok(());
    }
    let features: Vec<(&Column, usize)> = (columns.iter())
        .flat_map(|column| (0..column.width).map(move |offset| (column, offset)))
        .collect();
    let get_entry = |row: usize, feature_index: usize| {
        let (column, offset) = features[feature_index];
        match column.values {
            Values::F32(values) => values[row * column.width + offset].into(),
            Values::F64(values) => values[row * column.width + offset],
            _ => f64::NAN,
        }
    };
    let iter_pairs = || {
        let sampled_rows = (0..row_count).step_by(row_count.div_ceil(MAX_SAMPLED_ROWS));
        sampled_rows.flat_map(|i| (0..row_count).map(move |j| (i, j)))
    };
    let iter_entries = || iter_pairs().map(|(i, j)| get_entry(i, j));
    let tolerance = RELATIVE_TOLERANCE * iter_entries().fold(0.0, f64::max);

    let is_distance_matrix = (0..row_count).all(|row| get_entry(row, row).abs() <= tolerance)
        && iter_entries().all(|value| value >= -tolerance)
        && iter_pairs().all(|(i, j)| (get_entry(i, j) - get_entry(j, i)).abs() <= tolerance)
        // An adjacency matrix is also symmetric, but is valid as features. It is sparse or binary.
        && 2 * iter_entries().filter(|&value| value > tolerance).count() > iter_pairs().count()
        && iter_entries().any(|value| value != 0.0 && value != 1.0);
    if is_distance_matrix {
        return Err(format!(
            "the features are a symmetric {row_count} by {row_count} matrix with a zero diagonal, \
             which indicates a distance matrix; pass metric=\"precomputed\""
        )
        .into());
    }
    Ok(())
}
