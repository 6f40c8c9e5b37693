//! Precomputed distance matrices, which are validated and read in place.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8, mask64x8};

use super::source::DistanceSource;
use crate::data::{Cell, Features, RowIndex, transpose, with_cells};
use crate::error::{Error, Result};
use crate::math::fast_max;
use crate::runtime::{self, parallel};

/// The side length of the tiles in which symmetry is checked. Two tiles fit in the L2 cache.
const TILE_SIZE: usize = 128;

/// The tolerance for asymmetry and negative entries, relative to a typical distance.
const RELATIVE_TOLERANCE: f64 = 1e-5;

/// The rounding error of `1 - similarity` in single precision, which is absolute.
const ABSOLUTE_TOLERANCE: f64 = 2e-6;

/// No tolerance exceeds this fraction of a typical distance. The diagonal, which is never read and
/// is often the square root of a rounding error, may reach it.
const MAX_TOLERANCE: f64 = 0.05;

/// The matrix is a neighbor graph if more than this fraction of its entries are absent edges.
const MAX_ABSENT_FRACTION: f64 = 0.05;

/// A list of column indices of the matrix, in any order.
pub(crate) struct ColumnSelection {
    pub indices: Vec<RowIndex>,
    are_consecutive: bool,
}

impl ColumnSelection {
    pub fn new(columns: &[RowIndex]) -> Self {
        let are_consecutive = !columns.is_empty() && columns.is_sorted_by(|a, b| a + 1 == *b);
        Self { indices: columns.to_vec(), are_consecutive }
    }
}

/// A view of the features as a square matrix of distances.
#[derive(Clone, Copy)]
pub(crate) struct DistanceMatrix<'a>(&'a Features<'a>);

impl<'a> DistanceMatrix<'a> {
    pub fn new(features: &'a Features<'a>) -> Self {
        Self(features)
    }

    #[inline]
    pub fn get_entry(self, row: RowIndex, column: RowIndex) -> f64 {
        self.0.flattened[column as usize].get_value(row)
    }

    /// Returns whether the entries of each row are contiguous in memory.
    pub fn is_row_major(self) -> bool {
        matches!(self.0.columns, [column] if with_cells!(column, _cells => true, _ => false))
    }

    /// Writes `convert(entry)` to `out` for each entry of `row` in `columns`.
    #[inline]
    pub fn read_row(
        self,
        row: RowIndex,
        columns: &ColumnSelection,
        out: &mut [f64],
        convert: impl Fn(f64) -> f64,
    ) {
        let storage = &self.0.columns[0];
        let targets = out.iter_mut().zip(&columns.indices);
        if !self.is_row_major() {
            return targets.for_each(|(out, &column)| *out = convert(self.get_entry(row, column)));
        }
        with_cells!(storage, cells => {
            let cells = &cells[row as usize * storage.width..][..storage.width];
            if columns.are_consecutive {
                let cells = &cells[columns.indices[0] as usize..][..columns.indices.len()];
                dispatch!(runtime::simd_level(), _ => for (out, cell) in out.iter_mut().zip(cells) {
                    *out = convert(cell.to_f64());
                });
            } else {
                targets.for_each(|(out, &column)| *out = convert(cells[column as usize].to_f64()));
            }
        }, _ => unreachable!("a row-major matrix is dense"));
    }

    /// Checks that the submatrix of `rows` is a distance matrix within the tolerances, and returns
    /// whether it is exactly symmetric.
    pub fn validate(self, rows: &[RowIndex]) -> Result<bool> {
        if self.0.feature_count() != self.0.row_count && !rows.is_empty() {
            return Err(Error::NotSquare {
                row_count: self.0.row_count,
                column_count: self.0.feature_count(),
            });
        }
        let typical_distance = self.estimate_typical_distance(rows);
        let max_tolerance = MAX_TOLERANCE * typical_distance;
        let tolerance =
            RELATIVE_TOLERANCE * typical_distance + ABSOLUTE_TOLERANCE.min(max_tolerance);
        if let Some(&row) = rows.iter().find(|&&row| self.get_entry(row, row).abs() > max_tolerance)
        {
            return Err(self.build_error(
                "has a nonzero diagonal, like a similarity matrix",
                row,
                row,
            ));
        }
        self.reject_neighbor_graph(rows, typical_distance)?;
        // Validates an entry and its transposed entry, and returns whether they are equal.
        let check_pair = |row: RowIndex, other: RowIndex, a: f64, b: f64| {
            if (a < -tolerance) | (b < -tolerance) {
                return Err(self.build_error("has a negative distance", row, other));
            }
            if (a - b).abs() > RELATIVE_TOLERANCE * a + tolerance {
                return Err(self.build_error("is not symmetric", row, other));
            }
            Ok(a == b)
        };
        let bands: Vec<ColumnSelection> =
            rows.chunks(TILE_SIZE).map(ColumnSelection::new).collect();
        let check_band = |band_index: usize| {
            let band = &bands[band_index];
            let mut is_symmetric = true;
            let mut upper = vec![[0.0; TILE_SIZE + 8]; band.indices.len()];
            let mut lower = [[0.0; TILE_SIZE]; 8];
            let mut transposed = [[0.0; 8]; TILE_SIZE];
            for other_band in &bands[band_index..] {
                runtime::check_cancelled();
                for (&row, out) in band.indices.iter().zip(&mut upper) {
                    self.read_row(row, other_band, out, |entry| entry);
                }
                // Eight rows of `lower` correspond to one cache line of each row of `upper`.
                for (start, others) in (0..).step_by(8).zip(other_band.indices.chunks(8)) {
                    for (&other, out) in others.iter().zip(&mut lower) {
                        self.read_row(other, band, out, |entry| entry);
                    }
                    if others.len() == 8
                        && is_tile_symmetric(&upper, start, &lower, &mut transposed)
                    {
                        continue;
                    }
                    for (i, &other) in others.iter().enumerate() {
                        for ((&row, upper), &b) in band.indices.iter().zip(&upper).zip(&lower[i]) {
                            is_symmetric &= check_pair(row, other, upper[start + i], b)?;
                        }
                    }
                }
            }
            Ok(is_symmetric)
        };
        let results = parallel::map(0..bands.len(), check_band);
        results.into_iter().try_fold(true, |is_symmetric, result| Ok(is_symmetric & result?))
    }

    /// Rejects a neighbor graph that was converted to a dense matrix.
    ///
    /// In a distance matrix, two rows at distance 0 are equidistant from every other row. A 0
    /// between rows that are not marks an absent edge.
    fn reject_neighbor_graph(self, rows: &[RowIndex], typical_distance: f64) -> Result<()> {
        let is_absent_edge = |&(a, b): &(RowIndex, RowIndex)| {
            let is_different = |&other: &RowIndex| {
                (self.get_entry(a, other) - self.get_entry(b, other)).abs() > typical_distance / 2.0
            };
            self.get_entry(a, b) == 0.0
                && self.get_entry(b, a) == 0.0
                && rows.iter().any(is_different)
        };
        let max_count = (MAX_ABSENT_FRACTION * sample_pairs(rows).count() as f64) as usize;
        match sample_pairs(rows).filter(is_absent_edge).nth(max_count) {
            None => Ok(()),
            Some((a, b)) => Err(self.build_error(
                "has zeros between distinct points, like the absent edges of a neighbor graph, but \
                 all pairwise distances are required",
                a,
                b,
            )),
        }
    }

    /// Returns the median magnitude of the nonzero off-diagonal entries in a sample of `rows`.
    fn estimate_typical_distance(self, rows: &[RowIndex]) -> f64 {
        let pairs = sample_rows(rows)
            .flat_map(|a| rows.iter().filter(move |&&b| a != b).map(move |&b| (a, b)));
        let mut magnitudes: Vec<f64> = pairs
            .map(|(a, b)| self.get_entry(a, b).abs())
            .filter(|&magnitude| magnitude > 0.0)
            .collect();
        let middle = magnitudes.len() / 2;
        match magnitudes.is_empty() {
            true => self.0.magnitude.max(1.0),
            false => *magnitudes.select_nth_unstable_by(middle, f64::total_cmp).1,
        }
    }

    fn build_error(self, reason: &'static str, a: RowIndex, b: RowIndex) -> Error {
        let entries = [self.get_entry(a, b), self.get_entry(b, a)];
        Error::InvalidDistanceMatrix { reason, rows: [a as usize, b as usize], entries }
    }
}

/// Iterates over up to 32 evenly spaced `rows`.
fn sample_rows(rows: &[RowIndex]) -> impl Iterator<Item = RowIndex> {
    rows.iter().copied().step_by(rows.len() / 32 + 1)
}

/// Iterates over the ordered pairs of distinct rows from [`sample_rows`].
fn sample_pairs(rows: &[RowIndex]) -> impl Iterator<Item = (RowIndex, RowIndex)> {
    sample_rows(rows).flat_map(|a| sample_rows(rows).filter(move |&b| a != b).map(move |b| (a, b)))
}

/// Returns whether the eight columns of `upper` that start at `first_column` equal the rows of
/// `lower` and are non-negative. `transposed` is a scratch buffer.
fn is_tile_symmetric(
    upper: &[[f64; TILE_SIZE + 8]],
    first_column: usize,
    lower: &[[f64; TILE_SIZE]; 8],
    transposed: &mut [[f64; 8]],
) -> bool {
    transpose(lower.each_ref().map(|row| &row[..]), transposed);
    dispatch!(runtime::simd_level(), simd => {
        let mut are_equal = mask64x8::splat(simd, true);
        for (upper, lower) in upper.iter().zip(&*transposed) {
            let upper = f64x8::from_slice(simd, &upper[first_column..][..8]);
            are_equal &= upper.simd_eq(f64x8::from_slice(simd, lower)) & upper.simd_ge(0.0);
        }
        are_equal.all_true()
    })
}

/// The distances to the points in `columns`, read from the matrix and multiplied by `scale`.
pub(crate) struct PrecomputedSource<'a> {
    pub features: Arc<Features<'a>>,
    pub columns: ColumnSelection,
    pub scale: f64,
    pub is_symmetric: bool,
}

impl DistanceSource for PrecomputedSource<'_> {
    fn fill_distances(&self, rows: &[RowIndex], is_compared: bool, out: &mut [&mut [f64]]) {
        let matrix = DistanceMatrix::new(&self.features);
        let scale = self.scale;
        let to_reduced = move |entry: f64| fast_max(entry, 0.0) * scale;
        let should_symmetrize = is_compared && !self.is_symmetric;
        if matrix.is_row_major() && !should_symmetrize {
            for (&row, out) in rows.iter().zip(&mut *out) {
                matrix.read_row(row, &self.columns, out, to_reduced);
            }
        } else {
            // The outer loop is over columns, where entries of adjacent rows share a cache line.
            for (point_index, &column) in self.columns.indices.iter().enumerate() {
                for (&row, out) in rows.iter().zip(&mut *out) {
                    let entry = matrix.get_entry(row, column);
                    out[point_index] = to_reduced(if should_symmetrize {
                        fast_max(entry, matrix.get_entry(column, row))
                    } else {
                        entry
                    });
                }
            }
        }
        // Validation tolerates a small positive diagonal, which must be reported as 0.
        for (&row, out) in
            rows.iter().zip(out).filter(|&(&row, _)| matrix.get_entry(row, row) > 0.0)
        {
            out.iter_mut()
                .zip(&self.columns.indices)
                .filter(|&(_, &column)| column == row)
                .for_each(|(diagonal, _)| *diagonal = 0.0);
        }
    }
}
