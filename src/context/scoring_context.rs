//! The input of an index: a data set under one fitted metric.

use std::sync::{Arc, OnceLock};

use super::cache::TypedCache;
use super::dataset::{Class, Dataset};
use super::point_set::PointSet;
use super::row_set::RowSet;
use crate::distance::{FittedMetric, Metric};
use crate::error::Result;
use crate::runtime::parallel;

/// Whether a computation uses the noise rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum NoisePolicy {
    Include,
    Exclude,
}

/// A data set's labels together with a point set of its rows. The shared label-dependent
/// computations assume that the point set has no noise rows; the per-class methods do not.
pub(crate) struct ScoringContext<'s, 'a> {
    pub data: &'s Dataset<'a>,
    pub point_set: Arc<PointSet<'a>>,
    /// The metric, fitted to the rows of `point_set`.
    pub fitted_metric: Arc<FittedMetric>,
    class_point_sets: OnceLock<Vec<Arc<PointSet<'a>>>>,
    /// The label-dependent results that several indices share.
    pub cache: TypedCache,
}

impl<'s, 'a> ScoringContext<'s, 'a> {
    /// Fits `metric` to the rows that `noise_policy` selects, or fails if it does not support them.
    /// Neighbor searches may be approximate unless `is_exact` is set.
    pub fn new(
        data: &'s Dataset<'a>,
        noise_policy: NoisePolicy,
        metric: Metric,
        is_exact: bool,
    ) -> Result<Self> {
        let row_set =
            if noise_policy == NoisePolicy::Include { &data.scored } else { &data.non_noise };
        let fitted_metric = row_set.get_fitted_metric(&data.features, metric, is_exact)?;
        Ok(Self::from_row_set(data, row_set, fitted_metric))
    }

    /// Returns the context of `row_set`, the scored or the non-noise rows of `data`, under a metric
    /// that was fitted to them or to a superset of them.
    pub fn from_row_set(
        data: &'s Dataset<'a>,
        row_set: &RowSet<'a>,
        fitted_metric: Arc<FittedMetric>,
    ) -> Self {
        let point_set = row_set.get_point_set(&data.features, &fitted_metric);
        let (class_point_sets, cache) = Default::default();
        Self { data, point_set, fitted_metric, class_point_sets, cache }
    }

    /// Returns the point set of each class.
    pub fn get_class_point_sets(&self) -> &[Arc<PointSet<'a>>] {
        let get_point_set = |class: &Class<'a>| {
            class.row_set.get_point_set(&self.data.features, &self.fitted_metric)
        };
        self.class_point_sets.get_or_init(|| self.data.classes.iter().map(get_point_set).collect())
    }

    /// Runs `task` on each class and its point set in parallel, and returns the results in class
    /// order.
    pub fn map_classes<T: Send>(
        &self,
        task: impl Fn(&Class<'a>, &PointSet<'a>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        // Per-class checks would miss the concurrent allocations of the other classes.
        self.point_set.check_allocation(self.point_set.len())?;
        let classes = self.data.classes.iter().zip(self.get_class_point_sets());
        parallel::map(classes, |(class, point_set)| task(class, point_set)).into_iter().collect()
    }
}
