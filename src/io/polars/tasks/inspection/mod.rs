//! Tasks that predict labels, measure stability, compare feature spaces and describe classes.

mod comparison;
mod description;

use polars_core::prelude::{Int32Chunked, IntoSeries, Series};
use serde::Deserialize;

use self::comparison::{ComparisonRequest, compare_spaces};
use self::description::describe_classes;
use crate::clustering::Cluster;
use crate::inspection::{
    ClusterStability, DescriptionOptions, PredictionOptions, StabilityOptions, match_refits,
};
use crate::io::polars::call::PluginCall;
use crate::io::polars::output::{
    build_nullable_struct, build_struct, collect_bool, collect_f64, collect_u32, split_by_group,
};
use crate::io::reader::Result;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InspectionTask {
    PredictLabels(PredictionOptions),
    MeasureStability(StabilityRequest),
    /// The stability of the truth column, with each label column as a refit.
    MatchRefits(()),
    CompareFeatures(ComparisonRequest),
    DescribeClusters(DescriptionOptions),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StabilityRequest {
    cluster: Cluster,
    #[serde(flatten)]
    options: StabilityOptions,
}

impl InspectionTask {
    pub fn validate(&self) -> crate::Result<()> {
        match self {
            Self::PredictLabels(options) => options.validate(),
            Self::MeasureStability(request) => request.options.validate(),
            Self::MatchRefits(()) => Ok(()),
            Self::CompareFeatures(request) => request.options.validate(),
            Self::DescribeClusters(options) => options.validate(),
        }
    }

    pub fn run(&self, call: &PluginCall) -> Result<Series> {
        match self {
            Self::PredictLabels(options) => predict_labels(call, options),
            Self::MeasureStability(request) => measure_stability(call, request),
            Self::MatchRefits(()) => match_refit_columns(call),
            Self::CompareFeatures(request) => compare_spaces(call, request),
            Self::DescribeClusters(options) => describe_classes(call, options),
        }
    }
}

/// Returns a Struct for each row, which is null if the row has neither a label nor features.
fn predict_labels(call: &PluginCall, options: &PredictionOptions) -> Result<Series> {
    let labels = call.get_labels()?;
    let groups = call.map_groups(|group| {
        let codes = group.read_codes(labels, None)?;
        group.with_unlabeled_dataset(options.metric, |data| data.predict_labels(&codes, options))
    })?;
    let iter_rows = || groups.iter().flatten().map(Option::as_ref);
    let fields = [
        labels.decode("label", iter_rows().map(|row| Some(row?.label)))?,
        collect_f64("confidence", iter_rows().map(|row| Some(row?.confidence))),
        collect_bool("is_outlier", iter_rows().map(|row| Some(row?.is_outlier))),
    ];
    split_by_group(&groups, build_nullable_struct(&fields, iter_rows().map(|row| row.is_some()))?)
}

fn measure_stability(call: &PluginCall, request: &StabilityRequest) -> Result<Series> {
    let StabilityRequest { cluster, options } = request;
    let groups =
        call.map_unlabeled(cluster.metric, |data| data.measure_stability(cluster, options))?;
    let clusters = groups.iter().flatten().map(|row| Some(row.cluster as i32));
    let clusters = clusters.collect::<Int32Chunked>().with_name("cluster".into());
    build_stability_table(clusters.into_series(), &groups)
}

fn match_refit_columns(call: &PluginCall) -> Result<Series> {
    let truth = call.get_truth()?.ok_or("the truth matches no column")?;
    let groups = call.map_groups(|group| {
        let labelings = ([truth].into_iter().chain(&call.labelings))
            .map(|labels| group.read_codes(labels, labels.find_noise_code(call.noise)?))
            .collect::<Result<Vec<_>>>()?;
        let refits: Vec<&[u32]> = labelings[1..].iter().map(AsRef::as_ref).collect();
        Ok(match_refits(&labelings[0], &refits)?)
    })?;
    let clusters = truth.decode("cluster", groups.iter().flatten().map(|row| Some(row.cluster)))?;
    build_stability_table(clusters, &groups)
}

fn build_stability_table(clusters: Series, groups: &[Vec<ClusterStability>]) -> Result<Series> {
    let sizes = collect_u32("size", groups.iter().flatten().map(|row| Some(row.size as u32)));
    let similarities = collect_f64("jaccard", groups.iter().flatten().map(|row| row.jaccard));
    split_by_group(groups, build_struct(&[clusters, sizes, similarities])?)
}
