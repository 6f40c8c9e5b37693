"""Results per row, in the order of the input. An excluded row gets null."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.request import split_class_options
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import Column, Columns, Metric, Noise


@register_vector
@expand_docstring
def neighbors(
    features: Columns,
    *,
    k: int = 10,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
) -> pl.Expr:
    """Find the `k` nearest neighbors of each row.

    A row is not its own neighbor. Ties in distance are broken by the feature values, and then by
    the row index.

    Parameters
    ----------
    {features}
    k : int, default 10
        The number of neighbors. If there are fewer other rows, all of them are returned.
    {metric, exact, standardize}

    Returns
    -------
    polars.Expr
        A Struct of two Lists per row, nearest neighbor first: `rows` has the neighbors' row
        indices in the frame or group, and `distances` has their distances.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> pl.DataFrame({"x": [0, 1, 3, 8]}).select(cvi.neighbors("x", k=2)).item(3, 0)
    {'rows': [2, 1], 'distances': [5.0, 7.0]}
    """
    options = validate_options("neighbors", k=k, metric=metric, exact=exact)
    return build_vector_expr("neighbors", features, None, None, options, standardize=standardize)


@register_vector
@expand_docstring
def disco_samples(
    features: Columns,
    label: Column,
    *,
    min_pts: int = 5,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
) -> pl.Expr:
    """Compute the DISCO score of each row, including noise rows.

    The mean of these scores is `disco`.

    Parameters
    ----------
    {features, label, min_pts.disco, metric, exact, standardize, normalize.signed, noise}

    Returns
    -------
    polars.Expr
        A Float64 in [-1, 1] per row. Higher is better.

    References
    ----------
    "Internal Evaluation of Density-Based Clusterings with Noise", ICLR 2026.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> df.select(cvi.disco_samples("x", "label", min_pts=2).round(2)).to_series().to_list()
    [0.7, 0.7, 0.6, 0.4, 0.4, 0.2]
    """
    options = validate_options(
        "disco", min_pts=min_pts, metric=metric, exact=exact, normalize=normalize
    )
    return build_vector_expr(
        "disco_samples", features, label, noise, options, standardize=standardize
    )


@register_vector
@expand_docstring
def silhouette_samples(
    features: Columns,
    label: Column,
    *,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
) -> pl.Expr:
    """Compute the silhouette of each row, as `silhouette` defines it.

    Parameters
    ----------
    {features, label, metric}
    exact : bool, default True
        Has no effect: every row is scored exactly.
    {standardize, normalize.signed, noise}

    Returns
    -------
    polars.Expr
        A Float64 in [-1, 1] per row. Higher is better. It is 0 for the only row of a class, and
        null for noise and if there are fewer than two classes.

    References
    ----------
    Rousseeuw (1987).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> df.select(cvi.silhouette_samples("x", "label").round(2)).to_series().to_list()
    [0.81, 0.84, 0.67, 0.4, 0.65, 0.61]
    """
    options = validate_options("silhouette", metric=metric, exact=exact, normalize=normalize)
    return build_vector_expr(
        "silhouette_samples", features, label, noise, options, standardize=standardize
    )


@register_vector
@expand_docstring
def dcsi_core(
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
    """Mark the rows that are core rows of their class, as `dcsi` defines them.

    Parameters
    ----------
    {features, label, min_pts.dcsi, eps.dcsi, eps_quantile, metric, exact, standardize, noise}

    Returns
    -------
    polars.Expr
        A Boolean per row. It is null for noise and for the only row of a class.

    References
    ----------
    Gauss, Scheipl and Herrmann, "DCSI - An improved measure of cluster separability based on
    separation and connectedness".

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> df.filter(cvi.dcsi_core("x", "label", min_pts=1, eps=2))["x"].to_list()
    [0, 1, 3, 8, 10]
    """
    options = split_class_options(
        "dcsi", min_pts=min_pts, eps=eps, eps_quantile=eps_quantile, metric=metric, exact=exact
    )
    return build_vector_expr("dcsi_core", features, label, noise, options, standardize=standardize)
