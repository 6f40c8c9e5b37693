//! The input columns, viewed as one feature matrix.

use std::cmp::Ordering;

use fearless_simd::dispatch;

use super::columns::{Cell, Column, Values, with_cells};
use super::index_types::RowIndex;
use crate::error::{Error, Result};
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, limits};

/// One column of the feature matrix.
#[derive(Clone, Copy)]
pub(crate) struct Feature<'a> {
    column: &'a Column<'a>,
    offset: usize,
}

impl Feature<'_> {
    #[inline]
    pub fn get_value(self, row: RowIndex) -> f64 {
        self.column.get_value(row, self.offset)
    }

    /// Calls `visit(position, value)` with this feature's value in `rows[position]`, in order.
    #[inline]
    pub fn for_each(self, rows: &[RowIndex], mut visit: impl FnMut(usize, f64)) {
        let (width, offset) = (self.column.width, self.offset);
        let rows = rows.iter().enumerate();
        with_cells!(
            self.column,
            cells => rows.for_each(|(position, &row)| {
                visit(position, cells[row as usize * width + offset].to_f64())
            }),
            _ => rows.for_each(|(position, &row)| visit(position, self.get_value(row)))
        );
    }

    /// Returns the name of the input column that contains this feature.
    pub fn name(&self) -> String {
        self.column.name.to_owned()
    }

    pub fn is_categorical(self) -> bool {
        matches!(self.column.values, Values::Categories(_))
    }
}

/// Columns of equal length whose values are finite in the rows that are scored.
pub(crate) struct Features<'a> {
    pub columns: &'a [Column<'a>],
    /// The features of all columns, in order.
    pub flattened: Vec<Feature<'a>>,
    /// The number of input rows, including those that are not scored.
    pub row_count: usize,
    /// The largest absolute value, rounded down to a power of two.
    pub magnitude: f64,
}

impl<'a> Features<'a> {
    /// Checks that each of `columns` has `row_count` rows, and that its values in `rows` are
    /// finite.
    pub fn new(columns: &'a [Column<'a>], row_count: usize, rows: &[RowIndex]) -> Result<Self> {
        let feature_count: u128 = columns.iter().map(|column| column.width as u128).sum();
        limits::FEATURES.check_count(feature_count)?;
        let mut magnitude = 0.0_f64;
        for column in columns {
            column.validate_shape(row_count)?;
            magnitude = magnitude.max(column.compute_finite_magnitude(rows)?);
        }
        let flattened: Vec<_> = columns
            .iter()
            .flat_map(|column| (0..column.width).map(move |offset| Feature { column, offset }))
            .collect();
        if flattened.is_empty() && !rows.is_empty() || columns.is_empty() {
            return Err(Error::NoFeatures);
        }
        Ok(Self { columns, flattened, row_count, magnitude })
    }

    pub fn feature_count(&self) -> usize {
        self.flattened.len()
    }

    /// Rejects categorical features. `advice` ends the error message.
    pub fn reject_categories(&self, advice: &'static str) -> Result<()> {
        match self.flattened.iter().find(|feature| feature.is_categorical()) {
            Some(feature) => Err(Error::Categorical { column: feature.name(), advice }),
            None => Ok(()),
        }
    }

    /// Calls `visit(feature_index, value)` for each nonzero feature of `row`, in order.
    #[inline]
    pub fn for_each_nonzero(&self, row: RowIndex, mut visit: impl FnMut(usize, f64)) {
        let mut first_feature = 0;
        for column in self.columns {
            column.for_each_nonzero(row, |offset, value| visit(first_feature + offset, value));
            first_feature += column.width;
        }
    }

    /// Returns the mean number of nonzero values in `rows`, or `None` if it is at least `max_mean`.
    pub fn count_mean_nonzeros(&self, rows: &[RowIndex], max_mean: f64) -> Option<f64> {
        let count_nonzeros = |rows: &[RowIndex]| {
            let mut nonzero_count = 0;
            rows.iter().for_each(|&row| self.for_each_nonzero(row, |_, _| nonzero_count += 1));
            nonzero_count
        };
        let mut total_count = 0;
        // Counting in batches detects dense data after a small fraction of the rows.
        for batch in rows.chunks(rows.len().div_ceil(16).max(256)) {
            total_count += parallel::map(batch.chunks(256), count_nonzeros).iter().sum::<usize>();
            if total_count as f64 >= max_mean * rows.len() as f64 {
                return None;
            }
        }
        Some(total_count as f64 / rows.len().max(1) as f64)
    }

    /// Returns the minimum and maximum of each feature over `rows`.
    pub fn compute_ranges(&self, rows: &[RowIndex]) -> Vec<[f64; 2]> {
        let init_ranges = || vec![[f64::INFINITY, f64::NEG_INFINITY]; self.feature_count()];
        let extend_range = |[low, high]: [f64; 2], [other_low, other_high]: [f64; 2]| {
            [
                if other_low < low { other_low } else { low },
                if other_high > high { other_high } else { high },
            ]
        };
        if self.columns.iter().any(|column| matches!(column.values, Values::Sparse { .. })) {
            let (mut ranges, mut nonzero_counts) = (init_ranges(), vec![0; self.feature_count()]);
            for &row in rows {
                self.for_each_nonzero(row, |feature_index, value| {
                    ranges[feature_index] = extend_range(ranges[feature_index], [value; 2]);
                    nonzero_counts[feature_index] += 1;
                });
            }
            let include_zeros = |(range, nonzero_count)| {
                if nonzero_count < rows.len() { extend_range(range, [0.0; 2]) } else { range }
            };
            return ranges.into_iter().zip(nonzero_counts).map(include_zeros).collect();
        }
        let process_chunk = |rows: &[RowIndex]| {
            let mut ranges = init_ranges();
            // Small chunks keep the rows of a multi-feature column cached between features.
            for rows in rows.chunks(256) {
                for (range, feature) in ranges.iter_mut().zip(&self.flattened) {
                    let mut extended = *range;
                    feature
                        .for_each(rows, |_, value| extended = extend_range(extended, [value; 2]));
                    *range = extended;
                }
            }
            ranges
        };
        let merge_ranges =
            |a: Vec<_>, b: Vec<_>| a.into_iter().zip(b).map(|(a, b)| extend_range(a, b)).collect();
        parallel::map(rows.chunks(ROWS_PER_TASK), process_chunk)
            .into_iter()
            .fold(init_ranges(), merge_ranges)
    }

    /// Writes `rows` to `out` in row-major order, with each feature multiplied by its entry in
    /// `scales`.
    #[inline(always)]
    pub fn copy_rows(&self, rows: &[RowIndex], scales: &[f64], out: &mut [f64]) {
        let mut first_feature = 0;
        for column in self.columns.iter().filter(|column| column.width > 0) {
            let width = column.width;
            let targets = out[first_feature..].chunks_mut(self.feature_count()).zip(rows);
            let (scale, scales) = (scales[first_feature], &scales[first_feature..]);
            with_cells!(column, cells => if width == 1 {
                targets.for_each(|(out, &row)| out[0] = cells[row as usize].to_f64() * scale);
            } else {
                for (out, &row) in targets {
                    let cells = &cells[row as usize * width..][..width];
                    for ((out, cell), scale) in out.iter_mut().zip(cells).zip(scales) {
                        *out = cell.to_f64() * scale;
                    }
                }
            }, _ => for (out, &row) in targets {
                out[..width].fill(0.0);
                column.for_each_nonzero(row, |offset, value| out[offset] = value * scales[offset]);
            });
            first_feature += width;
        }
    }

    /// Combines the values of each of `rows` into its entry of `hashes`. Equal rows update a hash
    /// identically.
    pub fn hash_into(&self, rows: &[RowIndex], hashes: &mut [u64]) {
        for column in self.columns {
            let width = column.width;
            let targets = hashes.iter_mut().zip(rows);
            with_cells!(column, cells => if width == 1 {
                targets.for_each(|(hash, &row)| {
                    *hash = hash_combine(*hash, cells[row as usize].to_f64());
                });
            } else {
                for (hash, &row) in targets {
                    let cells = &cells[row as usize * width..][..width];
                    let (chunks, remainder) = cells.as_chunks::<16>();
                    let seed =
                        if chunks.is_empty() { *hash } else { hash_combine_chunks(*hash, chunks) };
                    *hash =
                        remainder.iter().fold(seed, |hash, cell| hash_combine(hash, cell.to_f64()));
                }
            }, _ => for (hash, &row) in targets {
                column.for_each_nonzero(row, |offset, value| {
                    *hash = hash_combine(*hash ^ offset as u64, value);
                });
            });
        }
    }

    /// Compares rows `a` and `b` lexicographically, in column order.
    pub fn compare_rows(&self, a: RowIndex, b: RowIndex) -> Ordering {
        runtime::check_cancelled();
        let mut orders = self.columns.iter().map(|column| column.compare_rows(a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

/// Returns the bits of `value`, with −0 mapped to 0.
#[inline(always)]
fn to_canonical_bits(value: f64) -> u64 {
    (value + 0.0).to_bits()
}

#[inline]
fn hash_combine(hash: u64, value: f64) -> u64 {
    hash_combine_bits(hash, to_canonical_bits(value))
}

/// Combines `bits` into `hash` by a folded multiplication, so that every input bit affects the low
/// bits of the result.
#[inline]
fn hash_combine_bits(hash: u64, bits: u64) -> u64 {
    let product =
        u128::from(hash.rotate_left(23) ^ bits ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Combines `chunks` into `hash`. Each of 16 lanes is hashed separately, with the 32-bit
/// multiplication that SIMD instruction sets provide.
fn hash_combine_chunks(hash: u64, chunks: &[[impl Cell; 16]]) -> u64 {
    let mut lanes = [0_u64; 16];
    dispatch!(runtime::simd_level(), _ => for chunk in chunks {
        for (lane, cell) in lanes.iter_mut().zip(chunk) {
            let bits = *lane ^ to_canonical_bits(cell.to_f64());
            *lane = bits.rotate_left(29).wrapping_add((bits >> 32) * 0x9e37_79b9);
        }
    });
    lanes.into_iter().fold(hash, hash_combine_bits)
}
