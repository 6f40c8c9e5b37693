"""The features and the rows on which the candidates of a search are scored."""

from copy import deepcopy
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.utils import check_array

from polars_cvi._input.columns import is_sparse_vector
from polars_cvi._input.frames import is_table, to_frame
from polars_cvi._input.missing import inspect_rows
from polars_cvi._model_selection.candidates import Candidate
from polars_cvi._model_selection.inputs import is_square, select_rows
from polars_cvi._types import Metric

_MAX_TOTAL_WEIGHT = 100_000_000


def fit_shared_steps(
    candidate: Candidate, shared_step_count: int, X: Any, metric: Metric | None
) -> tuple[Any, Any, int]:
    """Fit the first `shared_step_count` transformers of `candidate` on `X`.

    Return their output, the data to score on, and the index of the step that receives that data.
    The data is their output, with two exceptions. If the output is not numeric, the data is the
    first numeric output of a later transformer. If the output is a pairwise matrix that cannot be
    scored under `metric`, such as a neighbor graph, the data is what the matrix was built from.
    """
    transformers = candidate.transformers
    steps = [*transformers[:shared_step_count], *deepcopy(transformers[shared_step_count:])]
    shared_output, step_index = X, 0
    # `source` is the input of the step that produced the current square matrix, and its index.
    source, is_graph = None, False
    while step_index < shared_step_count or (step_index < len(steps) and not _is_numeric(X)):
        output = steps[step_index].fit_and_apply(X)
        if not is_square(output):
            source, is_graph = None, False
        elif source is None or (issparse(output) and not is_graph):
            source, is_graph = (X, step_index), issparse(output)
        X, step_index = output, step_index + 1
        if step_index == shared_step_count:
            shared_output = X

    consumer = next((step for step in candidate.steps[step_index:] if step.is_pairwise), None)
    if source is not None and consumer is not None:
        is_distance_matrix = not is_graph and consumer.get_options().get("metric") == "precomputed"
        if not (is_distance_matrix and metric in (None, "precomputed")):
            X, step_index = source
    if issparse(X) and candidate.steps[step_index].is_pairwise:
        raise ValueError(
            "X is a sparse precomputed matrix, but scoring needs every distance; pass a dense "
            "matrix, or pass the features and build the graph in a step of the searched Pipeline"
        )
    return shared_output, X, min(step_index, shared_step_count)


def to_feature_frame(X: Any, metric: Metric | None, categorical: Any) -> pl.DataFrame:
    """Convert `X` to a frame, and cast the columns at the indices `categorical` to Categorical."""
    frame = _read_features(X, metric)
    if object_names := frame.select(pl.selectors.object()).columns:
        # scikit-learn's estimator checks match the first part of this message.
        raise TypeError(
            "each value in the X argument must be a string or a number, "
            f"but column {object_names[0]!r} has dtype Object"
        )
    if categorical is None or any(map(is_sparse_vector, frame.dtypes)):
        return frame
    if isinstance(frame.dtypes[0], pl.Array):
        frame = frame.to_series().arr.to_struct().struct.unnest()
    columns = pl.selectors.by_index(np.atleast_1d(categorical).tolist())
    return frame.with_columns(columns.cast(pl.String).cast(pl.Categorical))


def list_weighted_rows(candidates: list[Candidate], row_count: int) -> Any:
    """Return the row indices, each repeated as often as the clusterers' `sample_weight` says."""
    all_weights = (candidate.clusterer.fit_params.get("sample_weight") for candidate in candidates)
    weights = next((weights for weights in all_weights if weights is not None), None)
    if weights is None:
        return np.arange(row_count)
    weights = np.asarray(weights, dtype=float)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {row_count:,} rows")
    if not np.all((weights >= 0) & (weights == weights.round())):
        raise ValueError(
            "sample_weight must hold non-negative integers, "
            "because the indices score a weight of n as n identical rows"
        )
    if not 0 < weights.sum() <= _MAX_TOTAL_WEIGHT:
        raise ValueError(f"the sum of sample_weight must be between 1 and {_MAX_TOTAL_WEIGHT:,}")
    return np.repeat(np.arange(row_count), weights.astype(int))


def drop_zero_rows(features: pl.DataFrame, metric: Metric | None, row_indices: Any) -> Any:
    """Remove the all-zero rows from `row_indices` if `metric` is cosine, which rejects them."""
    if metric != "cosine":
        return row_indices
    is_all_zero = inspect_rows(features, metric)["empty"].fill_null(False).to_numpy()
    return row_indices[~is_all_zero[row_indices]]


def gather_features(
    features: pl.DataFrame, X: Any, metric: Metric | None, row_indices: Any
) -> pl.DataFrame:
    """Select `row_indices` from `features`, which is the frame that `X` was converted to."""
    if np.array_equal(row_indices, np.arange(features.height)):
        return features
    if metric == "precomputed":
        return to_frame(select_rows(X, row_indices, is_pairwise=True), metric)
    return features.select(pl.all().gather(pl.Series(row_indices)))


def _is_numeric(X: Any) -> bool:
    """Return whether `X` is numeric and complete, and so needs no encoder or imputer."""
    return all(
        (column.dtype.is_numeric() or column.dtype.is_nested() or column.dtype == pl.Boolean)
        and not (
            column.explode(empty_as_null=False) if isinstance(column.dtype, pl.Array) else column
        ).has_nulls()
        for column in _read_features(X, None)
    )


def _read_features(X: Any, metric: Metric | None) -> pl.DataFrame:
    """Convert `X` to a frame. An empty or complex array raises scikit-learn's own error."""
    if not is_table(X) and hasattr(X, "shape"):
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, ensure_2d=False)
    return to_frame(X, metric)
