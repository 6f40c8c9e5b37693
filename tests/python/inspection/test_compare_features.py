"""`compare_features`."""

import numpy as np
import polars as pl
import polars.selectors as cs
import polars_cvi as cvi
import pytest
from inspection_datasets import FEATURES, make_blobs, select_table
from polars.exceptions import ComputeError
from polars.testing import assert_frame_equal
from scipy.spatial.distance import cdist

SPACES = {"both": FEATURES, "x only": "x"}
BOUNDS = ["low", "high", "difference_low", "difference_high"]


def compare_spaces(df, spaces=SPACES, indices="disco", **options):
    return select_table(df, cvi.compare_features(spaces, "label", indices, **options))


@pytest.mark.parametrize("normalize", [False, True])
def test_values_equal_scores_and_documented_indices_have_bounds(normalize):
    df = make_blobs(120, separation=4)
    table = compare_spaces(df, indices=None, normalize=normalize)
    for name, features in SPACES.items():
        expected = df.select(cvi.scores(features, "label", normalize=normalize)).item()
        assert dict(table.filter(features=name).select("index", "value").rows()) == expected
    first, second = table.partition_by("features")
    assert (first["difference"] == 0).all()
    assert (second["difference"] == second["value"] - first["value"]).all()
    for index, *bounds in table.select("index", *BOUNDS).rows():
        is_documented = (
            f'"{index}"' in cvi.compare_features.__doc__.partition("Only")[2].partition("have")[0]
        )
        assert [bound is not None for bound in bounds] == [is_documented] * 4
    assert table.select(pl.col("value").is_between("low", "high").all()).item()


@pytest.mark.parametrize("separation", [3, 12], ids=["overlapping", "separate"])
@pytest.mark.parametrize("index", ["n3", "silhouette", "disco"])
def test_intervals_cover_the_population_mean(index, separation):
    df = make_blobs(200 * 150, separation).with_columns(run=pl.int_range(pl.len()) // 200)
    runs = df.group_by("run").agg(cvi.compare_features(SPACES, "label", index))
    table = runs["compare_features"].explode(empty_as_null=False).struct.unnest()
    coverages = table.group_by("features").agg(
        pl.mean("value").is_between(pl.col("low"), pl.col("high")).mean(),
        pl.mean("difference")
        .is_between(pl.col("difference_low"), pl.col("difference_high"))
        .mean(),
    )
    assert coverages.drop("features").to_numpy().min() >= 0.9


def test_pairing_detects_difference_that_is_smaller_than_either_interval():
    spaces = {"plain": FEATURES, "stretched": [pl.col("x") * 1.1, "y"]}
    df = make_blobs(separation=3).filter(pl.col("label") < 2)
    row = compare_spaces(df, spaces, "silhouette").row(1, named=True)
    assert 0 < row["difference_low"] < row["difference_high"] < row["high"] - row["value"]


def test_perfect_accuracy_has_binomial_bound():
    row = compare_spaces(make_blobs(400), {"both": FEATURES}, "n3").row(0, named=True)
    assert (row["value"], row["high"]) == (1, 1)
    assert row["low"] == pytest.approx(0.99, abs=0.001)


def test_higher_confidence_widens_the_interval():
    narrow, wide = (compare_spaces(make_blobs(), confidence=level) for level in (0.5, 0.99))
    assert (wide["low"] < narrow["low"]).all()
    assert (wide["high"] > narrow["high"]).all()


def test_row_that_one_space_excludes_is_excluded_from_all():
    df = make_blobs(separation=3).with_columns(pl.when(pl.col("x") > -1).then("y"))
    spaces = {"x only": "x", "both": FEATURES}
    assert_frame_equal(
        compare_spaces(df, spaces, standardize=True),
        compare_spaces(df.drop_nulls(), spaces, standardize=True),
        check_exact=True,
    )


def test_indices_with_different_null_rules_keep_their_order():
    df = make_blobs(separation=3).with_columns(z=pl.when(pl.col("x") > -1).then("y"))
    spaces = {"complete": FEATURES, "with nulls": ["x", "y", "z"]}
    table = compare_spaces(df, spaces, ["n3", "disco", "n1"])
    assert table["index"].to_list() == ["n3", "disco", "n1"] * 2
    expected = df.select(cvi.scores(["x", "y", "z"], "label", ["n3", "disco", "n1"])).item()
    assert table["value"].tail(3).to_list() == list(expected.values())


def test_undefined_index_gives_nulls():
    table = compare_spaces(make_blobs().with_columns(label=0), indices=["n3", "silhouette"])
    assert table.drop("features", "index").null_count().row(0) == (4,) * 6


def test_wildcard_excludes_the_label_but_naming_it_is_an_error():
    df = make_blobs(60)
    expected = compare_spaces(df, {"all": FEATURES})
    assert_frame_equal(compare_spaces(df, {"all": pl.all()}), expected)
    with pytest.raises(ComputeError, match="a feature space names 'label', which is the label"):
        compare_spaces(df, {"good": FEATURES, "bad": ["x", "label"]})
    with pytest.raises(ComputeError, match='space "integers", there is no feature column'):
        compare_spaces(df, {"good": FEATURES, "integers": cs.integer()})


def test_evaluate_takes_a_dict_of_matrices_or_spaces_of_a_table():
    df = make_blobs(60, separation=3)
    expected = compare_spaces(df)
    matrices = {name: df.select(features).to_numpy() for name, features in SPACES.items()}
    assert_frame_equal(cvi.evaluate(matrices, df["label"], "compare_features"), expected)
    table = cvi.evaluate(df.select(FEATURES), df["label"], "compare_features", spaces=SPACES)
    assert_frame_equal(table, expected)
    distances = {name: cdist(matrix, matrix) for name, matrix in matrices.items()}
    table = cvi.evaluate(distances, df["label"], "compare_features", metric="precomputed")
    np.testing.assert_allclose(table["value"], expected["value"])
    with pytest.raises(ValueError, match="60 labels for 59 rows"):
        cvi.evaluate(matrices | {"short": np.zeros((59, 2))}, df["label"], "compare_features")


def test_too_few_rows_are_rejected():
    with pytest.raises(ComputeError, match="rows to resample must be at least 10, not 9"):
        compare_spaces(make_blobs(9))


@pytest.mark.parametrize(
    ("arguments", "error_class", "message"),
    [
        ({"spaces": FEATURES}, TypeError, "spaces must be a dict"),
        ({"spaces": {1: "x"}}, TypeError, "spaces must be a dict"),
        ({"spaces": {}}, ValueError, "spaces is empty"),
        ({"confidence": 95}, ValueError, "confidence must be above 0 and below 1, not 95"),
        ({"confidence": float("nan")}, ValueError, "confidence must be"),
        ({"resamples": 1}, ValueError, "resamples must be between 2 and 10,000"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, error_class, message):
    with pytest.raises(error_class, match=message):
        cvi.compare_features(**{"spaces": SPACES, "label": "label", **arguments})
