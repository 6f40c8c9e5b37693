"""The arguments of `audit`, and the tables of its result."""

import html
import json
import pickle
import subprocess
import sys
from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import polars_cvi as cvi
import pytest
from audit_datasets import (
    FEATURES,
    make_blob,
    make_class_grid,
    make_clean_frame,
    make_uniform_noise,
    relabel_rows,
    rename_classes,
)
from polars.testing import assert_frame_equal
from polars_cvi._registry import INDICES
from sklearn.neighbors import NearestNeighbors

GOWER_OPTIONS = {"metric": "gower"}
ROUTINE_INDICES = [name for name, info in INDICES.items() if info.is_routine]


@pytest.fixture(scope="module")
def frame():
    """Class 3 overlaps class 0, and row 250 has a wrong label."""
    return relabel_rows(
        pl.concat([make_clean_frame(), make_blob(3, (3, 0), 100), make_uniform_noise(30)]), [250], 2
    )


@pytest.fixture(scope="module")
def audit(frame):
    return cvi.audit(frame, FEATURES, "label")


def compute_z_scores(frame):
    return frame.with_columns((cs.float() - cs.float().mean()) / cs.float().std(ddof=0))


def assert_same_results(left, right):
    # DBCV is excluded because rounding errors break the ties in its spanning tree.
    assert_frame_equal(left.scores.drop("dbcv"), right.scores.drop("dbcv"), rel_tol=1e-7)
    assert_frame_equal(left.classes, right.classes, check_dtypes=False, rel_tol=1e-7)


def test_audit_scores_match_z_scored_frame(frame, audit):
    indices = {name: {} for name in ROUTINE_INDICES} | {
        "density": GOWER_OPTIONS,
        "cls_coef": GOWER_OPTIONS,
    }
    expected = compute_z_scores(frame).select(
        cvi.scores(FEATURES, "label", indices, metric="euclidean")
    )
    assert_frame_equal(audit.scores.drop("dbcv"), expected.unnest("scores").drop("dbcv"))


def test_audit_scores_use_per_index_options(frame):
    indices = {"disco": {"min_pts": 9}, "dcsi": {"aggregate": "min"}}
    expected = frame.select(cvi.scores(FEATURES, "label", indices)).unnest("scores")
    audit = cvi.audit(frame, "label", standardize=False, indices=indices)
    assert_frame_equal(audit.scores, expected)


def test_explicit_metric_applies_to_every_index(frame):
    expected = frame.select(
        cvi.scores(FEATURES, "label", ROUTINE_INDICES, metric="euclidean")
    ).unnest("scores")
    audit = cvi.audit(frame, "label", standardize=False, metric="euclidean")
    assert_frame_equal(audit.scores, expected)


def test_audit_forwards_options_to_expressions(frame):
    audit = cvi.audit(
        frame,
        FEATURES,
        "label",
        standardize=False,
        min_pts=8,
        noise=None,
        indices={"disco": {}, "dbcv": {}, "dcsi": {"min_pts": 3}},
    )
    expected = frame.select(
        cvi.disco(FEATURES, "label", min_pts=8, noise=None),
        cvi.dbcv(FEATURES, "label", noise=None),
        cvi.dcsi(FEATURES, "label", min_pts=3, noise=None),
    )
    assert_frame_equal(audit.scores, expected)
    assert audit.rows["disco"].mean() == pytest.approx(expected["disco"][0])
    assert audit.pairs["dcsi"].mean() == pytest.approx(expected["dcsi"][0])


def test_audit_rows_match_diagnose_sorted_by_p_wrong(frame, audit):
    expected = (
        compute_z_scores(frame).select("label", cvi.diagnose(FEATURES, "label")).unnest("diagnose")
    )
    assert_frame_equal(audit.rows.sort("row").drop("row", "suspect"), expected)
    assert audit.rows.select("row", "rival", "suspect").row(0) == (250, 1, True)
    assert audit.rows["p_wrong"].drop_nulls().is_sorted(descending=True)
    assert audit.rows["suspect"].to_list() == (audit.rows["p_wrong"].fill_null(0) >= 0.4).to_list()
    assert audit.rows.tail(30)["label"].to_list() == [-1] * 30
    assert audit.rows.tail(30)["disco"].is_sorted()


def test_class_and_pair_fractions_match_neighbor_counts(frame, audit):
    non_noise = compute_z_scores(frame).filter(pl.col("label") >= 0)
    labels = non_noise["label"].to_numpy()
    _, nearest = NearestNeighbors(n_neighbors=10).fit(non_noise[FEATURES].to_numpy()).kneighbors()

    def compute_fraction(label, other_label):
        return pytest.approx(np.mean(labels[nearest[labels == label]] == other_label))

    first_class = audit.classes.select("label", "size", "rival", "rival_share", "agreement").row(0)
    assert first_class == (3, 100, 0, compute_fraction(3, 0), compute_fraction(3, 3))
    first_pair = audit.pairs.select("label_a", "label_b", "share_a", "share_b").row(0)
    assert first_pair == (0, 3, compute_fraction(0, 3), compute_fraction(3, 0))
    assert audit.pairs.height == 6
    assert audit.pairs["dcsi"].is_sorted()


INPUT_FORMS = {
    "lazy": lambda frame: (frame.lazy(), FEATURES, "label"),
    "selector": lambda frame: (frame, cs.numeric(), "label"),
    "cast label": lambda frame: (frame, pl.all(), pl.col("label").cast(pl.Int8).alias("x")),
    "label alone": lambda frame: (frame, "label"),
    "struct": lambda frame: (frame.select("label", s=pl.struct(pl.all())), "s", "label"),
    "numpy": lambda frame: (frame[FEATURES].to_numpy(), frame["label"].to_numpy()),
    "lists": lambda frame: (frame[FEATURES].rows(), frame["label"].to_list()),
    "pandas": lambda frame: (frame.to_pandas(), FEATURES, "label"),
    "pandas and labels": lambda frame: (frame[FEATURES].to_pandas(), frame["label"].to_pandas()),
    "arrow": lambda frame: (frame.to_arrow(), FEATURES, "label"),
    "result column names": lambda frame: (
        frame.rename({"x": "label", "y": "row", "label": "rival"}),
        "rival",
    ),
    "pattern names": lambda frame: (frame.rename({"x": "^a.*$", "y": "*"}), "label"),
    "tiny": lambda frame: (frame.with_columns(cs.float() * 1e-170), "label"),
    "huge": lambda frame: (frame.with_columns(cs.float() * 1e170), "label"),
}


@pytest.mark.parametrize("form", INPUT_FORMS)
def test_all_input_forms_give_same_results(form, frame, audit):
    assert_same_results(cvi.audit(*INPUT_FORMS[form](frame)), audit)


def test_constant_column_does_not_change_results(frame):
    padded = cvi.audit(frame.with_columns(constant=0.1), "label", metric="euclidean")
    assert_same_results(padded, cvi.audit(frame, "label", metric="euclidean"))


@pytest.mark.parametrize("dtype", [pl.Array(pl.Float64, 2), pl.List(pl.Float64)])
def test_embeddings_are_z_scored_only_if_requested(dtype, frame, audit):
    embedded = frame.select("label", e=pl.concat_list(FEATURES).cast(dtype))
    default = cvi.audit(embedded, "e", "label")
    assert_same_results(default, cvi.audit(frame, "label", standardize=False))
    assert "Left the scale of 2 embedding coordinates as it was." in default.notes
    assert_same_results(cvi.audit(embedded, "e", "label", standardize=True), audit)


def test_audit_z_scores_thousands_of_features():
    points = np.random.default_rng(0).normal(size=(40, 2_000)) * np.geomspace(1, 1e6, 2_000)
    audit = cvi.audit(points, [0, 1] * 20, indices="n3")
    assert "Z-scored 2,000 features." in audit.notes


@pytest.mark.parametrize("standardize", [False, True])
def test_embedding_is_flattened_only_if_standardized(standardize):
    points = np.random.default_rng(0).normal(size=(40, 300))
    frame = pl.DataFrame({"a": points[:, 0], "e": points[:, 1:-1], "z": points[:, -1]})
    labels = [0, 1] * 20
    audit = cvi.audit(frame, labels, standardize=standardize, indices="dunn")
    assert audit._feature_space.features.width == (300 if standardize else 3)
    scored = (points - points.mean(axis=0)) / points.std(axis=0) if standardize else points
    assert audit.scores.item() == pytest.approx(cvi.evaluate(scored, labels, "dunn"), rel=1e-12)


def test_null_inside_embedding_excludes_its_row(frame):
    embedded = frame.select("label", e=pl.concat_list(FEATURES))
    extra = pl.DataFrame({"label": [0, 0], "e": [[1e6, None], None]}, schema=embedded.schema)
    padded = cvi.audit(pl.concat([extra, embedded]), "label")
    assert_same_results(padded, cvi.audit(embedded, "label"))
    assert padded.counts["left_out"] == 2


@pytest.mark.parametrize(
    ("role", "run_call"),
    [
        ("feature", lambda frame: cvi.audit(frame, "label")),
        ("feature", lambda frame: cvi.audit(frame.lazy(), ["x", "things"], "label")),
        ("feature", lambda frame: cvi.evaluate(frame.drop("label"), frame["label"])),
        ("label", lambda frame: cvi.audit(frame, "things")),
        ("label", lambda frame: cvi.audit(frame[FEATURES], frame["things"])),
        ("id", lambda frame: cvi.audit(frame, "label", id="things")),
    ],
)
def test_object_column_error_names_column_and_dtype(role, run_call, frame):
    with_objects = frame.with_columns(things=pl.Series([object()] * frame.height, dtype=pl.Object))
    with pytest.raises(TypeError, match=f"{role} column 'things' has dtype Object"):
        run_call(with_objects)
    assert cvi.audit(with_objects, FEATURES, "label", indices="n3").counts["features"] == 2


def test_text_features_select_gower_metric(frame):
    mixed = frame.with_columns(
        side=pl.when(pl.col("x") > 9).then(pl.lit("e")).otherwise(pl.lit("w"))
    )
    audit = cvi.audit(mixed, "label")
    expected = mixed.select(cvi.scores(pl.all(), "label", metric="gower")).unnest("scores")
    assert_frame_equal(
        audit.scores, expected.select(cs.by_name(ROUTINE_INDICES, require_all=False))
    )
    assert audit.notes[0] == "Measured gower distances, because of the text in 'side'."


def test_null_rows_do_not_change_results_and_sort_last(frame, audit):
    extra = pl.DataFrame({"x": [1e6, None], "y": [0.0, 1e6], "label": [None, 0]})
    padded = cvi.audit(pl.concat([extra, frame]), "label")
    assert_same_results(padded, audit)
    assert padded.rows["row"][0] == 252
    assert padded.rows.select("row", "suspect").tail(2).rows() == [(0, None), (1, None)]
    assert padded.suspect_share == audit.suspect_share


CLASS_NAMES = ["cat", "dog", "eel"]


@pytest.mark.parametrize(
    "names",
    [
        pl.Series(CLASS_NAMES),
        pl.Series(CLASS_NAMES, dtype=pl.Categorical),
        pl.Series(CLASS_NAMES, dtype=pl.Enum(["unused", *CLASS_NAMES])),
        pl.Series([date(2020, 1, day) for day in (1, 2, 3)]),
        pl.Series([0.5, 1.5, 2.5]),
        pl.Series([False, True, True]),
    ],
    ids=lambda names: str(names.dtype.base_type()),
)
def test_labels_keep_their_dtype(names):
    audit = cvi.audit(rename_classes(relabel_rows(make_clean_frame(), [7], 1), names), "label")
    assert audit.rows.select("row", "label", "rival").row(0) == (7, names[1], names[0])
    assert audit.classes["rival"].dtype == audit.pairs["label_a"].dtype == names.dtype
    assert json.loads(audit.to_json())["suspects"][0]["row"] == 7
    assert str(names[1]) in str(audit)


@pytest.mark.parametrize(("name", "output_name"), [("key", "key"), ("row", "row_id")])
def test_id_column_is_copied_to_rows_and_excluded_from_features(name, output_name, frame, audit):
    with_id = cvi.audit(frame.with_row_index(name, offset=1000), pl.all(), "label", id=name)
    assert_frame_equal(with_id.rows.drop(output_name), audit.rows)
    assert (with_id.rows[output_name] == with_id.rows["row"] + 1000).all()


@pytest.mark.parametrize(
    "data",
    [
        make_clean_frame().clear(),
        make_clean_frame().head(1),
        relabel_rows(make_clean_frame(), range(600), None),
        make_uniform_noise(50),
    ],
    ids=["no rows", "one row", "all null", "only noise"],
)
def test_audit_without_classes_prints_and_fails_check(data):
    audit = cvi.audit(data, "label")
    assert "too_few_classes" in str(audit)
    assert json.loads(audit.to_json())["scores"]["dcsi"] is None
    with pytest.raises(cvi.AuditError, match="missed 3 thresholds"):
        audit.check(n3=0, worst_pair={"dcsi": 0}, suspect_share=1, left_out_share=1)


def test_single_non_noise_row_counts_as_class():
    counts = cvi.audit(
        pl.concat([make_uniform_noise(30), make_clean_frame().head(1)]), "label"
    ).counts
    assert (counts["classes"], counts["noise"]) == (1, 30)


def test_expensive_indices_are_skipped_and_listed_in_notes():
    audit = cvi.audit(make_class_grid(4, rows_per_class=30_000), "label")
    assert {"disco", "dcsi", "n3"} <= set(audit.scores.columns)
    assert "dsi" not in audit.scores.columns
    assert "dsi" in audit.notes[-1]
    assert audit.baseline.filter(index="n3")["chance"].item() == pytest.approx(0.25, abs=0.01)


def test_scores_adds_indices_that_summary_skips_for_their_cost():
    frame = make_class_grid(4, rows_per_class=2_000)
    frame = pl.concat([frame, frame.head(100)])
    audit = cvi.audit(frame, "label")
    summary, _, skipped_note = repr(audit).partition("Skipped")
    assert "silhouette" in skipped_note
    assert "silhouette" not in summary
    expected = cvi.audit(frame, "label", indices=audit.scores.columns)
    assert "silhouette" in expected.scores.columns
    assert_frame_equal(audit.scores, expected.scores)
    assert audit.baseline["index"].to_list() == audit.scores.columns


def test_only_largest_classes_are_paired_above_class_limit():
    frame = pl.concat(
        [make_class_grid(2_000, rows_per_class=3), make_blob(2_000, (0, 0), row_count=2)]
    )
    audit = cvi.audit(frame, "label", indices="n3")
    assert audit.pairs["label_b"].max() == 1_999
    assert audit.notes[-1] == "Paired only the 2,000 largest classes."
    assert audit.classes.filter(label=2_000)["rival"].item() == 0


def insert_nan(frame):
    frame = frame.clone()
    frame[17, "y"] = float("nan")
    return frame


@pytest.mark.parametrize(
    ("run_call", "message"),
    [
        (lambda frame: cvi.audit(frame), "needs labels"),
        (lambda frame: cvi.audit(frame, [0, 1]), "2 labels for 730 rows"),
        (lambda frame: cvi.audit(frame, FEATURES), "2 labels for 730 rows"),
        (lambda frame: cvi.audit(frame, "label", "label"), "no feature"),
        (lambda frame: cvi.audit(frame.with_row_index(), FEATURES, "index"), "looks like an ID"),
        (lambda frame: cvi.audit(frame, "label", standardize="yes"), "standardize must be"),
        (lambda frame: cvi.audit(frame, "label", exact="no"), "exact must be"),
        (lambda frame: cvi.audit(frame, "label", metric="chebyshev"), "manhattan"),
        (lambda frame: cvi.audit(frame, "label", indices="dcis"), "unknown index 'dcis'"),
        (lambda frame: cvi.audit(insert_nan(frame), "label"), "(?s)y.*17|17.*y"),
        (lambda frame: cvi.audit(frame.with_columns(day=date(2020, 1, 1)), "label"), "day"),
        (
            lambda frame: cvi.audit(frame.with_columns(t=pl.lit("a")), "label", metric="cosine"),
            "gower",
        ),
        (lambda frame: cvi.audit(pl.DataFrame({"e": [[1.0], [1.0, 2.0]]}), [0, 1]), "row 1"),
    ],
)
def test_invalid_input_error_names_its_cause(run_call, message, frame):
    with pytest.raises((ValueError, TypeError, pl.exceptions.ComputeError), match=message):
        run_call(frame)


def test_text_and_html_summaries_contain_findings(audit):
    text = " ".join(str(audit).split())
    assert text.startswith("Audit of 730 rows, 2 features, 4 classes, 30 noise rows")
    assert [finding.kind for finding in audit.findings] == ["wrong_labels", "touching"]
    assert audit.verdict in text
    for finding in audit.findings:
        assert finding.message in text
        assert html.escape(finding.message) in audit._repr_html_()


def test_to_json_is_valid_and_respects_limit():
    points = make_class_grid(30).with_columns(cs.float().mean().over("label"))
    record = json.loads(cvi.audit(points, "label").to_json(limit=4))
    assert record["scores"]["dunn"] == "inf"
    assert len(record["classes"]) == len(record["pairs"]) == 4
    assert record["counts"]["classes"] == 30


def test_audit_round_trips_through_pickle(audit):
    assert pickle.loads(pickle.dumps(audit)).to_json() == audit.to_json()


def test_audit_needs_only_polars_and_missing_extras_give_install_command():
    script = """
import sys
for module in ["numpy", "pandas", "pyarrow", "scipy", "sklearn", "altair", "vl_convert", "tqdm"]:
    sys.modules[module] = None
import polars as pl, polars_cvi as cvi
audit = cvi.audit(pl.DataFrame({"x": [0.0, 1, 9, 10], "label": [0, 0, 1, 1]}), "x", "label")
print(audit, audit._repr_html_(), audit.to_json())
actions = [cvi.progress().__enter__, lambda: cvi.ClusterSearch, lambda: audit.to_html("x.html")]
for action in actions:
    try:
        action()
    except ImportError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "Audit of 4 rows" in output
    for extra in ["progress", "sklearn", "plot"]:
        assert f'pip install "polars-cvi[{extra}]"' in output


def test_column_named_like_label_field_remains_a_feature(frame):
    nested = frame.with_columns(meta=pl.struct(pl.col("label").alias(FEATURES[0])))
    audit = cvi.audit(nested, FEATURES, pl.col("meta").struct.field(FEATURES[0]), indices="n3")
    assert_frame_equal(audit.scores, cvi.audit(frame, FEATURES, "label", indices="n3").scores)
