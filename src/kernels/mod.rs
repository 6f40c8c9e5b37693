//! SIMD kernels on blocks of points, generic over the instruction set.
//!
//! Functions that take a `simd` token are `#[inline(always)]`, so that they are compiled inside the
//! [`vectorized!`](crate::runtime::vectorized) block that enables the target features.

mod distance;
mod f64x32;
mod gemm;
mod gemm_distance;
mod haversine;
mod int8;
mod lower_bound;
mod pair_schedule;
mod prefilter;
mod query_block;
mod rerank;
mod sums;
mod target_distances;
mod taylor;

pub(crate) use distance::{BoundingBox, Rounding};
pub(crate) use f64x32::{F64x32, lanes_eq, lanes_lt};
pub(crate) use gemm::PackedRow;
pub(crate) use haversine::chords_to_arcs;
pub(crate) use pair_schedule::for_each_pair;
pub(crate) use prefilter::{FilteredTile, QuantizedBlock, QuantizedRows, Quantizer};
pub(crate) use query_block::{QueryBlock, for_each_distance_row};
pub(crate) use rerank::{RERANK_BATCH_SIZE, Reranker};
pub(crate) use sums::{
    PairTerm, map_distance_rows, sum_between, sum_by_ranges, sum_to_block, sum_within,
};
pub(crate) use target_distances::TargetDistances;
pub(crate) use taylor::{Ball, MAX_AXIS_COUNT, PowerLaw, TaylorSeries, Translation};
