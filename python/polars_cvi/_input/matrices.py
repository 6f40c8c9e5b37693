"""Conversion of SciPy's sparse and condensed matrices to columns with one element per row."""

import math
from typing import Any

import polars as pl

from polars_cvi._bridge.plugin import call_plugin
from polars_cvi._bridge.roles import build_arguments
from polars_cvi._input.columns import SPARSE_VECTOR_FIELDS
from polars_cvi._input.series import from_numpy


def from_sparse(name: str, matrix: Any) -> pl.Series:
    """Convert a sparse `matrix` of any format to sparse vectors, without modifying it."""
    import numpy as np

    csr_matrix = (matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix).tocsr()
    if csr_matrix.dtype.kind not in "biuf":
        raise TypeError(f"a sparse matrix must hold real numbers, not {csr_matrix.dtype}")
    if not csr_matrix.has_canonical_format:
        csr_matrix = csr_matrix.copy()
        csr_matrix.sum_duplicates()
    (row_count, feature_count), entry_count = csr_matrix.shape, csr_matrix.nnz
    lengths = pl.Series(np.diff(csr_matrix.indptr))
    values = from_numpy(name, csr_matrix.data[:entry_count].astype(float, copy=False))
    fields = [
        pl.zeros(row_count, pl.Int8, eager=True),
        pl.repeat(feature_count, row_count, dtype=pl.Int64, eager=True),
        _split_into_lists(pl.Series(csr_matrix.indices[:entry_count]), lengths),
        _split_into_lists(values, lengths),
    ]
    return pl.DataFrame(dict(zip(SPARSE_VECTOR_FIELDS, fields, strict=True))).to_struct(name)


def from_condensed(distances: pl.Series) -> pl.Series:
    """Convert a condensed matrix to one List per row, with its distances to all later rows."""
    lengths = pl.int_range(count_condensed_rows(len(distances)) - 1, -1, -1, eager=True)
    return _split_into_lists(distances, lengths).alias(distances.name)


def count_condensed_rows(distance_count: int) -> int:
    """Return the row count of a condensed matrix with `distance_count` entries, or raise."""
    row_count = invert_pair_count(distance_count)
    if math.comb(row_count, 2) != distance_count:
        raise ValueError(
            f"{distance_count:,} distances do not form a condensed matrix, "
            "which has n * (n - 1) / 2 entries for n rows"
        )
    return row_count


def invert_pair_count(pair_count: int) -> int:
    """Return the largest n for which n * (n - 1) / 2 is at most `pair_count`."""
    return (1 + math.isqrt(1 + 8 * pair_count)) // 2


def _split_into_lists(values: pl.Series, lengths: pl.Series) -> pl.Series:
    """Split `values` into consecutive Lists of `lengths`. Unlike Polars, this does not copy."""
    lists = call_plugin(build_arguments(["values", lengths.cast(pl.UInt64)], None), {"cut": None})
    return pl.Series(values.to_frame("values").select(lists).item())
