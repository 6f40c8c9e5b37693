"""Clustering, and the choice of DBSCAN's `eps`."""

from typing import Literal

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.request import build_index_specs
from polars_cvi._bridge.validation import resolve_auto_standardize, validate_cluster_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import parse_indices, register_vector, resolve_indices
from polars_cvi._types import DEFAULT_NOISE_LABEL, Column, Columns, Indices, Metric


@register_vector
@expand_docstring
def cluster(
    features: Columns,
    *,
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
    """Cluster the rows without parameters to tune, or with DBSCAN at a given `eps`.

    Without `eps`, clusters are separated by statistically significant valleys of density. Where the
    data has too many dimensions for such valleys to be measured, they are communities of the k-NN
    graph. Rows in the tail of a cluster belong to it; only distant outliers and a much sparser,
    uniform background are noise. Data without cluster structure gives one cluster.

    Parameters
    ----------
    {features}
    eps : float or None, default None
        If given, run DBSCAN with this radius. The core rows, their clusters and the noise equal
        scikit-learn's. A border row joins its nearest core row, so row order has no effect.
    min_pts : int, default 5
        With `eps`, the number of rows within that radius of a core row, counting itself, as in
        scikit-learn's `min_samples`. Without `eps`, the minimum number of distinct rows in a
        cluster; a larger value also smooths the density estimate.
    n_clusters : int or None, default None
        The number of clusters to return, whether or not the data supports it. There are fewer only
        if there are fewer distinct rows, or if `min_cluster_size` requires it. It cannot be
        combined with `eps`, `min_clusters` or `max_clusters`.
    min_clusters : int or None, default None
        A lower bound on the number of clusters. It cannot be combined with `eps`.
    max_clusters : int or None, default None
        An upper bound on the number of clusters. It cannot be combined with `eps`.
    min_cluster_size : int or None, default None
        The minimum number of rows in a cluster. A smaller group joins an adjacent cluster, or is
        noise if it is isolated.
    {metric, exact}
    standardize : bool or 'auto', default 'auto'
        If True, z-score each scalar numeric column, using a mean and a standard deviation that
        exclude its outliers. With "auto", do so only if the columns' units evidently differ, there
        is no `eps`, and the metric is "euclidean", "sqeuclidean" or "manhattan". Array and List
        columns are not scaled.

    Returns
    -------
    polars.Expr
        An Int32 per row. Clusters are numbered from 0 by decreasing size, and noise is -1.

    References
    ----------
    Ester et al. (1996), for DBSCAN. Traag, Waltman and van Eck (2019), for Leiden.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(30), *range(100, 120), 500]})
    >>> df.group_by(cvi.cluster("x")).len().sort("cluster").rows()
    [(-1, 1), (0, 30), (1, 20)]
    """
    options = validate_cluster_options(
        eps=eps,
        min_pts=min_pts,
        n_clusters=n_clusters,
        min_clusters=min_clusters,
        max_clusters=max_clusters,
        min_cluster_size=min_cluster_size,
        metric=metric,
        exact=exact,
    )
    scaling = resolve_auto_standardize(standardize, options)
    return build_vector_expr("choice.cluster", features, None, None, options, standardize=scaling)


@register_vector
@expand_docstring
def sweep(
    features: Columns,
    *,
    min_pts: int = 5,
    truth: Column | None = None,
    indices: Indices | None = "disco",
    min_clusters: int | None = None,
    max_clusters: int | None = None,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
) -> pl.Expr:
    """Score DBSCAN's clusterings over a range of `eps`, and choose one of them.

    All clusterings are cuts of one dendrogram, so no grid is needed. There are at most 64, and
    fewer for large inputs. `cluster(eps=...)` gives the labels of any of them.

    Parameters
    ----------
    {features}
    min_pts : int, default 5
        The `min_pts` of DBSCAN, and of DISCO unless `indices` overrides it.
    truth : str, Expr, Series or None, default None
        Known classes. Each clustering then gets its ARI against them, with noise as singletons.
        They do not affect the choice, and their column is never a feature.
    indices : str, list of str, dict or None, default 'disco'
        The indices to report, as in `scores`. They do not affect the choice.
    min_clusters : int or None, default None
        A lower bound on the number of clusters in the chosen clustering.
    max_clusters : int or None, default None
        An upper bound on the number of clusters in the chosen clustering.
    metric : str or None, default None
        The distance between rows, with the same values as in `disco`. With None, DBSCAN uses
        "euclidean" and each index uses its own default.
    {exact, standardize}

    Returns
    -------
    polars.Expr
        A table with one Struct per clustering, by increasing `eps`. The fields are `eps`, those of
        `compare` except `labels`, `ari` if `truth` is given, `chosen` and `reason`. `chosen` is
        true for the clustering that the rule of `ClusterSearch` selects. `reason` says why a
        clustering cannot be chosen, and is null if it can. If all have one, none is chosen.

    References
    ----------
    Ester et al. (1996), for DBSCAN.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(30), *range(100, 120)]})
    >>> df.select(cvi.sweep("x")).unnest("sweep").filter("chosen")["clusters"].item()
    2
    """
    selection_options = validate_cluster_options(
        min_pts=min_pts,
        min_clusters=min_clusters,
        max_clusters=max_clusters,
        metric=metric or "euclidean",
        exact=exact,
    )
    overrides = None if indices is None else parse_indices(indices)
    index_options = resolve_indices(
        overrides, metric=metric, exact=exact, noise=DEFAULT_NOISE_LABEL
    )
    if "disco" in index_options and "min_pts" not in (overrides or {}).get("disco", {}):
        index_options["disco"]["min_pts"] = min_pts
    options = {"rule": selection_options, "measures": build_index_specs(index_options)}
    return build_vector_expr(
        "choice.sweep", features, None, None, options, truth=truth, standardize=standardize
    )
