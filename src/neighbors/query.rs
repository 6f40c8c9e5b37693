//! The constraints of a k-NN query: which points are eligible neighbors, and how they are ordered.

use fearless_simd::Simd;

use super::kdtree::tree::{KdTree, NodeAttribute};
use super::neighbor::{AtomicBound, Neighbor};
use crate::data::{LANES, Mask, Rank};
use crate::kernels::lanes_eq;
use crate::math::fast_max;

/// Maps two point indices and their reduced distance to a custom edge weight.
///
/// The weight must be at least the distance, monotonic in it, and symmetric in the two points.
pub(crate) type EdgeWeightFn<'a> = dyn Fn(usize, usize, f64) -> f64 + Sync + 'a;

/// A k-NN query among the points of `tree`. A point is never its own neighbor.
#[derive(Clone, Copy)]
pub(crate) struct KnnQuery<'a> {
    pub tree: &'a KdTree<'a>,
    /// Excludes the neighbors in a point's own component, such as its class or Borůvka component.
    pub components: Option<&'a NodeAttribute<u32>>,
    /// Makes each weight a mutual reachability distance: at least both points' core distances.
    pub core_distances: Option<&'a NodeAttribute<f64>>,
    /// Breaks ties in weight in favor of the lower rank.
    pub tie_break_ranks: Option<&'a NodeAttribute<Rank>>,
    pub edge_weight_fn: Option<&'a EdgeWeightFn<'a>>,
}

/// The pruning bounds of a query with components: one per component, or one shared by all.
#[derive(Clone, Copy)]
pub(crate) struct ComponentBounds<'a>(pub &'a [AtomicBound]);

impl<'a> ComponentBounds<'a> {
    #[inline(always)]
    pub fn get_bound(self, component: u32) -> &'a AtomicBound {
        &self.0[(component as usize).min(self.0.len() - 1)]
    }
}

impl<'a> KnnQuery<'a> {
    pub fn new(tree: &'a KdTree) -> Self {
        Self {
            tree,
            components: None,
            core_distances: None,
            tie_break_ranks: None,
            edge_weight_fn: None,
        }
    }

    /// Returns a query on `tree` that breaks ties in favor of the lower of `ranks`.
    pub fn with_ranks(tree: &'a KdTree, ranks: &'a NodeAttribute<Rank>) -> Self {
        Self { tie_break_ranks: Some(ranks), ..Self::new(tree) }
    }

    /// Returns whether every other point is eligible, and every weight is a distance.
    pub fn is_unconstrained(&self) -> bool {
        self.components.is_none() && self.core_distances.is_none() && self.edge_weight_fn.is_none()
    }

    /// Returns `other_index` as a neighbor of `point_index`, given their reduced `distance`.
    #[inline(always)]
    pub fn build_neighbor(
        &self,
        point_index: usize,
        other_index: usize,
        distance: f64,
    ) -> Neighbor {
        let distance = self
            .edge_weight_fn
            .map_or(distance, |compute_weight| compute_weight(point_index, other_index, distance));
        let weight = match self.core_distances {
            Some(core_distances) => fast_max(
                distance,
                fast_max(core_distances.get(point_index), core_distances.get(other_index)),
            ),
            None => distance,
        };
        Neighbor { weight, rank: self.get_rank(other_index), point_index: other_index as u32 }
    }

    /// Returns the tie-break rank of `point_index`, or 0 if the query has no ranks.
    #[inline(always)]
    pub fn get_rank(&self, point_index: usize) -> Rank {
        match self.tie_break_ranks {
            Some(ranks) => ranks.get(point_index),
            None => 0,
        }
    }

    /// Returns the lanes of block `block_index` that are eligible neighbors of `point_index`.
    #[inline(always)]
    pub fn compute_candidate_mask<S: Simd>(
        &self,
        simd: S,
        point_index: usize,
        block_index: usize,
    ) -> Mask {
        let excluded_lanes = match self.components {
            Some(components) => {
                lanes_eq(simd, &components.lane_arrays[block_index], components.get(point_index))
            }
            None => Mask::from(point_index / LANES == block_index) << (point_index % LANES),
        };
        self.tree.points.valid_lanes(block_index) & !excluded_lanes
    }
}
