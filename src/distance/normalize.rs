//! L2 normalization of dense rows, for the cosine and correlation metrics.

use crate::data::{LANES, LaneArray};
use crate::math::{fast_max, fold_lanes};

/// The features of one row, or of the 32 rows of a block.
pub(crate) trait DenseRows {
    /// One scalar for each row.
    type PerRow: Copy;

    fn feature_count(&self) -> usize;

    fn first_feature(&self) -> Self::PerRow;

    /// Reduces `compute_term(value)` over each row's features with `combine`, starting from 0.
    fn reduce_features(
        &self,
        compute_term: impl Fn(f64) -> f64,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Self::PerRow;

    /// Replaces each value by `update(value, operand)`, with its row's entry of `operands`.
    fn update_features(&mut self, operands: Self::PerRow, update: impl Fn(f64, f64) -> f64);

    fn map_rows(scalars: Self::PerRow, convert: impl Fn(f64) -> f64) -> Self::PerRow;
}

/// Scales each of `rows` to unit length, after subtracting its mean if `is_centered`.
///
/// Returns each row's largest magnitude, by which it was divided, and the factor by which it was
/// then multiplied. A magnitude of 0 marks a row that cannot be normalized.
#[inline(always)]
pub(crate) fn normalize_rows<R: DenseRows + ?Sized>(
    rows: &mut R,
    is_centered: bool,
) -> (R::PerRow, R::PerRow) {
    if is_centered {
        // Subtracting the first value removes a large offset without loss of precision, and makes a
        // constant row exactly 0.
        let feature_count = rows.feature_count() as f64;
        rows.update_features(rows.first_feature(), |value, first| value / 4.0 - first / 4.0);
        let means = rows.reduce_features(|value| value / feature_count, |a, b| a + b);
        rows.update_features(means, |value, mean| value - mean);
    }
    // Dividing by the largest magnitude first makes parallel rows bit-identical.
    let magnitudes = rows.reduce_features(f64::abs, fast_max);
    rows.update_features(magnitudes, |value, magnitude| value / magnitude);
    let squared_norms = rows.reduce_features(|value| value * value, |a, b| a + b);
    let factors = R::map_rows(squared_norms, |squared_norm| squared_norm.sqrt().recip());
    rows.update_features(factors, |value, factor| value * factor);
    (magnitudes, factors)
}

impl DenseRows for [f64] {
    type PerRow = f64;

    fn feature_count(&self) -> usize {
        self.len()
    }

    fn first_feature(&self) -> f64 {
        self[0]
    }

    #[inline(always)]
    fn reduce_features(
        &self,
        compute_term: impl Fn(f64) -> f64,
        combine: impl Fn(f64, f64) -> f64,
    ) -> f64 {
        fold_lanes(self, compute_term, combine)
    }

    #[inline(always)]
    fn update_features(&mut self, operand: f64, update: impl Fn(f64, f64) -> f64) {
        self.iter_mut().for_each(|value| *value = update(*value, operand));
    }

    #[inline(always)]
    fn map_rows(scalar: f64, convert: impl Fn(f64) -> f64) -> f64 {
        convert(scalar)
    }
}

impl DenseRows for [LaneArray] {
    type PerRow = [f64; LANES];

    fn feature_count(&self) -> usize {
        self.len()
    }

    fn first_feature(&self) -> Self::PerRow {
        self[0].0
    }

    #[inline(always)]
    fn reduce_features(
        &self,
        compute_term: impl Fn(f64) -> f64,
        combine: impl Fn(f64, f64) -> f64,
    ) -> Self::PerRow {
        self.iter().fold([0.0; LANES], |totals, values| {
            std::array::from_fn(|lane| combine(totals[lane], compute_term(values[lane])))
        })
    }

    #[inline(always)]
    fn update_features(&mut self, operands: Self::PerRow, update: impl Fn(f64, f64) -> f64) {
        for values in self {
            *values = LaneArray(std::array::from_fn(|lane| update(values[lane], operands[lane])));
        }
    }

    #[inline(always)]
    fn map_rows(scalars: Self::PerRow, convert: impl Fn(f64) -> f64) -> Self::PerRow {
        scalars.map(convert)
    }
}
