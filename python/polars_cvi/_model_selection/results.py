"""The results table of a search, and the selection of its best row."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr, run_select
from polars_cvi._model_selection.candidates import Candidate
from polars_cvi._types import DEFAULT_NOISE_LABEL


def score_labelings(
    features: pl.DataFrame, labelings: list[Any], options: Mapping[str, Any]
) -> pl.DataFrame:
    """Run the plugin's model selection on `labelings`, and return one row for each of them."""
    columns = [pl.Series(str(i), labels) for i, labels in enumerate(labelings)]
    scores = build_vector_expr("choice.choose", pl.all(), columns, DEFAULT_NOISE_LABEL, options)
    return run_select(features, scores).unnest("choose")


def build_results_table(candidates: list[Candidate], scores: pl.DataFrame) -> pl.DataFrame:
    """Build one row per candidate. `scores` has a `candidate_index` for each one that fitted."""
    names = pl.DataFrame({"labels": list(map(str, candidates))}).with_row_index("candidate_index")
    table = names.join(scores, on="candidate_index", how="left", maintain_order="left")
    errors = pl.Series("error", [candidate.error for candidate in candidates], pl.String)
    parameters = _build_parameter_columns([candidate.setting for candidate in candidates])
    return table.drop("candidate_index").hstack([errors, *parameters])


def build_no_candidate_error(
    table: pl.DataFrame, index: str, limits: Mapping[str, Any]
) -> ValueError:
    """Build the error that counts the candidates in `table` by their reason for being rejected."""
    outcome = "have " + pl.col("reason").fill_null(f"no {index} score")
    outcomes = table.select(outcome=pl.when(pl.col("error").is_null()).then(outcome))
    counts = outcomes.fill_null("failed").group_by("outcome").len().sort("outcome")
    bounds = {name: value for name, value in limits.items() if name.startswith(("min_", "max_"))}
    settings = ", ".join(f"{name}={value}" for name, value in bounds.items() if value is not None)
    return ValueError(
        f"every candidate is degenerate or unscored: of {table.height}, "
        + ", ".join(f"{count} {outcome}" for outcome, count in counts.rows())
        + f"; extend param_grid or relax {settings} (see results_)"
    )


def _build_parameter_columns(settings: list[dict[str, Any]]) -> list[pl.Series]:
    """Build a column per parameter, which is text unless all values are Booleans or numbers."""
    conversions = [(bool, bool), (Integral, int), (Real, float), (object, str)]
    columns = []
    for name in dict.fromkeys(name for setting in settings for name in setting):
        values = [setting.get(name) for setting in settings]
        column_type = next(
            target_type
            for source_type, target_type in conversions
            if all(value is None or isinstance(value, source_type) for value in values)
        )
        values = [None if value is None else column_type(value) for value in values]
        columns.append(pl.Series(f"param_{name}", values))
    return columns
