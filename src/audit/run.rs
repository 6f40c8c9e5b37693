//! The full audit. Its steps are planned together, so that they share one k-NN graph.

use std::cmp::Reverse;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::baseline::Baseline;
use super::budget::{IndexBudget, compute_affordable_baselines};
use super::diagnose::{Diagnose, Diagnosis, RowScan, copy_votes};
use super::duplicates::{Duplicate, remove_duplicates};
use super::label_noise::NoiseRate;
use super::neighborhoods::{
    Neighborhood, NeighborhoodComputation, describe_class_neighborhoods,
    describe_noise_neighborhoods,
};
use crate::context::{CacheGuard, Dataset, NoisePolicy, Plan, PlanStep, ScoringContext, map_votes};
use crate::error::Result;
use crate::indices::{Aggregate, Dcsi, DcsiPair, Index, IndexPlan};
use crate::math::mean;
use crate::runtime::limits::CYCLES_PER_SECOND;
use crate::runtime::{self, progress};

/// The maximum number of classes in the pair table, which bounds it to two million pairs.
const MAX_PAIRED_CLASSES: usize = 2_000;

/// The cost in CPU cycles above which an audit may use approximate neighbors: about ten seconds on
/// two cores.
const MAX_EXACT_COST: f64 = 20.0 * CYCLES_PER_SECOND;

/// The options of [`Dataset::audit`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AuditOptions {
    /// The options of the per-row diagnostics.
    pub diagnose: Diagnose,
    /// The options of the table of class pairs.
    pub pairs: Dcsi,
    /// The indices to compute on the whole data set.
    pub indices: Vec<Index>,
    /// The cost that limits which of `indices` are computed.
    pub budget: IndexBudget,
    /// Whether to use approximate neighbors if an exact search would be too expensive.
    pub may_approximate: bool,
}

impl AuditOptions {
    fn to_approximate(&self) -> Self {
        let mut options = Self { may_approximate: false, ..self.clone() };
        (options.diagnose.exact, options.pairs.exact) = (false, false);
        for index in &mut options.indices {
            use Index::{Dcsi, Disco, N1, N2, N3};
            match index {
                Dcsi(crate::Dcsi { exact, .. })
                | Disco(crate::Disco { exact, .. })
                | N1(crate::N1 { exact, .. })
                | N2(crate::N2 { exact, .. })
                | N3(crate::N3 { exact, .. }) => *exact = false,
                _ => {}
            }
        }
        options
    }
}

/// The results of an audit. The pairs, baselines and neighborhoods are computed without the
/// duplicates.
#[derive(Debug, Clone, PartialEq)]
pub struct Audit {
    /// The result of [`Dataset::diagnose`].
    pub rows: Vec<Option<Diagnosis>>,
    /// The result of [`Dataset::find_duplicates`].
    pub duplicates: Vec<Duplicate>,
    /// The neighborhood of each row. A duplicate has that of its original.
    pub neighborhoods: Vec<Option<Neighborhood>>,
    /// The result of [`Dataset::dcsi_pairs`] for the 2,000 largest classes.
    pub pairs: Vec<DcsiPair>,
    /// For each of `pairs`, the fraction of each class's neighbors that are in the other class.
    pub pair_fractions: Vec<[f64; 2]>,
    /// The result of [`Dataset::affordable_baselines`].
    pub baselines: Vec<Option<Baseline>>,
    /// The estimated label-noise rate, or `None` if there are fewer than two classes.
    pub noise_rate: Option<NoiseRate>,
    /// The number of features.
    pub feature_count: usize,
    /// The fraction of the true neighbors that were found, measured on a sample, or `None` if all
    /// searches were exact.
    pub recall: Option<f64>,
}

/// Returns the diagnostics of each row and each pair of classes, and index values with their
/// permutation baselines.
pub(crate) fn run_audit(data: &Dataset, options: &AuditOptions) -> Result<Audit> {
    runtime::run(|| {
        let AuditOptions { diagnose, indices, budget, .. } = options;
        diagnose.validate()?;
        let scan_plan = diagnose.plan_scan(data)?;
        // The evidence is planned before the scan runs, so that both plans share one k-NN search.
        let evidence_plan = EvidencePlan::new(data, diagnose)?;
        let scan_cost = scan_plan.plan.compute_cost(1);
        let evidence_cost = evidence_plan.plan.compute_cost(1);
        if options.may_approximate && scan_cost.max(evidence_cost) > MAX_EXACT_COST {
            drop((scan_plan, evidence_plan));
            return run_audit(data, &options.to_approximate());
        }
        evidence_plan.plan.check_time_limit(1)?;
        if *budget == IndexBudget::Unlimited {
            IndexPlan::new(data, indices)?.plan.check_time_limit(1)?;
        }
        progress::split_span(scan_cost + 2.0 * evidence_cost, || {
            let RowScan { rows, duplicates, hierarchy } =
                progress::track_group(|| scan_cost, || diagnose.scan_rows(scan_plan))?;
            if duplicates.is_empty() {
                return audit_distinct_rows(data, options, evidence_plan, rows);
            }
            let deduplicated = remove_duplicates(data, &duplicates);
            let context = diagnose.share_knn(data, &deduplicated)?;
            drop((evidence_plan, hierarchy));
            let evidence_plan = EvidencePlan::new(&deduplicated, diagnose)?;
            drop(context);
            let mut audit = audit_distinct_rows(&deduplicated, options, evidence_plan, rows)?;
            copy_votes(&mut audit.rows, &duplicates);
            for &Duplicate { row, original } in &duplicates {
                audit.neighborhoods[row as usize] = audit.neighborhoods[original as usize].clone();
            }
            Ok(Audit { duplicates, ..audit })
        })
    })
}

/// Runs the remaining steps of an audit on `data` without duplicates. `rows` already contain the
/// DISCO scores.
fn audit_distinct_rows<'a>(
    data: &Dataset<'a>,
    options: &AuditOptions,
    evidence_plan: EvidencePlan<'_, 'a>,
    rows: Vec<Option<Diagnosis>>,
) -> Result<Audit> {
    let AuditOptions { diagnose, indices, budget, .. } = options;
    let dcsi = Index::from(options.pairs.clone());
    let largest_classes = select_largest_classes(data);
    let pair_data = largest_classes.as_ref().unwrap_or(data);
    let mut pair_plan = Plan::new(pair_data);
    let pair_step = pair_plan.add_step(dcsi.to_spec())?;
    let _class_guards = pair_step.pin_class_caches();

    let evidence_cost = evidence_plan.plan.compute_cost(1);
    let pair_cost = pair_plan.compute_cost(1);
    let audit_cost = evidence_cost + pair_cost;
    // The indices are planned last, when it is known which cached results they can reuse.
    progress::split_span(1.2 * audit_cost, || {
        let run_evidence = || gather_evidence(evidence_plan, diagnose, pair_data, rows);
        let (mut audit, _cache_guard) = progress::track_group(|| evidence_cost, run_evidence)?;
        let compute_pairs =
            || pair_plan.run(|| pair_step.run(|context| options.pairs.compute_pair_table(context)));
        audit.pairs = progress::track_group(|| pair_cost, compute_pairs)?;
        let is_mean = largest_classes.is_none() && options.pairs.aggregate == Aggregate::Mean;
        let get_known_value =
            |index: &Index| compute_mean_dcsi(&audit.pairs).filter(|_| is_mean && *index == dcsi);
        audit.baselines =
            compute_affordable_baselines(data, audit_cost, indices, *budget, get_known_value)?;
        Ok(audit)
    })
}

/// Returns the [`MAX_PAIRED_CLASSES`] largest classes of `data`, or `None` if it has no more than
/// that.
fn select_largest_classes<'a>(data: &Dataset<'a>) -> Option<Dataset<'a>> {
    (data.classes.len() > MAX_PAIRED_CLASSES).then(|| {
        let mut classes = data.classes.clone();
        classes.sort_by_key(|class| Reverse(class.len()));
        classes.truncate(MAX_PAIRED_CLASSES);
        classes.sort_by_key(|class| class.code);
        data.select_classes(classes)
    })
}

/// The steps that [`gather_evidence`] runs.
struct EvidencePlan<'s, 'a> {
    plan: Plan<'s, 'a>,
    noise: PlanStep<'s, 'a>,
    votes: PlanStep<'s, 'a>,
    classes: PlanStep<'s, 'a>,
}

impl<'s, 'a> EvidencePlan<'s, 'a> {
    fn new(data: &'s Dataset<'a>, options: &Diagnose) -> Result<Self> {
        let mut plan = Plan::new(data);
        let computation = NeighborhoodComputation(options);
        Ok(Self {
            noise: plan.add_step(computation.to_spec(NoisePolicy::Include))?,
            votes: plan.add_step(options.to_vote_computation(data).to_spec())?,
            classes: plan.add_step(computation.to_spec(NoisePolicy::Exclude))?,
            plan,
        })
    }
}

/// Returns an audit without its pairs and baselines, and a guard that pins the results that the
/// baselines may reuse.
fn gather_evidence<'a>(
    EvidencePlan { plan, noise, votes, classes }: EvidencePlan<'_, 'a>,
    options: &Diagnose,
    pair_data: &Dataset,
    mut rows: Vec<Option<Diagnosis>>,
) -> Result<(Audit, CacheGuard<'a>)> {
    plan.run(|| {
        let cache_guard = votes.pin_cache();
        // The noise step runs first, so that the k-NN graph that includes noise can be evicted.
        let (noise_neighborhoods, noise_recall) = noise.run(|context| -> Result<_> {
            let described = describe_noise_neighborhoods(context, options.k)?;
            Ok((described, context.point_set.get_recall()))
        })?;
        let noise_rate = votes.run(|context| options.add_votes(context, &mut rows))?;
        let (neighborhoods, pair_fractions, class_recall) =
            classes.run(|context| -> Result<_> {
                let mut neighborhoods = describe_class_neighborhoods(context, options.k)?;
                for (row, neighborhood) in noise_neighborhoods {
                    neighborhoods[row as usize] = Some(neighborhood);
                }
                let pair_fractions = compute_pair_fractions(context, options.k, pair_data)?;
                Ok((neighborhoods, pair_fractions, context.point_set.get_recall()))
            })?;
        let recall = noise_recall.into_iter().chain(class_recall).reduce(f64::min);
        let audit = Audit {
            rows,
            duplicates: Vec::new(),
            neighborhoods,
            pairs: Vec::new(),
            pair_fractions,
            baselines: Vec::new(),
            noise_rate,
            feature_count: pair_data.features.feature_count(),
            recall,
        };
        Ok((audit, cache_guard))
    })
}

/// Returns, for each pair of classes of `pair_data`, the fraction of each class's `k` nearest
/// neighbors that are in the other class.
fn compute_pair_fractions(
    context: &ScoringContext,
    k: usize,
    pair_data: &Dataset,
) -> Result<Vec<[f64; 2]>> {
    // Fixed-point sums are independent of the order of addition, and this scale represents tenths
    // exactly.
    const FIXED_POINT_ONE: f64 = (10 << 27) as f64;
    let class_count = pair_data.classes.len();
    if class_count < 2 {
        return Ok(Vec::new());
    }
    runtime::check_allocation(class_count * class_count * size_of::<u64>())?;
    let sums: Vec<AtomicU64> = Vec::from_fn(class_count * class_count, |_| AtomicU64::new(0));
    let find_class_index = |code: u32| {
        Some(pair_data.encoder.encode_label(code) as usize)
            .filter(|&class_index| class_index < class_count)
    };
    map_votes(context, k, |votes| {
        let Some(own_index) = find_class_index(votes.own_class)
            .filter(|_| votes.compute_other_class_fraction() > 0.0)
        else {
            return;
        };
        for vote in votes.count_by_class() {
            if let Some(other_index) = find_class_index(vote.class) {
                let fixed_point_sum =
                    (vote.fraction * FIXED_POINT_ONE).round() as u64 * votes.multiplicity() as u64;
                sums[own_index * class_count + other_index].fetch_add(fixed_point_sum, Relaxed);
            }
        }
    })?;
    let compute_fraction = |own_index: usize, other_index: usize| {
        sums[own_index * class_count + other_index].load(Relaxed) as f64
            / FIXED_POINT_ONE
            / pair_data.classes[own_index].len() as f64
    };
    let pairs = (0..class_count).flat_map(|a| (a + 1..class_count).map(move |b| (a, b)));
    Ok(pairs.map(|(a, b)| [compute_fraction(a, b), compute_fraction(b, a)]).collect())
}

fn compute_mean_dcsi(pairs: &[DcsiPair]) -> Option<f64> {
    let values: Vec<f64> = pairs.iter().map(|pair| pair.dcsi).collect::<Option<_>>()?;
    (!values.is_empty()).then(|| mean(&values))
}
