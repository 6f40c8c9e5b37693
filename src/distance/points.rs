//! Points in the block layout that the SIMD kernels read.

use std::borrow::Cow;
use std::sync::Arc;

use super::fitted_metric::{FittedMetric, Representation};
use super::metric::Metric;
use super::normalize::normalize_rows;
use super::precomputed::{ColumnSelection, PrecomputedSource};
use super::row_major::{MIN_ROW_MAJOR_FEATURES, RowMajorView};
use super::source::DistanceSource;
use super::sparse::SparseSource;
use crate::data::{
    Features, LANE_ARRAYS_PER_TASK, LANES, LaneArray, Mask, PointIndex, RowIndex,
    build_lane_arrays, sample_evenly, to_block_and_lane,
};
use crate::error::Result;
use crate::runtime::parallel;

/// A list of points, whose distances come from their coordinates or from a [`DistanceSource`].
///
/// A block of coordinates has one [`LaneArray`] per feature. The last block is padded with copies
/// of a real point, so padding does not change any bounding box.
pub(crate) struct Points<'a> {
    /// The input row of each point.
    pub rows: Vec<RowIndex>,
    /// The number of coordinates, or 0 with a `source`. A zero-dimensional bounding box prunes
    /// nothing, so searches then visit every point.
    pub feature_count: usize,
    /// The coordinates, block by block. It is empty if `row_major` builds each block on demand.
    pub lane_arrays: Vec<LaneArray>,
    /// The coordinates of high-dimensional points.
    pub row_major: Option<RowMajorView<'a>>,
    pub source: Option<Box<dyn DistanceSource + 'a>>,
}

impl<'a> Points<'a> {
    /// Returns the points of `rows`, in the representation of `fitted_metric`.
    pub fn new(
        features: &Arc<Features<'a>>,
        fitted_metric: &Arc<FittedMetric>,
        rows: &[RowIndex],
    ) -> Result<Self> {
        let (features, fitted_metric) = (features.clone(), fitted_metric.clone());
        Ok(match fitted_metric.representation {
            Representation::Coordinates => Self::from_coordinates(&features, &fitted_metric, rows)?,
            Representation::Sparse => {
                Self::from_source(rows, SparseSource::from_features(features, fitted_metric, rows)?)
            }
            Representation::Precomputed { is_symmetric } => {
                let columns = ColumnSelection::new(rows);
                let scale = fitted_metric.scale;
                let source = PrecomputedSource { features, columns, scale, is_symmetric };
                Self::from_source(rows, source)
            }
        })
    }

    /// Returns the coordinates of `rows`: in blocks if they are low-dimensional, and otherwise in
    /// row-major order.
    fn from_coordinates(
        features: &Features<'a>,
        fitted_metric: &FittedMetric,
        rows: &[RowIndex],
    ) -> Result<Self> {
        let view = match fitted_metric.kind {
            Metric::Haversine => return Ok(Self::from_latitude_longitude(features, rows)),
            _ if fitted_metric.coordinate_count() < MIN_ROW_MAJOR_FEATURES => {
                return Self::from_blocks(features, fitted_metric, rows);
            }
            Metric::Correlation | Metric::Hamming => {
                RowMajorView::from_coordinates(features.feature_count(), rows, |rows, values| {
                    let points = Self::from_blocks(features, fitted_metric, rows)?;
                    let outputs = values.chunks_mut(points.feature_count).enumerate();
                    outputs.for_each(|(point_index, out)| points.copy_point(point_index, 0, out));
                    Ok(())
                })?
            }
            _ => RowMajorView::new(features, fitted_metric, rows)?,
        };
        Ok(Self::from_row_major(rows.to_vec(), features.feature_count(), view))
    }

    /// Copies the coordinates of `rows` into blocks.
    fn from_blocks(
        features: &Features,
        fitted_metric: &FittedMetric,
        rows: &[RowIndex],
    ) -> Result<Self> {
        let feature_count = features.feature_count();
        let build_lane_array = |array_index: usize| {
            let first_point = array_index / feature_count * LANES;
            let feature_index = array_index % feature_count;
            let rows = &rows[first_point..rows.len().min(first_point + LANES)];
            let scale = fitted_metric.scales[feature_index];
            let mut values = LaneArray::splat(0.0);
            features.flattened[feature_index]
                .for_each(rows, |lane, value| values[lane] = value * scale);
            if let Some(codebook) = fitted_metric.codebooks.get(feature_index)
                && !codebook.is_empty()
            {
                values.0 =
                    values.map(|value| codebook.partition_point(|&entry| entry < value) as f64);
            }
            let last_value = values[rows.len() - 1];
            values[rows.len()..].fill(last_value);
            values
        };
        let array_count = rows.len().div_ceil(LANES) * feature_count;
        let lane_arrays = parallel::collect(array_count, LANE_ARRAYS_PER_TASK, build_lane_array);
        let mut points =
            Self { rows: rows.to_vec(), feature_count, lane_arrays, row_major: None, source: None };
        if fitted_metric.kind.is_angular()
            && let Some(point_index) =
                points.normalize_points(fitted_metric.kind == Metric::Correlation)
        {
            return Err(fitted_metric.kind.build_zero_norm_error(rows[point_index]));
        }
        Ok(points)
    }

    /// Converts the latitudes and longitudes of `rows` to unit vectors, whose chord length
    /// increases with the great-circle distance.
    fn from_latitude_longitude(features: &Features, rows: &[RowIndex]) -> Self {
        let compute_unit_vector = |point_index: usize| {
            let [(sin_latitude, cos_latitude), (sin_longitude, cos_longitude)] =
                [0, 1].map(|i| features.flattened[i].get_value(rows[point_index]).sin_cos());
            [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude]
        };
        let split_axes = |block: LaneArray<[f64; 3]>| {
            [0, 1, 2].map(|axis| LaneArray(block.map(|vector| vector[axis])))
        };
        let blocks = build_lane_arrays(rows.len(), compute_unit_vector);
        let lane_arrays = blocks.into_iter().flat_map(split_axes).collect();
        Self { rows: rows.to_vec(), feature_count: 3, lane_arrays, row_major: None, source: None }
    }

    /// Returns points without coordinates, whose distances `source` provides.
    pub fn from_source(rows: &[RowIndex], source: impl DistanceSource + 'a) -> Self {
        Self {
            rows: rows.to_vec(),
            feature_count: 0,
            lane_arrays: Vec::new(),
            row_major: None,
            source: Some(Box::new(source)),
        }
    }

    fn from_row_major(rows: Vec<RowIndex>, feature_count: usize, view: RowMajorView<'a>) -> Self {
        Self { rows, feature_count, lane_arrays: Vec::new(), row_major: Some(view), source: None }
    }

    /// Returns points whose coordinates are `get_value(point_index, feature_index)`.
    pub fn from_fn(
        rows: Vec<RowIndex>,
        feature_count: usize,
        get_value: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let point_count = rows.len();
        let lane_arrays =
            Vec::from_fn(point_count.div_ceil(LANES) * feature_count, |array_index| {
                let first_point = array_index / feature_count * LANES;
                let feature_index = array_index % feature_count;
                LaneArray(std::array::from_fn(|lane| {
                    get_value((first_point + lane).min(point_count - 1), feature_index)
                }))
            });
        Self { rows, feature_count, lane_arrays, row_major: None, source: None }
    }

    /// Returns the points at `point_indices`. The `rows` of the result are those indices, not input
    /// rows.
    pub fn select_points(&self, point_indices: Vec<PointIndex>) -> Self {
        if let Some(view) = &self.row_major {
            let view = view.select_points(&point_indices);
            return Self::from_row_major(point_indices, self.feature_count, view);
        }
        Self::from_fn(point_indices.clone(), self.feature_count, |i, feature_index| {
            let (block_index, lane) = to_block_and_lane(point_indices[i] as usize);
            self.lane_arrays[block_index * self.feature_count + feature_index][lane]
        })
    }

    /// Builds and stores all blocks of row-major points, for computations that read each block many
    /// times for only a few query points.
    pub fn cache_blocks(&mut self) {
        if let Some(view) = self.row_major.as_ref().filter(|_| self.lane_arrays.is_empty()) {
            let mut lane_arrays =
                vec![LaneArray::splat(0.0); self.block_count() * self.feature_count];
            let blocks = lane_arrays.chunks_mut(self.feature_count).enumerate();
            parallel::for_each(blocks, |(block_index, lane_arrays)| {
                lane_arrays.copy_from_slice(&view.build_block(block_index))
            });
            self.lane_arrays = lane_arrays;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Scales each point to unit length, after subtracting its mean if `is_centered`. Returns the
    /// index of the first point whose norm is 0, if any.
    fn normalize_points(&mut self, is_centered: bool) -> Option<usize> {
        let blocks = self.lane_arrays.chunks_mut(self.feature_count).enumerate();
        let zero_norm_points = parallel::map(blocks, |(block_index, block)| {
            let (magnitudes, _) = normalize_rows(block, is_centered);
            Some(block_index * LANES + magnitudes.iter().position(|&value| value == 0.0)?)
        });
        zero_norm_points.into_iter().flatten().next()
    }

    #[inline]
    pub fn block_count(&self) -> usize {
        self.len().div_ceil(LANES)
    }

    /// Returns the block at `block_index`. Building a block of row-major points costs about as much
    /// as computing the distances from four points to it.
    #[inline(always)]
    pub fn get_block(&self, block_index: usize) -> Cow<'_, [LaneArray]> {
        match &self.row_major {
            Some(view) if self.lane_arrays.is_empty() => view.build_block(block_index).into(),
            _ => self.lane_arrays[block_index * self.feature_count..][..self.feature_count].into(),
        }
    }

    /// Returns the lanes of the block at `block_index` that are not padding.
    #[inline]
    pub fn valid_lanes(&self, block_index: usize) -> Mask {
        Mask::MAX >> (LANES - (self.len() - block_index * LANES).min(LANES))
    }

    /// Writes the coordinates of the point at `point_index` to `out`, starting at `first_feature`.
    #[inline(always)]
    pub fn copy_point(&self, point_index: usize, first_feature: usize, out: &mut [f64]) {
        if let Some(view) = &self.row_major {
            return view.copy_point(point_index, first_feature, out);
        }
        let (block_index, lane) = to_block_and_lane(point_index);
        let lane_arrays = &self.lane_arrays[block_index * self.feature_count..]
            [first_feature..self.feature_count];
        out.iter_mut().zip(lane_arrays).for_each(|(out, values)| *out = values[lane]);
    }

    /// Returns the coordinates of the point at `point_index`.
    pub fn get_point(&self, point_index: usize) -> Vec<f64> {
        let mut point = vec![0.0; self.feature_count];
        self.copy_point(point_index, 0, &mut point);
        point
    }

    /// Returns the coordinate-wise median of a small sample, as a center that is robust to
    /// outliers.
    pub fn estimate_center(&self) -> Vec<f64> {
        let point_indices = sample_evenly(self.len(), (self.len() / 8).clamp(3, 63));
        let sample: Vec<_> =
            point_indices.into_iter().map(|i| self.get_point(i as usize)).collect();
        Vec::from_fn(self.feature_count, |feature_index| {
            let mut values: Vec<f64> = sample.iter().map(|point| point[feature_index]).collect();
            *values.select_nth_unstable_by(sample.len() / 2, f64::total_cmp).1
        })
    }
}
