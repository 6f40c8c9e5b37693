"""Projection of an audit's rows to two dimensions."""

from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import numpy.typing as npt
import polars as pl

from polars_cvi._audit_data import FeatureSpace
from polars_cvi._bridge.plugin import run_select
from polars_cvi._expressions.embedding import umap
from polars_cvi._input.columns import (
    NUMERIC_COLUMNS,
    TEXT_COLUMNS,
    flatten_frame,
    is_sparse_vector,
    min_max_scale,
)
from polars_cvi._types import Metric

ProjectionMethod = Literal["auto", "umap", "pca"]

# "auto" uses two principal components only if they show more variance than they hide.
_MIN_EXPLAINED_VARIANCE = 0.5
_MAX_ONE_HOT_CATEGORIES = 20
_SUBSPACE_DIMENSIONS = 32
_POWER_ITERATION_COUNT = 4
_LANDMARK_COUNT = 64
_HASH_BUCKET_COUNT = 1024

Matrix = npt.NDArray[np.float64]


@dataclass(frozen=True)
class Projection:
    """Two coordinates per row. The name of each Series is the title of its axis."""

    x: pl.Series
    y: pl.Series
    description: str


def project_rows(
    space: FeatureSpace, row_indices: pl.Series, method: ProjectionMethod
) -> Projection:
    """Return two coordinates for each of `row_indices`, as `plot.scatter` describes."""
    if method == "umap":
        return _project_with_umap(space, row_indices)

    if space.metric == "precomputed":
        points = _gather_landmark_distances(space.features.to_series(), row_indices.to_numpy())
    else:
        features = flatten_frame(space.features[row_indices], split_arrays=True)
        if method == "auto" and features.select(NUMERIC_COLUMNS).width == features.width <= 2:
            return _use_features_as_axes(space, features, row_indices)
        points = _encode_features(features, space.metric)

    components, variance_ratios = _compute_principal_components(points)
    # The ratios are 0 if all points are equal.
    if method == "auto" and 0 < variance_ratios.sum() < _MIN_EXPLAINED_VARIANCE:
        return _project_with_umap(space, row_indices)
    x, y = (
        pl.Series(f"principal component {i + 1} ({ratio:.0%} of variance)", components[:, i])
        for i, ratio in enumerate(variance_ratios)
    )
    return Projection(x, y, f"A projection of {_describe_source(space)}, which can hide gaps")


def _use_features_as_axes(
    space: FeatureSpace, features: pl.DataFrame, row_indices: pl.Series
) -> Projection:
    titles = {name: f"{name} (z-score)" for name in space.standardized_names}
    axes = features.cast(pl.Float64).rename(titles)
    # With one feature, the second coordinate is the row index.
    x, y, *_ = [*(axis.fill_null(strategy="mean") for axis in axes), row_indices]
    return Projection(y, x, "") if space.metric == "haversine" else Projection(x, y, "")


def _project_with_umap(space: FeatureSpace, row_indices: pl.Series) -> Projection:
    """Embed only the rows at `row_indices`, under the audit's metric."""
    metric = cast(Metric, space.metric)
    if metric == "precomputed":
        # Selecting rows would leave a matrix that is not square, so the others become null.
        is_selected = pl.int_range(pl.len()).is_in(row_indices.implode())
        embedding = umap(pl.when(is_selected).then(pl.first()), metric=metric).gather(row_indices)
        coordinates = run_select(space.features, embedding)
    else:
        coordinates = run_select(space.features[row_indices], umap(pl.all(), metric=metric))
    x, y = (coordinates["umap"].arr.get(i).alias(f"UMAP {i + 1}") for i in range(2))
    return Projection(x, y, f"A UMAP embedding of {_describe_source(space)}, which widens gaps")


def _describe_source(space: FeatureSpace) -> str:
    return "the distances" if space.metric == "precomputed" else "the features"


def _encode_features(features: pl.DataFrame, metric: str) -> Matrix:
    """Encode `features` as points whose Euclidean distances approximate `metric`."""
    numeric = features.select(NUMERIC_COLUMNS.cast(pl.Float64))
    if metric == "gower":
        # Scaled only to [0, 1], the numbers would have far less variance than the one-hot columns.
        scaled_columns = (min_max_scale(column)[0] for column in numeric)
        numeric = pl.DataFrame([column / (column.std() or 1.0) for column in scaled_columns])
    blocks = [
        *([_fill_with_means(numeric.to_numpy())] if numeric.width else []),
        *(
            column.eq_missing(category)
            for column in features.select(TEXT_COLUMNS.cast(pl.String))
            for category in _find_frequent_categories(column)
        ),
        *(_hash_features(column) for column in features if is_sparse_vector(column.dtype)),
    ]
    points = np.column_stack([np.zeros((features.height, 0)), *blocks])
    if metric == "correlation":
        points -= points.mean(axis=1, keepdims=True)
    if metric in ("cosine", "correlation"):
        points /= np.linalg.norm(points, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    return points


def _fill_with_means(values: Matrix) -> Matrix:
    """Replace each NaN in `values` with the mean of its column, or with 0 if that is all NaN."""
    is_missing = np.isnan(values)
    means = np.nansum(values / (~is_missing).sum(axis=0).clip(min=1), axis=0)
    return np.where(is_missing, means, values)


def _find_frequent_categories(column: pl.Series) -> pl.Series:
    counts = column.drop_nulls().alias("value").value_counts()
    categories = counts.sort(-pl.col("count").cast(pl.Int64), "value")["value"]
    return categories.head(_MAX_ONE_HOT_CATEGORIES)


def _hash_features(vectors: pl.Series) -> Matrix:
    """Reduce sparse `vectors` by signed feature hashing, which roughly preserves distances."""
    entries = (
        vectors.struct.unnest()
        .with_row_index("row")
        # A vector that Spark stores densely has no indices.
        .with_columns(pl.col("indices").fill_null(pl.int_ranges(pl.col("values").list.len())))
        .explode("indices", "values", empty_as_null=False)
        .select("row", pl.col("indices").hash(), "values")
    )
    row_indices, hashes, values = (column.to_numpy() for column in entries)
    points = np.zeros((len(vectors), _HASH_BUCKET_COUNT))
    buckets = (hashes >> 1) % _HASH_BUCKET_COUNT
    np.add.at(points, (row_indices, buckets), np.where(hashes & 1, values, -values))
    return points


def _gather_landmark_distances(matrix: pl.Series, row_indices: npt.NDArray[np.uint32]) -> Matrix:
    """Read the distances from each of `row_indices` to an evenly spaced subset of those rows.

    `matrix` is a square or a condensed distance matrix, with one element per row.
    """
    landmarks = np.sort(row_indices)[:: max(len(row_indices) // _LANDMARK_COUNT, 1)]
    sources, targets = np.meshgrid(
        row_indices.astype(np.int64), landmarks.astype(np.int64), indexing="ij"
    )
    low, high, row_count = np.minimum(sources, targets), np.maximum(sources, targets), len(matrix)
    entries = matrix.explode(empty_as_null=False)
    is_condensed = len(entries) < row_count * row_count
    # A condensed matrix omits the diagonal and the lower triangle.
    offsets = low * row_count + high - is_condensed * ((low + 1) * (low + 2) // 2)
    distances = entries.gather(offsets.ravel().clip(min=0)).cast(pl.Float64).to_numpy()
    return np.where(low == high, 0.0, distances.reshape(offsets.shape))


def _compute_principal_components(points: Matrix) -> tuple[Matrix, Matrix]:
    """Return the first two principal components of `points`, and their explained variance ratio."""
    if len(points) == 0 or not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2)), np.zeros(2)
    max_range = np.ptp(points, axis=0).max()
    centered = (points - points.mean(axis=0)) / max_range
    # This is a randomized SVD, because the full decomposition takes a minute at 4,096 features.
    basis = np.random.default_rng(0).normal(size=(centered.shape[1], _SUBSPACE_DIMENSIONS))
    for _ in range(_POWER_ITERATION_COUNT):
        basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
    left_vectors, singular_values, _ = np.linalg.svd(centered @ basis, full_matrices=False)
    components = np.pad(left_vectors * singular_values, [(0, 0), (0, 1)])[:, :2]
    return components * max_range, np.square(components).sum(axis=0) / np.square(centered).sum()
