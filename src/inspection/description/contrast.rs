//! The contrast between a class and the other rows in one scalar column.
//!
//! Every effect size is a difference between two fractions of rows, so those of numbers, categories
//! and nulls are comparable, and none depends on a column's units.

use std::cmp::Reverse;

use super::sorted_column::SortedColumn;

/// How one column differs between a class and all other rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Contrast {
    /// The largest difference between the fractions of the two sides' values that lie in one
    /// interval (Kuiper's statistic) or category. With nulls, that is multiplied by the smaller
    /// non-null fraction, and the difference between the null fractions is added. It is in 0..=1.
    pub effect_size: f64,
    /// The column within the class.
    pub inside: Summary,
    /// The column in the other rows.
    pub outside: Summary,
}

/// A summary of a column on one side of a [`Contrast`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Summary {
    /// The median of a numeric column.
    Median(f64),
    /// A category code, or a median that both sides have, and its fraction of the side's non-null
    /// values.
    Frequency(f64, f64),
    /// The fraction of the rows that are null, if nulls are the larger part of the effect size.
    Nulls(f64),
}

/// The contrast of a class's non-null values, and the typical one among them.
pub(super) struct ValueContrast {
    /// The median or the most frequent category.
    pub center: f64,
    /// `None` if the class has every value of the column.
    pub contrast: Option<Contrast>,
}

impl Contrast {
    /// Combines the `contrast` of the non-null values with the fractions of the two sides' rows
    /// that are null. Returns `None` if the effect size is 0.
    pub(super) fn add_nulls(contrast: Option<Self>, [inside, outside]: [f64; 2]) -> Option<Self> {
        let null_effect = (inside - outside).abs();
        let value_effect =
            contrast.map_or(0.0, |contrast| contrast.effect_size * (1.0 - inside.max(outside)));
        let effect_size = (null_effect + value_effect).min(1.0);
        match contrast {
            Some(contrast) if value_effect > null_effect => Some(Self { effect_size, ..contrast }),
            _ => (effect_size > 0.0).then_some(Self {
                effect_size,
                inside: Summary::Nulls(inside),
                outside: Summary::Nulls(outside),
            }),
        }
    }
}

/// Returns the contrast of each group in a numeric `column`, or `None` if it has no value.
pub(super) fn contrast_numbers(column: &SortedColumn) -> Vec<Option<ValueContrast>> {
    let contrast_group = |(ranks, effect_size): (&Vec<u32>, f64)| {
        let counts = [ranks.len(), column.len() - ranks.len()];
        let center = find_median(counts[0], |i| column.get_value(ranks[i] as usize))?;
        let outside_median = find_median(counts[1], |i| column.get_value(find_gap(ranks, i)));
        let contrast = outside_median.map(|outside_median| {
            let ties = column.find_ties(center);
            let [inside, outside] = if outside_median == center && !ties.is_empty() {
                let count_below = |end| ranks.partition_point(|&rank| (rank as usize) < end);
                let inside_count = count_below(ties.end) - count_below(ties.start);
                Frequency::new(center, inside_count, ties.len()).summarize(counts)
            } else {
                [center, outside_median].map(Summary::Median)
            };
            Contrast { effect_size, inside, outside }
        });
        Some(ValueContrast { center, contrast })
    };
    column.group_ranks.iter().zip(compute_kuiper_statistics(column)).map(contrast_group).collect()
}

/// Returns, for each group, the range of the difference between its empirical distribution function
/// and that of the other groups. That difference has a local minimum just before each of the
/// group's values, and a maximum just after, so one pass serves all groups.
fn compute_kuiper_statistics(column: &SortedColumn) -> Vec<f64> {
    /// The differences are in units of 1 / (`size` × the number of other values).
    struct Walk {
        size: i64,
        visited_count: i64,
        min_difference: i64,
        max_difference: i64,
    }
    let start_walk = |ranks: &Vec<u32>| Walk {
        size: ranks.len() as i64,
        visited_count: 0,
        min_difference: 0,
        max_difference: 0,
    };
    let mut walks: Vec<Walk> = column.group_ranks.iter().map(start_walk).collect();
    let total_count = column.len() as i64;
    for (ties, runs) in column.iter_ties() {
        for run in runs {
            let walk = &mut walks[run.group as usize];
            let before = walk.visited_count * total_count - ties.start as i64 * walk.size;
            walk.visited_count += i64::from(run.length);
            let after = walk.visited_count * total_count - ties.end as i64 * walk.size;
            walk.min_difference = walk.min_difference.min(before);
            walk.max_difference = walk.max_difference.max(after);
        }
    }
    let to_statistic = |walk: Walk| {
        let pair_count = (walk.size * (total_count - walk.size)).max(1);
        (walk.max_difference - walk.min_difference) as f64 / pair_count as f64
    };
    walks.into_iter().map(to_statistic).collect()
}

/// Returns the median of `count` ascending values, or `None` if there are none.
fn find_median(count: usize, get_value: impl Fn(usize) -> f64) -> Option<f64> {
    Some(f64::midpoint(get_value(count.checked_sub(1)? / 2), get_value(count / 2)))
}

/// Returns the `n`-th rank, counting from 0, that is not in the ascending `ranks`.
fn find_gap(ranks: &[u32], n: usize) -> usize {
    // `ranks[i] - i` other ranks precede `ranks[i]`.
    let (mut low, mut high) = (0, ranks.len());
    while low < high {
        let middle = usize::midpoint(low, high);
        if ranks[middle] as usize - middle <= n {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    n + low
}

/// The numbers of rows inside and outside a class that have one value.
#[derive(Clone, Copy)]
struct Frequency {
    value: f64,
    counts: [usize; 2],
}

impl Frequency {
    fn new(value: f64, inside_count: usize, total_count: usize) -> Self {
        Self { value, counts: [inside_count, total_count - inside_count] }
    }

    /// Returns a summary for each side, given the sides' `value_counts`.
    fn summarize(self, value_counts: [usize; 2]) -> [Summary; 2] {
        [0, 1].map(|side| {
            Summary::Frequency(self.value, self.counts[side] as f64 / value_counts[side] as f64)
        })
    }
}

/// Returns the contrast of each group in a categorical `column`, or `None` if it has no value.
///
/// Each side is summarized by its most frequent category. If that is the same on both sides, the
/// category whose frequencies differ most is used. The lower code wins a tie.
pub(super) fn contrast_categories(column: &SortedColumn) -> Vec<Option<ValueContrast>> {
    let mut categories_by_size: Vec<_> = column.iter_ties().map(|(ties, _)| ties).collect();
    categories_by_size.sort_by_key(|ties| Reverse(ties.len()));
    let contrast_group = |ranks: &Vec<u32>| {
        let counts = [ranks.len(), column.len() - ranks.len()];
        let mut frequencies = Vec::new();
        let mut remaining_ranks = &ranks[..];
        while let Some(&first_rank) = remaining_ranks.first() {
            let code = column.get_value(first_rank as usize);
            let ties = column.find_ties(code);
            let inside_count = remaining_ranks.partition_point(|&rank| (rank as usize) < ties.end);
            frequencies.push(Frequency::new(code, inside_count, ties.len()));
            remaining_ranks = &remaining_ranks[inside_count..];
        }
        // Of the categories that the group lacks, only the largest can be selected.
        let largest_absent = categories_by_size.iter().find_map(|ties| {
            let code = column.get_value(ties.start);
            let offset =
                frequencies.binary_search_by(|other| other.value.total_cmp(&code)).err()?;
            Some((offset, Frequency::new(code, 0, ties.len())))
        });
        if let Some((offset, frequency)) = largest_absent {
            frequencies.insert(offset, frequency);
        }
        let find_largest = |get_key: &dyn Fn([usize; 2]) -> usize| {
            frequencies.iter().copied().min_by_key(|frequency| Reverse(get_key(frequency.counts)))
        };
        let compute_difference = |[a, b]: [usize; 2]| (a * counts[1]).abs_diff(b * counts[0]);
        let inside_mode = find_largest(&|[a, _]| a).filter(|_| counts[0] > 0)?;
        let outside_mode = find_largest(&|[_, b]| b)?;
        let most_different = find_largest(&compute_difference)?;
        let contrast = (counts[1] > 0).then(|| {
            let [inside, outside] = match inside_mode.value == outside_mode.value {
                true => most_different.summarize(counts),
                false => [inside_mode.summarize(counts)[0], outside_mode.summarize(counts)[1]],
            };
            let difference = compute_difference(most_different.counts);
            let effect_size = difference as f64 / (counts[0] * counts[1]) as f64;
            Contrast { effect_size, inside, outside }
        });
        Some(ValueContrast { center: inside_mode.value, contrast })
    };
    column.group_ranks.iter().map(contrast_group).collect()
}
