//! Nearest-neighbor searches that are restricted to the rows of other classes.

use std::sync::Arc;

use super::label_counts::has_label_conflicts;
use super::scoring_context::ScoringContext;
use crate::data::{InverseIndex, RowIndex};
use crate::error::Result;
use crate::neighbors::{
    AtomicBound, KnnQuery, Neighbor, NodeAttribute, SupersetGraph, UniquePoints,
};

/// The reduced distance from each row to the nearest row of another class.
pub(crate) struct OtherClassDistances {
    point_indices: InverseIndex,
    distances: Vec<f64>,
}

impl OtherClassDistances {
    #[inline]
    pub fn get_distance(&self, row: RowIndex) -> f64 {
        self.distances[self.point_indices.get_position(row)]
    }
}

/// Returns the cached [`OtherClassDistances`]. Requires at least two classes.
pub(crate) fn get_other_class_distances(
    context: &ScoringContext,
) -> Result<Arc<OtherClassDistances>> {
    context.cache.get_or_compute((), || {
        let (unique_points, distances) =
            map_other_class_neighbors(context, 1, None, |distances| distances.sum())?;
        Ok(OtherClassDistances { point_indices: unique_points.build_inverse_index(), distances })
    })
}

/// Returns the points of [`split_points_by_class`] and, for each, the result of `summarize` on the
/// reduced distances to its `k` nearest rows of other classes, or to all if there are fewer.
/// Those that `superset` lists need no search.
pub(crate) fn map_other_class_neighbors<'a, T: Send>(
    context: &ScoringContext<'_, 'a>,
    k: usize,
    superset: Option<&SupersetGraph>,
    summarize: impl Fn(&mut dyn Iterator<Item = f64>) -> T + Sync,
) -> Result<(Arc<UniquePoints<'a>>, Vec<T>)> {
    let (unique_points, components) = split_points_by_class(context)?;
    let query = KnnQuery { components: Some(&components), ..KnnQuery::new(&unique_points.tree) };
    let list_length = k.min(unique_points.len() - 1);
    let summarize_list = |_: usize, neighbors: &[Neighbor]| {
        summarize(&mut unique_points.iter_distances_to(neighbors).take(k))
    };
    let summaries =
        context.point_set.track_search(context.point_set.len(), k, || {
            match superset
                .map_or(Ok(None), |superset| query.read_superset(superset, list_length))?
            {
                Some(graph) => {
                    Ok(unique_points.tree.map_points(|i| summarize_list(i, graph.get_neighbors(i))))
                }
                None => query.map_neighbors(list_length, summarize_list),
            }
        })?;
    Ok((unique_points, summaries))
}

/// Returns the smallest reduced distance between rows of different classes. All points share one
/// pruning bound, so this is far cheaper than [`get_other_class_distances`].
pub(crate) fn find_min_interclass_distance(context: &ScoringContext) -> Result<f64> {
    if let Some(cached) = context.cache.find::<OtherClassDistances, _>(()) {
        return Ok(cached.distances.iter().copied().fold(f64::INFINITY, f64::min));
    }
    if has_label_conflicts(context)? {
        return Ok(0.0);
    }
    let (unique_points, components) = split_points_by_class(context)?;
    let bounds = [AtomicBound::default()];
    let query = KnnQuery { components: Some(&components), ..KnnQuery::new(&unique_points.tree) };
    context.point_set.track_search(context.point_set.len(), 1, || query.find_min_weights(&bounds));
    Ok(bounds[0].get())
}

/// Returns the unique points, split so that each has a single class, and their class codes as the
/// components of a [`KnnQuery`].
pub(crate) fn split_points_by_class<'a>(
    context: &ScoringContext<'_, 'a>,
) -> Result<(Arc<UniquePoints<'a>>, NodeAttribute<u32>)> {
    let get_label = |row: RowIndex| context.data.labels[row as usize];
    let mut unique_points = context.point_set.get_unique_points()?;
    if has_label_conflicts(context)? {
        unique_points = Arc::new(context.point_set.build_unique_points(get_label)?);
    }
    let components = unique_points
        .tree
        .build_components(|point_index| get_label(unique_points.tree.rows()[point_index]));
    Ok((unique_points, components))
}
