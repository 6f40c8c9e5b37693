"""The peers: the fastest other implementation of each computation, on all cores where possible.

Each function imports its own library, so that a worker process holds no threads or memory of the
other libraries.
"""

import warnings
from collections.abc import Callable
from itertools import combinations

import numpy as np

from dataset import Dataset

DBSCAN_EPS = 0.03
PYNNDESCENT_NEIGHBOR_COUNT = 20
"""The smallest `n_neighbors` at which pynndescent's recall at 10 on WordNet reaches 0.98."""


def compute_clustpy_disco(dataset: Dataset) -> list[float]:
    """Return the DISCO score of each group, or of the whole data set if it has no groups."""
    from clustpy.metrics.internal import disco_score

    group_count = max(dataset.group_count, 1)
    points_by_group = np.array_split(dataset.points, group_count)
    labels_by_group = np.array_split(dataset.labels, group_count)
    return list(map(disco_score, points_by_group, labels_by_group))


def build_mutual_reachability_mst(dataset: Dataset) -> object:
    """Build the minimum spanning tree that DISCO needs, without computing a score."""
    from quitefastmst import mst_euclid

    return mst_euclid(dataset.points, M=4)


def build_euclidean_mst(dataset: Dataset) -> np.ndarray:
    """Return the endpoints of each edge of the Euclidean minimum spanning tree."""
    from quitefastmst import mst_euclid

    return mst_euclid(dataset.points)[1]


def compute_n1_from_mst(dataset: Dataset, edges: np.ndarray) -> float:
    """Return the fraction of rows that have no edge to a row of another class."""
    cross_class_edges = edges[dataset.labels[edges[:, 0]] != dataset.labels[edges[:, 1]]]
    return 1 - len(np.unique(cross_class_edges)) / len(dataset.labels)


def find_sklearn_neighbors(dataset: Dataset, k: int = 1, metric: str = "euclidean") -> np.ndarray:
    """Search for the `k` nearest neighbors of each row, and return the index of the nearest."""
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=k, metric=metric, n_jobs=-1).fit(dataset.points)
    return search.kneighbors(return_distance=False)[:, 0]


def compute_n3_from_neighbors(dataset: Dataset, nearest_rows: np.ndarray) -> float:
    """Return the fraction of rows whose nearest neighbor has the same label."""
    return np.mean(dataset.labels[nearest_rows] == dataset.labels)


def compute_scipy_dcsi(dataset: Dataset) -> float:
    """Compute DCSI with SciPy's k-d tree for the closest pair between two classes."""
    from scipy.spatial import KDTree

    def build_tree(core_points: np.ndarray) -> KDTree:
        return KDTree(core_points, leafsize=64, balanced_tree=False)

    def compute_separation(source: KDTree, target: KDTree) -> float:
        # SciPy is slow for query points that are far from the tree. Projecting both classes onto
        # the line between their centroids gives lower bounds that exclude most of those points.
        direction = target.data[:1000].mean(axis=0) - source.data[:1000].mean(axis=0)
        direction /= np.linalg.norm(direction)
        lower_bounds = (target.data @ direction).min() - source.data @ direction
        upper_bound = target.query(source.data[lower_bounds.argmin()])[0]
        candidates = source.data[lower_bounds <= upper_bound]
        distances = target.query(candidates, distance_upper_bound=upper_bound, workers=-1)[0]
        return distances.min(initial=upper_bound)

    return _compute_dcsi(dataset, build_tree, compute_separation)


def compute_sklearn_dcsi(dataset: Dataset) -> float:
    """Compute DCSI with scikit-learn's brute-force search for the closest pair."""
    from sklearn.metrics import pairwise_distances_argmin_min

    def compute_separation(source: np.ndarray, target: np.ndarray) -> float:
        return pairwise_distances_argmin_min(source, target)[1].min()

    return _compute_dcsi(dataset, np.asarray, compute_separation)


def _compute_dcsi[T](
    dataset: Dataset,
    build_search_structure: Callable[[np.ndarray], T],
    compute_separation: Callable[[T, T], float],
) -> float:
    """Return the mean DCSI over all pairs of classes.

    `build_search_structure` receives the core points of one class. `compute_separation` receives
    two of its results and returns the smallest distance between their points.
    """
    from quitefastmst import knn_euclid, mst_euclid

    structures, max_edge_lengths = [], []
    for label in np.unique(dataset.labels):
        points = dataset.points[dataset.labels == label]
        knn_distances = knn_euclid(points, k=10)[0]
        core_points = points[knn_distances[:, 4] <= np.median(knn_distances[:, 9])]
        structures.append(build_search_structure(core_points))
        max_edge_lengths.append(mst_euclid(core_points)[0].max())

    pair_scores = []
    for i, j in combinations(range(len(structures)), 2):
        separation = compute_separation(structures[i], structures[j])
        connectedness = max(max_edge_lengths[i], max_edge_lengths[j])
        pair_scores.append(separation / (separation + connectedness))
    return np.mean(pair_scores)


def compute_revisit_dbcv(dataset: Dataset) -> float:
    """Compute DBCV with the `dbcv-revisit` package."""
    from DBCV import DBCV_score

    return DBCV_score(dataset.points, dataset.labels, n_jobs=-1)


def compute_hdbscan_dbcv(dataset: Dataset) -> float:
    from hdbscan.validity import validity_index

    return validity_index(dataset.points.astype(np.float64), dataset.labels)


def compute_genieclust_silhouette(dataset: Dataset) -> float:
    from genieclust.cluster_validity import silhouette_index

    return silhouette_index(dataset.points, dataset.labels)


def compute_genieclust_dunn(dataset: Dataset) -> float:
    from genieclust.cluster_validity import generalised_dunn_index

    return generalised_dunn_index(dataset.points, dataset.labels, 1, 1)


def compute_sklearn_score(index: str, dataset: Dataset, **options: str) -> float:
    """Call the function `sklearn.metrics.<index>_score` with `options`."""
    from sklearn import metrics

    return getattr(metrics, f"{index}_score")(dataset.points, dataset.labels, **options)


def compute_problexity_measure(measure_name: str, dataset: Dataset) -> float:
    """Call the function `problexity.classification.<measure_name>`."""
    from problexity import classification

    return getattr(classification, measure_name)(dataset.points, dataset.labels)


def compute_numpy_dsi(dataset: Dataset) -> float:
    """Return the mean Kolmogorov-Smirnov statistic of within- and between-class distances."""
    distances = _compute_distance_matrix(dataset)
    ks_statistics = []
    for label in np.unique(dataset.labels):
        in_class = dataset.labels == label
        class_distances = distances[in_class]
        within = np.sort(class_distances[:, in_class][np.triu_indices(in_class.sum(), 1)])
        between = np.sort(class_distances[:, ~in_class], axis=None)
        # The empirical CDFs differ most either at a within-class distance or just below one.
        differences = np.arange(len(within)) / len(within)
        differences -= np.searchsorted(between, within) / len(between)
        ks_statistics.append(max(-differences.min(), differences.max() + 1 / len(within)))
    return np.mean(ks_statistics)


def compute_numpy_cvnn(dataset: Dataset) -> float:
    """Compute CVNN with 10 neighbors from the full distance matrix."""

    def compute_off_diagonal_mean(matrix: np.ndarray) -> float:
        return matrix.sum() / (matrix.size - len(matrix))

    distances, labels = _compute_distance_matrix(dataset), dataset.labels
    class_masks = [labels == label for label in np.unique(labels)]
    class_means = [compute_off_diagonal_mean(distances[np.ix_(mask, mask)]) for mask in class_masks]
    compactness = np.mean(class_means) / compute_off_diagonal_mean(distances)
    np.fill_diagonal(distances, np.inf)
    is_other_class = labels[np.argpartition(distances, 9)[:, :10]] != labels[:, None]
    separation = max(is_other_class[mask].mean() for mask in class_masks)
    return 1 / (1 + compactness + separation)


def _compute_distance_matrix(dataset: Dataset) -> np.ndarray:
    from scipy.spatial.distance import cdist

    return cdist(dataset.points, dataset.points)


def build_pynndescent_graph(dataset: Dataset) -> object:
    from pynndescent import NNDescent

    search = NNDescent(dataset.points, n_neighbors=PYNNDESCENT_NEIGHBOR_COUNT, n_jobs=-1)
    return search.neighbor_graph


def compute_numpy_silhouette(dataset: Dataset) -> float:
    """Compute the cosine silhouette in linear time from the vector sum of each class.

    On unit vectors the squared Euclidean distance is twice the cosine distance, so the result is
    also the silhouette under `sqeuclidean`.
    """
    points, row_indices = dataset.points.astype(float), np.arange(len(dataset.labels))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    _, labels, class_sizes = np.unique(dataset.labels, return_inverse=True, return_counts=True)
    distance_sums = class_sizes - points @ (np.eye(len(class_sizes))[labels].T @ points).T
    same_class_mean = distance_sums[row_indices, labels] / np.maximum(class_sizes[labels] - 1, 1)
    distance_sums[row_indices, labels] = np.inf
    other_class_mean = (distance_sums / class_sizes).min(axis=1)
    larger_mean = np.maximum(other_class_mean, same_class_mean)
    return np.mean((other_class_mean - same_class_mean) / larger_mean)


def run_plscan(dataset: Dataset) -> np.ndarray:
    from fast_plscan import PLSCAN

    return PLSCAN().fit_predict(dataset.points)


def run_evoc(dataset: Dataset) -> np.ndarray:
    from evoc_rs import EVoC

    return EVoC().fit_predict(dataset.points)


def run_umap_learn(points: np.ndarray, **options: object) -> np.ndarray:
    from umap import UMAP

    # It warns of a future change of its defaults, and that a seed disables its threads.
    with warnings.catch_warnings(action="ignore"):
        return UMAP(**options).fit_transform(points)


def embed_with_umap_learn(dataset: Dataset) -> np.ndarray:
    """Run umap-learn with its approximate search, which the small warm-up call must compile too."""
    return run_umap_learn(dataset.points, force_approximation_algorithm=True)


def run_dbscan(dataset: Dataset) -> np.ndarray:
    from sklearn.cluster import DBSCAN

    return DBSCAN(DBSCAN_EPS, n_jobs=-1).fit_predict(dataset.points)


def compute_genieclust_ari(dataset: Dataset) -> float:
    from genieclust.compare_partitions import adjusted_rand_score

    return adjusted_rand_score(dataset.points[:, 0], dataset.labels)


def compute_genieclust_ami(dataset: Dataset) -> float:
    from genieclust.compare_partitions import adjusted_mi_score

    return adjusted_mi_score(dataset.points[:, 0], dataset.labels)


def compute_sklearn_ami(dataset: Dataset) -> float:
    from sklearn.metrics import adjusted_mutual_info_score

    return adjusted_mutual_info_score(dataset.points[:, 0], dataset.labels)
