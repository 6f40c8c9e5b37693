"""The content that the text summary, the HTML summary and the report have in common."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from polars_cvi._audit_data import AuditData
from polars_cvi._format import format_count, truncate_value
from polars_cvi._input.columns import concat_columns

_SUMMARY_ROW_COUNT = 5
# Floats in these columns are shown with three decimals.
_SCORE_COLUMNS = {"p_wrong", "disco", "agreement", "rival_share", "dcsi", "share_a", "share_b"}


class CaptionedTable(NamedTuple):
    caption: str
    rows: pl.DataFrame


def format_headline(audit: AuditData) -> str:
    """Format the counts of `audit`, as in "730 rows, 2 features, 4 classes, 1 suspect row"."""
    counts = audit.counts
    is_distance_matrix = audit._feature_space.metric == "precomputed"
    parts = [
        format_count(counts["rows"], "row"),
        *([] if is_distance_matrix else [format_count(counts["features"], "feature")]),
        format_count(counts["classes"], "class"),
        *([format_count(counts["noise"], "noise row")] if counts["noise"] else []),
        *([f"{format_count(counts['left_out'], 'row')} left out"] if counts["left_out"] else []),
        format_count(counts["suspect"], "suspect row"),
    ]
    return ", ".join(parts)


def format_scores(audit: AuditData) -> Iterator[tuple[str, str, str, str]]:
    """Yield each index's name, its score, its chance level or "", and its better direction."""
    rows = audit._summary_baseline.select("index", "value", "chance")
    for index, value, chance in rows.iter_rows():
        chance_text = "" if chance is None else _format_score(chance)
        direction = "higher" if audit._index_directions[index] else "lower"
        yield index, _format_score(value), chance_text, direction


def build_summary_tables(audit: AuditData) -> list[CaptionedTable]:
    """Build the first rows of the suspect, class and pair tables, and omit any that is empty."""
    builders = (_build_suspect_table, build_class_table, build_pair_table)
    tables = (build_table(audit, _SUMMARY_ROW_COUNT) for build_table in builders)
    return [table for table in tables if not table.rows.is_empty()]


def build_class_table(audit: AuditData, max_rows: int) -> CaptionedTable:
    """Build the table of the `max_rows` classes with the lowest agreement."""
    columns = ["label", "size", "agreement", "suspects", "rival", "rival_share", "disco"]
    return _truncate_table("Classes, weakest first", audit.classes.select(columns), max_rows)


def build_pair_table(audit: AuditData, max_rows: int) -> CaptionedTable:
    """Build the table of the `max_rows` pairs of classes with the lowest DCSI."""
    columns = ["label_a", "label_b", "dcsi", "share_a", "share_b", "row_a", "row_b"]
    return _truncate_table("Class pairs, worst first", audit.pairs.select(columns), max_rows)


def format_cells(table: pl.DataFrame, max_length: int) -> list[list[str]]:
    """Format the header and the rows of `table`, with at most `max_length` characters per value."""

    def format_cell(column_name: str, value: Any) -> str:
        if column_name in _SCORE_COLUMNS and isinstance(value, float):
            return f"{value:.3f}"
        return "" if value is None else format_user_value(value, max_length)

    rows = ([format_cell(*item) for item in row.items()] for row in table.iter_rows(named=True))
    return [[truncate_value(name) for name in table.columns], *rows]


def format_user_value(value: Any, max_length: int) -> str:
    """Format a value from the user's data on one line, truncated to `max_length` characters."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return "null" if value is None else truncate_value(value, max_length)


def _build_suspect_table(audit: AuditData, max_rows: int) -> CaptionedTable:
    columns = ["row", *audit._id_names, "label", "suggested", "p_wrong"]
    suspects = audit.rows.filter("suspect").select(pl.selectors.by_name(columns))
    caption, rows = _truncate_table("Suspect rows", suspects, max_rows)
    display_columns = [column[rows["row"]] for column in audit._display_columns]
    return CaptionedTable(caption, concat_columns([*rows, *display_columns]))


def _truncate_table(caption: str, table: pl.DataFrame, max_rows: int) -> CaptionedTable:
    suffix = f" ({max_rows:,} of {table.height:,})" if table.height > max_rows else ""
    return CaptionedTable(caption + suffix, table.head(max_rows))


def _format_score(value: float | None) -> str:
    return "undefined" if value is None else f"{value:,.{3 if abs(value) < 1000 else 0}f}"
