//! The cost model, in CPU cycles. Its estimates enforce limits and scale progress, and never change
//! a result. The constants were fitted on blobs and embeddings, and are accurate to a factor of
//! about three.

use std::sync::Arc;

use super::cache::Cache;
use super::cache_key::CacheKey;
use crate::data::{Features, LANES, RowIndex};
use crate::distance::{FittedMetric, Points, Representation};
use crate::error::Result;
use crate::neighbors::{KdTree, KnnQuery, SearchCosts, Tolerance, estimate_filtered_pairs};

/// The number of rows on which the k-d tree's pruning is measured.
const SAMPLE_SIZE: usize = 8192;

/// Pruning is only measured if filtering all pairs would cost this many times as much as the
/// measurement.
const MIN_COST_RATIO_FOR_SAMPLING: f64 = 2000.0;

/// A power-law model of the cost of a k-d tree query as a function of the row count.
struct PruningEstimate {
    /// The number of unique points divided by the number of rows.
    unique_fraction: f64,
    /// The mean number of blocks that a query visits in a tree of [`SAMPLE_SIZE`] rows.
    block_visits: f64,
    /// The exponent of the row count in the growth of `block_visits`.
    growth_exponent: f64,
}

/// Cost estimates for a set of rows under a fitted metric.
pub(crate) struct CostModel<'a> {
    features: Arc<Features<'a>>,
    fitted_metric: Arc<FittedMetric>,
    rows: Arc<Vec<RowIndex>>,
    pruning: Cache<PruningEstimate>,
}

impl<'a> CostModel<'a> {
    pub fn new(
        features: Arc<Features<'a>>,
        fitted_metric: Arc<FittedMetric>,
        rows: Arc<Vec<RowIndex>>,
    ) -> Self {
        Self { features, fitted_metric, rows, pruning: Cache::default() }
    }

    /// Estimates the cost of computing `pair_count` distances.
    pub fn estimate_pairs(&self, pair_count: f64) -> f64 {
        pair_count * self.fitted_metric.pair_cost()
    }

    /// Estimates the cost of each row's sum of a power of its distances, among `row_count` rows.
    pub fn estimate_sums(&self, row_count: usize, tolerance: Tolerance) -> f64 {
        self.estimate_pairs(tolerance.estimate_pairs(&self.fitted_metric, row_count))
    }

    /// Estimates the cost of a `k`-NN graph of `row_count` rows.
    pub fn estimate_knn(&self, row_count: usize, k: usize) -> f64 {
        let feature_count = self.fitted_metric.coordinate_count();
        let costs = SearchCosts::new(&self.fitted_metric.norm, self.fitted_metric.scales.len());
        let k = k.min(row_count) as f64;
        // Long neighbor lists are binary heaps, so an insertion is logarithmic in `k`.
        let cost_per_neighbor = 15.0 * k.max(16.0).log2();
        let estimate_lists = |row_count: f64| {
            row_count * (600.0 + (k + 8.0) * (cost_per_neighbor + feature_count as f64))
        };
        let estimate_all_pairs = |row_count: f64| match feature_count {
            0 => self.estimate_pairs(row_count * row_count),
            _ => {
                row_count * estimate_filtered_pairs(&self.fitted_metric, row_count as usize) as f64
                    / LANES as f64
                    * costs.prefilter as f64
            }
        };
        let sample_cost = SAMPLE_SIZE as f64 * (300.0 + 60.0 * feature_count as f64);
        if (1..=4).contains(&feature_count) {
            return estimate_lists(row_count as f64);
        }
        // A sampling error is ignored here, because the search itself rejects the same input.
        let is_large =
            estimate_all_pairs(self.rows.len() as f64) > MIN_COST_RATIO_FOR_SAMPLING * sample_cost;
        let pruning = is_large.then(|| self.pruning.get_or_init(|| self.sample_pruning()));
        let Some(Ok(pruning)) = pruning else {
            return estimate_lists(row_count as f64) + estimate_all_pairs(row_count as f64);
        };
        let row_count = (row_count as f64).min(self.rows.len() as f64 * pruning.unique_fraction);
        let block_visits =
            pruning.block_visits * (row_count / SAMPLE_SIZE as f64).powf(pruning.growth_exponent);
        estimate_lists(row_count)
            + estimate_all_pairs(row_count).min(row_count * block_visits * costs.exact as f64)
    }

    /// Estimates the cost of a minimum spanning tree of `row_count` rows, given their k-NN graph.
    pub fn estimate_mst(&self, row_count: usize) -> f64 {
        self.estimate_knn(row_count, 1)
    }

    /// Estimates the cost of the result for `cache_key`, given the k-NN graph.
    pub fn estimate_cache_entry(&self, cache_key: CacheKey) -> f64 {
        match cache_key {
            CacheKey::Knn(_) => 0.0,
            CacheKey::Hierarchy(_) => {
                self.estimate_mst(self.rows.len()) + 600.0 * self.rows.len() as f64
            }
            CacheKey::Mst => self.estimate_mst(self.rows.len()),
        }
    }

    /// Estimates the cost of a radius count for each of `row_count` rows. Distances are only
    /// computed for the rows near the boundary of the query ball.
    pub fn estimate_radius_counts(&self, row_count: usize) -> f64 {
        let row_count = row_count as f64;
        let feature_count = self.fitted_metric.coordinate_count() as f64;
        let boundary_fraction = if feature_count > 0.0 {
            (LANES as f64 / row_count).powf(feature_count.recip())
        } else {
            1.0
        };
        self.estimate_pairs(row_count * row_count * (2.0 * boundary_fraction).min(1.0))
    }

    /// Fits a [`PruningEstimate`] to queries on two samples, of [`SAMPLE_SIZE`] rows and of a
    /// quarter as many.
    fn sample_pruning(&self) -> Result<PruningEstimate> {
        let unique_rows: Vec<RowIndex> =
            match self.fitted_metric.find_first_occurrences(&self.features, &self.rows, |_| 0) {
                None => self.rows.to_vec(),
                Some(first_occurrences) => (0..)
                    .zip(first_occurrences)
                    .filter_map(|(i, first_occurrence)| {
                        (i == first_occurrence).then_some(self.rows[i as usize])
                    })
                    .collect(),
            };
        let measure_block_visits = |sample_size: usize| {
            let has_coordinates = self.fitted_metric.representation == Representation::Coordinates;
            if !has_coordinates || unique_rows.len() < SAMPLE_SIZE {
                return Ok(f64::INFINITY);
            }
            let sample: Vec<RowIndex> =
                Vec::from_fn(sample_size, |i| unique_rows[i * unique_rows.len() / sample_size]);
            let points = Points::new(&self.features, &self.fitted_metric, &sample)?;
            Ok(KnnQuery::new(&KdTree::new(&self.fitted_metric, points)).sample_block_visits(5))
        };
        let quarter_block_visits = measure_block_visits(SAMPLE_SIZE / 4)?;
        let block_visits = measure_block_visits(SAMPLE_SIZE)?;
        let growth_exponent = if quarter_block_visits.is_finite() {
            (block_visits / quarter_block_visits).log(4.0).clamp(0.0, 1.0)
        } else {
            0.0
        };
        Ok(PruningEstimate {
            unique_fraction: unique_rows.len() as f64 / self.rows.len() as f64,
            block_visits,
            growth_exponent,
        })
    }
}
