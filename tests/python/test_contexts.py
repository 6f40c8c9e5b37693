"""Every expression works in every Polars context, under both engines."""

import pickle
import time

import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import (
    ALL_FUNCTIONS,
    FEATURES,
    PER_ROW_FUNCTIONS,
    TABLE_FUNCTIONS,
    assert_identical,
    make_blob_frame,
    split_into_chunks,
)
from polars.exceptions import ComputeError

GROUPS = [
    make_blob_frame(row_count, seed=row_count).with_columns(group=row_count)
    for row_count in (1, 30, 45)
]
FRAME = split_into_chunks(pl.concat(GROUPS).sort("y"), 20)

parametrize_all_functions = pytest.mark.parametrize("name", ALL_FUNCTIONS)
parametrize_non_table_functions = pytest.mark.parametrize(
    "name", [name for name in ALL_FUNCTIONS if name not in TABLE_FUNCTIONS]
)


@pytest.fixture(params=["eager", "in-memory", "streaming"])
def run_query(request):
    """Return a function that runs a query on a frame, and checks its declared schema."""

    def run_query(query, df=FRAME):
        plan = query(df.lazy())
        result = query(df) if request.param == "eager" else plan.collect(engine=request.param)
        assert plan.collect_schema() == result.schema
        return result

    return run_query


def build_expr(name):
    return getattr(cvi, name)(FEATURES, "label")


def build_aggregate_expr(name):
    return (
        build_expr(name).implode()
        if name in PER_ROW_FUNCTIONS + TABLE_FUNCTIONS
        else build_expr(name)
    )


def append_result_column(df, name):
    result = df.select(build_expr(name)).to_series()
    return df.with_columns(
        result if name in PER_ROW_FUNCTIONS else result.new_from_index(0, df.height)
    )


@parametrize_all_functions
def test_select_returns_named_column_of_expected_height(run_query, name):
    result = run_query(lambda frame: frame.select(build_expr(name)))
    expected_heights = {"dcsi_pairs": 3, "dbcv_clusters": 3, "by_pair": 3} | dict.fromkeys(
        PER_ROW_FUNCTIONS, 76
    )
    assert (result.columns, result.height) == ([name], expected_heights.get(name, 1))
    assert_identical(result, FRAME.rechunk().select(build_expr(name)))


@parametrize_non_table_functions
def test_with_columns_broadcasts_or_aligns_result(run_query, name):
    result = run_query(lambda frame: frame.with_columns(build_expr(name)))
    assert_identical(result, append_result_column(FRAME, name))


@parametrize_all_functions
def test_group_by_equals_separate_calls_per_group(run_query, name):
    result = run_query(lambda frame: frame.group_by("group").agg(build_expr(name)).sort("group"))
    expected_parts = [
        group.select(pl.first("group"), build_aggregate_expr(name))
        for group in FRAME.partition_by("group")
    ]
    assert_identical(result, pl.concat(expected_parts).sort("group"))


@parametrize_non_table_functions
def test_over_equals_separate_calls_per_group(run_query, name):
    result = run_query(lambda frame: frame.with_columns(build_expr(name).over("group")))
    expected_parts = [append_result_column(group, name) for group in FRAME.partition_by("group")]
    assert_identical(result, pl.concat(expected_parts).sort("y"))


@parametrize_non_table_functions
def test_filter_equals_filtering_on_precomputed_result(run_query, name):
    def build_predicate(column):
        struct_fields = {"scores": "disco", "diagnose": "disco"}
        value = column.struct.field(struct_fields[name]) if name in struct_fields else column
        return value.cast(pl.Float64) > pl.col("x") * pl.col("y") ** 4

    result = run_query(lambda frame: frame.filter(build_predicate(build_expr(name))))
    assert 0 < result.height < FRAME.height
    assert_identical(
        result, append_result_column(FRAME, name).filter(build_predicate(pl.col(name))).drop(name)
    )


@parametrize_all_functions
def test_group_by_on_empty_frame_keeps_schema(run_query, name):
    result = run_query(lambda frame: frame.group_by("group").agg(build_expr(name)), FRAME.clear())
    assert_identical(result, FRAME.group_by("group").agg(build_expr(name)).clear())


@parametrize_all_functions
def test_group_by_handles_groups_emptied_by_filter(run_query, name):
    is_selected = pl.col("group") != 30
    inputs = pl.col(FEATURES).filter(is_selected), pl.col("label").filter(is_selected)
    expression = getattr(cvi, name)(*inputs)
    result = run_query(lambda frame: frame.group_by("group").agg(expression).sort("group"))
    expected_groups = [GROUPS[0], GROUPS[1].clear(), GROUPS[2].sort("y")]
    expected = pl.concat(group.select(build_aggregate_expr(name)) for group in expected_groups)
    assert_identical(result.select(name), expected)


def test_filter_and_slice_are_not_pushed_below_plugin_call(run_query):
    def build_query(frame):
        return frame.with_columns(build_expr("disco"), build_expr("disco_samples"))

    result = run_query(lambda frame: build_query(frame).filter(pl.col("x") > 2).head(5))
    assert_identical(result, build_query(FRAME).filter(pl.col("x") > 2).head(5))


def test_expressions_with_shared_inputs_are_independent(run_query):
    expressions = [
        cvi.disco(pl.all(), "label"),
        cvi.dcsi(pl.all(), "label"),
        cvi.n3(pl.all(), "group"),
    ]
    result = run_query(lambda frame: frame.select(expressions))
    assert_identical(
        result, pl.DataFrame([FRAME.select(expression).to_series() for expression in expressions])
    )


def test_rolling_equals_separate_calls_per_window(run_query):
    df = make_blob_frame(40).with_row_index()
    result = run_query(lambda frame: frame.rolling("index", period="20i").agg(build_expr("n2")), df)
    windows = [df[max(0, end - 20) : end].select(build_expr("n2")) for end in range(1, 41)]
    assert_identical(result.select("n2"), pl.concat(windows))


def test_literal_feature_is_broadcast_in_every_group(run_query):
    def build_query(frame, constant):
        return frame.group_by("group").agg(cvi.disco([*FEATURES, constant], "label")).sort("group")

    expected = build_query(FRAME.with_columns(one=1), "one")
    assert_identical(run_query(lambda frame: build_query(frame, pl.lit(1))), expected)


@pytest.mark.parametrize(
    "predicate", [pl.lit(True), pl.col("group") == 7], ids=["all", "pushed down"]
)
def test_noise_auto_is_resolved_per_group(run_query, predicate):
    """Filter pushdown changes which groups a call receives, so other groups must have no effect."""
    signs = pl.int_range(500) // 250 * 2 - 1
    df = make_blob_frame(500).with_columns(group=pl.int_range(500) % 50)
    df = df.with_columns(label=pl.when(pl.col("group") == 7).then(signs).otherwise("label"))

    def build_query(frame, noise):
        scores = frame.group_by("group").agg(cvi.disco(FEATURES, "label", noise=noise))
        return scores.filter(predicate).sort("group")

    with pytest.raises(ComputeError, match="only -1 and 1"):
        run_query(lambda frame: build_query(frame, "auto"), df)
    df = df.with_columns(label=pl.col("label").replace(1, 3))
    assert_identical(run_query(lambda frame: build_query(frame, "auto"), df), build_query(df, -1))


@pytest.mark.parametrize("context", ["with_columns", "filter"])
def test_index_is_computed_once_and_not_per_morsel(context):
    plan = split_into_chunks(make_blob_frame(10_000), 50).lazy()

    def measure_cpu_seconds(query):
        start = time.process_time()
        query.collect(engine="streaming")
        return time.process_time() - start

    with pl.Config(streaming_chunk_size=50):
        select_seconds = measure_cpu_seconds(plan.select(build_expr("silhouette")))
        context_seconds = measure_cpu_seconds(getattr(plan, context)(build_expr("silhouette") > 0))
    # Computing it per morsel would take 200 times as long.
    assert context_seconds < 20 * select_seconds


@parametrize_all_functions
def test_expression_round_trips_through_pickle(name):
    restored = pickle.loads(pickle.dumps(build_expr(name)))
    assert_identical(FRAME.select(restored), FRAME.select(build_expr(name)))
