//! UMAP (McInnes, Healy and Melville), with the same bits for any thread count, instruction set and
//! row order.
//!
//! The fuzzy neighbor graph of the unique points is renumbered by content (`layout_graph`). Each of
//! its connected components gets a spectral embedding (`spectral`) in a box of its own
//! (`initialization`). Gradient descent (`optimizer`) then minimizes the cross-entropy (`gradient`)
//! between the edge weights and the similarities of the embedded points (`curve`).

mod curve;
mod gradient;
mod initialization;
mod layout_graph;
mod optimizer;
mod spectral;
mod umap;

pub(crate) use umap::compute_umap;
pub use umap::{Embedding, Umap};
