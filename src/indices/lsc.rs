//! LSC, the local set average cardinality (Lorena et al. 2019), reported as 1 minus the complexity.

use super::scorer::Scorer;
use crate::context::{Computation, ScoringContext, get_other_class_distances};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::options::options;
use crate::runtime::{parallel, progress};

options! {
    /// The mean size of a row's local set, as a fraction of all rows. The local set contains the
    /// rows that are nearer to it than its nearest row of another class.
    Lsc {
        /// The distance metric.
        metric: Metric = Metric::Gower,
    }
}

impl Computation for Lsc {
    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let ScoringContext { data, point_set, .. } = context;
        Ok(point_set.cost.estimate_knn(point_set.len(), 1)
            + data
                .sum_over_class_sizes(|row_count| point_set.cost.estimate_radius_counts(row_count)))
    }
}

impl Scorer for Lsc {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let (other_class_distances, _) = parallel::join(
            || get_other_class_distances(context),
            || context.map_classes(|_, point_set| point_set.get_row_tree()),
        );
        let other_class_distances = other_class_distances?;
        // A local set contains only rows of the same class, so each class is searched separately.
        let counts = context.map_classes(|_, point_set| {
            let tree = point_set.get_row_tree()?;
            let count_local_sets = || {
                tree.count_within(|point_index| {
                    other_class_distances.get_distance(tree.rows()[point_index])
                })
            };
            Ok(progress::track(
                || point_set.cost.estimate_radius_counts(point_set.len()),
                count_local_sets,
            ))
        })?;
        Ok(Ok(counts.iter().sum::<u64>() as f64 / (context.point_set.len() as f64).powi(2)))
    }
}
