//! The clustering coefficient of the within-class ε-NN graph (Lorena et al. 2019), reported as 1
//! minus the complexity.

use super::scorer::Scorer;
use super::shared::class_graphs::{
    build_radius_graphs, count_rows_in_fraction, estimate_graph_cost,
};
use super::shared::radius_graph::TripleCounts;
use super::shared::variant::Variant;
use crate::context::{Computation, PointSet, ScoringContext};
use crate::distance::Metric;
use crate::error::{Result, Score};
use crate::math::{compensated_sum, safe_divide};
use crate::options::options;
use crate::runtime::limits::MIN_COST_FOR_SAMPLING;
use crate::runtime::{parallel, progress};

options! {
    /// The fraction of the pairs of a row's graph neighbors that are adjacent to each other.
    ClsCoef {
        /// Rows at a distance less than `eps` are adjacent. For [`Variant::Ecol`], each row is
        /// instead connected to this fraction of all rows, nearest first.
        eps: f64 = 0.15,
        /// Whether to average the local coefficients, as the paper does, or to compute the global
        /// transitivity of ECoL's graph.
        variant: Variant = Variant::Paper,
        /// The distance metric.
        metric: Metric = Metric::Gower,
    }
}

impl Computation for ClsCoef {
    fn validate(&self) -> Result<()> {
        self.metric.validate_radius(self.eps)
    }

    fn metric(&self) -> Metric {
        self.metric
    }

    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64> {
        let edge_rule = self.variant.to_edge_rule(self.eps);
        let point_set = &context.point_set;
        let estimate_for_degree = |degree: usize| {
            context.data.sum_over_class_sizes(|row_count| {
                estimate_triples_cost(point_set, row_count, (degree.min(row_count) as f64).powi(2))
            })
        };
        if self.variant == Variant::Ecol {
            return Ok(estimate_graph_cost(context, edge_rule)
                + estimate_for_degree(count_rows_in_fraction(context, self.eps)));
        }
        if estimate_for_degree(usize::MAX) < MIN_COST_FOR_SAMPLING {
            return Ok(estimate_for_degree(usize::MAX));
        }
        let graphs = build_radius_graphs(context, edge_rule)?;
        Ok(compensated_sum(parallel::map(
            graphs.iter().zip(&context.data.classes),
            |(graph, class)| {
                estimate_triples_cost(point_set, class.len(), graph.estimate_mean_squared_degree())
            },
        )))
    }

    fn estimate_min_cost(&self, ScoringContext { data, point_set, .. }: &ScoringContext) -> f64 {
        data.sum_over_class_sizes(|row_count| estimate_triples_cost(point_set, row_count, 0.0))
    }
}

impl Scorer for ClsCoef {
    fn compute_score(&self, context: &ScoringContext) -> Result<Score> {
        let graphs = build_radius_graphs(context, self.variant.to_edge_rule(self.eps))?;
        let class_graphs = graphs.iter().zip(context.get_class_point_sets());
        let triples_by_class = parallel::map(class_graphs, |(graph, point_set)| {
            let estimate_cost = || {
                let squared_degree = graph.estimate_mean_squared_degree();
                estimate_triples_cost(point_set, point_set.len(), squared_degree)
            };
            progress::track(estimate_cost, || graph.count_triples())
        });
        let triples: Vec<TripleCounts> = triples_by_class.into_iter().flatten().collect();
        Ok(Ok(match self.variant {
            Variant::Paper => {
                let coefficients = triples
                    .iter()
                    .map(|counts| safe_divide(counts.closed as f64, counts.total as f64));
                compensated_sum(coefficients) / triples.len() as f64
            }
            Variant::Ecol => {
                let sum_counts = |get_count: fn(&TripleCounts) -> u64| {
                    triples.iter().map(get_count).sum::<u64>() as f64
                };
                safe_divide(sum_counts(|counts| counts.closed), sum_counts(|counts| counts.total))
            }
        }))
    }
}

/// Estimates the cost of counting the triples of `row_count` rows with a mean `squared_degree`.
/// Each edge costs one intersection of bit sets, which have one bit per row of the nearby blocks.
fn estimate_triples_cost(point_set: &PointSet, row_count: usize, squared_degree: f64) -> f64 {
    let row_count = row_count as f64;
    let degree = squared_degree.sqrt();
    let candidate_count = if (1..=4).contains(&point_set.fitted_metric.coordinate_count()) {
        row_count.min(4.0 * degree + 1024.0)
    } else {
        row_count
    };
    row_count * degree * candidate_count / 64.0
        + point_set.cost.estimate_pairs(
            row_count * candidate_count * (1.0 + candidate_count.min(8.0 * degree) / 512.0),
        )
}
