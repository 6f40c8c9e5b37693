//! Reference implementations of the predictors: neighbor votes and leave-one-out ridge regression.

use polars_cvi::Metric;

use super::softmax::{dot, solve};
use crate::reference::frame::Matrix;
use crate::reference::neighbors::sort_distances;
use crate::reference::{Frame, max, mean, min, safe_divide, sort_values};

/// One class that a row may belong to.
#[derive(Clone)]
pub struct Candidate {
    pub class: usize,
    /// The square roots of the class's vote fraction in the nearest quarter of the neighbors, of
    /// that in all neighbors, and of its ridge prediction; then the closeness of its nearest rows.
    pub predictors: [f64; 4],
}

/// Returns each row's candidates: its label, and then the six other classes with the most votes.
pub fn list_candidates(
    frame: &Frame,
    metric: Metric,
    distances: &Matrix,
    labels: &[usize],
) -> Vec<Vec<Candidate>> {
    let class_count = frame.list_labels().len();
    let predictions =
        predict_leave_one_out(build_design_matrix(frame, metric), labels, class_count);
    Vec::from_fn(frame.len(), |i| {
        let other_rows = frame.list_other_rows(i);
        let sorted_distances = sort_distances(&distances[i], &other_rows);
        let k = other_rows.len().min(40);
        let radius = sorted_distances[k - 1];
        let compute_weight =
            |rank: usize, k: usize| if rank < k { 1.0 / (rank as f64 + 1.0).sqrt() } else { 0.0 };
        // Rows at the same distance split the weights of their ranks equally.
        let compute_vote = |j: usize, k: usize| {
            let start = sorted_distances.partition_point(|&distance| distance < distances[i][j]);
            let end = sorted_distances.partition_point(|&distance| distance <= distances[i][j]);
            let tied_weight: f64 = (start..end).take(k).map(|rank| compute_weight(rank, k)).sum();
            let total_weight: f64 = (0..k).map(|rank| compute_weight(rank, k)).sum();
            tied_weight / (start..end).len() as f64 / total_weight
        };
        let neighbors = Vec::from_iter(other_rows.iter().filter(|&&j| distances[i][j] <= radius));
        let mut candidates = Vec::from_fn(class_count, |class| {
            let rows =
                Vec::from_iter(neighbors.iter().map(|&&j| j).filter(|&j| labels[j] == class));
            let sum_votes = |k: usize| rows.iter().map(|&j| compute_vote(j, k)).sum::<f64>();
            let nearest = sort_distances(&distances[i], &rows).into_iter().take(3);
            let closeness =
                nearest.map(|distance| safe_divide(radius - distance, radius)).sum::<f64>() / 3.0;
            let fractions = [sum_votes(k.div_ceil(4)), sum_votes(k), predictions[i][class]];
            let [near, all, ridge] = fractions.map(|fraction| fraction.clamp(0.0, 1.0).sqrt());
            let predictors = [near, all, ridge, closeness].map(round_to_f32);
            (round_to_f32(fractions[1]), Candidate { class, predictors })
        });
        let (_, own_candidate) = candidates.remove(labels[i]);
        candidates.retain(|&(votes, _)| votes > 0.0);
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        [own_candidate].into_iter().chain(candidates.into_iter().take(6).map(|it| it.1)).collect()
    })
}

/// The core stores the predictors as `f32`.
pub fn round_to_f32(value: f64) -> f64 {
    f64::from(value as f32)
}

/// Returns the columns of the regression. There are none without coordinates.
fn build_design_matrix(frame: &Frame, metric: Metric) -> Matrix {
    let iter_values = || frame.rows.iter().flat_map(|row| &row.features);
    let is_sparse = frame.feature_count() > 128
        && 8 * iter_values().filter(|&&value| value != 0.0).count() < iter_values().count();
    if is_sparse || matches!(metric, Metric::Precomputed | Metric::Jaccard) {
        return Vec::new();
    }
    let magnitude = max(iter_values().map(|value| value.abs())).unwrap();
    let points = Vec::from_iter(frame.rows.iter().map(|row| to_coordinates(&row.features, metric)));
    let encode_feature = |feature_index: usize| {
        let values = Vec::from_iter(points.iter().map(|point| point[feature_index]));
        let is_categorical = metric == Metric::Hamming
            || feature_index + frame.categorical_count >= frame.feature_count();
        let range = max(values.iter().copied()).unwrap() - min(values.iter().copied()).unwrap();
        let divisor = match metric {
            Metric::Gower | Metric::Hamming if is_categorical => return encode_one_hot(&values),
            Metric::Gower => range,
            Metric::Cosine | Metric::Correlation | Metric::Haversine => 1.0,
            _ => magnitude,
        };
        vec![values.iter().map(|value| safe_divide(value - values[0], divisor)).collect()]
    };
    let columns: Matrix = (0..points[0].len()).flat_map(encode_feature).collect();
    if columns.len() > 1024 { hash_columns(&columns) } else { columns }
}

fn to_coordinates(features: &[f64], metric: Metric) -> Vec<f64> {
    let center = match metric {
        Metric::Haversine => {
            let [(sin_latitude, cos_latitude), (sin_longitude, cos_longitude)] =
                [0, 1].map(|i| features[i].sin_cos());
            return vec![cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude];
        }
        Metric::Cosine => 0.0,
        Metric::Correlation => mean(features.iter().copied()).unwrap(),
        _ => return features.to_vec(),
    };
    let magnitude = max(features.iter().map(|value| (value - center).abs())).unwrap();
    let scaled = Vec::from_iter(features.iter().map(|value| (value - center) / magnitude));
    let norm = dot(&scaled, &scaled).sqrt();
    scaled.iter().map(|value| value / norm).collect()
}

/// Returns a column for each value that is more frequent than the 33rd most frequent one.
fn encode_one_hot(values: &[f64]) -> Matrix {
    let sorted_values = sort_values(values.iter().copied());
    let groups = Vec::from_iter(sorted_values.chunk_by(|a, b| a == b));
    let is_frequent =
        |group: &&&[f64]| groups.iter().filter(|other| other.len() >= group.len()).count() <= 32;
    let build_column = |group: &&[f64]| {
        values.iter().map(|&value| f64::from(value == group[0]) * 0.5_f64.sqrt()).collect()
    };
    groups.iter().filter(is_frequent).map(build_column).collect()
}

/// Folds `columns` into 1,024, with signs from the SplitMix64 generator.
fn hash_columns(columns: &Matrix) -> Matrix {
    let mut sums = vec![vec![0.0; columns[0].len()]; 1024];
    for (column_index, column) in columns.iter().enumerate() {
        let mut state = (column_index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        let sign = if (state ^ state >> 31) & 1 == 1 { -1.0 } else { 1.0 };
        for (sum, value) in sums[column_index % 1024].iter_mut().zip(column) {
            *sum += sign * value;
        }
    }
    sums
}

/// Returns the prediction of each class indicator for each row, from a fit to the other rows.
fn predict_leave_one_out(mut columns: Matrix, labels: &[usize], class_count: usize) -> Matrix {
    let row_count = labels.len();
    for column in &mut columns {
        let first_value = column[0];
        let offset = mean(column.iter().map(|value| value - first_value)).unwrap();
        column.iter_mut().for_each(|value| *value = *value - first_value - offset);
    }
    let penalty = 10.0 * columns.iter().map(|it| dot(it, it)).sum::<f64>() / row_count as f64;
    if penalty == 0.0 {
        return vec![vec![0.0; class_count]; row_count];
    }
    // The hat matrix is X (XᵀX + λI)⁻¹ Xᵀ. With fewer rows than columns, (XXᵀ + λI)⁻¹ XXᵀ is faster.
    let rows = transpose(&columns);
    let multiply = |a: &Matrix, b: &Matrix| -> Matrix {
        a.iter().map(|a| b.iter().map(|b| dot(a, b)).collect()).collect()
    };
    let solve_penalized = |vectors: &Matrix, right_sides: Matrix| {
        let mut gram = multiply(vectors, vectors);
        (0..gram.len()).for_each(|i| gram[i][i] += penalty);
        solve(gram, right_sides, 0.0).expect("the penalty makes the matrix positive definite")
    };
    let hat_matrix = match row_count < columns.len() {
        true => solve_penalized(&rows, multiply(&rows, &rows)),
        false => multiply(&rows, &transpose(&solve_penalized(&columns, columns.clone()))),
    };
    Vec::from_fn(row_count, |i| {
        let get_weight = |j: usize| hat_matrix[i][j] + 1.0 / row_count as f64;
        let mut predictions = vec![0.0; class_count];
        for j in (0..row_count).filter(|&j| j != i) {
            predictions[labels[j]] += get_weight(j) / (1.0 - get_weight(i));
        }
        predictions
    })
}

fn transpose(matrix: &Matrix) -> Matrix {
    Vec::from_fn(matrix[0].len(), |j| matrix.iter().map(|row| row[j]).collect())
}
