"""DBCV, the silhouette and CVNN on clusters that are large enough for far-field expansions."""

import numpy as np
import polars_cvi as cvi
import pytest
from expression_helpers import to_approx

KINDS = ["gaussian", "heavy tails", "rounded", "far from the origin"]


def make_clusters(kind, feature_count, row_count=24_000):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, size=row_count, p=[0.55, 0.44, 0.01])
    points = rng.normal(size=(row_count, feature_count))
    points = {
        "gaussian": points,
        "heavy tails": points * rng.lognormal(sigma=2, size=(row_count, 1)),
        "rounded": points.round(2),
        "far from the origin": 1e7 + points,
    }[kind]
    return points + 4 * labels[:, None], labels


def pad_features(points):
    """Append zeros up to four features, at which every pair is summed directly."""
    return np.pad(points, [(0, 0), (0, 4 - points.shape[1])])


@pytest.mark.parametrize("feature_count", [1, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_silhouettes_equal_direct_sums_in_any_row_order(kind, feature_count):
    X, labels = make_clusters(kind, feature_count)
    actual = cvi.evaluate(X, labels, "silhouette_samples")
    expected = cvi.evaluate(pad_features(X), labels, "silhouette_samples")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)
    assert cvi.evaluate(X[::-1], labels[::-1], "silhouette") == to_approx(actual.mean(), 1e-12)


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("kind", KINDS)
def test_dbcv_terms_equal_direct_sums(kind, metric):
    X, labels = make_clusters(kind, 2)
    actual, expected = (
        cvi.evaluate(points, labels, "dbcv_clusters", metric=metric, dimensions=2)
        for points in (X, pad_features(X))
    )
    for name in ("sparseness", "separation"):
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-9)


# On other data, the few core distances that determine DBCV are often summed directly.
@pytest.mark.parametrize(("kind", "feature_count"), [("heavy tails", 2), ("gaussian", 3)])
def test_approximate_dbcv_is_close_and_invariant_to_row_order(kind, feature_count):
    X, labels = make_clusters(kind, feature_count, row_count=50_000)
    approximate = cvi.evaluate(X, labels, "dbcv", exact=False)
    assert 0 < abs(approximate - cvi.evaluate(X, labels, "dbcv")) < 1e-4
    assert cvi.evaluate(X[::-1], labels[::-1], "dbcv", exact=False) == approximate


def test_cvnn_equals_direct_sums():
    X, labels = make_clusters("gaussian", 2)
    expected = cvi.evaluate(pad_features(X), labels, "cvnn")
    assert cvi.evaluate(X, labels, "cvnn") == to_approx(expected, 1e-9)
