"""The arguments of a plugin call, each paired with the role that tells the plugin how to use it.

A selector does not resolve to columns until Polars knows the schema. This module therefore only
describes the expressions, and the plugin decides which columns to exclude from the features.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from polars_cvi._bridge.introspection import (
    find_column_references,
    is_column_reference,
    is_wildcard,
    strip_casts,
)
from polars_cvi._types import Column, Columns

#: An expression and its role.
Argument: TypeAlias = tuple[pl.Expr, Any]

_FEATURE_TAG = "cvi"


@dataclass(frozen=True)
class FeatureSpaces:
    """Several sets of features for the same rows, which one call scores separately."""

    spaces: Sequence[Columns]


def build_arguments(
    features: Columns | FeatureSpaces | None, labels: Columns | None, truth: Column | None = None
) -> list[Argument]:
    """Build the arguments for `features`, `labels`, `truth`, and the columns the last two read."""
    label_arguments = [
        (expression, {role: expression.meta.is_column_selection()})
        for role, columns in (("label", labels), ("truth", truth))
        if columns is not None
        for expression in to_expressions(role, columns)
    ]
    if features is None:
        return label_arguments
    spaces = (
        enumerate(features.spaces) if isinstance(features, FeatureSpaces) else [(None, features)]
    )
    feature_arguments = [
        argument
        for space_index, space in spaces
        for argument in build_feature_arguments(space, space_index)
    ]
    source_arguments = [
        source
        for label, _ in label_arguments
        if not label.meta.is_column_selection()
        for source in build_source_arguments(label)
    ]
    return [*feature_arguments, *label_arguments, *source_arguments]


def build_feature_arguments(
    features: Columns, space_index: int | None = None
) -> Iterator[Argument]:
    """Yield each feature. A computed feature is followed by the wildcards that it reads."""
    if isinstance(features, list | tuple) and _are_distinct_names(features):
        # Polars plans one selector faster than one expression per name.
        features = pl.col(features)
    for feature in to_expressions("features", features):
        references = list(find_column_references(feature))
        wildcards = {hash(node.meta): node for node in references if is_wildcard(node)}
        reads_fields = not all(node.meta.is_column_selection() for node in references)
        selector = {
            "is_wildcard": bool(wildcards),
            "reads_fields": reads_fields,
            "space_index": space_index,
        }
        yield _tag_feature(feature), {"feature": selector}
        if not feature.meta.is_column_selection():
            yield from ((_tag_feature(node.head(0)), "origin") for node in wildcards.values())


def build_source_arguments(label: pl.Expr) -> Iterator[Argument]:
    """Yield the columns and Struct fields that `label` reads, so that wildcards can exclude them.

    The features of a nested plugin call are skipped: a label that `cluster` computes from some
    features must be scored on those same features.
    """
    is_label, stack = is_column_reference(strip_casts(label)), [label]
    while stack:
        if _is_tagged_feature(node := stack.pop()):
            continue
        # `undo_aliases` also removes the tags, so the traversal continues on the original node.
        if is_column_reference(reference := node.meta.undo_aliases()):
            source = {"is_label": is_label, "is_field": not reference.meta.is_column_selection()}
            yield reference.head(0), {"source": source}
        else:
            stack.extend(node.meta.pop())


def to_expressions(parameter_name: str, columns: Columns) -> list[pl.Expr]:
    """Convert each of `columns` to an expression. Errors refer to them as `parameter_name`."""
    if isinstance(columns, Column) or not isinstance(columns, Iterable):
        columns = [columns]
    expressions = [_to_expression(parameter_name, column) for column in columns]
    if not expressions:
        raise ValueError(f"{parameter_name} is empty; pass at least one column")
    return expressions


def _to_expression(parameter_name: str, column: object) -> pl.Expr:
    if isinstance(column, pl.Expr):
        return column.as_expr() if isinstance(column, pl.selectors.Selector) else column
    if isinstance(column, str):
        return pl.col(column)
    if isinstance(column, pl.Series):
        return pl.lit(column)
    raise TypeError(
        f"{parameter_name} takes column names, expressions or Series, not {type(column).__name__}; "
        "to score arrays, use polars_cvi.evaluate"
    )


def _are_distinct_names(columns: Sequence[Any]) -> bool:
    """Return whether `columns` are two or more distinct names, none of which is a pattern."""
    names = {name for name in columns if isinstance(name, str) and name[:1] not in "^*"}
    return len(names) == len(columns) > 1


def _tag_feature(expression: pl.Expr) -> pl.Expr:
    """Mark `expression` as a feature with a no-op rename, since a call's kwargs are not exposed."""
    return expression.name.replace(_FEATURE_TAG, _FEATURE_TAG, literal=True)


def _is_tagged_feature(expression: pl.Expr) -> bool:
    operands = expression.meta.pop()
    return len(operands) == 1 and expression.meta.eq(_tag_feature(operands[0]))
