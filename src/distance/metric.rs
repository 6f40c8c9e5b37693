//! The metrics that a caller can select.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::data::RowIndex;
use crate::error::{Error, Result, validate_option};

/// The distance between two rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The Euclidean (L2) distance.
    Euclidean,
    /// The squared Euclidean distance.
    Sqeuclidean,
    /// The sum of absolute differences.
    Manhattan,
    /// One minus the cosine similarity. A row of zeros is an error.
    Cosine,
    /// The mean over the features of the absolute difference divided by the feature's range. A
    /// categorical feature contributes 0 if equal and 1 otherwise.
    Gower,
    /// The great-circle distance on the unit sphere, from latitude and longitude in radians.
    Haversine,
    /// The fraction of the features that differ.
    Hamming,
    /// The fraction of the features that are nonzero in only one row, among those that are nonzero
    /// in either.
    Jaccard,
    /// One minus the Pearson correlation of the two rows. A constant row is an error.
    Correlation,
    /// The features are a distance matrix: feature `j` of row `i` is the distance between rows `i`
    /// and `j`.
    Precomputed,
}

impl Metric {
    /// Returns whether this metric normalizes each row to unit length.
    pub(crate) fn is_angular(self) -> bool {
        matches!(self, Self::Cosine | Self::Correlation)
    }

    /// Checks that the radius `eps` is non-negative. For the haversine metric, a finite `eps` above
    /// π exceeds every distance, and is rejected because it cannot be in radians.
    pub(crate) fn validate_radius(self, eps: f64) -> Result<()> {
        validate_option(eps >= 0.0, "eps", "at least 0", eps)?;
        let is_valid = self != Self::Haversine || eps <= PI || eps.is_infinite();
        let expected = "in radians under metric=\"haversine\", so at most pi (divide kilometers \
                        by 6371)";
        validate_option(is_valid, "eps", expected, eps)
    }

    /// Returns the error for a `row` that this angular metric cannot normalize.
    pub(crate) fn build_zero_norm_error(self, row: RowIndex) -> Error {
        let row = row as usize;
        if self == Self::Correlation {
            Error::ConstantRow { row }
        } else {
            Error::ZeroVector { row }
        }
    }
}
