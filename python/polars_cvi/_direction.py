"""The direction in which an index improves."""

from collections.abc import Mapping
from typing import Any

from polars_cvi._registry import INDICES


def is_higher_better(index: str, options: Mapping[str, Any]) -> bool:
    """Return whether a higher value of `index` is better. That holds for every normalized index."""
    return INDICES[index].higher_is_better or bool(options.get("normalize"))
