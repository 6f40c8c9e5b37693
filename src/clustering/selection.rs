//! Model selection among labelings that another algorithm produced.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::agreement::{ContingencyTable, NoiseAs};
use super::cluster::{Cluster, validate_cluster_count_range};
use super::dbscan::ClusteringGraph;
use super::partition::count_clusters;
use crate::context::{Dataset, ScoringContext, run_computation};
use crate::data::{MISSING, NOISE};
use crate::distance::Metric;
use crate::error::{Result, Score, validate_option};
use crate::indices::{Comparison, Disco, Index, score_labelings};
use crate::options::options;

const DEFAULT_MAX_SHARE: f64 = 0.9;

/// A labeling with a higher ARI than this against the supported clusters is supported too, however
/// imbalanced or repetitive its clusters are.
const MIN_SUPPORTED_AGREEMENT: f64 = 0.5;

options! {
    /// The options of [`Dataset::choose`] and [`Dataset::sweep`].
    SelectionOptions {
        /// As for [`Cluster`] and [`Disco`].
        min_pts: usize = 5,
        /// The fewest clusters in the selected labeling.
        min_clusters: Option<usize> = None,
        /// The most clusters in the selected labeling.
        max_clusters: Option<usize> = None,
        /// The largest fraction of the clustered rows in one cluster. Without it, the limit is 0.9
        /// unless the data supports a larger cluster.
        max_share: Option<f64> = None,
        /// The largest fraction of the rows that are noise.
        max_noise: f64 = 0.5,
        /// The distance metric between rows.
        metric: Metric = Metric::Euclidean,
        /// Whether the search must be exact. An approximate one is faster in high dimensions.
        exact: bool = true,
    }
}

/// The reason why a labeling cannot be selected.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rejection {
    /// It has fewer than two clusters.
    NoSplit,
    /// Its number of clusters is outside `min_clusters..=max_clusters`.
    ClusterCount,
    /// Its fraction of noise exceeds `max_noise`.
    Noise,
    /// Its largest cluster exceeds `max_share`.
    DominantCluster,
    /// Most of its clustered rows are in clusters of one repeated row.
    RepeatedValues,
}

impl Rejection {
    /// Returns the reason as a phrase that completes "the labeling has".
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoSplit => "fewer than two clusters",
            Self::ClusterCount => "a cluster count outside min_clusters and max_clusters",
            Self::Noise => "noise above max_noise",
            Self::DominantCluster => "a cluster above max_share",
            Self::RepeatedValues => "one cluster for each repeated value",
        }
    }
}

/// The evaluation of one labeling.
#[derive(Debug, Clone, PartialEq)]
pub struct SelectionScore {
    /// Its summary statistics, and the requested indices.
    pub comparison: Comparison,
    /// Whether it is degenerate under `max_share` and `max_noise`.
    pub is_degenerate: bool,
    /// The reason why it cannot be selected, if any.
    pub rejection: Option<Rejection>,
    /// Its adjusted Rand index with the supported clusters, with noise as singletons.
    pub agreement: f64,
    /// Its DISCO, times the probability that two rows are in two different clusters. A cluster of
    /// one repeated row does not count.
    pub separation: f64,
}

impl SelectionScore {
    /// Returns the merit by which labelings are ranked.
    pub fn compute_total(&self) -> f64 {
        self.agreement + self.separation
    }
}

/// The result of model selection.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Selection {
    /// The evaluation of each labeling. It is empty if there are no rows.
    pub scores: Vec<SelectionScore>,
    /// The index of the first labeling with the highest merit that is not rejected.
    pub chosen: Option<usize>,
    /// The number of clusters that the data supports. It is 1 if the data has no structure.
    pub supported_cluster_count: usize,
}

impl SelectionOptions {
    /// Checks that the options are within their bounds.
    pub fn validate(&self) -> Result<()> {
        self.to_cluster_options().validate()
    }

    fn to_cluster_options(&self) -> Cluster {
        let &Self { min_pts, min_clusters, max_clusters, metric, exact, .. } = self;
        Cluster { min_pts, min_clusters, max_clusters, metric, exact, ..Cluster::default() }
    }

    /// Clusters `data`, and runs `task` with a selector that compares labelings with the result.
    pub(super) fn run_selector<'a, T: Default + Send>(
        &self,
        data: &Dataset<'a>,
        task: impl FnOnce(&Selector<'_, 'a>) -> Result<T> + Send,
    ) -> Result<T> {
        let cluster = self.to_cluster_options();
        run_computation(data, cluster.to_spec(), |context| {
            if data.is_empty() {
                return Ok(T::default());
            }
            let solver = cluster.build_solver()?;
            let graph = solver.build_graph(&context.point_set)?;
            let solution = solver.solve(&context.point_set, &graph)?;
            context.point_set.cache_hierarchy(self.min_pts, &graph.mst)?;
            let mut reference = graph.label_rows(&solution.bounded);
            let noise = reference.iter_mut().filter(|label| **label == NOISE);
            noise.zip(graph.unique_points.len() as u32..).for_each(|(label, new)| *label = new);
            task(&Selector {
                options: self,
                cluster_counts: validate_cluster_count_range(self.min_clusters, self.max_clusters)?,
                context,
                graph,
                reference,
                supported_cluster_count: count_clusters(&solution.supported),
            })
        })
    }
}

pub(super) struct Selector<'s, 'a> {
    options: &'s SelectionOptions,
    pub cluster_counts: RangeInclusive<usize>,
    pub context: &'s ScoringContext<'s, 'a>,
    pub graph: ClusteringGraph<'a>,
    /// The labels of [`Cluster`], with each noise row as a singleton.
    reference: Vec<u32>,
    supported_cluster_count: usize,
}

impl Selector<'_, '_> {
    /// Selects among `labeling_count` labelings. Also returns `summarize_labels` of each.
    pub fn select_labeling<T: Send>(
        &self,
        labeling_count: usize,
        build_labeling: impl Fn(usize) -> Vec<u32> + Sync,
        indices: &[Index],
        summarize_labels: impl Fn(&[u32]) -> Result<T> + Sync,
    ) -> Result<(Selection, Vec<T>)> {
        let &SelectionOptions { min_pts, metric, exact, .. } = self.options;
        let disco = Disco { min_pts, metric, exact, ..Disco::default() }.into();
        let mut all_indices = indices.to_vec();
        let disco_position =
            indices.iter().position(|index| *index == disco).unwrap_or_else(|| {
                all_indices.push(disco);
                indices.len()
            });
        let evaluate = |data: &Dataset, mut scores: Vec<Score>| {
            let disco = scores[disco_position].unwrap_or(0.0);
            scores.truncate(indices.len());
            let score = self.score_labeling(data, Comparison::new(data, scores), disco)?;
            Ok((score, summarize_labels(&data.labels)?))
        };
        let first = self.context.data.with_labels(build_labeling(0).into());
        let build_other = |i| Cow::from(build_labeling(i + 1));
        let results =
            score_labelings(&first, &all_indices, labeling_count - 1, build_other, evaluate)?;
        let (scores, summaries): (Vec<SelectionScore>, _) =
            results.into_iter().collect::<Result<_>>()?;
        let eligible = (0..labeling_count).rev().filter(|&i| scores[i].rejection.is_none());
        let chosen = eligible
            .max_by(|&a, &b| scores[a].compute_total().total_cmp(&scores[b].compute_total()));
        let supported_cluster_count = self.supported_cluster_count;
        Ok((Selection { scores, chosen, supported_cluster_count }, summaries))
    }

    fn score_labeling(
        &self,
        data: &Dataset,
        comparison: Comparison,
        disco: f64,
    ) -> Result<SelectionScore> {
        let table = ContingencyTable::new(&self.reference, &data.labels, NoiseAs::Singletons)?;
        let agreement = table.map_or(0.0, |table| table.compute_ari());
        let sizes = self.list_varied_cluster_sizes(data);
        let (row_count, square_sum): (u64, u64) =
            (sizes.iter().sum(), sizes.iter().map(|size| size * size).sum());
        let separated_fraction =
            (row_count * row_count - square_sum) as f64 / (data.scored.len() as f64).powi(2);

        let &SelectionOptions { max_share, max_noise, .. } = self.options;
        let is_supported = self.supported_cluster_count > 1 && agreement > MIN_SUPPORTED_AGREEMENT;
        let max_share = max_share.unwrap_or(if is_supported { 1.0 } else { DEFAULT_MAX_SHARE });
        let rejections = [
            (comparison.cluster_count < 2, Rejection::NoSplit),
            (!self.cluster_counts.contains(&comparison.cluster_count), Rejection::ClusterCount),
            (comparison.noise_fraction > Some(max_noise), Rejection::Noise),
            (comparison.largest_fraction > Some(max_share), Rejection::DominantCluster),
            (
                !is_supported && 2 * row_count < data.non_noise.len() as u64,
                Rejection::RepeatedValues,
            ),
        ];
        let is_degenerate = comparison.is_degenerate(max_share, max_noise);
        let rejection =
            rejections.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        Ok(SelectionScore {
            comparison,
            is_degenerate,
            rejection,
            agreement,
            separation: disco * separated_fraction,
        })
    }

    /// Returns the size of each cluster of `data`, or 0 for a cluster of one repeated row.
    fn list_varied_cluster_sizes(&self, data: &Dataset) -> Vec<u64> {
        let unique_points = &self.graph.unique_points;
        let mut sizes: Vec<u64> = data.classes.iter().map(|class| class.len() as u64).collect();
        for point_index in (0..unique_points.len()).filter(|&i| unique_points.multiplicity(i) > 1) {
            let rows = &unique_points.rows()[unique_points.row_range(point_index)];
            let class = data.get_class_index(rows[0]);
            let row_count = rows.iter().filter(|&&row| data.get_class_index(row) == class).count();
            if let Some(size) =
                sizes.get_mut(class as usize).filter(|size| **size == row_count as u64)
            {
                *size = 0;
            }
        }
        sizes
    }
}

/// Implements [`Dataset::choose`].
pub(crate) fn select_labeling(
    data: &Dataset,
    labelings: &[&[u32]],
    options: &SelectionOptions,
    indices: &[Index],
) -> Result<Selection> {
    for labels in labelings {
        validate_option(
            labels.len() == data.labels.len(),
            "labels",
            "one for each row",
            labels.len(),
        )?;
    }
    if labelings.is_empty() {
        return Ok(Selection::default());
    }
    let merge_label =
        |(&own, &label): (&u32, &u32)| if own == MISSING { own } else { label.min(NOISE) };
    let build_labeling = |i: usize| data.labels.iter().zip(labelings[i]).map(merge_label).collect();
    options.run_selector(data, |selector| {
        Ok(selector.select_labeling(labelings.len(), build_labeling, indices, |_| Ok(()))?.0)
    })
}
