//! What each class contains: its central rows, and the features that distinguish it.

mod contrast;
mod grouping;
mod histogram;
mod profile;
mod sorted_column;

use std::cmp::Ordering;

pub use self::contrast::{Contrast, Summary};
use self::grouping::Grouping;
use self::profile::ColumnProfile;
pub use self::profile::NullableColumn;
use crate::data::RowIndex;
use crate::error::{Result, validate_positive};
use crate::inspection::validation::validate_length;
use crate::options::options;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, limits, progress};

options! {
    /// The options of [`describe_clusters`].
    DescriptionOptions {
        /// The maximum number of exemplars, and of features, for each class.
        top: usize = 3,
    }
}

impl DescriptionOptions {
    /// Returns an error if `top` is 0.
    pub fn validate(&self) -> Result<()> {
        validate_positive("top", self.top)
    }
}

/// The description of one class.
#[derive(Debug, Clone, PartialEq)]
pub struct ClassDescription {
    /// The class code.
    pub class: u32,
    /// The number of rows in the class.
    pub size: usize,
    /// The indices of the rows that are nearest to the center of the class, nearest first.
    pub exemplars: Vec<u32>,
    /// The index and the contrast of the columns that distinguish the class, by descending effect
    /// size. Only columns of width 1 with a positive effect size are listed.
    pub features: Vec<(usize, Contrast)>,
}

/// Describes each class of `labels` by `columns`, sorted by class code. [`NOISE`](crate::NOISE) is
/// not a class, but its rows are among those that a class is contrasted with.
///
/// # Errors
///
/// Fails if `options.top` is 0, a column's length does not match that of `labels`, or a value that
/// is not null is NaN or infinite.
pub fn describe_clusters(
    columns: &[NullableColumn],
    labels: &[u32],
    options: &DescriptionOptions,
) -> Result<Vec<ClassDescription>> {
    runtime::run(|| {
        options.validate()?;
        limits::ROWS.check_count(labels.len() as u128)?;
        for NullableColumn { column, is_null } in columns {
            column.validate_shape(labels.len())?;
            validate_length(column.name, is_null.len(), labels.len())?;
        }
        let grouping = Grouping::new(labels);
        let class_count = grouping.class_rows.len();
        runtime::check_allocation(2 * class_count * columns.len() * size_of::<Contrast>())?;
        let profiles = progress::split_span(columns.len() as f64, || {
            parallel::map(columns, |&column| {
                progress::track_group(|| 1.0, || ColumnProfile::new(column, &grouping))
            })
        });
        let profiles = profiles.into_iter().collect::<Result<Vec<_>>>()?;
        let mut distances = vec![0.0; labels.len()];
        let tasks = distances.chunks_mut(ROWS_PER_TASK).zip((0..).step_by(ROWS_PER_TASK));
        parallel::for_each(tasks, |(totals, first_row)| {
            profiles.iter().for_each(|profile| profile.add_distances(&grouping, first_row, totals));
        });
        Ok(parallel::collect(class_count, class_count / 1024 + 1, |class_index| {
            let rows = &grouping.class_rows[class_index];
            let mut features: Vec<(usize, Contrast)> = (profiles.iter().enumerate())
                .filter_map(|(i, profile)| Some((i, (*profile.contrasts.get(class_index)?)?)))
                .collect();
            features.sort_by(|a, b| b.1.effect_size.total_cmp(&a.1.effect_size));
            features.truncate(options.top);
            features.shrink_to_fit();
            ClassDescription {
                class: grouping.encoder.codes[class_index],
                size: rows.len(),
                exemplars: find_exemplars(columns, &distances, rows, options.top),
                features,
            }
        }))
    })
}

/// Returns the `top` of `rows` with the smallest `distances`. Ties go to the row with the
/// lexicographically smaller values in `columns`, and then to the earlier row.
fn find_exemplars(
    columns: &[NullableColumn],
    distances: &[f64],
    rows: &[RowIndex],
    top: usize,
) -> Vec<RowIndex> {
    let compare_values = |a: RowIndex, b: RowIndex| {
        let mut orders = columns.iter().map(|NullableColumn { column, is_null }| {
            match [is_null[a as usize], is_null[b as usize]] {
                [false, false] => column.compare_rows(a, b),
                [is_a_null, is_b_null] => is_a_null.cmp(&is_b_null),
            }
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let compare_rows = |&a: &RowIndex, &b: &RowIndex| {
        let order = distances[a as usize].total_cmp(&distances[b as usize]);
        order.then_with(|| compare_values(a, b)).then(a.cmp(&b))
    };
    let mut rows = rows.to_vec();
    if top < rows.len() {
        rows.select_nth_unstable_by(top, compare_rows);
        rows.truncate(top);
        rows.shrink_to_fit();
    }
    rows.sort_unstable_by(compare_rows);
    rows
}
