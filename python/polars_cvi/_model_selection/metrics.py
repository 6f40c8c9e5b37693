"""Inference and validation of the metric that a candidate's steps are configured with."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

from polars_cvi._model_selection.candidates import Candidate
from polars_cvi._model_selection.steps import Step
from polars_cvi._types import METRICS, Metric

# These are scikit-learn's names for supported metrics. None lets each index use its default.
_METRIC_ALIASES: dict[str, Metric | None] = {
    "euclidean": None,
    "l2": None,
    "minkowski p=2": None,
    "cityblock": "manhattan",
    "l1": "manhattan",
    "minkowski p=1": "manhattan",
}
_DISTANCE_PARAMETERS = (
    "eps",
    "max_eps",
    "radius",
    "distance_threshold",
    "cluster_selection_epsilon",
)


def infer_metric(steps: list[Step], *, is_square: bool) -> Metric | None:
    """Infer the metric for the data that enters `steps`, the last of which is the clusterer.

    It is the clusterer's, unless a step takes a pairwise matrix. Then it is the metric of the
    step that computes the matrix, or "precomputed" if `is_square` says that the data is the matrix.
    """
    if not any(step.is_pairwise for step in steps):
        return _read_metric(steps[-1])
    step = next(step for step in steps if step.is_pairwise or "metric" in _get_metric_options(step))
    is_computed_by_function = step.is_pairwise and step is not steps[0] and not is_square
    return None if is_computed_by_function else _read_metric(step)


def validate_haversine_radii(candidate: Candidate) -> None:
    """Raise ValueError if a radius exceeds every haversine distance, and so is not in radians."""
    previous_metric = None
    for step in candidate.steps:
        options = step.get_options()
        metric = previous_metric if step.is_pairwise else options.get("metric")
        previous_metric = metric
        for name in _DISTANCE_PARAMETERS if metric == "haversine" else ():
            value = options.get(name)
            if isinstance(value, Real) and math.pi < float(value) < math.inf:
                raise ValueError(
                    f'{name}={value} exceeds pi, the largest distance under metric="haversine", '
                    "which is in radians; divide kilometers by 6371, the Earth's radius"
                )


def _get_metric_options(step: Step) -> Mapping[str, Any]:
    """Return the step's parameters, including those that a FunctionTransformer passes on."""
    options = step.get_options()
    return {**options, **(options.get("kw_args") or {})}


def _read_metric(step: Step) -> Metric | None:
    """Return the metric of `step`, or raise ValueError unless the indices support it exactly."""
    options = _get_metric_options(step)
    if step.fit_params.get("categorical") is not None:
        return "gower"
    if "cat_dissim" in options:
        return "hamming"
    metric = options.get("metric") or "euclidean"
    metric_params = dict(options.get("metric_params") or {})
    power = metric_params.pop("p", options.get("p"))
    if metric == "minkowski":
        metric = f"minkowski p={2 if power is None else power:g}"
    if unsupported_params := [name for name, value in metric_params.items() if value is not None]:
        metric = f"{metric} with {', '.join(unsupported_params)}"
    if str(options.get("affinity")).startswith("precomputed"):
        metric = f"affinity={options['affinity']}"
    if metric not in [*_METRIC_ALIASES, *METRICS]:
        raise ValueError(
            f"the metric of {type(step.estimator).__name__}, {metric!r}, is not supported by the "
            "indices; scale the features in a Pipeline, cluster precomputed distances, or choose "
            "a metric for scoring with ClusterSearch(..., metric=...)"
        )
    return _METRIC_ALIASES.get(metric, cast("Metric", metric))
