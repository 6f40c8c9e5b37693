"""Formatting of numbers, values and names for messages, tables and charts."""

from collections.abc import Collection, Sequence
from typing import Any

_MAX_LISTED_VALUES = 5
MAX_VALUE_LENGTH = 40


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, as in "1 row" or "2,000 classes"."""
    suffix = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{suffix}"


def format_percent(fraction: float) -> str:
    """Format `fraction` as a percentage, with one decimal below 10% and above 99%."""
    needs_decimal = 0.0005 <= fraction < 0.0995 or 0.99 < fraction < 0.9995
    return f"{fraction:.{int(needs_decimal)}%}"


def truncate_value(value: Any, max_length: int = MAX_VALUE_LENGTH) -> str:
    """Format `value` on one line, and replace its middle with an ellipsis above `max_length`.

    The end is preserved because similar values often differ only in their suffix.
    """
    text = "" if value is None else str(value)
    if len(text) > max_length:
        suffix_length = max_length // 4
        text = f"{text[: max_length - suffix_length - 1]}…{text[-suffix_length:]}"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quote_value(value: Any) -> str:
    """Truncate `value`, and enclose it in single quotes if it is a string."""
    return f"'{truncate_value(value)}'" if isinstance(value, str) else truncate_value(value)


def format_list(values: Sequence[Any]) -> str:
    """Join the first `_MAX_LISTED_VALUES` of `values`, followed by the number of omitted ones."""
    text = ", ".join(quote_value(value) for value in values[:_MAX_LISTED_VALUES])
    omitted_count = len(values) - _MAX_LISTED_VALUES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def make_unique_name(name: str, existing_names: Collection[str], suffix: str = "_") -> str:
    """Append `suffix` to `name` until it is not in `existing_names`, and return the result."""
    while name in existing_names:
        name += suffix
    return name
