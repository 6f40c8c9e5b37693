"""The steps of a possibly nested Pipeline, as a flat list."""

from collections.abc import Hashable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, Literal

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


@dataclass
class Step:
    """A transformer or the clusterer of a candidate."""

    path: str
    """The step's parameter prefix, such as "inner__pca". It is "" outside a Pipeline."""
    estimator: Any
    method: Literal["transform", "predict"]
    cache_key: Hashable
    """Equal for two candidates if their settings configure this step identically."""
    params: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The keyword arguments for each of the estimator's methods."""

    @property
    def fit_methods(self) -> list[str]:
        """The methods that `fit_and_apply` calls. A FrozenEstimator has no combined method."""
        combined_method = f"fit_{self.method}"
        has_combined_method = hasattr(self.estimator, combined_method)
        return [combined_method] if has_combined_method else ["fit", self.method]

    @property
    def fit_params(self) -> Mapping[str, Any]:
        """The keyword arguments of the method that fits the estimator."""
        return self.params.get(self.fit_methods[0], {})

    @property
    def is_pairwise(self) -> bool:
        """Whether the estimator takes a distance or affinity matrix. HDBSCAN's tags omit this."""
        options = self.get_options().values()
        return any(isinstance(value, str) and value.startswith("precomputed") for value in options)

    @property
    def is_clusterer(self) -> bool:
        """Whether the estimator can assign cluster labels to its training data."""
        has_methods = all(hasattr(self.estimator, method) for method in self.fit_methods)
        return has_methods and hasattr(_unwrap_frozen(self.estimator), "fit_predict")

    def get_options(self) -> Mapping[str, Any]:
        """Return the estimator's constructor parameters, also if it is frozen."""
        estimator = _unwrap_frozen(self.estimator)
        return estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}

    def fit_and_apply(self, X: Any) -> Any:
        """Fit the estimator on a copy of `X`, and return its output for `X`."""
        if len(self.fit_methods) == 1:
            return getattr(self.estimator, self.fit_methods[0])(deepcopy(X), **self.fit_params)
        self.estimator.fit(deepcopy(X), None, **self.fit_params)
        return self.apply_estimator(X)

    def apply_estimator(self, X: Any) -> Any:
        """Transform or predict a copy of `X`, since any estimator may modify its input in place."""
        return getattr(self.estimator, self.method)(deepcopy(X), **self.params.get(self.method, {}))


def list_steps(estimator: Any, setting: Mapping[str, Any] | None = None) -> list[Step]:
    """Flatten `estimator`, which has the parameters `setting`, to transformers and a last step."""
    steps = [
        Step(path, step_estimator, "transform", _build_cache_key(path, setting or {}))
        for path, step_estimator in _flatten_pipeline("", estimator)
    ]
    if steps:
        steps[-1].method = "predict"
    return steps


def _unwrap_frozen(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def _flatten_pipeline(path: str, estimator: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from _flatten_pipeline(f"{path}__{name}" if path else name, step)
    elif estimator is not None and estimator != "passthrough":
        yield path, estimator


def _build_cache_key(path: str, setting: Mapping[str, Any]) -> Hashable:
    """Build a key from the parameters in `setting` that affect the step at `path`.

    Objects are compared by identity, because a lambda can be neither compared nor pickled.
    """

    def affects_step(name: str) -> bool:
        step_prefix, parameter_prefix = f"{path}__", f"{name}__".removesuffix("steps__")
        return step_prefix.startswith(parameter_prefix) or parameter_prefix.startswith(step_prefix)

    return path, frozenset(
        (name, type(value), value if isinstance(value, Number | str) else id(value))
        for name, value in setting.items()
        if affects_step(name)
    )
