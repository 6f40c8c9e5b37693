"""Comparison of the expressions with every published and brute-force reference value."""

import json
from functools import cache
from pathlib import Path

import polars as pl
import polars_cvi as cvi
import pytest

REFERENCE_DIRECTORY = Path(__file__).parents[3] / "shared" / "reference"
if not REFERENCE_DIRECTORY.is_dir():
    pytest.skip(f"no reference values at {REFERENCE_DIRECTORY}", allow_module_level=True)

CASES = [
    pytest.param(case, id=f"{table_name}-{case['dataset']}-{case['index']}-{case['options']}")
    for table_name in ("published", "expected", "more")
    for case in pl.read_csv(
        REFERENCE_DIRECTORY / f"{table_name}.csv", infer_schema_length=None
    ).to_dicts()
]


@cache
def load_dataset(dataset):
    return pl.read_csv(REFERENCE_DIRECTORY / "data" / f"{dataset}.csv", infer_schema_length=None)


@pytest.mark.parametrize("case", CASES)
def test_index_matches_reference_value(case):
    features = pl.exclude("label")
    if case["zscore"]:
        features = (features - features.mean()) / features.std(ddof=0)
    index = getattr(cvi, case["index"])(features, "label", **json.loads(case["options"]))

    value = load_dataset(case["dataset"]).select(index).item()

    assert value == pytest.approx(case["value"], abs=case["tolerance"], rel=0)
