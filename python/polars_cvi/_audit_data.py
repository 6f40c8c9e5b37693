"""The data of an audit's result. It is outside `_audit` so that `plot` can import it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl


@dataclass(frozen=True)
class Finding:
    """One problem that an audit detected in a data set.

    Attributes
    ----------
    kind : str
        The type of problem, such as "touching" or "wrong_labels".
    message : str
        A description of the problem and its evidence. `str(finding)` also returns it.
    evidence : dict
        The labels, statistics and example row indices of the message, in machine-readable form.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> finding = cvi.audit([[0.0], [1.0], [2.0]], ["a", "a", "a"]).findings[0]
    >>> finding.kind, finding.evidence
    ('too_few_classes', {'classes': 1})
    """

    kind: str
    message: str
    evidence: dict[str, Any]

    def __str__(self) -> str:
        return self.message


class NoiseRate(NamedTuple):
    """The lower and upper bounds on the fraction of labels that are wrong."""

    low: float
    high: float


@dataclass(frozen=True)
class FeatureSpace:
    """The features as they were scored, in the input's row order, and their metric."""

    features: pl.DataFrame
    metric: str
    standardized_names: list[str]


@dataclass(frozen=True, repr=False, eq=False)
class AuditData:
    """The fields of an `Audit`, whose docstring describes the public ones."""

    verdict: str
    findings: list[Finding]
    noise_rate: NoiseRate | None
    suspect_share: float | None
    counts: dict[str, int]
    classes: pl.DataFrame
    pairs: pl.DataFrame
    rows: pl.DataFrame
    notes: list[str]
    _summary_baseline: pl.DataFrame
    """The rows of `baseline` that are computed with the audit, and that summaries show."""
    _label_name: str
    _feature_space: FeatureSpace
    _is_noise: pl.Series
    """For each of `rows`, whether it is noise, or null if it was excluded from the audit."""
    _index_directions: dict[str, bool]
    """For each index, whether a higher value is better."""
    _id_names: list[str]
    """The names of the ID columns in `rows`."""
    _display_columns: pl.DataFrame
    """The columns that summaries show for each suspect row, in the input's row order."""
    _neighbor_rows: pl.Series
    """For each of `rows`, the row indices of its nearest few neighbors."""
