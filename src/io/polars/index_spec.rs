//! An index as Python requests it, with the options that the plugin applies outside the core.

use serde::Deserialize;

use super::labels::{LabelColumn, NoiseRule};
use crate::error::{Score, Undefined};
use crate::indices::{Dcsi, Index};
use crate::io::reader::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexSpec {
    pub index: Index,
    pub by_class: ClassOptions,
    /// Whether the metric is the index's default rather than one that the user passed.
    #[serde(rename = "is_guess")]
    pub is_default_metric: bool,
    pub noise: NoiseRule,
    on_undefined: OnUndefined,
}

/// What to return for an undefined score.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OnUndefined {
    Null,
    Raise,
    Value(f64),
}

impl IndexSpec {
    pub fn name(&self) -> &'static str {
        self.index.info().name
    }

    /// Returns the index, with its per-class options keyed by the codes of `labels`.
    pub fn resolve_index(&self, labels: &LabelColumn) -> Result<Index> {
        match &self.index {
            Index::Dcsi(dcsi) => self.by_class.apply_to(dcsi, labels).map(Index::Dcsi),
            other => Ok(other.clone()),
        }
    }

    /// Converts `score` to an output value by applying `on_undefined`. No rows always give null.
    pub fn resolve_score(&self, score: Score) -> Result<Option<f64>> {
        match (score, self.on_undefined) {
            (Ok(value), _) => Ok(Some(value)),
            (Err(Undefined::NoRows), _) | (Err(_), OnUndefined::Null) => Ok(None),
            (Err(_), OnUndefined::Value(value)) => Ok(Some(value)),
            (Err(reason), OnUndefined::Raise) => {
                Err(format!("{} is undefined: {reason}", self.name()).into())
            }
        }
    }
}

/// The options of DCSI that were passed as a dict, keyed by the label as text.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClassOptions {
    min_pts: Vec<(String, usize)>,
    eps: Vec<(String, f64)>,
}

impl ClassOptions {
    pub fn is_empty(&self) -> bool {
        self.min_pts.is_empty() && self.eps.is_empty()
    }

    /// Returns `dcsi` with these options, except those whose label does not occur in `labels`.
    pub fn apply_to(&self, dcsi: &Dcsi, labels: &LabelColumn) -> Result<Dcsi> {
        Ok(Dcsi {
            class_min_pts: encode_keys(&self.min_pts, labels)?,
            class_eps: encode_keys(&self.eps, labels)?,
            ..dcsi.clone()
        })
    }
}

/// Replaces the label of each of `entries` with its code, and drops the labels that do not occur.
fn encode_keys<T: Copy>(entries: &[(String, T)], labels: &LabelColumn) -> Result<Vec<(u32, T)>> {
    let encode_entry =
        |(label, value): &(String, T)| Ok(labels.encoded.find_code(label)?.zip(Some(*value)));
    entries.iter().map(encode_entry).filter_map(Result::transpose).collect()
}
