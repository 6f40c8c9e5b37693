//! Tasks that return a result for each row.

use polars_core::prelude::{Float64Chunked, IntoSeries, Series, UInt32Chunked};

use crate::context::Dataset;
use crate::distance::Metric;
use crate::indices::{Dcsi, Silhouette};
use crate::io::polars::call::PluginCall;
use crate::io::polars::index_spec::ClassOptions;
use crate::io::polars::output::{
    build_nullable_struct, collect_bool, collect_f64, split_by_group, split_into_lists,
};
use crate::io::reader::Result;
use crate::neighbor_lists::Neighbors;

/// Returns the Float64 value that `compute_scores` gives each row of each group.
pub fn score_rows(
    call: &PluginCall,
    metric: Metric,
    compute_scores: impl Fn(&Dataset) -> crate::Result<Vec<Option<f64>>> + Sync,
) -> Result<Series> {
    let groups = call.map_labeled(metric, compute_scores)?;
    split_by_group(&groups, collect_f64("", groups.iter().flatten().copied()))
}

pub fn compute_silhouettes(call: &PluginCall, options: &Silhouette) -> Result<Series> {
    call.reject_dense_noise(call.get_labels()?, call.noise, options.metric)?;
    score_rows(call, options.metric, |data| data.silhouette_samples(options))
}

pub fn flag_core_rows(call: &PluginCall, dcsi: &Dcsi, by_class: &ClassOptions) -> Result<Series> {
    let labels = call.get_labels()?;
    let dcsi = by_class.apply_to(dcsi, labels)?;
    call.reject_dense_noise(labels, call.noise, dcsi.metric)?;
    let groups = call.map_labeled(dcsi.metric, |data| data.dcsi_core(&dcsi))?;
    split_by_group(&groups, collect_bool("", groups.iter().flatten().copied()))
}

/// Returns a Struct of the `rows` and `distances` of each row's neighbors, or null for an excluded
/// row.
pub fn find_neighbors(call: &PluginCall, options: &Neighbors) -> Result<Series> {
    let groups = call.map_unlabeled(options.metric, |data| data.neighbors(options))?;
    let list_lengths = groups.iter().flat_map(|group| {
        group.has_list.iter().map(|&has_list| usize::from(has_list) * group.list_length)
    });
    let rows = groups.iter().flat_map(|group| &group.rows).copied().collect();
    let rows = UInt32Chunked::from_vec("".into(), rows).into_series();
    let distances = groups.iter().flat_map(|group| &group.distances).copied().collect();
    let distances = Float64Chunked::from_vec("".into(), distances).into_series();
    let fields = [
        split_into_lists(list_lengths.clone(), &rows)?.with_name("rows".into()),
        split_into_lists(list_lengths, &distances)?.with_name("distances".into()),
    ];
    let has_list = groups.iter().flat_map(|group| &group.has_list).copied();
    let table = build_nullable_struct(&fields, has_list)?.into_series();
    split_into_lists(groups.iter().map(|group| group.has_list.len()), &table)
}
