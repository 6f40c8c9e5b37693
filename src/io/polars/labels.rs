//! A label column of a plugin call: its noise rule, and conversion between labels and codes.

use polars_core::prelude::{IdxCa, IdxSize, Series};
use serde::Deserialize;

use super::adapter::format_dtype;
use super::grouped::GroupedView;
use crate::io::reader::{EncodedLabels, Result};

/// Which label is noise.
#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum NoiseRule {
    /// -1, unless that is ambiguous.
    Auto,
    None,
    /// A label as text, since the column's dtype is not known when an expression is built.
    Label(String),
}

pub struct LabelColumn<'a> {
    pub view: &'a GroupedView<'a>,
    /// The encoding that all groups share.
    pub encoded: EncodedLabels<'a>,
}

impl<'a> LabelColumn<'a> {
    pub fn new(view: &'a GroupedView) -> Result<Self> {
        let dtype_name = format_dtype(view.column.dtype());
        let encoded =
            EncodedLabels::new(&view.values, &dtype_name, view.value_range(), |i| view.to_row(i))?;
        Ok(Self { view, encoded })
    }

    /// Returns the code of the label that is noise under `rule`, if that label occurs.
    pub fn find_noise_code(&self, rule: &NoiseRule) -> Result<Option<u32>> {
        match rule {
            NoiseRule::None => Ok(None),
            NoiseRule::Label(label) => self.encoded.find_code(label),
            NoiseRule::Auto => self.encoded.find_default_noise_code(self.view.iter_group_ranges()),
        }
    }

    /// Converts `codes` to a Series called `name` of labels in the column's original dtype.
    pub fn decode(&self, name: &str, codes: impl Iterator<Item = Option<u32>>) -> Result<Series> {
        let to_value_index = |code: u32| self.encoded.first_occurrences()[code as usize] as IdxSize;
        let value_indices: IdxCa = codes.map(|code| code.map(to_value_index)).collect();
        Ok(self.view.column.to_series().take(&value_indices)?.with_name(name.into()))
    }
}
