//! The public k-nearest-neighbor query, which lists the nearest other rows of each row.

use crate::context::{
    Computation, ComputationSpec, Dataset, NoisePolicy, RankedRows, ScoringContext, run_computation,
};
use crate::data::MISSING;
use crate::distance::Metric;
use crate::error::{Result, validate_positive};
use crate::options::options;
use crate::runtime::parallel::ROWS_PER_TASK;
use crate::runtime::{self, parallel};

options! {
    /// The options of [`Dataset::neighbors`].
    Neighbors {
        /// The number of neighbors per row. It is capped at the number of other rows.
        k: usize = 10,
        /// The distance metric between rows.
        metric: Metric = Metric::Euclidean,
        /// Whether the search must be exact. An approximate search is faster on high-dimensional
        /// data, and has a recall of 98% among the 10 nearest neighbors.
        exact: bool = true,
    }
}

/// The neighbor lists of all rows that are not [`MISSING`], concatenated in row order.
///
/// Each list is sorted by ascending distance. Ties go to the row with the lexicographically smaller
/// features, and then to the earlier row.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NeighborLists {
    /// For each input row, whether it has a list.
    pub has_list: Vec<bool>,
    /// The length of every list.
    pub list_length: usize,
    /// The input row index of each neighbor.
    pub rows: Vec<u32>,
    /// The distance to each neighbor in `rows`.
    pub distances: Vec<f64>,
}

impl Neighbors {
    /// Returns an error if `k` is 0.
    pub fn validate(&self) -> Result<()> {
        validate_positive("k", self.k)
    }
}

impl Computation for Neighbors {
    fn validate(&self) -> Result<()> {
        self.validate()
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn estimate_cost(&self, ScoringContext { point_set, .. }: &ScoringContext) -> Result<f64> {
        // This covers the lists of the unique points, the result, and the caller's copy of it.
        runtime::check_allocation(point_set.len() * (self.k.min(point_set.len()) * 40 + 24))?;
        Ok(point_set.cost.estimate_knn(point_set.len(), self.k))
    }
}

/// Returns the `options.k` nearest other rows of each row of `dataset`. Class labels are ignored,
/// and noise rows are treated like any other row.
pub(crate) fn list_neighbors(dataset: &Dataset, options: &Neighbors) -> Result<NeighborLists> {
    let spec = ComputationSpec {
        name: "neighbors",
        noise_policy: NoisePolicy::Include,
        computation: options,
    };
    run_computation(dataset, spec, |ScoringContext { point_set, fitted_metric, .. }| {
        let has_list = dataset.labels.iter().map(|&label| label != MISSING).collect();
        let list_length = options.k.min(point_set.len().saturating_sub(1));
        if list_length == 0 {
            return Ok(NeighborLists { has_list, ..NeighborLists::default() });
        }
        let ranked_rows = RankedRows::new(point_set, |_| 0)?;
        // Duplicates share one list. It has an extra entry, because each of them skips itself.
        let point_lists = ranked_rows.map_neighbors(list_length, |_, neighbors| {
            let entries =
                ranked_rows.iter_neighbor_rows(usize::MAX, neighbors).take(list_length + 1);
            Box::from_iter(entries.map(|(offset, reduced_distance)| {
                (ranked_rows.rows[offset], fitted_metric.to_distance(reduced_distance))
            }))
        })?;
        let inverse_index = ranked_rows.unique_points.build_inverse_index();
        let mut rows = vec![0; point_set.len() * list_length];
        let mut distances = vec![0.0; point_set.len() * list_length];
        let chunk_size = ROWS_PER_TASK * list_length;
        let output_chunks = rows.chunks_mut(chunk_size).zip(distances.chunks_mut(chunk_size));
        let tasks = output_chunks.zip(point_set.rows.chunks(ROWS_PER_TASK));
        parallel::for_each(tasks, |((rows, distances), query_rows)| {
            let iter_neighbors = |&query_row: &u32| {
                point_lists[inverse_index.get_position(query_row)]
                    .iter()
                    .filter(move |(row_index, _)| *row_index != query_row)
                    .take(list_length)
            };
            let neighbors = query_rows.iter().flat_map(iter_neighbors);
            for ((row_index, distance), &neighbor) in rows.iter_mut().zip(distances).zip(neighbors)
            {
                (*row_index, *distance) = neighbor;
            }
        });
        Ok(NeighborLists { has_list, list_length, rows, distances })
    })
}
