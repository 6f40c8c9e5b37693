//! Near-duplicate detection on the single-linkage dendrogram.
//!
//! A candidate is a subtree whose total edge length is a small fraction r of the local spacing.
//! Among independent points in d dimensions, m such edges have a probability of order r^(m d).
//! Candidates are accepted by ascending p-value, as in the Benjamini–Hochberg procedure, while they
//! far outnumber those expected by chance and their labels agree as those of copies would.

use super::NEIGHBOR_COUNT;
use crate::context::{ScoringContext, get_label_counts};
use crate::data::{PointIndex, Rank};
use crate::distance::Metric;
use crate::error::Result;
use crate::mst::{Edge, UnionFind};
use crate::neighbors::NodeAttribute;
use crate::runtime::sort;

/// The height of a candidate's parent must exceed its own height by this factor.
const MIN_PARENT_HEIGHT_RATIO: f64 = 2.0;

/// The local spacing is the height of the first ancestor with this many times as many points.
const GROWTH_FACTOR: u32 = 4;

/// The largest ratio of a candidate's total edge length to the local spacing.
const MAX_LENGTH_RATIO: f64 = 0.25;

/// The false discovery rate approaches this limit as the number of discoveries grows, and is half
/// of it at [`HALF_RATE_DISCOVERY_COUNT`]. A few close points therefore need much stronger evidence
/// than a table with many.
const MAX_FALSE_DISCOVERY_RATE: f64 = 0.25;
const HALF_RATE_DISCOVERY_COUNT: f64 = 100.0;

/// The typical Gower distance between two rows of one class, per numeric feature.
const NUMERIC_SPACING_PER_FEATURE: f64 = 0.1;

const NO_PARENT: u32 = u32::MAX;

/// A merge of the dendrogram. Its index is that of its edge in the sorted edge list.
#[derive(Clone, Copy)]
struct Node {
    height: f64,
    /// The sum of the heights in its subtree.
    total_length: f64,
    point_count: u32,
    /// The number of edges in its subtree whose endpoints have different labels.
    conflict_count: u32,
    /// Whether the endpoints of its own edge have different labels.
    is_conflict: bool,
    parent: u32,
}

/// Returns the indices of the unique points in each group of near-duplicates.
pub fn find_groups(
    context: &ScoringContext,
    ranks: &NodeAttribute<Rank>,
) -> Result<Vec<Vec<PointIndex>>> {
    let point_count = context.point_set.get_unique_points()?.len();
    if point_count < 2 * GROWTH_FACTOR as usize {
        return Ok(Vec::new());
    }
    let (mut dimension, mut max_spacing) = (estimate_dimension(context)?, f64::INFINITY);
    // Rows that share a rare category are far closer to each other than to any other row, without
    // being copies. Only their numeric features are evidence.
    let features = &context.data.features.flattened;
    let numeric_count = features.iter().filter(|feature| !feature.is_categorical()).count();
    if context.fitted_metric.kind == Metric::Gower && (1..features.len()).contains(&numeric_count) {
        dimension = dimension.min(numeric_count as f64);
        max_spacing = NUMERIC_SPACING_PER_FEATURE * numeric_count as f64;
    }
    let mut edges = context.point_set.get_mst()?.edges.clone();
    sort::by_key(&mut edges, |edge| {
        let [a, b] = edge.endpoints.map(|point_index| ranks.get(point_index as usize));
        (edge.weight.to_bits(), a.min(b), a.max(b))
    });
    let nodes = build_dendrogram(context, &edges)?;
    let mut is_accepted = vec![false; nodes.len()];
    for node_index in select_nodes(&nodes, dimension, max_spacing) {
        is_accepted[node_index] = true;
    }

    // The edges under an accepted node belong to its group.
    let mut roots = vec![NO_PARENT; nodes.len()];
    let mut members = Vec::new();
    for (node_index, node) in nodes.iter().enumerate().rev() {
        roots[node_index] = match roots.get(node.parent as usize) {
            Some(&root) if root != NO_PARENT => root,
            _ if is_accepted[node_index] => node_index as u32,
            _ => continue,
        };
        members.extend(
            edges[node_index].endpoints.map(|point_index| (roots[node_index], point_index)),
        );
    }
    members.sort_unstable();
    members.dedup();
    let groups = members.chunk_by(|a, b| a.0 == b.0);
    Ok(groups.map(|group| group.iter().map(|member| member.1).collect()).collect())
}

fn build_dendrogram(context: &ScoringContext, sorted_edges: &[Edge]) -> Result<Vec<Node>> {
    let label_counts = get_label_counts(context)?;
    let point_count = sorted_edges.len() + 1;
    let get_labels = |point_index: PointIndex| {
        label_counts.get_counts(point_index as usize).iter().map(|count| count.class)
    };
    let mut sets = UnionFind::new(point_count);
    let mut top_nodes = vec![NO_PARENT; point_count];
    let mut nodes: Vec<Node> = Vec::with_capacity(sorted_edges.len());
    for (node_index, &Edge { weight, endpoints: [a, b] }) in (0..).zip(sorted_edges) {
        let height = context.fitted_metric.to_linear_distance(weight);
        let is_conflict = !get_labels(a).eq(get_labels(b));
        let conflict_count = is_conflict.into();
        let mut node = Node {
            height,
            total_length: height,
            point_count: 2,
            conflict_count,
            is_conflict,
            parent: NO_PARENT,
        };
        let (root, other_root, _) = sets.union(a, b).expect("a tree has no cycle");
        let mut children = [root, other_root].map(|root| top_nodes[root as usize]);
        children.sort_unstable();
        for child_index in children {
            if let Some(child) = nodes.get_mut(child_index as usize) {
                child.parent = node_index;
                node.total_length += child.total_length;
                node.point_count += child.point_count - 1;
                node.conflict_count += child.conflict_count;
            }
        }
        top_nodes[root as usize] = node_index;
        nodes.push(node);
    }
    Ok(nodes)
}

/// Returns the indices of the `nodes` that are groups of near-duplicates, for the intrinsic
/// `dimension` and a local spacing of at most `max_spacing`.
fn select_nodes(nodes: &[Node], dimension: f64, max_spacing: f64) -> Vec<usize> {
    let get_parent = |node: &Node| nodes.get(node.parent as usize);
    let compute_p_value = |node: &Node| {
        get_parent(node).filter(|parent| parent.height > MIN_PARENT_HEIGHT_RATIO * node.height)?;
        let mut ancestors = std::iter::successors(get_parent(node), |node| get_parent(node));
        let ancestor =
            ancestors.find(|other| other.point_count / GROWTH_FACTOR >= node.point_count)?;
        let ratio = node.total_length / ancestor.height.min(max_spacing);
        // About `GROWTH_FACTOR` points lie within the spacing, and any could be the nearest.
        let edge_probability = f64::from(GROWTH_FACTOR) * ratio.powf(dimension);
        (ratio <= MAX_LENGTH_RATIO).then(|| edge_probability.powi(node.point_count as i32 - 1))
    };
    let mut p_values: Vec<Option<f64>> = nodes.iter().map(compute_p_value).collect();
    keep_most_stable(nodes, &mut p_values);
    let mut candidates: Vec<(f64, usize)> = p_values
        .into_iter()
        .zip(0..)
        .filter_map(|(p_value, node_index)| Some((p_value?, node_index)))
        .collect();
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));

    let (mut accepted_count, mut discovery_count) = (0, 0.0);
    let (mut inner_conflicts, mut outer_conflicts) = (0.0, 0.0);
    for (candidate_count, &(p_value, node_index)) in (1..).zip(&candidates) {
        let node = &nodes[node_index];
        discovery_count += f64::from(node.point_count);
        inner_conflicts += f64::from(node.conflict_count) / f64::from(node.point_count - 1);
        outer_conflicts += f64::from(nodes[node.parent as usize].is_conflict);
        let false_discovery_rate = MAX_FALSE_DISCOVERY_RATE * discovery_count
            / (discovery_count + HALF_RATE_DISCOVERY_COUNT);
        if p_value * nodes.len() as f64 <= false_discovery_rate * discovery_count
            && 2.0 * inner_conflicts <= outer_conflicts
        {
            accepted_count = candidate_count;
        }
    }
    candidates[..accepted_count].iter().map(|candidate| candidate.1).collect()
}

/// Retains the most stable of nested `candidates`, as HDBSCAN's excess-of-mass selection does. Two
/// records that are close by chance therefore remain separate groups.
fn keep_most_stable(nodes: &[Node], candidates: &mut [Option<f64>]) {
    let mut inner_stabilities = vec![0.0; nodes.len()];
    for (node_index, node) in nodes.iter().enumerate().filter(|(_, node)| node.parent != NO_PARENT)
    {
        let mut stability = inner_stabilities[node_index];
        let compute_stability = || {
            f64::from(node.point_count) * (nodes[node.parent as usize].height / node.height).ln()
        };
        match candidates[node_index].map(|_| compute_stability()) {
            Some(own_stability) if own_stability > stability => stability = own_stability,
            _ => candidates[node_index] = None,
        }
        inner_stabilities[node.parent as usize] += stability;
    }
    let mut is_covered = vec![false; nodes.len()];
    for (node_index, node) in nodes.iter().enumerate().rev() {
        if is_covered.get(node.parent as usize) == Some(&true) {
            (is_covered[node_index], candidates[node_index]) = (true, None);
        }
        is_covered[node_index] |= candidates[node_index].is_some();
    }
}

/// Estimates the intrinsic dimension from the median growth of the k-th neighbor distance as k
/// doubles. The boundary of a group inflates the growth across it, so the smaller of two doublings
/// is used.
fn estimate_dimension(context: &ScoringContext) -> Result<f64> {
    let mut growth_ratios = context.point_set.map_neighbors(NEIGHBOR_COUNT, |_, neighbors| {
        let neighbor_count = neighbors.len().min(NEIGHBOR_COUNT);
        let [near, middle, far] = [4, 2, 1].map(|divisor| {
            context.fitted_metric.to_linear_distance(neighbors[neighbor_count / divisor - 1].weight)
        });
        // 0 / 0 is NaN, which `min` replaces.
        [middle / near, far / middle].map(|ratio| ratio.min(f64::MAX))
    })?;
    let median_index = growth_ratios.len() / 2;
    let [inner_ratio, outer_ratio] = [0, 1].map(|i| {
        growth_ratios.select_nth_unstable_by_key(median_index, |ratio| ratio[i].to_bits()).1[i]
    });
    Ok(inner_ratio.min(outer_ratio).log2().recip().max(1.0))
}
