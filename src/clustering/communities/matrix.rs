//! A dense single-precision matrix with a row per node, and its SIMD kernels. They use no fused
//! multiply-add, so every instruction set gives the same bits.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::clustering::components::Components;
use crate::graph::WeightedGraph;
use crate::runtime::{self, vectorized};

const LANE_COUNT: usize = 16;
/// The number of centers whose distances are accumulated together, to hide the latency of addition.
const CENTER_BATCH_SIZE: usize = 2;

#[derive(Clone)]
pub(super) struct Matrix {
    pub column_count: usize,
    /// The rows, each padded with zeros to a multiple of [`LANE_COUNT`].
    values: Vec<f32>,
    stride: usize,
}

impl Matrix {
    /// Returns a matrix of zeros. `column_count` must be positive.
    pub fn new(row_count: usize, column_count: usize) -> Self {
        let stride = column_count.next_multiple_of(LANE_COUNT);
        Self { column_count, values: vec![0.0; row_count * stride], stride }
    }

    pub fn row_count(&self) -> usize {
        self.values.len() / self.stride
    }

    #[inline(always)]
    pub fn get_row(&self, row: usize) -> &[f32] {
        &self.values[row * self.stride..][..self.column_count]
    }

    pub fn get_row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.stride..][..self.column_count]
    }

    pub fn iter_rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks(self.stride).map(|row| &row[..self.column_count])
    }

    pub fn select_rows(&self, rows: &[usize]) -> Self {
        let values = rows.iter().flat_map(|row| &self.values[row * self.stride..][..self.stride]);
        Self { values: values.copied().collect(), ..*self }
    }

    /// Returns the product of a sparse matrix of `row_count` rows and `self`. `iter_terms(row)`
    /// yields the column and value of each entry of that row.
    #[inline(always)]
    pub fn combine_rows<I: Iterator<Item = (usize, f32)>>(
        &self,
        row_count: usize,
        iter_terms: impl Fn(usize) -> I,
    ) -> Self {
        runtime::check_cancelled();
        let mut product = Self::new(row_count, self.column_count);
        let (vectors, vectors_per_row) = (self.values.as_chunks().0, self.stride / LANE_COUNT);
        vectorized!(simd => for (row, output) in product.values.chunks_mut(self.stride).enumerate() {
            let output = output.as_chunks_mut::<LANE_COUNT>().0;
            for (source_row, weight) in iter_terms(row) {
                let source: &[[f32; LANE_COUNT]] = &vectors[source_row * vectors_per_row..];
                for (sum, term) in output.iter_mut().zip(source) {
                    let term = f32x16::from_slice(simd, term) * weight;
                    (f32x16::from_slice(simd, sum) + term).store_slice(sum);
                }
            }
        });
        product
    }

    /// Replaces each row by the weighted mean of its neighbors in `graph`, `step_count` times.
    pub fn diffuse_rows(self, graph: &WeightedGraph, step_count: usize) -> Self {
        let degrees = graph.compute_degrees();
        let iter_terms = |node: usize| {
            let scale = degrees[node].recip() as f32;
            graph.get_edges(node).iter().map(move |&(to, weight)| (to as usize, weight * scale))
        };
        (0..step_count).fold(self, |matrix, _| matrix.combine_rows(graph.len(), iter_terms))
    }

    /// Returns the mean row of each of `clusters`.
    pub fn compute_centroids(&self, clusters: &Components) -> Self {
        let members = clusters.list_members();
        self.combine_rows(members.len(), |cluster| {
            let scale = (members[cluster].len() as f32).recip();
            members[cluster].iter().map(move |&node| (node as usize, scale))
        })
    }

    /// Groups the rows by the column of their first minimum.
    pub fn group_rows_by_argmin(&self) -> Components {
        Components::from_keys(self.iter_rows().map(|row| {
            let keep_smaller = |a: (u32, f32), b: (u32, f32)| if b.1 < a.1 { b } else { a };
            (0..).zip(row.iter().copied()).fold((0, f32::INFINITY), keep_smaller).0
        }))
    }

    /// Groups the columns by the row of their first minimum.
    pub fn group_columns_by_argmin(&self) -> Components {
        let (mut minima, mut keys) = (self.get_row(0).to_vec(), vec![0; self.column_count]);
        vectorized!(_ => for (row, values) in (0..).zip(self.iter_rows()) {
            for ((minimum, key), &value) in minima.iter_mut().zip(&mut keys).zip(values) {
                (*minimum, *key) = if value < *minimum { (value, row) } else { (*minimum, *key) };
            }
        });
        Components::from_keys(keys)
    }
}

/// A matrix with a transposed copy, from which distances to a few centers fill every SIMD lane.
pub(super) struct PackedMatrix {
    pub matrix: Matrix,
    /// For each block of [`LANE_COUNT`] rows, one array per column.
    blocks: Vec<[f32; LANE_COUNT]>,
}

impl PackedMatrix {
    pub fn new(matrix: Matrix) -> Self {
        let column_count = matrix.column_count;
        let mut blocks = vec![[0.0; _]; matrix.row_count().div_ceil(LANE_COUNT) * column_count];
        for (row, values) in matrix.iter_rows().enumerate() {
            let block = &mut blocks[row / LANE_COUNT * column_count..];
            block
                .iter_mut()
                .zip(values)
                .for_each(|(lanes, &value)| lanes[row % LANE_COUNT] = value);
        }
        Self { matrix, blocks }
    }

    /// Returns the squared Euclidean distances, with a row for each row of `centers`.
    pub fn compute_squared_distances(&self, centers: &Matrix) -> Matrix {
        runtime::check_cancelled();
        let last_center = centers.row_count() - 1;
        let mut distances = Matrix::new(centers.row_count(), self.matrix.row_count());
        let stride = distances.stride;
        let blocks = self.blocks.chunks(self.matrix.column_count).zip((0..).step_by(LANE_COUNT));
        vectorized!(simd => for (block, first_row) in blocks {
            let batches = distances.values.chunks_mut(CENTER_BATCH_SIZE * stride);
            for (output, first_center) in batches.zip((0..).step_by(CENTER_BATCH_SIZE)) {
                let batch: [&[f32]; CENTER_BATCH_SIZE] = std::array::from_fn(|i| {
                    &centers.get_row(last_center.min(first_center + i))[..block.len()]
                });
                let mut sums = [f32x16::splat(simd, 0.0); CENTER_BATCH_SIZE];
                for (column, lanes) in block.iter().enumerate() {
                    let lanes = f32x16::from_slice(simd, lanes);
                    for (sum, center) in sums.iter_mut().zip(batch) {
                        let difference = lanes - center[column];
                        *sum += difference * difference;
                    }
                }
                for (sum, output) in sums.into_iter().zip(output.chunks_mut(stride)) {
                    sum.store_slice(&mut output[first_row..][..LANE_COUNT]);
                }
            }
        });
        distances
    }
}
