"""Prediction by `predict_labels`, for a clusterer that has no `predict`."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.utils import check_array

from polars_cvi._bridge.plugin import run_select
from polars_cvi._expressions.prediction import predict_labels
from polars_cvi._input.frames import is_table, to_frame
from polars_cvi._model_selection import inputs, scoring_data
from polars_cvi._model_selection.metrics import infer_metric
from polars_cvi._model_selection.steps import Step
from polars_cvi._types import DEFAULT_NOISE_LABEL, Metric

# New rows are appended to a distance matrix in batches of this size, which bounds its growth.
_PAIRWISE_BATCH_SIZE = 2048


class NeighborPredictor:
    """The rows that a search was fitted on, with the labels of its best candidate."""

    def __init__(
        self, X: Any, labels: Any, is_fitted: Any, steps: list[Step], metric: Metric | None
    ) -> None:
        """Copy the rows of `X` where `is_fitted`. `steps` are those of the best candidate."""
        row_indices = np.flatnonzero(is_fitted)
        self._X = inputs.select_rows(X, row_indices, is_pairwise=steps[0].is_pairwise)
        self._labels = labels[row_indices]
        self._is_fitted = is_fitted
        self._metric = metric
        self._categorical = steps[-1].fit_params.get("categorical")

    def predict(self, steps: list[Step], X: Any, *, exact: bool) -> Any:
        """Label the rows of `X` by their neighbors in the input of the last of the fitted `steps`.

        If a step computes a distance matrix or a neighbor graph, its input is used instead.
        """
        if steps[-1].params.get("predict"):
            name = next(iter(steps[-1].params["predict"]))
            raise TypeError(f"the clusterer has no predict, so it cannot take {name!r}")
        known, remaining_steps = self._X, list(steps)
        while len(remaining_steps) > 1 and not (step := remaining_steps[0]).is_pairwise:
            if not hasattr(step.estimator, "transform"):
                raise TypeError(
                    f"{type(step.estimator).__name__} has no transform, so the search cannot "
                    "predict; pass its input features and labels_ to polars_cvi.predict_labels"
                )
            # The parameters of `predict` describe the new rows, so the known rows do not get them.
            output = Step(step.path, step.estimator, "transform", None).apply_estimator(known)
            has_pairwise_consumer = any(other.is_pairwise for other in remaining_steps[1:])
            if has_pairwise_consumer and inputs.is_square(output) and self._metric != "precomputed":
                break
            known, X = output, remaining_steps.pop(0).apply_estimator(X)

        metric = self._metric or infer_metric(remaining_steps, is_square=inputs.is_square(known))
        if not is_table(X):
            X = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        is_fitted = self._is_fitted if steps[0].is_pairwise else np.ones(np.shape(known)[1], bool)
        if np.shape(X)[1] != len(is_fitted):
            raise ValueError(
                f"X has {np.shape(X)[1]} features, "
                f"but ClusterSearch is expecting {len(is_fitted)} features as input"
            )
        if steps[0].is_pairwise:
            X = np.asarray(X)[:, is_fitted]
        if metric == "precomputed":
            return self._predict_from_distances(np.asarray(known), np.asarray(X))
        return self._predict_appended_rows(_stack_rows(known, X), metric, exact=exact)

    def _predict_from_distances(self, known: Any, distances: Any) -> Any:
        """Label new rows from their `distances` to the known rows."""
        is_complete = inputs.find_complete_rows(distances)
        distances, labels = distances[is_complete], []
        for start in range(0, len(distances), _PAIRWISE_BATCH_SIZE):
            batch = distances[start : start + _PAIRWISE_BATCH_SIZE]
            # The distances among the new rows are unknown, and `predict_labels` does not use them.
            matrix = np.block([[known, batch.T], [batch, np.zeros((len(batch), len(batch)))]])
            labels.extend(self._predict_appended_rows(matrix, "precomputed", exact=True))
        return inputs.fill_with_noise(labels, is_complete)

    def _predict_appended_rows(self, X: Any, metric: Metric | None, *, exact: bool) -> Any:
        """Label the rows of `X` that follow the known ones. An excluded row is noise."""
        features = scoring_data.to_feature_frame(X, metric, self._categorical)
        known_count = len(self._labels)
        labels = pl.Series(self._labels).extend_constant(None, features.height - known_count)
        row_indices = scoring_data.drop_zero_rows(features, metric, np.arange(features.height))
        predictions = run_select(
            scoring_data.gather_features(features, X, metric, row_indices),
            predict_labels(
                pl.all(), labels.gather(row_indices), metric=metric or "euclidean", exact=exact
            ),
        )
        all_labels = np.full(features.height, DEFAULT_NOISE_LABEL, np.int64)
        predicted = predictions.to_series().struct.field("label")
        all_labels[row_indices] = predicted.fill_null(DEFAULT_NOISE_LABEL).to_numpy()
        return all_labels[known_count:]


def _stack_rows(top: Any, bottom: Any) -> Any:
    """Concatenate two arrays, sparse matrices or tables, whose columns match by position."""
    if sparse.issparse(top) or sparse.issparse(bottom):
        return sparse.vstack([sparse.csr_array(top), sparse.csr_array(bottom)])
    if is_table(top) and is_table(bottom):
        top, bottom = to_frame(top), to_frame(bottom)
        bottom = bottom.rename(dict(zip(bottom.columns, top.columns, strict=True)))
        return pl.concat([top, bottom], how="vertical_relaxed")
    return np.concatenate([np.asarray(top), np.asarray(bottom)])
