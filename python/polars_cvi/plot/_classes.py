"""Charts of an audit's classes and pairs of classes."""

import altair as alt
import polars as pl

from polars_cvi._audit_data import AuditData
from polars_cvi._docstrings import expand_docstring
from polars_cvi.plot._common import (
    BLUE,
    GRAY,
    LabelFormatter,
    build_score_scale,
    build_title,
    to_chart_data,
    validate_audit,
)

# Sizes are in pixels.
_MAX_CHART_SIZE = 390
_MAX_CELL_SIZE = 70
# This fits a display name of the maximum length.
_MAX_LABEL_WIDTH = 280
# A longer name does not fit under a cell, so it is rotated.
_MAX_HORIZONTAL_LABEL_LENGTH = 10


@expand_docstring
def pairs(audit: AuditData, *, max_classes: int = 30) -> alt.LayerChart:
    """Draw a heatmap of DCSI for each pair of classes.

    Classes are ordered by the DCSI of their worst pair, so the lowest values are at the top left.

    Parameters
    ----------
    {audit}
    max_classes : int, default 30
        The maximum number of classes. Those in the worst pairs are shown.

    Returns
    -------
    altair.LayerChart
        The heatmap.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> from sklearn.datasets import make_blobs
    >>> audit = cvi.audit(*make_blobs(300, centers=3, random_state=0))
    >>> cvi.plot.pairs(audit)
    alt.LayerChart(...)
    """
    validate_audit(audit, "pairs")
    worst_pairs = audit.pairs.head(max_classes**2)
    labels = (
        worst_pairs.select(label=pl.concat_list("label_a", "label_b"))
        .explode("label", empty_as_null=False)["label"]
        .unique(maintain_order=True)
        .head(max_classes)
    )
    formatter = LabelFormatter(labels)
    visible_pairs = audit.pairs.filter(
        pl.all_horizontal(pl.col("label_a", "label_b").is_in(labels.implode()))
    ).select(formatter.format_column("label_a"), formatter.format_column("label_b"), "dcsi")
    transposed_pairs = visible_pairs.select(label_a="label_b", label_b="label_a", dcsi="dcsi")

    label_scale = alt.Scale(domain=formatter.display_names)
    x_axis = (
        alt.Axis(labelLimit=_MAX_CELL_SIZE, labelAngle=0)
        if len(labels) * _MAX_CELL_SIZE <= _MAX_CHART_SIZE
        and all(len(name) <= _MAX_HORIZONTAL_LABEL_LENGTH for name in formatter.display_names)
        else alt.Axis(labelLimit=_MAX_LABEL_WIDTH)
    )
    base = alt.Chart(to_chart_data(pl.concat([visible_pairs, transposed_pairs]))).encode(
        x=alt.X("label_b:N", scale=label_scale, title=None, axis=x_axis),
        y=alt.Y(
            "label_a:N", scale=label_scale, title=None, axis=alt.Axis(labelLimit=_MAX_LABEL_WIDTH)
        ),
        tooltip=["label_a:N", "label_b:N", alt.Tooltip("dcsi:Q", format=".3f")],
    )
    layers = [
        base.mark_rect(stroke="white", strokeWidth=0.5).encode(
            color=alt.Color("dcsi:Q", scale=build_score_scale(visible_pairs["dcsi"]), title="DCSI")
        )
    ]
    if len(labels) <= 12:
        value_labels = base.encode(text=alt.Text("dcsi:Q", format=".2f"))
        # A white outline keeps the numbers legible on any color.
        layers += [
            value_labels.mark_text(stroke="white", strokeWidth=3, opacity=0.7),
            value_labels.mark_text(),
        ]
    chart_size = min(_MAX_CHART_SIZE, _MAX_CELL_SIZE * max(len(labels), 1))
    subtitle = _describe_selection(len(labels), audit, "in the worst pairs")
    return alt.LayerChart(
        layer=layers,
        width=chart_size,
        height=chart_size,
        title=build_title("DCSI by pair of classes", "Higher is better", subtitle),
    )


@expand_docstring
def profiles(audit: AuditData, *, max_classes: int = 30) -> alt.FacetChart:
    """Draw box plots of the agreement and the margin of the rows in each class.

    The whiskers span the 5th to the 95th percentile, the box spans the interquartile range, and a
    tick marks the median.

    Parameters
    ----------
    {audit}
    max_classes : int, default 30
        The maximum number of classes. Those with the lowest agreement are shown.

    Returns
    -------
    altair.FacetChart
        One facet for the agreement, and one for the margin.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> from sklearn.datasets import make_blobs
    >>> audit = cvi.audit(*make_blobs(300, centers=3, random_state=0))
    >>> cvi.plot.profiles(audit)
    alt.FacetChart(...)
    """
    validate_audit(audit, "profiles")
    labels = audit.classes["label"].head(max_classes)
    quantiles = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
    formatter = LabelFormatter(labels)
    table = (
        audit.rows.filter(~audit._is_noise, pl.col("label").is_in(labels.implode()))
        .select("label", "agreement", "margin")
        .unpivot(index="label", variable_name="score")
        .group_by("label", "score", maintain_order=True)
        .agg(**{name: pl.col("value").quantile(quantile) for name, quantile in quantiles.items()})
        .with_columns(formatter.format_column("label"))
    )

    label_scale = alt.Scale(domain=formatter.display_names)
    base = alt.Chart().encode(
        y=alt.Y(
            "label:N", scale=label_scale, title=None, axis=alt.Axis(labelLimit=_MAX_LABEL_WIDTH)
        ),
        tooltip=["label:N", *(alt.Tooltip(f"{name}:Q", format=".2f") for name in quantiles)],
    )

    def encode_x(field: str) -> alt.X:
        return alt.X(f"{field}:Q", scale=alt.Scale(padding=4), title=None)

    row_height = min(_MAX_CELL_SIZE, _MAX_CHART_SIZE / max(len(labels), 1))
    layers = alt.LayerChart(
        layer=[
            base.mark_rule(color=GRAY).encode(x=encode_x("p5"), x2="p95:Q"),
            base.mark_bar(color=BLUE, opacity=0.55, size=min(18, 0.6 * row_height)).encode(
                x=encode_x("p25"), x2="p75:Q"
            ),
            base.mark_tick(color="black", thickness=2, size=min(24, 0.8 * row_height)).encode(
                x=encode_x("median")
            ),
        ],
        width=205,
        height=alt.Step(row_height),
    )
    subtitle = _describe_selection(len(labels), audit, "of lowest agreement")
    return layers.facet(
        column=alt.Column("score:N", title=None),
        data=to_chart_data(table),
        resolve={"scale": {"x": "independent"}},
        title=build_title(
            "Row scores by class: median, middle half, 5% to 95%", "Higher is better", subtitle
        ),
    )


def _describe_selection(visible_count: int, audit: AuditData, criterion: str) -> str:
    class_count = audit.classes.height
    return (
        f"The {visible_count} of {class_count:,} classes {criterion}"
        if 0 < visible_count < class_count
        else ""
    )
