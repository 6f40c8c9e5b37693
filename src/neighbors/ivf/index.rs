//! The inverted-file (IVF) index: a k-means coarse quantizer that partitions the points into cells.
//!
//! The tree order of high-dimensional points depends only on their values, and training uses
//! neither randomness nor timing. The cells are therefore independent of the order of the input
//! rows, and of the number of threads.

use std::sync::OnceLock;

use crate::data::{LANES, LaneArray, PointIndex, sample_evenly};
use crate::distance::Points;
use crate::kernels::QuantizedBlock;
use crate::math::fast_min;
use crate::neighbors::brute_force::prefilter::QuantizedPoints;
use crate::runtime::{parallel, vectorized};

/// An index of n points has about `CELL_COUNT_FACTOR` × √n cells. With more, the distances to the
/// centroids would cost more than the smaller cells save.
const CELL_COUNT_FACTOR: f64 = 2.5;

/// The number of Lloyd iterations. More would gain only a few percent.
const KMEANS_ITERATIONS: usize = 2;

/// The size of the k-means training sample per cell. More would gain only a few percent.
const TRAINING_ROWS_PER_CELL: usize = 24;

pub(crate) struct IvfIndex {
    pub centroids: CellCentroids,
    /// The number of points in each cell, estimated from the training sample.
    cell_sizes: Vec<usize>,
    /// Initialized as a by-product of the first search that compares every point to the centroids.
    pub assignments: OnceLock<Assignments>,
}

/// The assignment of points to their nearest centroids.
pub(crate) struct Assignments {
    /// The cell of each point.
    pub cell_indices: Vec<u32>,
    /// The inverted lists: the points of each cell, in ascending order.
    pub members: Vec<Vec<PointIndex>>,
}

impl Assignments {
    /// Builds the inverted lists of `cell_count` cells, given the `cell_indices` of the ascending
    /// `point_indices`.
    pub fn new(cell_count: usize, point_indices: &[PointIndex], cell_indices: Vec<u32>) -> Self {
        let mut members = vec![Vec::new(); cell_count];
        cell_indices
            .iter()
            .zip(point_indices)
            .for_each(|(&cell_index, &point_index)| members[cell_index as usize].push(point_index));
        Self { cell_indices, members }
    }
}

/// The centroids, quantized like the points and packed in blocks of 32.
pub(crate) struct CellCentroids {
    pub cell_count: usize,
    pub blocks: Vec<QuantizedBlock>,
}

impl CellCentroids {
    fn new(quantized: &QuantizedPoints, centroids: &[Vec<f64>]) -> Self {
        let cell_count = centroids.len();
        let feature_count = centroids[0].len();
        let centroid_points =
            Points::from_fn(vec![0; cell_count], feature_count, |cell_index, feature_index| {
                centroids[cell_index][feature_index]
            });
        let quantized_centroids = quantized.quantizer.quantize_points(&centroid_points);
        let blocks = (0..cell_count)
            .step_by(LANES)
            .map(|start| quantized_centroids.pack_block(start..cell_count.min(start + LANES)))
            .collect();
        Self { cell_count, blocks }
    }

    /// Returns `summarize_point(point_index, filter_values)` for each of `point_indices`, where
    /// `filter_values` holds the prefilter's distance from the point to each centroid.
    pub fn map_distances<T: Send>(
        &self,
        quantized: &QuantizedPoints,
        point_indices: &[PointIndex],
        summarize_point: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Vec<T> {
        const BLOCKS_PER_TASK: usize = 4;
        let stride = self.blocks.len() * LANES;
        let process_chunk = |point_indices: &[PointIndex]| {
            let packed_rows: Vec<_> = point_indices
                .iter()
                .map(|&point_index| quantized.rows.get_row(point_index as usize))
                .collect();
            let mut filter_values = vec![0.0; point_indices.len() * stride];
            let mut tile = [LaneArray::splat(0.0); LANES];
            let mut summaries = Vec::with_capacity(point_indices.len());
            vectorized!(simd => {
                for (block_index, block) in self.blocks.iter().enumerate() {
                    let outputs = filter_values.chunks_mut(LANES * stride);
                    for (rows, output) in packed_rows.chunks(LANES).zip(outputs) {
                        quantized.quantizer.compute_tile(simd, rows, block, &mut tile);
                        for (values, tile_row) in output.chunks_exact_mut(stride).zip(&tile) {
                            values[block_index * LANES..][..LANES].copy_from_slice(&tile_row.0);
                        }
                    }
                }
                let values_by_point = filter_values.chunks_exact_mut(stride);
                for (&point_index, padded_values) in point_indices.iter().zip(values_by_point) {
                    let values = &mut padded_values[..self.cell_count];
                    summaries.push(summarize_point(point_index as usize, values));
                }
            });
            summaries
        };
        parallel::map(point_indices.chunks(BLOCKS_PER_TASK * LANES), process_chunk)
            .into_iter()
            .flatten()
            .collect()
    }

    /// Assigns each of `point_indices` to the cell with the nearest centroid.
    pub fn assign_points(
        &self,
        quantized: &QuantizedPoints,
        point_indices: &[PointIndex],
    ) -> Assignments {
        let cell_indices = self.map_distances(
            quantized,
            point_indices,
            #[inline(always)]
            |_, filter_values| find_nearest_cell(filter_values).0,
        );
        Assignments::new(self.cell_count, point_indices, cell_indices)
    }
}

impl IvfIndex {
    /// Returns the number of k-means centroids for `point_count` points.
    pub fn select_cell_count(point_count: usize) -> usize {
        let cell_count = (CELL_COUNT_FACTOR * (point_count as f64).sqrt()) as usize;
        cell_count.next_multiple_of(LANES).min(point_count)
    }

    /// Trains the centroids with Lloyd's algorithm on an evenly spaced sample of `points`. Cells
    /// that become empty are dropped.
    pub fn new(points: &Points, quantized: &QuantizedPoints) -> Self {
        let cell_count = Self::select_cell_count(points.len());
        let compute_mean = |point_indices: &Vec<PointIndex>| {
            let mut sums = vec![0.0; points.feature_count];
            let mut point = vec![0.0; points.feature_count];
            vectorized!(_ => for &point_index in point_indices {
                points.copy_point(point_index as usize, 0, &mut point);
                sums.iter_mut().zip(&point).for_each(|(sum, value)| *sum += value);
            });
            sums.into_iter().map(|sum| sum / point_indices.len() as f64).collect::<Vec<_>>()
        };
        let compute_centroids = |members: &[Vec<PointIndex>]| {
            let nonempty_cells = members.iter().filter(|point_indices| !point_indices.is_empty());
            CellCentroids::new(quantized, &parallel::map(nonempty_cells, compute_mean))
        };
        let initial_members: Vec<_> = sample_evenly(points.len(), cell_count)
            .into_iter()
            .map(|point_index| vec![point_index])
            .collect();
        let mut centroids = compute_centroids(&initial_members);
        let training_sample = sample_evenly(points.len(), cell_count * TRAINING_ROWS_PER_CELL);
        let mut cell_sizes = Vec::new();
        for _ in 0..KMEANS_ITERATIONS {
            let Assignments { members, .. } = centroids.assign_points(quantized, &training_sample);
            centroids = compute_centroids(&members);
            cell_sizes = members
                .iter()
                .map(|point_indices| point_indices.len() * points.len() / training_sample.len())
                .filter(|&cell_size| cell_size > 0)
                .collect();
        }
        Self { centroids, cell_sizes, assignments: OnceLock::new() }
    }

    /// Returns the estimated number of points in cell `cell_index`.
    pub fn get_cell_size(&self, cell_index: usize) -> usize {
        self.cell_sizes[cell_index]
    }
}

/// Returns the index and the value of the first minimum of `filter_values`, which has one value per
/// centroid.
#[inline(always)]
pub(crate) fn find_nearest_cell(filter_values: &[f32]) -> (u32, f32) {
    let min_value = fold_values(filter_values, f32::INFINITY, fast_min);
    let contains_min =
        |chunk: &[f32]| chunk.iter().fold(false, |has_min, &value| has_min | (value == min_value));
    let chunk_index = filter_values.chunks(LANES).position(contains_min);
    let start = LANES * chunk_index.expect("no centroid distance is NaN");
    let offset = filter_values[start..].iter().take_while(|&&value| value != min_value).count();
    ((start + offset) as u32, min_value)
}

/// Reduces `values` with `merge_values`, starting from `identity`.
///
/// It uses one accumulator per lane, so the loop vectorizes and has the same order of operations on
/// every processor.
#[inline(always)]
pub(crate) fn fold_values(
    values: &[f32],
    identity: f32,
    merge_values: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (chunks, remainder) = values.as_chunks::<LANES>();
    let mut accumulators = [identity; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            accumulators[lane] = merge_values(accumulators[lane], chunk[lane]);
        }
    }
    accumulators
        .iter()
        .chain(remainder)
        .fold(identity, |result, &value| merge_values(result, value))
}
