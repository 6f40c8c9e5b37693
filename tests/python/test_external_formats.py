"""The text that the package parses from Polars and Serde, whose format neither guarantees."""

import pickle

import polars as pl
import polars.selectors as cs
import polars_cvi as cvi
import pytest
from polars_cvi import _native
from polars_cvi._bridge.introspection import get_method_name, is_wildcard
from polars_cvi._bridge.validation import _translate_serde_message

COLUMN = pl.col("s")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (COLUMN.cast(pl.Int8), "strict_cast"),
        (COLUMN.cast(pl.Int8, strict=False), "cast"),
        (COLUMN.abs().cast(pl.Enum(["a(", "b"])), "strict_cast"),
        (COLUMN.cast(pl.Int8).abs(), "abs"),
        (pl.col("s.cast(").abs(), "abs"),
        (COLUMN + 1, ""),
        (COLUMN, ""),
    ],
)
def test_get_method_name_parses_printed_expression(expression, expected):
    assert get_method_name(expression) == expected


@pytest.mark.parametrize(
    "expression",
    [
        COLUMN.struct.field("a"),
        COLUMN.struct.field("a", "b"),
        COLUMN.struct.field("a").struct.field("b"),
        COLUMN.struct[0],
        COLUMN.struct.unnest(),
    ],
)
def test_get_method_name_recognizes_struct_field_access(expression):
    assert get_method_name(expression).startswith("struct.field")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (pl.all(), True),
        (pl.exclude("a"), True),
        (pl.col("^a.*$"), True),
        (pl.col(pl.Float64), True),
        (cs.numeric().as_expr(), True),
        (COLUMN.struct.field("*"), True),
        (COLUMN, False),
        (pl.col("Wildcard", "Matches"), False),
        (pl.nth(0, 1), False),
    ],
)
def test_is_wildcard_parses_serialized_expression(expression, expected):
    assert is_wildcard(expression) == expected


@pytest.mark.parametrize(
    ("options", "expected_class", "expected_text"),
    [
        ({"metric": "l2"}, ValueError, "unknown choice `l2`, expected one of `euclidean`"),
        ({"min_pts": None}, TypeError, "invalid type: None, expected a non-negative integer"),
        ({"min_pts": -1}, ValueError, "integer `-1`, expected a non-negative integer"),
        ({"eps_quantile": "a"}, TypeError, 'invalid type: string "a", expected a number'),
    ],
)
def test_translate_serde_message_replaces_rust_terms(options, expected_class, expected_text):
    with pytest.raises(ValueError, match="expected") as error:
        _native.check_index(pickle.dumps({"dcsi": options}))
    error_class, message = _translate_serde_message(str(error.value))
    assert error_class is expected_class
    assert expected_text in message


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_error_hook_removes_expression_from_polars_message(engine):
    query = pl.LazyFrame({"x": [0.0, float("inf")], "y": [0, 1]}).select(cvi.dunn("x", "y"))
    with pytest.raises(pl.exceptions.ComputeError, match="infinite") as error:
        query.collect(engine=engine)
    assert _native.__file__ not in str(error.value)
