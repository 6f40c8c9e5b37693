//! The class counts of the rows at each unique point.

use std::sync::Arc;

use super::scoring_context::ScoringContext;
use crate::data::RowIndex;
use crate::error::Result;
use crate::neighbors::UniquePoints;

/// A class code and its number of rows. Lists of these are sorted by class.
#[derive(Clone, Copy)]
pub(crate) struct ClassCount {
    pub class: u32,
    pub row_count: u32,
}

/// Returns the number of rows of `class` in the sorted list `counts`.
#[inline]
pub(crate) fn count_class_rows(counts: &[ClassCount], class: u32) -> usize {
    match counts {
        [only] => usize::from(only.class == class) * only.row_count as usize,
        _ => (counts.binary_search_by_key(&class, |count| count.class))
            .map_or_default(|i| counts[i].row_count as usize),
    }
}

/// Sorts `counts` by class, and merges the entries of each class into one.
pub(crate) fn merge_counts(counts: &mut Vec<ClassCount>) {
    counts.sort_unstable_by_key(|count| count.class);
    counts.dedup_by(|next, previous| {
        let is_same_class = next.class == previous.class;
        previous.row_count += u32::from(is_same_class) * next.row_count;
        is_same_class
    });
}

pub(crate) struct PointLabelCounts {
    counts: Vec<ClassCount>,
    /// The offset in `counts` of each unique point. It is empty if every point has a single class.
    starts: Vec<u32>,
}

impl PointLabelCounts {
    pub fn new(unique_points: &UniquePoints, labels: &[u32]) -> Self {
        let to_class_count =
            |&row: &RowIndex| ClassCount { class: labels[row as usize], row_count: 1 };
        if !unique_points.has_duplicates() {
            let counts = unique_points
                .tree
                .map_points(|point_index| to_class_count(&unique_points.rows()[point_index]));
            return Self { counts, starts: Vec::new() };
        }
        let mut counts = Vec::new();
        let mut starts = vec![0];
        let mut point_counts = Vec::new();
        for point_index in 0..unique_points.len() {
            let rows = &unique_points.rows()[unique_points.row_range(point_index)];
            point_counts.extend(rows.iter().map(to_class_count));
            merge_counts(&mut point_counts);
            counts.append(&mut point_counts);
            starts.push(counts.len() as u32);
        }
        Self {
            starts: if counts.len() > unique_points.len() { starts } else { Vec::new() },
            counts,
        }
    }

    /// Returns the class counts of the unique point at `point_index`, sorted by class code.
    #[inline]
    pub fn get_counts(&self, point_index: usize) -> &[ClassCount] {
        match self.starts.get(point_index..point_index + 2) {
            Some(&[start, end]) => &self.counts[start as usize..end as usize],
            _ => std::slice::from_ref(&self.counts[point_index]),
        }
    }

    /// Returns the number of rows of `class` at the unique point at `point_index`.
    #[inline]
    pub fn count_class_rows(&self, point_index: usize, class: u32) -> usize {
        count_class_rows(self.get_counts(point_index), class)
    }
}

pub(crate) fn get_label_counts(context: &ScoringContext) -> Result<Arc<PointLabelCounts>> {
    context.cache.get_or_compute((), || {
        Ok(PointLabelCounts::new(&*context.point_set.get_unique_points()?, &context.data.labels))
    })
}

/// Returns whether any duplicate rows have different labels.
pub(crate) fn has_label_conflicts(context: &ScoringContext) -> Result<bool> {
    Ok(context.point_set.get_unique_points()?.has_duplicates()
        && !get_label_counts(context)?.starts.is_empty())
}
