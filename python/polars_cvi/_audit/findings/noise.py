"""Findings about the rows that are labeled as noise, or should be."""

import polars as pl

from polars_cvi._audit.findings.detection import MAX_EXAMPLES, Detection, build_row_evidence
from polars_cvi._audit.tables import MIN_CLASS_SIZE, AuditTables
from polars_cvi._format import format_list, quote_value
from polars_cvi._types import Label

_COMMON_NOISE_NAMES = ("noise", "outlier", "outliers")


def detect_noise_label(tables: AuditTables) -> Detection | None:
    """Detect a class that is probably noise: one named so, or a sparse class 0, as R numbers it."""
    if not tables.noise_rows.is_empty():
        return None
    for label, disco in tables.classes.select("label", "disco").sort("label").iter_rows():
        if isinstance(label, str) and label.strip().casefold() in _COMMON_NOISE_NAMES:
            reason = "is named like noise"
        elif str(label) in ("0", "0.0") and disco < 0.2 and _is_sparse_class(tables, label):
            reason = "is scattered like noise"
        else:
            continue
        return (
            f"Class {quote_value(label)} {reason}, but was scored as a class. If it marks noise, "
            f"pass noise={quote_value(label)}.",
            {"labels": [label]},
        )
    return None


def _is_sparse_class(tables: AuditTables, label: Label) -> bool:
    """Return whether the class `label` is large, and has far larger core distances than others."""
    is_member, core_distance = pl.col("label").eq(label), pl.col("core_distance")
    class_distances = core_distance.filter(is_member)
    other_distances = core_distance.filter(~is_member)
    is_sparse = class_distances.median() > 2 * other_distances.quantile(0.75)
    is_large = class_distances.len() >= MIN_CLASS_SIZE
    return bool(tables.non_noise_rows.select(is_sparse & is_large).item())


def detect_noise_cluster(tables: AuditTables) -> Detection | None:
    """Detect a large connected component of noise rows that is as dense as some class."""
    noise_rows = tables.noise_rows
    max_core_distance = _compute_core_distance_quantiles(tables, 0.9)["threshold"].max()
    dense_rows = noise_rows.filter(
        pl.col("core_distance") <= pl.lit(max_core_distance, pl.Float64),
        pl.col("noise_share") >= 0.9,
    )
    component = dense_rows.filter(pl.col("piece") == pl.col("piece").mode().min())
    if component.height < max(MIN_CLASS_SIZE, noise_rows.height / 10):
        return None
    component = component.sort("core_distance", "row")
    return (
        f"{component.height:,} of the {noise_rows.height:,} noise rows lie together, as densely as "
        f"the rows of a class, around row {component['row'][0]}: they may be a missed cluster.",
        build_row_evidence(component),
    )


def detect_noise_inside(tables: AuditTables) -> Detection | None:
    """Detect noise rows in the denser half of the class that holds most of their neighbors."""
    noise_rows = tables.noise_rows
    # The column `host` is the class that holds most of a noise row's neighbors.
    interior_rows = (
        noise_rows.join(
            _compute_core_distance_quantiles(tables, 0.5), left_on="host", right_on="label"
        )
        .filter(pl.col("core_distance") <= pl.col("threshold"))
        .sort("core_distance", "row")
    )
    # Some uniformly distributed noise falls inside any cluster by chance.
    if interior_rows.height < max(5, noise_rows.height / 5):
        return None
    labels = interior_rows["host"].unique(maintain_order=True).to_list()
    return (
        f"{interior_rows.height:,} of the {noise_rows.height:,} noise rows lie inside the denser "
        f"half of a class ({format_list(labels)}), with most of their neighbours in it.",
        {**build_row_evidence(interior_rows), "labels": labels[:MAX_EXAMPLES]},
    )


def _compute_core_distance_quantiles(tables: AuditTables, quantile: float) -> pl.DataFrame:
    """Return each large class's `label`, with the `quantile` of its core distances as `threshold`.

    The result is empty if there are no noise rows to compare with it.
    """
    rows = tables.non_noise_rows.clear() if tables.noise_rows.is_empty() else tables.non_noise_rows
    threshold = pl.col("core_distance").quantile(quantile)
    return rows.filter(tables.is_large_class("label")).group_by("label").agg(threshold=threshold)
