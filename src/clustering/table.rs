//! An owned copy of dense features, which can be modified and then clustered.

use crate::context::{Dataset, NoisePolicy, PointSet, ScoringContext};
use crate::data::{Column, Feature, RowIndex, Values};
use crate::distance::Metric;
use crate::error::Result;

#[derive(Clone)]
pub(super) struct TableColumn {
    pub values: Vec<f64>,
    pub is_categorical: bool,
}

impl TableColumn {
    /// Copies the values of `feature` in `rows`.
    pub fn gather(feature: Feature, rows: &[RowIndex]) -> Self {
        let values = rows.iter().map(|&row| feature.get_value(row) + 0.0).collect();
        Self { values, is_categorical: feature.is_categorical() }
    }
}

/// Runs `task` on the point set of all rows of `columns`, which must have at least one column.
pub(super) fn with_point_set<T>(
    columns: &[TableColumn],
    metric: Metric,
    is_exact: bool,
    task: impl FnOnce(&PointSet) -> Result<T>,
) -> Result<T> {
    let to_codes = |column: &TableColumn| {
        column.is_categorical.then(|| Vec::from_iter(column.values.iter().map(|&code| code as u32)))
    };
    let codes: Vec<_> = columns.iter().map(to_codes).collect();
    let views = columns.iter().zip(&codes).map(|(column, codes)| Column {
        name: "",
        width: 1,
        values: codes.as_deref().map_or(Values::F64(&column.values), Values::Categories),
    });
    let (views, labels) = (Vec::from_iter(views), vec![0; columns[0].values.len()]);
    let data = Dataset::new(&views, &labels)?;
    task(&ScoringContext::new(&data, NoisePolicy::Include, metric, is_exact)?.point_set)
}

/// Runs `task` on seeded rows around a few centers. The values are rounded, so there are many ties
/// and duplicates.
#[cfg(test)]
pub(super) fn for_each_test_set(feature_count: usize, task: impl Fn(&PointSet) + Sync) {
    use crate::runtime::{self, Engine};
    for seed in 0..24 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (row_count, resolution) = (rng.usize(8..160), [2.0, 8.0, 64.0][seed as usize % 3]);
        let generate_column = |_| {
            let centers = Vec::from_fn(1 + seed as usize % 4, |_| 10.0 * rng.f64());
            let values = Vec::from_fn(row_count, |row| {
                ((centers[row % centers.len()] + rng.f64() + rng.f64()) * resolution).round()
            });
            TableColumn { values, is_categorical: false }
        };
        let columns = Vec::from_fn(feature_count, generate_column);
        let run_task = |point_set: &PointSet| {
            task(point_set);
            Ok(())
        };
        let engine = Engine { small_tasks: true, ..Engine::default() };
        engine
            .run(|| runtime::run(|| with_point_set(&columns, Metric::Euclidean, true, run_task)))
            .unwrap();
    }
}
