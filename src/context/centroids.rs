//! Class centroids and within-class dispersion, computed in two passes directly from the input
//! columns.

use std::sync::Arc;

use super::dataset::{Class, Dataset};
use super::scoring_context::ScoringContext;
use super::sparse_centroids::SparseCentroids;
use crate::data::RowIndex;
use crate::distance::{FittedMetric, Points, Representation, SparseSource, SparseVector};
use crate::error::Result;
use crate::math::{compensated_sum, mean, reduce_lanes, two_sum};
use crate::runtime::{self, parallel, vectorized};

/// The maximum number of chunks in which rows are summed. It is constant, so that the result does
/// not depend on the thread count.
const MAX_CHUNKS: usize = 64;

/// The number of values that are copied from the columns at a time, sized for the L1 cache.
const BATCH_SIZE: usize = 4096;

/// The centroids and dispersion of the classes, in the fitted metric's scaled units.
pub(crate) struct Centroids {
    pub(super) coordinates: CentroidCoordinates,
    /// The between-class sum of squares: the sum over the rows of the squared distance from their
    /// class centroid to the overall centroid.
    pub between_scatter: f64,
    /// For each class, the sum of its rows' squared distances to the centroid.
    pub scatters: Vec<f64>,
    /// For each class, the mean of its rows' distances to the centroid.
    pub mean_distances: Vec<f64>,
}

pub(crate) enum CentroidCoordinates {
    /// A row-major matrix with one row per class.
    Dense {
        feature_count: usize,
        means: CompensatedSums,
    },
    Sparse(Arc<Vec<SparseVector>>),
}

pub(crate) fn estimate_centroids_cost(context: &ScoringContext) -> f64 {
    context.point_set.len() as f64 * (50.0 + 15.0 * context.fitted_metric.coordinate_count() as f64)
}

pub(crate) fn get_centroids(context: &ScoringContext) -> Result<Arc<Centroids>> {
    let data = context.data;
    context.cache.get_or_compute((), || {
        if context.fitted_metric.representation == Representation::Sparse {
            return SparseCentroids::new(data, &context.fitted_metric).map(Centroids::from_sparse);
        }
        runtime::check_allocation(
            8 * size_of::<f64>() * data.classes.len() * data.features.feature_count(),
        )?;
        Centroids::new(data, &context.fitted_metric)
    })
}

impl Centroids {
    /// Computes the centroids in double-double precision. A large offset therefore loses no
    /// accuracy, equal centroids are equal in any row order, and a class of equal rows has a
    /// dispersion of exactly 0.
    fn new(data: &Dataset, fitted_metric: &FittedMetric) -> Result<Self> {
        let feature_count = data.features.feature_count();
        let class_count = data.classes.len();
        let mut means = CompensatedSums::from_rows(
            data,
            fitted_metric,
            class_count * feature_count,
            #[inline(always)]
            |sums, class_index, values| {
                let high = &mut sums.high[class_index * feature_count..][..feature_count];
                let low = &mut sums.low[class_index * feature_count..][..feature_count];
                for ((high, low), &value) in high.iter_mut().zip(low).zip(values) {
                    two_sum(high, low, value);
                }
            },
        )?;
        means.divide_entries(|i| data.classes[i / feature_count].len() as f64);

        let totals = CompensatedSums::from_rows(
            data,
            fitted_metric,
            2 * class_count,
            #[inline(always)]
            |sums, class_index, values| {
                let squared_distance = compute_squared_distance(
                    values,
                    &means.high[class_index * feature_count..],
                    &means.low[class_index * feature_count..],
                );
                sums.high[class_index] += squared_distance;
                sums.high[class_count + class_index] += squared_distance.sqrt();
            },
        )?;
        let get_total = |i: usize| totals.high[i] + totals.low[i];
        // Coordinates are relative to the first centroid, so equal centroids give exactly 0.
        let get_coordinate = |class_index: usize, feature_index: usize| {
            means.subtract_entries(class_index * feature_count + feature_index, feature_index)
        };
        let between_scatter = compensated_sum((0..feature_count).map(|feature_index| {
            let weighted = (0..)
                .zip(&data.classes)
                .map(|(i, class)| (get_coordinate(i, feature_index), class.len() as f64));
            let overall_mean =
                compensated_sum(weighted.clone().map(|(offset, size)| offset * size))
                    / data.non_noise.len() as f64;
            compensated_sum(weighted.map(|(offset, size)| size * (offset - overall_mean).powi(2)))
        }));
        let compute_mean_distance = |(i, class): (usize, &Class)| get_total(i) / class.len() as f64;
        Ok(Self {
            between_scatter,
            scatters: Vec::from_fn(class_count, get_total),
            mean_distances: (class_count..).zip(&data.classes).map(compute_mean_distance).collect(),
            coordinates: CentroidCoordinates::Dense { feature_count, means },
        })
    }

    fn from_sparse(centroids: SparseCentroids) -> Self {
        let SparseCentroids { coordinates, squared_distances, between_scatter } = centroids;
        let compute_scatter = |squares: &Vec<f64>| compensated_sum(squares.iter().copied());
        let compute_mean_distance =
            |squares: &Vec<f64>| mean(&Vec::from_iter(squares.iter().map(|square| square.sqrt())));
        Self {
            coordinates: CentroidCoordinates::Sparse(Arc::new(coordinates)),
            between_scatter,
            scatters: squared_distances.iter().map(compute_scatter).collect(),
            mean_distances: squared_distances.iter().map(compute_mean_distance).collect(),
        }
    }

    /// Returns the centroids as one point per class.
    pub fn to_points(&self) -> Points<'static> {
        let class_indices: Vec<RowIndex> = (0..self.mean_distances.len() as RowIndex).collect();
        match &self.coordinates {
            CentroidCoordinates::Dense { feature_count, means } => {
                Points::from_fn(class_indices, *feature_count, |class_index, feature_index| {
                    means.subtract_entries(
                        class_index * feature_count + feature_index,
                        feature_index,
                    )
                })
            }
            CentroidCoordinates::Sparse(vectors) => Points::from_source(
                &class_indices,
                SparseSource::from_euclidean_vectors(vectors.clone()),
            ),
        }
    }
}

/// Returns the squared Euclidean distance from `values` to the point `high + low`.
#[inline(always)]
fn compute_squared_distance(values: &[f64], high: &[f64], low: &[f64]) -> f64 {
    let square_difference = |value: f64, high: f64, low: f64| ((value - high) - low).powi(2);
    let (chunks, remainder) = values.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for ((chunk, high), low) in
        chunks.iter().zip(high.as_chunks::<16>().0).zip(low.as_chunks::<16>().0)
    {
        (0..16)
            .for_each(|lane| sums[lane] += square_difference(chunk[lane], high[lane], low[lane]));
    }
    let chunk_sum = if chunks.is_empty() { 0.0 } else { reduce_lanes(sums, |a, b| a + b) };
    (values.len() - remainder.len()..values.len())
        .fold(chunk_sum, |sum, i| sum + square_difference(values[i], high[i], low[i]))
}

/// An array of double-double numbers: entry `i` is `high[i] + low[i]`.
pub(crate) struct CompensatedSums {
    pub high: Vec<f64>,
    pub low: Vec<f64>,
}

impl CompensatedSums {
    fn subtract_entries(&self, a: usize, b: usize) -> f64 {
        (self.high[a] - self.high[b]) + (self.low[a] - self.low[b])
    }

    /// Returns `sum_count` sums, accumulated by calling `add_row(sums, class_index, values)` for
    /// each non-noise row.
    fn from_rows(
        data: &Dataset,
        fitted_metric: &FittedMetric,
        sum_count: usize,
        add_row: impl Fn(&mut Self, usize, &[f64]) + Sync,
    ) -> Result<Self> {
        let Dataset { features, non_noise, classes, encoder, labels, .. } = data;
        let feature_count = features.feature_count();
        let build_zeros = || Self { high: vec![0.0; sum_count], low: vec![0.0; sum_count] };
        let sum_chunk = |rows: &[RowIndex]| -> Result<Self> {
            let mut sums = build_zeros();
            let mut values = vec![0.0; BATCH_SIZE.div_ceil(feature_count) * feature_count];
            for rows in rows.chunks(BATCH_SIZE.div_ceil(feature_count)) {
                runtime::check_cancelled();
                vectorized!(_ => {
                    fitted_metric.copy_rows(features, rows, &mut values)?;
                    for (&row, values) in rows.iter().zip(values.chunks_exact(feature_count)) {
                        let class_index = encoder.encode_label(labels[row as usize]) as usize;
                        add_row(&mut sums, class_index, values);
                    }
                    Ok(())
                })?;
            }
            Ok(sums)
        };
        let chunk_size = non_noise.len().div_ceil(MAX_CHUNKS).max(4096).max(16 * classes.len());
        let mut total = build_zeros();
        for sums in parallel::map(non_noise.rows.chunks(chunk_size), sum_chunk) {
            let sums: Self = sums?;
            for i in 0..sum_count {
                total.low[i] += sums.low[i];
                two_sum(&mut total.high[i], &mut total.low[i], sums.high[i]);
            }
        }
        Ok(total)
    }

    /// Divides entry `i` by `get_divisor(i)`. The quotient is stored as the nearest float and its
    /// residual, so equal quotients have the same representation.
    fn divide_entries(&mut self, get_divisor: impl Fn(usize) -> f64) {
        for (i, (high, low)) in self.high.iter_mut().zip(&mut self.low).enumerate() {
            let divisor = get_divisor(i);
            let mut sum = *high;
            let mut rounding_error = 0.0;
            two_sum(&mut sum, &mut rounding_error, *low);
            let compute_residual =
                |quotient: f64| ((-quotient).mul_add(divisor, sum) + rounding_error) / divisor;
            *high = sum / divisor + compute_residual(sum / divisor);
            *low = compute_residual(*high);
        }
    }
}
