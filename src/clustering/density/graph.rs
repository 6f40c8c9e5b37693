//! k-NN density estimates, and the spanning forests under them.
//!
//! Density is measured by the *log radius*, the logarithm of the distance to the k-th neighbor. A
//! difference of log radii is a log ratio of densities, up to a factor of the intrinsic dimension.

use std::range::Range;

use crate::clustering::dbscan::ClusteringGraph;
use crate::clustering::parameters::PARAMETERS;
use crate::data::Rank;
use crate::distance::FittedMetric;
use crate::error::Result;
use crate::graph::{KnnEdge, RankedKnn, WeightedGraph};
use crate::mst::UnionFind;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, sort};

/// The smallest k of the fine density estimate.
const MIN_FINE_K: usize = 4;
/// The additional neighbors that the smoothed estimate reads, and that the graph holds.
const SMOOTH_EXTRA_K: usize = 6;
const GRAPH_EXTRA_K: usize = 8;

/// The log radius of the unit length. It keeps log radii positive, so that they order like their
/// bits.
const LOG_RADIUS_OFFSET: f32 = 64.0;

/// Most edges of a chunk of this many nodes stay within it, and they fit in a cache.
const NODES_PER_CHUNK: usize = 1 << 15;

/// The approximate peak memory of the density analysis, per edge of the graph.
const BYTES_PER_EDGE: usize = 48;

/// An edge under the mutual reachability distance. In a spanning tree it is the saddle between the
/// subtrees that it joins.
#[derive(Clone, Copy)]
// In this order, the sort key is read by two loads.
#[repr(C)]
pub(in crate::clustering) struct Saddle {
    pub endpoints: [Rank; 2],
    length: f32,
    pub log_radius: f32,
}

pub(in crate::clustering) struct DensityGraph {
    pub knn: RankedKnn,
    /// The number of rows that each node represents.
    pub weights: Vec<u32>,
    /// The inverse of each node's local intrinsic dimension, at most 1.
    pub inverse_dimensions: Vec<f32>,
    pub mean_inverse_dimension: f32,
    fine_k: usize,
    /// The MST's edges beyond the `fine_k` nearest neighbors, which keep the graph connected.
    pub(super) bridges: Vec<(Rank, KnnEdge)>,
    /// The amount by which each node's duplicates lower its log radius.
    duplicate_shifts: Vec<f32>,
}

/// The density at one scale.
pub(in crate::clustering) struct DensityEstimate {
    /// The number of each node's edges that may be saddles.
    pub(super) k: usize,
    pub log_radii: Vec<f32>,
    /// The standard error of each log radius.
    pub errors: Vec<f32>,
}

impl DensityGraph {
    /// Returns the length of the neighbor lists that [`Self::new`] reads.
    pub fn count_neighbors(min_pts: usize) -> usize {
        (min_pts - 1).max(MIN_FINE_K).saturating_add(GRAPH_EXTRA_K)
    }

    /// `graph` must have at least two unique points. `count_rows` returns the weight of each.
    pub fn new(
        graph: &ClusteringGraph,
        fitted_metric: &FittedMetric,
        count_rows: impl Fn(usize) -> u32 + Sync,
    ) -> Result<Self> {
        let ClusteringGraph { unique_points, ranks, knn: lists, mst, min_pts, .. } = graph;
        let node_count = unique_points.len();
        // Among few points, long lists would reach across every gap.
        let max_k = Self::count_neighbors(*min_pts);
        let k = max_k.min((node_count / 3).max(2)).min(node_count - 1);
        let fine_k = (max_k - GRAPH_EXTRA_K).min((node_count / 4).max(1));
        runtime::check_allocation(node_count * k * BYTES_PER_EDGE)?;
        let to_distance = |reduced| fitted_metric.to_linear_distance(reduced);
        let knn = RankedKnn::new(&unique_points.tree, ranks, lists, k, &to_distance);

        let to_bridge = |edge_index: usize| {
            let edge = mst.edges[edge_index];
            let [a, b] = edge.endpoints;
            let listings = [[a, b], [b, a]].into_iter().filter_map(|[source, target]| {
                let mut neighbors = lists.get_neighbors(source as usize).iter().enumerate();
                neighbors.find(|(_, neighbor)| neighbor.point_index == target)
            });
            // An edge that is in neither list is longer than both core distances.
            let (position, reduced) = (listings.min_by_key(|&(position, _)| position))
                .map_or((fine_k, edge.weight), |(position, neighbor)| (position, neighbor.weight));
            let [source, target] = [a, b].map(|point_index| ranks.get(point_index as usize));
            (position >= fine_k)
                .then(|| (source, KnnEdge { target, length: knn.to_length(to_distance(reduced)) }))
        };
        let bridges = parallel::collect(node_count - 1, ROWS_PER_TASK, to_bridge);
        let bridges = bridges.into_iter().flatten().collect();

        let near_k = (k / 4).max(1);
        let doubling_count = (k as f32 / near_k as f32).log2().max(1.0);
        let inverse_dimensions = knn.map_nodes(|node| {
            let edges = knn.get_edges(node);
            ((edges[k - 1].length / edges[near_k - 1].length).log2() / doubling_count).min(1.0)
        });
        let total: f64 = inverse_dimensions.iter().copied().map(f64::from).sum();
        let mean_inverse_dimension = (total / node_count as f64) as f32;

        // Duplicates count as density only as far as two of the nearest points have as many. A
        // lattice of integers then keeps its modes, and an isolated repeated row counts once.
        let weights = knn.map_nodes(|node| count_rows(knn.point_indices[node] as usize));
        let duplicate_shifts = knn.map_nodes(|node| {
            if weights[node] == 1 {
                return 0.0;
            }
            let nearest = knn.get_edges(node).iter().take(MIN_FINE_K);
            let mut nearby: Vec<u32> = nearest.map(|edge| weights[edge.target as usize]).collect();
            nearby.sort_unstable();
            let weight = weights[node].min(nearby[nearby.len().saturating_sub(2)]);
            (weight as f32).ln() * mean_inverse_dimension
        });
        Ok(Self {
            knn,
            weights,
            inverse_dimensions,
            mean_inverse_dimension,
            fine_k,
            bridges,
            duplicate_shifts,
        })
    }

    pub fn len(&self) -> usize {
        self.knn.len()
    }

    /// Returns the log radius of `node` by its whole list, corrected for the mean weight in it. The
    /// largest weight counts as the second largest, so one repeated row changes nothing.
    pub fn compute_weighted_log_radius(&self, node: usize) -> f32 {
        let edges = self.knn.get_edges(node);
        let (mut total, mut largest, mut second) = (0, 0, 0);
        for member in edges.iter().map(|edge| edge.target as usize).chain([node]) {
            let weight = self.weights[member];
            total += weight;
            (largest, second) = (largest.max(weight), second.max(largest.min(weight)));
        }
        let mean_weight = (total - largest + second) as f32 / (edges.len() + 1) as f32;
        to_log_radius(edges[edges.len() - 1].length)
            - mean_weight.ln() * self.mean_inverse_dimension
    }

    /// Estimates the density at the scale of `min_pts`, which resolves a narrow gap.
    pub fn estimate_fine_density(&self) -> DensityEstimate {
        self.estimate_density(self.fine_k)
    }

    /// Estimates the density over a few dozen points, which resolves a shallow valley.
    pub fn estimate_smooth_density(&self) -> DensityEstimate {
        let k = (self.fine_k + SMOOTH_EXTRA_K).min(self.knn.k).min((self.len() / 4).max(1));
        let DensityEstimate { log_radii, errors, .. } = self.estimate_density(k);
        let log_radii = self.knn.map_nodes(|node| {
            let edges = self.knn.get_edges(node)[..k].iter();
            let neighbor_sum: f32 = edges.map(|edge| log_radii[edge.target as usize]).sum();
            (log_radii[node] + neighbor_sum) / (k + 1) as f32
        });
        DensityEstimate { k: self.knn.k, log_radii, errors }
    }

    /// The standard error averages that of a Poisson process with the observed differences between
    /// neighbors, which are smaller on a lattice or an evenly sampled curve.
    fn estimate_density(&self, k: usize) -> DensityEstimate {
        let knn = &self.knn;
        let unshifted = knn.map_nodes(|node| to_log_radius(knn.get_edges(node)[k - 1].length));
        let observed_weight = PARAMETERS.observed_error_weight;
        let errors = knn.map_nodes(|node| {
            let neighbors = knn.get_edges(node).iter().map(|edge| unshifted[edge.target as usize]);
            let observed: f32 = neighbors.map(|other| (other - unshifted[node]).abs()).sum();
            let expected = self.inverse_dimensions[node] / (k as f32).sqrt();
            observed_weight * (observed / knn.k as f32) + (1.0 - observed_weight) * expected
        });
        let log_radii = knn.map_nodes(|node| unshifted[node] - self.duplicate_shifts[node]);
        DensityEstimate { k, log_radii, errors }
    }

    /// Returns the logarithm of the mutual reachability distance along `edge`.
    pub fn compute_reachability(
        &self,
        density: &DensityEstimate,
        source: Rank,
        edge: KnnEdge,
    ) -> f32 {
        let [a, b] = [source, edge.target].map(|node| node as usize);
        let shift = self.duplicate_shifts[a].min(self.duplicate_shifts[b]);
        (to_log_radius(edge.length) - shift).max(density.log_radii[a]).max(density.log_radii[b])
    }

    /// Returns the minimum spanning tree of each component, in ascending order of log radius.
    /// `component_labels` has an entry for each node.
    pub fn build_forest(&self, density: &DensityEstimate, component_labels: &[u32]) -> Vec<Saddle> {
        let to_saddle = |(source, edge @ KnnEdge { target, length }): (Rank, KnnEdge)| {
            (component_labels[source as usize] == component_labels[target as usize]).then(|| {
                let log_radius = self.compute_reachability(density, source, edge);
                Saddle { log_radius, length, endpoints: [source.min(target), source.max(target)] }
            })
        };
        // An edge that closes a cycle within one chunk is in no minimum spanning tree.
        let mut saddles = self.flat_map_chunks(|nodes| {
            let edges = self.iter_edges(nodes, density.k).filter(|&(source, edge)| {
                source < edge.target || !self.is_mutual(source, edge, density.k)
            });
            let mut saddles = edges.filter_map(to_saddle).collect();
            remove_cycles(&mut saddles, nodes);
            saddles
        });
        saddles.extend(self.bridges.iter().copied().filter_map(to_saddle));
        remove_cycles(&mut saddles, (0..self.len() as Rank).into());
        saddles
    }

    /// Returns the edges that, added to the k-NN lists, make the graph symmetric and connected.
    pub fn build_reverse_edges(&self) -> WeightedGraph {
        let k = self.knn.k;
        let one_way_edges = self.flat_map_chunks(|nodes| {
            let edges = self.iter_edges(nodes, k);
            edges.filter(|&(source, edge)| !self.is_mutual(source, edge, k)).collect()
        });
        let edges = one_way_edges.iter().chain(&self.bridges);
        let edges = edges.map(|&(source, edge)| ([source, edge.target], edge.length));
        WeightedGraph::from_edges(self.len(), edges, f32::min)
    }

    /// Concatenates the results of `process_chunk` for each chunk of nodes.
    pub fn flat_map_chunks<T: Send + Copy>(
        &self,
        process_chunk: impl Fn(Range<Rank>) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let (node_count, chunk_size) = (self.len(), runtime::scale_task_size(NODES_PER_CHUNK));
        let process_start = |start: usize| {
            process_chunk((start as Rank..node_count.min(start + chunk_size) as Rank).into())
        };
        parallel::map((0..node_count).step_by(chunk_size), process_start).concat()
    }

    /// Returns whether `source` is among the `k` nearest neighbors of the target of `edge`.
    fn is_mutual(&self, source: Rank, edge: KnnEdge, k: usize) -> bool {
        self.knn.get_edges(edge.target as usize)[..k]
            .iter()
            .fold(false, |is_found, back| is_found | (back.target == source))
    }

    fn iter_edges(&self, nodes: Range<Rank>, k: usize) -> impl Iterator<Item = (Rank, KnnEdge)> {
        nodes.into_iter().flat_map(move |node| {
            self.knn.get_edges(node as usize)[..k].iter().map(move |&edge| (node, edge))
        })
    }
}

/// Runs Kruskal's algorithm among `nodes`. It sorts `saddles`, and keeps those that leave `nodes`.
fn remove_cycles(saddles: &mut Vec<Saddle>, nodes: Range<Rank>) {
    sort::by_key(saddles, |&Saddle { log_radius, length, endpoints: [a, b] }| {
        let pack = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        u128::from(pack(log_radius.to_bits(), length.to_bits())) << 64 | u128::from(pack(b, a))
    });
    let Range { start, end } = nodes;
    let mut sets = UnionFind::new((end - start) as usize);
    saddles.retain(|&Saddle { endpoints: [a, b], .. }| {
        a < start || b >= end || sets.union(a - start, b - start).is_some()
    });
    saddles.shrink_to_fit();
}

fn to_log_radius(length: f32) -> f32 {
    length.ln() + LOG_RADIUS_OFFSET
}
