//! The quantized points of the prefilter, and the cost model that selects a search algorithm.

use crate::data::LANES;
use crate::distance::{MIN_ROW_MAJOR_FEATURES, Norm, Points};
use crate::kernels::{BoundingBox, QuantizedRows, Quantizer};

/// The number of candidates beyond `k` that are kept for re-ranking. If the lower bound of the last
/// candidate exceeds the exact k-th distance, so does that of every discarded point.
pub(crate) const EXTRA_CANDIDATES: usize = 3;

/// Points in the prefilter's int8 or `f32` representation, with the quantizer that produced them.
pub(crate) struct QuantizedPoints {
    pub quantizer: Quantizer,
    pub rows: QuantizedRows,
}

impl QuantizedPoints {
    /// Quantizes `points`, which must lie inside `bounds`.
    pub fn new(norm: &Norm, points: &Points, bounds: &BoundingBox, allows_int8: bool) -> Self {
        let quantizer = Quantizer::new(norm, points, &[bounds]);
        let quantizer = if allows_int8 { quantizer } else { quantizer.without_int8() };
        Self { rows: quantizer.quantize_points(points), quantizer }
    }
}

/// Approximate costs in CPU cycles, for choosing between the k-d tree and brute force.
pub(crate) struct SearchCosts {
    /// The cost of the exact distances from one point to one block.
    pub exact: usize,
    /// The cost of prefiltering one point against one block.
    pub prefilter: usize,
    /// The cost of quantizing one point.
    quantize: usize,
    /// The cost of collecting and re-ranking one candidate.
    rerank: usize,
}

impl SearchCosts {
    pub fn new(norm: &Norm, feature_count: usize) -> Self {
        let (exact, prefilter, rerank) = match norm {
            Norm::SquaredL2 if feature_count >= MIN_ROW_MAJOR_FEATURES => {
                (9 * feature_count, 2 * feature_count / 3, 5 * feature_count)
            }
            Norm::SquaredL2 => (9 * feature_count, 2 * feature_count, feature_count),
            Norm::L1 => (9 * feature_count, 4 * feature_count, feature_count),
            Norm::ClippedL1(_) => (12 * feature_count, 5 * feature_count, feature_count),
        };
        Self {
            exact: exact + 30,
            prefilter: prefilter + 16,
            quantize: 6 * feature_count + 50,
            rerank: rerank + 100,
        }
    }

    /// Estimates the cycles to prefilter `pair_count` pairs of `points`, and to re-rank `k`
    /// neighbors for each of `query_count` points. It includes quantization unless `is_quantized`.
    pub fn estimate_scan(
        &self,
        points: &Points,
        is_quantized: bool,
        pair_count: usize,
        (query_count, k): (usize, usize),
    ) -> usize {
        let quantization_cost = if is_quantized { 0 } else { points.len() * self.quantize };
        quantization_cost
            + pair_count.div_ceil(LANES) * self.prefilter
            + query_count * (k + EXTRA_CANDIDATES) * self.rerank
    }
}
