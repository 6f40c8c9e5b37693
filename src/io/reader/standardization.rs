//! Outlier-resistant standardization of a numeric column.
//!
//! The *inliers* are the central values, extended outward for as long as no gap is much wider than
//! their range. The few values beyond are outliers. They do not enter the mean and the standard
//! deviation, and are moved to just outside the inliers' range, in their order. On a column without
//! outliers, the result is the z-score.

use serde::Deserialize;

use super::error::Result;
use super::feature_matrix::{FeatureColumn, FeatureMatrix, Storage};
use crate::data::to_sort_key;
use crate::math::{compensated_sum, compute_power_of_two_scale, find_median};
use crate::runtime::{self, parallel, sort};

/// At most `1 / TAIL_DIVISOR` of the values at each end are outliers.
const TAIL_DIVISOR: usize = 20;

/// A column with fewer values has no outliers.
const MIN_VALUE_COUNT: usize = 10;

/// Outliers start at a gap of more than this many times the inliers' range.
const MAX_INLIER_GAP: f64 = 3.0;

/// Among the outliers, each gap shrinks to at most this fraction of the inliers' range, and all the
/// gaps at one end to at most that range.
const MAX_OUTLIER_GAP: f64 = 0.5;

/// Units differ if the largest extent of a column exceeds the lower quartile of the extents by this
/// factor.
const MIN_UNIT_RATIO: f64 = 8.0;

/// A gap counts toward a column's extent up to this many times its median gap.
const MAX_EXTENT_GAP: f64 = 8.0;

/// The transformation that is fitted to one column. It ignores values that are not finite.
pub struct Standardizer {
    /// Each distinct outlier, ascending, with its replacement.
    outliers: Vec<(f64, f64)>,
    /// A power of two that keeps squares in range. `mean` and `std_dev` are in its units.
    scale: f64,
    mean: f64,
    std_dev: f64,
}

impl Standardizer {
    pub fn fit(values: &[f64]) -> Self {
        // Sorting also makes every sum independent of the row order.
        let mut sorted: Vec<f64> =
            values.iter().copied().filter(|value| value.is_finite()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let [start, end] = find_inliers(&sorted);
        let inliers = &sorted[start..end];
        let [low, high] = [inliers.first(), inliers.last()].map(|value| *value.unwrap_or(&0.0));

        let mut outliers = shrink_gaps(low, sorted[..start].iter().rev(), high - low);
        outliers.reverse();
        outliers.extend(shrink_gaps(high, sorted[end..].iter(), high - low));

        let scale = compute_power_of_two_scale(0, high.max(-low).abs());
        let inlier_count = inliers.len() as f64;
        let mean = compensated_sum(inliers.iter().map(|value| value * scale)) / inlier_count;
        let variance = compensated_sum(inliers.iter().map(|value| (value * scale - mean).powi(2)))
            / inlier_count;
        let (mean, std_dev) = if low < high { (mean, variance.sqrt()) } else { (low * scale, 1.0) };
        Self { outliers, scale, mean, std_dev }
    }

    /// Returns the replacement for `value`, in the column's original units, if it is an outlier.
    pub fn replace_outlier(&self, value: f64) -> Option<f64> {
        let i = self.outliers.partition_point(|&(outlier, _)| outlier < value);
        self.outliers.get(i).filter(|entry| entry.0 == value).map(|entry| entry.1)
    }

    pub fn transform(&self, value: f64) -> f64 {
        (self.replace_outlier(value).unwrap_or(value) * self.scale - self.mean) / self.std_dev
    }
}

/// Returns the start and end indices of the inliers among the `sorted` values.
fn find_inliers(sorted: &[f64]) -> [usize; 2] {
    let value_count = sorted.len();
    if value_count < MIN_VALUE_COUNT {
        return [0, value_count];
    }
    let tail_count = (value_count / TAIL_DIVISOR).max(1);
    let (mut start, mut end) = (tail_count, value_count - tail_count);
    loop {
        let range = sorted[end - 1] - sorted[start];
        let gap_below = (start > 0).then(|| sorted[start] - sorted[start - 1]);
        let gap_above = (end < value_count).then(|| sorted[end] - sorted[end - 1]);
        let gap = gap_below.into_iter().chain(gap_above).reduce(f64::min);
        // A range of 0 defines no scale, so in that case the nearest other value is an inlier.
        match gap.filter(|&gap| range == 0.0 || gap <= MAX_INLIER_GAP * range) {
            None => return [start, end],
            gap if gap == gap_below => start -= 1,
            _ => end += 1,
        }
    }
}

/// Returns each distinct value of `outliers` with its replacement. They are ordered outward from
/// the inlier `boundary`, and `range` is the range of the inliers.
fn shrink_gaps<'v>(
    boundary: f64,
    outliers: impl Iterator<Item = &'v f64>,
    range: f64,
) -> Vec<(f64, f64)> {
    let mut offsets = Vec::new();
    let mut previous = boundary;
    let mut offset = 0.0_f64;
    for &value in outliers {
        if value != previous {
            offset += (value - previous).clamp(-MAX_OUTLIER_GAP * range, MAX_OUTLIER_GAP * range);
            offsets.push((value, offset));
            previous = value;
        }
    }
    let factor = (range / offset.abs()).min(1.0);
    offsets.into_iter().map(|(value, offset)| (value, boundary + offset * factor)).collect()
}

/// The cases in which the numeric columns of width 1 are standardized.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standardize {
    Never,
    Always,
    /// Only if their units evidently differ.
    Auto,
}

/// Standardizes the numeric columns of width 1 under `rule`, with statistics from the scored rows.
pub(super) fn standardize_columns(matrix: &mut FeatureMatrix, rule: Standardize) -> Result<()> {
    if rule == Standardize::Never || (rule == Standardize::Auto && !have_different_units(matrix)) {
        return Ok(());
    }
    let FeatureMatrix { is_excluded, columns } = matrix;
    let is_excluded = &is_excluded[..];
    let standardize_column = |FeatureColumn { storage, .. }: &mut FeatureColumn| {
        runtime::check_allocation(2 * size_of::<f64>() * is_excluded.len())?;
        let mut values = match storage {
            Storage::F32(values) => values.iter().copied().map(f64::from).collect(),
            Storage::F64(values) => values.to_vec(),
            Storage::Nullable(values) => std::mem::take(values),
            _ => return Ok(()),
        };
        let rows = values.iter_mut().zip(is_excluded);
        rows.filter(|(_, is_excluded)| **is_excluded).for_each(|(value, _)| *value = f64::NAN);
        let standardizer = Standardizer::fit(&values);
        values.iter_mut().for_each(|value| *value = standardizer.transform(*value));
        *storage = match storage {
            Storage::Nullable(_) => Storage::Nullable(values),
            _ => Storage::F64(values.into()),
        };
        Ok(())
    };
    let scalar_columns = columns.iter_mut().filter(|column| column.width == 1);
    parallel::map(scalar_columns, standardize_column).into_iter().collect()
}

/// Returns whether the non-constant numeric columns of width 1 differ widely in extent.
fn have_different_units(matrix: &FeatureMatrix) -> bool {
    let measure_column = |column: &FeatureColumn| {
        let get_value = |row: usize| match &column.storage {
            Storage::F32(values) => values[row].into(),
            Storage::F64(values) => values[row],
            _ => f64::NAN,
        };
        let rows = (0..matrix.is_excluded.len()).filter(|&row| !matrix.is_excluded[row]);
        measure_extent(rows.map(get_value).filter(|value| value.is_finite()).collect())
    };
    let scalar_columns = matrix.columns.iter().filter(|column| column.width == 1);
    let mut extents: Vec<f64> =
        parallel::map(scalar_columns, measure_column).into_iter().flatten().collect();
    extents.sort_unstable_by(f64::total_cmp);
    extents
        .last()
        .is_some_and(|&largest| largest > MIN_UNIT_RATIO * extents[(extents.len() - 1) / 4])
}

/// Returns the length of the range that `values` occupy, or `None` if they are all equal. Unlike the
/// standard deviation, it does not grow with outliers or with the gaps between clusters.
fn measure_extent(mut values: Vec<f64>) -> Option<f64> {
    sort::by_key(&mut values, |&value| to_sort_key(value));
    let gaps = values.array_windows().map(|[a, b]| b - a).filter(|&gap| gap > 0.0);
    let max_gap = MAX_EXTENT_GAP * find_median(&mut Vec::from_iter(gaps.clone()))?;
    Some(gaps.map(|gap| gap.min(max_gap)).sum())
}
