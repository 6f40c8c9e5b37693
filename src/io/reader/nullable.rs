//! Features that are read one column at a time, with their nulls, for descriptions.

use super::array_view::{ArrayLayout, ArrayView};
use super::error::Result;
use super::feature_matrix::{FeatureColumn, FeatureMatrix, ReadMode, Storage};
use super::flatten::flatten_columns;
use super::value_ranges::ValueRanges;
use crate::data::MISSING;
use crate::inspection::NullableColumn;

/// A scalar column, or an Array, List or vector column. A null inside a row makes the row null.
pub struct NullableFeature<'a> {
    /// Its excluded rows are those that are null, or whose label is.
    matrix: FeatureMatrix<'a>,
    /// The text of each category code. It is empty for numbers.
    pub categories: Vec<&'a str>,
}

impl<'a> NullableFeature<'a> {
    /// Reads `ranges` of `view`, with each field of a Struct as a feature of its own. A row whose
    /// label in `codes` is [`MISSING`] need not be valid.
    pub fn read_fields(
        view: &'a ArrayView<'a>,
        ranges: &ValueRanges,
        codes: &[u32],
    ) -> Result<Vec<Self>> {
        let is_excluded = codes.iter().map(|&code| code == MISSING).collect();
        let mut features = Vec::new();
        Self::push_fields(view, ranges, is_excluded, &mut features)?;
        Ok(features)
    }

    fn push_fields(
        view: &'a ArrayView<'a>,
        ranges: &ValueRanges,
        mut is_excluded: Vec<bool>,
        features: &mut Vec<Self>,
    ) -> Result<()> {
        let is_struct = matches!(view.layout, ArrayLayout::Struct(_)) && view.as_vector().is_none();
        if view.has_nulls() {
            for (is_excluded, i) in is_excluded.iter_mut().zip(ranges.iter_indices()) {
                *is_excluded |= if is_struct { view.is_null(i) } else { view.contains_null(i) };
            }
        }
        if is_struct {
            return (view.children().iter()).try_for_each(|field| {
                Self::push_fields(field, ranges, is_excluded.clone(), features)
            });
        }
        let mut categories = Vec::new();
        let columns = match view.as_scalars().and_then(|scalars| scalars.texts.as_ref()) {
            Some(texts) => {
                let encoding = view.encode(ranges.to_bounding_range());
                categories.extend(encoding.first_occurrences.iter().map(|&i| texts.get_text(i)));
                let codes = ranges
                    .collect_chunks(|offset, chunk| encoding.write_codes(ranges, offset, chunk))?;
                vec![FeatureColumn {
                    name: &view.name,
                    width: 1,
                    storage: Storage::Categories(codes),
                }]
            }
            None => {
                flatten_columns(&[(view, ranges.clone())], ReadMode::CompleteRows, &is_excluded)?
            }
        };
        let is_text = |column: &FeatureColumn| matches!(column.storage, Storage::Categories(_));
        if view.as_scalars().is_none() && columns.iter().any(is_text) {
            return Err(format!(
                "feature column '{}' is an Array or List of text; split it into one column for \
                 each element, or exclude it from features",
                view.name
            )
            .into());
        }
        features.push(Self { matrix: FeatureMatrix { is_excluded, columns }, categories });
        Ok(())
    }

    /// Returns one column, or for an Array or List of Structs, one for each field.
    pub fn to_columns(&self) -> Vec<NullableColumn<'_>> {
        let is_null = &self.matrix.is_excluded;
        let columns = self.matrix.to_columns().into_iter();
        columns.map(|column| NullableColumn { column, is_null }).collect()
    }
}
