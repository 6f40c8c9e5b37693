"""The data under audit, validated and scaled once for all expressions that run on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_cvi._audit.reader import InputColumns
from polars_cvi._audit.scaling import ScalingResult, Standardize, scale_features
from polars_cvi._audit.screening import (
    find_id_columns,
    find_null_columns,
    is_integer_or_timestamp,
    reject_identifier_labels,
)
from polars_cvi._audit_data import FeatureSpace
from polars_cvi._bridge.plugin import build_scalar_expr, run_select
from polars_cvi._format import format_list
from polars_cvi._input.columns import (
    TEXT_COLUMNS,
    concat_columns,
    flatten_frame,
    has_nulls,
    is_packed_matrix,
)
from polars_cvi._input.labels import append_labels
from polars_cvi._input.missing import inspect_rows
from polars_cvi._registry import INDICES, resolve_indices
from polars_cvi._types import DEFAULT_NOISE_LABEL, Indices, Noise

# These indices keep their own default metric under the audit's default. That of DBCV depends on
# its variant, and the default `eps` of the other two is a Gower distance.
_INDICES_WITH_OWN_METRIC = ("dbcv", "density", "cls_coef")
# Randomly placed nulls can exclude every row of a smaller class, so such a class is not reported.
_MIN_EXCLUDED_CLASS_SIZE = 5


@dataclass(frozen=True)
class AuditInput:
    """The features and labels in the input's row order, with the audit's resolved options."""

    feature_space: FeatureSpace
    labels: pl.Series
    has_missing_features: pl.Series
    """True for the labeled rows that are excluded because of a null feature."""
    is_all_zero: pl.Series
    """True for the labeled rows that are excluded because their cosine distance is undefined."""
    standard_deviations: dict[str, float]
    """As in `ScalingResult`."""
    outliers: dict[str, pl.DataFrame]
    """As in `ScalingResult`."""
    null_masks: dict[str, pl.Series]
    """For each feature that has nulls, whether it is null in each row."""
    null_columns: list[str]
    """The features that were dropped because they are null in every labeled row."""
    id_columns: dict[str, bool]
    """For each feature that looks like a row number or a timestamp, whether it was dropped."""
    is_metric_default: bool
    """Whether the metric is Euclidean because the user chose none and no feature is text."""
    noise: Noise
    min_pts: int
    notes: list[str]
    exact: bool
    is_duplicate: pl.Series | None = None
    """True for the duplicate rows, which `run_expression` excludes once they are known."""

    @property
    def is_scored(self) -> pl.Series:
        """Whether each row has a label and usable features."""
        return self.labels.is_not_null() & ~(self.has_missing_features | self.is_all_zero)

    def run_expression(self, build_expr: Callable[..., pl.Expr], **options: Any) -> pl.DataFrame:
        """Run a Struct expression of features and a label on this data, and return its fields."""
        is_scored = self.is_scored
        if self.is_duplicate is not None:
            is_scored &= ~self.is_duplicate
        frame, label_name = append_labels(
            self.feature_space.features, _mask_labels(self.labels, is_scored), self.labels.name
        )
        options = {"metric": self.feature_space.metric, "noise": self.noise, **options}
        result = run_select(frame, build_expr(pl.all(), label_name, **options))
        return result.to_series().struct.unnest()

    def find_excluded_classes(self) -> list[Any]:
        """Return the classes of at least `_MIN_EXCLUDED_CLASS_SIZE` rows, all of them excluded."""
        is_excluded = self.has_missing_features | self.is_all_zero
        if not is_excluded.any():
            return []
        rows = pl.DataFrame({"label": self.labels, "is_excluded": is_excluded})
        classes = rows.group_by("label").agg(pl.col("is_excluded").all(), pl.len())
        excluded = classes.filter("is_excluded", pl.col("len") >= _MIN_EXCLUDED_CLASS_SIZE)
        return excluded["label"].sort().to_list()

    def resolve_indices(self, indices: Indices | None) -> dict[str, dict[str, Any]]:
        """Map each of `indices` to its options, which are the audit's unless `indices` has any."""
        overrides = indices if isinstance(indices, Mapping) else {}
        resolved = resolve_indices(
            indices, metric=self.feature_space.metric, exact=self.exact, noise=self.noise
        )
        for name, options in resolved.items():
            if "min_pts" in options:
                options["min_pts"] = self.min_pts
            if name in _INDICES_WITH_OWN_METRIC and self.is_metric_default:
                options["metric"] = INDICES[name].defaults["metric"]
            options.update(overrides.get(name, {}))
        return resolved

    def resolve_index(
        self, name: str, index_options: dict[str, dict[str, Any]]
    ) -> dict[str, dict[str, Any]]:
        """Return `{name: options}`, with the options in `index_options` or else the audit's."""
        return {name: (self.resolve_indices(name) | index_options)[name]}


def prepare_audit_input(
    columns: InputColumns,
    *,
    standardize: Standardize,
    metric: str | None,
    exact: bool,
    noise: Noise,
    min_pts: int,
    are_features_explicit: bool,
) -> AuditInput:
    """Choose the features, the metric, the scored rows and the scaling, and record the choices."""
    features, labels = columns.features, columns.labels
    if standardize not in (True, False, "auto"):
        raise ValueError(f"standardize must be True, False or 'auto', not {standardize!r}")
    if not features.width:
        raise ValueError("audit has no features after excluding the label and the id columns")
    standardize = standardize if standardize == "auto" else bool(standardize)

    is_packed = is_packed_matrix(features, metric)
    null_columns: list[str] = []
    id_columns: dict[str, bool] = {}
    text_names: list[str] = []
    if not is_packed:
        features, null_columns, id_columns = _drop_uninformative_columns(
            features, labels, keep_ids=are_features_explicit
        )
        text_names = flatten_frame(features.clear(), split_arrays=True).select(TEXT_COLUMNS).columns
    is_metric_default = metric is None and not text_names
    is_metric_inferred = metric is None and bool(text_names)
    metric = metric or ("gower" if text_names else "euclidean")
    reason = f", because of the text in {format_list(text_names)}" if is_metric_inferred else ""
    notes = [f"Measured {metric} distances{reason}."]

    row_flags = inspect_rows(features, metric, is_metric_inferred=is_metric_inferred)
    is_complete = labels.is_not_null() & ~row_flags["missing"]
    reject_identifier_labels(labels.filter(is_complete))
    is_all_zero = is_complete & row_flags["empty"].fill_null(False) & (metric == "cosine")

    if noise == "auto":
        noise = _resolve_noise(features, _mask_labels(labels, is_complete & ~is_all_zero), metric)
        if noise is None:
            notes.append(
                "Treated -1 as a class, since its rows are no sparser than the others; "
                "pass noise=-1 if they are noise."
            )
    if not is_packed:
        features = flatten_frame(features, split_arrays=False)
        scored_labels = _mask_labels(labels, is_complete)
        scaling = scale_features(
            features, scored_labels, standardize, metric, noise, is_matrix=columns.is_matrix
        )
    elif standardize is True:
        raise ValueError("standardize=True cannot scale a sparse matrix or a distance matrix")
    else:
        scaling = ScalingResult(features, [])
    return AuditInput(
        feature_space=FeatureSpace(scaling.features, metric, scaling.standardized_names),
        labels=labels,
        has_missing_features=labels.is_not_null() & row_flags["missing"],
        # After centering, a row of zeros has a direction again.
        is_all_zero=is_all_zero & (not scaling.standardized_names),
        standard_deviations=scaling.standard_deviations,
        outliers=scaling.outliers,
        null_masks={column.name: column.is_null() for column in features if has_nulls(column)},
        null_columns=null_columns,
        id_columns=id_columns,
        is_metric_default=is_metric_default,
        noise=noise,
        min_pts=min_pts,
        notes=[*notes, *scaling.notes],
        exact=exact,
    )


def _drop_uninformative_columns(
    features: pl.DataFrame, labels: pl.Series, *, keep_ids: bool
) -> tuple[pl.DataFrame, list[str], dict[str, bool]]:
    """Return the remaining features, and the `null_columns` and `id_columns` of `AuditInput`."""
    flattened = flatten_frame(features, split_arrays=False)
    null_columns = find_null_columns(flattened, labels)
    flattened = flattened.drop(pl.selectors.by_name(null_columns))
    id_columns = {
        name: not keep_ids and is_integer_or_timestamp(flattened[name])
        for name in find_id_columns(flattened, labels)
    }
    if null_columns or any(id_columns.values()):
        features = concat_columns(column for column in flattened if not id_columns.get(column.name))
    return features, null_columns, id_columns


def _resolve_noise(features: pl.DataFrame, labels: pl.Series, metric: str) -> Noise:
    """Resolve `noise="auto"` to None if the rows labeled -1 are as dense as a class, or else -1."""
    frame, label_name = append_labels(features, labels, labels.name)
    is_dense = build_scalar_expr(
        "audit.is_noise_dense", pl.all(), label_name, DEFAULT_NOISE_LABEL, {"metric": metric}
    )
    if run_select(frame, is_dense).item():
        return None
    # Labels of only -1 and 1 are ambiguous. Keeping "auto" lets the plugin raise that error.
    return "auto" if labels.drop_nulls().n_unique() <= 2 else DEFAULT_NOISE_LABEL


def _mask_labels(labels: pl.Series, mask: pl.Series) -> pl.Series:
    """Set `labels` to null where `mask` is false, which excludes those rows from every score."""
    return pl.select(pl.when(mask).then(labels)).to_series().alias(labels.name)
