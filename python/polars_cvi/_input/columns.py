"""Flattening, concatenation and inspection of feature columns.

These functions use Series methods, because Polars takes far longer to plan an expression over
thousands of columns than to run it.
"""

from collections.abc import Iterable, Iterator

import polars as pl
import polars.selectors as cs

from polars_cvi._format import make_unique_name

TEXT_COLUMNS = cs.string() | cs.categorical() | cs.enum()
NUMERIC_COLUMNS = cs.numeric() | cs.boolean()

# A sparse row is a Struct in the layout of a Spark MLlib vector, which the plugin reads.
SPARSE_VECTOR_FIELDS = ["type", "size", "indices", "values"]


def is_sparse_vector(dtype: pl.DataType) -> bool:
    """Return whether `dtype` is the Struct that holds a row of a sparse matrix."""
    return (
        isinstance(dtype, pl.Struct)
        and [field.name for field in dtype.fields] == SPARSE_VECTOR_FIELDS
    )


def is_packed_matrix(features: pl.DataFrame, metric: str | None) -> bool:
    """Return whether `features` hold a sparse or distance matrix, which must not be flattened."""
    return metric == "precomputed" or any(map(is_sparse_vector, features.dtypes))


def get_struct_fields(column: pl.Series) -> list[pl.Series]:
    """Return the fields of the Struct `column`, each named `<column>.<field>`."""
    return [field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest()]


def unnest_column(column: pl.Series, *, split_arrays: bool) -> Iterator[pl.Series]:
    """Yield the Struct fields of `column` at any depth, or `column` itself if it has none.

    With `split_arrays`, each Array or List is also copied into one column per element.
    """
    if split_arrays and isinstance(column.dtype, pl.List):
        lengths = column.list.len().drop_nulls().unique()
        # Lists of unequal length are not split. The plugin accepts them only in excluded rows.
        if len(lengths) == 1 and lengths[0] > 0:
            column = column.list.to_array(lengths[0])

    if isinstance(column.dtype, pl.Struct) and not is_sparse_vector(column.dtype):
        children = get_struct_fields(column)
    elif split_arrays and isinstance(column.dtype, pl.Array):
        names = [f"{column.name}[{offset}]" for offset in range(column.dtype.size)]
        children = column.arr.to_struct(names).struct.unnest().get_columns()
    else:
        yield column
        return
    for child in children:
        yield from unnest_column(child, split_arrays=split_arrays)


def flatten_frame(frame: pl.DataFrame, *, split_arrays: bool) -> pl.DataFrame:
    """Apply `unnest_column` to each column of `frame`, and concatenate the results."""
    return concat_columns(
        leaf for column in frame for leaf in unnest_column(column, split_arrays=split_arrays)
    )


def concat_columns(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Build a frame of `columns`, and make any repeated name unique."""
    columns_by_name: dict[str, pl.Series] = {}
    for column in columns:
        columns_by_name[make_unique_name(column.name, columns_by_name)] = column
    return pl.DataFrame(columns_by_name)


def list_nested_columns(column: pl.Series) -> list[pl.Series]:
    """List `column` and its descendants in pre-order. Arrays and Lists are exploded."""
    if isinstance(column.dtype, pl.Struct):
        children = column.struct.unnest().get_columns()
    elif isinstance(column.dtype, pl.Array) and 0 not in (len(column), *column.dtype.shape):
        children = [column.reshape((-1,))]
    elif isinstance(column.dtype, pl.List):
        children = [column.explode(empty_as_null=False)]
    else:
        children = []
    return [column, *(nested for child in children for nested in list_nested_columns(child))]


def has_nulls(column: pl.Series) -> bool:
    """Return whether `column` has a null at any depth."""
    return any(nested.has_nulls() for nested in list_nested_columns(column))


def reject_object_columns(role: str, schema: pl.Schema) -> None:
    """Raise TypeError for an Object column, which Polars would reject without giving its name."""
    for name, dtype in schema.items():
        if dtype == pl.Object:
            raise TypeError(
                f"{role} column {name!r} has dtype Object; convert it to numbers or text"
            )


def min_max_scale(column: pl.Series) -> tuple[pl.Series, float]:
    """Return `column` scaled to [0, 1], and its range. A constant column is scaled to 0."""
    column = column.cast(pl.Float64)
    minimum, maximum = column.min(), column.max()
    if not isinstance(minimum, float) or not isinstance(maximum, float):
        return column, 0.0
    return (column - minimum) / (maximum - minimum or 1.0), maximum - minimum
