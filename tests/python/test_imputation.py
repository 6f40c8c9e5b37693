"""Nulls under the Gower metric, against a NumPy reference."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import make_blob_frame, to_approx
from sklearn.datasets import load_wine

DONOR_COUNT = 5


def compute_median_or_mode(values, is_categorical):
    if not is_categorical:
        return np.median(values)
    categories, counts = np.unique(values, return_counts=True)
    return categories[counts.argmax()]


def impute_cells(cells, is_categorical):
    """Return the rows of `cells` that are kept, with each NaN imputed, and their mask."""
    is_kept = 2 * np.isnan(cells).sum(axis=1) <= cells.shape[1]
    cells = cells[is_kept]
    is_null = np.isnan(cells)
    medians = [
        compute_median_or_mode(column[~np.isnan(column)], is_column_categorical)
        for column, is_column_categorical in zip(cells.T, is_categorical, strict=True)
    ]
    donors, imputed = np.where(is_null, medians, cells), cells.copy()
    ranges = np.where(is_categorical, 1, np.ptp(donors, axis=0))
    for row, feature in zip(*np.nonzero(is_null), strict=True):
        distances = np.nansum(np.minimum(np.abs(donors - cells[row]) / ranges, 1), axis=1)
        distances[is_null[:, feature]] = np.inf
        is_near = distances <= np.sort(distances)[DONOR_COUNT - 1]
        imputed[row, feature] = compute_median_or_mode(
            cells[is_near, feature], is_categorical[feature]
        )
    return imputed, is_kept


def to_frame(cells, is_categorical):
    columns = (
        pl.Series(f"x{index}", values, nan_to_null=True) for index, values in enumerate(cells.T)
    )
    return pl.DataFrame(
        [
            pl.select(pl.format("c{}", column)).to_series().alias(column.name)
            if is_column_categorical
            else column
            for column, is_column_categorical in zip(columns, is_categorical, strict=True)
        ]
    )


def compute_silhouettes(frame, labels):
    samples = cvi.silhouette_samples(pl.all(), pl.Series("label", labels), metric="gower")
    return frame.select(samples).to_series().to_numpy()


@pytest.mark.parametrize("seed", range(25))
def test_imputation_matches_reference_on_ties_and_duplicates(seed):
    """The ranges are powers of two, so that no tie depends on rounding."""
    rng = np.random.default_rng(seed)
    is_categorical = rng.random(rng.integers(2, 7)) < 0.3
    cells = rng.integers(0, 9, (60, len(is_categorical))).astype(float)[rng.integers(0, 60, 120)]
    cells[rng.random(cells.shape) < 0.25] = np.nan
    cells[:2] = [[0], [8]]
    labels = rng.integers(0, 3, len(cells))
    imputed, is_kept = impute_cells(cells, is_categorical)

    actual = compute_silhouettes(to_frame(cells, is_categorical), labels)

    expected = compute_silhouettes(to_frame(imputed, is_categorical), labels[is_kept])
    assert np.isnan(actual[~is_kept]).all()
    np.testing.assert_allclose(actual[is_kept], expected, atol=1e-12)


def test_mostly_null_row_does_not_change_scores():
    wine = load_wine()
    complete = pl.DataFrame(wine.data).with_columns(label=wine.target, site=pl.lit("a"))
    extra = pl.DataFrame({"label": [0], "site": ["a"]})
    scores = cvi.scores(pl.all(), "label", metric="gower")
    actual = pl.concat([complete, extra], how="diagonal").select(scores).item()
    assert actual == to_approx(complete.select(scores).item())


def test_donor_sample_is_invariant_to_row_order():
    row_index = pl.int_range(pl.len())
    frame = make_blob_frame(5_000).with_columns(x=pl.when(row_index % 7 > 0).then("x"))
    scores = cvi.scores(pl.all(), "label", ["n2", "silhouette"], metric="gower")
    assert frame.reverse().select(scores).item() == to_approx(frame.select(scores).item(), 1e-12)
