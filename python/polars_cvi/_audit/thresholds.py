"""The checks behind `Audit.check`."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import polars as pl

from polars_cvi._audit.audit_input import AuditInput
from polars_cvi._audit.significance import (
    DEFAULT_SHUFFLE_COUNT,
    EXACT_SHUFFLE_COUNT,
    MIN_SHUFFLE_COUNT,
    exceeds_chance,
)
from polars_cvi._direction import is_higher_better
from polars_cvi._expressions.label_quality import baseline
from polars_cvi._expressions.multi_index import by_pair
from polars_cvi._format import format_count, format_list, format_percent, quote_value

# Up to these row counts, an inconclusive result is decided with `EXACT_SHUFFLE_COUNT` shuffles.
# Above them, the shuffles vary so little that a real effect is never inconclusive. The limit for
# n3 is higher because its shuffles are by far the cheapest.
_MAX_EXACT_TEST_ROWS = 500
_MAX_EXACT_TEST_ROWS_FOR_N3 = 20_000


class AuditError(Exception):
    """The error that `Audit.check` raises if any threshold is violated.

    Parameters
    ----------
    misses : list of str
        One sentence for each violated threshold.

    Attributes
    ----------
    misses : list of str
        The same sentences.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> audit = cvi.audit([[0.0], [1.0], [2.0]], ["a", "a", "a"])
    >>> try:
    ...     audit.check(n3=0.9)
    ... except cvi.AuditError as error:
    ...     print(error.misses)
    ['n3 is undefined, and must be at least 0.9']
    """

    def __init__(self, misses: list[str]) -> None:
        super().__init__(misses)
        self.misses = misses

    def __str__(self) -> str:
        heading = f"the audit missed {format_count(len(self.misses), 'threshold')}:"
        return "\n- ".join([heading, *self.misses])


@dataclass(frozen=True)
class ThresholdChecker:
    """Compares results with thresholds, and computes any result that the audit skipped.

    Each `check_*` method returns a sentence that describes the violation, or None.
    """

    audit_input: AuditInput
    index_options: dict[str, dict[str, Any]]
    """The resolved options of the audit's indices, by name."""
    cached_baseline: pl.DataFrame
    """The rows of `baseline` that the audit computed, with their number of `shuffles`."""

    def check_score(self, index: str, threshold: float) -> str | None:
        """Check that `index` on all rows exceeds chance and meets `threshold`."""
        baseline_row = self._compute_baseline_row(index)
        violation = _check_bound(
            index, baseline_row["value"], threshold, is_minimum=self._is_higher_better(index)
        )
        return self._check_significance(index, baseline_row) or violation

    def check_worst_pair(
        self, index: str, threshold: float, pairs: pl.DataFrame | None
    ) -> str | None:
        """Check that `index` meets `threshold` for every pair of classes.

        `pairs` holds the index for every pair, or is None if it has to be computed. A pair for
        which the index is undefined counts as the worst.
        """
        description, is_minimum = f"the worst pair's {index}", self._is_higher_better(index)
        if pairs is None:
            pairs = self.audit_input.run_expression(by_pair, indices=self._resolve_index(index))
        if pairs.is_empty():
            return _check_bound(description, None, threshold, is_minimum=is_minimum)
        worst_first = pairs.select("label_a", "label_b", index).sort(
            index, descending=not is_minimum, maintain_order=True
        )
        label_a, label_b, value = worst_first.row(0)
        violation = _check_bound(
            f"{description}, for {quote_value(label_a)} and {quote_value(label_b)},",
            value,
            threshold,
            is_minimum=is_minimum,
        )
        meets_threshold = pl.col(index) >= threshold if is_minimum else pl.col(index) <= threshold
        if (violation_count := pairs.height - pairs.filter(meets_threshold).height) > 1:
            return f"{violation} ({violation_count:,} pairs miss it)"
        return violation or self._check_significance(
            index, self._compute_baseline_row(index), f"{description} means nothing: "
        )

    def check_suspect_fraction(self, fraction: float | None, threshold: float) -> str | None:
        """Check the `fraction` of suspect rows, and that n3 exceeds chance.

        Under random labels no row is suspect, so a low `fraction` alone proves nothing.
        """
        return self._check_significance(
            "n3", self._compute_baseline_row("n3"), "suspect_share means nothing: "
        ) or _check_bound("suspect_share", fraction, threshold, is_minimum=False)

    def check_excluded_fraction(self, threshold: float) -> str | None:
        """Check the fraction of excluded rows, and that no class was excluded entirely."""
        audit_input = self.audit_input
        counts_by_cause = {
            "null labels": audit_input.labels.null_count(),
            "null features": int(audit_input.has_missing_features.sum()),
            "all zeros": int(audit_input.is_all_zero.sum()),
        }
        fraction = sum(counts_by_cause.values()) / max(len(audit_input.labels), 1)
        description = "the rows"
        if fraction <= threshold < 1 and (excluded_classes := audit_input.find_excluded_classes()):
            fraction, description = 1.0, f"the rows labelled {format_list(excluded_classes)}"
            del counts_by_cause["null labels"]
        if fraction <= threshold:
            return None
        causes = " or ".join(cause for cause, row_count in counts_by_cause.items() if row_count)
        return (
            f"{format_percent(fraction)} of {description} were left out for {causes}, "
            f"and left_out_share must be at most {threshold}"
        )

    def find_insignificant_n3(self) -> dict[str, Any] | None:
        """Return the `baseline` row of n3 if n3 does not exceed chance, and otherwise None."""
        row = self.cached_baseline.row(by_predicate=pl.col("index") == "n3", named=True)
        if exceeds_chance(row) is None:
            # n3 is a mean over n rows, so its standard deviation is below 1 / sqrt(n). An excess
            # of ten times that bound needs no further shuffles.
            clear_excess = 10 / math.sqrt(len(self.audit_input.labels))
            if row["chance"] is None or row["value"] - row["chance"] > clear_excess:
                return None
            row = self._compute_baseline_row("n3")
        return row if self._is_insignificant("n3", row) else None

    def _check_significance(self, index: str, row: dict[str, Any], prefix: str = "") -> str | None:
        if not self._is_insignificant(index, row):
            return None
        return (
            f"{prefix}{index} is {row['value']:.6g}, which is no better than chance: shuffled "
            f"labels get {row['chance_low']:.6g} to {row['chance_high']:.6g}"
        )

    def _is_insignificant(self, index: str, row: dict[str, Any]) -> bool:
        if row["value"] is None or row["chance"] is None:
            return False
        return not exceeds_chance(row, higher_is_better=self._is_higher_better(index))

    def _compute_baseline_row(self, index: str) -> dict[str, Any]:
        """Return the `baseline` row of `index`, from the fewest shuffles that are conclusive."""
        row = next(self.cached_baseline.filter(index=index).iter_rows(named=True), {"shuffles": 0})
        shuffle_counts = [MIN_SHUFFLE_COUNT, DEFAULT_SHUFFLE_COUNT]
        max_row_count = _MAX_EXACT_TEST_ROWS_FOR_N3 if index == "n3" else _MAX_EXACT_TEST_ROWS
        if len(self.audit_input.labels) <= max_row_count:
            shuffle_counts.append(EXACT_SHUFFLE_COUNT)
        for shuffle_count in shuffle_counts:
            if row["shuffles"] < shuffle_count:
                table = self.audit_input.run_expression(
                    baseline, indices=self._resolve_index(index), shuffles=shuffle_count
                )
                row = table.row(0, named=True) | {"shuffles": shuffle_count}
            is_significant = exceeds_chance(row, higher_is_better=self._is_higher_better(index))
            if is_significant is not None or row["value"] is None:
                break
        return row

    def _is_higher_better(self, index: str) -> bool:
        return is_higher_better(index, self._resolve_index(index)[index])

    def _resolve_index(self, index: str) -> dict[str, dict[str, Any]]:
        return self.audit_input.resolve_index(index, self.index_options)


def check_leakage(leaks: list[dict[str, Any]], threshold: float) -> str | None:
    """Check the fraction of leaked rows in the worst split, which is the first of `leaks`."""
    if not leaks or leaks[0]["share"] <= threshold:
        return None
    return (
        f"{format_percent(leaks[0]['share'])} of the rows of {quote_value(leaks[0]['split'])} "
        f"duplicate a row of another split, and leaked_share must be at most {threshold}"
    )


def validate_threshold(name: str, threshold: Any) -> None:
    """Raise unless the `threshold` for `name` is a real number other than NaN."""
    if isinstance(threshold, bool) or not isinstance(threshold, Real):
        raise TypeError(f"the threshold for {name} must be a number, not {threshold!r}")
    if math.isnan(threshold):
        raise ValueError(f"the threshold for {name} is NaN")


def _check_bound(
    description: str, value: float | None, threshold: float, *, is_minimum: bool
) -> str | None:
    if value is not None and (value >= threshold if is_minimum else value <= threshold):
        return None
    value_text = "undefined" if value is None else f"{value:.6g}"
    bound = "at least" if is_minimum else "at most"
    return f"{description} is {value_text}, and must be {bound} {threshold}"
