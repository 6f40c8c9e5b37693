//! A metric fitted to the data, and the conversions between its forms of distance.
//!
//! - The *reduced* distance is what kernels compute and searches compare, such as the squared
//!   Euclidean distance of the scaled features. It increases with the distance.
//! - The *scaled* distance is the distance up to a constant factor, which suffices for ratios.
//! - The *distance* is in the units of the caller's features.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::metric::Metric;
use super::norm::Norm;
use super::normalize::normalize_rows;
use super::precomputed::DistanceMatrix;
use crate::data::{Feature, Features, RowIndex, find_first_occurrences};
use crate::error::{Error, Result};
use crate::math::compute_power_of_two_scale;
use crate::runtime::parallel;

/// The binary exponent to which the largest value is scaled. Sums of squares then cannot overflow,
/// and the squares of much smaller differences do not underflow.
const WORKING_EXPONENT: i32 = 300;

/// The scaled magnitude below which the squared differences between rows underflow.
const MIN_ROW_MAGNITUDE: f64 = 1e-130;

/// The sparse representation requires more than this many features. The choice depends on the
/// values and not on their storage, so sparse and dense input give bit-identical results.
const MIN_SPARSE_FEATURES: usize = 128;
/// The sparse representation requires that fewer than `1 / SPARSE_DENSITY_DIVISOR` of the values
/// are nonzero.
const SPARSE_DENSITY_DIVISOR: f64 = 8.0;

/// The form of the data from which distances are computed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Representation {
    /// Dense coordinates under a [`Norm`]. They support prefiltering and centroids.
    Coordinates,
    /// The nonzero values of each row.
    Sparse,
    /// The caller's distance matrix. `is_symmetric` is set if it is exactly symmetric.
    Precomputed { is_symmetric: bool },
}

/// A metric with the parameters that depend on the data.
#[derive(Debug, PartialEq)]
pub(crate) struct FittedMetric {
    pub kind: Metric,
    pub representation: Representation,
    pub norm: Norm,
    /// The factor of each feature. It is a power of two, so that scaling is exact, or 0 for an
    /// ignored constant feature.
    pub scales: Vec<f64>,
    /// The factor by which `scales` multiplies the distances.
    pub scale: f64,
    /// For the Hamming metric, the sorted distinct values of each feature. A value's coordinate is
    /// its index in this list.
    pub codebooks: Vec<Vec<f64>>,
    /// Whether neighbor searches must be exact.
    pub is_exact: bool,
    /// The estimated amortized cost of one distance without coordinates, in CPU cycles. It is
    /// rounded up to a power of two, so that metrics fitted to similar rows compare equal.
    pair_cost: u32,
}

impl FittedMetric {
    /// Fits `metric` to the given `rows` of `features`, and validates them for it.
    pub fn new(
        features: &Features,
        metric: Metric,
        is_exact: bool,
        rows: &[RowIndex],
    ) -> Result<Self> {
        use Metric::{
            Correlation, Cosine, Euclidean, Gower, Hamming, Haversine, Jaccard, Manhattan,
            Precomputed, Sqeuclidean,
        };
        if !matches!(metric, Gower | Hamming) {
            features.reject_categories(
                "pass metric=\"gower\" or \"hamming\" if the function has a metric parameter, or \
                 exclude the column",
            )?;
        }
        let feature_count = features.feature_count();
        let (representation, pair_cost) = Representation::from_features(features, metric, rows)?;
        let mut scale = 1.0;
        let mut scales = vec![1.0; feature_count];
        let mut codebooks = Vec::new();
        let mut norm = if metric == Manhattan { Norm::L1 } else { Norm::SquaredL2 };
        match metric {
            Euclidean | Sqeuclidean | Manhattan => {
                scale = compute_power_of_two_scale(WORKING_EXPONENT, features.magnitude);
                scales.fill(scale);
                if scale < 1.0 {
                    (scale, scales) = Self::fit_scales_to_large_values(features, rows)?;
                }
            }
            Precomputed => scale = compute_power_of_two_scale(WORKING_EXPONENT, features.magnitude),
            Gower => (scales, norm) = fit_gower(features, rows),
            Hamming if representation == Representation::Coordinates => {
                norm = Norm::ClippedL1(vec![1.0; feature_count]);
                codebooks =
                    parallel::map(&features.flattened, |feature| build_codebook(*feature, rows));
            }
            Haversine => validate_coordinates(features, rows)?,
            Cosine | Correlation | Hamming | Jaccard => {}
        }
        let pair_cost = (pair_cost as u32).next_power_of_two();
        let mut fitted_metric = Self {
            kind: metric,
            representation,
            norm,
            scales,
            scale,
            codebooks,
            is_exact,
            pair_cost,
        };
        // Exact search is as fast in low dimensions, and the only option without coordinates.
        fitted_metric.is_exact |= fitted_metric.coordinate_count() <= 4;
        Ok(fitted_metric)
    }

    /// Returns `scale` and `scales` for values so large that they must be scaled down.
    ///
    /// Scaling down can make small differences underflow, so the scale depends only on `rows` and
    /// on non-constant features. Constant features get a scale of 0. Returns
    /// [`Error::MagnitudeTooLarge`] if at least two rows still underflow.
    fn fit_scales_to_large_values(
        features: &Features,
        rows: &[RowIndex],
    ) -> Result<(f64, Vec<f64>)> {
        let compute_magnitude =
            |[low, high]: [f64; 2]| if low < high { high.max(-low) } else { 0.0 };
        let magnitudes: Vec<f64> =
            features.compute_ranges(rows).into_iter().map(compute_magnitude).collect();
        let (max_feature_index, max_magnitude) = (magnitudes.iter().copied().enumerate())
            .fold((0, 0.0), |a, b| if b.1 > a.1 { b } else { a });
        let scale = compute_power_of_two_scale(WORKING_EXPONENT, max_magnitude);
        let scales: Vec<f64> =
            magnitudes.iter().map(|&magnitude| if magnitude > 0.0 { scale } else { 0.0 }).collect();

        let is_underflowing = |&&row: &&RowIndex| {
            let mut row_magnitude = 0.0_f64;
            features.for_each_nonzero(row, |feature_index, value| {
                row_magnitude = row_magnitude.max(value.abs() * scales[feature_index])
            });
            row_magnitude < MIN_ROW_MAGNITUDE && row_magnitude / scale >= MIN_ROW_MAGNITUDE
        };
        if rows.iter().filter(is_underflowing).nth(1).is_some() {
            let feature = features.flattened[max_feature_index];
            let row = *rows
                .iter()
                .find(|&&row| feature.get_value(row).abs() == max_magnitude)
                .expect("a row attains the feature's maximum magnitude");
            return Err(Error::MagnitudeTooLarge {
                column: feature.name(),
                row: row as usize,
                value: feature.get_value(row),
            });
        }
        Ok((scale, scales))
    }

    /// Returns the result of [`find_first_occurrences`], or `None` for a precomputed matrix, where
    /// comparing rows would cost as much as searching them.
    pub fn find_first_occurrences(
        &self,
        features: &Features,
        rows: &[RowIndex],
        get_tag: impl Fn(RowIndex) -> u32 + Sync,
    ) -> Option<Vec<u32>> {
        (self.kind != Metric::Precomputed)
            .then(|| find_first_occurrences(features, rows, get_tag))?
    }

    /// Returns the number of coordinates per point, which is 0 unless the representation is
    /// [`Representation::Coordinates`].
    pub fn coordinate_count(&self) -> usize {
        match (self.representation, self.kind) {
            (Representation::Coordinates, Metric::Haversine) => 3,
            (Representation::Coordinates, _) => self.scales.len(),
            _ => 0,
        }
    }

    /// Returns the estimated amortized cost of one distance, in CPU cycles.
    pub fn pair_cost(&self) -> f64 {
        match self.representation {
            Representation::Coordinates => 2.0 + self.coordinate_count() as f64 / 6.0,
            _ => self.pair_cost.into(),
        }
    }

    /// Returns whether the scaled distance is the square root of the reduced distance.
    pub fn is_square_root(&self) -> bool {
        self.kind == Metric::Euclidean
    }

    /// Returns whether the reduced distance is a squared chord of the unit sphere, and the distance
    /// its arc.
    pub fn is_spherical(&self) -> bool {
        self.kind == Metric::Haversine
    }

    /// Converts a `reduced` distance to the distance up to a constant factor, which suffices for
    /// ratios and cannot overflow.
    #[inline]
    pub fn to_scaled_distance(&self, reduced: f64) -> f64 {
        match self.kind {
            Metric::Euclidean => reduced.sqrt(),
            // No chord is longer than 2, but an edge weight can be.
            Metric::Haversine if reduced > 4.0 => PI + (reduced - 4.0),
            Metric::Haversine => 2.0 * (reduced.sqrt() / 2.0).asin(),
            _ => reduced,
        }
    }

    /// Like [`to_scaled_distance`](Self::to_scaled_distance), but takes the root of a squared
    /// metric, so that the result is proportional to the difference between two nearby rows.
    pub fn to_linear_distance(&self, reduced: f64) -> f64 {
        let is_squared = self.kind == Metric::Sqeuclidean || self.kind.is_angular();
        if is_squared { reduced.sqrt() } else { self.to_scaled_distance(reduced) }
    }

    /// Returns whether the distance is a sum of squared differences of coordinates, whose mean over
    /// a class follows from the class's centroid.
    pub fn is_sum_of_squares(&self) -> bool {
        match self.kind {
            Metric::Correlation => self.representation == Representation::Coordinates,
            metric => matches!(metric, Metric::Sqeuclidean | Metric::Cosine),
        }
    }

    /// Returns whether the values of the feature at `feature_index` are only compared for equality.
    pub fn is_categorical(&self, features: &Features, feature_index: usize) -> bool {
        match self.kind {
            Metric::Gower => features.flattened[feature_index].is_categorical(),
            metric => metric == Metric::Hamming,
        }
    }

    /// Inverts [`to_scaled_distance`](Self::to_scaled_distance), up to rounding.
    #[inline]
    pub fn to_reduced_distance(&self, scaled_distance: f64) -> f64 {
        match self.kind {
            Metric::Euclidean => scaled_distance * scaled_distance,
            Metric::Haversine if scaled_distance > PI => 4.0 + (scaled_distance - PI),
            Metric::Haversine => (2.0 * (scaled_distance / 2.0).sin()).powi(2),
            _ => scaled_distance,
        }
    }

    /// Writes the coordinates of `rows` to `out` in row-major order, for a metric whose norm is
    /// [`Norm::SquaredL2`]. They may differ in rounding from those of [`Points`](super::Points).
    #[inline(always)]
    pub fn copy_rows(&self, features: &Features, rows: &[RowIndex], out: &mut [f64]) -> Result<()> {
        features.copy_rows(rows, &self.scales, out);
        if self.kind.is_angular() {
            for (values, &row) in out.chunks_mut(self.scales.len()).zip(rows) {
                if normalize_rows(values, self.kind == Metric::Correlation).0 == 0.0 {
                    return Err(self.kind.build_zero_norm_error(row));
                }
            }
        }
        Ok(())
    }

    /// Converts a `reduced` distance to the distance in the units of the caller's features.
    pub fn to_distance(&self, reduced: f64) -> f64 {
        match self.kind {
            Metric::Sqeuclidean => reduced / self.scale / self.scale,
            Metric::Cosine | Metric::Correlation => reduced / 2.0,
            Metric::Gower | Metric::Hamming => reduced / self.scales.len() as f64,
            _ => self.to_scaled_distance(reduced) / self.scale,
        }
    }

    /// Returns the `bound` for which `reduced < bound` if and only if `to_distance(reduced) <
    /// radius`, by bisection on the bit patterns.
    pub fn to_reduced_bound(&self, radius: f64) -> f64 {
        let (mut low, mut high) = (0, f64::INFINITY.to_bits());
        while low < high {
            let middle = u64::midpoint(low, high);
            if self.to_distance(f64::from_bits(middle)) < radius {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        f64::from_bits(low)
    }
}

impl Representation {
    /// Selects the representation of `rows` under `metric`. Also returns the cost of one distance
    /// in CPU cycles, or 0 for coordinates.
    fn from_features(
        features: &Features,
        metric: Metric,
        rows: &[RowIndex],
    ) -> Result<(Self, f64)> {
        let feature_count = features.feature_count();
        let mean_nonzeros = match metric {
            Metric::Precomputed => {
                let is_symmetric = DistanceMatrix::new(features).validate(rows)?;
                return Ok((Self::Precomputed { is_symmetric }, 4.0));
            }
            Metric::Jaccard => features.count_mean_nonzeros(rows, f64::INFINITY),
            _ if feature_count > MIN_SPARSE_FEATURES => {
                features.count_mean_nonzeros(rows, feature_count as f64 / SPARSE_DENSITY_DIVISOR)
            }
            _ => None,
        };
        // Two texts share about a tenth of their words, regardless of the vocabulary size.
        let estimate_overlap = |mean_nonzeros: f64| {
            mean_nonzeros * (mean_nonzeros / feature_count.max(1) as f64).max(0.05)
        };
        Ok(match mean_nonzeros {
            Some(mean_nonzeros) => (Self::Sparse, 4.0 + 3.0 * estimate_overlap(mean_nonzeros)),
            None => (Self::Coordinates, 0.0),
        })
    }
}

/// Returns the feature scales for the Gower metric, and the norm that divides each difference by
/// its feature's range over `rows`.
fn fit_gower(features: &Features, rows: &[RowIndex]) -> (Vec<f64>, Norm) {
    let (scales, weights): (_, Vec<f64>) =
        (features.flattened.iter().zip(features.compute_ranges(rows)))
            .map(|(feature, [low, high])| {
                if feature.is_categorical() {
                    return (1.0, 1.0);
                }
                let scale = compute_power_of_two_scale(0, low.abs().max(high.abs()));
                (scale, if high > low { 1.0 / (high * scale - low * scale) } else { 0.0 })
            })
            .unzip();
    (scales, Norm::ClippedL1(weights))
}

/// Returns the sorted distinct values of `feature` in `rows`. The result is empty for a categorical
/// feature, whose values are already codes.
fn build_codebook(feature: Feature, rows: &[RowIndex]) -> Vec<f64> {
    let mut values = Vec::new();
    if !feature.is_categorical() {
        feature.for_each(rows, |_, value| values.push(value + 0.0));
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        values.shrink_to_fit();
    }
    values
}

/// Checks that `features` are a latitude and a longitude, in that order and in radians.
fn validate_coordinates(features: &Features, rows: &[RowIndex]) -> Result<()> {
    if features.feature_count() != 2 && !rows.is_empty() {
        return Err(Error::HaversineFeatureCount { feature_count: features.feature_count() });
    }
    if let [first, second] = features.flattened[..]
        && let columns = [first.name(), second.name()]
        && is_longitude_first(&columns)
    {
        return Err(Error::LongitudeFirst { columns });
    }
    // The bounds are rounded to single precision, so that they accept a pole stored as `f32`.
    let bounds = [("latitude", FRAC_PI_2), ("longitude", TAU)];
    for (feature, (angle, bound)) in features.flattened.iter().zip(bounds) {
        if let Some(&row) =
            rows.iter().find(|&&row| feature.get_value(row).abs() > f64::from(bound as f32))
        {
            let (column, value) = (feature.name(), feature.get_value(row));
            return Err(Error::NotRadians { column, row: row as usize, value, angle });
        }
    }
    Ok(())
}

/// Returns whether two column names indicate the order (longitude, latitude).
fn is_longitude_first([first, second]: &[String; 2]) -> bool {
    const LONGITUDE_WORDS: &[&str] = &["lon", "lng", "long", "longitude"];
    const LATITUDE_WORDS: &[&str] = &["lat", "latitude"];
    // Words start after a separator or at a capital, as in `pickup_lon` and `decimalLongitude`.
    let has_word = |name: &str, words: &[&str]| {
        let chars: Vec<char> = name.chars().collect();
        let mut tokens = chars.chunk_by(|a, b| {
            a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
        });
        tokens.any(|token| words.contains(&String::from_iter(token).to_lowercase().as_str()))
    };
    has_word(first, LONGITUDE_WORDS) && !has_word(first, LATITUDE_WORDS)
        || has_word(second, LATITUDE_WORDS) && !has_word(second, LONGITUDE_WORDS)
}
