//! A sweep over DBSCAN's `eps`, at radii that are selected from the density hierarchy.

use std::cmp::Reverse;

use super::agreement::{ContingencyTable, NoiseAs};
use super::dbscan::ClusteringGraph;
use super::selection::{SelectionOptions, SelectionScore, Selector};
use crate::context::Dataset;
use crate::error::Result;
use crate::indices::Index;
use crate::mst::UnionFind;
use crate::runtime::sort;

/// The number of cuts is `MAX_LABELED_ROWS` divided by the row count, clamped to
/// `MIN_CUTS..=MAX_CUTS`. This bounds the total cost of labeling.
const MAX_LABELED_ROWS: usize = 1 << 23;
const MIN_CUTS: usize = 16;
const MAX_CUTS: usize = 64;

/// The DBSCAN clustering at one radius.
#[derive(Debug, Clone, PartialEq)]
pub struct Cut {
    /// The radius for which [`Dataset::cluster`] returns this clustering.
    pub eps: f64,
    /// The model selection score.
    pub score: SelectionScore,
    /// The adjusted Rand index against the ground truth, with noise as singletons, or `None` if no
    /// row has a ground-truth label.
    pub ari: Option<f64>,
    /// Whether model selection chooses this cut.
    pub is_chosen: bool,
}

/// Returns cuts of the hierarchy by ascending radius, each scored by `indices` and compared with
/// `truth`.
pub(crate) fn sweep_eps(
    data: &Dataset,
    options: &SelectionOptions,
    indices: &[Index],
    truth: Option<&[u32]>,
) -> Result<Vec<Cut>> {
    options.run_selector(data, |selector| {
        let Selector { graph, context, .. } = selector;
        let radii = select_radii(selector);
        let build_labeling = |i: usize| {
            let reduced_bound = context.fitted_metric.to_reduced_bound(radii[i].next_up());
            graph.label_rows(&graph.run_dbscan(reduced_bound))
        };
        let compute_ari = |labels: &[u32]| {
            let table =
                truth.map(|truth| ContingencyTable::new(truth, labels, NoiseAs::Singletons));
            Ok(table.transpose()?.flatten().map(|table| table.compute_ari()))
        };
        let (selection, aris) =
            selector.select_labeling(radii.len(), build_labeling, indices, compute_ari)?;
        let build_cut = |(i, (score, ari))| Cut {
            eps: radii[i],
            score,
            ari,
            is_chosen: selection.chosen == Some(i),
        };
        Ok(selection.scores.into_iter().zip(aris).enumerate().map(build_cut).collect())
    })
}

/// One distinct height of the hierarchy. All merges at that height count as one multiway merge.
struct DendrogramLevel {
    reduced_height: f64,
    /// The number of clusters from this height up to the next.
    cluster_count: usize,
    /// The largest number of rows that a merge at this height adds to its largest child.
    max_size_gain: usize,
}

/// Returns the radii of the sweep, in ascending order. Half of them lie just below the largest
/// merges, where the merging clusters are at their largest. The others are quantiles of the core
/// distances, at which the fraction of non-core points decreases cubically.
fn select_radii(Selector { graph, context, cluster_counts, .. }: &Selector) -> Vec<f64> {
    let (levels, core_distances) = compute_levels(graph);
    let cuts_per_kind = (MAX_LABELED_ROWS / context.point_set.len()).clamp(MIN_CUTS, MAX_CUTS) / 2;
    let last_index = levels.len() - 1;

    let mut cuts: Vec<usize> =
        (0..last_index).filter(|&i| levels[i + 1].max_size_gain > 0).collect();
    let median_core_distance = core_distances[core_distances.len() / 2];
    let get_sort_key = |&i: &usize| {
        let is_usable = cluster_counts.contains(&levels[i].cluster_count)
            && levels[i + 1].reduced_height > median_core_distance;
        (Reverse(is_usable), Reverse(levels[i + 1].max_size_gain), i)
    };
    sort::by_key(&mut cuts, get_sort_key);
    cuts.truncate(cuts_per_kind);
    cuts.extend((1..cuts_per_kind).map(|step| {
        let non_core_fraction = (1.0 - step as f64 / cuts_per_kind as f64).powi(3);
        let core_distance = core_distances
            [core_distances.len() - 1 - (non_core_fraction * core_distances.len() as f64) as usize];
        levels.partition_point(|level| level.reduced_height < core_distance)
    }));
    cuts.push(last_index);

    // At the midpoint of two heights, rounding of eps cannot change the core points' clusters.
    let get_distance =
        |i: usize| context.fitted_metric.to_distance(levels[i.min(last_index)].reduced_height);
    let mut radii: Vec<f64> =
        cuts.iter().map(|&i| get_distance(i).midpoint(get_distance(i + 1))).collect();
    radii.sort_unstable_by(f64::total_cmp);
    radii.dedup_by(|higher, lower| *higher <= *lower * (1.0 + 1e-9));
    radii
}

/// Returns the levels at which a point becomes a core point or two clusters merge, and the core
/// distances of the unique points, both in ascending order.
fn compute_levels(graph: &ClusteringGraph) -> (Vec<DendrogramLevel>, Vec<f64>) {
    let mut core_distances = graph.mst.core_distances.clone();
    let mut edges = graph.mst.edges.clone();
    sort::by_key(&mut core_distances, |core_distance| core_distance.to_bits());
    sort::by_key(&mut edges, |edge| edge.weight.to_bits());
    // For each union-find root: its row count, the height of its last merge, and the size of its
    // largest child at that height.
    let mut components: Vec<(usize, f64, usize)> =
        Vec::from_fn(core_distances.len(), |point_index| {
            (graph.unique_points.multiplicity(point_index), -1.0, 0)
        });
    let mut sets = UnionFind::new(core_distances.len());
    let mut levels = Vec::new();
    let (mut core_count, mut merge_count) = (0, 0);
    let find_next_height = |core_count: usize, merge_count: usize| {
        let merge_height = edges.get(merge_count).map(|edge| edge.weight);
        core_distances.get(core_count).copied().into_iter().chain(merge_height).reduce(f64::min)
    };
    while let Some(reduced_height) = find_next_height(core_count, merge_count) {
        core_count += core_distances[core_count..]
            .iter()
            .take_while(|&&core_distance| core_distance == reduced_height)
            .count();
        let mut max_size_gain = 0;
        for edge in edges[merge_count..].iter().take_while(|edge| edge.weight == reduced_height) {
            let (root, other_root, _) =
                sets.union(edge.endpoints[0], edge.endpoints[1]).expect("a tree has no cycle");
            let [a, b] = [root, other_root].map(|root| components[root as usize]);
            let get_child_size = |(row_count, height, max_child_size)| {
                if height == reduced_height { max_child_size } else { row_count }
            };
            let row_count = a.0 + b.0;
            let max_child_size = usize::max(get_child_size(a), get_child_size(b));
            components[root as usize] = (row_count, reduced_height, max_child_size);
            max_size_gain = max_size_gain.max(row_count - max_child_size);
            merge_count += 1;
        }
        levels.push(DendrogramLevel {
            reduced_height,
            cluster_count: core_count - merge_count,
            max_size_gain,
        });
    }
    (levels, core_distances)
}
