//! Scalar arithmetic, reductions and summary statistics that the indices share.

/// Returns `(a - b) / max(a, b)`, or 0 if both are 0.
#[inline]
pub fn normalized_difference(a: f64, b: f64) -> f64 {
    safe_divide(a - b, a.max(b))
}

/// Returns `a / b`, with 0 / 0 defined as 0. Any other division by 0 is infinite.
#[inline]
pub fn safe_divide(a: f64, b: f64) -> f64 {
    if a == 0.0 { 0.0 } else { a / b }
}

/// Maps `value` from [−1, 1] to [0, 1] if `normalize` is set, and otherwise returns it unchanged.
#[inline]
pub fn rescale_to_unit_interval(value: f64, normalize: bool) -> f64 {
    if normalize { f64::midpoint(value, 1.0) } else { value }
}

/// Returns the compensated sum of `values`. The rounding error does not grow with the number of
/// terms, so the result barely depends on the order of the rows.
pub fn compensated_sum(values: impl IntoIterator<Item = f64>) -> f64 {
    let (mut total, mut compensation) = (0.0_f64, 0.0);
    for value in values {
        two_sum(&mut total, &mut compensation, value);
    }
    if total.is_finite() { total + compensation } else { total }
}

/// Reduces `compute_term(value)` over `values` with `combine`, starting from 0. It uses 16
/// independent accumulators, so that the loop vectorizes.
#[inline(always)]
pub fn fold_lanes(
    values: &[f64],
    compute_term: impl Fn(f64) -> f64,
    combine: impl Fn(f64, f64) -> f64,
) -> f64 {
    let mut lanes = [0.0; 16];
    let (chunks, remainder) = values.as_chunks::<16>();
    for chunk in chunks {
        (0..16).for_each(|lane| lanes[lane] = combine(lanes[lane], compute_term(chunk[lane])));
    }
    let chunk_total = if chunks.is_empty() { 0.0 } else { reduce_lanes(lanes, &combine) };
    remainder.iter().fold(chunk_total, |total, &value| combine(total, compute_term(value)))
}

/// Reduces `lanes` pairwise with `combine`, which vectorizes where a sequential fold does not. `N`
/// must be a power of two.
#[inline(always)]
pub fn reduce_lanes<T: Copy, const N: usize>(mut lanes: [T; N], combine: impl Fn(T, T) -> T) -> T {
    for level in (0..N.ilog2()).rev() {
        for lane in 0..1 << level {
            lanes[lane] = combine(lanes[lane], lanes[lane + (1 << level)]);
        }
    }
    lanes[0]
}

/// Adds `value` to `total`, and the rounding error of that addition to `compensation` (Knuth's
/// TwoSum).
#[inline(always)]
pub fn two_sum(total: &mut f64, compensation: &mut f64, value: f64) {
    let sum = *total + value;
    let rounded_value = sum - *total;
    *compensation += (*total - (sum - rounded_value)) + (value - rounded_value);
    *total = sum;
}

pub fn mean(values: &[f64]) -> f64 {
    compensated_sum(values.iter().copied()) / values.len() as f64
}

/// Returns the quantile at `fraction`, by linear interpolation. `values` must be non-negative, and
/// is reordered.
pub fn quantile(values: &mut [f64], fraction: f64) -> f64 {
    let position = fraction * (values.len() - 1) as f64;
    let (_, &mut low, larger_values) =
        values.select_nth_unstable_by_key(position as usize, |value| value.to_bits());
    let high = larger_values.iter().copied().reduce(f64::min).unwrap_or(low);
    low + (high - low) * position.fract()
}

/// Returns the upper median of `values`, which are reordered, or `None` if there are none.
pub fn find_median<T: Copy + Into<f64>>(values: &mut [T]) -> Option<T> {
    let compare = |a: &T, b: &T| f64::total_cmp(&(*a).into(), &(*b).into());
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(values.len() / 2, compare).1)
}

/// Returns the output at `index` of the SplitMix64 generator (Steele, Lea and Flood) with seed 0.
pub fn splitmix64(index: u64) -> u64 {
    let mix_bits = |bits: u64, shift: u32, factor: u64| (bits ^ bits >> shift).wrapping_mul(factor);
    let state = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let state = mix_bits(state, 30, 0xbf58_476d_1ce4_e5b9);
    let state = mix_bits(state, 27, 0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// Returns the maximum of two values that are not NaN, in one instruction instead of the five of
/// `f64::max`.
#[inline(always)]
pub(crate) fn fast_max(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Returns the minimum of two values that are not NaN, in one instruction.
#[inline(always)]
pub(crate) fn fast_min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}

/// Returns the power of two that scales `magnitude` to about 2^`exponent`, clamped to [2^−1000,
/// 2^1000].
pub(crate) fn compute_power_of_two_scale(exponent: i32, magnitude: f64) -> f64 {
    const EXPONENT_BIAS: i32 = f64::MAX_EXP - 1;
    let current_exponent = (magnitude.to_bits() >> 52) as i32 - EXPONENT_BIAS;
    let scale_exponent = (exponent - current_exponent).clamp(-1000, 1000);
    f64::from_bits(((scale_exponent + EXPONENT_BIAS) as u64) << 52)
}
