//! The width test, for a shallow valley between two overlapping clusters.
//!
//! The statistic is the mean geodesic distance from a region's points to the other region, divided
//! by its standard deviation. If the boundary crosses uniform density, as in a ring or a bar, the
//! distances are uniform and the ratio is √3. Between two modes it is higher.

use super::graph::{DensityGraph, Saddle};
use crate::clustering::components::Components;
use crate::clustering::parameters::PARAMETERS;
use crate::data::Rank;
use crate::graph::{ShortestPaths, WeightedGraph};

/// The fewest points from which the ratio is estimated.
const MIN_REGION_SIZE: usize = 10;
/// The larger region is searched for at most this many times the size of the smaller.
const MAX_SIZE_RATIO: usize = 20;

/// Returns, for each of the `saddles` between `regions`, the standard errors by which its valley is
/// wider than the threshold, or `None` if it is not. Regions merge across the saddles that fail,
/// in order, until all others pass.
pub(super) fn test_widths(
    graph: &DensityGraph,
    regions: Components,
    saddles: &[Saddle],
) -> Vec<Option<f32>> {
    if saddles.is_empty() {
        return Vec::new();
    }
    let mut members = regions.list_members();
    let reverse_edges = graph.build_reverse_edges();
    let mut region_graph = RegionGraph { graph, reverse_edges, labels: regions.labels };
    let mut paths = ShortestPaths::new(graph.len());
    let mut scores = vec![Some(0.0); saddles.len()];
    // The total size of each saddle's two regions when it was last tested.
    let mut tested_sizes = vec![0; saddles.len()];
    let mut has_merged = true;
    while std::mem::take(&mut has_merged) {
        for ((saddle, score), tested_size) in saddles.iter().zip(&mut scores).zip(&mut tested_sizes)
        {
            let mut sides =
                saddle.endpoints.map(|node| region_graph.labels[node as usize] as usize);
            sides.sort_by_key(|&side| members[side].len());
            let [small, large] = sides;
            let size = members[small].len() + members[large].len();
            if score.is_none() || std::mem::replace(tested_size, size) == size {
                continue;
            }
            *score = region_graph.score_valley(&mut paths, &members[small], large as u32);
            if score.is_none() {
                let moved = std::mem::take(&mut members[small]);
                moved.iter().for_each(|&node| region_graph.labels[node as usize] = large as u32);
                members[large].extend(moved);
                has_merged = true;
            }
        }
    }
    scores
}

/// The symmetrized k-NN graph, with each node's region.
struct RegionGraph<'g> {
    graph: &'g DensityGraph,
    reverse_edges: WeightedGraph,
    labels: Vec<u32>,
}

impl RegionGraph<'_> {
    /// Yields the target and length of each edge from `node` into `region`.
    fn iter_edges(&self, node: Rank, region: u32) -> impl Iterator<Item = (Rank, f64)> {
        let edges = self.graph.knn.get_edges(node as usize).iter();
        (edges.map(|edge| (edge.target, edge.length)))
            .chain(self.reverse_edges.get_edges(node as usize).iter().copied())
            .filter(move |&(target, _)| self.labels[target as usize] == region)
            .map(|(target, length)| (target, length.into()))
    }

    fn score_valley(
        &self,
        paths: &mut ShortestPaths,
        small_members: &[Rank],
        large_region: u32,
    ) -> Option<f32> {
        let size = small_members.len();
        if size < MIN_REGION_SIZE {
            return None;
        }
        let (mut inward, mut outward) = (Vec::new(), Vec::new());
        for &node in small_members {
            for (target, length) in self.iter_edges(node, large_region) {
                inward.push((node, length));
                outward.push((target, length));
            }
        }
        let mut measure_side = |sources, max_count| {
            Some(self.compute_margin(paths, sources, max_count))
                .filter(|&margin| margin > -PARAMETERS.width_slack)
        };
        let margin = measure_side(inward, size)? + measure_side(outward, MAX_SIZE_RATIO * size)?;
        (margin > 0.0).then(|| margin * (size as f32).sqrt())
    }

    /// Returns the excess of the ratio over its threshold, among the `max_count` nodes of a region
    /// that are nearest to its `sources`.
    fn compute_margin(
        &self,
        paths: &mut ShortestPaths,
        sources: Vec<(Rank, f64)>,
        max_count: usize,
    ) -> f32 {
        let p = &PARAMETERS;
        let iter_edges = |node: Rank| self.iter_edges(node, self.labels[node as usize]);
        let (mut count, mut sum, mut square_sum) = (0.0, 0.0, 0.0);
        for (node, distance) in paths.search(sources, iter_edges).take(max_count) {
            // Even without a valley, the boundary lies midway between two neighbors.
            let nearest_length = self.graph.knn.get_edges(node as usize)[0].length;
            let distance = distance - f64::from(nearest_length) / 2.0;
            count += 1.0;
            sum += distance;
            square_sum += distance * distance;
        }
        let ratio = (sum / (square_sum * count - sum * sum).max(0.0).sqrt()) as f32;
        let trial_count = self.graph.len() as f32 / count as f32;
        let errors = p.width_errors + p.width_errors_per_trial * trial_count.ln();
        ratio - p.width_ratio - errors / (count as f32).sqrt()
    }
}
