"""Measure the error and the CPU time of `exact=False` relative to the exact computation.

For each data set, the table shows the recall at 10 over all rows and the absolute error of each
index. The exit status is 1 if a recall is below 0.98 or an error is above 0.005. Command-line
arguments select data sets by name.
"""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
import polars_cvi as cvi
from numpy.random import Generator

import corpora
from dataset import NEWS_PATH
from generators import LabeledPoints, generate_blobs, generate_embeddings
from reporting import MarkdownTable

ROW_COUNT = 20_000
NEIGHBOR_COUNT = 10
MIN_RECALL = 0.98
MAX_ERROR = 0.005
INDICES = ("disco", "dcsi", "n1", "n2", "n3", "silhouette")
COLUMN_WIDTHS = {
    "data set": 13,
    "recall": 6,
    **{index: max(6, len(index)) for index in INDICES},
    "time vs. exact": 14,
}


def generate_clustered(rng: Generator) -> LabeledPoints:
    """Generate 400 clusters with Zipf-distributed sizes and unequal scales, in ten classes."""
    cluster_ids = rng.zipf(1.3, ROW_COUNT) % 400
    centers, scales = rng.normal(size=(400, 16)), rng.uniform(0.1, 0.9, (400, 1))
    latent_points = centers[cluster_ids] + scales[cluster_ids] * rng.normal(size=(ROW_COUNT, 16))
    return np.tanh(latent_points @ rng.normal(size=(16, 128)) / 4), cluster_ids % 10


def generate_duplicated(rng: Generator) -> LabeledPoints:
    """Generate clusters in which a third of the rows are duplicates and a third near-duplicates.

    The multiplicities follow a Zipf distribution, so some points occur thousands of times.
    """
    points, labels = generate_clustered(rng)
    unique_count = ROW_COUNT // 3
    duplicated_rows = rng.zipf(1.2, ROW_COUNT - unique_count) % unique_count
    row_indices = np.r_[np.arange(unique_count), duplicated_rows]
    points = points[row_indices]
    points[-unique_count:] += rng.normal(scale=1e-4, size=points[-unique_count:].shape)
    return points, labels[row_indices]


def generate_structureless(rng: Generator) -> LabeledPoints:
    """Generate one 128-dimensional Gaussian with random labels."""
    return rng.normal(size=(ROW_COUNT, 128)), rng.integers(4, size=ROW_COUNT)


def interpolate_news(rng: Generator) -> LabeledPoints | None:
    """Add two of its 200 nearest neighbors to each news embedding, to get `ROW_COUNT` rows.

    The 5,000 original rows are too few, because `exact=False` would search them exactly.
    """
    if not NEWS_PATH.exists():
        return None
    frame = pl.read_parquet(NEWS_PATH)
    points = frame["embedding"].cast(pl.Array(pl.Float32, 384)).to_numpy()
    neighbors = np.argpartition(-points @ points.T, 200, axis=1)[:, :200]
    source_rows = np.arange(ROW_COUNT) % len(points)
    neighbor_rows = neighbors[source_rows[:, None], rng.integers(200, size=(ROW_COUNT, 2))]
    labels = frame["label"].to_numpy()[source_rows]
    return points[source_rows] + points[neighbor_rows].sum(axis=1), labels


def subsample_corpus(corpus: corpora.Corpus, stride: int) -> LabeledPoints | None:
    if not corpus.is_available:
        return None
    points, labels = corpus.load_embeddings()
    return points[::stride], labels[::stride]


DATASET_BUILDERS: dict[str, Callable[[Generator], LabeledPoints | None]] = {
    "clustered": generate_clustered,
    "duplicated": generate_duplicated,
    "structureless": generate_structureless,
    "blobs": lambda rng: generate_blobs(rng, ROW_COUNT, 64, 30),
    "embeddings": lambda rng: generate_embeddings(rng, ROW_COUNT, 384, 10),
    "news": interpolate_news,
    "wordnet": lambda _: subsample_corpus(corpora.WORDNET, 4),
    "packages": lambda _: subsample_corpus(corpora.PACKAGES, 2),
}
"""The function that builds each data set. It returns None if its source files are missing."""


class SearchResults(NamedTuple):
    """The neighbor distances and the scores of one data set, and the time to compute them."""

    neighbor_distances: np.ndarray
    scores: dict[str, float]
    cpu_seconds: float


def compute_results(frame: pl.DataFrame, *, exact: bool) -> SearchResults:
    options = {"metric": "euclidean", "exact": exact}
    start_time = time.process_time()
    neighbors = cvi.neighbors("x", k=NEIGHBOR_COUNT, **options)
    distance_lists = frame.select(neighbors.struct.field("distances")).to_series()
    scores = {
        index: frame.select(getattr(cvi, index)("x", "label", **options)).item()
        for index in INDICES
    }
    distances = distance_lists.list.to_array(NEIGHBOR_COUNT).to_numpy()
    return SearchResults(distances, scores, time.process_time() - start_time)


def main() -> None:
    table = MarkdownTable(COLUMN_WIDTHS)
    failed_names = []
    for name in sys.argv[1:] or DATASET_BUILDERS:
        labeled_points = DATASET_BUILDERS[name](np.random.default_rng(0))
        if labeled_points is None:
            table.print_row((name, "skipped because its source files are missing"))
            continue
        points, labels = labeled_points
        frame = pl.DataFrame({"x": points.astype(np.float32), "label": labels})
        approximate = compute_results(frame, exact=False)
        exact = compute_results(frame, exact=True)

        # A neighbor is correct if it is within the exact k-th distance, which allows for ties.
        recall = np.mean(approximate.neighbor_distances <= exact.neighbor_distances[:, -1:])
        errors = [abs(approximate.scores[index] - exact.scores[index]) for index in INDICES]
        time_ratio = approximate.cpu_seconds / exact.cpu_seconds
        accuracy_cells = (f"{value:.4f}" for value in (recall, *errors))
        table.print_row((name, *accuracy_cells, f"{time_ratio:.2f}"))
        if not (recall >= MIN_RECALL and max(errors) <= MAX_ERROR):
            failed_names.append(name)
    if failed_names:
        sys.exit(
            f"error: the recall is below {MIN_RECALL} or an error is above {MAX_ERROR}"
            f" on: {', '.join(failed_names)}"
        )


if __name__ == "__main__":
    main()
