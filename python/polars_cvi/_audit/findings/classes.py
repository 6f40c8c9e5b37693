"""Findings about the size and shape of classes."""

from typing import Any

import polars as pl

from polars_cvi._audit.findings.detection import (
    MAX_DESCRIBED_CASES,
    MAX_EXAMPLES,
    Detection,
    merge_cases,
)
from polars_cvi._audit.tables import MIN_CLASS_SIZE, AuditTables
from polars_cvi._format import format_count, format_list, format_percent, quote_value
from polars_cvi._input.columns import min_max_scale

# A feature explains the split of a class if its effect size between the components exceeds this.
_MIN_SPLIT_EFFECT_SIZE = 4


def detect_too_few_classes(tables: AuditTables) -> Detection | None:
    """Detect fewer than two classes other than noise."""
    class_count = tables.classes.height
    if class_count >= 2:
        return None
    return (
        f"With {format_count(class_count, 'class')} besides noise, there is nothing to separate: "
        "most indices are undefined.",
        {"classes": class_count},
    )


def detect_mixed(tables: AuditTables) -> Detection | None:
    """Detect classes in which fewer than half of the nearest neighbors have the same label."""
    classes = tables.large_classes.filter(pl.col("agreement") < 0.5).select("label", "agreement")
    cases: list[Detection] = [
        (
            f"Class {quote_value(label)} overlaps others: only {format_percent(agreement)} of its "
            "rows' nearest neighbours are its own.",
            {"labels": [label], "agreement": agreement},
        )
        for label, agreement in classes.head(MAX_DESCRIBED_CASES).iter_rows()
    ]
    return merge_cases(cases, classes.height, "class")


def detect_touching(tables: AuditTables) -> Detection | None:
    """Detect pairs of classes with a DCSI below 0.5 and at least 5% cross-class neighbors."""
    neighbor_fraction = pl.max_horizontal("share_a", "share_b")
    pairs = (
        tables.pairs.filter(pl.col("dcsi") < 0.5, neighbor_fraction >= 0.05)
        .filter(tables.is_large_class("label_a"), tables.is_large_class("label_b"))
        .sort(neighbor_fraction.round(12), descending=True, maintain_order=True)
        .select("label_a", "label_b", "dcsi", "share_a", "share_b")
    )
    cases = [_describe_pair(*pair) for pair in pairs.head(MAX_DESCRIBED_CASES).iter_rows()]
    return merge_cases(cases, pairs.height, "pair")


def _describe_pair(
    label_a: Any, label_b: Any, dcsi: float, fraction_a: float, fraction_b: float
) -> Detection:
    first, second = (label_a, label_b) if fraction_a >= fraction_b else (label_b, label_a)
    fraction = max(fraction_a, fraction_b)
    return (
        f"Classes {quote_value(first)} and {quote_value(second)} touch: {format_percent(fraction)} "
        f"of the nearest neighbours of the first are in the second, and their DCSI is {dcsi:.2f}.",
        {"labels": [label_a, label_b], "dcsi": dcsi, "share": fraction},
    )


def detect_pieces(tables: AuditTables) -> Detection | None:
    """Detect classes whose nearest-neighbor graph has several large connected components."""
    size = pl.col("size")
    # The column `piece` identifies a component by the index of its first row.
    classes = (
        tables.non_noise_rows.group_by("label", "piece")
        .len("size")
        .filter(size >= MIN_CLASS_SIZE, size >= size.sum().over("label") / 10)
        .sort("size", "label", "piece", descending=[True, False, False])
        .group_by("label", maintain_order=True)
        .agg("size", "piece")
        .filter(size.list.len() > 1)
    )
    cases = [
        _describe_components(tables, *row) for row in classes.head(MAX_DESCRIBED_CASES).iter_rows()
    ]
    return merge_cases(cases, classes.height, "class")


def _describe_components(
    tables: AuditTables, label: Any, sizes: list[int], first_rows: list[int]
) -> Detection:
    """Describe the components of a class, and name the feature that separates the largest two."""
    components = [tables.rows.filter(pl.col("piece") == row)["row"] for row in first_rows[:2]]
    effect_sizes = {
        column.name: _compute_effect_size(
            *(column[row_indices].alias("").drop_nulls() for row_indices in components)
        )
        for column in tables.audit_input.feature_space.features
        if not column.dtype.is_nested()
    }
    candidates = (name for name in effect_sizes if effect_sizes[name] > _MIN_SPLIT_EFFECT_SIZE)
    feature = max(candidates, key=effect_sizes.__getitem__, default=None)
    cause = "" if feature is None else f", split by {quote_value(feature)}"
    return (
        f"Class {quote_value(label)} falls into {len(sizes)} pieces that share no "
        f"neighbours{cause}; they have {format_list(sizes)} rows, and start at rows "
        f"{format_list(first_rows)}.",
        {"labels": [label], "sizes": sizes, "rows": first_rows, "feature": feature},
    )


def _compute_effect_size(first: pl.Series, second: pl.Series) -> float:
    """Return the difference between the means of two samples, over their mean standard deviation.

    Non-numeric values are first encoded as whether they are absent from `first` or are a mode of
    `second`.
    """
    if first.is_empty() or second.is_empty():
        return 0.0
    values = pl.concat([first, second])
    if not values.dtype.is_numeric():
        values = ~values.is_in(first.unique().implode()) | values.is_in(second.mode().implode())
    is_first = pl.int_range(len(values), eager=True) < len(first)
    mean_difference, mean_std = (
        pl.DataFrame({"value": min_max_scale(values)[0], "is_first": is_first})
        .group_by("is_first")
        .agg(mean=pl.col("value").mean(), std=pl.col("value").std(ddof=0))
        .select(pl.col("mean").max() - pl.col("mean").min(), pl.col("std").mean())
        .row(0)
    )
    return float(mean_difference / (mean_std + 1e-9))


def detect_imbalance(tables: AuditTables) -> Detection | None:
    """Detect a class with at least 90% of the rows, or 20 times the rows of another class."""
    sizes = tables.classes.sort("size", "label").select("label", "size")
    if sizes.height < 2 or tables.large_classes.is_empty():
        return None
    largest_label, max_size = sizes.row(-1)
    fraction = max_size / tables.non_noise_rows.height
    # Classes below `MIN_CLASS_SIZE` belong to `small_classes`, unless no other class exists.
    smallest_label, min_size = sizes.filter(tables.is_large_class("label")).row(0)
    if smallest_label == largest_label:
        smallest_label, min_size = sizes.row(-2)
    if fraction < 0.9 and max_size < 20 * min_size:
        return None
    return (
        f"The classes are imbalanced: {quote_value(largest_label)} has "
        f"{format_count(max_size, 'row')} ({format_percent(fraction)}) and "
        f"{quote_value(smallest_label)} has {min_size:,}. Scores that average over rows "
        "say little about the small classes, so read them beside their chance level.",
        {
            "labels": [largest_label, smallest_label],
            "sizes": [max_size, min_size],
            "share": fraction,
        },
    )


def detect_small_classes(tables: AuditTables) -> Detection | None:
    """Detect classes with fewer than `MIN_CLASS_SIZE` rows."""
    classes = tables.classes.filter(pl.col("size") < MIN_CLASS_SIZE).sort("size", "label")
    if classes.is_empty():
        return None
    labels = classes["label"].to_list()
    return (
        f"With under {MIN_CLASS_SIZE} rows, the shape of {format_count(len(labels), 'class')} was "
        f"not judged: {format_list(labels)}.",
        {"count": len(labels), "labels": labels[:MAX_EXAMPLES]},
    )
