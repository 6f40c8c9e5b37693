"""Encoding of options as the dicts that the plugin deserializes. Their keys are Serde names."""

import math
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from polars_cvi._bridge.validation import (
    is_number,
    to_python_scalar,
    validate_option,
    validate_options,
)
from polars_cvi._registry import resolve_indices
from polars_cvi._types import DefaultMetric, Indices, Noise, OnUndefined


def build_index_spec(
    name: str, *, noise: Noise, on_undefined: OnUndefined, **options: Any
) -> dict[str, Any]:
    """Validate the `options` of the index `name`, and encode them for the plugin."""
    shared_options, class_options = split_class_options(name, **options)
    return {
        "index": {name: shared_options},
        "by_class": class_options,
        "is_guess": isinstance(options.get("metric"), DefaultMetric),
        "noise": encode_noise_rule(noise),
        "on_undefined": _encode_on_undefined(on_undefined),
    }


def build_index_specs(indices: Indices | None, **shared_options: Any) -> list[dict[str, Any]]:
    """Build the spec of each of `indices`. `shared_options` are those of `resolve_indices`."""
    resolved = resolve_indices(indices, **shared_options)
    return [build_index_spec(name, **options) for name, options in resolved.items()]


def split_class_options(name: str, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Validate `options`, and return those for all classes and those that are dicts by label.

    Only DCSI has options of the second kind. Each becomes a list of (label, value) pairs.
    """
    class_options = {
        option: [
            (_encode_label(label), validate_option(name, option, value))
            for label, value in options[option].items()
            if value is not None
        ]
        for option in ("min_pts", "eps")
        if name == "dcsi" and isinstance(options[option], Mapping)
    }
    shared_options = {
        option: value for option, value in options.items() if option not in class_options
    }
    return validate_options(name, **shared_options), class_options


def encode_noise_rule(noise: Noise) -> str | dict[str, str]:
    """Encode a `noise` argument as "none", "auto" or `{"label": text}`."""
    if noise is None:
        return "none"
    text = _encode_label(noise)
    return "auto" if text == "auto" else {"label": text}


def _encode_on_undefined(on_undefined: OnUndefined) -> str | dict[str, float]:
    value = to_python_scalar(on_undefined)
    if value is None:
        return "null"
    if is_number(value) and not math.isnan(value):
        return {"value": float(value)}
    if value == "raise":
        return "raise"
    raise ValueError(f"on_undefined must be None, a number or 'raise', not {on_undefined!r}")


def _encode_label(label: object) -> str:
    """Encode `label` as text, which the plugin parses once it knows the label column's dtype."""
    value = to_python_scalar(label)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if isinstance(value, float | str | date) and not isinstance(value, datetime):
        return str(value)
    raise TypeError(f"a label must be a number, text, a Boolean or a date, not {label!r}")
