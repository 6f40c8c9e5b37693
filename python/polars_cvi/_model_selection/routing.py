"""Routing of the keyword arguments of `fit` and `predict` to the steps of a candidate."""

from collections.abc import Iterable, Mapping
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from polars_cvi._model_selection.candidates import Candidate
from polars_cvi._model_selection.steps import Step

_OWNER = "ClusterSearch"


def build_router(steps: Iterable[Step]) -> Any:
    """Build the router to the methods that a search calls on `steps`, keyed by step index."""
    router = MetadataRouter(owner=_OWNER)
    for step_index, step in enumerate(steps):
        mapping = MethodMapping().add(caller="predict", callee=step.method)
        for caller in ("fit", "fit_predict"):
            for callee in step.fit_methods:
                mapping.add(caller=caller, callee=callee)
        router.add(method_mapping=mapping, **{str(step_index): step.estimator})
    return router


def route_fit_params(candidates: list[Candidate], params: Mapping[str, Any]) -> None:
    """Set `params` on every step: by metadata request if routing is enabled, or else by prefix."""
    steps = [step for candidate in candidates for step in candidate.steps]
    if params and get_config()["enable_metadata_routing"]:
        for step, routed_params in zip(steps, _route_by_request(steps, "fit", params), strict=True):
            step.params = routed_params
        return
    for step in steps:
        step.params = {step.fit_methods[0]: _select_by_prefix(step, params)}
    for name in params:
        if not any(_select_by_prefix(step, {name: None}) for step in steps):
            raise TypeError(f"the fit parameter {name!r} matches no step of the Pipeline")


def route_predict_params(steps: list[Step], params: Mapping[str, Any]) -> None:
    """Set `params` on `steps`: by metadata request if routing is enabled, or else on the last."""
    steps[-1].params = {"predict": dict(params)}
    if params and get_config()["enable_metadata_routing"]:
        for step, routed_params in zip(
            steps, _route_by_request(steps, "predict", params), strict=True
        ):
            step.params = routed_params


def _route_by_request(steps: list[Step], caller: str, params: Mapping[str, Any]) -> list[Any]:
    router = build_router(steps)
    router.validate_metadata(method=caller, params=params)
    return list(router.route_params(caller=caller, params=params).values())


def _select_by_prefix(step: Step, params: Mapping[str, Any]) -> dict[str, Any]:
    """Select the `params` named `<step.path>__<name>`. The clusterer also gets unprefixed ones."""
    prefix = f"{step.path}__" if step.path else ""
    return {
        name.removeprefix(prefix): value
        for name, value in params.items()
        if name.startswith(prefix) or (step.method == "predict" and "__" not in name)
    }
