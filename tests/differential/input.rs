//! A table of features and labels, with conversions to the input types of the core and of the
//! reference implementation.

use std::fmt;
use std::ops::Range;

use polars_cvi::{Column, Dataset, MISSING, Result, Values};

use crate::dataset_spec::Storage;
use crate::reference::{Frame, Row};

#[derive(Clone)]
pub struct Input {
    pub points: Vec<Vec<f64>>,
    pub labels: Vec<u32>,
    pub feature_count: usize,
    /// The number of trailing features that are category codes.
    pub categorical_count: usize,
    pub storage: Storage,
    /// Whether `points` is a precomputed distance matrix.
    pub is_precomputed: bool,
}

/// The owned data that a column's [`Values`] borrow.
enum Buffer {
    F32(Vec<f32>),
    F64(Vec<f64>),
    Categories(Vec<u32>),
    Sparse(Vec<i64>, Vec<u32>, Vec<f64>),
    Condensed(Vec<f64>),
}

impl Input {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Returns the rows whose label is not `MISSING`, as input for the reference implementation.
    pub fn to_frame(&self) -> Frame {
        let rows = (0..)
            .zip(&self.points)
            .zip(&self.labels)
            .filter(|(_, label)| **label != MISSING)
            .map(|((input_index, point), &label)| Row {
                input_index,
                features: point.clone(),
                label,
            })
            .collect();
        let Self { categorical_count, is_precomputed, .. } = *self;
        Frame { rows, categorical_count, is_precomputed }
    }

    /// Calls `compute` on a [`Dataset`] of these rows. The features of the rows labeled `MISSING`
    /// are overwritten with invalid values, so that a test fails if the core reads them.
    pub fn with_dataset<T>(&self, compute: impl FnOnce(&Dataset) -> Result<T>) -> Result<T> {
        let mut poisoned = self.clone();
        for (point, &label) in poisoned.points.iter_mut().zip(&self.labels) {
            if label == MISSING {
                point.fill(if self.is_precomputed { 1e30 } else { f64::NAN });
            }
        }
        poisoned.with_columns(|columns| compute(&Dataset::new(columns, &self.labels)?))
    }

    /// Calls `compute` on the features, split into columns as `self.storage` specifies.
    pub fn with_columns<T>(&self, compute: impl FnOnce(&[Column]) -> T) -> T {
        let numeric_count = self.feature_count - self.categorical_count;
        let max_width = self.storage.max_column_width;
        let numeric_ranges = (0..numeric_count.max(usize::from(self.feature_count == 0)))
            .step_by(max_width)
            .map(|start| start..numeric_count.min(start + max_width));
        let ranges = numeric_ranges.chain((numeric_count..self.feature_count).map(|i| i..i + 1));
        let buffers: Vec<_> = ranges.map(|range| (range.len(), self.build_buffer(range))).collect();
        let columns = buffers.iter().map(|(width, buffer)| {
            let values = match buffer {
                Buffer::F32(values) => Values::F32(values),
                Buffer::F64(values) => Values::F64(values),
                Buffer::Sparse(offsets, features, values) => {
                    Values::Sparse { offsets, features, values }
                }
                Buffer::Condensed(values) => Values::Condensed(values),
                Buffer::Categories(codes) => Values::Categories(codes),
            };
            Column { name: "feature", width: *width, values }
        });
        compute(&Vec::from_iter(columns))
    }

    fn build_buffer(&self, feature_range: Range<usize>) -> Buffer {
        let values = self.points.iter().flat_map(|point| &point[feature_range.clone()]).copied();
        let is_full_matrix = self.is_precomputed && feature_range.len() == self.feature_count;
        if feature_range.start + self.categorical_count >= self.feature_count {
            Buffer::Categories(values.map(|value| value as u32).collect())
        } else if self.storage.is_compressed && is_full_matrix {
            let upper_triangle = self.points.iter().enumerate().flat_map(|(i, row)| &row[i + 1..]);
            Buffer::Condensed(upper_triangle.copied().collect())
        } else if self.storage.is_compressed {
            let (mut offsets, mut feature_indices, mut values) = (vec![0], Vec::new(), Vec::new());
            for point in &self.points {
                for (i, &value) in (0..).zip(&point[feature_range.clone()]) {
                    // A few zeros are stored explicitly.
                    if value != 0.0 || (values.len() + i as usize).is_multiple_of(97) {
                        feature_indices.push(i);
                        values.push(value);
                    }
                }
                offsets.push(values.len() as i64);
            }
            Buffer::Sparse(offsets, feature_indices, values)
        } else if self.storage.is_float32(feature_range.start) {
            Buffer::F32(values.map(|value| value as f32).collect())
        } else {
            Buffer::F64(values.collect())
        }
    }
}

/// Prints the rows of a small input, and only the row count of a larger one.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.len() * self.feature_count > 200 {
            return writeln!(f, "{} rows", self.len());
        }
        let mut rows = self.labels.iter().zip(&self.points);
        rows.try_for_each(|(label, point)| writeln!(f, "{label:>10} {point:?}"))
    }
}
