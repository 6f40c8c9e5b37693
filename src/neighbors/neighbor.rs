//! Search results, the top-k lists that collect them, and the pruning bounds that threads share.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::data::{LANES, Mask, PointIndex, Rank, filter_mask};

/// A point that a search found, or a sentinel that bounds the weight of one not yet found.
///
/// Neighbors are ordered by `weight`, then by `rank`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Neighbor {
    /// The reduced distance, or the mutual reachability distance if the query has core distances.
    pub weight: f64,
    /// Breaks ties in `weight`. It is 0 in a query without ranks, where the first one found wins.
    pub rank: Rank,
    pub point_index: PointIndex,
}

impl Neighbor {
    pub const NONE: Self = Self::from_bound(f64::INFINITY);

    /// Returns a sentinel that is preceded by every point whose weight is at most `weight`.
    pub const fn from_bound(weight: f64) -> Self {
        Self { weight, rank: u32::MAX, point_index: u32::MAX }
    }

    /// Returns whether this is a point rather than a sentinel.
    #[inline]
    pub fn is_found(self) -> bool {
        self.point_index != u32::MAX
    }

    /// Packs `weight` and `rank` into one key. Weights are nonnegative, so they sort by their bits.
    #[inline]
    fn to_sort_key(self) -> u128 {
        u128::from(self.weight.to_bits()) << 64 | u128::from(self.rank)
    }

    #[inline]
    pub fn precedes(self, other: Self) -> bool {
        self.to_sort_key() < other.to_sort_key()
    }

    /// Returns `other` if it precedes `self`, and `self` otherwise, without branching.
    #[inline]
    pub fn min(self, other: Self) -> Self {
        let other_mask = u64::from(other.precedes(self)).wrapping_neg();
        let select_bits =
            |self_bits: u64, other_bits: u64| self_bits ^ (self_bits ^ other_bits) & other_mask;
        let pack_rank_and_index =
            |neighbor: Self| u64::from(neighbor.rank) | u64::from(neighbor.point_index) << 32;
        let weight_bits = select_bits(self.weight.to_bits(), other.weight.to_bits());
        let rank_and_index = select_bits(pack_rank_and_index(self), pack_rank_and_index(other));
        Self {
            weight: f64::from_bits(weight_bits),
            rank: rank_and_index as u32,
            point_index: (rank_and_index >> 32) as u32,
        }
    }

    /// Inserts `self` into the top-k `list` if it precedes the last entry, which is then evicted.
    ///
    /// `list` must start as equal sentinels. Its last entry is always its maximum, but the other
    /// entries are only guaranteed to be in ascending order after [`sort_list`].
    #[inline]
    pub fn insert_into(self, list: &mut [Self]) {
        let mut i = list.len() - 1;
        if !self.precedes(list[i]) {
            return;
        }
        if list.len() > MAX_SORTED_LIST_LENGTH {
            return self.insert_into_heap(list);
        }
        while i > 0 && self.precedes(list[i - 1]) {
            list[i] = list[i - 1];
            i -= 1;
        }
        list[i] = self;
    }

    /// Replaces the root of the binary max-heap `list` with `self`, and sifts it down.
    ///
    /// The heap is stored in reverse, so that its root is the last entry, as in a sorted list.
    fn insert_into_heap(self, list: &mut [Self]) {
        let last_index = list.len() - 1;
        let mut node_index = 0;
        while 2 * node_index < last_index {
            let left_index = 2 * node_index + 1;
            let right_index = last_index.min(2 * node_index + 2);
            let is_right_larger =
                list[last_index - left_index].precedes(list[last_index - right_index]);
            let child_index = if is_right_larger { right_index } else { left_index };
            if !self.precedes(list[last_index - child_index]) {
                break;
            }
            list[last_index - node_index] = list[last_index - child_index];
            node_index = child_index;
        }
        list[last_index - node_index] = self;
    }
}

/// The longest list that is maintained by insertion sort. A heap is faster for longer lists.
const MAX_SORTED_LIST_LENGTH: usize = 64;

/// Sorts a `list` that was filled by [`Neighbor::insert_into`]. It remains valid for insertion.
pub(crate) fn sort_list(list: &mut [Neighbor]) {
    if list.len() > MAX_SORTED_LIST_LENGTH {
        list.sort_unstable_by_key(|neighbor| neighbor.to_sort_key());
    }
}

/// The state of a nearest-neighbor (k = 1) search for the points of one block.
#[derive(Clone)]
pub(crate) struct BlockNeighbors {
    /// The nearest neighbor of each lane in `found_lanes`. For any other lane, a sentinel whose
    /// weight is a lower bound on that of its nearest neighbor.
    pub neighbors: [Neighbor; LANES],
    pub found_lanes: Mask,
    /// The lanes whose nearest neighbor is to be searched for.
    pub active_lanes: Mask,
}

impl BlockNeighbors {
    /// Returns the active lanes whose lower bound is at most `get_bound(lane)`.
    #[inline]
    pub fn select_within_bound(&self, get_bound: impl Fn(usize) -> f64) -> Mask {
        filter_mask(self.active_lanes, |lane| self.neighbors[lane].weight <= get_bound(lane))
    }
}

/// The best nonnegative weight that any thread has found, used as a pruning bound.
///
/// A stale value only causes extra work and never changes a result, so accesses are relaxed.
pub(crate) struct AtomicBound(AtomicU64);

impl AtomicBound {
    pub fn new(weight: f64) -> Self {
        Self(AtomicU64::new(weight.to_bits()))
    }

    #[inline]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    #[inline]
    pub fn update_min(&self, weight: f64) {
        if weight < self.get() {
            self.0.fetch_min(weight.to_bits(), Relaxed);
        }
    }

    #[inline]
    pub fn update_max(&self, weight: f64) {
        if weight > self.get() {
            self.0.fetch_max(weight.to_bits(), Relaxed);
        }
    }
}

impl Default for AtomicBound {
    fn default() -> Self {
        Self::new(f64::INFINITY)
    }
}
