//! The task of `compare_features`.

use std::borrow::Cow;
use std::fmt::Display;

use polars_core::prelude::Series;
use serde::Deserialize;

use crate::data::MISSING;
use crate::inspection::{IntervalOptions, SpaceScore, compare_features};
use crate::io::polars::call::{Group, PluginCall};
use crate::io::polars::index_spec::IndexSpec;
use crate::io::polars::output::{build_struct, collect_f64, collect_str, split_by_group};
use crate::io::polars::scoring_plan::{EncodedBatch, ScoringPlan};
use crate::io::reader::{FeatureMatrix, InputError, Result};
use crate::runtime::progress;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ComparisonRequest {
    space_names: Vec<String>,
    #[serde(rename = "measures")]
    specs: Vec<IndexSpec>,
    #[serde(flatten)]
    pub options: IntervalOptions,
}

struct ComparisonRow {
    space_index: usize,
    spec_index: usize,
    value: Option<f64>,
    score: SpaceScore,
}

/// Returns a table with a row for each space and index, or no rows for a group that has none.
pub fn compare_spaces(call: &PluginCall, request: &ComparisonRequest) -> Result<Series> {
    let ComparisonRequest { space_names, specs, options } = request;
    let labels = call.get_labels()?;
    let spaces = Vec::from_fn(space_names.len(), |i| (&*space_names[i], call.select_space(i)));
    let plan_space = |(name, call): &(&str, PluginCall)| {
        if call.features.is_empty() {
            return Err(name_space(name, &"there is no feature column besides the label"));
        }
        ScoringPlan::new(call, labels, specs, None).map_err(|error| name_space(name, &error))
    };
    let plans = spaces.iter().map(plan_space).collect::<Result<Vec<_>>>()?;
    // Nulls only split the batches further, so the plan of a space with nulls suits every space.
    let plan_index = spaces.iter().position(|(_, call)| call.has_null_features()).unwrap_or(0);
    let plan = plans.get(plan_index).ok_or("spaces is empty")?;
    let groups = call.map_groups(|group| {
        let mut rows = Vec::new();
        let mut compare_batch = |batch: &EncodedBatch| {
            let (matrices, codes) =
                read_spaces(group, &spaces, batch, group.read_codes(labels, batch.noise)?)?;
            if codes.iter().all(|&code| code == MISSING) {
                return Ok(());
            }
            let columns: Vec<_> = matrices.iter().map(FeatureMatrix::to_columns).collect();
            let columns: Vec<_> = columns.iter().map(Vec::as_slice).collect();
            let table = compare_features(&columns, &codes, &batch.indices, options)?;
            for (space_index, scores) in table.into_iter().enumerate() {
                for (&spec_index, score) in batch.output_columns.iter().zip(scores) {
                    let value = plan.resolve_score(spec_index, score.value)?;
                    rows.push(ComparisonRow { space_index, spec_index, value, score });
                }
            }
            Ok::<_, InputError>(())
        };
        progress::split_span(plan.batches.len() as f64, || {
            (plan.batches.iter())
                .try_for_each(|batch| progress::track_group(|| 1.0, || compare_batch(batch)))
        })?;
        rows.sort_by_key(|row| (row.space_index, row.spec_index));
        Ok(rows)
    })?;

    let iter_rows = || groups.iter().flatten();
    let build_field = |name, get_value: fn(&SpaceScore) -> Option<f64>| {
        collect_f64(name, iter_rows().map(|row| get_value(&row.score)))
    };
    let table = build_struct(&[
        collect_str("features", iter_rows().map(|row| Some(spaces[row.space_index].0))),
        collect_str("index", iter_rows().map(|row| Some(specs[row.spec_index].name()))),
        collect_f64("value", iter_rows().map(|row| row.value)),
        build_field("low", |score| Some(score.interval?[0])),
        build_field("high", |score| Some(score.interval?[1])),
        build_field("difference", |score| score.difference),
        build_field("difference_low", |score| Some(score.difference_interval?[0])),
        build_field("difference_high", |score| Some(score.difference_interval?[1])),
    ])?;
    split_by_group(&groups, table)
}

/// Returns the features of each of `spaces` for `batch`, and the label codes. A row that one space
/// excludes is [`MISSING`], so that all spaces are compared on the same rows.
fn read_spaces<'a>(
    group: &Group<'a>,
    spaces: &'a [(&str, PluginCall<'a>)],
    batch: &EncodedBatch,
    mut codes: Vec<u32>,
) -> Result<(Vec<FeatureMatrix<'a>>, Vec<u32>)> {
    loop {
        let read_space = |(name, call): &'a (&str, PluginCall<'a>)| {
            let matrix = group.with_features_of(call).read_features(batch.metric, &codes);
            matrix.map_err(|error| name_space(name, &error))
        };
        let matrices = spaces.iter().map(read_space).collect::<Result<Vec<_>>>()?;
        let common_codes = (matrices.iter())
            .fold(Cow::from(&codes), |codes, matrix| matrix.mask_excluded_rows(codes));
        // Imputation and standardization are fitted to the scored rows, so they are repeated once
        // those are known.
        if spaces.len() == 1 || common_codes == codes {
            return Ok((matrices, common_codes.into_owned()));
        }
        codes = common_codes.into_owned();
    }
}

fn name_space(name: &str, error: &dyn Display) -> InputError {
    format!("in the feature space {name:?}, {error}").into()
}
