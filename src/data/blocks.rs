//! Blocks of 32 points in structure-of-arrays layout, with one SIMD lane per point.

use std::ops::{Deref, DerefMut};

use crate::runtime::parallel::{self, ROWS_PER_TASK};

/// The number of points in a block, which is both a leaf of the k-d tree and one side of a tile.
pub(crate) const LANES: usize = 32;

pub(crate) const LANE_ARRAYS_PER_TASK: usize = ROWS_PER_TASK / LANES;

/// A subset of the points of a block, with one bit per lane.
pub(crate) type Mask = u32;

/// One value for each point of a block.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(C, align(64))]
pub(crate) struct LaneArray<T = f64>(pub [T; LANES]);

impl<T: Copy> LaneArray<T> {
    #[inline]
    pub const fn splat(value: T) -> Self {
        Self([value; LANES])
    }
}

impl LaneArray {
    /// Returns the values of `lane_arrays` as one contiguous slice.
    pub fn flatten(lane_arrays: &mut [Self]) -> &mut [f64] {
        // SAFETY: `LaneArray<f64>` is a `repr(C)` wrapper of `LANES` values whose size is a
        // multiple of its alignment, so the slice has no padding.
        unsafe {
            std::slice::from_raw_parts_mut(
                lane_arrays.as_mut_ptr().cast(),
                lane_arrays.len() * LANES,
            )
        }
    }
}

impl<T> Deref for LaneArray<T> {
    type Target = [T; LANES];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for LaneArray<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> AsMut<[T]> for LaneArray<T> {
    #[inline]
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// Returns the block index and the lane of `point_index`.
#[inline]
pub(crate) fn to_block_and_lane(point_index: usize) -> (usize, usize) {
    (point_index / LANES, point_index % LANES)
}

/// Iterates over the lanes in `mask`, in ascending order.
#[inline]
pub(crate) fn iter_lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Returns the lanes in `mask` that satisfy `predicate`.
#[inline]
pub(crate) fn filter_mask(mask: Mask, mut predicate: impl FnMut(usize) -> bool) -> Mask {
    iter_lanes(mask).fold(0, |selected, lane| selected | Mask::from(predicate(lane)) << lane)
}

/// Packs up to 32 `flags` into a mask. The loop is branchless, so it vectorizes.
#[inline(always)]
pub(crate) fn collect_mask(flags: impl IntoIterator<Item = bool>) -> Mask {
    let mut mask = 0;
    for (lane, is_set) in flags.into_iter().enumerate() {
        mask |= Mask::from(is_set) << lane;
    }
    mask
}

/// Returns `compute_value(point_index)` for `point_count` points, in blocks. The last block is
/// padded with the last value.
pub(crate) fn build_lane_arrays<T: Send>(
    point_count: usize,
    compute_value: impl Fn(usize) -> T + Sync,
) -> Vec<LaneArray<T>> {
    parallel::collect(point_count.div_ceil(LANES), LANE_ARRAYS_PER_TASK, |block_index| {
        LaneArray(std::array::from_fn(|lane| {
            compute_value((block_index * LANES + lane).min(point_count - 1))
        }))
    })
}
