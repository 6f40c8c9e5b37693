"""Properties of the validity indices that determine how they are benchmarked."""

from dataset import DatasetSpec, make_noisy_blobs_spec

COST_EXPONENTS = {
    **dict.fromkeys(["dcsi", "disco", "dunn", "calinski_harabasz", "davies_bouldin"], 1),
    **dict.fromkeys(["n1", "n2", "n3", "mmj_sc", "cvdd", "cdbw"], 1),
    **dict.fromkeys(["dbcv", "silhouette", "cvnn", "dsi", "lsc", "density", "lccv"], 2),
    "cls_coef": 3,
}
"""The run time of each index on low-dimensional data may grow as `row_count ** exponent`."""

EUCLIDEAN_ONLY_INDICES = ("calinski_harabasz", "davies_bouldin", "cdbw")
NOISE_SCORING_INDICES = ("disco", "dbcv", "lccv")


def make_blobs_spec(index: str, row_count: int, feature_count: int = 2) -> DatasetSpec:
    """Specify blobs for `index`, with noise rows if the index scores noise."""
    if index in NOISE_SCORING_INDICES:
        return make_noisy_blobs_spec(row_count, feature_count)
    return DatasetSpec(row_count, feature_count)


def make_metric_options(index: str, metric: str) -> dict[str, str]:
    """Return the options that select `metric`, or none if `index` has no `metric` parameter."""
    return {} if index in EUCLIDEAN_ONLY_INDICES else {"metric": metric}
