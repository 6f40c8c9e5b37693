//! A test of whether the rows labeled as noise form a class instead of a clustering algorithm's
//! noise.
//!
//! Noise has low density. The statistic is the AUC of the k-th neighbor distance: the probability
//! that it is larger for a noise row than for a non-noise row. It is near 1 for DBSCAN's noise at
//! k = `min_samples`, and near 0.5 for a class.
//!
//! Noise that was found in a projection, such as UMAP's, need not have low density in feature
//! space, but it is scattered among the clusters. If there are many classes, the noise rows must
//! therefore also be cohesive to count as a class.

use crate::context::{Dataset, NoisePolicy, PointSet, ScoringContext};
use crate::data::{LANES, LaneArray, NOISE, RowIndex, sample_evenly};
use crate::distance::Metric;
use crate::error::{Error, Result};
use crate::kernels::{Rounding, for_each_distance_row};
use crate::math::compensated_sum;
use crate::runtime::{self, parallel, sort};

/// The values of k over which the AUC is maximized, since the clustering algorithm's k is unknown.
const NEIGHBOR_COUNTS: [usize; 4] = [1, 4, 16, 64];

/// The smallest AUC that indicates noise, midway between the AUC of a class and that of a
/// clustering algorithm's noise.
const MIN_NOISE_AUC: f64 = 0.75;

/// The typical AUC of a clustering algorithm's noise. If the sample is too small to reject it by
/// two standard errors, the rows remain noise.
const TYPICAL_NOISE_AUC: f64 = 0.9;

/// With at most this many classes, the label -1 may be part of an ordinal scale such as -1, 0, 1,
/// so cohesion is not required.
const MAX_SCALE_CLASS_COUNT: usize = 2;

/// Cohesion is the chance-corrected fraction of a row's neighbors that share its label. To count as
/// a class, the noise rows need at least `MIN_COHESION`, and at least `MIN_COHESION_RATIO` times
/// the cohesion of the classes.
const MIN_COHESION: f64 = 0.2;
const MIN_COHESION_RATIO: f64 = 0.75;
const MAX_COHESION_NEIGHBOR_COUNT: usize = 16;

/// The number of noise rows, and of non-noise rows, that are sampled.
const SAMPLE_SIZE: usize = 128;

/// A preliminary test samples `QUICK_SAMPLE_SIZE` noise and non-noise rows each, and searches their
/// neighbors among `QUICK_REFERENCE_SIZE` rows.
const QUICK_SAMPLE_SIZE: usize = 16;
const QUICK_REFERENCE_SIZE: usize = 512;

/// Returns whether the [`NOISE`] rows are as dense as the others, which suggests that they are a
/// class.
///
/// The clustering may have used a metric other than `metric`, so the Euclidean and Gower metrics
/// are tested as well.
pub(crate) fn is_noise_dense(data: &Dataset, metric: Metric) -> Result<bool> {
    runtime::run(|| {
        let row_counts = [data.scored.len() - data.non_noise.len(), data.non_noise.len()];
        let variances = row_counts.map(|count| 1.0 / (12 * count.min(SAMPLE_SIZE)) as f64);
        let max_auc =
            MIN_NOISE_AUC.min(TYPICAL_NOISE_AUC - 2.0 * variances.iter().sum::<f64>().sqrt());
        if max_auc <= 0.5 {
            return Ok(false);
        }
        let rows = sort_by_hash(data, metric);
        let mut metrics = vec![metric];
        if !matches!(metric, Metric::Precomputed | Metric::Hamming)
            && data.features.reject_categories("").is_ok()
        {
            metrics.extend(
                [Metric::Euclidean, Metric::Gower].into_iter().filter(|&other| other != metric),
            );
        }
        for (metric_index, metric) in metrics.into_iter().enumerate() {
            let point_set = match ScoringContext::new(data, NoisePolicy::Include, metric, true) {
                // A noise row whose magnitude is too large for the metric is an outlier.
                Err(Error::MagnitudeTooLarge { .. }) => return Ok(false),
                context => context?.point_set,
            };
            let reference_rows = sample_rows(&rows, QUICK_REFERENCE_SIZE);
            let quick_sample =
                sample_neighbors(data, &point_set, &rows, QUICK_SAMPLE_SIZE, &reference_rows)?;
            if quick_sample.compute_auc() >= TYPICAL_NOISE_AUC {
                return Ok(false);
            }
            let sample = sample_neighbors(data, &point_set, &rows, SAMPLE_SIZE, &point_set.rows)?;
            let needs_cohesion = metric_index == 0 && data.classes.len() > MAX_SCALE_CLASS_COUNT;
            if sample.compute_auc() >= max_auc || needs_cohesion && !is_cohesive(data, &sample) {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

fn is_cohesive(data: &Dataset, sample: &Sample) -> bool {
    let k = sample.max_neighbor_count.min(MAX_COHESION_NEIGHBOR_COUNT);
    let compute_fraction = |row_count: usize| row_count as f64 / data.scored.len() as f64;
    let compute_cohesion = |lists: &[Vec<Neighbor>], chance_fraction: f64| {
        let neighbors = lists.iter().flat_map(|list| list.iter().take(k));
        let match_count = neighbors.filter(|neighbor| neighbor.has_same_label).count();
        (match_count as f64 / (k * lists.len()) as f64 - chance_fraction) / (1.0 - chance_fraction)
    };
    let non_noise_fraction = compute_fraction(data.non_noise.len());
    let squared_fractions = data.classes.iter().map(|class| compute_fraction(class.len()).powi(2));
    let class_cohesion = compute_cohesion(
        &sample.non_noise,
        compensated_sum(squared_fractions) / non_noise_fraction,
    );
    compute_cohesion(&sample.noise, 1.0 - non_noise_fraction)
        >= MIN_COHESION.max(MIN_COHESION_RATIO * class_cohesion)
}

/// Returns the scored rows in an order that depends only on their content.
fn sort_by_hash(data: &Dataset, metric: Metric) -> Vec<RowIndex> {
    let rows = &data.scored.rows[..];
    if metric == Metric::Precomputed {
        return rows.to_vec();
    }
    let mut hashes = vec![0; rows.len()];
    let tasks =
        hashes.chunks_mut(parallel::ROWS_PER_TASK).zip(rows.chunks(parallel::ROWS_PER_TASK));
    parallel::for_each(tasks, |(hashes, rows)| data.features.hash_into(rows, hashes));
    let mut entries: Vec<_> = hashes.into_iter().zip(rows.iter().copied()).collect();
    sort::by_key(&mut entries, |entry| entry.0);
    entries.into_iter().map(|(_, row)| row).collect()
}

/// Samples `sample_size` noise and non-noise rows each from `rows`, and returns their neighbors
/// among `reference_rows`.
fn sample_neighbors(
    data: &Dataset,
    point_set: &PointSet,
    rows: &[RowIndex],
    sample_size: usize,
    reference_rows: &[RowIndex],
) -> Result<Sample> {
    let get_label = |row: RowIndex| data.labels[row as usize];
    let (noise, non_noise): (Vec<RowIndex>, Vec<RowIndex>) =
        rows.iter().partition(|&&row| get_label(row) == NOISE);
    let noise = sample_rows(&noise, sample_size);
    let sample = [&noise[..], &sample_rows(&non_noise, sample_size)].concat();
    let sample_points = point_set.gather_points(&sample)?;
    let reference_points = point_set.gather_points(reference_rows)?;
    let block_lists = parallel::map(0..sample_points.block_count(), |block| {
        let mut lists = Vec::new();
        let queries = (&sample_points, block, sample_points.valid_lanes(block));
        let mut collect_neighbors = |lane: usize, distances: &mut [LaneArray]| {
            let query_row = sample[block * LANES + lane];
            let candidates = LaneArray::flatten(distances).iter().zip(reference_rows);
            lists.push(select_nearest(candidates.filter(|&(_, &row)| row != query_row).map(
                |(distance, &row)| Neighbor {
                    distance_bits: distance.abs().to_bits(),
                    has_same_label: get_label(row) == get_label(query_row),
                },
            )));
        };
        for_each_distance_row(
            &point_set.fitted_metric.norm,
            Rounding::Exact,
            queries,
            &reference_points,
            &mut collect_neighbors,
        );
        lists
    });
    let mut lists = block_lists.concat();
    let non_noise = lists.split_off(noise.len());
    // A neighborhood that is larger than a class measures the class's location, not its density.
    Ok(Sample { noise: lists, non_noise, max_neighbor_count: (reference_rows.len() / 8).max(4) })
}

/// A neighbor of a sampled row. At equal distances, neighbors with a different label sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Neighbor {
    distance_bits: u64,
    has_same_label: bool,
}

/// The neighbor lists of the sampled noise and non-noise rows, nearest first.
struct Sample {
    noise: Vec<Vec<Neighbor>>,
    non_noise: Vec<Vec<Neighbor>>,
    max_neighbor_count: usize,
}

impl Sample {
    /// Returns the largest AUC over [`NEIGHBOR_COUNTS`], from the Mann–Whitney U statistic.
    fn compute_auc(&self) -> f64 {
        let compute_auc_for_k = |k: usize| {
            let get_radius =
                |list: &Vec<Neighbor>| list.get(k - 1).map(|neighbor| neighbor.distance_bits);
            let orderings = self.noise.iter().map(get_radius).flat_map(|radius| {
                self.non_noise.iter().map(move |other| radius.cmp(&get_radius(other)))
            });
            let doubled_u_statistic: i32 = orderings.map(|ordering| ordering as i32 + 1).sum();
            f64::from(doubled_u_statistic) / (2 * self.noise.len() * self.non_noise.len()) as f64
        };
        let neighbor_counts = NEIGHBOR_COUNTS.into_iter().filter(|&k| k <= self.max_neighbor_count);
        neighbor_counts.map(compute_auc_for_k).fold(0.0, f64::max)
    }
}

fn sample_rows(rows: &[RowIndex], sample_size: usize) -> Vec<RowIndex> {
    sample_evenly(rows.len(), sample_size).into_iter().map(|i| rows[i as usize]).collect()
}

/// Returns the nearest `candidates` in ascending order, as many as the largest of
/// [`NEIGHBOR_COUNTS`].
fn select_nearest(candidates: impl Iterator<Item = Neighbor>) -> Vec<Neighbor> {
    const MAX_COUNT: usize = NEIGHBOR_COUNTS[NEIGHBOR_COUNTS.len() - 1];
    let mut nearest = Vec::with_capacity(4 * MAX_COUNT);
    let mut bound = None;
    for candidate in candidates {
        if bound.is_none_or(|bound| candidate < bound) {
            nearest.push(candidate);
            if nearest.len() == 4 * MAX_COUNT {
                bound = Some(*nearest.select_nth_unstable(MAX_COUNT - 1).1);
                nearest.truncate(MAX_COUNT);
            }
        }
    }
    nearest.sort_unstable();
    nearest.truncate(MAX_COUNT);
    nearest
}
