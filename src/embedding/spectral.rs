//! The leading eigenvectors of the random walk on a connected component, by subspace iteration.
//!
//! The iteration starts from the hop counts to a few distant pivots (Koren, "Graph drawing by
//! subspace optimization"). On a long manifold, where it would take thousands of steps to converge,
//! these already span its coordinates. On clustered data it converges quickly from any start.

use std::array::from_fn;
use std::ops::Range;

use super::layout_graph::{LayoutGraph, UNREACHED};
use crate::runtime::parallel::{self, ROWS_PER_TASK};
use crate::runtime::{self, progress};

/// The number of eigenvectors.
pub(super) const SUBSPACE_SIZE: usize = 8;

/// The vectors are orthonormalized after each round of [`STEPS_PER_ROUND`] steps of the walk.
const ROUND_COUNT: usize = 12;
const STEPS_PER_ROUND: usize = 8;

/// The probability that a step stays at its node, which damps the negative eigenvalues.
const LAZINESS: f32 = 0.25;

/// A direction with less variance is rounding error, as the vectors start each round at variance 1.
const MIN_VARIANCE: f64 = 1e-10;

/// Jacobi's method converges quadratically, and needs about six sweeps at this size.
const MAX_JACOBI_SWEEPS: usize = 12;

/// The entries of all vectors at one node.
pub(super) type SpectralPoint = [f32; SUBSPACE_SIZE];

type Matrix = [[f64; SUBSPACE_SIZE]; SUBSPACE_SIZE];

/// Estimates the CPU cycles of [`embed_component`] on all components of a graph.
pub(super) fn estimate_spectral_cost(edge_count: f64) -> f64 {
    edge_count * 4.0 * (ROUND_COUNT * STEPS_PER_ROUND + SUBSPACE_SIZE) as f64
}

/// Returns the spectral embedding of the nodes of `component`, with the smoothest non-constant
/// vector first. Where the component has too few nodes, the last vectors are 0.
pub(super) fn embed_component(graph: &LayoutGraph, component: Range<usize>) -> Vec<SpectralPoint> {
    let degrees: Vec<f32> = component.clone().map(|node| graph.get_degree(node)).collect();
    let mut points = count_hops_to_pivots(graph, component.clone());
    orthonormalize(&mut points, &degrees);
    for _ in progress::track_items(0..ROUND_COUNT) {
        runtime::check_cancelled();
        for _ in 0..STEPS_PER_ROUND {
            points = step_random_walk(graph, component.start, &points);
        }
        orthonormalize(&mut points, &degrees);
    }
    points
}

/// Returns each node's hop counts to pivots that a farthest-first traversal selects.
fn count_hops_to_pivots(graph: &LayoutGraph, component: Range<usize>) -> Vec<SpectralPoint> {
    let mut points = vec![[0.0; SUBSPACE_SIZE]; component.len()];
    let mut min_hop_counts = vec![UNREACHED; component.len()];
    for axis in 0..SUBSPACE_SIZE {
        // The first pivot is the last node, which the breadth-first order puts on the periphery.
        let pivot = component.clone().max_by_key(|node| min_hop_counts[node - component.start]);
        let mut hop_counts = vec![UNREACHED; component.len()];
        let pivot = pivot.expect("a component has a node") as u32;
        graph.count_hops(pivot, component.start, &mut hop_counts);
        for (i, (point, hop_count)) in points.iter_mut().zip(hop_counts).enumerate() {
            point[axis] = hop_count as f32;
            min_hop_counts[i] = min_hop_counts[i].min(hop_count);
        }
    }
    points
}

/// Moves each of `points`, which start at `first_node`, toward the mean of its neighbors.
fn step_random_walk(
    graph: &LayoutGraph,
    first_node: usize,
    points: &[SpectralPoint],
) -> Vec<SpectralPoint> {
    parallel::collect(points.len(), runtime::scale_task_size(ROWS_PER_TASK / 8), |i| {
        let (mut sum, mut total_weight) = ([0.0; SUBSPACE_SIZE], 0.0);
        for &(target, rate) in graph.get_edges(first_node + i) {
            let (neighbor, weight) = (points[target as usize - first_node], rate as f32);
            sum = from_fn(|axis| sum[axis] + weight * neighbor[axis]);
            total_weight += weight;
        }
        let scale = (1.0 - LAZINESS) / total_weight;
        from_fn(|axis| LAZINESS * points[i][axis] + scale * sum[axis])
    })
}

/// Replaces `points` by their principal components at variance 1, with `degrees` as the weights.
///
/// If the points were orthonormal before some steps of the walk, these are the Ritz vectors of a
/// power of the walk, by descending Ritz value.
fn orthonormalize(points: &mut [SpectralPoint], degrees: &[f32]) {
    let total_degree: f64 = degrees.iter().copied().map(f64::from).sum();
    let iter_weighted = || points.iter().zip(degrees.iter().map(|&d| f64::from(d) / total_degree));
    let mean = iter_weighted().fold([0.0; SUBSPACE_SIZE], |mean, (point, weight)| {
        from_fn(|axis| mean[axis] + weight * f64::from(point[axis]))
    });
    let center = |point: &SpectralPoint| -> [f64; SUBSPACE_SIZE] {
        from_fn(|axis| f64::from(point[axis]) - mean[axis])
    };
    let mut covariance = Matrix::default();
    for (point, weight) in iter_weighted() {
        let centered = center(point);
        for (row, value) in covariance.iter_mut().zip(centered) {
            *row = from_fn(|axis| row[axis] + weight * value * centered[axis]);
        }
    }
    let whitening = compute_eigenpairs(covariance).map(|(variance, direction)| {
        let scale = if variance > MIN_VARIANCE { variance.sqrt().recip() } else { 0.0 };
        direction.map(|entry| entry * scale)
    });
    parallel::for_each(points.chunks_mut(ROWS_PER_TASK), |points| {
        for point in points {
            let centered = center(point);
            *point = whitening
                .map(|row| row.iter().zip(&centered).map(|(a, b)| a * b).sum::<f64>() as f32);
        }
    });
}

/// Returns the eigenvalues and eigenvectors of the symmetric `matrix`, by descending eigenvalue.
///
/// This is the cyclic Jacobi method. A linear algebra library would select its kernels by
/// instruction set, and the layout amplifies a difference in the last bit to a visible one.
fn compute_eigenpairs(mut matrix: Matrix) -> [(f64, [f64; SUBSPACE_SIZE]); SUBSPACE_SIZE] {
    let mut vectors: Matrix = from_fn(|i| from_fn(|j| f64::from(i == j)));
    let negligible = f64::EPSILON * (0..SUBSPACE_SIZE).map(|i| matrix[i][i].abs()).sum::<f64>();
    let pairs = (0..SUBSPACE_SIZE).flat_map(|q| (0..q).map(move |p| (p, q)));
    for (p, q) in std::iter::repeat_n(pairs, MAX_JACOBI_SWEEPS).flatten() {
        if matrix[p][q].abs() <= negligible {
            continue;
        }
        // The rotation by the smaller of the two angles that set the entry (p, q) to 0.
        let cotangent = (matrix[q][q] - matrix[p][p]) / (2.0 * matrix[p][q]);
        let tangent = cotangent.signum() / (cotangent.abs() + (cotangent * cotangent + 1.0).sqrt());
        let cosine = (tangent * tangent + 1.0).sqrt().recip();
        let rotate = |a: f64, b: f64| (cosine * (a - tangent * b), cosine * (b + tangent * a));
        for row in &mut matrix {
            (row[p], row[q]) = rotate(row[p], row[q]);
        }
        for j in 0..SUBSPACE_SIZE {
            (matrix[p][j], matrix[q][j]) = rotate(matrix[p][j], matrix[q][j]);
            (vectors[p][j], vectors[q][j]) = rotate(vectors[p][j], vectors[q][j]);
        }
    }
    let mut eigenpairs = from_fn(|i| (matrix[i][i], vectors[i]));
    eigenpairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    eigenpairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::WeightedGraph;

    #[test]
    fn leading_vectors_of_a_cycle_trace_a_circle() {
        for node_count in [12, 100, 5000] {
            let edges = (0..node_count).map(|node| ([node, (node + 1) % node_count], 1.0));
            let graph =
                LayoutGraph::new(WeightedGraph::from_edges(node_count as usize, edges, f32::max));
            // The exact eigenvectors are a sine and a cosine, each of variance 1.
            for [x, y, ..] in embed_component(&graph, 0..graph.len()) {
                assert!((x.hypot(y) / 2.0_f32.sqrt() - 1.0).abs() < 0.05, "{node_count}: {x} {y}");
            }
        }
    }
}
