//! A selection of an array's values, as ranges of equal length.

use std::borrow::Cow;
use std::ops::Range;

use super::error::Result;
use crate::runtime::{self, parallel};

/// The number of values in a parallel task. Fewer would not repay the cost of scheduling it.
pub const CHUNK_SIZE: usize = 1 << 15;

/// The value indices `start..start + range_length` for each of `starts`, in order.
///
/// Most selections are a single range. An *offset* counts the selected values from 0.
#[derive(Clone)]
pub struct ValueRanges {
    pub starts: Vec<usize>,
    pub range_length: usize,
}

impl ValueRanges {
    pub fn value_count(&self) -> usize {
        self.starts.len() * self.range_length
    }

    pub fn iter_indices(&self) -> impl Iterator<Item = usize> {
        self.starts.iter().flat_map(|&start| start..start + self.range_length)
    }

    /// Returns the selection as one range, if each range starts where the previous one ends.
    pub fn to_contiguous_range(&self) -> Option<Range<usize>> {
        let start = self.starts.first().copied().unwrap_or(0);
        let is_contiguous =
            self.starts.windows(2).all(|pair| pair[0] + self.range_length == pair[1]);
        is_contiguous.then(|| start..start + self.value_count())
    }

    /// Returns the shortest range that contains every selected index.
    pub fn to_bounding_range(&self) -> Range<usize> {
        let bounds = self.starts.iter().min().zip(self.starts.iter().max());
        bounds.map_or_default(|(&min_start, max_start)| min_start..max_start + self.range_length)
    }

    /// Returns `get_value(value_index)` for each selected index, in order.
    pub fn gather<T>(&self, get_value: impl Fn(usize) -> T + Send + Sync) -> Result<Vec<T>>
    where
        T: Clone + Default + Send,
    {
        self.collect_chunks(|offset, chunk| {
            self.fill_chunk(offset, chunk, |start, output| {
                output.iter_mut().zip(start..).for_each(|(value, i)| *value = get_value(i));
            });
        })
    }

    /// Returns one element for each selected value. `write_chunk(offset, chunk)` fills the chunks
    /// of the result in parallel.
    pub fn collect_chunks<T: Clone + Default + Send>(
        &self,
        write_chunk: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Vec<T>> {
        runtime::check_allocation(self.value_count() * size_of::<T>())?;
        let mut values = vec![T::default(); self.value_count()];
        parallel::for_each(values.chunks_mut(CHUNK_SIZE).enumerate(), |(chunk_index, chunk)| {
            write_chunk(chunk_index * CHUNK_SIZE, chunk);
        });
        Ok(values)
    }

    /// Fills `chunk`, which corresponds to the selected values from `offset` on, by calling
    /// `write_range(first_value_index, output)` for each contiguous part of it.
    pub fn fill_chunk<T>(
        &self,
        mut offset: usize,
        mut chunk: &mut [T],
        write_range: impl Fn(usize, &mut [T]),
    ) {
        while !chunk.is_empty() {
            let range_index = offset / self.range_length;
            let offset_in_range = offset % self.range_length;
            let output_length = chunk.len().min(self.range_length - offset_in_range);
            let (output, remainder) = chunk.split_at_mut(output_length);
            write_range(self.starts[range_index] + offset_in_range, output);
            offset += output_length;
            chunk = remainder;
        }
    }

    /// Returns the selected `values`, which are copied only if they are not contiguous.
    pub fn select_values<'a, T>(&self, values: &'a [T]) -> Result<Cow<'a, [T]>>
    where
        T: Copy + Default + Send + Sync,
    {
        Ok(match self.to_contiguous_range() {
            Some(range) => values[range].into(),
            None => self.gather(|i| values[i])?.into(),
        })
    }
}

impl From<Range<usize>> for ValueRanges {
    fn from(range: Range<usize>) -> Self {
        Self { starts: vec![range.start], range_length: range.len() }
    }
}
