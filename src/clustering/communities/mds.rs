//! Landmark multidimensional scaling (de Silva and Tenenbaum, 2004), which gives Euclidean
//! coordinates to rows under any metric. Under the Euclidean metric it is PCA of the landmarks.

use faer::{Mat, Side};

use super::matrix::Matrix;
use crate::clustering::sample::sample_items;
use crate::context::PointSet;
use crate::data::{LANES, LaneArray, RowIndex};
use crate::distance::{Metric, Norm, Points};
use crate::error::Result;
use crate::kernels::{Rounding, for_each_distance_row};
use crate::math::{mean, safe_divide};
use crate::runtime::parallel;

const MAX_DIMENSION: usize = 64;

/// Axes with a smaller fraction of the largest eigenvalue hold only rounding error.
const MIN_RELATIVE_EIGENVALUE: f64 = 1e-6;

/// Returns the coordinates of `rows`, from their distances to `landmark_count` of them.
pub(super) fn embed_rows(
    point_set: &PointSet,
    rows: &[RowIndex],
    landmark_count: usize,
) -> Result<Matrix> {
    let landmarks = sample_items(&Vec::from_iter(0..rows.len()), landmark_count);
    let fitted_metric = &point_set.fitted_metric;
    match fitted_metric.norm == Norm::SquaredL2
        && (1..landmarks.len() / 2).contains(&fitted_metric.coordinate_count())
    {
        true => Ok(embed_coordinates(&point_set.gather_points(rows)?, &landmarks)),
        false => embed_distances(point_set, rows, &landmarks),
    }
}

/// Projects `points` on the principal axes of `landmarks`. With few coordinates, their
/// scatter matrix is smaller than their Gram matrix, and has the same nonzero eigenvalues.
pub(super) fn embed_coordinates(points: &Points, landmarks: &[usize]) -> Matrix {
    let mut rows = Vec::from_fn(points.len(), |i| points.get_point(i));
    let center = Vec::from_fn(points.feature_count, |j| {
        mean(&Vec::from_iter(landmarks.iter().map(|&i| rows[i][j])))
    });
    for row in &mut rows {
        row.iter_mut().zip(&center).for_each(|(value, center)| *value -= center);
    }
    let magnitude = rows.iter().flatten().fold(0.0, |max, value| value.abs().max(max));
    rows.iter_mut().flatten().for_each(|value| *value = safe_divide(*value, magnitude));
    let scatter = Mat::from_fn(center.len(), center.len(), |a, b| {
        landmarks.iter().map(|&i| rows[i][a] * rows[i][b]).sum()
    });
    compute_axes(&scatter, |_| 1.0)
        .combine_rows(rows.len(), |i| rows[i].iter().map(|&value| value as f32).enumerate())
}

pub(super) fn embed_distances(
    point_set: &PointSet,
    rows: &[RowIndex],
    landmarks: &[usize],
) -> Result<Matrix> {
    let landmark_count = landmarks.len();
    let landmark_rows: Vec<RowIndex> = landmarks.iter().map(|&i| rows[i]).collect();
    let mut distances = compute_squared_distances(point_set, rows, &landmark_rows)?;
    let max_distance = distances.iter().copied().fold(0.0, f64::max);
    distances.iter_mut().for_each(|distance| *distance = safe_divide(*distance, max_distance));

    let get_distances = |i: usize| &distances[i * landmark_count..][..landmark_count];
    let means = Vec::from_fn(landmark_count, |i| mean(get_distances(landmarks[i])));
    let grand_mean = mean(&means);
    let gram = Mat::from_fn(landmark_count, landmark_count, |i, j| {
        (means[i] + means[j] - grand_mean - get_distances(landmarks[i])[j]) / 2.0
    });
    Ok(compute_axes(&gram, f64::sqrt).combine_rows(rows.len(), |i| {
        // The eigenvectors sum to 0, so the offset only reduces the rounding error.
        let offset = mean(get_distances(i)) - grand_mean;
        let terms = get_distances(i).iter().zip(&means);
        terms.map(move |(distance, mean)| ((mean - distance + offset) / 2.0) as f32).enumerate()
    }))
}

/// Returns the leading eigenvectors of the symmetric `matrix` as columns, each divided by
/// `get_divisor(eigenvalue)`. Without any, it returns one column of zeros.
fn compute_axes(matrix: &Mat<f64>, get_divisor: fn(f64) -> f64) -> Matrix {
    let size = matrix.nrows();
    let Ok(eigen) = matrix.self_adjoint_eigen(Side::Lower) else { return Matrix::new(size, 1) };
    let (eigenvalues, eigenvectors) = (eigen.S().column_vector(), eigen.U());
    let min_eigenvalue = MIN_RELATIVE_EIGENVALUE * eigenvalues[size - 1].abs();
    let axes = (0..size).rev().take_while(|&axis| eigenvalues[axis] > min_eigenvalue);
    let axes: Vec<usize> = axes.take(MAX_DIMENSION).collect();
    let mut columns = Matrix::new(size, axes.len().max(1));
    for i in 0..size {
        for (entry, &axis) in columns.get_row_mut(i).iter_mut().zip(&axes) {
            *entry = (eigenvectors[(i, axis)] / get_divisor(eigenvalues[axis])) as f32;
        }
    }
    columns
}

/// Returns a row-major matrix of squared distances. An L1-like metric is not squared, because it is
/// already the square of a Euclidean one.
fn compute_squared_distances(
    point_set: &PointSet,
    rows: &[RowIndex],
    landmark_rows: &[RowIndex],
) -> Result<Vec<f64>> {
    let (points, mut landmarks) =
        (point_set.gather_points(rows)?, point_set.gather_points(landmark_rows)?);
    landmarks.cache_blocks();
    let fitted_metric = &point_set.fitted_metric;
    let mut distances = vec![0.0; rows.len() * landmarks.len()];
    parallel::for_each(
        distances.chunks_mut(LANES * landmarks.len()).enumerate(),
        |(block, output)| {
            let queries = (&points, block, points.valid_lanes(block));
            let mut store_row = |lane: usize, row: &mut [LaneArray]| {
                output[lane * landmarks.len()..][..landmarks.len()]
                    .copy_from_slice(&LaneArray::flatten(row)[..landmarks.len()]);
            };
            for_each_distance_row(
                &fitted_metric.norm,
                Rounding::Exact,
                queries,
                &landmarks,
                &mut store_row,
            );
        },
    );
    if fitted_metric.kind == Metric::Precomputed {
        distances.iter_mut().for_each(|distance| *distance *= *distance);
    }
    Ok(distances)
}
