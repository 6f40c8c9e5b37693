"""Findings about the splits of a data set, such as train and test."""

import polars as pl

from polars_cvi._audit.findings.detection import (
    MAX_DESCRIBED_CASES,
    MAX_EXAMPLES,
    Detection,
    build_row_evidence,
    merge_cases,
)
from polars_cvi._audit.tables import AuditTables
from polars_cvi._format import format_count, format_list, format_percent, quote_value


def detect_split_leakage(tables: AuditTables) -> Detection | None:
    """Detect rows that are exact or near duplicates of a row in another split."""
    if (splits := tables.splits) is None:
        return None
    leaks, cases = splits.list_leaks(), []
    for leak in leaks[:MAX_DESCRIBED_CASES]:
        rows = splits.rows.filter("leaked", rank=leak["rank"])
        row_index, source_index = rows.select("row", "source_row").row(0)
        source_split = splits.column[source_index]
        message = (
            "Copies and near-copies of rows in another split make up "
            f"{format_count(rows.height, 'row')} ({format_percent(leak['share'])}) of "
            f"{quote_value(leak['split'])}, such as row {row_index}, which repeats row "
            f"{source_index} of {quote_value(source_split)}."
        )
        evidence = {"split": leak["split"], "share": leak["share"], "source": source_split}
        cases.append((message, {**build_row_evidence(rows), **evidence}))
    return merge_cases(cases, len(leaks), "split")


def detect_missing_classes(tables: AuditTables) -> Detection | None:
    """Detect classes that have no row in some split. A split without any label is ignored."""
    if (splits := tables.splits) is None:
        return None
    rows = tables.non_noise_rows
    pairs = rows.select("label", rank=splits.rows["rank"][rows["row"]]).drop_nulls().unique()
    labels = pairs["label"].unique().sort()
    cases = []
    for rank in pairs["rank"].unique().sort():
        is_present = labels.is_in(pairs.filter(pl.col("rank") == rank)["label"].implode())
        if missing_labels := labels.filter(~is_present).to_list():
            split = splits.values[rank]
            message = (
                f"The split {quote_value(split)} has no row of "
                f"{format_count(len(missing_labels), 'class')}: {format_list(missing_labels)}."
            )
            cases.append((message, {"split": split, "labels": missing_labels[:MAX_EXAMPLES]}))
    return merge_cases(cases, len(cases), "split")


def detect_split_drift(tables: AuditTables) -> Detection | None:
    """Report the splits whose features are distributed differently from the training split's."""
    if (splits := tables.splits) is None:
        return None
    cases = []
    for split, drift in splits.drifts:
        names = drift.feature_names
        subject = format_list(names) if names else "the features, taken together,"
        message = (
            f"The distribution of {subject} differs between "
            f"{quote_value(splits.values[0])} and {quote_value(split)}, by "
            f"{'up to ' if len(names) > 1 else ''}{drift.distance:.2f} on a scale from 0 to 1."
        )
        evidence = {"split": split, "columns": names[:MAX_EXAMPLES], "distance": drift.distance}
        cases.append((message, evidence))
    return merge_cases(cases, len(cases), "split")
