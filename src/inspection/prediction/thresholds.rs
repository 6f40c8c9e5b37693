//! The outlier threshold of each predicted class: an upper order statistic of the mean distances
//! from a sample of its rows to their `k` nearest other labeled rows.
//!
//! Where a search compares all pairs, the neighbors within a row's own class are far cheaper to
//! find. They bound its distance from above, so only the rows with a large bound are searched.

use std::collections::BTreeMap;

use super::labeled_points::LabeledPoints;
use crate::data::{PointIndex, sample_evenly};
use crate::error::Result;
use crate::neighbors::{KnnQuery, Neighbor};
use crate::runtime::parallel;

/// The maximum number of rows that are sampled from a class.
const SAMPLE_SIZE: usize = 200;

/// A new row of a class exceeds its threshold with a probability of about
/// `1 / OUTLIER_RATE_DIVISOR`, if the class has at least this many rows.
const OUTLIER_RATE_DIVISOR: usize = 100;

/// The number of rows with the largest bounds in each class that are searched first.
const FIRST_SEARCH_SIZE: usize = 6;

/// The mean distance of each point, or an upper bound on it.
type Distances = BTreeMap<PointIndex, f64>;

/// Returns the threshold of each of `predicted_labels`.
pub(super) fn estimate_thresholds(
    points: &LabeledPoints,
    predicted_labels: impl Iterator<Item = u32>,
) -> Result<BTreeMap<u32, f64>> {
    let mut class_rows = BTreeMap::new();
    class_rows.extend(predicted_labels.map(|label| (label, Vec::new())));
    for &row in points.labeled_rows {
        if let Some(rows) = class_rows.get_mut(&points.labels[row as usize]) {
            rows.push(row);
        }
    }
    let inverse_index = points.unique_points.build_inverse_index();
    let mut samples = parallel::map(class_rows.values(), |rows| {
        let order = points.point_set.argsort_rows(rows, None);
        let ranks = sample_evenly(rows.len(), SAMPLE_SIZE).into_iter();
        let sample = ranks.map(|rank| rows[order[rank as usize] as usize]);
        Vec::from_iter(sample.map(|row| inverse_index.get_position(row) as PointIndex))
    });
    let bounds = bound_distances(points, samples.concat())?;
    for sample in &mut samples {
        sample.sort_by(|a, b| bounds[b].total_cmp(&bounds[a]));
    }
    // The threshold among the rows that were searched is a lower bound on that of the sample.
    let find_threshold = |sample: &Vec<PointIndex>, distances: &Distances| {
        let mut values = Vec::from_iter(sample.iter().filter_map(|i| distances.get(i).copied()));
        values.sort_unstable_by(|a, b| b.total_cmp(a));
        values[(sample.len() / OUTLIER_RATE_DIVISOR).max(1) - 1]
    };
    let first_points = samples.iter().flat_map(|sample| sample.iter().take(FIRST_SEARCH_SIZE));
    let mut distances = measure_distances(points, first_points.copied().collect())?;
    let mut remaining_points = Vec::new();
    for sample in &samples {
        let min_threshold = find_threshold(sample, &distances);
        let may_exceed = sample.iter().take_while(|i| bounds[i] > min_threshold);
        remaining_points.extend(may_exceed.filter(|i| !distances.contains_key(i)));
    }
    distances.append(&mut measure_distances(points, remaining_points)?);
    let thresholds = samples.iter().map(|sample| find_threshold(sample, &distances));
    Ok(class_rows.into_keys().zip(thresholds).collect())
}

/// Returns an upper bound for each of the labeled `point_indices`. The bounds are infinite if the
/// k-d tree makes the distances themselves cheap.
fn bound_distances(points: &LabeledPoints, point_indices: Vec<PointIndex>) -> Result<Distances> {
    let mut bounds = Distances::from_iter(point_indices.into_iter().map(|i| (i, f64::INFINITY)));
    let tree = &points.unique_points.tree;
    if !tree.has_been_quantized() || points.k == 0 {
        return Ok(bounds);
    }
    let mut classes = BTreeMap::new();
    classes.extend(bounds.keys().map(|&i| (points.get_first_label(i as usize), Vec::new())));
    for point_index in 0..tree.len() {
        if let Some(class) = classes.get_mut(&points.get_first_label(point_index)) {
            class.push(point_index as PointIndex);
        }
    }
    let point_indices = Vec::from_iter(bounds.keys().copied());
    let classes = Vec::from_iter(classes.into_values());
    let lists = KnnQuery::new(tree).scan_groups(&point_indices, &classes, points.k)?;
    for ((&point_index, bound), list) in bounds.iter_mut().zip(lists.chunks(points.k)) {
        *bound = measure_list(points, point_index as usize, list);
    }
    Ok(bounds)
}

/// Returns the distance of each of the labeled `point_indices`, from a search of all labeled points.
fn measure_distances(
    points: &LabeledPoints,
    mut point_indices: Vec<PointIndex>,
) -> Result<Distances> {
    point_indices.sort_unstable();
    point_indices.dedup();
    let list_length = points.k.min(points.count_labeled_points() - 1);
    if list_length == 0 {
        return Ok(point_indices.into_iter().map(|point_index| (point_index, 0.0)).collect());
    }
    let tree = &points.unique_points.tree;
    // An infinite core distance puts an unlabeled point behind every labeled one.
    let core_distances =
        tree.build_core_distances(
            |point_index| {
                if points.is_labeled(point_index) { 0.0 } else { f64::INFINITY }
            },
        );
    let query = KnnQuery { core_distances: Some(&core_distances), ..KnnQuery::new(tree) };
    let distances = query.map_neighbors_of(&point_indices, list_length, true, |i, neighbors| {
        measure_list(points, i, neighbors)
    })?;
    Ok(point_indices.into_iter().zip(distances).collect())
}

fn measure_list(points: &LabeledPoints, point_index: usize, neighbors: &[Neighbor]) -> f64 {
    points.compute_mean_distance(points.unique_points.iter_distances_from(point_index, neighbors))
}
