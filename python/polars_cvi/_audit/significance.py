"""The decision whether a score is significantly better than under permuted labels."""

import math
from collections.abc import Mapping
from typing import Any

#: The shuffle count that decides a clear case, the usual one, and the one at which the p-value
#: is precise enough to be used directly.
MIN_SHUFFLE_COUNT = 4
DEFAULT_SHUFFLE_COUNT = 19
EXACT_SHUFFLE_COUNT = 999

_MAX_P_VALUE = 0.002
# On few rows, even a perfect score cannot reach `_MAX_P_VALUE`.
_MAX_P_VALUE_IF_PERFECT = 0.05


def exceeds_chance(
    baseline_row: Mapping[str, Any], *, higher_is_better: bool = True
) -> bool | None:
    """Return whether a row of the `baseline` table is significant, or None if it is inconclusive.

    With few shuffles, the p-value would accept random labels in one case out of twenty. The score
    must therefore exceed the shuffles' mean by a multiple of the amount by which their 97.5%
    quantile does: 2 from `DEFAULT_SHUFFLE_COUNT` shuffles, and 20 from fewer.
    """
    value, mean, quantile = (baseline_row[key] for key in ("value", "chance", "chance_high"))
    if value is None or mean is None:
        return None
    if baseline_row["shuffles"] >= EXACT_SHUFFLE_COUNT:
        max_p_value = _MAX_P_VALUE_IF_PERFECT if value == 1 else _MAX_P_VALUE
        return bool(baseline_row["p_value"] <= max_p_value)
    if not higher_is_better:
        # Such an index is a ratio with a lower bound of 0, which would cap its distance from the
        # mean. The reciprocal has no such bound.
        value, mean, quantile = (
            1 / score if score else math.inf for score in (value, mean, baseline_row["chance_low"])
        )
    excess, null_excess = value - mean, quantile - mean
    if excess <= 0 or value < quantile:
        return False
    if baseline_row["shuffles"] >= DEFAULT_SHUFFLE_COUNT:
        return bool(value > quantile and excess > 2 * null_excess) or None
    return (excess > 20 * null_excess > 0) or None
