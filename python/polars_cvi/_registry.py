"""The registries of indices and of public expressions, and the `indices` argument."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from polars_cvi import _native
from polars_cvi._types import DEFAULT_GOWER, Indices, Noise, OnUndefined


@dataclass(frozen=True)
class IndexInfo:
    """An index's properties without `normalize`. All field names but `defaults` come from Rust."""

    name: str
    low: float
    high: float
    higher_is_better: bool
    scores_noise: bool
    needs_centres: bool
    """Whether the index uses class centroids, and so supports only the Euclidean metric."""
    is_routine: bool
    """Whether an audit computes the index without being asked to."""
    defaults: dict[str, Any]
    """The default value of each of the index's own options."""


def _mark_default_metric(defaults: dict[str, Any]) -> dict[str, Any]:
    """Replace the plain string "gower" in `defaults` with the `DefaultMetric` that equals it."""
    return {
        option: DEFAULT_GOWER if value == DEFAULT_GOWER else value
        for option, value in defaults.items()
    }


INDICES: dict[str, IndexInfo] = {
    info["name"]: IndexInfo(**info, defaults=_mark_default_metric(defaults[info["name"]]))
    for info, defaults in pickle.loads(_native.registry())
}

_Builder = TypeVar("_Builder", bound=Callable[..., pl.Expr])


@dataclass(frozen=True)
class ExpressionInfo:
    """A public function that builds an expression, and the shape of that expression's result."""

    build: Callable[..., pl.Expr]
    is_scalar: bool


#: The public expressions by name. `evaluate` dispatches on this table.
EXPRESSIONS: dict[str, ExpressionInfo] = {}


def register_scalar(build: _Builder) -> _Builder:
    """Register an expression that has one result per frame or group."""
    EXPRESSIONS[build.__name__] = ExpressionInfo(build, is_scalar=True)
    return build


def register_vector(build: _Builder) -> _Builder:
    """Register an expression that has one result per row, or whose result is a table."""
    EXPRESSIONS[build.__name__] = ExpressionInfo(build, is_scalar=False)
    return build


def resolve_indices(
    indices: Indices | None,
    *,
    metric: str | None = None,
    exact: bool = True,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> dict[str, dict[str, Any]]:
    """Map each name in `indices` to all options of that index, with `noise` and `on_undefined`.

    Each keyword argument applies to every index that has the option, unless `indices` overrides
    it. The result is itself a valid `indices` argument. This function validates only the names of
    indices and options; the values are validated when an expression is built.
    """
    if indices is None:
        indices = [name for name in INDICES if _can_run_with_defaults(name, metric)]
    shared_options: dict[str, Any] = {"exact": exact, "normalize": normalize}
    if metric is not None:
        shared_options["metric"] = metric

    resolved = {}
    for name, overrides in parse_indices(indices).items():
        _validate_metric(name, overrides.get("metric", metric))
        defaults = {**INDICES[name].defaults, "noise": noise, "on_undefined": on_undefined}
        if unknown_options := overrides.keys() - defaults.keys() - {"metric"}:
            raise TypeError(
                f"{name} has no option {unknown_options.pop()!r}; "
                f"its options are {', '.join(defaults)}"
            )
        options = {**shared_options, **overrides}
        resolved[name] = {option: options.get(option, value) for option, value in defaults.items()}
    return resolved


def parse_indices(indices: Indices) -> dict[str, Mapping[str, Any]]:
    """Map each name in `indices` to the options that `indices` itself sets for it."""
    names = [indices] if isinstance(indices, str) else list(indices)
    valid_names = ", ".join(INDICES)
    if not names:
        raise ValueError(f"indices is empty; choose from {valid_names}")
    for name in names:
        if name not in INDICES:
            raise ValueError(f"unknown index {name!r}; choose from {valid_names}")
    if not isinstance(indices, Mapping):
        return {name: {} for name in names}
    for name, options in indices.items():
        if not isinstance(options, Mapping):
            raise TypeError(f"the options of {name} must be a dict, not {options!r}")
    return dict(indices)


def _supports_metric(name: str, metric: str | None) -> bool:
    return not INDICES[name].needs_centres or metric in (None, "euclidean")


def _validate_metric(name: str, metric: str | None) -> None:
    if _supports_metric(name, metric):
        return
    override = f", or pass indices={{{name!r}: {{'metric': 'euclidean'}}, ...}}"
    raise ValueError(
        f"{name} uses class centroids, so it is defined for the Euclidean metric only, not for "
        f"metric={metric!r}; remove it from indices{'' if metric == 'precomputed' else override}"
    )


def _can_run_with_defaults(name: str, metric: str | None) -> bool:
    """Return whether the index `name` supports `metric` without any further option."""
    # The number of dimensions cannot be inferred from a distance matrix.
    needs_dimensions = metric == "precomputed" and "dimensions" in INDICES[name].defaults
    return _supports_metric(name, metric) and not needs_dimensions
