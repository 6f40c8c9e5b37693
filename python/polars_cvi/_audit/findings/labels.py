"""Findings about the labels of individual rows."""

import re
import unicodedata

import polars as pl

from polars_cvi._audit.findings.detection import Detection, build_row_evidence, merge_cases
from polars_cvi._audit.tables import MIN_CLASS_SIZE, AuditTables
from polars_cvi._format import format_count, format_list, format_percent, quote_value
from polars_cvi._input.columns import TEXT_COLUMNS

# A smaller fraction of duplicates barely changes any score, so it gets only a note.
_MIN_DUPLICATE_FRACTION = 0.005
# The fraction of the disagreeing labels that must be errors, for errors to be established overall.
_MIN_ERROR_FRACTION = 0.05


def detect_chance(tables: AuditTables) -> Detection | None:
    """Detect labels whose n3 is no better than that of shuffled labels."""
    if tables.non_noise_rows.height < MIN_CLASS_SIZE or (n3 := tables.insignificant_n3) is None:
        return None
    return (
        f"{quote_value(tables.audit_input.labels.name)} fits the features no better than chance: "
        f"n3 is {n3['value']:.3f}, and {n3['chance']:.3f} with the labels shuffled.",
        {"n3": n3["value"], "chance": n3["chance"]},
    )


def detect_wrong_labels(tables: AuditTables) -> Detection | None:
    """Report the label errors that overlap cannot explain, and their most frequent confusion."""
    if (suspects := _select_label_errors(tables)).is_empty():
        return None
    confusions = suspects.group_by("label", "suggested", maintain_order=True).len()
    label, suggested, count = confusions.sort("len", descending=True, maintain_order=True).row(0)
    if confusions.height == 1:
        subject = "It"
    elif count > 1:
        subject = f"Most often, in {count:,} of them, it"
    else:
        subject = "In the first, it"
    return (
        f"{quote_value(tables.audit_input.labels.name)} looks wrong in "
        f"{format_count(suspects.height, 'row')}. {subject} is {quote_value(label)} where the "
        f"nearest rows suggest {quote_value(suggested)}.",
        build_row_evidence(suspects),
    )


def detect_overlap(tables: AuditTables) -> Detection | None:
    """Detect rows whose disagreement with their neighbors is consistent with class overlap."""
    rows = _select_overlap_rows(tables)
    fraction = rows.height / max(tables.non_noise_rows.height, 1)
    # This covers the suspect rows that `wrong_labels` does not, unless it omits only a few.
    error_count = _select_label_errors(tables).height
    unreported_count = tables.suspect_rows.height - error_count
    if error_count and unreported_count < MIN_CLASS_SIZE:
        unreported_count = 0
    is_substantial = fraction >= 0.05 and rows.height >= MIN_CLASS_SIZE
    if detect_chance(tables) or not (unreported_count or is_substantial):
        return None
    advice = f" Review the {format_count(tables.suspect_rows.height, 'suspect row')} first."
    count = rows.height + unreported_count
    return (
        f"The classes overlap: {format_count(count, 'row')} "
        f"({format_percent(count / tables.non_noise_rows.height)}) "
        f"{'lie' if count > 1 else 'lies'} among another class. Overlap explains that as well as "
        "label errors do, and these features cannot tell which it is."
        + (advice if unreported_count else ""),
        {**build_row_evidence(rows), "share": fraction, "suspects": tables.suspect_rows.height},
    )


def _select_overlap_rows(tables: AuditTables) -> pl.DataFrame:
    """Select the rows that are not suspect, although their neighbors favor another class."""
    return tables.non_noise_rows.filter("is_outvoted", ~pl.col("suspect"))


def _select_label_errors(tables: AuditTables) -> pl.DataFrame:
    """Select the suspect rows that can be called errors, rather than the tail of a class overlap.

    If overlap is excluded for at least half of the suspect rows, all of them are selected.
    """
    errors, suspects = tables.identified_errors, tables.suspect_rows
    if errors.is_empty() or tables.noise_rate is None or detect_chance(tables):
        return suspects.clear()
    if tables.noise_rate.low < _MIN_ERROR_FRACTION * tables.noise_rate.high:
        # So few errors may be the tail of an overlap, unless their pair of classes has none.
        p_wrong_low = pl.col("p_wrong_low")
        is_conclusive = (p_wrong_low.max() >= 0.9) & (p_wrong_low.mean() > 0.5)
        candidates = tables.non_noise_rows.filter(pl.col("is_outvoted") | pl.col("suspect"))
        errors = candidates.filter(is_conclusive.over("label", "suggested"), p_wrong_low > 0.5)
    return suspects if 2 * errors.height >= suspects.height else errors


def detect_equal_rows(tables: AuditTables) -> Detection | None:
    """Detect rows with identical features and different labels."""
    rows = tables.rows.drop_nulls("first_copy").select("row", "label", "first_copy")
    if rows.is_empty():
        return None
    rows = rows.sort("first_copy", "row")
    example = rows.filter(pl.col("first_copy") == pl.col("first_copy").first())
    example = example.unique("label", keep="first", maintain_order=True)
    return (
        f"{format_count(rows.height, 'row')} have the same features as a row with another label, "
        f"such as rows {format_list(example['row'].to_list())}, labelled "
        f"{format_list(example['label'].to_list())}.",
        {**build_row_evidence(rows), "groups": rows["first_copy"].n_unique()},
    )


def detect_near_duplicates(tables: AuditTables) -> Detection | None:
    """Detect rows with nearly identical features and different labels."""
    rows = tables.rows.drop_nulls("near_copy").sort("row")
    if rows.is_empty():
        return None
    example_rows = list(rows.select("row", "near_copy").row(0))
    example_labels = tables.audit_input.labels.gather(example_rows).to_list()
    return (
        f"{format_count(rows.height, 'row')} all but repeat a row with another label, such as rows "
        f"{format_list(example_rows)}, labelled {format_list(example_labels)}.",
        build_row_evidence(rows),
    )


def detect_similar_labels(tables: AuditTables) -> Detection | None:
    """Detect text labels that differ only in whitespace, case or punctuation."""
    labels = tables.audit_input.labels.drop_nulls().unique().to_frame("label").select(TEXT_COLUMNS)
    if labels.is_empty():
        return None
    spellings_by_key: dict[str, list[str]] = {}
    for label in sorted(labels["label"]):
        spellings_by_key.setdefault(_normalize_spelling(label), []).append(label)
    cases = [
        (
            f"The labels {format_list(spellings)} differ only in spaces, capitals or punctuation.",
            {"labels": spellings},
        )
        for spellings in spellings_by_key.values()
        if len(spellings) > 1
    ]
    return merge_cases(cases, len(cases), "set")


def _normalize_spelling(label: str) -> str:
    """Remove case, whitespace, quotes and separators. Signs remain, since "A+" is not "A-"."""
    text = unicodedata.normalize("NFKC", label).casefold().strip()
    text = re.sub(r"""^["']+|["'.,;:]+$|(?<=[^\W\d])[-_](?=[^\W\d])|[\s\u200b\ufeff]""", "", text)
    return str(float(text)) if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0+)?", text) else text or label


def detect_duplicates(tables: AuditTables) -> Detection | None:
    """Detect duplicate rows, if they are at least `_MIN_DUPLICATE_FRACTION` of all rows."""
    rows = tables.rows.drop_nulls("duplicate_of").sort("row")
    fraction = rows.height / (tables.rows.height or 1)
    if fraction < _MIN_DUPLICATE_FRACTION:
        return None
    row_index, original_index = rows.select("row", "duplicate_of").row(0)
    return (
        f"Copies and near-copies make up {format_count(rows.height, 'row')} "
        f"({format_percent(fraction)}), such as row {row_index}, which repeats row "
        f"{original_index}. They are no independent evidence.",
        {**build_row_evidence(rows), "share": fraction, "groups": rows["duplicate_of"].n_unique()},
    )
