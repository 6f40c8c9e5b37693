//! The values of one scalar column in ascending order, with the ranks of each class's rows.
//!
//! Most of a large numeric column is never sorted. The values in a histogram bin that affects no
//! statistic are all replaced by one of them, and are stored as one run for each group.

use std::ops::Range;

use super::grouping::Grouping;
use super::histogram::Histogram;
use crate::data::{Cell, Column, RowIndex, Values, with_cells};
use crate::error::Result;
use crate::runtime::{self, sort};

/// The central range omits `1 / TAIL_DIVISOR` of the values at each end.
const TAIL_DIVISOR: usize = 20;

/// Some equal values of one group.
#[derive(Clone, Copy)]
pub(super) struct Run {
    /// An integer that sorts as the value does.
    key: i64,
    pub group: u32,
    pub length: u32,
}

/// The non-null values of a column. A value's *rank* is its index in ascending order, with ties in
/// any order.
pub(super) struct SortedColumn {
    runs: Vec<Run>,
    /// The first rank of each run, followed by the number of values.
    run_starts: Vec<u32>,
    /// For each group, the ascending ranks of its values.
    pub group_ranks: Vec<Vec<u32>>,
}

impl SortedColumn {
    /// Sorts the finite values that `column`, of width 1, has in `rows`.
    pub fn new(column: &Column, rows: &[RowIndex], grouping: &Grouping) -> Result<Self> {
        runtime::check_allocation(3 * rows.len() * size_of::<Run>())?;
        let is_categorical = matches!(column.values, Values::Categories(_));
        let mut runs = with_cells!(
            column,
            cells => collect_runs(rows, grouping, is_categorical, move |row| cells[row as usize].to_f64()),
            _ => collect_runs(rows, grouping, is_categorical, |row| column.get_value(row, 0))
        );
        sort::by_key(&mut runs, |run| run.key);
        let class_ranks = grouping.class_rows.iter().map(|rows| Vec::with_capacity(rows.len()));
        let mut group_ranks: Vec<Vec<u32>> = class_ranks.chain([Vec::new()]).collect();
        let mut run_starts = Vec::with_capacity(runs.len() + 1);
        let mut start = 0;
        for run in &runs {
            run_starts.push(start);
            group_ranks[run.group as usize].extend(start..start + run.length);
            start += run.length;
        }
        run_starts.push(start);
        Ok(Self { runs, run_starts, group_ranks })
    }

    pub fn len(&self) -> usize {
        self.run_starts[self.runs.len()] as usize
    }

    pub fn get_value(&self, rank: usize) -> f64 {
        let run_index = self.run_starts.partition_point(|&start| start as usize <= rank) - 1;
        f64::from_bits(flip_negative(self.runs[run_index].key) as u64)
    }

    /// Returns the range of the values without their tails, or 0 if there are none.
    pub fn compute_central_range(&self) -> f64 {
        let [low, high] = find_central_ranks(self.len());
        if self.len() == 0 { 0.0 } else { self.get_value(high) - self.get_value(low) }
    }

    /// Iterates over the distinct values in ascending order, with the ranks and the runs of each.
    pub fn iter_ties(&self) -> impl Iterator<Item = (Range<usize>, &[Run])> {
        self.runs.chunk_by(|a, b| a.key == b.key).scan(0, |end, runs| {
            *end += runs.len();
            Some((self.to_ranks(*end - runs.len()..*end), runs))
        })
    }

    /// Returns the ranks of the values that equal `value`.
    pub fn find_ties(&self, value: f64) -> Range<usize> {
        let key = to_key(value);
        let start = self.runs.partition_point(|run| run.key < key);
        self.to_ranks(start..self.runs.partition_point(|run| run.key <= key))
    }

    fn to_ranks(&self, run_range: Range<usize>) -> Range<usize> {
        self.run_starts[run_range.start] as usize..self.run_starts[run_range.end] as usize
    }
}

/// Returns the runs of `get_value(row)` for `rows`, in any order.
fn collect_runs(
    rows: &[RowIndex],
    grouping: &Grouping,
    is_categorical: bool,
    get_value: impl Fn(RowIndex) -> f64,
) -> Vec<Run> {
    let build_run = |&row: &RowIndex| Run {
        key: to_key(get_value(row)),
        group: grouping.get_group(row) as u32,
        length: 1,
    };
    if is_categorical {
        return rows.iter().map(build_run).collect();
    }
    let histogram = Histogram::new(rows, grouping, &get_value);
    let is_critical = histogram.flag_critical_bins(find_central_ranks(rows.len()));
    // Writing every row and advancing conditionally avoids an unpredictable branch.
    let mut critical_rows = vec![0; rows.len()];
    let mut critical_count = 0;
    for (&row, &bin_index) in rows.iter().zip(&histogram.bin_indices) {
        critical_rows[critical_count] = row;
        critical_count += usize::from(is_critical[bin_index as usize]);
    }
    let mut runs: Vec<Run> = critical_rows[..critical_count].iter().map(build_run).collect();
    for (bin_index, counts) in histogram.iter_bins().enumerate().filter(|&(i, _)| !is_critical[i]) {
        let key = to_key(histogram.representatives[bin_index]);
        let group_counts = (0..).zip(counts).filter(|&(_, &length)| length > 0);
        runs.extend(group_counts.map(|(group, &length)| Run { key, group, length }));
    }
    runs
}

fn find_central_ranks(value_count: usize) -> [usize; 2] {
    let tail_count = value_count / TAIL_DIVISOR;
    [tail_count, value_count.saturating_sub(tail_count + 1)]
}

#[inline]
fn to_key(value: f64) -> i64 {
    flip_negative((value + 0.0).to_bits() as i64)
}

/// Maps the bits of a float to an integer of the same order. It is its own inverse.
#[inline]
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
