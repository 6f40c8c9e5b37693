//! Blocked brute-force k-NN search: a quantized prefilter, followed by exact re-ranking.
//!
//! The prefilter computes a *filter value* for each pair of points, in int8 or `f32` arithmetic and
//! in tiles of 32 × 32 pairs. That value is a scaled lower bound on the reduced distance, so a pair
//! whose value exceeds the *thresholds* of both its points is discarded without loss of recall.

pub(super) mod knn;
pub(super) mod pair_scan;
pub(super) mod prefilter;
mod top_k;
