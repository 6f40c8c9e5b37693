"""The audit's handling of feature scales, missing values and metrics."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import FEATURES, flip_labels, list_finding_kinds, make_clean_frame, relabel_rows
from polars.testing import assert_frame_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn import datasets
from sklearn.decomposition import PCA


def is_scaled(audit):
    return any(note.startswith("Z-scored") for note in audit.notes)


@pytest.mark.parametrize("component_count", [5, 30])
@pytest.mark.parametrize("convert_input", [np.asarray, pd.DataFrame])
def test_principal_components_are_not_scaled_in_any_batch(component_count, convert_input):
    points, labels = datasets.make_blobs(2400, 60, random_state=0)
    projected = PCA(component_count, random_state=0).fit(points[:600]).transform(points)
    for batch in np.split(np.arange(2400), 8):
        audit = cvi.audit(convert_input(projected[batch]), labels[batch], indices="n3")
        assert (audit.scores.item(), audit.findings) == (1.0, [])
        assert "like principal components" in audit.notes[1]


@pytest.mark.parametrize("load_dataset", [datasets.load_wine, datasets.load_breast_cancer])
def test_measurements_are_scaled_even_if_centered(load_dataset):
    points, labels = load_dataset(return_X_y=True)
    assert is_scaled(cvi.audit(points, labels, indices="n3"))
    assert is_scaled(cvi.audit(points - points.mean(axis=0), labels, indices="n3"))


def test_embedding_matrix_is_not_scaled_unless_one_column_dominates():
    points, labels = datasets.make_blobs(200, 128, random_state=0)
    assert "like the coordinates of an embedding" in cvi.audit(points, labels).notes[1]
    points[:, 7] *= 1000
    assert is_scaled(cvi.audit(points, labels, indices="n3"))


def test_pandas_index_is_default_id():
    frame = relabel_rows(make_clean_frame(), [7], 1).to_pandas().rename(lambda row: f"r{row}")[::-1]
    assert cvi.audit(frame, "label").rows.select("row", "index").row(0) == (592, "r7")
    with pytest.raises(ValueError, match="pandas index of the labels differs"):
        cvi.audit(frame[FEATURES], frame["label"].sort_index())


def test_id_and_show_accept_several_columns():
    frame = (
        relabel_rows(make_clean_frame(), [7], 1)
        .with_row_index("a")
        .with_columns(b=-pl.col("x"), t=pl.lit("t"))
    )
    audit = cvi.audit(frame, pl.exclude("t"), "label", id=["a", "b"], show=["t", "x"])
    assert audit.counts["features"] == 2
    assert audit.rows.select("a", "b", "t", "x").row(0) == frame.select("a", "b", "t", "x").row(7)


def test_missing_labels_do_not_form_a_class():
    labels = pd.Series(np.array(["a", "b", "c"])[make_clean_frame()["label"]], dtype=object)
    labels[::10] = np.nan
    counts = cvi.audit(make_clean_frame()[FEATURES].to_numpy(), labels.tolist()).counts
    assert (counts["classes"], counts["left_out"]) == (3, 60)


def test_non_categorical_text_is_rejected():
    frame = make_clean_frame().with_columns(pl.col("x").cast(pl.String))
    frame[5, "x"] = "?"
    with pytest.raises(pl.exceptions.ComputeError, match="'x'"):
        cvi.audit(frame, "label")


def test_label_sources_are_excluded_from_features():
    assert (
        cvi.audit(make_clean_frame(), pl.all(), pl.col("label").fill_null(-1)).counts["features"]
        == 2
    )


def test_audit_error_omits_polars_context():
    frame = pl.DataFrame(np.ones((30, 400))).with_columns(bad=float("nan"))
    with pytest.raises(pl.exceptions.ComputeError, match="bad") as raised:
        cvi.audit(frame, [0, 1] * 15)
    assert len(str(raised.value)) < 400


def test_struct_field_and_column_with_same_name_are_distinct_features():
    frame = make_clean_frame().select("label", pl.col("y").alias("s.x"), s=pl.struct("x"))
    assert_frame_equal(
        cvi.audit(frame, "label").classes, cvi.audit(make_clean_frame(), "label").classes
    )


@pytest.fixture(scope="module")
def word_counts():
    """Return the counts of 200 words in three topics, and labels of which 4% are wrong."""
    rng, truth = np.random.default_rng(0), np.arange(150) % 3
    rates = rng.gamma(0.3, size=(3, 200))[truth] * rng.uniform(0.3, 1, (150, 1))
    return rng.poisson(rates) * rng.uniform(0.9, 1.1, (150, 200)), flip_labels(truth, 0.04)


def assert_same_rows(left, right):
    assert_frame_equal(left.rows.sort("row"), right.rows.sort("row"), abs_tol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "jaccard"])
def test_sparse_audit_matches_dense_audit(metric, word_counts, tmp_path):
    counts, labels = word_counts
    audit = cvi.audit(sparse.csr_array(counts), labels, metric=metric)
    assert_same_rows(audit, cvi.audit(counts, labels, metric=metric, standardize=False))
    assert audit.counts["features"] == 200
    assert cvi.plot.scatter(audit).data["x"].std() > 0


@pytest.mark.parametrize("convert_input", [lambda distances: distances, squareform])
def test_precomputed_audit_matches_euclidean_audit(convert_input):
    frame = relabel_rows(make_clean_frame(), [7, 300], 2)
    audit = cvi.audit(convert_input(pdist(frame[FEATURES])), frame["label"], metric="precomputed")
    expected_rows = cvi.audit(frame, "label", standardize=False).rows.sort("row")
    # A distance matrix has no coordinates for the regression, so the model uses only the votes.
    rows = audit.rows.sort("row")
    assert_frame_equal(
        *(it.drop("p_wrong", "suggested") for it in (rows, expected_rows)), abs_tol=1e-6
    )
    assert rows.filter("suspect")["suggested"].to_list() == [0, 1]
    points = cvi.plot.scatter(audit, max_rows=300).data.filter(~pl.col("suspect"))
    assert cvi.evaluate(points[FEATURES], points["label"], "silhouette") > 0.8


@pytest.mark.parametrize("metric", ["haversine", "hamming", "jaccard", "correlation"])
def test_features_are_not_scaled_under_value_based_metrics(metric):
    points, labels = datasets.make_blobs(90, 2 if metric == "haversine" else 6, random_state=0)
    points = points.round() / 20
    audit = cvi.audit(points, labels, metric=metric)
    unscaled = cvi.audit(points, labels, metric=metric, standardize=False)
    assert audit.scores.equals(unscaled.scores)
    assert not is_scaled(audit)


@pytest.mark.parametrize("convert_input", [np.asarray, sparse.csr_array])
def test_all_zero_row_is_excluded_under_cosine(convert_input, word_counts):
    counts, labels = word_counts[0].copy(), word_counts[1]
    counts[4] = 0
    audit = cvi.audit(convert_input(counts), labels, metric="cosine", standardize=False)
    assert audit.rows.select("row", "suspect").row(-1) == (4, None)
    assert audit.findings[list_finding_kinds(audit).index("empty_rows")].evidence == {
        "count": 1,
        "rows": [4],
    }


def test_gower_keeps_rows_with_one_null_feature():
    row_index = pl.int_range(pl.len())
    frame = make_clean_frame().with_columns(
        x=pl.when(row_index % 3 > 0).then("x"),
        t=pl.when(row_index % 4 > 0).then((row_index % 2).cast(pl.String) + "t"),
    )
    audit = cvi.audit(frame, "label")
    # In one row out of 12, two of the three features are null.
    assert audit.counts["left_out"] == 50
    assert cvi.plot.scatter(audit).data["x"].is_finite().all()


def measure_audit_megabytes(setup):
    """Return the increase in peak memory that an audit causes in a new process."""
    script = f"""
import resource, numpy as np, polars as pl, polars_cvi as cvi
rng = np.random.default_rng(0)
{setup}
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
cvi.audit(points, labels, indices="n3")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    return int(subprocess.check_output([sys.executable, "-c", script])) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_memory_does_not_grow_with_tied_rows_times_classes():
    setup = """
points, labels = rng.normal(size=(40_000, 2)), np.arange(40_000) % 400
points[:20_000] = 0
"""
    assert measure_audit_megabytes(setup) < 200
