"""The `audit` function, which runs each stage from the user's arguments to an `Audit`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import polars as pl

from polars_cvi._audit.audit_input import prepare_audit_input
from polars_cvi._audit.findings.detectors import detect_findings
from polars_cvi._audit.reader import InputColumns, read_columns
from polars_cvi._audit.result import Audit
from polars_cvi._audit.scaling import Standardize
from polars_cvi._audit.screening import reject_regression_target
from polars_cvi._audit.splits import compare_splits, rank_splits
from polars_cvi._audit.tables import PUBLIC_ROW_COLUMNS, AuditTables, compute_tables
from polars_cvi._audit.thresholds import ThresholdChecker
from polars_cvi._audit.verdict import build_verdict
from polars_cvi._direction import is_higher_better
from polars_cvi._docstrings import expand_docstring
from polars_cvi._format import format_count, make_unique_name
from polars_cvi._input.matrices import invert_pair_count
from polars_cvi._progress import make_progress_context
from polars_cvi._registry import INDICES
from polars_cvi._types import Indices, Metric, Noise


@expand_docstring
def audit(
    frame: Any,
    features: Any = None,
    label: Any = None,
    *,
    split: Any = None,
    standardize: Standardize = "auto",
    metric: Metric | None = None,
    exact: bool | Literal["auto"] = "auto",
    indices: Indices | None = None,
    min_pts: int = 5,
    noise: Noise = "auto",
    id: str | Sequence[str] | None = None,
    show: str | Sequence[str] | None = None,
    progress: bool | None = None,
) -> Audit:
    """Detect label errors and other problems in a labeled data set.

    Call it as `audit(frame, features, label)`, or as `audit(X, labels)` to use every column.

    Parameters
    ----------
    frame : table, array-like or sparse matrix
        A Polars DataFrame or LazyFrame, a pandas or Arrow table, a NumPy array or a SciPy sparse
        matrix. With `metric="precomputed"`, a square or condensed distance matrix.
    features : str, Expr, list of these, or None, default None
        The feature columns, as names, expressions or selectors. None selects all columns. The
        label, the `split` and the `id` columns are never features.
    label : str, Expr or array-like, default None
        A column name, an expression, or a sequence with one label per row. If it is omitted, the
        second argument is the label.
    split : str, array-like or None, default None
        A column name, or a sequence with one value per row, such as "train" and "test". The audit
        then also reports rows that duplicate a row of another split, classes that a split lacks,
        and features whose distribution differs from that in the training split. That is the split
        whose name starts with "train", or else the largest.
    standardize : bool or "auto", default 'auto'
        Whether to z-score the features, as the expressions do. "auto" z-scores scalar columns and
        the columns of a NumPy array, unless they look like principal components or an embedding,
        and reverses that choice if the other one fits the labels significantly better. It never
        scales an Array or List column. Scaling applies only under the Euclidean, squared
        Euclidean, Manhattan and cosine metrics.
    metric : str or None, default None
        The distance between rows for all results, with the same values as in `disco`. None means
        "gower" if any feature is text. Otherwise it means "euclidean", and `dbcv`, `density` and
        `cls_coef` keep their own defaults.
    exact : bool or "auto", default 'auto'
        Whether the neighbor search must be exact. "auto" approximates it on high-dimensional data
        where the exact search would take over about ten seconds. `Audit.notes` then gives the
        measured recall.
    indices : str, list of str, dict or None, default None
        The indices to compute, as in `scores`. None selects those that are cheap at this size.
    min_pts : int, default 5
        The `min_pts` of every index that has that option, such as DISCO and DCSI.
    noise : label value or None, default 'auto'
        The label that marks noise, or None if no label does. "auto" means -1 if the rows with that
        label are sparser than the rest.
    id : str, list of str or None, default None
        The columns to copy into `Audit.rows` as identifiers. None selects the pandas index, if
        there is one. A name that `Audit.rows` already has gets the suffix `_id`.
    show : str, list of str or None, default None
        The columns that describe a row in the report and in `Audit.rows`. With None, the report
        shows a few scalar columns. They do not affect any result.
    {progress}

    Returns
    -------
    Audit
        The verdict, the findings, and tables of scores by row, class and pair of classes.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> from sklearn.datasets import make_blobs
    >>> X, labels = make_blobs(300, centers=[(0, 0), (20, 20)], shuffle=False, random_state=0)
    >>> labels[7] = 1
    >>> audit = cvi.audit(X, labels)
    >>> [finding.kind for finding in audit.findings]
    ['wrong_labels']
    >>> audit.rows["row"][0]
    7
    """
    if label is None:
        features, label = None, features
    if label is None:
        raise TypeError(
            "audit needs labels; call audit(frame, features, label) or audit(X, labels)"
        )
    if not isinstance(exact, bool) and exact != "auto":
        raise ValueError(f"exact must be True, False or 'auto', not {exact!r}")

    columns = read_columns(
        frame, features, label, split, _to_name_list(id), _to_name_list(show), metric
    )
    if columns.split is not None:
        # An invalid split must fail before any expensive work.
        rank_splits(columns.split)
    prepare_input = partial(
        prepare_audit_input,
        standardize=standardize,
        metric=metric,
        exact=bool(exact),
        min_pts=min_pts,
        are_features_explicit=features is not None,
    )
    audit_input = prepare_input(columns, noise=noise)
    if not isinstance(indices, str | Mapping | None):
        indices = list(indices)
    index_options = audit_input.resolve_indices(indices)
    with make_progress_context(progress):
        tables = compute_tables(
            audit_input,
            index_options,
            are_indices_explicit=indices is not None,
            may_approximate=exact == "auto",
        )
    reject_regression_target(tables.non_noise_rows, audit_input.labels.name)

    # Whatever is computed later must use an approximate search if the audit did.
    audit_input = replace(audit_input, exact=audit_input.exact and tables.recall is None)
    if columns.split is not None:
        split_input = audit_input
        if columns.labels.has_nulls():
            # Unlabeled rows can leak too, so all rows are compared under one label.
            labels = pl.zeros(len(columns.labels), pl.UInt8, eager=True)
            split_input = prepare_input(replace(columns, labels=labels), noise=None)
            split_input = replace(split_input, exact=audit_input.exact)
        with make_progress_context(progress):
            splits = compare_splits(split_input, columns.features, columns.split)
        tables = replace(tables, splits=splits)

    audit_input = replace(audit_input, is_duplicate=tables.is_duplicate)
    checker = ThresholdChecker(audit_input, audit_input.resolve_indices(indices), tables.baseline)
    if tables.noise_rate is not None:
        tables = replace(tables, insignificant_n3=checker.find_insignificant_n3())

    findings = detect_findings(tables)
    baseline = tables.baseline.filter(pl.col("index").is_in(list(index_options)))
    skipped = [
        name for name in index_options if name not in baseline["index"] and INDICES[name].is_routine
    ]
    rows = _build_public_rows(tables, columns, include_display_columns=show is not None)
    return Audit(
        verdict=build_verdict(tables, findings),
        findings=findings,
        noise_rate=tables.noise_rate,
        suspect_share=tables.noise_rate and rows.select(pl.col("suspect").mean()).item(),
        counts=_collect_counts(tables),
        classes=tables.classes,
        pairs=tables.pairs,
        rows=rows,
        notes=[*audit_input.notes, *_describe_omissions(tables, skipped)],
        _summary_baseline=baseline,
        _label_name=audit_input.labels.name,
        _feature_space=audit_input.feature_space,
        _is_noise=tables.rows["is_noise"],
        _index_directions={
            name: is_higher_better(name, options) for name, options in index_options.items()
        },
        _id_names=rows.columns[1 : 1 + columns.ids.width],
        _display_columns=columns.display_columns,
        _neighbor_rows=tables.rows["nearest"],
        _checker=checker,
        _leaks=None if tables.splits is None else tables.splits.list_leaks(),
        _are_indices_explicit=indices is not None,
    )


def _to_name_list(names: str | Sequence[str] | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _build_public_rows(
    tables: AuditTables, columns: InputColumns, *, include_display_columns: bool
) -> pl.DataFrame:
    """Build `Audit.rows`: the IDs follow the `row` column, and the display columns come last."""
    rows = tables.rows.select(PUBLIC_ROW_COLUMNS)
    if (splits := tables.splits) is not None:
        name = make_unique_name(splits.column.name, [*rows.columns, "leaked"])
        split_columns = [splits.column.alias(name), splits.rows["leaked"]]
        rows = rows.hstack([column[rows["row"]] for column in split_columns])
    for column_index, column in enumerate(columns.ids, start=1):
        name = make_unique_name(column.name, rows.columns, "_id")
        rows.insert_column(column_index, column[rows["row"]].alias(name))
    for column in columns.display_columns if include_display_columns else []:
        name = make_unique_name(column.name, rows.columns)
        rows.insert_column(rows.width, column[rows["row"]].alias(name))
    return rows


def _collect_counts(tables: AuditTables) -> dict[str, int]:
    return {
        "rows": tables.rows.height,
        "features": tables.feature_count,
        "classes": tables.classes.height,
        "noise": tables.noise_rows.height,
        "suspect": tables.suspect_rows.height,
        "left_out": tables.rows["suspect"].null_count(),
    }


def _describe_omissions(tables: AuditTables, skipped_indices: list[str]) -> list[str]:
    """Return a note for each approximation that the audit made, and for whatever it skipped."""
    notes = []
    if tables.recall is not None:
        notes.append(f"Approximated the neighbours, with a measured recall of {tables.recall:.3f}.")
    if duplicate_count := tables.rows["duplicate_of"].count():
        duplicates = format_count(duplicate_count, "duplicate")
        notes.append(f"Left {duplicates} out of the scores and votes.")
    if skipped_indices:
        names = ", ".join(skipped_indices)
        notes.append(
            f"Skipped {names} for their cost. Reading scores adds those that are cheap at this "
            "size; name any other in indices."
        )
    if tables.pairs.height < math.comb(tables.classes.height, 2):
        notes.append(f"Paired only the {invert_pair_count(tables.pairs.height):,} largest classes.")
    return notes
