"""Detection of the rows that cannot be scored because of missing or all-zero features."""

from collections.abc import Iterator

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr, run_select
from polars_cvi._bridge.validation import validate_options
from polars_cvi._input.columns import (
    get_struct_fields,
    has_nulls,
    is_packed_matrix,
    reject_object_columns,
)

_MAX_REPORTED_COLUMNS = 5


def inspect_rows(
    features: pl.DataFrame, metric: str | None, *, is_metric_inferred: bool = False
) -> pl.DataFrame:
    """Return two Boolean columns: `missing` if `metric` excludes the row, `empty` if it is all 0.

    This raises the same errors as an expression that reads `features`. With `is_metric_inferred`,
    the user did not choose `metric`, so text features must also look categorical.
    """
    reject_object_columns("feature", features.schema)
    options = {
        **validate_options("disco", metric=metric or "euclidean"),
        "is_guess": is_metric_inferred,
    }
    flags = build_vector_expr("examine", pl.all(), None, None, options)
    return run_select(features, flags).unnest("examine")


def reject_mostly_missing(features: pl.DataFrame, metric: str | None) -> None:
    """Raise ValueError if missing values exclude over half of the rows under `metric`."""
    if not any(map(has_nulls, features)):
        return
    missing_count = int(inspect_rows(features, metric)["missing"].sum())
    if missing_count <= features.height / 2:
        return
    if is_packed_matrix(features, metric):
        null_counts = [(features.columns[0], missing_count)]
    else:
        null_counts = [
            (scalar_column.name, scalar_column.null_count())
            for column in features
            for scalar_column in _split_into_scalars(column)
        ]
    null_counts.sort(key=lambda item: -item[1])
    descriptions = [f"{name!r} is null in {count:,}" for name, count in null_counts if count]
    omitted_count = len(descriptions) - _MAX_REPORTED_COLUMNS
    omitted = f", and {omitted_count:,} more columns have nulls" if omitted_count > 0 else ""
    hint = "" if metric in ("gower", "precomputed") else ', or use metric="gower" to impute them'
    raise ValueError(
        f"missing values would exclude {missing_count:,} of {features.height:,} rows: "
        f"{', '.join(descriptions[:_MAX_REPORTED_COLUMNS])}{omitted}; "
        f"drop those columns or rows, or fill the nulls{hint}"
    )


def _split_into_scalars(column: pl.Series) -> Iterator[pl.Series]:
    """Yield the scalar columns in `column`. Unlike `unnest_column`, this splits ragged Lists."""
    if isinstance(column.dtype, pl.Struct):
        for field in get_struct_fields(column):
            yield from _split_into_scalars(field)
    elif isinstance(column.dtype, pl.Array | pl.List):
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        for offset in range(lists.list.len().to_frame().max().item() or 1):
            elements = lists.list.get(offset, null_on_oob=True)
            yield from _split_into_scalars(elements.alias(f"{column.name}[{offset}]"))
    else:
        yield column
