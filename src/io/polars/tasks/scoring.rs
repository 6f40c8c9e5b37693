//! Tasks that score indices on each group, on each pair of its classes, or on several labelings.

use polars_core::prelude::{IntoSeries, Series};
use serde::Deserialize;

use crate::indices::{Comparison, have_same_rows};
use crate::io::batching::ScoreRow;
use crate::io::polars::call::{Group, PluginCall};
use crate::io::polars::index_spec::IndexSpec;
use crate::io::polars::output::{
    build_struct, check_output_allocation, collect_bool, collect_f64, collect_str, collect_u32,
    count_rows, split_by_group,
};
use crate::io::polars::scoring_plan::ScoringPlan;
use crate::io::reader::Result;
use crate::runtime::progress;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CompareOptions {
    #[serde(rename = "measures")]
    specs: Vec<IndexSpec>,
    max_share: f64,
    max_noise: f64,
}

pub fn compute_score(call: &PluginCall, spec: &IndexSpec) -> Result<Series> {
    let rows = score_groups(call, std::slice::from_ref(spec))?;
    Ok(collect_f64("", rows.iter().map(|row| row[0])))
}

pub fn compute_scores(call: &PluginCall, specs: &[IndexSpec]) -> Result<Series> {
    let rows = score_groups(call, specs)?;
    Ok(build_struct(&build_score_fields(specs, rows.iter()))?.into_series())
}

fn score_groups(call: &PluginCall, specs: &[IndexSpec]) -> Result<Vec<ScoreRow>> {
    let plan = ScoringPlan::new(call, call.get_labels()?, specs, None)?;
    call.map_groups(|group| {
        let mut row = vec![None; specs.len()];
        for (batch, scores) in plan.run_batches(group, |data, indices| data.scores(indices))? {
            batch.write_scores(&scores, &mut row, |i, score| plan.resolve_score(i, score))?;
        }
        Ok(row)
    })
}

pub fn score_class_pairs(call: &PluginCall, specs: &[IndexSpec]) -> Result<Series> {
    let labels = call.get_labels()?;
    let plan = ScoringPlan::new(call, labels, specs, None)?;
    // Noise is in no pair, so here it is dropped even by the indices that otherwise score it.
    if let Some(spec) = specs.iter().find(|spec| spec.index.info().scores_noise) {
        call.reject_dense_noise(labels, &spec.noise, spec.index.metric())?;
    }
    let resolve_score = |output_column, score| plan.resolve_score(output_column, score);
    let groups = call.map_groups(|group| {
        let mut table = Vec::new();
        for (batch, pairs) in plan.run_batches(group, |data, indices| data.by_pair(indices))? {
            batch.merge_pair_scores(pairs, &mut table, specs.len(), resolve_score)?;
        }
        Ok(table)
    })?;

    check_output_allocation(count_rows(&groups), 2 + specs.len())?;
    let pairs = groups.iter().flatten();
    let mut fields = vec![
        labels.decode("label_a", pairs.clone().map(|(classes, _)| Some(classes[0])))?,
        labels.decode("label_b", pairs.clone().map(|(classes, _)| Some(classes[1])))?,
    ];
    fields.extend(build_score_fields(specs, pairs.map(|(_, scores)| scores)));
    split_by_group(&groups, build_struct(&fields)?)
}

/// A row of the table of [`compare_labelings`].
struct LabelingRow<'a> {
    column_name: &'a str,
    /// The cluster statistics. Its scores are moved to `scores`.
    summary: Comparison,
    scores: ScoreRow,
}

pub fn compare_labelings(call: &PluginCall, options: &CompareOptions) -> Result<Series> {
    let CompareOptions { ref specs, max_share, max_noise } = *options;
    let plans: Vec<ScoringPlan> = (call.labelings.iter())
        .map(|labels| ScoringPlan::new(call, labels, specs, Some(call.noise)))
        .collect::<Result<_>>()?;
    let batch_count = plans.iter().map(|plan| plan.batches.len()).sum::<usize>() as f64;
    let groups = call
        .map_groups(|group| progress::split_span(batch_count, || compare_group(group, &plans)))?;

    let rows = groups.iter().flatten();
    let mut fields = vec![collect_str("labels", rows.clone().map(|row| Some(row.column_name)))];
    let summaries = rows.clone().map(|row| &row.summary);
    fields.extend(build_summary_fields(
        summaries.map(|row| (row, row.is_degenerate(max_share, max_noise))),
    ));
    fields.extend(build_score_fields(specs, rows.map(|row| &row.scores)));
    split_by_group(&groups, build_struct(&fields)?)
}

/// Returns a row for each labeling in `plans`, or no rows if `group` has nothing to score.
///
/// The first batch of a plan has the call's noise rule, and determines the labeling's summary.
fn compare_group<'a>(group: &Group, plans: &[ScoringPlan<'a>]) -> Result<Vec<LabelingRow<'a>>> {
    let specs = plans[0].specs;
    // Per-class options have different codes in each labeling, so those are scored one at a time.
    let has_class_options = specs.iter().any(|spec| !spec.by_class.is_empty());
    let chunk_size = if has_class_options { 1 } else { plans.len() };
    let mut rows: Vec<LabelingRow> = Vec::new();
    for batch_index in 0..plans[0].batches.len() {
        let mut comparisons = Vec::new();
        for chunk in plans.chunks(chunk_size) {
            let compare_chunk = || compare_batch(group, chunk, batch_index);
            comparisons.extend(progress::track_group(|| chunk.len() as f64, compare_chunk)?);
        }
        for (row_index, (plan, mut summary)) in plans.iter().zip(comparisons).enumerate() {
            let column_name = plan.labels.view.name();
            let scores = std::mem::take(&mut summary.scores);
            if batch_index == 0 {
                rows.push(LabelingRow { column_name, summary, scores: vec![None; specs.len()] });
            }
            let resolve_score = |output_column, score| plan.resolve_score(output_column, score);
            plan.batches[batch_index]
                .write_scores(&scores, &mut rows[row_index].scores, resolve_score)
                .map_err(|error| format!("for label column '{column_name}', {error}"))?;
        }
    }
    if rows.iter().all(|row| row.summary.noise_fraction.is_none()) {
        rows.clear();
    }
    Ok(rows)
}

/// Scores the labelings of `plans`, whose batches at `batch_index` must have equal indices.
fn compare_batch(
    group: &Group,
    plans: &[ScoringPlan],
    batch_index: usize,
) -> Result<Vec<Comparison>> {
    let batch = &plans[0].batches[batch_index];
    let labelings = (plans.iter())
        .map(|plan| group.read_codes(plan.labels, plan.batches[batch_index].noise))
        .collect::<Result<Vec<_>>>()?;
    progress::split_span(labelings.len() as f64, || {
        let mut comparisons = Vec::new();
        // Imputation and standardization are fitted to the scored rows, so only labelings with the
        // same scored rows can share their features.
        for chunk in labelings.chunk_by(|a, b| have_same_rows(a, b)) {
            let features = group.read_features(batch.metric, &chunk[0])?;
            let masked_codes: Vec<_> =
                chunk.iter().map(|codes| features.mask_excluded_rows(codes.into())).collect();
            let masked_codes: Vec<&[u32]> = masked_codes.iter().map(AsRef::as_ref).collect();
            let compare_chunk =
                || crate::compare(&features.to_columns(), &masked_codes, &batch.indices);
            comparisons.extend(progress::track_group(|| chunk.len() as f64, compare_chunk)?);
        }
        Ok(comparisons)
    })
}

/// Returns the fields that describe the clusters and noise of each labeling.
pub fn build_summary_fields<'r>(
    rows: impl Iterator<Item = (&'r Comparison, bool)> + Clone,
) -> Vec<Series> {
    vec![
        collect_u32("clusters", rows.clone().map(|(row, _)| Some(row.cluster_count as u32))),
        collect_f64("noise_share", rows.clone().map(|(row, _)| row.noise_fraction)),
        collect_f64("largest_share", rows.clone().map(|(row, _)| row.largest_fraction)),
        collect_bool("degenerate", rows.map(|(_, is_degenerate)| Some(is_degenerate))),
    ]
}

/// Returns a Float64 field for each of `specs`.
pub fn build_score_fields<'r>(
    specs: &[IndexSpec],
    rows: impl Iterator<Item = &'r ScoreRow> + Clone,
) -> Vec<Series> {
    Vec::from_fn(specs.len(), |i| collect_f64(specs[i].name(), rows.clone().map(|row| row[i])))
}
