"""Selection of the features and the label from a table, by the same rules as in an expression."""

from collections.abc import Iterable

import polars as pl

from polars_cvi._bridge.errors import unwrap_plugin_errors
from polars_cvi._bridge.plugin import call_plugin
from polars_cvi._bridge.roles import build_feature_arguments, build_source_arguments, to_expressions
from polars_cvi._input.columns import reject_object_columns
from polars_cvi._types import Columns


def select_inputs(
    table: pl.DataFrame | pl.LazyFrame,
    features: Columns | None,
    label: str | pl.Expr | None,
    *,
    excluded_names: Iterable[str] = (),
    metadata_names: Iterable[str] = (),
) -> tuple[pl.DataFrame, pl.Series | None, pl.DataFrame]:
    """Return the features, the label and the columns `metadata_names` of `table`.

    `features=None` selects all columns. The columns that `label` reads and those in
    `excluded_names` are removed from the features.
    """
    table = table.lazy()
    feature_exprs = to_expressions("features", pl.all() if features is None else features)
    label_exprs = [] if label is None else to_expressions("label", label)
    excluded_exprs = [*label_exprs, *map(pl.selectors.by_name, excluded_names)]
    arguments = [
        *build_feature_arguments(feature_exprs),
        *(source for excluded in excluded_exprs for source in build_source_arguments(excluded)),
    ]

    # Each output is a single List, because exploding it would copy a matrix on Polars 1.x.
    outputs = {"features": call_plugin(arguments, {"features": None})}
    if label_exprs:
        reject_object_columns("label", table.select(label_exprs).collect_schema())
        outputs["label"] = pl.struct(label_exprs).implode()
    if metadata_names := list(dict.fromkeys(metadata_names)):
        metadata = pl.selectors.by_name(metadata_names)
        reject_object_columns("id", table.select(metadata).collect_schema())
        outputs["metadata"] = pl.struct(metadata).implode()
    reject_object_columns("feature", table.select(feature_exprs).collect_schema())

    # A single query evaluates a lazy frame once, which also keeps the outputs' rows aligned.
    with unwrap_plugin_errors():
        imploded = table.select(**outputs).collect(engine="in-memory")
    frames = {column.name: column[0].struct.unnest() for column in imploded}
    if len(row_counts := {frame.height for frame in frames.values()}) > 1:
        raise ValueError(
            f"the inputs differ in length: {min(row_counts):,} and {max(row_counts):,} rows"
        )
    if label_exprs and frames["label"].width != 1:
        raise ValueError(f"label must select one column, but {frames['label'].width} match")
    return (
        frames["features"],
        frames["label"].to_series() if label_exprs else None,
        frames.get("metadata", pl.DataFrame()),
    )
