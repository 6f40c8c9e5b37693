"""`ClusterSearch` against scikit-learn's conventions for meta-estimators."""

from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import polars_cvi as cvi
import pyarrow as pa
import pytest
import sklearn
from cluster_datasets import compute_ari, make_gaussian_blobs
from polars.testing import assert_frame_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    AgglomerativeClustering,
    KMeans,
    SpectralClustering,
)
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsTransformer, RadiusNeighborsTransformer, kneighbors_graph
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

X, TRUTH = make_gaussian_blobs([[0, 0], [12, 0], [0, 12]], rows_per_cluster=50)
FRAME = pl.DataFrame(X, ["a", "b"])
WEIGHTS = 1 + 3 * (TRUTH == 1)
PRECOMPUTED_DBSCAN = DBSCAN(2, metric="precomputed")


def make_kmeans(**options):
    return KMeans(3, n_init=2, random_state=0, **options)


@pytest.mark.filterwarnings("ignore:the best candidate")
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (make_kmeans(), {"n_clusters": [2, 3]}),
        (AgglomerativeClustering(), {"n_clusters": [2, 3]}),
        (
            make_pipeline(StandardScaler(), make_kmeans()),
            {"standardscaler__with_std": [True, False]},
        ),
        (make_pipeline(PCA(), make_kmeans()), {"kmeans__n_clusters": [2, 3]}),
    ],
    ids=["kmeans", "agglomerative", "tuned scaler", "shared pca"],
)
def test_search_passes_scikit_learn_estimator_checks(estimator, grid):
    search = cvi.ClusterSearch(estimator, grid)
    results = check_estimator(search, on_fail=None, on_skip=None)
    assert [
        (result["check_name"], result["exception"])
        for result in results
        if result["status"] == "failed"
    ] == []
    assert sum(result["status"] == "passed" for result in results) > 35
    check_dataframe_column_names_consistency("ClusterSearch", search)


@pytest.mark.parametrize(
    "convert_input",
    [
        pl.DataFrame.clone,
        pl.DataFrame.lazy,
        pl.DataFrame.to_pandas,
        pl.DataFrame.to_struct,
        lambda frame: frame.select(point=pl.struct(pl.all())),
        lambda frame: frame.select(pl.all().reshape((-1, 1))),
    ],
    ids=["polars", "lazy", "pandas", "struct series", "struct", "arrays"],
)
@pytest.mark.parametrize(
    "estimator",
    [make_kmeans(), make_pipeline(FunctionTransformer(), "passthrough", make_kmeans())],
    ids=["clusterer", "pipeline"],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_predict_validates_column_names(convert_input, estimator):
    search = cvi.ClusterSearch(estimator, {}).fit(convert_input(FRAME))
    assert search.n_features_in_ == len(search.feature_names_in_) == 2
    np.testing.assert_array_equal(search.predict(convert_input(FRAME)), search.labels_)
    with pytest.raises(ValueError, match="same order"):
        search.predict(convert_input(FRAME.select("b", "a")))
    with pytest.raises(ValueError, match="unseen at fit time"):
        search.predict(convert_input(FRAME.rename({"a": "c"})))


def test_predict_validates_integer_column_names():
    frame = pd.DataFrame(X)
    with pytest.raises(ValueError, match="same order: expected 0, 1, got 1, 0"):
        cvi.ClusterSearch(make_kmeans(), {}).fit(frame).predict(frame[[1, 0]])


def test_column_transformer_selects_by_name_in_predict():
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), ["a", "b"])), make_kmeans())
    search = cvi.ClusterSearch(pipeline, {}).fit(FRAME.with_columns(unused=0))
    np.testing.assert_array_equal(search.predict(FRAME.select("b", "a")), search.labels_)


@pytest.mark.parametrize("convert_input", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("grid", [{}, {"maxabsscaler": ["passthrough", MaxAbsScaler()]}])
def test_fit_and_predict_label_incomplete_rows_as_noise(convert_input, grid):
    points = X.copy()
    points[0, 1] = np.nan
    search = cvi.ClusterSearch(make_pipeline(MaxAbsScaler(), make_kmeans()), grid)
    labels = search.fit_predict(convert_input(points), sample_weight=WEIGHTS.tolist())
    assert (labels[0], compute_ari(TRUTH[1:], labels[1:])) == (-1, 1)
    np.testing.assert_array_equal(search.predict(convert_input(points)), labels)
    assert search.predict(convert_input(points[:1])).tolist() == [-1]


def halve_in_place(points):
    points /= 2
    return points


@pytest.mark.parametrize("convert_input", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    "grid", [{}, {"scale__accept_sparse": [True, False]}], ids=["shared", "tuned"]
)
def test_in_place_transformers_modify_no_shared_data(convert_input, grid):
    def fit_search(function, points):
        pipeline = Pipeline([("scale", FunctionTransformer(function)), ("k", make_kmeans())])
        return cvi.ClusterSearch(pipeline, {"k__n_clusters": [2, 3], **grid}).fit(points)

    points = convert_input(X.copy())
    search, expected = (
        fit_search(halve_in_place, points),
        fit_search(lambda x: x / 2, convert_input(X)),
    )
    assert_frame_equal(search.results_, expected.results_)
    np.testing.assert_array_equal(search.predict(points), expected.labels_)
    assert abs(points - convert_input(X)).sum().sum() == 0


def test_in_place_clusterers_modify_no_shared_data():
    distances, grid = cdist(X, X), {"min_cluster_size": [5, 30]}
    search, expected = (
        cvi.ClusterSearch(HDBSCAN(metric="precomputed", copy=copy), grid).fit(distances)
        for copy in (False, True)
    )
    assert_frame_equal(search.results_, expected.results_)
    np.testing.assert_array_equal(distances, cdist(X, X))


GRAPH_TRANSFORMER = KNeighborsTransformer(n_neighbors=30, metric="manhattan")


@pytest.mark.parametrize(
    ("steps", "grid"),
    [
        ([GRAPH_TRANSFORMER, PRECOMPUTED_DBSCAN], {"dbscan__eps": [1, 2]}),
        ([GRAPH_TRANSFORMER, PRECOMPUTED_DBSCAN], {"kneighborstransformer__n_neighbors": [20, 30]}),
        ([RadiusNeighborsTransformer(radius=3, p=1), PRECOMPUTED_DBSCAN], {}),
        ([GRAPH_TRANSFORMER, FunctionTransformer(lambda graph: graph * 1), PRECOMPUTED_DBSCAN], {}),
        (
            [GRAPH_TRANSFORMER, FunctionTransformer(), PRECOMPUTED_DBSCAN],
            {"functiontransformer__func": [abs, None]},
        ),
        ([FrozenEstimator(deepcopy(GRAPH_TRANSFORMER).fit(X)), PRECOMPUTED_DBSCAN], {}),
        (
            [
                GRAPH_TRANSFORMER,
                SpectralClustering(
                    3,
                    affinity="precomputed_nearest_neighbors",
                    n_neighbors=30,
                    eigen_solver="lobpcg",
                    random_state=0,
                ),
            ],
            {},
        ),
        (
            [
                FunctionTransformer(
                    kneighbors_graph,
                    kw_args={"n_neighbors": 30, "mode": "distance", "metric": "l1"},
                ),
                PRECOMPUTED_DBSCAN,
            ],
            {},
        ),
        (
            [FunctionTransformer(lambda x: pairwise_distances(x, metric="l1")), PRECOMPUTED_DBSCAN],
            {},
        ),
    ],
    ids=[
        "shared",
        "tuned",
        "radius",
        "post",
        "tuned post",
        "frozen",
        "spectral",
        "function",
        "dense",
    ],
)
@pytest.mark.parametrize("metric", [None, "euclidean"])
@pytest.mark.filterwarnings("ignore:Graph is not fully connected", "ignore:Precomputed sparse")
def test_graph_pipeline_is_scored_on_input_features_of_graph(steps, grid, metric):
    search = cvi.ClusterSearch(make_pipeline(*steps), grid, metric=metric).fit(X)
    assert compute_ari(TRUTH, search.labels_) > 0.9
    expected = cvi.evaluate(X, search.labels_, metric=metric or "manhattan")
    assert search.best_score_ == pytest.approx(expected)


def test_steps_before_a_graph_apply_to_the_scored_features():
    pipeline = make_pipeline(
        FunctionTransformer(lambda x: x * [1, 2]), GRAPH_TRANSFORMER, PRECOMPUTED_DBSCAN
    )
    search = cvi.ClusterSearch(pipeline, {}).fit(X)
    expected = cvi.evaluate(X * [1, 2], search.labels_, metric="manhattan")
    assert search.best_score_ == pytest.approx(expected)


def test_graph_built_from_distances_is_scored_on_distances():
    graph = KNeighborsTransformer(n_neighbors=30, metric="precomputed")
    search = cvi.ClusterSearch(make_pipeline(graph, PRECOMPUTED_DBSCAN), {}).fit(pdist(X))
    assert search.best_score_ == pytest.approx(cvi.evaluate(X, search.labels_))


@pytest.mark.parametrize("metric", [None, "euclidean"])
def test_sparse_graph_input_is_rejected(metric):
    with pytest.raises(ValueError, match="sparse precomputed matrix"):
        cvi.ClusterSearch(PRECOMPUTED_DBSCAN, {}, metric=metric).fit(
            deepcopy(GRAPH_TRANSFORMER).fit_transform(X)
        )


@pytest.mark.parametrize("convert_input", [pl.Series, pd.Series, pa.array, list])
def test_condensed_matrix_is_accepted_as_any_column_type(convert_input):
    search = cvi.ClusterSearch(PRECOMPUTED_DBSCAN, {}).fit(convert_input(pdist(X)))
    assert search.n_features_in_ == len(X)
    assert search.best_score_ == pytest.approx(cvi.evaluate(X, search.labels_))


class FirstRowsAsMedoids(ClusterMixin, BaseEstimator):
    """A clusterer that can predict from distances: a row joins the first row within 50 of it."""

    def __init__(self, metric="precomputed"):
        self.metric = metric

    def fit(self, X, y=None):
        self.labels_ = self.predict(X)
        return self

    def predict(self, X):
        return np.unique((np.asarray(X) < 50).argmax(axis=1), return_inverse=True)[1]


@pytest.mark.parametrize("convert_input", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(
    ("cells", "missing_rows"), [((3, 70), [3, 70]), ((3, slice(None)), [3])], ids=["pair", "sample"]
)
def test_missing_distances_drop_rows_and_columns(convert_input, cells, missing_rows):
    points = X + 10 * np.array([[0, 0], [12, 0], [0, 12]])[TRUTH]
    distances = cdist(points, points)
    distances[cells] = distances[cells[::-1]] = np.nan
    is_kept = ~np.isin(np.arange(len(X)), missing_rows)
    for clusterer in (PRECOMPUTED_DBSCAN, FirstRowsAsMedoids()):
        search = cvi.ClusterSearch(clusterer, {}).fit(convert_input(distances))
        expected = cvi.ClusterSearch(clusterer, {}).fit(pdist(points[is_kept]))
        assert_frame_equal(search.results_, expected.results_)
        np.testing.assert_array_equal(search.labels_[is_kept], expected.labels_)
        assert (search.labels_[~is_kept] == -1).all()
    np.testing.assert_array_equal(search.predict(distances)[is_kept], expected.labels_)


@pytest.mark.parametrize(
    ("estimator", "grid", "name"),
    [
        (DBSCAN(metric="haversine"), {"eps": [0.5, 5]}, "eps"),
        (DBSCAN(5), {"metric": ["euclidean", "haversine"]}, "eps"),
        (OPTICS(metric="haversine"), {"max_eps": [np.inf, 5]}, "max_eps"),
        (HDBSCAN(metric="haversine"), {"cluster_selection_epsilon": [5]}, "epsilon"),
        (
            make_pipeline(KNeighborsTransformer(metric="haversine"), PRECOMPUTED_DBSCAN),
            {"dbscan__eps": [5]},
            "eps",
        ),
    ],
)
def test_haversine_radius_above_pi_is_rejected(estimator, grid, name):
    with pytest.raises(ValueError, match=f"{name}=5 exceeds pi.*radians"):
        cvi.ClusterSearch(estimator, grid).fit(X / 50)


@pytest.fixture
def enable_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.usefixtures("enable_metadata_routing")
@pytest.mark.parametrize("grid", [{}, {"standardscaler__with_std": [False, True]}])
def test_metadata_reaches_the_steps_that_request_it(grid):
    scaler = StandardScaler().set_fit_request(sample_weight="scale_weight")
    pipeline = make_pipeline(scaler, make_kmeans().set_fit_request(sample_weight=False))
    search = cvi.ClusterSearch(pipeline, grid).fit(X, scale_weight=WEIGHTS / 3)
    np.testing.assert_allclose(search.best_estimator_[0].mean_, np.average(X, 0, WEIGHTS))
    with pytest.raises(TypeError, match=r"unexpected argument.*unknown"):
        search.fit(X, unknown=WEIGHTS)


@pytest.mark.parametrize("method", ["fit", "fit_predict"])
@pytest.mark.parametrize("is_in_grid", [False, True])
def test_metadata_is_routed_from_an_outer_pipeline(method, is_in_grid):
    expected = cvi.ClusterSearch(make_kmeans(), {}).fit(X, sample_weight=WEIGHTS)
    with sklearn.config_context(enable_metadata_routing=True):
        kmeans = make_kmeans().set_fit_request(sample_weight="weight")
        if is_in_grid:
            search = cvi.ClusterSearch(Pipeline([("last", DBSCAN())]), {"last": [kmeans]})
        else:
            search = cvi.ClusterSearch(kmeans, {})
        getattr(make_pipeline(search), method)(X, weight=WEIGHTS)
    assert search.best_score_ == expected.best_score_


@pytest.mark.usefixtures("enable_metadata_routing")
def test_unrequested_metadata_is_an_error():
    # Since scikit-learn 1.10, KMeans requests `sample_weight` by default.
    kmeans = make_kmeans().set_fit_request(sample_weight=None)
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        cvi.ClusterSearch(kmeans, {}).fit(X, sample_weight=WEIGHTS)


class OffsetTransformer(BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X, offset=0):
        return X + offset


@pytest.mark.usefixtures("enable_metadata_routing")
def test_predict_routes_metadata_to_transformers():
    pipeline = make_pipeline(OffsetTransformer().set_transform_request(offset=True), make_kmeans())
    search = cvi.ClusterSearch(pipeline, {}).fit(X, offset=100)
    np.testing.assert_array_equal(search.predict(X, offset=100), search.labels_)
    assert len(set(search.predict(X))) == 1


@pytest.mark.parametrize("clusterer", [make_kmeans(), AgglomerativeClustering(3)])
def test_sample_weight_none_means_no_weights(clusterer):
    points = X.copy()
    points[0, 0] = np.nan
    search, expected = (
        cvi.ClusterSearch(clusterer, {}).fit(points, **params)
        for params in ({"sample_weight": None}, {})
    )
    assert_frame_equal(search.results_, expected.results_)


def test_frozen_transformer_is_not_refitted():
    scaler = StandardScaler().fit(X * [1, 3])
    pipeline = make_pipeline(FrozenEstimator(scaler), make_kmeans())
    search = cvi.ClusterSearch(pipeline, {"kmeans__n_clusters": [2, 3]}).fit(X)
    np.testing.assert_allclose(scaler.mean_, X.mean(axis=0) * [1, 3])
    assert search.best_score_ == pytest.approx(cvi.evaluate(scaler.transform(X), search.labels_))
    np.testing.assert_array_equal(search.predict(X), search.labels_)


@pytest.mark.parametrize(
    ("name", "wrap_model"), [("last", FrozenEstimator), ("last__estimator", lambda model: model)]
)
def test_search_selects_among_frozen_clusterers(name, wrap_model):
    models = [KMeans(cluster_count, random_state=0).fit(X) for cluster_count in (2, 3, 5)]
    pipeline = Pipeline([("last", FrozenEstimator(models[0]))])
    search = cvi.ClusterSearch(pipeline, {name: list(map(wrap_model, models))}).fit(X)
    assert search.results_["clusters"].to_list() == [2, 3, 5]
    np.testing.assert_array_equal(search.labels_, models[1].labels_)
    assert pipeline[0].estimator is models[0]
