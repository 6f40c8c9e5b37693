//! Algorithms that several indices share.

mod absolute_sums;
pub(super) mod class_graphs;
pub(super) mod class_sums;
mod kth_neighbor;
mod nearest_mean;
pub(super) mod radius_graph;
pub(super) mod two_minima;
pub(super) mod variant;
