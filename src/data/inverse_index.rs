//! The inverse of a list of row indices.

use super::index_types::RowIndex;

/// A map from row index to position, for a subset of the input rows.
pub(crate) enum InverseIndex {
    /// A lookup table, indexed by row.
    Table(Vec<u32>),
    /// Pairs of row and position, sorted by row. Used if the subset is so small that a table would
    /// be mostly empty.
    Sorted(Vec<(RowIndex, u32)>),
}

impl InverseIndex {
    /// Maps each of `rows` to the corresponding item of `positions`.
    pub fn new(rows: &[RowIndex], positions: impl Iterator<Item = u32>) -> Self {
        let table_size = rows.iter().max().map_or(0, |&row| row as usize + 1);
        let entries = rows.iter().copied().zip(positions);
        if table_size > 32 * rows.len() {
            let mut entries: Vec<_> = entries.collect();
            entries.sort_unstable();
            return Self::Sorted(entries);
        }
        let mut table = vec![0; table_size];
        entries.for_each(|(row, position)| table[row as usize] = position);
        Self::Table(table)
    }

    /// Returns the position of `row`, which must be in the subset.
    #[inline]
    pub fn get_position(&self, row: RowIndex) -> usize {
        match self {
            Self::Table(table) => table[row as usize] as usize,
            Self::Sorted(entries) => {
                entries[entries.partition_point(|&(other, _)| other < row)].1 as usize
            }
        }
    }
}
