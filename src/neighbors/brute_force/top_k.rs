//! Concurrent top-k lists under sharded locks, which a brute-force scan fills from any thread.
//!
//! Each list ends up with the first `k` of its candidates in neighbor order, whatever the order of
//! insertion. The thresholds are read without a lock: a stale value only causes extra work.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::prefilter::QuantizedPoints;
use crate::data::{LANES, LaneArray, PointIndex, Rank, to_block_and_lane};
use crate::neighbors::neighbor::{AtomicBound, Neighbor};
use crate::neighbors::query::{ComponentBounds, KnnQuery};

/// The threshold of a point that is not a query point, and so has no list.
pub(crate) const INACTIVE: f32 = f32::NEG_INFINITY;

/// A query point, and a neighbor to insert into its list.
pub(crate) type Candidate = (PointIndex, Neighbor);

pub(crate) struct ConcurrentTopK<'a> {
    query: KnnQuery<'a>,
    quantized: Arc<QuantizedPoints>,
    bounds: Option<ComponentBounds<'a>>,
    k: usize,
    /// The lists, in shards of [`LANES`] lists that share a lock.
    shards: Vec<Mutex<&'a mut [Neighbor]>>,
    /// For each point that has a list, the index of that list.
    list_indices: Vec<u32>,
    /// For each point, the `f32` bits of the largest filter value that can still enter its list.
    thresholds: Vec<AtomicU32>,
    /// For each point, the rank of its k-th neighbor once that weight equals the point's core
    /// distance, after which only a lower rank can enter. It is empty without core distances.
    last_ranks: Vec<AtomicU32>,
}

impl<'a> ConcurrentTopK<'a> {
    /// Wraps `lists`, which holds one list of equal length for each of `point_indices`.
    ///
    /// With `bounds`, a list discards a neighbor whose weight exceeds its component's bound.
    pub fn new(
        query: KnnQuery<'a>,
        quantized: Arc<QuantizedPoints>,
        bounds: Option<ComponentBounds<'a>>,
        point_indices: &[PointIndex],
        lists: &'a mut [Neighbor],
    ) -> Self {
        let tree = query.tree;
        let k = lists.len() / point_indices.len();
        let mut thresholds = tree.map_points(|_| AtomicU32::new(INACTIVE.to_bits()));
        let mut list_indices = vec![0; tree.len()];
        for ((list_index, &point_index), list) in (0..).zip(point_indices).zip(lists.chunks(k)) {
            thresholds[point_index as usize] =
                quantized.quantizer.to_threshold(list[k - 1].weight).to_bits().into();
            list_indices[point_index as usize] = list_index;
        }
        let shards = lists.chunks_mut(LANES * k).map(Mutex::new).collect();
        let last_ranks =
            query.core_distances.map_or_default(|_| tree.map_points(|_| AtomicU32::new(Rank::MAX)));
        Self { query, quantized, bounds, k, shards, list_indices, thresholds, last_ranks }
    }

    #[inline(always)]
    pub fn get_threshold(&self, point_index: usize) -> f32 {
        f32::from_bits(self.thresholds[point_index].load(Relaxed))
    }

    /// Returns the thresholds of up to 32 `point_indices`, padded with [`INACTIVE`].
    #[inline(always)]
    pub fn get_thresholds(&self, point_indices: &[PointIndex]) -> LaneArray<f32> {
        let mut thresholds = LaneArray::splat(INACTIVE);
        thresholds.iter_mut().zip(point_indices).for_each(|(threshold, &point_index)| {
            *threshold = self.get_threshold(point_index as usize)
        });
        thresholds
    }

    /// Returns the `last_ranks` of up to 32 `point_indices`. The query must have core distances.
    pub fn get_last_ranks(&self, point_indices: &[PointIndex]) -> LaneArray<Rank> {
        let mut ranks = LaneArray::splat(0);
        for (rank, &point_index) in ranks.iter_mut().zip(point_indices) {
            *rank = self.last_ranks[point_index as usize].load(Relaxed);
        }
        ranks
    }

    /// Returns whether `neighbor`, whose weight is a lower bound, may enter the list of
    /// `point_index`.
    #[inline(always)]
    pub fn may_accept(&self, (point_index, neighbor): Candidate) -> bool {
        let point_index = point_index as usize;
        let filter_value = self.quantized.quantizer.to_filter_value(neighbor.weight);
        if filter_value > self.get_threshold(point_index)
            || self
                .last_ranks
                .get(point_index)
                .is_some_and(|last_rank| neighbor.rank >= last_rank.load(Relaxed))
        {
            return false;
        }
        let exceeds_bound =
            self.get_bound(point_index).is_some_and(|bound| bound.get() < neighbor.weight);
        if exceeds_bound {
            // Inserting a sentinel makes the list record the bound that rejected this candidate.
            self.insert_candidates(&[(point_index as PointIndex, Neighbor::NONE)]);
        }
        !exceeds_bound
    }

    /// Inserts `candidates` into their lists. Consecutive candidates for one shard lock it once.
    pub fn insert_candidates(&self, candidates: &[Candidate]) {
        // Returns the index of a point's shard, and the index of its list within that shard.
        let locate_list = |point_index: PointIndex| {
            to_block_and_lane(self.list_indices[point_index as usize] as usize)
        };
        for batch in candidates.chunk_by(|a, b| locate_list(a.0).0 == locate_list(b.0).0) {
            let shard = &self.shards[locate_list(batch[0].0).0];
            let mut lists = shard.lock().expect("no thread panics while it holds a shard's lock");
            for &(point_index, neighbor) in batch {
                let list = &mut lists[locate_list(point_index).1 * self.k..][..self.k];
                neighbor.insert_into(list);
                self.update_threshold(point_index as usize, list);
            }
        }
    }

    /// Returns the bound of the component of `point_index`, if the scan has bounds.
    #[inline(always)]
    fn get_bound(&self, point_index: usize) -> Option<&AtomicBound> {
        Some(self.bounds?.get_bound(self.query.components?.get(point_index)))
    }

    /// Tightens the last entry of `list` and the component's bound against each other, and then
    /// publishes the new threshold of `point_index`.
    #[inline(always)]
    fn update_threshold(&self, point_index: usize, list: &mut [Neighbor]) {
        let last_neighbor = &mut list[self.k - 1];
        if let Some(bound) = self.get_bound(point_index) {
            if last_neighbor.is_found() {
                bound.update_min(last_neighbor.weight);
            }
            if bound.get() < last_neighbor.weight {
                *last_neighbor = Neighbor::from_bound(bound.get());
            }
        }
        let threshold = self.quantized.quantizer.to_threshold(last_neighbor.weight);
        self.thresholds[point_index].store(threshold.to_bits(), Relaxed);
        if let Some(core_distances) = self.query.core_distances
            && last_neighbor.weight == core_distances.get(point_index)
        {
            self.last_ranks[point_index].store(last_neighbor.rank, Relaxed);
        }
    }
}
