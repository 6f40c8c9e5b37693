//! A cache-blocked scan over pairs of points, which feeds the top-k lists.
//!
//! Each unordered pair is prefiltered once. A pair that passes is a candidate for the lists of both
//! its points. A point is *active* if it has a list, and pairs of inactive points are skipped.

use std::sync::Arc;

use fearless_simd::Simd;

use super::prefilter::QuantizedPoints;
use super::top_k::{Candidate, ConcurrentTopK, INACTIVE};
use crate::data::{LANES, LaneArray, Mask, PointIndex, Rank, collect_mask, iter_lanes};
use crate::kernels::{FilteredTile, PackedRow, QuantizedBlock, Reranker, lanes_eq};
use crate::neighbors::neighbor::Neighbor;
use crate::neighbors::query::{ComponentBounds, KnnQuery};
use crate::runtime::{self, parallel, progress, vectorized};

/// The maximum number of points in a *band*: the rows of the distance matrix that stay in the L2
/// cache while blocks of columns are streamed against them.
const MAX_BAND_ROWS: usize = 512;

/// Candidates are buffered until there are this many, or their tile ends, to amortize locking.
const CANDIDATE_BATCH_SIZE: usize = 64;

/// The weights that a scan stores in the lists.
#[derive(Clone, Copy)]
pub(crate) enum ScanMode<'a> {
    /// Estimated weights, which the prefilter alone can usually provide.
    Estimates,
    /// Lower bounds on the weights.
    LowerBounds,
    /// Exact weights.
    Exact,
    /// Exact weights, but none above the bound of the query point's component.
    ExactWithinBounds(ComponentBounds<'a>),
}

/// Returns whether to skip a pair of point indices, because another part of the scan covers it.
pub(crate) type SkipPair<'a> = &'a (dyn Fn(usize, usize) -> bool + Sync);

pub(crate) struct PairScan<'a> {
    query: KnnQuery<'a>,
    quantized: Arc<QuantizedPoints>,
    mode: ScanMode<'a>,
    lists: ConcurrentTopK<'a>,
}

/// Up to 32 points that form the rows or the columns of a tile.
struct TileSide<'a> {
    /// The points, in ascending order.
    point_indices: &'a [PointIndex],
    /// The quantized points, padded with copies of the last one.
    packed_rows: [PackedRow<'a, f32>; LANES],
    /// The component of each point. In a query without components, each point is its own.
    components: LaneArray<u32>,
    /// The component of all the points, if they have the same one.
    common_component: Option<u32>,
    /// The core distances as filter values, if the query has core distances.
    core_distances: LaneArray<f32>,
    /// The tie-break ranks, which are also only loaded if the query has core distances.
    ranks: LaneArray<Rank>,
}

/// The per-task state for processing the pairs that pass the prefilter.
struct ScanBuffers<'a> {
    reranker: Reranker<'a>,
    skip_pair: SkipPair<'a>,
    /// The buffered candidates for the lists of the tile's rows, and for those of its columns.
    candidates: [Vec<Candidate>; 2],
}

impl<'a> PairScan<'a> {
    /// Creates a scan that fills `lists`, which holds one list of equal length for each of
    /// `point_indices`. All other points are inactive.
    pub fn new(
        query: KnnQuery<'a>,
        quantized: Arc<QuantizedPoints>,
        mode: ScanMode<'a>,
        point_indices: &[PointIndex],
        lists: &'a mut [Neighbor],
    ) -> Self {
        let bounds =
            if let ScanMode::ExactWithinBounds(bounds) = mode { Some(bounds) } else { None };
        let lists = ConcurrentTopK::new(query, quantized.clone(), bounds, point_indices, lists);
        Self { query, quantized, mode, lists }
    }

    /// Scans every pair of `point_indices`, which must be ascending.
    pub fn scan_within(&self, point_indices: &[PointIndex]) {
        let (active, inactive) = self.partition_active(point_indices);
        let bands: Vec<&[PointIndex]> = active.chunks(select_band_size(active.len())).collect();
        let band_count = bands.len();
        let active_fraction =
            active.len() as f64 / (active.len() + 2 * inactive.len()).max(1) as f64;
        // Bands that are close in tree order hold close points, so scanning them first tightens
        // the thresholds early.
        progress::track_fraction(active_fraction, || {
            for offset in progress::track_items(0..band_count / 2 + 1) {
                let task_count = if 2 * offset == band_count { offset } else { band_count };
                parallel::for_each(0..task_count, |i| {
                    self.scan_band(bands[i], bands[(i + offset) % band_count], &|_, _| false);
                });
            }
        });
        self.scan_cross_product(&active, &inactive, &|_, _| false);
    }

    /// Scans every pair of one of `points_a` and one of `points_b`, unless `skip_pair` excludes it.
    /// The two slices must be ascending and disjoint.
    pub fn scan_between(
        &self,
        points_a: &[PointIndex],
        points_b: &[PointIndex],
        skip_pair: SkipPair,
    ) {
        let (active_a, inactive_a) = self.partition_active(points_a);
        self.scan_cross_product(&active_a, points_b, skip_pair);
        self.scan_cross_product(&inactive_a, &self.partition_active(points_b).0, skip_pair);
    }

    /// Splits `point_indices` into the active and the inactive points.
    fn partition_active(&self, point_indices: &[PointIndex]) -> (Vec<PointIndex>, Vec<PointIndex>) {
        point_indices
            .iter()
            .partition(|&&point_index| self.lists.get_threshold(point_index as usize) != INACTIVE)
    }

    /// Scans `row_points` × `column_points` in parallel. Each band of rows starts at the chunk of
    /// columns that is nearest to it in tree order.
    fn scan_cross_product(
        &self,
        row_points: &[PointIndex],
        column_points: &[PointIndex],
        skip_pair: SkipPair,
    ) {
        let chunks: Vec<&[PointIndex]> =
            column_points.chunks(runtime::scale_task_size(8 * MAX_BAND_ROWS)).collect();
        let tasks = row_points.chunks(MAX_BAND_ROWS).flat_map(|band| {
            let nearest_index = chunks.partition_point(|chunk| chunk[chunk.len() - 1] < band[0]);
            let (earlier_chunks, later_chunks) = chunks.split_at(nearest_index);
            later_chunks.iter().chain(earlier_chunks.iter().rev()).map(move |&chunk| (band, chunk))
        });
        parallel::for_each_tracked(tasks, |(band, chunk)| self.scan_band(band, chunk, skip_pair));
    }

    /// Scans `band` × `column_points` tile by tile. If they are the same points, only one triangle
    /// of the matrix is scanned.
    fn scan_band(&self, band: &[PointIndex], column_points: &[PointIndex], skip_pair: SkipPair) {
        let tree = self.query.tree;
        let is_diagonal = band[0] == column_points[0];
        let row_sides: Vec<TileSide> =
            band.chunks(LANES).map(|point_indices| self.load_side(point_indices)).collect();
        let reranker = Reranker::new(&tree.fitted_metric.norm, &tree.points, &tree.points);
        let mut buffers = ScanBuffers { reranker, skip_pair, candidates: Default::default() };
        let mut column_block = QuantizedBlock::empty();
        let mut tile = FilteredTile::new();
        for (chunk_index, other_indices) in column_points.chunks(LANES).enumerate() {
            runtime::check_cancelled();
            let columns = self.load_side(other_indices);
            let mut is_block_packed = false;
            let valid_lanes = Mask::MAX >> (LANES - other_indices.len());
            let side_count = if is_diagonal { chunk_index + 1 } else { row_sides.len() };
            for rows in row_sides[..side_count].iter().rev() {
                if rows.common_component.is_some()
                    && rows.common_component == columns.common_component
                {
                    continue;
                }
                let thresholds = [
                    self.lists.get_thresholds(rows.point_indices),
                    self.lists.get_thresholds(columns.point_indices),
                ];
                if self.are_beyond_thresholds([rows, &columns], &thresholds) {
                    continue;
                }
                if !std::mem::replace(&mut is_block_packed, true) {
                    column_block.pack_rows(&columns.packed_rows);
                }
                let passed_rows = self.quantized.quantizer.filter_tile(
                    (&rows.packed_rows[..rows.point_indices.len()], &thresholds[0]),
                    (&column_block, &thresholds[1]),
                    &mut tile,
                );
                if passed_rows == 0 {
                    continue;
                }
                let last_ranks = (self.query.core_distances).map(|_| {
                    [rows, &columns].map(|side| self.lists.get_last_ranks(side.point_indices))
                });
                vectorized!(simd => for row_lane in iter_lanes(passed_rows) {
                    let mut candidate_lanes = tile.masks[row_lane]
                        & valid_lanes
                        & !lanes_eq(simd, &columns.components, rows.components[row_lane]);
                    if rows.point_indices[0] == other_indices[0] {
                        candidate_lanes &= (1 << row_lane) - 1;
                    }
                    let filter_values = &tile.values[row_lane];
                    if let Some(last_ranks) = &last_ranks {
                        candidate_lanes &= filter_by_core_distances(
                            [rows, &columns],
                            row_lane,
                            filter_values,
                            &thresholds,
                            last_ranks,
                        );
                    }
                    let point_index = rows.point_indices[row_lane] as usize;
                    let tile_row = TileRow { point_index, other_indices, filter_values };
                    self.process_row(simd, tile_row, candidate_lanes, &mut buffers);
                    self.flush_candidates(&mut buffers, CANDIDATE_BATCH_SIZE);
                });
                self.flush_candidates(&mut buffers, 1);
            }
        }
    }

    /// Gathers the quantized rows and the query attributes of up to 32 `point_indices`.
    fn load_side<'s>(&'s self, point_indices: &'s [PointIndex]) -> TileSide<'s> {
        let get_point_index =
            |lane: usize| point_indices[lane.min(point_indices.len() - 1)] as usize;
        let packed_rows =
            std::array::from_fn(|lane| self.quantized.rows.get_row(get_point_index(lane)));
        let components = LaneArray(std::array::from_fn(|lane| {
            let point_index = get_point_index(lane);
            self.query.components.map_or(point_index as u32, |attribute| attribute.get(point_index))
        }));
        let common_component =
            (components == LaneArray::splat(components[0])).then_some(components[0]);
        let mut core_distances = LaneArray::splat(0.0);
        let mut ranks = LaneArray::splat(0);
        if let Some(attribute) = self.query.core_distances {
            for lane in 0..point_indices.len() {
                core_distances[lane] =
                    self.quantized.quantizer.to_filter_value(attribute.get(get_point_index(lane)));
                ranks[lane] = self.query.get_rank(get_point_index(lane));
            }
        }
        TileSide { point_indices, packed_rows, components, common_component, core_distances, ranks }
    }

    /// Returns whether each of `sides` lies within one k-d tree leaf, and the distance between
    /// those leaves' bounding boxes exceeds all `thresholds`, so that the tile can be skipped.
    fn are_beyond_thresholds(
        &self,
        sides: [&TileSide; 2],
        thresholds: &[LaneArray<f32>; 2],
    ) -> bool {
        let tree = self.query.tree;
        let [[block_a, last_block_a], [block_b, last_block_b]] =
            sides.map(|TileSide { point_indices, .. }| {
                [point_indices[0], point_indices[point_indices.len() - 1]]
                    .map(|point_index| point_index as usize / LANES)
            });
        tree.can_prune && (block_a, block_b) == (last_block_a, last_block_b) && {
            let box_distance = tree
                .fitted_metric
                .norm
                .measure_box_to_box(tree.get_block_bounds(block_a), tree.get_block_bounds(block_b));
            let lower_bound = self.quantized.quantizer.to_filter_value(box_distance).next_down();
            let all_thresholds = thresholds[0].iter().chain(thresholds[1].iter());
            all_thresholds.fold(true, |are_below, &threshold| are_below & (threshold < lower_bound))
        }
    }

    /// Computes the weights that the scan mode requires for the `candidate_lanes` of `tile_row`,
    /// and buffers each pair as a candidate for both its points.
    #[inline(always)]
    fn process_row<S: Simd>(
        &self,
        simd: S,
        tile_row: TileRow,
        candidate_lanes: Mask,
        buffers: &mut ScanBuffers,
    ) {
        let TileRow { point_index, other_indices, filter_values } = tile_row;
        let quantizer = &self.quantized.quantizer;
        let points = &self.query.tree.points;
        let ScanBuffers { reranker, skip_pair, candidates } = buffers;
        reranker.filter_and_rerank(
            simd,
            (point_index, other_indices, candidate_lanes),
            candidates,
            #[inline(always)]
            |candidates, lane| {
                let other_index = other_indices[lane] as usize;
                let filter_value = filter_values[lane];
                let threshold = f32::max(
                    self.lists.get_threshold(point_index),
                    self.lists.get_threshold(other_index),
                );
                let rows = &self.quantized.rows;
                let rows = [rows.get_row(point_index), rows.get_row(other_index)];
                let estimate = match self.mode {
                    _ if quantizer.is_tight(filter_value, rows) => Some(filter_value),
                    ScanMode::Estimates => quantizer.estimate_distance(filter_value, rows),
                    _ => None,
                };
                if estimate.unwrap_or(filter_value) > threshold
                    || skip_pair(point_index, other_index)
                {
                    return false;
                }
                // This is a lower bound on the reduced distance, except in `ScanMode::Estimates`.
                let distance = match estimate {
                    Some(estimate) => quantizer.to_reduced_distance(estimate),
                    None => quantizer.refine_lower_bound(
                        simd,
                        filter_value,
                        (points, point_index),
                        (points, other_index),
                    ),
                };
                if let ScanMode::Estimates | ScanMode::LowerBounds = self.mode {
                    self.buffer_pair(candidates, point_index, other_index, distance);
                    return false;
                }
                let lists = &self.lists;
                lists.may_accept(self.build_candidate(point_index, other_index, distance))
                    || lists.may_accept(self.build_candidate(other_index, point_index, distance))
            },
            #[inline(always)]
            |candidates, other_index, distance| {
                self.buffer_pair(candidates, point_index, other_index, distance)
            },
        );
    }

    /// Returns `other_index`, at the reduced `distance`, as a candidate neighbor of `point_index`.
    #[inline(always)]
    fn build_candidate(&self, point_index: usize, other_index: usize, distance: f64) -> Candidate {
        (point_index as PointIndex, self.query.build_neighbor(point_index, other_index, distance))
    }

    /// Adds the pair to `candidates` for each of `row_point` and `column_point` whose threshold the
    /// reduced `distance` meets. Pushing and then truncating avoids an unpredictable branch.
    #[inline(always)]
    fn buffer_pair(
        &self,
        candidates: &mut [Vec<Candidate>; 2],
        row_point: usize,
        column_point: usize,
        distance: f64,
    ) {
        let filter_value = self.quantized.quantizer.to_filter_value(distance);
        let directed_pairs = [(row_point, column_point), (column_point, row_point)];
        for (buffer, (point_index, other_index)) in candidates.iter_mut().zip(directed_pairs) {
            buffer.push(self.build_candidate(point_index, other_index, distance));
            let is_rejected = filter_value > self.lists.get_threshold(point_index);
            buffer.truncate(buffer.len() - usize::from(is_rejected));
        }
    }

    /// Drains each candidate buffer that has at least `min_count` entries into the lists.
    #[inline(always)]
    fn flush_candidates(&self, buffers: &mut ScanBuffers, min_count: usize) {
        for buffer in buffers.candidates.iter_mut().filter(|buffer| buffer.len() >= min_count) {
            self.lists.insert_candidates(buffer);
            buffer.clear();
        }
    }
}

/// Returns the lanes of `columns` whose pair with `row_lane` of `rows` may improve either point's
/// list under mutual reachability.
///
/// Every point within a point's core distance passes the prefilter. These pairs tie in weight, so
/// comparing their ranks with `last_ranks` rejects most of them.
#[inline(always)]
fn filter_by_core_distances(
    [rows, columns]: [&TileSide; 2],
    row_lane: usize,
    filter_values: &LaneArray<f32>,
    thresholds: &[LaneArray<f32>; 2],
    last_ranks: &[LaneArray<Rank>; 2],
) -> Mask {
    collect_mask((0..LANES).map(
        #[inline(always)]
        |lane| {
            let weight = filter_values[lane]
                .max(rows.core_distances[row_lane])
                .max(columns.core_distances[lane]);
            (weight <= thresholds[0][row_lane]) & (columns.ranks[lane] < last_ranks[0][row_lane])
                | (weight <= thresholds[1][lane]) & (rows.ranks[row_lane] < last_ranks[1][lane])
        },
    ))
}

/// One row of a tile: the filter values from `point_index` to each of `other_indices`.
pub(crate) struct TileRow<'a> {
    pub point_index: usize,
    pub other_indices: &'a [PointIndex],
    pub filter_values: &'a LaneArray<f32>,
}

/// Returns the number of points per band: a multiple of the block size, and small enough that
/// `point_count` points give each thread several bands.
fn select_band_size(point_count: usize) -> usize {
    let band_size =
        (point_count / (4 * rayon::current_num_threads())).clamp(MAX_BAND_ROWS / 4, MAX_BAND_ROWS);
    runtime::scale_task_size(band_size).next_multiple_of(LANES)
}
