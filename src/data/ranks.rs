//! The lexicographic order of rows, which breaks ties independently of the input order.

use super::columns::to_sort_key;
use super::features::Features;
use super::index_types::{Rank, RowIndex};
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, sort};

/// The number of leading features that are sorted one at a time by integer key. Ties that remain
/// are rare or small enough for a comparison sort on whole rows.
const KEYED_FEATURE_COUNT: usize = 4;

/// Returns the positions in `rows`, sorted by the features in column order, then by `labels` if
/// given, then by row index.
pub(crate) fn argsort_rows(
    features: &Features,
    labels: Option<&[u32]>,
    rows: &[RowIndex],
) -> Vec<u32> {
    let mut entries = Vec::from_fn(rows.len(), |position| (0, position as u32));
    RowSorter { features, labels, rows }.sort_entries(&mut entries, 0);
    entries.into_iter().map(|(_, position)| position).collect()
}

/// Returns the rank of each position, given the positions in sorted `order`.
pub(crate) fn invert_permutation(order: &[u32]) -> Vec<Rank> {
    let mut ranks = vec![0; order.len()];
    for (rank, &position) in (0..).zip(order) {
        ranks[position as usize] = rank;
    }
    ranks
}

struct RowSorter<'a> {
    features: &'a Features<'a>,
    labels: Option<&'a [u32]>,
    rows: &'a [RowIndex],
}

impl RowSorter<'_> {
    /// Sorts `(key, position)` entries whose rows are equal in all features before `feature_index`.
    fn sort_entries(&self, entries: &mut [(u64, u32)], feature_index: usize) {
        runtime::check_cancelled();
        let remaining_features = &self.features.flattened[feature_index..];
        if remaining_features.is_empty() || feature_index == KEYED_FEATURE_COUNT {
            return entries.sort_unstable_by(|a, b| {
                let [a, b] = [a, b].map(|&(_, position)| self.rows[position as usize]);
                let get_label = |row: RowIndex| self.labels.map(|labels| labels[row as usize]);
                self.features
                    .compare_rows(a, b)
                    .then_with(|| (get_label(a), a).cmp(&(get_label(b), b)))
            });
        }
        let set_keys = |entries: &mut [(u64, u32)]| {
            entries.iter_mut().for_each(|entry| {
                entry.0 = to_sort_key(remaining_features[0].get_value(self.rows[entry.1 as usize]))
            });
        };
        let sort_ties = |entries: &mut [(u64, u32)]| {
            let groups = entries.chunk_by_mut(|a, b| a.0 == b.0);
            groups
                .filter(|group| group.len() > 1)
                .for_each(|group| self.sort_entries(group, feature_index + 1));
        };
        let rows_per_task = runtime::scale_task_size(ROWS_PER_TASK);
        if entries.len() <= rows_per_task {
            set_keys(entries);
            sort::by_key(entries, |entry| entry.0);
            return sort_ties(entries);
        }
        parallel::for_each(entries.chunks_mut(rows_per_task), set_keys);
        sort::by_key(entries, |entry| entry.0);
        // Each task is extended to the end of a group of equal keys, so that no group is split.
        let mut remaining = entries;
        let tasks = std::iter::from_fn(|| {
            let last_key = remaining[..remaining.len().min(rows_per_task)].last()?.0;
            remaining.split_off_mut(..remaining.partition_point(|entry| entry.0 <= last_key))
        });
        parallel::for_each(tasks, sort_ties);
    }
}
