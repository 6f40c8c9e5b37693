//! Conversion of Spark's sparse vectors to CSR. SciPy's sparse rows are passed in the same format.
//!
//! A vector is a Struct of `type`, `size`, `indices` and `values`. It is dense if `size` is null,
//! and one column may hold both dense and sparse vectors.

use super::array_view::{ArrayLayout, ArrayView};
use super::csr_matrix::CsrMatrix;
use super::error::Result;
use super::feature_matrix::{FeatureColumn, Storage};
use super::selection::ValueSelection;
use super::value_ranges::ValueRanges;
use crate::runtime;

/// One field of a range of vectors, converted to `f64`.
struct VectorField<'a> {
    view: &'a ArrayView<'a>,
    /// The items of `view` if it is a List, and otherwise `view` itself.
    items: &'a ArrayView<'a>,
    /// The index in `items` of the first of `numbers`.
    start: usize,
    numbers: Vec<f64>,
}

impl<'a> VectorField<'a> {
    fn new(view: &'a ArrayView<'a>, ranges: &ValueRanges) -> Result<Self> {
        let items = view.children().first().unwrap_or(view);
        let item_range = view.to_child_range(ranges.to_bounding_range());
        let start = item_range.start;
        let numbers = match items.as_scalars().and_then(|scalars| scalars.numbers.as_ref()) {
            _ if matches!(items.layout, ArrayLayout::Null) => Vec::new(),
            Some(numbers) => numbers.gather(&item_range.into())?,
            None => {
                let name = &view.name;
                return Err(format!("field '{name}' of a sparse vector must be numeric").into());
            }
        };
        Ok(Self { view, items, start, numbers })
    }

    /// Returns the numbers of the vector at `value_index`, which are none if the field is null.
    fn get_numbers(&self, value_index: usize) -> &[f64] {
        if self.view.is_null(value_index) || self.numbers.is_empty() {
            return &[];
        }
        let range = self.view.get_child_range(value_index);
        &self.numbers[range.start - self.start..range.end - self.start]
    }
}

/// Returns whether a scored value in the `selection` of `view` is a sparse vector.
pub fn has_sparse_vectors(view: &ArrayView, selection: ValueSelection) -> bool {
    let Some([_, sizes, ..]) = view.as_vector() else { return false };
    (selection.ranges.iter_indices().enumerate())
        .any(|(offset, value_index)| !sizes.is_null(value_index) && selection.is_scored(offset))
}

/// Reads a `selection` of `view` for which [`has_sparse_vectors`] holds.
///
/// The result is sparse, unless a scored row contains a null.
pub fn read_sparse_vectors<'a>(
    view: &'a ArrayView<'a>,
    selection: ValueSelection,
) -> Result<FeatureColumn<'a>> {
    let ValueSelection { ranges, values_per_row: vectors_per_row, .. } = selection;
    let [_, size_view, index_view, value_view] = view.as_vector().expect("`view` holds vectors");
    let size_field = VectorField::new(size_view, ranges)?;
    let index_field = VectorField::new(index_view, ranges)?;
    let value_field = VectorField::new(value_view, ranges)?;

    let get_size = |i| {
        let stored_count = value_field.get_numbers(i).len();
        size_field.get_numbers(i).first().map_or(stored_count, |&size| size as usize)
    };
    let (_, size) = selection.find_common_length(view, get_size)?.expect("a vector is scored");
    let width = size.saturating_mul(vectors_per_row);
    if u32::try_from(width).is_err() {
        return Err(format!(
            "feature column '{}' has {width} features, and the limit is {}",
            view.name,
            u32::MAX
        )
        .into());
    }

    let entry_bytes = size_of::<f64>() + size_of::<u32>();
    runtime::check_allocation(value_field.numbers.len() * 2 * entry_bytes)?;
    let mut matrix = CsrMatrix::new();
    // The offsets in the dense matrix of the nulls inside the vectors.
    let mut null_offsets = Vec::new();
    for (offset, value_index) in ranges.iter_indices().enumerate() {
        if selection.is_scored(offset) {
            let is_dense = size_view.is_null(value_index);
            let indices = index_field.get_numbers(value_index);
            let values = value_field.get_numbers(value_index);
            let has_valid_indices = indices.len() == values.len()
                && indices.is_sorted_by(|a, b| a < b)
                && indices.iter().all(|index| (0.0..size as f64).contains(index));
            if !is_dense && !has_valid_indices {
                return Err(format!(
                    "the sparse vector in row {} of feature column '{}' needs one index for each \
                     value, strictly ascending and below its size of {size}",
                    offset / vectors_per_row,
                    view.name
                )
                .into());
            }
            let item_range = value_view.get_child_range(value_index);
            for ((i, &value), item_index) in values.iter().enumerate().zip(item_range) {
                let feature_index = if is_dense { i } else { indices[i] as usize };
                if value_field.items.is_null(item_index) {
                    null_offsets.push(offset * size + feature_index);
                } else if value != 0.0 {
                    let column_index = offset % vectors_per_row * size + feature_index;
                    matrix.push_entry(column_index as u32, value);
                }
            }
        }
        if (offset + 1) % vectors_per_row == 0 {
            matrix.finish_row();
        }
    }

    let storage = if selection.null_mask.is_empty() && null_offsets.is_empty() {
        Storage::Sparse(matrix)
    } else {
        let dense = matrix.to_dense(width)?;
        let is_vector_null = |i: usize| selection.null_mask.get(i / size) == Some(&true);
        let mut null_mask = ValueRanges::from(0..dense.len()).gather(is_vector_null)?;
        null_offsets.into_iter().for_each(|i| null_mask[i] = true);
        ValueSelection { values_per_row: width, null_mask: &null_mask, ..selection }
            .mark_nulls(value_view, dense)?
    };
    Ok(FeatureColumn { name: &value_view.name, width, storage })
}
