//! The explanatory variables of the ridge regression, derived from the metric's coordinates.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::context::ScoringContext;
use crate::distance::{Norm, Points};
use crate::math::splitmix64;

/// The maximum number of columns, since the regression is cubic in it. More are reduced to this
/// number by feature hashing.
const MAX_COLUMN_COUNT: usize = 1024;

/// The maximum number of indicator columns for one categorical feature.
const MAX_CATEGORY_COUNT: usize = 32;

/// How one coordinate becomes columns.
enum Encoding {
    /// One column, multiplied by this factor.
    Scaled(f64),
    /// An indicator column for each of these sorted values.
    OneHot(Vec<f64>),
}

/// A matrix with one row per point. Rows are computed on demand.
pub struct DesignMatrix<'m, 'a> {
    points: &'m Points<'a>,
    /// The encoding of each coordinate, or `None` if the coordinates are the columns.
    encodings: Option<Vec<Encoding>>,
    /// The number of columns before feature hashing.
    encoded_count: usize,
}

impl<'m, 'a> DesignMatrix<'m, 'a> {
    /// Fits the encoding of `points` to those at the indices `sample`.
    pub fn new(context: &ScoringContext, points: &'m Points<'a>, sample: &[usize]) -> Self {
        let ScoringContext { data, fitted_metric, .. } = context;
        let Norm::ClippedL1(weights) = &fitted_metric.norm else {
            return Self { points, encodings: None, encoded_count: points.feature_count };
        };
        let encodings = Vec::from_fn(points.feature_count, |feature_index| {
            match fitted_metric.is_categorical(&data.features, feature_index) {
                true => Encoding::OneHot(list_frequent_values(points, sample, feature_index)),
                false => Encoding::Scaled(weights[feature_index]),
            }
        });
        let encoded_count = encodings.iter().map(Encoding::count_columns).sum();
        Self { points, encodings: Some(encodings), encoded_count }
    }

    pub fn column_count(&self) -> usize {
        self.encoded_count.min(MAX_COLUMN_COUNT)
    }

    /// Writes the row of the point at `point_index` to `out`.
    pub fn copy_row(&self, point_index: usize, out: &mut [f64]) {
        let is_hashed = self.encoded_count > MAX_COLUMN_COUNT;
        if self.encodings.is_none() && !is_hashed {
            return self.points.copy_point(point_index, 0, out);
        }
        out.fill(0.0);
        let mut add_value = |column: usize, value: f64| {
            let is_negated = is_hashed && splitmix64(column as u64) & 1 == 1;
            out[column % MAX_COLUMN_COUNT] += if is_negated { -value } else { value };
        };
        let coordinates = self.points.get_point(point_index).into_iter();
        let Some(encodings) = &self.encodings else {
            return coordinates.enumerate().for_each(|(column, value)| add_value(column, value));
        };
        let mut first_column = 0;
        for (value, encoding) in coordinates.zip(encodings) {
            match encoding {
                Encoding::Scaled(factor) => add_value(first_column, value * factor),
                // Two categories are then at distance 1, as the ends of a numeric range are.
                Encoding::OneHot(categories) => {
                    if let Some(i) = categories.iter().position(|&category| category == value) {
                        add_value(first_column + i, FRAC_1_SQRT_2);
                    }
                }
            }
            first_column += encoding.count_columns();
        }
    }
}

impl Encoding {
    fn count_columns(&self) -> usize {
        match self {
            Self::Scaled(_) => 1,
            Self::OneHot(categories) => categories.len(),
        }
    }
}

/// Returns up to [`MAX_CATEGORY_COUNT`] of the most frequent values of one feature in `sample`.
/// Values that are tied at the cutoff are all omitted, so that their names do not matter.
fn list_frequent_values(points: &Points, sample: &[usize], feature_index: usize) -> Vec<f64> {
    let mut values = vec![0.0; sample.len()];
    for (&point_index, out) in sample.iter().zip(values.chunks_mut(1)) {
        points.copy_point(point_index, feature_index, out);
    }
    values.sort_unstable_by(f64::total_cmp);
    let iter_groups = || values.chunk_by(|a, b| a == b);
    let mut counts: Vec<usize> = iter_groups().map(<[f64]>::len).collect();
    counts.sort_unstable_by(|a, b| b.cmp(a));
    let cutoff = counts.get(MAX_CATEGORY_COUNT).copied().unwrap_or(0);
    iter_groups().filter(|group| group.len() > cutoff).map(|group| group[0]).collect()
}
