//! DISCO, on the full matrix of density-connectivity (dc) distances.

use polars_cvi::{Disco, NOISE};

use super::classical::compute_row_silhouette;
use super::frame::Matrix;
use super::mst::build_mst;
use super::neighbors::sort_distances;
use super::{Frame, max, mean, min, normalized_difference, rescale_score};

pub fn compute_disco_samples(frame: &Frame, options: &Disco) -> Vec<f64> {
    let distances = frame.compute_distances(options.metric);
    let core_distances = compute_core_distances(frame, &distances, options.min_pts);
    let dc_distances = compute_minimax_distances(frame, |i, j| {
        distances[i][j].max(core_distances[i]).max(core_distances[j])
    });
    let (clusters, noise_rows) = (frame.list_classes(), frame.list_members(NOISE));

    let score_noise_row = |i: usize| {
        let score_against_cluster = |cluster: &Vec<usize>| {
            let max_core_distance = max(cluster.iter().map(|&j| core_distances[j])).unwrap();
            let min_dc_distance = sort_distances(&dc_distances[i], cluster)[0];
            normalized_difference(core_distances[i], max_core_distance)
                .min(normalized_difference(min_dc_distance, max_core_distance))
        };
        min(clusters.iter().map(score_against_cluster)).unwrap_or(-1.0)
    };
    let score_single_cluster_row = |i: usize| {
        let same_class_mean = mean(sort_distances(&dc_distances[i], &frame.list_same_class(i)))?;
        let noise_distance = *sort_distances(&dc_distances[i], &noise_rows).first()?;
        Some(normalized_difference(noise_distance, same_class_mean))
    };
    let score_row = |i: usize| match (frame.get_label(i), clusters.len()) {
        (NOISE, _) => score_noise_row(i),
        (_, 1) => score_single_cluster_row(i).unwrap_or(0.0),
        _ => compute_row_silhouette(frame, &clusters, &dc_distances[i], i),
    };
    Vec::from_fn(frame.len(), |i| rescale_score(score_row(i), options.normalize))
}

/// Returns each row's distance to its `min_pts`-th nearest row, counting the row itself.
pub fn compute_core_distances(frame: &Frame, distances: &Matrix, min_pts: usize) -> Vec<f64> {
    let k = min_pts.min(frame.len());
    distances.iter().map(|row| sort_distances(row, &frame.list_rows())[k - 1]).collect()
}

/// Returns the maximum edge weight on the MST path between each pair of rows.
pub fn compute_minimax_distances(
    frame: &Frame,
    get_weight: impl Fn(usize, usize) -> f64,
) -> Matrix {
    let mut distances = vec![vec![0.0; frame.len()]; frame.len()];
    let mut tree_rows = vec![0];
    for edge in build_mst(&frame.list_rows(), get_weight) {
        for &j in &tree_rows {
            let max_weight = edge.weight.max(distances[edge.parent][j]);
            distances[edge.child][j] = max_weight;
            distances[j][edge.child] = max_weight;
        }
        tree_rows.push(edge.child);
    }
    distances
}
