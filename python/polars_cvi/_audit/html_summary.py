"""The summary of an audit as HTML for a notebook. The report reuses its fragments."""

from collections.abc import Iterable
from html import escape

from polars_cvi._audit.summary import (
    CaptionedTable,
    build_summary_tables,
    format_cells,
    format_headline,
    format_scores,
)
from polars_cvi._audit_data import AuditData
from polars_cvi._registry import EXPRESSIONS

MAX_CELL_LENGTH = 240
# A longer text may wrap inside a word, so that its table fits the page. Numbers are shorter.
_MAX_UNBROKEN_LENGTH = 14


def render_html_summary(audit: AuditData) -> str:
    """Render the verdict, findings, scores, tables and notes of `audit` as one element."""
    fragments = [
        f"<h3>Audit of {format_headline(audit)}</h3>",
        f"<p>{escape(audit.verdict)}</p>",
        render_findings(audit),
        render_scores(audit),
        *map(render_table, build_summary_tables(audit)),
        f"<p>{escape(' '.join(audit.notes))}</p>",
    ]
    return f"<div>{''.join(fragments)}</div>"


def render_findings(audit: AuditData) -> str:
    """Render the findings of `audit` as a list."""
    items = "".join(
        f"<li><code>{finding.kind}</code> <span>{escape(finding.message)}</span></li>"
        for finding in audit.findings
    )
    return f'<ul class="findings">{items}</ul>' if items else '<p class="clean">No findings.</p>'


def render_scores(audit: AuditData) -> str:
    """Render a table with the score, chance level, direction and description of each index."""
    header = render_row(["index", "score", "by chance", "better", "what it asks"], "th")
    body = "".join(
        render_row([index, score, chance, direction, _describe_index(index)])
        for index, score, chance, direction in format_scores(audit)
    )
    return f'<table class="scores">{header}{body}</table>'


def render_table(table: CaptionedTable) -> str:
    """Render `table`, or return "" if it has no rows."""
    if table.rows.is_empty():
        return ""
    header, *body = format_cells(table.rows, MAX_CELL_LENGTH)
    rows = [render_row(header, "th"), *map(render_row, body)]
    return f"<table><caption>{table.caption}</caption>{''.join(rows)}</table>"


def render_row(cells: Iterable[str], tag: str = "td", css_class: str = "") -> str:
    """Render a table row, with each of `cells` escaped and enclosed in `tag`."""
    start_tag = f'<tr class="{css_class}">' if css_class else "<tr>"
    return f"{start_tag}{''.join(_render_cell(text, tag) for text in cells)}</tr>"


def _render_cell(text: str, tag: str) -> str:
    has_long_word = any(len(word) > _MAX_UNBROKEN_LENGTH for word in text.split())
    attributes = ' class="long"' if has_long_word else ""
    return f"<{tag}{attributes}>{escape(text)}</{tag}>"


def _describe_index(index: str) -> str:
    """Return the text after the colon in the first line of the docstring of `index`."""
    first_line = (EXPRESSIONS[index].build.__doc__ or "").partition("\n")[0]
    description = (first_line.partition(": ")[2] or first_line).replace("`", "")
    return description[:1].upper() + description[1:]
