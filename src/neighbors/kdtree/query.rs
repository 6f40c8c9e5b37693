//! Branch-and-bound k-NN search in the k-d tree, by packet traversal.
//!
//! The 32 points of a block traverse the tree together, one per SIMD lane. A lane is masked out of
//! a subtree when no point in it can precede the lane's current k-th neighbor.

use std::borrow::Cow;

use fearless_simd::Simd;

use super::tree::MIXED_COMPONENTS;
use crate::data::{LANES, LaneArray, Mask, iter_lanes};
use crate::kernels::{F64x32, QueryBlock, lanes_eq, lanes_lt};
use crate::neighbors::neighbor::Neighbor;
use crate::neighbors::query::KnnQuery;
use crate::runtime::{self, vectorized};

/// Searches the tree for the `active_lanes` of block `block_index`, and inserts their neighbors
/// into `lists`, which holds one top-k list of equal length per lane.
///
/// Returns the cost in *block visits*. One visit computes 32 distances: from a point to a block, or
/// from a block to a bounding box. The search is abandoned once the cost exceeds `max_visits`.
pub(crate) fn query_block(
    query: &KnnQuery,
    block_index: usize,
    active_lanes: Mask,
    lists: &mut [Neighbor],
    max_visits: usize,
) -> usize {
    vectorized!(simd => {
        QueryPacket::new(simd, query, (block_index, active_lanes), lists)
            .traverse_tree(active_lanes, max_visits)
    })
}

/// A buffer for the distances from each query lane to each point of a block.
type DistanceTile = [LaneArray; LANES];

/// The state of one query block's traversal.
struct QueryPacket<'a, S> {
    simd: S,
    query: KnnQuery<'a>,
    block_index: usize,
    /// The coordinates of the query points, one array per feature.
    coordinates: Cow<'a, [LaneArray]>,
    k: usize,
    lists: &'a mut [Neighbor],
    /// The weight of each lane's current k-th neighbor.
    last_weights: LaneArray,
    /// The rank of each lane's current k-th neighbor.
    last_ranks: LaneArray<u32>,
    /// The maximum of `last_weights`.
    search_radius: f64,
    visit_count: usize,
}

impl<'a, S: Simd> QueryPacket<'a, S> {
    #[inline(always)]
    fn new(
        simd: S,
        query: &KnnQuery<'a>,
        (block_index, active_lanes): (usize, Mask),
        lists: &'a mut [Neighbor],
    ) -> Self {
        let mut packet = Self {
            simd,
            query: *query,
            block_index,
            coordinates: query.tree.get_masked_block(block_index),
            k: lists.len() / LANES,
            lists,
            last_weights: LaneArray::splat(0.0),
            last_ranks: LaneArray::splat(0),
            search_radius: 0.0,
            visit_count: 0,
        };
        for lane in iter_lanes(active_lanes) {
            packet.insert_peers(lane);
            packet.update_last_neighbor(lane);
        }
        packet.update_search_radius();
        packet
    }

    /// Runs the search of [`query_block`], and returns the number of block visits.
    #[inline(always)]
    fn traverse_tree(mut self, active_lanes: Mask, max_visits: usize) -> usize {
        let tree = self.query.tree;
        let query_block = tree.prepare_masked_block(self.block_index, active_lanes);
        let mut distances = [LaneArray::splat(0.0); LANES];
        tree.traverse_nodes(
            self.block_index,
            active_lanes,
            #[inline(always)]
            |node_index, node, lanes| {
                if self.visit_count > max_visits {
                    return 0;
                }
                let contains_query = node.block_range().contains(&self.block_index);
                let lanes = self.prune_node(node_index, lanes, contains_query);
                if lanes != 0 && node.is_leaf() {
                    self.scan_leaf(&query_block, node.first_block as usize, lanes, &mut distances);
                    self.update_search_radius();
                }
                lanes
            },
        );
        self.visit_count
    }

    /// Inserts the points that share a rare category with `lane`, which the traversal skips.
    #[inline(always)]
    fn insert_peers(&mut self, lane: usize) {
        let (query, point_index) = (self.query, self.block_index * LANES + lane);
        let get_component = |i: usize| query.components.map_or(i as u32, |it| it.get(i));
        query.tree.for_each_peer(point_index, |peer_index, distance| {
            if get_component(peer_index) != get_component(point_index) {
                let list = &mut self.lists[lane * self.k..][..self.k];
                query.build_neighbor(point_index, peer_index, distance).insert_into(list);
            }
        });
    }

    #[inline(always)]
    fn update_last_neighbor(&mut self, lane: usize) {
        let last_neighbor = self.lists[lane * self.k + self.k - 1];
        self.last_weights[lane] = last_neighbor.weight;
        self.last_ranks[lane] = last_neighbor.rank;
    }

    #[inline(always)]
    fn update_search_radius(&mut self) {
        self.search_radius = F64x32::load(self.simd, &self.last_weights).reduce_max();
    }

    /// Returns the `lanes` whose lists a point under `node_index` may improve.
    ///
    /// If the node `contains_query`, the distance to its box is 0, and is not computed.
    #[inline(always)]
    fn prune_node(&mut self, node_index: usize, mut lanes: Mask, contains_query: bool) -> Mask {
        let simd = self.simd;
        let KnnQuery { tree, components, core_distances, tie_break_ranks, .. } = self.query;
        if let Some(components) = components
            && components.nodes[node_index] != MIXED_COMPONENTS
        {
            let query_components = &components.lane_arrays[self.block_index];
            lanes &= !lanes_eq(simd, query_components, components.nodes[node_index]);
        }
        if lanes == 0 || contains_query {
            return lanes;
        }
        // In low dimensions, one cheap box-to-box distance prunes most nodes for the whole block.
        let norm = &tree.fitted_metric.norm;
        if tree.is_low_dimensional() {
            let query_bounds = tree.get_block_bounds(self.block_index);
            let node_bounds = tree.get_node_bounds(node_index);
            if norm.measure_box_to_box(query_bounds, node_bounds) > self.search_radius {
                return 0;
            }
        }
        self.visit_count += 1;
        let mut lower_bounds =
            norm.measure_block_to_box(simd, &self.coordinates, tree.get_node_bounds(node_index));
        if let Some(core_distances) = core_distances {
            lower_bounds = lower_bounds
                .max(F64x32::load(simd, &core_distances.lane_arrays[self.block_index]))
                .max(F64x32::splat(simd, core_distances.nodes[node_index]));
        }
        let last_weights = F64x32::load(simd, &self.last_weights);
        let mut improvable_lanes = lower_bounds.lt(last_weights);
        if let Some(ranks) = tie_break_ranks {
            improvable_lanes |= lower_bounds.le(last_weights)
                & !lanes_lt(simd, &self.last_ranks, ranks.nodes[node_index] + 1);
        }
        lanes & improvable_lanes
    }

    /// Inserts the points of block `leaf_block` into the lists of `lanes`. `distances` is a scratch
    /// buffer.
    #[inline(always)]
    fn scan_leaf(
        &mut self,
        query_block: &QueryBlock,
        leaf_block: usize,
        lanes: Mask,
        distances: &mut DistanceTile,
    ) {
        runtime::check_cancelled();
        self.visit_count += lanes.count_ones() as usize;
        let simd = self.simd;
        let KnnQuery { tree, components, core_distances, .. } = self.query;
        let can_fill_lists = self.k < tree.points.valid_lanes(leaf_block).count_ones() as usize;
        if leaf_block == self.block_index
            && self.k > 1
            && can_fill_lists
            && tree.points.source.is_none()
            && tree.rare_categories.is_empty()
            && components.is_none()
            && core_distances.is_none()
            && self.query.edge_weight_fn.is_none()
        {
            return self.seed_from_own_leaf(lanes, distances);
        }
        // Computing all distances before branching on any of them keeps the SIMD pipeline full.
        let mut improvable_lanes = 0;
        query_block.measure_tile(
            simd,
            lanes,
            leaf_block,
            #[inline(always)]
            |lane, lane_distances| {
                improvable_lanes |=
                    Mask::from(lane_distances.any_le(self.last_weights[lane])) << lane;
                distances[lane] = lane_distances.store();
            },
        );
        for lane in iter_lanes(improvable_lanes) {
            let mut weights = F64x32::load(simd, &distances[lane]);
            let point_index = self.block_index * LANES + lane;
            let candidate_lanes = self.query.compute_candidate_mask(simd, point_index, leaf_block)
                & !tree.find_peer_lanes(simd, point_index, leaf_block);
            if let Some(core_distances) = core_distances {
                weights = weights
                    .max(F64x32::splat(simd, core_distances.lane_arrays[self.block_index][lane]))
                    .max(F64x32::load(simd, &core_distances.lane_arrays[leaf_block]));
            }
            self.insert_candidates(lane, leaf_block, weights, candidate_lanes);
        }
    }

    /// Inserts the `candidate_lanes` of block `leaf_block` into the list of `lane`. Their `weights`
    /// already include the core distances.
    #[inline(always)]
    fn insert_candidates(
        &mut self,
        lane: usize,
        leaf_block: usize,
        weights: F64x32<S>,
        candidate_lanes: Mask,
    ) {
        let simd = self.simd;
        let last_weight = F64x32::splat(simd, self.last_weights[lane]);
        let mut better_lanes = weights.lt(last_weight);
        if let Some(ranks) = self.query.tie_break_ranks {
            better_lanes |= weights.le(last_weight)
                & lanes_lt(simd, &ranks.lane_arrays[leaf_block], self.last_ranks[lane]);
        }
        better_lanes &= candidate_lanes;
        if better_lanes == 0 {
            return;
        }
        if self.k == 1 && self.query.edge_weight_fn.is_none() && !better_lanes.is_power_of_two() {
            let min_weight = weights.select(simd, better_lanes, f64::INFINITY).reduce_min();
            better_lanes &= weights.le(F64x32::splat(simd, min_weight));
        }
        let weights = weights.store();
        let list = &mut self.lists[lane * self.k..][..self.k];
        for other_lane in iter_lanes(better_lanes) {
            let point_index = self.block_index * LANES + lane;
            let other_index = leaf_block * LANES + other_lane;
            KnnQuery { core_distances: None, ..self.query }
                .build_neighbor(point_index, other_index, weights[other_lane])
                .insert_into(list);
        }
        self.update_last_neighbor(lane);
    }

    /// Fills the empty lists of `lanes` from the query block's own points. `distances` is a scratch
    /// buffer.
    ///
    /// In storage order, most points would be inserted and evicted again, at the cost of a
    /// mispredicted branch each. A sorting network therefore first orders them for all lanes at
    /// once, by the leading bits of their distances, which makes the exact comparisons predictable.
    #[inline(always)]
    fn seed_from_own_leaf(&mut self, lanes: Mask, distances: &mut DistanceTile) {
        /// The low bits of a sort key, which hold the neighbor's lane.
        const LANE_BITS: u32 = LANES as u32 - 1;
        let (simd, tree, k) = (self.simd, self.query.tree, self.k);
        let valid_lanes = tree.points.valid_lanes(self.block_index);
        let mut sorted_keys = [LaneArray::splat(u32::MAX); LANES];
        for other_lane in iter_lanes(valid_lanes) {
            distances[other_lane] = tree
                .fitted_metric
                .norm
                .measure_row_to_block(simd, &self.coordinates, other_lane, &self.coordinates)
                .store();
            let mut keys = [0; LANES];
            for lane in 0..LANES {
                let leading_bits = (distances[other_lane][lane].to_bits() >> 32) as u32;
                let key = leading_bits & !LANE_BITS | other_lane as u32;
                keys[lane] = if lane as u32 == other_lane as u32 { u32::MAX } else { key };
            }
            for min_keys in &mut sorted_keys[..k] {
                for lane in 0..LANES {
                    (min_keys[lane], keys[lane]) =
                        (min_keys[lane].min(keys[lane]), min_keys[lane].max(keys[lane]));
                }
            }
        }
        for lane in iter_lanes(lanes) {
            let mut remaining_lanes = valid_lanes & !(1 << lane);
            let list = &mut self.lists[lane * k..][..k];
            for (i, keys) in sorted_keys[..k].iter().enumerate() {
                let other_lane = (keys[lane] & LANE_BITS) as usize;
                let other_index = self.block_index * LANES + other_lane;
                let neighbor = Neighbor {
                    weight: distances[lane][other_lane],
                    rank: self.query.get_rank(other_index),
                    point_index: other_index as u32,
                };
                neighbor.insert_into(&mut list[..=i]);
                remaining_lanes &= !(1 << other_lane);
            }
            self.update_last_neighbor(lane);
            let weights = F64x32::load(simd, &distances[lane]);
            self.insert_candidates(lane, self.block_index, weights, remaining_lanes);
        }
    }
}
