//! Approximate k-NN search in the IVF index, calibrated on a sample to reach a target recall.
//!
//! An exact search for a sample of points gives the ground truth. Each true neighbor is found from
//! some probe radius on, so the recall at every radius is known before the search runs. The first
//! attempt selects candidates by their quantized distance estimates. If its measured recall is too
//! low, the second attempt selects them exactly, and so attains the predicted recall. If the radius
//! would cover most pairs, the caller falls back to the exact search.
//!
//! Points in sparse regions miss the most neighbors, but are too few to affect the mean recall.
//! They are sampled separately, in strata by k-th neighbor distance, and a stratum with low recall
//! is searched again.

use std::cmp::Reverse;
use std::sync::Arc;

use super::index::IvfIndex;
use super::probing::{IvfQuery, ProbeLists};
use crate::data::{PointIndex, invert_permutation, sample_evenly};
use crate::distance::{FittedMetric, MIN_ROW_MAJOR_FEATURES};
use crate::neighbors::brute_force::knn::{
    replace_lists, scan_candidates, scan_nearest, schedule_all_pairs,
};
use crate::neighbors::brute_force::pair_scan::{PairScan, ScanMode};
use crate::neighbors::brute_force::prefilter::QuantizedPoints;
use crate::neighbors::neighbor::Neighbor;
use crate::neighbors::query::KnnQuery;
use crate::runtime::{self, parallel, progress, sort};

/// The target for both recall@[`RECALL_K`] and recall@k.
const MIN_RECALL: f64 = 0.98;

/// The number of nearest neighbors at which the recall is calibrated and reported, for any `k`.
const RECALL_K: usize = 10;

/// The number of points whose exact neighbors form the ground truth.
const SAMPLE_SIZE: usize = 512;

/// The number of standard errors by which the predicted recall must exceed [`MIN_RECALL`].
const PLANNED_Z_SCORE: f64 = 3.0;

/// The number of standard errors by which the measured recall must exceed [`MIN_RECALL`].
const CHECKED_Z_SCORE: f64 = 2.5;

/// The approximate cost of a pair in an IVF scan, relative to a pair in a scan of all pairs.
const IVF_PAIR_COST_FACTOR: f64 = 1.5;

/// The number of cells that a point probes (`nprobe`) in a search for the nearest point of another
/// component. That search has no recall target.
const OTHER_COMPONENT_PROBES: usize = 8;

/// The number of points per stratum that are searched exactly. It is also the size of the first
/// stratum, which holds the points with the largest k-th neighbor distances.
const STRATUM_SAMPLE_SIZE: usize = 96;

/// The ratio of each stratum's size to that of the previous one.
const STRATUM_GROWTH: usize = 3;

/// The number of standard errors by which the predicted recall of a stratum that is searched again
/// must exceed [`MIN_RECALL`].
const STRATUM_Z_SCORE: f64 = 1.0;

/// The recall below which a stratum is searched again.
const MIN_STRATUM_RECALL: f64 = 0.96;

/// Returns whether `fitted_metric` allows an approximate search, and there are enough features and
/// a large enough `point_count` for it to be faster than the exact search.
pub(crate) fn may_approximate(fitted_metric: &FittedMetric, point_count: usize) -> bool {
    !fitted_metric.is_exact
        && fitted_metric.coordinate_count() >= MIN_ROW_MAJOR_FEATURES
        && point_count / 2
            > runtime::scale_task_size(2 * estimate_overhead(point_count)).max(RECALL_K)
}

/// Estimates the cost of calibrating, training the index and selecting cells, in pairs per point.
fn estimate_overhead(point_count: usize) -> usize {
    SAMPLE_SIZE + 4 * IvfIndex::select_cell_count(point_count)
}

/// Estimates the number of pairs per point that a search among `point_count` points prefilters. The
/// estimate for an approximate search is typical of real embeddings.
pub(crate) fn estimate_filtered_pairs(fitted_metric: &FittedMetric, point_count: usize) -> usize {
    (point_count / 2).min(if may_approximate(fitted_metric, point_count) {
        10 * IvfIndex::select_cell_count(point_count)
    } else {
        usize::MAX
    })
}

/// Returns the approximate `k` nearest neighbors of every point as concatenated lists, or `None` if
/// the target recall cannot be reached at a lower cost than that of the exact search.
pub(crate) fn find_approximate_neighbors(
    query: &KnnQuery,
    quantized: &Arc<QuantizedPoints>,
    k: usize,
) -> Option<Vec<Neighbor>> {
    if query.tie_break_ranks.is_none() {
        // Break ties by point index, which depends on neither the threads nor the input row order.
        let ranks = query.tree.build_ranks(|point_index| point_index as u32);
        let ranked_query = KnnQuery { tie_break_ranks: Some(&ranks), ..*query };
        return find_approximate_neighbors(&ranked_query, quantized, k);
    }
    let tree = query.tree;
    let sample_k = k.max(RECALL_K);
    let point_indices = sample_evenly(tree.len(), tree.len());
    let sample = sample_stratified(tree.len(), SAMPLE_SIZE);
    let exact_neighbors = progress::track_fraction(0.05, || {
        scan_nearest(query, quantized, &sample, sample_k, &schedule_all_pairs(query))
    });
    let ground_truth = split_lists(&exact_neighbors, sample_k);
    let ivf_query = IvfQuery::new(*query, quantized);
    let radius = find_min_probe_radius(&ivf_query, &sample, &ground_truth, Probing::Symmetric)?;
    let probe_lists = ivf_query.build_probe_lists(&point_indices, |_| radius);
    let points_by_cell = probe_lists.list_points_by_cell();
    let list_indices = invert_permutation(&points_by_cell);

    [ScanMode::Estimates, ScanMode::LowerBounds].into_iter().find_map(|mode| {
        let lists_by_cell =
            probe_nearest(query, quantized, mode, (&points_by_cell, k), &probe_lists);
        let mut lists = parallel::collect(lists_by_cell.len(), 1 << 16, |i| {
            lists_by_cell[list_indices[i / k] as usize * k + i % k]
        });
        let recalls = [RECALL_K, k]
            .map(|recall_k| Recall::from_lists(&lists, k, &sample, &ground_truth, recall_k));
        // For a smaller `k`, the radius is still calibrated for `RECALL_K` neighbors, but only `k`
        // of them can be checked.
        let z_score = if k < RECALL_K { 0.0 } else { CHECKED_Z_SCORE };
        recalls.iter().all(|recall| recall.is_sufficient(z_score)).then(|| {
            tree.record_recall(recalls[0].mean);
            progress::track_fraction(0.0, || {
                repair_sparse_rows(query, quantized, &ivf_query, k, &mut lists)
            });
            lists
        })
    })
}

/// Like [`find_approximate_neighbors`], but only for the ascending `point_indices`, which must be
/// numerous enough to repay the training of the index.
pub(crate) fn find_approximate_neighbors_of(
    query: &KnnQuery,
    quantized: &Arc<QuantizedPoints>,
    point_indices: &[PointIndex],
    k: usize,
) -> Option<Vec<Neighbor>> {
    let tree = query.tree;
    if !may_approximate(&tree.fitted_metric, tree.len())
        || point_indices.len() < runtime::scale_task_size(estimate_overhead(tree.len()))
    {
        return None;
    }
    let ranks = tree.build_ranks(|point_index| point_index as u32);
    let query = &KnnQuery { tie_break_ranks: query.tie_break_ranks.or(Some(&ranks)), ..*query };
    let offsets = sample_stratified(point_indices.len(), SAMPLE_SIZE);
    let sample: Vec<PointIndex> = offsets.iter().map(|&i| point_indices[i as usize]).collect();
    let exact_neighbors = progress::track_fraction(0.05, || {
        scan_nearest(query, quantized, &sample, k, &schedule_all_pairs(query))
    });
    let ground_truth = split_lists(&exact_neighbors, k);
    let ivf_query = IvfQuery::new(*query, quantized);
    let radius = find_min_probe_radius(&ivf_query, &sample, &ground_truth, Probing::OneWay)?;
    let probe_lists = ivf_query.build_probe_lists(point_indices, |_| radius);
    Some(probe_nearest(query, quantized, ScanMode::LowerBounds, (point_indices, k), &probe_lists))
}

/// Improves the `lists` of the points in sparse regions: the quarter of the points with the largest
/// k-th neighbor distances. A stratum is searched again if its sampled recall is too low.
fn repair_sparse_rows(
    query: &KnnQuery,
    quantized: &Arc<QuantizedPoints>,
    ivf_query: &IvfQuery,
    k: usize,
    lists: &mut [Neighbor],
) {
    let point_count = query.tree.len();
    let kth_offset = k.min(RECALL_K) - 1;
    let mut keys = query.tree.map_points(|point_index| {
        (Reverse(lists[point_index * k + kth_offset].weight.to_bits()), point_index as PointIndex)
    });
    sort::by_key(&mut keys, |&key| key);
    let mut sparse_points: Vec<PointIndex> =
        keys[..point_count / 4].iter().map(|key| key.1).collect();
    let mut strata = Vec::new();
    let mut stratum_size = STRATUM_SAMPLE_SIZE;
    let mut remaining_points = &mut sparse_points[..];
    while let Some(stratum) =
        remaining_points.split_off_mut(..stratum_size.min(remaining_points.len()))
        && !stratum.is_empty()
    {
        stratum.sort_unstable();
        let sample = sample_stratified(stratum.len(), STRATUM_SAMPLE_SIZE)
            .into_iter()
            .map(|i| stratum[i as usize]);
        strata.push((sample.collect::<Vec<_>>(), &*stratum));
        stratum_size *= STRATUM_GROWTH;
    }
    let mut sampled_points: Vec<PointIndex> =
        strata.iter().flat_map(|(sample, _)| sample).copied().collect();
    sampled_points.sort_unstable();
    let exact_neighbors =
        scan_nearest(query, quantized, &sampled_points, k, &schedule_all_pairs(query));
    let exact_lists = split_lists(&exact_neighbors, k);

    for (sample, stratum) in strata.iter().filter(|(sample, stratum)| sample.len() < stratum.len())
    {
        let get_exact_list = |point_index: &PointIndex| {
            exact_lists[sampled_points.partition_point(|other_index| other_index < point_index)]
        };
        let ground_truth: Vec<&[Neighbor]> = sample.iter().map(get_exact_list).collect();
        if Recall::from_lists(lists, k, sample, &ground_truth, RECALL_K).mean < MIN_STRATUM_RECALL {
            let probing = Probing::Repair { lists, k };
            let radius = find_min_probe_radius(ivf_query, sample, &ground_truth, probing);
            let new_lists = match radius {
                Some(radius) => probe_nearest(
                    query,
                    quantized,
                    ScanMode::LowerBounds,
                    (stratum, k),
                    &ivf_query.build_probe_lists(stratum, |_| radius),
                ),
                None => scan_nearest(query, quantized, stratum, k, &schedule_all_pairs(query)),
            };
            merge_lists(lists, k, stratum, &new_lists);
        }
    }
    merge_lists(lists, k, &sampled_points, &exact_neighbors);
}

/// Returns the approximate nearest neighbor in another component for each of `point_indices`.
/// `query` must have components and tie-break ranks.
pub(crate) fn find_approximate_closest(
    query: &KnnQuery,
    point_indices: &[PointIndex],
) -> Vec<Neighbor> {
    let quantized = query.tree.get_quantized();
    let select_radius = |cell_distances: &[f32]| {
        let last_index = OTHER_COMPONENT_PROBES.min(cell_distances.len()) - 1;
        *cell_distances.to_vec().select_nth_unstable_by(last_index, f32::total_cmp).1
    };
    let probe_lists =
        IvfQuery::new(*query, &quantized).build_probe_lists(point_indices, select_radius);
    probe_nearest(query, &quantized, ScanMode::Estimates, (point_indices, 1), &probe_lists)
}

/// Returns the `k` nearest neighbors of each of `point_indices` among the pairs in `probe_lists`. A
/// point with fewer than `k` candidates there falls back to an exact search among all points.
fn probe_nearest(
    query: &KnnQuery,
    quantized: &Arc<QuantizedPoints>,
    mode: ScanMode,
    (point_indices, k): (&[PointIndex], usize),
    probe_lists: &ProbeLists,
) -> Vec<Neighbor> {
    let scan_probed_pairs = |scan: &PairScan| probe_lists.scan_pairs(scan);
    let mut lists = match mode {
        ScanMode::Estimates => {
            scan_candidates(query, quantized, mode, (point_indices, k), &scan_probed_pairs).0
        }
        _ => scan_nearest(query, quantized, point_indices, k, &scan_probed_pairs),
    };
    let incomplete_indices: Vec<usize> = (0..point_indices.len())
        .filter(|list_index| !lists[list_index * k + k - 1].is_found())
        .collect();
    replace_lists(&mut lists, (point_indices, k), &incomplete_indices, |point_indices, lists| {
        let exact_neighbors =
            scan_nearest(query, quantized, point_indices, k, &schedule_all_pairs(query));
        lists.copy_from_slice(&exact_neighbors);
    });
    lists
}

/// Splits `neighbors` into lists of length `k`, and trims the sentinels from the end of each.
fn split_lists(neighbors: &[Neighbor], k: usize) -> Vec<&[Neighbor]> {
    neighbors
        .chunks(k)
        .map(|list| &list[..list.partition_point(|neighbor| neighbor.is_found())])
        .collect()
}

/// Merges `new_lists`, which holds `k` neighbors for each of `point_indices`, into those points'
/// `lists`. Each list keeps its `k` nearest distinct neighbors.
fn merge_lists(
    lists: &mut [Neighbor],
    k: usize,
    point_indices: &[PointIndex],
    new_lists: &[Neighbor],
) {
    for (&point_index, new_list) in point_indices.iter().zip(new_lists.chunks(k)) {
        let list = &mut lists[point_index as usize * k..][..k];
        let mut neighbors = [list, new_list].concat();
        neighbors.sort_by_key(|neighbor| (neighbor.weight.to_bits(), neighbor.rank));
        neighbors.dedup_by(|a, b| a.is_found() && a.point_index == b.point_index);
        list.copy_from_slice(&neighbors[..k]);
    }
}

/// Returns one pseudorandom index from each of `sample_size` equal ranges of `0..point_count`,
/// using a linear congruential generator with a fixed seed.
///
/// Evenly spaced indices could coincide with the k-means training sample, whose points are closer
/// to their centroids than the others are.
fn sample_stratified(point_count: usize, sample_size: usize) -> Vec<PointIndex> {
    let sample_size = sample_size.min(point_count);
    let mut rng_state = 0_u64;
    Vec::from_fn(sample_size, |i| {
        rng_state = rng_state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        let start = i * point_count / sample_size;
        let end = (i + 1) * point_count / sample_size;
        (start + (rng_state >> 33) as usize % (end - start)) as PointIndex
    })
}

/// The way in which a search finds neighbors.
#[derive(Clone, Copy)]
enum Probing<'l> {
    /// All points probe, so a neighbor is also found if it probes the cell of the query point.
    Symmetric,
    /// Only the query points probe.
    OneWay,
    /// Only the query points probe, and keep the `k` neighbors that each has in `lists`.
    Repair { lists: &'l [Neighbor], k: usize },
}

/// Returns the smallest probe radius at which `sample` reaches the target recall of its
/// `ground_truth`, or `None` if that costs as much as the exact search.
fn find_min_probe_radius(
    ivf_query: &IvfQuery,
    sample: &[PointIndex],
    ground_truth: &[&[Neighbor]],
    probing: Probing,
) -> Option<f32> {
    let sample_cells = ivf_query
        .map_cell_distances(sample, |own_cell, cell_distances| (own_cell, cell_distances.to_vec()));
    // For each true neighbor of each sampled point, the smallest radius at which it is found.
    let tasks = sample.iter().zip(&sample_cells).zip(ground_truth);
    let required_radii = parallel::map(tasks, |((&point_index, cells), exact_list)| {
        let (own_cell, cell_distances) = cells;
        let neighbor_indices: Vec<PointIndex> =
            exact_list.iter().map(|neighbor| neighbor.point_index).collect();
        let mut radii = ivf_query.map_cell_distances(
            &neighbor_indices,
            |cell, reverse_distances| match probing {
                _ if cell == *own_cell => 0.0,
                Probing::Symmetric => cell_distances[cell].min(reverse_distances[*own_cell]),
                _ => cell_distances[cell],
            },
        );
        if let Probing::Repair { lists, k } = probing {
            let list = &lists[point_index as usize * k..][..k];
            for (radius, &neighbor_index) in radii.iter_mut().zip(&neighbor_indices) {
                if list.iter().any(|neighbor| neighbor.point_index == neighbor_index) {
                    *radius = 0.0;
                }
            }
        }
        radii
    });
    let predict_recall = |recall_k: usize, radius: f32| {
        Recall::from_counts(required_radii.iter().map(|radii| {
            let radii = &radii[..recall_k.min(radii.len())];
            let found_count = radii.iter().filter(|&&required| required <= radius).count();
            (found_count, radii.len())
        }))
    };
    let is_sufficient = |radius: f32| {
        [1, RECALL_K, usize::MAX].iter().all(|&recall_k| {
            let z_score = match probing {
                _ if recall_k == 1 => 0.0,
                Probing::Repair { .. } => STRATUM_Z_SCORE,
                _ => PLANNED_Z_SCORE,
            };
            predict_recall(recall_k, radius).is_sufficient(z_score)
        })
    };
    let mut sorted_radii = required_radii.concat();
    sorted_radii.sort_unstable_by(f32::total_cmp);
    let radius_index = sorted_radii.partition_point(|&radius| !is_sufficient(radius));
    let min_radius = *sorted_radii.get(radius_index)?;

    let probed_cells = sample_cells.iter().flat_map(|(_, cell_distances)| {
        (0..).zip(cell_distances).filter(|(_, distance)| **distance <= min_radius)
    });
    let pair_count: usize =
        probed_cells.map(|(cell_index, _)| ivf_query.index.get_cell_size(cell_index)).sum();
    let pairs_per_point = pair_count / sample.len();
    // If all points are searched, the exact search computes each pair once for both of its points.
    let divisor = if let Probing::Symmetric = probing { 2 } else { 1 };
    let exact_pair_count = ivf_query.query.tree.len() / divisor;
    let is_cheaper = IVF_PAIR_COST_FACTOR * (pairs_per_point as f64) < exact_pair_count as f64;
    is_cheaper.then_some(min_radius)
}

/// A sample estimate of the recall: the mean fraction of a point's true neighbors that were found.
struct Recall {
    mean: f64,
    standard_error: f64,
}

impl Recall {
    /// Measures recall@`recall_k` of `lists`, which holds `k` neighbors per point, against the
    /// `ground_truth` of `sample`. A neighbor that ties with the last true one counts as correct.
    fn from_lists(
        lists: &[Neighbor],
        k: usize,
        sample: &[PointIndex],
        ground_truth: &[&[Neighbor]],
        recall_k: usize,
    ) -> Self {
        Self::from_counts(sample.iter().zip(ground_truth).map(|(&point_index, exact_list)| {
            let expected = &exact_list[..recall_k.min(k).min(exact_list.len())];
            let actual = &lists[point_index as usize * k..][..expected.len()];
            let is_correct = |neighbor: &&Neighbor| {
                expected.last().is_some_and(|last| neighbor.weight <= last.weight)
            };
            (actual.iter().filter(is_correct).count(), expected.len())
        }))
    }

    /// Computes the recall from `counts`, which yields the numbers of found and of expected
    /// neighbors for each sampled point.
    fn from_counts(counts: impl Iterator<Item = (usize, usize)>) -> Self {
        let recalls: Vec<f64> = counts
            .map(|(found_count, expected_count)| match expected_count {
                0 => 1.0,
                _ => found_count as f64 / expected_count as f64,
            })
            .collect();
        let sample_size = recalls.len() as f64;
        let mean = recalls.iter().sum::<f64>() / sample_size;
        let sum_of_squares: f64 = recalls.iter().map(|recall| (recall - mean).powi(2)).sum();
        Self { mean, standard_error: sum_of_squares.sqrt() / sample_size }
    }

    /// Returns whether the mean exceeds [`MIN_RECALL`] by at least `z_score` standard errors.
    fn is_sufficient(&self, z_score: f64) -> bool {
        self.mean - z_score * self.standard_error >= MIN_RECALL
    }
}
