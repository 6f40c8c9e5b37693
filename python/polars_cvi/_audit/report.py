"""The HTML report: a single file that embeds the chart library."""

import json
import os
from contextlib import suppress
from functools import cache
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from uuid import uuid4

import polars as pl

from polars_cvi._audit.html_summary import (
    MAX_CELL_LENGTH,
    render_findings,
    render_row,
    render_scores,
    render_table,
)
from polars_cvi._audit.summary import (
    build_class_table,
    build_pair_table,
    format_headline,
    format_user_value,
)
from polars_cvi._audit_data import AuditData
from polars_cvi._format import truncate_value
from polars_cvi._optional import require_extra
from polars_cvi.plot._classes import pairs, profiles
from polars_cvi.plot._scatter import build_scatter_charts

with require_extra("plot"):
    import altair as alt
    import vl_convert

_TABLE_ROW_COUNT = 10
_MAX_SUSPECT_COUNT = 100
# The suspect rows after this many are in a collapsed section.
_EXPANDED_SUSPECT_COUNT = 5


def render_report(audit: AuditData) -> str:
    """Fill the template `report.html` with the content of `audit`."""
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        name=escape(truncate_value(audit._label_name)),
        headline=format_headline(audit),
        verdict=escape(audit.verdict),
        findings=render_findings(audit),
        suspects=_render_suspects(audit),
        scores=render_scores(audit),
        classes=render_table(build_class_table(audit, _TABLE_ROW_COUNT)),
        pairs=render_table(build_pair_table(audit, _TABLE_ROW_COUNT)),
        notes=escape(" ".join(audit.notes)),
        vega=_bundle_chart_library(),
        charts=_serialize_charts(audit),
    )


def _serialize_charts(audit: AuditData) -> str:
    """Serialize the charts and their data sets as JSON that is safe inside a script element."""
    by_label, by_score = build_scatter_charts(audit, ["label", "margin"])
    charts = {"by-label": by_label, "by-score": by_score, "profiles": profiles(audit)}
    # A heatmap with only one distinct value shows nothing.
    if audit.pairs["dcsi"].drop_nulls().n_unique() > 1:
        charts["pairs"] = pairs(audit)
    # The user may have enabled a transformer that stores the data outside the specification.
    with alt.data_transformers.enable("default"):
        specs = {name: chart.to_dict(validate=False) for name, chart in charts.items()}
    # Data sets are named by their hash, so merging them stores each one once.
    datasets = {
        name: rows for spec in specs.values() for name, rows in spec.pop("datasets", {}).items()
    }
    payload = json.dumps({"specs": specs, "datasets": datasets}, separators=(",", ":"))
    # Escaping "<" prevents a label from closing the script element.
    return payload.replace("<", "\\u003c")


def _render_suspects(audit: AuditData) -> str:
    """Render the suspect rows with the highest `p_wrong`, each followed by its neighbors."""
    if not audit.counts["suspect"]:
        return ""
    suspect_indices = audit.rows["row"].head(min(audit.counts["suspect"], _MAX_SUSPECT_COUNT))
    neighbor_lists = audit._neighbor_rows.head(len(suspect_indices)).to_list()
    displayed_indices = [*suspect_indices, *(i for neighbors in neighbor_lists for i in neighbors)]
    displayed_rows = audit.rows.filter(pl.col("row").is_in(displayed_indices))
    rows_by_index = {row["row"]: row for row in displayed_rows.iter_rows(named=True)}
    display_columns = audit._display_columns

    def render_input_row(row_index: int, *, is_suspect: bool) -> str:
        row = rows_by_index[row_index]
        keys = [row_index, *(row[name] for name in audit._id_names), row["label"]]
        diagnosis = ["", ""]
        if is_suspect:
            diagnosis = [truncate_value(row["suggested"]), f"{row['p_wrong']:.2f}"]
        values = display_columns.row(row_index) if display_columns.width else ()
        cells = [
            *map(truncate_value, keys),
            *diagnosis,
            *(format_user_value(value, MAX_CELL_LENGTH) for value in values),
        ]
        return render_row(cells, css_class="suspect" if is_suspect else "near")

    groups = [
        render_input_row(row_index, is_suspect=True)
        + "".join(render_input_row(neighbor, is_suspect=False) for neighbor in neighbors)
        for row_index, neighbors in zip(suspect_indices, neighbor_lists, strict=True)
    ]
    names = ["row", *audit._id_names, audit._label_name, "suggested", "p_wrong"]
    header = render_row(map(truncate_value, [*names, *display_columns.columns]), "th")

    def render_groups(groups: list[str]) -> str:
        return f'<table class="suspects">{header}{"".join(groups)}</table>'

    body = render_groups(groups[:_EXPANDED_SUSPECT_COUNT])
    if collapsed_groups := groups[_EXPANDED_SUSPECT_COUNT:]:
        summary = f"<summary>The next {len(collapsed_groups)}</summary>"
        body += f"<details>{summary}{render_groups(collapsed_groups)}</details>"
    return (
        '<h2>Suspect rows</h2><p class="help">Most suspect first, each above its nearest '
        f"neighbours.</p>{body}"
    )


@cache
def _bundle_chart_library() -> str:
    """Bundle Vega-Embed. That takes longer than the rest of a report, so it is cached in a file."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    path = Path(cache_home, "polars-cvi") / f"vega-embed-{version('vl-convert-python')}.js"
    # `expanduser` raises `RuntimeError` if the user has no home directory.
    with suppress(OSError, RuntimeError):
        return path.expanduser().read_text(encoding="utf-8")
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    # The cache is optional. The rename keeps other processes from reading a partial file.
    with suppress(OSError, RuntimeError):
        path = path.expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{uuid4()}")
        temporary_path.write_text(bundle, encoding="utf-8")
        temporary_path.replace(path)
    return bundle
