//! A histogram of a scalar column by group, which tells where the order of the values matters.

use super::grouping::Grouping;
use crate::data::{RowIndex, sample_evenly};
use crate::runtime;

/// With more bins, the counts would not stay in the cache.
const MAX_BIN_COUNT: usize = 4096;

/// The minimum mean number of values for each bin and group.
const VALUES_PER_COUNT: usize = 8;

/// The bins span the range of a sample of this many values, without its two extremes.
const SAMPLE_SIZE: usize = 256;

/// Bins of equal width, of which the first and the last are unbounded. They only affect the speed,
/// so they may depend on the row order.
pub(super) struct Histogram {
    /// The bin of each value.
    pub bin_indices: Vec<u16>,
    /// One of the values in each bin that is not empty.
    pub representatives: Vec<f64>,
    /// The number of values in each bin and group, with one row for each bin.
    counts: Vec<u32>,
    group_count: usize,
}

/// The numbers of values that precede one bin, and that are in it.
#[derive(Clone, Copy)]
struct BinCounts {
    before: i64,
    within: i64,
}

impl BinCounts {
    /// Returns whether the bin holds the value at `rank`.
    fn contains(self, rank: i64) -> bool {
        (self.before..self.before + self.within).contains(&rank)
    }
}

impl Histogram {
    /// Counts `get_value(row)` for each of `rows`.
    pub fn new(
        rows: &[RowIndex],
        grouping: &Grouping,
        get_value: impl Fn(RowIndex) -> f64,
    ) -> Self {
        let group_count = grouping.class_rows.len() + 1;
        let values_per_bin = group_count * runtime::scale_task_size(VALUES_PER_COUNT);
        let bin_count = (rows.len() / values_per_bin).clamp(1, MAX_BIN_COUNT);
        let sample = sample_evenly(rows.len(), SAMPLE_SIZE).into_iter();
        let mut sample: Vec<f64> = sample.map(|i| get_value(rows[i as usize])).collect();
        sample.sort_unstable_by(f64::total_cmp);
        let (low, high) =
            if let [_, low, .., high, _] = sample[..] { (low, high) } else { (0.0, 0.0) };
        let scale = bin_count as f64 / (high - low).abs();
        let mut counts = vec![0; bin_count * group_count];
        let mut representatives = vec![0.0; bin_count];
        let mut bin_indices = vec![0; rows.len()];
        let groups = &grouping.groups[..];
        for (bin_index, &row) in bin_indices.iter_mut().zip(rows) {
            let value = get_value(row);
            // The cast saturates, and maps the NaN of 0 × ∞ to 0, so the bins are monotonic.
            *bin_index = (((value - low) * scale) as u16).min(bin_count as u16 - 1);
            counts[*bin_index as usize * group_count + groups[row as usize] as usize] += 1;
            representatives[*bin_index as usize] = value;
        }
        Self { bin_indices, representatives, counts, group_count }
    }

    /// Iterates over the bins. Each item has one count for each group.
    pub fn iter_bins(&self) -> impl Iterator<Item = &[u32]> {
        self.counts.chunks(self.group_count)
    }

    /// Returns, for each bin, whether it may hold one of `ranks`, a median inside or outside a
    /// group, or an extremum of the difference between those two sides' distribution functions.
    pub fn flag_critical_bins(&self, ranks: [usize; 2]) -> Vec<bool> {
        let totals = accumulate(self.iter_bins().map(|counts| counts.iter().sum()));
        let total_count = self.bin_indices.len() as i64;
        let holds_rank = |bin: &BinCounts| ranks.iter().any(|&rank| bin.contains(rank as i64));
        let mut is_critical: Vec<bool> = totals.iter().map(holds_rank).collect();
        for group in 0..self.group_count {
            let insides = accumulate(self.iter_bins().map(|counts| counts[group]));
            let inside_count: i64 = insides.iter().map(|bin| bin.within).sum();
            let outside_count = total_count - inside_count;
            let iter_sides = || {
                insides.iter().zip(&totals).map(|(&inside, total)| {
                    let (before, within) =
                        (total.before - inside.before, total.within - inside.within);
                    let difference = inside.before * outside_count - before * inside_count;
                    (inside, BinCounts { before, within }, difference)
                })
            };
            let (min_difference, max_difference) = iter_sides()
                .fold((0, 0), |(low, high), (.., difference)| {
                    (difference.min(low), difference.max(high))
                });
            let holds_median = |bin: BinCounts, count: i64| {
                bin.contains((count - 1) / 2) || bin.contains(count / 2)
            };
            for ((inside, outside, difference), is_critical) in iter_sides().zip(&mut is_critical) {
                *is_critical |= holds_median(inside, inside_count)
                    || holds_median(outside, outside_count)
                    || difference + inside.within * outside_count > max_difference
                    || difference - outside.within * inside_count < min_difference;
            }
        }
        is_critical
    }
}

fn accumulate(counts: impl Iterator<Item = u32>) -> Vec<BinCounts> {
    let bins = counts.map(i64::from).scan(0, |end, within| {
        *end += within;
        Some(BinCounts { before: *end - within, within })
    });
    bins.collect()
}
