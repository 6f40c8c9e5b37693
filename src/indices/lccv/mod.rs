//! LCCV, the local cores-based cluster validity index (Cheng et al. 2019).

mod peaks;

use self::peaks::DensityPeaks;
use super::scorer::Scorer;
use crate::context::{Computation, RankedRows, ScoringContext};
use crate::data::NOISE;
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined};
use crate::graph::{ShortestPaths, WeightedGraph};
use crate::math::{compensated_sum, normalized_difference, rescale_to_unit_interval};
use crate::options::options;
use crate::runtime::{parallel, progress};

options! {
    /// The mean silhouette of the local density peaks (local cores), under shortest-path distances
    /// in the natural neighbor graph. Each peak is weighted by the fraction of all rows that it
    /// represents, so noise moves the index toward 0.
    Lccv {
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether to return (v + 1) / 2, which lies in 0..=1.
        normalize: bool = false,
    }
}

impl Computation for Lccv {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, ScoringContext { point_set, .. }: &ScoringContext) -> Result<f64> {
        // About 1 / 30 of the rows are peaks, and the search from each may reach every row.
        Ok(2.0 * point_set.cost.estimate_knn(point_set.len(), 32)
            + estimate_paths_cost(point_set.len() / 30, point_set.len()))
    }
}

impl Scorer for Lccv {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let ScoringContext { data, point_set, .. } = context;
        if data.classes.len() < 2 {
            return Ok(Err(Undefined::TooFewClasses));
        }
        // Noise ranks first among duplicates, as the label −1 does in sort order.
        let ranked =
            RankedRows::new(point_set, |row| data.labels[row as usize].wrapping_sub(NOISE))?;
        let DensityPeaks { representatives, edges } = DensityPeaks::new(point_set, &ranked)?;
        let get_class_index =
            |ranked_index: usize| data.get_class_index(ranked.rows[ranked_index]) as usize;
        let is_non_noise = |&ranked_index: &usize| get_class_index(ranked_index) != NOISE as usize;
        let peaks: Vec<usize> = (0..point_set.len())
            .filter(|&ranked_index| representatives[ranked_index] as usize == ranked_index)
            .collect();
        let mut peak_counts = vec![0; data.classes.len()];
        let mut represented_counts = vec![0; point_set.len()];
        peaks
            .iter()
            .copied()
            .filter(is_non_noise)
            .for_each(|peak| peak_counts[get_class_index(peak)] += 1);
        (0..point_set.len()).filter(is_non_noise).for_each(|ranked_index| {
            represented_counts[representatives[ranked_index] as usize] += 1
        });
        if peak_counts.iter().filter(|&&peak_count| peak_count > 0).count() < 2 {
            return Ok(Err(Undefined::TooFewPeaks));
        }

        let graph = WeightedGraph::from_edges(point_set.len(), edges.iter().copied(), f64::min);
        let iter_edges = |node| graph.get_edges(node as usize).iter().copied();
        let search_from_peak = |&peak: &usize| {
            let mut max_path_length = 0.0_f64;
            let mut reachable_sums = vec![(0.0, 0); peak_counts.len()];
            let mut paths = ShortestPaths::new(graph.len());
            paths.search([(peak as u32, 0.0)], iter_edges).for_each(|(node, length)| {
                let ranked_index = node as usize;
                if representatives[ranked_index] as usize == ranked_index {
                    max_path_length = max_path_length.max(length);
                    if let Some((total, count)) =
                        reachable_sums.get_mut(get_class_index(ranked_index))
                    {
                        (*total, *count) = (*total + length, *count + 1);
                    }
                }
            });
            let paths = is_non_noise(&peak)
                .then(|| PeakPaths::new(get_class_index(peak), &reachable_sums, &peak_counts));
            (max_path_length, paths)
        };
        let peak_paths = progress::track(
            || estimate_paths_cost(point_set.len() / 30, point_set.len()),
            || parallel::map_tracked(&peaks, search_from_peak),
        );
        let max_path_length =
            peak_paths.iter().map(|&(max_path_length, _)| max_path_length).fold(0.0, f64::max);
        let weighted_scores = peaks.iter().zip(peak_paths).filter_map(|(&peak, (_, paths))| {
            Some(paths?.compute_silhouette(max_path_length) * f64::from(represented_counts[peak]))
        });
        let total = compensated_sum(weighted_scores);
        Ok(Ok(rescale_to_unit_interval(total / point_set.len() as f64, self.normalize)))
    }
}

fn estimate_paths_cost(peak_count: usize, row_count: usize) -> f64 {
    100.0 * peak_count as f64 * row_count as f64
}

/// The mean path length to the peaks of one class, as
/// `reachable_mean + unreachable_fraction * max_path_length`. The longest shortest path between any
/// peaks replaces the missing paths, and is only known after all searches.
#[derive(Clone, Copy)]
struct MeanPath {
    reachable_mean: f64,
    unreachable_fraction: f64,
}

/// One peak's mean path lengths to its own class, and to the other classes that could be the
/// nearest.
struct PeakPaths {
    same_class: Option<MeanPath>,
    other_classes: Vec<MeanPath>,
}

impl PeakPaths {
    /// Summarizes the paths from a peak of the class at `own_class_index`. For each class,
    /// `reachable_sums` holds the total path length to its reachable peaks and their number.
    fn new(own_class_index: usize, reachable_sums: &[(f64, usize)], peak_counts: &[usize]) -> Self {
        let compute_mean_path = |class_index: usize| {
            let (total, count) = reachable_sums[class_index];
            let other_peak_count =
                (peak_counts[class_index] - usize::from(class_index == own_class_index)) as f64;
            (other_peak_count > 0.0).then(|| MeanPath {
                reachable_mean: total / other_peak_count,
                unreachable_fraction: (peak_counts[class_index] - count) as f64 / other_peak_count,
            })
        };
        let mut other_classes: Vec<MeanPath> = (0..peak_counts.len())
            .filter(|&class_index| class_index != own_class_index)
            .filter_map(compute_mean_path)
            .collect();
        other_classes.sort_unstable_by_key(|path| {
            [path.unreachable_fraction, path.reachable_mean].map(f64::to_bits)
        });
        other_classes.dedup_by(|next, previous| next.reachable_mean >= previous.reachable_mean);
        other_classes.shrink_to_fit();
        Self { same_class: compute_mean_path(own_class_index), other_classes }
    }

    fn compute_silhouette(&self, max_path_length: f64) -> f64 {
        let compute_length =
            |path: &MeanPath| path.reachable_mean + path.unreachable_fraction * max_path_length;
        let nearest_class_length =
            self.other_classes.iter().map(compute_length).fold(f64::INFINITY, f64::min);
        self.same_class.map_or_default(|path| {
            normalized_difference(nearest_class_length, compute_length(&path))
        })
    }
}
