//! Encoding of a label column, and resolution of its noise label.

use std::ops::Range;

use super::array_view::{ArrayLayout, ArrayView};
use super::encoding::Encoding;
use super::error::Result;
use super::scalars::{ScalarKind, ScalarView, parse_epoch_days};
use super::text::is_near_match;
use super::value_ranges::ValueRanges;
use crate::data::{MISSING, NOISE};
use crate::runtime;

/// A label column with a code for each distinct label.
pub struct EncodedLabels<'a> {
    view: &'a ArrayView<'a>,
    encoding: Encoding<'a>,
}

impl<'a> EncodedLabels<'a> {
    /// Validates and encodes `range` of `view`. `dtype_name` and `to_row`, which converts a value
    /// index to a row, are used in error messages.
    pub fn new(
        view: &'a ArrayView<'a>,
        dtype_name: &str,
        range: Range<usize>,
        to_row: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        runtime::check_allocation(range.len() * size_of::<u32>())?;
        let has_label_dtype = match &view.layout {
            ArrayLayout::Null => true,
            ArrayLayout::Scalars(scalars) => {
                !matches!(scalars.kind, ScalarKind::Decimal | ScalarKind::Time)
            }
            _ => false,
        };
        if !has_label_dtype {
            return Err(format!(
                "label column '{}' has dtype {dtype_name}; a label must be an integer, float, \
                 String, Binary, Categorical, Enum, Boolean or Date",
                view.name,
            )
            .into());
        }
        let labels = Self { view, encoding: view.encode(range) };
        labels.validate_finite(to_row)?;
        Ok(labels)
    }

    /// Returns, for each code, the value index of its first occurrence.
    pub fn first_occurrences(&self) -> &[usize] {
        &self.encoding.first_occurrences
    }

    /// Returns the number of distinct labels, including the noise label.
    pub fn label_count(&self) -> usize {
        self.first_occurrences().len()
    }

    /// Parses `label`, and returns its code if it occurs.
    ///
    /// Fails if `label` is invalid for the dtype, or is a likely misspelling of another label.
    pub fn find_code(&self, label: &str) -> Result<Option<u32>> {
        let Some(scalars) = self.view.as_scalars() else { return Ok(None) };
        let column_name = &self.view.name;
        let is_valid = label.parse::<f64>().is_ok()
            || match scalars.kind {
                ScalarKind::Text | ScalarKind::Categorical | ScalarKind::Bytes => true,
                ScalarKind::Date => parse_epoch_days(label).is_some(),
                _ => false,
            };
        if !is_valid {
            return Err(format!(
                "{label:?} cannot be a label of column '{column_name}', which has dtype {}",
                scalars.dtype_name
            )
            .into());
        }
        let code = (self.encoding.find_code)(label);
        if let (None, Some(texts)) = (code, &scalars.texts)
            && let Some(near_match) = (self.first_occurrences().iter())
                .map(|&i| texts.get_text(i))
                .find(|text| is_near_match(label, text))
        {
            return Err(format!(
                "label column '{column_name}' has no {label:?}, but it has {near_match:?}; use \
                 that spelling, or pass noise=None if no label marks noise"
            )
            .into());
        }
        Ok(code)
    }

    /// Returns the code of -1, the default noise label, if it occurs.
    ///
    /// Fails if the labels in one of `group_ranges` are exactly -1 and 1, which could be two
    /// classes. Each group is tested separately, since Polars may split them among several calls.
    pub fn find_default_noise_code(
        &self,
        mut group_ranges: impl Iterator<Item = Range<usize>>,
    ) -> Result<Option<u32>> {
        let noise_code = self.find_code("-1")?;
        let Some(binary_codes) =
            noise_code.zip((self.encoding.find_code)("1")).map(<[u32; 2]>::from)
        else {
            return Ok(noise_code);
        };
        let is_ambiguous = |range: Range<usize>| {
            let iter_codes = || self.encoding.iter_codes(range.clone());
            iter_codes().all(|code| binary_codes.contains(&code) || code == MISSING)
                && binary_codes.iter().all(|&expected| iter_codes().any(|code| code == expected))
        };
        if !group_ranges.any(is_ambiguous) {
            return Ok(noise_code);
        }
        let location = if self.label_count() > 2 { " in one of the groups" } else { "" };
        Err(format!(
            "label column '{}' holds only -1 and 1{location}, so -1 could be a class or noise: \
             pass noise=None if it is a class, or noise=-1 if it is noise",
            self.view.name
        )
        .into())
    }

    /// Returns the codes of the labels that `ranges` selects, with [`NOISE`] for `noise_code` and
    /// [`MISSING`] for null.
    pub fn collect_codes(&self, ranges: &ValueRanges, noise_code: Option<u32>) -> Result<Vec<u32>> {
        ranges.collect_chunks(|offset, chunk| self.write_codes(ranges, noise_code, offset, chunk))
    }

    /// Fills `output` with the result of [`collect_codes`](Self::collect_codes) from `offset` on.
    pub fn write_codes(
        &self,
        ranges: &ValueRanges,
        noise_code: Option<u32>,
        offset: usize,
        output: &mut [u32],
    ) {
        self.encoding.write_codes(ranges, offset, output);
        if let Some(noise_code) = noise_code {
            for code in output {
                *code = if *code == noise_code { NOISE } else { *code };
            }
        }
    }

    /// Rejects a label that is NaN or infinite.
    fn validate_finite(&self, to_row: impl Fn(usize) -> usize) -> Result<()> {
        let Some(ScalarView { kind: ScalarKind::Float, numbers: Some(numbers), .. }) =
            self.view.as_scalars()
        else {
            return Ok(());
        };
        // Infinities and NaNs of either sign sort first or last.
        let occurrences = self.first_occurrences();
        for &value_index in occurrences.first().into_iter().chain(occurrences.last()) {
            let value = numbers.gather(&(value_index..value_index + 1).into())?[0];
            if !value.is_finite() {
                let advice =
                    if value.is_nan() { "; use fill_nan(None) to leave such rows out" } else { "" };
                return Err(format!(
                    "label column '{}' holds {value} in row {}{advice}",
                    self.view.name,
                    to_row(value_index)
                )
                .into());
            }
        }
        Ok(())
    }
}
