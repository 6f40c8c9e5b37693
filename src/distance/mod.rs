//! The metrics, and the dense, sparse and precomputed representations of the points.

mod fitted_metric;
mod metric;
mod norm;
mod normalize;
mod points;
mod precomputed;
mod row_major;
mod source;
mod sparse;

pub(crate) use fitted_metric::{FittedMetric, Representation};
pub use metric::Metric;
pub(crate) use norm::Norm;
pub(crate) use points::Points;
pub(crate) use row_major::{Floats, MIN_ROW_MAJOR_FEATURES, RowMajorView, StoredRow};
pub(crate) use sparse::{SparseSource, SparseVector, to_sparse_vector};
