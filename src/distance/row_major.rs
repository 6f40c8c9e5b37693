//! High-dimensional points, read in place from the caller's row-major column.
//!
//! A copy in `f64` blocks would be twice the size of an `f32` column. A view therefore stores only
//! the location of each point, and computes its coordinates on demand.

use std::borrow::Cow;
use std::sync::Arc;

use fearless_simd::dispatch;

use super::fitted_metric::FittedMetric;
use super::metric::Metric;
use super::normalize::normalize_rows;
use crate::data::{Features, LANES, LaneArray, PointIndex, RowIndex, Values, transpose};
use crate::error::Result;
use crate::runtime::{self, parallel, sort};

/// The feature count from which points are stored in row-major order instead of in blocks.
pub(crate) const MIN_ROW_MAJOR_FEATURES: usize = 33;

const ROWS_PER_TASK: usize = 256;

/// Floating-point data in single or double precision.
#[derive(Clone, Copy)]
pub(crate) enum Floats<Single, Double> {
    F32(Single),
    F64(Double),
}

/// Evaluates `$body` with `$slice` bound to the contents of `$floats`, monomorphized for each
/// precision.
macro_rules! with_floats {
    ($floats:expr, $slice:ident => $body:expr) => {{
        #[allow(clippy::useless_conversion, reason = "only one of the arms holds f64")]
        match $floats {
            Floats::F32($slice) => $body,
            Floats::F64($slice) => $body,
        }
    }};
}

type StoredValues<'a> = Floats<Cow<'a, [f32]>, Cow<'a, [f64]>>;

/// The data that a view shares with the views selected from it.
struct SharedStorage<'a> {
    /// The values in row-major order. They are borrowed if the input is a single float column.
    values: StoredValues<'a>,
    scales: Vec<f64>,
    /// The common scale of all non-constant features. It does not apply to the Gower metric.
    scale: f64,
}

#[derive(Clone, Copy)]
struct RowEntry {
    /// The index of the row in [`SharedStorage::values`].
    storage_index: u32,
    normalization: Option<Normalization>,
}

/// The normalization of a row to unit length: division by `max_magnitude`, then multiplication by
/// `factor`.
#[derive(Clone, Copy)]
struct Normalization {
    max_magnitude: f64,
    factor: f64,
}

/// The unscaled values of a point, in their stored precision.
#[derive(Clone, Copy)]
pub(crate) struct StoredRow<'a> {
    pub values: Floats<&'a [f32], &'a [f64]>,
    /// The factor from `values` to coordinates. It is a power of two unless `is_normalized`.
    pub factor: f64,
    /// Whether the coordinates are normalized to unit length, and therefore rounded.
    pub is_normalized: bool,
}

/// The coordinates of a list of high-dimensional points.
pub(crate) struct RowMajorView<'a> {
    storage: Arc<SharedStorage<'a>>,
    entries: Vec<RowEntry>,
}

impl<'a> RowMajorView<'a> {
    pub fn new(
        features: &Features<'a>,
        fitted_metric: &FittedMetric,
        rows: &[RowIndex],
    ) -> Result<Self> {
        let is_single_precision =
            features.columns.iter().all(|column| matches!(column.values, Values::F32(_)));
        let (values, is_borrowed) = match (features.columns, features.columns[0].values) {
            ([_], Values::F32(values)) => (Floats::F32(values.into()), true),
            ([_], Values::F64(values)) => (Floats::F64(values.into()), true),
            _ if is_single_precision => {
                (Floats::F32(copy_row_major(features, rows, |value| value as f32).into()), false)
            }
            _ => (Floats::F64(copy_row_major(features, rows, |value| value).into()), false),
        };
        let storage_indices =
            (0..).zip(rows).map(|(position, &row)| if is_borrowed { row } else { position });
        let mut view = Self::from_values(values, fitted_metric.scales.clone(), storage_indices);
        if fitted_metric.kind == Metric::Cosine
            && let Some(point_index) = view.normalize_points()
        {
            return Err(fitted_metric.kind.build_zero_norm_error(rows[point_index]));
        }
        Ok(view)
    }

    /// Returns a view that owns the coordinates of `rows`, for metrics that need more than scaling.
    /// `write_rows` writes the coordinates of one chunk of rows in row-major order.
    pub fn from_coordinates(
        feature_count: usize,
        rows: &[RowIndex],
        write_rows: impl Fn(&[RowIndex], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let mut values = vec![0.0; rows.len() * feature_count];
        let process_chunk = |(values, rows): (&mut [f64], &[RowIndex])| write_rows(rows, values);
        parallel::map(
            values.chunks_mut(LANES * feature_count).zip(rows.chunks(LANES)),
            process_chunk,
        )
        .into_iter()
        .collect::<Result<()>>()?;
        Ok(Self::from_values(
            Floats::F64(values.into()),
            vec![1.0; feature_count],
            0..rows.len() as u32,
        ))
    }

    fn from_values(
        values: StoredValues<'a>,
        scales: Vec<f64>,
        storage_indices: impl Iterator<Item = u32>,
    ) -> Self {
        let scale = scales.iter().copied().fold(0.0, f64::max);
        let entries = storage_indices
            .map(|storage_index| RowEntry { storage_index, normalization: None })
            .collect();
        Self { storage: Arc::new(SharedStorage { values, scales, scale }), entries }
    }

    /// Scales each point to unit length. Returns the index of the first zero vector, if any.
    fn normalize_points(&mut self) -> Option<usize> {
        let process_block = |block_index: usize| {
            let (magnitudes, factors) = dispatch!(runtime::simd_level(), _ => {
                normalize_rows(&mut self.build_block(block_index)[..], false)
            });
            std::array::from_fn::<_, LANES, _>(|lane| Normalization {
                max_magnitude: magnitudes[lane],
                factor: factors[lane],
            })
        };
        let block_count = self.entries.len().div_ceil(LANES);
        let blocks = parallel::collect(block_count, ROWS_PER_TASK / LANES, process_block);
        let normalizations = blocks.as_flattened();
        for (entry, &normalization) in self.entries.iter_mut().zip(normalizations) {
            entry.normalization = Some(normalization);
        }
        normalizations.iter().position(|normalization| normalization.max_magnitude == 0.0)
    }

    /// Returns a view of the points at `point_indices`.
    pub fn select_points(&self, point_indices: &[PointIndex]) -> Self {
        let entries =
            point_indices.iter().map(|&point_index| self.entries[point_index as usize]).collect();
        Self { storage: self.storage.clone(), entries }
    }

    /// Returns the point indices in an order that depends only on the values of the points.
    pub fn argsort_by_content(&self) -> Vec<PointIndex> {
        let feature_count = self.storage.scales.len();
        with_floats!(&self.storage.values, values => {
            let get_row = |point_index: PointIndex| {
                let storage_index = self.entries[point_index as usize].storage_index as usize;
                &values[storage_index * feature_count..][..feature_count]
            };
            let mut keys = parallel::collect(self.entries.len(), 16 * ROWS_PER_TASK, |i| {
                let point_index = i as PointIndex;
                ((f64::from(get_row(point_index)[0]) + 0.0).to_bits(), point_index)
            });
            sort::by_key(&mut keys, |&key| key);
            for ties in keys.chunk_by_mut(|a, b| a.0 == b.0) {
                ties.sort_by(|a, b| {
                    runtime::check_cancelled();
                    get_row(a.1).partial_cmp(get_row(b.1)).expect("no value is NaN")
                });
            }
            keys.into_iter().map(|(_, point_index)| point_index).collect()
        })
    }

    pub fn is_single_precision(&self) -> bool {
        matches!(self.storage.values, Floats::F32(_))
    }

    #[inline(always)]
    pub fn get_stored_row(&self, point_index: usize) -> StoredRow<'_> {
        let RowEntry { storage_index, normalization } = self.entries[point_index];
        let feature_count = self.storage.scales.len();
        let range =
            storage_index as usize * feature_count..(storage_index as usize + 1) * feature_count;
        let values = match &self.storage.values {
            Floats::F32(values) => Floats::F32(&values[range]),
            Floats::F64(values) => Floats::F64(&values[range]),
        };
        let factor = match normalization {
            Some(Normalization { max_magnitude, factor }) => factor / max_magnitude,
            None => self.storage.scale,
        };
        StoredRow { values, factor, is_normalized: normalization.is_some() }
    }

    /// Writes the coordinates of the point at `point_index` to `out`, starting at `first_feature`.
    #[inline(always)]
    pub fn copy_point(&self, point_index: usize, first_feature: usize, out: &mut [f64]) {
        let RowEntry { storage_index, normalization } = self.entries[point_index];
        let scales = &self.storage.scales;
        let start = storage_index as usize * scales.len() + first_feature;
        with_floats!(&self.storage.values, values => {
            let pairs = out.iter_mut().zip(&values[start..]);
            match normalization {
                Some(Normalization { max_magnitude, factor }) => for (out, &value) in pairs {
                    *out = f64::from(value) / max_magnitude * factor;
                },
                None => for ((out, &value), scale) in pairs.zip(&scales[first_feature..]) {
                    *out = f64::from(value) * scale;
                },
            }
        });
    }

    /// Builds the block at `block_index`, with one [`LaneArray`] per feature, padded with the last
    /// point.
    pub fn build_block(&self, block_index: usize) -> Vec<LaneArray> {
        /// The number of features whose lane arrays fit in the L1 cache while they are filled.
        const FEATURES_PER_CHUNK: usize = 64;
        let last_point = self.entries.len() - 1;
        let mut lane_arrays = vec![LaneArray::splat(0.0); self.storage.scales.len()];
        let mut rows = [[0.0; FEATURES_PER_CHUNK]; LANES];
        for (first_feature, lane_arrays) in
            (0..).step_by(FEATURES_PER_CHUNK).zip(lane_arrays.chunks_mut(FEATURES_PER_CHUNK))
        {
            dispatch!(runtime::simd_level(), _ => for (lane, row) in rows.iter_mut().enumerate() {
                let point_index = last_point.min(block_index * LANES + lane);
                self.copy_point(point_index, first_feature, &mut row[..lane_arrays.len()]);
            });
            transpose(rows.each_ref().map(|row| &row[..]), lane_arrays);
        }
        lane_arrays
    }
}

/// Returns the features of `rows` in row-major order, mapped by `convert`.
fn copy_row_major<T: Copy + Default + Send>(
    features: &Features,
    rows: &[RowIndex],
    convert: impl Fn(f64) -> T + Sync,
) -> Vec<T> {
    let feature_count = features.feature_count();
    let mut values = vec![T::default(); rows.len() * feature_count];
    let tasks = values.chunks_mut(2 * LANES * feature_count).zip(rows.chunks(2 * LANES));
    parallel::for_each(tasks, |(values, rows)| {
        for (feature_index, feature) in features.flattened.iter().enumerate() {
            feature.for_each(rows, |i, value| {
                values[i * feature_count + feature_index] = convert(value)
            });
        }
    });
    values
}
