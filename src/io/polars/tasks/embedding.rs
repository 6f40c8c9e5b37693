//! Tasks that embed the rows in few dimensions.

use polars_arrow::array::{FixedSizeListArray, Float32Array};
use polars_core::prelude::{ArrayChunked, ArrowDataType, IntoSeries, Series};
use serde::Deserialize;

use crate::embedding::Umap;
use crate::io::polars::call::PluginCall;
use crate::io::polars::output::split_into_lists;
use crate::io::reader::Result;
use crate::runtime;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EmbeddingTask {
    Umap(Umap),
}

impl EmbeddingTask {
    pub fn validate(&self) -> crate::Result<()> {
        let Self::Umap(options) = self;
        options.validate()
    }

    /// Returns an Array of each row's coordinates, or null for an excluded row.
    pub fn run(&self, call: &PluginCall) -> Result<Series> {
        let Self::Umap(options) = self;
        let groups = call.map_unlabeled(options.metric, |data| data.umap(options))?;
        let row_counts = groups.iter().map(|group| group.is_embedded.len());
        let row_count = row_counts.clone().sum::<usize>();
        runtime::check_allocation(row_count * options.n_components * size_of::<f32>())?;
        let coordinates: Vec<&[f32]> = groups.iter().map(|group| &group.coordinates[..]).collect();
        let arrays = FixedSizeListArray::new(
            ArrowDataType::Float32.to_fixed_size_list(options.n_components, true),
            row_count,
            Float32Array::from_vec(coordinates.concat()).boxed(),
            Some(groups.iter().flat_map(|group| &group.is_embedded).copied().collect()),
        );
        split_into_lists(row_counts, &ArrayChunked::with_chunk("".into(), arrays).into_series())
    }
}
