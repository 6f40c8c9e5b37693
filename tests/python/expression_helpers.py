"""Data and assertions that the tests of the expressions share."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from polars.testing import assert_frame_equal
from polars_cvi._registry import INDICES

FEATURES = ["x", "y"]
PER_ROW_FUNCTIONS = ["disco_samples", "silhouette_samples", "dcsi_core", "diagnose"]
TABLE_FUNCTIONS = ["dcsi_pairs", "dbcv_clusters", "by_pair", "compare"]
ALL_FUNCTIONS = [*INDICES, "scores", *PER_ROW_FUNCTIONS, *TABLE_FUNCTIONS]


def make_blob_frame(row_count=90, seed=0):
    """Return three overlapping classes, labeled 0 to 2, with a tenth of the rows as noise."""
    rng = np.random.default_rng(seed)
    label = rng.permutation(np.where(np.arange(row_count) % 10 == 9, -1, np.arange(row_count) % 3))
    x, y = rng.normal(size=(2, row_count)) * np.where(label < 0, 4, 1) + [3 * label, label % 2]
    return pl.DataFrame({"x": x, "y": y, "label": label})


def split_into_chunks(df, chunk_size):
    return pl.concat(df.iter_slices(chunk_size), rechunk=False) if df.height else df


def compute_scores(df, features=FEATURES, label="label", **options):
    return df.select(cvi.scores(features, label, **options)).item()


def select_table(df, expression):
    return df.select(expression).to_series().struct.unnest()


def run_all_expressions(df, features=FEATURES, label="label", **options):
    """Return one row with the result of every kind of expression."""
    vector_exprs = [
        getattr(cvi, name)(features, label, **options)
        for name in [*PER_ROW_FUNCTIONS, *TABLE_FUNCTIONS]
    ]
    return df.select(
        cvi.scores(features, label, **options),
        *(expression.implode() for expression in vector_exprs),
    )


def assert_identical(left, right):
    assert_frame_equal(left, right, check_exact=True)


def to_approx(expected, tolerance=1e-9):
    """Match `expected` within `tolerance`, which is relative above 1. None matches only None."""
    if isinstance(expected, dict):
        return {key: to_approx(value, tolerance) for key, value in expected.items()}
    return None if expected is None else pytest.approx(expected, rel=tolerance, abs=tolerance)
