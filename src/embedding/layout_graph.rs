//! The fuzzy graph with fixed-point weights, and with its nodes in the order of the layout.

use std::ops::Range;

use crate::data::invert_permutation;
use crate::graph::WeightedGraph;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, sort};

/// The fixed-point value of the weight 1.
const WEIGHT_SCALE: f32 = (1_u64 << 32) as f32;

/// A lighter edge is dropped, because it would hardly be sampled in any epoch. It must not count as
/// a connection between two components.
const MIN_WEIGHT: f32 = 0.002;

/// The hop count of a node that no search has reached.
pub(super) const UNREACHED: u32 = u32::MAX;

/// A symmetric graph whose weights are *rates*: fixed-point numbers in units of 2^-32, which are
/// also the probabilities that an epoch samples the edges.
pub(super) struct LayoutGraph {
    graph: WeightedGraph<u32>,
    /// The sum of each node's rates. It is an integer, so the order of the terms is irrelevant.
    total_rates: Vec<u64>,
}

impl LayoutGraph {
    /// Converts a graph whose weights are in [0, 1].
    pub fn new(fuzzy_graph: WeightedGraph) -> Self {
        Self::from_rates(WeightedGraph::from_lists(fuzzy_graph.len(), |node, list| {
            let edges = fuzzy_graph.get_edges(node).iter().filter(|edge| edge.1 >= MIN_WEIGHT);
            list.extend(edges.map(|&(target, weight)| (target, (weight * WEIGHT_SCALE) as u32)));
        }))
    }

    fn from_rates(graph: WeightedGraph<u32>) -> Self {
        let total_rates = parallel::collect(graph.len(), ROWS_PER_TASK, |node| {
            graph.get_edges(node).iter().map(|edge| u64::from(edge.1)).sum()
        });
        Self { graph, total_rates }
    }

    /// Returns the number of nodes.
    pub fn len(&self) -> usize {
        self.total_rates.len()
    }

    /// Returns the target and the rate of each edge of `node`.
    #[inline(always)]
    pub fn get_edges(&self, node: usize) -> &[(u32, u32)] {
        self.graph.get_edges(node)
    }

    /// Returns the sum of the weights of the edges of `node`.
    #[inline(always)]
    pub fn get_degree(&self, node: usize) -> f32 {
        self.total_rates[node] as f32 / WEIGHT_SCALE
    }

    /// Runs a breadth-first search from `source`, and returns the nodes that it reaches.
    ///
    /// The hop count of the node `first_node + i` is written to `hop_counts[i]`, which must be
    /// [`UNREACHED`] for every node in the component of `source`.
    pub fn count_hops(&self, source: u32, first_node: usize, hop_counts: &mut [u32]) -> Vec<u32> {
        hop_counts[source as usize - first_node] = 0;
        let (mut queue, mut visited_count) = (vec![source], 0);
        while let Some(&node) = queue.get(visited_count) {
            visited_count += 1;
            let hop_count = hop_counts[node as usize - first_node] + 1;
            for &(target, _) in self.get_edges(node as usize) {
                let target_hop_count = &mut hop_counts[target as usize - first_node];
                if *target_hop_count == UNREACHED {
                    *target_hop_count = hop_count;
                    queue.push(target);
                }
            }
        }
        runtime::check_cancelled();
        queue
    }

    /// Returns the nodes in the order of the layout, and the range of each connected component
    /// in that order.
    ///
    /// A component is ordered by breadth-first level, so that neighbors are close in memory, and
    /// then by degree, so that the lanes of a block sample equally many edges. The current
    /// numbering only breaks ties in degree. That matters for a distance matrix, whose rows have no
    /// content order.
    pub fn order_nodes(&self) -> (Vec<u32>, Vec<Range<usize>>) {
        let get_key = |node: u32| (self.total_rates[node as usize], node);
        let mut sources: Vec<u32> = (0..self.len() as u32).collect();
        sort::by_key(&mut sources, |&node| get_key(node));
        let mut hop_counts = vec![UNREACHED; self.len()];
        let (mut order, mut components) = (Vec::with_capacity(self.len()), Vec::new());
        for source in sources {
            if hop_counts[source as usize] == UNREACHED {
                let mut members = self.count_hops(source, 0, &mut hop_counts);
                sort::by_key(&mut members, |&node| (hop_counts[node as usize], get_key(node)));
                components.push(order.len()..order.len() + members.len());
                order.extend(members);
            }
        }
        (order, components)
    }

    /// Returns the graph whose node `i` is `order[i]`.
    pub fn permute(self, order: &[u32]) -> Self {
        let new_indices = invert_permutation(order);
        Self::from_rates(WeightedGraph::from_lists(order.len(), |node, list| {
            let edges = self.get_edges(order[node] as usize).iter();
            list.extend(edges.map(|&(target, rate)| (new_indices[target as usize], rate)));
            list.sort_unstable_by_key(|&(target, _)| target);
        }))
    }
}
