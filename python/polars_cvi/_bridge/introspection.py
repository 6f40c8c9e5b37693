"""Inspection of the structure of Polars expressions.

`Expr.meta` exposes the operands of a node, but not its operation. `get_method_name` and
`is_wildcard` therefore read output whose format Polars does not guarantee. No other function
depends on those formats.
"""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl


def find_column_references(expression: pl.Expr) -> Iterator[pl.Expr]:
    """Yield the subexpressions of `expression` that select columns or Struct fields."""
    stack = [expression]
    while stack:
        if is_column_reference(node := stack.pop()):
            yield node
        else:
            stack.extend(node.meta.pop())


def is_column_reference(expression: pl.Expr) -> bool:
    """Return whether `expression` only selects columns, or Struct fields at any depth."""
    if expression.meta.is_column_selection():
        return True
    operands = expression.meta.pop()
    return (
        len(operands) == 1
        and is_column_reference(operands[0])
        and get_method_name(expression).startswith("struct.field")
    )


def strip_casts(expression: pl.Expr) -> pl.Expr:
    """Remove the aliases and the trailing casts of `expression`."""
    expression = expression.meta.undo_aliases()
    while get_method_name(expression) in ("cast", "strict_cast"):
        expression = expression.meta.pop()[0]
    return expression


def get_method_name(expression: pl.Expr) -> str:
    """Parse the name of the last method from `str(expression)`, or return "" unless it is unary."""
    operands = [] if expression.meta.is_column_selection() else expression.meta.pop()
    if len(operands) != 1:
        return ""
    return str(expression).removeprefix(f"{operands[0]}.").partition("(")[0]


def is_wildcard(reference: pl.Expr) -> bool:
    """Return whether `reference` matches by pattern or dtype, as opposed to by name or position."""
    if not reference.meta.has_multiple_outputs():
        return False
    return _contains_pattern(json.loads(reference.meta.serialize(format="json")))


def _contains_pattern(node: Any) -> bool:
    """Search the JSON form of an expression for a wildcard, regex or dtype selector."""
    if isinstance(node, dict):
        # The values under these keys are column names, and a column may be named "Wildcard".
        children = [child for key, child in node.items() if key not in ("ByName", "Column")]
        return "Matches" in node or "ByDType" in node or _contains_pattern(children)
    return any(map(_contains_pattern, node)) if isinstance(node, list) else node == "Wildcard"
