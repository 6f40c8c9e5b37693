//! A tight lower bound on the distance between two row-major points, in their stored precision.
//!
//! It sums squared differences, so unlike a dot product it stays accurate for nearly equal points.
//! The sum is vectorized along the features, which the fixed summation order of the exact distance
//! does not allow.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8};

use crate::distance::{Floats, StoredRow};

/// Computes the squared distance between `$a * $factor_a` and `$b * $factor_b` with `$vector`
/// arithmetic. Evaluates to that sum (0 if a factor or the sum is out of range), the number of
/// terms per accumulator, and the machine epsilon of `$float`.
macro_rules! squared_distance {
    (
        $simd:ident, $vector:ident of $float:ident,
        $a:ident * $factor_a:expr, $b:ident * $factor_b:expr
    ) => {{
        const N: usize = 64 / size_of::<$float>();
        let (factor_a, factor_b) = ($factor_a as $float, $factor_b as $float);
        let (chunks_a, remainder_a) = $a.as_chunks::<{ 2 * N }>();
        let (chunks_b, remainder_b) = $b.as_chunks::<{ 2 * N }>();
        let mut sums = [$vector::splat($simd, 0.0); 2];
        for (a, b) in chunks_a.iter().zip(chunks_b) {
            for i in 0..2 {
                let difference = $vector::from_slice($simd, &a[i * N..][..N]) * factor_a
                    - $vector::from_slice($simd, &b[i * N..][..N]) * factor_b;
                sums[i] += difference * difference;
            }
        }
        let mut sum = f64::from((sums[0] + sums[1]).reduce_sum());
        for (a, b) in remainder_a.iter().zip(remainder_b) {
            sum += f64::from(a * factor_a - b * factor_b).powi(2);
        }
        let is_in_range = factor_a.is_normal() && factor_b.is_normal() && sum.is_finite();
        (if is_in_range { sum } else { 0.0 }, chunks_a.len(), f64::from($float::EPSILON))
    }};
}

/// Returns a tight lower bound on the squared distance between `a` and `b`, which must have the
/// same features. `scale` is a power of two that should bring their differences into the range of
/// `f32`.
#[inline(always)]
#[allow(clippy::useless_conversion, clippy::unnecessary_cast, reason = "one of the arms is in f64")]
pub(crate) fn compute_lower_bound<S: Simd>(simd: S, a: StoredRow, b: StoredRow, scale: f64) -> f64 {
    let (factor_a, factor_b) = (a.factor * scale, b.factor * scale);
    let (sum, term_count, epsilon) = match (a.values, b.values) {
        (Floats::F32(a), Floats::F32(b)) => {
            squared_distance!(simd, f32x16 of f32, a * factor_a, b * factor_b)
        }
        (Floats::F64(a), Floats::F64(b)) => {
            squared_distance!(simd, f64x8 of f64, a * factor_a, b * factor_b)
        }
        _ => unreachable!("both rows have the same precision"),
    };
    // The exact distance is also rounded, once for each of its terms.
    let relative_error =
        (term_count + 10) as f64 * epsilon + 64.0 * (term_count + 1) as f64 * f64::EPSILON;
    let normalization_error = if a.is_normalized { 6.0 * epsilon * scale } else { 0.0 };
    let distance = (sum * (1.0 - relative_error)).sqrt() - normalization_error - UNDERFLOW_MARGIN;
    if distance > 0.0 { (distance / scale).powi(2) } else { 0.0 }
}

/// An upper bound on the error that underflow can add to a distance.
const UNDERFLOW_MARGIN: f64 = 1e-18;
