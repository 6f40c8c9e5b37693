"""The candidates of a search: one configured estimator per parameter setting."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ParameterGrid, ParameterSampler

from polars_cvi._model_selection.steps import Step, list_steps

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_DEFAULT_SAMPLE_COUNT = 20


class Candidate:
    """An estimator with one parameter setting, and the labels or the error from fitting it."""

    def __init__(self, estimator: Any, setting: dict[str, Any]) -> None:
        self.setting = setting
        self.estimator = _clone_with_setting(estimator, setting)
        steps = list_steps(self.estimator, setting)
        if not steps or not steps[-1].is_clusterer:
            raise TypeError(f"{self.estimator!r} is not a clusterer: it has no fit_predict")
        *self.transformers, self.clusterer = steps
        self.labels: Any = None
        self.error: str | None = None

    @property
    def steps(self) -> list[Step]:
        """The transformers, followed by the clusterer."""
        return [*self.transformers, self.clusterer]

    def __str__(self) -> str:
        return ", ".join(
            f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.setting.items()
        )

    def build_fitted_estimator(self) -> Any:
        """Assemble the fitted steps. Refitting a randomized estimator would change its labels."""
        if not self.clusterer.path:
            return self.clusterer.estimator
        return self.estimator.set_params(**{step.path: step.estimator for step in self.steps})


def list_settings(grid: Grid, n_iter: int | None, random_state: Any) -> list[dict[str, Any]]:
    """List every setting of `grid`, or sample it if it has a distribution or `n_iter` is given."""
    has_distribution = any(
        hasattr(values, "rvs") for subgrid in _list_subgrids(grid) for values in subgrid.values()
    )
    if n_iter is None and not has_distribution:
        return list(ParameterGrid(grid))
    sample_count = _DEFAULT_SAMPLE_COUNT if n_iter is None else n_iter
    return list(ParameterSampler(grid, sample_count, random_state=random_state))


def list_reachable_steps(estimator: Any, grid: Grid) -> list[Step]:
    """List the steps of `estimator`, and those that the lists in `grid` may substitute."""
    steps = list_steps(estimator)
    for subgrid in _list_subgrids(grid):
        for name, values in subgrid.items():
            for value in values if isinstance(values, list | tuple) else []:
                if hasattr(value, "fit") or name.rpartition("__")[2] == "steps":
                    steps += list_steps(_clone_with_setting(estimator, {name: value}))
    return steps


def count_shared_steps(candidates: list[Candidate]) -> int:
    """Count the leading transformers that are identical in all `candidates`."""
    stages = list(zip(*(candidate.transformers for candidate in candidates), strict=False))
    for step_index, steps in enumerate(stages):
        if len({step.cache_key for step in steps}) > 1:
            return step_index
    return len(stages)


def _list_subgrids(grid: Grid) -> Sequence[Mapping[str, Any]]:
    return [grid] if isinstance(grid, Mapping) else grid


def _clone_with_setting(estimator: Any, setting: Mapping[str, Any]) -> Any:
    estimator, params = clone(estimator), clone(dict(setting), safe=False)
    # `clone` returns a FrozenEstimator itself, so setting its estimator would affect every clone.
    for name, step in estimator.get_params().items():
        if isinstance(step, FrozenEstimator) and f"{name}__estimator" in setting:
            del params[f"{name}__estimator"]
            params[name] = FrozenEstimator(setting[f"{name}__estimator"])
    return estimator.set_params(**params)
