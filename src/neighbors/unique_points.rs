//! Deduplicated points: equal rows form one unique point, so they are searched only once.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use super::kdtree::tree::KdTree;
use super::neighbor::Neighbor;
use crate::data::{InverseIndex, RowIndex};
use crate::error::Result;

/// A k-d tree of the distinct rows, and the input rows that each of its points represents.
pub(crate) struct UniquePoints<'a> {
    /// The tree of each unique point's first row. Its order defines the point indices.
    pub tree: Arc<KdTree<'a>>,
    /// `None` if every unique point has exactly one row.
    duplicates: Option<DuplicateRows>,
}

/// The rows of each unique point, in compressed sparse row (CSR) layout.
struct DuplicateRows {
    /// The rows, grouped by unique point and ascending within each group.
    rows: Vec<RowIndex>,
    /// The start of each unique point's group in `rows`, followed by the end of the last group.
    offsets: Vec<u32>,
}

impl<'a> UniquePoints<'a> {
    /// Groups `rows` by their `first_occurrences`, and calls `build_tree` on the first row of each
    /// group. See [`find_first_occurrences`](crate::data::find_first_occurrences).
    pub fn new(
        rows: &[RowIndex],
        first_occurrences: Option<Vec<u32>>,
        build_tree: impl FnOnce(&[RowIndex]) -> Result<KdTree<'a>>,
    ) -> Result<Self> {
        let Some(first_occurrences) = first_occurrences else {
            return Ok(Self { tree: Arc::new(build_tree(rows)?), duplicates: None });
        };
        let is_first = |&(i, _): &(usize, &RowIndex)| first_occurrences[i] as usize == i;
        let unique_rows: Vec<RowIndex> =
            rows.iter().enumerate().filter(is_first).map(|(_, &row_index)| row_index).collect();
        let tree = build_tree(&unique_rows)?;

        // Group the rows with a counting sort on their point indices.
        let inverse_index = InverseIndex::new(tree.rows(), 0..);
        let get_point_index =
            |i: usize| inverse_index.get_position(rows[first_occurrences[i] as usize]);
        let mut offsets = vec![0; tree.len() + 1];
        (0..rows.len()).for_each(|i| offsets[get_point_index(i)] += 1);
        (0..tree.len()).for_each(|point_index| offsets[point_index + 1] += offsets[point_index]);
        // Each offset is now the end of its group. Filling in reverse decrements it to the start.
        let mut grouped_rows = vec![0; rows.len()];
        for (i, &row_index) in rows.iter().enumerate().rev() {
            let offset = &mut offsets[get_point_index(i)];
            *offset -= 1;
            grouped_rows[*offset as usize] = row_index;
        }
        let duplicates = Some(DuplicateRows { rows: grouped_rows, offsets });
        Ok(Self { tree: Arc::new(tree), duplicates })
    }

    /// Returns the number of unique points.
    #[inline]
    pub fn len(&self) -> usize {
        self.tree.len()
    }

    pub fn has_duplicates(&self) -> bool {
        self.duplicates.is_some()
    }

    /// Returns all rows, grouped by unique point.
    #[inline]
    pub fn rows(&self) -> &[RowIndex] {
        self.duplicates.as_ref().map_or(self.tree.rows(), |duplicates| &duplicates.rows)
    }

    /// Returns the range of [`rows`](Self::rows) that belongs to `point_index`.
    #[inline]
    pub fn row_range(&self, point_index: usize) -> Range<usize> {
        match &self.duplicates {
            Some(DuplicateRows { offsets, .. }) => {
                offsets[point_index] as usize..offsets[point_index + 1] as usize
            }
            None => point_index..point_index + 1,
        }
    }

    /// Returns the number of rows that `point_index` represents.
    #[inline]
    pub fn multiplicity(&self, point_index: usize) -> usize {
        self.row_range(point_index).len()
    }

    /// Expands `values`, one per unique point, to one value per entry of [`rows`](Self::rows).
    pub fn expand_to_rows<T: Clone>(&self, values: Vec<T>) -> Vec<T> {
        if !self.has_duplicates() {
            return values;
        }
        (0..)
            .zip(values)
            .flat_map(|(point_index, value)| repeat_n(value, self.multiplicity(point_index)))
            .collect()
    }

    /// Builds the map from each row to the index of its unique point.
    pub fn build_inverse_index(&self) -> InverseIndex {
        let point_indices = (0..)
            .flat_map(|point_index| repeat_n(point_index, self.multiplicity(point_index as usize)));
        InverseIndex::new(self.rows(), point_indices)
    }

    /// Yields the reduced distance to each row of `neighbors`, up to the first sentinel.
    #[inline]
    pub fn iter_distances_to(&self, neighbors: &[Neighbor]) -> impl Iterator<Item = f64> {
        let found_neighbors = neighbors.iter().take_while(|neighbor| neighbor.is_found());
        found_neighbors.flat_map(|neighbor| {
            repeat_n(neighbor.weight, self.multiplicity(neighbor.point_index as usize))
        })
    }

    /// Yields the reduced distances from one row of `point_index` to its nearest other rows: first
    /// its duplicates, then the rows of its `neighbors`.
    #[inline]
    pub fn iter_distances_from(
        &self,
        point_index: usize,
        neighbors: &[Neighbor],
    ) -> impl Iterator<Item = f64> {
        repeat_n(0.0, self.multiplicity(point_index) - 1).chain(self.iter_distances_to(neighbors))
    }

    /// Returns the reduced distance from one row of `point_index` to its `k`-th nearest other row,
    /// or 0 if `k` is 0. Its duplicates and its `neighbors` must hold at least `k` rows.
    #[inline]
    pub fn find_kth_distance(&self, point_index: usize, neighbors: &[Neighbor], k: usize) -> f64 {
        let mut row_count = self.multiplicity(point_index) - 1;
        let mut distance = 0.0;
        let mut neighbors = neighbors.iter();
        while row_count < k {
            let neighbor = neighbors.next().expect("the neighbor list covers at least k rows");
            row_count += self.multiplicity(neighbor.point_index as usize);
            distance = neighbor.weight;
        }
        distance
    }
}
