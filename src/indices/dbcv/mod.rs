//! DBCV, density-based clustering validation (Moulavi et al. 2014).

pub(super) mod internal_nodes;
mod power_mean;

use std::sync::Arc;

use self::internal_nodes::{
    DbcvVariant, InternalNodes, estimate_internal_nodes_cost, get_internal_nodes,
};
use super::dcsi::Dcsi;
use super::dcsi::core_points::find_core_rows;
use super::scorer::Scorer;
use crate::context::{Class, Computation, NoisePolicy, RowSet, ScoringContext};
use crate::data::{InverseIndex, RowIndex};
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined, validate_option};
use crate::math::{compensated_sum, normalized_difference, rescale_to_unit_interval};
use crate::neighbors::{AtomicBound, KnnQuery, Tolerance};
use crate::options::options;

options! {
    /// The mean validity of the clusters, each weighted by its fraction of all rows, so that noise
    /// moves the index toward 0. A cluster's validity compares its density separation from the
    /// other clusters with its own density sparseness.
    Dbcv {
        /// The implementation to reproduce.
        variant: DbcvVariant = DbcvVariant::Canonical,
        /// The distance metric. If `None`, the variant's default is used.
        metric: Option<Metric> = None,
        /// The dimension D in the exponent of the core distances. If `None`, the number of features
        /// is used.
        dimensions: Option<usize> = None,
        /// Whether to score only DCSI's core points.
        core_only: bool = false,
        /// DCSI's `min_pts`, which is only used with `core_only`.
        min_pts: usize = 5,
        /// Whether the core distances must be exact. If `false`, large clusters in up to three
        /// dimensions are faster.
        exact: bool = true,
        /// Whether to return (v + 1) / 2, which lies in 0..=1.
        normalize: bool = false,
    }
}

/// The terms of DBCV for one cluster. The optional fields are `None` for a singleton cluster.
#[derive(Debug, Clone, PartialEq)]
pub struct DbcvCluster {
    /// The class code.
    pub class: u32,
    /// The number of rows or, with `core_only`, of core points.
    pub size: usize,
    /// (separation − sparseness) / max(separation, sparseness).
    pub validity: Option<f64>,
    /// The density sparseness: the largest weight of an internal edge of the cluster's minimum
    /// spanning tree.
    pub sparseness: Option<f64>,
    /// The density separation: the smallest mutual reachability distance from the cluster's
    /// internal nodes to those of another cluster.
    pub separation: Option<f64>,
}

impl Computation for Dbcv {
    fn validate(&self) -> Result<()> {
        let dimensions = self.dimensions.unwrap_or(1);
        validate_option(
            (1..=i32::MAX as usize).contains(&dimensions),
            "dimensions",
            "at least 1",
            dimensions,
        )
    }

    fn metric(&self) -> Metric {
        self.metric.unwrap_or(match self.variant {
            DbcvVariant::Canonical | DbcvVariant::Matlab => Metric::Sqeuclidean,
            DbcvVariant::Hdbscan | DbcvVariant::Permetrics => Metric::Euclidean,
        })
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let has_dimensions = self.dimensions.is_some() || self.metric() != Metric::Precomputed;
        validate_option(
            has_dimensions,
            "dimensions",
            "the number of features behind a precomputed matrix, for dbcv",
            "None",
        )?;
        let ScoringContext { data, point_set, .. } = context;
        let internal_nodes_cost = data.sum_over_class_sizes(|row_count| {
            estimate_internal_nodes_cost(point_set, row_count, self.select_method())
        });
        Ok(internal_nodes_cost + point_set.cost.estimate_knn(point_set.len(), 1))
    }
}

impl Scorer for Dbcv {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        self.run_on_scored_rows(context, |context| {
            if context.data.count_non_singletons() < 2 {
                return Ok(Err(Undefined::TooFewLargeClasses));
            }
            let clusters = self.compute_clusters(context)?;
            let weighted_sum = compensated_sum(
                clusters.iter().filter_map(|cluster| Some(cluster.size as f64 * cluster.validity?)),
            );
            Ok(Ok(rescale_to_unit_interval(
                weighted_sum / context.point_set.len() as f64,
                self.normalize,
            )))
        })
    }
}

impl Dbcv {
    /// Returns the terms of DBCV for each cluster, sorted by class code.
    pub(crate) fn compute_cluster_table(
        &self,
        context: &ScoringContext,
    ) -> Result<Vec<DbcvCluster>> {
        let mut clusters =
            self.run_on_scored_rows(context, |context| self.compute_clusters(context))?;
        for cluster in &mut clusters {
            cluster.validity =
                cluster.validity.map(|value| rescale_to_unit_interval(value, self.normalize));
        }
        Ok(clusters)
    }

    fn select_method(&self) -> (DbcvVariant, Tolerance) {
        (self.variant, if self.exact { Tolerance::Exact } else { Tolerance::Approximate })
    }

    /// Runs `task` on all rows or, with `core_only`, on DCSI's core points only.
    fn run_on_scored_rows<T>(
        &self,
        context: &ScoringContext,
        task: impl FnOnce(&ScoringContext) -> Result<T>,
    ) -> Result<T> {
        if !self.core_only {
            return task(context);
        }
        let data = context.data;
        let mut dcsi = Dcsi { min_pts: self.min_pts, ..Dcsi::default() };
        if self.metric() == Metric::Precomputed {
            dcsi.metric = Metric::Precomputed;
        }
        data.features.reject_categories(
            "core_only=True finds core rows by Euclidean distance, so leave the column out",
        )?;
        let core_classes = ScoringContext::new(data, NoisePolicy::Exclude, dcsi.metric, true)?
            .map_classes(|class, point_set| {
                let mut rows = find_core_rows(point_set, dcsi.get_core_options(class))?;
                rows.sort_unstable();
                Ok(Class { code: class.code, row_set: RowSet::new(rows) })
            })?;
        let core_data = data.select_classes(core_classes);
        task(&ScoringContext::new(&core_data, NoisePolicy::Include, self.metric(), true)?)
    }

    fn compute_clusters(&self, context: &ScoringContext) -> Result<Vec<DbcvCluster>> {
        let ScoringContext { data, fitted_metric, .. } = context;
        let dimensions = self.dimensions.unwrap_or(data.features.feature_count());
        let internal_nodes = context.map_classes(|_, point_set| {
            (point_set.len() > 1)
                .then(|| get_internal_nodes(point_set, self.select_method(), dimensions))
                .transpose()
        })?;
        let separations = compute_separations(context, &internal_nodes)?;
        let describe_cluster = |(class_index, class): (usize, &Class)| {
            let sparseness = internal_nodes[class_index].as_ref().map(|nodes| nodes.sparseness);
            let separation =
                Some(separations[class_index].get()).filter(|distance| distance.is_finite());
            DbcvCluster {
                class: class.code,
                size: class.len(),
                validity: separation.zip(sparseness).map(|(a, b)| {
                    normalized_difference(
                        fitted_metric.to_scaled_distance(a),
                        fitted_metric.to_scaled_distance(b),
                    )
                }),
                sparseness: sparseness.map(|reduced| fitted_metric.to_distance(reduced)),
                separation: separation.map(|reduced| fitted_metric.to_distance(reduced)),
            }
        };
        Ok(data.classes.iter().enumerate().map(describe_cluster).collect())
    }
}

/// Returns each class's density separation as a reduced distance. It is infinite if the class, or
/// every other class, has no `internal_nodes`.
fn compute_separations(
    context: &ScoringContext,
    internal_nodes: &[Option<Arc<InternalNodes>>],
) -> Result<Vec<AtomicBound>> {
    let separations: Vec<AtomicBound> =
        Vec::from_fn(internal_nodes.len(), |_| AtomicBound::default());
    let (rows, row_core_distances): (Vec<RowIndex>, Vec<f64>) =
        internal_nodes.iter().flatten().flat_map(|nodes| &nodes.rows).copied().unzip();
    if rows.is_empty() {
        return Ok(separations);
    }
    let tree = context.point_set.build_tree(&rows)?;
    let row_offsets = InverseIndex::new(&rows, 0..);
    let components =
        tree.build_components(|point_index| context.data.get_class_index(tree.rows()[point_index]));
    let core_distances = tree.build_core_distances(|point_index| {
        row_core_distances[row_offsets.get_position(tree.rows()[point_index])]
    });
    let query = KnnQuery {
        components: Some(&components),
        core_distances: Some(&core_distances),
        ..KnnQuery::new(&tree)
    };
    context.point_set.track_search(rows.len(), 1, || query.find_min_weights(&separations));
    Ok(separations)
}
