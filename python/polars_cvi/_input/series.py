"""Conversion of one NumPy, pandas, Arrow or Python column to a Series, with null for missing.

No conversion raises, because a table may have columns that are never used. Values for which Polars
has no dtype become an Object column, which `reject_object_columns` reports if it is used.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from numbers import Number
from typing import Any

import polars as pl

from polars_cvi._input.columns import list_nested_columns

_TENSOR_EXTENSION_NAME = "arrow.fixed_shape_tensor"
# Polars reports an unsupported value with many exception types, and a panic is not an Exception.
_CONVERSION_ERRORS = (Exception, pl.exceptions.PanicException)


def is_instance(value: Any, module_name: str, *class_names: str) -> bool:
    """Return whether `value` is an instance of one of `class_names`, without importing the module.

    If the module has not been imported, no instance of its classes can exist.
    """
    module = sys.modules.get(module_name)
    return module is not None and isinstance(
        value, tuple(getattr(module, class_name) for class_name in class_names)
    )


def is_pandas(data: Any) -> bool:
    """Return whether `data` is a pandas DataFrame or Series."""
    return is_instance(data, "pandas", "DataFrame", "Series")


def from_numpy(name: str, values: Any) -> pl.Series:
    """Convert a vector, or a numeric matrix to an Array column. Row-major floats are not copied."""
    if values.dtype.kind in "mM":
        return pl.Series(name, _to_supported_time_unit(values))
    if values.dtype.kind not in "biuf":
        return from_python(name, values.tolist())
    if values.dtype.kind != "f":
        return pl.Series(name, values)
    if values.dtype.itemsize > 8:
        values = values.astype(float)
    # The minimum is NaN if any value is, and finding it allocates no mask.
    minimum = values.min(initial=0)
    return pl.Series(name, values, nan_to_null=bool(minimum != minimum))


def from_pandas(name: str, column: Any) -> pl.Series:
    """Convert a pandas Series. Unlike `pl.from_pandas`, this works without pyarrow."""
    import numpy as np
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = from_pandas(name, dtype.categories.to_series())
        if categories.dtype == pl.String:
            # Categories that became text only here, such as intervals, keep their order as an Enum.
            is_text = dtype.categories.inferred_type == "string"
            enum_dtype = pl.Enum(categories.unique(maintain_order=True))
            categories = categories.cast(pl.Categorical if is_text else enum_dtype)
        return categories.gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        return from_arrow(name, column.array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _set_time_zone(from_pandas(name, column.dt.tz_convert(None)), str(dtype.tz))
    if hasattr(dtype, "numpy_dtype"):
        values = from_numpy(name, column.to_numpy(dtype.numpy_dtype, na_value=0))
        return pl.select(pl.when(pl.Series(column.notna().to_numpy())).then(values)).to_series()
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return from_numpy(name, np.asarray(column))
    values = from_python(name, column.tolist())
    is_null_text = isinstance(dtype, pd.StringDtype) and values.dtype == pl.Null
    return values.cast(pl.String) if is_null_text else values


def from_arrow(name: str, values: Any) -> pl.Series:
    """Convert a pyarrow Array or ChunkedArray, through Python values if Polars lacks its type."""
    import pyarrow as pa

    dtype = values.type
    if getattr(dtype, "extension_name", "").startswith("pandas."):
        return from_pandas(name, pa.chunked_array(values).to_pandas())
    if getattr(dtype, "tz", None):
        return _set_time_zone(from_arrow(name, values.cast(pa.timestamp(dtype.unit))), dtype.tz)
    # Polars panics on decimal256 at any depth, which prints to stderr even if it is caught.
    if "decimal256(" not in str(dtype):
        with suppress(*_CONVERSION_ERRORS):
            return replace_nan_with_null(pl.Series(name, values))
    with suppress(*_CONVERSION_ERRORS):
        return from_python(name, values.to_pylist())
    return pl.Series(name, list(values), dtype=pl.Object)


def from_python(name: str, values: Sequence[Any]) -> pl.Series:
    """Convert Python values. A mix of numbers and text becomes text."""
    with suppress(*_CONVERSION_ERRORS):
        types = set(map(type, values))
        if len(types) > 1 or not types <= {bool, int, str}:
            values = [_to_builtin_value(value) for value in values]
            types = set(map(type, values)) - {type(None)}
        if len(types) > 1 and all(issubclass(value_type, Number | str) for value_type in types):
            common_type = str if str in types else int if types == {bool, int} else float
            if complex not in types:
                values = [None if value is None else common_type(value) for value in values]
        return replace_nan_with_null(pl.Series(name, values, strict=types != {list}))
    return pl.Series(name, values, dtype=pl.Object)


def replace_nan_with_null(column: pl.Series) -> pl.Series:
    """Replace NaN with null at any depth of `column`, and unwrap a tensor extension type."""
    dtype = column.dtype
    if isinstance(dtype, pl.Extension) and dtype.ext_name() == _TENSOR_EXTENSION_NAME:
        column = column.ext.storage()
    if not _has_nan(column):
        return column
    replaced = _build_nan_to_null_expr(pl.lit(column), column.dtype)
    return pl.select(replaced.alias(column.name)).to_series()


def _to_supported_time_unit(values: Any) -> Any:
    """Cast a datetime64 or timedelta64 array to the nearest unit that Polars supports."""
    import numpy as np

    kind, (unit, _) = values.dtype.kind, np.datetime_data(values.dtype)
    if kind == "M" and unit in ("Y", "M", "W", "D"):
        unit = "D"
    elif unit not in ("us", "ns"):
        unit = "ns" if unit in ("ps", "fs", "as") else "ms"
    return values.astype(f"{kind}8[{unit}]", copy=False)


def _set_time_zone(utc_times: pl.Series, time_zone: str) -> pl.Series:
    """Convert naive `utc_times` to `time_zone`, or to UTC if Polars rejects it, like +05:30."""
    times = utc_times.dt.replace_time_zone("UTC")
    with suppress(pl.exceptions.ComputeError):
        return times.dt.convert_time_zone(time_zone)
    return times


def _has_nan(column: pl.Series) -> bool:
    return any(
        nested.dtype.is_float() and nested.is_nan().any() for nested in list_nested_columns(column)
    )


def _build_nan_to_null_expr(values: pl.Expr, dtype: Any) -> pl.Expr:
    if isinstance(dtype, pl.List):
        return values.list.eval(_build_nan_to_null_expr(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Array):
        return values.arr.eval(_build_nan_to_null_expr(pl.element(), dtype.inner))
    if isinstance(dtype, pl.Struct):
        fields = (
            _build_nan_to_null_expr(values.struct[field.name], field.dtype)
            for field in dtype.fields
        )
        return pl.when(values.is_not_null()).then(pl.struct(fields))
    return values.fill_nan(None) if dtype.is_float() else values


def _to_builtin_value(value: Any) -> Any:
    """Convert a NumPy or pandas value to a built-in type, and any missing value to None."""
    if hasattr(value, "tolist"):
        # `tolist` returns a long double unchanged, because Python has no equivalent type.
        value = float(value) if type(value).__name__ == "longdouble" else value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    type_name = type(value).__name__
    if type_name in ("Interval", "Period"):
        return str(value)
    # A NaN of any numeric type compares unequal to itself.
    is_nan = isinstance(value, Number) and value != value
    return None if is_nan or type_name in ("NAType", "NaTType") else value
