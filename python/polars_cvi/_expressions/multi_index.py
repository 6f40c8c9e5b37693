"""Several indices in one call: per frame, per pair of classes or per labeling."""

import polars as pl

from polars_cvi._bridge.plugin import build_scalar_expr, build_vector_expr
from polars_cvi._bridge.request import build_index_specs
from polars_cvi._bridge.validation import validate_fraction
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_scalar, register_vector
from polars_cvi._types import Column, Columns, Indices, Metric, Noise, OnUndefined


@register_scalar
@expand_docstring
def scores(
    features: Columns,
    label: Column,
    indices: Indices | None = None,
    *,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Compute several indices in one call, which runs their shared computations once.

    Split the result with the frame's `unnest("scores")`. Calling `.struct.unnest()` on the
    expression can evaluate it once per field.

    Parameters
    ----------
    {features, label, indices, metric.per_index, exact, standardize, normalize.per_index}
    {noise, on_undefined}

    Returns
    -------
    polars.Expr
        A Struct scalar with one Float64 field per index.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 3, 8, 10, 14], "label": list("aaabbb")})
    >>> df.select(cvi.scores("x", "label", ["n3", "lsc"])).unnest("scores").to_dicts()
    [{'n3': 1.0, 'lsc': 0.4722222222222222}]
    """
    specs = build_index_specs(
        indices,
        metric=metric,
        exact=exact,
        normalize=normalize,
        noise=noise,
        on_undefined=on_undefined,
    )
    return build_scalar_expr("scores", features, label, noise, specs, standardize=standardize)


@register_vector
@expand_docstring
def by_pair(
    features: Columns,
    label: Column,
    indices: Indices | None = "dcsi",
    *,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Compute indices for each pair of classes, using only the rows of those two classes.

    Parameters
    ----------
    {features, label, indices, metric.per_index, exact, standardize, normalize.per_index}
    {noise, on_undefined}

    Returns
    -------
    polars.Expr
        A table with one Struct per pair, sorted by label. The fields are `label_a`, `label_b` and
        one per index. Noise is in no pair.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 2, 3, 10, 11], "label": list("aabbcc")})
    >>> table = df.select(cvi.by_pair("x", "label", "dunn")).unnest("by_pair")
    >>> table.select("label_a", "label_b", "dunn").rows()
    [('a', 'b', 1.0), ('a', 'c', 9.0), ('b', 'c', 7.0)]
    """
    specs = build_index_specs(
        indices,
        metric=metric,
        exact=exact,
        normalize=normalize,
        noise=noise,
        on_undefined=on_undefined,
    )
    return build_vector_expr("by_pair", features, label, noise, specs, standardize=standardize)


@register_vector
@expand_docstring
def compare(
    features: Columns,
    labels: Columns,
    indices: Indices | None = "disco",
    *,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    max_share: float = 0.9,
    max_noise: float = 0.5,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> pl.Expr:
    """Compute indices for each of several labelings, such as DBSCAN's at several values of eps.

    Computations that do not depend on the labels run once. A degenerate labeling often has the best
    score, so choose among the others. A labeling is degenerate if it has fewer than two clusters,
    or exceeds `max_share` or `max_noise`.

    Parameters
    ----------
    {features}
    labels : str, Expr, Series, or list of these
        The label columns, one per labeling. None of them is used as a feature.
    {indices, metric.per_index, exact, standardize, normalize.per_index, max_share, max_noise}
    {noise, on_undefined}

    Returns
    -------
    polars.Expr
        A table with one Struct per labeling. The fields are `labels` (the column's name),
        `clusters`, `noise_share`, `largest_share` (the largest cluster's fraction of the rows that
        are not noise), `degenerate` and one per index.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 8, 9], "two": [0, 0, 1, 1], "one": [0, 0, 0, -1]})
    >>> table = df.select(cvi.compare("x", ["two", "one"])).unnest("compare")
    >>> table.select("labels", "clusters", "degenerate").rows()
    [('two', 2, False), ('one', 1, True)]
    """
    options = {
        "measures": build_index_specs(
            indices,
            metric=metric,
            exact=exact,
            normalize=normalize,
            noise=noise,
            on_undefined=on_undefined,
        ),
        "max_share": validate_fraction("max_share", max_share),
        "max_noise": validate_fraction("max_noise", max_noise),
    }
    return build_vector_expr("compare", features, labels, noise, options, standardize=standardize)
