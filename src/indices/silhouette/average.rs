//! The averaging of per-row scores.

use serde::{Deserialize, Serialize};

use crate::math::mean;

/// The method of averaging per-row scores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Average {
    /// The mean over rows.
    Micro,
    /// The mean of the class means.
    Macro,
}

impl Average {
    /// Returns the average of `scores_by_class`, which yields the row scores of each class.
    pub(super) fn average_scores(self, scores_by_class: impl Iterator<Item = Vec<f64>>) -> f64 {
        mean(&match self {
            Self::Micro => Vec::from_iter(scores_by_class.flatten()),
            Self::Macro => scores_by_class.map(|scores| mean(&scores)).collect(),
        })
    }
}
