"""Labels for new rows, from their labeled neighbors."""

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import Column, Columns, Metric

_TASK_NAME = "inspection.predict_labels"


@register_vector
@expand_docstring
def predict_labels(
    features: Columns,
    label: Column,
    *,
    k: int = 10,
    metric: Metric = "euclidean",
    exact: bool = True,
    standardize: bool = False,
) -> pl.Expr:
    """Give each row whose label is null the label of its nearest labeled rows.

    The labeled rows are the model: append new rows to them, and predict. Each of the `k` nearest
    labeled rows votes, weighted by how much nearer it is than the next one after them. Noise is a
    label like any other.

    Parameters
    ----------
    {features}
    label : str, Expr or Series
        The known labels, with null in the rows to predict. At least one row must have a label.
    k : int, default 10
        The number of labeled neighbors that vote.
    {metric, exact, standardize}

    Returns
    -------
    polars.Expr
        A Struct per row, which is null if the label is null and the features exclude the row:

        - `label`: the label with the most votes, in the dtype of `label`. A labeled row keeps its
          own.
        - `confidence`: that label's fraction of the votes, or 1 for a labeled row.
        - `is_outlier`: whether the row's mean distance to its `k` neighbors exceeds that of about
          99% of the rows with that label. It is false for a labeled row.

    References
    ----------
    Dudani (1976), for the weights.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [0, 2, 4, 10, 12, 14, 3, 90], "label": [*"aaabbb", None, None]})
    >>> df.select(cvi.predict_labels("x", "label", k=2)).unnest("predict_labels").tail(2).rows()
    [('a', 1.0, False), ('b', 1.0, True)]
    """
    options = validate_options(_TASK_NAME, k=k, metric=metric, exact=exact)
    return build_vector_expr(_TASK_NAME, features, label, None, options, standardize=standardize)
