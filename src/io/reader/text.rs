//! Heuristics on text: detection of features that are not categorical, and of misspelled labels.

use std::ops::Range;

use super::array_view::ArrayView;
use super::error::Result;
use super::scalars::ScalarKind;
use super::value_ranges::ValueRanges;
use crate::data::MISSING;

/// Text with a larger fraction of distinct values is taken for identifiers or free text.
const MAX_DISTINCT_FRACTION: f64 = 0.9;

/// [`MAX_DISTINCT_FRACTION`] applies from this many values. Fewer categories may all be distinct.
const MIN_VALUE_COUNT: usize = 20;

/// An error message quotes at most this many characters of a value.
const MAX_QUOTE_LENGTH: usize = 40;

/// Shorter words that differ by one edit are likely to be distinct labels.
const MIN_MISSPELLED_WORD_LENGTH: usize = 5;

/// Rejects the text at `ranges` of `column` if it is mostly numeric or nearly all distinct.
///
/// An index that defaults to the Gower metric would silently treat such text as categorical.
pub fn validate_categorical_text(column: &ArrayView, ranges: &ValueRanges) -> Result<()> {
    validate_nested_text(column, column, ranges.to_bounding_range())
}

/// Validates `range` of `view`, which is `column` or one of its descendants.
fn validate_nested_text(column: &ArrayView, view: &ArrayView, range: Range<usize>) -> Result<()> {
    let Some(scalars) = view.as_scalars() else {
        let child_range = view.to_child_range(range);
        return (view.children().iter())
            .try_for_each(|child| validate_nested_text(column, child, child_range.clone()));
    };
    let (ScalarKind::Text, Some(texts)) = (scalars.kind, &scalars.texts) else { return Ok(()) };

    let encoding = view.encode(range.clone());
    let distinct_texts: Vec<&str> =
        encoding.first_occurrences.iter().map(|&i| texts.get_text(i)).collect();
    let is_numeric: Vec<bool> = distinct_texts.iter().map(|text| count_numbers(text) > 0).collect();
    let codes = encoding.iter_codes(range).filter(|&code| code != MISSING);
    let value_count = codes.clone().count();
    let numeric_count = codes.filter(|&code| is_numeric[code as usize]).count();
    let distinct_count = distinct_texts.len();
    let distinct_numeric_count = is_numeric.iter().filter(|&&is_numeric| is_numeric).count();
    let is_mostly_numeric =
        2 * numeric_count > value_count || 2 * distinct_numeric_count > distinct_count;
    let is_mostly_distinct = value_count >= MIN_VALUE_COUNT
        && distinct_count as f64 > MAX_DISTINCT_FRACTION * value_count as f64;

    let format_expression = |method| {
        column.format_expression(&view.name, method).expect("`view` is a descendant of `column`")
    };
    let find_example =
        |predicate: fn(&str) -> bool| distinct_texts.iter().copied().find(|text| predicate(text));
    let (problem, example, advice) = if is_mostly_numeric && distinct_count > 1 {
        match find_example(|text| text.starts_with(['[', '(', '{']) && count_numbers(text) > 0) {
            Some(example) => {
                let method = r#"str.extract_all(r"[-+.\deE]+").cast(pl.List(pl.Float64))"#;
                let advice = format!("parse them with {}", format_expression(method));
                ("holds vectors as text", example, advice)
            }
            None => {
                let example =
                    find_example(|text| text.parse::<f64>().is_err()).unwrap_or(distinct_texts[0]);
                let cast = format_expression("cast(pl.Float64, strict=False)");
                let advice = format!("use {cast}, which converts unparsable values to null");
                ("is text that is mostly numbers", example, advice)
            }
        }
    } else if is_mostly_distinct {
        let advice = "exclude it from features".to_owned();
        ("is text that is nearly all distinct", distinct_texts[0], advice)
    } else {
        return Ok(());
    };
    let quote: String = example.chars().take(MAX_QUOTE_LENGTH).collect();
    Err(format!(
        "feature column '{}' {problem}, with values such as {quote:?}{}; {advice}. If it is \
         categorical, use {} or pass metric=\"gower\"",
        view.name,
        if quote.len() < example.len() { "..." } else { "" },
        format_expression("cast(pl.Categorical)"),
    )
    .into())
}

/// Counts the numbers in a `text` such as `3`, `1,5`, `12%` or `[0.1, 0.2]`. Returns 0 if it
/// contains anything else.
fn count_numbers(text: &str) -> usize {
    let text = text.trim();
    // The brackets must match, because an interval such as "(0, 10]" is a category.
    let content = [('[', ']'), ('(', ')'), ('{', '}')]
        .into_iter()
        .find_map(|(open, close)| text.strip_circumfix(open, close))
        .unwrap_or(text);
    let is_separator = |c: char| c.is_whitespace() || ",;%$€£".contains(c);
    let mut tokens = content.split(is_separator).filter(|token| !token.is_empty());
    let is_number = |token: &str| token.parse().is_ok_and(f64::is_finite);
    tokens.try_fold(0, |count, token| is_number(token).then_some(count + 1)).unwrap_or(0)
}

/// Returns whether `query` is a likely misspelling of `label`.
///
/// Ignoring case and surrounding whitespace, the two must be equal, parse as the same number, or be
/// words that differ by one insertion, deletion or transposition of adjacent letters.
pub fn is_near_match(query: &str, label: &str) -> bool {
    let [query, label] = [query, label].map(|text| text.trim().to_lowercase());
    if query == label || query.parse::<f64>().is_ok_and(|number| label.parse() == Ok(number)) {
        return true;
    }
    let mut words = [query, label].map(|text| text.chars().collect::<Vec<_>>());
    words.sort_by_key(Vec::len);
    let [shorter, longer] = &words;
    if longer.len() < MIN_MISSPELLED_WORD_LENGTH || !longer.iter().all(|c| c.is_alphabetic()) {
        return false;
    }
    let prefix_length = shorter.iter().zip(longer).take_while(|(a, b)| a == b).count();
    match (&shorter[prefix_length..], &longer[prefix_length..]) {
        ([a, b, shorter @ ..], [c, d, longer @ ..]) if (a, b, shorter) == (d, c, longer) => true,
        (shorter, longer) => longer.get(1..) == Some(shorter),
    }
}
