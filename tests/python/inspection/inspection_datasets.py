"""Data sets and helpers that the inspection tests share."""

import numpy as np
import polars as pl

FEATURES = ["x", "y"]


def make_blobs(row_count=300, separation=12.0, seed=0):
    """Return three unit Gaussians in `x` and `y`, with a random `label` from 0 to 2."""
    rng = np.random.default_rng(seed)
    label = rng.integers(3, size=row_count)
    x, y = rng.normal(size=(2, row_count)) + separation * np.array([label == 1, label == 2])
    return pl.DataFrame({"x": x, "y": y, "label": label})


def select_table(df, expression):
    return df.select(expression).to_series().struct.unnest()
