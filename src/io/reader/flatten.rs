//! Recursive flattening of feature columns of any dtype and nesting.
//!
//! Contiguous `f32` and `f64` values are borrowed. All other values are copied.

use super::array_view::{ArrayLayout, ArrayView};
use super::error::{InputError, Result};
use super::feature_matrix::{FeatureColumn, ReadMode, Storage};
use super::scalars::{NumericValues, ScalarView};
use super::selection::ValueSelection;
use super::value_ranges::ValueRanges;
use super::vectors::{has_sparse_vectors, read_sparse_vectors};
use crate::data::MISSING;
use crate::runtime;

/// Returns a column for each scalar array in `inputs`, whose ranges select one value for each row.
pub fn flatten_columns<'a>(
    inputs: &[(&'a ArrayView<'a>, ValueRanges)],
    mode: ReadMode,
    is_excluded: &[bool],
) -> Result<Vec<FeatureColumn<'a>>> {
    let mut flattener = Flattener { mode, columns: Vec::new() };
    for (view, ranges) in inputs {
        let selection = ValueSelection { ranges, values_per_row: 1, null_mask: &[], is_excluded };
        flattener.push_array(view, selection)?;
    }
    Ok(flattener.columns)
}

struct Flattener<'a> {
    mode: ReadMode,
    columns: Vec<FeatureColumn<'a>>,
}

impl<'a> Flattener<'a> {
    /// Appends the features in the `selection` of `view`.
    fn push_array(&mut self, view: &'a ArrayView<'a>, selection: ValueSelection) -> Result<()> {
        let ValueSelection { ranges, values_per_row, .. } = selection;
        if values_per_row == 0 {
            return Ok(());
        }
        runtime::check_cancelled();
        let merged_mask = self.merge_null_mask(view, selection)?;
        let null_mask = merged_mask.as_deref().unwrap_or(selection.null_mask);
        let selection = ValueSelection { null_mask, ..selection };
        match &view.layout {
            ArrayLayout::Null => self.push_placeholder(view, selection),
            ArrayLayout::Scalars(scalars) => {
                let storage = self.read_scalars(view, scalars, selection)?;
                let column = FeatureColumn { name: &view.name, width: values_per_row, storage };
                self.columns.push(column);
            }
            ArrayLayout::Array { width, items } => {
                let item_ranges = ValueRanges {
                    starts: ranges.starts.iter().map(|start| start * width).collect(),
                    range_length: ranges.range_length * width,
                };
                self.push_items(items, &item_ranges, selection, *width)?;
            }
            ArrayLayout::List { items, .. } if items.match_fields(["key", "value"]).is_some() => {
                return Err(build_dtype_error(view, "Map"));
            }
            ArrayLayout::List { items, .. } => self.push_lists(view, items, selection)?,
            ArrayLayout::Struct(_) if has_sparse_vectors(view, selection) => {
                self.columns.push(read_sparse_vectors(view, selection)?);
            }
            // The only child of a dense vector is its List of values.
            ArrayLayout::Struct(_) => {
                view.children().iter().try_for_each(|child| self.push_array(child, selection))?;
            }
            ArrayLayout::Unsupported(dtype_name) => {
                return Err(build_dtype_error(view, dtype_name));
            }
        }
        Ok(())
    }

    /// Returns the union of the null mask of `selection` and the nulls of `view`, or `None` if
    /// `view` adds no null to a scored row.
    fn merge_null_mask(
        &self,
        view: &ArrayView,
        selection: ValueSelection,
    ) -> Result<Option<Vec<bool>>> {
        if !self.mode.allows_nulls() || view.validity.is_none() {
            return Ok(None);
        }
        let mut null_mask = selection.ranges.gather(|i| view.is_null(i))?;
        let has_scored_null = (null_mask.iter().enumerate())
            .any(|(offset, &is_null)| is_null && selection.is_scored(offset));
        if !has_scored_null {
            return Ok(None);
        }
        for (is_null, is_parent_null) in null_mask.iter_mut().zip(selection.null_mask) {
            *is_null |= is_parent_null;
        }
        Ok(Some(null_mask))
    }

    /// Appends `item_ranges` of `items`, which select `list_length` items for each of `parents`.
    fn push_items(
        &mut self,
        items: &'a ArrayView<'a>,
        item_ranges: &ValueRanges,
        parents: ValueSelection,
        list_length: usize,
    ) -> Result<()> {
        runtime::check_allocation(parents.null_mask.len() * list_length)?;
        let null_mask: Vec<bool> = (parents.null_mask.iter())
            .flat_map(|&is_null| std::iter::repeat_n(is_null, list_length))
            .collect();
        let selection = ValueSelection {
            ranges: item_ranges,
            values_per_row: parents.values_per_row * list_length,
            null_mask: &null_mask,
            is_excluded: parents.is_excluded,
        };
        self.push_array(items, selection)
    }

    /// Appends the `items` of `lists`. The scored Lists must have equal lengths. A List of another
    /// length that is not scored is replaced with the first scored one.
    fn push_lists(
        &mut self,
        lists: &ArrayView,
        items: &'a ArrayView<'a>,
        selection: ValueSelection,
    ) -> Result<()> {
        let get_length = |i| lists.get_child_range(i).len();
        let Some((first_index, length)) = selection.find_common_length(lists, get_length)? else {
            self.push_placeholder(items, selection);
            return Ok(());
        };
        let fallback_start = lists.get_child_range(first_index).start;
        let starts = (selection.ranges.iter_indices())
            .map(|i| lists.get_child_range(i))
            .map(|range| if range.len() == length { range.start } else { fallback_start })
            .collect();
        self.push_items(items, &ValueRanges { starts, range_length: length }, selection, length)
    }

    /// Appends a constant column for a `view` that has no value in any scored row.
    fn push_placeholder(&mut self, view: &'a ArrayView, selection: ValueSelection) {
        let row_count = selection.is_excluded.len();
        let storage = match self.mode.allows_nulls() {
            true => Storage::Nullable(vec![f64::NAN; row_count]),
            false => Storage::F32(vec![0.0; row_count].into()),
        };
        self.columns.push(FeatureColumn { name: &view.name, width: 1, storage });
    }

    /// Reads the `selection` of `scalars` as numbers if possible, and otherwise as category codes.
    fn read_scalars(
        &self,
        view: &ArrayView<'a>,
        scalars: &ScalarView<'a>,
        selection: ValueSelection,
    ) -> Result<Storage<'a>> {
        let ValueSelection { ranges, null_mask, .. } = selection;
        let is_equality_only = self.mode == ReadMode::EqualityOnly;
        match &scalars.numbers {
            Some(numbers) if !null_mask.is_empty() => {
                return selection.mark_nulls(view, numbers.gather(ranges)?);
            }
            Some(NumericValues::F32(values)) => {
                return Ok(Storage::F32(ranges.select_values(values)?));
            }
            Some(NumericValues::F64(values)) => {
                return Ok(Storage::F64(ranges.select_values(values)?));
            }
            Some(numbers) => {
                let values = numbers.gather(ranges)?;
                let is_inexact = |value: &f64| value.abs() > scalars.max_exact_magnitude;
                if !(is_equality_only && values.iter().any(is_inexact)) {
                    return Ok(Storage::F64(values.into()));
                }
            }
            None if is_equality_only || scalars.texts.is_some() => {}
            None => return Err(build_dtype_error(view, &scalars.dtype_name)),
        }
        let encoding = view.encode(ranges.to_bounding_range());
        let mut codes =
            ranges.collect_chunks(|offset, chunk| encoding.write_codes(ranges, offset, chunk))?;
        let entries = codes.iter_mut().zip(null_mask);
        entries.filter(|(_, is_null)| **is_null).for_each(|(code, _)| *code = MISSING);
        Ok(Storage::Categories(codes))
    }
}

fn build_dtype_error(view: &ArrayView, dtype_name: &str) -> InputError {
    format!(
        "feature column '{}' has dtype {dtype_name}, for which no distance is defined; \
         convert it to a numeric dtype or exclude it from features",
        view.name
    )
    .into()
}
