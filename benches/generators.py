"""Generators of labeled points, for the main benchmarks and for the edge cases of the stress test.

Every public function takes a random generator and the row, feature and class counts. It returns
the points and their labels. Reports show the function's name without the leading verb.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

import corpora

type LabeledPoints = tuple[np.ndarray, np.ndarray]
type PointGenerator = Callable[[Generator, int, int, int], LabeledPoints]


def get_generator_name(generator: PointGenerator) -> str:
    """Return the name of `generator` without its verb, such as "blobs" for `generate_blobs`."""
    return generator.__name__.partition("_")[2]


def generate_blobs(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate Gaussian clusters with unequal standard deviations, in random row order."""
    labels = rng.integers(class_count, size=row_count)
    return _add_cluster_centers(rng, labels, rng.normal(size=(row_count, feature_count)))


def generate_embeddings(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate unit vectors near a 24-dimensional subspace, in overlapping classes."""
    labels = rng.integers(class_count, size=row_count)
    centers = rng.normal(scale=0.6, size=(class_count, 24))
    latent_points = centers[labels] + rng.normal(size=(row_count, 24))
    points = _embed_in_random_subspace(rng, latent_points, feature_count)
    points += rng.normal(scale=0.05, size=(row_count, feature_count))
    return points / np.linalg.norm(points, axis=1, keepdims=True), labels


def generate_rings(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate one concentric ring per class."""
    labels = rng.integers(class_count, size=row_count)
    angles = rng.uniform(0, 2 * np.pi, row_count)
    return _convert_polar_with_noise(rng, 1.0 + labels, angles, feature_count), labels


def generate_spirals(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate one spiral arm per class."""
    labels = rng.integers(class_count, size=row_count)
    revolutions = rng.uniform(0.2, 3, row_count)
    angles = 2 * np.pi * (revolutions + labels / class_count)
    return _convert_polar_with_noise(rng, class_count * revolutions, angles, feature_count), labels


def generate_heavy_tails(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate clusters that follow a Cauchy distribution."""
    labels = rng.integers(class_count, size=row_count)
    return _add_cluster_centers(rng, labels, rng.standard_cauchy(size=(row_count, feature_count)))


def generate_imbalanced_classes(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs in which class 0 has 99% of the rows."""
    is_majority = rng.random(row_count) < 0.99
    labels = np.where(is_majority, 0, rng.integers(1, class_count, size=row_count))
    return _add_cluster_centers(rng, labels, rng.normal(size=(row_count, feature_count)))


def generate_random_labels(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and permute their labels."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    return points, rng.permutation(labels)


def generate_grid(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs that are rounded to an integer grid of about ten cells per row."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    return np.round(points * (10 * row_count) ** (1 / feature_count) / 20), labels


def generate_duplicates(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs in which half of the rows duplicate a row of the other half."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    unique_count = row_count // 2
    duplicated_rows = rng.integers(unique_count, size=row_count - unique_count)
    row_indices = rng.permutation(np.r_[np.arange(unique_count), duplicated_rows])
    return points[row_indices], labels[row_indices]


def generate_few_unique_points(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate 100 unique points and sample the rows from them with replacement."""
    points, labels = generate_blobs(rng, 100, feature_count, class_count)
    point_indices = rng.integers(100, size=row_count)
    return points[point_indices], labels[point_indices]


def generate_near_duplicates(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate duplicates of 100 points and add Gaussian noise with standard deviation 1e-4."""
    points, labels = generate_few_unique_points(rng, row_count, feature_count, class_count)
    return points + rng.normal(scale=1e-4, size=points.shape), labels


def generate_sorted_rows(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs that are sorted by their first feature."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    order = np.argsort(points[:, 0])
    return points[order], labels[order]


def generate_subspace(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs in a random three-dimensional subspace of the feature space."""
    points, labels = generate_blobs(rng, row_count, 3, class_count)
    return _embed_in_random_subspace(rng, points, feature_count), labels


def sample_digits(
    _rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Return the first rows and features of scikit-learn's digits."""
    from sklearn.datasets import load_digits

    points, labels = load_digits(n_class=class_count, return_X_y=True)
    return points[:row_count, :feature_count], labels[:row_count]


def sample_wordnet(
    _rng: Generator, row_count: int, _feature_count: int, _class_count: int
) -> LabeledPoints:
    return _sample_corpus(corpora.WORDNET, row_count)


def sample_packages(
    _rng: Generator, row_count: int, _feature_count: int, _class_count: int
) -> LabeledPoints:
    return _sample_corpus(corpora.PACKAGES, row_count)


def generate_geographic_points(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs that cover most of a sphere.

    The points are latitude and longitude in radians if `feature_count` is 2. Otherwise they are
    three-dimensional unit vectors.
    """
    points, labels = generate_blobs(rng, row_count, 2, class_count)
    latitude, longitude = (points / [12, 6]).T
    if feature_count == 2:
        return np.c_[latitude, longitude], labels
    x, y = np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude)
    return np.c_[x, y, np.sin(latitude)], labels


def generate_distances(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and return their square matrix of pairwise Euclidean distances."""
    from scipy.spatial.distance import cdist

    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    return cdist(points, points), labels


def generate_sparse_texts(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate a sparse TF-IDF matrix with about 100 distinct terms per row.

    Term frequencies follow Zipf's law. All classes share the 100 most frequent terms, and the
    indices of the other terms are shifted by an offset that depends on the class.
    """
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

    tokens_per_row = 125
    labels = rng.integers(class_count, size=row_count)
    ranks = (float(feature_count) ** rng.random((row_count, tokens_per_row))).astype(int)
    shifted_ranks = (ranks + labels[:, None] * 1_000) % feature_count
    term_indices = np.where(ranks < 100, ranks, shifted_ranks).ravel()
    row_indices = np.arange(row_count).repeat(tokens_per_row)
    term_counts = csr_array(
        (np.ones(len(term_indices)), (row_indices, term_indices)), (row_count, feature_count)
    )
    return TfidfTransformer().fit_transform(term_counts), labels


def generate_second_labeling(
    rng: Generator, row_count: int, _feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate one feature that equals the label in half of the rows and is random in the rest."""
    labels, random_labels = rng.integers(class_count, size=(2, row_count))
    return np.where(rng.random(row_count) < 0.5, labels, random_labels)[:, None], labels


def generate_half_at_origin(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and move half of the rows of every class to the origin."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    return points * (rng.random((row_count, 1)) < 0.5), labels


def generate_mostly_at_origin(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and move 99% of the rows to the origin."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    return points * (rng.random((row_count, 1)) < 0.01), labels


def generate_zero_inflated(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and set 70% of the feature values to zero."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    return points * (rng.random((row_count, feature_count)) < 0.3), labels


def generate_one_hot(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate one-hot encoded variables of ten categories each, which depend on the label."""
    labels = rng.integers(class_count, size=row_count)
    codes = (labels[:, None] + rng.geometric(0.3, (row_count, feature_count // 10))) % 10
    return np.eye(10)[codes].reshape(row_count, feature_count), labels


def generate_high_cardinality(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs whose first feature has 12,000 categories once it is converted to text."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    # `DatasetSpec` converts a feature to text in bins of width 4.
    points[:, 0] = 4 * rng.integers(12_000, size=row_count)
    return points, labels


def generate_sentinel_value(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and set one feature of one row to 1e9."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    points[row_count // 2, 0] = 1e9
    return points, labels


def generate_dominant_feature(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate blobs and multiply their first feature by 10,000."""
    points, labels = generate_blobs(rng, row_count, feature_count, class_count)
    points[:, 0] *= 1e4
    return points, labels


def generate_sparse_binary(
    rng: Generator, row_count: int, feature_count: int, class_count: int
) -> LabeledPoints:
    """Generate binary features that are 1 with a class-dependent probability of 3% on average."""
    labels = rng.integers(class_count, size=row_count)
    uniform_draws = rng.random((row_count, feature_count))
    probabilities = 0.06 * rng.random((class_count, feature_count))
    return (uniform_draws < probabilities[labels]).astype(float), labels


def _sample_corpus(corpus: corpora.Corpus, row_count: int) -> LabeledPoints:
    """Sample the embeddings of `corpus` evenly, or interpolate them if `row_count` is too large."""
    points, labels = corpus.load_embeddings()
    stride = len(points) // row_count
    if stride == 0:
        return corpora.interpolate_embeddings(points, labels, row_count)
    return points[::stride][:row_count], labels[::stride][:row_count]


def _add_cluster_centers(rng: Generator, labels: np.ndarray, offsets: np.ndarray) -> LabeledPoints:
    """Draw a center and a scale for each class, and place each row at its scaled offset."""
    class_count, feature_count = labels.max() + 1, offsets.shape[1]
    # An independent random stream makes the centers and scales the same for every row count.
    layout_rng = rng.spawn(1)[0]
    centers = layout_rng.uniform(-10, 10, (class_count, feature_count))
    scales = layout_rng.uniform(0.3, 1.5, (class_count, 1))
    return centers[labels] + scales[labels] * offsets, labels


def _convert_polar_with_noise(
    rng: Generator, radii: np.ndarray, angles: np.ndarray, feature_count: int
) -> np.ndarray:
    """Convert polar coordinates to the first two features, and add noise to all features."""
    points = rng.normal(scale=0.05, size=(len(radii), feature_count))
    points[:, :2] += np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    return points


def _embed_in_random_subspace(rng: Generator, points: np.ndarray, feature_count: int) -> np.ndarray:
    """Map `points` isometrically into `feature_count` dimensions, in a random orientation."""
    basis, _ = np.linalg.qr(rng.normal(size=(feature_count, points.shape[1])))
    return points @ basis.T
