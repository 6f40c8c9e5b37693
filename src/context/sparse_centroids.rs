//! Centroids of sparse rows, in memory proportional to the number of nonzeros.

use super::dataset::Dataset;
use crate::data::RowIndex;
use crate::distance::{FittedMetric, SparseVector, to_sparse_vector};
use crate::error::Result;
use crate::math::compensated_sum;
use crate::runtime::{self, parallel};

/// The centroids of sparse rows, with what is needed to derive their dispersion.
pub(crate) struct SparseCentroids {
    pub coordinates: Vec<SparseVector>,
    /// For each class, its rows' squared distances to its centroid.
    pub squared_distances: Vec<Vec<f64>>,
    /// The between-class sum of squares.
    pub between_scatter: f64,
}

impl SparseCentroids {
    pub fn new(data: &Dataset, fitted_metric: &FittedMetric) -> Result<Self> {
        let to_weighted_vector =
            |&row: &RowIndex| Ok((1.0, to_sparse_vector(&data.features, fitted_metric, row)?));
        let class_scatters = parallel::map(&data.classes, |class| {
            compute_scatter(
                &class.row_set.rows.iter().map(to_weighted_vector).collect::<Result<Vec<_>>>()?,
            )
        });
        let (centroids, squared_distances): (Vec<SparseVector>, Vec<Vec<f64>>) =
            class_scatters.into_iter().collect::<Result<_>>()?;
        let weighted: Vec<_> =
            squared_distances.iter().map(|rows| rows.len() as f64).zip(centroids).collect();
        let (_, centroid_squares) = compute_scatter(&weighted)?;
        let between_scatter = compensated_sum(
            centroid_squares.iter().zip(&weighted).map(|(square, (size, _))| square * size),
        );
        Ok(Self {
            coordinates: weighted.into_iter().map(|(_, centroid)| centroid).collect(),
            squared_distances,
            between_scatter,
        })
    }
}

/// Returns the weighted mean of `rows`, which are `(weight, vector)` pairs, and each row's squared
/// distance to it.
fn compute_scatter(rows: &[(f64, SparseVector)]) -> Result<(SparseVector, Vec<f64>)> {
    runtime::check_allocation(64 * rows.iter().map(|(_, entries)| entries.len()).sum::<usize>())?;
    let mut nonzeros: Vec<(u32, f64, usize)> = (rows.iter().enumerate())
        .flat_map(|(i, (_, entries))| {
            entries.iter().map(move |&(feature, value)| (feature, value, i))
        })
        .collect();
    // Sorting by value as well makes the sums independent of the row order.
    nonzeros.sort_unstable_by_key(|&(feature, value, _)| (feature, value.to_bits()));
    let total_weight = compensated_sum(rows.iter().map(|&(weight, _)| weight));

    // A row's squared distance to the centroid is that of the origin, with the terms of the row's
    // nonzero features replaced.
    let mut centroid = SparseVector::new();
    let mut origin_terms = Vec::new();
    let mut row_terms = vec![[0.0; 2]; rows.len()];
    for column in nonzeros.chunk_by(|a, b| a.0 == b.0) {
        // A feature that is nonzero in every row may have a large offset, so it is shifted by one
        // of its values.
        let is_dense = column.len() == rows.len();
        let shift = if is_dense { column[0].1 } else { 0.0 };
        let shifted_mean =
            compensated_sum(column.iter().map(|&(_, value, i)| (value - shift) * rows[i].0))
                / total_weight;
        let zero_term = if is_dense { 0.0 } else { shifted_mean * shifted_mean };
        for &(_, value, i) in column {
            let [nonzero_sum, replaced_sum] = row_terms[i];
            row_terms[i] =
                [nonzero_sum + (value - shift - shifted_mean).powi(2), replaced_sum + zero_term];
        }
        origin_terms.push(zero_term);
        centroid.push((column[0].0, shift + shifted_mean));
    }
    let origin_sum = compensated_sum(origin_terms);
    let squared_distances = row_terms
        .iter()
        .map(|[nonzero_sum, replaced_sum]| nonzero_sum + (origin_sum - replaced_sum).max(0.0));
    Ok((centroid, squared_distances.collect()))
}
