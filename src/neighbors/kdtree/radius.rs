//! Fixed-radius neighbor queries and range counting in the k-d tree.

use std::ops::Range;

use super::tree::KdTree;
use crate::data::{LANES, LaneArray, Mask, iter_lanes};
use crate::kernels::F64x32;
use crate::runtime::{self, parallel, vectorized};

/// A group of points that lie within the radius of one query point.
pub(crate) enum RadiusMatches {
    /// Consecutive points, such as those of a node whose bounding box is within the radius.
    Range(Range<usize>),
    /// The lanes in `mask` of one block.
    Lanes { block_index: usize, mask: Mask },
}

impl RadiusMatches {
    #[inline]
    pub fn count(&self) -> usize {
        match self {
            Self::Range(point_indices) => point_indices.len(),
            Self::Lanes { mask, .. } => mask.count_ones() as usize,
        }
    }

    /// Calls `visit_point` with the index of each point.
    #[inline]
    pub fn for_each(self, visit_point: impl FnMut(usize)) {
        match self {
            Self::Range(point_indices) => point_indices.for_each(visit_point),
            Self::Lanes { block_index, mask } => {
                iter_lanes(mask).map(|lane| block_index * LANES + lane).for_each(visit_point)
            }
        }
    }
}

impl KdTree<'_> {
    /// Calls `visit_matches(lane, matches)` with the points whose reduced distance from `lane` is
    /// less than `radii[lane]`, for each of the `active_lanes` of block `block_index`. The matches
    /// include the query point itself.
    pub fn query_radius(
        &self,
        block_index: usize,
        active_lanes: Mask,
        radii: &LaneArray,
        mut visit_matches: impl FnMut(usize, RadiusMatches),
    ) {
        let norm = &self.fitted_metric.norm;
        let coordinates = &*self.get_masked_block(block_index);
        let query_block = self.prepare_masked_block(block_index, active_lanes);
        for lane in iter_lanes(active_lanes) {
            // The traversal finds the peers that are within the radius despite the mask.
            self.for_each_peer(block_index * LANES + lane, |peer_index, distance| {
                if distance < radii[lane]
                    && self.measure_to_point((coordinates, lane), peer_index) >= radii[lane]
                {
                    visit_matches(lane, RadiusMatches::Range(peer_index..peer_index + 1));
                }
            });
        }
        vectorized!(simd => self.traverse_nodes(
            block_index,
            active_lanes,
            #[inline(always)]
            |node_index, node, mut lanes| {
                if self.can_prune {
                    let radii = F64x32::load(simd, radii);
                    let bounds = self.get_node_bounds(node_index);
                    lanes &= norm.measure_block_to_box(simd, coordinates, bounds).lt(radii);
                    if lanes != 0 {
                        let upper_bounds = norm.measure_block_to_corner(simd, coordinates, bounds);
                        let enclosing_lanes = lanes & upper_bounds.lt(radii);
                        iter_lanes(enclosing_lanes).for_each(|lane| {
                            visit_matches(lane, RadiusMatches::Range(self.get_point_range(node)))
                        });
                        lanes &= !enclosing_lanes;
                    }
                }
                if lanes != 0 && node.is_leaf() {
                    runtime::check_cancelled();
                    let leaf_block = node.first_block as usize;
                    query_block.measure_tile(
                        simd,
                        lanes,
                        leaf_block,
                        #[inline(always)]
                        |lane, distances| {
                            let mask = distances.lt(F64x32::splat(simd, radii[lane]))
                                & self.points.valid_lanes(leaf_block);
                            let matches = RadiusMatches::Lanes { block_index: leaf_block, mask };
                            visit_matches(lane, matches);
                        },
                    );
                }
                lanes
            },
        ));
    }

    /// Returns the blocks whose bounding box is at a reduced distance less than `radius` from that
    /// of block `block_index`.
    pub fn find_blocks_within(&self, block_index: usize, radius: f64) -> Vec<usize> {
        let mut block_indices = Vec::new();
        self.traverse_nodes(block_index, Mask::MAX, |node_index, node, lanes| {
            let box_distance = self.fitted_metric.norm.measure_box_to_box(
                self.get_block_bounds(block_index),
                self.get_node_bounds(node_index),
            );
            let is_near = box_distance < radius;
            block_indices.extend((is_near && node.is_leaf()).then_some(node.first_block as usize));
            if is_near { lanes } else { 0 }
        });
        block_indices
    }

    /// Counts the ordered pairs of points `(i, j)` whose reduced distance is less than
    /// `get_radius(i)`, including the pairs with `i == j`.
    pub fn count_within(&self, get_radius: impl Fn(usize) -> f64 + Sync) -> u64 {
        let count_block_pairs = |block_index: usize| {
            let valid_lanes = self.points.valid_lanes(block_index);
            let mut radii = LaneArray::splat(0.0);
            iter_lanes(valid_lanes)
                .for_each(|lane| radii[lane] = get_radius(block_index * LANES + lane));
            let mut pair_count = 0;
            self.query_radius(block_index, valid_lanes, &radii, |_, matches| {
                pair_count += matches.count() as u64
            });
            pair_count
        };
        parallel::map_tracked(0..self.points.block_count(), count_block_pairs).into_iter().sum()
    }
}
