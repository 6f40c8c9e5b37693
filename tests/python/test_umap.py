"""The `umap` expression, and the example that repeats the DCSI paper's study of real data."""

import runpy
import threading
from pathlib import Path

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, assert_identical, make_blob_frame, split_into_chunks
from polars_cvi import _native
from scipy.sparse import random_array
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits, make_blobs, make_swiss_roll
from sklearn.manifold import trustworthiness

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def embed_points(points, **options):
    return cvi.evaluate(points, None, "umap", **options)


def test_digits_keep_their_neighbors_and_classes():
    points, labels = load_digits(return_X_y=True)
    embedding = embed_points(points)
    assert (embedding.shape, embedding.dtype) == ((len(points), 2), np.float32)
    # Two principal components score 0.83 and 0.59.
    assert trustworthiness(points, embedding, n_neighbors=15) > 0.98
    assert cvi.evaluate(embedding, labels, "n3", metric="euclidean") > 0.97


def test_swiss_roll_is_unrolled():
    points, angles = make_swiss_roll(3_000, random_state=0)
    embedding = embed_points(points)
    # Neighbors from two layers of the roll would differ in angle by 2π.
    neighbors = KDTree(embedding).query(embedding, k=10)[1]
    assert np.mean(np.ptp(angles[neighbors], axis=1) < 1) > 0.99


@pytest.mark.parametrize("n_components", [1, 2, 3, 12])
@pytest.mark.parametrize("sizes", [[200, 200], [600, 20, 20], [20] * 40], ids=len)
def test_disconnected_components_do_not_overlap(sizes, n_components):
    points, labels = make_blobs(sizes, n_features=30, cluster_std=0.1, random_state=0)
    embedding = embed_points(points, n_components=n_components)
    assert cvi.evaluate(embedding, labels, "n3", metric="euclidean") > 0.99


def test_nearby_components_stay_nearby():
    centers = [[group + 0.1 * part, part] for group in (0, 100) for part in range(4)]
    points, labels = make_blobs(320, centers=centers, cluster_std=0.01, random_state=0)
    assert cvi.evaluate(embed_points(points), labels // 4, "silhouette") > 0.2


def test_options_have_their_usual_effects():
    points, _ = make_blobs(400, n_features=10, random_state=0)
    default = embed_points(points)
    tight, loose = (embed_points(points, min_dist=min_dist) for min_dist in (0, 1))
    spacings = [np.median(KDTree(e).query(e, k=[2])[0]) for e in (tight, default, loose)]
    assert spacings == sorted(spacings)
    np.testing.assert_array_equal(embed_points(points, seed=0), default)
    assert not np.array_equal(embed_points(points, seed=1), default)
    np.testing.assert_array_equal(
        embed_points(points[:30], n_neighbors=10**9), embed_points(points[:30], n_neighbors=30)
    )


def test_approximate_search_is_independent_of_row_order():
    rng = np.random.default_rng(0)
    latent_points = 2.5 * rng.normal(size=(40, 12))[rng.integers(0, 40, 12_000)]
    points = (latent_points + rng.normal(size=latent_points.shape)) @ rng.normal(size=(12, 64))
    order = rng.permutation(len(points))
    np.testing.assert_array_equal(embed_points(points[order]), embed_points(points)[order])


def test_distance_matrix_without_ties_is_independent_of_row_order():
    rng = np.random.default_rng(0)
    points, order = rng.normal(size=(200, 5)), rng.permutation(200)
    expected = embed_points(squareform(pdist(points)), metric="precomputed")
    actual = embed_points(pdist(points[order]), metric="precomputed")
    np.testing.assert_array_equal(actual, expected[order])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_sparse_and_dense_input_give_identical_embeddings(metric):
    matrix = random_array((150, 400), density=0.05, format="csr", rng=0)
    np.testing.assert_array_equal(
        embed_points(matrix, metric=metric), embed_points(matrix.toarray(), metric=metric)
    )


def test_gower_metric_separates_categories():
    df = make_blob_frame().with_columns(kind=pl.format("kind {}", pl.int_range(pl.len()) % 3))
    df = df.with_columns(cvi.umap([*FEATURES, "kind"], metric="gower"))
    assert df.select(cvi.n3("umap", "kind")).item() == 1


def test_standardize_removes_the_units():
    df = make_blob_frame()
    expression = cvi.umap(FEATURES, standardize=True)
    rescaled = df.with_columns(pl.col("x") * 1024)
    assert_identical(rescaled.select(expression), df.select(expression))


def test_null_rows_and_duplicates_do_not_move_other_rows():
    df = make_blob_frame().select(FEATURES)
    expected = df.select(cvi.umap(FEATURES))
    null_row = df.head(1).with_columns(x=pl.lit(None, pl.Float64))
    actual = pl.concat([null_row, df, df.head(5)]).select(cvi.umap(FEATURES))
    assert_identical(actual, pl.concat([expected.clear(1), expected, expected.head(5)]))


@pytest.mark.parametrize("row_count", [0, 1, 2, 3, 16, 17])
def test_tiny_input_gives_distinct_finite_points_of_declared_dtype(row_count):
    query = make_blob_frame().head(row_count).lazy().select(cvi.umap(FEATURES, n_components=3))
    result = query.collect()
    assert result.schema == query.collect_schema() == {"umap": pl.Array(pl.Float32, 3)}
    assert np.isfinite(result["umap"].to_numpy()).all()
    assert len(set(map(tuple, result["umap"].to_list()))) == row_count


@pytest.mark.parametrize("row_count", [2, 3, 4])
def test_tiny_group_stays_together(row_count):
    assert pdist(embed_points(np.eye(row_count), n_components=3)).max() < 3


def test_duplicates_in_a_distance_matrix_get_equal_coordinates():
    points = np.random.default_rng(0).normal(size=(40, 3))
    embedding = embed_points(pdist(np.vstack([points, points[:5]])), metric="precomputed")
    np.testing.assert_array_equal(embedding[40:], embedding[:5])


def test_equal_rows_are_embedded_at_the_origin():
    assert embed_points(np.ones((4, 3))).tolist() == [[0, 0]] * 4


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_each_group_is_embedded_separately(engine):
    df, expression = make_blob_frame().sort("label"), cvi.umap(FEATURES)
    df = df.with_columns(x=pl.when(pl.int_range(pl.len()) % 20 > 0).then("x"))
    expected = pl.concat(part.select(expression) for part in df.partition_by("label"))
    chunked = split_into_chunks(df, 7).lazy()
    assert_identical(chunked.select(expression.over("label")).collect(engine=engine), expected)
    lists = chunked.group_by("label", maintain_order=True).agg(expression).collect(engine=engine)
    assert_identical(lists.select(pl.col("umap").explode(empty_as_null=False)), expected)


@pytest.mark.parametrize(
    ("options", "error_class", "message"),
    [
        ({"n_components": 0}, ValueError, "n_components must be between 1 and 1024"),
        ({"n_components": 10**12}, ValueError, "n_components must be between 1 and 1024"),
        ({"n_components": 2.5}, TypeError, "n_components=2.5"),
        ({"n_neighbors": 1}, ValueError, "n_neighbors must be at least 2"),
        ({"min_dist": 1.5}, ValueError, "min_dist must be between 0 and 1"),
        ({"min_dist": float("nan")}, ValueError, "min_dist must be between 0 and 1"),
        ({"seed": -1}, ValueError, "seed=-1"),
        ({"metric": "chebyshev"}, ValueError, "metric='chebyshev'"),
    ],
)
def test_invalid_option_is_rejected_when_the_expression_is_built(options, error_class, message):
    with pytest.raises(error_class, match=message):
        cvi.umap("x", **options)


def test_progress_advances_during_the_layout():
    df = pl.DataFrame({"x": np.random.default_rng(0).normal(size=(8_000, 2))})
    worker = threading.Thread(target=df.select, args=[cvi.umap("x")])
    worker.start()
    fractions = set()
    while worker.is_alive():
        if ticks := _native.progress():
            fractions.add(ticks[0] / ticks[1])
        worker.join(0.001)
    # The neighbor search of two features is a small fraction of the cost.
    assert any(0.2 < fraction < 1 for fraction in fractions)


def test_real_data_study_example_writes_tables_and_heatmaps(tmp_path, capsys):
    points, labels = load_digits(return_X_y=True)
    path = tmp_path / "digits.parquet"
    pl.DataFrame({"pixels": points, "label": labels.astype("u1")}).head(700).write_parquet(path)
    example = runpy.run_path(str(EXAMPLES_DIRECTORY / "real_data_study.py"))
    scores = example["main"](path, path, tmp_path / "pairs.html", min_pts=5)

    raw, embedded = scores.filter(data="MNIST").sort("features").iter_rows(named=True)
    assert all(embedded[name] > raw[name] for name in ["max_ari", "dcsi", "dsi"])
    assert "pooled_worst" in capsys.readouterr().out
    assert "FMNIST-5" in (tmp_path / "pairs.html").read_text(encoding="utf-8")
