//! Candidate pruning for the closest pair in high dimensions, where bounding boxes prune nothing.
//!
//! Two lower bounds replace them: a projection onto the axis between the two sides' centers, and
//! the k-th neighbor distances of a k-NN graph.

use crate::data::{InverseIndex, PointIndex};
use crate::distance::Norm;
use crate::neighbors::kdtree::tree::KdTree;
use crate::neighbors::knn::KnnGraph;
use crate::neighbors::neighbor::Neighbor;
use crate::runtime::{parallel, sort, vectorized};

/// The margin for the rounding error of a projection, relative to the point's distance from the
/// projection's origin. It is far larger than that error.
const ROUNDING_MARGIN: f64 = 1e-9;

/// With fewer candidates than this on either side, projecting them costs more than it can save.
const MIN_PROJECTED_ROWS: usize = 24;

const ROWS_PER_TASK: usize = 512;

/// The points of one side that may belong to the closest pair.
pub(crate) struct CandidateSet {
    pub point_indices: Vec<PointIndex>,
    /// Each point's signed distance from the hyperplane that bisects the two centers, ascending, or
    /// empty if the points were not projected. The distance between points of opposite sides is at
    /// least the sum of their projections.
    projections: Vec<f64>,
}

impl CandidateSet {
    pub fn new(point_indices: Vec<PointIndex>) -> Self {
        Self { point_indices, projections: Vec::new() }
    }

    /// Returns a lower bound on the reduced distance between any candidate of `set_a` from
    /// `offset_a` on, and any candidate of `set_b` from `offset_b` on.
    pub fn compute_lower_bound(
        [set_a, set_b]: &[Self; 2],
        [offset_a, offset_b]: [usize; 2],
    ) -> f64 {
        let projections = set_a.projections.get(offset_a).zip(set_b.projections.get(offset_b));
        projections.map_or(0.0, |(a, b)| (a + b).max(0.0).powi(2) * (1.0 - ROUNDING_MARGIN))
    }

    /// Sorts both `sets` by their distance from the hyperplane that bisects `center_a` and
    /// `center_b`, if the two `trees` are Euclidean, high-dimensional and well separated.
    ///
    /// The prefilter is least selective on such trees, because all pairs are nearly equidistant.
    pub fn sort_by_projection(
        sets: &mut [Self; 2],
        trees: [&KdTree; 2],
        [center_a, center_b]: [&[f64]; 2],
    ) {
        let [points_a, points_b] = trees.map(|tree| &tree.points);
        let norm = &trees[0].fitted_metric.norm;
        if *norm != Norm::SquaredL2
            || points_a.row_major.is_none()
            || sets.iter().any(|set| set.point_indices.len() < MIN_PROJECTED_ROWS)
        {
            return;
        }
        let sample_point = points_a.get_point(points_a.len() / 2);
        let [squared_separation, squared_radius] =
            norm.measure_row_to_rows(center_a, [center_b, &sample_point]);
        if squared_separation <= squared_radius {
            return;
        }
        let iter_coordinates = || center_a.iter().zip(center_b);
        let midpoint: Vec<f64> = iter_coordinates().map(|(&a, &b)| f64::midpoint(a, b)).collect();
        for ((set, points), sign) in sets.iter_mut().zip([points_a, points_b]).zip([1.0, -1.0]) {
            let axis: Vec<f64> = iter_coordinates()
                .map(|(a, b)| sign * (a - b) / squared_separation.sqrt())
                .collect();
            let project_chunk = |point_indices: &[PointIndex]| {
                let mut point = vec![0.0; points.feature_count];
                let mut entries = Vec::with_capacity(point_indices.len());
                vectorized!(_ => for &point_index in point_indices {
                    points.copy_point(point_index as usize, 0, &mut point);
                    entries.push((compute_projection(&mut point, &midpoint, &axis), point_index));
                });
                entries
            };
            let mut entries =
                parallel::map(set.point_indices.chunks(ROWS_PER_TASK), project_chunk).concat();
            entries.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            (set.projections, set.point_indices) = entries.into_iter().unzip();
        }
    }
}

/// Returns the dot product of `point - origin` and `axis`, lowered by a margin for rounding error.
/// It overwrites `point`.
#[inline(always)]
fn compute_projection(point: &mut [f64], origin: &[f64], axis: &[f64]) -> f64 {
    for ((value, origin), axis) in point.iter_mut().zip(origin).zip(axis) {
        let term = (*value - origin) * axis;
        *value = term - ROUNDING_MARGIN * term.abs();
    }
    let (chunks, remainder) = point.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, term)| *sum += term);
    }
    sums.iter().chain(remainder).sum()
}

/// Bounds on the closest pairs, derived from a k-NN graph of the points of all sides.
///
/// The graph's lightest edge between two sides is an upper bound. A closer pair is in neither of
/// its points' lists. Unless an approximate search missed it, both points therefore have a k-th
/// neighbor distance within that bound, and few points do.
pub(crate) struct KnnGraphBounds {
    /// The minimum-weight edges between each two adjacent sides, as (ascending side indices,
    /// weight, point index in each side), sorted by the side indices.
    edges: Vec<([u32; 2], f64, [PointIndex; 2])>,
    /// For each side, the (k-th neighbor distance, point index) of its points, sorted by distance.
    kth_distances: Vec<Vec<(f64, PointIndex)>>,
}

impl KnnGraphBounds {
    /// Derives the bounds from `graph`, the k-NN graph of `full_tree`, which must hold exactly the
    /// rows of all `sides`.
    pub fn new(sides: &[&KdTree], full_tree: &KdTree, graph: &KnnGraph) -> Self {
        let inverse_index = InverseIndex::new(full_tree.rows(), 0..);
        // For each point of `full_tree`, the index of its side and its point index in that side.
        let mut locations = vec![(0, 0); full_tree.len()];
        for (side_index, tree) in (0..).zip(sides) {
            (0..).zip(tree.rows()).for_each(|(point_index, &row_index)| {
                locations[inverse_index.get_position(row_index)] = (side_index, point_index)
            });
        }
        let mut edges = Vec::new();
        let mut kth_distances = vec![Vec::new(); sides.len()];
        for (full_index, &location) in locations.iter().enumerate() {
            let neighbors = graph.get_neighbors(full_index);
            let kth_distance = neighbors[graph.list_length() - 1].weight;
            kth_distances[location.0 as usize].push((kth_distance, location.1));
            for &Neighbor { weight, point_index, .. } in neighbors {
                let neighbor_location = locations[point_index as usize];
                let (side_a, point_a) = location.min(neighbor_location);
                let (side_b, point_b) = location.max(neighbor_location);
                let edge = ([side_a, side_b], weight, [point_a, point_b]);
                edges.extend((side_a != side_b).then_some(edge));
            }
        }
        sort::by_key(&mut edges, |&(side_indices, weight, _)| (side_indices, weight.to_bits()));
        edges.dedup_by(|edge, previous| edge.0 == previous.0 && edge.1 > previous.1);
        parallel::for_each(&mut kth_distances, |entries| {
            entries.sort_unstable_by(|a, b| a.0.total_cmp(&b.0))
        });
        Self { edges, kth_distances }
    }

    /// Yields the weight and the point indices of each minimum-weight edge between the two
    /// `side_indices`, which must be ascending.
    pub fn iter_min_edges(
        &self,
        side_indices: [usize; 2],
    ) -> impl Iterator<Item = (f64, [usize; 2])> {
        let side_indices = side_indices.map(|side_index| side_index as u32);
        let start = self.edges.partition_point(|edge| edge.0 < side_indices);
        self.edges[start..]
            .iter()
            .take_while(move |edge| edge.0 == side_indices)
            .map(|edge| (edge.1, edge.2.map(|point_index| point_index as usize)))
    }

    /// Returns the points of side `side_index` that may have an edge of at most `max_weight` that
    /// is missing from their neighbor lists.
    pub fn select_unresolved(&self, side_index: usize, max_weight: f64) -> CandidateSet {
        let entries = self.kth_distances[side_index]
            .iter()
            .take_while(|(kth_distance, _)| *kth_distance <= max_weight);
        CandidateSet::new(entries.map(|&(_, point_index)| point_index).collect())
    }
}
