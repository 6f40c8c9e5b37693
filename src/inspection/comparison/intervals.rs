//! Confidence intervals from an index's values on half-samples.
//!
//! `benches/quality_intervals.py` measures the coverage and the width of every method here.

use super::student_t::find_critical_value;
use crate::error::Score;
use crate::indices::Index;
use crate::math::{compensated_sum, mean};

/// An index's value on all rows, and on each half-sample where it is defined.
pub(super) struct Replicates {
    pub value: Score,
    pub half_samples: Vec<Option<f64>>,
}

/// How an interval follows from the half-samples. Each method starts from Student's t interval,
/// with their standard deviation as the standard error.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// For a smooth function of means over the rows.
    Symmetric,
    /// For an index that is proportional to the row count. The half-samples are rescaled so that
    /// their mean is the value.
    Proportional,
    /// For a fraction of rows. This is Wilson's score interval with the resampled variance, so it
    /// has a width even if every half-sample has the value 1.
    Wilson,
    /// For an index that a few rows between two classes can change. If a sample has unusually few
    /// or many of them, its half-samples agree with each other, but their mean is far from the
    /// value. The interval is extended toward that mean.
    Extended,
}

impl Method {
    /// Returns `None` for an index on which no method had both adequate coverage and width.
    fn from_index(index: &Index) -> Option<Self> {
        match index {
            Index::CalinskiHarabasz(options) if !options.normalize => Some(Self::Proportional),
            Index::CalinskiHarabasz(_) | Index::DaviesBouldin(_) | Index::Silhouette(_) => {
                Some(Self::Symmetric)
            }
            Index::N1(_) | Index::N3(_) => Some(Self::Wilson),
            Index::Dcsi(_) | Index::Disco(_) => Some(Self::Extended),
            _ => None,
        }
    }

    /// Returns the half-sample values, scaled to have the standard error of the value as their
    /// standard deviation. Returns `None` if the value is undefined.
    fn rescale(self, Replicates { value, half_samples }: &Replicates) -> Option<Vec<Option<f64>>> {
        let value = value.ok()?;
        let center = mean(&Vec::from_iter(half_samples.iter().flatten().copied()));
        let factor = match self {
            Self::Proportional => value / center,
            // A binomial variance depends on the fraction, which is lower in the sparser halves.
            Self::Wilson => (value * (1.0 - value) / (center * (1.0 - center))).sqrt(),
            Self::Symmetric | Self::Extended => 1.0,
        };
        let factor = if factor.is_finite() { factor } else { 1.0 };
        Some(half_samples.iter().map(|&half_sample| Some(half_sample? * factor)).collect())
    }
}

pub(super) fn has_interval(index: &Index) -> bool {
    Method::from_index(index).is_some()
}

/// Returns the range of `index`, which must have an interval, under its options.
fn get_range(index: &Index) -> [f64; 2] {
    let is_normalized = match index {
        Index::CalinskiHarabasz(options) => options.normalize,
        Index::DaviesBouldin(options) => options.normalize,
        Index::Disco(options) => options.normalize,
        Index::Silhouette(options) => options.normalize,
        _ => false,
    };
    if is_normalized { [0.0, 1.0] } else { [index.info().low, index.info().high] }
}

pub(super) struct IntervalBuilder {
    pub confidence: f64,
    /// The number of rows that are not noise.
    pub row_count: usize,
}

impl IntervalBuilder {
    /// Returns the interval for the value of `index`, within the index's range.
    pub fn bound_value(&self, index: &Index, replicates: &Replicates) -> Option<[f64; 2]> {
        let method = Method::from_index(index)?;
        let value = replicates.value.ok()?;
        let [low, high] = self.build_interval(method, value, &method.rescale(replicates)?, 0.5)?;
        let [minimum, maximum] = get_range(index);
        Some([low.max(minimum).min(value), high.min(maximum).max(value)])
    }

    /// Returns the interval for the value of `replicates` minus that of `baseline`.
    pub fn bound_difference(
        &self,
        index: &Index,
        replicates: &Replicates,
        baseline: &Replicates,
    ) -> Option<[f64; 2]> {
        let method = Method::from_index(index)?;
        let pairs = method.rescale(replicates)?.into_iter().zip(method.rescale(baseline)?);
        let differences: Vec<_> = pairs.map(|(a, b)| Some(a? - b?)).collect();
        let difference = replicates.value.ok()? - baseline.value.ok()?;
        self.build_interval(method, difference, &differences, difference)
    }

    /// Returns `None` if a bound is not finite, or at most half of `half_samples` are defined.
    /// Wilson's interval shrinks `value` toward `prior`.
    fn build_interval(
        &self,
        method: Method,
        value: f64,
        half_samples: &[Option<f64>],
        prior: f64,
    ) -> Option<[f64; 2]> {
        let values = Vec::from_iter(half_samples.iter().flatten().copied());
        if 2 * values.len() <= half_samples.len() {
            return None;
        }
        let (center, degrees) = (mean(&values), values.len() - 1);
        let sum_of_squares = compensated_sum(values.iter().map(|value| (value - center).powi(2)));
        let critical_value = find_critical_value(self.confidence, degrees);
        let margin = critical_value * (sum_of_squares / degrees as f64).sqrt();
        let bounds = match method {
            Method::Symmetric | Method::Proportional => [value - margin, value + margin],
            Method::Wilson => {
                let weight = critical_value.powi(2) / self.row_count as f64;
                let margin = margin.hypot(weight / 2.0);
                [-margin, margin].map(|offset| (value + weight * prior + offset) / (1.0 + weight))
            }
            Method::Extended => {
                // The first third of the margin is ordinary, and the cap bounds the effect of the
                // systematic bias of sparser samples.
                let extension = ((center - value).abs().min(margin) - margin / 3.0).max(0.0);
                match center < value {
                    true => [value - margin - extension, value + margin],
                    false => [value - margin, value + margin + extension],
                }
            }
        };
        bounds.iter().all(|bound| bound.is_finite()).then_some(bounds)
    }
}
