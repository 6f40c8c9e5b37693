//! The interface to distances that are not computed from dense coordinates.

use crate::data::RowIndex;

/// A provider of distances from any input row to a fixed list of points.
pub(crate) trait DistanceSource: Send + Sync {
    /// Sets `out[i][point_index]` to the reduced distance from `rows[i]` to that point. If
    /// `is_compared`, the distance of a pair must be bit-identical in both directions.
    fn fill_distances(&self, rows: &[RowIndex], is_compared: bool, out: &mut [&mut [f64]]);
}
