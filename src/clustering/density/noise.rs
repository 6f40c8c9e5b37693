//! Noise detection, from the histogram of the log radii.
//!
//! In the tail of a cluster, however heavy, the histogram decreases. A uniform background adds a
//! second mode to it, and outliers lie beyond an empty stretch. Both start at the same radius for
//! all clusters, except for those that are about as sparse themselves.

use std::f32::consts::E;

use super::graph::DensityGraph;
use crate::clustering::components::Components;
use crate::clustering::parameters::PARAMETERS;
use crate::data::Rank;
use crate::math::find_median;

/// The width of a window of the histogram, as a log ratio of densities in up to two dimensions.
const WINDOW_WIDTH: f32 = 0.5;
const BINS_PER_WINDOW: usize = 8;
/// Noise starts at least this many bins above the median of its cluster.
const MIN_NOISE_OFFSET: usize = 12;
/// Outliers lie beyond this many empty windows.
const EMPTY_WINDOW_COUNT: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::clustering) enum Sparsity {
    Inlier,
    Background,
    Outlier,
}

#[derive(Clone, Copy)]
struct NodeBins {
    own: usize,
    /// The first bin at which the node's cluster is counted.
    first_counted: usize,
}

/// The numbers of nodes that are counted at a bin.
#[derive(Clone, Copy, Default)]
struct BinCounts {
    /// The nodes in higher bins.
    beyond: i32,
    /// The nodes in the window that ends at the bin.
    within: i32,
}

pub(in crate::clustering) fn classify_sparsity(
    graph: &DensityGraph,
    clusters: &Components,
) -> Vec<Sparsity> {
    let bin_width = WINDOW_WIDTH * graph.mean_inverse_dimension.max(0.5) / BINS_PER_WINDOW as f32;
    let bins =
        graph.knn.map_nodes(|node| (graph.compute_weighted_log_radius(node) / bin_width) as u32);
    let find_median_bin = |nodes: Vec<Rank>| {
        find_median(&mut Vec::from_iter(nodes.into_iter().map(|node| bins[node as usize])))
    };
    let medians: Vec<u32> =
        clusters.list_members().into_iter().filter_map(find_median_bin).collect();
    let nodes = bins.iter().zip(&clusters.labels).map(|(&bin, &cluster)| NodeBins {
        own: bin as usize,
        first_counted: medians[cluster as usize] as usize + MIN_NOISE_OFFSET,
    });

    let bin_count = bins.iter().max().map_or(0, |&bin| bin as usize) + BINS_PER_WINDOW + 1;
    let counts = count_nodes(nodes.clone(), bin_count);
    let prior_errors = if clusters.count() > 1 { PARAMETERS.background_prior_errors } else { 0.0 };
    let background_start = find_largest_excess(&counts)
        .filter(|&start| has_second_mode(nodes.clone(), start, bin_count, prior_errors));
    let outlier_start = find_empty_stretch(&counts);
    let classify_node = |node: NodeBins| {
        let is_beyond = |start| node.first_counted <= start && node.own + BINS_PER_WINDOW > start;
        if outlier_start.is_some_and(is_beyond) {
            Sparsity::Outlier
        } else if background_start.is_some_and(is_beyond) {
            Sparsity::Background
        } else {
            Sparsity::Inlier
        }
    };
    nodes.map(classify_node).collect()
}

fn count_nodes(nodes: impl Iterator<Item = NodeBins>, bin_count: usize) -> Vec<BinCounts> {
    let mut differences = vec![[0; 2]; bin_count];
    for NodeBins { own, first_counted } in nodes {
        let ranges = [first_counted..own, first_counted.max(own)..own + BINS_PER_WINDOW];
        for (i, range) in ranges.into_iter().enumerate().filter(|(_, range)| !range.is_empty()) {
            differences[range.start][i] += 1;
            differences[range.end][i] -= 1;
        }
    }
    let accumulate = |sum: &mut BinCounts, [beyond, within]: [i32; 2]| {
        *sum = BinCounts { beyond: sum.beyond + beyond, within: sum.within + within };
        Some(*sum)
    };
    differences.into_iter().scan(BinCounts::default(), accumulate).collect()
}

/// Returns the bin with the most nodes beyond it that a Gaussian tail does not explain.
fn find_largest_excess(counts: &[BinCounts]) -> Option<usize> {
    let p = &PARAMETERS;
    let (mut max_excess, mut start) = (0.0, None);
    for (bin, counts) in counts.iter().enumerate() {
        let (beyond, expected) = (counts.beyond as f32, p.background_excess * counts.within as f32);
        let error = (beyond + p.background_excess * expected).sqrt();
        let excess = beyond - expected - p.background_errors * error;
        if excess > max_excess {
            (max_excess, start) = (excess, Some(bin));
        }
    }
    start
}

/// Returns whether the nodes beyond the bin `start` form a narrow mode, as uniform density does. A
/// heavy tail has an excess too, but keeps decreasing. `prior_errors` reduces both margins.
fn has_second_mode(
    nodes: impl Iterator<Item = NodeBins>,
    start: usize,
    bin_count: usize,
    prior_errors: f32,
) -> bool {
    let mut sizes = vec![0; bin_count];
    nodes.filter(|node| node.first_counted <= start).for_each(|node| sizes[node.own] += 1);
    let (last_window, beyond) = sizes[start + 1 - BINS_PER_WINDOW..].split_at(BINS_PER_WINDOW);
    let sum_bins = |bins: &[u32]| bins.iter().sum::<u32>() as f32;
    let trough = sum_bins(last_window);
    let peak = beyond.windows(BINS_PER_WINDOW).map(sum_bins).fold(0.0, f32::max);

    // In a Gaussian tail, 1/e of the upper half would be over two windows above the median.
    let upper_count = sum_bins(beyond) / 2.0;
    let mut cumulative_counts = beyond.iter().scan(0.0, |total, &size| {
        *total += size as f32;
        Some(*total)
    });
    let median = cumulative_counts.position(|total| total > upper_count).unwrap_or(0);
    let far_count = sum_bins(beyond.get(median + 2 * BINS_PER_WINDOW + 1..).unwrap_or(&[]));
    let expected_count = upper_count / E;
    let error = (expected_count * (1.0 - 1.0 / E)).sqrt();

    peak - trough > (PARAMETERS.background_errors - prior_errors) * (peak + trough).sqrt()
        && expected_count - far_count > (PARAMETERS.background_width_errors - prior_errors) * error
}

/// Returns the first bin that ends [`EMPTY_WINDOW_COUNT`] empty windows and has nodes beyond it.
fn find_empty_stretch(counts: &[BinCounts]) -> Option<usize> {
    let span = (EMPTY_WINDOW_COUNT - 1) * BINS_PER_WINDOW;
    let is_empty = |bins: &[BinCounts]| bins.iter().all(|bin| bin.within == 0 && bin.beyond > 0);
    counts.windows(span + 1).position(is_empty).map(|first_bin| first_bin + span)
}
