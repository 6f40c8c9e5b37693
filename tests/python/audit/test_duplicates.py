"""Duplicates and near-duplicates of a row do not count as evidence for its label."""

import numpy as np
import polars_cvi as cvi
import pytest
from audit_datasets import flip_labels, list_finding_kinds

TRUTH = np.arange(600) % 3
LABELS = flip_labels(TRUTH, 0.05)


def make_points(feature_count):
    return (
        np.random.default_rng(feature_count).normal(size=(600, feature_count)) + 10 * TRUTH[:, None]
    )


def repeat_points(points, copy_count, jitter):
    copies = np.tile(points, (copy_count, 1))
    return copies + jitter * np.random.default_rng(0).normal(size=copies.shape)


@pytest.mark.parametrize("feature_count", [2, 20])
@pytest.mark.parametrize(("copy_count", "jitter"), [(2, 0), (20, 0), (2, 1e-4), (5, 1e-4)])
def test_duplicates_do_not_change_suspect_rows(feature_count, copy_count, jitter):
    audit = cvi.audit(
        repeat_points(make_points(feature_count), copy_count, jitter), np.tile(LABELS, copy_count)
    )
    expected = cvi.audit(make_points(feature_count), LABELS).rows.sort("row")["suspect"].to_list()
    assert sum(expected) > 25
    assert audit.rows.sort("row")["suspect"].to_list() == expected * copy_count
    (finding,) = (finding for finding in audit.findings if finding.kind == "duplicates")
    assert finding.evidence["share"] == pytest.approx(1 - 1 / copy_count, abs=0.01)


def test_diagnose_gives_duplicates_the_result_of_their_original():
    points, columns = make_points(3), ["agreement", "rival", "p_wrong", "suggested"]
    original = cvi.evaluate(points, LABELS, "diagnose")[columns]
    doubled = cvi.evaluate(repeat_points(points, 2, 0), np.tile(LABELS, 2), "diagnose")[columns]
    assert doubled.equals(original.vstack(original))


@pytest.mark.parametrize("jitter", [0, 1e-5])
def test_duplicated_rows_with_random_labels_fail_check(jitter):
    audit = cvi.audit(repeat_points(make_points(2), 2, jitter), np.tile(np.arange(600) // 300, 2))
    assert "chance" in list_finding_kinds(audit)
    with pytest.raises(cvi.AuditError, match="n3"):
        audit.check(n3=0.95)


def test_index_expression_counts_duplicates():
    assert cvi.evaluate(repeat_points(make_points(2), 2, 0), np.tile(LABELS, 2), "n3") == 1


@pytest.mark.parametrize("feature_count", [2, 3, 5])
def test_coincidentally_equal_discrete_rows_are_not_duplicates(feature_count):
    points = np.random.default_rng(0).integers(0, 3, (1500, feature_count))
    truth = (points[:, 0] + points[:, 1]) % 3
    labels = flip_labels(truth, 0.04)
    audit = cvi.audit(points, labels, indices="n3")
    assert "duplicates" not in list_finding_kinds(audit)
    assert (audit.rows.sort("row")["suspect"].to_numpy() != (labels != truth)).sum() <= 10


def test_label_names_do_not_change_p_wrong_on_tied_rows():
    rng = np.random.default_rng(0)
    points = rng.integers(0, 4, (500, 4))
    labels = flip_labels(points[:, 0], 0.2)
    first, second = (cvi.evaluate(points, y, "diagnose")["p_wrong"] for y in (labels, 3 - labels))
    assert (first - second).abs().max() < 1e-9


def test_approximate_audit_reports_recall_if_duplicates_have_conflicting_labels():
    rng = np.random.default_rng(1)
    topics = 2.5 * rng.normal(size=(40, 12))[rng.integers(0, 40, 16_000)]
    points = (topics + rng.normal(size=topics.shape)) @ rng.normal(size=(12, 128))
    points[:100] = points[100:200]
    audit = cvi.audit(points.astype("f4"), rng.integers(3, size=16_000), exact=False, indices="n3")
    assert any("measured recall of" in note for note in audit.notes)
