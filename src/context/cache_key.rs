//! Keys of the large cached results that a computation can request.

use crate::mst::select_seed_count;
use crate::neighbors::KdTree;

/// A large result that a [`PointSet`](super::PointSet) caches only while the key is pinned.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CacheKey {
    /// The k-NN graph for this k.
    Knn(usize),
    /// The [`DensityHierarchy`](crate::mst::DensityHierarchy) for this `min_pts`.
    Hierarchy(usize),
    /// The [`RowMst`](crate::mst::RowMst).
    Mst,
}

impl CacheKey {
    /// Returns the approximate number of neighbors per point that the result needs, for cost
    /// estimates.
    pub fn neighbor_count(self) -> usize {
        match self {
            Self::Knn(k) | Self::Hierarchy(k) => k,
            Self::Mst => 4,
        }
    }

    /// Returns the length of the neighbor lists that the result needs from `tree`.
    pub fn list_length(self, tree: &KdTree) -> usize {
        let length = match self {
            // One extra neighbor detects a tie at the k-th distance. In high dimensions a second
            // search is expensive, so four are requested, which resolves most ties.
            Self::Knn(k) => k.saturating_add(if tree.is_low_dimensional() { 1 } else { 4 }),
            Self::Hierarchy(min_pts) => select_seed_count(tree, min_pts.min(tree.len()) - 1),
            Self::Mst => select_seed_count(tree, 0),
        };
        length.min(tree.len() - 1)
    }
}
