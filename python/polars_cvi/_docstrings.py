"""Parameter descriptions that several public functions share.

In a docstring, a line such as `{metric, exact}` expands to the NumPy-style entries of those
parameters. A key may have a suffix after a dot, to select another description of the parameter.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PLACEHOLDER = re.compile(r"^\{([\w., ]+)\}$", re.MULTILINE)

# The first line of each value is the parameter's type. The default comes from the signature.
_PARAMETERS = {
    "features": """str, Expr, Series, or list of these
        The feature columns, as names, expressions, selectors or Series. Array, List and Struct
        columns are flattened. A wildcard or selector excludes the columns that a label reads.
        A row with a null feature is excluded, except under the Gower metric, which imputes it.""",
    "label": """str, Expr or Series
        The class of each row: one column of an integer, float, String, Binary, Categorical,
        Enum, Boolean or Date dtype. A row with a null label is excluded.""",
    "indices": """str, list of str, dict or None
        The indices to compute: a name, a list of names, or a dict from name to options, such as
        `{"dcsi": {"min_pts": 50}, "n2": {}}`. Options in the dict override the keyword
        arguments. None selects all indices that support `metric`.""",
    "metric": """str
        The distance between rows: "euclidean", "sqeuclidean", "manhattan", "cosine",
        "correlation" or "jaccard" for numbers; "gower" or "hamming", which also accept text;
        "haversine" for latitude and longitude in radians; or "precomputed", where each row holds
        its distances to all rows.""",
    "metric.per_index": """str or None
        The distance between rows for every index, with the same values as in `disco`. With None,
        each index uses its own default.""",
    "exact": """bool
        If False, the neighbor search may be approximate on high-dimensional data. Each call
        verifies on a sample that the recall of the 10 nearest neighbors is at least 0.98, which
        keeps an index within 0.005 of its exact value.""",
    "exact.dbcv": """bool
        If False, the core distances of large clusters of up to three features come from a faster
        approximation.""",
    "standardize": """bool
        If True, z-score each scalar numeric column, using a mean and a standard deviation that
        exclude its outliers. Array and List columns are not scaled.""",
    "normalize.signed": """bool
        If True, map each value v to (v + 1) / 2, which is in [0, 1].""",
    "normalize.unbounded": """bool
        If True, map the value v to v / (1 + v), which is in [0, 1].""",
    "normalize.per_index": """bool
        If True, map every index to [0, 1], where higher is better.""",
    "noise": """label value or None
        The label that marks noise: "auto" for -1 or "-1", any other label, or None if no label
        does. `disco`, `dbcv` and `lccv` score noise rows, and the other indices drop them. Under
        "auto", those others raise an error if the rows labeled -1 are no sparser than the rest.""",
    "on_undefined": """float, "raise" or None
        The result if the index is undefined for the data, as with a single class: None for null,
        a number, or "raise" for an error that gives the cause. Empty input always gives null.""",
    "min_pts.disco": """int
        The core distance of a row is the distance to its `min_pts`-th nearest row, where the row
        itself is the first.""",
    "min_pts.dcsi": """int or dict
        A core row has at least this many other rows of its class within `eps`. A dict gives a
        value per label.""",
    "eps.dcsi": """float, dict or None
        The radius that defines core rows. A dict gives a value per label. None derives each
        class's radius from `eps_quantile`.""",
    "eps_quantile": """float
        Without `eps`, a class's radius is this quantile of the distances from its rows to their
        (2 * `min_pts`)-th nearest row of the same class.""",
    "variant.dbcv": """{"canonical", "matlab", "hdbscan", "permetrics"}
        "canonical" is independent of row order. The others reproduce the values of the authors'
        MATLAB code and of the hdbscan and permetrics packages.""",
    "metric.dbcv": """str or None
        The distance between rows, with the same values as in `disco`. None means "sqeuclidean"
        for the variants "canonical" and "matlab", and "euclidean" for the others.""",
    "core_only": """bool
        If True, score only the rows that DCSI classifies as core rows.""",
    "min_pts.dbcv": """int
        DCSI's `min_pts`, which applies only with `core_only=True`.""",
    "dimensions": """int or None
        The exponent of the core distances. None means the number of features. With
        `metric="precomputed"` it is required, and is the number of features that the distances
        were computed from.""",
    "eps.graph": """float
        The distance below which two rows are adjacent. The default suits Gower distances, which
        are in [0, 1]. With `variant="ecol"`, each row is instead adjacent to its ⌊eps * n⌋
        nearest rows.""",
    "truth.agreement": """str, Expr or Series
        The reference labels. A row with a null in `truth` or `labels` is excluded.""",
    "labels.agreement": """str, Expr or Series
        The labels to compare with `truth`, such as the output of a clusterer.""",
    "noise.agreement": """label value or None
        The label that marks noise in `labels`: "auto" for -1 or "-1", any other label, or None if
        no label does. In `truth`, that label is an ordinary class.""",
    "noise_as": """{"class", "singletons", "dropped"}
        How to treat the noise rows: as one more class, as one cluster each (as in the DISCO and
        DCSI papers), or by excluding them.""",
    "max_share": """float
        A labeling is degenerate if its largest cluster has more than this fraction of the rows
        that are not noise.""",
    "max_noise": """float
        A labeling is degenerate if more than this fraction of all rows is noise.""",
    "progress": """bool or None
        Whether to show a progress bar. None shows one in a terminal or a notebook, if tqdm is
        installed.""",
    "audit": """Audit
        The result of `polars_cvi.audit`.""",
    "sdf": """pyspark.sql.DataFrame
        The input. Column names are matched according to `spark.sql.caseSensitive`.""",
    "by": """str or list of str
        The columns to group by. Each group must fit in the memory of one executor.""",
}


def expand_docstring(function: _Function) -> _Function:
    """Replace each placeholder line in the docstring of a function or class with its entries."""
    parameters = inspect.signature(function).parameters

    def format_entry(key: str) -> str:
        parameter = parameters[key.partition(".")[0]]
        type_name, _, description = inspect.cleandoc(_PARAMETERS[key]).partition("\n")
        default = "" if parameter.default is parameter.empty else f", default {parameter.default!r}"
        return f"{parameter.name} : {type_name}{default}\n{textwrap.indent(description, '    ')}"

    # `python -OO` removes docstrings.
    if function.__doc__ is not None:
        function.__doc__ = _PLACEHOLDER.sub(
            lambda match: "\n".join(map(format_entry, match[1].split(", "))),
            inspect.cleandoc(function.__doc__),
        )
    return function
