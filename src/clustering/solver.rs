//! Clustering without a radius.
//!
//! Near-duplicates and discrete features create gaps that are not cluster structure. Where the graph
//! shows one, the problem is reduced to one without it, which is solved in the same way.

use std::ops::RangeInclusive;

use super::agreement::compute_ari;
use super::communities::{MAX_SAMPLE_SIZE, NEIGHBOR_COUNT};
use super::dbscan::ClusteringGraph;
use super::density::{ClusterTree, DensityGraph, MinSize};
use super::discrete::{dequantize_column, find_layered_features, find_repeated_feature};
use super::near_duplicates::group_near_duplicates;
use super::parameters::PARAMETERS;
use super::partition::{Partitioner, count_clusters, has_few_coordinates, is_low_dimensional};
use super::sample::select_rows;
use super::table::{TableColumn, with_point_set};
use crate::context::PointSet;
use crate::data::{InverseIndex, RowIndex};
use crate::error::Result;
use crate::runtime;

/// A feature is redundant if the clusters without it have a higher ARI than this with those with it.
const MIN_UNCHANGED_ARI: f64 = 0.9;

pub(super) struct Solver {
    pub min_pts: usize,
    pub min_cluster_size: usize,
    pub cluster_counts: RangeInclusive<usize>,
}

/// A cluster for each point, which is less than the number of points or is [`NOISE`](crate::NOISE).
pub(super) struct Solution {
    /// The clusters that the data supports.
    pub supported: Vec<u32>,
    /// The clusters within the bounds on their number.
    pub bounded: Vec<u32>,
}

impl Solution {
    fn gather(&self, indices: impl Iterator<Item = usize>) -> Self {
        let (supported, bounded) = indices.map(|i| (self.supported[i], self.bounded[i])).unzip();
        Self { supported, bounded }
    }
}

/// The rows of a reduced problem.
#[derive(Clone, Copy)]
struct Reduction<'r> {
    /// The number of input rows that a row represents.
    get_weight: &'r (dyn Fn(RowIndex) -> u32 + Sync),
    has_merged_near_duplicates: bool,
    is_dequantized: bool,
}

impl Solver {
    pub fn build_graph<'a>(&self, point_set: &PointSet<'a>) -> Result<ClusteringGraph<'a>> {
        let mut k = DensityGraph::count_neighbors(self.min_pts);
        // Communities are then found among nearly all rows, and reuse these lists.
        if !has_few_coordinates(point_set) && point_set.len() <= MAX_SAMPLE_SIZE {
            k = k.max(NEIGHBOR_COUNT + 1);
        }
        ClusteringGraph::new(point_set, self.min_pts, k)
    }

    /// Clusters the unique points of `graph`, and returns their labels in point order.
    pub fn solve(&self, point_set: &PointSet, graph: &ClusteringGraph) -> Result<Solution> {
        self.solve_points(
            point_set,
            graph,
            Reduction {
                get_weight: &|_| 1,
                has_merged_near_duplicates: false,
                is_dequantized: false,
            },
        )
    }

    fn solve_points(
        &self,
        point_set: &PointSet,
        graph: &ClusteringGraph,
        reduction: Reduction,
    ) -> Result<Solution> {
        let point_count = graph.unique_points.len();
        if point_count == 1 {
            return Ok(Solution { supported: vec![0], bounded: vec![0] });
        }
        let solution = self.solve_nodes(point_set, graph, reduction)?;
        Ok(solution
            .gather((0..point_count).map(|point_index| graph.ranks.get(point_index) as usize)))
    }

    /// Like [`Self::solve_points`], but returns the labels in rank order.
    fn solve_nodes(
        &self,
        point_set: &PointSet,
        neighbors: &ClusteringGraph,
        reduction: Reduction,
    ) -> Result<Solution> {
        let unique_points = &neighbors.unique_points;
        let count_rows = |point_index: usize| {
            let rows = &unique_points.rows()[unique_points.row_range(point_index)];
            rows.iter().map(|&row| (reduction.get_weight)(row)).sum()
        };
        let graph = DensityGraph::new(neighbors, &point_set.fitted_metric, count_rows)?;
        let rows = graph
            .knn
            .map_nodes(|node| unique_points.tree.rows()[graph.knn.point_indices[node] as usize]);
        let min_size = MinSize {
            point_count: self.min_pts.min(graph.len() / 4).max(2),
            row_count: self.min_cluster_size,
        };
        let is_low_dimensional = is_low_dimensional(point_set, &graph);
        let depth_factor = if is_low_dimensional { 1.0 } else { PARAMETERS.high_dimensional_gap };
        let tree = ClusterTree::from_gaps(&graph, min_size, depth_factor);

        if !reduction.has_merged_near_duplicates
            && let Some(groups) = group_near_duplicates(&graph, &tree)
            && groups.count() >= *self.cluster_counts.start()
        {
            let kept_rows =
                Vec::from_iter(groups.list_members().iter().map(|nodes| rows[nodes[0] as usize]));
            let (weights, positions) =
                (groups.sum_weights(&graph.weights), InverseIndex::new(&kept_rows, 0..));
            let get_weight = &|row| weights[positions.get_position(row)] as u32;
            let reduction = Reduction { get_weight, has_merged_near_duplicates: true, ..reduction };
            let solution =
                self.solve_rows(&select_rows(point_set, kept_rows.clone()), &kept_rows, reduction)?;
            return Ok(solution.gather(groups.labels.iter().map(|&group| group as usize)));
        }

        let solve_modified =
            |reduction: Reduction, modify_columns: &dyn Fn(&mut Vec<TableColumn>)| {
                let PointSet { features, fitted_metric, .. } = point_set;
                runtime::check_allocation(
                    rows.len() * features.feature_count() * size_of::<f64>(),
                )?;
                let mut columns = features
                    .flattened
                    .iter()
                    .map(|&feature| TableColumn::gather(feature, &rows))
                    .collect();
                modify_columns(&mut columns);
                let reduction =
                    Reduction { get_weight: &|node| graph.weights[node as usize], ..reduction };
                with_point_set(&columns, fitted_metric.kind, fitted_metric.is_exact, |point_set| {
                    self.solve_rows(point_set, &point_set.rows, reduction)
                })
            };
        let layered_features = find_layered_features(point_set, &graph.knn, &rows);
        if !layered_features.is_empty() && !reduction.is_dequantized {
            return solve_modified(Reduction { is_dequantized: true, ..reduction }, &|columns| {
                layered_features.iter().for_each(|&i| dequantize_column(&mut columns[i], i))
            });
        }

        let partitioner = Partitioner::new(
            (point_set, neighbors),
            &graph,
            &rows,
            tree,
            is_low_dimensional,
            min_size,
        );
        let mut supported = partitioner.find_supported_labels()?;
        if count_clusters(&supported) > 1
            && let Some(feature_index) = find_repeated_feature(point_set, &supported, &rows)
        {
            let reduced =
                solve_modified(reduction, &|columns| drop(columns.remove(feature_index)))?;
            if compute_ari(&supported, &reduced.supported) <= MIN_UNCHANGED_ARI {
                // Without other structure, the feature is the best basis for a requested count.
                if count_clusters(&reduced.supported) > 1
                    && self.cluster_counts.contains(&count_clusters(&reduced.bounded))
                {
                    return Ok(reduced);
                }
                supported = reduced.supported;
            }
        }
        let supported_count = count_clusters(&supported);
        let bounded = match self.cluster_counts.contains(&supported_count) {
            true => supported.clone(),
            false => partitioner.find_bounded_labels(&self.cluster_counts, supported_count)?,
        };
        Ok(Solution { supported, bounded })
    }

    /// Clusters `point_set`, and returns the labels of `rows`.
    fn solve_rows(
        &self,
        point_set: &PointSet,
        rows: &[RowIndex],
        reduction: Reduction,
    ) -> Result<Solution> {
        let graph = self.build_graph(point_set)?;
        let point_indices = graph.unique_points.build_inverse_index();
        let solution = self.solve_points(point_set, &graph, reduction)?;
        Ok(solution.gather(rows.iter().map(|&row| point_indices.get_position(row))))
    }
}
