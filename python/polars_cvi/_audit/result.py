"""The `Audit` class, which `audit` returns."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from polars_cvi._audit.html_summary import render_html_summary
from polars_cvi._audit.splits import DEFAULT_MAX_LEAKED_FRACTION
from polars_cvi._audit.tables import complete_baseline, has_all_pairs
from polars_cvi._audit.text_summary import render_text_summary
from polars_cvi._audit.thresholds import (
    AuditError,
    ThresholdChecker,
    check_leakage,
    validate_threshold,
)
from polars_cvi._audit_data import AuditData, Finding

_DEFAULT_MAX_EXCLUDED_FRACTION = 0.1


@dataclass(frozen=True, repr=False, eq=False)
class Audit(AuditData):
    """The result of `audit`, which prints as a summary.

    Attributes
    ----------
    verdict : str
        A summary in two or three sentences, the last of which recommends the next step.
    findings : list of Finding
        The detected problems, at most one of each kind, most important first.
    noise_rate : tuple of float or None
        The named tuple `(low, high)` of bounds on the fraction of labels that are wrong. `low`
        counts the errors that class overlap cannot explain, and `high` counts every label for
        which the features make another class more probable. None with fewer than two classes.
    suspect_share : float or None
        The fraction of the scored rows that are suspect. None with fewer than two classes.
    counts : dict
        The numbers of `rows`, `features` and `classes`, and of the `noise`, `suspect` and
        `left_out` rows.
    classes : polars.DataFrame
        One row per class, by increasing agreement: `label`, `size`, the means of `disco`,
        `agreement` and `margin`, and the number of `suspects`. `rival` is the other class that is
        most frequent among the class's neighbors, and `rival_share` is its fraction of them. Noise
        has no row.
    pairs : polars.DataFrame
        One row per pair of classes, by increasing DCSI, with the fields of `dcsi_pairs`. `share_a`
        is the fraction of the neighbors of `label_a` that are in `label_b`, and `share_b` is the
        reverse.
    rows : polars.DataFrame
        One row per input row: `row` (its index in the input), the `id` columns, `label`, the
        fields of `diagnose`, `suspect` (whether `p_wrong` is at least 0.4), and the columns named
        in `show`. With `split`, it also has that column and `leaked`: whether the row duplicates
        one in the training split or in a larger split. It is sorted by decreasing `p_wrong`. Noise
        rows follow, and then the excluded rows, whose results are null.
    notes : list of str
        The audit's choices: the metric, the scaling, and anything skipped because of its cost.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> from sklearn.datasets import make_blobs
    >>> audit = cvi.audit(*make_blobs(300, centers=[(0, 0), (20, 20)], random_state=0))
    >>> audit.scores["n3"].item(), audit.counts["suspect"]
    (1.0, 0)
    """

    _checker: ThresholdChecker
    _leaks: list[dict[str, Any]] | None
    """The result of `SplitComparison.list_leaks`, or None without a split."""
    _are_indices_explicit: bool

    @cached_property
    def baseline(self) -> pl.DataFrame:
        """The scores in the format of `polars_cvi.baseline`, with their number of `shuffles`.

        If no shuffle fitted in the time budget, the chance level is null. The default indices that
        the summary omits for their cost are computed when this or `scores` is first read.
        """
        if self._are_indices_explicit:
            return self._summary_baseline
        checker = self._checker
        return complete_baseline(checker.audit_input, checker.index_options, self._summary_baseline)

    @cached_property
    def scores(self) -> pl.DataFrame:
        """One row, with a column for each index in `baseline`. An undefined index is null."""
        scores = dict(self.baseline.select("index", "value").iter_rows())
        return pl.DataFrame([scores], schema=dict.fromkeys(scores, pl.Float64))

    def check(
        self,
        *,
        worst_pair: Mapping[str, float] | None = None,
        suspect_share: float | None = None,
        left_out_share: float | None = None,
        leaked_share: float | None = None,
        **scores: float,
    ) -> None:
        """Raise `AuditError` unless all thresholds are met.

        A threshold is a minimum if higher is better, and a maximum if lower is better, as for
        `davies_bouldin`. A score that is undefined or no better than chance violates any
        threshold. Scores that the audit skipped are computed now, regardless of their cost.

        Parameters
        ----------
        worst_pair : dict or None, default None
            Thresholds by index name, which every pair of classes must meet.
        suspect_share : float or None, default None
            The maximum fraction of suspect rows.
        left_out_share : float or None, default None
            The maximum fraction of rows that null labels and features may exclude. Every call
            checks it, and None means 0.1. If it is below 1, a class whose rows are all excluded
            is also a violation.
        leaked_share : float or None, default None
            The maximum fraction of leaked rows in any split. Every call on an audit with a `split`
            checks it, and None means 0.01.
        **scores : float
            Thresholds by index name, for the whole data set.

        Returns
        -------
        None
            The method returns only if all thresholds are met.

        Raises
        ------
        AuditError
            If any threshold is violated. The error lists every violation.

        Examples
        --------
        >>> import polars_cvi as cvi
        >>> from sklearn.datasets import make_blobs
        >>> audit = cvi.audit(*make_blobs(300, centers=[(0, 0), (20, 20)], random_state=0))
        >>> audit.check(n3=0.95, worst_pair={"n3": 0.85}, suspect_share=0.01)
        """
        if not isinstance(worst_pair, Mapping | None):
            raise TypeError('worst_pair must map indices to thresholds, as in {"dcsi": 0.3}')
        pair_thresholds = dict(worst_pair or {})
        fraction_thresholds = {
            "suspect_share": suspect_share,
            "left_out_share": left_out_share,
            "leaked_share": leaked_share,
        }
        thresholds = [
            *scores.items(),
            *pair_thresholds.items(),
            *((name, value) for name, value in fraction_thresholds.items() if value is not None),
        ]
        if leaked_share is not None and self._leaks is None:
            raise ValueError("leaked_share needs an audit with a split; pass split= to audit")
        if not thresholds and self._leaks is None:
            raise TypeError("check needs at least one threshold, as in check(n3=0.95)")
        for name, threshold in thresholds:
            validate_threshold(name, threshold)

        if left_out_share is None:
            left_out_share = _DEFAULT_MAX_EXCLUDED_FRACTION
        if leaked_share is None:
            leaked_share = DEFAULT_MAX_LEAKED_FRACTION
        checker = self._checker
        cached_pairs = {"dcsi": self.pairs} if has_all_pairs(self.pairs, self.classes) else {}
        results = [
            checker.check_excluded_fraction(left_out_share),
            check_leakage(self._leaks or [], leaked_share),
            *(checker.check_score(index, threshold) for index, threshold in scores.items()),
            *(
                checker.check_worst_pair(index, threshold, cached_pairs.get(index))
                for index, threshold in pair_thresholds.items()
            ),
        ]
        if suspect_share is not None:
            results.append(checker.check_suspect_fraction(self.suspect_share, suspect_share))
        if violations := [violation for violation in results if violation]:
            raise AuditError(violations)

    def to_json(self, *, limit: int = 20) -> str:
        """Serialize the audit as one line of JSON, for logs.

        Parameters
        ----------
        limit : int, default 20
            The maximum number of classes, of pairs and of suspect rows to include, worst first.

        Returns
        -------
        str
            A JSON object with the verdict, counts, notes, scores, chance levels, findings and the
            truncated tables. An undefined score is `null`, and an infinite one is `"inf"`.

        Examples
        --------
        >>> import json, polars_cvi as cvi
        >>> audit = cvi.audit([[0.0], [1.0], [9.0], [10.0]], [0, 0, 1, 1], indices="n3")
        >>> json.loads(audit.to_json())["scores"]
        {'n3': 1.0}
        """
        record = {
            "verdict": self.verdict,
            "counts": self.counts,
            "notes": self.notes,
            "scores": self.scores.row(0, named=True),
            "chance": dict(self.baseline.select("index", "chance").iter_rows()),
            "suspect_share": self.suspect_share,
            "noise_rate": self.noise_rate,
            "finding_counts": {finding.kind: _count_cases(finding) for finding in self.findings},
            "findings": [asdict(finding) for finding in self.findings],
            "classes": self.classes.head(limit).to_dicts(),
            "pairs": self.pairs.head(limit).to_dicts(),
            "suspects": self.rows.filter("suspect").head(limit).to_dicts(),
        }
        return json.dumps(_stringify_non_finite(record), default=str, allow_nan=False)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write a report with charts as one HTML file that needs no network access.

        The report contains the `show` columns of the suspect rows and of their neighbors. Requires
        Altair: `pip install "polars-cvi[plot]"`.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write. An existing file is overwritten.

        Returns
        -------
        None
            The report is only written to `path`.

        Examples
        --------
        >>> import polars_cvi as cvi
        >>> audit = cvi.audit([[0.0], [1.0], [9.0], [10.0]], [0, 0, 1, 1])
        >>> audit.to_html("report.html")  # doctest: +SKIP
        """
        # This import requires Altair, which is optional.
        from polars_cvi._audit.report import render_report

        Path(path).write_text(render_report(self), encoding="utf-8")

    def __repr__(self) -> str:
        return render_text_summary(self)

    def _repr_html_(self) -> str:
        return render_html_summary(self)


def _count_cases(finding: Finding) -> int:
    """Return the number of cases that `merge_cases` merged into `finding`."""
    return int(finding.evidence["count"]) if "cases" in finding.evidence else 1


def _stringify_non_finite(value: Any) -> Any:
    """Replace each non-finite float in `value` with a string, since JSON cannot represent it."""
    if isinstance(value, dict):
        return {key: _stringify_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stringify_non_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
