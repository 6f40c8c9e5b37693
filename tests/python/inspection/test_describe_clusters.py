"""`describe_clusters`."""

import datetime

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from inspection_datasets import FEATURES, make_blobs, select_table
from polars.exceptions import ComputeError
from polars.testing import assert_frame_equal


def describe(df, features=None, **options):
    return select_table(df, cvi.describe_clusters(features or pl.all(), "label", **options))


def describe_first_class(values):
    """Return the effect size and both summaries of `values`, whose first half is one class."""
    df = pl.DataFrame({"x": values}).with_columns(label=pl.int_range(pl.len()) >= pl.len() // 2)
    return tuple(describe(df)["features"][0][0].values())[1:]


def make_customers(row_count=2000):
    """Return classes that differ in a small number, a category, nulls and a Boolean, in order."""
    rng = np.random.default_rng(0)
    label = rng.integers(5, size=row_count)
    return pl.DataFrame(
        {
            "id": [f"c{i}" for i in range(row_count)],
            "income": rng.lognormal(10, 2, row_count),
            "rate": 1e-6 * (rng.normal(size=row_count) + 4 * (label == 0)),
            "plan": np.where(label == 1, "gold", rng.choice(["free", "basic"], row_count)),
            "age": pl.Series(np.where(label == 2, np.nan, rng.normal(40, 9, row_count))).fill_nan(
                None
            ),
            "is_new": (label == 3) ^ (rng.random(row_count) < 0.05),
            "label": label,
        }
    )


def test_planted_feature_ranks_first_in_each_class():
    df = make_customers()
    table = describe(df)
    assert table.select("label", "size").rows() == df["label"].value_counts().sort("label").rows()
    names = [features[0]["name"] for features in table["features"].head(4)]
    assert names == ["rate", "plan", "age", "is_new"]
    for label, _, exemplars, features in table.rows():
        effect_sizes = [feature["effect_size"] for feature in features]
        assert effect_sizes == sorted(effect_sizes, reverse=True)
        assert df["label"].gather(exemplars).to_list() == [label] * 3


def test_units_change_neither_effect_sizes_nor_exemplars():
    df = make_customers()
    tables = [
        describe(frame).with_columns(
            pl.col("features").list.eval(pl.element().struct["effect_size"])
        )
        for frame in (df, df.with_columns(pl.col("rate") * 2.0**40, -pl.col("income") / 1024))
    ]
    assert_frame_equal(*tables, check_exact=True)


def test_class_between_two_others_is_distinguished():
    df = pl.DataFrame({"x": range(30), "label": np.arange(30) // 10})
    assert [features[0]["effect_size"] for features in describe(df)["features"]] == [1, 1, 1]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1 / 3, 1 / 3, 123456.7, 123456.7], (1, "0.3333", "123457")),
        ([1.00001, 1.00001, 1.00002, 1.00002], (1, "1.00001", "1.00002")),
        ([1e-9, 1e-9, -1.7e308, -1.7e308], (1, "1e-9", "-1.7e308")),
        ([0, 0, 0, 7, 0, 0, 0, 0], (0.25, "0 (75%)", "0 (100%)")),
        (["a", "a", "b", "b"], (1, "a (100%)", "b (100%)")),
        ([*"aaabbaaacc"], (0.4, "b (40%)", "b (0%)")),
        ([True, True, False, False], (1, "true (100%)", "false (100%)")),
        ([None, None, 1, 2], (1, "null (100%)", "null (0%)")),
        ([None, "a", "a", "a"], (0.5, "null (50%)", "null (0%)")),
        (pl.Series([*"aabb"], dtype=pl.Enum(["b", "z", "a"])), (1, "a (100%)", "b (100%)")),
        ([{"a": 1}, None, {"a": 1}, {"a": 1}], (0.5, "null (50%)", "null (0%)")),
    ],
)
def test_summaries_are_formatted_as_text(values, expected):
    assert describe_first_class(values) == expected


def test_embedding_gives_only_exemplars_nearest_to_its_centroid():
    df = make_blobs().select("label", embedding=pl.concat_arr(FEATURES))
    df = df.with_columns(pl.when(pl.int_range(pl.len()) > 10).then("embedding"))
    for label, _, exemplars, features in describe(df, top=2).rows():
        rows = np.flatnonzero((df["label"] == label) & df["embedding"].is_not_null())
        points = df["embedding"].gather(rows).to_numpy()
        distances = np.linalg.norm(points - points.mean(0), axis=1)
        assert (exemplars, features) == (rows[distances.argsort()[:2]].tolist(), [])


def test_noise_is_outside_every_class_and_null_labels_are_excluded():
    df = pl.DataFrame(
        {"x": [1, 1, 5, 5, float("nan")], "label": [0, 0, -1, -1, None]}, strict=False
    )
    feature = {"name": "x", "effect_size": 1, "inside": "1", "outside": "5"}
    assert describe(df).rows() == [(0, 2, [0, 1], [feature])]
    assert describe(df, noise=None)["label"].to_list() == [-1, 0]


def test_constant_features_and_single_class_give_no_features():
    df = make_blobs(30)
    constants = df.with_columns(x=1, y=pl.lit(None), z=pl.lit("a"))
    assert describe(constants)["features"].to_list() == [[]] * 3
    assert describe(df.with_columns(label=0))["features"].to_list() == [[]]


def test_evaluate_describes_each_column_of_a_mostly_missing_matrix():
    matrix = np.array([[1, np.nan], [1, np.nan], [1, np.nan], [1, 2]])
    table = cvi.evaluate(matrix, [0, 0, 0, 1], "describe_clusters")
    assert [feature["name"] for feature in table["features"][0]] == ["X[1]"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, float("nan")], 'column "x" has NaN in row 1'),
        ([[1.0, 2.0], [1.0, float("inf")]], 'column "x" has an infinite value in row 1'),
        ([datetime.date(2020, 1, 1)] * 2, "column 'x' has dtype Date"),
        ([["a", "b"], ["c", "d"]], "column 'x' is an Array or List of text"),
    ],
)
def test_invalid_features_are_rejected(values, message):
    with pytest.raises(ComputeError, match=message):
        describe(pl.DataFrame({"x": values, "label": [0, 1]}))


def test_invalid_top_is_rejected():
    with pytest.raises(ValueError, match="top must be at least 1"):
        cvi.describe_clusters("x", "label", top=0)
