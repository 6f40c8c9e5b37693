//! Adaptive probing: selects the IVF cells that each point searches, and scans the resulting pairs.
//!
//! A point probes every cell within a *probe radius*, instead of a fixed number of cells. Probing
//! is symmetric: a point is compared with the members of its own cell, the members of the cells
//! that it probes, and the points that probe its own cell. A pair is missed only if neither point
//! probes the other's cell, which takes about a third as many probes as independent queries would.

use super::index::{Assignments, IvfIndex, find_nearest_cell, fold_values};
use crate::data::{
    LANES, Mask, PointIndex, collect_mask, iter_lanes, sample_evenly, to_block_and_lane,
};
use crate::math::fast_min;
use crate::neighbors::brute_force::pair_scan::PairScan;
use crate::neighbors::brute_force::prefilter::QuantizedPoints;
use crate::neighbors::kdtree::tree::MIXED_COMPONENTS;
use crate::neighbors::query::KnnQuery;
use crate::runtime::{self, parallel, progress};

/// The number of points whose probe masks are buffered before they are regrouped by cell.
const ROWS_PER_BATCH: usize = 1 << 14;

/// An IVF index, combined with the constraints of one k-NN query.
pub(crate) struct IvfQuery<'a> {
    pub query: KnnQuery<'a>,
    quantized: &'a QuantizedPoints,
    pub index: &'a IvfIndex,
    /// For each cell, the component of all its points, [`MIXED_COMPONENTS`] or [`EMPTY_CELL`]. It
    /// is empty if the query has no components.
    cell_components: Vec<u32>,
}

/// The component of a cell that has no points.
const EMPTY_CELL: u32 = MIXED_COMPONENTS - 1;

impl<'a> IvfQuery<'a> {
    pub fn new(query: KnnQuery<'a>, quantized: &'a QuantizedPoints) -> Self {
        let index = query.tree.get_ivf_index(quantized);
        let mut ivf_query = Self { query, quantized, index, cell_components: Vec::new() };
        if let Some(components) = query.components {
            let find_common_component = |point_indices: &Vec<PointIndex>| {
                point_indices
                    .iter()
                    .map(|&point_index| components.get(point_index as usize))
                    .reduce(|a, b| if a == b { a } else { MIXED_COMPONENTS })
                    .unwrap_or(EMPTY_CELL)
            };
            ivf_query.cell_components =
                ivf_query.get_assignments().members.iter().map(find_common_component).collect();
        }
        ivf_query
    }

    /// Returns the cell assignments of all points, and computes them if they are not cached.
    fn get_assignments(&self) -> &'a Assignments {
        let IvfIndex { centroids, assignments, .. } = self.index;
        let point_count = self.query.tree.len();
        parallel::get_or_init_racy(assignments, || {
            centroids.assign_points(self.quantized, &sample_evenly(point_count, point_count))
        })
    }

    /// Returns `summarize_point(own_cell, cell_distances)` for each of `point_indices`.
    ///
    /// `cell_distances` holds the normalized distance to each centroid: 0 for the nearest eligible
    /// cell, and about 1 for the average cell. It is infinite for a cell that the query's
    /// components exclude. With this scale, a point that is in no clear cluster probes more cells.
    pub fn map_cell_distances<T: Send>(
        &self,
        point_indices: &[PointIndex],
        summarize_point: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Vec<T> {
        self.index.centroids.map_distances(
            self.quantized,
            point_indices,
            #[inline(always)]
            |point_index, distances| {
                let (own_cell, mut min_distance) = find_nearest_cell(distances);
                let mean_distance =
                    fold_values(distances, 0.0, |a, b| a + b) / distances.len() as f32;
                let mean_excess = mean_distance - min_distance;
                if let Some(components) = self.query.components {
                    let own_component = components.get(point_index);
                    for (distance, &component) in distances.iter_mut().zip(&self.cell_components) {
                        let is_excluded = (component == own_component) | (component == EMPTY_CELL);
                        *distance = if is_excluded { f32::INFINITY } else { *distance };
                    }
                    min_distance = fold_values(distances, f32::MAX, fast_min);
                }
                let scale = mean_excess.max(f32::MIN_POSITIVE).recip();
                distances
                    .iter_mut()
                    .for_each(|distance| *distance = (*distance - min_distance) * scale);
                summarize_point(own_cell as usize, distances)
            },
        )
    }

    /// Selects the cells that each of the ascending `point_indices` probes: the cells other than
    /// its own whose normalized distance is at most `select_radius(cell_distances)`.
    pub fn build_probe_lists(
        &self,
        point_indices: &[PointIndex],
        select_radius: impl Fn(&[f32]) -> f32 + Sync,
    ) -> ProbeLists<'a> {
        let IvfIndex { centroids, assignments, .. } = self.index;
        let point_count = self.query.tree.len();
        let mut probe_masks = vec![vec![0; point_count]; centroids.blocks.len()];
        let mut cell_indices = Vec::new();
        for batch in point_indices.chunks(runtime::scale_task_size(ROWS_PER_BATCH)) {
            let batch_probes = self.map_cell_distances(
                batch,
                #[inline(always)]
                |own_cell, cell_distances| {
                    let radius = select_radius(cell_distances).min(f32::MAX);
                    cell_distances[own_cell] = f32::INFINITY;
                    let mut point_masks = Vec::with_capacity(centroids.blocks.len());
                    for chunk in cell_distances.chunks(LANES) {
                        let mask = collect_mask(chunk.iter().map(|&distance| distance <= radius));
                        point_masks.push(mask);
                    }
                    (own_cell as u32, point_masks)
                },
            );
            parallel::for_each(probe_masks.iter_mut().enumerate(), |(block_index, block_masks)| {
                batch.iter().zip(&batch_probes).for_each(|(&point_index, (_, point_masks))| {
                    block_masks[point_index as usize] = point_masks[block_index]
                });
            });
            cell_indices.extend(batch_probes.iter().map(|&(own_cell, _)| own_cell));
        }
        if point_indices.len() == point_count {
            assignments.get_or_init(|| {
                Assignments::new(centroids.cell_count, point_indices, cell_indices)
            });
        }
        ProbeLists { assignments: self.get_assignments(), probe_masks }
    }
}

/// The cells that each point probes.
pub(crate) struct ProbeLists<'a> {
    assignments: &'a Assignments,
    /// For each block of 32 cells and each point, the mask of the cells that the point probes.
    probe_masks: Vec<Vec<Mask>>,
}

impl ProbeLists<'_> {
    /// Returns all point indices, grouped by cell. In this order, most of a point's neighbors are
    /// already in the CPU cache.
    pub fn list_points_by_cell(&self) -> Vec<PointIndex> {
        self.assignments.members.concat()
    }

    /// Runs `scan` exactly once on each pair of points that share a cell, or of which one probes
    /// the other's cell.
    pub fn scan_pairs(&self, scan: &PairScan) {
        let Assignments { cell_indices, members } = self.assignments;
        progress::track_fraction(0.0, || {
            parallel::for_each(members, |cell_members| scan.scan_within(cell_members))
        });
        // If two points probe each other's cells, the cell with the lower index scans the pair.
        let skip_pair = |member_index: usize, query_index: usize| {
            let (block_index, lane) = to_block_and_lane(cell_indices[query_index] as usize);
            cell_indices[query_index] < cell_indices[member_index]
                && self.probe_masks[block_index][member_index] >> lane & 1 == 1
        };
        let cell_blocks = self.probe_masks.iter().zip(members.chunks(LANES));
        parallel::for_each_tracked(cell_blocks, |(block_masks, block_members)| {
            let mut queries_by_cell = vec![Vec::new(); LANES];
            for (point_index, &mask) in (0..).zip(block_masks) {
                iter_lanes(mask).for_each(|lane| queries_by_cell[lane].push(point_index));
            }
            let cells = queries_by_cell.into_iter().zip(block_members);
            parallel::for_each_tracked(cells, |(query_indices, cell_members)| {
                scan.scan_between(cell_members, &query_indices, &skip_pair);
            });
        });
    }
}
