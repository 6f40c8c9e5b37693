"""The `neighbors` expression."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, assert_identical, make_blob_frame
from scipy.spatial import KDTree


def test_neighbors_match_scipy_on_large_frame():
    X = np.random.default_rng(0).normal(size=(70_000, 3))
    distances, row_indices = KDTree(X).query(X, k=4)
    actual = cvi.evaluate(X, None, "neighbors", k=3)
    np.testing.assert_array_equal(actual["rows"].list.to_array(3), row_indices[:, 1:])
    np.testing.assert_allclose(actual["distances"].list.to_array(3), distances[:, 1:], rtol=1e-12)


def test_null_row_has_no_neighbors_and_is_not_a_neighbor():
    df = pl.DataFrame({"x": [0, None, 3, 0]})
    assert df.select(cvi.neighbors("x")).to_series().to_list() == [
        {"rows": [3, 2], "distances": [0.0, 3.0]},
        None,
        {"rows": [0, 3], "distances": [3.0, 3.0]},
        {"rows": [0, 2], "distances": [0.0, 3.0]},
    ]


@pytest.mark.parametrize("row_count", [0, 1])
def test_fewer_than_two_rows_give_empty_lists_of_declared_dtype(row_count):
    query = make_blob_frame().head(row_count).lazy().select(cvi.neighbors(FEATURES))
    assert query.collect().schema == query.collect_schema()
    assert query.collect().to_series().to_list() == [{"rows": [], "distances": []}] * row_count


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_neighbor_indices_are_relative_to_group(engine):
    df, expression = make_blob_frame().sort("label"), cvi.neighbors(FEATURES, k=3)
    expected = pl.concat(part.select(expression) for part in df.partition_by("label"))
    assert_identical(df.lazy().select(expression.over("label")).collect(engine=engine), expected)


def test_neighbors_rejects_zero_k():
    with pytest.raises(ValueError, match="at least 1"):
        cvi.neighbors("x", k=0)


def test_approximate_search_keeps_recall_on_small_sparse_class():
    rng = np.random.default_rng(1)
    topics = 2.5 * rng.normal(size=(40, 12))[rng.integers(0, 40, 8_000)]
    points = (topics + rng.normal(size=topics.shape)) @ rng.normal(size=(12, 64))
    points[:60] = 12 * rng.normal(size=(60, 64))
    expected, actual = (
        cvi.evaluate(points.astype("f4"), None, "neighbors", k=10, exact=exact)["rows"][:60]
        for exact in (True, False)
    )
    assert actual.list.set_intersection(expected).list.len().mean() >= 9.5
