//! Cartesian Taylor expansions of a power of the Euclidean distance, in up to three dimensions.
//!
//! For a target point `t + u` and a source point `s + v`, the term f(t − s + u − v) is the sum over
//! the multi-indices m and n of Dᵐ⁺ⁿf(t − s) · (−v)ᵐ / m! · uⁿ / n!. The sums over the sources are
//! their *moments*, and the resulting polynomial in u is the *local expansion*. Both are in units
//! of their ball's radius, so that no power overflows.
//!
//! A polynomial is stored as a dense array, indexed by the powers of the axes. The offset of a
//! product of two monomials is then the sum of their offsets.

use std::array::from_fn;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::f64x32::F64x32;
use crate::data::{LaneArray, Mask};
use crate::runtime::vectorized;

pub(crate) const MAX_AXIS_COUNT: usize = 3;

/// The highest order for each number of axes. Above it, splitting a node is cheaper.
const MAX_ORDERS: [usize; MAX_AXIS_COUNT] = [20, 20, 12];

/// The length of an array with an entry for each order, and for the first two omitted ones.
const ORDER_COUNT: usize = 23;

/// The number of sources that are translated together, one per SIMD lane.
const BATCH_SIZE: usize = 8;

/// The number of consecutive coefficients that are accumulated together, to hide the latency of
/// addition. The first axis is padded, so that such a group can start at any power.
const GROUP_SIZE: usize = 4;

/// The function (distance / `unit`)^`power` of the Euclidean distance between coordinates.
#[derive(Clone, Copy)]
pub(crate) struct PowerLaw {
    pub power: i32,
    pub unit: f64,
}

/// A ball that contains some points. The coordinates of unused axes are 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ball {
    pub center: [f64; MAX_AXIS_COUNT],
    pub radius: f64,
}

/// A source whose terms with a target are expanded.
#[derive(Clone, Copy)]
pub(crate) struct Translation<'m> {
    pub source: &'m Ball,
    pub moments: &'m [f64],
    /// The distance between the two centers, and its term.
    pub distance: f64,
    pub term: f64,
    /// The highest total degree of the expansion.
    pub order: usize,
}

struct Monomial {
    powers: [usize; MAX_AXIS_COUNT],
    degree: usize,
    offset: usize,
    /// The reciprocal of the product of the factorials of `powers`.
    inverse_factorial: f64,
    /// For each axis, the weights in this derivative of those that are one and two powers lower.
    weights: [[f64; 2]; MAX_AXIS_COUNT],
}

pub(crate) struct TaylorSeries {
    pub law: PowerLaw,
    axis_count: usize,
    max_order: usize,
    strides: [usize; MAX_AXIS_COUNT],
    /// The monomials by ascending degree, and the number of them up to each degree.
    monomials: Vec<Monomial>,
    monomial_counts: [usize; ORDER_COUNT],
    /// A compact copy of their offsets, for the innermost loop.
    offsets: Vec<u16>,
    /// For each degree n, a bound on the coefficient of θⁿ in |e + θ·d|^`power`, for any unit
    /// vectors e and d. That coefficient is a Gegenbauer polynomial of their cosine.
    coefficient_bounds: [f64; ORDER_COUNT],
    /// For each order, the approximate cost of one translation, in directly computed terms.
    pub costs: [usize; ORDER_COUNT],
}

impl Ball {
    /// Returns the distance from the center to `point`.
    #[inline]
    pub fn measure_distance(&self, point: &[f64; MAX_AXIS_COUNT]) -> f64 {
        self.center.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt()
    }

    /// Returns the coordinates of `block` relative to the center, in units of the radius.
    #[inline(always)]
    fn normalize_block<S: Simd>(&self, simd: S, block: &[LaneArray]) -> [F64x32<S>; 3] {
        let scale = F64x32::splat(simd, if self.radius > 0.0 { self.radius.recip() } else { 0.0 });
        let mut offsets = [F64x32::splat(simd, 0.0); MAX_AXIS_COUNT];
        for ((offsets, values), center) in offsets.iter_mut().zip(block).zip(self.center) {
            *offsets = (F64x32::load(simd, values) - F64x32::splat(simd, center)) * scale;
        }
        offsets
    }
}

impl Monomial {
    fn new(
        powers: [usize; MAX_AXIS_COUNT],
        strides: [usize; MAX_AXIS_COUNT],
        law: PowerLaw,
    ) -> Self {
        let degree = powers.iter().sum();
        let factors = powers.iter().flat_map(|&power| 1..=power);
        // The recurrence follows from differentiating |r|² ∇f = power · f · r.
        let ratio = f64::from(law.power + 2) / usize::max(degree, 1) as f64;
        let compute_weights = |n: f64| [(ratio - 2.0) * n, (ratio - 1.0) * n * (n - 1.0)];
        Self {
            powers,
            degree,
            offset: powers.iter().zip(strides).map(|(power, stride)| power * stride).sum(),
            inverse_factorial: factors.map(|factor| factor as f64).product::<f64>().recip(),
            weights: powers.map(|power| compute_weights(power as f64)),
        }
    }
}

impl TaylorSeries {
    pub fn new(law: PowerLaw, axis_count: usize) -> Self {
        // |e + θ·d|² factors into (1 + θ·z)(1 + θ·z̄) with |z| = 1, so the series is the product of
        // two binomial series.
        let mut binomials = [1.0; ORDER_COUNT];
        for n in 1..ORDER_COUNT {
            let factor = (f64::from(law.power) / 2.0 + 1.0) / n as f64 - 1.0;
            binomials[n] = binomials[n - 1] * factor.abs();
        }
        let count_monomials = |order: usize, variable_count: usize| {
            (1..=variable_count).fold(1, |count, i| count * (order + i) / i)
        };
        let max_order = MAX_ORDERS[axis_count - 1];
        let strides = [1, max_order + GROUP_SIZE, (max_order + GROUP_SIZE) * (max_order + 1)];
        let mut series = Self {
            law,
            axis_count,
            max_order,
            strides,
            monomials: Vec::new(),
            offsets: Vec::new(),
            monomial_counts: from_fn(|order| count_monomials(order, axis_count)),
            coefficient_bounds: from_fn(|n| (0..=n).map(|k| binomials[k] * binomials[n - k]).sum()),
            costs: from_fn(|order| {
                count_monomials(order, 2 * axis_count) / 12 + 2 * count_monomials(order, axis_count)
            }),
        };
        for degree in 0..=max_order {
            for z in 0..=series.get_max_power(2, degree) {
                for y in 0..=series.get_max_power(1, degree - z) {
                    series.monomials.push(Monomial::new([degree - y - z, y, z], strides, law));
                }
            }
        }
        series.offsets = series.monomials.iter().map(|monomial| monomial.offset as u16).collect();
        series
    }

    #[inline(always)]
    fn get_monomials(&self, order: usize) -> &[Monomial] {
        &self.monomials[..self.monomial_counts[order]]
    }

    /// Returns the padded length of a polynomial of degree `order`.
    fn count_coefficients(&self, order: usize) -> usize {
        order * self.strides[self.axis_count - 1] + GROUP_SIZE
    }

    /// Returns the highest power of `axis` in a polynomial of degree `order`.
    #[inline(always)]
    fn get_max_power(&self, axis: usize, order: usize) -> usize {
        if axis < self.axis_count { order } else { 0 }
    }

    /// Returns the lowest order whose truncation error is at most `max_error`, and a bound on that
    /// error. Both errors are relative to the term of the distance between the centers, and
    /// `radius_ratio` is the sum of the two radii divided by that distance.
    #[inline]
    pub fn select_order(&self, radius_ratio: f64, max_error: f64) -> Option<(usize, f64)> {
        let mut ratio_power = 1.0;
        for order in 0..=self.max_order {
            ratio_power *= radius_ratio;
            let [first, second] = [1, 2].map(|i| self.coefficient_bounds[order + i]);
            if first * ratio_power <= max_error {
                // The ratio of consecutive bounds never exceeds the larger of 1 and an earlier
                // ratio, so a geometric series bounds the tail.
                let decay = radius_ratio * (second / first).max(1.0);
                let error = first * ratio_power / (1.0 - decay);
                if decay < 1.0 && error <= max_error {
                    return Some((order, error));
                }
            }
        }
        None
    }

    /// Returns the moments of the valid lanes of `blocks`, which lie in `ball`, by ascending
    /// degree.
    pub fn compute_moments(
        &self,
        ball: &Ball,
        blocks: &mut dyn Iterator<Item = (&[LaneArray], Mask)>,
    ) -> Vec<f64> {
        let mut sums = vec![0.0; self.count_coefficients(self.max_order)];
        vectorized!(simd => for (block, valid_lanes) in blocks {
            let offsets = ball.normalize_block(simd, block);
            let mut z_power = F64x32::splat(simd, 1.0).select(simd, valid_lanes, 0.0);
            for z in 0..=self.get_max_power(2, self.max_order) {
                let mut yz_power = z_power;
                for y in 0..=self.get_max_power(1, self.max_order - z) {
                    let mut monomial = yz_power;
                    let start = y * self.strides[1] + z * self.strides[2];
                    for sum in &mut sums[start..][..=self.max_order - y - z] {
                        *sum += monomial.reduce_sum();
                        monomial = monomial * offsets[0];
                    }
                    yz_power = yz_power * offsets[1];
                }
                z_power = z_power * offsets[2];
            }
        });
        self.monomials.iter().map(|it| sums[it.offset] * it.inverse_factorial).collect()
    }

    /// Adds the terms of all sources of `translations` to the `sums` of the points of `blocks`,
    /// which lie in `target`.
    pub fn add_translations(
        &self,
        translations: &mut [Translation],
        (target, blocks): (&Ball, &[LaneArray]),
        sums: &mut [LaneArray],
    ) {
        translations.sort_by_key(|translation| translation.order);
        let Some(&Translation { order, .. }) = translations.last() else { return };
        vectorized!(simd => {
            let length = self.count_coefficients(order);
            let mut buffer = Vec::new();
            buffer.resize(2 * length + self.monomial_counts[order], f64x8::splat(simd, 0.0));
            let (local, buffer) = buffer.split_at_mut(length);
            let (derivatives, moments) = buffer.split_at_mut(length);
            // The orders ascend, so the derivatives beyond a batch's order are still 0.
            for batch in translations.rchunks(BATCH_SIZE).rev() {
                self.translate_batch(simd, batch, target, [derivatives, moments], local);
            }
            let mut coefficients = vec![0.0; length];
            for &Monomial { offset, inverse_factorial, .. } in self.get_monomials(order) {
                coefficients[offset] = local[offset].reduce_sum() * inverse_factorial;
            }
            for (block, sums) in blocks.chunks(self.axis_count).zip(sums) {
                let offsets = target.normalize_block(simd, block);
                let values = self.evaluate_polynomial(simd, (&coefficients, order), offsets);
                *sums = (F64x32::load(simd, sums) + values).store();
            }
        });
    }

    /// Adds the derivatives at the center of `target` that each source of `batch` causes to its
    /// lane of `local`. `derivatives` and `moments` are scratch space.
    #[inline(always)]
    fn translate_batch<S: Simd>(
        &self,
        simd: S,
        batch: &[Translation],
        target: &Ball,
        [derivatives, moments]: [&mut [f64x8<S>]; 2],
        local: &mut [f64x8<S>],
    ) {
        let lanes: [&Translation; BATCH_SIZE] = from_fn(|lane| &batch[lane.min(batch.len() - 1)]);
        let order = lanes[BATCH_SIZE - 1].order;
        let distances = f64x8::from_fn(simd, |lane| lanes[lane].distance);
        let mut direction = [distances; MAX_AXIS_COUNT];
        for (axis, component) in direction.iter_mut().enumerate() {
            let centers = f64x8::from_fn(simd, |lane| lanes[lane].source.center[axis]);
            *component = (f64x8::splat(simd, target.center[axis]) - centers) / distances;
        }
        self.compute_derivatives(simd, direction, order, derivatives);

        // A padding lane has a term of 0.
        let terms = f64x8::from_fn(simd, |lane| batch.get(lane).map_or(0.0, |it| it.term));
        let source_ratios = f64x8::from_fn(simd, |lane| -lanes[lane].source.radius) / distances;
        let target_ratios = f64x8::splat(simd, target.radius) / distances;
        let mut source_scales = [f64x8::splat(simd, 1.0); ORDER_COUNT];
        let mut target_scales = [terms; ORDER_COUNT];
        for degree in 1..=order {
            source_scales[degree] = source_scales[degree - 1] * source_ratios;
            target_scales[degree] = target_scales[degree - 1] * target_ratios;
        }
        let monomials = self.get_monomials(order);
        let lane_moments: [&[f64]; BATCH_SIZE] =
            from_fn(|lane| &lanes[lane].moments[..monomials.len()]);
        let moments = &mut moments[..monomials.len()];
        for i in 0..monomials.len() {
            moments[i] = f64x8::from_fn(simd, |lane| lane_moments[lane][i])
                * source_scales[monomials[i].degree];
        }

        for first in monomials.iter().filter(|monomial| monomial.powers[0] % GROUP_SIZE == 0) {
            let mut sums = [f64x8::splat(simd, 0.0); GROUP_SIZE];
            let derivatives = &derivatives[first.offset..];
            let offsets = &self.offsets[..self.monomial_counts[order - first.degree]];
            for (offset, moment) in offsets.iter().map(|&offset| usize::from(offset)).zip(&*moments)
            {
                let window = &derivatives[offset..offset + GROUP_SIZE];
                for i in 0..GROUP_SIZE {
                    sums[i] = moment.mul_add(window[i], sums[i]);
                }
            }
            let outputs = local[first.offset..].iter_mut().zip(&target_scales[first.degree..]);
            for (sum, (output, &scale)) in sums.into_iter().zip(outputs) {
                *output = sum.mul_add(scale, *output);
            }
        }
    }

    /// Sets `derivatives` to those of |r|^`power` up to `order`, at the unit vectors `direction`.
    #[inline(always)]
    fn compute_derivatives<S: Simd>(
        &self,
        simd: S,
        direction: [f64x8<S>; MAX_AXIS_COUNT],
        order: usize,
        derivatives: &mut [f64x8<S>],
    ) {
        derivatives[0] = f64x8::splat(simd, 1.0);
        for Monomial { offset, weights, .. } in &self.get_monomials(order)[1..] {
            let mut sum = f64x8::splat(simd, 0.0);
            for axis in 0..self.axis_count.min(MAX_AXIS_COUNT) {
                // A derivative that does not exist has a weight of 0.
                let get_lower =
                    |i: usize| derivatives[offset.saturating_sub(i * self.strides[axis])];
                sum = (get_lower(1) * weights[axis][0]).mul_add(direction[axis], sum);
                sum = get_lower(2).mul_add(weights[axis][1], sum);
            }
            derivatives[*offset] = sum;
        }
    }

    /// Evaluates the polynomial of degree `order` at `offsets`, by Horner's rule in each axis.
    #[inline(always)]
    fn evaluate_polynomial<S: Simd>(
        &self,
        simd: S,
        (coefficients, order): (&[f64], usize),
        offsets: [F64x32<S>; MAX_AXIS_COUNT],
    ) -> F64x32<S> {
        let zero = F64x32::splat(simd, 0.0);
        let mut total = zero;
        for z in (0..=self.get_max_power(2, order)).rev() {
            let mut plane = zero;
            for y in (0..=self.get_max_power(1, order - z)).rev() {
                let mut row = zero;
                let start = y * self.strides[1] + z * self.strides[2];
                let values = &coefficients[start..][..=order - y - z];
                for &coefficient in values.iter().rev() {
                    row = row * offsets[0] + F64x32::splat(simd, coefficient);
                }
                plane = plane * offsets[1] + row;
            }
            total = total * offsets[2] + plane;
        }
        total
    }
}
