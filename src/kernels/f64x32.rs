//! A 32-lane `f64` vector, with one lane for each point of a block.

use std::ops::{Add, Div, Mul, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask32x16, mask64x8, u32x16};

use crate::data::{LaneArray, Mask};

/// 32 values in registers: 4 registers with AVX-512, 8 with AVX2, and 16 with NEON or SSE2.
#[derive(Clone, Copy)]
pub(crate) struct F64x32<S: Simd>(pub(super) [f64x8<S>; 4]);

/// Evaluates `$body` for each of the four 8-lane parts of an [`F64x32`], and returns an array. It
/// is a macro because a closure might not be inlined.
macro_rules! parts {
    ($part:ident => $body:expr) => {
        parts!($part => $body; 0 1 2 3)
    };
    ($part:ident => $body:expr; $($index:literal)*) => {
        [$({ let $part: usize = $index; $body }),*]
    };
}

pub(crate) use parts;

macro_rules! impl_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Simd> $operator for F64x32<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(parts!(part => self.0[part].$method(other.0[part])))
            }
        }
    )*};
}
impl_operators!(Add add, Sub sub, Mul mul, Div div);

macro_rules! define_lanewise {
    ($($method:ident($($other:ident),*)),*) => {$(
        #[inline(always)]
        pub fn $method(self, $($other: Self),*) -> Self {
            Self(parts!(part => self.0[part].$method($($other.0[part]),*)))
        }
    )*};
}

macro_rules! define_comparisons {
    ($($name:ident $method:ident),*) => {$(
        #[inline(always)]
        pub fn $name(self, other: Self) -> Mask {
            let [a, b, c, d] = parts!(part => self.0[part].$method(other.0[part]));
            to_mask(a.narrow(b), c.narrow(d))
        }
    )*};
}

impl<S: Simd> F64x32<S> {
    define_lanewise!(sqrt(), min(other), max(other));
    define_comparisons!(lt simd_lt, le simd_le);

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self([f64x8::splat(simd, value); 4])
    }

    #[inline(always)]
    pub fn load(simd: S, values: &LaneArray) -> Self {
        Self(parts!(part => load_part(simd, values, part)))
    }

    #[inline(always)]
    pub fn store(self) -> LaneArray {
        let mut values = LaneArray::splat(0.0);
        for part in 0..4 {
            self.0[part].store_slice(&mut values[8 * part..][..8]);
        }
        values
    }

    /// Keeps the lanes in `mask`, and sets the others to `fallback`.
    #[inline(always)]
    pub fn select(self, simd: S, mask: Mask, fallback: f64) -> Self {
        let fallback = f64x8::splat(simd, fallback);
        Self(parts!(part => {
            let bits = u64::from(mask >> (8 * part) & 0xff);
            mask64x8::from_bitmask(simd, bits).select(self.0[part], fallback)
        }))
    }

    /// Keeps the lanes in which `condition` is positive, and sets the others to `fallback`.
    #[inline(always)]
    pub fn select_positive(self, simd: S, condition: Self, fallback: f64) -> Self {
        let fallback = f64x8::splat(simd, fallback);
        Self(parts!(part => condition.0[part].simd_gt(0.0).select(self.0[part], fallback)))
    }

    /// Raises each lane to a positive `exponent`, by repeated squaring.
    #[inline(always)]
    pub fn powi(self, exponent: u32) -> Self {
        let mut power = self;
        for bit in (0..exponent.ilog2()).rev() {
            power = power * power;
            if exponent >> bit & 1 == 1 {
                power = power * self;
            }
        }
        power
    }

    /// Returns whether any lane is at most `bound`, which is cheaper than computing the mask.
    #[inline(always)]
    pub fn any_le(self, bound: f64) -> bool {
        let [a, b, c, d] = self.0;
        a.min(b).min(c.min(d)).simd_le(bound).any_true()
    }

    #[inline(always)]
    pub fn reduce_sum(self) -> f64 {
        let [a, b, c, d] = self.0;
        ((a + b) + (c + d)).reduce_sum()
    }

    #[inline(always)]
    pub fn reduce_min(self) -> f64 {
        let [a, b, c, d] = self.0;
        a.min(b).min(c.min(d)).reduce_min()
    }

    #[inline(always)]
    pub fn reduce_max(self) -> f64 {
        let [a, b, c, d] = self.0;
        a.max(b).max(c.max(d)).reduce_max()
    }
}

#[inline(always)]
pub(crate) fn load_part<S: Simd>(simd: S, values: &LaneArray, part: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[8 * part..][..8])
}

#[inline(always)]
pub(crate) fn to_mask<S: Simd>(low: mask32x16<S>, high: mask32x16<S>) -> Mask {
    low.narrow(high).to_bitmask() as Mask
}

macro_rules! define_integer_comparisons {
    ($(#[$doc:meta] $name:ident $method:ident)*) => {$(
        #[$doc]
        #[inline(always)]
        pub(crate) fn $name<S: Simd>(simd: S, values: &LaneArray<u32>, value: u32) -> Mask {
            let low = u32x16::from_slice(simd, &values[..16]);
            let high = u32x16::from_slice(simd, &values[16..]);
            to_mask(low.$method(value), high.$method(value))
        }
    )*};
}
define_integer_comparisons! {
    /// Returns the lanes of `values` that equal `value`.
    lanes_eq simd_eq
    /// Returns the lanes of `values` that are less than `value`.
    lanes_lt simd_lt
}
