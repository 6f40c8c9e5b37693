"""The decision whether to standardize an audit's features, and the standardization itself."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, cast

import polars as pl

from polars_cvi._bridge.plugin import build_vector_expr, run_select
from polars_cvi._format import format_count
from polars_cvi._input.columns import NUMERIC_COLUMNS, concat_columns, flatten_frame, min_max_scale
from polars_cvi._input.labels import append_labels
from polars_cvi._types import AUDIT_SCALED_METRICS, Noise

Standardize = bool | Literal["auto"]

_MIN_EMBEDDING_FEATURE_COUNT = 100
_SAMPLE_SIZE = 2_000
_MAX_SAMPLED_CLASSES = 100
# The heuristic choice is reversed if the other one is better by this many standard errors.
_MIN_Z_SCORE = 2.0


@dataclass(frozen=True)
class ScalingResult:
    """The features to score, and what scaling them revealed."""

    features: pl.DataFrame
    notes: list[str]
    standardized_names: list[str] = field(default_factory=list)
    standard_deviations: dict[str, float] = field(default_factory=dict)
    """The standard deviation of each scored feature, if one of them could dominate the others."""
    outliers: dict[str, pl.DataFrame] = field(default_factory=dict)
    """The `row` and `value` of the outlier cells, for each column that has any."""


def scale_features(
    features: pl.DataFrame,
    labels: pl.Series,
    standardize: Standardize,
    metric: str,
    noise: Noise,
    *,
    is_matrix: bool,
) -> ScalingResult:
    """Scale `features`, using the statistics of the rows whose `labels` are not null.

    If `is_matrix`, the one Array column holds a matrix, whose columns count as scalar features.
    """
    is_scored = labels.is_not_null()
    if metric == "gower":
        # Gower divides each feature by its range, which a single outlier would determine.
        transformed, outliers = _transform_columns(
            features.select(NUMERIC_COLUMNS), is_scored, should_scale=False
        )
        features = features.with_columns(transformed[name] for name in outliers if standardize)
        note = "That metric divides each feature by its range, so nothing was z-scored."
        return ScalingResult(features, [note], outliers=outliers)
    if metric not in AUDIT_SCALED_METRICS:
        note = "That metric takes values as given, so nothing was z-scored."
        return ScalingResult(features, [note])

    should_scale, reason = bool(standardize), None
    if standardize == "auto":
        should_scale, reason = _choose_scaling(features, labels, metric, noise, is_matrix=is_matrix)
    is_high_dimensional = getattr(features.dtypes[0], "size", 0) >= _MIN_EMBEDDING_FEATURE_COUNT
    if standardize is True or (is_matrix and (should_scale or not is_high_dimensional)):
        features = flatten_frame(features, split_arrays=True)

    numeric_columns = features.select(NUMERIC_COLUMNS)
    transformed, outliers = _transform_columns(
        numeric_columns, is_scored, should_scale=should_scale
    )
    column_stds = {
        name: _compute_std(column.filter(is_scored)) for name, column in transformed.items()
    }
    coordinate_stds = _estimate_coordinate_stds(features, labels)
    notes = _describe_scaling(len(column_stds), len(coordinate_stds), should_scale, reason)
    stds = column_stds | coordinate_stds
    if should_scale:
        features = concat_columns(transformed.get(column.name, column) for column in features)
        return ScalingResult(features, notes, list(transformed), stds, outliers)
    if numeric_columns.width >= _MIN_EMBEDDING_FEATURE_COUNT:
        # Among so many unscaled features, such as the pixels of an image, rare values are normal.
        outliers = {}
    # If there is a reason to keep the scale, unequal standard deviations are not a finding.
    return ScalingResult(features, notes, [], {} if reason else stds, outliers)


def _describe_scaling(
    column_count: int, coordinate_count: int, is_scaled: bool, reason: str | None
) -> list[str]:
    """Return one note for the scalar columns and one for the embedding coordinates, if any."""
    groups = [format_count(column_count, "feature")] if column_count else []
    groups += [format_count(coordinate_count, "embedding coordinate")] if coordinate_count else []
    notes = [f"Left the scale of {group} as it was" for group in groups]
    if is_scaled and column_count:
        notes[0] = f"Z-scored {groups[0]}"
    if reason and notes:
        notes[0] += f": {reason}"
    return [f"{note}." for note in notes]


def _transform_columns(
    numeric_columns: pl.DataFrame, is_scored: pl.Series, *, should_scale: bool
) -> tuple[dict[str, pl.Series], dict[str, pl.DataFrame]]:
    """Run the plugin's standardization, and return its columns and the outlier cells by name.

    Without `should_scale`, the plugin only moves the outliers to just outside the inlier range.
    """
    if not numeric_columns.width or not numeric_columns.height:
        return {}, {}
    # Polars would read a name such as "^a$" as a pattern, so the columns are named by position.
    floats = pl.DataFrame(
        [
            column.alias(str(column_index)).cast(pl.Float64).set(~is_scored, None)
            for column_index, column in enumerate(numeric_columns)
        ]
    )
    expression = build_vector_expr("standardize", pl.all(), None, None, {"is_scaled": should_scale})
    results = run_select(floats, expression).to_series().struct.unnest()
    transformed, outliers = {}, {}
    for column, result in zip(numeric_columns, results, strict=True):
        transformed[column.name] = result.struct.field("value").alias(column.name)
        if len(row_indices := result.struct.field("is_outlier").arg_true()):
            outliers[column.name] = pl.DataFrame({"row": row_indices, "value": column[row_indices]})
    return transformed, outliers


def _estimate_coordinate_stds(features: pl.DataFrame, labels: pl.Series) -> dict[str, float]:
    """Estimate the standard deviation of each element of the Array and List columns."""
    stds: dict[str, float] = {}
    for column in features:
        if isinstance(column.dtype, pl.Array | pl.List):
            sample = column.gather(_sample_rows(column.to_frame(), labels)).to_frame()
            coordinates = flatten_frame(sample, split_arrays=True).select(NUMERIC_COLUMNS)
            stds |= {coordinate.name: _compute_std(coordinate) for coordinate in coordinates}
    return stds


def _choose_scaling(
    features: pl.DataFrame, labels: pl.Series, metric: str, noise: Noise, *, is_matrix: bool
) -> tuple[bool, str | None]:
    """Return whether to standardize, and the reason unless the choice is the default one.

    The heuristic is to standardize unless the features appear to share a unit. It is reversed if
    the other choice gives a significantly higher neighbor agreement on a sample, so that a poor
    scale is not reported as label errors.
    """
    if not is_matrix and not features.select(NUMERIC_COLUMNS).width:
        return False, None
    row_indices = _sample_rows(features, labels)
    sample = flatten_frame(features[row_indices], split_arrays=is_matrix)
    # The cosine distance is undefined for a row of zeros.
    if metric == "cosine" and sample.select(NUMERIC_COLUMNS).width == sample.width:
        is_nonzero = sample.select(pl.any_horizontal(pl.all() != 0)).to_series()
        row_indices, sample = row_indices.filter(is_nonzero), sample.filter(is_nonzero)
    frame, label_name = append_labels(sample, labels[row_indices], "label")

    def compute_agreement(*, standardize: bool) -> pl.Series:
        options = {"metric": metric}
        agreement = build_vector_expr(
            "audit.agreement", pl.all(), label_name, noise, options, standardize=standardize
        )
        return run_select(frame, agreement).to_series()

    gains = compute_agreement(standardize=True) - compute_agreement(standardize=False)
    gains = gains.drop_nulls()
    total_gain, standard_error = float(gains.sum()), math.sqrt((gains * gains).sum())
    reason = _describe_shared_unit(sample.select(NUMERIC_COLUMNS))
    if (total_gain if reason else -total_gain) > _MIN_Z_SCORE * standard_error:
        return reason is not None, "the labels fit them clearly better that way"
    return reason is None, reason


def _describe_shared_unit(columns: pl.DataFrame) -> str | None:
    """Return why `columns` appear to share a unit, or None if they do not.

    Standardizing such columns would amplify the noise in those of low variance.
    """
    if not all(dtype.is_float() for dtype in columns.dtypes):
        return None
    moments = [(column.mean(), std) for column in columns if (std := _compute_std(column))]
    if len(moments) < 3:
        return None
    stds = sorted(std for _, std in moments)
    if len(stds) >= _MIN_EMBEDDING_FEATURE_COUNT and stds[-1] < 5 * median(stds):
        return "they are many and vary alike, like the coordinates of an embedding"
    is_centered = median(abs(cast("float", mean)) / std for mean, std in moments) < 0.3
    # Sparse counts also have a mean near 0, but no negative values.
    has_negative_values = any((column < 0).any() for column in columns)
    if is_centered and has_negative_values and 1.5 < stds[-1] / stds[0] < 20 * len(stds):
        return "they are centred and differ in variance, like principal components"
    return None


def _sample_rows(features: pl.DataFrame, labels: pl.Series) -> pl.Series:
    """Return the row indices of a sample with equally many rows from each of the largest classes.

    Rows are selected by a hash of their values, so the order of rows and columns has no effect.
    """
    if labels.count() <= _SAMPLE_SIZE:
        return labels.is_not_null().arg_true()
    hashes = pl.zeros(len(labels), pl.UInt64, eager=True)
    for column in features:
        if isinstance(column.dtype, pl.Array | pl.List) and column.dtype.inner.is_numeric():
            column = column.arr.max() if isinstance(column.dtype, pl.Array) else column.list.max()
        hashes += column.hash()
    rows = pl.DataFrame({"label": labels, "hash": hashes}).with_row_index("row").drop_nulls("label")
    classes = rows.group_by("label").agg(pl.len(), pl.col("hash").min())
    classes = classes.top_k(_MAX_SAMPLED_CLASSES, by=["len", "hash"])
    class_sample = pl.col("row").bottom_k_by("hash", _SAMPLE_SIZE // classes.height)
    sample = rows.join(classes, on="label", how="semi").group_by("label").agg(class_sample)
    return sample["row"].explode(empty_as_null=False).sort()


def _compute_std(column: pl.Series) -> float:
    """Return the population standard deviation, which is exactly 0 for a constant column."""
    # Scaling to [0, 1] first prevents the squares from overflowing or underflowing.
    scaled, value_range = min_max_scale(column)
    std = scaled.std(ddof=0)
    return std * value_range if isinstance(std, float) and math.isfinite(std * value_range) else 0.0
