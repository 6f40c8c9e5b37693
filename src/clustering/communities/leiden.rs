//! Modularity, and its optimization by the Leiden algorithm (Traag, Waltman and van Eck, 2019).
//!
//! The refinement phase takes the best merge instead of a random one.

use std::collections::VecDeque;

use crate::clustering::components::Components;
use crate::clustering::sample::Generator;
use crate::data::Rank;
use crate::graph::WeightedGraph;
use crate::runtime;

/// The number of runs, each of which starts from the result of the previous one.
const ITERATION_COUNT: usize = 2;

/// Returns the modularity of `clusters` at resolution 1.
pub(super) fn compute_modularity(graph: &WeightedGraph, clusters: &Components) -> f64 {
    let (mut volumes, mut internal_weight) = (vec![0.0; clusters.count()], 0.0);
    for (node, &label) in clusters.labels.iter().enumerate() {
        for &(target, weight) in graph.get_edges(node) {
            volumes[label as usize] += f64::from(weight);
            if clusters.labels[target as usize] == label {
                internal_weight += f64::from(weight);
            }
        }
    }
    let total: f64 = volumes.iter().sum();
    internal_weight / total - volumes.iter().map(|volume| (volume / total).powi(2)).sum::<f64>()
}

/// Returns connected communities of high modularity at `resolution`.
pub(super) fn find_communities(graph: &WeightedGraph, resolution: f64) -> Components {
    let degrees = graph.compute_degrees();
    let penalty = resolution / degrees.iter().sum::<f64>();
    let level = Level { graph, degrees, penalty };
    let mut generator = Generator::new(0);
    let singletons = Components::from_keys(0..graph.len() as Rank);
    (0..ITERATION_COUNT).fold(singletons, |initial, _| level.optimize(initial, &mut generator))
}

/// A graph whose nodes are sets of the original nodes.
struct Level<'g> {
    graph: &'g WeightedGraph,
    /// The total degree of each node's original nodes.
    degrees: Vec<f64>,
    /// The resolution divided by the total degree.
    penalty: f64,
}

impl Level<'_> {
    fn optimize(&self, initial: Components, generator: &mut Generator) -> Components {
        runtime::check_cancelled();
        let order = generator.draw_permutation(self.graph.len());
        let communities = self.move_nodes(initial, &order);
        let parts = self.refine_communities(&communities, &order);
        if parts.count() == self.graph.len() {
            return parts;
        }
        let part_communities = parts.list_members().into_iter();
        let part_communities = part_communities.map(|nodes| communities.labels[nodes[0] as usize]);
        let graph = aggregate_graph(self.graph, &parts);
        let level = Level { graph: &graph, degrees: self.sum_degrees(&parts), ..*self };
        let coarse = level.optimize(Components::from_keys(part_communities), generator);
        Components::from_keys(parts.labels.iter().map(|&part| coarse.labels[part as usize]))
    }

    fn sum_degrees(&self, sets: &Components) -> Vec<f64> {
        let mut volumes = vec![0.0; sets.count()];
        sets.labels
            .iter()
            .zip(&self.degrees)
            .for_each(|(&set, degree)| volumes[set as usize] += degree);
        volumes
    }

    /// Moves single nodes to their best communities until no move increases the modularity.
    fn move_nodes(&self, initial: Components, order: &[Rank]) -> Components {
        let mut volumes = self.sum_degrees(&initial);
        let Components { mut labels, mut sizes } = initial;
        let (mut queue, mut is_queued) = (VecDeque::from(order.to_vec()), vec![true; order.len()]);
        let (mut links, mut empty_labels) = (SparseSum::new(order.len()), Vec::new());
        empty_labels.extend(sizes.len() as u32..order.len() as u32);
        volumes.resize(order.len(), 0.0);
        sizes.resize(order.len(), 0);
        while let Some(node) = queue.pop_front().map(|node| node as usize) {
            is_queued[node] = false;
            let (old_label, degree, edges) =
                (labels[node], self.degrees[node], self.graph.get_edges(node));
            volumes[old_label as usize] -= degree;
            sizes[old_label as usize] -= 1;
            if sizes[old_label as usize] == 0 {
                empty_labels.push(old_label);
            }
            edges
                .iter()
                .for_each(|&(target, weight)| links.add_weight(labels[target as usize], weight));
            let compute_gain =
                |label: u32, weight: f64| weight - self.penalty * degree * volumes[label as usize];
            // A move must gain more than the rounding error, so that the loop ends.
            let mut best =
                (old_label, compute_gain(old_label, links.get_sum(old_label)) + 1e-9 * degree);
            let isolated = empty_labels.last().map(|&label| (label, 0.0));
            for (label, weight) in links.drain_sums().chain(isolated) {
                let gain = compute_gain(label, weight);
                if gain > best.1 {
                    best = (label, gain);
                }
            }
            let label = best.0;
            empty_labels.pop_if(|empty_label| *empty_label == label);
            labels[node] = label;
            volumes[label as usize] += degree;
            sizes[label as usize] += 1;
            for &(target, _) in edges.iter().filter(|_| label != old_label) {
                if labels[target as usize] != label && !is_queued[target as usize] {
                    is_queued[target as usize] = true;
                    queue.push_back(target);
                }
            }
        }
        Components::from_keys(labels)
    }

    /// Splits each of `communities` into connected parts, by merging singletons within it.
    fn refine_communities(&self, communities: &Components, order: &[Rank]) -> Components {
        let mut labels: Vec<u32> = (0..order.len() as u32).collect();
        let (mut volumes, mut is_singleton) = (self.degrees.clone(), vec![true; order.len()]);
        let mut links = SparseSum::new(order.len());
        for node in order.iter().map(|&node| node as usize) {
            if !is_singleton[node] {
                continue;
            }
            for &(target, weight) in self.graph.get_edges(node) {
                if communities.labels[target as usize] == communities.labels[node] {
                    links.add_weight(labels[target as usize], weight);
                }
            }
            let degree = self.degrees[node];
            let gains = (links.drain_sums()).map(|(label, weight)| {
                (label, weight - self.penalty * degree * volumes[label as usize])
            });
            let best = gains.filter(|&(_, gain)| gain >= 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
            if let Some((label, _)) = best {
                labels[node] = label;
                volumes[label as usize] += degree;
                is_singleton[label as usize] = false;
            }
        }
        Components::from_keys(labels)
    }
}

/// Returns the graph of `sets`, whose weights are the total weights between them.
pub(super) fn aggregate_graph(graph: &WeightedGraph, sets: &Components) -> WeightedGraph {
    let (mut offsets, mut edges) = (vec![0], Vec::new());
    let mut links = SparseSum::new(sets.count());
    for (set, nodes) in (0..).zip(sets.list_members()) {
        for &(target, weight) in nodes.iter().flat_map(|&node| graph.get_edges(node as usize)) {
            links.add_weight(sets.labels[target as usize], weight);
        }
        let start = edges.len();
        let external = links.drain_sums().filter(|&(other, _)| other != set);
        edges.extend(external.map(|(other, weight)| (other, weight as f32)));
        edges[start..].sort_unstable_by_key(|edge| edge.0);
        offsets.push(edges.len());
    }
    WeightedGraph { offsets, edges }
}

/// Sums of positive weights by label, which are read in time proportional to the labels used.
struct SparseSum {
    sums: Vec<f64>,
    labels: Vec<u32>,
}

impl SparseSum {
    fn new(label_count: usize) -> Self {
        Self { sums: vec![0.0; label_count], labels: Vec::new() }
    }

    #[inline]
    fn add_weight(&mut self, label: u32, weight: f32) {
        if self.sums[label as usize] == 0.0 {
            self.labels.push(label);
        }
        self.sums[label as usize] += f64::from(weight);
    }

    fn get_sum(&self, label: u32) -> f64 {
        self.sums[label as usize]
    }

    /// Yields and resets each sum. The caller must consume the iterator.
    fn drain_sums(&mut self) -> impl Iterator<Item = (u32, f64)> {
        self.labels.drain(..).map(|label| (label, std::mem::take(&mut self.sums[label as usize])))
    }
}
