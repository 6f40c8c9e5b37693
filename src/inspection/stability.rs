//! Cluster-wise stability under subsampling (Hennig 2007).

use std::sync::Arc;

use super::subsampling::{Subsampler, validate_resamples};
use super::validation::validate_length;
use crate::clustering::{Cluster, find_clusters};
use crate::context::{Computation, ComputationSpec, Dataset, NoisePolicy, Plan, ScoringContext};
use crate::data::{LabelEncoder, MISSING, NOISE};
use crate::distance::Metric;
use crate::error::Result;
use crate::math::mean;
use crate::neighbors::{KnnQuery, SupersetGraph};
use crate::options::options;
use crate::runtime::{self, limits, progress, sort};

/// The fraction of the rows in each subsample.
const SAMPLE_FRACTION: f64 = 0.8;

/// The length of the neighbor lists that the refits share. Nearly every list has 20 sampled rows.
const SHARED_LIST_LENGTH: usize = 32;

options! {
    /// The options of [`Dataset::measure_stability`].
    StabilityOptions {
        /// The number of subsamples, each of 80% of the rows.
        resamples: usize = 20,
        /// The random seed. The subsamples depend only on it and on the rows' content.
        seed: u64 = 0,
    }
}

impl StabilityOptions {
    /// Checks that the options are within their bounds.
    pub fn validate(&self) -> Result<()> {
        validate_resamples(self.resamples)
    }
}

/// How well the refits on subsamples recover one cluster.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ClusterStability {
    /// The cluster's code.
    pub cluster: u32,
    /// The number of rows in the cluster.
    pub size: usize,
    /// The mean over the subsamples of the largest Jaccard similarity between the cluster's sampled
    /// rows and a cluster of the refit. It is `None` if no subsample has a row of the cluster.
    pub jaccard: Option<f64>,
}

/// Returns the stability of each cluster that `cluster` finds in `data`.
pub(crate) fn measure_stability(
    data: &Dataset,
    cluster: &Cluster,
    options: &StabilityOptions,
) -> Result<Vec<ClusterStability>> {
    runtime::run(|| {
        options.validate()?;
        let name = "measure_stability";
        let mut plan = Plan::new(data);
        let noise_policy = NoisePolicy::Include;
        plan.add_step(ComputationSpec { name, noise_policy, computation: cluster })?;
        if data.is_empty() {
            return Ok(Vec::new());
        }
        let refit_cost = SAMPLE_FRACTION * options.resamples as f64;
        limits::check_time(name, (1.0 + refit_cost) * plan.compute_cost(1))?;
        let subsampler =
            Subsampler::new(std::slice::from_ref(data), cluster.metric(), options.seed)?;
        let sample_size = (SAMPLE_FRACTION * data.scored.len() as f64).round() as usize;
        progress::split_span(2.0 + refit_cost, || {
            let fitter = progress::track(|| 1.0, || Fitter::new(data, cluster))?;
            let labels = progress::track_group(|| 1.0, || fitter.fit_all_rows())?;
            let matcher = ClusterMatcher::new(&labels);
            let similarities =
                subsampler.map_subsamples(options.resamples, sample_size, |sample_labels| {
                    matcher.match_refit(&fitter.fit(&data.with_row_subset(sample_labels.into()))?)
                })?;
            Ok(matcher.build_table(&similarities))
        })
    })
}

/// Clusters subsets of some rows. Where a neighbor search is expensive, they all share one.
struct Fitter<'s, 'a> {
    cluster: &'s Cluster,
    /// The context of all rows.
    context: ScoringContext<'s, 'a>,
    superset: Option<Arc<SupersetGraph>>,
}

impl<'s, 'a> Fitter<'s, 'a> {
    fn new(data: &'s Dataset<'a>, cluster: &'s Cluster) -> Result<Self> {
        let (metric, is_exact) = (cluster.metric(), cluster.is_exact());
        let context = ScoringContext::new(data, NoisePolicy::Include, metric, is_exact)?;
        let unique_points = context.point_set.get_unique_points()?;
        let tree = &unique_points.tree;
        let mut superset = None;
        // Gower's distances change with the ranges of each subset.
        if !tree.is_low_dimensional() && tree.len() > SHARED_LIST_LENGTH && metric != Metric::Gower
        {
            let graph = KnnQuery::new(tree).build_graph(SHARED_LIST_LENGTH)?;
            superset = Some(SupersetGraph::new(Arc::new(graph), &unique_points));
        }
        Ok(Self { cluster, context, superset })
    }

    /// Returns exactly the result of [`find_clusters`], which a shared approximate graph would not.
    fn fit_all_rows(&self) -> Result<Vec<u32>> {
        match self.context.fitted_metric.is_exact {
            true => self.fit(self.context.data),
            false => find_clusters(self.context.data, self.cluster),
        }
    }

    fn fit(&self, subset: &Dataset<'a>) -> Result<Vec<u32>> {
        let (metric, is_exact) = (self.cluster.metric(), self.cluster.is_exact());
        // While this context is alive, `find_clusters` uses its point set.
        let context = ScoringContext::new(subset, NoisePolicy::Include, metric, is_exact)?;
        if context.fitted_metric == self.context.fitted_metric {
            context.point_set.get_unique_points()?.tree.replace_superset(self.superset.clone());
        }
        find_clusters(subset, self.cluster)
    }
}

/// Returns the stability of each cluster of `labels` under the `refits` of any clusterer, sorted by
/// code. A refit has a label for each row, which is [`MISSING`] outside its subsample.
///
/// # Errors
///
/// Fails if the length of a refit differs from that of `labels`.
pub fn match_refits(labels: &[u32], refits: &[&[u32]]) -> Result<Vec<ClusterStability>> {
    runtime::run(|| {
        let matcher = ClusterMatcher::new(labels);
        let similarities = refits.iter().map(|refit| matcher.match_refit(refit));
        Ok(matcher.build_table(&similarities.collect::<Result<Vec<_>>>()?))
    })
}

/// The clustering of all rows, with which each refit is compared.
struct ClusterMatcher<'r> {
    labels: &'r [u32],
    encoder: LabelEncoder,
}

impl<'r> ClusterMatcher<'r> {
    fn new(labels: &'r [u32]) -> Self {
        Self { labels, encoder: LabelEncoder::new(labels.iter().copied()) }
    }

    /// Returns each cluster's largest Jaccard similarity with a cluster of `refit`, or `None` if it
    /// has no row in the subsample. Noise is a cluster on neither side.
    fn match_refit(&self, refit: &[u32]) -> Result<Vec<Option<f64>>> {
        validate_length("refit", refit.len(), self.labels.len())?;
        let mut sampled_sizes = vec![0; self.encoder.codes.len()];
        let mut pairs = Vec::new();
        for (&label, &refit_label) in self.labels.iter().zip(refit) {
            if label != MISSING && refit_label != MISSING {
                let cluster_index = self.encoder.encode_label(label);
                if let Some(size) = sampled_sizes.get_mut(cluster_index as usize) {
                    *size += 1;
                }
                pairs.extend((refit_label != NOISE).then_some((refit_label, cluster_index)));
            }
        }
        sort::by_key(&mut pairs, |&(high, low)| u64::from(high) << 32 | u64::from(low));
        let mut similarities: Vec<_> =
            sampled_sizes.iter().map(|&size| (size > 0).then_some(0.0_f64)).collect();
        for refit_cluster in pairs.chunk_by(|a, b| a.0 == b.0) {
            for shared in refit_cluster.chunk_by(|a, b| a == b).filter(|rows| rows[0].1 != NOISE) {
                let cluster_index = shared[0].1 as usize;
                let union_size = sampled_sizes[cluster_index] + refit_cluster.len() - shared.len();
                let similarity = shared.len() as f64 / union_size as f64;
                let best = &mut similarities[cluster_index];
                *best = best.map(|best| best.max(similarity));
            }
        }
        Ok(similarities)
    }

    /// Averages `similarities`, which holds the result of [`Self::match_refit`] for each refit.
    fn build_table(&self, similarities: &[Vec<Option<f64>>]) -> Vec<ClusterStability> {
        let build_row = |(cluster_index, &cluster): (usize, &u32)| {
            let values = Vec::from_iter(similarities.iter().filter_map(|row| row[cluster_index]));
            let jaccard = (!values.is_empty()).then(|| mean(&values));
            ClusterStability { cluster, size: 0, jaccard }
        };
        let mut table: Vec<_> = self.encoder.codes.iter().enumerate().map(build_row).collect();
        for &label in self.labels.iter().filter(|&&label| label < NOISE) {
            table[self.encoder.encode_label(label) as usize].size += 1;
        }
        table
    }
}
