//! An implicit ε-NN graph, with its degrees and triangle counts. The edges are computed on demand,
//! and the full graph is never stored.

use std::range::Range;
use std::sync::Arc;

use fearless_simd::Simd;

use crate::data::{LANES, LaneArray, Mask, Rank, build_lane_arrays, iter_lanes, to_block_and_lane};
use crate::kernels::{F64x32, lanes_lt};
use crate::neighbors::KdTree;
use crate::runtime::{self, parallel, vectorized};

/// The number of blocks whose adjacency bit sets are stored at once. A larger batch recomputes
/// fewer distances and needs more memory: 16 blocks take 64 bytes per row of the class.
const BLOCKS_PER_BATCH: usize = 16;

pub(crate) struct RadiusGraph<'a> {
    tree: Arc<KdTree<'a>>,
    /// An exclusive upper bound on the reduced distance of every edge.
    radius: f64,
    /// ECoL's k-NN condition. If it is `None`, all pairs within `radius` are adjacent.
    cutoffs: Option<Cutoffs>,
}

/// A row's rank, and the reduced distance and rank of its k-th nearest neighbor.
pub(crate) struct Cutoff {
    pub rank: Rank,
    pub kth_neighbor: (f64, Rank),
}

/// The [`Cutoff`] of each point. Two rows are adjacent if either is no farther than the other's
/// k-th nearest neighbor, with ties broken by rank.
struct Cutoffs {
    ranks: Vec<LaneArray<Rank>>,
    kth_distances: Vec<LaneArray>,
    kth_ranks: Vec<LaneArray<Rank>>,
}

/// The number of ordered pairs of one row's neighbors, and the number of those that are adjacent.
pub(crate) struct TripleCounts {
    pub total: u64,
    pub closed: u64,
}

impl<'a> RadiusGraph<'a> {
    /// Creates the graph that connects rows whose reduced distance is less than `radius`.
    pub fn from_radius(tree: Arc<KdTree<'a>>, radius: f64) -> Self {
        Self { tree, radius, cutoffs: None }
    }

    /// Creates the symmetric k-NN graph for `cutoffs`, which are indexed by point.
    pub fn from_cutoffs(tree: Arc<KdTree<'a>>, cutoffs: &[Cutoff]) -> Self {
        let radius =
            cutoffs.iter().map(|cutoff| cutoff.kth_neighbor.0).fold(0.0, f64::max).next_up();
        let cutoffs = Cutoffs {
            ranks: build_lane_arrays(tree.len(), |point_index| cutoffs[point_index].rank),
            kth_distances: build_lane_arrays(tree.len(), |point_index| {
                cutoffs[point_index].kth_neighbor.0
            }),
            kth_ranks: build_lane_arrays(tree.len(), |point_index| {
                cutoffs[point_index].kth_neighbor.1
            }),
        };
        Self { tree, radius, cutoffs: Some(cutoffs) }
    }

    /// Returns the sum of the degrees, which is twice the number of edges.
    pub fn sum_degrees(&self) -> u64 {
        let tree = &self.tree;
        if self.cutoffs.is_none() {
            // For a positive radius, the count includes each row itself, which is not an edge.
            return tree.count_within(|_| self.radius).saturating_sub(tree.len() as u64);
        }
        let sum_block_degrees = |block: usize| {
            let near_blocks = self.find_near_blocks(Range { start: block, end: block + 1 });
            let mut adjacency = vec![0; LANES * near_blocks.len()];
            self.fill_adjacency(
                block,
                tree.points.valid_lanes(block),
                &near_blocks,
                &mut adjacency,
            );
            adjacency.iter().map(|mask| u64::from(mask.count_ones())).sum::<u64>()
        };
        parallel::map_tracked(0..tree.points.block_count(), sum_block_degrees).into_iter().sum()
    }

    /// Estimates the mean squared number of rows within the radius of a row, from the first row of
    /// up to 32 blocks.
    pub fn estimate_mean_squared_degree(&self) -> f64 {
        let block_count = self.tree.points.block_count();
        let sample = (0..block_count).step_by(block_count.div_ceil(32));
        let compute_squared_degree = |block| {
            let mut degree = 0;
            self.tree.query_radius(block, 1, &LaneArray::splat(self.radius), |_, matches| {
                degree += matches.count()
            });
            (degree as f64).powi(2)
        };
        sample.clone().map(compute_squared_degree).sum::<f64>() / sample.len() as f64
    }

    /// Returns the triple counts of each point.
    pub fn count_triples(&self) -> Vec<TripleCounts> {
        let block_count = self.tree.points.block_count();
        let process_batch = |start: usize| {
            let end = block_count.min(start + BLOCKS_PER_BATCH);
            count_batch_triples(self, Range { start, end })
        };
        parallel::map_tracked((0..block_count).step_by(BLOCKS_PER_BATCH), process_batch)
            .into_iter()
            .flatten()
            .collect()
    }

    /// Returns `blocks` and all blocks that may contain neighbors of their rows, in ascending
    /// order.
    fn find_near_blocks(&self, blocks: Range<usize>) -> Vec<usize> {
        let mut near_blocks = Vec::from_iter(blocks);
        for block in blocks {
            near_blocks.extend(self.tree.find_blocks_within(block, self.radius));
            near_blocks.sort();
            near_blocks.dedup();
        }
        near_blocks
    }

    /// For each `lane` in `active_lanes` of `block`, sets
    /// `adjacency[lane * other_blocks.len() + i]` to the mask of its neighbors in
    /// `other_blocks[i]`.
    fn fill_adjacency(
        &self,
        block: usize,
        active_lanes: Mask,
        other_blocks: &[usize],
        adjacency: &mut [Mask],
    ) {
        let points = &self.tree.points;
        let query_block = self.tree.prepare_query_block(block, active_lanes, &self.tree);
        vectorized!(simd => for (i, &other_block) in other_blocks.iter().enumerate() {
            runtime::check_cancelled();
            query_block.measure_tile(
                simd,
                active_lanes,
                other_block,
                #[inline(always)]
                |lane, distances| {
                    let candidates = points.valid_lanes(other_block)
                        & !(Mask::from(other_block == block) << lane);
                    let point_index = block * LANES + lane;
                    adjacency[lane * other_blocks.len() + i] = candidates
                        & self.compute_adjacency_mask(simd, point_index, other_block, distances);
                },
            );
        });
    }

    #[inline(always)]
    fn compute_adjacency_mask<S: Simd>(
        &self,
        simd: S,
        point_index: usize,
        other_block: usize,
        distances: F64x32<S>,
    ) -> Mask {
        let Some(Cutoffs { ranks, kth_distances, kth_ranks }) = &self.cutoffs else {
            return distances.lt(F64x32::splat(simd, self.radius));
        };
        let (block, lane) = to_block_and_lane(point_index);
        let own_cutoff = F64x32::splat(simd, kth_distances[block][lane]);
        let other_cutoffs = F64x32::load(simd, &kth_distances[other_block]);
        let within_own_rank = lanes_lt(simd, &ranks[other_block], kth_ranks[block][lane] + 1);
        let within_other_rank = !lanes_lt(simd, &kth_ranks[other_block], ranks[block][lane]);
        distances.lt(own_cutoff.max(other_cutoffs))
            | distances.le(own_cutoff) & within_own_rank
            | distances.le(other_cutoffs) & within_other_rank
    }
}

/// Returns the triple counts of the rows in the blocks of `batch`. Their adjacency bit sets are
/// stored, and intersected with that of each of their neighbors in turn.
fn count_batch_triples(graph: &RadiusGraph, batch: Range<usize>) -> Vec<TripleCounts> {
    let points = &graph.tree.points;
    let near_blocks = graph.find_near_blocks(batch);
    let word_count = near_blocks.len();
    let batch_offset = near_blocks.partition_point(|&block| block < batch.start);
    let block_count = batch.end - batch.start;
    let mut batch_adjacency = vec![0; block_count * LANES * word_count];
    for (block, adjacency) in batch.into_iter().zip(batch_adjacency.chunks_mut(LANES * word_count))
    {
        graph.fill_adjacency(block, points.valid_lanes(block), &near_blocks, adjacency);
    }
    let init_counts = |adjacency: &[Mask]| {
        let degree: u64 = adjacency.iter().map(|mask| u64::from(mask.count_ones())).sum();
        TripleCounts { total: degree * degree.saturating_sub(1), closed: 0 }
    };
    let mut triples: Vec<TripleCounts> = batch_adjacency
        .chunks(word_count)
        .take(points.len() - batch.start * LANES)
        .map(init_counts)
        .collect();

    let mut neighbor_adjacency = vec![0; LANES * word_count];
    for (word_index, &block) in near_blocks.iter().enumerate() {
        let neighbor_lanes = batch_adjacency
            .iter()
            .skip(word_index)
            .step_by(word_count)
            .fold(0, |union, mask| union | mask);
        graph.fill_adjacency(block, neighbor_lanes, &near_blocks, &mut neighbor_adjacency);
        vectorized!(_ => for lane in iter_lanes(neighbor_lanes) {
            let neighbor_bits = &neighbor_adjacency[lane * word_count..][..word_count];
            let batch_masks = &neighbor_bits[batch_offset..][..block_count];
            for (block_offset, &mask) in batch_masks.iter().enumerate() {
                for lane in iter_lanes(mask) {
                    let i = block_offset * LANES + lane;
                    let row_bits = &batch_adjacency[i * word_count..][..word_count];
                    triples[i].closed += count_common_bits(row_bits, neighbor_bits);
                }
            }
        });
    }
    triples
}

#[inline(always)]
fn count_common_bits(a: &[Mask], b: &[Mask]) -> u64 {
    let (a_pairs, a_last) = a.as_chunks::<2>();
    let (b_pairs, b_last) = b.as_chunks::<2>();
    let concat_masks = |[low, high]: [Mask; 2]| u64::from(low) | u64::from(high) << LANES;
    let mut count = 0;
    for (&a, &b) in a_pairs.iter().zip(b_pairs) {
        count += u64::from((concat_masks(a) & concat_masks(b)).count_ones());
    }
    count
        + a_last
            .first()
            .zip(b_last.first())
            .map_or_default(|(a, b)| u64::from((a & b).count_ones()))
}
