//! k-NN lists of rows rather than of unique points, with ties broken in favor of the lower rank.

use std::sync::Arc;

use super::point_set::PointSet;
use crate::data::{Rank, RowIndex};
use crate::error::Result;
use crate::neighbors::{KnnQuery, Neighbor, NodeAttribute, UniquePoints};

/// The rows of a point set in tie-breaking order. A *ranked index* is an index into
/// [`rows`](Self::rows).
pub(crate) struct RankedRows<'g, 'a> {
    point_set: &'g PointSet<'a>,
    pub unique_points: Arc<UniquePoints<'a>>,
    /// The rows, grouped by unique point and sorted by rank within each group.
    pub rows: Vec<RowIndex>,
    /// The rank of each unique point.
    pub ranks: NodeAttribute<Rank>,
}

impl<'g, 'a> RankedRows<'g, 'a> {
    /// Ranks the rows of `point_set`. Duplicates are ordered by `get_tag`, and then by row index.
    pub fn new(point_set: &'g PointSet<'a>, get_tag: impl Fn(RowIndex) -> u32) -> Result<Self> {
        let unique_points = point_set.get_unique_points()?;
        let mut rows = unique_points.rows().to_vec();
        (0..unique_points.len()).for_each(|point_index| {
            rows[unique_points.row_range(point_index)].sort_by_key(|&row| get_tag(row))
        });
        Ok(Self {
            point_set,
            ranks: point_set.compute_ranks(&unique_points.tree, None),
            unique_points,
            rows,
        })
    }

    /// Returns `summarize(point_index, neighbors)` for each unique point. `neighbors` is sorted,
    /// includes the point itself, and covers at least `k` other rows if there are that many.
    pub fn map_neighbors<T: Send>(
        &self,
        k: usize,
        summarize: impl Fn(usize, &[Neighbor]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let query = KnnQuery::with_ranks(&self.unique_points.tree, &self.ranks);
        let summarize_with_self = |point_index: usize, neighbors: &[Neighbor]| {
            let self_neighbor = query.build_neighbor(point_index, point_index, 0.0);
            let (before, after) = neighbors
                .split_at(neighbors.partition_point(|neighbor| neighbor.precedes(self_neighbor)));
            summarize(point_index, &[before, &[self_neighbor], after].concat())
        };
        match k.min(self.unique_points.len() - 1) {
            0 => Ok(self
                .unique_points
                .tree
                .map_points(|point_index| summarize_with_self(point_index, &[]))),
            k => self.point_set.track_search(self.point_set.len(), k, || {
                query.map_neighbors(k, summarize_with_self)
            }),
        }
    }

    /// Iterates over the ranked index and reduced distance of each row of `neighbors`, skipping
    /// `excluded_index`.
    pub fn iter_neighbor_rows(
        &self,
        excluded_index: usize,
        neighbors: &[Neighbor],
    ) -> impl Iterator<Item = (usize, f64)> {
        let rows = neighbors.iter().flat_map(|neighbor| {
            self.unique_points
                .row_range(neighbor.point_index as usize)
                .map(|ranked_index| (ranked_index, neighbor.weight))
        });
        rows.filter(move |&(ranked_index, _)| ranked_index != excluded_index)
    }
}
