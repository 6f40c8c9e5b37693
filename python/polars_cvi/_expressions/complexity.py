"""The complexity measures of classification, reported as separability. All drop noise rows."""

import polars as pl

from polars_cvi._bridge.plugin import build_index_expr
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_scalar
from polars_cvi._types import (
    DEFAULT_GOWER,
    Column,
    Columns,
    ComplexityVariant,
    Metric,
    Noise,
    OnUndefined,
)


@register_scalar
@expand_docstring
def n1(
    features: Columns,
    label: Column,
    *,
    metric: Metric = DEFAULT_GOWER,
    exact: bool = True,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """N1: the fraction of rows that the minimum spanning tree joins only to their own class.

    The value is a separability: 1 minus the published complexity measure. problexity's N1 is not
    1 minus this value, and neither is ECoL's if the data has duplicate rows.

    Parameters
    ----------
    {features, label, metric, exact, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Lorena et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.n1("x", "label")).item(), 4)
    0.6667
    """
    return build_index_expr(
        "n1",
        features,
        label,
        noise,
        on_undefined,
        metric=metric,
        exact=exact,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def n2(
    features: Columns,
    label: Column,
    *,
    variant: ComplexityVariant = "paper",
    metric: Metric = DEFAULT_GOWER,
    exact: bool = True,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """N2: how much nearer rows are to their own class than to any other.

    The index is Σe / (Σe + Σf), where f is a row's distance to the nearest other row of its class,
    and e is its distance to the nearest row of another class.

    The value is a separability: 1 minus the published complexity measure. If the data has
    duplicate rows, ECoL's result is not 1 minus this value.

    Parameters
    ----------
    {features, label}
    variant : {"paper", "ecol"}, default 'paper'
        "paper" is the ratio of sums above. "ecol" is the mean of e / (e + f) over rows.
    {metric, exact, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Lorena et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.n2("x", "label")).item(), 4)
    0.7818
    """
    return build_index_expr(
        "n2",
        features,
        label,
        noise,
        on_undefined,
        variant=variant,
        metric=metric,
        exact=exact,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def n3(
    features: Columns,
    label: Column,
    *,
    metric: Metric = DEFAULT_GOWER,
    exact: bool = True,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """N3: the fraction of rows whose nearest row is of their own class, ties split.

    This is the leave-one-out accuracy of a 1-nearest-neighbor classifier, which makes it the index
    that is most sensitive to scattered label errors.

    The value is a separability: 1 minus the published complexity measure. If the data has
    duplicate rows, ECoL's result is not 1 minus this value.

    Parameters
    ----------
    {features, label, metric, exact, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Lorena et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.n3("x", "label")).item(), 4)
    1.0
    """
    return build_index_expr(
        "n3",
        features,
        label,
        noise,
        on_undefined,
        metric=metric,
        exact=exact,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def lsc(
    features: Columns,
    label: Column,
    *,
    metric: Metric = DEFAULT_GOWER,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Local set cardinality: the mean fraction of rows nearer to a row than any other class is.

    The index counts the ordered pairs (x, y), including x = y, in which y is nearer to x than any
    row of another class, and divides by n². K well-separated classes of equal size score 1 / K.

    The value is a separability: 1 minus the published complexity measure. If the data has
    duplicate rows, ECoL's result is not 1 minus this value.

    Parameters
    ----------
    {features, label, metric, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Lorena et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.lsc("x", "label")).item(), 4)
    0.4722
    """
    return build_index_expr(
        "lsc", features, label, noise, on_undefined, metric=metric, standardize=standardize
    )


@register_scalar
@expand_docstring
def density(
    features: Columns,
    label: Column,
    *,
    eps: float = 0.15,
    variant: ComplexityVariant = "paper",
    metric: Metric = DEFAULT_GOWER,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Density: the fraction of all pairs of rows that are of one class and nearer than `eps`.

    This is the edge density of the ε-neighborhood graph, after the edges between classes are
    removed.

    The value is a separability: 1 minus the published complexity measure. problexity's Density is
    not 1 minus this value, and neither is ECoL's if the data has duplicate rows.

    Parameters
    ----------
    {features, label, eps.graph}
    variant : {"paper", "ecol"}, default 'paper'
        "paper" uses the ε-neighborhood graph, and "ecol" uses ECoL's nearest-neighbor graph.
    {metric, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Lorena et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.density("x", "label")).item(), 4)
    0.2
    """
    return build_index_expr(
        "density",
        features,
        label,
        noise,
        on_undefined,
        eps=eps,
        variant=variant,
        metric=metric,
        standardize=standardize,
    )


@register_scalar
@expand_docstring
def cls_coef(
    features: Columns,
    label: Column,
    *,
    eps: float = 0.15,
    variant: ComplexityVariant = "paper",
    metric: Metric = DEFAULT_GOWER,
    standardize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Clustering coefficient: are the rows near a row, and of its class, near each other too?

    The index is the mean local clustering coefficient of the graph that `density` builds: for each
    row, the fraction of the pairs of its neighbors that are adjacent.

    The value is a separability: 1 minus the published complexity measure. problexity's ClsCoef is
    not 1 minus this value, and neither is ECoL's if the data has duplicate rows.

    Parameters
    ----------
    {features, label, eps.graph}
    variant : {"paper", "ecol"}, default 'paper'
        "paper" is the mean above. "ecol" is the global transitivity of ECoL's graph.
    {metric, standardize, noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Float64 scalar in [0, 1]. Higher is better.

    References
    ----------
    Lorena et al. (2019).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> round(df.select(cvi.cls_coef("x", "label", eps=0.3)).item(), 4)
    0.5
    """
    return build_index_expr(
        "cls_coef",
        features,
        label,
        noise,
        on_undefined,
        eps=eps,
        variant=variant,
        metric=metric,
        standardize=standardize,
    )
