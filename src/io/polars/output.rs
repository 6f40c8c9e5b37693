//! Builders of the output Series.

use polars_arrow::array::{ListArray, NullArray};
use polars_arrow::offset::Offsets;
use polars_core::prelude::{
    ArrowDataType, BooleanChunked, Float64Chunked, IntoSeries, ListChunked, Series, StringChunked,
    StructChunked, UInt32Chunked,
};

use crate::io::reader::Result;
use crate::runtime;

/// A string view takes 16 bytes, and so can an 8-byte value in a buffer that grows by doubling.
const MAX_BYTES_PER_VALUE: usize = 16;

/// Checks that `field_count` columns of `row_count` rows can be allocated.
pub fn check_output_allocation(row_count: usize, field_count: usize) -> Result<()> {
    Ok(runtime::check_allocation(row_count * field_count * MAX_BYTES_PER_VALUE)?)
}

/// Returns the total number of rows in `groups`.
pub fn count_rows<T>(groups: &[Vec<T>]) -> usize {
    groups.iter().map(Vec::len).sum()
}

pub fn collect_f64(name: &str, values: impl Iterator<Item = Option<f64>>) -> Series {
    values.collect::<Float64Chunked>().with_name(name.into()).into_series()
}

pub fn collect_u32(name: &str, values: impl Iterator<Item = Option<u32>>) -> Series {
    values.collect::<UInt32Chunked>().with_name(name.into()).into_series()
}

pub fn collect_bool(name: &str, values: impl Iterator<Item = Option<bool>>) -> Series {
    values.collect::<BooleanChunked>().with_name(name.into()).into_series()
}

pub fn collect_str<'s>(name: &str, values: impl Iterator<Item = Option<&'s str>>) -> Series {
    values.collect::<StringChunked>().with_name(name.into()).into_series()
}

/// Returns a Struct of `fields`, which must have equal lengths.
pub fn build_struct(fields: &[Series]) -> Result<StructChunked> {
    Ok(StructChunked::from_series("".into(), fields[0].len(), fields.iter())?)
}

/// Returns a Struct of `fields` that is null in the rows where `is_valid` is false.
pub fn build_nullable_struct(
    fields: &[Series],
    is_valid: impl Iterator<Item = bool> + Clone,
) -> Result<StructChunked> {
    let validity = is_valid.clone().any(|is_valid| !is_valid).then(|| is_valid.collect());
    Ok(build_struct(fields)?.with_outer_validity(validity))
}

/// Splits `values` into consecutive Lists of the given `lengths`.
pub fn split_into_lists(lengths: impl Iterator<Item = usize>, values: &Series) -> Result<Series> {
    // The values are attached afterward, since an Arrow dtype would lose a label's logical dtype.
    let null_lists = ListArray::new(
        ListArray::<i64>::default_datatype(ArrowDataType::Null),
        Offsets::<i64>::try_from_lengths(lengths)?.into(),
        NullArray::new(ArrowDataType::Null, values.len()).boxed(),
        None,
    );
    Ok(ListChunked::with_chunk("".into(), null_lists).with_inner_values(values).into_series())
}

/// Splits `values`, which hold the concatenated rows of `groups`, into one List for each group.
pub fn split_by_group<T>(groups: &[Vec<T>], values: impl IntoSeries) -> Result<Series> {
    split_into_lists(groups.iter().map(Vec::len), &values.into_series())
}
