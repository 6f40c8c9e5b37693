"""Charts of the tables of `measure_stability`, `compare_features` and `describe_clusters`."""

import altair as alt
import polars as pl

from polars_cvi._format import truncate_value
from polars_cvi.plot._common import BLUE, GRAY, RED, LabelFormatter, build_title, to_chart_data

_MAX_CLUSTERS = 50
_MAX_DESCRIBED_CLASSES = 20
_MAX_FEATURES_PER_CLASS = 10
# The customary threshold of a stable cluster.
_MIN_STABLE_JACCARD = 0.75


def stability(table: pl.DataFrame) -> alt.LayerChart:
    """Draw each cluster's mean Jaccard similarity as a bar, which is red below 0.75.

    Parameters
    ----------
    table : polars.DataFrame
        The table of `polars_cvi.measure_stability`, unnested or not, or of
        `ClusterSearch.measure_stability`. Only its 50 largest clusters are drawn.

    Returns
    -------
    altair.LayerChart
        The bar chart.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(30), *range(100, 120)]})
    >>> cvi.plot.stability(df.select(cvi.measure_stability("x")))
    alt.LayerChart(...)
    """
    table = _read_table(table, "stability", "measure_stability", ["cluster", "size", "jaccard"])
    table, note = _select_largest(table, _MAX_CLUSTERS)
    statuses = ["stable", "unstable"]
    table = table.with_columns(
        LabelFormatter(table["cluster"]).format_column("cluster"),
        status=pl.when(pl.col("jaccard") >= _MIN_STABLE_JACCARD)
        .then(pl.lit("stable"))
        .otherwise(pl.lit("unstable")),
    )
    bars = alt.Chart().mark_bar(aria=False)
    bars = bars.encode(
        x=alt.X("jaccard:Q", title="mean Jaccard similarity", scale=alt.Scale(domain=[0, 1])),
        y=alt.Y("cluster:N", sort=None),
        color=alt.Color(
            "status:N", scale=alt.Scale(domain=statuses, range=[BLUE, RED]), title=None
        ),
        tooltip=["cluster:N", "size:Q", alt.Tooltip("jaccard:Q", format=".3f")],
    )
    threshold = alt.Chart().mark_rule(color=GRAY, strokeDash=[4, 3], aria=False)
    return alt.LayerChart(
        data=to_chart_data(table),
        layer=[bars, threshold.encode(x=alt.datum(_MIN_STABLE_JACCARD))],
        width=420,
        title=build_title("Stability under subsampling", note),
    )


def comparison(table: pl.DataFrame) -> alt.VConcatChart:
    """Draw each index's value and confidence interval by feature space, beside the differences.

    A difference is blue if its interval excludes 0, and gray otherwise.

    Parameters
    ----------
    table : polars.DataFrame
        The table of `polars_cvi.compare_features`, unnested or not.

    Returns
    -------
    altair.VConcatChart
        One row of panels for each index. With one space, there is no panel of differences.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(20), *range(30, 50)], "label": [0] * 20 + [1] * 20})
    >>> spaces = {"raw": "x", "wrapped": pl.col("x") % 7}
    >>> cvi.plot.comparison(df.select(cvi.compare_features(spaces, "label", "n3")))
    alt.VConcatChart(...)
    """
    value_columns = ["value", "low", "high"]
    difference_columns = ["difference", "difference_low", "difference_high"]
    numbers = pl.col(*value_columns, *difference_columns)
    columns = ["features", "index", *value_columns, *difference_columns]
    table = _read_table(table, "comparison", "compare_features", columns)
    formatter = LabelFormatter(table["features"])
    space_names = formatter.display_names
    table = table.with_columns(
        formatter.format_column("features"),
        pl.when(numbers.is_finite()).then(numbers),
        is_significant=(pl.col("difference_low") > 0) | (pl.col("difference_high") < 0),
    )

    def build_panel(rows: pl.DataFrame, columns: list[str], title: str) -> alt.LayerChart:
        is_difference = columns == difference_columns
        estimate, low, high = (f"{column}:Q" for column in columns)
        base = alt.Chart().encode(
            y=alt.Y(
                "features:N", title=None, sort=None, axis=None if is_difference else alt.Axis()
            ),
            color=alt.condition("datum.is_significant", alt.value(BLUE), alt.value(GRAY))
            if is_difference
            else alt.value(BLUE),
            tooltip=[
                "features:N",
                *(alt.Tooltip(key, format=".4~g") for key in (estimate, low, high)),
            ],
        )
        scale = alt.Scale(zero=is_difference, padding=12)
        layers = [
            base.mark_point(filled=True, size=70, opacity=1, aria=False).encode(
                x=alt.X(estimate, title=title, scale=scale)
            ),
            base.mark_rule(strokeWidth=2, aria=False).encode(x=low, x2=high),
        ]
        if is_difference:
            layers.append(
                alt.Chart().mark_rule(strokeDash=[4, 3], aria=False).encode(x=alt.datum(0))
            )
        return alt.LayerChart(data=to_chart_data(rows), layer=layers, width=280)

    chart_rows = []
    for (index,), rows in table.group_by("index", maintain_order=True):
        panels = [build_panel(rows, value_columns, str(index))]
        if len(space_names) > 1:
            panels.append(
                build_panel(rows, difference_columns, f"difference from {space_names[0]}")
            )
        chart_rows.append(alt.hconcat(*panels).resolve_scale(y="shared"))
    note = "A point without a line has no interval" if table["low"].has_nulls() else ""
    return alt.VConcatChart(
        vconcat=chart_rows, title=build_title("Feature spaces, with confidence intervals", note)
    )


def description(table: pl.DataFrame) -> alt.FacetChart:
    """Draw the effect sizes of the features that distinguish each class, with their summaries.

    Parameters
    ----------
    table : polars.DataFrame
        The table of `polars_cvi.describe_clusters`, unnested or not. Only its 20 largest classes
        are drawn, with at most 10 features each.

    Returns
    -------
    altair.FacetChart
        One panel of bars for each class that has a distinguishing feature.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"age": [20, 22, 24, 60, 65, 70], "label": list("aaabbb")})
    >>> cvi.plot.description(df.select(cvi.describe_clusters("age", "label")))
    alt.FacetChart(...)
    """
    table = _read_table(table, "description", "describe_clusters", ["label", "size", "features"])
    table, note = _select_largest(table, _MAX_DESCRIBED_CLASSES)
    label = LabelFormatter(table["label"]).format_column("label")
    table = (
        table.with_columns(
            pl.format("{} (n = {})", label, "size").alias("label"),
            pl.col("features").list.head(_MAX_FEATURES_PER_CLASS),
        )
        .with_row_index("order")
        .explode("features", empty_as_null=False)
        .unnest("features")
    )
    summaries = [
        f"{truncate_value(inside)} vs. {truncate_value(outside)}"
        for inside, outside in table.select("inside", "outside").rows()
    ]
    table = table.with_columns(
        LabelFormatter(table["name"]).format_column("name"),
        summary=pl.Series(summaries, dtype=pl.String),
    ).drop("inside", "outside")
    base = alt.Chart().encode(
        x=alt.X("effect_size:Q", title="effect size", scale=alt.Scale(domain=[0, 1])),
        y=alt.Y("name:N", title=None, sort=None),
        tooltip=["name:N", alt.Tooltip("effect_size:Q", format=".3f"), "summary:N"],
    )
    layers = [
        base.mark_bar(color=BLUE, aria=False),
        base.mark_text(align="left", dx=4, aria=False).encode(text="summary:N"),
    ]
    header = alt.Header(labelAngle=0, labelAlign="left", labelFontWeight="bold")
    chart: alt.FacetChart = (
        alt.LayerChart(data=to_chart_data(table), layer=layers, width=300)
        .facet(row=alt.Row("label:N", title=None, sort=alt.SortField("order"), header=header))
        .resolve_scale(y="independent")
        .properties(title=build_title("What sets each class apart: inside vs. outside", note))
    )
    return chart


def _read_table(
    table: object, chart_name: str, source_name: str, columns: list[str]
) -> pl.DataFrame:
    """Return the `columns` of `table`, which must be a result of the expression `source_name`."""
    if not isinstance(table, pl.DataFrame):
        raise TypeError(
            f"plot.{chart_name} takes a Polars DataFrame, not {type(table).__name__}; "
            f"pass frame.select(cvi.{source_name}(...))"
        )
    if table.width == 1 and isinstance(table.dtypes[0], pl.Struct):
        table = table.to_series().struct.unnest()
    if missing_columns := [column for column in columns if column not in table.columns]:
        raise ValueError(
            f"plot.{chart_name} takes the table of cvi.{source_name}, "
            f"but this table has no column {missing_columns[0]!r}"
        )
    return table.select(columns)


def _select_largest(table: pl.DataFrame, max_count: int) -> tuple[pl.DataFrame, str]:
    """Keep the `max_count` rows of the largest `size`, and return a note if any are omitted."""
    note = f"The {max_count} largest of {table.height:,}" if table.height > max_count else ""
    return table.filter(pl.col("size").rank("ordinal", descending=True) <= max_count), note
