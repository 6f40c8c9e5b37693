"""Subsampling: the stability of clusters, and confidence intervals for the indices."""

from collections.abc import Mapping
from typing import Literal

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.request import build_index_specs
from polars_cvi._bridge.roles import FeatureSpaces
from polars_cvi._bridge.validation import (
    resolve_auto_standardize,
    validate_cluster_options,
    validate_options,
)
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import Column, Columns, Indices, Metric, Noise


@register_vector
@expand_docstring
def measure_stability(
    features: Columns,
    *,
    resamples: int = 20,
    seed: int = 0,
    eps: float | None = None,
    min_pts: int = 5,
    n_clusters: int | None = None,
    min_clusters: int | None = None,
    max_clusters: int | None = None,
    min_cluster_size: int | None = None,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool | Literal["auto"] = "auto",
) -> pl.Expr:
    """Measure how well each cluster of `cluster` reappears when a fifth of the rows is left out.

    The options from `eps` on are those of `cluster`, and apply to every refit. Stability does not
    prove structure: rows without any form one cluster, which is stable.

    Parameters
    ----------
    {features}
    resamples : int, default 20
        The number of refits, each on a random 80% of the rows. There must be at least 10 rows.
    seed : int, default 0
        The seed of the subsamples, which do not depend on the row order.
    eps : float or None, default None
        The radius of DBSCAN, as in `cluster`.
    min_pts : int, default 5
        The number of rows that define a density, as in `cluster`.
    n_clusters : int or None, default None
        The number of clusters.
    min_clusters : int or None, default None
        A lower bound on the number of clusters.
    max_clusters : int or None, default None
        An upper bound on the number of clusters.
    min_cluster_size : int or None, default None
        The minimum number of rows in a cluster.
    {metric, exact}
    standardize : bool or 'auto', default 'auto'
        Whether to z-score the scalar numeric columns, as in `cluster`. They are scaled once, on all
        rows.

    Returns
    -------
    polars.Expr
        A table with one Struct per cluster, and none for noise, with these fields:

        - `cluster`, `size`: the label that `cluster` gives it, and its number of rows.
        - `jaccard`: the mean over the refits of the largest Jaccard similarity between its sampled
          rows and a cluster of the refit. It is in [0, 1], and higher is more stable.

    References
    ----------
    Hennig (2007).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(30), *range(100, 120)]})
    >>> df.select(cvi.measure_stability("x", eps=10)).unnest("measure_stability").rows()
    [(0, 30, 1.0), (1, 20, 1.0)]
    """
    task_name = "inspection.measure_stability"
    cluster_options = validate_cluster_options(
        eps=eps,
        min_pts=min_pts,
        n_clusters=n_clusters,
        min_clusters=min_clusters,
        max_clusters=max_clusters,
        min_cluster_size=min_cluster_size,
        metric=metric,
        exact=exact,
    )
    options = validate_options(task_name, resamples=resamples, seed=seed)
    options["cluster"] = cluster_options
    scaling = resolve_auto_standardize(standardize, cluster_options)
    return build_vector_expr(task_name, features, None, None, options, standardize=scaling)


@register_vector
@expand_docstring
def compare_features(
    spaces: Mapping[str, Columns],
    label: Column,
    indices: Indices | None = "disco",
    *,
    confidence: float = 0.95,
    resamples: int = 40,
    seed: int = 0,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
) -> pl.Expr:
    """Score the labels in several feature spaces, with confidence intervals for the differences.

    The intervals come from random halves of the rows, and assume that the rows are independent.
    Every space is scored on the same rows and the same halves, so a difference is usually known
    more precisely than either value.

    Parameters
    ----------
    spaces : dict
        The features of each space by name, in any form that `features` takes in `disco`. The first
        space is the baseline of the differences. A row that one space excludes is excluded from
        all. No space may name the label column.
    {label, indices}
    confidence : float, default 0.95
        The confidence level of the intervals.
    resamples : int, default 40
        The number of half-samples. There must be at least 10 rows.
    seed : int, default 0
        The seed of the half-samples, which do not depend on the row order.
    {metric.per_index, exact, standardize, normalize.per_index, noise}

    Returns
    -------
    polars.Expr
        A table with one Struct per space and index, with these fields:

        - `features`, `index`: the names of the space and of the index.
        - `value`: the score on all rows.
        - `low`, `high`: the confidence interval for the mean score of samples of this size.
        - `difference`: `value` minus that of the first space.
        - `difference_low`, `difference_high`: its confidence interval.

        Only "dcsi", "disco", "calinski_harabasz", "davies_bouldin", "silhouette", "n1" and "n3"
        have intervals. The bounds of the others are null.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(20), *range(30, 50)], "label": [0] * 20 + [1] * 20})
    >>> spaces = {"raw": "x", "wrapped": pl.col("x") % 7}
    >>> table = df.select(cvi.compare_features(spaces, "label", "n3")).unnest("compare_features")
    >>> table.filter(pl.col("difference_high") < 0)["features"].to_list()
    ['wrapped']
    """
    if not isinstance(spaces, Mapping) or not all(isinstance(name, str) for name in spaces):
        raise TypeError(
            "spaces must be a dict from names, which are strings, to features, such as "
            "{'raw': ['x', 'y'], 'embedded': 'embedding'}"
        )
    if not spaces:
        raise ValueError("spaces is empty; pass at least one feature space")
    task_name = "inspection.compare_features"
    options = {
        **validate_options(task_name, confidence=confidence, resamples=resamples, seed=seed),
        "space_names": list(spaces),
        "measures": build_index_specs(
            indices, metric=metric, exact=exact, normalize=normalize, noise=noise
        ),
    }
    features = FeatureSpaces(list(spaces.values()))
    return build_vector_expr(task_name, features, label, noise, options, standardize=standardize)
