"""The colors, titles, scales and data conversions that all charts use."""

from typing import Any

import altair as alt
import polars as pl

from polars_cvi._audit_data import AuditData
from polars_cvi._format import make_unique_name, truncate_value

BLUE = "#3b6ea8"
RED = "#c2362f"
GRAY = "#9aa5b1"
# The usual diverging palettes have a pale midpoint, which is invisible on a white background.
_DIVERGING_PALETTE = ["#b2182b", "#ec7a45", "#f2cd5d", "#62b0cf", "#27509b"]
_ALTAIR_MAX_ROWS = 5_000


def validate_audit(audit: object, function_name: str) -> None:
    """Raise TypeError unless `audit`, the argument of `plot.<function_name>`, is an Audit."""
    if not isinstance(audit, AuditData):
        raise TypeError(
            f"plot.{function_name} takes the Audit that cvi.audit returns, not "
            f"{type(audit).__name__}; pass cvi.audit(frame, features, label)"
        )


def to_chart_data(table: pl.DataFrame) -> Any:
    """Convert a `table` above Altair's row limit to inline values, which have no limit."""
    if table.height <= _ALTAIR_MAX_ROWS:
        return table
    return alt.to_values(alt.limit_rows(table, max_rows=None))


def build_title(text: str, *notes: str) -> alt.TitleParams:
    """Build a title with one subtitle line for each of `notes` that is not empty."""
    subtitle = [note for note in notes if note]
    return alt.TitleParams(
        text, subtitle=subtitle or alt.Undefined, anchor="start", subtitleColor="#616e7c"
    )


def build_score_scale(scores: pl.Series) -> alt.Scale:
    """Build a color scale from red at the 1st percentile of `scores` to blue at the 99th.

    In high dimensions all scores are similar, so a fixed domain would give them one color.
    """
    low, high = scores.quantile(0.01) or 0.0, scores.quantile(0.99) or 0.0
    domain = [low, high] if low < high else [low - 1, high + 1]
    return alt.Scale(domain=domain, range=_DIVERGING_PALETTE, interpolate="rgb", clamp=True)


class LabelFormatter:
    """Maps each distinct label to a display name that is short and unique."""

    def __init__(self, labels: pl.Series) -> None:
        self._labels = labels.drop_nulls().unique(maintain_order=True)
        display_names: dict[str, None] = {}
        for label in self._labels:
            display_names[make_unique_name(truncate_value(label), display_names, "'")] = None
        self.display_names = list(display_names)

    def format_column(self, column_name: str) -> pl.Expr:
        """Replace each label in a column with its display name, or with null if it has none."""
        display_names = pl.Series(self.display_names, dtype=pl.String)
        return pl.col(column_name).replace_strict(
            self._labels, display_names, default=None, return_dtype=pl.String
        )
