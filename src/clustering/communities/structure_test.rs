//! The test for cluster structure in one connected component.
//!
//! Every graph has communities, and k-means splits any data. The statistic is therefore the weight
//! of the edges that k-means cuts in a sample from a unimodal [reference](super::reference)
//! distribution, relative to that in the data.

use super::leiden::compute_modularity;
use super::mds::embed_rows;
use super::reference::Copula;
use super::sample_graph::SampleGraph;
use crate::clustering::parameters::PARAMETERS;
use crate::clustering::sample::{sample_items, select_rows};
use crate::clustering::table::{TableColumn, with_point_set};
use crate::context::PointSet;
use crate::data::RowIndex;
use crate::distance::Metric;
use crate::error::Result;
use crate::graph::RankedKnn;
use crate::math::mean;
use crate::runtime::parallel;

const MIN_SAMPLE_SIZE: usize = 40;
const MAX_SAMPLE_SIZE: usize = 1500;
/// A small sample is compared with up to this many reference samples, to reduce the variance.
const MAX_REFERENCE_COUNT: usize = 4;

/// A sample this small spaces its points widely enough to show a noisy curve as one-dimensional.
const CURVE_SAMPLE_SIZE: usize = 128;
/// The nearest neighbor that each of the two dimension estimates reads.
const CURVE_SCALES: [usize; 2] = [3, 6];

const LANDMARK_COUNT: usize = 128;
const CLUSTER_COUNTS: [usize; 7] = [2, 3, 4, 5, 6, 8, 12];
/// The floor on the fraction of the weight that is cut, which keeps its logarithm finite.
const MIN_CUT: f64 = 1e-3;

/// Wider rows are tested on their MDS coordinates.
const MAX_FEATURE_COUNT: usize = 1024;

/// Returns whether the distinct `rows`, in rank order, have communities that are worth separating.
pub(in crate::clustering) fn has_structure(
    point_set: &PointSet,
    rows: &[RowIndex],
) -> Result<bool> {
    if rows.len() < MIN_SAMPLE_SIZE || is_curve(point_set, rows)? {
        return Ok(false);
    }
    let rows = sample_items(rows, MAX_SAMPLE_SIZE);
    let (columns, metric) = copy_features(point_set, &rows)?;
    let copula = Copula::fit(&columns);
    let reference_count = (MAX_SAMPLE_SIZE / rows.len()).min(MAX_REFERENCE_COUNT);
    let log_cuts = parallel::map(0..=reference_count, |seed| match seed {
        0 => with_point_set(&columns, metric, true, measure_log_cut),
        _ => with_point_set(&copula.draw_sample(seed), metric, true, measure_log_cut),
    });
    let log_cuts = log_cuts.into_iter().collect::<Result<Vec<f64>>>()?;
    Ok(mean(&log_cuts[1..]) - log_cuts[0] > PARAMETERS.min_cut_ratio)
}

/// Returns whether `rows` lie along a curve, which any partition cuts cheaply.
///
/// The squared distance to the j-th neighbor grows as j to the power 2 / dimension. Noise in many
/// directions adds a constant to it, so only differences are used. The jump from one cluster to the
/// next also looks like a low dimension, but not at two scales.
fn is_curve(point_set: &PointSet, rows: &[RowIndex]) -> Result<bool> {
    let sample = select_rows(point_set, sample_items(rows, CURVE_SAMPLE_SIZE));
    let to_distance = |reduced| point_set.fitted_metric.to_linear_distance(reduced);
    let tree = &sample.get_unique_points()?.tree;
    let knn = RankedKnn::search(&sample, tree, 4 * CURVE_SCALES[1], &to_distance)?;
    let has_low_dimension = |scale: usize| {
        let (mut inner_sum, mut outer_sum) = (0.0, 0.0);
        for edges in (0..knn.len()).map(|node| knn.get_edges(node)) {
            let [near, middle, far] =
                [1, 2, 4].map(|factor| edges[factor * scale - 1].length.powi(2));
            inner_sum += (middle - near) / far;
            outer_sum += (far - middle) / far;
        }
        outer_sum > inner_sum * (2.0 / PARAMETERS.max_curve_dimension).exp2()
    };
    Ok(CURVE_SCALES.into_iter().all(has_low_dimension))
}

/// Returns columns and a metric under which the distances approximate those of `rows`.
fn copy_features(point_set: &PointSet, rows: &[RowIndex]) -> Result<(Vec<TableColumn>, Metric)> {
    let PointSet { features, fitted_metric, .. } = point_set;
    let feature_count = fitted_metric.coordinate_count();
    let to_column = |values| TableColumn { values, is_categorical: false };
    if !(1..=MAX_FEATURE_COUNT).contains(&feature_count) {
        let coordinates = embed_rows(point_set, rows, LANDMARK_COUNT)?;
        let copy_column =
            |i: usize| to_column(coordinates.iter_rows().map(|row| row[i].into()).collect());
        return Ok((Vec::from_fn(coordinates.column_count, copy_column), Metric::Euclidean));
    }
    if matches!(fitted_metric.kind, Metric::Gower | Metric::Hamming | Metric::Manhattan) {
        let columns = features.flattened.iter().map(|&feature| TableColumn::gather(feature, rows));
        return Ok((columns.collect(), fitted_metric.kind));
    }
    let mut values = vec![0.0; rows.len() * feature_count];
    fitted_metric.copy_rows(features, rows, &mut values)?;
    let copy_column = |i| to_column(values[i..].iter().step_by(feature_count).copied().collect());
    Ok((Vec::from_fn(feature_count, copy_column), Metric::Euclidean))
}

/// Returns the mean logarithm of the shortfall of k-means's modularity from that of k equal,
/// disconnected clusters.
fn measure_log_cut(point_set: &PointSet) -> Result<f64> {
    if point_set.get_unique_points()?.len() < 2 {
        return Ok(0.0);
    }
    let sample = SampleGraph::new(point_set, LANDMARK_COUNT)?;
    let log_cuts = parallel::map(CLUSTER_COUNTS, |count| {
        let modularity =
            compute_modularity(&sample.graph, &sample.run_smoothed_kmeans(count, count));
        (1.0 - (count as f64).recip() - modularity).max(MIN_CUT).ln()
    });
    Ok(mean(&log_cuts))
}
