//! Internal tasks that prepare input for Python. Only [`compute_row_status`] supports groups.

use polars_arrow::array::PrimitiveArray;
use polars_core::prelude::{Float64Chunked, IntoSeries, Series, StructChunked};
use serde::Deserialize;

use crate::distance::Metric;
use crate::io::polars::adapter::downcast_array;
use crate::io::polars::call::PluginCall;
use crate::io::polars::grouped::GroupedView;
use crate::io::polars::output::{build_struct, collect_bool, split_by_group, split_into_lists};
use crate::io::reader::{Result, Standardizer};
use crate::runtime::parallel;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowStatusOptions {
    metric: Metric,
    /// Whether `metric` is a default rather than one that the user passed.
    #[serde(rename = "is_guess")]
    is_default_metric: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StandardizeOptions {
    /// Whether to compute z-scores. Otherwise only the outliers are replaced.
    is_scaled: bool,
}

/// Returns, for each Float64 feature, a Struct of its standardized `value` and `is_outlier`. Nulls
/// remain null.
pub fn standardize_features(call: &PluginCall, options: &StandardizeOptions) -> Result<Series> {
    let is_scaled = options.is_scaled;
    let standardize_column = |view: &GroupedView| {
        let series = view.column.to_series();
        let array = downcast_array::<PrimitiveArray<f64>>(series.f64()?.chunks()[0].as_ref());
        let mut values: Vec<f64> =
            array.iter().map(|value| value.copied().unwrap_or(f64::NAN)).collect();
        let standardizer = Standardizer::fit(&values);
        let is_outlier = collect_bool(
            "is_outlier",
            values.iter().map(|&value| Some(standardizer.replace_outlier(value).is_some())),
        );
        for value in &mut values {
            *value = match is_scaled {
                true => standardizer.transform(*value),
                false => standardizer.replace_outlier(*value).unwrap_or(*value),
            };
        }
        let values =
            Float64Chunked::from_vec_validity("value".into(), values, array.validity().cloned());
        let column = build_struct(&[values.into_series(), is_outlier])?.into_series();
        Ok(column.with_name(view.name().into()))
    };
    let columns: Result<Vec<Series>> =
        parallel::map(call.features, standardize_column).into_iter().collect();
    let table = build_struct(&columns?)?.into_series();
    let group_count = call.features[0].column.group_count();
    split_into_lists(std::iter::repeat_n(table.len(), group_count), &table)
}

/// Returns a Struct of the features that remain once the label's sources are excluded.
pub fn select_features(call: &PluginCall) -> Result<Series> {
    let fields: Vec<Series> = call.features.iter().map(|view| view.column.to_series()).collect();
    // A literal has one row, and is broadcast.
    let row_count = fields.iter().map(|field| field.len()).find(|&count| count != 1).unwrap_or(1);
    let table = StructChunked::from_series("".into(), row_count, fields.iter())?;
    split_into_lists([row_count].into_iter(), &table.into_series())
}

/// Splits the first input into consecutive Lists, whose lengths are the second input.
pub fn split_lists(call: &PluginCall) -> Result<Series> {
    let [values, lengths] = [0, 1].map(|i| call.features[i].column.to_series());
    let lengths = lengths.u64()?.into_no_null_iter().map(|length| length as usize);
    let lists = split_into_lists(lengths, &values)?;
    split_into_lists([lists.len()].into_iter(), &lists)
}

/// Validates the features, and returns whether each row is excluded (`missing`) and whether it is
/// all zeros (`empty`).
pub fn compute_row_status(call: &PluginCall, options: &RowStatusOptions) -> Result<Series> {
    if options.is_default_metric {
        call.validate_text_features()?;
    }
    let groups = call.map_groups(|group| {
        let codes = vec![0; group.row_count];
        let features = group.read_features(options.metric, &codes)?;
        features.with_dataset(codes, |_| Ok(features.flag_zero_rows()))
    })?;
    let iter_flags = || groups.iter().flatten();
    let table = build_struct(&[
        collect_bool("missing", iter_flags().map(|is_zero| Some(is_zero.is_none()))),
        collect_bool("empty", iter_flags().map(|&is_zero| Some(is_zero == Some(true)))),
    ])?;
    split_by_group(&groups, table)
}
