"""Embedding of the rows in few dimensions."""

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import Columns, Metric


@register_vector
@expand_docstring
def umap(
    features: Columns,
    *,
    n_components: int = 2,
    n_neighbors: int = 15,
    min_dist: float = 0.1,
    metric: Metric = "euclidean",
    exact: bool = False,
    standardize: bool = False,
    seed: int = 0,
) -> pl.Expr:
    """Embed the rows in a few dimensions with UMAP, which keeps nearest neighbors close together.

    The result has the same bits for any thread count and row order. Equal rows count as one point,
    and get equal coordinates.

    UMAP widens gaps and evens out densities. An index that is computed on the result therefore
    describes the embedding, and not the original features.

    Parameters
    ----------
    {features}
    n_components : int, default 2
        The number of coordinates per row, from 1 to 1,024.
    n_neighbors : int, default 15
        The size of each row's neighborhood, counting the row itself, as in umap-learn. It is at
        least 2, and is capped at the number of distinct rows. A larger value preserves more of the
        global structure.
    min_dist : float, default 0.1
        The distance in the embedding below which neighbors count as fully similar, from 0 to 1. A
        smaller value gives tighter clusters.
    {metric}
    exact : bool, default False
        If False, the neighbor search may be approximate on high-dimensional data, with a recall of
        at least 0.98 among the 10 nearest neighbors.
    {standardize}
    seed : int, default 0
        The non-negative seed of the sampled gradients.

    Returns
    -------
    polars.Expr
        An Array of `n_components` Float32 values per row, or null for an excluded row.

    References
    ----------
    McInnes, Healy and Melville (2018), "UMAP: Uniform Manifold Approximation and Projection for
    Dimension Reduction".

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> from sklearn.datasets import make_blobs
    >>> points, labels = make_blobs(300, n_features=100, random_state=0)
    >>> df = pl.DataFrame({"x": points, "label": labels}).with_columns(cvi.umap("x"))
    >>> df.schema["umap"]
    Array(Float32, shape=(2,))
    >>> df.select(cvi.n3("umap", "label")).item()
    1.0
    """
    options = validate_options(
        "embedding.umap",
        n_components=n_components,
        n_neighbors=n_neighbors,
        min_dist=min_dist,
        metric=metric,
        exact=exact,
        seed=seed,
    )
    return build_vector_expr(
        "embedding.umap", features, None, None, options, standardize=standardize
    )
