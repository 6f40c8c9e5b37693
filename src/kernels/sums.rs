//! Per-point sums of a function of the distance over all pairs, computing each distance once.

use std::borrow::Cow;
use std::cell::OnceCell;

use fearless_simd::Simd;

use super::distance::Rounding;
use super::f64x32::F64x32;
use super::gemm_distance::CenteredBlock;
use super::haversine::chords_to_arcs;
use super::pair_schedule::{for_each_tile_between, for_each_tile_within};
use super::query_block::for_each_distance_row;
use super::taylor::PowerLaw;
use crate::data::{LANES, LaneArray, Mask};
use crate::distance::{FittedMetric, Norm, Points};
use crate::runtime::{self, parallel, progress, vectorized};

const MIN_GRAIN_SIZE: usize = 8;
const MAX_GRAIN_SIZE: usize = 32;

/// Returns the number of blocks on each side of the largest group of tiles that one thread
/// processes. Row-major points are repacked for each group, so their groups are larger.
fn select_grain_size(points: &Points) -> usize {
    if points.row_major.is_some() {
        points.block_count().div_ceil(2).clamp(MIN_GRAIN_SIZE, MAX_GRAIN_SIZE)
    } else {
        MIN_GRAIN_SIZE
    }
}

/// The term that a pair of points adds to the sums of both.
pub(crate) trait PairTerm: Sync {
    fn norm(&self) -> &Norm;

    /// Returns whether the term is a function of great-circle arcs instead of reduced distances.
    fn is_spherical(&self) -> bool;

    /// Returns the term as a power of the Euclidean distance between coordinates, if it is one.
    fn to_power_law(&self) -> Option<PowerLaw>;

    /// Returns the terms of `bases`, which are arcs or reduced distances. The term of 0 must be 0.
    fn evaluate_bases<S: Simd>(&self, simd: S, bases: F64x32<S>) -> F64x32<S>;

    /// Returns the terms of the reduced `distances`.
    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, distances: F64x32<S>) -> F64x32<S> {
        self.evaluate_bases(
            simd,
            if self.is_spherical() { chords_to_arcs(simd, distances) } else { distances },
        )
    }
}

/// The term of a fitted metric is its scaled distance.
impl PairTerm for FittedMetric {
    fn norm(&self) -> &Norm {
        &self.norm
    }

    fn is_spherical(&self) -> bool {
        FittedMetric::is_spherical(self)
    }

    fn to_power_law(&self) -> Option<PowerLaw> {
        self.is_square_root().then_some(PowerLaw { power: 1, unit: 1.0 })
    }

    #[inline(always)]
    fn evaluate_bases<S: Simd>(&self, _: S, bases: F64x32<S>) -> F64x32<S> {
        if self.is_square_root() { bases.sqrt() } else { bases }
    }
}

/// A block, with the running sum of each of its points.
struct BlockSums<'a> {
    points: &'a Points<'a>,
    block_index: usize,
    sums: LaneArray,
}

fn init_block_sums<'a>(points: &'a Points) -> Vec<BlockSums<'a>> {
    Vec::from_fn(points.block_count(), |block_index| BlockSums {
        points,
        block_index,
        sums: LaneArray::splat(0.0),
    })
}

fn collect_sums(block_sums: &[BlockSums], points: &Points) -> Vec<f64> {
    Vec::from_fn(points.len(), |i| block_sums[i / LANES].sums[i % LANES])
}

/// A block, in the layouts that one group of tiles needs.
struct PackedBlock<'a> {
    points: &'a Points<'a>,
    block_index: usize,
    valid_lanes: Mask,
    lane_arrays: OnceCell<Cow<'a, [LaneArray]>>,
    /// The centered block, if distances are computed by matrix products.
    centered: Option<CenteredBlock>,
}

impl<'a> PackedBlock<'a> {
    fn new(&BlockSums { points, block_index, .. }: &BlockSums<'a>, center: Option<&[f64]>) -> Self {
        let centered = center.map(|center| CenteredBlock::new(points, block_index, center));
        let lane_arrays =
            if centered.is_some() { OnceCell::new() } else { points.get_block(block_index).into() };
        Self {
            points,
            block_index,
            valid_lanes: points.valid_lanes(block_index),
            lane_arrays,
            centered,
        }
    }

    fn get_block(&self) -> &[LaneArray] {
        self.lane_arrays.get_or_init(|| self.points.get_block(self.block_index))
    }
}

/// Returns, for each of `points`, the sum of its terms with all other points.
pub(crate) fn sum_within(term: &impl PairTerm, points: &Points) -> Vec<f64> {
    if points.source.is_some() {
        let sum_row = |_, row: &mut [LaneArray]| {
            vectorized!(simd => for values in &mut *row {
                *values = term.evaluate(simd, F64x32::load(simd, values)).store();
            });
            LaneArray::flatten(row)[..points.len()].iter().sum()
        };
        return map_distance_rows(term.norm(), points, sum_row);
    }
    let center =
        CenteredBlock::should_use_gemm(term.norm(), points).then(|| points.estimate_center());
    let mut block_sums = init_block_sums(points);
    parallel::for_each(&mut block_sums, |entry| {
        let block = points.get_block(entry.block_index);
        let valid_lanes = points.valid_lanes(entry.block_index);
        entry.sums = vectorized!(simd => {
            sum_tile_one_way(simd, term, (&block, valid_lanes), &block).store()
        });
    });
    for_each_tile_within(&mut block_sums, select_grain_size(points), &|a, b| {
        sum_tiles(term, center.as_deref(), a, b)
    });
    collect_sums(&block_sums, points)
}

/// Splits `queries` into consecutive ranges of `range_lengths`, and calls `visit(range_index,
/// sums)` with the sum of each range's terms for each of `targets`. It adds whole rows of
/// distances, so a precomputed matrix is read in storage order.
pub(crate) fn sum_by_ranges(
    term: &impl PairTerm,
    (queries, range_lengths): (&Points, impl Iterator<Item = usize>),
    targets: &Points,
    mut visit: impl FnMut(usize, &[f64]),
) {
    let mut sums = vec![LaneArray::splat(0.0); targets.block_count()];
    let mut added_count = 0;
    let mut ranges = range_lengths.enumerate().peekable();
    for block_index in progress::track_items(0..queries.block_count()) {
        let query = (queries, block_index, queries.valid_lanes(block_index));
        for_each_distance_row(term.norm(), Rounding::Fused, query, targets, &mut |_, row| {
            vectorized!(simd => for (sums, distances) in sums.iter_mut().zip(&*row) {
                let terms = term.evaluate(simd, F64x32::load(simd, distances));
                *sums = (F64x32::load(simd, sums) + terms).store();
            });
            added_count += 1;
            if let Some((range_index, _)) = ranges.next_if(|&(_, length)| length == added_count) {
                visit(range_index, &LaneArray::flatten(&mut sums)[..targets.len()]);
                sums.fill(LaneArray::splat(0.0));
                added_count = 0;
            }
        });
    }
}

/// Returns `summarize(point_index, distances)` for each of `points`, where `distances` are its
/// reduced distances to all points. Each distance is computed twice, which is unavoidable with a
/// distance source.
pub(crate) fn map_distance_rows<T: Send>(
    norm: &Norm,
    points: &Points,
    summarize: impl Fn(usize, &mut [LaneArray]) -> T + Sync,
) -> Vec<T> {
    let process_block = |block_index: usize| {
        let query = (points, block_index, points.valid_lanes(block_index));
        let mut summaries = Vec::new();
        for_each_distance_row(norm, Rounding::Fused, query, points, &mut |lane, row| {
            summaries.push(summarize(block_index * LANES + lane, row));
        });
        summaries
    };
    parallel::map_tracked(0..points.block_count(), process_block).into_iter().flatten().collect()
}

/// Returns the sum of the terms with all points of `b` for each point of `a`, and vice versa.
pub(crate) fn sum_between(term: &impl PairTerm, a: &Points, b: &Points) -> [Vec<f64>; 2] {
    let should_use_gemm = CenteredBlock::should_use_gemm(term.norm(), a)
        && CenteredBlock::should_use_gemm(term.norm(), b);
    let center = should_use_gemm.then(|| a.estimate_center());
    let (mut sums_a, mut sums_b) = (init_block_sums(a), init_block_sums(b));
    for_each_tile_between(&mut sums_a, &mut sums_b, select_grain_size(a), &|a, b| {
        sum_tiles(term, center.as_deref(), a, b)
    });
    [collect_sums(&sums_a, a), collect_sums(&sums_b, b)]
}

/// Returns, for each point of `block`, the sum of its terms with the blocks `block_indices` of
/// `points`.
#[inline(always)]
pub(crate) fn sum_to_block<S: Simd>(
    simd: S,
    term: &impl PairTerm,
    block: &[LaneArray],
    (points, block_indices): (&Points, impl Iterator<Item = usize>),
) -> F64x32<S> {
    let mut sums = F64x32::splat(simd, 0.0);
    for block_index in block_indices {
        runtime::check_cancelled();
        let query_block = points.get_block(block_index);
        let query = (&*query_block, points.valid_lanes(block_index));
        sums = sums + sum_tile_one_way(simd, term, query, block);
    }
    sums
}

/// Returns, for each point of `target_block`, the sum of its terms with the lanes of `query`.
#[inline(always)]
fn sum_tile_one_way<S: Simd>(
    simd: S,
    term: &impl PairTerm,
    query: (&[LaneArray], Mask),
    target_block: &[LaneArray],
) -> F64x32<S> {
    let mut sums = F64x32::splat(simd, 0.0);
    term.norm().measure_tile(
        simd,
        Rounding::Fused,
        query,
        target_block,
        #[inline(always)]
        |_, distances| sums = sums + term.evaluate(simd, distances),
    );
    sums
}

/// Adds the terms of all pairs between the blocks `a` and `b` to the sums of both. If `center` is
/// given, the distances are computed by matrix products.
fn sum_tiles<'a>(
    term: &impl PairTerm,
    center: Option<&[f64]>,
    a: &mut [BlockSums<'a>],
    b: &mut [BlockSums<'a>],
) {
    // A run-time branch on `is_spherical` in the inner loop would slow down every other metric.
    let sum_tile = if term.is_spherical() {
        sum_tile_both_ways::<_, true>
    } else {
        sum_tile_both_ways::<_, false>
    };
    // `a` can have any length if `b` is a single block, so it is packed in chunks.
    for a in a.chunks_mut(MAX_GRAIN_SIZE) {
        let packed_chunk: Vec<PackedBlock> =
            a.iter().map(|a| PackedBlock::new(a, center)).collect();
        for b in &mut *b {
            runtime::check_cancelled();
            let packed_b = PackedBlock::new(b, center);
            for (a, packed_a) in a.iter_mut().zip(&packed_chunk) {
                sum_tile(term, (packed_a, &mut a.sums), (&packed_b, &mut b.sums));
            }
        }
    }
}

fn sum_tile_both_ways<'a, T: PairTerm, const IS_SPHERICAL: bool>(
    term: &T,
    a: (&PackedBlock<'a>, &mut LaneArray),
    b: (&PackedBlock<'a>, &mut LaneArray),
) {
    // A partial block goes on the side that is processed point by point, which skips its padding.
    let ((a, sums_a), (b, sums_b)) =
        if b.0.valid_lanes < a.0.valid_lanes { (b, a) } else { (a, b) };
    vectorized!(simd => {
        let (mut terms_a, mut terms_b) = (LaneArray::splat(0.0), LaneArray::splat(0.0));
        let valid_lanes = b.valid_lanes;
        let add_terms = allow_inline(
            #[inline(always)]
            |lane: usize, distances| {
                let bases = if IS_SPHERICAL { chords_to_arcs(simd, distances) } else { distances };
                let mut terms = term.evaluate_bases(simd, bases);
                if valid_lanes != Mask::MAX {
                    terms = terms.select(simd, valid_lanes, 0.0);
                }
                terms_a[lane] = terms.reduce_sum();
                terms_b = (F64x32::load(simd, &terms_b) + terms).store();
            },
        );
        match (&a.centered, &b.centered) {
            (Some(centered_a), Some(centered_b)) => {
                let get_blocks = || [a.get_block(), b.get_block()];
                centered_a.measure_tile(simd, centered_b, get_blocks, add_terms)
            }
            _ => {
                let query = (a.get_block(), a.valid_lanes);
                term.norm().measure_tile(simd, Rounding::Fused, query, b.get_block(), add_terms)
            }
        }
        for (sums, terms) in [(sums_a, &terms_a), (sums_b, &terms_b)] {
            *sums = (F64x32::load(simd, sums) + F64x32::load(simd, terms)).store();
        }
    });
}

/// Returns `closure`. Stable Rust allows `#[inline(always)]` on a closure only in argument
/// position.
fn allow_inline<F>(closure: F) -> F {
    closure
}
