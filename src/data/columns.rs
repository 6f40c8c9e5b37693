//! Borrowed feature columns and their validation.

use std::cmp::Ordering;
use std::range::Range;

use fearless_simd::dispatch;

use super::index_types::RowIndex;
use crate::error::{Error, Result};
use crate::runtime;
use crate::runtime::parallel::{self, ROWS_PER_TASK};

/// The values of a [`Column`], in row-major order.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// Single-precision values, which give the same scores as their conversions to `f64`.
    F32(&'a [f32]),
    /// Double-precision values.
    F64(&'a [f64]),
    /// Category codes, numbered in the categories' sort order, for the Gower and Hamming metrics.
    Categories(&'a [u32]),
    /// A matrix in compressed sparse row (CSR) format. Entries that are not stored are 0.
    Sparse {
        /// The offset of each row's first entry, followed by the end offset of the last row.
        offsets: &'a [i64],
        /// The feature index of each entry, strictly increasing within a row.
        features: &'a [u32],
        /// The value of each entry.
        values: &'a [f64],
    },
    /// The upper triangle of a symmetric matrix with a zero diagonal, as SciPy's `pdist` returns
    /// it.
    Condensed(&'a [f64]),
}

/// One feature, or several in row-major order, such as an embedding.
#[derive(Debug, Clone, Copy)]
pub struct Column<'a> {
    /// The name of the column in error messages.
    pub name: &'a str,
    /// The number of values in each row.
    pub width: usize,
    /// `width` values for each row.
    pub values: Values<'a>,
}

/// An element type of a dense column.
pub(crate) trait Cell: Copy + Sync {
    fn to_f64(self) -> f64;
}

impl Cell for f32 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Cell for f64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }
}

impl Cell for u32 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

/// Evaluates `$body` with `$slice` bound to the elements of a dense `$column`, monomorphized for
/// each element type. Evaluates `$otherwise` for a sparse or condensed column.
macro_rules! with_cells {
    ($column:expr, $slice:ident => $body:expr, _ => $otherwise:expr) => {
        match $column.values {
            $crate::Values::F32($slice) => $body,
            $crate::Values::F64($slice) => $body,
            $crate::Values::Categories($slice) => $body,
            $crate::Values::Sparse { .. } | $crate::Values::Condensed(_) => $otherwise,
        }
    };
}
pub(crate) use with_cells;

impl Column<'_> {
    #[inline]
    pub(crate) fn get_value(&self, row: RowIndex, offset: usize) -> f64 {
        let row = row as usize;
        with_cells!(
            self,
            cells => cells[row * self.width + offset].to_f64(),
            _ => match self.values {
                Values::Condensed(_) if row == offset => 0.0,
                Values::Condensed(upper) => {
                    let row_start = self.compute_condensed_offset(row.min(offset));
                    upper[row_start + row.abs_diff(offset) - 1]
                }
                _ => {
                    let (features, values) =
                        self.get_sparse_row(row as RowIndex).expect("the column is sparse");
                    features.binary_search(&(offset as u32)).map_or(0.0, |i| values[i])
                }
            }
        )
    }

    /// Calls `visit(offset, value)` for each nonzero value of `row`, in ascending order of offset.
    #[inline]
    pub(crate) fn for_each_nonzero(&self, row: RowIndex, mut visit: impl FnMut(usize, f64)) {
        let mut visit = |offset: usize, value: f64| {
            if value != 0.0 {
                visit(offset, value);
            }
        };
        with_cells!(self, cells => {
            let cells = &cells[row as usize * self.width..][..self.width];
            cells.iter().enumerate().for_each(|(offset, cell)| visit(offset, cell.to_f64()));
        }, _ => match self.get_sparse_row(row) {
            Some((features, values)) => {
                let entries = features.iter().zip(values);
                entries.for_each(|(&offset, &value)| visit(offset as usize, value));
            }
            None => (0..self.width).for_each(|offset| visit(offset, self.get_value(row, offset))),
        });
    }

    /// Compares rows `a` and `b` lexicographically.
    pub(crate) fn compare_rows(&self, a: RowIndex, b: RowIndex) -> Ordering {
        let compare_at = |offset: usize| {
            to_sort_key(self.get_value(a, offset)).cmp(&to_sort_key(self.get_value(b, offset)))
        };
        let first_difference = match self.get_sparse_row(a).zip(self.get_sparse_row(b)) {
            None => (0..self.width).map(compare_at).find(|order| order.is_ne()),
            Some((entries_a, entries_b)) if entries_a == entries_b => None,
            Some(((offsets_a, _), (offsets_b, _))) => {
                let is_different = |&&offset: &&u32| compare_at(offset as usize).is_ne();
                let first_offsets = [offsets_a, offsets_b]
                    .into_iter()
                    .filter_map(|offsets| offsets.iter().find(is_different));
                first_offsets.min().map(|&offset| compare_at(offset as usize))
            }
        };
        first_difference.unwrap_or(Ordering::Equal)
    }

    /// Returns the feature indices and values of `row`, or `None` if the column is not sparse.
    #[inline]
    fn get_sparse_row(&self, row: RowIndex) -> Option<(&[u32], &[f64])> {
        let Values::Sparse { offsets, features, values } = self.values else { return None };
        let start = offsets[row as usize] as usize;
        let entries = Range { start, end: offsets[row as usize + 1] as usize };
        Some((&features[entries], &values[entries]))
    }

    /// Returns the offset at which `row` starts in a condensed matrix.
    #[inline]
    fn compute_condensed_offset(&self, row: usize) -> usize {
        row * (2 * self.width - row - 1) / 2
    }

    /// Checks that the values form exactly `row_count` well-formed rows.
    pub(crate) fn validate_shape(&self, row_count: usize) -> Result<()> {
        let column = self.name;
        let (expected, found) = match self.values {
            Values::Condensed(upper) if self.width == row_count => {
                (row_count * row_count.saturating_sub(1) / 2, upper.len())
            }
            Values::Condensed(_) => {
                return Err(Error::NotSquare { row_count, column_count: self.width });
            }
            Values::Sparse { offsets, features, values } => {
                let is_valid = |bounds: &[i64]| {
                    let row_features = features.get(bounds[0] as usize..bounds[1] as usize);
                    row_features.is_some_and(|row_features| {
                        row_features.is_sorted_by(|a, b| a < b)
                            && row_features.last().is_none_or(|&last| (last as usize) < self.width)
                    }) && bounds[1] as usize <= values.len()
                };
                if let Some(row) = offsets.windows(2).position(|bounds| !is_valid(bounds)) {
                    return Err(Error::InvalidSparseRow { column: column.to_owned(), row });
                }
                (row_count + 1, offsets.len())
            }
            _ => (
                row_count.saturating_mul(self.width),
                with_cells!(self, cells => cells.len(), _ => 0),
            ),
        };
        if found == expected {
            Ok(())
        } else {
            Err(Error::LengthMismatch { column: column.to_owned(), row_count, expected, found })
        }
    }

    /// Returns the largest absolute value in `rows`, rounded down to a power of two, or an error
    /// for the first row that is not finite. `rows` must be ascending.
    pub(crate) fn compute_finite_magnitude(&self, rows: &[RowIndex]) -> Result<f64> {
        let scan_range = |first: RowIndex, last: RowIndex| {
            let (first, end) = (first as usize, last as usize + 1);
            let cells = first * self.width..end * self.width;
            match self.values {
                Values::F32(values) => compute_magnitude(&values[cells]),
                Values::F64(values) => compute_magnitude(&values[cells]),
                Values::Categories(_) => 0.0,
                Values::Sparse { offsets, values, .. } => {
                    compute_magnitude(&values[offsets[first] as usize..offsets[end] as usize])
                }
                Values::Condensed(upper) => {
                    let start = self.compute_condensed_offset(first);
                    compute_magnitude(&upper[start..self.compute_condensed_offset(end)])
                }
            }
        };
        let scan_chunk = |rows: &[RowIndex]| match (rows[0], rows[rows.len() - 1]) {
            (first, last) if (last - first) as usize + 1 == rows.len() => scan_range(first, last),
            _ => (rows.chunk_by(|a, b| a + 1 == *b))
                .map(|range| scan_range(range[0], range[range.len() - 1]))
                .fold(0.0, f64::max),
        };
        let rows_per_task = (64 * ROWS_PER_TASK / self.width.max(1)).clamp(64, ROWS_PER_TASK);
        let magnitude =
            parallel::map(rows.chunks(rows_per_task), scan_chunk).into_iter().fold(0.0, f64::max);
        if magnitude.is_finite() {
            return Ok(magnitude);
        }
        let row = *rows
            .iter()
            .find(|&&row| scan_range(row, row).is_infinite())
            .expect("a row is not finite");
        let mut is_infinite = false;
        self.for_each_nonzero(row, |_, value| is_infinite |= value.is_infinite());
        let (column, row) = (self.name.to_owned(), row as usize);
        Err(if is_infinite {
            Error::Infinite { column, row }
        } else {
            Error::NotANumber { column, row }
        })
    }
}

/// Returns an integer key with the same order as `value`, in which −0 equals 0.
#[inline]
pub(crate) fn to_sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if value < 0.0 { !bits } else { bits | 1 << 63 }
}

/// Returns the largest absolute value of `values`, rounded down to a power of two. NaN counts as
/// infinite.
fn compute_magnitude<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    const EXPONENT_MASK: u64 = f64::INFINITY.to_bits();
    let exponent = dispatch!(runtime::simd_level(), _ => {
        let mut max_exponent = 0;
        for &value in values {
            let exponent_bits = value.into().to_bits() & EXPONENT_MASK;
            max_exponent = max_exponent.max((exponent_bits >> 32) as u32);
        }
        max_exponent
    });
    f64::from_bits(u64::from(exponent) << 32)
}
