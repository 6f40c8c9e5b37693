"""`cluster` and model selection on input that is not a set of clean, low-dimensional blobs."""

from pathlib import Path

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from cluster_datasets import compute_ari, make_gaussian_blobs, make_noisy_rings, make_ring
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_digits, load_wine, make_circles

PENGUINS_PATH = Path(__file__).parents[4] / "shared/real/penguins.parquet"


def run_cluster(points, **options):
    return cvi.evaluate(points, None, "cluster", **options)


def make_touching_blobs(feature_count=20, rows_per_cluster=300, separation=3.5):
    return make_gaussian_blobs(np.eye(feature_count)[:4] * separation, rows_per_cluster)


def test_digits_are_recovered():
    points, truth = load_digits(return_X_y=True)
    assert compute_ari(truth, run_cluster(points)) > 0.75


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "gower", "precomputed"])
def test_touching_clusters_are_separated_under_each_metric(metric):
    points, truth = make_touching_blobs(feature_count=10, separation=4.5)
    features = cdist(points, points) if metric == "precomputed" else points
    assert compute_ari(truth, run_cluster(features, metric=metric)) > 0.85


def test_touching_clusters_along_one_feature_are_separated():
    points, truth = make_gaussian_blobs([[0] * 10, [6] + [0] * 9], rows_per_cluster=500)
    assert compute_ari(truth, run_cluster(points)) > 0.95


def test_sparse_topics_are_recovered():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(4), 150)
    rates = 0.01 + 0.12 * (np.arange(400) // 100 == truth[:, None])
    counts = sparse.csr_array(rng.poisson(rates))
    assert compute_ari(truth, run_cluster(counts, metric="cosine")) > 0.9


def test_labels_propagate_from_sample_and_ignore_row_order():
    points, truth = make_touching_blobs(feature_count=6, rows_per_cluster=4000, separation=4)
    labels = run_cluster(points)
    assert compute_ari(truth, labels) > 0.95
    np.testing.assert_array_equal(run_cluster(points[::-1])[::-1], labels)


@pytest.mark.parametrize("distribution", ["normal", "uniform", "lognormal", "exponential"])
def test_unimodal_sample_is_one_cluster_with_little_noise(distribution):
    draw_sample = getattr(np.random.default_rng(0), distribution)
    results = [run_cluster(draw_sample(size=(500, count))) for count in (2, 3, 5, 10, 30, 100)]
    assert [labels.max() for labels in results] == [0] * 6
    assert max((labels == -1).mean() for labels in results) < 0.05


@pytest.mark.parametrize("noise_std", [0, 0.02])
def test_rings_rotated_into_many_features_stay_whole(noise_std):
    rng = np.random.default_rng(0)
    points, truth = make_circles(1500, noise=0.03, factor=0.4, random_state=0)
    rotation = np.linalg.qr(rng.normal(size=(20, 20)))[0][:2]
    rotated = points @ rotation + noise_std * rng.normal(size=(1500, 20))
    assert compute_ari(truth, run_cluster(rotated)) > 0.98


def test_thin_ring_is_rarely_cut():
    rng = np.random.default_rng(0)
    assert sum(run_cluster(make_ring(rng, 3000, std=0.01)).max() > 0 for _ in range(20)) <= 3


def test_sparse_background_around_rings_is_noise():
    samples = [make_noisy_rings(1000, 0.08, seed) for seed in range(10)]
    recalls = [(run_cluster(points)[truth == -1] == -1).mean() for points, truth in samples]
    assert sum(recall > 0.25 for recall in recalls) >= 6


def test_rounded_gaussian_and_regular_grid_have_little_noise():
    rounded = np.random.default_rng(0).normal(size=(3000, 2)).round(1)
    grid = np.indices((40, 40)).reshape(2, -1).T
    assert (run_cluster(rounded) == 0).mean() > 0.98
    assert (run_cluster(grid) == 0).all()


@pytest.mark.parametrize("cluster_count", [1, 2])
def test_integer_feature_does_not_slice_clusters(cluster_count):
    rng, truth = np.random.default_rng(0), np.arange(30_000) % cluster_count
    ages = rng.normal(40 + 100 * truth, 12).round()
    labels = run_cluster(np.column_stack([ages / 12, rng.normal(size=30_000)]))
    assert labels.max() == cluster_count - 1
    assert compute_ari(truth, labels.clip(0)) > 0.99


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
@pytest.mark.parametrize("cluster_count", [1, 3])
def test_clusters_do_not_repeat_a_discrete_feature(metric, cluster_count):
    points, truth = make_gaussian_blobs([[0, 0], [12, 0], [0, 12]][:cluster_count], 400)
    codes = pl.Series("code", np.random.default_rng(1).integers(0, 3, len(truth)) * 5)
    frame = pl.DataFrame(points).with_columns(codes.cast(pl.String) if metric == "gower" else codes)
    assert compute_ari(truth, run_cluster(frame, metric=metric).clip(0)) > 0.99


def test_discrete_feature_that_agrees_with_clusters_does_not_remove_them():
    points, truth = make_gaussian_blobs([[0, 0], [12, 0], [0, 12]], 200)
    assert compute_ari(truth, run_cluster(np.column_stack([points, truth]))) > 0.99


@pytest.mark.parametrize("feature_count", [2, 10])
@pytest.mark.parametrize(("copy_count", "noise_std"), [(2, 1e-6), (5, 1e-12), (20, 1e-4)])
def test_near_duplicates_cluster_like_exact_duplicates(feature_count, copy_count, noise_std):
    centers = np.outer([0, 12, 24], np.ones(feature_count))
    points, truth = (np.repeat(x, copy_count, 0) for x in make_gaussian_blobs(centers, 200))
    labels = run_cluster(np.random.default_rng(1).normal(points, noise_std))
    assert labels.max() == 2
    assert compute_ari(truth, labels) > 0.98


def test_isolated_repeated_row_is_a_cluster():
    points, truth = make_gaussian_blobs([[0, 0], [50, 50], [62, 50]], [5000, 1000, 1000], [0, 1, 1])
    assert compute_ari(truth, run_cluster(points)) > 0.99


@pytest.mark.parametrize("feature_count", [2, 20])
@pytest.mark.parametrize("group_size", [6, 30])
def test_small_distant_group_is_a_cluster_unless_below_min_cluster_size(feature_count, group_size):
    centers = np.outer([0, 40], np.ones(feature_count))
    points, truth = make_gaussian_blobs(centers, [2000, group_size], std=[1, 0.1])
    assert run_cluster(points)[truth == 1].tolist() == [1] * group_size
    labels = run_cluster(points, min_cluster_size=50)
    assert labels[truth == 1].tolist() == [-1] * group_size
    assert (labels[truth == 0] == 0).mean() > 0.99


@pytest.mark.parametrize("options", [{}, {"eps": 0.5}, {"n_clusters": 10}])
def test_min_cluster_size_bounds_every_cluster(options):
    centers = np.indices((3, 3)).reshape(2, -1).T * 8
    points, _ = make_gaussian_blobs(centers, [40, 200, 60, 90, 30, 300, 45, 70, 150])
    labels = run_cluster(points, min_cluster_size=120, **options)
    assert labels.max() > 0
    assert np.bincount(labels[labels >= 0]).min() >= 120


@pytest.mark.parametrize("feature_count", [1, 2, 10])
@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_requested_count_gives_clusters_of_useful_size(distribution, feature_count):
    points = getattr(np.random.default_rng(0), distribution)(size=(1000, feature_count))
    labels = run_cluster(points, n_clusters=4)
    assert labels.max() == 3
    assert (labels == 3).sum() >= 20


def test_requested_count_gives_clusters_of_useful_size_under_gower():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=1000), "y": rng.lognormal(size=1000)})
    frame = frame.with_columns(plan=pl.Series(rng.choice(list("abc"), 1000, p=[0.7, 0.29, 0.01])))
    sizes = np.bincount(run_cluster(frame, n_clusters=4, metric="gower").clip(0))
    assert len(sizes) == 4
    assert sizes.max() < 700


def test_requested_count_refines_supported_clusters():
    points, truth = make_circles(1000, noise=0.03, factor=0.4, random_state=0)
    labels = run_cluster(points, n_clusters=3)
    assert len(set(zip(labels[labels >= 0], truth[labels >= 0], strict=True))) == 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_clusters": 0}, ValueError, "n_clusters"),
        ({"min_cluster_size": 0}, ValueError, "min_cluster_size"),
        ({"n_clusters": 2, "max_clusters": 3}, ValueError, "left out if min_clusters"),
        ({"n_clusters": 2, "eps": 1}, ValueError, "n_clusters is given"),
        ({"standardize": "yes"}, ValueError, "True, False or 'auto'"),
    ],
)
def test_invalid_options_are_rejected(options, error, message):
    with pytest.raises(error, match=message):
        cvi.cluster("x", **options)


def test_auto_standardize_scales_only_columns_in_different_units():
    wine, truth = load_wine(return_X_y=True)
    for features in (wine, pl.DataFrame(wine)):
        np.testing.assert_array_equal(run_cluster(features), run_cluster(wine, standardize=True))
    assert compute_ari(truth, run_cluster(wine)) > 0.75
    np.testing.assert_array_equal(
        run_cluster(wine, eps=30), run_cluster(wine, eps=30, standardize=False)
    )
    blobs, _ = make_gaussian_blobs([[0, 0], [500, 0]], 300)
    np.testing.assert_array_equal(
        run_cluster(blobs, n_clusters=5), run_cluster(blobs, n_clusters=5, standardize=False)
    )


@pytest.mark.skipif(not PENGUINS_PATH.exists(), reason="the penguins data set is absent")
def test_unscaled_penguins_are_recovered():
    penguins = pl.read_parquet(PENGUINS_PATH)
    labels = penguins.select(cvi.cluster(pl.col("^.*_(mm|g)$"))).to_series()
    assert compute_ari(penguins["species"], labels) > 0.75


def test_selection_accepts_a_supported_dominant_cluster():
    points, truth = make_gaussian_blobs([[0, 0], [30, 0], [0, 30]], [1900, 50, 50])
    grid = {"n_clusters": range(2, 8)}
    for index in (None, "dbcv"):
        search = cvi.ClusterSearch(KMeans(n_init=3, random_state=0), grid, index).fit(points)
        assert compute_ari(truth, search.labels_) > 0.95
        assert search.has_structure_
    chosen = cvi.evaluate(points, None, "sweep", truth=truth).filter("chosen")
    assert chosen.select(pl.col("ari") > 0.95, "degenerate", "reason").row(0) == (True, False, None)


def test_selection_rejects_one_cluster_for_each_repeated_value():
    points = np.random.default_rng(0).integers(1, 6, (2000, 2))
    table = cvi.evaluate(points, None, "sweep")
    assert not table["chosen"].any()
    assert set(table["reason"]) == {
        "one cluster for each repeated value",
        "fewer than two clusters",
    }
    with pytest.raises(ValueError, match="2 have one cluster for each repeated value"):
        cvi.ClusterSearch(DBSCAN(), {"eps": [0.2, 0.5, 3]}).fit(points)


def test_has_structure_follows_the_structure_test():
    search = cvi.ClusterSearch(KMeans(n_init=3, random_state=0), {"n_clusters": range(2, 8)})
    assert search.fit(make_touching_blobs()[0]).best_params_ == {"n_clusters": 4}
    assert search.has_structure_
    with pytest.warns(UserWarning, match="no real structure"):
        search.fit(np.random.default_rng(0).exponential(size=(600, 20)))
    assert not search.has_structure_


@pytest.mark.parametrize("metric", ["euclidean", "gower", "hamming", "jaccard"])
def test_requested_count_is_exact_on_tied_data(metric):
    rng = np.random.default_rng(0)
    for _ in range(25):
        shape, count = (rng.integers(1, 120), rng.integers(1, 7)), rng.integers(1, 12)
        points = rng.integers(0, rng.integers(1, 6), shape) ** rng.integers(1, 4)
        labels = run_cluster(points, n_clusters=count, metric=metric)
        assert labels.max() + 1 == min(count, len(np.unique(points, axis=0)))
