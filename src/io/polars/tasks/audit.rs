//! Tasks that assess label quality: per-row diagnostics, permutation tests and the full audit.

use polars_core::prelude::{IntoSeries, Series};
use serde::Deserialize;

use super::per_row::score_rows;
use super::tables::build_dcsi_table;
use crate::audit::{
    Audit, AuditOptions, Baseline, Diagnose, Diagnosis, IndexBudget, Neighborhood,
    PermutationOptions,
};
use crate::context::Dataset;
use crate::indices::Index;
use crate::io::polars::call::{Group, PluginCall};
use crate::io::polars::index_spec::IndexSpec;
use crate::io::polars::labels::LabelColumn;
use crate::io::polars::output::{
    build_nullable_struct, build_struct, check_output_allocation, collect_bool, collect_f64,
    collect_str, collect_u32, count_rows, split_by_group, split_into_lists,
};
use crate::io::polars::scoring_plan::{EncodedBatch, ScoringPlan};
use crate::io::reader::Result;
use crate::runtime::parallel;

/// The number of fields that [`build_diagnosis_fields`] returns.
const DIAGNOSIS_FIELD_COUNT: usize = 8;

/// The number of fields in [`build_row_table`], counting the three items of the List `nearest`.
const AUDIT_FIELD_COUNT: usize = 21;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditTask {
    Diagnose(Diagnose),
    Agreement(Diagnose),
    IsNoiseDense(Diagnose),
    DuplicateGroups(Diagnose),
    Baseline(BaselineRequest),
    AffordableBaselines(BaselineRequest),
    Audit(Box<AuditRequest>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BaselineRequest {
    shuffles: Option<usize>,
    seed: u64,
    #[serde(rename = "measures")]
    specs: Vec<IndexSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditRequest {
    diagnose: Diagnose,
    /// DCSI, with the options for the table of class pairs.
    pairs: IndexSpec,
    #[serde(rename = "measures")]
    specs: Vec<IndexSpec>,
    budget: IndexBudget,
    may_approximate: bool,
}

impl AuditTask {
    pub fn validate(&self) -> crate::Result<()> {
        match self {
            Self::Diagnose(options)
            | Self::Agreement(options)
            | Self::IsNoiseDense(options)
            | Self::DuplicateGroups(options) => options.validate(),
            Self::Baseline(request) | Self::AffordableBaselines(request) => {
                request.to_permutation_options().validate()
            }
            Self::Audit(request) => request.diagnose.validate(),
        }
    }

    pub fn run(&self, call: &PluginCall) -> Result<Series> {
        match self {
            Self::Diagnose(options) => diagnose_rows(call, options),
            Self::Agreement(options) => {
                score_rows(call, options.metric, |data| data.compute_agreements(options))
            }
            &Self::IsNoiseDense(Diagnose { metric, .. }) => {
                let groups = call.map_labeled(metric, |data| data.is_noise_dense(metric))?;
                Ok(collect_bool("", groups.into_iter().map(Some)))
            }
            &Self::DuplicateGroups(Diagnose { metric, exact, .. }) => {
                let groups =
                    call.map_labeled(metric, |data| data.group_duplicates(metric, exact))?;
                split_by_group(&groups, collect_u32("", groups.iter().flatten().copied()))
            }
            Self::Baseline(request) => compute_baselines(call, request),
            Self::AffordableBaselines(request) => compute_affordable_baselines(call, request),
            Self::Audit(request) => run_audit(call, request),
        }
    }
}

fn diagnose_rows(call: &PluginCall, options: &Diagnose) -> Result<Series> {
    let labels = call.get_labels()?;
    call.reject_dense_noise(labels, call.noise, options.metric)?;
    let groups = call.map_labeled(options.metric, |data| data.diagnose(options))?;
    check_output_allocation(count_rows(&groups), DIAGNOSIS_FIELD_COUNT)?;
    let rows = groups.iter().flatten().map(Option::as_ref);
    let fields = build_diagnosis_fields(labels, rows.clone())?;
    split_by_group(&groups, build_nullable_struct(&fields, rows.map(|row| row.is_some()))?)
}

fn build_diagnosis_fields<'r>(
    labels: &LabelColumn,
    rows: impl Iterator<Item = Option<&'r Diagnosis>> + Clone,
) -> Result<[Series; DIAGNOSIS_FIELD_COUNT]> {
    let build_field = |name, get_value: fn(&Diagnosis) -> Option<f64>| {
        collect_f64(name, rows.clone().map(|row| get_value(row?)))
    };
    Ok([
        build_field("disco", |row| Some(row.disco)),
        build_field("core_distance", |row| Some(row.core_distance)),
        build_field("agreement", |row| row.agreement),
        labels.decode("rival", rows.clone().map(|row| row?.rival))?,
        build_field("rival_share", |row| row.rival_share),
        build_field("margin", |row| row.margin),
        build_field("p_wrong", |row| row.p_wrong),
        labels.decode("suggested", rows.clone().map(|row| row?.suggested))?,
    ])
}

/// The permutation test of one index, after the position of that index in the request.
type BaselineRow = (usize, Baseline);

impl BaselineRequest {
    fn to_permutation_options(&self) -> PermutationOptions {
        let shuffles = self.shuffles.unwrap_or(PermutationOptions::default().shuffles);
        PermutationOptions { shuffles, seed: self.seed }
    }
}

fn compute_baselines(call: &PluginCall, request: &BaselineRequest) -> Result<Series> {
    let plan = ScoringPlan::new(call, call.get_labels()?, &request.specs, None)?;
    let options = request.to_permutation_options();
    let groups = call.map_groups(|group| {
        run_permutation_tests(group, &plan, |data, indices| {
            Ok(data.baseline(indices, &options)?.into_iter().map(Some).collect())
        })
    })?;
    split_by_group(&groups, build_struct(&build_baseline_fields(&request.specs, &groups))?)
}

fn compute_affordable_baselines(call: &PluginCall, request: &BaselineRequest) -> Result<Series> {
    let plan = ScoringPlan::new(call, call.get_labels()?, &request.specs, None)?;
    let groups = call.map_groups(|group| {
        run_permutation_tests(group, &plan, |data, indices| {
            data.affordable_baselines(indices, IndexBudget::Interactive)
        })
    })?;
    build_budgeted_table(&request.specs, &groups)
}

/// Returns the table of the baselines of each of `groups`, with their numbers of shuffles.
fn build_budgeted_table(specs: &[IndexSpec], groups: &[Vec<BaselineRow>]) -> Result<Series> {
    let mut fields = build_baseline_fields(specs, groups);
    let shuffle_counts = groups.iter().flatten().map(|(_, row)| Some(row.shuffles as u32));
    fields.push(collect_u32("shuffles", shuffle_counts));
    split_by_group(groups, build_struct(&fields)?)
}

/// Returns the baselines that `test_indices` gives for each batch of `plan`, in request order.
fn run_permutation_tests(
    group: &Group,
    plan: &ScoringPlan,
    test_indices: impl Fn(&Dataset, &[Index]) -> crate::Result<Vec<Option<Baseline>>>,
) -> Result<Vec<BaselineRow>> {
    let mut table = Vec::new();
    for batch in &plan.batches {
        let baselines =
            plan.with_dataset(group, batch, |data| test_indices(data, &batch.indices))?;
        merge_baselines(batch, &baselines, &mut table);
    }
    Ok(table)
}

/// Adds the `baselines` of `batch` that were computed to `table`, which remains in request order.
fn merge_baselines(
    batch: &EncodedBatch,
    baselines: &[Option<Baseline>],
    table: &mut Vec<BaselineRow>,
) {
    let rows = batch.output_columns.iter().zip(baselines);
    table.extend(rows.filter_map(|(&spec_index, &baseline)| Some((spec_index, baseline?))));
    table.sort_by_key(|&(spec_index, _)| spec_index);
}

fn build_baseline_fields(specs: &[IndexSpec], groups: &[Vec<BaselineRow>]) -> Vec<Series> {
    let iter_rows = || groups.iter().flatten();
    let build_field = |name, get_value: fn(&Baseline) -> Option<f64>| {
        collect_f64(name, iter_rows().map(|(_, baseline)| get_value(baseline)))
    };
    vec![
        collect_str("index", iter_rows().map(|&(spec_index, _)| Some(specs[spec_index].name()))),
        build_field("value", |baseline| baseline.value.ok()),
        build_field("chance", |baseline| Some(baseline.null_distribution?.mean)),
        build_field("chance_low", |baseline| Some(baseline.null_distribution?.low)),
        build_field("chance_high", |baseline| Some(baseline.null_distribution?.high)),
        build_field("p_value", |baseline| baseline.p_value),
    ]
}

/// Returns a Struct of the tables and statistics from which Python builds its `Audit`.
fn run_audit(call: &PluginCall, request: &AuditRequest) -> Result<Series> {
    let AuditRequest { budget, may_approximate, .. } = *request;
    let labels = call.get_labels()?;
    let metric = request.diagnose.metric;
    let noise_code = labels.find_noise_code(call.noise)?;
    let Index::Dcsi(pairs) = request.pairs.resolve_index(labels)? else {
        return Err(format!("pairs must be dcsi, not {}", request.pairs.name()).into());
    };
    // The batch with the audit's metric and noise is scored inside it, to share its cached results.
    let mut plan = ScoringPlan::new(call, labels, &request.specs, None)?;
    let is_shared = |batch: &EncodedBatch| {
        batch.noise == noise_code && batch.indices.iter().any(|index| index.metric() == metric)
    };
    let shared_batch = plan.batches.iter().position(is_shared).map(|i| plan.batches.remove(i));
    let options = AuditOptions {
        diagnose: request.diagnose.clone(),
        pairs,
        indices: shared_batch.as_ref().map_or_default(|batch| batch.indices.clone()),
        budget,
        may_approximate,
    };
    let groups = call.map_groups(|group| {
        let audit = group.with_dataset(metric, labels, noise_code, |data| data.audit(&options))?;
        let mut baselines = run_permutation_tests(group, &plan, |data, indices| {
            data.without_duplicates(&audit.duplicates).affordable_baselines(indices, budget)
        })?;
        if let Some(batch) = &shared_batch {
            merge_baselines(batch, &audit.baselines, &mut baselines);
        }
        Ok((audit, baselines))
    })?;
    let (mut audits, baselines): (Vec<Audit>, Vec<Vec<BaselineRow>>) = groups.into_iter().unzip();
    let pairs: Vec<_> = audits.iter_mut().map(|audit| std::mem::take(&mut audit.pairs)).collect();

    let fields = [
        build_row_table(labels, &audits)?.with_name("rows".into()),
        build_dcsi_table(labels, &pairs)?.with_name("pairs".into()),
        build_pair_fraction_table(&audits)?.with_name("shares".into()),
        build_budgeted_table(&request.specs, &baselines)?.with_name("baseline".into()),
        collect_f64("noise_low", audits.iter().map(|audit| Some(audit.noise_rate?.low))),
        collect_f64("noise_high", audits.iter().map(|audit| Some(audit.noise_rate?.high))),
        collect_f64("recall", audits.iter().map(|audit| audit.recall)),
        collect_u32("width", audits.iter().map(|audit| Some(audit.feature_count as u32))),
    ];
    Ok(build_struct(&fields)?.into_series())
}

fn build_row_table(labels: &LabelColumn, audits: &[Audit]) -> Result<Series> {
    let row_counts = audits.iter().map(|audit| audit.rows.len());
    check_output_allocation(row_counts.clone().sum(), AUDIT_FIELD_COUNT)?;
    let diagnoses = audits.iter().flat_map(|audit| &audit.rows).map(Option::as_ref);
    let neighborhoods = audits.iter().flat_map(|audit| &audit.neighborhoods).map(Option::as_ref);
    let (diagnosis_fields, neighborhood_fields) = parallel::join(
        || build_diagnosis_fields(labels, diagnoses.clone()),
        || build_neighborhood_fields(labels, neighborhoods),
    );
    let original_rows = audits.iter().flat_map(|audit| {
        let mut original_rows = vec![None; audit.rows.len()];
        for duplicate in &audit.duplicates {
            original_rows[duplicate.row as usize] = Some(duplicate.original);
        }
        original_rows
    });
    let mut fields = Vec::from(diagnosis_fields?);
    let build_flag = |name, get_value: fn(&Diagnosis) -> bool| {
        collect_bool(name, diagnoses.clone().map(|row| row.map(get_value)))
    };
    fields.push(build_flag("is_noise", |row| row.is_noise));
    fields.push(build_flag("suspect", Diagnosis::is_suspect));
    fields.push(build_flag("is_outvoted", |row| row.is_outvoted));
    fields.push(collect_f64("p_wrong_low", diagnoses.map(|row| Some(row?.p_wrong_low))));
    fields.push(collect_u32("duplicate_of", original_rows));
    fields.extend(neighborhood_fields?);
    split_into_lists(row_counts, &build_struct(&fields)?.into_series())
}

fn build_neighborhood_fields<'r>(
    labels: &LabelColumn,
    rows: impl Iterator<Item = Option<&'r Neighborhood>> + Clone,
) -> Result<Vec<Series>> {
    let build_field = |name, get_value: fn(&Neighborhood) -> Option<u32>| {
        collect_u32(name, rows.clone().map(|row| get_value(row?)))
    };
    let iter_neighbor_lists =
        || rows.clone().map(|row| row.into_iter().flat_map(|row| row.nearest).flatten());
    let neighbors = collect_u32("", iter_neighbor_lists().flatten().map(Some));
    Ok(vec![
        build_field("piece", |row| Some(row.component)),
        build_field("first_copy", |row| row.first_conflicting_row),
        build_field("near_copy", |row| row.near_duplicate),
        split_into_lists(iter_neighbor_lists().map(Iterator::count), &neighbors)?
            .with_name("nearest".into()),
        collect_f64("noise_share", rows.clone().map(|row| row?.noise_fraction)),
        labels.decode("host", rows.clone().map(|row| row?.majority_class))?,
    ])
}

fn build_pair_fraction_table(audits: &[Audit]) -> Result<Series> {
    let iter_pairs = || audits.iter().flat_map(|audit| &audit.pair_fractions);
    let table = build_struct(&[
        collect_f64("share_a", iter_pairs().map(|fractions| Some(fractions[0]))),
        collect_f64("share_b", iter_pairs().map(|fractions| Some(fractions[1]))),
    ])?;
    split_into_lists(audits.iter().map(|audit| audit.pair_fractions.len()), &table.into_series())
}
