//! The unique minimum spanning tree of all rows, including duplicates, with ties broken by rank.

use super::edge::Edge;
use crate::data::{PointIndex, Rank};
use crate::neighbors::{NodeAttribute, UniquePoints};

/// A minimum spanning tree of the rows, stored as a tree of their unique points.
///
/// Labels only affect the ranks among the duplicates of one unique point, so this tree does not
/// depend on them.
pub(crate) struct RowMst {
    /// The edges between unique points. Each connects the lowest-ranked rows of its endpoints.
    pub edges: Vec<Edge>,
    /// `[point, parent]` for each unique point that has duplicates, which attach to the
    /// lowest-ranked row of `parent`. The parent is the point itself, unless a point of lower rank
    /// is at distance 0 from it.
    pub duplicate_parents: Vec<[PointIndex; 2]>,
}

impl RowMst {
    /// Attaches the duplicate rows to `edges`, the minimum spanning tree of `unique_points` under
    /// `ranks`.
    pub fn new(
        unique_points: &UniquePoints,
        ranks: &NodeAttribute<Rank>,
        edges: Vec<Edge>,
    ) -> Self {
        let mut duplicate_parents: Vec<[PointIndex; 2]> = (0..unique_points.len() as PointIndex)
            .filter(|&point_index| unique_points.multiplicity(point_index as usize) > 1)
            .map(|point_index| [point_index; 2])
            .collect();
        let zero_weight_pairs = edges
            .iter()
            .filter(|edge| edge.weight == 0.0)
            .flat_map(|&Edge { endpoints: [a, b], .. }| [[a, b], [b, a]]);
        for [point_index, other_index] in zero_weight_pairs {
            if let Ok(i) = duplicate_parents.binary_search_by_key(&point_index, |entry| entry[0])
                && ranks.get(other_index as usize) < ranks.get(duplicate_parents[i][1] as usize)
            {
                duplicate_parents[i][1] = other_index;
            }
        }
        Self { edges, duplicate_parents }
    }
}
