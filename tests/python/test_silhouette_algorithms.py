"""The linear-time algorithms for the silhouette and CVNN, and the sampled silhouette."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import to_approx
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples


def make_edge_case(kind, row_count=3_300):
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(3, size=row_count), rng.normal(size=(row_count, 5))
    points = {
        "far from the origin": 1e9 + noise + labels[:, None],
        "near duplicates": rng.normal(size=(2, 5))[labels // 2] + 1e-10 * (noise + labels[:, None]),
        "integers": np.round(noise + labels[:, None]),
    }
    return points[kind], labels


@pytest.mark.parametrize("kind", ["far from the origin", "near duplicates", "integers"])
@pytest.mark.parametrize(
    ("metric", "scipy_metric"), [("sqeuclidean",) * 2, ("manhattan", "cityblock")]
)
def test_linear_time_silhouettes_match_full_distance_matrix(kind, metric, scipy_metric):
    X, labels = make_edge_case(kind)
    expected = silhouette_samples(cdist(X, X, scipy_metric), labels, metric="precomputed")
    actual = cvi.evaluate(X, labels, "silhouette_samples", metric=metric)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("metric", ["cosine", "sqeuclidean", "manhattan"])
@pytest.mark.parametrize("index", ["silhouette", "cvnn"])
def test_linear_time_metrics_run_within_limit_that_rejects_all_pairs(index, metric, monkeypatch):
    monkeypatch.setenv("POLARS_CVI_MAX_HOURS", str(8 / 3600 / pl.thread_pool_size()))
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(300_000, 4)), rng.integers(3, size=300_000)
    chance = {"silhouette": 0, "cvnn": 1 / (1 + 1 + 2 / 3)}[index]
    assert cvi.evaluate(X, labels, index, metric=metric) == to_approx(chance, 0.01)
    with pytest.raises(pl.exceptions.ComputeError, match="hours"):
        cvi.evaluate(X, labels, index, metric="euclidean")


@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize("kind", ["clustered", "heavy tails", "duplicates", "structureless"])
def test_sampled_silhouette_is_accurate_and_invariant_to_row_order(kind, average):
    rng = np.random.default_rng(1)
    labels = np.minimum(rng.geometric(0.4, size=12_000), 9)
    noise, centers = rng.normal(size=(len(labels), 24)), rng.normal(size=(10, 24))[labels]
    X = {
        "clustered": centers + noise,
        "heavy tails": centers + noise * rng.lognormal(sigma=0.7, size=(len(labels), 1)),
        "duplicates": centers + noise * (rng.random((len(labels), 1)) < 0.5),
        "structureless": noise,
    }[kind]
    order = rng.permutation(len(labels))

    sampled = cvi.evaluate(X, labels, "silhouette", average=average, exact=False)

    assert sampled == to_approx(cvi.evaluate(X, labels, "silhouette", average=average), 0.005)
    shuffled = cvi.evaluate(X[order], labels[order], "silhouette", average=average, exact=False)
    assert shuffled == to_approx(sampled, 1e-12)
