"""Compare the quality of `umap` with umap-learn's, at the default options of both.

The measures are the trustworthiness of the 15 nearest neighbors, and the `n3` and DBSCAN's highest
adjusted Rand index (ARI) of the true classes in the embedding. Each is a mean over several seeds,
because the ARI of either library changes by up to 0.1 when two classes happen to touch. The exit
status is 1 if a mean is below umap-learn's by more than its tolerance.
"""

import argparse
import sys

import numpy as np
from scipy.spatial import KDTree

from dataset import REAL_DATA_DIRECTORY, read_vectors
from peers import run_umap_learn
from reporting import MarkdownTable

DATASET_NAMES = [
    "mnist",
    "fashion_mnist",
    *(f"topics/{name}" for name in ("agnews", "banking", "stackoverflow", "tweets")),
]
TOLERANCES = {"trustworthiness": 0.005, "n3": 0.02, "highest ARI": 0.02}
NEIGHBOR_COUNT = 15
RANK_BATCH_SIZE = 500


def compute_distance_ranks(points: np.ndarray) -> np.ndarray:
    """Return the rank of each column by its distance from each row, with 0 for the row itself."""
    centered = points - points.mean(axis=0)
    squared_norms = np.square(centered).sum(axis=1)
    ranks = np.empty((len(points), len(points)), np.min_scalar_type(len(points)))
    for rows in np.array_split(np.arange(len(points)), len(points) // RANK_BATCH_SIZE + 1):
        sort_keys = squared_norms - 2 * centered[rows] @ centered.T
        sort_keys[np.arange(len(rows)), rows] = -np.inf
        ranks[rows[:, None], sort_keys.argsort(axis=1)] = np.arange(len(points))
    return ranks


def measure_quality(embedding: np.ndarray, ranks: np.ndarray, labels: np.ndarray) -> list[float]:
    """Return the measures in the order of `TOLERANCES`.

    The trustworthiness is scikit-learn's, but reuses the `ranks` of the original distances.
    """
    import polars_cvi as cvi

    row_count, k = len(embedding), NEIGHBOR_COUNT
    neighbors = KDTree(embedding).query(embedding, k + 1)[1][:, 1:]
    excess_ranks = (np.take_along_axis(ranks, neighbors, axis=1).astype(float) - k).clip(min=0)
    return [
        1 - 2 * excess_ranks.sum() / (row_count * k * (2 * row_count - 3 * k - 1)),
        cvi.evaluate(embedding, labels, "n3", metric="euclidean"),
        cvi.evaluate(embedding, None, "sweep", truth=labels)["ari"].max(),
    ]


def main() -> None:
    import polars_cvi as cvi

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=DATASET_NAMES, help="the data sets to run")
    parser.add_argument("--seeds", type=int, default=5, help="the number of seeds of each library")
    arguments = parser.parse_args()

    if not REAL_DATA_DIRECTORY.exists():
        print(f"Skipping UMAP's quality: {REAL_DATA_DIRECTORY} does not exist.")
        return
    print("Each cell has the value of polars-cvi, and then that of umap-learn.")
    table = MarkdownTable({"data set": 20, **dict.fromkeys(TOLERANCES, 15)})
    failed_names = []
    for name in arguments.names or DATASET_NAMES:
        points, labels = read_vectors(name)
        ranks, results = compute_distance_ranks(points), []
        for seed in range(arguments.seeds):
            embeddings = (
                cvi.evaluate(points, None, "umap", seed=seed),
                run_umap_learn(points, random_state=seed),
            )
            results.append([measure_quality(embedding, ranks, labels) for embedding in embeddings])
        means, peer_means = np.mean(results, axis=0)
        table.print_row(
            (name, *(f"{a:.4f} / {b:.4f}" for a, b in zip(means, peer_means, strict=True)))
        )
        if np.any(peer_means - means > list(TOLERANCES.values())):
            failed_names.append(name)
    if failed_names:
        sys.exit(f"error: a measure is below its tolerance on: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
