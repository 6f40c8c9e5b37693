//! Re-ranking: exact distances for the few pairs that pass the prefilter.

use fearless_simd::Simd;

use crate::data::{LANES, Mask, PointIndex, iter_lanes, to_block_and_lane, transpose};
use crate::distance::{Norm, Points};

/// The number of targets whose distances are computed together, one per SIMD lane.
pub(crate) const RERANK_BATCH_SIZE: usize = 8;

/// The number of features of a batch that are copied and transposed at a time, in the L1 cache.
const FEATURES_PER_CHUNK: usize = 64;

/// Computes exact distances from single points of `queries` to selected points of `targets`.
pub(crate) struct Reranker<'a> {
    norm: &'a Norm,
    queries: &'a Points<'a>,
    targets: &'a Points<'a>,
    /// The coordinates of the query at `cached_point`.
    query: Vec<f64>,
    cached_point: Option<usize>,
    /// One chunk of features of a batch of targets, in row-major and in feature-major order.
    rows: Vec<[f64; FEATURES_PER_CHUNK]>,
    transposed: Vec<[f64; RERANK_BATCH_SIZE]>,
}

impl<'a> Reranker<'a> {
    pub fn new(norm: &'a Norm, queries: &'a Points<'a>, targets: &'a Points<'a>) -> Self {
        Self {
            norm,
            queries,
            targets,
            query: Vec::new(),
            rows: Vec::new(),
            cached_point: None,
            transposed: Vec::new(),
        }
    }

    /// Returns the number of targets in one block whose distances cost little more than one.
    fn batch_size(&self) -> usize {
        if self.targets.row_major.is_some() { RERANK_BATCH_SIZE } else { LANES }
    }

    /// Computes the exact distances from the query at `point_index` to the `candidate_lanes` of
    /// `target_indices` that pass `filter(state, lane)`, and calls `accept(state, target_index,
    /// distance)` for each. `filter` sees the updates that earlier batches made to `state`.
    #[inline(always)]
    pub fn filter_and_rerank<S: Simd, T>(
        &mut self,
        simd: S,
        (point_index, target_indices, candidate_lanes): (usize, &[PointIndex], Mask),
        state: &mut T,
        filter: impl Fn(&mut T, usize) -> bool,
        accept: impl Fn(&mut T, usize, f64),
    ) {
        let mut pending = [0; LANES];
        let mut pending_count = 0;
        for lane in iter_lanes(candidate_lanes) {
            if filter(state, lane) {
                pending[pending_count] = target_indices[lane];
                pending_count += 1;
            }
            if pending_count == self.batch_size()
                || pending_count > 0 && candidate_lanes >> lane == 1
            {
                let mut distances = [0.0; LANES];
                self.compute_distances(
                    simd,
                    point_index,
                    &pending[..pending_count],
                    &mut distances[..pending_count],
                );
                for i in 0..std::mem::take(&mut pending_count) {
                    accept(state, pending[i] as usize, distances[i]);
                }
            }
        }
    }

    /// Writes the reduced distances from the query at `point_index` to the targets at
    /// `target_indices`, which must not be empty, into `out`.
    #[inline(always)]
    pub fn compute_distances<S: Simd>(
        &mut self,
        simd: S,
        point_index: usize,
        target_indices: &[PointIndex],
        out: &mut [f64],
    ) {
        let feature_count = self.queries.feature_count;
        let target_block_index = target_indices[0] as usize / LANES;
        if target_indices.len() > RERANK_BATCH_SIZE
            && target_indices
                .iter()
                .all(|&target_index| target_index as usize / LANES == target_block_index)
        {
            let (query_block_index, lane) = to_block_and_lane(point_index);
            let query_block = self.queries.get_block(query_block_index);
            let target_block = self.targets.get_block(target_block_index);
            let distances =
                self.norm.measure_row_to_block(simd, &query_block, lane, &target_block).store();
            return out
                .iter_mut()
                .zip(target_indices)
                .for_each(|(out, &target_index)| *out = distances[target_index as usize % LANES]);
        }
        self.query.resize(feature_count, 0.0);
        self.rows.resize(RERANK_BATCH_SIZE, [0.0; _]);
        self.transposed.resize(FEATURES_PER_CHUNK, [0.0; _]);
        if self.cached_point.replace(point_index) != Some(point_index) {
            self.queries.copy_point(point_index, 0, &mut self.query);
        }
        let batches = target_indices.chunks(RERANK_BATCH_SIZE);
        for (batch, out) in batches.zip(out.chunks_mut(RERANK_BATCH_SIZE)) {
            let mut sums = [0.0; RERANK_BATCH_SIZE];
            for start in (0..feature_count).step_by(FEATURES_PER_CHUNK) {
                let transposed =
                    &mut self.transposed[..FEATURES_PER_CHUNK.min(feature_count - start)];
                for (&target_index, row) in batch.iter().zip(&mut self.rows) {
                    let row = &mut row[..transposed.len()];
                    self.targets.copy_point(target_index as usize, start, row);
                }
                let rows = std::array::from_fn(|i| &self.rows[i][..]);
                transpose::<_, RERANK_BATCH_SIZE>(rows, transposed);
                sums = self.norm.add_lane_terms(simd, sums, (&self.query, start), transposed);
            }
            out[..batch.len()].copy_from_slice(&sums[..batch.len()]);
        }
    }
}
