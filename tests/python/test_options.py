"""Validation of options when an expression is built, and their effect on the result."""

import re
from typing import get_args

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from expression_helpers import FEATURES, compute_scores, make_blob_frame, select_table
from hdbscan.validity import validity_index
from polars_cvi import _types
from sklearn.datasets import make_moons

DF = make_blob_frame()


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("disco", {"metric": "l2"}, ValueError, "metric='l2'.*`euclidean`.*`gower`"),
        ("disco", {"metric": None}, ValueError, "`euclidean`"),
        ("dbcv", {"variant": "ecol"}, ValueError, "`canonical`.*`permetrics`"),
        ("dbcv_clusters", {"metric": 3}, ValueError, "`euclidean`"),
        ("n2", {"variant": "matlab"}, ValueError, "`paper`.*`ecol`"),
        ("dcsi", {"aggregate": "max"}, ValueError, "`mean`.*`pooled_worst`"),
        ("silhouette", {"average": "weighted"}, ValueError, "`micro`.*`macro`"),
        ("disco", {"min_pts": 0}, ValueError, "min_pts must be at least 1"),
        ("disco_samples", {"min_pts": -1}, ValueError, "min_pts=-1.*non-negative integer"),
        ("disco", {"min_pts": 2.5}, TypeError, "min_pts=2.5.*non-negative integer"),
        ("disco", {"min_pts": "5"}, TypeError, "min_pts"),
        ("disco", {"min_pts": True}, TypeError, "min_pts"),
        ("disco", {"min_pts": None}, TypeError, "min_pts"),
        ("disco", {"min_pts": {0: 5}}, TypeError, "single value"),
        ("dunn", {"normalize": "yes"}, TypeError, "normalize"),
        ("dcsi", {"eps": -1}, ValueError, "eps must be at least 0"),
        ("dcsi_core", {"eps": {0: -1.0}}, ValueError, "eps must be at least 0"),
        ("dcsi_pairs", {"min_pts": {0: 1.5}}, TypeError, "min_pts"),
        ("dcsi", {"eps_quantile": 1.5}, ValueError, "eps_quantile"),
        ("density", {"eps": float("nan")}, ValueError, "eps"),
        ("cvnn", {"k": 0}, ValueError, "k must be at least 1"),
        ("diagnose", {"k": 0}, ValueError, "k must be at least 1"),
        ("n1", {"on_undefined": "error"}, ValueError, "None, a number or 'raise'"),
        ("n1", {"noise": [-1]}, TypeError, "a label must be"),
        ("scores", {"indices": "dbscan"}, ValueError, "unknown index 'dbscan'.*dcsi, disco"),
        ("scores", {"indices": []}, ValueError, "empty"),
        ("scores", {"indices": {"n1": {"k": 3}}}, TypeError, "no option 'k'.*metric"),
        ("scores", {"indices": {"n1": "gower"}}, TypeError, "must be a dict"),
        ("scores", {"metric": "l2"}, ValueError, "`euclidean`"),
        ("by_pair", {"indices": "davies_bouldin", "metric": "cosine"}, ValueError, "Euclidean"),
        ("compare", {"max_share": 90}, ValueError, r"max_share must be in \[0, 1\]"),
        ("compare", {"max_noise": None}, TypeError, "max_noise"),
    ],
)
def test_invalid_option_is_rejected_when_expression_is_built(name, options, error, message):
    with pytest.raises(error, match=message):
        getattr(cvi, name)(FEATURES, "label", **options)


def test_non_column_inputs_are_rejected():
    with pytest.raises(ValueError, match="features is empty"):
        cvi.disco([], "label")
    with pytest.raises(TypeError, match=r"not ndarray.*evaluate"):
        cvi.disco(np.ones((3, 2)), "label")
    with pytest.raises(TypeError, match="label takes column names"):
        cvi.disco(FEATURES, 3)


def test_numpy_scalars_are_accepted_as_options():
    python_expr = cvi.dcsi(FEATURES, "label", min_pts={0: 2}, eps=1.5, noise=2, metric="manhattan")
    numpy_expr = cvi.dcsi(
        FEATURES,
        "label",
        min_pts={np.int8(0): np.int64(2)},
        eps=np.float32(1.5),
        noise=np.int64(2),
        metric=np.str_("manhattan"),
    )
    assert DF.select(numpy_expr).item() == DF.select(python_expr).item()


def test_infinity_is_accepted_as_eps_and_on_undefined():
    is_core = DF.select(cvi.dcsi_core(FEATURES, "label", eps=np.inf)).to_series()
    assert is_core.sum() == (DF["label"] >= 0).sum()
    assert compute_scores(DF.with_columns(label=0), on_undefined=-np.inf)["dunn"] == -np.inf


@pytest.mark.parametrize("label_type", [int, float, str])
@pytest.mark.parametrize(("option", "value"), [("min_pts", 2), ("eps", 0.9)])
def test_per_label_option_applies_only_to_listed_classes(label_type, option, value):
    df = DF.cast({"label": label_type})

    def build_core_expr(**options):
        return cvi.dcsi_core(FEATURES, "label", **options)

    by_label = {option: {label_type(1): value, label_type(77): value}}
    expected = (
        pl.when(pl.col("label") == label_type(1))
        .then(build_core_expr(**{option: value}))
        .otherwise(build_core_expr())
    )
    assert df.select(build_core_expr(**by_label)).equals(df.select(expected))
    assert not df.select(build_core_expr(**by_label)).equals(df.select(build_core_expr()))

    pairs = select_table(df, cvi.dcsi_pairs(FEATURES, "label", **by_label))
    dcsi = df.select(cvi.dcsi(FEATURES, "label", aggregate="mean", **by_label)).item()
    assert dcsi == pytest.approx(pairs["dcsi"].mean(), abs=1e-12)
    assert dcsi != compute_scores(df)["dcsi"]


def test_nan_is_rejected_as_on_undefined():
    with pytest.raises(ValueError, match="on_undefined must be"):
        cvi.dcsi(FEATURES, "label", on_undefined=float("nan"))


def test_min_pts_is_capped_at_row_count():
    df = make_blob_frame()
    oversized, capped = (
        cvi.disco(FEATURES, "label", min_pts=count) for count in (2**70, df.height)
    )
    assert df.select(oversized).item() == df.select(capped).item()


@pytest.mark.parametrize(
    ("name", "option", "annotation"),
    [
        ("disco", "metric", _types.Metric),
        ("dcsi", "aggregate", _types.Aggregate),
        ("silhouette", "average", _types.Average),
        ("n2", "variant", _types.ComplexityVariant),
        ("dbcv", "variant", _types.DbcvVariant),
        ("ari", "noise_as", _types.NoiseAs),
    ],
)
def test_annotation_and_docstring_list_values_that_plugin_accepts(name, option, annotation):
    function = getattr(cvi, name)
    with pytest.raises(ValueError, match="unknown choice") as error:
        function("x", "label", **{option: "l2"})
    assert set(re.findall(r"`(\w+)`", str(error.value))) == {"l2", *get_args(annotation)}
    assert option in _types.ENUM_OPTIONS
    assert all(f'"{value}"' in function.__doc__ for value in get_args(annotation))


def test_dbcv_hdbscan_variant_treats_first_of_two_rows_as_internal():
    df = pl.DataFrame({"x": [0, 1, 4, 3], "y": 0, "label": [0, 0, 1, 1]})
    assert df.select(cvi.dbcv(["x", "y"], "label", variant="hdbscan")).item() == 0.75


@pytest.mark.parametrize("seed", range(5))
def test_dbcv_hdbscan_variant_matches_hdbscan_on_near_duplicates(seed):
    points, labels = make_moons(300, noise=0.07, random_state=seed)
    jitter = 1e-7 * np.random.default_rng(seed).normal(size=(100, 2))
    points, labels = np.r_[points, points[:100] + jitter], np.r_[labels, labels[:100]]
    actual = cvi.evaluate(points, labels, "dbcv", variant="hdbscan")
    assert actual == pytest.approx(validity_index(points, labels), abs=1e-4)
