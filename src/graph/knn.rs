//! k-NN lists in rank order, with single-precision lengths.

use crate::context::PointSet;
use crate::data::{PointIndex, Rank};
use crate::error::Result;
use crate::math::find_median;
use crate::neighbors::{KdTree, KnnGraph, KnnQuery, NodeAttribute};
use crate::runtime::parallel::{self, ROWS_PER_TASK};

/// Relative lengths are clamped to within this factor of 1, so that they are positive and their
/// squares are finite in single precision.
const MAX_LENGTH_RATIO: f64 = 1e12;

/// A directed edge to a neighbor.
#[derive(Clone, Copy)]
pub(crate) struct KnnEdge {
    pub target: Rank,
    pub length: f32,
}

/// The `k` nearest neighbors of each unique point, nearest first, with ties broken by rank.
pub(crate) struct RankedKnn {
    pub k: usize,
    /// The index in the k-d tree of each node's point.
    pub point_indices: Vec<PointIndex>,
    /// The median distance to the `k`-th neighbor, which is the unit of the lengths.
    unit: f64,
    edges: Vec<KnnEdge>,
}

impl RankedKnn {
    /// Searches `tree`, which holds more than `k` unique points of `point_set`, for `k` ≥ 1
    /// neighbors. `to_distance` converts a reduced distance.
    pub fn search(
        point_set: &PointSet,
        tree: &KdTree,
        k: usize,
        to_distance: &(dyn Fn(f64) -> f64 + Sync),
    ) -> Result<Self> {
        let ranks = point_set.compute_ranks(tree, None);
        let query = KnnQuery::with_ranks(tree, &ranks);
        let lists = point_set.track_search(point_set.len(), k, || query.build_graph(k))?;
        Ok(Self::new(tree, &ranks, &lists, k, to_distance))
    }

    /// Converts the first `k` entries of each of `lists`, which were searched with `ranks`.
    pub fn new(
        tree: &KdTree,
        ranks: &NodeAttribute<Rank>,
        lists: &KnnGraph,
        k: usize,
        to_distance: &(dyn Fn(f64) -> f64 + Sync),
    ) -> Self {
        let mut point_indices = vec![0; tree.len()];
        (0..tree.len()).for_each(|i| point_indices[ranks.get(i) as usize] = i as PointIndex);
        let mut radii = tree.map_points(|i| lists.get_neighbors(i)[k - 1].weight);
        radii.retain(|&radius| radius > 0.0);
        let unit = find_median(&mut radii).map_or(1.0, to_distance);
        let mut knn = Self { k, point_indices, unit, edges: Vec::new() };
        let mut edges = vec![KnnEdge { target: 0, length: 0.0 }; tree.len() * k];
        let tasks =
            edges.chunks_mut(ROWS_PER_TASK * k).zip(knn.point_indices.chunks(ROWS_PER_TASK));
        parallel::for_each(tasks, |(edges, point_indices)| {
            let neighbors =
                point_indices.iter().flat_map(|&i| &lists.get_neighbors(i as usize)[..k]);
            for (edge, neighbor) in edges.iter_mut().zip(neighbors) {
                let target = ranks.get(neighbor.point_index as usize);
                *edge = KnnEdge { target, length: knn.to_length(to_distance(neighbor.weight)) };
            }
        });
        knn.edges = edges;
        knn
    }

    /// Converts a `distance` to the unit of the edge lengths.
    pub fn to_length(&self, distance: f64) -> f32 {
        (distance / self.unit).clamp(MAX_LENGTH_RATIO.recip(), MAX_LENGTH_RATIO) as f32
    }

    pub fn len(&self) -> usize {
        self.point_indices.len()
    }

    #[inline]
    pub fn get_edges(&self, node: usize) -> &[KnnEdge] {
        &self.edges[node * self.k..][..self.k]
    }

    /// Returns `compute_value(node)` for each node, computed in parallel.
    pub fn map_nodes<T: Send>(&self, compute_value: impl Fn(usize) -> T + Sync) -> Vec<T> {
        parallel::collect(self.len(), ROWS_PER_TASK, compute_value)
    }
}
