//! Sparse graphs over the unique points, and the algorithms on them that several modules share.
//!
//! A node is identified by the lexicographic rank of its point, so every traversal order and every
//! sum depends only on the rows' values, and not on their order.

mod csr;
mod dijkstra;
mod fuzzy;
mod knn;

pub(crate) use csr::WeightedGraph;
pub(crate) use dijkstra::ShortestPaths;
pub(crate) use fuzzy::build_fuzzy_graph;
pub(crate) use knn::{KnnEdge, RankedKnn};
