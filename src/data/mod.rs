//! Validated input columns and labels, and the block layout that the kernels read.

mod blocks;
mod columns;
mod dedup;
mod features;
mod index_types;
mod inverse_index;
mod labels;
mod ranks;
mod transpose;

pub(crate) use blocks::{
    LANE_ARRAYS_PER_TASK, LANES, LaneArray, Mask, build_lane_arrays, collect_mask, filter_mask,
    iter_lanes, to_block_and_lane,
};
pub(crate) use columns::{Cell, to_sort_key, with_cells};
pub use columns::{Column, Values};
pub(crate) use dedup::find_first_occurrences;
pub(crate) use features::{Feature, Features};
pub(crate) use index_types::{PointIndex, Rank, RowIndex, sample_evenly};
pub(crate) use inverse_index::InverseIndex;
pub(crate) use labels::LabelEncoder;
pub use labels::{MISSING, NOISE};
pub(crate) use ranks::{argsort_rows, invert_permutation};
pub(crate) use transpose::{Lane, compress_lanes, transpose};
