"""Each detector reports its injected problem, and none reports anything on clean data."""

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from audit_datasets import (
    FEATURES,
    flip_labels,
    load_example,
    make_blob,
    make_class_grid,
    make_clean_frame,
    make_uniform_noise,
    relabel_rows,
    rename_classes,
)
from sklearn import datasets


def compute_findings(frame, **options):
    return cvi.audit(frame, pl.all(), "label", indices="n3", **options).findings


def get_only_finding(kind, frame, **options):
    (finding,) = compute_findings(frame, **options)
    assert finding.kind == kind
    return finding


def make_frame(points, labels):
    return pl.DataFrame(points).with_columns(label=labels)


CLEAN_DATASETS = {
    "blobs": lambda seed: make_frame(
        *datasets.make_blobs(
            [500, 100, 40],
            centers=[(0, 0), (25, 0), (0, 25)],
            cluster_std=[3, 1, 0.5],
            random_state=seed,
        )
    ),
    "moons": lambda seed: make_frame(*datasets.make_moons(1000, noise=0.05, random_state=seed)),
    "rings": lambda seed: make_frame(
        *datasets.make_circles(1500, noise=0.04, factor=0.5, random_state=seed)
    ),
    "rings among outliers": lambda seed: make_frame(
        *load_example("choose_eps")["noisy_rings"](2000, 0.2, seed)
    ),
    "blobs among outliers": lambda seed: pl.concat(
        [make_clean_frame(), make_uniform_noise(150, seed)]
    ),
    "16 features": lambda seed: make_frame(*datasets.make_blobs(600, 16, random_state=seed)),
    "100 features": lambda seed: make_frame(*datasets.make_blobs(300, 100, random_state=seed)),
    "many classes": lambda seed: make_class_grid(50 + seed),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", CLEAN_DATASETS)
def test_clean_data_has_no_findings(shape, standardize, seed):
    assert compute_findings(CLEAN_DATASETS[shape](seed), standardize=standardize) == []


def test_touching_reports_adjacent_classes():
    overlap, finding = compute_findings(pl.concat([make_clean_frame(), make_blob(3, (2, 0))]))
    assert (overlap.kind, finding.kind) == ("overlap", "touching")
    assert finding.evidence["labels"] == [0, 3]
    assert f"{finding.evidence['dcsi']:.2f}" in finding.message


def test_pieces_reports_disconnected_class():
    finding = get_only_finding(
        "pieces", pl.concat([make_clean_frame(), make_blob(1, (20, 20), row_count=40)])
    )
    assert finding.evidence == {
        "labels": [1],
        "sizes": [200, 40],
        "rows": [200, 600],
        "feature": "y",
    }


@pytest.mark.parametrize(("class_size", "component_size"), [(100, 19), (400, 40)])
def test_pieces_ignores_small_components(class_size, component_size):
    components = [make_blob(3, (20, 20), class_size), make_blob(3, (40, 40), component_size)]
    assert compute_findings(pl.concat([make_clean_frame(), *components])) == []


def test_wrong_labels_reports_rows_and_most_frequent_confusion():
    finding = get_only_finding("wrong_labels", relabel_rows(make_clean_frame(), [3, 50, 250], 2))
    assert sorted(finding.evidence["rows"]) == [3, 50, 250]
    assert finding.message == (
        "'label' looks wrong in 3 rows. "
        "Most often, in 2 of them, it is 2 where the nearest rows suggest 0."
    )


def test_small_class_is_not_reported_as_wrong_labels():
    finding = get_only_finding("small_classes", relabel_rows(make_clean_frame(), [3, 50], 7))
    assert finding.evidence == {"count": 1, "labels": [7]}


def test_random_labels_give_chance_and_mixed():
    shuffled = make_class_grid(60).with_columns(pl.col("label").shuffle(seed=0))
    findings_by_kind = {finding.kind: finding for finding in compute_findings(shuffled)}
    assert next(iter(findings_by_kind)) == "chance"
    assert findings_by_kind["mixed"].evidence["count"] == 60


def test_scale_reports_dominant_feature():
    stretched = make_clean_frame().with_columns(pl.col("y") * 50, constant=1.0)
    findings_by_kind = {
        finding.kind: finding for finding in compute_findings(stretched, standardize=False)
    }
    assert findings_by_kind["scale"].evidence == {
        "feature": "y",
        "ratio": pytest.approx(50, rel=0.02),
    }
    assert compute_findings(stretched) == []
    assert compute_findings(stretched, standardize=False, metric="gower") == []


def test_noise_cluster_reports_dense_noise():
    finding = get_only_finding(
        "noise_cluster",
        pl.concat([make_clean_frame(), make_blob(-1, (20, 20), 80), make_uniform_noise(60)]),
    )
    assert all(600 <= row < 680 for row in finding.evidence["rows"])


def test_noise_inside_reports_noise_within_class():
    finding = get_only_finding(
        "noise_inside", relabel_rows(make_clean_frame(), range(200, 230), -1)
    )
    assert finding.evidence["labels"] == [1]


def test_equal_rows_reports_conflicting_labels():
    frame = make_clean_frame()
    repeats = pl.concat([frame[5].with_columns(label=pl.lit(1, pl.Int64)), frame[300]])
    findings_by_kind = {
        finding.kind: finding for finding in compute_findings(pl.concat([frame, repeats]))
    }
    assert findings_by_kind["equal_rows"].evidence == {"count": 2, "rows": [5, 600], "groups": 1}
    assert compute_findings(pl.concat([frame, frame[300]])) == []


def test_nulls_reports_excluded_rows_and_columns():
    frame = relabel_rows(make_clean_frame(), [4], None)
    frame[9, "y"] = None
    finding = get_only_finding("nulls", frame)
    assert finding.evidence == {"count": 2, "rows": [4, 9], "columns": ["label", "y"]}


def test_high_dimensions_reports_feature_count():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 100)
    points = rng.normal(size=(200, 384)) + 0.8 * labels[:, None]
    finding = get_only_finding(
        "high_dimensions", pl.DataFrame({"embedding": points, "label": labels})
    )
    assert finding.evidence["features"] == 384


@pytest.mark.parametrize("label", [0, -1])
def test_too_few_classes_reports_single_class_or_only_noise(label):
    get_only_finding("too_few_classes", make_blob(label, (0, 0)).select(*FEATURES, "label"))


def test_injected_errors_in_digits_rank_first():
    pixels, digits = datasets.load_digits(return_X_y=True)
    corrupt_labels = load_example("find_wrong_labels")["corrupt"]
    recalls = []
    for seed in range(10):
        labels = corrupt_labels(digits, 0.02, seed)
        top_rows = cvi.audit(pixels, labels, indices="n3").rows["row"].head(int(0.03 * len(labels)))
        recalls.append(np.isin(np.flatnonzero(labels != digits), top_rows).mean())
    assert np.mean(recalls) >= 0.95


def test_pieces_names_categorical_feature_that_splits_class():
    frame = make_clean_frame().with_columns(
        side=pl.Series(["left", "right"] * 100 + ["left"] * 400)
    )
    finding = get_only_finding("pieces", frame)
    assert finding.evidence["feature"] == "side"
    assert "split by 'side'" in finding.message


@pytest.mark.parametrize(
    "leaking_feature",
    [
        pl.col("label") * 7,
        pl.col("label").replace_strict({0: "u", 1: "v", 2: "w"}),
        pl.col("label") + pl.col("x").sin() / 100,
        pl.when(pl.int_range(pl.len()) % 50 > 0).then("label").otherwise(0),
    ],
    ids=["recoded", "named", "jittered", "nearly"],
)
def test_leak_reports_feature_that_encodes_label(leaking_feature):
    first, *_ = compute_findings(make_clean_frame().with_columns(copy=leaking_feature))
    assert (first.kind, first.evidence) == ("leak", {"feature": "copy"})


def test_leak_ignores_nearly_constant_feature_with_imbalanced_labels():
    frame = pl.concat([make_blob(0, (0, 0), 2000), make_blob(1, (20, 0), 20)])
    frame = frame.with_columns(flag=pl.int_range(pl.len()) % 500 == 0)
    assert get_only_finding("imbalance", frame).evidence["sizes"] == [2000, 20]


def test_near_duplicates_reports_conflicting_labels():
    points, labels = datasets.make_blobs(400, 30, random_state=0)
    points[:2] = points[[100, 200]] + 0.01
    labels[:2] = (labels[100] + 1) % 3, labels[200]
    findings_by_kind = {
        finding.kind: finding for finding in compute_findings(make_frame(points, labels))
    }
    assert findings_by_kind["near_duplicates"].evidence == {"count": 2, "rows": [0, 100]}


def test_similar_labels_reports_whitespace_and_case_variants():
    frame = rename_classes(make_clean_frame(), ["Big cat", "big  cat ", "dog"])
    assert get_only_finding("similar_labels", frame).evidence == {
        "labels": ["Big cat", "big  cat "]
    }


@pytest.mark.parametrize("name", ["noise", "Outlier"])
def test_noise_label_reports_class_named_like_noise(name):
    frame = rename_classes(make_clean_frame(), [name, "b", "c"])
    assert f"noise='{name}'" in get_only_finding("noise_label", frame).message


def test_noise_label_reports_sparse_class_zero():
    frame = pl.concat([make_clean_frame(), make_uniform_noise(150)]).with_columns(
        pl.col("label") + 1
    )
    assert compute_findings(frame)[0].kind == "noise_label"
    assert compute_findings(frame, noise=0) == []


def test_cases_are_merged_per_kind_and_counts_are_consistent():
    points, truth = datasets.make_blobs(4000, centers=58, center_box=(-20, 20), random_state=0)
    audit = cvi.audit(points, flip_labels(truth, 0.05), indices="n3")
    findings_by_kind = {finding.kind: finding for finding in audit.findings}
    assert len(findings_by_kind) == len(audit.findings) <= 20
    assert findings_by_kind["touching"].evidence["count"] > 20
    suspect_count = audit.counts["suspect"]
    assert (
        findings_by_kind["wrong_labels"].evidence["count"]
        == suspect_count
        == audit.classes["suspects"].sum()
    )
    assert f"{suspect_count} rows are suspect" in audit.verdict
