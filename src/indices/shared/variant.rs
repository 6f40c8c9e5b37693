//! The two published definitions of the complexity measures.

use serde::{Deserialize, Serialize};

use super::class_graphs::EdgeRule;

/// The definition of a complexity measure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    /// The definition printed in the DCSI paper.
    #[default]
    Paper,
    /// The implementation in the R package ECoL, which produced that paper's tables.
    Ecol,
}

impl Variant {
    /// Returns the edge rule that `eps` denotes in this variant.
    pub(crate) fn to_edge_rule(self, eps: f64) -> EdgeRule {
        match self {
            Self::Paper => EdgeRule::Radius(eps),
            Self::Ecol => EdgeRule::NearestFraction(eps),
        }
    }
}
