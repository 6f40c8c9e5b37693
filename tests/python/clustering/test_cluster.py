"""`cluster`, `sweep` and `plot.sweep`."""

import re
import runpy

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from cluster_datasets import (
    EXAMPLES_DIRECTORY,
    compute_ari,
    make_gaussian_blobs,
    make_narrow_gap,
    make_nested_blobs,
    make_noisy_rings,
    make_ratings,
    make_ring,
)
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_moons


def run_cluster(points, **options):
    return cvi.evaluate(points, None, "cluster", **options)


def run_sweep(points, **options):
    return cvi.evaluate(points, None, "sweep", **options)


@pytest.mark.parametrize(("eps", "min_pts"), [(1.0, 5), (2.0, 12), (0.5, 2), (1.0, 1), (9.0, 999)])
def test_cluster_with_eps_matches_scikit_learn_core_rows_and_noise(eps, min_pts):
    points = np.random.default_rng(0).integers(0, 30, (600, 2)).astype(float)
    reference, labels = (
        DBSCAN(eps, min_samples=min_pts).fit(points),
        run_cluster(points, eps=eps, min_pts=min_pts),
    )
    np.testing.assert_array_equal(labels == -1, reference.labels_ == -1)
    core_indices = reference.core_sample_indices_
    pairs = set(zip(labels[core_indices], reference.labels_[core_indices], strict=True))
    assert len(pairs) == len(set(labels[core_indices])) == reference.labels_.max() + 1


DATASETS = {
    "nested blobs": make_nested_blobs(),
    "ratings": make_ratings(),
    "moons": make_moons(1000, noise=0.07, random_state=0),
    "20 features": make_gaussian_blobs(np.eye(20)[:5] * 12),
    "unequal": make_gaussian_blobs(
        [[0, 0], [9, 0], [0, 22]], rows_per_cluster=[900, 80, 300], std=[1, 0.3, 2.5]
    ),
}


@pytest.mark.parametrize("name", DATASETS)
def test_cluster_and_sweep_recover_known_clusters(name):
    points, truth = DATASETS[name]
    labels = run_cluster(points)
    assert labels.max() == truth.max()
    assert compute_ari(truth, labels) > 0.95
    assert run_sweep(points, truth=truth).filter("chosen")["ari"].item() > 0.9


def test_cluster_assigns_tails_of_overlapping_blobs():
    points, truth = make_gaussian_blobs([[0, 0], [0, 5], [5, 0], [5, 5]], rows_per_cluster=300)
    assert compute_ari(truth, run_cluster(points)) > 0.9


def test_cluster_splits_at_long_narrow_gap():
    samples = [make_narrow_gap(seed=seed) for seed in range(10)]
    assert sum(compute_ari(truth, run_cluster(points)) > 0.95 for points, truth in samples) >= 8


@pytest.mark.parametrize("feature_count", [1, 2, 8])
@pytest.mark.parametrize("outlier_count", [1, 2, 3])
def test_cluster_labels_distant_outliers_as_noise(feature_count, outlier_count):
    points, truth = make_gaussian_blobs(
        [[0] * feature_count, [20] * feature_count], rows_per_cluster=300
    )
    outliers = np.outer([500, -900, 3000][:outlier_count], np.ones(feature_count))
    labels = run_cluster(np.vstack([points, outliers]))
    assert labels[len(points) :].tolist() == [-1] * outlier_count
    assert compute_ari(truth, labels[: len(points)]) > 0.99


def test_cluster_rarely_labels_heavy_tails_as_noise():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 1000)
    samples = [rng.standard_t(5, (2000, 2)) + 12 * truth[:, None] for _ in range(20)]
    assert sum(compute_ari(truth, run_cluster(points)) > 0.95 for points in samples) >= 14


def test_cluster_labels_background_as_noise_and_keeps_dense_cluster():
    points, truth = make_gaussian_blobs([[0, 0], [12, 0]], rows_per_cluster=500, std=[0.3, 1.5])
    outliers = np.random.default_rng(1).uniform([-10, -15], [25, 15], (300, 2))
    is_noise = run_cluster(np.vstack([points, outliers])) == -1
    assert is_noise[len(points) :].mean() > 0.7
    assert is_noise[: len(points)][truth == 0].mean() < 0.01


@pytest.mark.parametrize("row_count", [100, 300])
def test_cluster_rarely_splits_ring_at_random_gaps(row_count):
    rng = np.random.default_rng(0)
    assert sum(run_cluster(make_ring(rng, row_count)).max() == 0 for _ in range(50)) >= 45


def test_cluster_does_not_split_off_duplicated_rows():
    points, _ = make_gaussian_blobs([[0, 0]], rows_per_cluster=500)
    assert run_cluster(np.vstack([points, np.repeat(points[:3], 200, axis=0)])).max() == 0


@pytest.mark.parametrize("row_count", [1, 2, 1000, 20_000, 100_000])
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_cluster_returns_one_cluster_for_unstructured_data(distribution, row_count):
    labels = run_cluster(getattr(np.random.default_rng(0), distribution)(size=(row_count, 2)))
    assert labels.max() == 0
    assert (labels == 0).mean() > 0.97


def test_cluster_and_sweep_recover_rings_among_outliers():
    points, truth = make_noisy_rings(2000, 0.1, seed=0)
    table, labels = run_sweep(points, truth=truth), run_cluster(points)
    assert labels.max() == 1
    assert (
        min(compute_ari(truth, labels), table.filter("chosen")["ari"].item())
        > table["ari"].max() - 0.05
    )


def test_approximate_search_recovers_known_clusters():
    points, truth = make_gaussian_blobs(np.eye(64)[:6] * 20, rows_per_cluster=500)
    assert compute_ari(truth, run_cluster(points, exact=False)) > 0.99
    assert run_sweep(points, truth=truth, exact=False).filter("chosen")["ari"].item() > 0.99


def test_narrow_gap_split_respects_bounds_and_ignores_row_order():
    points, _ = make_narrow_gap()
    np.testing.assert_array_equal(run_cluster(points[::-1])[::-1], run_cluster(points))
    assert run_cluster(points, max_clusters=1).max() == 0
    assert run_cluster(points, min_clusters=3).max() == 2


def test_cluster_and_sweep_respect_cluster_count_bounds():
    points, truth = make_nested_blobs()
    assert compute_ari(truth // 4, run_cluster(points, max_clusters=2)) > 0.98
    assert run_cluster(points, min_clusters=11).max() == 10
    assert run_sweep(points, max_clusters=2).filter("chosen")["clusters"].item() == 2
    assert not run_sweep(points, min_clusters=500)["chosen"].any()
    with pytest.raises(ValueError, match="at least min_clusters"):
        cvi.cluster("x", min_clusters=3, max_clusters=2)
    with pytest.raises(ValueError, match="left out if min_clusters"):
        cvi.cluster("x", eps=1, max_clusters=2)


def test_sweep_equals_compare_on_cluster_labels():
    points, truth = make_noisy_rings(400, 0.1, seed=1)
    frame = pl.DataFrame({"x": points, "truth": truth})
    table = frame.select(cvi.sweep(pl.all(), truth="truth", min_pts=7)).unnest("sweep")
    names = list(map(str, table["eps"]))
    frame = frame.with_columns(
        **{eps: cvi.cluster("x", eps=float(eps), min_pts=7) for eps in names}
    )
    compared = cvi.compare("x", names, {"disco": {"min_pts": 7}}, noise=-1)
    expected = frame.select(compared).unnest("compare").drop("labels")
    assert table.columns == ["eps", *expected.columns, "ari", "chosen", "reason"]
    np.testing.assert_allclose(table[expected.columns].to_numpy(), expected.to_numpy(), atol=1e-12)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_cluster_and_sweep_handle_groups_and_nulls(engine):
    x = [*range(30), *range(100, 120), None]
    frame = pl.LazyFrame({"x": x * 2, "g": [0] * 51 + [1] * 51})
    labels = frame.select(cvi.cluster("x").over("g")).collect(engine=engine).to_series()
    assert labels.dtype == pl.Int32
    assert labels.to_list() == ([0] * 30 + [1] * 20 + [None]) * 2
    tables = frame.group_by("g").agg(cvi.sweep("x")).collect(engine=engine)["sweep"]
    assert [table.struct.field("chosen").sum() for table in tables] == [1, 1]
    assert frame.clear().select(cvi.sweep("x")).collect(engine=engine).is_empty()


def test_sweep_chart_circles_chosen_labeling():
    table = run_sweep(make_nested_blobs()[0])
    chart = cvi.plot.sweep(table)
    assert chart.data.filter("chosen")["x"].item() == table.filter("chosen")["eps"].item()
    assert chart.to_dict()["layer"][-1]["transform"] == [{"filter": "datum.chosen"}]


def test_synthetic_study_example_prints_correlations(capsys):
    runpy.run_path(str(EXAMPLES_DIRECTORY / "synthetic_study.py"))["main"](
        rows_per_class=40, steps=2
    )
    printed = capsys.readouterr().out
    assert "over 38 data sets" in printed
    assert re.search(r"\bdcsi\W+0\.\d\d", printed)
