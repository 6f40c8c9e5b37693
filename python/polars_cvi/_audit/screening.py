"""Detection of features that are empty or IDs, and of labels that are not classes."""

from typing import cast

import polars as pl

from polars_cvi._format import quote_value
from polars_cvi._input.columns import has_nulls, list_nested_columns

# With fewer rows, the values of an ordinary column can be distinct or sorted by chance.
_MIN_ROW_COUNT = 50
_MIN_DISTINCT_FRACTION = 0.9
# Unix timestamps in seconds have exceeded this value since 2001.
_MIN_TIMESTAMP = 1e9
# An ordered label with at most this many values, such as a month or a rating, is a set of classes.
_MAX_ORDINAL_CLASSES = 12


def find_null_columns(features: pl.DataFrame, labels: pl.Series) -> list[str]:
    """Return the features that are null in every labeled row, unless all features are."""
    is_labeled = labels.is_not_null()
    names = [
        column.name
        for column in features
        if has_nulls(column) and not list_nested_columns(column.filter(is_labeled))[-1].count()
    ]
    return names if len(names) < features.width else []


def find_id_columns(features: pl.DataFrame, labels: pl.Series) -> list[str]:
    """Return the features that look like row numbers or timestamps, unless all features do."""
    names = [column.name for column in features if _is_id_like(column.alias(""), labels)]
    return names if len(names) < features.width else []


def is_integer_or_timestamp(column: pl.Series) -> bool:
    """Return whether an ID-like column holds integers or timestamps, rather than measurements."""
    column = column.alias("")  # Polars would read a name such as "^a$" as a pattern.
    return bool((column == column.floor()).all() or (column > _MIN_TIMESTAMP).all())


def _is_id_like(column: pl.Series, labels: pl.Series) -> bool:
    """Return whether `column` has consecutive values, or is monotonic in data sorted by label."""
    if not column.dtype.is_numeric() or column.count() < _MIN_ROW_COUNT:
        return False
    values = column.drop_nulls().cast(pl.Float64)
    is_monotonic = values.is_sorted() or values.is_sorted(descending=True)
    if not is_monotonic and not (values == values.floor()).all():
        return False
    distinct_values = values.unique().sort()
    differences = distinct_values.diff().drop_nulls()
    is_mostly_distinct = len(distinct_values) > _MIN_DISTINCT_FRACTION * len(values)
    if is_mostly_distinct and (differences == 1).sum() > _MIN_DISTINCT_FRACTION * len(differences):
        return True
    # A monotonic column predicts the label only if the rows are sorted by label.
    return is_monotonic and len(distinct_values) >= _MIN_ROW_COUNT and _is_grouped_by_label(labels)


def _is_grouped_by_label(labels: pl.Series) -> bool:
    """Return whether consecutive labels differ far less often than they would in random order."""
    labels = labels.drop_nulls()
    change_count = (labels != labels.shift()).sum()
    largest_class_size = cast("int", labels.unique_counts().max() or 0)
    return bool(10 * change_count < len(labels) - largest_class_size)


def reject_identifier_labels(labels: pl.Series) -> None:
    """Raise ValueError if nearly all `labels` are distinct."""
    distinct_count = labels.n_unique()
    if len(labels) >= _MIN_ROW_COUNT and distinct_count > _MIN_DISTINCT_FRACTION * len(labels):
        raise ValueError(
            f"the label has {distinct_count:,} distinct values in {len(labels):,} rows, so it "
            "looks like an ID or a measurement rather than a class; pass the column of classes, "
            "or bin this one with qcut"
        )


def reject_regression_target(rows: pl.DataFrame, label_name: str) -> None:
    """Raise ValueError if neighboring rows tend to have similar labels rather than equal ones.

    `rows` has `label`, `margin`, `rival` and `p_wrong_low` for the rows that are not noise.
    """
    labels = rows["label"]
    is_ordered = labels.dtype.is_numeric() or labels.dtype == pl.Date
    if not is_ordered or (class_count := labels.n_unique()) <= _MAX_ORDINAL_CLASSES:
        return
    # An identified label error is no evidence against classes, even if it is off by one.
    is_consistent = (pl.col("margin") > 0).fill_null(False) | (pl.col("p_wrong_low") > 0.5)
    accuracy = rows.select(is_consistent.mean()).item()
    ranks = rows.drop_nulls("rival").select(pl.col("label", "rival").to_physical().rank())
    rank_correlation = ranks.select(pl.corr("label", "rival").fill_nan(0)).item() or 0
    is_fractional = labels.dtype.is_float() and (labels != labels.floor()).any()
    if accuracy < 0.7 and (is_fractional or rank_correlation > 0.6):
        raise ValueError(
            f"the label {quote_value(label_name)} has {class_count:,} ordered values, and "
            "neighboring rows differ in it too often for classes, so it looks like a regression "
            "target; bin it with qcut (bin_quantiles in Polars 2), or cast it to pl.String if its "
            "values are classes"
        )
