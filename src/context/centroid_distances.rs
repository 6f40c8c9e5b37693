//! The squared distances from each row to every class centroid.

use super::centroids::{
    CentroidCoordinates, CompensatedSums, estimate_centroids_cost, get_centroids,
};
use super::scoring_context::ScoringContext;
use crate::data::{LANES, RowIndex};
use crate::distance::{SparseSource, to_sparse_vector};
use crate::error::Result;
use crate::kernels::TargetDistances;
use crate::runtime::{self, parallel, progress, vectorized};

/// The maximum number of rows, all of one class, in a parallel task.
const ROWS_PER_TASK: usize = 1024;

/// Returns `summarize(class_index, row, squared_distances)` for each row, grouped by class.
/// `squared_distances` has one entry per centroid. The metric's reduced distance must be a sum of
/// squares.
pub(crate) fn map_centroid_distances<T: Send>(
    context: &ScoringContext,
    summarize: impl Fn(usize, RowIndex, &[f64]) -> T + Sync,
) -> Result<Vec<Vec<T>>> {
    let centroids = get_centroids(context)?;
    let classes = &context.data.classes;
    let sparse_source = match &centroids.coordinates {
        CentroidCoordinates::Sparse(vectors) => {
            Some(SparseSource::from_euclidean_vectors(vectors.clone()))
        }
        CentroidCoordinates::Dense { .. } => None,
    };
    let process_chunk = |class_index: usize, rows: &[RowIndex]| -> Result<Vec<T>> {
        let mut squared_distances = vec![0.0; classes.len()];
        let mut summaries = Vec::with_capacity(rows.len());
        let mut visit_row = |row: RowIndex, squared_distances: &[f64]| {
            summaries.push(summarize(class_index, row, squared_distances))
        };
        if let CentroidCoordinates::Dense { means, .. } = &centroids.coordinates {
            visit_dense_rows(context, means, class_index, rows, &mut visit_row)?;
        } else if let Some(source) = &sparse_source {
            for &row in rows {
                source.compute_distances(
                    to_sparse_vector(&context.data.features, &context.fitted_metric, row)?,
                    &mut squared_distances,
                );
                visit_row(row, &squared_distances);
            }
        }
        Ok(summaries)
    };
    let tasks = classes.iter().enumerate().flat_map(|(class_index, class)| {
        class.row_set.rows.chunks(ROWS_PER_TASK).map(move |rows| (class_index, rows))
    });
    let chunks = progress::track(
        || estimate_centroid_distances_cost(context),
        || {
            parallel::map_tracked(tasks.clone(), |(class_index, rows)| {
                process_chunk(class_index, rows)
            })
        },
    );
    let mut summaries = Vec::from_iter(classes.iter().map(|class| Vec::with_capacity(class.len())));
    for ((class_index, _), chunk) in tasks.zip(chunks) {
        summaries[class_index].extend(chunk?);
    }
    Ok(summaries)
}

pub(crate) fn estimate_centroid_distances_cost(context: &ScoringContext) -> f64 {
    let padded_row_count =
        context.data.sum_over_class_sizes(|row_count| row_count.next_multiple_of(LANES) as f64);
    context.point_set.cost.estimate_pairs(padded_row_count * context.data.classes.len() as f64)
        + estimate_centroids_cost(context)
}

/// Calls `visit_row` with each of `rows` and its squared distances to the centroids. Coordinates
/// are translated to the centroid of `class_index`, so that neither a large offset nor a small
/// dispersion loses precision.
fn visit_dense_rows(
    context: &ScoringContext,
    CompensatedSums { high, low }: &CompensatedSums,
    class_index: usize,
    rows: &[RowIndex],
    visit_row: &mut dyn FnMut(RowIndex, &[f64]),
) -> Result<()> {
    let class_count = context.data.classes.len();
    let feature_count = context.fitted_metric.coordinate_count();
    let origin = &high[class_index * feature_count..][..feature_count];
    let centroids = (high.iter().zip(low).zip(origin.iter().cycle()))
        .map(|((high, low), origin)| (high - origin) + low);
    let centroids = TargetDistances::new(&Vec::from_iter(centroids), feature_count);
    let mut values = vec![0.0; LANES * feature_count];
    let mut squared_distances = vec![0.0; LANES * class_count];
    for rows in rows.chunks(LANES) {
        runtime::check_cancelled();
        let values = &mut values[..rows.len() * feature_count];
        vectorized!(_ => {
            context.fitted_metric.copy_rows(&context.data.features, rows, values)?;
            for point in values.chunks_mut(feature_count) {
                point.iter_mut().zip(origin).for_each(|(value, origin)| *value -= origin);
            }
            Ok(())
        })?;
        centroids.compute_distances(values, &mut squared_distances);
        rows.iter()
            .zip(squared_distances.chunks(class_count))
            .for_each(|(&row, squared_distances)| visit_row(row, squared_distances));
    }
    Ok(())
}
