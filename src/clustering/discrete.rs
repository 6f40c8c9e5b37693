//! Discrete features, whose values would otherwise become clusters.
//!
//! A feature with many values, such as an age in years, slices a large sample into layers. It is
//! *dequantized*: each value is spread uniformly over its rounding interval. A feature with few
//! values is removed if the clusters only repeat it.

use super::sample::Generator;
use super::table::TableColumn;
use crate::context::PointSet;
use crate::data::{NOISE, RowIndex, sample_evenly};
use crate::distance::Metric;
use crate::graph::RankedKnn;
use crate::math::{find_median, splitmix64};
use crate::runtime::parallel;

/// In wider rows no single feature dominates the distances, and none is examined.
const MAX_FEATURE_COUNT: usize = 64;
/// The number of nodes on which each feature is examined.
const SAMPLE_SIZE: usize = 2048;

/// A feature slices the graph if this fraction of the edges join equal values, although the edges
/// between random points would do so for at most [`MAX_CHANCE_TIE_FRACTION`].
const MIN_TIE_FRACTION: f64 = 0.5;
const MAX_CHANCE_TIE_FRACTION: f64 = 0.15;

/// The clusters repeat a feature if predicting it by their modes leaves at most this fraction of
/// the errors that its overall mode makes.
const MAX_ERROR_RATIO: f64 = 0.05;

/// Returns the indices of the features that can be changed separately.
fn list_separable_features(point_set: &PointSet) -> std::ops::Range<usize> {
    use Metric::{Euclidean, Gower, Hamming, Manhattan, Sqeuclidean};
    let fitted_metric = &point_set.fitted_metric;
    let feature_count = fitted_metric.coordinate_count();
    let is_separable =
        matches!(fitted_metric.kind, Euclidean | Sqeuclidean | Manhattan | Gower | Hamming);
    0..if is_separable && feature_count <= MAX_FEATURE_COUNT { feature_count } else { 0 }
}

/// Returns the features that slice `knn` into layers. `rows` has the input row of each node.
pub(super) fn find_layered_features(
    point_set: &PointSet,
    knn: &RankedKnn,
    rows: &[RowIndex],
) -> Vec<usize> {
    let PointSet { features, fitted_metric, .. } = point_set;
    let nodes = sample_evenly(rows.len(), SAMPLE_SIZE);
    let is_layered = |&feature_index: &usize| {
        let get_value =
            |node: u32| features.flattened[feature_index].get_value(rows[node as usize]) + 0.0;
        let count_ties = |&node: &u32| {
            let (value, edges) = (get_value(node), knn.get_edges(node as usize));
            edges.iter().filter(|edge| get_value(edge.target) == value).count()
        };
        let node_count = nodes.len() as f64;
        let tie_fraction =
            nodes.iter().map(count_ties).sum::<usize>() as f64 / (node_count * knn.k as f64);
        let compute_chance = || {
            let counts = count_runs(nodes.iter().map(|&node| get_value(node).to_bits()).collect());
            counts.iter().map(|&(_, count)| (count as f64 / node_count).powi(2)).sum::<f64>()
        };
        !fitted_metric.is_categorical(features, feature_index)
            && tie_fraction >= MIN_TIE_FRACTION
            && compute_chance() <= MAX_CHANCE_TIE_FRACTION
    };
    list_separable_features(point_set).filter(is_layered).collect()
}

/// Adds uniform noise to `column`, as wide as the median spacing of its distinct values. The noise
/// depends only on `seed` and on a value's position.
pub(super) fn dequantize_column(column: &mut TableColumn, seed: usize) {
    let mut distinct = column.values.clone();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    let mut spacings = Vec::from_iter(distinct.array_windows().map(|[a, b]| b - a));
    let spacing = find_median(&mut spacings).filter(|spacing| spacing.is_finite()).unwrap_or(0.0);
    let mut generator = Generator::new(splitmix64(seed as u64) as usize);
    for value in &mut column.values {
        *value = (*value + spacing * (generator.draw_fraction() - 0.5)).clamp(f64::MIN, f64::MAX);
    }
}

/// Returns the feature that the clusters repeat most closely, if they repeat one and it is not the
/// only feature. `labels` and `rows` have an entry for each node.
pub(super) fn find_repeated_feature(
    point_set: &PointSet,
    labels: &[u32],
    rows: &[RowIndex],
) -> Option<usize> {
    let mut nodes = sample_evenly(rows.len(), SAMPLE_SIZE * 8);
    nodes.retain(|&node| labels[node as usize] != NOISE);
    let compute_error_ratio = |feature_index: usize| {
        let feature = point_set.features.flattened[feature_index];
        let count_errors = |get_label: &dyn Fn(usize) -> u32| {
            let to_pair = |&node: &u32| {
                (get_label(node as usize), (feature.get_value(rows[node as usize]) + 0.0).to_bits())
            };
            let counts = count_runs(nodes.iter().map(to_pair).collect());
            let clusters = counts.chunk_by(|a, b| a.0.0 == b.0.0);
            let modes = clusters.filter_map(|counts| counts.iter().map(|&(_, count)| count).max());
            (nodes.len() - modes.sum::<usize>()) as f64
        };
        // For a constant feature this is NaN, which passes no comparison.
        (feature_index, count_errors(&|node| labels[node]) / count_errors(&|_| 0))
    };
    let feature_indices = list_separable_features(point_set);
    if feature_indices.len() < 2 {
        return None;
    }
    let ratios = parallel::map(feature_indices, compute_error_ratio).into_iter();
    let repeated = ratios.filter(|&(_, ratio)| ratio <= MAX_ERROR_RATIO);
    repeated.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(feature_index, _)| feature_index)
}

/// Returns each distinct one of `items` with its count, in ascending order.
fn count_runs<T: Copy + Ord>(mut items: Vec<T>) -> Vec<(T, usize)> {
    items.sort_unstable();
    items.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
}
