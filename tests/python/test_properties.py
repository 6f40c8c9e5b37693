"""Property tests: dtypes, nesting, nulls and chunking do not change results under any options."""

import math
from typing import get_args

import polars as pl
import polars_cvi as cvi
from expression_helpers import (
    PER_ROW_FUNCTIONS,
    TABLE_FUNCTIONS,
    assert_identical,
    split_into_chunks,
)
from hypothesis import given
from hypothesis import strategies as st
from polars_cvi._registry import INDICES
from polars_cvi._types import Aggregate, Average, ComplexityVariant, DbcvVariant

NUMERIC_DTYPES = [
    pl.Int8,
    pl.UInt16,
    pl.Int128,
    pl.Float16,
    pl.Float32,
    pl.Float64,
    pl.Decimal(5, 1),
]
LABEL_DTYPES = [
    pl.Int8,
    pl.Int64,
    pl.Float32,
    pl.String,
    pl.Categorical,
    pl.Enum(["-1", *"012345"]),
]
NESTINGS = [pl.concat_arr, pl.concat_list, pl.struct]

NULL_EXCLUDING_METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "hamming"]
COUNT_STRATEGY = st.integers(1, 8) | st.just(2**62)
OPTION_STRATEGIES = {
    "aggregate": st.sampled_from(get_args(Aggregate)),
    "average": st.sampled_from(get_args(Average)),
    "core_only": st.booleans(),
    "dimensions": st.integers(1, 5),
    "eps": st.floats(0, 3) | st.just(math.inf),
    "eps_quantile": st.floats(0, 1),
    "exact": st.booleans(),
    "k": COUNT_STRATEGY,
    "metric": st.sampled_from([*NULL_EXCLUDING_METRICS, "gower"]),
    "min_pts": COUNT_STRATEGY,
    "normalize": st.booleans(),
    "representatives": COUNT_STRATEGY,
    "variant": st.sampled_from(get_args(ComplexityVariant)),
}
DBCV_VARIANT_STRATEGY = st.sampled_from(get_args(DbcvVariant))
NOISE_STRATEGY = st.sampled_from([None, -1, 2])
ENGINE_STRATEGY = st.sampled_from(["in-memory", "streaming"])


def make_options_strategy(name):
    strategies = (
        {**OPTION_STRATEGIES, "variant": DBCV_VARIANT_STRATEGY}
        if name == "dbcv"
        else OPTION_STRATEGIES
    )
    return st.fixed_dictionaries(
        {}, optional={option: strategies[option] for option in INDICES[name].defaults}
    )


INDEX_OPTIONS_STRATEGY = st.fixed_dictionaries(
    {name: make_options_strategy(name) for name in INDICES}
)


@st.composite
def draw_float_frame(draw):
    """Draw small positive integers and nulls, which have many ties and are exact in every dtype."""
    feature_count = draw(st.integers(1, 4))
    value = st.sampled_from([*range(1, 7)] * 4 + [None])
    label = st.sampled_from([*range(-1, draw(st.integers(0, 5)))] * 4 + [None])
    row = st.tuples(*[value] * feature_count, label, st.integers(0, 2))
    row_count = draw(st.integers(0, 40))
    schema = {f"f{i}": pl.Float64 for i in range(feature_count)} | {
        "label": pl.Int64,
        "group": pl.Int64,
    }
    return pl.DataFrame(
        draw(st.lists(row, min_size=row_count, max_size=row_count)), schema, orient="row"
    )


@st.composite
def draw_equivalent_frame(draw, df):
    """Draw the rows of `df` in other dtypes, partly nested, as a slice of a chunked frame."""
    names = df.columns[:-2]
    scalar_count = draw(st.integers(0, len(names)))
    features = [
        pl.col(name).cast(draw(st.sampled_from(NUMERIC_DTYPES))) for name in names[:scalar_count]
    ]
    if nested_names := names[scalar_count:]:
        dtype = draw(st.sampled_from(NUMERIC_DTYPES))
        nested = draw(st.sampled_from(NESTINGS))(pl.col(nested_names).cast(dtype))
        if draw(st.booleans()):
            nested = pl.when(pl.any_horizontal(pl.col(nested_names).is_not_null())).then(nested)
        features.append(nested.alias("f_nested"))
    label = pl.col("label").cast(pl.String).cast(draw(st.sampled_from(LABEL_DTYPES)))
    padded = pl.concat([df.reverse(), df, df]).select(*features, label, "group")
    return split_into_chunks(padded, draw(st.integers(1, 130))).slice(df.height, df.height)


@st.composite
def draw_expressions(draw, excludes_nulls=False):
    """Draw one expression of every kind, with random options."""
    indices, noise = draw(INDEX_OPTIONS_STRATEGY), draw(NOISE_STRATEGY)
    for name, options in indices.items():
        if (
            excludes_nulls
            and options.get("metric", INDICES[name].defaults.get("metric")) == "gower"
        ):
            options["metric"] = draw(st.sampled_from(NULL_EXCLUDING_METRICS))

    def build_expr(name, index, omitted_option=None):
        options = {
            option: value for option, value in indices[index].items() if option != omitted_option
        }
        return getattr(cvi, name)("^f.*$", "label", noise=noise, **options)

    return [
        *(
            getattr(cvi, name)("^f.*$", "label", indices, noise=noise)
            for name in ["scores", *TABLE_FUNCTIONS[2:]]
        ),
        build_expr("disco_samples", "disco"),
        build_expr("silhouette_samples", "silhouette", "average"),
        build_expr("dcsi_core", "dcsi", "aggregate"),
        build_expr("dcsi_pairs", "dcsi", "aggregate"),
        build_expr("dbcv_clusters", "dbcv"),
        build_expr("diagnose", "cvnn"),
    ]


def flatten_values(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten_values(item)]
    # Text labels are converted to numbers, so that labels compare equal across dtypes.
    return [float(value) if isinstance(value, str) and value != "label" else value]


@given(st.data(), draw_float_frame(), draw_expressions(), ENGINE_STRATEGY)
def test_results_are_invariant_to_storage_format(data, df, expressions, engine):
    equivalent_frame = data.draw(draw_equivalent_frame(df)).lazy()
    for expression in expressions:
        result = flatten_values(equivalent_frame.select(expression).collect(engine=engine).rows())
        # NaN is unequal to itself, so this assertion also fails on any NaN.
        assert result == flatten_values(df.select(expression).rows())


@given(st.data(), draw_float_frame(), draw_expressions(), ENGINE_STRATEGY)
def test_group_results_equal_separate_calls(data, df, expressions, engine):
    df = data.draw(draw_equivalent_frame(df))
    grouped = df.lazy().group_by("group").agg(expressions).collect(engine=engine)
    for (key,), group in df.partition_by("group", as_dict=True).items():
        expected = group.select(
            expressions[0], *(expression.implode() for expression in expressions[1:])
        )
        assert_identical(grouped.filter(group=key).drop("group"), expected)


@given(draw_float_frame(), draw_expressions(excludes_nulls=True))
def test_null_rows_are_equivalent_to_removed_rows(df, expressions):
    is_complete = df.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    for expression in expressions:
        name = expression.meta.output_name()
        result, expected = df.select(expression), df.filter(is_complete).select(expression)
        if name in PER_ROW_FUNCTIONS:
            assert result.filter(~is_complete).to_series().is_null().all()
            result = result.filter(is_complete)
        if name == "dcsi_pairs":
            result, expected = (
                frame.unnest(name).drop("row_a", "row_b") for frame in (result, expected)
            )
        assert_identical(result, expected)


@given(draw_float_frame(), INDEX_OPTIONS_STRATEGY, NOISE_STRATEGY)
def test_scores_are_within_declared_range(df, indices, noise):
    scores = df.select(cvi.scores("^f.*$", "label", indices, noise=noise)).item()
    for name, value in scores.items():
        index = INDICES[name]
        low, high = (0, 1) if indices[name].get("normalize") else (index.low, index.high)
        assert value is None or low <= value <= high, name
