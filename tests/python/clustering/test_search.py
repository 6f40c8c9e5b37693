"""`ClusterSearch`."""

import pickle

import joblib
import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from cluster_datasets import (
    compute_ari,
    make_gaussian_blobs,
    make_nested_blobs,
    make_noisy_rings,
    make_ratings,
)
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone, is_clusterer
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

X, TRUTH = make_gaussian_blobs([[0, 0], [12, 0], [0, 12]], rows_per_cluster=200)
CLUSTER_COUNT_GRID = {"n_clusters": [2, 3, 4, 6]}


@pytest.mark.parametrize(
    ("estimator", "grid", "index"),
    [
        (DBSCAN(), {"eps": [0.01, 0.2, 2.0, 50.0]}, None),
        (KMeans(n_init=3, random_state=0), CLUSTER_COUNT_GRID, None),
        (DBSCAN(), [{"eps": [0.2]}, {"eps": [2.0], "min_samples": [4]}], "dbcv"),
        (HDBSCAN(copy=True), {"min_cluster_size": [2, 30]}, {"disco": {"min_pts": 8}}),
        (KMeans(n_init=3, random_state=0), CLUSTER_COUNT_GRID, "silhouette"),
        (KMeans(n_init=3, random_state=0), CLUSTER_COUNT_GRID, "davies_bouldin"),
        (
            KMeans(n_init=3, random_state=0),
            CLUSTER_COUNT_GRID,
            {"davies_bouldin": {"normalize": True}},
        ),
    ],
)
def test_search_recovers_blobs(estimator, grid, index):
    search = cvi.ClusterSearch(estimator, grid, index)
    assert adjusted_rand_score(TRUTH, search.fit_predict(X)) > 0.99
    assert search.best_params_.items() <= search.best_estimator_.get_params().items()
    assert not hasattr(estimator, "labels_")


def test_search_results_match_compare():
    values = [0.3, 0.1, 2.0]
    search = cvi.ClusterSearch(DBSCAN(), {"eps": np.array(values)}).fit(X)
    labelings = {f"eps={eps:g}": DBSCAN(eps).fit_predict(X) for eps in values}
    expected = cvi.evaluate(X, pl.DataFrame(labelings), "compare")
    results = search.results_
    assert_frame_equal(results[expected.columns], expected)
    assert results["param_eps"].to_list() == values
    assert results["chosen"].to_list() == [False, False, True]
    assert (results["merit"] == results["agreement"] + results["separation"]).all()
    assert results["merit"].arg_max() == 2
    assert (search.best_index_, search.best_score_) == (2, search.results_["disco"][2])


def test_search_never_selects_degenerate_labeling():
    points, _ = make_noisy_rings(1000, 0.1, seed=0)
    search = cvi.ClusterSearch(DBSCAN(), {"eps": np.geomspace(0.02, 1, 20)}).fit(points)
    assert search.results_.filter("degenerate")["disco"].max() > search.best_score_
    assert not search.results_["degenerate"][search.best_index_]


@pytest.mark.parametrize(("index", "min_success_count"), [(None, 9), ("disco", 9), ("dbcv", 8)])
def test_search_selects_near_optimal_eps_on_noisy_rings(index, min_success_count):
    grid = np.geomspace(0.01, 1, 20)
    success_count = 0
    for seed, noise_fraction in enumerate(np.linspace(0.05, 0.2, 10)):
        points, truth = make_noisy_rings(1000, noise_fraction, seed)
        aris = [adjusted_rand_score(truth, DBSCAN(eps).fit_predict(points)) for eps in grid]
        search = cvi.ClusterSearch(DBSCAN(), {"eps": grid}, index).fit(points)
        success_count += aris[search.best_index_] >= max(aris) - 0.05
    assert success_count >= min_success_count


def test_search_raises_if_all_candidates_are_degenerate():
    search = cvi.ClusterSearch(DBSCAN(), {"eps": [2.0]}).fit(X)
    with pytest.raises(ValueError, match=r"degenerate.*of 2, 2 have fewer than two clusters"):
        search.set_params(param_grid={"eps": [1e-6, 100.0]}).fit(X)
    assert search.results_["degenerate"].to_list() == [True, True]
    assert not hasattr(search, "labels_")


def test_search_applies_max_share_and_max_noise():
    with pytest.raises(ValueError, match=r"max_share=0\.3"):
        cvi.ClusterSearch(DBSCAN(), {"eps": [2.0]}, max_share=0.3).fit(X)
    with pytest.raises(ValueError, match=r"max_noise=0\.01"):
        cvi.ClusterSearch(DBSCAN(), {"eps": [0.4]}, max_noise=0.01).fit(X)


def test_pipeline_is_scored_on_input_of_first_tuned_step():
    pipeline = make_pipeline(StandardScaler(), PCA(), KMeans(n_init=1))
    grid = {"kmeans__n_clusters": [2, 3], "pca__n_components": [1, 2]}
    search = cvi.ClusterSearch(pipeline, grid, "calinski_harabasz").fit(X)

    scaled = search.best_estimator_[0].transform(X)
    assert search.best_estimator_[1].n_components_ == search.best_params_["pca__n_components"]
    score = cvi.evaluate(scaled, search.labels_, "calinski_harabasz")
    assert search.best_score_ == pytest.approx(score)
    assert search.results_["clusters"].to_list() == [2, 2, 3, 3]
    np.testing.assert_array_equal(search.predict(X), search.labels_)


def test_shared_steps_are_fitted_once(capsys):
    pipeline = make_pipeline(FunctionTransformer(log_transform_call), DBSCAN())
    cvi.ClusterSearch(pipeline, {"dbscan__eps": [1.0, 2.0, 3.0]}).fit(X)
    assert capsys.readouterr().out == "transforming\n"


def log_transform_call(points):
    print("transforming")
    return points


def test_grid_can_replace_pipeline_steps():
    grid = {"standardscaler": ["passthrough", StandardScaler()], "dbscan": [DBSCAN(2), KMeans(2)]}
    search = cvi.ClusterSearch(make_pipeline(StandardScaler(), DBSCAN()), grid).fit(X)
    assert search.results_["clusters"].to_list() == [3, 1, 2, 2]
    assert not hasattr(grid["dbscan"][0], "labels_")


@pytest.mark.parametrize(
    "metric_options",
    [
        {"metric": "cityblock"},
        {"metric": "minkowski", "p": 1},
        {"metric": "minkowski", "p": 2, "metric_params": {"p": 1}},
    ],
)
@pytest.mark.filterwarnings("ignore:Parameter p is found")
def test_search_resolves_manhattan_aliases(metric_options):
    search = cvi.ClusterSearch(DBSCAN(**metric_options), {"eps": [2.0]}).fit(X)
    assert search.best_score_ == cvi.evaluate(X, search.labels_, metric="manhattan")


def test_parallel_search_matches_serial_search():
    search = cvi.ClusterSearch(KMeans(n_init=1, random_state=0), CLUSTER_COUNT_GRID)
    serial, parallel = (clone(search).set_params(n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    assert_frame_equal(serial.results_, parallel.results_)
    np.testing.assert_array_equal(parallel.best_estimator_.labels_, serial.labels_)


def test_search_supports_clone_pickle_and_outer_pipeline():
    search = cvi.ClusterSearch(KMeans(n_init=2), CLUSTER_COUNT_GRID, n_jobs=1)
    assert is_clusterer(search)
    assert clone(search).get_params()["estimator__n_init"] == 2
    with pytest.raises(NotFittedError):
        search.predict(X)

    fitted_search = make_pipeline(StandardScaler(), search).fit(pl.DataFrame(X).to_pandas())[-1]
    restored = pickle.loads(pickle.dumps(fitted_search))
    assert_frame_equal(restored.results_, fitted_search.results_)
    assert (restored.best_params_, restored.n_features_in_) == ({"n_clusters": 3}, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((DBSCAN(), {"eps": [2.0, 0.2]}, "dcsi"), ValueError, r"eps=0\.2 has noise.*disco.*dbcv"),
        ((DBSCAN(), {}, "disko"), ValueError, "unknown index"),
        ((DBSCAN(), {}, ["disco", "dbcv"]), ValueError, "one index"),
        ((DBSCAN(), []), ValueError, "no setting"),
        ((DBSCAN(metric="minkowski", p=2, metric_params={"w": [1, 9]}), {}), ValueError, "with w"),
        ((DBSCAN(), {"eps": [-1]}), ValueError, "1 of 1 candidates failed.*eps"),
        ((DBSCAN(metric="chebyshev"), {}), ValueError, "chebyshev.*metric="),
        ((PCA(), {}), TypeError, "not a clusterer"),
    ],
)
def test_invalid_search_arguments_are_rejected(arguments, error, message):
    with pytest.raises(error, match=message):
        cvi.ClusterSearch(*arguments).fit(X)


@pytest.mark.parametrize("make_dataset", [make_nested_blobs, make_ratings])
def test_default_selection_recovers_clusters_that_max_disco_misses(make_dataset):
    points, truth = make_dataset()
    search = cvi.ClusterSearch(DBSCAN(), {"eps": np.geomspace(0.5, 20, 12)})
    assert compute_ari(truth, search.fit_predict(points)) > 0.95
    assert search.has_structure_
    highest_disco = search.results_.filter(pl.col("disco") == pl.col("disco").max())
    assert not highest_disco["chosen"].any()


def test_search_selects_enough_pca_components_on_digits():
    points, truth = load_digits(return_X_y=True)
    pipeline = make_pipeline(PCA(), KMeans(10, n_init=3, random_state=0))
    search = cvi.ClusterSearch(pipeline, {"pca__n_components": [1, 2, 20]}).fit(points)
    assert compute_ari(truth, search.labels_) > 0.55


@pytest.mark.parametrize("index", [None, "silhouette"])
def test_search_respects_cluster_count_bounds(index):
    search = cvi.ClusterSearch(KMeans(n_init=2, random_state=0), CLUSTER_COUNT_GRID, index)
    assert search.set_params(min_clusters=5).fit(X).best_params_ == {"n_clusters": 6}
    with pytest.raises(ValueError, match="4 have a cluster count outside min_clusters"):
        search.set_params(min_clusters=7).fit(X)


def test_search_samples_distributions_reproducibly():
    search = cvi.ClusterSearch(DBSCAN(), {"eps": stats.uniform(1, 2)}, n_iter=3, random_state=0)
    assert search.fit(X).results_["param_eps"].n_unique() == 3
    assert_frame_equal(clone(search).fit(X).results_, search.results_)


def test_failed_candidate_is_recorded_in_results():
    with pytest.warns(FitFailedWarning, match="1 of 2"):
        search = cvi.ClusterSearch(DBSCAN(), {"eps": [-1.0, 2.0]}).fit(X)
    assert search.best_index_ == 1
    assert search.results_["error"].str.contains("eps").to_list() == [True, None]
    assert cvi.plot.sweep(search.results_).data["shape"].to_list() == ["degenerate", "usable"]


def test_search_warns_if_data_has_no_cluster_structure():
    uniform_points = np.random.default_rng(0).random((1000, 2))
    with pytest.warns(UserWarning, match="no real structure"):
        assert (
            not cvi.ClusterSearch(KMeans(n_init=1), CLUSTER_COUNT_GRID)
            .fit(uniform_points)
            .has_structure_
        )


def test_integer_sample_weights_equal_repeated_rows():
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    search = cvi.ClusterSearch(DBSCAN(), {"eps": [0.5, 2.0]})
    repeated = clone(search).fit(np.repeat(X, weights, axis=0))
    assert_frame_equal(search.fit(X, sample_weight=weights).results_, repeated.results_)
    with pytest.raises(ValueError, match="non-negative integers"):
        search.fit(X, sample_weight=weights / 2)


class CategoricalKMeans(KMeans):
    def fit_predict(self, X, y=None, categorical=None):
        return super().fit_predict(np.delete(X, categorical, axis=1))


def test_categorical_columns_are_scored_as_categories():
    mixed = np.column_stack([X, TRUTH])
    search = cvi.ClusterSearch(CategoricalKMeans(n_init=2), CLUSTER_COUNT_GRID).fit(
        mixed, categorical=[2]
    )
    frame = pl.DataFrame(X).with_columns(kind=pl.Series(TRUTH).cast(pl.String))
    assert search.best_score_ == pytest.approx(cvi.evaluate(frame, TRUTH, metric="gower"))


@pytest.mark.parametrize(
    "pipeline",
    [
        make_pipeline(make_pipeline(StandardScaler(), DBSCAN(0.4))),
        make_pipeline(FunctionTransformer(lambda x: (x - x.mean(0)) / x.std(0)), DBSCAN(0.4)),
    ],
)
def test_search_supports_nested_pipelines_and_lambdas(pipeline):
    search = cvi.ClusterSearch(pipeline, {}).fit(X * [1, 1000])
    scaled = StandardScaler().fit_transform(X)
    assert search.best_score_ == pytest.approx(cvi.evaluate(scaled, search.labels_))


@pytest.mark.parametrize("points", [pl.DataFrame({"x": X}), pl.LazyFrame(X), pl.Series(X.tolist())])
def test_search_accepts_polars_input(points):
    assert compute_ari(TRUTH, cvi.ClusterSearch(DBSCAN(), {"eps": [2.0]}).fit_predict(points)) == 1


def test_search_supports_multiprocessing_backend():
    with joblib.parallel_config("multiprocessing"):
        search = cvi.ClusterSearch(DBSCAN(algorithm="kd_tree"), {"eps": [0.1, 2.0]}, n_jobs=2)
        assert search.fit(X).best_index_ == 1


def test_search_labels_incomplete_rows_as_noise_and_rejects_mostly_missing():
    points = X.copy()
    points[:5, 1] = np.nan
    labels = cvi.ClusterSearch(DBSCAN(), {"eps": [2.0]}).fit_predict(points)
    assert (labels[:5] == -1).all()
    assert compute_ari(TRUTH[5:], labels[5:]) == 1
    points[::3, 0] = points[1::3, 0] = np.nan
    with pytest.raises(ValueError, match=r"would exclude.*X\[0\]"):
        cvi.ClusterSearch(HDBSCAN(copy=True), {}).fit(points)


BINARY_FEATURES = (
    np.random.default_rng(0).random((600, 30)) < np.repeat(np.eye(3), 10, 1)[TRUTH] * 0.8 + 0.02
)


@pytest.mark.parametrize(
    ("metric", "points", "eps"),
    [
        ("haversine", X / 50, 0.04),
        ("hamming", BINARY_FEATURES, 0.15),
        ("jaccard", BINARY_FEATURES, 0.35),
        ("correlation", BINARY_FEATURES.astype(float), 0.3),
        ("precomputed", squareform(pdist(X)), 2.0),
        ("precomputed", pdist(X), 2.0),
    ],
)
def test_search_scores_with_metric_of_clusterer(metric, points, eps):
    search = cvi.ClusterSearch(DBSCAN(metric=metric), {"eps": [eps]}).fit(points)
    assert search.best_score_ == pytest.approx(cvi.evaluate(points, search.labels_, metric=metric))


TEXTS = [" ".join(f"w{word}" for word in np.flatnonzero(row)) for row in BINARY_FEATURES]


@pytest.mark.parametrize(
    ("encoder", "samples", "grid"),
    [
        (TfidfVectorizer(), [*TEXTS[:-1], ""], {}),
        (TfidfVectorizer(), TEXTS, {"tfidfvectorizer__use_idf": [True, False]}),
        (OneHotEncoder(), BINARY_FEATURES.astype(str), {}),
    ],
)
def test_search_supports_encoders_with_sparse_output(encoder, samples, grid):
    pipeline = make_pipeline(encoder, DBSCAN(metric="cosine"))
    search = cvi.ClusterSearch(pipeline, {"dbscan__eps": [0.01, 0.12, 0.3], **grid}).fit(samples)
    assert compute_ari(TRUTH, search.labels_) > 0.9
