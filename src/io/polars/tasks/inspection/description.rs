//! The task of `describe_clusters`.

use polars_core::prelude::{IntoSeries, Series};

use crate::inspection::{
    ClassDescription, Contrast, DescriptionOptions, Summary, describe_clusters,
};
use crate::io::polars::call::{Group, PluginCall};
use crate::io::polars::output::{
    build_struct, check_output_allocation, collect_f64, collect_str, collect_u32, split_by_group,
    split_into_lists,
};
use crate::io::reader::{NullableFeature, Result};

/// A number is shown with at least this many significant digits.
const MIN_SIGNIFICANT_DIGITS: usize = 4;

/// This many significant digits distinguish any two `f64` values.
const MAX_SIGNIFICANT_DIGITS: usize = 17;

/// A description, with the name and the two summaries of each of its features as text.
type DescriptionRow = (ClassDescription, Vec<[String; 3]>);

pub fn describe_classes(call: &PluginCall, options: &DescriptionOptions) -> Result<Series> {
    let labels = call.get_labels()?;
    let noise_code = labels.find_noise_code(call.noise)?;
    let groups = call.map_groups(|group| {
        describe_group(call, group, &group.read_codes(labels, noise_code)?, options)
    })?;

    let iter_classes = || groups.iter().flatten().map(|(class, _)| class);
    let iter_texts = || groups.iter().flatten().flat_map(|(_, texts)| texts);
    check_output_allocation(iter_texts().count(), 4)?;
    let collect_texts =
        |name, i: usize| collect_str(name, iter_texts().map(|texts| Some(&*texts[i])));
    let contrasts = iter_classes().flat_map(|class| &class.features);
    let features = build_struct(&[
        collect_texts("name", 0),
        collect_f64("effect_size", contrasts.map(|(_, contrast)| Some(contrast.effect_size))),
        collect_texts("inside", 1),
        collect_texts("outside", 2),
    ])?;
    let exemplars =
        collect_u32("", iter_classes().flat_map(|class| &class.exemplars).copied().map(Some));
    let table = build_struct(&[
        labels.decode("label", iter_classes().map(|class| Some(class.class)))?,
        collect_u32("size", iter_classes().map(|class| Some(class.size as u32))),
        split_into_lists(iter_classes().map(|class| class.exemplars.len()), &exemplars)?
            .with_name("exemplars".into()),
        split_into_lists(
            iter_classes().map(|class| class.features.len()),
            &features.into_series(),
        )?
        .with_name("features".into()),
    ])?;
    split_by_group(&groups, table)
}

fn describe_group(
    call: &PluginCall,
    group: &Group,
    codes: &[u32],
    options: &DescriptionOptions,
) -> Result<Vec<DescriptionRow>> {
    let mut features = Vec::new();
    for view in call.features {
        let ranges = group.select_values(view);
        features.extend(NullableFeature::read_fields(&view.values, &ranges, codes)?);
    }
    let (columns, categories): (Vec<_>, Vec<_>) = (features.iter())
        .flat_map(|feature| {
            feature.to_columns().into_iter().map(|column| (column, &feature.categories[..]))
        })
        .unzip();
    let format_feature = |&(i, contrast): &(usize, Contrast)| {
        let [inside, outside] = format_summaries(contrast, categories[i]);
        [columns[i].column.name.to_owned(), inside, outside]
    };
    let format_class = |class: ClassDescription| {
        let texts = class.features.iter().map(format_feature).collect();
        (class, texts)
    };
    Ok(describe_clusters(&columns, codes, options)?.into_iter().map(format_class).collect())
}

/// Formats the two sides of `contrast`. `categories` is empty for a numeric column.
fn format_summaries(
    Contrast { inside, outside, .. }: Contrast,
    categories: &[&str],
) -> [String; 2] {
    let format_sides = |digit_count: usize| {
        [inside, outside].map(|summary| match summary {
            Summary::Median(value) => format_number(value, digit_count),
            Summary::Frequency(value, fraction) => match categories.get(value as usize) {
                Some(category) => format!("{category} ({:.0}%)", 100.0 * fraction),
                None => format!("{} ({:.0}%)", format_number(value, digit_count), 100.0 * fraction),
            },
            Summary::Nulls(fraction) => format!("null ({:.0}%)", 100.0 * fraction),
        })
    };
    // Two medians get as many digits as it takes to tell them apart.
    (MIN_SIGNIFICANT_DIGITS..=MAX_SIGNIFICANT_DIGITS)
        .map(format_sides)
        .find(|[inside, outside]| inside != outside)
        .unwrap_or_else(|| format_sides(MIN_SIGNIFICANT_DIGITS))
}

/// Rounds `value` to `digit_count` significant digits, but keeps all those of its integer part
/// unless it needs an exponent.
fn format_number(value: f64, digit_count: usize) -> String {
    let is_positional = value == 0.0 || (1e-5..1e15).contains(&value.abs());
    let integer_digit_count = if is_positional { value.abs().log10() as usize + 1 } else { 1 };
    let precision = digit_count.max(integer_digit_count) - 1;
    let rounded: f64 = format!("{value:.precision$e}").parse().unwrap_or(value);
    if is_positional { rounded.to_string() } else { format!("{rounded:e}") }
}
