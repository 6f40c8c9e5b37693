"""The audit's detection of outlier cells, ID columns, null columns and regression targets."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import (
    FEATURES,
    list_finding_kinds,
    make_clean_frame,
    relabel_rows,
    rename_classes,
)

ROW_INDEX = pl.int_range(pl.len())


def get_finding(audit, kind):
    (finding,) = (finding for finding in audit.findings if finding.kind == kind)
    return finding


def make_random_frame():
    """Return features that are independent of the labels, with the rows sorted by label."""
    return make_clean_frame().with_columns(pl.col(FEATURES) - pl.col(FEATURES).mean().over("label"))


@pytest.mark.parametrize("value", [99_999, -999, 1e12])
@pytest.mark.parametrize("row_indices", [[300], [5, 250, 590]])
def test_outlier_cells_are_reported_without_making_other_rows_suspect(row_indices, value):
    frame = make_clean_frame().with_columns(
        x=pl.when(ROW_INDEX.is_in(row_indices)).then(float(value)).otherwise("x")
    )
    audit = cvi.audit(frame, "label", indices="n3")
    assert set(audit.rows.filter("suspect")["row"]) <= set(row_indices)
    evidence = get_finding(audit, "outlier_cells").evidence
    assert (evidence["feature"], evidence["rows"]) == ("x", row_indices)


@pytest.mark.parametrize("scales", [(40, 30, 0.1), (0.01, 0.01, 1)], ids=["scaled", "unscaled"])
def test_auto_scaling_gives_no_suspects_for_separable_labels_in_any_column_order(scales):
    labels = np.arange(900) % 3
    points = np.random.default_rng(0).normal(size=(900, 3)) * scales
    points[:, 2] += 10 * scales[2] * labels
    for matrix in (points, points[:, ::-1]):
        assert cvi.audit(matrix, labels, indices="n3").counts["suspect"] == 0


@pytest.mark.parametrize(
    "column",
    [
        ROW_INDEX,
        1000 - ROW_INDEX,
        1.7e9 + ROW_INDEX * 60.5,
        (1_700_000_000_000 + ROW_INDEX * ROW_INDEX),
    ],
    ids=["row number", "descending", "seconds", "milliseconds"],
)
def test_id_column_in_sorted_data_is_excluded_unless_named(column):
    frame = make_random_frame().with_columns(key=column)
    audit = cvi.audit(frame, "label", indices="n3")
    assert get_finding(audit, "id_column").evidence["is_left_out"]
    assert "chance" in list_finding_kinds(audit)
    audit = cvi.audit(frame, [*FEATURES, "key"], "label", indices="n3")
    assert not get_finding(audit, "id_column").evidence["is_left_out"]


def test_nulls_by_class_reports_feature_and_class():
    frame = rename_classes(make_clean_frame(), ["a", "b", "c"]).with_columns(
        y=pl.when(label="c").then(None).otherwise("y")
    )
    audit = cvi.audit(frame, "label", indices="n3")
    evidence = get_finding(audit, "nulls_by_class").evidence
    assert (evidence["feature"], evidence["labels"]) == ("y", ["c"])
    with pytest.raises(cvi.AuditError, match="labelled 'c'"):
        audit.check(left_out_share=0.5)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String, pl.Null])
def test_all_null_column_is_reported_without_excluding_rows(dtype):
    audit = cvi.audit(
        make_clean_frame().with_columns(empty=pl.lit(None, dtype)), "label", indices="n3"
    )
    assert get_finding(audit, "nulls").evidence["columns"] == ["empty"]
    assert audit.counts["left_out"] == 0


@pytest.mark.parametrize(
    ("labels", "are_similar"),
    [
        (["<=50K", "<=50K.", ">50K"], True),
        (["no-show", "no show", "came"], True),
        (["1", "1.0", "2"], True),
        (["A+", "A-", "A"], False),
        (["<=50K", ">50K", "1.5"], False),
    ],
)
def test_similar_labels_reports_punctuation_variants(labels, are_similar):
    audit = cvi.audit(rename_classes(make_clean_frame(), labels), "label", indices="n3")
    assert ("similar_labels" in list_finding_kinds(audit)) == are_similar


@pytest.mark.parametrize("transform", [lambda y: y.round(1), lambda y: (10 * y).astype(int)])
def test_regression_target_is_rejected_unless_binned(transform):
    points = np.random.default_rng(0).normal(size=(2000, 3))
    target = pl.Series(transform(10 + points @ [1, 0.5, 0.3]))
    with pytest.raises(ValueError, match="qcut"):
        cvi.audit(points, target)
    assert (
        cvi.audit(points, target.rank("min") * 4 // (len(target) + 1), indices="n3").suspect_share
        < 0.02
    )


def test_random_labels_give_chance_and_not_overlap():
    finding_kinds = list_finding_kinds(cvi.audit(make_random_frame(), "label", indices="n3"))
    assert finding_kinds[0] == "chance"
    assert "overlap" not in finding_kinds


def test_mostly_null_labels_fail_check():
    audit = cvi.audit(
        relabel_rows(make_clean_frame(), set(range(600)) - set(range(0, 600, 10)), None), "label"
    )
    with pytest.raises(cvi.AuditError, match="90% of the rows were left out for null labels"):
        audit.check(n3=0.95)
    audit.check(n3=0.95, left_out_share=0.9)


@pytest.mark.parametrize("seed", range(8))
def test_small_separable_batch_passes_check(seed):
    labels = (np.arange(30) < 3).astype(int)
    audit = cvi.audit(
        np.random.default_rng(seed).normal(size=(30, 2)) + 20 * labels[:, None], labels
    )
    assert "chance" not in list_finding_kinds(audit)
    audit.check(n3=0.95)
