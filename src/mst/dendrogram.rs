//! The single-linkage dendrogram: the merges along a spanning tree's edges, by ascending weight.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::edge::Edge;
use super::union_find::UnionFind;
use crate::distance::FittedMetric;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, sort};

/// A single-linkage dendrogram in heavy-path form, so that no traversal recurses deeper than log n.
///
/// There is one node per point. Each merge makes the root of the smaller cluster a child of the
/// root of the larger cluster, as in union by size. The nodes are stored in preorder, with the most
/// recently merged child first. Every subtree is therefore a contiguous range, and stepping from
/// one sibling to the next descends a heavy path of the binary dendrogram.
pub(crate) struct Dendrogram {
    /// The nodes in preorder. Node 0 is the root, whose subtree holds all points.
    pub nodes: Vec<DendrogramNode>,
}

/// A point, and the merge that attached its subtree to its parent.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DendrogramNode {
    /// The scaled distance of the merge, which is the longest edge on the spanning tree path
    /// between the two clusters. It is infinite for the root.
    pub height: f64,
    /// The number of points in the subtree.
    pub size: u32,
    /// The index of the parent node.
    pub parent: u32,
    /// The node's own point, numbered like the endpoints of the spanning tree.
    pub point_index: u32,
}

/// The merge that attached a point's subtree to the point `parent`.
#[derive(Clone, Copy)]
struct Merge {
    edge_index: u32,
    parent: u32,
    size: u32,
    /// The size of the parent's subtree after this merge.
    parent_size: u32,
}

impl Dendrogram {
    /// Builds the dendrogram of the spanning tree `edges`. `fitted_metric` converts their weights
    /// to heights.
    pub fn new(mut edges: Vec<Edge>, fitted_metric: &FittedMetric) -> Self {
        // A total order makes the shape at equal heights deterministic, and so every sum over it.
        let pack_endpoints =
            |edge: &Edge| u128::from(edge.endpoints[0]) << 32 | u128::from(edge.endpoints[1]);
        sort::by_key(&mut edges, |edge| {
            u128::from(edge.weight.to_bits()) << 64 | pack_endpoints(edge)
        });
        let point_count = edges.len() + 1;
        let mut union_find = UnionFind::new(point_count);
        let root_merge =
            Merge { edge_index: 0, parent: 0, size: point_count as u32, parent_size: 0 };
        let mut merges = parallel::collect(point_count, ROWS_PER_TASK, |_| root_merge);
        let mut edge_indices = 0..;
        for batch in edges.chunks(UnionFind::PREFETCH_BATCH_SIZE) {
            runtime::check_cancelled();
            union_find.prefetch(batch.iter().flat_map(|edge| edge.endpoints), |root| root);
            for (&Edge { endpoints: [a, b], .. }, edge_index) in batch.iter().zip(&mut edge_indices)
            {
                let (parent, child, size) =
                    union_find.union(a, b).expect("a spanning tree has no cycle");
                let parent_size = union_find.get_set_size(parent);
                merges[child as usize] = Merge { edge_index, parent, size, parent_size };
            }
        }

        // A node follows its parent and the subtrees that were merged into that parent later.
        let root = union_find.find(0) as usize;
        let point_indices = parallel::collect(point_count, ROWS_PER_TASK, |_| AtomicU32::new(0));
        let node_indices = parallel::collect(point_count, ROWS_PER_TASK, |point_index| {
            let (mut ancestor, mut node_index) = (point_index, 0);
            while ancestor != root {
                let Merge { parent, parent_size, .. } = merges[ancestor];
                ancestor = parent as usize;
                node_index += 1 + merges[ancestor].size - parent_size;
            }
            point_indices[node_index as usize].store(point_index as u32, Relaxed);
            node_index
        });
        let nodes = parallel::collect(point_count, ROWS_PER_TASK, |node_index| {
            let point_index = point_indices[node_index].load(Relaxed);
            let Merge { edge_index, parent, size, .. } = merges[point_index as usize];
            if node_index == 0 {
                return DendrogramNode { height: f64::INFINITY, size, parent: 0, point_index };
            }
            let height = fitted_metric.to_scaled_distance(edges[edge_index as usize].weight);
            DendrogramNode { height, size, parent: node_indices[parent as usize], point_index }
        });
        Self { nodes }
    }

    /// Returns, for each node's point, the minimum of `evaluate_merge(height, aggregate)` over all
    /// merges whose resulting cluster contains that point.
    ///
    /// `values` has one entry per node, and `aggregate` is their reduction by `combine_values` over
    /// that cluster. The minimum is computed with `select_min`, starting from `identity`.
    pub fn min_over_ancestors<T: Copy>(
        &self,
        (mut values, combine_values): (Vec<T>, impl Fn(T, T) -> T),
        evaluate_merge: impl Fn(f64, T) -> T,
        (identity, select_min): (T, impl Fn(T, T) -> T),
    ) -> Vec<T> {
        // Bottom-up, a node's value becomes the aggregate of its subtree, and then of its merge.
        for (node_index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let parent_index = node.parent as usize;
            let aggregate = combine_values(values[node_index], values[parent_index]);
            values[node_index] = aggregate;
            values[parent_index] = aggregate;
        }
        // Top-down, each aggregate is read once, and then overwritten with the running minimum.
        values[0] = identity;
        for (node_index, node) in self.nodes.iter().enumerate().skip(1) {
            let parent_index = node.parent as usize;
            let minimum =
                select_min(values[parent_index], evaluate_merge(node.height, values[node_index]));
            values[node_index] = minimum;
            values[parent_index] = minimum;
        }
        values
    }

    /// Yields the height of each merge, and the number of pairs of points that it connects.
    pub fn iter_merged_pair_counts(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.nodes.iter().enumerate().skip(1).map(|(node_index, node)| {
            // The other cluster is the parent and its earlier children, which follow this subtree.
            let parent_end = node.parent + self.nodes[node.parent as usize].size;
            let other_size = 1 + parent_end - (node_index as u32 + node.size);
            (node.height, f64::from(other_size) * f64::from(node.size))
        })
    }
}
