//! The sums of distances from each row to each class, for the silhouette and CVNN, by the cheapest
//! method that the metric allows.

use std::sync::Arc;

use super::absolute_sums::AbsoluteSums;
use super::nearest_mean::NearestClassSearch;
use crate::context::{
    Class, ScoringContext, estimate_centroid_distances_cost, get_centroids, map_centroid_distances,
};
use crate::data::{LANES, LaneArray, RowIndex};
use crate::distance::{Norm, Representation};
use crate::error::Result;
use crate::kernels::{for_each_pair, sum_between, sum_by_ranges};
use crate::math::{compensated_sum, normalized_difference};
use crate::neighbors::{KdTree, Tolerance};
use crate::runtime::{self, limits, parallel, progress};

/// The mean class size from which [`SumMethod::SortedValues`] is faster than computing all
/// distances.
const MIN_SORTED_CLASS_SIZE: usize = 1024;

/// A summary of one row's scaled distances to the classes.
#[derive(Clone, Copy)]
pub(crate) struct RowSums {
    pub row: RowIndex,
    /// The sum of the distances to the other rows of its class.
    pub same_class_sum: f64,
    /// The smallest mean distance to another class.
    pub nearest_class_mean: f64,
    /// The sum of the distances to all other classes. It stays 0 if the search pruned classes.
    other_classes_sum: f64,
}

impl RowSums {
    pub fn new(row: RowIndex) -> Self {
        Self { row, same_class_sum: 0.0, nearest_class_mean: f64::INFINITY, other_classes_sum: 0.0 }
    }

    /// Returns the silhouette of a row whose class has `class_size` rows, after applying
    /// `transform_mean` to both mean distances.
    pub fn compute_silhouette(
        &self,
        class_size: usize,
        transform_mean: impl Fn(f64) -> f64,
    ) -> f64 {
        if class_size > 1 {
            normalized_difference(
                transform_mean(self.nearest_class_mean),
                transform_mean(self.same_class_sum / (class_size - 1) as f64),
            )
        } else {
            0.0
        }
    }

    /// Records the `sum` of the distances to a class of `class_size` rows.
    #[inline]
    pub fn add_class_sum(&mut self, is_same_class: bool, sum: f64, class_size: usize) {
        if is_same_class {
            self.same_class_sum = sum;
        } else {
            self.nearest_class_mean = self.nearest_class_mean.min(sum / class_size as f64);
            self.other_classes_sum += sum;
        }
    }
}

#[derive(PartialEq)]
enum SumMethod {
    /// The sum of squared distances to a class is its size times the squared distance to its
    /// centroid, plus its scatter.
    Centroids,
    /// The L1 distance is separable by feature, and each feature's sum follows from the class's
    /// sorted values.
    SortedValues,
    /// A sparse or precomputed distance source provides full rows of the distance matrix.
    WholeRows,
    /// Each pairwise distance is computed once, and added to the sums of both rows.
    Pairs,
}

/// Returns the sums of each row, grouped by class.
pub(crate) fn compute_row_sums(context: &ScoringContext) -> Result<Arc<Vec<Vec<RowSums>>>> {
    if select_method(context) == SumMethod::Pairs {
        let trees = context.map_classes(|_, point_set| point_set.get_row_tree())?;
        let search = prepare_nearest_means(context, &trees);
        if let Some(cost) = estimate_pruned_cost(context, &search) {
            let mut sums_by_class = compute_intraclass_sums(context)?;
            let nearest_means = progress::track(|| cost, || search.search_all());
            let rows = sums_by_class.iter_mut().flatten().zip(nearest_means.into_iter().flatten());
            rows.for_each(|(sums, nearest_mean)| sums.nearest_class_mean = nearest_mean);
            return Ok(Arc::new(sums_by_class));
        }
    }
    get_all_sums(context)
}

/// Estimates the cost of [`compute_row_sums`].
pub(crate) fn estimate_row_sums_cost(context: &ScoringContext) -> Result<f64> {
    if select_method(context) != SumMethod::Pairs {
        return Ok(estimate_total_distances_cost(context));
    }
    let intraclass_cost = estimate_intraclass_cost(context);
    let interclass_cost = estimate_interclass_cost(context);
    if interclass_cost < limits::MIN_COST_FOR_SAMPLING
        || limits::check_time("", intraclass_cost).is_err()
    {
        return Ok(intraclass_cost + interclass_cost);
    }
    let trees = context.map_classes(|_, point_set| point_set.get_row_tree())?;
    let search = prepare_nearest_means(context, &trees);
    Ok(intraclass_cost + estimate_pruned_cost(context, &search).unwrap_or(interclass_cost))
}

/// Returns the sum of the scaled distances over the ordered pairs of rows within each class, and
/// over all ordered pairs.
pub(crate) fn compute_total_distances(context: &ScoringContext) -> Result<(Vec<f64>, f64)> {
    // The per-class pass is shared with the silhouette, so it is used unless padding makes it much
    // more expensive, or the far field makes one sum over all rows cheaper.
    let ScoringContext { fitted_metric, point_set, .. } = context;
    if select_method(context) == SumMethod::Pairs
        && (estimate_padding_factor(context) >= 1.25
            || Tolerance::Exact.is_far_field_faster(fitted_metric, point_set.len()))
    {
        let class_totals = context.map_classes(|_, point_set| {
            Ok(compensated_sum(point_set.get_distance_sums()?.iter().copied()))
        })?;
        let total = compensated_sum(point_set.get_distance_sums()?.iter().copied());
        return Ok((class_totals, total));
    }
    let sums_by_class = get_all_sums(context)?;
    let class_totals = sums_by_class
        .iter()
        .map(|rows| compensated_sum(rows.iter().map(|sums| sums.same_class_sum)))
        .collect();
    let rows = sums_by_class.iter().flatten();
    let total = compensated_sum(rows.map(|sums| sums.same_class_sum + sums.other_classes_sum));
    Ok((class_totals, total))
}

/// Estimates the cost of [`compute_total_distances`].
pub(crate) fn estimate_total_distances_cost(context: &ScoringContext) -> f64 {
    let row_count = context.point_set.len() as f64;
    let class_count = context.data.classes.len() as f64;
    match select_method(context) {
        SumMethod::Centroids => estimate_centroid_distances_cost(context),
        SumMethod::SortedValues => {
            60.0 * row_count * class_count * context.fitted_metric.coordinate_count() as f64
        }
        SumMethod::WholeRows => context.point_set.cost.estimate_pairs(row_count * row_count),
        SumMethod::Pairs => {
            context.point_set.cost.estimate_sums(context.point_set.len(), Tolerance::Exact)
        }
    }
}

/// Returns the sums of squared Euclidean distances, even if the metric's distance is their root.
pub(crate) fn compute_squared_sums(context: &ScoringContext) -> Result<Vec<Vec<RowSums>>> {
    let centroids = get_centroids(context)?;
    let classes = &context.data.classes;
    map_centroid_distances(context, |own_class_index, row, squared_distances| {
        let mut sums = RowSums::new(row);
        for (class_index, (class, square)) in classes.iter().zip(squared_distances).enumerate() {
            let sum = class.len() as f64 * square + centroids.scatters[class_index];
            sums.add_class_sum(class_index == own_class_index, sum, class.len());
        }
        sums
    })
}

/// Returns whether the sums require all pairwise distances, computed from coordinates.
pub(crate) fn needs_all_pairs(context: &ScoringContext) -> bool {
    select_method(context) == SumMethod::Pairs
}

fn select_method(context: &ScoringContext) -> SumMethod {
    let has_large_classes = context.point_set.len()
        >= context.data.classes.len() * runtime::scale_task_size(MIN_SORTED_CLASS_SIZE);
    match context.fitted_metric.representation {
        _ if context.fitted_metric.is_sum_of_squares() => SumMethod::Centroids,
        Representation::Coordinates
            if context.fitted_metric.norm == Norm::L1 && has_large_classes =>
        {
            SumMethod::SortedValues
        }
        Representation::Coordinates => SumMethod::Pairs,
        _ => SumMethod::WholeRows,
    }
}

/// Estimates the cost of all within-class distances.
pub(crate) fn estimate_intraclass_cost(context: &ScoringContext) -> f64 {
    let cost = &context.point_set.cost;
    context.data.sum_over_class_sizes(|row_count| cost.estimate_sums(row_count, Tolerance::Exact))
}

fn estimate_interclass_cost(context: &ScoringContext) -> f64 {
    let count_pairs = |row_count| limits::count_pairs(row_count) as f64;
    let pair_count =
        count_pairs(context.point_set.len()) - context.data.sum_over_class_sizes(count_pairs);
    context.point_set.cost.estimate_pairs(pair_count) * estimate_padding_factor(context)
}

/// Estimates the cost of a per-class pass relative to computing each pairwise distance once. Small
/// classes leave most SIMD lanes empty.
fn estimate_padding_factor(context: &ScoringContext) -> f64 {
    let padded_row_count =
        context.data.sum_over_class_sizes(|row_count| (row_count as f64 + 24.0).max(32.0));
    (padded_row_count / context.point_set.len() as f64).powi(2)
}

fn prepare_nearest_means<'t>(
    context: &ScoringContext,
    trees: &'t [Arc<KdTree<'t>>],
) -> NearestClassSearch<'t> {
    NearestClassSearch::new(&context.data.features, trees.iter().map(|tree| &**tree).collect())
}

/// Returns the estimated cost of `search`, or `None` if it exceeds that of all between-class
/// distances.
fn estimate_pruned_cost(context: &ScoringContext, search: &NearestClassSearch) -> Option<f64> {
    // In high dimensions, the all-pairs method can also use the faster GEMM kernel.
    let penalty = if context.fitted_metric.coordinate_count() < 64 { 1.0 } else { 1.5 };
    Some(penalty * context.point_set.cost.estimate_pairs(search.estimate_distance_count()))
        .filter(|&cost| cost <= estimate_interclass_cost(context))
}

fn get_all_sums(context: &ScoringContext) -> Result<Arc<Vec<Vec<RowSums>>>> {
    let track_sums = |compute_sums: &dyn Fn() -> _| {
        progress::track(|| estimate_total_distances_cost(context), compute_sums)
    };
    context.cache.get_or_compute((), || match select_method(context) {
        SumMethod::Centroids => compute_squared_sums(context),
        SumMethod::SortedValues => track_sums(&|| Ok(sum_by_sorted_values(context))),
        SumMethod::WholeRows => track_sums(&|| sum_by_whole_rows(context)),
        SumMethod::Pairs => sum_by_pairs(context),
    })
}

/// Returns each class's rows in tree order, with only `same_class_sum` set.
fn compute_intraclass_sums(context: &ScoringContext) -> Result<Vec<Vec<RowSums>>> {
    context.map_classes(|_, point_set| {
        let tree = point_set.get_row_tree()?;
        let sums = point_set.get_distance_sums()?;
        Ok(tree
            .rows()
            .iter()
            .zip(&*sums)
            .map(|(&row, &same_class_sum)| RowSums { same_class_sum, ..RowSums::new(row) })
            .collect())
    })
}

fn sum_by_pairs(context: &ScoringContext) -> Result<Vec<Vec<RowSums>>> {
    let trees = context.map_classes(|_, point_set| point_set.get_row_tree())?;
    let mut classes: Vec<_> = compute_intraclass_sums(context)?.into_iter().zip(trees).collect();
    for_each_pair(&mut classes, 1, |(a, tree_a), (b, tree_b)| {
        let estimate_cost = || context.point_set.cost.estimate_pairs((a.len() * b.len()) as f64);
        let [sums_a, sums_b] = progress::track(estimate_cost, || {
            sum_between(&*context.fitted_metric, &tree_a.points, &tree_b.points)
        });
        a.iter_mut()
            .zip(sums_a)
            .for_each(|(sums, sum)| sums.add_class_sum(false, sum, tree_b.len()));
        b.iter_mut()
            .zip(sums_b)
            .for_each(|(sums, sum)| sums.add_class_sum(false, sum, tree_a.len()));
    });
    Ok(classes.into_iter().map(|(sums, _)| sums).collect())
}

/// Implements [`SumMethod::WholeRows`]. A row's sums do not depend on the other rows of its chunk,
/// so there can be one chunk per thread.
fn sum_by_whole_rows(context: &ScoringContext) -> Result<Vec<Vec<RowSums>>> {
    let ScoringContext { data, fitted_metric, point_set, .. } = context;
    let rows_by_class = data.classes.iter().flat_map(|class| &*class.row_set.rows).copied();
    let points = point_set.gather_points(&Vec::from_iter(rows_by_class))?;
    let process_chunk = |rows: &[RowIndex]| {
        let mut sums: Vec<RowSums> = rows.iter().copied().map(RowSums::new).collect();
        let class_ranges = (&points, data.classes.iter().map(|class| class.len()));
        sum_by_ranges(
            &**fitted_metric,
            class_ranges,
            &point_set.gather_points(rows)?,
            |class_index, totals| {
                add_class_totals(context, &mut sums, &data.classes[class_index], totals);
            },
        );
        Ok(sums)
    };
    let rows_per_task = point_set.len().div_ceil(rayon::current_num_threads()).max(LANES);
    let chunk_sums = parallel::map_tracked(point_set.rows.chunks(rows_per_task), process_chunk);
    Ok(group_by_class(context, chunk_sums.into_iter().collect::<Result<Vec<_>>>()?.concat()))
}

/// Implements [`SumMethod::SortedValues`]. Sorting one class at a time bounds the memory.
fn sum_by_sorted_values(context: &ScoringContext) -> Vec<Vec<RowSums>> {
    let ScoringContext { data, fitted_metric, point_set, .. } = context;
    let iter_features = || data.features.flattened.iter().zip(&fitted_metric.scales);
    // A task's rows fit in the CPU cache, so each sorted feature is loaded once for all of them.
    let rows_per_task =
        ((1 << 18) / fitted_metric.coordinate_count()).min(point_set.len().div_ceil(16)).max(LANES);
    let mut sums: Vec<RowSums> = point_set.rows.iter().copied().map(RowSums::new).collect();
    for class in progress::track_items(data.classes.iter()) {
        let absolute_sums = parallel::map(iter_features(), |(feature, scale)| {
            AbsoluteSums::new(
                class.row_set.rows.iter().map(|&row| feature.get_value(row) * scale).collect(),
            )
        });
        let tasks = sums.chunks_mut(rows_per_task).zip(point_set.rows.chunks(rows_per_task));
        parallel::for_each(tasks, |(sums, rows)| {
            let mut totals = vec![0.0; rows.len()];
            let mut values = LaneArray::splat(0.0);
            for ((feature, scale), absolute_sums) in iter_features().zip(&absolute_sums) {
                for (rows, totals) in rows.chunks(LANES).zip(totals.chunks_mut(LANES)) {
                    feature.for_each(rows, |lane, value| values[lane] = value * scale);
                    absolute_sums.add_sums(&values, totals);
                }
            }
            add_class_totals(context, sums, class, &totals);
        });
    }
    group_by_class(context, sums)
}

/// Records `totals`, the sums of the distances from each of `rows` to `class`.
fn add_class_totals(context: &ScoringContext, rows: &mut [RowSums], class: &Class, totals: &[f64]) {
    for (sums, &total) in rows.iter_mut().zip(totals) {
        let is_same_class = context.data.labels[sums.row as usize] == class.code;
        sums.add_class_sum(is_same_class, total, class.len());
    }
}

fn group_by_class(context: &ScoringContext, rows: Vec<RowSums>) -> Vec<Vec<RowSums>> {
    let mut sums_by_class = vec![Vec::new(); context.data.classes.len()];
    rows.into_iter()
        .for_each(|sums| sums_by_class[context.data.get_class_index(sums.row) as usize].push(sums));
    sums_by_class
}
