//! The Davies–Bouldin index (Davies and Bouldin 1979).

use super::scorer::Scorer;
use crate::context::{Computation, ScoringContext, estimate_centroids_cost, get_centroids};
use crate::data::{LANES, Mask, build_lane_arrays};
use crate::distance::{Metric, Norm, Points};
use crate::error::{Result, Score};
use crate::kernels::{F64x32, QueryBlock, Rounding};
use crate::math::mean;
use crate::options::options;
use crate::runtime::{self, limits, parallel, vectorized};

options! {
    /// The mean over the classes of the largest similarity to another class: the sum of the two
    /// classes' mean distances to their centroids, divided by the distance between the centroids.
    /// Lower is better. Only the Euclidean metric is supported.
    DaviesBouldin {
        /// Whether to return 1 / (1 + v), which lies in 0..=1 and for which higher is better.
        normalize: bool = false,
    }
}

impl Computation for DaviesBouldin {
    fn metric(&self) -> Metric {
        Metric::Euclidean
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let pair_count = limits::count_pairs(context.data.classes.len());
        limits::VISITED_PAIRS.check_count(pair_count)?;
        Ok(estimate_centroids_cost(context)
            + context.point_set.cost.estimate_pairs(4.0 * pair_count as f64))
    }
}

impl Scorer for DaviesBouldin {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let centroids = get_centroids(context)?;
        let value = mean(&compute_max_ratios(&centroids.to_points(), &centroids.mean_distances));
        Ok(Ok(if self.normalize { (1.0 + value).recip() } else { value }))
    }
}

/// Returns each class's largest similarity to another class, from the Euclidean distances between
/// `centroids`. Two equal centroids give infinity.
fn compute_max_ratios(centroids: &Points, mean_distances: &[f64]) -> Vec<f64> {
    let mean_distances =
        build_lane_arrays(centroids.len(), |point_index| mean_distances[point_index]);
    let process_block = |block: usize| {
        let valid_lanes = centroids.valid_lanes(block);
        let mut max_ratios = [0.0_f64; LANES];
        let query_block = QueryBlock::new(
            &Norm::SquaredL2,
            Rounding::Exact,
            (centroids, block, valid_lanes),
            centroids,
        );
        vectorized!(simd => for other_block in 0..centroids.block_count() {
            runtime::check_cancelled();
            query_block.measure_tile(
                simd,
                valid_lanes,
                other_block,
                #[inline(always)]
                |lane, squared_distances| {
                    let dispersions = F64x32::load(simd, &mean_distances[other_block])
                        + F64x32::splat(simd, mean_distances[block][lane % LANES]);
                    let ratios = (dispersions / squared_distances.sqrt())
                        .select_positive(simd, squared_distances, f64::INFINITY);
                    let other_lanes = centroids.valid_lanes(other_block)
                        & !(Mask::from(other_block == block) << lane);
                    max_ratios[lane] =
                        max_ratios[lane].max(ratios.select(simd, other_lanes, 0.0).reduce_max());
                },
            );
        });
        max_ratios
    };
    let mut max_ratios = parallel::map(0..centroids.block_count(), process_block).into_flattened();
    max_ratios.truncate(centroids.len());
    max_ratios
}
