"""Label quality: per-row evidence from the nearest neighbors, and permutation tests."""

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.request import build_index_specs
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import Column, Columns, Indices, Metric, Noise


@register_vector
@expand_docstring
def diagnose(
    features: Columns,
    label: Column,
    *,
    min_pts: int = 5,
    k: int = 10,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
    noise: Noise = "auto",
) -> pl.Expr:
    """Compute for each row the evidence that the other rows give about its label.

    Sort by `p_wrong` in descending order to list the likely label errors first. All fields except
    `disco` and `core_distance` ignore noise rows and are null for them, and count duplicates and
    near-duplicates of a row once.

    Parameters
    ----------
    {features, label}
    min_pts : int, default 5
        The number of nearest rows for `disco`, `core_distance` and `margin`.
    k : int, default 10
        The number of nearest neighbors for `agreement`, `rival` and `rival_share`.
    {metric, exact, standardize, noise}

    Returns
    -------
    polars.Expr
        A Struct per row, with these fields:

        - `disco`: the row's `disco_samples` score.
        - `core_distance`: the distance to its `min_pts`-th nearest row, counting itself.
        - `agreement`: the fraction of its `k` nearest neighbors that are in its class.
        - `rival`, `rival_share`: the other class with the most of those neighbors, and its
          fraction of them; null and 0 if no neighbor is in another class.
        - `margin`: (b - a) / max(a, b), where a is its mean distance to the `min_pts` nearest rows
          of its class, and b is that to the `min_pts` nearest rows of other classes.
        - `p_wrong`: the probability that its label is wrong, under a label-noise model that is
          fitted to the data. The model combines the votes of up to 40 neighbors, regardless of
          `k`, with a leave-one-out ridge regression. Where classes overlap, it ranks the rows for
          review, and is no proof of an error.
        - `suggested`: the most probable other label; null if there is only one class.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 1, 2, 3, 10, 11, 12], "label": list("aaabbbb")})
    >>> rows = df.with_columns(cvi.diagnose("x", "label", k=2)).unnest("diagnose")
    >>> rows.sort("agreement", "margin").select("x", "agreement", "rival").row(0)
    (3, 0.0, 'a')
    """
    options = validate_options("audit.diagnose", min_pts=min_pts, k=k, metric=metric, exact=exact)
    return build_vector_expr(
        "audit.diagnose", features, label, noise, options, standardize=standardize
    )


@register_vector
@expand_docstring
def baseline(
    features: Columns,
    label: Column,
    indices: Indices | None = "disco",
    *,
    shuffles: int = 99,
    seed: int = 0,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
) -> pl.Expr:
    """Compare each index with its distribution under randomly permuted labels.

    This is a permutation test. The labels are shuffled among the rows that are not noise, and all
    shuffles share one neighbor search. Duplicates and near-duplicates of a row are permuted
    together with it.

    Parameters
    ----------
    {features, label, indices}
    shuffles : int, default 99
        The number of permutations.
    seed : int, default 0
        The seed of the permutations, which do not depend on the row order.
    {metric.per_index, exact, standardize, normalize.per_index, noise}

    Returns
    -------
    polars.Expr
        A table with one Struct per index, with these fields:

        - `index`, `value`: the index's name and its score.
        - `chance`: the mean score over the shuffles for which the index is defined.
        - `chance_low`, `chance_high`: the 2.5% and 97.5% quantiles of those scores.
        - `p_value`: (1 + the number of shuffles that score at least as well) / (1 + `shuffles`).

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(20), *range(30, 50)], "label": [0] * 20 + [1] * 20})
    >>> df.select(cvi.baseline("x", "label", "n3")).unnest("baseline")["value", "p_value"].row(0)
    (1.0, 0.01)
    """
    options = {
        **validate_options("audit.baseline", shuffles=shuffles, seed=seed),
        "measures": build_index_specs(
            indices, metric=metric, exact=exact, normalize=normalize, noise=noise
        ),
    }
    return build_vector_expr(
        "audit.baseline", features, label, noise, options, standardize=standardize
    )
