"""Errors for text features that are not categorical, and for misspelled noise labels."""

import re

import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, compute_scores, make_blob_frame
from polars.exceptions import ComputeError

DF = make_blob_frame()
ROW_INDEX = pl.int_range(pl.len())
X_AS_TEXT = pl.col("x").cast(pl.String)
X_WITH_PLACEHOLDERS = pl.when(ROW_INDEX % 30 == 7).then(pl.lit("?")).otherwise(X_AS_TEXT)
VECTORS_AS_TEXT = pl.format("[{}, {}]", "x", "y")


def capture_error_suggestions(df, expression):
    """Return the error message of `expression`, and the expressions that it suggests."""
    with pytest.raises(ComputeError) as error:
        df.select(expression)
    message = str(error.value).partition("\n\n")[0]
    suggestions = re.findall(r"(pl\.col\(.*?\))(?:, which|\. If| or pass| to leave)", message)
    return message, [eval(code) for code in suggestions]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        (X_WITH_PLACEHOLDERS, '"?"'),
        (X_AS_TEXT, '"'),
        (X_AS_TEXT.str.replace(".", ",", literal=True), ","),
        (pl.format("{}%", ROW_INDEX % 5), '"0%"'),
        (pl.when(ROW_INDEX % 3 == 0).then(X_AS_TEXT).otherwise(pl.lit("n/a")), '"n/a"'),
        (VECTORS_AS_TEXT, '"['),
        (pl.format("user {} of many", ROW_INDEX), '"user 0 of many"'),
    ],
    ids=[
        "placeholders",
        "numbers",
        "commas",
        "percent",
        "mostly placeholders",
        "vectors",
        "distinct",
    ],
)
@pytest.mark.parametrize("name", ["n3", "cls_coef", "scores", "by_pair", "compare"])
def test_non_categorical_text_is_rejected_unless_gower_is_explicit(text, cell, name):
    df = DF.with_columns(t=text)
    options = {} if name in ("n3", "cls_coef") else {"indices": "n1"}

    def build_expr(**extra_options):
        return getattr(cvi, name)(["t", "y"], "label", **options, **extra_options)

    message, (*_, as_categories) = capture_error_suggestions(df, build_expr())
    assert "feature column 't'" in message
    assert cell in message.partition("such as")[2].partition(";")[0]
    assert (
        df.with_columns(as_categories)
        .select(build_expr())
        .equals(df.select(build_expr(metric="gower")))
    )


def test_suggested_cast_parses_numeric_text():
    df = DF.select("label", t=VECTORS_AS_TEXT)
    _, (parsed, _) = capture_error_suggestions(df, cvi.n2("t", "label"))
    assert df.select(cvi.n2(parsed, "label")).equals(DF.select(cvi.n2(FEATURES, "label")))

    df = DF.select("label", s=pl.struct(t=pl.concat_list(X_WITH_PLACEHOLDERS)))
    _, (parsed, _) = capture_error_suggestions(df, cvi.n2("s", "label"))
    expected = DF.filter(ROW_INDEX % 30 != 7).select(cvi.n2("x", "label"))
    assert df.select(cvi.n2(parsed, "label")).item() == pytest.approx(expected.item())


@pytest.mark.parametrize(
    "categories",
    [["red", "green"], ["10-19", "20-29"], ["(0, 5]", "(5, 9]"], ["nan", "inf"], ["7"]],
)
def test_categorical_text_is_accepted(categories):
    df = DF.with_columns(t=pl.Series(categories * (DF.height // len(categories))))
    explicit_gower = cvi.n2(["t", "y"], "label", metric="gower")
    assert df.select(cvi.n2(["t", "y"], "label")).equals(df.select(explicit_gower))


@pytest.mark.parametrize(
    "nest_column",
    [
        lambda x: pl.concat_arr(x, "y"),
        lambda x: pl.concat_list(x, "y"),
        lambda x: pl.struct(a=pl.concat_arr(x), b="y"),
    ],
    ids=["array", "list", "struct"],
)
def test_suggested_nan_fix_works_on_nested_columns(nest_column):
    df = DF.select(
        "label", f=nest_column(pl.when(ROW_INDEX == 4).then(float("nan")).otherwise("x"))
    )
    _, (fixed,) = capture_error_suggestions(df, cvi.disco("f", "label"))
    expected = DF.filter(ROW_INDEX != 4).select(cvi.disco(FEATURES, "label"))
    assert df.select(cvi.disco(fixed, "label")).equals(expected)


def make_text_labels(noise):
    return DF.with_columns(pl.col("label").replace_strict({-1: noise, 0: "a", 1: "b", 2: "c"}))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    ("actual_label", "noise_option"),
    [
        ("noise", "Noise"),
        ("noise ", "noise"),
        ("noise", "nosie"),
        ("outliers", "outlier"),
        ("-1.0", "auto"),
        (" -1", -1),
    ],
)
def test_misspelled_noise_label_error_names_closest_label(actual_label, noise_option, dtype):
    with pytest.raises(ComputeError, match=f'but it has "{actual_label}"'):
        compute_scores(make_text_labels(actual_label).cast({"label": dtype}), noise=noise_option)


@pytest.mark.parametrize(
    ("actual_label", "noise_option"), [("type_a", "type_b"), ("run10", "run1"), ("d", "e")]
)
def test_absent_noise_label_is_accepted(actual_label, noise_option):
    assert compute_scores(make_text_labels(actual_label), noise=noise_option) == compute_scores(
        make_text_labels(actual_label), noise=None
    )


def test_binary_labels_are_accepted():
    df = make_text_labels("noise").cast({"label": pl.Binary})
    assert compute_scores(df, noise=b"noise") == compute_scores(DF)


def test_cluster_rejects_text_with_short_message_suggesting_gower():
    frame = pl.DataFrame({f"column_{index}": ["a", "b"] * 10 for index in range(30)})
    with pytest.raises(ComputeError, match='metric="gower"') as error:
        frame.select(cvi.cluster(pl.all()))
    assert len(str(error.value)) < 400
