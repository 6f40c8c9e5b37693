//! Evaluation of several indices on a data set, on each pair of its classes, or under several
//! labelings.

use std::borrow::Cow;

use super::registry::Index;
use crate::context::{CacheGuard, Dataset, Plan, PlanStep};
use crate::data::{Column, MISSING, NOISE};
use crate::error::{Result, Score, Undefined};
use crate::runtime::{self, parallel, progress};

/// The index values on the rows of one pair of classes.
#[derive(Debug, Clone, PartialEq)]
pub struct PairScores {
    /// The class codes, in ascending order.
    pub classes: [u32; 2],
    /// One score per requested index.
    pub scores: Vec<Score>,
}

/// The cluster statistics and index values of one labeling.
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    /// The number of clusters.
    pub cluster_count: usize,
    /// The fraction of the rows that are noise, or `None` if there are no rows.
    pub noise_fraction: Option<f64>,
    /// The fraction of the non-noise rows that are in the largest cluster, or `None` if there are
    /// no such rows.
    pub largest_fraction: Option<f64>,
    /// One score per requested index.
    pub scores: Vec<Score>,
}

impl Comparison {
    pub(crate) fn new(data: &Dataset, scores: Vec<Score>) -> Self {
        let row_count = data.scored.len();
        let non_noise_count = data.non_noise.len();
        let max_size = data.classes.iter().map(|class| class.len()).max();
        Self {
            cluster_count: data.classes.len(),
            noise_fraction: (row_count > 0)
                .then(|| (row_count - non_noise_count) as f64 / row_count as f64),
            largest_fraction: max_size.map(|size| size as f64 / non_noise_count as f64),
            scores,
        }
    }

    /// Returns whether the labeling is unusable regardless of its scores: it has fewer than two
    /// clusters, its `largest_fraction` exceeds `max_share`, or its `noise_fraction` exceeds
    /// `max_noise`.
    pub fn is_degenerate(&self, max_share: f64, max_noise: f64) -> bool {
        self.cluster_count < 2
            || self.largest_fraction > Some(max_share)
            || self.noise_fraction > Some(max_noise)
    }
}

/// Returns the values of `indices`, each identical to the result of [`Dataset::score`].
pub(crate) fn compute_scores(data: &Dataset, indices: &[Index]) -> Result<Vec<Score>> {
    runtime::run(|| IndexPlan::new(data, indices)?.run())
}

/// Returns the values of `indices` for every pair of classes, sorted by class code.
pub(crate) fn score_class_pairs(data: &Dataset, indices: &[Index]) -> Result<Vec<PairScores>> {
    runtime::run(|| {
        let bytes_per_pair = size_of::<PairScores>() + indices.len() * size_of::<Score>() + 32;
        let pairs = data.list_class_pairs(bytes_per_pair)?;
        let non_noise_data = data.select_classes(data.classes.clone());
        // The pairs reuse per-class results if their fitted metric equals that of the full data.
        let full_plan = IndexPlan::new(&non_noise_data, indices)?;
        full_plan.plan.check_time_limit(1)?;
        let _cache_guards = full_plan.pin_class_caches();

        let count_rows = |pair: [usize; 2]| {
            pair.map(|class_index| data.classes[class_index].len() as f64).iter().sum()
        };
        let score_pair = |pair: [usize; 2]| {
            let classes = pair.map(|class_index| data.classes[class_index].clone());
            let codes = classes.each_ref().map(|class| class.code);
            let data = data.select_classes(classes.into());
            let scores =
                progress::track_group(|| count_rows(pair), || compute_scores(&data, indices))?;
            Ok(PairScores { classes: codes, scores })
        };
        // Disjoint pairs run first, so that no two threads compute the same class's results.
        let is_disjoint_pair =
            |pair: &[usize; 2]| pair[0].is_multiple_of(2) && pair[1] == pair[0] + 1;
        let total_cost = pairs.iter().map(|&pair| count_rows(pair)).sum();
        let (disjoint_pairs, remaining_pairs): (Vec<_>, Vec<_>) =
            pairs.into_iter().partition(is_disjoint_pair);
        let score_pairs = |pairs: Vec<_>| {
            parallel::collect(pairs.len(), pairs.len() / 1024 + 1, |i| score_pair(pairs[i]))
        };
        let mut table: Vec<PairScores> = progress::split_span(total_cost, || {
            [disjoint_pairs, remaining_pairs]
                .into_iter()
                .flat_map(score_pairs)
                .collect::<Result<_>>()
        })?;
        table.sort_by_key(|pair| pair.classes);
        Ok(table)
    })
}

/// Returns the result of `summarize` for the labels of `data`, and then for `labeling_count` other
/// labelings of the same rows. Label-independent results are computed once, and `build_labeling` is
/// called only when its labeling is scored.
pub(crate) fn score_labelings<'a, T: Send>(
    data: &Dataset<'a>,
    indices: &[Index],
    labeling_count: usize,
    build_labeling: impl Fn(usize) -> Cow<'a, [u32]> + Sync,
    summarize: impl Fn(&Dataset<'a>, Vec<Score>) -> T + Sync,
) -> Result<Vec<T>> {
    let index_plan = IndexPlan::new(data, indices)?;
    index_plan.plan.check_time_limit(1 + labeling_count)?;
    let _cache_guards = (labeling_count > 0).then(|| index_plan.pin_cache());
    let first_cost = index_plan.plan.compute_cost(1);
    let total_cost = index_plan.plan.compute_cost(1 + labeling_count);
    progress::split_span(total_cost, || {
        // The first labeling populates the cache, and the others then run in parallel.
        let first_summary =
            summarize(data, progress::track_group(|| first_cost, || index_plan.run())?);
        let other_summaries = parallel::map(0..labeling_count, |i| {
            let data = data.with_labels(build_labeling(i));
            let estimate_cost = || (total_cost - first_cost) / labeling_count as f64;
            let scores = progress::track_group(estimate_cost, || compute_scores(&data, indices))?;
            Ok(summarize(&data, scores))
        });
        [Ok(first_summary)].into_iter().chain(other_summaries).collect()
    })
}

/// A [`Plan`] with one step per index.
pub(crate) struct IndexPlan<'s, 'a> {
    pub plan: Plan<'s, 'a>,
    indices: &'s [Index],
    /// The steps in execution order, each with its position in `indices`.
    steps: Vec<(usize, PlanStep<'s, 'a>)>,
}

impl<'s, 'a> IndexPlan<'s, 'a> {
    pub fn new(data: &'s Dataset<'a>, indices: &'s [Index]) -> Result<Self> {
        indices.iter().try_for_each(Index::validate)?;
        let mut plan = Plan::new(data);
        let mut order = Vec::from_iter(0..indices.len());
        order.sort_by_key(|&i| indices[i].scorer().should_run_last());
        let add_step = |i: usize| Ok((i, plan.add_step(indices[i].to_spec())?));
        let steps = order.into_iter().map(add_step).collect::<Result<_>>()?;
        Ok(Self { plan, indices, steps })
    }

    /// Returns guards that keep the label-independent results cached for later plans on the same
    /// rows.
    pub fn pin_cache(&self) -> Vec<CacheGuard<'a>> {
        self.steps.iter().map(|(_, step)| step.pin_cache()).collect()
    }

    /// Returns guards that keep the per-class results cached.
    fn pin_class_caches(&self) -> Vec<CacheGuard<'a>> {
        self.steps.iter().flat_map(|(_, step)| step.pin_class_caches()).collect()
    }

    fn run(self) -> Result<Vec<Score>> {
        self.plan.run(|| {
            let mut scores = vec![Err(Undefined::NoRows); self.indices.len()];
            for (i, step) in self.steps {
                scores[i] = step.run(|context| self.indices[i].compute_score(context))?;
            }
            Ok(scores)
        })
    }
}

/// Scores several `labelings` of the same rows by `indices`. Consecutive labelings that use the
/// same rows share their label-independent results.
pub fn compare(
    columns: &[Column],
    labelings: &[&[u32]],
    indices: &[Index],
) -> Result<Vec<Comparison>> {
    runtime::run(|| {
        let compare_group = |group: &[&[u32]]| {
            // Indices that drop noise share results only with the first labeling, so one with the
            // most common noise count runs first.
            let noise_counts =
                parallel::map(group, |labels| labels.iter().filter(|&&code| code == NOISE).count());
            let count_equal_noise = |&i: &usize| {
                noise_counts.iter().filter(|&&noise_count| noise_count == noise_counts[i]).count()
            };
            let first_index =
                (0..group.len()).rev().max_by_key(count_equal_noise).expect("a group is not empty");
            let get_other_labeling = |i: usize| group[i + usize::from(i >= first_index)].into();
            let data = Dataset::new(columns, group[first_index])?;
            let mut table = score_labelings(
                &data,
                indices,
                group.len() - 1,
                get_other_labeling,
                Comparison::new,
            )?;
            table[..=first_index].rotate_left(1);
            Ok(table)
        };
        let tables = progress::split_span(labelings.len() as f64, || {
            let groups = labelings.chunk_by(|a, b| have_same_rows(a, b));
            groups
                .map(|group| progress::track_group(|| group.len() as f64, || compare_group(group)))
                .collect::<Result<Vec<_>>>()
        });
        Ok(tables?.concat())
    })
}

/// Returns whether the labelings `a` and `b` mark the same rows as [`MISSING`].
pub(crate) fn have_same_rows(a: &[u32], b: &[u32]) -> bool {
    let fold_match = |is_same, (&a, &b): (&u32, &u32)| is_same & ((a == MISSING) == (b == MISSING));
    a.len() == b.len() && a.iter().zip(b).fold(true, fold_match)
}
