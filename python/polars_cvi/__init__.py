"""Exact, repeatable cluster validity indices as Polars expressions.

Each index is a function `name(features, label, *, options)` that returns an expression. Every
expression names its output `name`, and works in `select`, `with_columns`, `filter`,
`group_by().agg` and `over`. `evaluate` runs the same functions on NumPy, SciPy, pandas and Arrow
data, and `audit` finds the problems in a labeled data set.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from polars_cvi import spark
from polars_cvi._audit.pipeline import audit
from polars_cvi._audit.result import Audit
from polars_cvi._audit.thresholds import AuditError
from polars_cvi._audit_data import Finding
from polars_cvi._evaluate import evaluate
from polars_cvi._expressions.agreement import ami, ari, nmi
from polars_cvi._expressions.classical import (
    calinski_harabasz,
    cvnn,
    davies_bouldin,
    dsi,
    dunn,
    silhouette,
)
from polars_cvi._expressions.clustering import cluster, sweep
from polars_cvi._expressions.complexity import cls_coef, density, lsc, n1, n2, n3
from polars_cvi._expressions.density_based import dbcv, dcsi, disco
from polars_cvi._expressions.description import describe_clusters
from polars_cvi._expressions.embedding import umap
from polars_cvi._expressions.graph_based import cdbw, cvdd, lccv, mmj_sc
from polars_cvi._expressions.label_quality import baseline, diagnose
from polars_cvi._expressions.multi_index import by_pair, compare, scores
from polars_cvi._expressions.per_row import dcsi_core, disco_samples, neighbors, silhouette_samples
from polars_cvi._expressions.prediction import predict_labels
from polars_cvi._expressions.resampling import compare_features, measure_stability
from polars_cvi._expressions.tables import dbcv_clusters, dcsi_pairs
from polars_cvi._native import __version__
from polars_cvi._optional import require_extra
from polars_cvi._progress import progress

if TYPE_CHECKING:
    from polars_cvi import plot as plot
    from polars_cvi._model_selection.estimator import ClusterSearch as ClusterSearch

__all__ = [
    "Audit",
    "AuditError",
    "Finding",
    "__version__",
    "ami",
    "ari",
    "audit",
    "baseline",
    "by_pair",
    "calinski_harabasz",
    "cdbw",
    "cls_coef",
    "cluster",
    "compare",
    "compare_features",
    "cvdd",
    "cvnn",
    "davies_bouldin",
    "dbcv",
    "dbcv_clusters",
    "dcsi",
    "dcsi_core",
    "dcsi_pairs",
    "density",
    "describe_clusters",
    "diagnose",
    "disco",
    "disco_samples",
    "dsi",
    "dunn",
    "evaluate",
    "lccv",
    "lsc",
    "measure_stability",
    "mmj_sc",
    "n1",
    "n2",
    "n3",
    "neighbors",
    "nmi",
    "predict_labels",
    "progress",
    "scores",
    "silhouette",
    "silhouette_samples",
    "spark",
    "sweep",
    "umap",
]


def __getattr__(name: str) -> Any:
    """Import `plot` and `ClusterSearch` on first use, because they need optional dependencies."""
    if name == "plot":
        return import_module("polars_cvi.plot")
    if name == "ClusterSearch":
        with require_extra("sklearn"):
            return import_module("polars_cvi._model_selection.estimator").ClusterSearch
    raise AttributeError(f"module 'polars_cvi' has no attribute {name!r}")
