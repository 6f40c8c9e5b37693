"""Extraction of an audit's columns from any supported type of input."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_cvi._bridge.roles import to_expressions
from polars_cvi._input.columns import flatten_frame
from polars_cvi._input.frames import get_pandas_index, is_table, to_frame
from polars_cvi._input.labels import to_labels
from polars_cvi._input.selection import select_inputs

_DEFAULT_DISPLAY_COLUMN_COUNT = 4
# The columns of a matrix are displayed only if there are at most this many.
_MAX_DISPLAYED_MATRIX_COLUMNS = 8


@dataclass(frozen=True)
class InputColumns:
    """The user's columns, before any validation or scaling."""

    features: pl.DataFrame
    labels: pl.Series
    ids: pl.DataFrame
    display_columns: pl.DataFrame
    """The columns that summaries show for each suspect row."""
    is_matrix: bool
    """Whether the input was a matrix, which `features` holds as one column."""
    split: pl.Series | None


def read_columns(
    data: Any,
    features: Any,
    label: Any,
    split: Any,
    id_names: list[str] | None,
    display_names: list[str] | None,
    metric: str | None,
) -> InputColumns:
    """Read the columns of `data`. None for `id_names` or `display_names` selects the default."""
    table = data if isinstance(data, pl.LazyFrame) else to_frame(data, metric).lazy()
    label_expr = label if isinstance(label, str | pl.Expr) else None
    pandas_index = get_pandas_index(data) if id_names is None else None
    id_names = id_names or []
    split_names = [split] if isinstance(split, str) else []
    if split_names and split not in table.collect_schema():
        raise ValueError(f"split={split!r} is not a column of the data")
    excluded_names = [*id_names, *split_names]
    if display_names is None:
        display_names = _choose_display_columns(table, features, label_expr, excluded_names)
    feature_columns, labels, metadata = select_inputs(
        table,
        features,
        label_expr,
        excluded_names=excluded_names,
        metadata_names=[*excluded_names, *display_names],
    )
    if labels is None:
        labels = to_labels(label, feature_columns.height if feature_columns.width else None, data)

    ids = pl.DataFrame([metadata[name] for name in id_names])
    # The pandas index of a condensed matrix has another length, because it identifies pairs.
    if pandas_index is not None and pandas_index.height == len(labels):
        ids = pandas_index

    is_matrix = not is_table(data) and feature_columns.width == 1
    display_columns = pl.DataFrame([metadata[name] for name in display_names])
    if is_matrix and not display_names and metric != "precomputed":
        dtype = feature_columns.dtypes[0]
        if isinstance(dtype, pl.Array) and dtype.size <= _MAX_DISPLAYED_MATRIX_COLUMNS:
            display_columns = flatten_frame(feature_columns, split_arrays=True)
    return InputColumns(
        features=feature_columns,
        labels=labels.alias(labels.name or "label"),
        ids=ids,
        display_columns=display_columns,
        is_matrix=is_matrix,
        split=_read_split(metadata[split] if split_names else split, len(labels), data),
    )


def _read_split(values: Any, row_count: int, data: Any) -> pl.Series | None:
    """Convert the split `values`, of which there must be one per row, to a Series."""
    if values is None:
        return None
    try:
        column = to_labels(values, row_count, data)
    except (TypeError, ValueError) as error:
        reason = str(error).replace("labels", "split values")
        raise type(error)(f"split must be a column name or a sequence: {reason}") from None
    name = getattr(values, "name", None)
    column = column.alias(name if name and isinstance(name, str) else "split")
    return column.fill_nan(None) if column.dtype.is_float() else column


def _choose_display_columns(
    table: pl.LazyFrame, features: Any, label: str | pl.Expr | None, metadata_names: list[str]
) -> list[str]:
    """Return a few scalar columns that are neither the label nor in `metadata_names`.

    Text that is not a feature comes first, since it is often the source of an embedding. The
    features come next.
    """
    label_exprs = [] if label is None else to_expressions("label", label)
    label_names = (name for expr in label_exprs for name in expr.meta.root_names())
    excluded_names = {*metadata_names, *label_names}
    schema = table.collect_schema()
    feature_exprs = to_expressions("features", pl.all() if features is None else features)
    feature_names = set(table.select(feature_exprs).collect_schema())
    names = [
        name
        for name, dtype in schema.items()
        if name not in excluded_names
        and not dtype.is_nested()
        and dtype not in (pl.Object, pl.Binary)
    ]
    names.sort(
        key=lambda name: (
            name in feature_names or schema[name] != pl.String,
            name not in feature_names,
        )
    )
    return names[:_DEFAULT_DISPLAY_COLUMN_COUNT]
