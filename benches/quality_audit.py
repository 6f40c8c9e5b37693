"""Measure how well `audit` detects label errors with default options, compared with cleanlab.

The real data sets are read from `REAL_DATA_DIRECTORY`, and are skipped if it does not exist. The
synthetic data sets cover distributions that the real ones lack.
"""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import polars_cvi as cvi
from scipy.stats import kstest
from sklearn import datasets

import corpora
from dataset import NEWS_PATH, REAL_DATA_DIRECTORY
from generators import LabeledPoints
from label_error_trials import (
    Trial,
    compute_calibration,
    encode_labels,
    inject_label_errors,
    load_real_table,
    print_frame,
)

SEPARABLE_TABLES = ["banknote", "dry_bean", "optdigits", "segmentation", "spambase", "wifi"]
ERROR_RATES = [0.02, 0.1, 0.3]


def generate_synthetic_datasets() -> dict[str, LabeledPoints]:
    seed = 7
    blob_points, blob_labels = datasets.make_blobs(
        3000, 4, centers=3, center_box=(-4, 4), random_state=seed
    )
    roll_points, roll_positions = datasets.make_swiss_roll(3000, noise=0.5, random_state=seed)
    roll_labels = np.digitize(roll_positions, np.quantile(roll_positions, [0.25, 0.5, 0.75]))
    heavy_tail_offsets = np.random.default_rng(seed).standard_t(3, (4000, 6))
    heavy_tail_labels = np.arange(4000) % 5
    return {
        "200 classes": datasets.make_blobs(
            6000, 12, centers=200, cluster_std=2.5, random_state=seed
        ),
        "imbalanced": datasets.make_classification(
            5000,
            n_classes=3,
            weights=[0.8, 0.15],
            n_informative=8,
            class_sep=2,
            flip_y=0,
            random_state=seed,
        ),
        "ratings": (blob_points.round(), blob_labels),
        "swiss roll": (roll_points, roll_labels),
        "300 rows": datasets.make_circles(300, noise=0.1, factor=0.4, random_state=seed),
        "heavy tails": (heavy_tail_offsets + 5 * np.eye(6)[heavy_tail_labels], heavy_tail_labels),
    }


def generate_error_free_datasets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, points and labels of data sets with overlapping classes but no errors."""
    labels = (np.arange(10_000) < 100).astype(int)
    for feature_count, offset in [(2, 1), (2, 2), (8, 1), (8, 2), (8, 3), (128, 4)]:
        rng = np.random.default_rng([feature_count, offset])
        points = rng.normal(size=(len(labels), feature_count))
        points[:, 0] += offset * labels
        yield f"1% class, offset by {offset} SD, {feature_count} features", points, labels
    if REAL_DATA_DIRECTORY.exists():
        for name in ("pima", "wilt"):
            yield name, *load_real_table(name)
    if corpora.WORDNET.is_available:
        points, labels = corpora.WORDNET.load_embeddings()
        yield "10% of WordNet", points[::10], encode_labels(labels[::10])


def report_real_errors(title: str, paths: list[Path], targets: tuple[float, float]) -> None:
    """Print the detection quality on real errors, with the `targets` for its two means.

    Each file at `paths` also has the true labels, on which every flag is a false positive.
    """
    trials, records, truth_records = [], [], []
    for path in paths:
        frame = pl.read_parquet(path)
        points, is_mislabeled = frame["embedding"].to_numpy(), frame["label"] != frame["truth"]
        trial = Trial(points, encode_labels(frame["label"]), is_mislabeled.to_numpy())
        trials.append(trial)
        detections = {
            "audit": trial.audit_detection,
            "cleanlab, votes": trial.cleanlab_by_votes,
            "cleanlab, regression": trial.cleanlab_by_regression,
        }
        for metric, compute in [("AP", trial.compute_average_precision), ("F1", trial.compute_f1)]:
            scores = {tool: compute(detection) for tool, detection in detections.items()}
            records.append({"data set": path.stem, "metric": metric, **scores})
        truth = Trial(points, encode_labels(frame["truth"]), np.zeros(frame.height, bool))
        truth_records.append(
            {
                "data set": path.stem,
                "error rate": is_mislabeled.mean(),
                **trial.audit.noise_rate._asdict(),
                "truth: low": truth.audit.noise_rate.low,
                "truth: flagged": truth.audit.suspect_share,
                "truth: cleanlab, votes": truth.cleanlab_by_votes.flags.mean(),
            }
        )
    scores, truths = pl.DataFrame(records), pl.DataFrame(truth_records)
    if len(paths) > 1:
        print_frame(f"{title}: average precision (AP) and F1", scores.sort("metric", "data set"))
    means = scores.drop("data set").group_by("metric", maintain_order=True).mean()
    print_frame(f"{title}: means", means.with_columns(target=pl.Series(targets)))
    print_frame(f"{title}: noise_rate, and the audit of the true labels", truths)
    print(
        f"On the true labels, a mean of {truths['truth: flagged'].mean():.3f} is flagged (target:"
        f" at most 0.18), and the largest noise_rate.low is {truths['truth: low'].max():.3f}"
        " (target: at most 0.02)."
    )
    print_frame(f"{title}: calibration", compute_calibration(trials))


def generate_overlapping_datasets() -> Iterator[tuple[str, np.ndarray | pl.DataFrame, np.ndarray]]:
    """Yield the name, features and labels of data sets whose labels are correct but uncertain."""
    if REAL_DATA_DIRECTORY.exists():
        yield "churn", *load_churn()
        yield "pima", *load_real_table("pima")
    for row_count, feature_count, offset in product([500, 4000], [2, 20, 64], [0.5, 1, 2]):
        labels = np.arange(row_count) % 2
        points = np.random.default_rng([row_count, feature_count]).normal(
            size=(row_count, feature_count)
        )
        points[:, 0] += offset * labels
        yield f"Gaussians {offset} SD apart, {row_count} × {feature_count}", points, labels


def load_churn() -> tuple[pl.DataFrame, np.ndarray]:
    frame = pl.read_parquet(REAL_DATA_DIRECTORY / "churn.parquet")
    return frame.drop("Churn"), encode_labels(frame["Churn"])


def report_overlap_claims() -> None:
    """Print what the audit claims about labels that overlap but have no errors."""
    rows = []
    for name, features, labels in generate_overlapping_datasets():
        audit = cvi.audit(features, labels, indices="n3")
        claims_errors = any(finding.kind == "wrong_labels" for finding in audit.findings)
        rows.append((name, *audit.noise_rate, audit.suspect_share, claims_errors))
    print_frame(
        "noise_rate on overlapping classes without errors (target: low at most 0.02)",
        pl.DataFrame(rows, ["data set", "low", "high", "flagged", "wrong_labels"], orient="row"),
    )


def report_gates(batch_count: int = 10, rows_per_batch: int = 2000) -> None:
    """Print the range of each gate's statistic on batches of an overlapping table."""
    features, labels = load_churn()
    records = []
    for seed, error_rate in product(range(batch_count), [0, 0.05]):
        rows = np.random.default_rng(seed).choice(len(labels), rows_per_batch, replace=False)
        batch_labels = inject_label_errors(labels[rows], error_rate, to_next_class=True)
        audit = cvi.audit(features[rows], batch_labels, indices="n3")
        statistics = {"suspect_share": audit.suspect_share, "n3": audit.scores["n3"].item()}
        records.append({"error rate": float(error_rate), **statistics})
    by_rate = pl.DataFrame(records).group_by("error rate", maintain_order=True)
    print_frame(
        f"Gates on {batch_count} batches of {rows_per_batch} rows of churn",
        by_rate.agg(pl.all().min().name.suffix(": min"), pl.all().max().name.suffix(": max")),
    )


def report_injected_errors(title: str, datasets_by_name: dict[str, LabeledPoints]) -> None:
    """Inject errors into each data set at all `ERROR_RATES`, and print the detection quality."""
    trials, records = [], []
    for name, error_rate, to_next_class in product(datasets_by_name, ERROR_RATES, (False, True)):
        points, true_labels = datasets_by_name[name]
        labels = inject_label_errors(true_labels, error_rate, to_next_class=to_next_class)
        trial = Trial(points, labels, labels != true_labels)
        trials.append(trial)
        records.append(
            {
                "data set": name,
                "error rate": error_rate,
                "true rate": trial.is_mislabeled.mean(),
                "audit": trial.compute_f1(trial.audit_detection),
                "cleanlab": trial.compute_f1(trial.cleanlab_by_votes),
                **trial.audit.noise_rate._asdict(),
            }
        )
    runs = pl.DataFrame(records)

    mean_f1 = pl.col("audit", "cleanlab").mean()
    interval_width = 100 * (pl.col("high") - pl.col("low"))
    covered_count = pl.col("true rate").is_between("low", "high").sum()
    by_rate = runs.group_by("error rate", maintain_order=True).agg(mean_f1)
    print_frame(f"{title}: mean F1", by_rate.with_columns(target=pl.col("cleanlab") + 0.04))
    by_dataset = runs.group_by("data set", maintain_order=True).agg(
        mean_f1,
        covered_count.alias("covered (of 6)"),
        interval_width.median().alias("median width"),
        interval_width.max().alias("max width"),
    )
    print_frame(
        f"{title}: mean F1, and the width of noise_rate in percentage points"
        " (target: below 5 for well-separated classes)",
        by_dataset,
    )
    print(
        f"noise_rate covers the true error rate in {runs.select(covered_count).item()}"
        f" of {runs.height} runs (target: 90%)."
    )
    print_frame(f"{title}: calibration", compute_calibration(trials))


def report_false_positives() -> None:
    """Print the fraction of correct labels that is flagged, in the rarest class and overall."""
    rows = []
    for name, points, labels in generate_error_free_datasets():
        trial = Trial(points, labels, np.zeros(len(labels), bool))
        in_rarest_class = labels == np.bincount(labels).argmin()
        flags_by_tool = trial.audit_detection.flags, trial.cleanlab_by_votes.flags
        rarest_class_rates = [flags[in_rarest_class].mean() for flags in flags_by_tool]
        overall_rates = [flags.mean() for flags in flags_by_tool]
        rows.append((name, *rarest_class_rates, *overall_rates))
    columns = ["data set", "rarest: audit", "rarest: cleanlab", "all: audit", "all: cleanlab"]
    print_frame(
        "False positive rate in the rarest class and in all rows (target: below 0.2 in a 1% class)",
        pl.DataFrame(rows, columns, orient="row"),
    )


def report_p_value_uniformity(batch_count: int = 400, rows_per_batch: int = 150) -> None:
    """Print the distribution of the p-values of `baseline` when the labels are random."""
    rng = np.random.default_rng(0)
    points, labels = datasets.make_blobs(batch_count * rows_per_batch, random_state=0)
    batch_ids = np.arange(len(labels)) // rows_per_batch
    frame = pl.DataFrame({"x": points, "label": rng.permutation(labels), "batch": batch_ids})
    indices = ["disco", "dcsi", "silhouette", "davies_bouldin", "n1", "n3"]
    permutation_tests = (
        frame.group_by("batch")
        .agg(cvi.baseline("x", "label", indices))
        .explode("baseline", empty_as_null=False)
        .unnest("baseline")
    )
    rejection_rates = {
        f"p <= {level}": (pl.col("p_value") <= level).mean() for level in (0.05, 0.25, 0.5, 0.75)
    }
    ks_statistic = pl.col("p_value").map_batches(
        lambda p_values: kstest(p_values, "uniform").statistic, pl.Float64, returns_scalar=True
    )
    by_index = permutation_tests.group_by("index").agg(**rejection_rates, ks_statistic=ks_statistic)
    print_frame(
        f"The p-values of baseline on {batch_count} batches of permuted labels (target: uniform)",
        by_index.sort("index"),
    )


def main() -> None:
    if REAL_DATA_DIRECTORY.exists():
        paths = sorted((REAL_DATA_DIRECTORY / "label_errors").glob("*.parquet"))
        report_real_errors("Five sets with real errors", paths, targets=(0.52, 0.43))
        report_real_errors("News with crowdsourced labels", [NEWS_PATH], targets=(0.7, 0.54))
        report_gates()
        tables = {name: load_real_table(name) for name in SEPARABLE_TABLES}
        report_injected_errors("Six real tables", tables)
    else:
        print(f"Skipping the real data sets: {REAL_DATA_DIRECTORY} does not exist.")
    report_injected_errors("Six synthetic data sets", generate_synthetic_datasets())
    report_overlap_claims()
    report_false_positives()
    report_p_value_uniformity()


if __name__ == "__main__":
    main()
