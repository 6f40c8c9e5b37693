"""Conversion of a search's `X` to the forms that scikit-learn takes."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np
import polars as pl
from scipy.sparse import issparse
from scipy.spatial.distance import squareform
from sklearn.utils import _safe_indexing

from polars_cvi._input.columns import concat_columns, get_struct_fields, has_nulls
from polars_cvi._input.frames import to_frame
from polars_cvi._input.matrices import count_condensed_rows
from polars_cvi._input.missing import inspect_rows
from polars_cvi._types import DEFAULT_NOISE_LABEL


def prepare_input(X: Any, *, is_pairwise: bool = False) -> tuple[Any, Any]:
    """Return `X` with lazy input collected and nested Polars columns flattened, and its header.

    The header has the column names that `validate_data` compares, which flattening would lose. If
    `is_pairwise`, a condensed distance matrix is also expanded.
    """
    X, header = _flatten_input(X)
    if is_pairwise and (square := _expand_condensed(X)) is not X:
        return square, square
    return X, header


def _flatten_input(X: Any) -> tuple[Any, Any]:
    if isinstance(X, Iterator) and not hasattr(X, "__arrow_c_stream__"):
        X = list(X)
    is_nested_series = isinstance(X, pl.Series) and X.dtype.is_nested()
    if not is_nested_series and not isinstance(X, pl.DataFrame | pl.LazyFrame):
        return X, X
    frame = to_frame(X.alias("X") if is_nested_series else X)
    if not any(dtype.is_nested() for dtype in frame.dtypes):
        return frame, frame
    blocks = [block for column in frame for block in _flatten_column(column)]
    matrix = np.column_stack([values for _, values in blocks])
    if is_nested_series and X.dtype != pl.Struct:
        return matrix, matrix
    return matrix, concat_columns(pl.Series(name, []) for names, _ in blocks for name in names)


def get_column_names(header: Any) -> list[Any]:
    """Return the column names of a Polars, pandas or Arrow table, or [] for other input."""
    return list(getattr(header, "column_names", getattr(header, "columns", [])))


def _flatten_column(column: pl.Series) -> Iterator[tuple[list[str], Any]]:
    """Yield the feature names and the matrix of `column`, or of each field of a Struct."""
    if isinstance(column.dtype, pl.Struct):
        for field in get_struct_fields(column):
            yield from _flatten_column(field)
        return
    if isinstance(column.dtype, pl.List):
        column = column.list.to_array(cast("int", column.list.len().max()))
    values = column.to_numpy().reshape(len(column), -1)
    names = [f"{column.name}[{offset}]" for offset in range(values.shape[1])]
    yield names if column.dtype.is_nested() else [column.name], values


def to_clusterer_input(X: Any) -> Any:
    """Convert a Polars frame to NumPy, because Polars deadlocks in a forked worker process."""
    return X.to_numpy() if isinstance(X, pl.DataFrame) else X


def _expand_condensed(X: Any) -> Any:
    """Return the square form of `X` if it is a condensed distance matrix, and otherwise `X`."""
    if issparse(X) or is_square(X):
        return X
    frame = to_frame(X)
    if frame.width != 1 or not frame.dtypes[0].is_numeric():
        return X
    count_condensed_rows(frame.height)
    return squareform(frame.to_series().to_numpy(), checks=False)


def is_square(X: Any) -> bool:
    """Return whether `X` has as many columns as rows."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return len(shape) == 2 and shape[0] == shape[1]


def select_rows(X: Any, row_indices: Any, *, is_pairwise: bool = False) -> Any:
    """Select the rows `row_indices` of `X`, and the same columns if `X` is a pairwise matrix."""
    if issparse(X):
        X = X.tocsr()
    elif is_pairwise:
        X = np.asarray(X)
    return X[np.ix_(row_indices, row_indices)] if is_pairwise else _safe_indexing(X, row_indices)


def select_param_rows(params: Mapping[str, Any], mask: Any) -> dict[str, Any]:
    """Apply the row `mask` to each of `params` that has one value per row, such as weights."""

    def is_per_row(value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return bool(shape[:1] == mask.shape)

    row_indices = np.flatnonzero(mask)
    return {
        name: select_rows(value, row_indices) if is_per_row(value) else value
        for name, value in params.items()
    }


def find_complete_rows(X: Any) -> Any:
    """Return a mask of the rows of `X` that have no missing value."""
    frame = to_frame(X)
    if not any(map(has_nulls, frame)):
        return np.ones(frame.height, bool)
    # Hamming is the only metric that accepts every dtype.
    return ~inspect_rows(frame, "hamming")["missing"].to_numpy()


def fill_with_noise(labels: Any, is_complete: Any) -> Any:
    """Expand the `labels` of the rows where `is_complete` to all rows, with noise elsewhere."""
    all_labels = np.full(len(is_complete), DEFAULT_NOISE_LABEL, np.int64)
    all_labels[is_complete] = labels
    return all_labels
