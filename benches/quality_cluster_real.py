"""Measure `cluster` and `ClusterSearch` on real tables, embeddings and images, beside their peers.

Quality is the adjusted Rand index (ARI) against the true labels, with each noise row counted as a
singleton cluster. Every method has its default options.
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import polars_cvi as cvi
from evoc_rs import EVoC
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.datasets import make_circles
from sklearn.preprocessing import scale

from dataset import REAL_DATA_DIRECTORY, read_vectors
from generators import LabeledPoints
from quality_clustering import compute_ari, print_results
from reporting import format_target

#: These tables have overlapping or imbalanced classes, and are for the audit's benchmark.
AUDIT_TABLES = ("pima", "spambase", "wilt")
MAX_TABLE_ROWS = 4000
MAX_SCALED_FEATURES = 60
CLUSTER_COUNTS = range(2, 27)


def run_cluster(points: np.ndarray, **options: int) -> np.ndarray:
    return cvi.evaluate(points, None, "cluster", **options)


def run_kmeans(points: np.ndarray, cluster_count: int) -> np.ndarray:
    return KMeans(cluster_count, random_state=0).fit_predict(points)


def search_kmeans(points: np.ndarray) -> np.ndarray:
    grid = {"n_clusters": CLUSTER_COUNTS}
    return cvi.ClusterSearch(KMeans(random_state=0), grid).fit(points).labels_


def select_by_silhouette(points: np.ndarray) -> np.ndarray:
    labelings = (run_kmeans(points, cluster_count) for cluster_count in CLUSTER_COUNTS)
    return max(labelings, key=lambda labels: cvi.evaluate(points, labels, "silhouette"))


#: Each method receives the points and the true number of clusters.
Method = Callable[[np.ndarray, int], np.ndarray]
METHODS: dict[str, Method] = {
    "cluster": lambda points, _: run_cluster(points),
    "evoc-rs": lambda points, _: EVoC().fit_predict(points.astype(np.float32)),
    "k-means, silhouette": lambda points, _: select_by_silhouette(points),
    "HDBSCAN": lambda points, _: HDBSCAN(algorithm="brute", copy=True).fit_predict(points),
}
TABLE_METHODS: dict[str, Method] = {
    **METHODS,
    "ClusterSearch(KMeans)": lambda points, _: search_kmeans(points),
    "cluster, true count": lambda points, count: run_cluster(points, n_clusters=count),
    "k-means, true count": run_kmeans,
}


def load_tables() -> Iterator[LabeledPoints]:
    for path in sorted(REAL_DATA_DIRECTORY.glob("tables/*.parquet")):
        if path.stem not in AUDIT_TABLES:
            frame = pl.read_parquet(path)
            frame = frame[np.random.default_rng(0).permutation(frame.height)[:MAX_TABLE_ROWS]]
            points = frame.drop("label").to_numpy().astype(float)
            is_scaled = points.shape[1] <= MAX_SCALED_FEATURES
            yield scale(points) if is_scaled else points, frame["label"].to_numpy()


def report_datasets(
    title: str, datasets: list[LabeledPoints], methods: dict[str, Method], targets: dict[str, float]
) -> None:
    def compute_mean_ari(method: Method) -> float:
        aris = [compute_ari(truth, method(points, len(set(truth)))) for points, truth in datasets]
        return float(np.mean(aris))

    results = {name: compute_mean_ari(method) for name, method in methods.items()}
    print_results(f"Mean ARI on {len(datasets)} {title}", results, targets)


def report_real_datasets() -> None:
    if not REAL_DATA_DIRECTORY.exists():
        print(f"Skipping the real data sets: {REAL_DATA_DIRECTORY} does not exist.")
        return
    targets = {"cluster": 0.6, "cluster, true count": 0.67, "ClusterSearch(KMeans)": 0.6}
    report_datasets("tables", list(load_tables()), TABLE_METHODS, targets)
    topic_paths = sorted(REAL_DATA_DIRECTORY.glob("topics/*.parquet"))
    topics = [read_vectors(f"topics/{path.stem}") for path in topic_paths]
    report_datasets("topic sets", topics, METHODS, {"cluster": 0.6})
    mnist = read_vectors("mnist")
    report_datasets("set of MNIST images", [mnist], METHODS, {"cluster": 0.75})

    penguins = pl.read_parquet(REAL_DATA_DIRECTORY / "penguins.parquet")
    labels = penguins.select(cvi.cluster(pl.col("^.*_(mm|g)$"))).to_series()
    results = {"cluster": compute_ari(penguins["species"], labels)}
    print_results("ARI on the unscaled penguin measurements", results, {"cluster": 0.75})


def report_synthetic_datasets() -> None:
    rng = np.random.default_rng(2)
    points, truth = make_circles(2000, noise=0.04, factor=0.5, random_state=0)
    rotation = np.linalg.qr(rng.normal(size=(20, 20)))[0][:2]
    results = {"cluster": compute_ari(truth, run_cluster(points @ rotation))}
    print_results("ARI on two rings that are rotated into 20 features", results, {"cluster": 0.99})

    labelings = [
        run_cluster(draw_sample(size=(row_count, feature_count)))
        for draw_sample in (rng.normal, rng.uniform, rng.lognormal, rng.exponential)
        for row_count in (100, 300, 1000, 3000)
        for feature_count in (2, 3, 4, 6, 10, 20, 50, 100)
    ]
    split_fraction = np.mean([labels.max() > 0 for labels in labelings])
    max_noise = max((labels == -1).mean() for labels in labelings)
    print(f"{len(labelings)} Gaussian, uniform, log-normal and exponential samples")
    print(format_target(f"  split {split_fraction:.1%}, target under 10%", split_fraction < 0.1))
    print(format_target(f"  most noise {max_noise:.1%}, target under 5%", max_noise < 0.05))


if __name__ == "__main__":
    # `ClusterSearch.fit` warns if the data has no structure, which the ARI already reflects.
    warnings.filterwarnings("ignore", category=UserWarning, module=__name__)
    report_real_datasets()
    report_synthetic_datasets()
