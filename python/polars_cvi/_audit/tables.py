"""The audit's plugin call, and the tables that are derived from its result."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from polars_cvi._audit.audit_input import AuditInput
from polars_cvi._audit.significance import DEFAULT_SHUFFLE_COUNT
from polars_cvi._audit.splits import SplitComparison
from polars_cvi._audit_data import NoiseRate
from polars_cvi._bridge.plugin import build_scalar_expr, build_vector_expr
from polars_cvi._bridge.request import build_index_specs
from polars_cvi._bridge.validation import validate_options
from polars_cvi._types import Column, Columns, Indices, Metric, Noise

#: The minimum size of a class whose shape the findings assess. In a smaller class, a row's nearest
#: neighbors necessarily include other classes.
MIN_CLASS_SIZE = 20

PUBLIC_ROW_COLUMNS = [
    *("row", "label", "disco", "core_distance", "agreement", "rival", "rival_share", "margin"),
    *("p_wrong", "suggested", "suspect"),
]
_TIE_BREAK_COLUMNS = ("agreement", "margin", "disco")


@dataclass(frozen=True)
class AuditTables:
    """The results from which the findings, the verdict and the `Audit` are built."""

    audit_input: AuditInput
    rows: pl.DataFrame
    """`PUBLIC_ROW_COLUMNS` and the plugin's other per-row fields, by decreasing `p_wrong`."""
    classes: pl.DataFrame
    pairs: pl.DataFrame
    baseline: pl.DataFrame
    """One row per computed index. It always includes n3, which tests the labels against chance."""
    noise_rate: NoiseRate | None
    feature_count: int
    recall: float | None
    """The measured recall of the neighbor search, or None if the search was exact."""
    is_duplicate: pl.Series
    """Whether each row duplicates another, in the input's row order."""
    insignificant_n3: dict[str, Any] | None = None
    """The `baseline` row of n3, if n3 does not exceed chance."""
    splits: SplitComparison | None = None

    @cached_property
    def large_classes(self) -> pl.DataFrame:
        """The rows of `classes` whose size is at least `MIN_CLASS_SIZE`."""
        return self.classes.filter(pl.col("size") >= MIN_CLASS_SIZE)

    @cached_property
    def non_noise_rows(self) -> pl.DataFrame:
        return self.rows.filter(~pl.col("is_noise"))

    @cached_property
    def noise_rows(self) -> pl.DataFrame:
        return self.rows.filter("is_noise")

    @cached_property
    def suspect_rows(self) -> pl.DataFrame:
        return self.rows.filter("suspect")

    @cached_property
    def identified_errors(self) -> pl.DataFrame:
        """The suspect rows whose label is probably wrong even if the classes overlap."""
        return self.suspect_rows.filter(pl.col("p_wrong_low") > 0.5)

    def is_large_class(self, column_name: str) -> pl.Expr:
        """Return an expression for whether the label in `column_name` is in `large_classes`."""
        return pl.col(column_name).is_in(self.large_classes["label"].implode())


def compute_tables(
    audit_input: AuditInput,
    index_options: dict[str, dict[str, Any]],
    *,
    are_indices_explicit: bool,
    may_approximate: bool,
) -> AuditTables:
    """Run the audit's plugin call, and derive the tables from its result.

    If `are_indices_explicit`, every index in `index_options` is computed. Otherwise the plugin
    skips those that would add much to its time.
    """
    index_options = index_options | audit_input.resolve_index("n3", index_options)
    result = audit_input.run_expression(
        _build_audit_expr,
        min_pts=audit_input.min_pts,
        indices=index_options,
        pair_index=audit_input.resolve_index("dcsi", index_options),
        exact=audit_input.exact,
        are_indices_explicit=are_indices_explicit,
        may_approximate=may_approximate,
    )
    row_fields, pairs, neighbor_fractions, baseline = (
        result[name].explode(empty_as_null=False).struct.unnest()
        for name in ("rows", "pairs", "shares", "baseline")
    )
    pairs = pairs.hstack(neighbor_fractions)
    rows = _build_row_table(row_fields, audit_input.labels)
    low, high = result.select("noise_low", "noise_high").row(0)
    return AuditTables(
        audit_input=audit_input,
        rows=rows,
        classes=_build_class_table(rows.filter(~pl.col("is_noise")), pairs),
        pairs=pairs.sort("dcsi", "label_a", "label_b", nulls_last=True),
        baseline=baseline,
        noise_rate=None if low is None else NoiseRate(low, high),
        feature_count=result["width"].item(),
        recall=result["recall"].item(),
        is_duplicate=row_fields["duplicate_of"].is_not_null(),
    )


def complete_baseline(
    audit_input: AuditInput, index_options: dict[str, dict[str, Any]], baseline: pl.DataFrame
) -> pl.DataFrame:
    """Add to the audit's `baseline` the indices and shuffles that take under about a second."""

    def build_expr(features: Columns, label: Column, *, metric: Metric, noise: Noise) -> pl.Expr:
        options = {"measures": build_index_specs(pending_options, metric=metric, noise=noise)}
        return build_vector_expr("audit.affordable_baselines", features, label, noise, options)

    complete_names = set(baseline.filter(shuffles=DEFAULT_SHUFFLE_COUNT)["index"])
    pending_options = {
        name: options for name, options in index_options.items() if name not in complete_names
    }
    if not pending_options:
        return baseline
    rows = pl.concat([baseline, audit_input.run_expression(build_expr)])
    return (
        rows.sort("shuffles", descending=True, maintain_order=True)
        .unique("index", keep="first")
        .sort(pl.col("index").cast(pl.Enum(list(index_options))))
    )


def has_all_pairs(pairs: pl.DataFrame, classes: pl.DataFrame) -> bool:
    """Return whether `pairs` has exactly one row for each pair of `classes`."""
    return pairs.height == math.comb(classes.height, 2)


def _build_audit_expr(
    features: Columns,
    label: Column,
    *,
    min_pts: int,
    indices: Indices,
    pair_index: Indices,
    exact: bool,
    are_indices_explicit: bool,
    may_approximate: bool,
    metric: Metric,
    noise: Noise,
) -> pl.Expr:
    options = {
        "diagnose": validate_options("audit.diagnose", min_pts=min_pts, metric=metric, exact=exact),
        "measures": build_index_specs(indices, metric=metric, noise=noise),
        "pairs": build_index_specs(pair_index, metric=metric, noise=noise)[0],
        "budget": "unlimited" if are_indices_explicit else "summary",
        "may_approximate": may_approximate,
    }
    return build_scalar_expr("audit.audit", features, label, noise, options)


def _build_row_table(row_fields: pl.DataFrame, labels: pl.Series) -> pl.DataFrame:
    """Add `row` and `label` to the plugin's fields, and sort by decreasing `p_wrong`."""
    # If only one row is not noise, it has no neighbors, and its agreement is defined as 1.
    agreement = pl.when(~pl.col("is_noise")).then(pl.col("agreement").fill_null(1.0))
    # Noise rows have only `disco`, so they follow the others, and excluded rows come last. Filling
    # the nulls is eight times as fast as `nulls_last` when there are several keys.
    sort_keys = (
        key.fill_null(math.inf) for key in [-pl.col("p_wrong"), *map(pl.col, _TIE_BREAK_COLUMNS)]
    )
    rows = row_fields.with_columns(label=labels, agreement=agreement).with_row_index("row")
    return rows.sort(*sort_keys, "row")


def _sum_reproducibly(column_name: str) -> pl.Expr:
    """Sum a column of values from -1 to 1, with a result that is independent of their order.

    Polars splits a float sum among its threads in varying ways. Integer sums are exact.
    """
    scale = 2.0**62
    fixed_point = (pl.col(column_name) * scale).cast(pl.Int64).cast(pl.Int128)
    return fixed_point.sum().cast(pl.Float64) / scale


def _build_class_table(rows: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Aggregate the non-noise `rows` by class, and add each class's nearest other class."""
    means = (
        (_sum_reproducibly(name) / pl.col(name).count()).fill_nan(None)
        for name in ("disco", "agreement", "margin")
    )
    classes = rows.group_by("label").agg(
        pl.len().alias("size"), *means, suspects=pl.col("suspect").sum()
    )
    if has_all_pairs(pairs, classes):
        neighbor_fractions = pl.concat(
            pairs.select(label=f"label_{own}", rival=f"label_{other}", rival_share=f"share_{own}")
            for own, other in [("a", "b"), ("b", "a")]
        )
    else:
        # There are too many classes to count every pair, so each row contributes only the other
        # class that is most frequent among its own neighbors.
        neighbor_fractions = (
            rows.with_columns(pl.col("rival_share") / pl.len().over("label"))
            .group_by("label", "rival")
            .agg(_sum_reproducibly("rival_share"))
        )
    # The sort keys are rounded so that a rounding error cannot break a tie.
    nearest_other_classes = (
        neighbor_fractions.filter(pl.col("rival_share") > 0)
        .sort(-pl.col("rival_share").round(12), "rival")
        .unique("label", keep="first")
    )
    return (
        classes.join(nearest_other_classes, on="label", how="left")
        .with_columns(pl.col("rival_share").fill_null(0.0))
        .sort(pl.col("agreement").round(12), "disco", "label")
    )
