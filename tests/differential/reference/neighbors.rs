//! Nearest neighbors by sorting. In each function, `distances` is one row of the distance matrix.

use std::collections::BTreeMap;

use super::{Frame, sort_values};

/// Returns the `distances` to `rows`, in ascending order.
pub fn sort_distances(distances: &[f64], rows: &[usize]) -> Vec<f64> {
    sort_values(rows.iter().map(|&j| distances[j]))
}

/// Returns the `k` nearest of `rows`, nearest first. The lower entry of `ranks` wins a tie.
pub fn find_nearest(
    distances: &[f64],
    mut rows: Vec<usize>,
    ranks: &[usize],
    k: usize,
) -> Vec<usize> {
    rows.sort_by(|&i, &j| distances[i].total_cmp(&distances[j]).then(ranks[i].cmp(&ranks[j])));
    rows.truncate(k);
    rows
}

/// Returns the fraction of the `k` nearest neighbors of row `i` that have each label. The rows tied
/// at the k-th distance split the remaining votes equally.
pub fn compute_vote_fractions(
    frame: &Frame,
    distances: &[f64],
    i: usize,
    k: usize,
) -> BTreeMap<u32, f64> {
    let other_rows = frame.list_other_rows(i);
    let k = k.min(other_rows.len());
    if k == 0 {
        return BTreeMap::new();
    }
    let kth_distance = sort_distances(distances, &other_rows)[k - 1];
    let nearer_count = other_rows.iter().filter(|&&j| distances[j] < kth_distance).count();
    let tied_count = other_rows.iter().filter(|&&j| distances[j] == kth_distance).count();
    // Votes are integers in units of 1 / (k · tied_count), so that equal fractions compare equal.
    let mut votes = BTreeMap::new();
    for j in other_rows.into_iter().filter(|&j| distances[j] <= kth_distance) {
        let vote = if distances[j] < kth_distance { tied_count } else { k - nearer_count };
        *votes.entry(frame.get_label(j)).or_insert(0) += vote;
    }
    votes.into_iter().map(|(label, vote)| (label, vote as f64 / (k * tied_count) as f64)).collect()
}

/// Returns the fraction of the `k` nearest neighbors of row `i` that have a different label.
pub fn compute_other_class_fraction(frame: &Frame, distances: &[f64], i: usize, k: usize) -> f64 {
    1.0 - compute_vote_fractions(frame, distances, i, k).get(&frame.get_label(i)).unwrap_or(&0.0)
}
