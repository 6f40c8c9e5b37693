//! The fuzzy k-NN graph and the MDS coordinates of a sample, and the operations on its partitions.

use super::kmeans::run_kmeans;
use super::leiden::{aggregate_graph, compute_modularity};
use super::matrix::{Matrix, PackedMatrix};
use super::mds::embed_rows;
use crate::clustering::components::Components;
use crate::context::PointSet;
use crate::data::RowIndex;
use crate::error::Result;
use crate::graph::{RankedKnn, WeightedGraph, build_fuzzy_graph};
use crate::math::{fast_min, normalized_difference};
use crate::runtime;

/// UMAP's default.
pub(in crate::clustering) const NEIGHBOR_COUNT: usize = 15;

/// The steps of graph diffusion that move the boundaries of k-means to nearby sparse regions.
const LABEL_DIFFUSION_STEPS: usize = 3;

/// The weight of a virtual edge between any two clusters, relative to the inverse of their squared
/// distance. It orders the merges of clusters that the graph does not connect.
const VIRTUAL_EDGE_WEIGHT: f64 = 1e-9;

pub(super) struct SampleGraph {
    pub graph: WeightedGraph,
    pub coordinates: PackedMatrix,
}

impl SampleGraph {
    /// `point_set` must have at least two unique points, which become the nodes in rank order.
    pub fn new(point_set: &PointSet, landmark_count: usize) -> Result<Self> {
        let tree = &point_set.get_unique_points()?.tree;
        let k = NEIGHBOR_COUNT.min((tree.len() / 3).max(1));
        let to_distance = |reduced| point_set.fitted_metric.to_linear_distance(reduced);
        let knn = RankedKnn::search(point_set, tree, k, &to_distance)?;
        let rows: Vec<RowIndex> =
            knn.point_indices.iter().map(|&i| tree.rows()[i as usize]).collect();
        let coordinates = PackedMatrix::new(embed_rows(point_set, &rows, landmark_count)?);
        Ok(Self { graph: build_fuzzy_graph(&knn, k), coordinates })
    }

    /// Runs k-means on the coordinates, and gives each node the label that a short random walk from
    /// it most probably ends on. There may be fewer than `cluster_count` clusters.
    pub fn run_smoothed_kmeans(&self, cluster_count: usize, seed: usize) -> Components {
        self.smooth_labels(&run_kmeans(&self.coordinates, cluster_count, seed))
    }

    fn smooth_labels(&self, clusters: &Components) -> Components {
        let mut indicators = Matrix::new(self.graph.len(), clusters.count());
        for (node, &label) in clusters.labels.iter().enumerate() {
            indicators.get_row_mut(node)[label as usize] = -1.0;
        }
        indicators.diffuse_rows(&self.graph, LABEL_DIFFUSION_STEPS).group_rows_by_argmin()
    }

    /// Returns the root of the modularity of `clusters` times their silhouette in `coordinates`,
    /// with root-mean-square distances. It is 0 if either is negative.
    pub fn score_partition(&self, clusters: &Components, coordinates: &PackedMatrix) -> f64 {
        if clusters.count() < 2 {
            return 0.0;
        }
        let distances =
            coordinates.compute_squared_distances(&coordinates.matrix.compute_centroids(clusters));
        let iter_own = || {
            let labels = clusters.labels.iter().map(|&label| label as usize).enumerate();
            labels.map(|(node, own)| (own, distances.get_row(own)[node]))
        };
        let mut variances = vec![0.0; clusters.count()];
        iter_own().for_each(|(own, square)| variances[own] += square / clusters.sizes[own] as f32);
        let mut nearest = vec![f32::INFINITY; clusters.labels.len()];
        for ((cluster, squares), variance) in (0..).zip(distances.iter_rows()).zip(&variances) {
            for ((nearest, square), &own) in nearest.iter_mut().zip(squares).zip(&clusters.labels) {
                *nearest = fast_min(
                    *nearest,
                    if own == cluster { f32::INFINITY } else { square + variance },
                );
            }
        }
        let silhouettes = iter_own().zip(nearest).map(|((own, square), nearest)| {
            normalized_difference(nearest.sqrt().into(), (square + variances[own]).sqrt().into())
        });
        let silhouette = silhouettes.sum::<f64>() / clusters.labels.len() as f64;
        silhouette.max(0.0) * compute_modularity(&self.graph, clusters).max(0.0).sqrt()
    }

    /// Merges `clusters` by the average linkage of Paris (Bonald et al., 2018), the weight between
    /// two clusters over the product of their volumes, until there are at most `max_count` and each
    /// has a total weight of `min_weight`. Each cluster must lie in one of the `groups`, and two
    /// groups are merged only as a last resort.
    pub fn merge_clusters(
        &self,
        clusters: &Components,
        groups: &[u32],
        max_count: usize,
        (node_weights, min_weight): (&[u32], usize),
    ) -> Components {
        let (count, mut weights) = (clusters.count(), clusters.sum_weights(node_weights));
        if count <= max_count && weights.iter().all(|&weight| weight >= min_weight) {
            return clusters.clone();
        }
        let (mut volumes, mut group_labels) = (vec![0.0; count], vec![0; count]);
        for (node, degree) in (0..).zip(self.graph.compute_degrees()) {
            volumes[clusters.get_label(node)] += degree;
            group_labels[clusters.get_label(node)] = groups[node as usize];
        }
        let centroids = self.coordinates.matrix.compute_centroids(clusters);
        let distances = PackedMatrix::new(centroids.clone()).compute_squared_distances(&centroids);
        let cluster_graph = aggregate_graph(&self.graph, clusters);
        let mut links = Vec::from_fn(count, |a| {
            let to_weight =
                |&distance: &f32| VIRTUAL_EDGE_WEIGHT / f64::from(distance.max(f32::EPSILON));
            let mut row: Vec<f64> = distances.get_row(a).iter().map(to_weight).collect();
            cluster_graph
                .get_edges(a)
                .iter()
                .for_each(|&(b, weight)| row[b as usize] += f64::from(weight));
            row
        });

        let (mut active, mut roots) = (Vec::from_iter(0..count), Vec::from_iter(0..count as u32));
        while active.len() > 1 {
            runtime::check_cancelled();
            let smallest = *active.iter().min_by_key(|&&a| weights[a]).expect("there is a cluster");
            let sources = match weights[smallest] < min_weight {
                true => &[smallest][..],
                false if active.len() > max_count => &active,
                false => break,
            };
            let pairs = sources.iter().flat_map(|&a| active.iter().map(move |&b| (a, b)));
            let get_priority = |&(a, b): &(usize, usize)| {
                (
                    group_labels[a] == group_labels[b],
                    (links[a][b] / (volumes[a] * volumes[b])).to_bits(),
                )
            };
            let (absorbed, kept) =
                pairs.filter(|(a, b)| a != b).max_by_key(get_priority).expect("there is a pair");
            active.retain(|&a| a != absorbed);
            for &other in &active {
                links[kept][other] += links[absorbed][other];
                links[other][kept] = links[kept][other];
            }
            volumes[kept] += volumes[absorbed];
            weights[kept] += weights[absorbed];
            roots
                .iter_mut()
                .filter(|root| **root == absorbed as u32)
                .for_each(|root| *root = kept as u32);
        }
        Components::from_keys(clusters.labels.iter().map(|&label| roots[label as usize]))
    }
}
