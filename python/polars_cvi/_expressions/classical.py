"""The classical indices, CVNN and DSI. All of them drop noise rows."""

import polars as pl

from polars_cvi._bridge.plugin import build_index_expr
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_scalar
from polars_cvi._types import Average, Column, Columns, Metric, Noise, OnUndefined


@register_scalar
@expand_docstring
def dunn(
    features: Columns,
    label: Column,
    *,
    metric: Metric = "euclidean",
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Dunn index: the smallest distance between classes over the largest within one.

    The index depends on two extreme distances, so a single outlier can determine it.

    Parameters
    ----------
    {features, label, metric, standardize, normalize.unbounded, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, ∞]. Higher is better.

    References
    ----------
    Dunn (1973).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.dunn("x", "label")).item(), 4)
    0.8333
    """
    return build_index_expr(
        "dunn",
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
def calinski_harabasz(
    features: Columns,
    label: Column,
    *,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Calinski-Harabasz index: variance between classes over variance within them.

    The index is (B / (K - 1)) / (W / (n - K)) for n rows in K classes. B is the sum over rows of
    the squared distance from the class centroid to the overall centroid, and W is the sum of the
    squared distances from each row to its class centroid. The metric is always Euclidean.

    Parameters
    ----------
    {features, label, standardize}
    normalize : bool, default False
        If True, return B / (B + W), which is in [0, 1].
    {noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, ∞]. Higher is better.

    References
    ----------
    Caliński and Harabasz (1974).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.calinski_harabasz("x", "label")).item(), 4)
    22.4
    """
    return build_index_expr(
        "calinski_harabasz",
        features,
        label,
        noise,
        on_undefined,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def davies_bouldin(
    features: Columns,
    label: Column,
    *,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Davies-Bouldin index: how much each class overlaps the one most like it.

    The index is the mean over classes i of the maximum over j of (δᵢ + δⱼ) / ‖cᵢ - cⱼ‖, where c is
    a class's centroid and δ is the mean distance of its rows from c. The metric is always
    Euclidean.

    Parameters
    ----------
    {features, label, standardize}
    normalize : bool, default False
        If True, map the value v to 1 / (1 + v), which is in [0, 1] and for which higher is better.
    {noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, ∞]. **Lower** is better.

    References
    ----------
    Davies and Bouldin (1979).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.davies_bouldin("x", "label")).item(), 4)
    0.3571
    """
    return build_index_expr(
        "davies_bouldin",
        features,
        label,
        noise,
        on_undefined,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def silhouette(
    features: Columns,
    label: Column,
    *,
    average: Average = "micro",
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Silhouette: how much nearer rows are to their own class than to the next.

    A row scores (b - a) / max(a, b), where a is its mean distance to the rest of its class and b
    is its mean distance to the nearest other class. The index favors spherical classes. With
    `exact=False`, the Euclidean silhouette is estimated from a sample of the rows.

    Parameters
    ----------
    {features, label}
    average : {"micro", "macro"}, default 'micro'
        "micro" is the mean over rows, as in scikit-learn. "macro" is the mean of the class means.
    {metric, exact, standardize, normalize.signed, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [-1, 1]. Higher is better.

    References
    ----------
    Rousseeuw (1987).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.silhouette("x", "label")).item(), 4)
    0.6651
    """
    return build_index_expr(
        "silhouette",
        features,
        label,
        noise,
        on_undefined,
        average=average,
        metric=metric,
        exact=exact,
        normalize=normalize,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def cvnn(
    features: Columns,
    label: Column,
    *,
    k: int = 10,
    metric: Metric = "euclidean",
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """CVNN: are classes compact, and are a row's nearest neighbors of its own class?

    The index is 1 / (1 + Comp + Sep). Comp is the mean distance within a class, averaged over
    classes and divided by the mean of all distances. Sep is the largest class mean of the fraction
    of a row's `k` nearest neighbors that are in another class.

    Parameters
    ----------
    {features, label}
    k : int, default 10
        The number of nearest neighbors.
    {metric, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Liu et al. (2013), in the bounded form CVNN* of the paper that `dcsi` cites.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.cvnn("x", "label", k=2)).item(), 4)
    0.622
    """
    return build_index_expr(
        "cvnn", features, label, noise, on_undefined, k=k, metric=metric, standardize=standardize
    )


@register_scalar
@expand_docstring
def dsi(
    features: Columns,
    label: Column,
    *,
    metric: Metric = "euclidean",
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Distance-based separability index: do distances within and between classes differ?

    The index is the mean over classes of the Kolmogorov-Smirnov statistic between the distances
    within the class and the distances from the class to all other rows.

    Parameters
    ----------
    {features, label, metric, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Guan and Loew (2020).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.dsi("x", "label")).item(), 4)
    0.9444
    """
    return build_index_expr(
        "dsi", features, label, noise, on_undefined, metric=metric, standardize=standardize
    )
