"""Validation of option values, which runs when an expression is built and before any data is read.

The plugin defines which values are valid. This module converts each value to a Python scalar,
passes it to the plugin's check, and raises TypeError or ValueError with the option's name.
"""

import pickle
import sys
from collections.abc import Iterator
from typing import Any

from polars_cvi import _native
from polars_cvi._registry import INDICES
from polars_cvi._types import ENUM_OPTIONS, UNSCALABLE_METRICS

# The plugin caps these options at the row count, so any integer above that is equivalent.
_ROW_COUNT_OPTIONS = ("min_pts", "k", "representatives", "min_cluster_size", "top")
# The metrics under which a column in small units outweighs the others.
_UNIT_METRICS = ("euclidean", "sqeuclidean", "manhattan")
_AUTO_STANDARDIZE = object()
# Serde describes values with Rust's terms.
_SERDE_TERM_REPLACEMENTS = {
    "unknown variant": "unknown choice",
    "unit value": "None",
    "usize": "a non-negative integer",
    "f64": "a number",
}


def validate_options(task_name: str, **options: Any) -> dict[str, Any]:
    """Validate each of `options` for the index or task `task_name`, and return them as scalars."""
    return {option: validate_option(task_name, option, value) for option, value in options.items()}


def validate_cluster_options(**options: Any) -> dict[str, Any]:
    """Validate options of `cluster` individually and in combination, and return them as scalars."""
    options = validate_options("choice.cluster", **options)
    _check_in_plugin("choice.cluster", options)
    return options


def validate_option(task_name: str, option: str, value: Any) -> Any:
    """Validate one `option` of the index or task `task_name`, and return `value` as a scalar."""
    message_prefix = f"{task_name.rpartition('.')[2]} cannot take {option}={value!r}"
    value = to_python_scalar(value)
    is_default_none = (
        value is None and task_name in INDICES and INDICES[task_name].defaults[option] is None
    )
    if option in ENUM_OPTIONS and not is_default_none:
        # Serde lists the valid values only in response to a string.
        value = str(value)
    elif not isinstance(value, bool | int | float | str | None):
        raise TypeError(f"{message_prefix}: expected a single value")
    elif option in _ROW_COUNT_OPTIONS and isinstance(value, int):
        value = min(value, sys.maxsize)

    try:
        _check_in_plugin(task_name, {option: value})
    except ValueError as error:
        error_class, reason = _translate_serde_message(str(error))
        raise error_class(f"{message_prefix}: {reason}") from None
    return value


def validate_fraction(option: str, value: float) -> float:
    """Return the `value` of `option` as a float, or raise unless it is a number in [0, 1]."""
    if not is_number(value := to_python_scalar(value)):
        raise TypeError(f"{option} must be a number in [0, 1], not {value!r}")
    if not 0 <= value <= 1:
        raise ValueError(f"{option} must be in [0, 1], not {value!r}")
    return float(value)


def resolve_auto_standardize(standardize: Any, cluster_options: dict[str, Any]) -> Any:
    """Resolve `standardize="auto"` for `cluster_options`, and return other values unchanged."""
    if not isinstance(standardize, str):
        return standardize
    if standardize != "auto":
        raise ValueError(f"standardize must be True, False or 'auto', not {standardize!r}")
    # `eps` is in the features' units, and the other metrics have their own normalization.
    is_scalable = cluster_options["eps"] is None and cluster_options["metric"] in _UNIT_METRICS
    return _AUTO_STANDARDIZE if is_scalable else False


def validate_standardize(standardize: Any, task: Any) -> str:
    """Encode `standardize` for the plugin, or raise unless every metric in `task` supports it."""
    if standardize is _AUTO_STANDARDIZE:
        return "auto"
    if not isinstance(value := to_python_scalar(standardize), bool):
        raise TypeError(f"standardize must be True or False, not {standardize!r}")
    for metric in _find_metrics(task) if value else ():
        if metric in UNSCALABLE_METRICS:
            raise ValueError(f"standardize=True cannot be combined with metric={metric!r}")
    return "always" if value else "never"


def nest_under_task(task_name: str, options: Any) -> Any:
    """Wrap `options` in one dict per part of `task_name`, as Serde represents nested enums.

    For example, "audit.diagnose" gives `{"audit": {"diagnose": options}}`.
    """
    for variant_name in reversed(task_name.split(".")):
        options = {variant_name: options}
    return options


def is_number(value: object) -> bool:
    """Return whether `value` is an int or a float, and not a bool."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar to the Python value that it holds. Other values are unchanged."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _check_in_plugin(task_name: str, options: dict[str, Any]) -> None:
    check_options = _native.check_index if task_name in INDICES else _native.check_task
    check_options(pickle.dumps(nest_under_task(task_name, options)))


def _translate_serde_message(message: str) -> tuple[type[Exception], str]:
    """Return the exception class for the plugin's `message`, and the message in Python's terms.

    Serde reports errors only as text. This is the only function that depends on their wording.
    """
    for serde_term, replacement in _SERDE_TERM_REPLACEMENTS.items():
        message = message.replace(serde_term, replacement)
    return TypeError if message.startswith("invalid type") else ValueError, message


def _find_metrics(options: Any) -> Iterator[str]:
    """Yield the value of each "metric" key at any depth of `options`."""
    if isinstance(options, dict):
        yield options.get("metric", "")
        options = list(options.values())
    for item in options if isinstance(options, list | tuple) else ():
        yield from _find_metrics(item)
