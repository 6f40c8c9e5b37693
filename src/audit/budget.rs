//! The audit's cost budget, which selects the indices and their numbers of permutations from the
//! planner's estimates.

use serde::Deserialize;

use super::baseline::{Baseline, PermutationOptions, rank_shuffled_rows, score_shuffles};
use crate::context::{ComputationSpec, Dataset, Plan, ScoringContext};
use crate::error::Result;
use crate::indices::{Index, IndexPlan};
use crate::runtime::limits::CYCLES_PER_SECOND;
use crate::runtime::progress;

/// The budget for computing one index, in single-core seconds.
const MAX_SCORE_SECONDS: f64 = 0.5;

/// The candidate permutation counts, each with its budget in seconds per index. One permutation
/// suffices for the null mean, whose variance is small when permutations are expensive; 19 also
/// estimate the dispersion.
const SHUFFLE_BUDGETS: [(usize, f64); 3] = [(19, 0.1), (4, 0.1), (1, 1.0)];

/// Both budgets are raised to at least this fraction of the audit's mandatory cost.
const MAX_FRACTION_OF_AUDIT: f64 = 0.05;

/// The factor on the budgets in seconds under [`IndexBudget::Summary`].
const SUMMARY_FRACTION: f64 = 0.02;

/// The CPU cycles for permuting one row's label and grouping it by class.
const SHUFFLE_COST_PER_ROW: f64 = 50.0;

/// The indices that an audit computes. The choice depends only on the data, never on a timing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IndexBudget {
    /// DISCO, N3, and the indices that add little to the cost of the audit.
    #[default]
    Summary,
    /// Also the indices that take less than about a second.
    Interactive,
    /// All indices.
    Unlimited,
}

/// The budget of one index.
struct ShuffleAllocation {
    shuffle_count: usize,
    /// The cost of the index and all of its permutations.
    cost: f64,
}

/// Returns the baseline of each of `indices` that fits `budget` for `audit_cost`, with as many
/// permutations as fit. `get_known_value` returns the index values that are already computed.
pub(crate) fn compute_affordable_baselines(
    data: &Dataset,
    audit_cost: f64,
    indices: &[Index],
    budget: IndexBudget,
    get_known_value: impl Fn(&Index) -> Option<f64>,
) -> Result<Vec<Option<Baseline>>> {
    let mut baselines = vec![None; indices.len()];
    let mut allocations: Vec<(usize, ShuffleAllocation)> = Vec::new();
    let mut contexts = Vec::new();
    for (i, index) in indices.iter().enumerate() {
        let allocation = plan_shuffles(data, index, audit_cost, budget, &mut contexts);
        match (allocation, get_known_value(index)) {
            (Ok(Some(allocation @ ShuffleAllocation { shuffle_count: 1.., .. })), _)
            | (Ok(Some(allocation)), None) => allocations.push((i, allocation)),
            (_, Some(value)) => {
                baselines[i] = Some(Baseline::new(index, Ok(value), Vec::new(), 0));
            }
            (Err(error), None) if budget == IndexBudget::Unlimited => return Err(error),
            _ => {}
        }
    }
    // Indices run in batches by permutation count. One plan pins the results that they all share.
    let selected_indices = Vec::from_iter(allocations.iter().map(|&(i, _)| indices[i].clone()));
    let index_plan = IndexPlan::new(data, &selected_indices)?;
    index_plan.plan.check_time_limit(1)?;
    let _cache_guards = index_plan.pin_cache();
    drop(contexts);
    allocations.sort_by_key(|(_, allocation)| allocation.shuffle_count);
    let most_shuffled = allocations.last().filter(|(_, allocation)| allocation.shuffle_count > 0);
    let rows = rank_shuffled_rows(data, most_shuffled.map(|&(i, _)| &indices[i]))?;
    let sum_costs = |batch: &[(usize, ShuffleAllocation)]| {
        batch.iter().map(|(_, allocation)| allocation.cost).sum()
    };
    progress::split_span(sum_costs(&allocations), || {
        for batch in allocations.chunk_by(|(_, a), (_, b)| a.shuffle_count == b.shuffle_count) {
            let options = PermutationOptions { shuffles: batch[0].1.shuffle_count, seed: 0 };
            let indices: Vec<Index> = batch.iter().map(|&(i, _)| indices[i].clone()).collect();
            let score_batch = || score_shuffles(data, &indices, &rows, &[], &options);
            let batch_baselines = progress::track_group(|| sum_costs(batch), score_batch)?;
            for (&(i, _), baseline) in batch.iter().zip(batch_baselines) {
                baselines[i] = Some(baseline);
            }
        }
        Ok(baselines)
    })
}

/// Returns the allocation for `index`, or `None` if it is skipped. `contexts` keeps the point sets
/// alive, so that the next index reuses their cost measurements.
fn plan_shuffles<'a, 's>(
    data: &'s Dataset<'a>,
    index: &Index,
    audit_cost: f64,
    budget: IndexBudget,
    contexts: &mut Vec<ScoringContext<'s, 'a>>,
) -> Result<Option<ShuffleAllocation>> {
    if budget != IndexBudget::Unlimited && !index.info().is_routine {
        return Ok(None);
    }
    // The verdict tests N3 against chance, and the audit has built DISCO's hierarchy.
    let is_essential = matches!(index, Index::N3(_) | Index::Disco(_));
    let factor =
        if budget == IndexBudget::Summary && !is_essential { SUMMARY_FRACTION } else { 1.0 };
    let compute_budget = |seconds: f64| {
        (factor * seconds * CYCLES_PER_SECOND).max(MAX_FRACTION_OF_AUDIT * audit_cost)
    };
    let is_expensive =
        |cost: f64| budget != IndexBudget::Unlimited && cost > compute_budget(MAX_SCORE_SECONDS);
    let spec @ ComputationSpec { noise_policy, computation, .. } = index.to_spec();
    let context =
        ScoringContext::new(data, noise_policy, computation.metric(), computation.is_exact())?;
    let min_cost = computation.estimate_min_cost(&context);
    contexts.push(context);
    if is_expensive(min_cost) {
        return Ok(None);
    }
    let mut plan = Plan::new(data);
    let _step = plan.add_step(spec)?;
    let first_cost = plan.compute_cost(1);
    if is_expensive(first_cost) {
        return Ok(None);
    }
    let cost_per_shuffle =
        plan.compute_cost(2) - first_cost + SHUFFLE_COST_PER_ROW * data.scored.len() as f64;
    let fits_budget = |&(shuffle_count, seconds): &(usize, f64)| {
        shuffle_count as f64 * cost_per_shuffle <= compute_budget(seconds)
    };
    let shuffle_count = SHUFFLE_BUDGETS
        .into_iter()
        .find(fits_budget)
        .map_or_default(|(shuffle_count, _)| shuffle_count);
    let cost = first_cost + shuffle_count as f64 * cost_per_shuffle;
    Ok(Some(ShuffleAllocation { shuffle_count, cost }))
}
