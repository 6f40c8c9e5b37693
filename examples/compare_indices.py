"""Repeat the DISCO paper's comparison of how well each index ranks good and bad clusterings.

Each synthetic data set gets eleven labelings, which range from the true labels to random ones. The
result for an index is the correlation between its scores and the adjusted Rand index (ARI) of those
labelings. The ARI counts each noise row as a singleton cluster.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
import polars as pl
import polars_cvi as cvi
from numpy.random import Generator
from sklearn.cluster import HDBSCAN, AgglomerativeClustering, KMeans

ROW_COUNT = 900
SEED_COUNT = 3
INDICES = [
    *("disco", "dbcv", "dcsi", "lccv", "mmj_sc", "cvdd", "cdbw"),
    *("cvnn", "dunn", "silhouette", "calinski_harabasz", "davies_bouldin"),
]

LabeledPoints = tuple[np.ndarray, np.ndarray]


def convert_polar_to_cartesian(radii: np.ndarray | float, angles: np.ndarray) -> np.ndarray:
    return np.c_[radii * np.cos(angles), radii * np.sin(angles)]


def generate_rings(rng: Generator) -> LabeledPoints:
    labels = rng.choice(3, ROW_COUNT, p=[1 / 6, 2 / 6, 3 / 6])
    radii = 1 + labels + rng.normal(0, 0.05, ROW_COUNT)
    return convert_polar_to_cartesian(radii, rng.uniform(0, 2 * np.pi, ROW_COUNT)), labels


def generate_moons(rng: Generator) -> LabeledPoints:
    labels = rng.integers(2, size=ROW_COUNT)
    radii = rng.normal(1, 0.06, ROW_COUNT)
    half_circles = convert_polar_to_cartesian(radii, np.pi * (labels + rng.random(ROW_COUNT)))
    return half_circles + labels[:, None] * [1, 0.4], labels


def generate_spirals(rng: Generator) -> LabeledPoints:
    labels = rng.integers(2, size=ROW_COUNT)
    revolutions = np.sqrt(rng.uniform(0.05, 2, ROW_COUNT))
    radii = revolutions + rng.normal(0, 0.02, ROW_COUNT)
    return convert_polar_to_cartesian(radii, np.pi * (2 * revolutions + labels)), labels


def generate_equal_blobs(rng: Generator) -> LabeledPoints:
    labels = rng.integers(6, size=ROW_COUNT)
    centers = convert_polar_to_cartesian(8, labels * np.pi / 3)
    return centers + rng.normal(size=(ROW_COUNT, 2)), labels


def generate_unequal_blobs(rng: Generator) -> LabeledPoints:
    labels = rng.choice(4, ROW_COUNT, p=[0.5, 0.25, 0.15, 0.1])
    centers = convert_polar_to_cartesian(6, labels * np.pi / 2)
    scales = np.array([1.5, 0.3, 0.8, 0.15])[labels, None]
    return centers + scales * rng.normal(size=(ROW_COUNT, 2)), labels


# The "shaped" clusters are non-convex, and the "round" clusters are Gaussian.
GENERATORS_BY_FAMILY = {
    "shaped": [generate_rings, generate_moons, generate_spirals],
    "round": [generate_equal_blobs, generate_unequal_blobs],
}


def generate_dataset(
    generator: Callable[[Generator], LabeledPoints], noise_fraction: float, rng: Generator
) -> LabeledPoints:
    """Replace `noise_fraction` of the generated rows by uniform noise, and standardize them all."""
    points, labels = generator(rng)
    is_noise = rng.random(ROW_COUNT) < noise_fraction
    points[is_noise] = rng.uniform(1.3 * points.min(0), 1.3 * points.max(0), (is_noise.sum(), 2))
    return (points - points.mean(0)) / points.std(0), np.where(is_noise, -1, labels)


def build_labelings(
    points: np.ndarray, true_labels: np.ndarray, rng: Generator
) -> dict[str, np.ndarray]:
    """Return eleven labelings of varying quality, by name."""
    cluster_count = true_labels.max() + 1
    is_permuted = rng.random(ROW_COUNT) < 0.1
    single_linkage = AgglomerativeClustering(cluster_count, linkage="single")
    return {
        "true labels": true_labels,
        **{
            f"dbscan {eps}": cvi.evaluate(points, None, "cluster", eps=eps)
            for eps in (0.06, 0.12, 0.24)
        },
        "hdbscan": HDBSCAN(15, copy=True).fit_predict(points),
        "k-means": KMeans(cluster_count, random_state=0).fit_predict(points),
        "oversplit k-means": KMeans(3 * cluster_count, random_state=0).fit_predict(points),
        "ward": AgglomerativeClustering(cluster_count).fit_predict(points),
        "single linkage": single_linkage.fit_predict(points),
        "10% permuted": np.where(is_permuted, rng.permutation(true_labels), true_labels),
        "random": rng.integers(cluster_count, size=ROW_COUNT),
    }


def compute_correlations(
    points: np.ndarray, true_labels: np.ndarray, rng: Generator
) -> pl.DataFrame:
    """Return one row with the Pearson correlation between each index and the ARI.

    A labeling for which an index is undefined is excluded from the correlation of that index.
    """
    labelings = build_labelings(points, true_labels, rng)
    frame = pl.DataFrame({"point": points, **labelings})
    # Each true noise row gets a unique label, so that it also counts as a singleton cluster.
    reference = pl.Series(np.where(true_labels < 0, -2 - np.arange(ROW_COUNT), true_labels))
    aris = pl.Series(
        frame.select(cvi.ari(reference, name, noise=-1, noise_as="singletons")).item()
        for name in labelings
    )
    scores = frame.select(cvi.compare("point", list(labelings), INDICES, normalize=True, noise=-1))
    return scores.unnest("compare").select(pl.corr(index, aris) for index in INDICES)


def study(seeds: int = SEED_COUNT) -> pl.DataFrame:
    """Return each index's mean correlation per family of data sets, with the best index first.

    `seeds` is the number of data sets that are drawn for each generator and noise fraction.
    """
    runs = []
    for family, generators in GENERATORS_BY_FAMILY.items():
        for noise_fraction, generator, seed in product([0.0, 0.1], generators, range(seeds)):
            rng = np.random.default_rng(seed)
            points, true_labels = generate_dataset(generator, noise_fraction, rng)
            correlations = compute_correlations(points, true_labels, rng)
            column_name = f"{family}, with noise" if noise_fraction else family
            runs.append(correlations.with_columns(family=pl.lit(column_name)))
    return (
        pl.concat(runs)
        .unpivot(index="family", variable_name="index")
        .fill_nan(None)
        .pivot("family", index="index", aggregate_function="mean")
        .with_columns(mean=pl.mean_horizontal(pl.exclude("index")))
        .sort("mean", descending=True)
    )


if __name__ == "__main__":
    with pl.Config(
        float_precision=2, tbl_rows=-1, tbl_hide_dataframe_shape=True, tbl_width_chars=120
    ):
        print(study())
