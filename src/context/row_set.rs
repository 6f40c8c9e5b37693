//! A subset of the input rows, with its fitted metrics and point sets.

use std::sync::{Arc, Mutex, Weak};

use super::cache::{Cache, lock_mutex};
use super::point_set::PointSet;
use crate::data::{Features, RowIndex};
use crate::distance::{FittedMetric, Metric};
use crate::error::Result;

/// A set of row indices. Data sets that contain the same rows, as one class or in total, share one
/// `RowSet`, and therefore also share its point sets while those have a strong reference.
pub(crate) struct RowSet<'a> {
    /// The row indices, in ascending order.
    pub rows: Arc<Vec<RowIndex>>,
    fitted_metrics: Cache<FittedMetric, (Metric, bool)>,
    point_sets: Mutex<Vec<Weak<PointSet<'a>>>>,
}

impl<'a> RowSet<'a> {
    pub fn new(rows: Vec<RowIndex>) -> Arc<Self> {
        let (fitted_metrics, point_sets) = Default::default();
        Arc::new(Self { rows: Arc::new(rows), fitted_metrics, point_sets })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns `metric` fitted to these rows.
    pub fn get_fitted_metric(
        &self,
        features: &Features,
        metric: Metric,
        is_exact: bool,
    ) -> Result<Arc<FittedMetric>> {
        self.fitted_metrics.get_or_compute((metric, is_exact), || {
            FittedMetric::new(features, metric, is_exact, &self.rows)
        })
    }

    /// Returns the point set of these rows under `fitted_metric`, which may have been fitted to a
    /// superset of them.
    pub fn get_point_set(
        &self,
        features: &Arc<Features<'a>>,
        fitted_metric: &Arc<FittedMetric>,
    ) -> Arc<PointSet<'a>> {
        let mut point_sets = lock_mutex(&self.point_sets);
        point_sets.retain(|point_set| point_set.strong_count() > 0);
        let cached = point_sets
            .iter()
            .filter_map(Weak::upgrade)
            .find(|point_set| point_set.fitted_metric == *fitted_metric);
        cached.unwrap_or_else(|| {
            let point_set =
                Arc::new(PointSet::new(features.clone(), fitted_metric.clone(), self.rows.clone()));
            point_sets.push(Arc::downgrade(&point_set));
            point_set
        })
    }
}
