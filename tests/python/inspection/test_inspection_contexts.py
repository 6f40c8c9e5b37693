"""The conventions that all four inspection expressions follow."""

import pickle

import polars as pl
import polars_cvi as cvi
import pytest
from inspection_datasets import FEATURES, make_blobs
from polars.testing import assert_frame_equal

# Rounding creates duplicate rows and ties, in each feature space separately.
FRAME = make_blobs(240, separation=4).with_columns(
    pl.col(FEATURES).round().cast(pl.Int64),
    pl.when(pl.int_range(pl.len()) % 5 > 0).then("label"),
    group=pl.int_range(pl.len()) % 3,
)
EXPRESSIONS = {
    "predict_labels": cvi.predict_labels(FEATURES, "label"),
    "measure_stability": cvi.measure_stability(FEATURES, eps=1.0, resamples=4),
    "compare_features": cvi.compare_features(
        {"x": "x", "both": FEATURES}, "label", ["n3", "disco"], resamples=4
    ),
    "describe_clusters": cvi.describe_clusters(FEATURES, "label"),
}
parametrize_expressions = pytest.mark.parametrize("name", EXPRESSIONS)


@parametrize_expressions
@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_group_by_equals_separate_calls_and_has_declared_schema(name, engine):
    query = FRAME.lazy().group_by("group").agg(EXPRESSIONS[name]).sort("group")
    result = query.collect(engine=engine)
    expected = pl.concat(
        group.select(pl.first("group"), EXPRESSIONS[name].implode())
        for group in FRAME.partition_by("group")
    )
    assert query.collect_schema() == result.schema
    assert_frame_equal(result, expected, check_exact=True)


@parametrize_expressions
def test_empty_frame_gives_empty_result_with_same_schema(name):
    assert_frame_equal(
        FRAME.clear().select(EXPRESSIONS[name]), FRAME.select(EXPRESSIONS[name]).clear()
    )


@parametrize_expressions
def test_expression_round_trips_through_pickle(name):
    restored = pickle.loads(pickle.dumps(EXPRESSIONS[name]))
    assert FRAME.select(restored).equals(FRAME.select(EXPRESSIONS[name]))


def test_predict_labels_over_groups_aligns_with_rows():
    expression = EXPRESSIONS["predict_labels"]
    result = FRAME.with_columns(expression.over("group")).sort("group", maintain_order=True)
    expected = pl.concat(group.with_columns(expression) for group in FRAME.partition_by("group"))
    assert_frame_equal(result, expected, check_exact=True)


@parametrize_expressions
def test_result_is_independent_of_row_order(name):
    def compute_table(df):
        table = df.select(EXPRESSIONS[name]).unnest(name)
        if name == "predict_labels":
            return table.hstack(df.select(FEATURES)).sort(pl.all())
        if name == "describe_clusters":
            exemplars = [df.select(FEATURES)[rows].rows() for rows in table["exemplars"]]
            return table.with_columns(exemplars=pl.Series(map(str, exemplars)))
        return table

    shuffled = FRAME.sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(compute_table(shuffled), compute_table(FRAME), rel_tol=1e-12, abs_tol=1e-12)
