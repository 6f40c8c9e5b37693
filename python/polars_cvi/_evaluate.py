"""Evaluation of the expressions on data that is not in a Polars frame."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import polars as pl

from polars_cvi._bridge.plugin import run_select
from polars_cvi._input.columns import flatten_frame, is_packed_matrix, reject_object_columns
from polars_cvi._input.frames import is_table, to_frame
from polars_cvi._input.labels import append_labels, to_labelings, to_labels
from polars_cvi._input.missing import reject_mostly_missing
from polars_cvi._registry import EXPRESSIONS, INDICES, resolve_indices

# `standardize="auto"` treats a wider matrix as an embedding or an image, which has one unit.
_MAX_TABLE_WIDTH = 63


def evaluate(
    X: Any,
    labels: Any = None,
    index: str | Sequence[str] | Mapping[str, Mapping[str, Any]] | None = "disco",
    **options: Any,
) -> Any:
    """Run any of the expressions on an array or a table.

    Parameters
    ----------
    X : array-like, sparse matrix or table
        The features: a NumPy array of rows by features, a SciPy sparse matrix, or a pandas, Polars
        or Arrow table. They are scaled only by `standardize`. With `metric="precomputed"`,
        `X` is a square or condensed distance matrix. For `ari`, `nmi` and `ami`, it is the
        reference labels. For `compare_features`, it may be a dict from names to such features.
    labels : array-like, table or None, default None
        One label per row, matched by position. It is None for a function that takes no labels, and
        a table of label columns for `compare`. Two pandas objects must have the same index.
    index : str, list of str, dict or None, default 'disco'
        The name of any expression, or several indices in the form that `scores` takes. None
        selects all indices.
    **options : Any
        The keyword arguments of that expression.

    Returns
    -------
    float, None, dict, numpy.ndarray or polars.DataFrame
        A float for one index, or None if it is undefined. That includes "dbcv", whose usual
        fallback of 0.0 would outrank real negative scores in a search. A dict for several indices.
        A NumPy array for one value per row, as from `silhouette_samples`. A DataFrame for several
        values per row, as from `diagnose`, and for a table.

    Raises
    ------
    ValueError
        If missing features would exclude over half of the rows. The message names the columns.

    Notes
    -----
    In data from outside Polars, None, NaN and pandas' NA all mean missing, and exclude their row.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> X = [[0.0], [1.0], [9.0], [10.0]]
    >>> cvi.evaluate(X, ["a", "a", "b", "b"], "dunn")
    8.0
    >>> cvi.evaluate(X, ["a", "a", "b", "b"], ["dunn", "n3"])
    {'dunn': 8.0, 'n3': 1.0}
    """
    if not isinstance(index, str):
        index, options = "scores", {"indices": index, **options}
    if index not in EXPRESSIONS:
        raise ValueError(f"unknown index {index!r}; choose from {', '.join(EXPRESSIONS)}")
    if index in INDICES:
        if INDICES[index].needs_centres:
            # Such an index has no `metric` parameter, so "euclidean" is validated and dropped.
            resolve_indices(index, metric=options.pop("metric", None))
        options = {"on_undefined": None, **options}

    expression = EXPRESSIONS[index]
    if "spaces" in _get_parameters(index):
        frame, arguments = _prepare_spaces(index, X, labels, options)
    elif "features" in _get_parameters(index):
        frame, arguments = _prepare_inputs(index, X, labels, options)
    else:
        truth = to_labels(X, None)
        frame, arguments = pl.DataFrame(), [truth, to_labels(labels, len(truth), X)]
    if options.get("truth") is not None:
        options["truth"] = to_labels(options["truth"], frame.height, X)

    result = run_select(frame, expression.build(*arguments, **options)).to_series()
    if expression.is_scalar:
        return result.item()
    return result.struct.unnest() if result.dtype == pl.Struct else result.to_numpy(writable=True)


def _prepare_inputs(
    name: str, X: Any, labels: Any, options: Mapping[str, Any]
) -> tuple[pl.DataFrame, list[Any]]:
    """Return `X` as a frame, and the positional arguments that run the expression `name` on it."""
    frame = _read_features(name, X, options)
    if "label" in _get_parameters(name):
        frame, label_name = append_labels(frame, to_labels(labels, frame.height, X), "labels")
        return frame, [pl.all(), label_name]
    if "labels" in _get_parameters(name):
        return frame, [pl.all(), to_labelings(labels, frame.height, X).get_columns()]
    if labels is not None:
        raise TypeError(f"{name} takes no labels; pass labels=None")
    return frame, [pl.all()]


def _prepare_spaces(
    name: str, X: Any, labels: Any, options: dict[str, Any]
) -> tuple[pl.DataFrame, list[Any]]:
    """Like `_prepare_inputs`, for an expression that takes named feature spaces.

    They are the entries of a dict `X`, the `spaces` of `options` in a table `X`, or else `X` alone.
    """
    if not isinstance(X, Mapping):
        frame, (features, label) = _prepare_inputs(name, X, labels, options)
        return frame, [options.pop("spaces", {"X": features}), label]
    if not X:
        raise ValueError("X is empty; pass at least one feature space")
    frames = {space: _read_features(name, data, options) for space, data in X.items()}
    # The labels are validated against each space, and so are the spaces' row counts.
    label, *_ = (to_labels(labels, frames[space].height, data) for space, data in X.items())
    return pl.DataFrame(), [{space: frame.get_columns() for space, frame in frames.items()}, label]


def _read_features(name: str, X: Any, options: Mapping[str, Any]) -> pl.DataFrame:
    """Convert `X` to the frame of features that the expression `name` reads."""
    metrics = _list_metrics(name, options)
    frame = to_frame(X, "precomputed" if "precomputed" in metrics else None)
    parameter = _get_parameters(name).get("standardize")
    standardize = options.get("standardize", parameter and parameter.default)
    if standardize == "auto":
        is_wide = any(getattr(dtype, "size", 0) > _MAX_TABLE_WIDTH for dtype in frame.dtypes)
        standardize = not is_wide and not is_packed_matrix(frame, metrics[0])
    if not is_table(X) and (standardize or not metrics):
        if standardize and is_packed_matrix(frame, None):
            raise ValueError("standardize=True would make a sparse matrix dense; scale it first")
        # `to_frame` stores a matrix as one Array column, which is neither scaled nor described.
        frame = flatten_frame(frame, split_arrays=True)
    reject_object_columns("feature", frame.schema)
    for metric in metrics:
        reject_mostly_missing(frame, metric)
    return frame


def _list_metrics(name: str, options: Mapping[str, Any]) -> list[str | None]:
    """List the distinct metrics under which the expression `name` reads the features, if any."""
    defaults = {option: parameter.default for option, parameter in _get_parameters(name).items()}
    options = {**defaults, **options}
    if "indices" not in options:
        return [options.get("metric")] if "metric" in options or name in INDICES else []
    resolved = resolve_indices(options["indices"], metric=options.get("metric"))
    return list(dict.fromkeys(index_options.get("metric") for index_options in resolved.values()))


@cache
def _get_parameters(name: str) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(EXPRESSIONS[name].build).parameters
