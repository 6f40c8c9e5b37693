"""`measure_stability`."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from inspection_datasets import FEATURES, make_blobs, select_table
from polars.exceptions import ComputeError


@pytest.mark.parametrize("options", [{}, {"eps": 1.0}])
def test_separate_clusters_are_stable_and_numbered_as_in_cluster(options):
    df = pl.concat([make_blobs(900), pl.DataFrame({"x": [500.0], "y": [500.0], "label": [0]})])
    table = select_table(df, cvi.measure_stability(FEATURES, **options))
    sizes = df.group_by(cvi.cluster(FEATURES, **options)).len().filter(pl.col("cluster") >= 0)
    assert table.select("cluster", "size").rows() == sizes.sort("cluster").rows()
    assert table.height == 3
    assert table["jaccard"].min() > 0.95


def test_clusters_forced_on_one_gaussian_are_unstable():
    df = pl.DataFrame({"point": np.random.default_rng(0).normal(size=(1000, 5))})
    table = select_table(df, cvi.measure_stability("point", n_clusters=5))
    assert table.height == 5
    assert table["jaccard"].mean() < 0.7


def test_seed_changes_the_subsamples():
    df = make_blobs(separation=3)
    first, second = (
        select_table(df, cvi.measure_stability(FEATURES, eps=0.4, seed=seed)) for seed in (0, 1)
    )
    assert first["size"].equals(second["size"])
    assert not first["jaccard"].equals(second["jaccard"])


def test_too_few_rows_are_rejected():
    with pytest.raises(ComputeError, match="rows to resample must be at least 10, not 9"):
        make_blobs(9).select(cvi.measure_stability(FEATURES))


@pytest.mark.parametrize(
    ("options", "error_class", "message"),
    [
        ({"resamples": 0}, ValueError, "resamples must be between 2 and 10,000"),
        ({"resamples": "many"}, TypeError, "measure_stability cannot take resamples='many'"),
        ({"seed": -1}, ValueError, "measure_stability cannot take seed=-1"),
        ({"eps": 1.0, "min_clusters": 2}, ValueError, "eps"),
    ],
)
def test_invalid_options_are_rejected(options, error_class, message):
    with pytest.raises(error_class, match=message):
        cvi.measure_stability(FEATURES, **options)
