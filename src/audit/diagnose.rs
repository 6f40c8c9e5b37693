//! Per-row label diagnostics: DISCO scores, k-NN votes, margins and label-error probabilities.

use super::duplicates::{
    Duplicate, DuplicateSearch, find_duplicates, remove_duplicates, search_duplicates,
};
use super::label_noise::{self, ISOLATION_NEIGHBOR_COUNT, NoiseRate, SUSPECT_THRESHOLD};
use crate::context::{
    CacheGuard, CacheKey, Computation, ComputationSpec, Dataset, NeighborVotes, NoisePolicy, Plan,
    PlanStep, ScoringContext, map_other_class_neighbors, map_votes, run_computation,
};
use crate::data::{NOISE, RowIndex};
use crate::distance::Metric;
use crate::error::{Result, validate_positive};
use crate::indices::{Disco, Index};
use crate::math::normalized_difference;
use crate::options::options;
use crate::runtime::{self, progress};

options! {
    /// The options of [`Dataset::diagnose`].
    Diagnose {
        /// DISCO's `min_pts`, and the number of same-class and of other-class neighbors in the
        /// margin.
        min_pts: usize = 5,
        /// The number of nearest neighbors that vote.
        k: usize = 10,
        /// The distance metric.
        metric: Metric = Metric::Euclidean,
        /// Whether the neighbor search must be exact. If `false`, high-dimensional data is faster.
        exact: bool = true,
    }
}

impl Diagnose {
    /// Checks that the options are within their bounds.
    pub fn validate(&self) -> Result<()> {
        validate_positive("min_pts", self.min_pts)?;
        validate_positive("k", self.k)
    }

    pub(super) fn to_disco_options(&self) -> Disco {
        Disco { min_pts: self.min_pts, metric: self.metric, exact: self.exact, normalize: false }
    }

    pub(super) fn to_vote_computation(&self, data: &Dataset) -> VoteComputation<'_> {
        VoteComputation {
            options: self,
            model_neighbor_count: label_noise::choose_neighbor_count(data.non_noise.len()),
        }
    }

    /// Plans the steps that [`Self::scan_rows`] runs.
    pub(super) fn plan_scan<'s, 'a>(&self, data: &'s Dataset<'a>) -> Result<ScanPlan<'s, 'a>> {
        let mut plan = Plan::new(data);
        let search = DuplicateSearch { metric: self.metric, exact: self.exact };
        let disco = plan.add_step(Index::from(self.to_disco_options()).to_spec())?;
        Ok(ScanPlan { disco, duplicates: plan.add_step(search.to_spec())?, plan })
    }

    /// Computes the DISCO scores and finds the duplicates. Both steps use all rows, including
    /// duplicates.
    pub(super) fn scan_rows<'a>(
        &self,
        ScanPlan { plan, disco, duplicates }: ScanPlan<'_, 'a>,
    ) -> Result<RowScan<'a>> {
        plan.run(|| {
            let hierarchy = disco.pin_cache();
            let init_diagnosis =
                |disco, core_distance| Diagnosis { disco, core_distance, ..Default::default() };
            let rows = disco.run(|context| -> Result<_> {
                let mut rows = self.to_disco_options().map_rows(context, init_diagnosis)?;
                for (row, &label) in rows.iter_mut().zip(&*context.data.labels) {
                    row.iter_mut().for_each(|diagnosis| diagnosis.is_noise = label == NOISE);
                }
                Ok(rows)
            })?;
            Ok(RowScan { rows, duplicates: duplicates.run(find_duplicates)?, hierarchy })
        })
    }

    /// Lets the votes on `deduplicated` read their neighbors from the cached graph of `data`, for as
    /// long as the returned context is alive.
    pub(super) fn share_knn<'s, 'a>(
        &self,
        data: &Dataset<'a>,
        deduplicated: &'s Dataset<'a>,
    ) -> Result<ScoringContext<'s, 'a>> {
        let &Self { metric, exact, .. } = self;
        let context = ScoringContext::new(deduplicated, NoisePolicy::Exclude, metric, exact)?;
        let all_rows = ScoringContext::new(data, NoisePolicy::Include, metric, exact)?;
        all_rows.point_set.share_knn(&context.point_set)?;
        Ok(context)
    }

    /// Runs the step of [`Self::to_vote_computation`]: adds the votes, margins and label-error
    /// probabilities to `rows`. Returns the estimated label-noise rate, or `None` if there are
    /// fewer than two classes.
    pub(super) fn add_votes(
        &self,
        context: &ScoringContext,
        rows: &mut [Option<Diagnosis>],
    ) -> Result<Option<NoiseRate>> {
        fn get_diagnosis(rows: &mut [Option<Diagnosis>], row: RowIndex) -> &mut Diagnosis {
            rows[row as usize].as_mut().expect("DISCO scores every row")
        }
        if context.point_set.len() < 2 {
            return Ok(None);
        }
        let row_votes = map_votes(context, self.k, |votes| {
            (1.0 - votes.compute_other_class_fraction(), find_main_other_class(votes))
        })?;
        for (&row, (agreement, main_other_class)) in
            context.point_set.get_unique_points()?.rows().iter().zip(row_votes)
        {
            let diagnosis = get_diagnosis(rows, row);
            diagnosis.agreement = Some(agreement);
            diagnosis.rival = main_other_class.map(|(class, _)| class);
            diagnosis.rival_share = Some(main_other_class.map_or_default(|(_, fraction)| fraction));
            diagnosis.p_wrong = Some(0.0);
        }
        if context.data.classes.len() < 2 {
            return Ok(None);
        }
        let mut same_class_distances = vec![0.0; rows.len()];
        for (row, (margin, same_class_distance)) in compute_margins(context, self.min_pts)? {
            get_diagnosis(rows, row).margin = Some(margin);
            same_class_distances[row as usize] = same_class_distance;
        }
        let (posteriors, noise_rate) =
            label_noise::estimate_label_errors(context, &same_class_distances)?;
        for posterior in posteriors {
            let diagnosis = get_diagnosis(rows, posterior.row);
            diagnosis.p_wrong = Some(posterior.p_wrong);
            diagnosis.p_wrong_low = posterior.p_wrong_low;
            diagnosis.suggested = Some(posterior.suggested);
            diagnosis.is_outvoted = posterior.is_outvoted;
        }
        Ok(Some(noise_rate))
    }
}

/// The steps that use all rows, including duplicates.
pub(super) struct ScanPlan<'s, 'a> {
    pub plan: Plan<'s, 'a>,
    disco: PlanStep<'s, 'a>,
    duplicates: PlanStep<'s, 'a>,
}

/// Each row's DISCO score and core distance, and the duplicates.
pub(super) struct RowScan<'a> {
    pub rows: Vec<Option<Diagnosis>>,
    pub duplicates: Vec<Duplicate>,
    /// The guard that keeps DISCO's hierarchy cached for later steps.
    pub hierarchy: CacheGuard<'a>,
}

/// Copies the diagnosis of each original to its `duplicates`, except for the DISCO score and core
/// distance.
pub(super) fn copy_votes(rows: &mut [Option<Diagnosis>], duplicates: &[Duplicate]) {
    for &Duplicate { row, original } in duplicates {
        if let (Some(source), Some(target)) =
            (rows[original as usize].clone(), &mut rows[row as usize])
        {
            *target =
                Diagnosis { disco: target.disco, core_distance: target.core_distance, ..source };
        }
    }
}

/// The plan step for the votes and margins, which excludes noise rows.
pub(super) struct VoteComputation<'o> {
    options: &'o Diagnose,
    model_neighbor_count: usize,
}

impl VoteComputation<'_> {
    pub fn to_spec(&self) -> ComputationSpec<'_> {
        ComputationSpec { name: "diagnose", noise_policy: NoisePolicy::Exclude, computation: self }
    }
}

impl Computation for VoteComputation<'_> {
    fn metric(&self) -> Metric {
        self.options.metric
    }

    fn is_exact(&self) -> bool {
        self.options.exact
    }

    fn cache_keys(&self) -> Vec<CacheKey> {
        vec![CacheKey::Knn(self.options.k), CacheKey::Knn(self.model_neighbor_count)]
    }

    fn estimate_cost(
        &self,
        ScoringContext { data, point_set, .. }: &ScoringContext,
    ) -> Result<f64> {
        let estimate_search_cost =
            |row_count: usize| point_set.cost.estimate_knn(row_count, self.options.min_pts);
        Ok(estimate_search_cost(point_set.len())
            + data.sum_over_class_sizes(estimate_search_cost)
            + 3000.0 * point_set.len() as f64)
    }
}

/// The label diagnostics of one row. Neighbors are searched among the rows that are neither noise
/// nor [duplicates](Dataset::find_duplicates). For a noise row, only `disco`, `core_distance` and
/// `is_noise` are set.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Diagnosis {
    /// The row's DISCO score.
    pub disco: f64,
    /// DISCO's core distance.
    pub core_distance: f64,
    /// Whether the row's label is [`NOISE`].
    pub is_noise: bool,
    /// The fraction of the `k` nearest neighbors that have the same class.
    pub agreement: Option<f64>,
    /// The most frequent other class among those neighbors. The nearer class wins a tie.
    pub rival: Option<u32>,
    /// The fraction of the neighbors that are in the class `rival`, or 0 if there is none.
    pub rival_share: Option<f64>,
    /// (b − a) / max(a, b), where a and b are the mean distances to the `min_pts` nearest rows of
    /// the same class and of other classes. It is `None` if either set is empty.
    pub margin: Option<f64>,
    /// The probability that the label is wrong.
    pub p_wrong: Option<f64>,
    /// The part of `p_wrong` that class overlap cannot explain.
    pub p_wrong_low: f64,
    /// The most probable other class.
    pub suggested: Option<u32>,
    /// Whether the features make another class more probable than the labeled one, because of
    /// either a label error or class overlap.
    pub is_outvoted: bool,
}

impl Diagnosis {
    /// Returns whether `p_wrong` is at least 0.4, so that the label is worth a review.
    pub fn is_suspect(&self) -> bool {
        self.p_wrong.is_some_and(|p_wrong| p_wrong >= SUSPECT_THRESHOLD)
    }
}

/// Returns the fraction of each row's `options.k` nearest neighbors that share its label, or `None`
/// for a duplicate.
pub(crate) fn compute_agreements(data: &Dataset, options: &Diagnose) -> Result<Vec<Option<f64>>> {
    let deduplicated =
        remove_duplicates(data, &search_duplicates(data, options.metric, options.exact)?);
    run_computation(
        &deduplicated,
        options.to_vote_computation(&deduplicated).to_spec(),
        |context| {
            if context.point_set.len() < 2 {
                return Ok(deduplicated.scatter_to_rows([]));
            }
            let agreements =
                map_votes(context, options.k, |votes| 1.0 - votes.compute_other_class_fraction())?;
            Ok(deduplicated.scatter_to_rows(
                context.point_set.get_unique_points()?.rows().iter().copied().zip(agreements),
            ))
        },
    )
}

/// Returns the diagnosis of each input row, or `None` if it is not scored.
pub(crate) fn diagnose_rows(data: &Dataset, options: &Diagnose) -> Result<Vec<Option<Diagnosis>>> {
    runtime::run(|| {
        options.validate()?;
        let scan_plan = options.plan_scan(data)?;
        // The votes are planned before the scan runs, so that both plans share one k-NN search.
        let mut vote_plan = Plan::new(data);
        let step = vote_plan.add_step(options.to_vote_computation(data).to_spec())?;
        let scan_cost = scan_plan.plan.compute_cost(1);
        let vote_cost = vote_plan.compute_cost(1);
        vote_plan.check_time_limit(1)?;
        progress::split_span(scan_cost + vote_cost, || {
            let RowScan { mut rows, duplicates, hierarchy } =
                progress::track_group(|| scan_cost, || options.scan_rows(scan_plan))?;
            drop(hierarchy);
            let deduplicated =
                (!duplicates.is_empty()).then(|| remove_duplicates(data, &duplicates));
            let vote_data = deduplicated.as_ref().unwrap_or(data);
            let _context =
                deduplicated.as_ref().map(|rows| options.share_knn(data, rows)).transpose()?;
            let _step = duplicates.is_empty().then_some(step);
            run_computation(
                vote_data,
                options.to_vote_computation(vote_data).to_spec(),
                |context| options.add_votes(context, &mut rows),
            )?;
            copy_votes(&mut rows, &duplicates);
            Ok(rows)
        })
    })
}

/// Returns the other class with the most `votes`, and its fraction. The nearer class wins a tie.
fn find_main_other_class(votes: &NeighborVotes) -> Option<(u32, f64)> {
    if votes.compute_other_class_fraction() == 0.0 {
        return None;
    }
    (votes.count_by_class().into_iter().filter(|vote| vote.class != votes.own_class))
        .min_by(|a, b| {
            b.fraction
                .total_cmp(&a.fraction)
                .then(a.nearest_distance.total_cmp(&b.nearest_distance))
        })
        .map(|vote| (vote.class, vote.fraction))
}

/// Returns each row with its margin, and with its mean linear distance to the
/// [`ISOLATION_NEIGHBOR_COUNT`] nearest other rows of its class.
fn compute_margins(
    context: &ScoringContext,
    min_pts: usize,
) -> Result<Vec<(RowIndex, (f64, f64))>> {
    let compute_mean_distance = |distances: &mut dyn Iterator<Item = f64>| {
        let add_distance = |(sum, count), reduced| {
            (sum + context.fitted_metric.to_scaled_distance(reduced), count + 1.0)
        };
        let (sum, count) = distances.fold((0.0, 0.0), add_distance);
        sum / count
    };
    let superset = context.point_set.find_superset();
    let (unique_points, other_class_means) =
        map_other_class_neighbors(context, min_pts, superset.as_deref(), compute_mean_distance)?;
    let point_indices = unique_points.build_inverse_index();
    let margins = context.map_classes(|_, point_set| {
        if point_set.len() == 1 {
            return Ok(Vec::new());
        }
        let class_points = point_set.get_unique_points()?;
        let neighbor_count = min_pts.max(ISOLATION_NEIGHBOR_COUNT);
        let margins = point_set.map_neighbors(neighbor_count, |point_index, neighbors| {
            let iter_distances =
                |k| class_points.iter_distances_from(point_index, neighbors).take(k);
            let same_class_mean = compute_mean_distance(&mut iter_distances(min_pts));
            let row = class_points.tree.rows()[point_index];
            let other_class_mean = other_class_means[point_indices.get_position(row)];
            let k = ISOLATION_NEIGHBOR_COUNT.min(point_set.len() - 1);
            let linear_distances =
                iter_distances(k).map(|reduced| context.fitted_metric.to_linear_distance(reduced));
            let margin = normalized_difference(other_class_mean, same_class_mean);
            (margin, linear_distances.sum::<f64>() / k as f64)
        })?;
        Ok(class_points.rows().iter().copied().zip(class_points.expand_to_rows(margins)).collect())
    })?;
    Ok(margins.concat())
}
