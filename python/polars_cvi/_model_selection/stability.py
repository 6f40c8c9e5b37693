"""The stability of a search's best candidate, from refits on subsamples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.parallel import Parallel, delayed

from polars_cvi._bridge.plugin import build_vector_expr, run_select
from polars_cvi._input.frames import to_frame
from polars_cvi._model_selection import inputs
from polars_cvi._model_selection.candidates import Candidate
from polars_cvi._model_selection.routing import route_fit_params
from polars_cvi._model_selection.steps import Step
from polars_cvi._progress import track_items
from polars_cvi._types import DEFAULT_NOISE_LABEL

# These equal the constants of the expression `measure_stability`.
_SAMPLE_FRACTION = 0.8
_MIN_ROW_COUNT = 10


def draw_subsamples(
    X: Any, is_fitted: Any, *, is_pairwise: bool, resamples: int, seed: int
) -> list[Any]:
    """Return a mask for each subsample of the rows of `X` where `is_fitted`.

    The rows are sorted by content first, unless `X` is a pairwise matrix, which has no such order.
    """
    frame = to_frame(X)
    if frame.height != len(is_fitted):
        raise ValueError(
            f"X must be the {len(is_fitted):,} rows that were passed to fit, "
            f"but it has {frame.height:,}"
        )
    order = np.arange(frame.height)
    if not is_pairwise and (sort_keys := frame.drop(pl.selectors.object()).get_columns()):
        order = frame.select(pl.arg_sort_by(sort_keys, maintain_order=True)).to_series().to_numpy()
    rows = order[is_fitted[order]]
    if len(rows) < _MIN_ROW_COUNT:
        raise ValueError(
            f"the number of rows to resample must be at least {_MIN_ROW_COUNT}, not {len(rows)}"
        )
    rng = np.random.default_rng(seed)
    masks = np.zeros((resamples, len(is_fitted)), bool)
    for mask in masks:
        mask[rng.choice(rows, round(_SAMPLE_FRACTION * len(rows)), replace=False)] = True
    return list(masks)


def refit_subsamples(
    estimator: Any,
    setting: dict[str, Any],
    X: Any,
    masks: list[Any],
    params: Mapping[str, Any],
    *,
    n_jobs: int | None,
    show_progress: bool,
) -> list[pl.Series]:
    """Fit `estimator` with `setting` on each of `masks`. A row outside the mask is labeled null."""

    def build_job(mask: Any) -> Any:
        candidate = Candidate(estimator, setting)
        route_fit_params([candidate], inputs.select_param_rows(params, mask))
        is_pairwise = candidate.steps[0].is_pairwise
        subsample = inputs.select_rows(X, np.flatnonzero(mask), is_pairwise=is_pairwise)
        for step in candidate.transformers:
            subsample = step.fit_and_apply(subsample)
        return delayed(Step.fit_and_apply)(
            candidate.clusterer, inputs.to_clusterer_input(subsample)
        )

    jobs = map(build_job, masks)
    results = Parallel(n_jobs)(
        track_items(jobs, len(masks), "refitting") if show_progress else jobs
    )
    return [
        pl.Series(str(i), inputs.fill_with_noise(labels, mask)).scatter(np.flatnonzero(~mask), None)
        for i, (labels, mask) in enumerate(zip(results, masks, strict=True))
    ]


def match_refits(labels: Any, refits: list[pl.Series]) -> pl.DataFrame:
    """Return the table of `measure_stability` for the clusters of `labels`."""
    table = build_vector_expr(
        "inspection.match_refits", None, refits, DEFAULT_NOISE_LABEL, None, truth=pl.Series(labels)
    )
    return run_select(pl.DataFrame(), table).unnest("match_refits")
