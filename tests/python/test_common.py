"""The properties that every index in the registry must have."""

import inspect

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, make_blob_frame, split_into_chunks
from polars.exceptions import ComputeError
from polars_cvi._registry import INDICES
from polars_cvi._types import METRICS

pytestmark = pytest.mark.parametrize("index", INDICES.values(), ids=list(INDICES))

# The haversine and precomputed metrics need special input.
GENERAL_METRICS = [metric for metric in METRICS if metric not in ("haversine", "precomputed")]


def compute_index(df, index, **options):
    return df.select(getattr(cvi, index.name)(FEATURES, "label", **options)).item()


def test_index_signature_matches_registry_defaults(index):
    parameters = inspect.signature(getattr(cvi, index.name)).parameters.values()
    keywords = {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    fallback = 0.0 if index.name == "dbcv" else None
    assert keywords == {
        **index.defaults,
        "standardize": False,
        "noise": "auto",
        "on_undefined": fallback,
    }


def test_index_is_in_range_under_every_metric(index):
    # Count data suits every metric, because it has zeros, ties and more than two features.
    rng, label = np.random.default_rng(0), np.arange(150) % 3
    df = pl.DataFrame({"x": rng.poisson(rng.exponential(2, (3, 20))[label]), "label": label})
    for options in (
        [{"metric": metric} for metric in GENERAL_METRICS] if "metric" in index.defaults else [{}]
    ):
        value = df.select(getattr(cvi, index.name)("x", "label", **options)).item()
        assert index.low <= value <= index.high


def test_index_scores_true_labels_better_than_shuffled_labels(index):
    df = (
        make_blob_frame(300)
        .with_columns(pl.col("x") + 10 * pl.col("label"))
        .filter(pl.col("label") >= 0)
    )
    true_score = compute_index(df, index)
    shuffled_score = compute_index(df.with_columns(pl.col("label").shuffle(0)), index)
    if index.name == "cls_coef":
        # It uses only the edges within each class, and a random subset has the same transitivity.
        assert true_score != shuffled_score
    else:
        assert (true_score > shuffled_score) == index.higher_is_better


def test_normalized_index_is_in_unit_interval_and_increases_with_separation(index):
    options = {"normalize": True} if "normalize" in index.defaults else {}
    df = make_blob_frame().filter(pl.col("label") >= 0)
    separated = df.with_columns(pl.col("x") + 30 * pl.col("label"))
    assert (
        0 <= compute_index(df, index, **options) < compute_index(separated, index, **options) <= 1
    )


def test_index_handles_noise_as_registry_declares(index):
    df = make_blob_frame()
    without_noise = df.filter(pl.col("label") != -1)
    assert (compute_index(df, index) != compute_index(without_noise, index)) == index.scores_noise


def test_index_is_invariant_to_row_order(index):
    df = make_blob_frame()
    shuffled = df.sample(fraction=1, shuffle=True, seed=1)
    assert compute_index(shuffled, index) == pytest.approx(
        compute_index(df, index), rel=1e-12, abs=1e-12
    )


def test_index_is_bit_identical_for_any_chunking(index):
    df = make_blob_frame()
    assert compute_index(split_into_chunks(df, 7), index) == compute_index(df, index)


@pytest.mark.parametrize("factor", [1e-150, 1e-9, 3.0, 1e150])
def test_index_is_scale_invariant_unless_it_has_a_unit(index, factor):
    df = make_blob_frame()
    rescaled = df.with_columns(pl.col(FEATURES) * factor)
    if index.name == "cdbw":
        # Its densities have a unit, so it decreases as the features are scaled up.
        assert (compute_index(rescaled, index) < compute_index(df, index)) == (factor > 1)
        return
    unit = factor if index.name == "cvdd" else 1
    assert compute_index(rescaled, index) * unit == pytest.approx(
        compute_index(df, index), rel=1e-9, abs=1e-9
    )


def test_index_is_invariant_to_label_names(index):
    df = make_blob_frame()
    names = {-1: "-1", 0: "zebra", 1: "ant", 2: "mole"}
    renamed = df.with_columns(pl.col("label").replace_strict(names))
    assert compute_index(renamed, index) == pytest.approx(
        compute_index(df, index), rel=1e-12, abs=1e-12
    )


@pytest.mark.parametrize("on_undefined", [None, 7.0, "raise"])
def test_index_is_null_for_empty_input_regardless_of_on_undefined(index, on_undefined):
    df = make_blob_frame()
    for empty_input in [
        df.clear(),
        df.clear(5),
        df.with_columns(x=None, y=None),
        df.with_columns(label=None),
        df.with_columns(label=pl.lit(None, pl.String)),
    ]:
        assert compute_index(empty_input, index, on_undefined=on_undefined) is None


@pytest.mark.parametrize(
    ("label", "expected_disco"), [(0, 0.0), (-1, -1.0)], ids=["one class", "only noise"]
)
def test_index_applies_on_undefined_below_two_classes(index, label, expected_disco):
    df = make_blob_frame().with_columns(label=label)
    if index.name == "disco":
        assert compute_index(df, index, on_undefined="raise") == expected_disco
        return
    assert compute_index(df, index) == (0.0 if index.name == "dbcv" else None)
    assert compute_index(df, index, on_undefined=None) is None
    # The fallback is never normalized.
    options = {"normalize": True} if "normalize" in index.defaults else {}
    assert compute_index(df, index, on_undefined=-5, **options) == -5.0
    with pytest.raises(ComputeError, match=f"{index.name} is undefined: .*two classes"):
        compute_index(df, index, on_undefined="raise")


def test_index_is_in_range_or_null_for_identical_rows(index):
    value = compute_index(make_blob_frame().with_columns(x=0.1, y=7.0), index)
    is_undefined = index.name in ("cvnn", "lccv", "cvdd", "cdbw")
    assert value is None if is_undefined else index.low <= value <= index.high
