//! A view of an array in Arrow's memory layout, independent of the library that owns it.

use std::ops::Range;

use super::bitmap::Bitmap;
use super::encoding::{Encoder, Encoding};
use super::scalars::ScalarView;

/// The fields of the Struct in which Spark stores a dense or sparse vector.
const VECTOR_FIELDS: [&str; 4] = ["type", "size", "indices", "values"];

/// A column, or a child array of a nested column.
pub struct ArrayView<'a> {
    /// A Struct's field is named `struct.field`. The items of a List or Array have its name.
    pub name: String,
    /// `None` unless some value is null.
    pub validity: Option<Bitmap<'a>>,
    pub layout: ArrayLayout<'a>,
}

pub enum ArrayLayout<'a> {
    /// Every value is null.
    Null,
    Scalars(ScalarView<'a>),
    Array {
        width: usize,
        items: Box<ArrayView<'a>>,
    },
    List {
        offsets: &'a [i64],
        items: Box<ArrayView<'a>>,
    },
    Struct(Vec<ArrayView<'a>>),
    /// The name of a dtype whose values cannot be read or compared.
    Unsupported(String),
}

impl<'a> ArrayView<'a> {
    #[inline]
    pub fn is_null(&self, value_index: usize) -> bool {
        matches!(self.layout, ArrayLayout::Null)
            || self.validity.is_some_and(|validity| !validity.get(value_index))
    }

    pub fn as_scalars(&self) -> Option<&ScalarView<'a>> {
        if let ArrayLayout::Scalars(scalars) = &self.layout { Some(scalars) } else { None }
    }

    /// Returns the fields if this is a Struct whose fields are exactly `names`, in that order.
    pub fn match_fields<const N: usize>(&self, names: [&str; N]) -> Option<&[Self; N]> {
        let ArrayLayout::Struct(fields) = &self.layout else { return None };
        let has_names = fields.iter().map(|field| self.get_field_name(field)).eq(names);
        fields[..].try_into().ok().filter(|_| has_names)
    }

    /// Returns the fields `type`, `size`, `indices` and `values` if this is a Spark vector.
    pub fn as_vector(&self) -> Option<&[Self; 4]> {
        self.match_fields(VECTOR_FIELDS)
    }

    /// Returns the name of `field` without the prefix of this Struct.
    fn get_field_name<'f>(&self, field: &'f ArrayView) -> &'f str {
        &field.name[self.name.len() + 1..]
    }

    /// Returns the child arrays that hold features.
    pub fn children(&self) -> &[Self] {
        match &self.layout {
            ArrayLayout::Array { items, .. } | ArrayLayout::List { items, .. } => {
                std::slice::from_ref(items)
            }
            ArrayLayout::Struct(fields) => match self.as_vector() {
                Some([.., values]) => std::slice::from_ref(values),
                None => fields,
            },
            _ => &[],
        }
    }

    /// Returns the range of the child arrays that belongs to the value at `value_index`.
    pub fn get_child_range(&self, value_index: usize) -> Range<usize> {
        self.to_child_range(value_index..value_index + 1)
    }

    /// Converts a range of this array to the corresponding range of its child arrays.
    pub fn to_child_range(&self, Range { start, end }: Range<usize>) -> Range<usize> {
        match self.layout {
            ArrayLayout::Array { width, .. } => start * width..end * width,
            ArrayLayout::List { offsets, .. } => offsets[start] as usize..offsets[end] as usize,
            _ => start..end,
        }
    }

    /// Returns whether `predicate` holds for this array or any of its descendants.
    pub fn any_nested(&self, predicate: fn(&ArrayView) -> bool) -> bool {
        predicate(self) || self.children().iter().any(|child| child.any_nested(predicate))
    }

    /// Returns whether there is a null at any depth.
    pub fn has_nulls(&self) -> bool {
        self.any_nested(|view| view.validity.is_some() || matches!(view.layout, ArrayLayout::Null))
    }

    /// Returns whether the value at `value_index` is null or contains a null.
    pub fn contains_null(&self, value_index: usize) -> bool {
        let has_null_item = |child: &Self| {
            child.has_nulls() && self.get_child_range(value_index).any(|i| child.contains_null(i))
        };
        self.is_null(value_index) || self.children().iter().any(has_null_item)
    }

    /// Returns whether the value at `value_index` is null or contains only nulls.
    pub fn is_all_null(&self, value_index: usize) -> bool {
        let has_only_null_items =
            |child: &Self| self.get_child_range(value_index).all(|i| child.is_all_null(i));
        // The entries that a sparse vector does not store are zeros, not nulls.
        let is_nested = !self.children().is_empty() && self.as_vector().is_none();
        self.is_null(value_index) || is_nested && self.children().iter().all(has_only_null_items)
    }

    /// Encodes the values in `range`. An array that is not scalar has no distinct values.
    pub fn encode(&self, range: Range<usize>) -> Encoding<'_> {
        let encoder = Encoder::new(self.validity, range);
        let encoding = match self.as_scalars() {
            Some(scalars) => scalars.encodable.encode(encoder),
            None => encoder.encode_as_missing(),
        };
        encoding.with_validity(self.validity)
    }

    /// Returns the Python expression that calls `method` on the scalar array called `leaf_name`,
    /// or `None` if this column has no such array.
    pub fn format_expression(&self, leaf_name: &str, method: &str) -> Option<String> {
        Some(format!("pl.col({:?}){}", self.name, self.format_method_chain(leaf_name, method)?))
    }

    fn format_method_chain(&self, leaf_name: &str, method: &str) -> Option<String> {
        if let ArrayLayout::Scalars(_) = self.layout {
            return (self.name == leaf_name).then(|| format!(".{method}"));
        }
        let (child, chain) = (self.children().iter())
            .find_map(|child| Some((child, child.format_method_chain(leaf_name, method)?)))?;
        Some(match self.layout {
            ArrayLayout::Array { .. } => format!(".arr.eval(pl.element(){chain})"),
            ArrayLayout::List { .. } => format!(".list.eval(pl.element(){chain})"),
            _ => format!(".struct.with_fields(pl.field({:?}){chain})", self.get_field_name(child)),
        })
    }
}
