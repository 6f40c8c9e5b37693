//! The HDBSCAN hierarchy: single linkage under the mutual reachability distance.
//!
//! The mutual reachability distance of two points is the maximum of their distance and their two
//! core distances. Cutting the hierarchy at height ε gives DBSCAN's clusters of core points for ε.

use super::boruvka::build_mst;
use super::dendrogram::Dendrogram;
use super::edge::Edge;
use crate::data::{PointIndex, RowIndex};
use crate::neighbors::{KnnGraph, KnnQuery, UniquePoints};
use crate::runtime::parallel::{self, ROWS_PER_TASK};

/// The dendrogram of all rows, including duplicates, under the mutual reachability distance.
///
/// The height at which two rows merge is their density-connectivity distance. For `min_pts` = 1,
/// that is their minimax path distance.
pub(crate) struct DensityHierarchy {
    pub dendrogram: Dendrogram,
    /// The row of each node of `dendrogram`.
    pub leaves: Vec<Leaf>,
}

pub(crate) struct Leaf {
    pub row: RowIndex,
    /// The reduced distance to the `min_pts`-th nearest row, counting the row itself.
    pub core_distance: f64,
}

/// The minimum spanning tree of the unique points under the mutual reachability distance.
#[derive(Clone)]
pub(crate) struct MutualReachabilityMst {
    /// The reduced core distance of each unique point.
    pub core_distances: Vec<f64>,
    pub edges: Vec<Edge>,
}

impl MutualReachabilityMst {
    /// Builds the tree for `core_distances`, breaking ties by the ranks of `query`. `seeds` is the
    /// k-NN graph of the same points.
    pub fn new(query: KnnQuery, seeds: &KnnGraph, core_distances: Vec<f64>) -> Self {
        let attribute = query.tree.build_core_distances(|point_index| core_distances[point_index]);
        let edges = build_mst(KnnQuery { core_distances: Some(&attribute), ..query }, Some(seeds));
        Self { core_distances, edges }
    }
}

impl DensityHierarchy {
    /// Builds the hierarchy of all rows from the spanning tree of their `unique_points`. Duplicate
    /// rows merge at their core distance.
    pub fn new(
        unique_points: &UniquePoints,
        MutualReachabilityMst { core_distances, mut edges }: MutualReachabilityMst,
    ) -> Self {
        // The dendrogram is built over offsets into `unique_points.rows()`. This maps them back to
        // point indices, and stays empty if the two are equal because there are no duplicates.
        let mut point_indices = Vec::new();
        if unique_points.has_duplicates() {
            let get_first_offset = |point_index: PointIndex| {
                unique_points.row_range(point_index as usize).start as u32
            };
            edges.iter_mut().for_each(|edge| edge.endpoints = edge.endpoints.map(get_first_offset));
            for (point_index, &core_distance) in (0..).zip(&core_distances) {
                let duplicate_offsets = unique_points.row_range(point_index as usize).skip(1);
                edges.extend(duplicate_offsets.map(|offset| {
                    Edge::new(core_distance, get_first_offset(point_index), offset as u32)
                }));
            }
            point_indices =
                unique_points.expand_to_rows((0..unique_points.len() as PointIndex).collect());
        }
        let dendrogram = Dendrogram::new(edges, &unique_points.tree.fitted_metric);
        let leaves = parallel::collect(unique_points.rows().len(), ROWS_PER_TASK, |node_index| {
            let offset = dendrogram.nodes[node_index].point_index as usize;
            let point_index =
                point_indices.get(offset).map_or(offset, |&point_index| point_index as usize);
            Leaf { row: unique_points.rows()[offset], core_distance: core_distances[point_index] }
        });
        Self { dendrogram, leaves }
    }
}
