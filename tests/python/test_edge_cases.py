"""Edge cases that can cause overflow, loss of precision or a crash, with expected values."""

import math

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, compute_scores, make_blob_frame, select_table, to_approx
from polars_cvi._registry import INDICES
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn import metrics


def make_1d_frame(**classes):
    """Return a frame with one feature, given the values of each class."""
    rows = [(float(x), label) for label, values in classes.items() for x in values]
    return pl.DataFrame(rows, schema=["x", "label"], orient="row")


def make_simplices(feature_count, scale):
    """Return two classes of four rows, √2 apart within a class and √20 between, times `scale`."""
    points = np.zeros((8, feature_count))
    points[range(8), range(8)] = 1
    points[:4, 8] = points[4:, 9] = 3
    return pl.DataFrame({"f": points * scale, "label": [0] * 4 + [1] * 4})


@pytest.mark.parametrize("feature_count", [384, 4096])
@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e6])
def test_high_dimensional_features_do_not_overflow_or_underflow(feature_count, scale):
    intra_distance, inter_distance = math.sqrt(2), math.sqrt(20)
    normalized_difference = 1 - intra_distance / inter_distance
    expected = {
        "dcsi": inter_distance / (inter_distance + intra_distance),
        "dunn": inter_distance / intra_distance,
        "calinski_harabasz": 37.0,
        "davies_bouldin": 2 * math.sqrt(0.75 / 18.5),
        "silhouette": normalized_difference,
        "dsi": 1.0,
        "n1": 0.75,
        "n2": inter_distance / (inter_distance + intra_distance),
        "n3": 1.0,
        "lsc": 0.5,
    }
    df = make_simplices(feature_count, scale)
    assert compute_scores(df, "f", indices=list(expected), metric="euclidean") == to_approx(
        expected
    )
    assert df.select(cvi.disco("f", "label", min_pts=2)).item() == to_approx(normalized_difference)
    squared_difference = 1 - (intra_distance / inter_distance) ** 2
    variants = {
        "canonical": squared_difference,
        "matlab": squared_difference,
        "hdbscan": normalized_difference,
        "permetrics": normalized_difference,
    }
    for variant, expected_dbcv in variants.items():
        assert df.select(cvi.dbcv("f", "label", variant=variant)).item() == to_approx(expected_dbcv)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_tf_idf_rows_match_scipy_and_scikit_learn(metric):
    rng = np.random.default_rng(0)
    label = np.arange(60) % 3
    counts = np.zeros((60, 2000))
    for row, topic in zip(counts, label, strict=True):
        row[topic * 10 + rng.choice(12, 4)] = rng.random(4) + 0.1
        row[rng.integers(2000)] = 1
    rows = counts / np.linalg.norm(counts, axis=1, keepdims=True)
    df = pl.DataFrame({"f": rows, "label": label})
    scores = compute_scores(df, "f", metric=metric)

    distances = cdist(rows, rows, metric)
    np.fill_diagonal(distances, 0)
    is_same_class = label[:, None] == label
    assert scores["dunn"] == to_approx(
        distances[~is_same_class].min() / distances[is_same_class].max()
    )
    assert scores["silhouette"] == to_approx(
        metrics.silhouette_score(distances, label, metric="precomputed")
    )
    assert all(INDICES[name].low <= value <= INDICES[name].high for name, value in scores.items())


@pytest.mark.parametrize("feature_count", [2, 384])
def test_float32_keeps_precision_far_from_origin(feature_count):
    rng = np.random.default_rng(0)
    label = np.arange(90) % 3
    points = (rng.normal(size=(90, feature_count)) + label[:, None] + 1e4).astype(np.float32)
    float32_frame, float64_frame = (
        pl.DataFrame({"f": values, "label": label}) for values in (points, points.astype(float))
    )
    assert compute_scores(float32_frame, "f") == to_approx(compute_scores(float64_frame, "f"), 1e-5)


@pytest.mark.parametrize("feature_count", [2, 384])
def test_scores_are_invariant_to_large_offset(feature_count):
    rng = np.random.default_rng(0)
    label = np.arange(90) % 3
    offset_points = rng.normal(size=(90, feature_count)) + label[:, None] + 1e7
    # Subtracting the offset is exact, so both frames hold the same points.
    offset_frame, centered_frame = (
        pl.DataFrame({"f": values, "label": label})
        for values in (offset_points, offset_points - 1e7)
    )
    assert compute_scores(offset_frame, "f") == to_approx(compute_scores(centered_frame, "f"))


def test_scores_for_identical_rows_within_each_class():
    scores = compute_scores(make_1d_frame(a=[0] * 12, b=[1] * 12), "x")
    perfect_scores = dict.fromkeys(
        ["dcsi", "disco", "dbcv", "silhouette", "cvnn", "dsi", "n2", "n3"], 1.0
    )
    assert scores == to_approx(
        {
            **perfect_scores,
            "dunn": math.inf,
            "calinski_harabasz": math.inf,
            "davies_bouldin": 0.0,
            "n1": 22 / 24,
            "lsc": 0.5,
            "density": 11 / 23,
            "mmj_sc": 1.0,
            # Each class has one density peak and zero dispersion.
            "lccv": 0.0,
            "cvdd": None,
            "cdbw": None,
            "cls_coef": 1.0,
        }
    )


def test_scores_for_identical_rows_across_classes():
    scores = compute_scores(make_1d_frame(a=[5] * 6, b=[5] * 6), "x")
    zero_indices = [
        "dcsi",
        "disco",
        "dbcv",
        "dunn",
        "calinski_harabasz",
        "silhouette",
        "dsi",
        "lsc",
    ]
    assert scores == to_approx(
        {
            **dict.fromkeys(zero_indices, 0.0),
            "davies_bouldin": math.inf,
            **dict.fromkeys(["cvnn", "lccv", "cvdd", "cdbw"]),
            "mmj_sc": 0.0,
            # The tree is a star around the first row of "a".
            "n1": 5 / 12,
            "n2": 0.5,
            "n3": 5 / 11,
            "density": 5 / 11,
            "cls_coef": 1.0,
        }
    )


@pytest.mark.parametrize("feature_count", [1, 64])
def test_distances_of_1e_minus_9_are_resolved(feature_count):
    step = 2.0**-30
    reference = make_1d_frame(a=[0, 1, 2], b=[5, 6, 8], c=[2**30, 2**30 + 1])
    rescaled = reference.with_columns(f=pl.concat_arr([1 + pl.col("x") * step] * feature_count))
    pair = select_table(rescaled, cvi.dcsi_pairs("f", "label", min_pts=0)).row(0, named=True)
    assert pair["separation"] == pytest.approx(3 * step * math.sqrt(feature_count), rel=1e-9)
    assert pair["dcsi"] == to_approx(3 / 5)
    indices = ["dunn", "silhouette", "disco", "n2", "n3", "lsc"]
    options = {"indices": indices, "metric": "euclidean"}
    assert compute_scores(rescaled, "f", **options) == to_approx(
        compute_scores(reference, "x", **options)
    )


def test_constant_column_does_not_change_scores():
    df = make_blob_frame().with_columns(constant=1e7)
    # DBCV's exponent and the Gower distance that `eps` bounds depend on the feature count.
    indices = [name for name in INDICES if name not in ("dbcv", "density", "cls_coef")]
    padded = compute_scores(df, [*FEATURES, "constant"], indices=indices)
    assert padded == to_approx(compute_scores(df, indices=indices))


def test_scores_for_clusters_of_one_to_three_rows():
    df = make_1d_frame(one=[0], three=[20, 21, 23], two=[10, 11])
    x, label = df.select("x").to_numpy(), df["label"].to_numpy()
    scores = compute_scores(df, "x", metric="euclidean")
    assert scores["silhouette"] == to_approx(metrics.silhouette_score(x, label))
    assert scores["calinski_harabasz"] == to_approx(metrics.calinski_harabasz_score(x, label))
    assert scores["davies_bouldin"] == to_approx(metrics.davies_bouldin_score(x, label))
    assert scores["dunn"] == to_approx(9 / 3)

    # The singleton class is excluded from the scores, but has null rows in the tables.
    pairs = select_table(df, cvi.dcsi_pairs("x", "label"))
    assert pairs.select("label_a", "label_b", "separation", "dcsi").rows() == [
        ("one", "three", None, None),
        ("one", "two", None, None),
        ("three", "two", 9.0, to_approx(9 / 11)),
    ]
    assert scores["dcsi"] == to_approx(9 / 11)
    clusters = select_table(df, cvi.dbcv_clusters("x", "label"))
    assert list(clusters["validity"].is_null()) == [True, False, False]
    rows = df.select(cvi.disco_samples("x", "label"), cvi.silhouette_samples("x", "label"))
    assert rows.row(0) == (0.0, 0.0)


def test_compare_marks_top_scoring_single_cluster_as_degenerate():
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, math.tau, 600), np.repeat([1.0, 1.5], 300)
    rings = np.c_[np.cos(angle), np.sin(angle)] * (radius + rng.normal(0, 0.04, 600))[:, None]
    df = pl.DataFrame(
        {
            "f": np.r_[rings, [[20, 0], [0, 20], [-20, 0]]],
            "rings": [0] * 300 + [1] * 300 + [-1] * 3,
            "one_cluster": [0] * 600 + [-1] * 3,
        }
    )
    ranking = select_table(df, cvi.compare("f", ["rings", "one_cluster"])).sort(
        "disco", descending=True
    )
    assert ranking.select("labels", "degenerate").rows() == [
        ("one_cluster", True),
        ("rings", False),
    ]


def test_extreme_value_in_dropped_row_does_not_change_scores():
    df = make_blob_frame()
    sentinel = pl.DataFrame({"x": [1.7e308], "y": [0.0], "label": [-1]})
    options = {"indices": [name for name, info in INDICES.items() if not info.scores_noise]}
    expected = compute_scores(df, **options, metric="euclidean")
    assert compute_scores(df.vstack(sentinel), **options, metric="euclidean") == to_approx(expected)


def test_extreme_constant_column_does_not_change_scores():
    # DBCV's exponent is the feature count, so the expected frame also has a constant column.
    df, features = make_blob_frame().with_columns(huge=1e300, zero=0.0), [*FEATURES, "huge"]
    assert compute_scores(df, features) == to_approx(compute_scores(df, [*FEATURES, "zero"]))


@pytest.mark.parametrize("index", ["disco", "silhouette", "calinski_harabasz"])
def test_value_that_underflows_other_distances_is_rejected(index):
    df = make_blob_frame().vstack(pl.DataFrame({"x": [0.0], "y": [-1.7e308], "label": [0]}))
    with pytest.raises(pl.exceptions.ComputeError, match=r'"y" has -1\.7e308 in row 90'):
        df.select(getattr(cvi, index)(FEATURES, "label"))


def test_mst_of_distant_high_dimensional_clusters_matches_scipy():
    rng = np.random.default_rng(0)
    cluster = rng.integers(8, size=800)
    points = 10 * rng.normal(size=(8, 64))[cluster] + rng.normal(size=(800, 64))
    tree = minimum_spanning_tree(cdist(points, points)).tocoo()
    is_cross_edge = cluster[tree.row] != cluster[tree.col]
    df = pl.DataFrame({"f": points, "label": cluster})
    expected_n1 = 1 - len({*tree.row[is_cross_edge], *tree.col[is_cross_edge]}) / 800
    assert df.select(cvi.n1("f", "label", metric="euclidean")).item() == to_approx(expected_n1)

    singleton = df.head(1).with_columns(label=pl.lit(1, pl.Int64))
    pairs = select_table(
        df.with_columns(label=pl.lit(0, pl.Int64)).vstack(singleton),
        cvi.dcsi_pairs("f", "label", min_pts=0),
    )
    assert pairs["connectedness_a"].item() == to_approx(tree.data.max())
