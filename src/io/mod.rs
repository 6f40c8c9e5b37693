//! The Arrow and Polars interfaces, and the input handling that they share.

#[cfg(feature = "arrow")]
pub mod arrow;
mod batching;
#[cfg(feature = "plugin")]
mod polars;
mod reader;
