//! An imploded input: a flat array of values, with the offsets of its groups.

use std::ops::Range;

use polars_core::prelude::{DataType, ListChunked, Series};

use super::adapter::view_array;
use crate::io::reader::{ArrayView, Result, ValueRanges};

pub struct GroupedColumn {
    pub name: String,
    lists: ListChunked,
    /// Whether each group has a single value, which is broadcast to all its rows like a literal.
    is_scalar: bool,
}

impl GroupedColumn {
    pub fn new(name: &str, imploded: &Series) -> Result<Self> {
        let lists = imploded.list()?.rechunk().into_owned();
        let is_scalar = lists.downcast_as_array().offsets().lengths().all(|length| length == 1);
        Ok(Self { name: name.to_owned(), lists, is_scalar })
    }

    pub fn group_count(&self) -> usize {
        self.lists.len()
    }

    pub fn dtype(&self) -> &DataType {
        self.lists.inner_dtype()
    }

    /// Returns the values of all groups in their logical dtype, under the name of this column.
    pub fn to_series(&self) -> Series {
        self.lists.get_inner().with_name(self.name.as_str().into())
    }

    pub fn to_view(&self) -> GroupedView<'_> {
        let lists = self.lists.downcast_as_array();
        GroupedView {
            column: self,
            values: view_array(&self.name, self.dtype(), lists.values().as_ref()),
            offsets: lists.offsets().as_slice(),
        }
    }
}

/// A [`GroupedColumn`] whose values and offsets can be read without calling into Polars.
pub struct GroupedView<'a> {
    pub column: &'a GroupedColumn,
    pub values: ArrayView<'a>,
    offsets: &'a [i64],
}

impl GroupedView<'_> {
    pub fn name(&self) -> &str {
        &self.column.name
    }

    /// Returns the range of the values of all groups. A sliced input has other values around it.
    pub fn value_range(&self) -> Range<usize> {
        self.offsets[0] as usize..self.offsets[self.offsets.len() - 1] as usize
    }

    /// Returns the number of rows in a group, or `None` if this input is broadcast.
    pub fn count_rows(&self, group_index: usize) -> Option<usize> {
        (!self.column.is_scalar).then(|| self.get_group_range(group_index).len())
    }

    /// Selects one value for each of the `row_count` rows of a group.
    pub fn select_group(&self, group_index: usize, row_count: usize) -> ValueRanges {
        let start = self.get_group_range(group_index).start;
        if self.column.is_scalar {
            ValueRanges { starts: vec![start; row_count], range_length: 1 }
        } else {
            ValueRanges { starts: vec![start], range_length: row_count }
        }
    }

    /// Converts `value_index` to a row within its group.
    pub fn to_row(&self, value_index: usize) -> usize {
        let next_group = self.offsets.partition_point(|&offset| offset as usize <= value_index);
        value_index - self.offsets[next_group - 1] as usize
    }

    pub fn iter_group_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.array_windows().map(|&[start, end]| start as usize..end as usize)
    }

    fn get_group_range(&self, group_index: usize) -> Range<usize> {
        // A literal is imploded to one List, whatever the number of groups.
        let i = group_index.min(self.offsets.len() - 2);
        self.offsets[i] as usize..self.offsets[i + 1] as usize
    }
}
