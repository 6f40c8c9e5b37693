"""The terms of an index, as a table.

As with `value_counts`, a table is a Struct column in `select` and a List of Structs per group.
"""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.request import split_class_options
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import (
    Column,
    Columns,
    DbcvVariant,
    Metric,
    Noise,
)


@register_vector
@expand_docstring
def dcsi_pairs(
    features: Columns,
    label: Column,
    *,
    min_pts: int | Mapping[Any, int] = 5,
    eps: float | Mapping[Any, float] | None = None,
    eps_quantile: float = 0.5,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    noise: Noise = "auto",
) -> pl.Expr:
    """Compute DCSI and its terms for each pair of classes, as `dcsi` defines them.

    Parameters
    ----------
    {features, label, min_pts.dcsi, eps.dcsi, eps_quantile, metric, exact, standardize, noise}

    Returns
    -------
    polars.Expr
        A table with one Struct per pair, sorted by label. The fields are `label_a`, `label_b`,
        `dcsi`, `separation`, `connectedness_a`, `connectedness_b`, `row_a` and `row_b`. The last
        two are the row indices, in the frame or group, of the closest pair of core rows. A pair
        with a class that DCSI excludes has null values. Noise is in no pair.

    References
    ----------
    Gauss, Scheipl and Herrmann, "DCSI - An improved measure of cluster separability based on
    separation and connectedness".

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> table = df.select(cvi.dcsi_pairs("x", "label", min_pts=1)).unnest("dcsi_pairs")
    >>> table.select("label_a", "label_b", "separation", "row_a", "row_b").rows()
    [('a', 'b', 5.0, 2, 3)]
    """
    options = split_class_options(
        "dcsi", min_pts=min_pts, eps=eps, eps_quantile=eps_quantile, metric=metric, exact=exact
    )
    return build_vector_expr("dcsi_pairs", features, label, noise, options, standardize=standardize)


@register_vector
@expand_docstring
def dbcv_clusters(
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
) -> pl.Expr:
    """Compute the terms of DBCV for each cluster, as `dbcv` defines them.

    Parameters
    ----------
    {features, label, variant.dbcv, metric.dbcv, core_only, min_pts.dbcv, dimensions}
    {exact.dbcv, standardize, normalize.signed, noise}

    Returns
    -------
    polars.Expr
        A table with one Struct per cluster, sorted by label. The fields are `label`, `size`,
        `validity`, `sparseness` and `separation`. A cluster that DBCV excludes has null values.
        Noise has no row.

    References
    ----------
    Moulavi, Jaskowiak, Campello, Zimek and Sander (2014).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> table = df.select(cvi.dbcv_clusters("x", "label")).unnest("dbcv_clusters")
    >>> table.select("label", "size", pl.col("validity").round(2)).rows()
    [('a', 3, 0.93), ('b', 3, 0.73)]
    """
    options = validate_options(
        "dbcv",
        variant=variant,
        metric=metric,
        core_only=core_only,
        min_pts=min_pts,
        dimensions=dimensions,
        exact=exact,
        normalize=normalize,
    )
    return build_vector_expr(
        "dbcv_clusters", features, label, noise, options, standardize=standardize
    )
