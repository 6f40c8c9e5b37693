"""`p_wrong` and the results derived from it, on data with known label errors."""

from pathlib import Path

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import flip_labels, list_finding_kinds, make_two_gaussians
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.metrics import average_precision_score, f1_score

REAL_DATA_DIRECTORY = Path(__file__).parents[4] / "shared/real"
NEWS_PATH = REAL_DATA_DIRECTORY / "news.parquet"
ERROR_RATES = [0.02, 0.1, 0.3, 0.4]


@pytest.fixture(scope="module")
def digit_audits():
    pixels, truth = load_digits(return_X_y=True)
    audits = [cvi.audit(pixels, flip_labels(truth, rate), indices="n3") for rate in ERROR_RATES]
    return truth, audits


def test_suspect_rows_match_flipped_labels_at_every_error_rate(digit_audits):
    truth, audits = digit_audits
    for audit in audits:
        rows = audit.rows.sort("row").with_columns(truth=truth)
        assert f1_score(rows["label"] != rows["truth"], rows["suspect"]) > 0.85
        wrong_rows = rows.filter(pl.col("label") != pl.col("truth"))
        assert (wrong_rows["suggested"] == wrong_rows["truth"]).mean() > 0.9
        assert (rows["suggested"] != rows["label"]).sum() == len(truth)


def test_noise_rate_and_suspect_share_estimate_error_rate(digit_audits):
    for rate, audit in zip(ERROR_RATES, digit_audits[1], strict=True):
        low, high = audit.noise_rate
        assert low <= rate <= high < low + 0.06
        assert audit.suspect_share == pytest.approx(rate, abs=0.02)


def test_p_wrong_is_calibrated_for_overlapping_classes():
    points, truth = make_two_gaussians(8000, 0.5, 3)
    labels = flip_labels(truth, 0.15)
    rows = cvi.evaluate(points, labels, "diagnose").with_columns(wrong=labels != truth)
    bin_index = (pl.col("p_wrong") * 4).floor()
    bins = rows.group_by(bin=bin_index).agg(pl.col("p_wrong", "wrong").mean())
    assert bins.height == 4
    assert (bins["p_wrong"] - bins["wrong"]).abs().max() < 0.15


def test_p_wrong_reflects_asymmetric_label_noise():
    points, truth = make_two_gaussians(4000, 0.5, 3)
    labels = np.where(np.arange(4000) % 5 == 0, 0, truth)
    disagreeing_rows = cvi.audit(points, labels, indices="n3").rows.filter(
        pl.col("agreement") <= 0.2
    )
    mean_p_wrong = dict(
        disagreeing_rows.group_by("label").agg(pl.col("p_wrong").mean()).iter_rows()
    )
    assert mean_p_wrong[0] > 0.7
    assert mean_p_wrong[1] < 0.3


@pytest.mark.parametrize("gap", [0, 1, 2, 3])
def test_overlapping_minority_class_is_not_suspect(gap):
    audit = cvi.audit(*make_two_gaussians(5000, 0.01, gap), indices="n3")
    assert audit.rows.filter(label=1)["suspect"].mean() < 0.2
    assert "imbalance" in list_finding_kinds(audit)


def test_overlap_is_reported_with_wide_noise_rate_bounds():
    audit = cvi.audit(*make_two_gaussians(4000, 0.25, 1.5), indices="n3")
    assert list_finding_kinds(audit)[0] == "overlap"
    assert "wrong_labels" not in list_finding_kinds(audit)
    assert audit.noise_rate.low < 0.02
    assert audit.noise_rate.high > 0.15
    assert "overlap" in audit.verdict


@pytest.mark.parametrize(
    ("row_count", "gap", "feature_count"),
    [(500, 1, 2), (3000, 0.75, 2), (3000, 1, 8), (1500, 1.5, 80), (4000, 2.5, 2)],
)
def test_overlap_alone_is_not_called_wrong_labels(row_count, gap, feature_count):
    audit = cvi.audit(*make_two_gaussians(row_count, 0.5, gap, feature_count), indices="n3")
    assert audit.noise_rate.low <= 0.02
    assert "wrong_labels" not in list_finding_kinds(audit)
    assert "review queue" in audit.verdict
    assert "are wrong" not in audit.verdict


def test_clear_errors_are_reported_beside_two_overlapping_classes():
    points, truth = make_blobs(3000, centers=[(0, 0), (1, 0), (20, 0)], random_state=0)
    labels, changed_rows = truth.copy(), np.flatnonzero(truth == 2)[:10]
    labels[changed_rows] = 0
    audit = cvi.audit(points, labels, indices="n3", standardize=False)
    evidence = next(found.evidence for found in audit.findings if found.kind == "wrong_labels")
    assert sorted(evidence["rows"]) == changed_rows.tolist()
    assert audit.noise_rate.low <= 0.02


@pytest.mark.parametrize("seed", range(4))
def test_adjacent_errors_do_not_confirm_each_other(seed):
    points, truth = make_blobs(600, centers=[(0, 0), (20, 0), (0, 20)], random_state=seed)
    class_rows = np.flatnonzero(truth == 0)
    changed_rows = class_rows[np.argsort(cdist(points[class_rows[:1]], points[class_rows])[0])[:2]]
    labels = truth.copy()
    labels[changed_rows] = 2
    suspects = cvi.audit(points, labels, indices="n3").rows.filter("suspect")
    assert sorted(suspects["row"]) == sorted(changed_rows)


def test_suspect_count_is_continuous_in_feature_count():
    points, labels = make_two_gaussians(1500, 0.5, 3, feature_count=64)
    first, second = (
        cvi.audit(points[:, :count], labels, indices="n3").counts["suspect"] for count in (63, 64)
    )
    assert abs(first - second) <= 5


def test_linear_predictions_find_errors_that_votes_alone_miss():
    points, truth = make_two_gaussians(1000, 0.5, 4, feature_count=40)
    labels = flip_labels(truth, 0.05)
    with_coordinates, by_votes = (
        average_precision_score(labels != truth, rows["p_wrong"])
        for rows in (
            cvi.evaluate(points, labels, "diagnose"),
            cvi.evaluate(cdist(points, points), labels, "diagnose", metric="precomputed"),
        )
    )
    assert with_coordinates > 0.9
    assert with_coordinates > by_votes


def test_leave_one_out_predictions_do_not_reveal_the_label():
    # Concentric circles have no linear signal, so a row's own label dominates its residual.
    points, truth = make_circles(300, noise=0.1, factor=0.4, random_state=7)
    labels = flip_labels(truth, 0.1)
    is_suspect = cvi.audit(points, labels, indices="n3").rows.sort("row")["suspect"]
    assert f1_score(labels != truth, is_suspect) > 0.9


def test_copies_do_not_confirm_a_label_in_the_regression():
    points, truth = make_two_gaussians(300, 0.5, 5, feature_count=100)
    labels = flip_labels(truth, 0.05)
    once = cvi.evaluate(points, labels, "diagnose")["p_wrong"]
    repeated = cvi.evaluate(np.tile(points, (3, 1)), np.tile(labels, 3), "diagnose")["p_wrong"]
    assert repeated.to_list() == once.to_list() * 3


def test_features_beyond_the_regression_limit_are_hashed():
    points, truth = make_two_gaussians(400, 0.5, 0, feature_count=1100)
    points[:, 1050:] += 1.5 * truth[:, None]
    labels = flip_labels(truth, 0.05)
    p_wrong = cvi.evaluate(points, labels, "diagnose")["p_wrong"]
    assert average_precision_score(labels != truth, p_wrong) > 0.95


def test_suspect_share_separates_batches_of_overlapping_classes():
    shares = {0.0: [], 0.05: []}
    for seed in range(4):
        points, truth = make_two_gaussians(2000, 0.25, 2.5, seed=seed)
        for rate, rate_shares in shares.items():
            labels = flip_labels(truth, rate, seed)
            rate_shares.append(cvi.audit(points, labels, indices="n3").suspect_share)
    assert max(shares[0.0]) < min(shares[0.05])


def test_class_means_are_identical_between_calls():
    points, labels = make_two_gaussians(20_000, 0.5, 2, feature_count=2)
    first, second = (cvi.audit(points, labels, indices="n3").classes for _ in range(2))
    assert first.equals(second)


@pytest.mark.skipif(not NEWS_PATH.exists(), reason="the real data sets are not available")
@pytest.mark.parametrize(
    ("name", "features", "label"),
    [("churn", pl.all(), "Churn"), ("label_errors/coda", "embedding", "truth")],
)
def test_correct_real_labels_are_not_called_wrong(name, features, label):
    frame = pl.read_parquet(REAL_DATA_DIRECTORY / f"{name}.parquet")
    audit = cvi.audit(frame, features, label, indices="n3")
    assert audit.noise_rate.low <= 0.02
    assert "wrong_labels" not in list_finding_kinds(audit)
    assert "review queue" in audit.verdict


def test_errors_are_found_in_classes_smaller_than_neighborhood():
    points, truth = make_blobs(3000, 8, centers=300, random_state=0)
    labels = flip_labels(truth, 0.05)
    is_suspect = cvi.audit(points, labels, indices="n3").rows.sort("row")["suspect"]
    assert f1_score(labels != truth, is_suspect) > 0.95


def test_off_by_one_errors_are_not_mistaken_for_a_regression_target():
    points, truth = make_blobs(1200, 8, centers=40, random_state=0)
    labels = np.where(np.arange(1200) % 3 == 0, (truth + 1) % 40, truth)
    is_suspect = cvi.audit(points, labels, indices="n3").rows.sort("row")["suspect"]
    assert f1_score(labels != truth, is_suspect) > 0.9


def test_errors_are_found_among_identical_rows():
    truth = np.arange(900) % 3
    labels = flip_labels(truth, 0.1)
    is_suspect = cvi.audit(truth * 1.0, labels, indices="n3").rows.sort("row")["suspect"]
    assert is_suspect.to_list() == (labels != truth).tolist()


def test_subsampled_fit_on_duplicated_rows_is_invariant_to_row_order():
    points, truth = make_blobs(45_000, centers=[(0, 0), (6, 0), (0, 6)], random_state=0)
    df = pl.DataFrame({"x": points.round(1), "label": flip_labels(truth, 0.05)}).with_row_index()
    first, second = (
        rows.with_columns(p_wrong=cvi.diagnose("x", "label").struct["p_wrong"]).sort("index")
        for rows in (df, df.sample(fraction=1, shuffle=True, seed=0))
    )
    assert first.equals(second)
    assert average_precision_score(first["label"] != pl.Series(truth), first["p_wrong"]) > 0.95


@pytest.mark.skipif(not NEWS_PATH.exists(), reason="the news data set is not available")
def test_errors_are_found_in_crowdsourced_labels():
    news = pl.read_parquet(NEWS_PATH)
    audit = cvi.audit(news, "embedding", "label", indices="n3")
    is_wrong = (news["label"] != news["truth"]).gather(audit.rows["row"])
    assert average_precision_score(is_wrong, -np.arange(len(is_wrong))) >= 0.7
    assert f1_score(is_wrong, audit.rows["suspect"]) >= 0.54
    assert audit.noise_rate.low <= is_wrong.mean() <= audit.noise_rate.high
