//! Prim's O(n²) minimum spanning tree algorithm under the mutual reachability distance.
//!
//! It reproduces the tie-breaking of the MATLAB and `hdbscan` implementations of DBCV.

use super::edge::Edge;
use crate::data::{LANES, LaneArray, build_lane_arrays, iter_lanes, to_block_and_lane};
use crate::distance::{Norm, Points};
use crate::kernels::{F64x32, QueryBlock, Rounding, lanes_lt};
use crate::runtime::{self, parallel, progress, vectorized};

/// Grows the minimum spanning tree of `points` from point 0, given their reduced `core_distances`.
///
/// Among equally near points, the lowest index is added first. Returns the edges in insertion
/// order, each with the endpoints `[parent, added point]`.
pub(crate) fn run_prim(norm: &Norm, points: &Points, core_distances: &[f64]) -> Vec<Edge> {
    let block_count = points.block_count();
    let core_distances = build_lane_arrays(points.len(), |point_index| core_distances[point_index]);
    // For each point outside the tree, the minimum weight of an edge into it. Other lanes are
    // infinite.
    let mut weights = vec![LaneArray::splat(f64::INFINITY); block_count];
    let mut parents = vec![LaneArray::splat(0_u32); block_count];
    let mut outside_lanes =
        Vec::from_fn(block_count, |block_index| points.valid_lanes(block_index));
    let mut block_minima = vec![f64::INFINITY; block_count];

    let mut edges = Vec::with_capacity(points.len() - 1);
    let mut added_index = 0;
    vectorized!(simd => for _ in progress::track_items(1..points.len()) {
        runtime::check_cancelled();
        let (added_block, added_lane) = to_block_and_lane(added_index);
        outside_lanes[added_block] &= !(1 << added_lane);
        weights[added_block][added_lane] = f64::INFINITY;
        block_minima[added_block] = F64x32::load(simd, &weights[added_block]).reduce_min();

        let query_block =
            QueryBlock::new(norm, Rounding::Exact, (points, added_block, 1 << added_lane), points);
        let mut nearest = (f64::INFINITY, 0);
        for block_index in 0..block_count {
            let old_weights = F64x32::load(simd, &weights[block_index]);
            // The core distances alone often show that no weight in the block can decrease.
            let mut new_weights = F64x32::load(simd, &core_distances[block_index])
                .max(F64x32::splat(simd, core_distances[added_block][added_lane]));
            if outside_lanes[block_index] & new_weights.lt(old_weights) != 0 {
                let distances = query_block.pair_with(block_index).measure_row(simd, added_lane);
                new_weights = new_weights.max(distances);
                let improved_lanes = outside_lanes[block_index] & new_weights.lt(old_weights);
                if improved_lanes != 0 {
                    let updated_weights =
                        old_weights.min(new_weights.select(simd, improved_lanes, f64::INFINITY));
                    weights[block_index] = updated_weights.store();
                    block_minima[block_index] = updated_weights.reduce_min();
                    iter_lanes(improved_lanes)
                        .for_each(|lane| parents[block_index][lane] = added_index as u32);
                }
            }
            if block_minima[block_index] < nearest.0 {
                nearest = (block_minima[block_index], block_index);
            }
        }

        let (weight, block_index) = nearest;
        let min_lanes = F64x32::load(simd, &weights[block_index]).le(F64x32::splat(simd, weight));
        let lane = min_lanes.trailing_zeros() as usize;
        added_index = block_index * LANES + lane;
        edges.push(Edge { weight, endpoints: [parents[block_index][lane], added_index as u32] });
    });
    edges
}

/// Replaces the parent in each of the `edges` from [`run_prim`] with the lowest point index that
/// was added before the child, and whose weight to the child is below `get_bound(edge.weight)`.
pub(crate) fn reattach_to_lowest_indices(
    norm: &Norm,
    points: &Points,
    core_distances: &[f64],
    edges: &mut [Edge],
    get_bound: impl Fn(f64) -> f64 + Sync,
) {
    let mut insertion_steps = vec![0; points.len()];
    (1..).zip(&*edges).for_each(|(step, edge)| insertion_steps[edge.endpoints[1] as usize] = step);
    let block_steps = build_lane_arrays(points.len(), |point_index| insertion_steps[point_index]);
    let core_distances = build_lane_arrays(points.len(), |point_index| core_distances[point_index]);
    let reattach_edge = |edge: &mut Edge| {
        let [parent_index, child_index] = edge.endpoints.map(|point_index| point_index as usize);
        let bound = get_bound(edge.weight);
        let (child_block, child_lane) = to_block_and_lane(child_index);
        let query_block =
            QueryBlock::new(norm, Rounding::Exact, (points, child_block, 1 << child_lane), points);
        vectorized!(simd => for block_index in 0..=parent_index / LANES {
            let bound = F64x32::splat(simd, bound);
            let mut lanes = lanes_lt(simd, &block_steps[block_index], insertion_steps[child_index]);
            lanes &= F64x32::load(simd, &core_distances[block_index]).lt(bound);
            if lanes != 0 {
                lanes &= query_block.pair_with(block_index).measure_row(simd, child_lane).lt(bound);
            }
            if lanes != 0 {
                edge.endpoints[0] = (block_index * LANES) as u32 + lanes.trailing_zeros();
                break;
            }
        });
    };
    parallel::for_each(edges.chunks_mut(LANES), |chunk| chunk.iter_mut().for_each(reattach_edge));
}
