//! Shortest paths by Dijkstra's algorithm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::data::Rank;
use crate::runtime;

/// The reusable state of a search. A search takes time in proportion to the nodes that it reaches.
pub(crate) struct ShortestPaths {
    /// The bits of each node's tentative distance, which order like the non-negative distances.
    min_bits: Vec<u64>,
    reached_nodes: Vec<Rank>,
    queue: BinaryHeap<Reverse<(u64, Rank)>>,
}

impl ShortestPaths {
    pub fn new(node_count: usize) -> Self {
        let (reached_nodes, queue) = Default::default();
        Self { min_bits: vec![u64::MAX; node_count], reached_nodes, queue }
    }

    /// Yields each node that is reachable from `sources`, with its distance, in ascending order of
    /// distance. Each source has an initial distance, and `iter_edges` lists a node's edges.
    pub fn search<I: Iterator<Item = (Rank, f64)>>(
        &mut self,
        sources: impl IntoIterator<Item = (Rank, f64)>,
        iter_edges: impl Fn(Rank) -> I,
    ) -> impl Iterator<Item = (Rank, f64)> {
        self.reached_nodes.drain(..).for_each(|node| self.min_bits[node as usize] = u64::MAX);
        self.queue.clear();
        sources.into_iter().for_each(|(node, distance)| self.relax_node(node, distance));
        std::iter::from_fn(move || {
            runtime::check_cancelled();
            loop {
                let Reverse((bits, node)) = self.queue.pop()?;
                if bits == self.min_bits[node as usize] {
                    let distance = f64::from_bits(bits);
                    iter_edges(node)
                        .for_each(|(to, length)| self.relax_node(to, distance + length));
                    return Some((node, distance));
                }
            }
        })
    }

    #[inline]
    fn relax_node(&mut self, node: Rank, distance: f64) {
        let min_bits = &mut self.min_bits[node as usize];
        if distance.to_bits() < *min_bits {
            if std::mem::replace(min_bits, distance.to_bits()) == u64::MAX {
                self.reached_nodes.push(node);
            }
            self.queue.push(Reverse((distance.to_bits(), node)));
        }
    }
}
