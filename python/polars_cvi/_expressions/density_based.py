"""The density-based indices, which allow clusters of any shape."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_cvi._bridge.plugin import build_index_expr
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_scalar
from polars_cvi._types import (
    Aggregate,
    Column,
    Columns,
    DbcvVariant,
    Metric,
    Noise,
    OnUndefined,
)


@register_scalar
@expand_docstring
def dcsi(
    features: Columns,
    label: Column,
    *,
    min_pts: int | Mapping[Any, int] = 5,
    eps: float | Mapping[Any, float] | None = None,
    eps_quantile: float = 0.5,
    aggregate: Aggregate = "mean",
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Density cluster separability index: are the gaps between classes wider than those within?

    A pair of classes scores Sep / (Sep + Conn). Sep is the smallest distance between their core
    rows, and Conn is the longest edge in the minimum spanning tree of either class's core rows.
    Above 0.5, the gap between the classes is wider than any gap within them. Noise is dropped.

    A wrong label affects the index only if its row is a core row, but can then determine the value
    of a pair: a point that is a core row of both classes makes that value 0.

    Parameters
    ----------
    {features, label, min_pts.dcsi, eps.dcsi, eps_quantile}
    aggregate : str, default 'mean'
        How to combine the pairs of classes. "mean", "median" and "min" aggregate the pairs'
        values. "pooled_mean", "pooled_median" and "pooled_worst" aggregate Sep and Conn
        separately, and then compute one ratio.
    {metric, exact, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Gauss, Scheipl and Herrmann, "DCSI - An improved measure of cluster separability based on
    separation and connectedness".

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.dcsi("x", "label", min_pts=1)).item(), 4)
    0.5556
    """
    return build_index_expr(
        "dcsi",
        features,
        label,
        noise,
        on_undefined,
        min_pts=min_pts,
        eps=eps,
        eps_quantile=eps_quantile,
        aggregate=aggregate,
        metric=metric,
        exact=exact,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def disco(
    features: Columns,
    label: Column,
    *,
    min_pts: int = 5,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """DISCO: are the classes dense regions with sparse gaps between them, and is the noise sparse?

    The index is the mean of `disco_samples` over all rows. A row of a cluster scores
    (b - a) / max(a, b), where a is its mean density-connectivity distance to its own cluster and b
    is that to the nearest other cluster. A noise row scores high if it is sparser than every
    cluster and not density-connected to any.

    One large cluster with a few outliers also scores high. To choose among labelings, use
    `compare`, which marks such labelings as degenerate.

    Parameters
    ----------
    {features, label, min_pts.disco, metric, exact, standardize, normalize.signed}
    {noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [-1, 1]. Higher is better.

    References
    ----------
    "Internal Evaluation of Density-Based Clusterings with Noise", ICLR 2026.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.disco("x", "label", min_pts=2)).item(), 4)
    0.5
    """
    return build_index_expr(
        "disco",
        features,
        label,
        noise,
        on_undefined,
        min_pts=min_pts,
        metric=metric,
        exact=exact,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def dbcv(
    features: Columns,
    label: Column,
    *,
    variant: DbcvVariant = "canonical",
    metric: Metric | None = None,
    core_only: bool = False,
    min_pts: int = 5,
    dimensions: int | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = 0.0,
) -> pl.Expr:
    """Density-based clustering validation: density within clusters against density between them.

    The index is the sum over clusters of
    size / n * (separation - sparseness) / max(separation, sparseness), where n includes noise.
    Sparseness is the longest internal edge of the cluster's minimum spanning tree under the mutual
    reachability distance, and separation is the smallest such distance to another cluster.

    With fewer than two clusters the index is undefined. Unlike the other indices, this function
    then returns 0.0 by default.

    Parameters
    ----------
    {features, label, variant.dbcv, metric.dbcv, core_only, min_pts.dbcv, dimensions}
    {exact.dbcv, standardize, normalize.signed, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [-1, 1]. Higher is better.

    References
    ----------
    Moulavi, Jaskowiak, Campello, Zimek and Sander (2014).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.dbcv("x", "label")).item(), 4)
    0.8291
    """
    return build_index_expr(
        "dbcv",
        features,
        label,
        noise,
        on_undefined,
        variant=variant,
        metric=metric,
        core_only=core_only,
        min_pts=min_pts,
        dimensions=dimensions,
        exact=exact,
        normalize=normalize,
        standardize=standardize,
    )
