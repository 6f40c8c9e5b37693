"""`ClusterSearch.predict` without the clusterer's own, `measure_stability` and `exact`."""

import pickle

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from inspection_datasets import FEATURES, make_blobs
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import RadiusNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

FRAME = make_blobs(200)
X, TRUTH = FRAME.select(FEATURES).to_numpy(), FRAME["label"].to_numpy()
NEW_X = X + 0.05
PRECOMPUTED_DBSCAN = DBSCAN(2.5, metric="precomputed")


@pytest.mark.parametrize(
    "estimator",
    [
        DBSCAN(2.5),
        DBSCAN(3, metric="manhattan"),
        AgglomerativeClustering(3),
        make_pipeline(StandardScaler(), DBSCAN(0.5)),
        make_pipeline(RadiusNeighborsTransformer(radius=3), PRECOMPUTED_DBSCAN),
        make_pipeline(FunctionTransformer(pairwise_distances), PRECOMPUTED_DBSCAN),
    ],
    ids=["dbscan", "manhattan", "agglomerative", "scaler", "graph", "distances"],
)
def test_predict_gives_new_rows_the_labels_of_their_neighbors(estimator):
    search = pickle.loads(pickle.dumps(cvi.ClusterSearch(estimator, {}).fit(X)))
    np.testing.assert_array_equal(search.predict(NEW_X[:50]), search.labels_[:50])


@pytest.mark.parametrize(
    "convert_input",
    [
        sparse.csr_array,
        lambda points: pl.DataFrame(points, FEATURES),
        lambda points: pl.DataFrame({"point": points}),
        lambda points: pl.DataFrame(points, FEATURES).to_pandas(),
        np.ndarray.tolist,
    ],
    ids=["sparse", "polars", "array column", "pandas", "list"],
)
def test_predict_and_stability_accept_every_input_of_fit(convert_input):
    search = cvi.ClusterSearch(DBSCAN(2.5), {}).fit(convert_input(X))
    np.testing.assert_array_equal(search.predict(convert_input(NEW_X)), search.labels_)
    assert search.measure_stability(convert_input(X), resamples=2)["jaccard"].min() > 0.95


def test_predict_uses_features_of_best_candidate():
    """Unscaled, the noise in the second feature would determine the neighbors."""
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    points = np.column_stack([labels + rng.normal(0, 0.05, 400), rng.uniform(0, 1e4, 400)])
    pipeline = make_pipeline(StandardScaler(), DBSCAN(0.6))
    search = cvi.ClusterSearch(pipeline, {"dbscan__min_samples": [5]}).fit(points[:200])
    np.testing.assert_array_equal(search.predict(points[200:]), labels[200:])


def test_predict_and_stability_accept_precomputed_distances():
    search = cvi.ClusterSearch(PRECOMPUTED_DBSCAN, {}).fit(pdist(X))
    distances = cdist(NEW_X[:20], X)
    distances[0] = np.nan
    np.testing.assert_array_equal(search.predict(distances), [-1, *search.labels_[1:20]])
    assert search.measure_stability(pdist(X), resamples=2)["jaccard"].min() > 0.95


def test_incomplete_rows_are_noise_and_are_not_resampled():
    points = np.vstack([[np.nan, 0], X])
    search = cvi.ClusterSearch(DBSCAN(2.5), {}).fit(points)
    np.testing.assert_array_equal(search.predict(points), search.labels_)
    assert search.measure_stability(points, resamples=2)["size"].sum() == len(X)


def test_predict_is_unaffected_by_later_changes_to_the_input():
    points = X.copy()
    search = cvi.ClusterSearch(DBSCAN(2.5), {}).fit(points)
    points[:] = 0
    np.testing.assert_array_equal(search.predict(X), search.labels_)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected", "ignore:the best candidate")
def test_predict_names_step_that_cannot_transform_new_rows():
    pipeline = make_pipeline(SpectralEmbedding(3, random_state=0), AgglomerativeClustering(3))
    with pytest.raises(TypeError, match="SpectralEmbedding has no transform"):
        cvi.ClusterSearch(pipeline, {}).fit(X).predict(X)


def test_best_candidate_is_stable_on_separate_clusters():
    search = cvi.ClusterSearch(KMeans(random_state=0), {"n_clusters": [2, 3, 4]}).fit(X)
    table = search.measure_stability(X, sample_weight=np.ones(len(X)))
    assert table.select("cluster", "size").rows() == list(enumerate(np.bincount(search.labels_)))
    assert table["jaccard"].min() > 0.95


def test_kmeans_is_unstable_on_one_gaussian():
    points = np.random.default_rng(0).normal(size=(1000, 5))
    with pytest.warns(UserWarning, match="no real structure"):
        search = cvi.ClusterSearch(KMeans(5, random_state=0), {}).fit(points)
    assert search.measure_stability(points)["jaccard"].max() < 0.7


@pytest.mark.filterwarnings("ignore:the best candidate")
def test_stability_is_independent_of_row_order():
    points = np.random.default_rng(0).normal(size=(100, 2))
    first, second = (
        cvi.ClusterSearch(AgglomerativeClustering(4), {}).fit(rows).measure_stability(rows)
        for rows in (points, points[::-1])
    )
    assert sorted(first["jaccard"]) == sorted(second["jaccard"])


def test_stability_rejects_other_rows_and_too_few_rows():
    search = cvi.ClusterSearch(KMeans(3, random_state=0), {}).fit(X)
    with pytest.raises(ValueError, match="the 200 rows that were passed to fit, but it has 50"):
        search.measure_stability(X[:50])
    with pytest.warns(UserWarning, match="no real structure"):
        search.fit(X[:4])
    with pytest.raises(ValueError, match="rows to resample must be at least 10, not 4"):
        search.measure_stability(X[:4])


def test_exact_option_is_validated_and_keeps_the_choice():
    search = cvi.ClusterSearch(KMeans(random_state=0), {"n_clusters": [2, 3, 4]}, exact=False)
    assert search.fit(X).best_params_ == {"n_clusters": 3}
    with pytest.raises(TypeError, match="exact='no'"):
        search.set_params(exact="no").fit(X)
