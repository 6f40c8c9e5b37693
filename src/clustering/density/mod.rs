//! Clusters that are separated by significant valleys of density.
//!
//! Three tests find valleys between clusters of any size and density. A *gap* is deeper than
//! sampling error explains ([`depth`]), and can be measured in any dimension. The other two need an
//! intrinsic dimension of about 3 or less: a valley that is narrow but long ([`boundary`]), and one
//! that is shallow but wide ([`width`]).

mod boundary;
mod curve;
mod depth;
mod graph;
mod noise;
#[cfg(test)]
mod tests;
mod width;

pub(super) use self::depth::is_isolated;
use self::depth::{DepthTest, test_depths};
pub(super) use self::graph::DensityGraph;
use self::graph::Saddle;
pub(super) use self::noise::{Sparsity, classify_sparsity};
use super::components::Components;
use super::parameters::{DepthThreshold, PARAMETERS};
use crate::data::Rank;
use crate::graph::ShortestPaths;

/// A component with more candidate valleys is mostly uniform, so only its deep ones are tested.
const MAX_CANDIDATE_COUNT: usize = 100;

/// The minimum size of a cluster.
#[derive(Clone, Copy)]
pub(super) struct MinSize {
    pub point_count: usize,
    pub row_count: usize,
}

impl MinSize {
    /// Returns a lower bound on the rows of a cluster.
    pub fn count_rows(self) -> usize {
        self.point_count.max(self.row_count)
    }
}

#[derive(Clone, Copy)]
struct ClusterEdge {
    pub endpoints: [Rank; 2],
    /// Whether the edge crosses a significant valley.
    pub is_cut: bool,
    /// The [strength](depth::Valley::strength) of that valley.
    pub strength: f32,
}

/// A spanning tree of all nodes. Removing any of its edges gives a clustering.
pub(super) struct ClusterTree {
    edges: Vec<ClusterEdge>,
    /// The minimum spanning tree under the fine density estimate, in ascending order.
    pub saddles: Vec<Saddle>,
    /// The components between the significant valleys.
    pub clusters: Components,
    /// The components between all gaps, including those with too few rows to be clusters.
    pub gap_components: Components,
}

impl ClusterTree {
    /// Cuts the tree at its gaps, whose threshold is multiplied by `depth_factor`.
    pub fn from_gaps(graph: &DensityGraph, min_size: MinSize, depth_factor: f32) -> Self {
        let (node_count, density) = (graph.len(), graph.estimate_fine_density());
        let root = Components::single(node_count);
        let tree = graph.build_forest(&density, &root.labels);
        let mut threshold = PARAMETERS.gap;
        threshold.planar *= depth_factor;
        let test = DepthTest { threshold, min_point_count: min_size.point_count, min_row_count: 0 };
        let curve_threshold = DepthThreshold {
            planar: threshold.planar + threshold.linear,
            linear: 0.0,
            ..threshold
        };
        let tests = [
            DepthTest { min_row_count: min_size.row_count, ..test },
            test,
            DepthTest { threshold: curve_threshold, ..test },
        ];
        let mut valleys = test_depths(graph, &density, &tree, &root, tests);

        // A thin strip looks planar to the neighbor lists, but random gaps cut it like a curve.
        let uncut = tree.iter().zip(&valleys).filter(|(_, valley)| !valley.passes[1]);
        let sides = Components::from_edges(node_count, uncut.map(|(saddle, _)| saddle.endpoints));
        // The first test is stricter than the second, so only these valleys can be cut.
        let gaps = Vec::from_iter((0..tree.len()).filter(|&i| valleys[i].passes[1]));
        let mut paths = ShortestPaths::new(node_count);
        for &i in &gaps {
            let is_on_curve = |&node: &Rank| curve::is_on_curve(graph, &sides, &mut paths, node);
            if !valleys[i].passes[2] && tree[i].endpoints.iter().all(is_on_curve) {
                valleys[i].passes = [false; 3];
            }
        }
        let [clusters, gap_components] = [0, 1].map(|test| {
            let uncut = gaps.iter().filter(|&&i| !valleys[i].passes[test]);
            sides.merge_along(uncut.map(|&i| tree[i].endpoints))
        });
        let edges = tree.iter().zip(&valleys).map(|(saddle, valley)| ClusterEdge {
            endpoints: saddle.endpoints,
            is_cut: valley.passes[0],
            strength: valley.strength,
        });
        Self { edges: edges.collect(), saddles: tree, clusters, gap_components }
    }

    /// Also cuts the clusters at their narrow valleys and their shallow ones.
    pub fn cut_faint_valleys(&mut self, graph: &DensityGraph, min_size: MinSize) {
        let uncut_edges = self.edges.extract_if(.., |edge| !edge.is_cut);
        let forest: Vec<_> = uncut_edges.map(|edge| edge.endpoints).collect();
        let density = graph.estimate_smooth_density();
        let min_point_count = min_size.count_rows();
        let (regions, boundary_edges) = boundary::split_at_boundaries(
            graph,
            &density,
            &forest,
            &self.clusters,
            min_point_count,
        );
        self.edges.extend(boundary_edges);

        let forest = graph.build_forest(&density, &regions.labels);
        let tests =
            [PARAMETERS.candidate_valley, PARAMETERS.certain_valley].map(|threshold| DepthTest {
                threshold,
                min_point_count: min_size.point_count,
                min_row_count: min_size.row_count,
            });
        let valleys = test_depths(graph, &density, &forest, &regions, tests);
        let get_region = |i: usize| regions.get_label(forest[i].endpoints[0]);
        let mut candidate_counts = vec![0; regions.count()];
        for i in (0..forest.len()).filter(|&i| valleys[i].passes[0]) {
            candidate_counts[get_region(i)] += 1;
        }
        let (candidates, others): (Vec<usize>, Vec<usize>) = (0..forest.len()).partition(|&i| {
            valleys[i].passes[usize::from(candidate_counts[get_region(i)] > MAX_CANDIDATE_COUNT)]
        });
        let basins =
            Components::from_edges(graph.len(), others.iter().map(|&i| forest[i].endpoints));
        let saddles: Vec<Saddle> = candidates.iter().map(|&i| forest[i]).collect();
        let scores = width::test_widths(graph, basins.clone(), &saddles);

        // Uniform density has many candidates, of which a few pass by chance. Overlapping clusters
        // have few, and most of them pass. The evidence is therefore pooled over each region.
        let mut evidence = vec![0.0; regions.count()];
        for (&i, score) in candidates.iter().zip(&scores) {
            evidence[get_region(i)] += match valleys[i].passes[1] {
                true => f32::INFINITY,
                false => score.unwrap_or(-PARAMETERS.width_penalty),
            };
        }
        let candidate_cuts = candidates.iter().zip(&scores).map(|(&i, score)| {
            (i, score.is_some() && evidence[get_region(i)] >= PARAMETERS.width_evidence)
        });
        let uncut = candidate_cuts.clone().filter(|&(_, is_cut)| !is_cut);
        self.clusters = basins.merge_along(uncut.map(|(i, _)| forest[i].endpoints));
        let cuts = candidate_cuts.chain(others.iter().map(|&i| (i, false)));
        self.edges.extend(cuts.map(|(i, is_cut)| ClusterEdge {
            endpoints: forest[i].endpoints,
            is_cut,
            strength: valleys[i].strength,
        }));
    }

    /// Returns the `cluster_count` components that remain without the strongest edges, taking the
    /// significant ones first. There must be at least as many nodes.
    pub fn cut_to_count(&self, cluster_count: usize) -> Components {
        let mut edges = self.edges.clone();
        if cluster_count <= edges.len() {
            edges.select_nth_unstable_by(cluster_count - 1, |a, b| {
                (b.is_cut.cmp(&a.is_cut).then(b.strength.total_cmp(&a.strength)))
                    .then(a.endpoints.cmp(&b.endpoints))
            });
        }
        let uncut_edges = edges[cluster_count - 1..].iter().map(|edge| edge.endpoints);
        Components::from_edges(edges.len() + 1, uncut_edges)
    }
}
