"""`evaluate`, and its conversion of arrays and tables."""

import numpy as np
import pandas as pd
import polars as pl
import polars_cvi as cvi
import pyarrow as pa
import pytest
from audit_datasets import FEATURES, make_blob, make_clean_frame
from polars.exceptions import ComputeError
from polars.testing import assert_frame_equal
from polars_cvi._input.frames import get_pandas_index
from polars_cvi._input.labels import to_labels
from polars_cvi._registry import EXPRESSIONS, INDICES
from sklearn import metrics

FRAME = pl.concat([make_clean_frame(), make_blob(3, (2, 0))])
X, Y = FRAME[FEATURES].to_numpy(order="c"), FRAME["label"].to_numpy()
EXPECTED_SILHOUETTE = pytest.approx(metrics.silhouette_score(X, Y))


@pytest.mark.parametrize(
    "data",
    [
        X,
        np.asfortranarray(X),
        np.repeat(X, 2, axis=0)[::2],
        X.astype(object),
        X.tolist(),
        pd.DataFrame(X, index=np.arange(len(X))[::-1]),
        pd.DataFrame({"labels": list(X)}),
        pl.Series(X),
        FRAME[FEATURES],
        FRAME[FEATURES].lazy(),
        FRAME[FEATURES].to_arrow(),
        pa.array(X.tolist()),
        X.astype(np.longdouble),
        pd.DataFrame(X.astype(np.longdouble)),
        pd.DataFrame(X).astype(pd.SparseDtype()),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X[:, :, None]),
        pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(X)}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_evaluate_accepts_every_feature_type(data):
    assert cvi.evaluate(data, Y, "silhouette") == EXPECTED_SILHOUETTE


@pytest.mark.parametrize(
    "labels",
    [
        Y.tolist(),
        list(Y),
        Y[:, None],
        Y.astype(str),
        Y.astype(object),
        pd.Series(Y.astype(str)),
        pd.Series(Y.astype(str), dtype="category"),
        pd.Categorical(Y),
        pa.chunked_array([Y[:5], Y[5:]]),
        pl.Series("X", Y),
        Y.astype("S"),
        Y.astype("S").tolist(),
        pd.Series(Y.astype("S")),
        pd.cut(pd.Series(Y), 100),
        pd.cut(Y, 100),
        pd.Index(Y),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_evaluate_accepts_every_label_type(labels):
    assert cvi.evaluate(X, labels, "silhouette") == EXPECTED_SILHOUETTE


def test_one_dimensional_array_is_one_feature():
    expected = metrics.silhouette_score(X[:, :1], Y)
    assert cvi.evaluate(X[:, 0], Y, "silhouette") == pytest.approx(expected)


def test_numeric_column_in_mixed_rows_stays_numeric():
    mixed = FRAME.select("x", side=(pl.col("y") > 9).cast(pl.String))
    assert (
        cvi.evaluate(mixed.rows(), Y, "n2") == mixed.select(cvi.n2(pl.all(), FRAME["label"])).item()
    )


def test_masked_entries_are_nulls():
    masked = np.ma.masked_array(X.copy())
    masked[0, 1] = np.ma.masked
    assert cvi.evaluate(masked, Y) == pytest.approx(cvi.evaluate(X[1:], Y[1:]))


def test_evaluate_defaults_to_disco_and_forwards_options():
    assert (
        cvi.evaluate(X, Y, min_pts=9)
        == FRAME.select(cvi.disco(FEATURES, "label", min_pts=9)).item()
    )


def test_several_indices_return_dict():
    assert cvi.evaluate(X, Y, ["silhouette", "davies_bouldin"]) == {
        "silhouette": EXPECTED_SILHOUETTE,
        "davies_bouldin": pytest.approx(metrics.davies_bouldin_score(X, Y)),
    }
    assert len(cvi.evaluate(X, Y, None)) == len(INDICES)


def test_per_row_function_returns_array():
    samples = cvi.evaluate(X, Y, "silhouette_samples")
    assert isinstance(samples, np.ndarray)
    np.testing.assert_allclose(samples, metrics.silhouette_samples(X, Y), atol=1e-9)


def test_table_function_returns_frame():
    expected = FRAME.select(cvi.dcsi_pairs(FEATURES, "label")).unnest("dcsi_pairs")
    assert_frame_equal(cvi.evaluate(X, Y, "dcsi_pairs"), expected)


def test_undefined_dbcv_is_none_by_default():
    one_cluster = np.zeros(len(X), dtype=int)
    assert cvi.evaluate(X, one_cluster, "dbcv") is None
    assert cvi.evaluate(X, one_cluster, "dbcv", on_undefined=-1) == -1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X, Y[1:]), ValueError, "799 labels for 800 rows"),
        ((X, X), ValueError, "one-dimensional"),
        ((X[:, :, None], Y), ValueError, "shape"),
        ((X[:, :0], Y), ValueError, "no feature"),
        ((X, None), TypeError, "one value for each row"),
        ((FRAME, "label"), TypeError, "one value for each row"),
        ((X, Y, "audit"), ValueError, "unknown index 'audit'.*disco_samples"),
    ],
)
def test_invalid_input_is_rejected(arguments, error, message):
    with pytest.raises(error, match=message):
        cvi.evaluate(*arguments)


IS_MISSING = np.arange(len(Y)) % 7 == 0
EXPECTED_SILHOUETTE_WITHOUT_MISSING = pytest.approx(
    metrics.silhouette_score(X[~IS_MISSING], Y[~IS_MISSING])
)


@pytest.mark.parametrize(
    "missing_value", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT], ids=repr
)
@pytest.mark.parametrize("label_type", [str, int])
@pytest.mark.parametrize(
    "convert_input",
    [
        list,
        lambda labels: np.array(labels, dtype=object),
        lambda labels: pd.Series(labels, dtype=object),
        lambda labels: pd.Series(labels, dtype=object).astype("category").values,
    ],
    ids=["list", "array", "series", "categorical"],
)
def test_missing_label_excludes_its_row(missing_value, label_type, convert_input):
    labels = [
        missing_value if is_missing else label_type(label)
        for label, is_missing in zip(Y, IS_MISSING, strict=True)
    ]
    assert (
        cvi.evaluate(X, convert_input(labels), "silhouette") == EXPECTED_SILHOUETTE_WITHOUT_MISSING
    )


@pytest.mark.parametrize(
    "convert_input", [np.asarray, pa.array, lambda y: pd.Series(y, dtype="Int8").values]
)
def test_nan_among_numeric_labels_is_missing(convert_input):
    assert (
        cvi.evaluate(X, convert_input(np.where(IS_MISSING, np.nan, Y)), "silhouette")
        == EXPECTED_SILHOUETTE_WITHOUT_MISSING
    )


@pytest.mark.parametrize(
    "convert_input",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: X.astype(object),
        lambda X: pd.Series(list(X)),
        lambda X: pa.array([{"s": [row]} for row in X.tolist()]),
        pa.FixedShapeTensorArray.from_numpy_ndarray,
    ],
    ids=["array", "list", "frame", "objects", "vectors", "nested", "tensors"],
)
def test_nan_feature_excludes_its_row(convert_input):
    with_nan = np.where(np.c_[IS_MISSING, 0 * IS_MISSING], np.nan, X)
    assert (
        cvi.evaluate(convert_input(with_nan), Y, "silhouette")
        == EXPECTED_SILHOUETTE_WITHOUT_MISSING
    )


@pytest.mark.parametrize(
    ("convert_input", "name"),
    [(np.asarray, r"X\[1\]"), (pd.DataFrame, "1"), (pl.DataFrame, "column_1")],
)
def test_mostly_missing_features_are_named_in_error(convert_input, name):
    data = convert_input(np.where(np.c_[0 * IS_MISSING, ~IS_MISSING], np.nan, X))
    with pytest.raises(ValueError, match=f"685 of 800 rows: '{name}' is null in 685;"):
        cvi.evaluate(data.fill_nan(None) if convert_input is pl.DataFrame else data, Y)


def test_mismatched_pandas_indexes_are_rejected():
    frame, labels = pd.DataFrame(X).sort_values(0), pd.Series(Y)
    with pytest.raises(ValueError, match=r"index .* labels\.loc\[X\.index\]"):
        cvi.evaluate(frame, labels)
    assert cvi.evaluate(frame, labels.loc[frame.index], "silhouette") == EXPECTED_SILHOUETTE


def test_get_pandas_index_ignores_only_default_index():
    frame = pd.DataFrame({"site": ["a", "b"], "x": [1, 2]})
    assert get_pandas_index(frame) is None
    assert get_pandas_index(frame[::-1]).to_dict(as_series=False) == {"index": [1, 0]}
    assert get_pandas_index(frame.set_index("site", append=True)).columns == ["level_0", "site"]


def test_interval_labels_keep_their_order():
    bins = to_labels(pd.qcut(pd.Series([100, 20, 3, 4]), 2), 4)
    assert bins.sort().to_list() == ["(2.999, 12.0]"] * 2 + ["(12.0, 100.0]"] * 2


def test_mixed_type_column_is_an_error_only_if_used():
    frame = pd.DataFrame(X, columns=FEATURES).assign(
        label=Y, marks=[*X[1:, 0], "?"], junk=[{"a": 1}, 2, "b", object()] * 200
    )
    assert cvi.audit(frame, FEATURES, "label", indices="n3").scores.height == 1
    with pytest.raises(ComputeError, match=r"'marks' is text that is mostly numbers.*\?"):
        cvi.evaluate(frame[["marks"]], Y, "n3")
    with pytest.raises(TypeError, match="'junk' has dtype Object"):
        cvi.evaluate(frame[["junk"]], Y, "n3")


def test_evaluate_error_omits_polars_context():
    frame = pd.DataFrame(np.full((4, 400), np.inf))
    with pytest.raises(ComputeError) as error:
        cvi.evaluate(frame, [0, 0, 1, 1])
    assert str(error.value) == 'column "0" has an infinite value in row 0'


def test_every_public_expression_is_registered():
    functions = [getattr(cvi, name) for name in cvi.__all__]
    return_types = {
        function.__name__: getattr(function, "__annotations__", {}).get("return")
        for function in functions
        if callable(function)
    }
    assert {name for name, return_type in return_types.items() if return_type is pl.Expr} == set(
        EXPRESSIONS
    )


def test_compare_accepts_table_of_labelings():
    table = cvi.evaluate(X, pd.DataFrame({"true": Y, "halved": Y // 2}), "compare")
    assert table["labels"].to_list() == ["true", "halved"]
    assert table["disco"].to_list() == [cvi.evaluate(X, Y), cvi.evaluate(X, Y // 2)]
