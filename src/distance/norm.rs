//! The reduced distances that kernels compute from coordinates.

/// The *reduced* distance: the sum over the features by which kernels compare pairs of points.
///
/// It increases with the metric's distance, so searches never take a square root.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Norm {
    /// Σ difference².
    SquaredL2,
    /// Σ |difference|.
    L1,
    /// Σ min(|difference| × weight, 1). Clipping makes all unequal categories equidistant. The
    /// weights apply to the differences and not to the values, so that equal differences give
    /// exactly equal terms.
    ClippedL1(Vec<f64>),
}

impl Norm {
    /// Returns the term that a `difference` in the feature at `feature_index` contributes.
    #[inline(always)]
    pub fn compute_term(&self, feature_index: usize, difference: f64) -> f64 {
        match self {
            Self::SquaredL2 => difference * difference,
            Self::L1 => difference.abs(),
            Self::ClippedL1(weights) => (difference.abs() * weights[feature_index]).min(1.0),
        }
    }

    /// Converts a `reduced` distance to one that obeys the triangle inequality.
    #[inline]
    pub fn to_linear_distance(&self, reduced: f64) -> f64 {
        if *self == Self::SquaredL2 { reduced.sqrt() } else { reduced }
    }
}
