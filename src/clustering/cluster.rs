//! The options and entry point of [`Dataset::cluster`].

use std::ops::RangeInclusive;

use super::communities::MAX_SAMPLE_SIZE;
use super::dbscan::ClusteringGraph;
use super::density::DensityGraph;
use super::partition::has_few_coordinates;
use super::solver::Solver;
use crate::context::{
    CacheKey, Computation, ComputationSpec, Dataset, NoisePolicy, ScoringContext, run_computation,
};
use crate::distance::Metric;
use crate::error::{Result, validate_option, validate_positive};
use crate::options::options;

/// The approximate CPU cycles of the density analysis per edge of the k-NN graph.
const CYCLES_PER_EDGE: f64 = 700.0;
/// The approximate CPU cycles of the structure test and of community detection, per sampled row.
const CYCLES_PER_SAMPLED_ROW: f64 = 5e5;

options! {
    /// The options of [`Dataset::cluster`].
    Cluster {
        /// DBSCAN's radius. Without it, the clusters are those that the data supports.
        eps: Option<f64> = None,
        /// With `eps`, the number of rows within it of a core row, counting itself. Otherwise the
        /// neighborhood size of the density estimate.
        min_pts: usize = 5,
        /// The number of clusters to return, if there are as many distinct rows.
        n_clusters: Option<usize> = None,
        /// The fewest clusters to return, if there are as many distinct rows.
        min_clusters: Option<usize> = None,
        /// The most clusters to return.
        max_clusters: Option<usize> = None,
        /// The fewest rows in a cluster. It takes precedence over the number of clusters.
        min_cluster_size: Option<usize> = None,
        /// The distance metric between rows.
        metric: Metric = Metric::Euclidean,
        /// Whether the search must be exact. An approximate one is faster in high dimensions.
        exact: bool = true,
    }
}

impl Cluster {
    /// Checks that the options are within their bounds, and do not contradict each other.
    pub fn validate(&self) -> Result<()> {
        validate_positive("min_pts", self.min_pts)?;
        validate_positive("min_cluster_size", self.min_cluster_size.unwrap_or(1))?;
        self.build_solver()?;
        let bound = self.min_clusters.or(self.max_clusters);
        if let Some(count) = self.n_clusters {
            let requirement = "left out if min_clusters or max_clusters is given";
            validate_option(bound.is_none(), "n_clusters", requirement, count)?;
        }
        let Some(eps) = self.eps else { return Ok(()) };
        let requirement = "left out if min_clusters, max_clusters or n_clusters is given";
        validate_option(bound.or(self.n_clusters).is_none(), "eps", requirement, eps)?;
        self.metric.validate_radius(eps)
    }

    pub(super) fn build_solver(&self) -> Result<Solver> {
        let cluster_counts = match self.n_clusters {
            Some(count) => validate_positive("n_clusters", count).map(|()| count..=count)?,
            None => validate_cluster_count_range(self.min_clusters, self.max_clusters)?,
        };
        let min_cluster_size = self.min_cluster_size.unwrap_or(1);
        Ok(Solver { min_pts: self.min_pts, min_cluster_size, cluster_counts })
    }

    pub(super) fn to_spec(&self) -> ComputationSpec<'_> {
        ComputationSpec { name: "cluster", noise_policy: NoisePolicy::Include, computation: self }
    }
}

impl Computation for Cluster {
    fn validate(&self) -> Result<()> {
        self.validate()
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn is_exact(&self) -> bool {
        self.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Hierarchy(self.min_pts)]
    }

    fn estimate_cost(&self, ScoringContext { point_set, .. }: &ScoringContext) -> Result<f64> {
        let k = DensityGraph::count_neighbors(self.min_pts).min(point_set.len());
        let sample_cost = CYCLES_PER_SAMPLED_ROW * point_set.len().min(MAX_SAMPLE_SIZE) as f64;
        let cost = CYCLES_PER_EDGE * (k * point_set.len()) as f64
            + if has_few_coordinates(point_set) { 0.0 } else { sample_cost };
        Ok(if self.eps.is_some() { 0.0 } else { cost })
    }
}

/// Implements [`Dataset::cluster`].
pub(crate) fn find_clusters(data: &Dataset, options: &Cluster) -> Result<Vec<u32>> {
    run_computation(
        data,
        options.to_spec(),
        |ScoringContext { point_set, fitted_metric, .. }| {
            if data.is_empty() {
                return Ok(data.labels.to_vec());
            }
            let solver = options.build_solver()?;
            let (graph, mut clusters);
            if let Some(eps) = options.eps {
                graph = ClusteringGraph::new(point_set, options.min_pts, 0)?;
                clusters = graph.run_dbscan(fitted_metric.to_reduced_bound(eps.next_up()));
            } else {
                graph = solver.build_graph(point_set)?;
                clusters = solver.solve(point_set, &graph)?.bounded;
            }
            graph.remove_small_clusters(&mut clusters, solver.min_cluster_size);
            Ok(graph.label_rows(&clusters))
        },
    )
}

/// Returns the numbers of clusters that two optional bounds allow.
pub(super) fn validate_cluster_count_range(
    min_count: Option<usize>,
    max_count: Option<usize>,
) -> Result<RangeInclusive<usize>> {
    let (min_count, max_count) = (min_count.unwrap_or(1), max_count.unwrap_or(usize::MAX));
    validate_positive("min_clusters", min_count)?;
    validate_positive("max_clusters", max_count)?;
    validate_option(min_count <= max_count, "max_clusters", "at least min_clusters", max_count)?;
    Ok(min_count..=max_count)
}
