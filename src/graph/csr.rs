//! An undirected weighted graph in compressed sparse row (CSR) format.

use crate::data::Rank;
use crate::runtime::parallel;

/// The number of nodes per task in a pass over the edges.
const NODES_PER_TASK: usize = 2048;

/// Each edge is stored in the lists of both of its endpoints.
pub(crate) struct WeightedGraph<W = f32> {
    /// The offset of each node's list in `edges`, followed by the total length.
    pub offsets: Vec<usize>,
    /// The target and weight of each edge. Each node's list is sorted by target.
    pub edges: Vec<(Rank, W)>,
}

impl<W: Copy + Default + Send + Sync> WeightedGraph<W> {
    /// Builds the graph that has each of `edges` in both directions. The weights of parallel edges
    /// are reduced with `combine`, in input order.
    pub fn from_edges(
        node_count: usize,
        edges: impl Iterator<Item = ([Rank; 2], W)> + Clone,
        combine: impl Fn(W, W) -> W + Sync,
    ) -> Self {
        // A counting sort by source. Each cursor ends at the start of the next node's list.
        let mut cursors = vec![0; node_count + 1];
        edges.clone().for_each(|([a, b], _)| {
            cursors[a as usize + 1] += 1;
            cursors[b as usize + 1] += 1;
        });
        (0..node_count).for_each(|node| cursors[node + 1] += cursors[node]);
        let starts = cursors.clone();
        let mut entries = vec![(0, W::default()); starts[node_count]];
        edges.for_each(|([a, b], weight)| {
            for (source, target) in [(a, b), (b, a)] {
                entries[cursors[source as usize]] = (target, weight);
                cursors[source as usize] += 1;
            }
        });

        Self::from_lists(node_count, |node, list| {
            entries[starts[node]..starts[node + 1]].clone_into(list);
            list.sort_by_key(|edge| edge.0);
            list.dedup_by(|next, kept| {
                let is_parallel = next.0 == kept.0;
                if is_parallel {
                    kept.1 = combine(kept.1, next.1);
                }
                is_parallel
            });
        })
    }

    /// Builds the graph in parallel. `fill_list(node, list)` must write the sorted edges of `node`
    /// to the empty `list`.
    pub fn from_lists(
        node_count: usize,
        fill_list: impl Fn(usize, &mut Vec<(Rank, W)>) + Sync,
    ) -> Self {
        let chunks = parallel::map((0..node_count).step_by(NODES_PER_TASK), |first_node| {
            let (mut edges, mut ends, mut list) = (Vec::new(), Vec::new(), Vec::new());
            for node in first_node..node_count.min(first_node + NODES_PER_TASK) {
                fill_list(node, &mut list);
                edges.append(&mut list);
                ends.push(edges.len());
            }
            (edges, ends)
        });
        let edge_count = chunks.iter().map(|(edges, _)| edges.len()).sum();
        let mut graph = Self { offsets: vec![0], edges: Vec::with_capacity(edge_count) };
        for (edges, ends) in chunks {
            graph.offsets.extend(ends.into_iter().map(|end| graph.edges.len() + end));
            graph.edges.extend(edges);
        }
        graph
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn get_edges(&self, node: usize) -> &[(Rank, W)] {
        &self.edges[self.offsets[node]..self.offsets[node + 1]]
    }
}

impl WeightedGraph {
    /// Returns the total weight of each node's edges.
    pub fn compute_degrees(&self) -> Vec<f64> {
        Vec::from_fn(self.len(), |node| {
            self.get_edges(node).iter().map(|edge| f64::from(edge.1)).sum()
        })
    }
}
