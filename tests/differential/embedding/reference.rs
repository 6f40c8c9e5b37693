//! UMAP as its paper describes it: a dense weight matrix, and sequential stochastic gradient
//! descent with exact powers.

use fastrand::Rng;

use crate::reference::frame::{Matrix, compute_squared_distance};
use crate::reference::neighbors::find_nearest;

const EPOCH_COUNT: usize = 200;
const NEGATIVE_SAMPLE_RATE: usize = 5;

/// The similarity 1 / (1 + a·d^(2b)) that SciPy's `curve_fit` gives for `min_dist`.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    pub min_dist: f64,
    a: f64,
    b: f64,
}

pub const CURVES: [Curve; 3] = [
    Curve { min_dist: 0.0, a: 1.932_808, b: 0.790_495 },
    Curve { min_dist: 0.1, a: 1.576_943, b: 0.895_061 },
    Curve { min_dist: 1.0, a: 0.114_976, b: 1.929_237 },
];

impl Curve {
    /// Returns (1 - similarity) / similarity.
    fn compute_odds(self, squared_distance: f64) -> f64 {
        self.a * squared_distance.powf(self.b)
    }
}

/// Returns the fuzzy graph on `rows`, which are distinct, as a matrix that is indexed like `rows`.
pub fn compute_fuzzy_weights(
    distances: &Matrix,
    rows: &[usize],
    ranks: &[usize],
    n_neighbors: usize,
) -> Matrix {
    let directed_weights = Vec::from_iter(rows.iter().map(|&i| {
        let other_rows = rows.iter().copied().filter(|&j| j != i).collect();
        let nearest = find_nearest(&distances[i], other_rows, ranks, n_neighbors - 1);
        let compute_weight = |j: usize, bandwidth: f64| {
            ((distances[i][nearest[0]] - distances[i][j]) / bandwidth).exp()
        };
        let target_sum = (nearest.len() as f64 + 1.0).log2();
        let mean_distance =
            nearest.iter().map(|&j| distances[i][j]).sum::<f64>() / nearest.len() as f64;
        let (mut low, mut high) = (1e-3 * mean_distance, 1e3 * mean_distance);
        for _ in 0..50 {
            let middle = low.midpoint(high);
            let sum: f64 = nearest.iter().map(|&j| compute_weight(j, middle)).sum();
            if sum < target_sum { low = middle } else { high = middle }
        }
        let get_weight = |j| if nearest.contains(j) { compute_weight(*j, low) } else { 0.0 };
        Vec::from_iter(rows.iter().map(get_weight))
    }));
    let compute_union = |a: f64, b: f64| a + b - a * b;
    Vec::from_fn(rows.len(), |i| {
        Vec::from_fn(rows.len(), |j| compute_union(directed_weights[i][j], directed_weights[j][i]))
    })
}

/// Returns a layout of the graph of `weights`, optimized from a random one.
pub fn optimize_layout(weights: &Matrix, curve: Curve, axis_count: usize) -> Matrix {
    let (mut rng, point_count) = (Rng::with_seed(0), weights.len());
    let mut points = Vec::from_fn(point_count, |_| Vec::from_fn(axis_count, |_| 10.0 * rng.f64()));
    let pairs = (0..point_count).flat_map(|i| (0..point_count).map(move |j| (i, j)));
    let edges = Vec::from_iter(pairs.filter(|&(i, j)| weights[i][j] > 0.0));
    for epoch_index in 0..EPOCH_COUNT {
        let learning_rate = 1.0 - epoch_index as f64 / EPOCH_COUNT as f64;
        for &(i, neighbor) in &edges {
            if rng.f64() >= weights[i][neighbor] {
                continue;
            }
            for sample_index in 0..=NEGATIVE_SAMPLE_RATE {
                let is_edge = sample_index == 0;
                let j =
                    if is_edge { neighbor } else { (i + rng.usize(1..point_count)) % point_count };
                let squared_distance = compute_squared_distance(&points[i], &points[j]).max(1e-12);
                let odds = curve.compute_odds(squared_distance);
                let numerator = if is_edge {
                    -odds / squared_distance
                } else {
                    1.0 / (1e-3 + squared_distance)
                };
                let factor = 2.0 * curve.b * numerator / (1.0 + odds);
                let [point, other] = points.get_disjoint_mut([i, j]).expect("i and j differ");
                for (value, other_value) in point.iter_mut().zip(other) {
                    let step = learning_rate * (factor * (*value - *other_value)).clamp(-4.0, 4.0);
                    *value += step;
                    *other_value -= if is_edge { step } else { 0.0 };
                }
            }
        }
    }
    points
}

/// Returns the expected cross-entropy of `points` per sampled edge, which is the function that
/// negative sampling minimizes (Damrich and Hamprecht, "On UMAP's true loss function").
pub fn compute_loss(weights: &Matrix, curve: Curve, points: &Matrix) -> f64 {
    let (mut loss, mut total_weight) = (0.0, 0.0);
    for (i, row_weights) in weights.iter().enumerate() {
        let degree: f64 = row_weights.iter().sum();
        // A repulsion moves one of its two points, and an attraction moves both.
        let repulsion = 0.5 * degree * NEGATIVE_SAMPLE_RATE as f64 / (points.len() - 1) as f64;
        for j in (0..points.len()).filter(|&j| j != i) {
            let odds = curve.compute_odds(compute_squared_distance(&points[i], &points[j]) + 1e-3);
            loss += row_weights[j] * odds.ln_1p() + repulsion * odds.recip().ln_1p();
        }
        total_weight += degree;
    }
    loss / total_weight
}
