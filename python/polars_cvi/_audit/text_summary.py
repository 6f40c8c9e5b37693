"""The summary of an audit as plain text, for a terminal."""

import textwrap

import polars as pl

from polars_cvi._audit.summary import (
    build_summary_tables,
    format_cells,
    format_headline,
    format_scores,
)
from polars_cvi._audit_data import AuditData
from polars_cvi._format import MAX_VALUE_LENGTH

_LINE_WIDTH = 100
_INDENT = "  "
_NO_BREAK_SPACE = "\xa0"


def render_text_summary(audit: AuditData) -> str:
    """Render the verdict, findings, scores, tables and notes of `audit` as indented sections."""
    findings = [f"{finding.kind}: {finding.message}" for finding in audit.findings] or ["None."]
    sections = {
        f"Audit of {format_headline(audit)}": _wrap_paragraph(audit.verdict),
        "Findings": [line for finding in findings for line in _wrap_paragraph(finding, _INDENT)],
        "Scores (and chance levels)": _wrap_scores(audit),
        **{caption: _align_table(rows) for caption, rows in build_summary_tables(audit)},
        "Notes": _wrap_paragraph(" ".join(audit.notes)),
    }
    return "\n\n".join(f"\n{_INDENT}".join([title, *lines]) for title, lines in sections.items())


def _wrap_scores(audit: AuditData) -> list[str]:
    # No-break spaces keep each index on one line with its score and its chance level.
    entries_by_direction: dict[str, list[str]] = {}
    for index, score, chance, direction in format_scores(audit):
        entry = _NO_BREAK_SPACE.join([index, score, f"({chance})"] if chance else [index, score])
        entries_by_direction.setdefault(direction, []).append(entry)
    return [
        line.replace(_NO_BREAK_SPACE, " ")
        for direction, entries in sorted(entries_by_direction.items())
        for line in _wrap_paragraph(f"{direction.title()} is better: {', '.join(entries)}", _INDENT)
    ]


def _wrap_paragraph(paragraph: str, hanging_indent: str = "") -> list[str]:
    return textwrap.wrap(paragraph, _LINE_WIDTH - len(_INDENT), subsequent_indent=hanging_indent)


def _align_table(table: pl.DataFrame) -> list[str]:
    cells = format_cells(table, MAX_VALUE_LENGTH)
    column_widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.rjust, row, column_widths)).rstrip() for row in cells]
