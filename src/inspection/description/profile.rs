//! The statistics of one column for every class: contrasts, and distances to the class centers.

use std::borrow::Cow;

use super::contrast::{Contrast, contrast_categories, contrast_numbers};
use super::grouping::Grouping;
use super::sorted_column::SortedColumn;
use crate::context::{
    Computation, ComputationSpec, Dataset, NoisePolicy, ScoringContext,
    estimate_centroid_distances_cost, map_centroid_distances, run_computation,
};
use crate::data::{Cell, Column, MISSING, RowIndex, Values, with_cells};
use crate::distance::Metric;
use crate::error::Result;
use crate::math::safe_divide;

/// A column in which some rows may have no value.
#[derive(Debug, Clone, Copy)]
pub struct NullableColumn<'a> {
    /// The values. Those of null rows are ignored.
    pub column: Column<'a>,
    /// For each row, whether it is null.
    pub is_null: &'a [bool],
}

pub(super) struct ColumnProfile<'a> {
    source: NullableColumn<'a>,
    /// The contrast of each class. It is empty unless the column has width 1.
    pub contrasts: Vec<Option<Contrast>>,
    /// The fraction of each group's rows that are null. It is not used for noise.
    null_fractions: Vec<f64>,
    has_nulls: bool,
    centers: Centers,
}

enum Centers {
    /// The median or the most frequent category of each group, and the difference from it that
    /// counts as a distance of 1.
    Scalar { values: Vec<f64>, range: f64 },
    /// Each row's Euclidean distance to its class centroid, divided by the largest in the class.
    Vector { distances: Vec<f64> },
}

impl<'a> ColumnProfile<'a> {
    /// Fails if a value that is not null is NaN or infinite.
    pub fn new(source: NullableColumn<'a>, grouping: &Grouping) -> Result<Self> {
        let NullableColumn { column, is_null } = source;
        let mut rows = Cow::from(&grouping.scored_rows);
        let mut null_counts = vec![0; grouping.class_rows.len() + 1];
        let has_nulls = is_null.contains(&true);
        if has_nulls {
            rows.to_mut().retain(|&row| {
                null_counts[grouping.get_group(row)] += usize::from(is_null[row as usize]);
                !is_null[row as usize]
            });
        }
        let class_sizes = grouping.class_rows.iter().map(Vec::len).chain([usize::MAX]);
        let null_fractions: Vec<f64> = (null_counts.iter().zip(class_sizes))
            .map(|(&null_count, size)| null_count as f64 / size as f64)
            .collect();
        if column.width != 1 {
            let centers = Centers::Vector { distances: measure_vectors(source, grouping)? };
            return Ok(Self { source, contrasts: Vec::new(), null_fractions, has_nulls, centers });
        }

        column.compute_finite_magnitude(&rows)?;
        let sorted = SortedColumn::new(&column, &rows, grouping)?;
        let (value_contrasts, range) = match column.values {
            Values::Categories(_) => (contrast_categories(&sorted), 1.0),
            _ => (contrast_numbers(&sorted), sorted.compute_central_range()),
        };
        let row_count = grouping.scored_rows.len();
        let contrasts = Vec::from_fn(grouping.class_rows.len(), |class_index| {
            let outside_count = row_count - grouping.class_rows[class_index].len();
            let outside_null_count = row_count - rows.len() - null_counts[class_index];
            let outside_fraction = outside_null_count as f64 / outside_count as f64;
            let contrast = value_contrasts[class_index].as_ref().and_then(|value| value.contrast);
            Contrast::add_nulls(contrast, [null_fractions[class_index], outside_fraction])
                .filter(|_| outside_count > 0)
        });
        let values =
            value_contrasts.into_iter().map(|value| value.map_or(0.0, |value| value.center));
        let centers = Centers::Scalar { values: values.collect(), range };
        Ok(Self { source, contrasts, null_fractions, has_nulls, centers })
    }

    /// Adds to `totals`, which start at `first_row`, this column's term of the Gower distance from
    /// each row to the center of its class. The center is null with the probability that a row of
    /// the class is, and the distance between a null and a value is 1.
    pub fn add_distances(&self, grouping: &Grouping, first_row: usize, totals: &mut [f64]) {
        let NullableColumn { column, is_null } = &self.source;
        let rows = first_row..first_row + totals.len();
        let groups = &grouping.groups[rows.clone()];
        let mut terms = match &self.centers {
            Centers::Vector { distances } => distances[rows.clone()].to_vec(),
            Centers::Scalar { values: centers, range } => {
                let mut terms: Vec<f64> = with_cells!(
                    column,
                    cells => cells[rows.clone()].iter().map(|cell| cell.to_f64()).collect(),
                    _ => rows.clone().map(|row| column.get_value(row as RowIndex, 0)).collect()
                );
                // If the range is 0, every value but the center is at a distance of 1.
                let inverse_range = range.recip().min(f64::MAX);
                for (term, &group) in terms.iter_mut().zip(groups) {
                    let distance = (*term - centers[group as usize]).abs() * inverse_range;
                    *term = if distance < 1.0 { distance } else { 1.0 };
                }
                terms
            }
        };
        if self.has_nulls {
            for ((term, &group), &is_null) in terms.iter_mut().zip(groups).zip(&is_null[rows]) {
                let null_fraction = self.null_fractions[group as usize];
                let distance_from_value = if is_null { 1.0 } else { *term };
                *term = (1.0 - null_fraction) * distance_from_value
                    + null_fraction * f64::from(!is_null);
            }
        }
        totals.iter_mut().zip(terms).for_each(|(total, term)| *total += term);
    }
}

/// The distances from each row to the class centroids, as a step of a plan.
struct CentroidDistances;

impl Computation for CentroidDistances {
    fn metric(&self) -> Metric {
        Metric::Euclidean
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(estimate_centroid_distances_cost(context))
    }
}

/// Returns the distances of [`Centers::Vector`], with 0 for a row that is null or in no class.
fn measure_vectors(source: NullableColumn, grouping: &Grouping) -> Result<Vec<f64>> {
    let mask_label = |(&label, &is_null): (&u32, &bool)| if is_null { MISSING } else { label };
    let labels: Vec<u32> = grouping.labels.iter().zip(source.is_null).map(mask_label).collect();
    let data = Dataset::new(std::slice::from_ref(&source.column), &labels)?;
    let spec = ComputationSpec {
        name: "describe_clusters",
        noise_policy: NoisePolicy::Exclude,
        computation: &CentroidDistances,
    };
    let mut row_distances = vec![0.0; labels.len()];
    if data.classes.is_empty() {
        return Ok(row_distances);
    }
    let classes = run_computation(&data, spec, |context| {
        map_centroid_distances(context, |class_index, row, squared_distances| {
            (row, squared_distances[class_index].max(0.0).sqrt())
        })
    })?;
    for class in classes {
        let max_distance = class.iter().map(|&(_, distance)| distance).fold(0.0, f64::max);
        for (row, distance) in class {
            row_distances[row as usize] = safe_divide(distance, max_distance);
        }
    }
    Ok(row_distances)
}
