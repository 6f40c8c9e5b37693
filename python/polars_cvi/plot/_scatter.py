"""The scatter plot of an audit's rows."""

from collections.abc import Sequence
from typing import Literal, get_args

import altair as alt
import polars as pl

from polars_cvi._audit_data import AuditData
from polars_cvi._docstrings import expand_docstring
from polars_cvi._format import truncate_value
from polars_cvi.plot._common import (
    GRAY,
    LabelFormatter,
    build_score_scale,
    build_title,
    to_chart_data,
    validate_audit,
)
from polars_cvi.plot._projection import Projection, ProjectionMethod, project_rows

Color = Literal["disco", "agreement", "margin", "p_wrong", "label"]

_DEFAULT_MAX_ROWS = 4_000
_MAX_CIRCLED_ROWS = 50
_SCORE_COLUMNS = ["p_wrong", "agreement", "margin", "disco"]

# Sizes are in pixels. Half of the report's page is 540 wide, of which the y axis takes 50.
_CHART_WIDTH = 410
_MAX_LEGEND_WIDTH = 490
_LEGEND_SYMBOL_WIDTH = 25
_CHARACTER_WIDTH = 7

_CATEGORICAL_PALETTE = [
    "#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2",
    "#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#17456e",
]  # fmt: skip


@expand_docstring
def scatter(
    audit: AuditData,
    *,
    color: Color = "disco",
    projection: ProjectionMethod = "auto",
    max_rows: int = _DEFAULT_MAX_ROWS,
) -> alt.LayerChart:
    """Draw a scatter plot of the scored rows, with the most suspect rows circled.

    Parameters
    ----------
    {audit}
    color : {"disco", "agreement", "margin", "p_wrong", "label"}, default 'disco'
        The column of `Audit.rows` to color by. The scale of `p_wrong` is fixed, and that of the
        other scores spans the values that occur.
    projection : {"auto", "umap", "pca"}, default 'auto'
        The axes: a UMAP embedding of the drawn rows under the audit's metric, or their first two
        principal components. "auto" draws one or two numeric features as they are. With more, it
        uses the principal components if they explain at least half of the variance, and UMAP
        otherwise.
    max_rows : int, default 4000
        The maximum number of points. With more rows, up to a twentieth of the points are the most
        suspect rows, and the rest are a random sample.

    Returns
    -------
    altair.LayerChart
        The scatter plot.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> from sklearn.datasets import make_blobs
    >>> audit = cvi.audit(*make_blobs(300, centers=3, random_state=0))
    >>> cvi.plot.scatter(audit, color="label")
    alt.LayerChart(...)
    """
    validate_audit(audit, "scatter")
    if color not in get_args(Color):
        raise ValueError(f"color must be one of {get_args(Color)}, not {color!r}")
    if projection not in get_args(ProjectionMethod):
        raise ValueError(
            f"projection must be one of {get_args(ProjectionMethod)}, not {projection!r}"
        )
    return build_scatter_charts(audit, [color], max_rows, projection)[0]


def build_scatter_charts(
    audit: AuditData,
    colors: Sequence[Color],
    max_rows: int = _DEFAULT_MAX_ROWS,
    method: ProjectionMethod = "auto",
) -> list[alt.LayerChart]:
    """Build one chart for each of `colors`. The projection, which dominates the cost, is shared."""
    scored_rows = audit.rows.filter(pl.col("suspect").is_not_null())
    rows = _sample_rows(scored_rows, max_rows)
    projection = project_rows(audit._feature_space, rows["row"], method)
    notes = [projection.description]
    if rows.height < scored_rows.height:
        notes.append(f"{rows.height:,} of {scored_rows.height:,} rows, the most suspect among them")
    return [_build_scatter_chart(audit, rows, projection, color, notes) for color in colors]


def _build_scatter_chart(
    audit: AuditData, rows: pl.DataFrame, projection: Projection, color: Color, notes: list[str]
) -> alt.LayerChart:
    formatter = LabelFormatter(
        pl.concat([rows["label"], rows["suggested"], audit.classes["label"]])
    )
    table = rows.select(
        "row",
        formatter.format_column("label"),
        formatter.format_column("suggested"),
        pl.col(_SCORE_COLUMNS).round(3),
        "suspect",
        is_circled=pl.col("suspect")
        & (pl.col("suspect").cum_sum(reverse=True) <= _MAX_CIRCLED_ROWS),
        x=projection.x,
        y=projection.y,
    )
    tooltip = ["row:Q", "label:N", "suggested:N", *(f"{score}:Q" for score in _SCORE_COLUMNS)]
    if audit._id_names:
        ids = [
            ", ".join(map(truncate_value, id_values))
            for id_values in zip(*(rows[name].to_list() for name in audit._id_names), strict=True)
        ]
        table = table.with_columns(id=pl.Series(ids, dtype=pl.String))
        tooltip.insert(1, "id:N")
    axis_scale = alt.Scale(zero=False, nice=False, padding=8)
    base = alt.Chart().encode(
        x=alt.X(
            "x:Q",
            scale=axis_scale,
            axis=alt.Axis(title=truncate_value(projection.x.name, 60), grid=False, titleLimit=400),
        ),
        y=alt.Y(
            "y:Q",
            scale=axis_scale,
            axis=alt.Axis(title=truncate_value(projection.y.name, 60), grid=False, titleLimit=300),
        ),
        tooltip=tooltip,
    )
    # With `aria=True`, Vega-Lite would insert the unescaped axis titles into an expression.
    points = base.mark_circle(size=16 if rows.height > 1_000 else 30, opacity=0.8, aria=False)
    if color == "label":
        layers, note = _build_label_layers(audit, points, formatter)
        heading, notes = f"Coloured by {truncate_value(audit._label_name)}", [*notes, note]
    else:
        # The scale of p_wrong is fixed because most values are near 0, and reversed because a high
        # value is bad.
        scale = build_score_scale(pl.Series([0.0, 1.0]) if color == "p_wrong" else table[color])
        scale.reverse = color == "p_wrong"
        layers = [points.encode(color=alt.Color(f"{color}:Q", scale=scale))]
        heading = f"Coloured by {color}"
    if rows["suspect"].any():
        circles = base.mark_point(size=70, color="black", strokeWidth=1, opacity=0.8, aria=False)
        layers.append(circles.transform_filter("datum.is_circled"))
        heading += ", with the most suspect rows ringed"

    return alt.LayerChart(
        data=to_chart_data(table),
        layer=layers,
        width=_CHART_WIDTH,
        height=320,
        title=build_title(heading, *notes),
    )


def _sample_rows(scored_rows: pl.DataFrame, max_rows: int) -> pl.DataFrame:
    """Sample at most `max_rows` rows. The most suspect come last, so they are drawn on top."""
    if scored_rows.height > max_rows:
        is_top_suspect = pl.col("suspect") & (pl.col("suspect").cum_sum() <= max_rows // 20)
        top_suspects = scored_rows.filter(is_top_suspect)
        scored_rows = pl.concat(
            [
                top_suspects,
                scored_rows.filter(~is_top_suspect).sample(max_rows - top_suspects.height, seed=0),
            ]
        )
    return scored_rows.reverse()


def _build_label_layers(
    audit: AuditData, points: alt.Chart, formatter: LabelFormatter
) -> tuple[list[alt.Chart], str]:
    """Return the layers that color `points` by label, and a note for the subtitle.

    If there are more classes than colors, only those with the lowest agreement are colored.
    """
    class_names = (
        audit.classes.head(len(_CATEGORICAL_PALETTE))
        .sort("label")
        .select(formatter.format_column("label"))["label"]
    )
    noise_names = (
        audit.rows.filter(audit._is_noise)
        .head(1)
        .select(formatter.format_column("label"))["label"]
        .drop_nulls()
    )
    scale = alt.Scale(
        domain=[*class_names, *noise_names],
        range=[*_CATEGORICAL_PALETTE[: len(class_names)], *[GRAY] * len(noise_names)],
    )
    color = alt.Color("label:N", scale=scale, legend=_build_label_legend(scale.domain))
    colored_points = points.encode(color=color)
    if audit.classes.height <= len(_CATEGORICAL_PALETTE):
        return [colored_points], ""
    other_points = points.encode(color=alt.value("#d5dbe1"))
    note = f"Only the {len(_CATEGORICAL_PALETTE)} classes of lowest agreement have a colour"
    return [other_points, colored_points], note


def _build_label_legend(names: Sequence[str]) -> alt.Legend:
    """Build a legend below the chart, in two columns, or more if all of `names` are short."""
    entry_width = _LEGEND_SYMBOL_WIDTH + _CHARACTER_WIDTH * max(map(len, names), default=0)
    column_count = max(_MAX_LEGEND_WIDTH // entry_width, 2)
    label_width = _MAX_LEGEND_WIDTH // column_count - _LEGEND_SYMBOL_WIDTH
    return alt.Legend(title=None, orient="bottom", columns=column_count, labelLimit=label_width)
