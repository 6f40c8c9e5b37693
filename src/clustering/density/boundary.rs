//! The boundary test, for a gap that is too narrow to be significant at any one saddle, but is long.
//!
//! One stray edge bridges a narrow gap, so a boundary is measured by the mean over all of its edges.
//! The endpoints of an edge across a gap share few neighbors, and have a low density. Regions are
//! agglomerated by average linkage until every remaining boundary is significant.

use std::ops::AddAssign;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;

use super::ClusterEdge;
use super::graph::{DensityEstimate, DensityGraph};
use crate::clustering::components::Components;
use crate::clustering::parameters::PARAMETERS;
use crate::data::Rank;
use crate::graph::RankedKnn;
use crate::mst::UnionFind;
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, sort, vectorized};

/// The number of neighbors that are compared, whatever `min_pts` is.
const NEIGHBOR_COUNT: usize = 12;
/// The fewest points on each side of a significant boundary.
const MIN_REGION_SIZE: usize = 20;
/// More edges add no evidence, because a large uniform sample has weak boundaries of any length.
const MAX_EVIDENCE_EDGES: u64 = 400;
/// Each round merges across one in this many of the regions' weakest boundaries.
const MERGE_BATCH_DIVISOR: usize = 6;
/// The cap on the intrinsic dimension, whose estimate is infinite if all distances are equal.
const MAX_DIMENSION: f32 = 50.0;
/// Log radii are summed as integer multiples of this, so that the order of a sum has no effect.
const LOG_RADIUS_UNIT: f32 = 1.0 / 65536.0;

/// Sums over a set of directed edges.
#[derive(Clone, Copy, Default)]
struct EdgeSums {
    count: u64,
    /// The neighbors of the target that are not neighbors of the source.
    unshared_neighbors: u64,
    log_radii: u64,
}

impl AddAssign for EdgeSums {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.unshared_neighbors += other.unshared_neighbors;
        self.log_radii += other.log_radii;
    }
}

impl EdgeSums {
    fn compute_unshared_fraction(&self) -> f32 {
        self.unshared_neighbors as f32 / (self.count.max(1) * (NEIGHBOR_COUNT as u64 + 1)) as f32
    }

    fn compute_mean_log_radius(&self) -> f32 {
        (self.log_radii / self.count.max(1)) as f32 * LOG_RADIUS_UNIT
    }

    /// Returns the bits of an upper confidence bound on the linkage distance. It is positive, so it
    /// orders like its bits, and it is infinite without edges.
    fn compute_linkage_key(&self, dimension: f32) -> u32 {
        let sparsity = PARAMETERS.boundary_sparsity * dimension * self.compute_mean_log_radius();
        let margin = PARAMETERS.boundary_errors / (self.count as f32).sqrt();
        (self.compute_unshared_fraction() + sparsity + margin).to_bits()
    }

    /// Returns the size of the region whose outgoing edges these are.
    fn count_sources(&self) -> f32 {
        (self.count / NEIGHBOR_COUNT as u64) as f32
    }
}

#[derive(Clone, Copy)]
struct Boundary {
    /// A node of each of the two regions.
    endpoints: [Rank; 2],
    sums: EdgeSums,
}

struct Regions {
    sets: UnionFind,
    /// At each root, the sums over the outgoing edges of the region's nodes.
    sums: Vec<EdgeSums>,
}

impl Regions {
    fn merge_pair(&mut self, [a, b]: [Rank; 2]) {
        if let Some((root, other_root, _)) = self.sets.union(a, b) {
            let other_sums = self.sums[other_root as usize];
            self.sums[root as usize] += other_sums;
        }
    }
}

/// Splits `components`, which `forest` spans, at their significant boundaries. Returns regions of
/// at least `min_size` points, and the edges that join them into `components` again.
pub(super) fn split_at_boundaries(
    graph: &DensityGraph,
    density: &DensityEstimate,
    forest: &[[Rank; 2]],
    components: &Components,
    min_size: usize,
) -> (Components, Vec<ClusterEdge>) {
    let min_size = min_size.max(MIN_REGION_SIZE);
    if graph.len() / 2 < min_size {
        return (components.clone(), Vec::new());
    }
    let dimension = graph.mean_inverse_dimension.recip().min(MAX_DIMENSION);
    let (mut regions, mut boundaries) = seed_regions(graph, density, &components.labels, dimension);
    // The forest keeps a component connected where the neighbor lists do not.
    boundaries
        .extend(forest.iter().map(|&endpoints| Boundary { endpoints, sums: EdgeSums::default() }));

    let p = &PARAMETERS;
    let is_significant = |&Boundary { endpoints, sums }: &Boundary, regions: &Regions| {
        endpoints.iter().all(|&root| {
            let inside = regions.sums[root as usize];
            inside.count_sources() >= min_size as f32 && {
                let trial_count =
                    components.sizes[components.get_label(root)] as f32 / inside.count_sources();
                let log_density_ratio =
                    dimension * (sums.compute_mean_log_radius() - inside.compute_mean_log_radius());
                let depth = sums.compute_unshared_fraction()
                    - inside.compute_unshared_fraction().max(p.boundary_planar_fraction)
                    + p.boundary_depth_sparsity * log_density_ratio.min(p.boundary_max_log_ratio);
                let margin = p.boundary_errors / (sums.count.min(MAX_EVIDENCE_EDGES) as f32).sqrt();
                depth > p.boundary_depth + p.boundary_depth_per_trial * trial_count.ln() + margin
            }
        })
    };
    let mut min_keys = vec![u64::MAX; graph.len()];
    loop {
        runtime::check_cancelled();
        combine_boundaries(&mut boundaries, |node| regions.sets.find(node));
        // A key is the linkage distance in its high bits, and the boundary's index in its low bits.
        let mut keys = parallel::collect(boundaries.len(), ROWS_PER_TASK, |i| {
            let key = u64::from(boundaries[i].sums.compute_linkage_key(dimension)) << 32 | i as u64;
            if is_significant(&boundaries[i], &regions) { u64::MAX } else { key }
        });
        let get_endpoints = |key: u64| boundaries[key as u32 as usize].endpoints;
        let get_roots = |key: u64| get_endpoints(key).map(|root| root as usize);
        keys.retain(|&key| key != u64::MAX);
        for &key in &keys {
            get_roots(key).into_iter().for_each(|root| min_keys[root] = min_keys[root].min(key));
        }
        keys.retain(|&key| get_roots(key).iter().any(|&root| min_keys[root] == key));
        if keys.is_empty() {
            break;
        }
        keys.iter().flat_map(|&key| get_roots(key)).for_each(|root| min_keys[root] = u64::MAX);
        sort::by_key(&mut keys, |&key| key);
        for &key in &keys[..keys.len().div_ceil(MERGE_BATCH_DIVISOR)] {
            regions.merge_pair(get_endpoints(key));
        }
    }

    let to_edge = |&Boundary { endpoints, sums }: &Boundary| {
        let [a, b] = endpoints.map(|root| regions.sums[root as usize]).map(|inside| {
            (sums.compute_mean_log_radius() - inside.compute_mean_log_radius())
                * inside.count_sources().sqrt()
        });
        ClusterEdge { endpoints, is_cut: true, strength: a.min(b) }
    };
    let mut edges: Vec<ClusterEdge> = boundaries.iter().map(to_edge).collect();
    let split = Components::from_keys((0..graph.len() as Rank).map(|node| regions.sets.find(node)));
    edges.sort_by(|a, b| a.strength.total_cmp(&b.strength));
    edges.retain(|edge| regions.sets.union(edge.endpoints[0], edge.endpoints[1]).is_some());
    (split, edges)
}

/// Merges each node along its shortest edge, and returns those regions and their boundaries. Most
/// edges are then inside a region or share a boundary, so they are never all stored.
fn seed_regions(
    graph: &DensityGraph,
    density: &DensityEstimate,
    component_labels: &[u32],
    dimension: f32,
) -> (Regions, Vec<Boundary>) {
    let unshared_counts = count_unshared_neighbors(&graph.knn);
    let iter_edges = |node: Rank| {
        graph.knn.get_edges(node as usize).iter().copied().zip(unshared_counts[node as usize])
    };
    let to_sums = |node: Rank, edge, unshared_count: u8| EdgeSums {
        count: 1,
        unshared_neighbors: unshared_count.into(),
        log_radii: ((graph.compute_reachability(density, node, edge) / LOG_RADIUS_UNIT) as u32)
            .into(),
    };
    let is_internal =
        |a: Rank, b: Rank| component_labels[a as usize] == component_labels[b as usize];
    let summaries = graph.knn.map_nodes(|node| {
        let node = node as Rank;
        let (mut total, mut shortest) = (EdgeSums::default(), (u32::MAX, node));
        for (edge, unshared_count) in iter_edges(node) {
            let sums = to_sums(node, edge, unshared_count);
            total += sums;
            if is_internal(node, edge.target) {
                shortest = shortest.min((sums.compute_linkage_key(dimension), edge.target));
            }
        }
        (total, shortest.1)
    });
    let (sums, targets): (_, Vec<Rank>) = summaries.into_iter().unzip();
    let mut regions = Regions { sets: UnionFind::new(graph.len()), sums };
    (0..).zip(targets).for_each(|(node, target)| regions.merge_pair([node, target]));

    let roots = Vec::from_fn(graph.len(), |node| regions.sets.find(node as Rank));
    let boundaries = graph.flat_map_chunks(|nodes| {
        let mut boundaries: Vec<Boundary> = Vec::new();
        for node in nodes {
            let node_start = boundaries.len();
            for (edge, unshared_count) in iter_edges(node) {
                let endpoints = [node, edge.target].map(|node| roots[node as usize]);
                if endpoints[0] != endpoints[1] && is_internal(node, edge.target) {
                    // A node's edges reach few regions, so combining them first shortens the sort.
                    let sums = to_sums(node, edge, unshared_count);
                    match boundaries[node_start..].iter_mut().find(|it| it.endpoints == endpoints) {
                        Some(boundary) => boundary.sums += sums,
                        None => boundaries.push(Boundary { endpoints, sums }),
                    }
                }
            }
        }
        combine_boundaries(&mut boundaries, |root| root);
        boundaries.shrink_to_fit();
        boundaries
    });
    (regions, boundaries)
}

/// Returns, for each edge, the number of its target's neighbors that are not its source's.
fn count_unshared_neighbors(knn: &RankedKnn) -> Vec<[u8; NEIGHBOR_COUNT]> {
    // The lists are padded to a whole vector with a rank that no node has.
    let lists: Vec<[Rank; 16]> = knn.map_nodes(|node| {
        let edges = &knn.get_edges(node)[..NEIGHBOR_COUNT];
        std::array::from_fn(|i| edges.get(i).map_or(Rank::MAX, |edge| edge.target))
    });
    knn.map_nodes(|node| {
        let (neighbors, mut counts) = (&lists[node][..NEIGHBOR_COUNT], [0; NEIGHBOR_COUNT]);
        vectorized!(simd => for (&target, count) in neighbors.iter().zip(&mut counts) {
            let others = u32x16::from_slice(simd, &lists[target as usize]);
            let mut is_shared = others.simd_eq(node as Rank);
            for &neighbor in neighbors {
                is_shared |= others.simd_eq(neighbor);
            }
            *count = NEIGHBOR_COUNT as u8 - is_shared.to_bitmask().count_ones() as u8;
        });
        counts
    })
}

/// Leaves one boundary for each pair of adjacent regions, with their roots as its endpoints.
fn combine_boundaries(boundaries: &mut Vec<Boundary>, mut find_root: impl FnMut(Rank) -> Rank) {
    boundaries.retain_mut(|boundary| {
        let [a, b] = boundary.endpoints.map(&mut find_root);
        boundary.endpoints = [a.min(b), a.max(b)];
        a != b
    });
    sort::by_key(boundaries, |&Boundary { endpoints: [a, b], .. }| {
        u64::from(a) << 32 | u64::from(b)
    });
    boundaries.dedup_by(|next, kept| {
        let is_same = next.endpoints == kept.endpoints;
        if is_same {
            kept.sums += next.sums;
        }
        is_same
    });
}
