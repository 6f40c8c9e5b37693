//! Tasks that cluster, select among clusterings, or compare a clustering with the ground truth.

use polars_core::prelude::{Int32Chunked, Series};
use serde::Deserialize;

use super::scoring::{build_score_fields, build_summary_fields};
use crate::clustering::{
    Cluster, ContingencyTable, NoiseAs, Rejection, SelectionOptions, SelectionScore,
};
use crate::data::{MISSING, NOISE};
use crate::indices::{Comparison, Index};
use crate::io::batching::ScoreRow;
use crate::io::polars::call::PluginCall;
use crate::io::polars::index_spec::IndexSpec;
use crate::io::polars::output::{
    build_struct, collect_bool, collect_f64, collect_str, collect_u32, split_by_group,
};
use crate::io::reader::Result;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusteringTask {
    Ari(AgreementOptions),
    Nmi(AgreementOptions),
    Ami(AgreementOptions),
    Cluster(Cluster),
    Sweep(SelectionRequest),
    #[serde(rename = "choose")]
    Select(SelectionRequest),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgreementOptions {
    noise_as: NoiseAs,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SelectionRequest {
    #[serde(rename = "rule")]
    options: SelectionOptions,
    /// The indices that are reported for each candidate.
    #[serde(rename = "measures")]
    specs: Vec<IndexSpec>,
}

impl ClusteringTask {
    pub fn validate(&self) -> crate::Result<()> {
        match self {
            Self::Ari(_) | Self::Nmi(_) | Self::Ami(_) => Ok(()),
            Self::Cluster(options) => options.validate(),
            Self::Sweep(request) | Self::Select(request) => request.options.validate(),
        }
    }

    pub fn run(&self, call: &PluginCall) -> Result<Series> {
        match self {
            Self::Ari(options) => compute_agreement(call, options, |table| Ok(table.compute_ari())),
            Self::Nmi(options) => compute_agreement(call, options, |table| Ok(table.compute_nmi())),
            Self::Ami(options) => compute_agreement(call, options, ContingencyTable::compute_ami),
            Self::Cluster(options) => find_clusters(call, options),
            Self::Sweep(request) => sweep_eps(call, request),
            Self::Select(request) => select_labeling(call, request),
        }
    }
}

/// Applies `score_table` to each group's contingency table of the truth and the labels.
fn compute_agreement(
    call: &PluginCall,
    &AgreementOptions { noise_as }: &AgreementOptions,
    score_table: fn(&ContingencyTable) -> crate::Result<f64>,
) -> Result<Series> {
    let truth = call.get_truth()?.ok_or("the truth matches no column")?;
    let labels = call.get_labels()?;
    // Noise that counts as a class need not be identified.
    let noise_code =
        if noise_as == NoiseAs::Class { None } else { labels.find_noise_code(call.noise)? };
    let label_counts = [truth, labels].map(|column| column.encoded.label_count());
    let scores = call.map_groups(|group| {
        let sides = [(truth, None), (labels, noise_code)].map(|(column, noise_code)| {
            (&column.encoded, group.select_values(column.view), noise_code)
        });
        let read_codes = |side: usize, offset: usize, output: &mut [u32]| {
            let (encoded, ranges, noise_code) = &sides[side];
            encoded.write_codes(ranges, *noise_code, offset, output);
        };
        let table =
            ContingencyTable::from_reader(group.row_count, label_counts, &read_codes, noise_as)?;
        Ok(table.as_ref().map(score_table).transpose()?)
    })?;
    Ok(collect_f64("", scores.into_iter()))
}

/// Returns each row's cluster, with -1 for noise and null for an excluded row.
fn find_clusters(call: &PluginCall, options: &Cluster) -> Result<Series> {
    let groups = call.map_unlabeled(options.metric, |data| data.cluster(options))?;
    let to_label =
        |&code: &u32| (code != MISSING).then_some(if code == NOISE { -1 } else { code as i32 });
    split_by_group(&groups, groups.iter().flatten().map(to_label).collect::<Int32Chunked>())
}

/// Returns a table of DBSCAN's clusterings by ascending `eps`.
fn sweep_eps(call: &PluginCall, request: &SelectionRequest) -> Result<Series> {
    let truth = call.get_truth()?;
    let indices = request.list_indices();
    let groups = call.map_groups(|group| {
        let truth_codes = truth.map(|truth| group.read_codes(truth, None)).transpose()?;
        group.with_unlabeled_dataset(request.options.metric, |data| {
            data.sweep(&request.options, &indices, truth_codes.as_deref())
        })
    })?;
    let iter_cuts = || groups.iter().flatten();
    let mut fields = vec![collect_f64("eps", iter_cuts().map(|cut| Some(cut.eps)))];
    fields.extend(request.build_candidate_fields(iter_cuts().map(|cut| &cut.score))?);
    fields.extend(truth.map(|_| collect_f64("ari", iter_cuts().map(|cut| cut.ari))));
    fields.push(collect_bool("chosen", iter_cuts().map(|cut| Some(cut.is_chosen))));
    fields.push(build_reason_field(iter_cuts().map(|cut| &cut.score)));
    split_by_group(&groups, build_struct(&fields)?)
}

/// A row of the table of [`select_labeling`].
struct CandidateRow {
    score: SelectionScore,
    is_chosen: bool,
    supported_cluster_count: u32,
}

/// Returns the table of `ClusterSearch`, which has a row for each label column.
fn select_labeling(call: &PluginCall, request: &SelectionRequest) -> Result<Series> {
    let indices = request.list_indices();
    let groups = call.map_groups(|group| {
        let labelings = (call.labelings.iter())
            .map(|labels| group.read_codes(labels, labels.find_noise_code(call.noise)?))
            .collect::<Result<Vec<_>>>()?;
        let labelings: Vec<&[u32]> = labelings.iter().map(AsRef::as_ref).collect();
        let selection = group.with_unlabeled_dataset(request.options.metric, |data| {
            data.choose(&labelings, &request.options, &indices)
        })?;
        let rows = selection.scores.into_iter().enumerate().map(|(i, score)| CandidateRow {
            score,
            is_chosen: selection.chosen == Some(i),
            supported_cluster_count: selection.supported_cluster_count as u32,
        });
        Ok(rows.collect::<Vec<_>>())
    })?;
    let iter_rows = || groups.iter().flatten();
    let mut fields = request.build_candidate_fields(iter_rows().map(|row| &row.score))?;
    fields.extend([
        collect_f64("agreement", iter_rows().map(|row| Some(row.score.agreement))),
        collect_f64("separation", iter_rows().map(|row| Some(row.score.separation))),
        collect_f64("merit", iter_rows().map(|row| Some(row.score.compute_total()))),
        collect_bool("chosen", iter_rows().map(|row| Some(row.is_chosen))),
        build_reason_field(iter_rows().map(|row| &row.score)),
        collect_u32("supported", iter_rows().map(|row| Some(row.supported_cluster_count))),
    ]);
    split_by_group(&groups, build_struct(&fields)?)
}

/// Returns the reason why each of `candidates` cannot be chosen, or null if it can.
fn build_reason_field<'c>(candidates: impl Iterator<Item = &'c SelectionScore>) -> Series {
    collect_str("reason", candidates.map(|candidate| candidate.rejection.map(Rejection::describe)))
}

impl SelectionRequest {
    fn list_indices(&self) -> Vec<Index> {
        self.specs.iter().map(|spec| spec.index.clone()).collect()
    }

    /// Returns the fields that `compare` would give the `candidates`, except for `labels`.
    fn build_candidate_fields<'c>(
        &self,
        candidates: impl Iterator<Item = &'c SelectionScore> + Clone,
    ) -> Result<Vec<Series>> {
        let comparisons = candidates.clone().map(|candidate| &candidate.comparison);
        let resolve_scores = |comparison: &Comparison| {
            let scores = self.specs.iter().zip(&comparison.scores);
            scores.map(|(spec, &score)| spec.resolve_score(score)).collect()
        };
        let rows: Vec<ScoreRow> = comparisons.map(resolve_scores).collect::<Result<_>>()?;
        let mut fields = build_summary_fields(
            candidates.map(|candidate| (&candidate.comparison, candidate.is_degenerate)),
        );
        fields.extend(build_score_fields(&self.specs, rows.iter()));
        Ok(fields)
    }
}
