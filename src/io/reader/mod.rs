//! The input reader that the Polars plugin and the Arrow interface share.
//!
//! An adapter presents a column as an [`ArrayView`] and applies no rules. This module decides how
//! features are flattened, which rows a null excludes, and which label is noise.
//!
//! A *row* is a row of the data set. A *value index* is an index into an array, which may hold
//! several groups, or several values for each row.

#![cfg_attr(not(feature = "plugin"), allow(dead_code, reason = "only the plugin uses some items"))]

mod array_view;
mod bitmap;
mod csr_matrix;
mod distance_matrix;
mod encoding;
mod error;
mod feature_matrix;
mod features;
mod flatten;
mod imputation;
mod labels;
mod nullable;
mod scalars;
mod selection;
mod standardization;
mod text;
mod value_ranges;
mod vectors;

pub use array_view::{ArrayLayout, ArrayView};
pub use bitmap::Bitmap;
#[cfg(feature = "plugin")]
pub use encoding::Integer;
pub use error::{InputError, Result};
#[cfg(feature = "plugin")]
pub use feature_matrix::FeatureMatrix;
pub use feature_matrix::ReadMode;
pub use features::read_features;
pub use labels::EncodedLabels;
#[cfg(feature = "plugin")]
pub use nullable::NullableFeature;
#[cfg(feature = "plugin")]
pub use scalars::ScalarKind;
pub use scalars::ScalarView;
pub use standardization::Standardize;
#[cfg(feature = "plugin")]
pub use standardization::Standardizer;
#[cfg(feature = "plugin")]
pub use text::validate_categorical_text;
pub use value_ranges::ValueRanges;
