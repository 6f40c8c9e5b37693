//! The DISCO scores of the non-noise rows, in one top-down traversal of the dendrogram for any
//! number of clusters.
//!
//! For every row in a merge's subtree, the distances to the rows outside the subtree are the same,
//! and those to the rows inside are at most the merge's height. This gives an upper bound on the
//! mean distance to each cluster: the mean if all of its rows inside were at exactly that height.
//! The bound decreases toward the leaves, and is exact at the lowest ancestor that contains a row
//! of the cluster. A row's smallest mean distance to another cluster is therefore the minimum bound
//! over its ancestors, excluding its own cluster, so only the two smallest bounds are tracked.
//!
//! The dendrogram is stored as a heavy-path decomposition. The traversal iterates along each heavy
//! path, and recurses only into light children.

use rayon::Scope;

use crate::data::NOISE;
use crate::indices::shared::two_minima::TwoMinima;
use crate::math::normalized_difference;
use crate::mst::{Dendrogram, DendrogramNode};
use crate::runtime;

/// The minimum number of rows for which a subtree becomes a parallel task.
const ROWS_PER_TASK: usize = 1 << 12;

/// Returns the score of the row at each node of `dendrogram`, or 0 for noise. `clusters` holds each
/// node's cluster index, and `sizes` each cluster's size. If `other_cluster_distances` is given, it
/// replaces each row's smallest mean distance to another cluster.
pub fn score_cluster_rows(
    dendrogram: &Dendrogram,
    clusters: &[u32],
    sizes: &[usize],
    other_cluster_distances: Option<&[f64]>,
) -> Vec<f64> {
    let input =
        TraversalInput { nodes: &dendrogram.nodes, clusters, sizes, other_cluster_distances };
    let initial_sums = (0..).zip(sizes).map(|(cluster, &size)| {
        (cluster, ClusterSums { inside_count: size as u32, outside_sum: 0.0 })
    });
    let mut scores = vec![0.0; clusters.len()];
    rayon::scope(|scope| {
        Traversal::run_from_root(
            scope,
            &input,
            0,
            initial_sums.collect(),
            TwoMinima::default(),
            &mut scores,
        )
    });
    scores
}

struct TraversalInput<'a> {
    nodes: &'a [DendrogramNode],
    clusters: &'a [u32],
    sizes: &'a [usize],
    other_cluster_distances: Option<&'a [f64]>,
}

/// The state of one cluster, relative to the current subtree.
#[derive(Clone, Copy, Default)]
struct ClusterSums {
    /// The number of its rows inside the subtree.
    inside_count: u32,
    /// The sum of the distances from any row of the subtree to the cluster's rows outside it.
    outside_sum: f64,
}

impl ClusterSums {
    /// Returns the state in the child of a merge at `height` that contains `inside_count` of the
    /// cluster's rows.
    fn descend_to_child(self, inside_count: u32, height: f64) -> Self {
        Self {
            inside_count,
            outside_sum: self.outside_sum + height * f64::from(self.inside_count - inside_count),
        }
    }
}

/// A cluster on a heavy path, with the last computed excess of its upper bound over the merge
/// height. The excess only increases toward the leaves, so a stale value is a lower bound.
#[derive(Clone, Copy)]
struct Candidate {
    excess: f64,
    cluster: u32,
}

struct Traversal<'w, 's> {
    scope: &'w Scope<'s>,
    input: &'s TraversalInput<'s>,
    /// The current state of each cluster.
    cluster_sums: Vec<ClusterSums>,
    /// A scratch row count per cluster. All entries are 0 between uses.
    counts: Vec<u32>,
    /// A stack of min-heaps by excess, one per heavy path that is being traversed.
    heaps: Vec<Candidate>,
    /// A stack of the cluster states to restore after each light child that is being traversed.
    saved: Vec<(u32, ClusterSums)>,
}

impl<'w, 's> Traversal<'w, 's> {
    fn run_from_root(
        scope: &'w Scope<'s>,
        input: &'s TraversalInput,
        root_index: usize,
        initial_sums: Vec<(u32, ClusterSums)>,
        minima: TwoMinima,
        scores: &'s mut [f64],
    ) {
        let mut cluster_sums = vec![ClusterSums::default(); input.sizes.len()];
        initial_sums.iter().for_each(|&(cluster, sums)| cluster_sums[cluster as usize] = sums);
        let heaps =
            initial_sums.iter().map(|&(cluster, _)| Candidate { excess: 0.0, cluster }).collect();
        let mut traversal = Self {
            scope,
            input,
            counts: vec![0; cluster_sums.len()],
            cluster_sums,
            heaps,
            saved: Vec::new(),
        };
        traversal.traverse_heavy_path(root_index, 0, minima, scores);
    }

    /// Scores the subtree at `root_index`, whose clusters are in the heap at `heap_start`.
    fn traverse_heavy_path(
        &mut self,
        root_index: usize,
        heap_start: usize,
        mut minima: TwoMinima,
        scores: &'s mut [f64],
    ) {
        runtime::check_cancelled();
        let (root_score, mut remaining_scores) =
            scores.split_first_mut().expect("a subtree is not empty");
        let mut node_index = root_index + 1;
        while !remaining_scores.is_empty() {
            let DendrogramNode { height, size, .. } = self.input.nodes[node_index];
            let scores = remaining_scores
                .split_off_mut(..size as usize)
                .expect("a child's rows are within its parent's");
            let cluster = self.input.clusters[node_index];
            if size > 1 {
                self.update_minima(heap_start, 0, height, &mut minima);
                self.traverse_light_child(node_index, height, minima, scores);
            } else if cluster != NOISE {
                self.update_minima(heap_start, 0, height, &mut minima);
                let sums = self.cluster_sums[cluster as usize];
                scores[0] = self.score_row(node_index, sums.descend_to_child(1, height), minima);
                self.cluster_sums[cluster as usize] =
                    sums.descend_to_child(sums.inside_count - 1, height);
            }
            node_index += size as usize;
        }
        if let Some(&sums) = self.cluster_sums.get(self.input.clusters[root_index] as usize) {
            *root_score = self.score_row(root_index, sums, minima);
        }
    }

    /// Scores the subtree at `root_index`, which has more than one row, and leaves `cluster_sums`
    /// in the state for the next merge of the parent's heavy path.
    fn traverse_light_child(
        &mut self,
        root_index: usize,
        height: f64,
        minima: TwoMinima,
        scores: &'s mut [f64],
    ) {
        let heap_start = self.heaps.len();
        let saved_start = self.saved.len();
        for chunk in self.input.clusters[root_index..][..scores.len()].chunk_by(|a, b| a == b) {
            if let Some(count) = self.counts.get_mut(chunk[0] as usize) {
                if *count == 0 {
                    self.heaps.push(Candidate { excess: 0.0, cluster: chunk[0] });
                }
                *count += chunk.len() as u32;
            }
        }
        for &Candidate { cluster, .. } in &self.heaps[heap_start..] {
            let sums = &mut self.cluster_sums[cluster as usize];
            let count = std::mem::take(&mut self.counts[cluster as usize]);
            self.saved.push((cluster, sums.descend_to_child(sums.inside_count - count, height)));
            *sums = sums.descend_to_child(count, height);
        }

        // A new task initializes the state of every cluster, so it needs at least as many rows as
        // there are clusters.
        if scores.len() >= runtime::scale_task_size(ROWS_PER_TASK).max(self.cluster_sums.len()) {
            let initial_sums = self.saved[saved_start..]
                .iter()
                .map(|&(cluster, _)| (cluster, self.cluster_sums[cluster as usize]));
            let (initial_sums, input) = (initial_sums.collect(), self.input);
            self.scope.spawn(move |scope| {
                Traversal::run_from_root(scope, input, root_index, initial_sums, minima, scores)
            });
        } else if self.heaps.len() > heap_start {
            self.traverse_heavy_path(root_index, heap_start, minima, scores);
        }
        self.heaps.truncate(heap_start);
        self.saved
            .drain(saved_start..)
            .for_each(|(cluster, sums)| self.cluster_sums[cluster as usize] = sums);
    }

    /// Pushes to `minima` every upper bound at `height` that could be among the two smallest, from
    /// the subheap at index `i` of the heap at `heap_start`. Then restores the heap order by
    /// sifting down.
    fn update_minima(
        &mut self,
        heap_start: usize,
        mut i: usize,
        height: f64,
        minima: &mut TwoMinima,
    ) {
        let Some(candidate) = self
            .heaps
            .get_mut(heap_start + i)
            .filter(|entry| height + entry.excess < minima.second)
        else {
            return;
        };
        let sums = self.cluster_sums[candidate.cluster as usize];
        let size = self.input.sizes[candidate.cluster as usize] as f64;
        candidate.excess = match sums.inside_count {
            0 => f64::INFINITY,
            inside_count => {
                ((sums.outside_sum - height * (size - f64::from(inside_count))) / size).max(0.0)
            }
        };
        minima.push_value(candidate.cluster, height + candidate.excess);
        if heap_start + 2 * i + 1 >= self.heaps.len() {
            return;
        }
        self.update_minima(heap_start, 2 * i + 1, height, minima);
        self.update_minima(heap_start, 2 * i + 2, height, minima);

        let entries = &mut self.heaps[heap_start..];
        while let Some(left) = entries.get(2 * i + 1) {
            let is_right_smaller =
                entries.get(2 * i + 2).is_some_and(|right| right.excess < left.excess);
            let child_index = 2 * i + 1 + usize::from(is_right_smaller);
            if entries[i].excess <= entries[child_index].excess {
                break;
            }
            entries.swap(i, child_index);
            i = child_index;
        }
    }

    /// Returns the score of the row at `node_index`. `own_sums` is the state of its cluster in the
    /// subtree that contains only this row.
    fn score_row(&self, node_index: usize, own_sums: ClusterSums, minima: TwoMinima) -> f64 {
        let cluster = self.input.clusters[node_index];
        let other_cluster_distance = match self.input.other_cluster_distances {
            Some(distances) => distances[node_index],
            None => minima.get_min_excluding(cluster),
        };
        match self.input.sizes[cluster as usize] - 1 {
            0 => 0.0,
            other_row_count => normalized_difference(
                other_cluster_distance,
                own_sums.outside_sum / other_row_count as f64,
            ),
        }
    }
}
