"""Fitting of the candidates. Each distinct sequence of transformers is fitted once."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed

from polars_cvi._format import format_list
from polars_cvi._model_selection.candidates import Candidate
from polars_cvi._model_selection.inputs import to_clusterer_input
from polars_cvi._model_selection.steps import Step
from polars_cvi._progress import track_items
from polars_cvi._registry import INDICES
from polars_cvi._types import DEFAULT_NOISE_LABEL


def fit_candidates(
    candidates: list[Candidate],
    shared_step_count: int,
    X: Any,
    *,
    n_jobs: int | None,
    show_progress: bool,
) -> None:
    """Set the `labels` or the `error` of each candidate. `X` is the output of the shared steps."""
    groups: dict[Hashable, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[tuple(step.cache_key for step in candidate.transformers)].append(candidate)
    shared_steps, submitted_candidates = candidates[0].transformers[:shared_step_count], []

    def generate_jobs() -> Iterator[Any]:
        for group in groups.values():
            group_steps = group[0].transformers[shared_step_count:]
            try:
                transformed = X
                for step in group_steps:
                    transformed = step.fit_and_apply(transformed)
                transformed = to_clusterer_input(transformed)
            except Exception as error:
                for candidate in group:
                    candidate.error = _format_error(error)
                continue
            for candidate in group:
                candidate.transformers = shared_steps + group_steps
                submitted_candidates.append(candidate)
                yield delayed(_fit_clusterer)(candidate.clusterer, transformed)

    jobs = generate_jobs()
    if show_progress:
        jobs = track_items(jobs, len(candidates), "clustering")
    results = Parallel(n_jobs)(jobs)
    for candidate, result in zip(submitted_candidates, results, strict=True):
        # A worker process returns a fitted copy of the clusterer, which replaces the original.
        candidate.clusterer.estimator, candidate.labels, candidate.error = result


def report_failures(candidates: list[Candidate]) -> None:
    """Warn if some of `candidates` failed to fit, or raise ValueError if all of them did."""
    if failures := [candidate for candidate in candidates if candidate.error]:
        message = (
            f"{len(failures)} of {len(candidates)} candidates failed; "
            f"the first, {failures[0]}, with {failures[0].error}"
        )
        if len(failures) == len(candidates):
            raise ValueError(message)
        warnings.warn(message, FitFailedWarning, stacklevel=4)


def reject_unscored_noise(candidates: list[Candidate], index: str) -> None:
    """Raise ValueError if a fitted candidate has noise, and `index` drops noise rows."""
    if INDICES[index].scores_noise:
        return
    for candidate in candidates:
        if not candidate.error and (candidate.labels == DEFAULT_NOISE_LABEL).any():
            alternatives = [name for name, info in INDICES.items() if info.scores_noise]
            raise ValueError(
                f"the candidate {candidate} has noise, which {index} drops, so the search would "
                "reward labeling every row as noise; pass index=None, or one of "
                f"{format_list(alternatives)}"
            )


def _fit_clusterer(clusterer: Step, X: Any) -> tuple[Any, Any, str | None]:
    """Return the estimator, its labels and an error message. One of the last two is None."""
    try:
        return clusterer.estimator, np.asarray(clusterer.fit_and_apply(X)), None
    except Exception as error:
        return clusterer.estimator, None, _format_error(error)


def _format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
