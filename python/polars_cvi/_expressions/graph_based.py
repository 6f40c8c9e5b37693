"""The indices based on path distances or representative points: LCCV, MMJ-SC, CVDD and CDbw."""

import polars as pl

from polars_cvi._bridge.plugin import build_index_expr
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_scalar
from polars_cvi._types import Column, Columns, Metric, Noise, OnUndefined


@register_scalar
@expand_docstring
def lccv(
    features: Columns,
    label: Column,
    *,
    metric: Metric = "euclidean",
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """LCCV: a silhouette of the local density peaks, along the graph of natural neighbors.

    Each peak's silhouette uses shortest-path distances to the other peaks, and is weighted by the
    fraction of all rows that the peak represents, so noise moves the index toward 0. The index is
    undefined unless two clusters have a peak. Its running time is quadratic in the row count.

    Parameters
    ----------
    {features, label, metric, standardize, normalize.signed, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [-1, 1]. Higher is better.

    References
    ----------
    Cheng et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> from sklearn.datasets import make_moons
    >>> X, label = make_moons(400, noise=0.05, random_state=0)
    >>> df = pl.DataFrame({"point": X, "label": label})
    >>> round(df.select(cvi.lccv("point", "label")).item(), 2)
    0.61
    """
    return build_index_expr(
        "lccv",
        features,
        label,
        noise,
        on_undefined,
        metric=metric,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def mmj_sc(
    features: Columns,
    label: Column,
    *,
    metric: Metric = "euclidean",
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """MMJ-SC: the mean silhouette under the minimax path distance.

    The minimax distance between two rows is the longest edge on their path in a minimum spanning
    tree. The index equals `disco` with `min_pts=1` after the noise is dropped.

    Parameters
    ----------
    {features, label, metric, standardize, normalize.signed, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [-1, 1]. Higher is better.

    References
    ----------
    Liu (2023).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.mmj_sc("x", "label")).item(), 4)
    0.5
    """
    return build_index_expr(
        "mmj_sc",
        features,
        label,
        noise,
        on_undefined,
        metric=metric,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def cvdd(
    features: Columns,
    label: Column,
    *,
    k: int = 7,
    metric: Metric = "euclidean",
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """CVDD: the separation between classes, over the dispersion of the path distances within them.

    The numerator is the sum over classes of the smallest density-weighted minimax distance to
    another class. The denominator is the sum over classes of mean * standard deviation / size of
    the minimax distances within the class. Noise is dropped. The value depends on the unit of the
    features.

    Parameters
    ----------
    {features, label}
    k : int, default 7
        The number of nearest neighbors from which a row's density is estimated.
    {metric, standardize, normalize.unbounded, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, ∞]. Higher is better.

    References
    ----------
    Hu and Zhong (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.cvdd("x", "label")).item(), 4)
    3.3945
    """
    return build_index_expr(
        "cvdd",
        features,
        label,
        noise,
        on_undefined,
        k=k,
        metric=metric,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def cdbw(
    features: Columns,
    label: Column,
    *,
    representatives: int = 10,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """CDbw: wide, sparse gaps between classes, and an even density within them. Euclidean only.

    Each class is represented by some of its outermost rows. Noise is dropped. The value depends on
    the unit of the features.

    Parameters
    ----------
    {features, label}
    representatives : int, default 10
        The maximum number of representative rows per class.
    {standardize, normalize.unbounded, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, ∞]. Higher is better.

    References
    ----------
    Halkidi and Vazirgiannis (2008).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.cdbw("x", "label")).item(), 4)
    0.3861
    """
    return build_index_expr(
        "cdbw",
        features,
        label,
        noise,
        on_undefined,
        representatives=representatives,
        normalize=normalize,
        standardize=standardize,
    )
