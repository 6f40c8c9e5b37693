//! Label propagation from a sample to the rest of the k-NN graph.

use super::density::{ClusterTree, DensityGraph};
use crate::data::{MISSING, Rank};
use crate::mst::UnionFind;

/// The labels spread from a sample of 1% to nearly all nodes in three rounds. The other rounds
/// smooth the boundaries.
const ROUND_COUNT: usize = 8;

/// Returns a label for each node, given the `sample_labels` of `sample_nodes`, which keep them.
pub(super) fn propagate_labels(
    graph: &DensityGraph,
    tree: &ClusterTree,
    sample_nodes: &[Rank],
    sample_labels: &[u32],
) -> Vec<u32> {
    let mut seeds = vec![MISSING; graph.len()];
    sample_nodes.iter().zip(sample_labels).for_each(|(&node, &label)| seeds[node as usize] = label);
    let mut labels = seeds.clone();
    for _ in 0..if sample_nodes.len() < graph.len() { ROUND_COUNT } else { 0 } {
        labels = graph.knn.map_nodes(|node| {
            if seeds[node] != MISSING {
                return seeds[node];
            }
            let neighbors =
                graph.knn.get_edges(node).iter().map(|edge| labels[edge.target as usize]);
            let votes = neighbors.filter(|&label| label != MISSING);
            // A tie goes to the nearest neighbor.
            let (mut winner, mut max_count) = (MISSING, 0);
            for label in votes.clone() {
                if label != winner {
                    let count = votes.clone().filter(|&other| other == label).count();
                    if count > max_count {
                        (winner, max_count) = (label, count);
                    }
                }
            }
            winner
        });
    }

    // A node that no list connects to the sample takes the label of its nearest subtree.
    let mut sets = UnionFind::new(graph.len());
    for saddle in &tree.saddles {
        let [a, b] = saddle.endpoints.map(|node| labels[sets.find(node) as usize]);
        if a == MISSING || b == MISSING {
            let [first, second] = saddle.endpoints;
            let (root, ..) = sets.union(first, second).expect("a tree has no cycle");
            labels[root as usize] = a.min(b);
        }
    }
    Vec::from_fn(graph.len(), |node| labels[sets.find(node as Rank) as usize])
}
