"""Conversion and validation of labels that are passed separately from the features."""

import math
from typing import Any

import polars as pl

from polars_cvi._format import make_unique_name
from polars_cvi._input.columns import reject_object_columns
from polars_cvi._input.frames import is_table, to_frame
from polars_cvi._input.series import from_python, is_pandas

_SHAPE_MESSAGE = "labels must be one-dimensional, with one value for each row"


def to_labels(labels: Any, row_count: int | None, data: Any = None) -> pl.Series:
    """Convert a sequence, an array or a one-column table of `labels` to a Series.

    The length must be `row_count`, unless that is None. If both `labels` and the `data` that they
    belong to are pandas objects, their indexes must be equal.
    """
    table = to_labelings(labels, row_count, data)
    if table.width != 1:
        raise ValueError(_SHAPE_MESSAGE)
    return table.to_series() if is_table(labels) else table.to_series().alias("labels")


def to_labelings(labels: Any, row_count: int | None, data: Any = None) -> pl.DataFrame:
    """Convert any number of label columns to a frame, with the checks of `to_labels`."""
    if labels is None or isinstance(labels, str | pl.Expr):
        raise TypeError(f"labels must hold one value for each row, not {labels!r}")
    if isinstance(labels, list | tuple | range):
        table = from_python("labels", labels).to_frame()
    else:
        table = to_frame(labels)
    if any(dtype.is_nested() for dtype in table.dtypes):
        raise ValueError(_SHAPE_MESSAGE)
    reject_object_columns("label", table.schema)
    if row_count not in (None, table.height):
        is_condensed = table.height > 3 and row_count == math.comb(table.height, 2)
        hint = '; for a condensed distance matrix, pass metric="precomputed"'
        raise ValueError(
            f"there are {table.height:,} labels for {row_count:,} rows"
            f"{hint if is_condensed else ''}"
        )
    # The pandas index of a condensed matrix has one entry per pair, so it is not compared.
    has_row_index = is_pandas(data) and len(data) == table.height
    if is_pandas(labels) and has_row_index and not labels.index.equals(data.index):
        raise ValueError(
            "the pandas index of the labels differs from that of the data, so their rows may not "
            "match; pass labels.loc[X.index] to match them by index, "
            "or labels.to_numpy() to match them by position"
        )
    return table


def append_labels(features: pl.DataFrame, labels: pl.Series, name: str) -> tuple[pl.DataFrame, str]:
    """Return `features` with `labels` as a last column, and that column's name, made unique."""
    reject_object_columns("feature", features.schema)
    name = make_unique_name(name, features.columns)
    return features.hstack([labels.alias(name)]), name
