"""Conversion of NumPy, SciPy, pandas and Arrow data to frames. In such data, NaN means missing."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_cvi._format import make_unique_name
from polars_cvi._input.columns import concat_columns
from polars_cvi._input.matrices import from_condensed, from_sparse
from polars_cvi._input.series import (
    from_arrow,
    from_numpy,
    from_pandas,
    from_python,
    is_instance,
    is_pandas,
    replace_nan_with_null,
)


def is_table(data: Any) -> bool:
    """Return whether `data` has a dtype per column, as opposed to being a matrix."""
    return (
        isinstance(data, pl.LazyFrame)
        or hasattr(data, "__arrow_c_stream__")
        or is_pandas(data)
        or is_instance(data, "pyarrow", "Array")
    )


def to_frame(data: Any, metric: str | None = None) -> pl.DataFrame:
    """Convert a table to a frame of the same columns, or a numeric matrix to one column, `X`.

    If `metric` is "precomputed", one numeric column is read as a condensed distance matrix.
    """
    frame = _convert_to_frame(data, metric)
    is_one_dimensional = frame.width == 1 and getattr(data, "shape", None) != (1, 1)
    if metric == "precomputed" and is_one_dimensional and frame.dtypes[0].is_numeric():
        return from_condensed(frame.to_series()).to_frame()
    return frame


def get_pandas_index(data: Any) -> pl.DataFrame | None:
    """Return the levels of the pandas index of `data` as columns, or None for a default index."""
    if not is_pandas(data):
        return None
    import pandas as pd

    index = data.index
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return None
    name_template = "index" if index.nlevels == 1 else "level_{}"
    levels: dict[str, pl.Series] = {}
    for level, name in enumerate(index.names):
        name = make_unique_name(name_template.format(level) if name is None else str(name), levels)
        values = from_pandas(name, pd.Series(index.get_level_values(level)))
        if values.dtype == pl.Object:
            values = pl.Series([None if value is None else str(value) for value in values])
        levels[name] = values
    return pl.DataFrame(levels)


def _convert_to_frame(data: Any, metric: str | None) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if isinstance(data, pl.Series):
        return pl.DataFrame(data)
    if is_instance(data, "scipy.sparse", "spmatrix", "sparray"):
        if metric == "precomputed":
            raise ValueError(
                'metric="precomputed" needs every distance, but a sparse matrix omits some; '
                "pass a dense matrix, or the features that it was computed from"
            )
        return from_sparse("X", data).to_frame()
    if is_instance(data, "pandas.api.extensions", "ExtensionArray"):
        import pandas as pd

        data = pd.Series(data, name="X")
    if is_pandas(data):
        return _convert_pandas(data, metric)
    if is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return from_arrow("X", data).to_frame()
    if is_table(data):
        return _combine_columns(_read_arrow_stream(data))
    return _convert_matrix(data, metric)


def _convert_pandas(data: Any, metric: str | None) -> pl.DataFrame:
    if data.ndim == 1:
        return from_pandas("X" if data.name is None else str(data.name), data).to_frame()
    if metric == "precomputed" and data.shape[0] == data.shape[1]:
        return _convert_matrix(data.to_numpy(), metric)
    return _combine_columns(from_pandas(str(name), column) for name, column in data.items())


def _read_arrow_stream(data: Any) -> list[pl.Series]:
    """Convert each column separately, so that an unsupported type affects only its own column."""
    try:
        import pyarrow as pa
    except ImportError:
        return [replace_nan_with_null(column) for column in pl.DataFrame(data)]
    array = pa.chunked_array(data)
    if not pa.types.is_struct(array.type):
        return [from_arrow("X", array)]
    return [
        from_arrow(field.name, values)
        for field, values in zip(array.type, array.flatten(), strict=True)
    ]


def _combine_columns(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Build a frame. Columns of equal name become one Struct, so the name selects all of them."""
    columns_by_name: dict[str, list[pl.Series]] = defaultdict(list)
    for column in columns:
        columns_by_name[column.name].append(column)

    def merge_columns(group: list[pl.Series]) -> pl.Series:
        # A Struct cannot hold an Object column. Any use of that name is an error, so it is enough
        # to keep the first Object column.
        group = [column for column in group if column.dtype == pl.Object][:1] or group
        return group[0] if len(group) == 1 else concat_columns(group).to_struct()

    return pl.DataFrame({name: merge_columns(group) for name, group in columns_by_name.items()})


def _convert_matrix(data: Any, metric: str | None) -> pl.DataFrame:
    import numpy as np

    matrix = np.asanyarray(data)
    if matrix.ndim not in (1, 2):
        raise ValueError(
            f"expected a table, or an array of rows by features; got {type(data).__name__} "
            f"of shape {matrix.shape}"
        )
    if matrix.shape[1:] == (0,):
        raise ValueError(f"an array of shape {matrix.shape} has no features")
    if matrix.dtype.kind in "biufM" and not np.ma.is_masked(matrix):
        values = np.asarray(matrix)
        if metric == "precomputed" and values.flags.f_contiguous and len(set(values.shape)) == 1:
            # A distance matrix is symmetric, so its columns can be read as rows without a copy.
            values = values.T
        return from_numpy("X", values[:, 0] if values.shape[1:] == (1,) else values).to_frame()

    # The object dtype preserves numbers in a matrix that also has text, and `tolist` converts
    # masked entries to None.
    objects = np.asanyarray(data, dtype=object)
    columns = objects.T if objects.ndim == 2 else [objects]
    return pl.DataFrame(
        [from_python(f"X[{i}]", column.tolist()) for i, column in enumerate(columns)]
    )
