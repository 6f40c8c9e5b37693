"""A description of each class: its central rows, and the features that distinguish it."""

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr
from polars_cvi._bridge.validation import validate_options
from polars_cvi._docstrings import expand_docstring
from polars_cvi._registry import register_vector
from polars_cvi._types import Column, Columns, Noise

_TASK_NAME = "inspection.describe_clusters"


@register_vector
@expand_docstring
def describe_clusters(
    features: Columns, label: Column, *, top: int = 3, noise: Noise = "auto"
) -> pl.Expr:
    """List each class's size, its central rows, and the features that set it apart from the rest.

    Numbers, categories and nulls share one effect size, which does not depend on units: the
    largest difference between the fractions of rows inside and outside the class that lie in one
    interval, have one category, or are null.

    Parameters
    ----------
    features : str, Expr, Series, or list of these
        The numeric, Boolean and text columns to describe, which may have nulls. Each field of a
        Struct is a feature. An Array or List column, such as an embedding, only affects
        `exemplars`. A wildcard or selector excludes the columns that the label reads.
    {label}
    top : int, default 3
        The maximum number of exemplars, and of features, for each class.
    noise : label value or None, default 'auto'
        The label that marks noise: "auto" for -1 or "-1", any other label, or None if no label
        does. Noise is not described, but its rows are outside every class.

    Returns
    -------
    polars.Expr
        A table with one Struct per class, sorted by label, with these fields:

        - `label`, `size`: the class and its number of rows.
        - `exemplars`: the positions of the rows that are nearest to the class's medians, most
          frequent categories and embedding centroids, nearest first.
        - `features`: a List of Structs by descending `effect_size`, which is in (0, 1]. `name` is
          the column. `inside` and `outside` summarize it as text: a median, or a value or "null"
          with its percentage.

    References
    ----------
    Kuiper (1960), for the effect size of a numeric feature.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"age": [20, 22, 24, 60, 65, 70], "label": list("aaabbb")})
    >>> df.select(cvi.describe_clusters("age", "label", top=1)).unnest("describe_clusters").row(0)
    ('a', 3, [1], [{'name': 'age', 'effect_size': 1.0, 'inside': '22', 'outside': '65'}])
    """
    return build_vector_expr(
        _TASK_NAME, features, label, noise, validate_options(_TASK_NAME, top=top)
    )
