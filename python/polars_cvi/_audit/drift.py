"""Two-sample tests of the features of each split against those of the training split."""

import math
from dataclasses import dataclass, replace

import polars as pl

from polars_cvi._audit.audit_input import AuditInput
from polars_cvi._audit.significance import DEFAULT_SHUFFLE_COUNT, exceeds_chance
from polars_cvi._expressions.label_quality import baseline
from polars_cvi._input.columns import flatten_frame, is_packed_matrix

_MAX_SAMPLE_SIZE = 5_000
# The probability of any false positive among all features and splits.
_SIGNIFICANCE_LEVEL = 0.01
# A smaller distance is ignored even if significant. It is a shift of 0.25 standard deviations.
_MIN_DISTANCE = 0.1
# Rarer categories are tested as one.
_MIN_CATEGORY_SIZE = 20


@dataclass(frozen=True)
class Drift:
    """The difference between the features of one split and those of the training split."""

    distance: float
    """The size of the difference, from 0 to 1."""
    feature_names: list[str]
    """The features whose distributions differ, by decreasing distance. It is empty if only their
    joint distribution does."""


def measure_drift(
    audit_input: AuditInput, features: pl.DataFrame, ranks: pl.Series
) -> list[tuple[int, Drift]]:
    """Return the rank and the drift of each split that has any, by decreasing distance.

    `ranks` has each row's split, which is 0 for the training split and null for a row to ignore.
    """
    is_packed = is_packed_matrix(features, audit_input.feature_space.metric)
    samples = _sample_splits(features, ranks)
    if (training_rows := samples.pop(0, None)) is None:
        return []
    dropped_names = {name for name, is_dropped in audit_input.id_columns.items() if is_dropped}
    drifts = []
    for rank, split_rows in samples.items():
        distances = {}
        if not is_packed:
            rows = features[pl.concat([training_rows, split_rows])]
            columns = flatten_frame(rows, split_arrays=True)
            level = _SIGNIFICANCE_LEVEL / (columns.width * len(samples))
            distances = {
                column.name: distance
                for column in columns
                if column.name not in dropped_names and not column.dtype.is_nested()
                if (distance := _test_feature(column, len(training_rows), level))
            }
        distance = max(distances.values(), default=None) or _test_joint_distribution(
            audit_input, training_rows, split_rows
        )
        if distance:
            names = sorted(distances, key=lambda name: -distances[name])
            drifts.append((rank, Drift(distance, names)))
    return sorted(drifts, key=lambda item: -item[1].distance)


def _sample_splits(features: pl.DataFrame, ranks: pl.Series) -> dict[int, pl.Series]:
    """Map each rank to at most `_MAX_SAMPLE_SIZE` of its rows, selected by their content."""
    rows = ranks.to_frame("rank").with_row_index("row")
    if len(ranks) > _MAX_SAMPLE_SIZE:
        # Equal rows get different keys, so that a frequent value is sampled in proportion.
        key = pl.struct("hash", "rank", occurrence=pl.col("row").cum_count().over("hash", "rank"))
        rows = rows.with_columns(hash=features.hash_rows()).sort(key.hash())
    groups = rows.drop_nulls("rank").group_by("rank").agg(pl.col("row").head(_MAX_SAMPLE_SIZE))
    groups = groups.sort("rank")
    return dict(zip(groups["rank"], groups["row"], strict=True))


def _test_feature(column: pl.Series, training_count: int, level: float) -> float | None:
    """Return the distance between the first `training_count` values of `column` and the others.

    The result is None unless the distance is substantial, and significant at `level`.
    """
    column = column.alias("value")
    inverse_size = 1 / training_count + 1 / (len(column) - training_count)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        distance = _compute_ks_statistic(column, training_count)
    else:
        distance = _compute_excess_variation(column, training_count, inverse_size)
    # Both statistics exceed t with a probability of at most 2 exp(-2 t² / inverse_size).
    critical_distance = math.sqrt(math.log(2 / level) * inverse_size / 2)
    return distance if distance >= max(critical_distance, _MIN_DISTANCE) else None


def _compute_ks_statistic(column: pl.Series, training_count: int) -> float:
    """Return the Kolmogorov-Smirnov statistic, in which null counts as the lowest value."""
    if column.dtype.is_temporal():
        column = column.to_physical()
    values = column.cast(pl.Float64).fill_nan(None).fill_null(-math.inf)
    first_cdf, second_cdf = (
        sample.sort().search_sorted(values, side="right") / len(sample)
        for sample in (values[:training_count], values[training_count:])
    )
    return float((first_cdf - second_cdf).abs().to_frame().max().item())


def _compute_excess_variation(column: pl.Series, training_count: int, inverse_size: float) -> float:
    """Return the total variation distance, minus a bound on its expectation without drift."""
    is_training = pl.int_range(pl.len()) < training_count
    category = pl.col("value").cast(pl.String).rank("dense").fill_null(0).cast(pl.Int64)
    is_frequent = pl.len().over("value") >= _MIN_CATEGORY_SIZE
    counts = (
        column.to_frame()
        .select(is_training=is_training, category=pl.when(is_frequent).then(category))
        .group_by("category")
        .agg(pl.col("is_training").sum(), pl.len())
    )
    split_count = len(column) - training_count
    excesses = [
        abs(count / training_count - (total - count) / split_count)
        - math.sqrt(total / len(column) * (1 - total / len(column)) * inverse_size)
        for _, count, total in counts.iter_rows()
    ]
    return math.fsum(excesses) / 2


def _test_joint_distribution(
    audit_input: AuditInput, training_rows: pl.Series, split_rows: pl.Series
) -> float | None:
    """Return Cohen's kappa of predicting a row's split from its nearest neighbor.

    The result is None unless it is substantial and significant.
    """
    labels = pl.repeat(None, len(audit_input.labels), dtype=pl.UInt8, eager=True).alias("split")
    labels = labels.scatter(training_rows, 0).scatter(split_rows, 1)
    is_scored = audit_input.is_scored
    if min(is_scored[rows].sum() for rows in (training_rows, split_rows)) < _MIN_CATEGORY_SIZE:
        return None
    table = replace(audit_input, labels=labels, noise=None).run_expression(
        baseline, indices="n3", shuffles=DEFAULT_SHUFFLE_COUNT, exact=audit_input.exact
    )
    row = table.row(0, named=True) | {"shuffles": DEFAULT_SHUFFLE_COUNT}
    if not exceeds_chance(row):
        return None
    kappa = float((row["value"] - row["chance"]) / (1 - row["chance"]))
    return kappa if kappa >= _MIN_DISTANCE else None
