//! The exact diameter of a point set: its largest pairwise distance.
//!
//! The triangle inequality first discards the points that are too close to the center. A
//! farthest-neighbor search in a k-d tree of the remaining points then finds the farthest pair.

use std::sync::Arc;

use super::kdtree::tree::KdTree;
use super::neighbor::AtomicBound;
use crate::data::{LANES, PointIndex};
use crate::distance::{FittedMetric, Norm, Points, Representation};
use crate::kernels::F64x32;
use crate::runtime::{self, parallel, vectorized};

/// The relative margin in the triangle inequality, which is far larger than any rounding error.
const ROUNDING_MARGIN: f64 = 1e-9;

/// Returns the largest reduced distance between two of `points`.
pub(crate) fn compute_diameter(fitted_metric: &Arc<FittedMetric>, points: Points) -> f64 {
    let (candidates, lower_bound) = if fitted_metric.representation == Representation::Coordinates {
        select_diameter_candidates(&fitted_metric.norm, points)
    } else {
        (points, 0.0)
    };
    let tree = KdTree::new(fitted_metric, candidates);
    let max_distance = AtomicBound::new(lower_bound);
    parallel::for_each_tracked(0..tree.points.block_count(), |block_index| {
        update_max_distance(&tree, block_index, &max_distance);
    });
    max_distance.get()
}

/// Returns the `points` that may belong to the farthest pair, and a lower bound on its reduced
/// distance: the largest distance from the point that is farthest from the center.
fn select_diameter_candidates<'a>(norm: &Norm, points: Points<'a>) -> (Points<'a>, f64) {
    let find_farthest = |distances: &[f64]| {
        (0..points.len())
            .max_by_key(|&point_index| distances[point_index].to_bits())
            .expect("the point set is not empty")
    };

    // A pair can exceed the lower bound only if the sum of its distances to any center does.
    let radii = compute_distances_from(norm, &points, points.estimate_center().into_iter());
    let outermost_index = find_farthest(&radii);
    let outermost_distances =
        compute_distances_from(norm, &points, points.get_point(outermost_index).into_iter());
    let lower_bound = outermost_distances[find_farthest(&outermost_distances)];
    let min_radius = norm.to_linear_distance(lower_bound) * (1.0 - ROUNDING_MARGIN)
        - norm.to_linear_distance(radii[outermost_index]);
    let candidate_indices = (0..points.len() as PointIndex)
        .filter(|&point_index| norm.to_linear_distance(radii[point_index as usize]) >= min_radius);
    (points.select_points(candidate_indices.collect()), lower_bound)
}

/// Returns the reduced distance from the coordinates `origin` to each of `points`, padded to whole
/// blocks.
fn compute_distances_from(
    norm: &Norm,
    points: &Points,
    origin: impl Iterator<Item = f64>,
) -> Vec<f64> {
    let origin_box: Vec<[f64; 2]> = origin.map(|value| [value; 2]).collect();
    let mut distances = Vec::with_capacity(points.block_count() * LANES);
    vectorized!(simd => for block_index in 0..points.block_count() {
        let block = points.get_block(block_index);
        distances.extend(norm.measure_block_to_box(simd, &block, &origin_box).store().0);
    });
    distances
}

/// Raises `max_distance` to the largest reduced distance from a point of block `block_index` to a
/// point of the same or a later block.
fn update_max_distance(tree: &KdTree, block_index: usize, max_distance: &AtomicBound) {
    let norm = &tree.fitted_metric.norm;
    let coordinates = &*tree.points.get_block(block_index);
    let valid_lanes = tree.points.valid_lanes(block_index);
    let query_block = tree.prepare_query_block(block_index, valid_lanes, tree);
    vectorized!(simd => tree.traverse_nodes(
        block_index,
        valid_lanes,
        #[inline(always)]
        |node_index, node, mut active_lanes| {
            if node.block_range().end <= block_index {
                return 0;
            }
            if !coordinates.is_empty() {
                let lower_bound = F64x32::splat(simd, max_distance.get());
                let bounds = tree.get_node_bounds(node_index);
                let upper_bounds = norm.measure_block_to_corner(simd, coordinates, bounds);
                active_lanes &= lower_bound.lt(upper_bounds);
            }
            if active_lanes != 0 && node.is_leaf() {
                runtime::check_cancelled();
                query_block.measure_tile(
                    simd,
                    active_lanes,
                    node.first_block as usize,
                    #[inline(always)]
                    |_, distances| max_distance.update_max(distances.reduce_max()),
                );
            }
            active_lanes
        },
    ));
}
