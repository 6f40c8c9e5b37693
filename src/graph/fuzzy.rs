//! UMAP's fuzzy simplicial set (McInnes, Healy and Melville, 2018).

use super::csr::WeightedGraph;
use super::knn::{KnnEdge, RankedKnn};
use crate::data::Rank;

/// The smallest bandwidth, as a fraction of a node's mean edge length. It applies when so many
/// neighbors tie for nearest that no bandwidth gives the target sum.
const MIN_BANDWIDTH: f32 = 1e-3;

/// The tolerance on the logarithm of a node's sum of weights, and a bound on Newton's iterations.
const TOLERANCE: f32 = 1e-5;
const MAX_ITERATIONS: usize = 32;

/// Returns the fuzzy union of the first `k` edges of each node of `knn`, which is UMAP's graph for
/// `n_neighbors` = `k` + 1. Every weight is in (0, 1].
pub(crate) fn build_fuzzy_graph(knn: &RankedKnn, k: usize) -> WeightedGraph {
    let decay_rates = knn.map_nodes(|node| fit_decay_rate(&knn.get_edges(node)[..k]));
    let edges = (0..knn.len()).flat_map(|node| {
        let (edges, decay_rate) = (&knn.get_edges(node)[..k], decay_rates[node]);
        edges.iter().map(move |edge| {
            let weight = ((edges[0].length - edge.length) * decay_rate).exp();
            ([node as Rank, edge.target], weight.max(f32::EPSILON))
        })
    });
    WeightedGraph::from_edges(knn.len(), edges, |a, b| a + b - a * b)
}

/// Returns the inverse bandwidth at which the weights of `edges` sum to log₂ of their count plus
/// one. The logarithm of that sum is convex, so Newton's method converges from 0 monotonically.
fn fit_decay_rate(edges: &[KnnEdge]) -> f32 {
    let edge_count = edges.len() as f32;
    let target_sum = (edge_count + 1.0).log2();
    let max_rate = edge_count / (MIN_BANDWIDTH * edges.iter().map(|edge| edge.length).sum::<f32>());
    let mut rate = 0.0;
    for _ in 0..MAX_ITERATIONS {
        let (mut sum, mut slope) = (0.0, 0.0);
        for edge in edges {
            let excess = edge.length - edges[0].length;
            let weight = (-excess * rate).exp();
            sum += weight;
            slope += weight * excess;
        }
        let residual = (sum / target_sum).ln();
        if residual < TOLERANCE || rate == max_rate {
            break;
        }
        rate = (rate + residual * sum / slope).min(max_rate);
    }
    rate
}
