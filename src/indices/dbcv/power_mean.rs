//! DBCV's all-points core distance: the power mean of each row's distances to all other rows,
//! without overflow or underflow for exponents in the thousands.

use fearless_simd::Simd;

use crate::data::{LANES, LaneArray};
use crate::distance::{FittedMetric, Norm, Points};
use crate::kernels::{F64x32, PairTerm, PowerLaw, Rounding, chords_to_arcs, map_distance_rows};
use crate::neighbors::{KdTree, Tolerance, sum_within_tree};
use crate::runtime::{self, parallel, vectorized};

/// The value to which smaller terms are clamped, because subnormal arithmetic is slow.
const MIN_TERM: f64 = 1e-300;

/// The smallest sum to which the terms clamped to [`MIN_TERM`] contribute less than the rounding
/// error.
const MIN_SUM: f64 = 1e-270;

/// Returns (Σ dᵖ / (n − 1))^(1/p) for each point of `tree` as a reduced distance, where p is
/// `power` and d ranges over the point's nonzero distances. It is 0 for a point with none.
///
/// Distances are divided by a unit distance before they are raised to the power. With one unit for
/// all rows, each pair is evaluated once. Rows whose sums then overflow or underflow are
/// recomputed, each with its own unit.
pub(crate) fn compute_power_means(tree: &KdTree, power: i32, tolerance: Tolerance) -> Vec<f64> {
    let KdTree { fitted_metric, points, .. } = tree;
    let kernel = PowerKernel::new(fitted_metric, power);
    let sum_in_own_units =
        |block| vectorized!(simd => kernel.sum_block_in_own_units(simd, points, block));
    let compute_mean = |unit: f64, sum: f64| {
        let mean = if sum == 0.0 {
            0.0
        } else {
            unit * (sum / (points.len() - 1) as f64).powf(kernel.exponent.recip())
        };
        if fitted_metric.is_spherical() { fitted_metric.to_reduced_distance(mean) } else { mean }
    };
    if points.source.is_some() {
        return map_distance_rows(&fitted_metric.norm, points, |_, distances| {
            let (unit, sum) = kernel.sum_in_own_unit(distances, points);
            compute_mean(unit, sum)
        });
    }

    let sample_block = points.block_count() / 2;
    let (sample_units, sample_sums) = sum_in_own_units(sample_block);
    let shared_unit =
        (points.block_count() > 2).then(|| kernel.select_shared_unit(sample_units)).flatten();
    let sums = shared_unit.map(|unit| {
        (unit, sum_within_tree(&SharedUnitTerm { kernel: &kernel, unit }, tree, tolerance))
    });

    let mut means = vec![0.0; points.len()];
    parallel::for_each(means.chunks_mut(LANES).enumerate(), |(block, means)| {
        let is_in_range = |sum: &f64| (MIN_SUM..f64::INFINITY).contains(sum);
        if let Some((unit, sums)) = &sums
            && let sums = &sums[block * LANES..][..means.len()]
            && sums.iter().all(is_in_range)
        {
            return means
                .iter_mut()
                .zip(sums)
                .for_each(|(mean, &sum)| *mean = compute_mean(*unit, sum));
        }
        let (units, sums) = if block == sample_block {
            (sample_units, sample_sums)
        } else {
            sum_in_own_units(block)
        };
        (0..).zip(means).for_each(|(lane, mean)| *mean = compute_mean(units[lane], sums[lane]));
    });
    means
}

/// The evaluation of the terms dᵖ from ratios of reduced distances.
struct PowerKernel<'a> {
    norm: &'a Norm,
    /// Whether the bases are arc lengths instead of reduced distances.
    is_spherical: bool,
    /// The exponent for a reduced distance: p / 2 if the metric is its square root, and otherwise
    /// p.
    exponent: f64,
    /// Whether `exponent` is half of an odd integer, so that a square root precedes the integer
    /// power.
    needs_root: bool,
    integer_exponent: u32,
    min_ratio: f64,
}

impl<'a> PowerKernel<'a> {
    fn new(fitted_metric: &'a FittedMetric, power: i32) -> Self {
        let exponent = f64::from(power) / if fitted_metric.is_square_root() { 2.0 } else { 1.0 };
        let needs_root = exponent.fract() != 0.0;
        let integer_exponent =
            if needs_root { power.unsigned_abs() } else { exponent.abs() as u32 };
        let min_ratio = MIN_TERM.powf(exponent.abs().recip());
        Self {
            norm: &fitted_metric.norm,
            is_spherical: fitted_metric.is_spherical(),
            exponent,
            needs_root,
            integer_exponent,
            min_ratio,
        }
    }

    #[inline(always)]
    fn compute_bases<S: Simd>(&self, simd: S, reduced: F64x32<S>) -> F64x32<S> {
        if self.is_spherical { chords_to_arcs(simd, reduced) } else { reduced }
    }

    /// Returns one row's unit, which is the one of its `distances` with the largest term, and the
    /// sum of its terms in that unit.
    fn sum_in_own_unit(&self, distances: &mut [LaneArray], points: &Points) -> (f64, f64) {
        let positive =
            LaneArray::flatten(distances).iter().copied().filter(|&distance| distance > 0.0);
        let unit =
            positive.reduce(if self.exponent < 0.0 { f64::min } else { f64::max }).unwrap_or(1.0);
        vectorized!(simd => {
            let mut sums = F64x32::splat(simd, 0.0);
            for (block, values) in distances.iter().enumerate() {
                let values = F64x32::load(simd, values);
                let terms = self.compute_terms(simd, values, F64x32::splat(simd, unit));
                sums = sums + terms.select(simd, points.valid_lanes(block), 0.0);
            }
            (unit, sums.reduce_sum())
        })
    }

    /// Returns `distances / units` raised to `exponent`, or 0 for a distance of 0.
    #[inline(always)]
    fn compute_terms<S: Simd>(&self, simd: S, distances: F64x32<S>, units: F64x32<S>) -> F64x32<S> {
        let ratio = if self.exponent < 0.0 { units / distances } else { distances / units };
        let ratio = ratio.max(F64x32::splat(simd, self.min_ratio));
        let base = if self.needs_root { ratio.sqrt() } else { ratio };
        base.powi(self.integer_exponent).select_positive(simd, distances, 0.0)
    }

    /// Returns the unit of each row of `block`, which is its distance with the largest term, and
    /// the sum of its terms in that unit.
    #[inline(always)]
    fn sum_block_in_own_units<S: Simd>(
        &self,
        simd: S,
        points: &Points,
        block: usize,
    ) -> (LaneArray, LaneArray) {
        let is_negative = self.exponent < 0.0;
        let mut units = F64x32::splat(simd, if is_negative { f64::MAX } else { f64::MIN_POSITIVE });
        let mut sums = F64x32::splat(simd, 0.0);
        let queries = points.get_block(block);
        let mut tile = [LaneArray::splat(0.0); LANES];
        for other_block in 0..points.block_count() {
            runtime::check_cancelled();
            let valid_lanes = points.valid_lanes(other_block);
            let previous_units = units;
            self.norm.measure_tile(
                simd,
                Rounding::Fused,
                (&points.get_block(other_block), valid_lanes),
                &queries,
                #[inline(always)]
                |lane, distances| {
                    let distances = self.compute_bases(simd, distances);
                    tile[lane] = distances.store();
                    units = match is_negative {
                        true => units.min(distances.select_positive(simd, distances, f64::MAX)),
                        false => units.max(distances),
                    };
                },
            );
            sums = sums * self.compute_terms(simd, previous_units, units);
            for distances in &tile[..valid_lanes.count_ones() as usize] {
                sums = sums + self.compute_terms(simd, F64x32::load(simd, distances), units);
            }
        }
        (units.store(), sums.store())
    }

    /// Returns the median of the per-row `units`, or `None` if it would make the sum of any of
    /// those rows overflow or underflow.
    fn select_shared_unit(&self, mut units: LaneArray) -> Option<f64> {
        units.sort_unstable_by(f64::total_cmp);
        let median = units[LANES / 2];
        let is_in_range = |unit: f64| ((unit / median).ln() * self.exponent).abs() < -MIN_SUM.ln();
        (is_in_range(units[0]) && is_in_range(units[LANES - 1])).then_some(median)
    }
}

/// The term dᵖ with the same `unit` for all rows.
struct SharedUnitTerm<'a> {
    kernel: &'a PowerKernel<'a>,
    unit: f64,
}

impl PairTerm for SharedUnitTerm<'_> {
    fn norm(&self) -> &Norm {
        self.kernel.norm
    }

    fn is_spherical(&self) -> bool {
        self.kernel.is_spherical
    }

    fn to_power_law(&self) -> Option<PowerLaw> {
        let law = PowerLaw { power: (2.0 * self.kernel.exponent) as i32, unit: self.unit.sqrt() };
        (*self.norm() == Norm::SquaredL2 && !self.is_spherical()).then_some(law)
    }

    #[inline(always)]
    fn evaluate_bases<S: Simd>(&self, simd: S, bases: F64x32<S>) -> F64x32<S> {
        self.kernel.compute_terms(simd, bases, F64x32::splat(simd, self.unit))
    }
}
