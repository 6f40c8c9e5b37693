//! k-nearest-neighbor imputation of nulls, for the Gower metric.
//!
//! A null becomes the median, or the most frequent category, of its feature among the nearest
//! *donors*: rows that have that feature. Distances are computed over the non-null features of the
//! recipient, with each null of a donor at its feature's median. Labels are not used.

use super::error::Result;
use super::feature_matrix::{FeatureColumn, FeatureMatrix, Storage};
use crate::data::MISSING;
use crate::error::Error;
use crate::math::{compute_power_of_two_scale, fast_min, splitmix64};
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, sort, vectorized};

/// The number of donors for each null. Donors that tie with the last one are also included.
const NEIGHBOR_COUNT: usize = 5;

/// Above this many rows, the donors are a sample that is selected by a hash of their values.
const MAX_DONOR_COUNT: usize = 2048;

/// The sample is extended until each feature has this many donors, if that many exist.
const MIN_DONORS_PER_FEATURE: usize = 256;

/// The number of donors whose distances are computed together.
const LANE_COUNT: usize = 64;

/// The number of distinct rows in a parallel task.
const DISTINCT_ROWS_PER_TASK: usize = 256;

type Lanes = [f32; LANE_COUNT];

/// One feature of every row. NaN marks a null or an excluded row.
struct Feature<'a> {
    name: &'a str,
    values: Vec<f64>,
    is_categorical: bool,
}

/// Drops the features that are all null, excludes the rows in which over half of the others are
/// null, and imputes the remaining nulls.
pub fn impute_nulls(matrix: &mut FeatureMatrix) -> Result<()> {
    let FeatureMatrix { is_excluded, columns } = matrix;
    if !has_scored_null(columns, is_excluded) {
        return Ok(());
    }
    let mut features = split_into_features(std::mem::take(columns), is_excluded)?;
    let row_count = is_excluded.len();
    let mut null_counts = vec![0; row_count];
    for feature in features.iter().filter(|feature| feature.has_values()) {
        let rows = null_counts.iter_mut().zip(&feature.values);
        rows.for_each(|(null_count, value)| *null_count += usize::from(value.is_nan()));
    }
    let max_null_count = features.iter().filter(|feature| feature.has_values()).count() / 2;
    for row in (0..row_count).filter(|&row| null_counts[row] > max_null_count) {
        is_excluded[row] = true;
        features.iter_mut().for_each(|feature| feature.values[row] = f64::NAN);
    }
    let scored_rows: Vec<usize> = (0..row_count).filter(|&row| !is_excluded[row]).collect();
    if !scored_rows.is_empty() {
        features.retain(Feature::has_values);
        impute_rows(&mut features, &scored_rows);
    }
    *columns = features.into_iter().map(Feature::into_column).collect();
    Ok(())
}

fn has_scored_null(columns: &[FeatureColumn], is_excluded: &[bool]) -> bool {
    columns.iter().any(|column| match &column.storage {
        Storage::Nullable(_) => true,
        Storage::Categories(codes) => (codes.chunks(column.width).zip(is_excluded))
            .any(|(codes, is_excluded)| !is_excluded && codes.contains(&MISSING)),
        _ => false,
    })
}

/// Splits `columns` into single features, and rejects NaN and infinity in the scored rows.
fn split_into_features<'a>(
    columns: Vec<FeatureColumn<'a>>,
    is_excluded: &[bool],
) -> Result<Vec<Feature<'a>>> {
    let mut features = Vec::new();
    for FeatureColumn { name, width, mut storage } in columns {
        if let Storage::Sparse(matrix) = &storage {
            storage = Storage::F64(matrix.to_dense(width)?.into());
        }
        runtime::check_allocation(width * is_excluded.len() * size_of::<f64>())?;
        let is_categorical = matches!(storage, Storage::Categories(_));
        let allows_nan = is_categorical || matches!(storage, Storage::Nullable(_));
        let get_value = |i: usize| match &storage {
            Storage::F32(values) => values[i].into(),
            Storage::F64(values) => values[i],
            Storage::Nullable(values) => values[i],
            Storage::Categories(codes) if codes[i] != MISSING => codes[i].into(),
            _ => f64::NAN,
        };
        let read_feature = |offset: usize| {
            let mut values = vec![f64::NAN; is_excluded.len()];
            for row in (0..values.len()).filter(|&row| !is_excluded[row]) {
                values[row] = get_value(row * width + offset);
                if values[row].is_infinite() {
                    return Err(Error::Infinite { column: name.to_owned(), row });
                } else if values[row].is_nan() && !allows_nan {
                    return Err(Error::NotANumber { column: name.to_owned(), row });
                }
            }
            Ok(Feature { name, values, is_categorical })
        };
        for feature in parallel::map(0..width, read_feature) {
            features.push(feature?);
        }
    }
    Ok(features)
}

impl<'a> Feature<'a> {
    fn into_column(self) -> FeatureColumn<'a> {
        let storage = match self.is_categorical {
            true => Storage::Categories(self.values.iter().map(|&code| code as u32).collect()),
            false => Storage::F64(self.values.into()),
        };
        FeatureColumn { name: self.name, width: 1, storage }
    }

    fn has_values(&self) -> bool {
        self.values.iter().any(|value| !value.is_nan())
    }

    /// Returns the median of `values`, or for a categorical feature their lowest mode.
    fn compute_median_or_mode(&self, values: &mut [f64]) -> f64 {
        if self.is_categorical {
            values.sort_unstable_by(f64::total_cmp);
            let most_frequent = values.chunk_by(f64::eq).rev().max_by_key(|group| group.len());
            return most_frequent.expect("`values` is not empty")[0];
        }
        let is_odd = values.len() % 2 == 1;
        let (lower, &mut upper, _) =
            values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
        if is_odd { upper } else { upper.midpoint(lower.iter().copied().fold(f64::MIN, f64::max)) }
    }
}

/// Fills the nulls of `rows`. Equal rows are imputed once.
fn impute_rows(features: &mut [Feature], rows: &[usize]) {
    let get_bits = |feature: &Feature, row: usize| (feature.values[row] + 0.0).to_bits();
    let mut hashed_rows = parallel::collect(rows.len(), ROWS_PER_TASK, |i| {
        let hash =
            features.iter().fold(0, |hash, feature| splitmix64(hash ^ get_bits(feature, rows[i])));
        (hash, rows[i])
    });
    sort::by_key(&mut hashed_rows, |entry| entry.0);
    let are_equal = |a: &(u64, usize), b: &(u64, usize)| {
        a.0 == b.0
            && features.iter().all(|feature| get_bits(feature, a.1) == get_bits(feature, b.1))
    };
    let groups: Vec<_> = hashed_rows.chunk_by(are_equal).collect();
    // The duplicates of one row must not fill the sample.
    let max_multiplicity = if rows.len() > MAX_DONOR_COUNT { NEIGHBOR_COUNT } else { rows.len() };
    let candidates = groups.iter().flat_map(|group| group.iter().take(max_multiplicity));
    let donors = Donors::new(features, candidates.map(|entry| entry.1));

    let imputations = parallel::map(groups.chunks(DISTINCT_ROWS_PER_TASK), |groups| {
        let mut distances = vec![[0.0; LANE_COUNT]; donors.block_count()];
        let mut imputations = Vec::new();
        for &group in groups {
            let is_null = |&i: &usize| features[i].values[group[0].1].is_nan();
            let mut null_features = (0..features.len()).filter(is_null).peekable();
            if null_features.peek().is_some() {
                donors.compute_distances(features, group[0].1, &mut distances);
            }
            for feature_index in null_features {
                let mut donor_values = donors.find_nearest_values(feature_index, &distances);
                let value = features[feature_index].compute_median_or_mode(&mut donor_values);
                imputations.extend(group.iter().map(|&(_, row)| (feature_index, row, value)));
            }
        }
        imputations
    });
    for (feature_index, row, value) in imputations.into_iter().flatten() {
        features[feature_index].values[row] = value;
    }
}

/// The donors' values of one feature.
struct DonorFeature {
    /// NaN represents a null.
    values: Vec<f64>,
    /// The Gower coordinates, in which a null is at the median.
    coordinates: Vec<Lanes>,
    /// 0 for a donor that has the feature, and infinity for the others and for padding.
    penalties: Vec<Lanes>,
    /// A coordinate is `value * scale - origin`, and differences are multiplied by `weight`.
    scale: f64,
    origin: f64,
    weight: f32,
}

struct Donors(Vec<DonorFeature>);

impl Donors {
    /// Takes the donors from the start of `candidates`, whose order depends only on their values.
    fn new(features: &[Feature], candidates: impl Iterator<Item = usize>) -> Self {
        let mut rows = Vec::new();
        let mut donor_counts = vec![0; features.len()];
        let mut undersampled_features: Vec<usize> = (0..features.len()).collect();
        for row in candidates {
            let has_value = |&i: &usize| !features[i].values[row].is_nan();
            if rows.len() < MAX_DONOR_COUNT || undersampled_features.iter().any(has_value) {
                rows.push(row);
                undersampled_features.retain(|i| {
                    donor_counts[*i] += usize::from(has_value(i));
                    donor_counts[*i] < MIN_DONORS_PER_FEATURE
                });
            }
        }
        Self(parallel::map(features, |feature| DonorFeature::new(feature, &rows)))
    }

    fn block_count(&self) -> usize {
        self.0[0].coordinates.len()
    }

    /// Writes the distances from `row` to the donors, over the non-null features of `row`.
    fn compute_distances(&self, features: &[Feature], row: usize, distances: &mut [Lanes]) {
        runtime::check_cancelled();
        let terms: Vec<_> = (features.iter().zip(&self.0))
            .filter(|(feature, _)| !feature.values[row].is_nan())
            .map(|(feature, donors)| (donors.to_coordinate(feature.values[row]), donors))
            .collect();
        vectorized!(_ => for (block_index, output) in distances.iter_mut().enumerate() {
            let mut sums = [0.0; LANE_COUNT];
            for &(coordinate, donors) in &terms {
                for (sum, other) in sums.iter_mut().zip(&donors.coordinates[block_index]) {
                    *sum += fast_min((coordinate - other).abs() * donors.weight, 1.0);
                }
            }
            *output = sums;
        });
    }

    /// Returns the values of feature `feature_index` among the nearest donors that have it.
    fn find_nearest_values(&self, feature_index: usize, distances: &[Lanes]) -> Vec<f64> {
        let DonorFeature { values, penalties, .. } = &self.0[feature_index];
        let mut nearest: Vec<(f32, f64)> = Vec::new();
        vectorized!(_ => {
            // The k-th smallest of the lanes' minima bounds the k-th smallest distance.
            let mut minima = [f32::MAX; LANE_COUNT];
            for (distances, penalties) in distances.iter().zip(penalties) {
                for lane in 0..LANE_COUNT {
                    minima[lane] = fast_min(distances[lane] + penalties[lane], minima[lane]);
                }
            }
            let mut minima_bits = minima.map(f32::to_bits);
            let bound = f32::from_bits(*minima_bits.select_nth_unstable(NEIGHBOR_COUNT - 1).1);
            for lane in (0..LANE_COUNT).filter(|&lane| minima[lane] <= bound) {
                let blocks = distances.iter().zip(penalties).enumerate();
                for (block_index, (distances, penalties)) in blocks {
                    if distances[lane] + penalties[lane] <= bound {
                        nearest.push((distances[lane], values[block_index * LANE_COUNT + lane]));
                    }
                }
            }
        });
        let last_index = NEIGHBOR_COUNT.min(nearest.len()) - 1;
        let radius = nearest.select_nth_unstable_by_key(last_index, |entry| entry.0.to_bits()).1.0;
        nearest.iter().filter(|entry| entry.0 <= radius).map(|entry| entry.1).collect()
    }
}

impl DonorFeature {
    fn new(feature: &Feature, rows: &[usize]) -> Self {
        let mut non_null_values: Vec<f64> =
            feature.values.iter().copied().filter(|value| !value.is_nan()).collect();
        let (low, high) = non_null_values
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
        let median = feature.compute_median_or_mode(&mut non_null_values);
        // Scaling by a power of two keeps equal differences equal.
        let (scale, weight) = match feature.is_categorical || low == high {
            true => (1.0, 1.0),
            false => {
                let scale = compute_power_of_two_scale(0, high / 2.0 - low / 2.0);
                (scale, (high * scale - low * scale).recip() as f32)
            }
        };
        let values: Vec<f64> = rows.iter().map(|&row| feature.values[row]).collect();
        let (coordinates, penalties) = Default::default();
        let mut donors =
            Self { values, coordinates, penalties, scale, origin: median * scale, weight };
        donors.coordinates = donors.map_values(0.0, |value| donors.to_coordinate(value));
        donors.penalties = donors.map_values(f32::INFINITY, |_| 0.0);
        donors
    }

    fn to_coordinate(&self, value: f64) -> f32 {
        (value * self.scale - self.origin) as f32
    }

    /// Returns `convert(value)` for each value in blocks, with `default` for nulls and padding.
    fn map_values(&self, default: f32, convert: impl Fn(f64) -> f32) -> Vec<Lanes> {
        let to_lanes = |values: &[f64]| {
            std::array::from_fn(|lane| {
                values
                    .get(lane)
                    .filter(|value| !value.is_nan())
                    .map_or(default, |&value| convert(value))
            })
        };
        self.values.chunks(LANE_COUNT).map(to_lanes).collect()
    }
}
