//! Neighbor search: k-nearest neighbors (k-NN), closest pairs, radius queries and diameters.
//!
//! [`knn`] answers a [`KnnQuery`] with one of three algorithms:
//!
//! - [`kdtree`]: exact branch-and-bound traversal of a k-d tree, for low intrinsic dimension.
//! - [`brute_force`]: an exact scan of all pairs, with a quantized prefilter and exact re-ranking.
//! - [`ivf`]: approximate search in an inverted-file index, only if the caller allows it.
//!
//! Searches identify a point by its index in k-d tree order, and process points in blocks of 32,
//! one per SIMD lane. They compare reduced distances, such as the squared Euclidean distance.

mod brute_force;
mod closest_pair;
mod diameter;
mod ivf;
mod kdtree;
mod knn;
mod neighbor;
mod query;
mod superset;
mod unique_points;

pub(crate) use brute_force::prefilter::SearchCosts;
pub(crate) use closest_pair::ClosestPairFinder;
pub(crate) use diameter::compute_diameter;
pub(crate) use ivf::knn::{estimate_filtered_pairs, find_approximate_closest, may_approximate};
pub(crate) use kdtree::far_field::{FarField, Tolerance, sum_within_tree};
pub(crate) use kdtree::tree::{KdTree, NodeAttribute};
pub(crate) use knn::KnnGraph;
pub(crate) use neighbor::{AtomicBound, BlockNeighbors, Neighbor};
pub(crate) use query::KnnQuery;
pub(crate) use superset::SupersetGraph;
pub(crate) use unique_points::UniquePoints;
