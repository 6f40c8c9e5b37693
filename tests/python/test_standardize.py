"""The `standardize` option."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import ALL_FUNCTIONS, FEATURES, compute_scores, make_blob_frame, to_approx
from polars.testing import assert_frame_equal

DF = make_blob_frame(300).with_columns(pl.col("y") * 1000 + 5)
COLUMNS = pl.col(FEATURES)
Z_SCORES = (COLUMNS - COLUMNS.mean()) / COLUMNS.std(ddof=0)


@pytest.mark.parametrize("name", ALL_FUNCTIONS)
def test_standardize_equals_z_score_without_outliers(name):
    function = getattr(cvi, name)
    actual = DF.select(function(FEATURES, "label", standardize=True))
    assert_frame_equal(actual, DF.select(function(Z_SCORES, "label")), rel_tol=1e-9)


@pytest.mark.parametrize("function", [cvi.cluster, cvi.neighbors])
def test_standardize_applies_to_unlabeled_expressions(function):
    actual = DF.select(function(FEATURES, standardize=True))
    assert_frame_equal(actual, DF.select(function(Z_SCORES)), rel_tol=1e-9)


def test_standardize_is_per_group():
    frame = pl.concat([DF.with_columns(g=0), DF.with_columns(pl.col("x") * 50, g=1)])
    first, second = frame.group_by("g").agg(cvi.dunn(FEATURES, "label", standardize=True))["dunn"]
    assert first == to_approx(second)


@pytest.mark.parametrize("value", [99_999, -99_999, 1e300])
@pytest.mark.parametrize("row_count", [1, 5])
def test_standardize_is_robust_to_outliers(value, row_count):
    is_outlier = pl.int_range(pl.len()) < row_count
    frame = DF.with_columns(x=pl.when(is_outlier).then(float(value)).otherwise("x"))
    options = {"indices": "n3", "metric": "euclidean", "standardize": True}
    assert compute_scores(frame, **options) == to_approx(compute_scores(DF, **options), 0.03)


def test_standardize_ignores_constant_column():
    options = {"indices": ["disco", "dunn"], "standardize": True}
    actual = compute_scores(DF.with_columns(c=7.0), [*FEATURES, "c"], **options)
    assert actual == to_approx(compute_scores(DF, **options))


def test_standardize_scales_matrix_by_column():
    actual = cvi.evaluate(DF[FEATURES].to_numpy(order="c"), DF["label"], "dunn", standardize=True)
    assert actual == to_approx(DF.select(cvi.dunn(Z_SCORES, "label")).item())


@pytest.mark.parametrize("metric", ["haversine", "jaccard", "precomputed"])
def test_standardize_is_rejected_for_unscalable_metrics(metric):
    with pytest.raises((ValueError, pl.exceptions.ComputeError), match="standardize"):
        cvi.evaluate(np.zeros((2, 2)), [0, 1], "dunn", metric=metric, standardize=True)
