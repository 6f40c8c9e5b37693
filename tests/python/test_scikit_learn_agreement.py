"""Comparison with scikit-learn's implementations of the same indices, on its bundled data sets."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets, metrics


@pytest.fixture(scope="module", params=["iris", "wine", "breast_cancer", "digits"])
def dataset(request):
    return getattr(datasets, f"load_{request.param}")(return_X_y=True)


def run_expression(function, dataset, **options):
    points, labels = dataset
    frame = pl.DataFrame({"points": points, "label": labels})
    return frame.select(function("points", "label", **options)).to_series()


@pytest.mark.parametrize("index", ["silhouette", "calinski_harabasz", "davies_bouldin"])
def test_index_matches_scikit_learn(dataset, index):
    expected = getattr(metrics, f"{index}_score")(*dataset)
    assert run_expression(getattr(cvi, index), dataset).item() == pytest.approx(
        expected, rel=1e-9, abs=1e-9
    )


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
def test_silhouette_samples_match_scikit_learn(dataset, metric):
    points, labels = dataset
    # scikit-learn computes Euclidean distances from dot products, which is inexact for close rows.
    distances = cdist(points, points, "cityblock" if metric == "manhattan" else metric)
    np.fill_diagonal(distances, 0)
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")

    actual = run_expression(cvi.silhouette_samples, dataset, metric=metric)

    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)
