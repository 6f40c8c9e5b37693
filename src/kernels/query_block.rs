//! Distances from a block of query points to target points, for any representation.

use std::borrow::Cow;

use fearless_simd::Simd;

use super::distance::Rounding;
use super::f64x32::F64x32;
use crate::data::{LANES, LaneArray, Mask, RowIndex, iter_lanes};
use crate::distance::{Norm, Points};
use crate::runtime::{self, vectorized};

/// The mask of the first batch of query lanes whose distances to all targets are buffered together.
/// Eight lanes span one cache line of a precomputed matrix.
const BATCH_LANES: Mask = 0xff;

/// A block of query points, prepared for computing distances to any block of the target points.
pub(crate) enum QueryBlock<'a> {
    /// Distances are computed from coordinates, on demand for each target block.
    Coordinates {
        norm: &'a Norm,
        rounding: Rounding,
        query_block: Cow<'a, [LaneArray]>,
        targets: &'a Points<'a>,
    },
    /// The distances from each query lane to all targets. They are computed in advance, because a
    /// distance source only provides whole rows.
    Precomputed(Vec<Vec<LaneArray>>),
}

impl<'a> QueryBlock<'a> {
    /// Prepares the `active_lanes` of the block of `queries` at `block_index`.
    #[inline(always)]
    pub fn new(
        norm: &'a Norm,
        rounding: Rounding,
        (queries, block_index, active_lanes): (&'a Points, usize, Mask),
        targets: &'a Points,
    ) -> Self {
        if targets.source.is_none() {
            let query_block = queries.get_block(block_index);
            return Self::Coordinates { norm, rounding, query_block, targets };
        }
        let mut distance_rows = vec![Vec::new(); LANES];
        let query = (queries, block_index, active_lanes);
        for_each_distance_row(norm, rounding, query, targets, &mut |lane, distances| {
            distance_rows[lane] = distances.to_vec();
        });
        Self::Precomputed(distance_rows)
    }

    /// Loads the target block at `block_index`, for computing distances from one query lane at a
    /// time.
    #[inline(always)]
    pub fn pair_with(&self, block_index: usize) -> BlockPair<'_> {
        match self {
            Self::Coordinates { norm, query_block, targets, .. } => BlockPair::Coordinates {
                norm,
                query_block,
                targets: targets.get_block(block_index),
            },
            Self::Precomputed(distance_rows) => {
                BlockPair::Precomputed { distance_rows, block_index }
            }
        }
    }

    /// Calls `visit(lane, distances)` for each of `active_lanes`, with its distances to the target
    /// block at `block_index`.
    #[inline(always)]
    pub fn measure_tile<S: Simd>(
        &self,
        simd: S,
        active_lanes: Mask,
        block_index: usize,
        mut visit: impl FnMut(usize, F64x32<S>),
    ) {
        match self {
            Self::Coordinates { norm, rounding, query_block, targets } => {
                let target_block = targets.get_block(block_index);
                let query = (&**query_block, active_lanes);
                norm.measure_tile(simd, *rounding, query, &target_block, visit);
            }
            Self::Precomputed(distance_rows) => {
                for lane in iter_lanes(active_lanes) {
                    visit(lane, F64x32::load(simd, &distance_rows[lane][block_index]));
                }
            }
        }
    }
}

/// A [`QueryBlock`] paired with one target block.
pub(crate) enum BlockPair<'a> {
    Coordinates { norm: &'a Norm, query_block: &'a [LaneArray], targets: Cow<'a, [LaneArray]> },
    Precomputed { distance_rows: &'a [Vec<LaneArray>], block_index: usize },
}

impl BlockPair<'_> {
    /// Returns the distances from the query point in `lane` to the target block, with
    /// [`Rounding::Exact`].
    #[inline(always)]
    pub fn measure_row<S: Simd>(&self, simd: S, lane: usize) -> F64x32<S> {
        match self {
            Self::Coordinates { norm, query_block, targets } => {
                norm.measure_row_to_block(simd, query_block, lane, targets)
            }
            Self::Precomputed { distance_rows, block_index } => {
                F64x32::load(simd, &distance_rows[lane][*block_index])
            }
        }
    }
}

/// Calls `visit(lane, distances)` for each of the `active_lanes` of the block of `queries` at
/// `block_index`, with its distances to all `targets`.
pub(crate) fn for_each_distance_row(
    norm: &Norm,
    rounding: Rounding,
    (queries, block_index, active_lanes): (&Points, usize, Mask),
    targets: &Points,
    visit: &mut dyn FnMut(usize, &mut [LaneArray]),
) {
    // Row-major targets rebuild their blocks on each pass, so all lanes form one batch.
    let batch_mask = if targets.row_major.is_some() { Mask::MAX } else { BATCH_LANES };
    let batch_size = batch_mask.count_ones() as usize;
    let block_count = targets.block_count();
    let buffered_row_count = batch_size.min(active_lanes.count_ones() as usize);
    let mut distances = vec![LaneArray::splat(0.0); buffered_row_count * block_count];
    let batches =
        (0..LANES).step_by(batch_size).map(|first_lane| active_lanes & batch_mask << first_lane);
    for lanes in batches.filter(|&lanes| lanes != 0) {
        runtime::check_cancelled();
        if let Some(source) = &targets.source {
            let rows: Vec<RowIndex> =
                iter_lanes(lanes).map(|lane| queries.rows[block_index * LANES + lane]).collect();
            let buffers = distances.chunks_mut(block_count).take(rows.len());
            let mut out: Vec<_> =
                buffers.map(|row| &mut LaneArray::flatten(row)[..targets.len()]).collect();
            source.fill_distances(&rows, rounding == Rounding::Exact, &mut out);
            for row in distances.chunks_mut(block_count).map(LaneArray::flatten) {
                let last_distance = row[targets.len() - 1];
                row[targets.len()..].fill(last_distance);
            }
        } else {
            let query_block = queries.get_block(block_index);
            vectorized!(simd => for target_block_index in 0..block_count {
                let mut buffer_index = target_block_index;
                norm.measure_tile(
                    simd,
                    rounding,
                    (&query_block, lanes),
                    &targets.get_block(target_block_index),
                    #[inline(always)]
                    |_, row| {
                        distances[buffer_index] = row.store();
                        buffer_index += block_count;
                    },
                );
            });
        }
        iter_lanes(lanes)
            .zip(distances.chunks_mut(block_count))
            .for_each(|(lane, row)| visit(lane, row));
    }
}
