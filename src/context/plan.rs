//! The planner. It checks every limit before any computation starts, ensures that each shared
//! result is computed once, and evicts it after its last reader.

use std::sync::{Arc, Weak};

use super::cache_guard::CacheGuard;
use super::cache_key::CacheKey;
use super::dataset::Dataset;
use super::point_set::PointSet;
use super::scoring_context::{NoisePolicy, ScoringContext};
use crate::distance::Metric;
use crate::error::Result;
use crate::runtime::{self, limits, progress};

/// A step of a [`Plan`]: an index, or any other computation on a point set.
pub(crate) trait Computation: Sync {
    /// Rejects options that are out of bounds.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    fn metric(&self) -> Metric;

    /// Returns whether the neighbor searches must be exact.
    fn is_exact(&self) -> bool {
        true
    }

    /// Returns the keys of the large cached results that the computation reads.
    fn cache_keys(&self) -> Vec<CacheKey> {
        Vec::new()
    }

    /// Estimates the CPU cycles per labeling, excluding the results for [`Self::cache_keys`], and
    /// rejects data that exceeds a limit. `context` has at least one row.
    fn estimate_cost(&self, context: &ScoringContext) -> Result<f64>;

    /// Returns a cheap lower bound on the cost, for computations whose [`Self::estimate_cost`] is
    /// itself expensive.
    fn estimate_min_cost(&self, _context: &ScoringContext) -> f64 {
        0.0
    }
}

/// The planner's description of a computation.
#[derive(Clone, Copy)]
pub(crate) struct ComputationSpec<'r> {
    /// The name that error messages use.
    pub name: &'static str,
    pub noise_policy: NoisePolicy,
    pub computation: &'r dyn Computation,
}

/// The costs of some computations on one data set, and the contexts that they share.
pub(crate) struct Plan<'s, 'a> {
    data: &'s Dataset<'a>,
    /// Each context, with the keys of the results that the steps added so far compute on it.
    contexts: Vec<(Weak<ScoringContext<'s, 'a>>, Vec<CacheKey>)>,
    costs: Vec<StepCost>,
}

/// One computation of a [`Plan`]. The results that it reads stay cached until it has run.
pub(crate) struct PlanStep<'s, 'a> {
    context: Arc<ScoringContext<'s, 'a>>,
    cache_guard: CacheGuard<'a>,
    cost: StepCost,
}

#[derive(Clone, Copy)]
struct StepCost {
    name: &'static str,
    /// The cost of the label-independent results that no earlier step computes.
    shared: f64,
    per_labeling: f64,
}

impl StepCost {
    fn compute_total(self, labeling_count: usize) -> f64 {
        self.shared + self.per_labeling * labeling_count as f64
    }
}

impl<'s, 'a> Plan<'s, 'a> {
    pub fn new(data: &'s Dataset<'a>) -> Self {
        Self { data, contexts: Vec::new(), costs: Vec::new() }
    }

    /// Validates a computation, and adds it as the next step to run.
    pub fn add_step(
        &mut self,
        ComputationSpec { name, noise_policy, computation }: ComputationSpec,
    ) -> Result<PlanStep<'s, 'a>> {
        computation.validate()?;
        let new_context = ScoringContext::new(
            self.data,
            noise_policy,
            computation.metric(),
            computation.is_exact(),
        )?;
        let existing =
            self.contexts.iter().enumerate().find_map(|(context_index, (context, _))| {
                let context = context.upgrade()?;
                let is_shared = Arc::ptr_eq(&context.point_set, &new_context.point_set);
                is_shared.then_some((context_index, context))
            });
        let (context_index, context) = existing.unwrap_or_else(|| {
            let context = Arc::new(new_context);
            self.contexts.push((Arc::downgrade(&context), Vec::new()));
            (self.contexts.len() - 1, context)
        });
        let cache_guard = CacheGuard::new(&context.point_set, computation.cache_keys());
        let mut cost = StepCost { name, shared: 0.0, per_labeling: 0.0 };
        if !context.point_set.rows.is_empty() {
            cost.per_labeling = computation.estimate_cost(&context)?;
            let planned_keys = &mut self.contexts[context_index].1;
            for cache_key in computation.cache_keys() {
                cost.shared += estimate_shared_cost(&context.point_set, cache_key, planned_keys);
            }
        }
        self.costs.push(cost);
        Ok(PlanStep { context, cache_guard, cost })
    }

    /// Returns the estimated CPU cycles for running the plan on `labeling_count` labelings of the
    /// same rows.
    pub fn compute_cost(&self, labeling_count: usize) -> f64 {
        self.costs.iter().map(|cost| cost.compute_total(labeling_count)).sum()
    }

    /// Fails if running the plan on `labeling_count` labelings would exceed the time limit.
    pub fn check_time_limit(&self, labeling_count: usize) -> Result<()> {
        let costliest_step =
            self.costs.iter().max_by_key(|cost| cost.compute_total(labeling_count).to_bits());
        limits::check_time(
            costliest_step.map_or_default(|cost| cost.name),
            self.compute_cost(labeling_count),
        )
    }

    /// Checks the time limit, and tracks the progress of `task`, which runs the steps in order.
    pub fn run<T>(&self, task: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_time_limit(1)?;
        progress::split_span(self.compute_cost(1), task)
    }
}

impl<'s, 'a> PlanStep<'s, 'a> {
    /// Runs `task` on the step's context, and then evicts the results that no later step reads.
    pub fn run<T>(self, task: impl FnOnce(&ScoringContext<'s, 'a>) -> T) -> T {
        progress::track_group(|| self.cost.compute_total(1), || task(&self.context))
    }

    /// Returns a guard that keeps the results that this step reads cached.
    pub fn pin_cache(&self) -> CacheGuard<'a> {
        self.cache_guard.clone()
    }

    /// Returns guards that keep each class's point set, and so its cache, alive.
    pub fn pin_class_caches(&self) -> Vec<CacheGuard<'a>> {
        self.context
            .get_class_point_sets()
            .iter()
            .map(|point_set| CacheGuard::new(point_set, Vec::new()))
            .collect()
    }
}

/// Estimates the cost of the result for `cache_key`, excluding what is cached or covered by
/// `planned_keys`, and adds the key to `planned_keys`.
fn estimate_shared_cost(
    point_set: &PointSet,
    cache_key: CacheKey,
    planned_keys: &mut Vec<CacheKey>,
) -> f64 {
    if point_set.is_cached(cache_key) || planned_keys.contains(&cache_key) {
        return 0.0;
    }
    let estimate_search_cost = |cache_key: CacheKey| {
        point_set.cost.estimate_knn(point_set.len(), cache_key.neighbor_count())
    };
    let planned_search_cost =
        planned_keys.iter().copied().map(estimate_search_cost).fold(0.0, f64::max);
    planned_keys.push(cache_key);
    (estimate_search_cost(cache_key) - planned_search_cost).max(0.0)
        + point_set.cost.estimate_cache_entry(cache_key)
}

/// Runs `task` as a single-step plan for `spec`. The context may have no rows.
pub(crate) fn run_computation<'a, T: Send>(
    data: &Dataset<'a>,
    spec: ComputationSpec,
    task: impl FnOnce(&ScoringContext<'_, 'a>) -> Result<T> + Send,
) -> Result<T> {
    runtime::run(|| {
        let mut plan = Plan::new(data);
        let step = plan.add_step(spec)?;
        plan.run(|| step.run(task))
    })
}
