//! Ridge regression of the class indicators, with exact leave-one-out predictions.
//!
//! It finds the linear structure that neighbors miss in many dimensions. The fit uses a sample of
//! the rows. A sampled row's own label is removed from its prediction by means of its leverage, and
//! any other row is out of sample already.

use std::collections::BTreeMap;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::design_matrix::DesignMatrix;
use super::example::{Example, RIDGE_PREDICTION};
use crate::error::Result;
use crate::runtime::{self, parallel};

/// The penalty, as a multiple of the total variance of the columns. It is the Bayes-optimal one if
/// the features explain about a tenth of an indicator's variance. The softmax rescales the
/// predictions, so a cross-validated penalty does no better.
const RELATIVE_PENALTY: f64 = 10.0;

/// The number of rows in one matrix product.
const BLOCK_SIZE: usize = 256;

/// The number of partial sums of the Gram matrix. It is fixed, so that threads change no bit.
const PARTIAL_SUM_COUNT: usize = 8;

pub struct RidgeRegression<'m, 'a> {
    design: DesignMatrix<'m, 'a>,
    /// The first row of the sample. It is subtracted first, so that a large offset loses no
    /// precision and a constant column is exactly 0.
    origin: Vec<f64>,
    /// The column means relative to `origin`.
    column_means: Vec<f64>,
    /// The coefficients of each class that is in the sample, as one column per class.
    coefficients: Vec<f64>,
    /// For each class, its column in `coefficients` and its fraction of the sample.
    class_terms: Vec<Option<(usize, f64)>>,
    /// The leverage of each sampled pair of a point index and a label.
    leverages: BTreeMap<(usize, u32), f64>,
}

impl<'m, 'a> RidgeRegression<'m, 'a> {
    /// Fits the rows of `design` at `point_indices` to their `labels`, which are below
    /// `class_count`. Returns `None` if those rows are all equal.
    pub fn fit(
        design: DesignMatrix<'m, 'a>,
        point_indices: &[usize],
        labels: &[u32],
        class_count: usize,
    ) -> Result<Option<Self>> {
        let (row_count, column_count) = (point_indices.len(), design.column_count());
        if column_count == 0 {
            return Ok(None);
        }
        let vector_count = (PARTIAL_SUM_COUNT + 1) * column_count + class_count.min(row_count);
        runtime::check_allocation(vector_count * column_count * size_of::<f64>())?;
        let mut origin = vec![0.0; column_count];
        design.copy_row(point_indices[0], &mut origin);
        let mut regression = Self {
            origin,
            column_means: vec![0.0; column_count],
            design,
            coefficients: Vec::new(),
            class_terms: list_class_terms(labels, class_count),
            leverages: BTreeMap::new(),
        };
        let mut sums = vec![0.0; column_count];
        for &point_index in point_indices {
            add_vector(&mut sums, &regression.gather_centered_rows(&[point_index]));
        }
        regression.column_means = sums.iter().map(|sum| sum / row_count as f64).collect();
        let Some(factor) = regression.factorize_gram_matrix(point_indices) else { return Ok(None) };
        regression.coefficients = regression.solve_coefficients(&factor, point_indices, labels);
        let leverages = parallel::map(point_indices.chunks(BLOCK_SIZE), |block| {
            let mut values = regression.gather_centered_rows(block);
            let rows = MatMut::from_column_major_slice_mut(&mut values, column_count, block.len());
            solve_lower_triangular_in_place(factor.as_ref(), rows, Par::Seq);
            let compute_leverage = |row| compute_dot_product(row, row) + 1.0 / row_count as f64;
            Vec::from_iter(values.chunks(column_count).map(compute_leverage))
        });
        let keys = point_indices.iter().copied().zip(labels.iter().copied());
        regression.leverages.extend(keys.zip(leverages.into_iter().flatten()));
        Ok(Some(regression))
    }

    /// Sets the ridge prediction of each candidate of `example`, which is at `point_index`.
    pub fn add_predictions(&self, point_index: usize, example: &mut Example) {
        let row = self.gather_centered_rows(&[point_index]);
        let leverage = self.leverages.get(&(point_index, example.label())).copied().unwrap_or(0.0);
        for i in 0..example.len as usize {
            let Some((column, intercept)) = self.class_terms[example.classes[i] as usize] else {
                continue;
            };
            let coefficients = &self.coefficients[column * row.len()..][..row.len()];
            let fitted_value = intercept + compute_dot_product(&row, coefficients);
            let prediction = (fitted_value - leverage * f64::from(i == 0)) / (1.0 - leverage);
            example.predictors[i][RIDGE_PREDICTION] = prediction.clamp(0.0, 1.0).sqrt() as f32;
        }
    }

    /// Returns the centered rows at `point_indices`, concatenated.
    fn gather_centered_rows(&self, point_indices: &[usize]) -> Vec<f64> {
        let column_count = self.column_means.len();
        let mut values = vec![0.0; point_indices.len() * column_count];
        for (&point_index, row) in point_indices.iter().zip(values.chunks_mut(column_count)) {
            self.design.copy_row(point_index, row);
            for ((value, origin), mean) in row.iter_mut().zip(&self.origin).zip(&self.column_means)
            {
                *value = (*value - origin) - mean;
            }
        }
        values
    }

    /// Returns the lower Cholesky factor of XᵀX + λI, or `None` if XᵀX is 0.
    fn factorize_gram_matrix(&self, point_indices: &[usize]) -> Option<Mat<f64>> {
        use BlockStructure::{Rectangular, TriangularLower};
        let size = self.column_means.len();
        let chunk_size = point_indices.len().div_ceil(PARTIAL_SUM_COUNT).max(BLOCK_SIZE);
        let partial_sums = parallel::map(point_indices.chunks(chunk_size), |chunk| {
            let mut sum = Mat::<f64>::zeros(size, size);
            for block in chunk.chunks(BLOCK_SIZE) {
                runtime::check_cancelled();
                let values = self.gather_centered_rows(block);
                let transposed = MatRef::from_column_major_slice(&values, size, block.len());
                matmul(
                    &mut sum,
                    TriangularLower,
                    Accum::Add,
                    transposed,
                    Rectangular,
                    transposed.transpose(),
                    Rectangular,
                    1.0,
                    Par::Seq,
                );
            }
            sum
        });
        let mut gram = partial_sums.into_iter().reduce(|sum, partial_sum| sum + partial_sum)?;
        let trace: f64 = (0..size).map(|i| gram[(i, i)]).sum();
        (0..size)
            .for_each(|i| gram[(i, i)] += RELATIVE_PENALTY * trace / point_indices.len() as f64);
        let scratch = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let mut buffer = MemBuffer::new(scratch);
        let stack = MemStack::new(&mut buffer);
        cholesky_in_place(gram.as_mut(), Default::default(), Par::Seq, stack, Default::default())
            .ok()?;
        Some(gram)
    }

    /// Solves the normal equations, given the Cholesky `factor` of their matrix.
    fn solve_coefficients(
        &self,
        factor: &Mat<f64>,
        point_indices: &[usize],
        labels: &[u32],
    ) -> Vec<f64> {
        let size = self.column_means.len();
        let mut values = vec![0.0; self.class_terms.iter().flatten().count() * size];
        for (&point_index, &label) in point_indices.iter().zip(labels) {
            let (column, _) = self.class_terms[label as usize].expect("the label is in the sample");
            add_vector(&mut values[column * size..], &self.gather_centered_rows(&[point_index]));
        }
        parallel::for_each(values.chunks_mut(BLOCK_SIZE * size), |block| {
            let class_count = block.len() / size;
            let mut block = MatMut::from_column_major_slice_mut(block, size, class_count);
            solve_lower_triangular_in_place(factor.as_ref(), block.as_mut(), Par::Seq);
            solve_upper_triangular_in_place(factor.transpose(), block, Par::Seq);
        });
        values
    }
}

/// Returns the `class_terms` of a [`RidgeRegression`] for a sample with `labels`.
fn list_class_terms(labels: &[u32], class_count: usize) -> Vec<Option<(usize, f64)>> {
    let mut row_counts = vec![0_u32; class_count];
    labels.iter().for_each(|&label| row_counts[label as usize] += 1);
    let mut column_count = 0;
    let build_terms = |row_count: u32| {
        column_count += usize::from(row_count > 0);
        (row_count > 0).then(|| (column_count - 1, f64::from(row_count) / labels.len() as f64))
    };
    row_counts.into_iter().map(build_terms).collect()
}

fn add_vector(sums: &mut [f64], values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

/// Returns the dot product, from eight independent sums so that the loop vectorizes.
fn compute_dot_product(a: &[f64], b: &[f64]) -> f64 {
    let ((a_chunks, a_tail), (b_chunks, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_tail.iter().zip(b_tail).map(|(a, b)| a * b)).sum()
}
