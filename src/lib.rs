//! Exact, repeatable cluster validity indices, in memory that is linear in the input.
//!
//! A [`Dataset`] borrows feature columns and labels, and scores them with any [`Index`]:
//!
//! ```
//! use polars_cvi::{Column, Dataset, Disco, NOISE, Values};
//!
//! let xy = [0., 0., 0., 1., 1., 0., 9., 9., 9., 8., 8., 9., 40., 0.];
//! let columns = [Column { name: "xy", width: 2, values: Values::F64(&xy) }];
//! let data = Dataset::new(&columns, &[0, 0, 0, 1, 1, 1, NOISE])?;
//!
//! let disco = Disco { min_pts: 2, ..Disco::default() };
//! assert!(data.score(&disco.into())?? > 0.9);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The first `?` propagates an [`Error`], such as invalid input. The second propagates
//! [`Undefined`], for valid data on which the index has no value.
//!
//! The crate needs neither Polars nor Python. The `arrow` feature scores a `RecordBatch`, and the
//! `plugin` feature builds the Polars plugin.

mod api;
mod audit;
pub mod clustering;
mod context;
mod data;
mod distance;
mod embedding;
mod error;
mod graph;
mod indices;
mod inspection;
#[cfg(any(feature = "arrow", feature = "plugin"))]
mod io;
mod kernels;
mod math;
mod mst;
mod neighbor_lists;
mod neighbors;
mod options;
pub mod runtime;

pub use audit::*;
pub use context::Dataset;
pub use data::{Column, MISSING, NOISE, Values};
pub use distance::Metric;
pub use embedding::*;
pub use error::{Error, Result, Score, Undefined};
pub use indices::*;
pub use inspection::*;
#[cfg(feature = "arrow")]
pub use io::arrow;
pub use neighbor_lists::{NeighborLists, Neighbors};
