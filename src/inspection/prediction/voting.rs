//! The distance-weighted vote of each unlabeled point's labeled neighbors.

use super::labeled_points::LabeledPoints;
use crate::context::ClassCount;
use crate::data::{LaneArray, MISSING, to_block_and_lane};
use crate::error::Result;
use crate::neighbors::{KnnQuery, Neighbor};

pub(super) struct Vote {
    pub point_index: usize,
    pub label: u32,
    pub confidence: f64,
    /// The mean linear distance to the `k` nearest labeled rows.
    pub mean_distance: f64,
}

/// Returns the vote of each unlabeled point.
pub(super) fn collect_votes(points: &LabeledPoints) -> Result<Vec<Vote>> {
    let tree = &points.unique_points.tree;
    let components = tree.build_components(|point_index| points.is_labeled(point_index).into());
    let query = KnnQuery { components: Some(&components), ..KnnQuery::new(tree) };
    let list_length = (points.k + 1).min(points.count_labeled_points());
    let is_exact = tree.fitted_metric.is_exact;
    query.map_neighbors_of(&points.unlabeled_points, list_length, is_exact, |i, neighbors| {
        count_votes(points, i, neighbors)
    })
}

/// Weights each of the `k` nearest rows by how much nearer it is than the next row, so that a tie
/// at the k-th distance has no effect. If all are tied, every row at that distance has one vote.
/// The lower code wins a tied vote.
fn count_votes(points: &LabeledPoints, point_index: usize, neighbors: &[Neighbor]) -> Vote {
    let iter_distances = || points.unique_points.iter_distances_to(neighbors);
    let radius = iter_distances().nth(points.k).expect("the list covers k + 1 rows");
    let compute_weight = |neighbor: &Neighbor| {
        points.to_linear_distance(radius) - points.to_linear_distance(neighbor.weight)
    };
    let mut voters: Vec<(usize, f64)> = (neighbors.iter())
        .map(|neighbor| (neighbor.point_index as usize, compute_weight(neighbor)))
        .take_while(|&(_, weight)| weight > 0.0)
        .collect();
    if voters.is_empty() {
        let tied_points = list_labeled_points_within(points, point_index, neighbors, radius);
        voters.extend(tied_points.into_iter().map(|voter_index| (voter_index, 1.0)));
    }
    let mut votes = Vec::with_capacity(voters.len());
    for (voter_index, weight) in voters {
        let weigh_rows = |&ClassCount { class, row_count }| (class, weight * f64::from(row_count));
        votes.extend(points.label_counts.get_counts(voter_index).iter().map(weigh_rows));
    }
    // Sorting by weight too makes the sums independent of the order of equidistant points.
    votes.sort_unstable_by_key(|&(label, weight)| (label, weight.to_bits()));
    let (mut label, mut max_weight, mut total_weight) = (MISSING, 0.0, 0.0);
    for class_votes in votes.chunk_by(|a, b| a.0 == b.0) {
        let weight: f64 = class_votes.iter().map(|vote| vote.1).sum();
        total_weight += weight;
        if weight > max_weight {
            (label, max_weight) = (class_votes[0].0, weight);
        }
    }
    let mean_distance = points.compute_mean_distance(iter_distances());
    Vote { point_index, label, confidence: max_weight / total_weight, mean_distance }
}

/// Returns the labeled points whose reduced distance from `point_index` is at most `radius`. They
/// are searched for only if they may not all be among its `neighbors`.
fn list_labeled_points_within(
    points: &LabeledPoints,
    point_index: usize,
    neighbors: &[Neighbor],
    radius: f64,
) -> Vec<usize> {
    let within = &neighbors[..neighbors.partition_point(|neighbor| neighbor.weight <= radius)];
    if within.len() < neighbors.len() || within.len() == points.count_labeled_points() {
        return within.iter().map(|neighbor| neighbor.point_index as usize).collect();
    }
    let mut point_indices = Vec::new();
    let (block_index, lane) = to_block_and_lane(point_index);
    let radii = LaneArray::splat(radius.next_up());
    points.unique_points.tree.query_radius(block_index, 1 << lane, &radii, |_, matches| {
        matches.for_each(|i| point_indices.extend(points.is_labeled(i).then_some(i)));
    });
    point_indices
}
