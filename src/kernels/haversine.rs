//! Great-circle distances on the unit sphere, from squared chord lengths.

use std::f64::consts::PI;

use fearless_simd::Simd;

use super::f64x32::F64x32;

/// The Taylor coefficients of asin(x) / x in powers of x². They reach double precision for x ≤ 1/2.
const ARCSINE_SERIES: [f64; 24] = {
    let (mut series, mut binomial_ratio, mut n) = ([1.0; 24], 1.0, 1);
    while n < series.len() {
        binomial_ratio *= (2 * n - 1) as f64 / (2 * n) as f64;
        series[n] = binomial_ratio / (2 * n + 1) as f64;
        n += 1;
    }
    series
};

/// Returns the arc length 2 asin(chord / 2) for each of `squared_chords`.
#[inline(always)]
pub(crate) fn chords_to_arcs<S: Simd>(simd: S, squared_chords: F64x32<S>) -> F64x32<S> {
    let splat = |value: f64| F64x32::splat(simd, value);
    let sine = (squared_chords.sqrt() * splat(0.5)).min(splat(1.0));
    // For x > 1/2, asin x = π / 2 − 2 asin √((1 − x) / 2).
    let reflected = ((splat(1.0) - sine) * splat(0.5)).sqrt();
    let argument = sine.min(reflected);
    let (square, mut series) = (argument * argument, splat(0.0));
    for &coefficient in ARCSINE_SERIES.iter().rev() {
        series = series * square + splat(coefficient);
    }
    let (angle, is_direct) = (argument * series, sine.le(reflected));
    (angle + angle).select(simd, is_direct, 0.0)
        + (splat(PI) - angle * splat(4.0)).select(simd, !is_direct, 0.0)
}
