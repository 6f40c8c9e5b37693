//! DSI, the distance-based separability index (Guan and Loew).

mod bins;
mod distances;
mod ks_statistic;

use self::distances::DistanceSamples;
use super::scorer::Scorer;
use crate::context::{Computation, PointSet, ScoringContext, split_points_by_class};
use crate::data::build_lane_arrays;
use crate::distance::Metric;
use crate::error::{Result, Score, Undefined};
use crate::math::mean;
use crate::neighbors::UniquePoints;
use crate::options::options;
use crate::runtime::progress;

options! {
    /// The mean over the classes of the Kolmogorov–Smirnov statistic between the intra-class
    /// distances and the distances from the class to all other rows.
    Dsi {
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
    }
}

impl Computation for Dsi {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        Ok(context
            .data
            .sum_over_class_sizes(|class_size| estimate_class_cost(&context.point_set, class_size)))
    }
}

impl Scorer for Dsi {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        if context.data.count_non_singletons() == 0 {
            return Ok(Err(Undefined::OnlySingletons));
        }
        let (all_points, components) = split_points_by_class(context)?;
        let collect_multiplicities = |unique_points: &UniquePoints| {
            build_lane_arrays(unique_points.len(), |point_index| {
                unique_points.multiplicity(point_index) as u32
            })
        };
        let all_multiplicities =
            all_points.has_duplicates().then(|| collect_multiplicities(&all_points));
        let statistics = context.map_classes(|class, point_set| {
            let compute_statistic = || {
                let class_points = point_set.get_unique_points()?;
                let diameter = point_set.get_diameter()?;
                let class_size = class.len() as u64;
                let class_multiplicities = collect_multiplicities(&class_points);
                let distances = DistanceSamples {
                    class_tree: &class_points.tree,
                    code: class.code,
                    full_tree: &all_points.tree,
                    multiplicities: all_multiplicities
                        .as_deref()
                        .map(|all| [&class_multiplicities[..], all]),
                    sizes: [
                        class_size * (class_size - 1) / 2,
                        class_size * (context.point_set.len() as u64 - class_size),
                    ],
                    components: &components,
                };
                let estimate_cost = || estimate_class_cost(&context.point_set, class.len());
                Ok(progress::track_rounds(estimate_cost, || {
                    ks_statistic::compute_ks_statistic(&distances, diameter)
                }))
            };
            (class.len() > 1).then(compute_statistic).transpose()
        })?;
        Ok(Ok(mean(&statistics.into_iter().flatten().collect::<Vec<_>>())))
    }
}

/// Estimates the cost for a class of `class_size` rows. Its distances to all rows of `point_set`
/// are computed about twice, and counted once.
fn estimate_class_cost(point_set: &PointSet, class_size: usize) -> f64 {
    let distance_count = class_size as f64 * point_set.len() as f64;
    point_set.cost.estimate_pairs(2.0 * distance_count) + 2.0 * distance_count
}
