"""`Audit.check` and `AuditError`."""

import pickle

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import make_blob, make_clean_frame, make_two_gaussians, relabel_rows
from polars_cvi._registry import INDICES


@pytest.fixture(scope="module")
def audit():
    return cvi.audit(
        pl.concat([relabel_rows(make_clean_frame(), range(0, 40, 4), 1), make_blob(3, (2, 20))]),
        "label",
    )


def collect_violations(audit, **thresholds):
    with pytest.raises(cvi.AuditError) as raised:
        audit.check(**thresholds)
    return raised.value.misses


def test_check_passes_on_clean_data():
    assert (
        cvi.audit(make_clean_frame(), "label").check(
            n3=1, worst_pair={"dcsi": 0.5}, suspect_share=0
        )
        is None
    )


def test_check_reports_every_violation(audit):
    n3_violation, pair_violation, suspect_violation = collect_violations(
        audit, n3=0.99, disco=-1, worst_pair={"dcsi": 0.3}, suspect_share=0.01
    )
    assert n3_violation == f"n3 is {audit.scores['n3'][0]:.6g}, and must be at least 0.99"
    assert pair_violation.startswith("the worst pair's dcsi, for 2 and 3, is 0.")
    assert (
        suspect_violation
        == f"suspect_share is {audit.rows['suspect'].mean():.6g}, and must be at most 0.01"
    )


@pytest.mark.parametrize("index", INDICES)
def test_check_respects_index_direction(index):
    audit = cvi.audit(
        pl.concat([make_clean_frame(), make_blob(3, (4, 20))]), "label", indices=index
    )
    score = audit.scores[index].item()
    audit.check(**{index: score})
    stricter = score - 0.01 if index == "davies_bouldin" else score + 0.01
    assert len(collect_violations(audit, **{index: stricter})) == 1


def test_normalize_reverses_direction_of_davies_bouldin():
    audit = cvi.audit(make_clean_frame(), "label", indices={"davies_bouldin": {"normalize": True}})
    audit.check(davies_bouldin=0.5)
    assert "at least 0.99" in collect_violations(audit, davies_bouldin=0.99)[0]


def test_worst_pair_is_maximum_if_lower_is_better(audit):
    (violation,) = collect_violations(audit, worst_pair={"davies_bouldin": 0.9})
    assert "for 2 and 3" in violation


def test_check_computes_skipped_index():
    expected = cvi.audit(make_clean_frame(), "label").scores["silhouette"].item()
    (violation,) = collect_violations(
        cvi.audit(make_clean_frame(), "label", indices="n3"), silhouette=1
    )
    assert violation.startswith(f"silhouette is {expected:.6g}")


def test_undefined_pair_is_a_violation():
    (violation,) = collect_violations(
        cvi.audit(relabel_rows(make_clean_frame(), [0], 9), "label"), worst_pair={"dcsi": 0}
    )
    assert "for 0 and 9, is undefined" in violation
    assert violation.endswith("(3 pairs miss it)")


def test_undefined_dbcv_is_a_violation():
    assert collect_violations(cvi.audit(make_blob(0, (0, 0)), "label"), dbcv=-1)[0].startswith(
        "dbcv is undefined"
    )


@pytest.mark.parametrize(
    ("thresholds", "error", "message"),
    [
        ({}, TypeError, "at least one threshold"),
        ({"n4": 0.5}, ValueError, "unknown index 'n4'"),
        ({"worst_pair": {"n4": 0.5}}, ValueError, "unknown index 'n4'"),
        ({"worst_pair": 0.3}, TypeError, "must map indices to thresholds"),
        ({"n3": "0.9"}, TypeError, "must be a number"),
        ({"suspect_share": float("nan")}, ValueError, "NaN"),
    ],
)
def test_invalid_thresholds_are_rejected(thresholds, error, message, audit):
    with pytest.raises(error, match=message):
        audit.check(**thresholds)


def test_audit_error_round_trips_through_pickle():
    error = pickle.loads(pickle.dumps(cvi.AuditError(["a", "b"])))
    assert str(error) == "the audit missed 2 thresholds:\n- a\n- b"


@pytest.mark.parametrize("seed", range(5))
def test_check_fails_on_shuffled_imbalanced_labels(seed):
    points, labels = make_two_gaussians(3000, 0.01, 6)
    cvi.audit(points, labels, indices="n3").check(n3=0.95, suspect_share=0.05)
    audit = cvi.audit(points, np.random.default_rng(seed).permutation(labels), indices="n3")
    assert audit.scores.item() > 0.95
    violations = collect_violations(
        audit, n3=0.95, suspect_share=0.05, worst_pair={"n3": 0.95}, disco=-1
    )
    assert ["no better than chance" in violation for violation in violations] == [True] * 4
    assert "no better than chance" in audit.verdict


def test_rows_excluded_for_null_features_are_a_violation():
    frame = make_clean_frame().with_columns(x=pl.when(pl.int_range(pl.len()) % 5 == 0).then("x"))
    audit = cvi.audit(frame, "label")
    assert collect_violations(audit, n3=0.95) == [
        "80% of the rows were left out for null features, and left_out_share must be at most 0.1"
    ]
    assert audit.findings[0].kind == "nulls"
    audit.check(n3=0.95, left_out_share=0.8)


def test_recommended_thresholds_tolerate_one_conflicting_duplicate():
    frame = make_clean_frame()
    for row_index in range(0, 200, 40):
        conflict = frame[row_index].with_columns(label=pl.lit(1, pl.Int64))
        audit = cvi.audit(pl.concat([frame, conflict]), "label", indices="n3")
        audit.check(n3=0.95, worst_pair={"n3": 0.9}, suspect_share=0.01)
