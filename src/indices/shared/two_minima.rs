//! A running minimum from which any one cluster can be excluded.

use crate::data::NOISE;

/// The smallest value with its cluster, and the smallest value of any other cluster.
#[derive(Clone, Copy)]
pub struct TwoMinima {
    cluster: u32,
    first: f64,
    pub second: f64,
}

impl Default for TwoMinima {
    fn default() -> Self {
        Self { cluster: NOISE, first: f64::INFINITY, second: f64::INFINITY }
    }
}

impl TwoMinima {
    pub fn from_value(cluster: u32, value: f64) -> Self {
        Self { cluster, first: value, ..Self::default() }
    }

    #[inline]
    pub fn push_value(&mut self, cluster: u32, value: f64) {
        if cluster != self.cluster {
            self.second = self.second.min(value.max(self.first));
        }
        if value < self.first {
            (self.cluster, self.first) = (cluster, value);
        }
    }

    /// Returns the minima of the values of both `self` and `other`.
    pub fn merge(mut self, other: Self) -> Self {
        self.push_value(other.cluster, other.first);
        Self { second: self.second.min(other.second), ..self }
    }

    /// Multiplies the finite values by `factor`, which must not be negative.
    pub fn scale_by(self, factor: f64) -> Self {
        let [first, second] = [self.first, self.second]
            .map(|value| if value.is_finite() { value * factor } else { value });
        Self { first, second, ..self }
    }

    #[inline]
    pub fn get_min_excluding(self, cluster: u32) -> f64 {
        if cluster == self.cluster { self.second } else { self.first }
    }
}
