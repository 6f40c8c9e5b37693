//! The partition of one graph: density valleys where they can be measured, and communities where
//! they cannot.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::communities::{Ensemble, MAX_CLUSTER_COUNT, MAX_SAMPLE_SIZE, has_structure};
use super::components::Components;
use super::dbscan::ClusteringGraph;
use super::density::{ClusterTree, DensityGraph, MinSize, Sparsity, classify_sparsity};
use super::parameters::PARAMETERS;
use super::propagation::propagate_labels;
use super::sample::{sample_items, select_rows};
use crate::context::PointSet;
use crate::data::{NOISE, Rank, RowIndex};
use crate::error::Result;
use crate::math::find_median;
use crate::runtime::parallel;

/// Density valleys can always be measured in up to this many coordinates.
const MAX_DENSITY_COORDINATES: usize = 3;

/// At most this many of the largest groups are tested for structure, which bounds the time. The
/// others are too small a part of the sample for communities to divide them.
const MAX_TESTED_GROUP_COUNT: usize = 24;

pub(super) fn has_few_coordinates(point_set: &PointSet) -> bool {
    (1..=MAX_DENSITY_COORDINATES).contains(&point_set.fitted_metric.coordinate_count())
}

/// Returns whether density valleys other than gaps can be measured in `graph`.
pub(super) fn is_low_dimensional(point_set: &PointSet, graph: &DensityGraph) -> bool {
    has_few_coordinates(point_set)
        || graph.mean_inverse_dimension.recip() < PARAMETERS.max_manifold_dimension
}

/// The density analysis of a graph, from which its partitions follow.
pub(super) struct Partitioner<'p, 'a> {
    point_set: &'p PointSet<'a>,
    neighbors: &'p ClusteringGraph<'p>,
    graph: &'p DensityGraph,
    /// The input row of each node.
    rows: &'p [RowIndex],
    tree: ClusterTree,
    is_low_dimensional: bool,
    min_size: MinSize,
    /// The cluster of each node by density alone, or [`NOISE`].
    density_labels: Vec<u32>,
    /// The nodes on which communities are found.
    sample: Vec<Rank>,
    ensemble: OnceCell<Ensemble>,
}

impl<'p, 'a> Partitioner<'p, 'a> {
    /// `tree` must be cut at its gaps.
    pub fn new(
        (point_set, neighbors): (&'p PointSet<'a>, &'p ClusteringGraph<'p>),
        graph: &'p DensityGraph,
        rows: &'p [RowIndex],
        mut tree: ClusterTree,
        is_low_dimensional: bool,
        min_size: MinSize,
    ) -> Self {
        if is_low_dimensional {
            tree.cut_faint_valleys(graph, min_size);
        }
        let density_labels = label_noise(graph, &tree, min_size);
        let inliers =
            (0..graph.len() as Rank).filter(|&node| density_labels[node as usize] != NOISE);
        let sample = sample_items(&Vec::from_iter(inliers), MAX_SAMPLE_SIZE);
        let ensemble = OnceCell::new();
        Self {
            point_set,
            neighbors,
            graph,
            rows,
            tree,
            is_low_dimensional,
            min_size,
            density_labels,
            sample,
            ensemble,
        }
    }

    /// Returns each node's cluster, or [`NOISE`], in the partition that the data supports.
    pub fn find_supported_labels(&self) -> Result<Vec<u32>> {
        if self.is_low_dimensional {
            return Ok(self.density_labels.clone());
        }
        // The addition maps `NOISE` to 0.
        let groups =
            Components::from_keys(self.density_labels.iter().map(|&label| label.wrapping_add(2)));
        let mut sizes = groups.sizes.clone();
        sizes.sort_unstable_by_key(|&size| Reverse(size));
        let max_untested_size = sizes.get(MAX_TESTED_GROUP_COUNT).map_or(0, |&size| size as usize);
        let Self { point_set, rows, density_labels, .. } = self;
        let is_divisible = parallel::map(groups.list_members(), |nodes| {
            let rows: Vec<RowIndex> = nodes.iter().map(|&node| rows[node as usize]).collect();
            let is_tested =
                nodes.len() > max_untested_size && density_labels[nodes[0] as usize] != NOISE;
            Ok(is_tested && has_structure(point_set, &rows)?)
        });
        let is_divisible = is_divisible.into_iter().collect::<Result<Vec<bool>>>()?;
        if !is_divisible.contains(&true) {
            return Ok(self.density_labels.clone());
        }
        // Communities divide only the groups that have structure, and never join two groups.
        let restrict_labels = |group_labels: &[u32], communities: &[u32]| {
            let labels = communities.iter().zip(group_labels);
            let labels =
                labels.map(|(&label, &group)| label * u32::from(is_divisible[group as usize]));
            Components::from_pairs(group_labels, &Vec::from_iter(labels))
        };
        let sample_groups = self.gather_sample(&groups.labels);
        let communities = self
            .get_ensemble()?
            .select_partition(&|clusters| restrict_labels(&sample_groups, &clusters.labels));
        let communities = self.extend_sample_labels(&communities);

        // A gap can cut a few rows off a community. They join the largest cluster of their group.
        let clusters = restrict_labels(&groups.labels, &communities);
        let weights = clusters.sum_weights(&self.graph.weights);
        let mut largest = vec![(0, 0); groups.count()];
        for (&cluster, &group) in clusters.labels.iter().zip(&groups.labels) {
            largest[group as usize] =
                largest[group as usize].max((weights[cluster as usize], cluster));
        }
        let labels = clusters.labels.iter().zip(&groups.labels).map(|(&cluster, &group)| {
            let is_large = weights[cluster as usize] >= self.min_size.count_rows();
            if is_large { cluster } else { largest[group as usize].1 }
        });
        Ok(self.mask_noise(labels))
    }

    /// Returns labels with a number of clusters in `counts`, as far as the distinct rows and the
    /// minimum size allow. The data supports `supported_count` clusters, which is outside `counts`.
    pub fn find_bounded_labels(
        &self,
        counts: &RangeInclusive<usize>,
        supported_count: usize,
    ) -> Result<Vec<u32>> {
        let target_count =
            supported_count.clamp(*counts.start(), *counts.end()).min(self.graph.len());
        let is_merge = self.is_low_dimensional && target_count <= self.tree.clusters.count();
        if !is_merge && (2..=MAX_CLUSTER_COUNT.min(self.sample.len())).contains(&target_count) {
            let groups = match self.is_low_dimensional {
                true => self.gather_sample(&self.tree.clusters.labels),
                false => vec![0; self.sample.len()],
            };
            if let Some(clusters) =
                self.get_ensemble()?.select_bounded_partition(&groups, counts, target_count)
            {
                return Ok(self.mask_noise(self.extend_sample_labels(&clusters)));
            }
        }
        let clusters = self.tree.cut_to_count(target_count);
        let labels = self.mask_noise(clusters.labels.iter().copied());
        Ok(if count_clusters(&labels) == target_count { labels } else { clusters.labels })
    }

    fn get_ensemble(&self) -> Result<&Ensemble> {
        if let Some(ensemble) = self.ensemble.get() {
            return Ok(ensemble);
        }
        let point_set = select_rows(self.point_set, self.gather_sample(self.rows));
        point_set.get_unique_points()?.tree.replace_superset(Some(self.neighbors.to_superset()));
        let min_weight = (self.min_size.count_rows() as f64 * self.sample.len() as f64
            / self.graph.len() as f64)
            .ceil();
        let ensemble = Ensemble::new(
            &point_set,
            self.gather_sample(&self.graph.weights),
            min_weight as usize,
        )?;
        Ok(self.ensemble.get_or_init(|| ensemble))
    }

    fn gather_sample(&self, node_values: &[u32]) -> Vec<u32> {
        self.sample.iter().map(|&node| node_values[node as usize]).collect()
    }

    fn extend_sample_labels(&self, clusters: &Components) -> Vec<u32> {
        propagate_labels(self.graph, &self.tree, &self.sample, &clusters.labels)
    }

    fn mask_noise(&self, labels: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let labels = labels.into_iter().zip(&self.density_labels);
        labels
            .map(|(label, &density_label)| if density_label == NOISE { NOISE } else { label })
            .collect()
    }
}

/// Returns the number of distinct `labels` other than [`NOISE`]. Each is less than their number.
pub(super) fn count_clusters(labels: &[u32]) -> usize {
    Components::from_keys(labels.iter().copied().filter(|&label| label != NOISE)).count()
}

/// Returns each node's cluster in `tree`, or [`NOISE`]. A cluster is identified by its first node.
fn label_noise(graph: &DensityGraph, tree: &ClusterTree, min_size: MinSize) -> Vec<u32> {
    let ClusterTree { clusters, gap_components, .. } = tree;
    let sparsities = classify_sparsity(graph, clusters);
    // A row that is repeated far more often than is typical is dense, however isolated it is.
    let typical_weight = find_median(&mut graph.weights.clone()).unwrap_or(1) as usize;
    let min_repeat_count = min_size.row_count.max(min_size.point_count * typical_weight);

    // A component that is too small to be a cluster is noise if it was merged into a larger one.
    let component_weights = gap_components.sum_weights(&graph.weights);
    let is_undersized =
        |node: usize| component_weights[gap_components.labels[node] as usize] < min_size.row_count;
    let mut first_nodes = vec![NOISE; clusters.count()];
    let mut has_large_component = vec![false; clusters.count()];
    for (node, &cluster) in clusters.labels.iter().enumerate() {
        has_large_component[cluster as usize] |= !is_undersized(node);
    }
    Vec::from_fn(graph.len(), |node| {
        let cluster = clusters.labels[node] as usize;
        let is_repeated = graph.weights[node] as usize >= min_repeat_count;
        match sparsities[node] {
            Sparsity::Outlier if is_repeated => node as u32,
            Sparsity::Outlier => NOISE,
            Sparsity::Background if !is_repeated => NOISE,
            _ if is_undersized(node) && has_large_component[cluster] => NOISE,
            _ => {
                first_nodes[cluster] = first_nodes[cluster].min(node as u32);
                first_nodes[cluster]
            }
        }
    })
}
