"""Measure the quality of the default clusterings, compared with untuned HDBSCAN and PLSCAN.

Quality is the adjusted Rand index (ARI) against the true labels, with each noise row counted as a
singleton cluster. Features are standardized unless a heading says otherwise.
"""

import runpy
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import polars_cvi as cvi
from fast_plscan import PLSCAN
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from dataset import REAL_DATA_DIRECTORY
from reporting import format_target

PUBLIC_DATASETS_PATH = REAL_DATA_DIRECTORY / "shapes.parquet"
EPS_GRID = np.geomspace(0.01, 0.8, 40)

# The synthetic data sets and the ARI function are shared with the clustering tests.
_test_helpers = runpy.run_path(
    str(Path(__file__).resolve().parents[1] / "tests/python/clustering/cluster_datasets.py")
)
compute_ari = _test_helpers["compute_ari"]
generate_noisy_rings = _test_helpers["make_noisy_rings"]
generate_nested_blobs = _test_helpers["make_nested_blobs"]
generate_ratings = _test_helpers["make_ratings"]
generate_ring = _test_helpers["make_ring"]


def score_methods(points: np.ndarray, true_labels: np.ndarray) -> dict[str, float]:
    """Return the ARI of each clustering method. A search without a valid candidate scores 0."""
    points = scale(points)
    grid_aris = [compute_ari(true_labels, DBSCAN(eps).fit_predict(points)) for eps in EPS_GRID]
    try:
        search = cvi.ClusterSearch(DBSCAN(), {"eps": EPS_GRID}).fit(points)
        valid_discos = search.results_.select(pl.when(pl.col("reason").is_null()).then("disco"))
        search_ari = grid_aris[search.best_index_]
        max_disco_ari = grid_aris[valid_discos.to_series().arg_max()]
    except ValueError:
        search_ari = max_disco_ari = 0.0
    sweep = cvi.evaluate(points, None, "sweep", truth=true_labels)
    return {
        "cluster": compute_ari(true_labels, cvi.evaluate(points, None, "cluster")),
        "ClusterSearch": search_ari,
        "sweep": sweep.filter("chosen")["ari"].sum(),
        "highest DISCO": max_disco_ari,
        "best eps": max(grid_aris),
        "HDBSCAN": compute_ari(true_labels, HDBSCAN(copy=True).fit_predict(points)),
        "PLSCAN": compute_ari(true_labels, PLSCAN().fit_predict(points)),
    }


def print_results(title: str, results: dict[str, float], targets: dict[str, float]) -> None:
    """Print each of `results`, and whether it reaches its minimum in `targets` if it has one."""
    print(title)
    for name, value in results.items():
        line = f"  {name:<22}{value:6.3g}"
        if name in targets:
            line += format_target(f"  target {targets[name]:g}", value >= targets[name])
        print(line, flush=True)


def report_public_datasets() -> None:
    if not PUBLIC_DATASETS_PATH.exists():
        print(f"Skipping the public data sets: {PUBLIC_DATASETS_PATH} does not exist.")
        return
    frames = pl.read_parquet(PUBLIC_DATASETS_PATH).partition_by("set")
    aris = pl.DataFrame(
        score_methods(np.array(frame["point"].to_list()), frame["label"].to_numpy())
        for frame in frames
    )
    print_results(
        f"Mean ARI on {len(frames)} public data sets",
        aris.mean().row(0, named=True),
        targets={"cluster": 0.78, "ClusterSearch": 0.74},
    )


def report_synthetic_datasets() -> None:
    ring_aris = pl.DataFrame(
        score_methods(*generate_noisy_rings(1000, outlier_fraction, seed))
        for seed, outlier_fraction in enumerate(np.linspace(0.05, 0.2, 10))
    )
    success_counts = ring_aris.select(pl.exclude("best eps") >= pl.col("best eps") - 0.05).sum()
    print_results(
        "Number of noisy ring data sets, out of 10, with an ARI within 0.05 of the best eps",
        success_counts.row(0, named=True),
        targets={"cluster": 9, "ClusterSearch": 9},
    )
    for title, generate_dataset in {
        "ARI on 8 blobs in two distant groups": generate_nested_blobs,
        "ARI on integer ratings": generate_ratings,
    }.items():
        targets = {"cluster": 0.9, "ClusterSearch": 0.9}
        print_results(title, score_methods(*generate_dataset()), targets)


def report_single_cluster_datasets() -> None:
    """Print how often `cluster` returns one cluster for data that has only one."""
    rng = np.random.default_rng(1)
    samplers = {
        "Gaussian": lambda row_count: rng.normal(size=(row_count, 2)),
        "square": lambda row_count: rng.random(size=(row_count, 2)),
        "ring": lambda row_count: generate_ring(rng, row_count),
    }
    for row_count, sample_count in [(100, 100), (1000, 100), (10_000, 20), (100_000, 2)]:
        single_cluster_rates = {}
        for name, draw_sample in samplers.items():
            samples = (draw_sample(row_count) for _ in range(sample_count))
            single_cluster_rates[name] = np.mean(
                [cvi.evaluate(points, None, "cluster").max() == 0 for points in samples]
            )
        print_results(
            f"Fraction of {sample_count} samples of {row_count:,} rows that give one cluster",
            single_cluster_rates,
            targets={"Gaussian": 0.95, "square": 0.95},
        )


def report_pipeline_search() -> None:
    """Print the ARI of a search over the number of PCA components that k-means receives."""
    points, true_labels = load_digits(return_X_y=True)
    pipeline = make_pipeline(PCA(), KMeans(10, n_init=10, random_state=0))
    search = cvi.ClusterSearch(pipeline, {"pca__n_components": [1, 2, 5, 10, 20, 40]}).fit(points)
    print_results(
        "ARI of PCA followed by k-means on the digits, without standardization",
        {"ClusterSearch": compute_ari(true_labels, search.labels_)},
        targets={"ClusterSearch": 0.55},
    )


def main() -> None:
    # `ClusterSearch.fit` warns its caller when the selected clustering has no density structure.
    # That is expected on some of the data sets, and the ARI already reflects it.
    warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
    report_public_datasets()
    report_synthetic_datasets()
    report_single_cluster_datasets()
    report_pipeline_search()


if __name__ == "__main__":
    main()
