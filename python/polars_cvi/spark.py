"""Scores for each group of a Spark DataFrame, computed on the executors."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_cvi._bridge.plugin import run_select
from polars_cvi._docstrings import expand_docstring
from polars_cvi._expressions import multi_index
from polars_cvi._expressions.agreement import ami, ari, nmi
from polars_cvi._optional import require_extra
from polars_cvi._registry import resolve_indices
from polars_cvi._types import Indices, Metric, Noise, NoiseAs, OnUndefined

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
    from pyspark.sql.types import DataType

__all__ = ["agreement", "scores"]


@expand_docstring
def scores(
    sdf: "DataFrame",
    features: str | Iterable[str],
    label: str,
    by: str | Iterable[str],
    indices: Indices | None = None,
    *,
    metric: Metric | None = None,
    exact: bool = True,
    standardize: bool = False,
    normalize: bool = False,
    noise: Noise = "auto",
    on_undefined: OnUndefined = None,
) -> "DataFrame":
    """Compute indices for each group of a Spark DataFrame.

    The result equals `group_by(by).agg(polars_cvi.scores(...))`. The groups are distributed over
    the executors, which need polars-cvi installed.

    Parameters
    ----------
    {sdf}
    features : str or list of str
        The names of the feature columns. A feature may also be an array, a struct, or a dense or
        sparse MLlib vector.
    label : str
        The name of the label column.
    {by, indices, metric.per_index, exact, standardize, normalize.per_index, noise, on_undefined}

    Returns
    -------
    pyspark.sql.DataFrame
        A lazy frame with one row per group, with the columns `by` and one column per index. An
        index with the same name as a key gets the suffix `_score`.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> rows = [(1, 0.0, "a"), (1, 1.0, "a"), (1, 9.0, "b"), (1, 10.0, "b")]
    >>> sdf = spark.createDataFrame(rows, ["day", "x", "label"])  # doctest: +SKIP
    >>> cvi.spark.scores(sdf, "x", "label", "day", "dunn").collect()  # doctest: +SKIP
    [Row(day=1, dunn=8.0)]
    """
    label, *features = _unify_case(sdf, [label, *_to_unique_names(features)])
    options = resolve_indices(
        indices,
        metric=metric,
        exact=exact,
        normalize=normalize,
        noise=noise,
        on_undefined=on_undefined,
    )
    build_expr = partial(
        multi_index.scores, _to_unique_names(features), label, options, standardize=standardize
    )
    return _apply_per_group(
        sdf, [*features, label], _to_unique_names(by), build_expr, list(options), label
    )


@expand_docstring
def agreement(
    sdf: "DataFrame",
    truth: str,
    labels: str,
    by: str | Iterable[str],
    *,
    noise: Noise = "auto",
    noise_as: NoiseAs = "class",
) -> "DataFrame":
    """Compute `ari`, `nmi` and `ami` for each group of a Spark DataFrame.

    The groups are distributed over the executors, which need polars-cvi installed.

    Parameters
    ----------
    {sdf}
    truth : str
        The name of the column of reference labels.
    labels : str
        The name of the column of labels to compare with `truth`.
    {by, noise.agreement, noise_as}

    Returns
    -------
    pyspark.sql.DataFrame
        A lazy frame with one row per group, with the columns `by`, `ari`, `nmi` and `ami`.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> rows = [(1, "a", 0), (1, "a", 0), (1, "b", 1), (1, "b", 1)]
    >>> sdf = spark.createDataFrame(rows, ["day", "truth", "cluster"])  # doctest: +SKIP
    >>> cvi.spark.agreement(sdf, "truth", "cluster", "day").first().ari  # doctest: +SKIP
    1.0
    """
    functions = (ari, nmi, ami)

    def build_expr() -> pl.Expr:
        return pl.struct(
            function(truth, labels, noise=noise, noise_as=noise_as) for function in functions
        )

    return _apply_per_group(
        sdf,
        [truth, labels],
        _to_unique_names(by),
        build_expr,
        [function.__name__ for function in functions],
    )


def _apply_per_group(
    sdf: "DataFrame",
    input_names: list[str],
    key_names: list[str],
    build_expr: Callable[[], pl.Expr],
    output_names: list[str],
    label: str | None = None,
) -> "DataFrame":
    """Return one row per group, with the keys and the fields of the Struct `build_expr()`.

    In the input columns, each Struct field that Spark would match with `label` is renamed to
    `label`, so that the plugin excludes it from the features.
    """
    with require_extra("spark"):
        import pyarrow as pa
        from pyspark.sql.types import DoubleType, StructField, StructType

    # Building the expression validates its options on the driver, before any job starts.
    build_expr()
    input_names = _to_unique_names(input_names)
    key_names = _to_unique_names(_unify_case(sdf, key_names))
    key_count = len(key_names)
    columns = [sdf[_quote_identifier(name)] for name in [*key_names, *input_names]]
    if label is not None and not _is_case_sensitive(sdf):
        input_schema = sdf.select(*columns[key_count:]).schema
        for column_index, field in enumerate(input_schema, start=key_count):
            if (renamed_type := _rename_fields(field.dataType, label)) != field.dataType:
                columns[column_index] = columns[column_index].cast(renamed_type)
    # `applyInArrow` misreads a dot in a name, so the columns are renamed to their positions.
    projected = sdf.select(
        *(column.alias(f"_{column_index}") for column_index, column in enumerate(columns))
    )
    result_fields = [StructField(f"result_{i}", DoubleType()) for i in range(len(output_names))]
    schema = StructType([*projected.schema.fields[:key_count], *result_fields])
    positional_names = schema.names

    def score_group(group: pa.Table) -> pa.Table:
        frame = pl.DataFrame(pa.table(group.columns[key_count:], names=input_names))
        values = run_select(frame, build_expr()).to_series().struct.unnest().to_arrow()
        key_values = [
            column[:1].cast(_to_utc_type(column.type)) for column in group.columns[:key_count]
        ]
        return pa.table([*key_values, *values.columns], names=positional_names)

    lowercase_keys = {key.lower() for key in key_names}
    result_names = [f"{name}_score" if name in lowercase_keys else name for name in output_names]
    grouped = projected.groupBy(*positional_names[:key_count])
    return grouped.applyInArrow(score_group, schema).toDF(*key_names, *result_names)


def _is_case_sensitive(sdf: "DataFrame") -> bool:
    return str(sdf.sparkSession.conf.get("spark.sql.caseSensitive", "false")).lower() == "true"


def _unify_case(sdf: "DataFrame", names: list[str]) -> list[str]:
    """Give all `names` that Spark resolves to one column the spelling of the first of them."""
    if _is_case_sensitive(sdf):
        return names
    spellings: dict[str, str] = {}
    return [spellings.setdefault(name.lower(), name) for name in names]


def _rename_fields(dtype: "DataType", name: str) -> "DataType":
    """Rename to `name` each Struct field, at any depth, whose name differs from it only in case."""
    from pyspark.sql.types import ArrayType, StructField, StructType

    if isinstance(dtype, ArrayType):
        return ArrayType(_rename_fields(dtype.elementType, name), dtype.containsNull)
    if not isinstance(dtype, StructType):
        return dtype
    fields = [
        StructField(
            name if field.name.lower() == name.lower() else field.name,
            _rename_fields(field.dataType, name),
            field.nullable,
            field.metadata,
        )
        for field in dtype
    ]
    return StructType(fields)


def _to_utc_type(dtype: Any) -> Any:
    """Set the time zone of every timestamp in the Arrow `dtype` to UTC.

    Spark sends timestamps in the session's time zone, but accepts results only in UTC.
    """
    import pyarrow as pa

    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_to_utc_type(field.type)) for field in dtype])
    if pa.types.is_list(dtype):
        return pa.list_(dtype.value_field.with_type(_to_utc_type(dtype.value_type)))
    return pa.timestamp(dtype.unit, "UTC") if getattr(dtype, "tz", None) else dtype


def _quote_identifier(name: str) -> str:
    """Quote `name` so that Spark reads it literally, including any dots."""
    return "`" + name.replace("`", "``") + "`"


def _to_unique_names(columns: str | Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
