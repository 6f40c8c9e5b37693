"""The benchmark cases of prediction, stability, intervals and descriptions."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from case_types import Case, TimeRatioCase
from cvi_calls import ExpressionCall
from dataset import TOPICS, WORDNET, Dataset, DatasetSpec
from harness import Job

NEW_ROW_COUNT = 10_000


def flag_new_rows(dataset: Dataset) -> np.ndarray:
    """Return a mask of `NEW_ROW_COUNT` evenly spaced rows, or of a tenth of a small data set."""
    row_count = len(dataset.labels)
    is_new = np.zeros(row_count, bool)
    is_new[np.linspace(0, row_count - 1, min(NEW_ROW_COUNT, row_count // 10), dtype=int)] = True
    return is_new


def predict_labels(dataset: Dataset) -> pl.DataFrame:
    import polars_cvi as cvi

    is_new = pl.Series(flag_new_rows(dataset))
    frame = dataset.frame.with_columns(pl.when(~is_new).then("label"))
    return frame.select(cvi.predict_labels(pl.exclude("label"), "label"))


def classify_with_scikit_learn(dataset: Dataset) -> np.ndarray:
    from sklearn.neighbors import KNeighborsClassifier

    is_new = flag_new_rows(dataset)
    classifier = KNeighborsClassifier(10, n_jobs=-1)
    classifier.fit(dataset.points[~is_new], dataset.labels[~is_new])
    return classifier.predict(dataset.points[is_new])


def compute_medians(dataset: Dataset) -> pl.DataFrame:
    return dataset.frame.group_by("label").median()


def generate_cases() -> Iterator[Case]:
    for spec in (DatasetSpec(1_000_000, 8), WORDNET):
        jobs = Job(spec, predict_labels), Job(spec, classify_with_scikit_learn)
        yield TimeRatioCase(f"predict_labels: {spec} vs. scikit-learn", *jobs, max_ratio=1 / 3)
    for spec in (DatasetSpec(100_000), TOPICS):
        jobs = (Job(spec, ExpressionCall(name)) for name in ("measure_stability", "cluster"))
        yield TimeRatioCase(f"measure_stability: {spec} vs. cluster", *jobs, max_ratio=12)
    for spec in (DatasetSpec(200_000, 8), TOPICS):
        job = Job(spec, ExpressionCall("compare_features", {"indices": "n3"}))
        baseline_job = Job(spec, ExpressionCall("n3"))
        yield TimeRatioCase(f"compare_features: {spec} vs. n3", job, baseline_job, max_ratio=5)
    spec = DatasetSpec(1_000_000, 20)
    jobs = Job(spec, ExpressionCall("describe_clusters")), Job(spec, compute_medians)
    yield TimeRatioCase(f"describe_clusters: {spec} vs. Polars medians", *jobs, max_ratio=3)
