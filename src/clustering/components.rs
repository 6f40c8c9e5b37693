//! A partition of a graph's nodes.

use crate::data::Rank;
use crate::mst::UnionFind;

/// Disjoint sets of nodes, numbered in the order of their first nodes.
#[derive(Clone)]
pub(super) struct Components {
    /// The set of each node.
    pub labels: Vec<u32>,
    /// The number of nodes in each set.
    pub sizes: Vec<u32>,
}

impl Components {
    /// Groups the nodes by their `keys`, which index a table and so must be small.
    pub fn from_keys(keys: impl IntoIterator<Item = u32>) -> Self {
        let (mut key_labels, mut sizes) = (Vec::new(), Vec::new());
        let assign_label = |key: u32| {
            key_labels.resize(key_labels.len().max(key as usize + 1), u32::MAX);
            let label = &mut key_labels[key as usize];
            if *label == u32::MAX {
                *label = sizes.len() as u32;
                sizes.push(0);
            }
            sizes[*label as usize] += 1;
            *label
        };
        Self { labels: keys.into_iter().map(assign_label).collect(), sizes }
    }

    /// Returns the connected components of the graph with `edges`.
    pub fn from_edges(node_count: usize, edges: impl IntoIterator<Item = [Rank; 2]>) -> Self {
        let mut sets = UnionFind::new(node_count);
        for [a, b] in edges {
            sets.union(a, b);
        }
        Self::from_keys((0..node_count as Rank).map(|node| sets.find(node)))
    }

    /// Returns the partition in which each of `edges` joins the sets of its two nodes.
    pub fn merge_along(&self, edges: impl IntoIterator<Item = [Rank; 2]>) -> Self {
        let edges = edges.into_iter().map(|nodes| nodes.map(|node| self.labels[node as usize]));
        let merged = Self::from_edges(self.count(), edges);
        Self::from_keys(self.labels.iter().map(|&label| merged.labels[label as usize]))
    }

    /// Returns the partition into one set.
    pub fn single(node_count: usize) -> Self {
        Self { labels: vec![0; node_count], sizes: vec![node_count as u32] }
    }

    /// Returns the partition in which two nodes share a set if they have equal labels in both `a` and
    /// `b`.
    pub fn from_pairs(a: &[u32], b: &[u32]) -> Self {
        let pairs = || a.iter().zip(b).map(|(&a, &b)| u64::from(a) << 32 | u64::from(b));
        let mut distinct_pairs: Vec<_> = pairs().collect();
        distinct_pairs.sort_unstable();
        distinct_pairs.dedup();
        Self::from_keys(pairs().map(|pair| distinct_pairs.partition_point(|&p| p < pair) as u32))
    }

    /// Returns the number of sets.
    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    #[inline]
    pub fn get_label(&self, node: Rank) -> usize {
        self.labels[node as usize] as usize
    }

    /// Returns the nodes of each set, in ascending order.
    pub fn list_members(&self) -> Vec<Vec<Rank>> {
        let mut members: Vec<Vec<Rank>> =
            self.sizes.iter().map(|&size| Vec::with_capacity(size as usize)).collect();
        (0..).zip(&self.labels).for_each(|(node, &label)| members[label as usize].push(node));
        members
    }

    /// Returns the sum of the nodes' `weights` in each set.
    pub fn sum_weights(&self, weights: &[u32]) -> Vec<usize> {
        let mut sums = vec![0; self.count()];
        for (&label, &weight) in self.labels.iter().zip(weights) {
            sums[label as usize] += weight as usize;
        }
        sums
    }
}
