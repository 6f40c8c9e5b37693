//! The role of each input, and the exclusion of a label's source columns from the features.
//!
//! Python assigns a role to each argument of the call. Polars expands a selector into any number of
//! inputs, so each input is named `<argument index>:<column name>`.

use polars_core::prelude::{DataType, IntoSeries, PolarsResult, Series, StructChunked};
use serde::Deserialize;

use super::grouped::{GroupedColumn, GroupedView};
use crate::io::reader::Result;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Feature(FeatureSelector),
    /// The columns that a wildcard in the preceding feature matches. Only their names are read.
    Origin,
    Label(IsOwnSource),
    Truth(IsOwnSource),
    /// A column or Struct field that a label is computed from. Only its name is read.
    Source(LabelSource),
}

/// Whether a label is a plain column selection, and therefore its own [`LabelSource`].
type IsOwnSource = bool;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct FeatureSelector {
    /// Whether the argument matches columns that the user did not name.
    is_wildcard: bool,
    /// Whether the argument selects Struct fields.
    reads_fields: bool,
    /// The feature space that the argument belongs to, in a task that compares several.
    space_index: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct LabelSource {
    /// Whether the label is the source itself, at most renamed or cast.
    is_label: bool,
    /// Whether the source is a Struct field.
    is_field: bool,
}

/// The inputs, by role.
pub struct Inputs<T> {
    pub features: Vec<T>,
    /// The index of each feature's space, which is 0 in a task that has only one.
    pub space_indices: Vec<usize>,
    pub labels: Vec<T>,
    pub truths: Vec<T>,
}

impl Inputs<GroupedColumn> {
    /// Partitions `inputs` by the `roles` of their arguments.
    pub fn from_roles(inputs: &[Series], roles: &[Role]) -> Result<Self> {
        let mut arguments: Vec<Vec<(&str, &Series)>> = vec![Vec::new(); roles.len()];
        for input in inputs {
            let (argument_index, name) = (input.name().split_once(':'))
                .ok_or_else(|| format!("input '{}' has no argument index prefix", input.name()))?;
            arguments[argument_index.parse::<usize>()?].push((name, input));
        }
        let mut sources = LabelSources::default();
        for (role, argument) in roles.iter().zip(&arguments) {
            let source = match *role {
                Role::Source(source) => source,
                Role::Label(true) | Role::Truth(true) => {
                    LabelSource { is_label: true, is_field: false }
                }
                _ => continue,
            };
            sources.0.extend(argument.iter().map(|&(name, _)| (name, source)));
        }

        let (mut features, mut labels, mut truths) = (Vec::new(), Vec::new(), Vec::new());
        let mut space_indices = Vec::new();
        for (argument_index, (role, argument)) in roles.iter().zip(&arguments).enumerate() {
            let columns = argument.iter().map(|(name, input)| GroupedColumn::new(name, input));
            match *role {
                Role::Label(_) => labels.extend(columns.collect::<Result<Vec<_>>>()?),
                Role::Truth(_) => truths.extend(columns.collect::<Result<Vec<_>>>()?),
                Role::Feature(selector) => {
                    let origins: Vec<_> = (roles.iter().zip(&arguments).skip(argument_index + 1))
                        .take_while(|(role, _)| **role == Role::Origin)
                        .flat_map(|(_, origins)| origins.iter().map(|&(name, _)| name))
                        .collect();
                    features.extend(sources.select_features(selector, argument, &origins)?);
                    space_indices.resize(features.len(), selector.space_index.unwrap_or(0));
                }
                Role::Origin | Role::Source(_) => {}
            }
        }

        if roles.iter().any(|role| matches!(role, Role::Label(_))) && labels.is_empty() {
            return Err("the label matches no column".into());
        }
        if roles.iter().any(|role| matches!(role, Role::Truth(_))) && truths.is_empty() {
            return Err("the truth matches no column".into());
        }
        if matches!(roles[0], Role::Feature(_)) && features.is_empty() {
            let detail = (sources.0.first()).map_or_default(|(name, _)| {
                format!(" ('{name}' is excluded because the label reads it)")
            });
            return Err(format!("there is no feature column{detail}").into());
        }
        Ok(Self { features, space_indices, labels, truths })
    }

    pub fn to_views(&self) -> Inputs<GroupedView<'_>> {
        let [features, labels, truths] = [&self.features, &self.labels, &self.truths]
            .map(|columns| columns.iter().map(GroupedColumn::to_view).collect());
        Inputs { features, space_indices: self.space_indices.clone(), labels, truths }
    }
}

/// The columns and Struct fields that the labels read, by name.
#[derive(Default)]
struct LabelSources<'a>(Vec<(&'a str, LabelSource)>);

impl LabelSources<'_> {
    /// Returns the `inputs` of one feature argument, without the sources of the labels. `origins`
    /// are the columns that its wildcards matched.
    fn select_features(
        &self,
        selector: FeatureSelector,
        inputs: &[(&str, &Series)],
        origins: &[&str],
    ) -> Result<Vec<GroupedColumn>> {
        let is_one_to_one = origins.len() == inputs.len();
        let is_merged = !is_one_to_one && !origins.is_empty();
        let mut features = Vec::new();
        for (i, &(name, input)) in inputs.iter().enumerate() {
            let origin = if is_one_to_one { origins[i] } else { name };
            if is_merged {
                self.reject_merged_source(selector, name, input.dtype(), origins)?;
            }
            if is_merged || !self.excludes_column(selector, origin) {
                features.push(GroupedColumn::new(name, &self.drop_fields(selector, input)?)?);
            } else if selector.space_index.is_some() && !selector.is_wildcard {
                // Dropping it would report a space under a name that no longer describes it.
                return Err(format!(
                    "a feature space names '{origin}', which is the label; remove it from spaces"
                )
                .into());
            }
        }
        Ok(features)
    }

    fn excludes_column(&self, selector: FeatureSelector, column_name: &str) -> bool {
        self.0.iter().any(|&(name, source)| {
            name == column_name
                && (source.is_label || selector.is_wildcard)
                && (!source.is_field || selector.reads_fields)
        })
    }

    /// A field that a label reads is always excluded, since naming a Struct does not name its
    /// fields.
    fn excludes_field(&self, selector: FeatureSelector, field_name: &str) -> bool {
        self.0.iter().any(|&(name, source)| {
            name == field_name && (source.is_label || source.is_field || selector.is_wildcard)
        })
    }

    /// Rejects a feature that merges a label's source with other `origins`, unless the source is a
    /// Struct field of `dtype`, which can be dropped.
    fn reject_merged_source(
        &self,
        selector: FeatureSelector,
        feature_name: &str,
        dtype: &DataType,
        origins: &[&str],
    ) -> Result<()> {
        let is_inseparable = |origin: &&str| {
            self.excludes_column(selector, origin) && !has_field(dtype, &|name| name == *origin)
        };
        match origins.iter().copied().find(is_inseparable) {
            None => Ok(()),
            Some(origin) => Err(format!(
                "feature '{feature_name}' merges the columns of a wildcard, including '{origin}', \
                 which the label reads; name the columns, or add exclude({origin:?})"
            )
            .into()),
        }
    }

    /// Returns `values` without the excluded Struct fields at any depth.
    fn drop_fields(&self, selector: FeatureSelector, values: &Series) -> PolarsResult<Series> {
        if !has_field(values.dtype(), &|name| self.excludes_field(selector, name)) {
            return Ok(values.clone());
        }
        let prune_child = |child: Series| self.drop_fields(selector, &child);
        Ok(match values.dtype() {
            DataType::List(_) => values.list()?.apply_to_inner(&prune_child)?.into_series(),
            DataType::Array(..) => values.array()?.apply_to_inner(&prune_child)?.into_series(),
            _ => {
                let structs = values.struct_()?.rechunk();
                let fields: Vec<Series> = (structs.fields_as_series().into_iter())
                    .filter(|field| !self.excludes_field(selector, field.name()))
                    .map(prune_child)
                    .collect::<PolarsResult<_>>()?;
                StructChunked::from_series(values.name().clone(), values.len(), fields.iter())?
                    .with_outer_validity(structs.rechunk_validity())
                    .into_series()
            }
        })
    }
}

/// Returns whether a Struct at any depth of `dtype` has a field whose name satisfies `predicate`.
fn has_field(dtype: &DataType, predicate: &dyn Fn(&str) -> bool) -> bool {
    match dtype {
        DataType::Struct(fields) => {
            fields.iter().any(|field| predicate(&field.name) || has_field(&field.dtype, predicate))
        }
        _ => dtype.inner_dtype().is_some_and(|inner| has_field(inner, predicate)),
    }
}
