"""Type aliases for the expressions' arguments, and the lists of values that options accept."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Literal, TypeAlias, cast, get_args

import polars as pl

Column: TypeAlias = str | pl.Expr | pl.Series
Columns: TypeAlias = Column | Iterable[Column]

Label: TypeAlias = int | float | str | bytes | bool | date
#: The label that marks noise, "auto" for `DEFAULT_NOISE_LABEL`, or None for no noise.
Noise: TypeAlias = Label | None
OnUndefined: TypeAlias = float | Literal["raise"] | None
Indices: TypeAlias = str | Iterable[str] | Mapping[str, Mapping[str, Any]]

Metric: TypeAlias = Literal[
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "cosine",
    "correlation",
    "haversine",
    "hamming",
    "jaccard",
    "gower",
    "precomputed",
]
Aggregate: TypeAlias = Literal[
    "mean", "median", "min", "pooled_mean", "pooled_median", "pooled_worst"
]
Average: TypeAlias = Literal["micro", "macro"]
ComplexityVariant: TypeAlias = Literal["paper", "ecol"]
DbcvVariant: TypeAlias = Literal["canonical", "matlab", "hdbscan", "permetrics"]
NoiseAs: TypeAlias = Literal["class", "singletons", "dropped"]

#: The options whose value is one of the strings of a `Literal` type above.
ENUM_OPTIONS = ("aggregate", "average", "metric", "noise_as", "variant")

METRICS: tuple[Metric, ...] = get_args(Metric)
#: The metrics that reject `standardize=True`: they interpret the values as angles, set
#: memberships or distances, which a shift or a scale factor would invalidate.
UNSCALABLE_METRICS = ("haversine", "jaccard", "precomputed")
#: The metrics under which an audit may z-score the features.
AUDIT_SCALED_METRICS = tuple(
    metric
    for metric in METRICS
    if metric not in (*UNSCALABLE_METRICS, "correlation", "hamming", "gower")
)

#: The label that clusterers assign to noise.
DEFAULT_NOISE_LABEL = -1


class DefaultMetric(str):
    """A metric name that is a parameter's default, as opposed to an equal string from the user."""


#: The Gower metric treats any text as categories. Where it is only the default, the plugin first
#: checks that the text looks categorical.
DEFAULT_GOWER = cast("Metric", DefaultMetric("gower"))
