"""pandas and Arrow columns that Polars cannot convert directly."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import polars_cvi as cvi
import pyarrow as pa
import pytest
from polars.exceptions import ComputeError
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score

ROW_COUNT = 40
LABELS = np.arange(ROW_COUNT) % 2
POINTS = np.random.default_rng(0).normal(size=(ROW_COUNT, 2)).round(2) + 6 * LABELS[:, None]
EXPECTED_SILHOUETTE = pytest.approx(silhouette_score(POINTS, LABELS))
COLUMNS = {"x": POINTS[:, 0], "y": POINTS[:, 1], "label": LABELS}
TIMES = pd.date_range("2024-01-01T10:00:00+05:30", periods=ROW_COUNT)
PERIODS = pd.period_range("2020-01", periods=ROW_COUNT, freq="M")


def run_silhouette_audit(*arguments, **options):
    return cvi.audit(*arguments, indices="silhouette", standardize=False, **options)


ARROW_COLUMNS = {
    "decimal256": pa.array([Decimal(1), None], pa.decimal256(50, 2)),
    "wide decimal": pa.array([Decimal(10**60), None], pa.decimal256(70)),
    "nested decimal256": pa.array([[Decimal(1)], []], pa.list_(pa.decimal256(50, 2))),
    "negative scale": pa.array([Decimal(100), None], pa.decimal128(5, -2)),
    "offset": pa.array([1, 2], pa.timestamp("s", "+05:30")),
    "nested offset": pa.array([[1], [2]], pa.list_(pa.timestamp("s", "+05:30"))),
    "unknown zone": pa.array([1, 2], pa.timestamp("s", "Nowhere")),
    "interval": pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(
        pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array([[1], [2]])]
    ),
    "run ends": pa.RunEndEncodedArray.from_arrays([2], [1]),
    "list view": pa.array([[1], [2]], pa.list_view(pa.int8())),
    "repeated field": pa.StructArray.from_arrays([[1, 2], [1, 2]], ["a", "a"]),
}


@pytest.mark.parametrize("name", ARROW_COLUMNS)
@pytest.mark.parametrize(
    "convert_input", [lambda table: table, pa.Table.to_reader], ids=["table", "stream"]
)
def test_unused_arrow_column_does_not_affect_an_audit(name, convert_input):
    table = pa.table({**COLUMNS, name: pa.chunked_array([ARROW_COLUMNS[name]] * (ROW_COUNT // 2))})
    audit = run_silhouette_audit(convert_input(table), ["x", "y"], "label")
    assert audit.scores.item() == EXPECTED_SILHOUETTE


PANDAS_COLUMNS = {
    "offset": TIMES,
    "offset category": pd.Categorical(TIMES),
    "arrow offset": pd.array(TIMES, pd.ArrowDtype(pa.timestamp("us", "+05:30"))),
    "arrow decimal": pd.array([Decimal(10**60)] * ROW_COUNT, pd.ArrowDtype(pa.decimal256(70))),
    "wide decimal": [Decimal(10**60)] * ROW_COUNT,
    "object category": pd.Categorical([UUID(int=1)] * ROW_COUNT),
    "sparse seconds": pd.arrays.SparseArray(np.arange(ROW_COUNT).astype("M8[s]")),
    "complex": LABELS * 1j,
}


@pytest.mark.parametrize("name", PANDAS_COLUMNS)
def test_unsupported_pandas_column_is_an_error_only_if_used(name):
    frame = pd.DataFrame({**COLUMNS, name: PANDAS_COLUMNS[name]})
    assert run_silhouette_audit(frame, ["x", "y"], "label").scores.item() == EXPECTED_SILHOUETTE
    with pytest.raises((TypeError, ComputeError), match=name):
        run_silhouette_audit(frame, "label")


@pytest.mark.parametrize("name", ["wide decimal", "offset", "union"])
def test_unsupported_arrow_feature_is_named_in_the_error(name):
    table = pa.table({"x": [0, 1], name: ARROW_COLUMNS[name]})
    with pytest.raises((TypeError, ComputeError), match=name):
        cvi.evaluate(table, [0, 1])


def test_decimal256_is_scored_without_a_panic(capfd):
    table = pa.table({name: pa.array(COLUMNS[name]).cast(pa.decimal256(50, 2)) for name in "xy"})
    assert cvi.evaluate(table, LABELS, "silhouette") == EXPECTED_SILHOUETTE
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "convert_input", [pd.DataFrame.copy, lambda frame: pa.table(list(frame.T.values), list(frame))]
)
def test_repeated_column_name_selects_all_its_columns(convert_input):
    frame = pd.DataFrame(np.c_[POINTS, LABELS, POINTS], columns=["x", "x", "label", "key", "key"])
    assert (
        run_silhouette_audit(convert_input(frame), "x", "label").scores.item()
        == EXPECTED_SILHOUETTE
    )
    with pytest.raises(ComputeError, match="key"):
        run_silhouette_audit(convert_input(frame), "x", "key")


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (PERIODS, ("2020-01",)),
        (pd.CategoricalIndex(PERIODS), ("2020-01",)),
        (TIMES, (datetime(2024, 1, 1, 4, 30, tzinfo=timezone.utc),)),
        (pd.to_timedelta(np.arange(1, ROW_COUNT + 1), unit="s"), (timedelta(seconds=1),)),
        (pd.interval_range(0, ROW_COUNT), ("(0, 1]",)),
        (pd.Index([UUID(int=row) for row in range(ROW_COUNT)]), (str(UUID(int=0)),)),
        (pd.MultiIndex.from_arrays([PERIODS, LABELS], names=["key", "key"]), ("2020-01", 0)),
    ],
    ids=["period", "category", "offset", "duration", "interval", "object", "levels"],
)
def test_pandas_index_values_are_preserved_as_id(index, expected):
    rows = run_silhouette_audit(pd.DataFrame(POINTS, index), LABELS).rows.sort("row")
    assert rows.row(0)[1 : 1 + len(expected)] == expected


@pytest.mark.parametrize("convert_input", [pd.DataFrame, pa.Table.from_pandas])
def test_period_column_is_converted_to_text(convert_input):
    table = convert_input(pd.DataFrame(COLUMNS).assign(month=PERIODS, label=PERIODS[LABELS]))
    audit = run_silhouette_audit(table, "label", id="month")
    assert audit.rows.sort("row").select("month", "label").row(2) == ("2020-03", "2020-01")


@pytest.mark.parametrize(
    "convert_input",
    [
        pl.Series,
        pd.Series,
        pa.array,
        lambda distances: pa.chunked_array([distances[:7], distances[7:]]),
        lambda distances: pd.Series(distances, np.arange(len(distances)) + 5, "Float64"),
        lambda distances: pl.DataFrame({"distance": distances}),
        lambda distances: distances.astype(object),
    ],
    ids=["polars", "pandas", "arrow", "chunks", "indexed", "frame", "objects"],
)
def test_condensed_matrix_is_accepted_as_any_column_type(convert_input):
    distances, labels = convert_input(pdist(POINTS)), pd.Series(LABELS)
    assert (
        cvi.evaluate(distances, labels, "silhouette", metric="precomputed") == EXPECTED_SILHOUETTE
    )
    audit = run_silhouette_audit(distances, labels, metric="precomputed")
    assert audit.scores.item() == EXPECTED_SILHOUETTE
    assert audit.rows.columns[:2] == ["row", "label"]
    with pytest.raises(ValueError, match="779 distances do not form a condensed matrix"):
        cvi.evaluate(convert_input(pdist(POINTS)[1:]), labels, "silhouette", metric="precomputed")


SCRIPT_WITHOUT_PYARROW = """
import sys
from importlib.machinery import PathFinder

class FinderWithoutPyarrow(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "pyarrow" else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = FinderWithoutPyarrow
import pandas as pd, polars_cvi as cvi
from polars_cvi._input.frames import to_frame

frame = pd.DataFrame({
    "text": ["a", None],
    "string": pd.array([None, None], "string"),
    "category": pd.Categorical(["a", None]),
    "integer": pd.array([2**60 + 1, None], "Int64"),
    "float": pd.array([0.5, None], "Float32"),
    "boolean": pd.array([True, None], "boolean"),
    "naive": pd.to_datetime(["2024-01-01", None]).as_unit("s"),
    "zoned": pd.to_datetime(["2024-01-01", None]).tz_localize("Europe/Berlin"),
    "duration": pd.to_timedelta([1, None], unit="s"),
    "period": pd.PeriodIndex(["2024Q1", None], freq="Q"),
})
converted = to_frame(frame)
print(*converted.row(0), sep="|")
print(set(converted.row(1)), converted["string"].dtype)
points = pd.DataFrame({"x": pd.array([0, 1, 9, 10], "Int8")}, index=list("pqrs"))
labels = pd.Series(list("aabb"), points.index)
print(cvi.evaluate(points, labels, "dunn"), sorted(cvi.audit(points, labels).rows["index"]))
print("pyarrow" in sys.modules)
"""


def test_pandas_extension_dtypes_need_no_pyarrow():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT_WITHOUT_PYARROW], text=True)
    assert output.splitlines() == [
        f"a|None|a|{2**60 + 1}|0.5|True|2024-01-01 00:00:00|"
        "2024-01-01 00:00:00+01:00|0:00:01|2024Q1",
        "{None} String",
        "8.0 ['p', 'q', 'r', 's']",
        "False",
    ]
