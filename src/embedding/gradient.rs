//! The gradient of UMAP's cross-entropy for 16 pairs of points at a time.
//!
//! Every operation is a correctly rounded one, and none is a fused multiply-add, so all instruction
//! sets return the same bits.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::curve::SimilarityCurve;

/// The lower bound on a squared distance, which keeps its logarithm and its reciprocal finite.
const MIN_SQUARED_DISTANCE: f32 = 1e-12;

/// The term that umap-learn adds to a squared distance to bound the repulsion.
const REPULSION_SOFTENING: f32 = 1e-3;

/// Returns the factor `c` for which `c * (p - q)` is the gradient of ln(similarity) at `p`.
#[inline(always)]
pub(super) fn compute_attraction<S: Simd>(
    curve: SimilarityCurve,
    squared_distance: f32x16<S>,
) -> f32x16<S> {
    let squared_distance = squared_distance + MIN_SQUARED_DISTANCE;
    let odds = approximate_power(squared_distance, curve.b) * curve.a;
    odds * (-2.0 * curve.b) / (squared_distance * (odds + 1.0))
}

/// Returns the factor `c` for which `c * (p - q)` is the gradient of ln(1 - similarity) at `p`.
#[inline(always)]
pub(super) fn compute_repulsion<S: Simd>(
    curve: SimilarityCurve,
    squared_distance: f32x16<S>,
) -> f32x16<S> {
    let odds = approximate_power(squared_distance + MIN_SQUARED_DISTANCE, curve.b) * curve.a;
    let numerator = f32x16::splat(odds.simd, 2.0 * curve.b);
    numerator / ((squared_distance + REPULSION_SOFTENING) * (odds + 1.0))
}

/// Returns `base` to the power of `exponent`, with a relative error below 1.5% for an `exponent` up
/// to 2. Both `base` and the result must be positive normal numbers.
///
/// The bits of a float, read as an integer, interpolate its logarithm linearly between the powers
/// of two. A parabola in the mantissa corrects that interpolation in each direction.
#[inline(always)]
fn approximate_power<S: Simd>(base: f32x16<S>, exponent: f32) -> f32x16<S> {
    /// The bits of 1.0, and the difference between the bits of consecutive powers of two.
    const ONE: i32 = 1.0_f32.to_bits() as i32;
    const OCTAVE: i32 = 1 << 23;
    /// The minimax factors `c` in log2(1 + m) ≈ m + c·m(1 - m) and 2^m ≈ 1 + m - c·m(1 - m).
    const LOG_CORRECTION: f32 = 0.3466;
    const EXP_CORRECTION: f32 = 0.34;

    /// Returns `factor`·m(1 - m) for the fraction m in the mantissa of `bits`, in units of `bits`.
    #[inline(always)]
    fn compute_correction<S: Simd>(bits: i32x16<S>, factor: f32) -> f32x16<S> {
        let mantissa: f32x16<S> = (bits & (OCTAVE - 1)).to_float();
        mantissa * (mantissa * (-factor / OCTAVE as f32) + factor)
    }

    let bits: i32x16<S> = base.bitcast();
    let logarithm = (bits - ONE).to_float::<f32x16<S>>() + compute_correction(bits, LOG_CORRECTION);
    let product = logarithm * exponent;
    let corrected = product - compute_correction(product.to_int(), EXP_CORRECTION);
    (corrected.to_int::<i32x16<S>>() + ONE).bitcast()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::vectorized;

    #[test]
    fn factors_match_numerical_derivatives_of_the_cross_entropy() {
        for curve in [0.0, 0.1, 1.0].map(SimilarityCurve::fit) {
            let compute_odds = |d: f64| f64::from(curve.a) * d.powf(2.0 * f64::from(curve.b));
            for distance in (-300..300).map(|i| 1.03_f64.powi(i)) {
                let differentiate = |function: &dyn Fn(f64) -> f64| {
                    let step = 1e-6 * distance;
                    (function(distance + step) - function(distance - step)) / (2.0 * step)
                };
                let squared = distance * distance;
                let softening = squared / (squared + f64::from(REPULSION_SOFTENING));
                let expected = [
                    differentiate(&|d| -compute_odds(d).ln_1p()),
                    differentiate(&|d| -compute_odds(d).recip().ln_1p()) * softening,
                ];
                let factors = vectorized!(simd => {
                    let squared = f32x16::splat(simd, squared as f32);
                    [compute_attraction(curve, squared)[0], compute_repulsion(curve, squared)[0]]
                });
                for (factor, expected) in factors.into_iter().zip(expected) {
                    let ratio = f64::from(factor) * distance / expected;
                    assert!((ratio - 1.0).abs() < 0.015, "{curve:?} at {distance}: {ratio}");
                }
            }
        }
    }
}
