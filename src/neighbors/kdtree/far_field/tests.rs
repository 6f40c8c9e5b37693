//! Comparisons of the far-field sums with sums over all pairs.

use std::sync::Arc;

use fastrand::Rng;
use fearless_simd::Simd;

use super::*;
use crate::data::{Column, Features, Values};
use crate::distance::{Metric, Points};
use crate::kernels::PowerLaw;
use crate::runtime::Engine;

/// The term of DBCV for a negative power, and that of the silhouette for 1.
struct PowerTerm(i32);

impl PairTerm for PowerTerm {
    fn norm(&self) -> &Norm {
        &Norm::SquaredL2
    }

    fn is_spherical(&self) -> bool {
        false
    }

    fn to_power_law(&self) -> Option<PowerLaw> {
        Some(PowerLaw { power: self.0, unit: 1.0 })
    }

    fn evaluate_bases<S: Simd>(&self, simd: S, bases: F64x32<S>) -> F64x32<S> {
        F64x32::load(simd, &LaneArray(bases.store().map(|square| self.compute_term(square))))
    }
}

impl PowerTerm {
    fn compute_term(&self, square: f64) -> f64 {
        if square == 0.0 { 0.0 } else { square.sqrt().powi(self.0) }
    }

    fn sum_terms(&self, points: &[Vec<f64>], target: &[f64]) -> f64 {
        let compute_square = |point| Norm::SquaredL2.measure_row_to_rows(target, [point])[0];
        points.iter().map(|point| self.compute_term(compute_square(point))).sum()
    }
}

/// Returns clusters of very different widths far from the origin. Some seeds round the values,
/// which gives duplicates.
fn build_tree(seed: u64, axis_count: usize) -> KdTree<'static> {
    let mut rng = Rng::with_seed(seed);
    let row_count = rng.usize(1_200..1_600);
    let resolution = [1e12, 40.0, 3.0][seed as usize % 3];
    let values = Vec::from_fn(row_count * axis_count, |i| {
        let (center, width) = [(0.0, 1.0), (3.0, 1e-3), (-40.0, 9.0)][i / axis_count % 3];
        1e4 + ((center + width * (rng.f64() + rng.f64())) * resolution).round() / resolution
    });
    let columns = [Column { name: "", width: axis_count, values: Values::F64(&values) }];
    let rows = Vec::from_iter(0..row_count as u32);
    let features = Features::new(&columns, row_count, &rows).unwrap();
    let metric = Arc::new(FittedMetric::new(&features, Metric::Euclidean, true, &rows).unwrap());
    KdTree::new(&metric, Points::from_fn(rows, axis_count, |i, axis| values[i * axis_count + axis]))
}

#[test]
fn sums_are_within_their_tolerance_of_the_direct_ones() {
    let check_sums = |seed: u64, axis_count: usize, power: i32| {
        let (tree, term) = (build_tree(seed, axis_count), PowerTerm(power));
        let points = Vec::from_fn(tree.len(), |i| tree.points.get_point(i));
        let expected = Vec::from_iter(points.iter().map(|point| term.sum_terms(&points, point)));
        for tolerance in [Tolerance::Exact, Tolerance::Approximate] {
            let far_field = FarField::new(&term, &tree, tolerance).unwrap();
            let (block_sums, costs): (Vec<_>, Vec<_>) = (0..tree.points.block_count())
                .map(|i| far_field.sum_to_block(&tree.points.get_block(i)))
                .map(|(sums, cost)| (sums.0, cost))
                .unzip();
            // Otherwise too little is expanded for the comparison to test anything. In three
            // dimensions, an exact sum needs far more points.
            let mean_cost = costs.iter().sum::<usize>() / costs.len();
            let is_checked = axis_count < 3 || tolerance == Tolerance::Approximate;
            assert!(!is_checked || mean_cost < tree.len() * 9 / 10, "{seed} {axis_count} {power}");
            for sums in [&far_field.sum_within(), block_sums.as_flattened()] {
                for (actual, expected) in sums.iter().zip(&expected) {
                    let error = (actual / expected - 1.0).abs();
                    assert!(error < tolerance.get_bound(), "{seed} {axis_count} {power}: {error}");
                }
            }
        }
    };
    let run_checks = || {
        for (seed, axis_count) in (0..3).flat_map(|seed| (1..=3).map(move |count| (seed, count))) {
            for power in [1, 2, -(axis_count as i32), -2 * axis_count as i32] {
                check_sums(seed, axis_count, power);
            }
        }
        Ok(())
    };
    Engine { small_tasks: true, ..Engine::default() }.run(run_checks).unwrap();
}

/// Collinear points attain the bound for a negative power, up to its geometric tail.
#[test]
fn truncation_bound_holds_for_collinear_points() {
    for power in [1, -1, -4, -6] {
        let series = TaylorSeries::new(PowerLaw { power, unit: 1.0 }, 2);
        for (ratio, max_error) in [(0.05, 1e-3), (0.1, 1e-8), (0.2, 1e-6), (0.3, 1e-2)] {
            let (order, bound) = series.select_order(ratio, max_error).unwrap();
            let (mut term, mut partial_sum) = (1.0, 1.0);
            for n in 1..=order as i32 {
                term *= -ratio * f64::from(power - n + 1) / f64::from(n);
                partial_sum += term;
            }
            let error = ((1.0 - ratio).powi(power) - partial_sum).abs();
            assert!(error <= bound + 1e-14 && bound <= max_error, "{power} {ratio}");
            assert!(power > 0 || error > bound / 2.0, "{power} {ratio}");
        }
    }
}
