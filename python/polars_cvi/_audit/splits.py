"""The comparison of a data set's splits, such as train and test."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_cvi._audit.audit_input import AuditInput
from polars_cvi._audit.drift import Drift, measure_drift
from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.validation import validate_options
from polars_cvi._format import format_count, quote_value
from polars_cvi._types import Column, Columns, Metric, Noise

#: The maximum fraction of leaked rows in a split that `Audit.check` accepts by default.
DEFAULT_MAX_LEAKED_FRACTION = 0.01

_MAX_SPLIT_COUNT = 100


@dataclass(frozen=True)
class SplitComparison:
    """The leakage and the drift between the splits."""

    column: pl.Series
    """The split of each row, in the input's row order."""
    values: pl.Series
    """The distinct splits, starting with the training split. A split's rank is its index here."""
    rows: pl.DataFrame
    """For each input row: `row`, its split's `rank`, whether it is `leaked`, and if so the
    `source_row` that it duplicates. `leaked` is null if the row was not compared."""
    drifts: list[tuple[Any, Drift]]
    """Each split whose features differ from those of the training split, largest change first."""

    def list_leaks(self) -> list[dict[str, Any]]:
        """Return the `split`, `count` and `share` of each split with leaked rows, worst first."""
        leaks = (
            self.rows.group_by("rank")
            .agg(count=pl.col("leaked").sum(), share=pl.col("leaked").mean())
            .filter(pl.col("count") > 0)
            .sort(-pl.col("share"), "rank")
        )
        return [{"split": self.values[row["rank"]], **row} for row in leaks.to_dicts()]


def rank_splits(column: pl.Series) -> pl.Series:
    """Return the distinct values of `column` by decreasing size, but any named "train…" first."""
    counts = column.drop_nulls().alias("split").value_counts()
    if not 2 <= counts.height <= _MAX_SPLIT_COUNT:
        raise ValueError(
            f"the split {quote_value(column.name)} has "
            f"{format_count(counts.height, 'distinct value')}, and must have from 2 to "
            f"{_MAX_SPLIT_COUNT}, such as 'train' and 'test'"
        )
    is_training = [str(value).lower().startswith("train") for value in counts["split"]]
    counts = counts.with_columns(is_training=pl.Series(is_training))
    return counts.sort("is_training", "count", "split", descending=[True, True, False])["split"]


def compare_splits(
    audit_input: AuditInput, features: pl.DataFrame, column: pl.Series
) -> SplitComparison:
    """Compare the splits in `column`, on the rows that `audit_input` scores.

    A row is leaked if it duplicates a row of a split of lower rank. `features` are those of
    `audit_input` before scaling.
    """
    values = rank_splits(column)
    ranks = pl.Series(range(len(values)), dtype=pl.UInt32)
    groups = audit_input.run_expression(_build_group_expr, exact=audit_input.exact)["group"]
    rows = pl.DataFrame(
        {"split": column, "group": groups, "is_scored": audit_input.is_scored}
    ).select(
        "is_scored",
        row=pl.int_range(pl.len(), dtype=pl.UInt32),
        rank=pl.col("split").replace_strict(values, ranks, default=None),
        group="group",
    )
    sources = (
        rows.drop_nulls(["group", "rank"])
        .sort("rank", "row")
        .unique("group", keep="first")
        .select("group", source_rank="rank", source_row="row")
    )
    is_leaked = (pl.col("rank") > pl.col("source_rank")).fill_null(False)
    rows = rows.join(sources, on="group", how="left", maintain_order="left").with_columns(
        leaked=pl.when("is_scored", pl.col("rank").is_not_null()).then(is_leaked)
    )
    # Copies are not independent evidence of drift, so each group contributes one row.
    is_distinct = pl.col("group").is_null() | (pl.col("row") == pl.col("source_row"))
    distinct_ranks = rows.select(pl.when(is_distinct).then("rank")).to_series()
    drifts = measure_drift(audit_input, features, distinct_ranks)
    return SplitComparison(
        column=column,
        values=values,
        rows=rows.select("row", "rank", "leaked", "source_row"),
        drifts=[(values[rank], drift) for rank, drift in drifts],
    )


def _build_group_expr(
    features: Columns, label: Column, *, exact: bool, metric: Metric, noise: Noise
) -> pl.Expr:
    """Build a Struct whose field `group` is equal for duplicates, and null for any other row."""
    task_name = "audit.duplicate_groups"
    options = validate_options(task_name, metric=metric, exact=exact)
    return pl.struct(group=build_vector_expr(task_name, features, label, noise, options))
