"""Findings about the features."""

from statistics import median_low
from typing import cast

import polars as pl

from polars_cvi._audit.findings.detection import (
    MAX_EXAMPLES,
    Detection,
    build_row_evidence,
    merge_cases,
)
from polars_cvi._audit.tables import MIN_CLASS_SIZE, AuditTables
from polars_cvi._format import format_count, format_list, quote_value
from polars_cvi._input.columns import min_max_scale

_LEAK_SAMPLE_SIZE_PER_CLASS = 5_000
_MIN_NULL_CLASS_SIZE = 5


def detect_leak(tables: AuditTables) -> Detection | None:
    """Detect target leakage: features that are an encoding of the label."""
    class_count, rows = tables.classes.height, tables.non_noise_rows.select("row", "label")
    if class_count < 2 or rows.height < max(MIN_CLASS_SIZE, 4 * class_count):
        return None
    # A sample from the two largest classes is enough to rule out most columns.
    largest_labels = tables.classes.sort("size", "label").tail(2)["label"].implode()
    sample = (
        rows.filter(pl.col("label").is_in(largest_labels))
        .sort("row")
        .group_by("label")
        .head(_LEAK_SAMPLE_SIZE_PER_CLASS)
    )
    label_name = quote_value(tables.audit_input.labels.name)
    cases = [
        (
            f"The feature {quote_value(column.name)} copies {label_name}, which inflates every "
            "score.",
            {"feature": column.name},
        )
        for column in tables.audit_input.feature_space.features
        if not column.dtype.is_nested()
        and _may_encode_label(column, sample)
        and _encodes_label(column, rows)
    ]
    return merge_cases(cases, len(cases), "feature")


def _may_encode_label(column: pl.Series, sample: pl.DataFrame) -> bool:
    """Return False if one class's interquartile range is 5% or more of the range in `sample`."""
    if not column.dtype.is_numeric():
        return True
    scaled, value_range = min_max_scale(column[sample["row"]])
    class_values = scaled.filter(sample["label"] == sample["label"].head(1))
    lower_quartile, upper_quartile = (class_values.quantile(q) or 0.0 for q in (0.25, 0.75))
    return value_range > 0 and upper_quartile - lower_quartile < 0.05


def _encodes_label(column: pl.Series, rows: pl.DataFrame) -> bool:
    """Return whether `column` is a recoding of the label, possibly with a little jitter."""
    table = rows.select("label", value=column[rows["row"]])
    if table["value"].n_unique() <= 2 * table["label"].n_unique():
        # Predicting each value's most frequent label must remove 90% of the errors of always
        # predicting the largest class. Accuracy alone would be high for any imbalanced labels.
        counts = table.group_by("value", "label").len()
        correct_count = counts.group_by("value").agg(pl.col("len").max())["len"].sum()
        largest_class_size = cast("int", table["label"].unique_counts().max())
        return bool(table.height - correct_count <= 0.1 * (table.height - largest_class_size))
    if not column.dtype.is_numeric():
        return False
    value = pl.col("value")
    min_mean_difference, max_std = (
        table.with_columns(value=min_max_scale(table["value"])[0])
        .group_by("label")
        .agg(value.mean(), std=value.std(ddof=0))
        .select(value.sort().diff().min(), pl.col("std").max())
        .row(0)
    )
    return bool(min_mean_difference and max_std < min_mean_difference / 50)


def detect_scale(tables: AuditTables) -> Detection | None:
    """Detect a feature whose standard deviation is at least 10 times the median one."""
    stds = {name: std for name, std in tables.audit_input.standard_deviations.items() if std}
    if not stds:
        return None
    name = max(stds, key=stds.__getitem__)
    # With two features, the ordinary median is their mean, which would cap the ratio at 2.
    ratio = stds[name] / median_low(stds.values())
    if ratio < 10:
        return None
    return (
        f"The standard deviation of {quote_value(name)} is {ratio:,.0f} times the median "
        "feature's, so it dominates the distances; consider standardize=True.",
        {"feature": name, "ratio": ratio},
    )


def detect_id_column(tables: AuditTables) -> Detection | None:
    """Report the features that look like row numbers or timestamps, with the used ones first."""
    id_columns = sorted(tables.audit_input.id_columns.items(), key=lambda item: item[1])
    cases = [
        (
            f"The feature {quote_value(name)} follows the order of the rows, like a row number or "
            "a timestamp, which tells the labels of a sorted file. "
            + ("It was left out; name it in features to use it." if is_dropped else "It was used."),
            {"feature": name, "is_left_out": is_dropped},
        )
        for name, is_dropped in id_columns
    ]
    return merge_cases(cases, len(cases), "feature")


def detect_outlier_cells(tables: AuditTables) -> Detection | None:
    """Detect features with values far outside the range of their other values."""
    cases = []
    for name, cells in tables.audit_input.outliers.items():
        # If most rows of a class have an extreme value, it is a property of that class.
        cell_labels = tables.audit_input.labels[cells["row"]]
        class_sizes = dict(tables.classes.select("label", "size").iter_rows())
        extreme_classes = [
            label
            for label, cell_count in cell_labels.alias("label").value_counts().iter_rows()
            if cell_count > 1 and 2 * cell_count > class_sizes.get(label, 0)
        ]
        extreme_labels = pl.Series(extreme_classes, dtype=cell_labels.dtype)
        cells = cells.filter(~cell_labels.is_in(extreme_labels.implode()))
        if cells.height:
            row_index, value = cells.row(0)
            message = (
                f"The feature {quote_value(name)} has {format_count(cells.height, 'value')} far "
                f"outside the range of the rest, such as {value:g} in row {row_index}."
            )
            cases.append((message, {**build_row_evidence(cells), "feature": name, "value": value}))
    return merge_cases(cases, len(cases), "feature")


def detect_nulls_by_class(tables: AuditTables) -> Detection | None:
    """Detect features that are null in 90% of a class, and in under half of the other rows."""
    cases = []
    for name, is_null in tables.audit_input.null_masks.items():
        classes = (
            pl.DataFrame({"label": tables.audit_input.labels, "is_null": is_null})
            .drop_nulls("label")
            .group_by("label")
            .agg(null_count=pl.col("is_null").sum(), size=pl.len())
        )
        size = pl.col("size")
        is_affected = (pl.col("null_count") >= 0.9 * size) & (size >= _MIN_NULL_CLASS_SIZE)
        affected, others = classes.filter(is_affected), classes.filter(~is_affected)
        if affected.height and others["null_count"].sum() < others["size"].sum() / 2:
            labels = affected["label"].sort().to_list()
            message = (
                f"The feature {quote_value(name)} is null in {affected['null_count'].sum():,} of "
                f"the {affected['size'].sum():,} rows labelled {format_list(labels)}, and in "
                f"{others['null_count'].sum():,} other rows."
            )
            cases.append((message, {"feature": name, "labels": labels[:MAX_EXAMPLES]}))
    return merge_cases(cases, len(cases), "feature")


def detect_nulls(tables: AuditTables) -> Detection | None:
    """Report the rows and the columns that were excluded because of nulls."""
    audit_input = tables.audit_input
    labels, null_columns = audit_input.labels, audit_input.null_columns
    excluded_rows = (audit_input.has_missing_features | labels.is_null()).arg_true().to_frame("row")
    names = [labels.name] if labels.has_nulls() else []
    names += list(audit_input.null_masks) if audit_input.has_missing_features.any() else []
    sentences = []
    if excluded_rows.height:
        sentences.append(
            f"Nulls in {format_list(names)} left out {excluded_rows.height:,} of "
            f"{format_count(len(labels), 'row')}."
        )
    if null_columns:
        sentences.append(f"Left out {format_list(null_columns)}, where every value is null.")
    if not sentences:
        return None
    names += null_columns
    evidence = {**build_row_evidence(excluded_rows), "columns": names[:MAX_EXAMPLES]}
    return " ".join(sentences), evidence


def detect_empty_rows(tables: AuditTables) -> Detection | None:
    """Report the all-zero rows that were excluded under the cosine metric."""
    rows = tables.audit_input.is_all_zero.arg_true().to_frame("row")
    if rows.is_empty():
        return None
    return (
        f"Left out {format_count(rows.height, 'row')} of all zeros, as an empty text gives, since "
        f"cosine distances need a direction. The first is row {rows['row'][0]}.",
        build_row_evidence(rows),
    )


def detect_high_dimensions(tables: AuditTables) -> Detection | None:
    """Detect a mean DCSI near 0.5 with 50 or more features, where distances concentrate."""
    dcsi, feature_count = tables.pairs["dcsi"].mean(), tables.feature_count
    if feature_count < 50 or not isinstance(dcsi, float) or not 0.4 <= dcsi <= 0.6:
        return None
    return (
        f"The mean DCSI is {dcsi:.2f}, but with {feature_count:,} features distances are so alike "
        "that it says little without its chance level; rely on n3 and the agreement instead.",
        {"dcsi": dcsi, "features": feature_count},
    )
