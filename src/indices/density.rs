//! The density of the within-class ε-NN graph (Lorena et al. 2019), reported as 1 minus the
//! complexity.

use super::scorer::Scorer;
use super::shared::class_graphs::{build_radius_graphs, estimate_graph_cost};
use super::shared::variant::Variant;
use crate::context::{Computation, ScoringContext};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::options::options;
use crate::runtime::{limits, parallel, progress};

options! {
    /// The fraction of all pairs of rows that are adjacent in the ε-NN graph and have the same
    /// class.
    Density {
        /// Rows at a distance less than `eps` are adjacent. For [`Variant::Ecol`], each row is
        /// instead connected to this fraction of all rows, nearest first.
        eps: f64 = 0.15,
        /// The definition of the graph.
        variant: Variant = Variant::Paper,
        /// The distance metric.
        metric: Metric = Metric::Gower,
    }
}

impl Computation for Density {
    fn validate(&self) -> Result<()> {
        self.metric.validate_radius(self.eps)
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let counting_cost = context.data.sum_over_class_sizes(|row_count| {
            context.point_set.cost.estimate_radius_counts(row_count)
        });
        Ok(estimate_graph_cost(context, self.variant.to_edge_rule(self.eps)) + counting_cost)
    }
}

impl Scorer for Density {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let graphs = build_radius_graphs(context, self.variant.to_edge_rule(self.eps))?;
        let degree_sums = parallel::map(
            graphs.iter().zip(context.get_class_point_sets()),
            |(graph, point_set)| {
                progress::track(
                    || point_set.cost.estimate_radius_counts(point_set.len()),
                    || graph.sum_degrees(),
                )
            },
        );
        let edge_count = degree_sums.into_iter().sum::<u64>() / 2;
        Ok(Ok(edge_count as f64 / limits::count_pairs(context.point_set.len()) as f64))
    }
}
