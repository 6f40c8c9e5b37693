"""The line chart of a sweep of clusterings."""

import altair as alt
import polars as pl

from polars_cvi._registry import INDICES
from polars_cvi.plot._common import BLUE, GRAY, RED, build_title, to_chart_data


def sweep(
    results: pl.DataFrame, index: str | None = None, *, x: str | None = None
) -> alt.LayerChart:
    """Draw an index across the labelings of a sweep.

    The chosen labeling is circled, and degenerate labelings are drawn as crosses.

    Parameters
    ----------
    results : polars.DataFrame
        The table of `polars_cvi.sweep` or `compare`, unnested or not, or the `results_` of a
        fitted `ClusterSearch`.
    index : str or None, default None
        The column for the vertical axis: an index, "ari" or "merit". None selects the first such
        column of `results`.
    x : str or None, default None
        The column for the horizontal axis, such as "param_eps" or "clusters". None selects `eps`
        on a logarithmic scale, or else the labelings in the table's order.

    Returns
    -------
    altair.LayerChart
        The line chart.

    Examples
    --------
    >>> import polars as pl, polars_cvi as cvi
    >>> df = pl.DataFrame({"x": [*range(30), *range(100, 120)]})
    >>> cvi.plot.sweep(df.select(cvi.sweep("x")))
    alt.LayerChart(...)
    """
    if not isinstance(results, pl.DataFrame):
        raise TypeError(
            f"plot.sweep takes a Polars DataFrame, not {type(results).__name__}; pass "
            "frame.select(cvi.sweep(features)), the table of cvi.compare, or the results_ "
            "of a fitted ClusterSearch"
        )
    if results.width == 1 and isinstance(results.dtypes[0], pl.Struct):
        results = results.to_series().struct.unnest()
    score_columns = [
        labeling_column
        for labeling_column in results.columns
        if labeling_column in [*INDICES, "ari", "merit"]
    ]
    if "degenerate" not in results.columns or not score_columns:
        raise ValueError(
            "results must be the table of cvi.sweep or cvi.compare, or a search's results_"
        )
    if index is None:
        index = score_columns[0]
    if index not in score_columns:
        raise ValueError(f"results has no index {index!r}; it has {', '.join(score_columns)}")

    labeling_column = "labels" if "labels" in results.columns else "eps"
    x = x or labeling_column
    if x not in results.columns:
        raise ValueError(f"results has no column {x!r}; it has {', '.join(results.columns)}")
    is_chosen = pl.col("chosen") if "chosen" in results.columns else pl.lit(False)

    table = results.select(
        pl.col(labeling_column).alias("labels"),
        is_chosen.alias("chosen"),
        "clusters",
        pl.col("noise_share", "largest_share").round(3),
        x=results[x],
        score=pl.when(pl.col(index).is_finite()).then(index),
        shape=pl.when(~pl.col("degenerate")).then(pl.lit("usable")).otherwise(pl.lit("degenerate")),
    )
    is_log_scale = x == "eps" and (table["x"] > 0).all()
    axis = alt.Axis(title=x, labelLimit=200)
    base = alt.Chart().encode(
        x=alt.X(
            "x:Q", axis=axis, scale=alt.Scale(type="log") if is_log_scale else alt.Scale(zero=False)
        )
        if table["x"].dtype.is_numeric()
        else alt.X("x:N", axis=axis, sort=None),
        tooltip=["labels:N", "score:Q", "clusters:Q", "noise_share:Q", "largest_share:Q"],
    )
    y = alt.Y("score:Q", title=index, scale=alt.Scale(zero=False, padding=16))
    statuses = ["usable", "degenerate"]
    points = base.mark_point(filled=True, size=80, opacity=1, angle=45, aria=False).encode(
        color=alt.Color("shape:N", scale=alt.Scale(domain=statuses, range=[BLUE, RED]), title=None),
        shape=alt.Shape("shape:N", scale=alt.Scale(domain=statuses, range=["circle", "cross"])),
    )
    notes = {
        "The ring marks the choice": table["chosen"].any(),
        "Labelings without a finite score lie on the axis": table["score"].has_nulls(),
    }
    return alt.LayerChart(
        data=to_chart_data(table),
        layer=[
            base.mark_line(color=GRAY, aria=False).encode(y=y),
            points.encode(y=y),
            points.transform_filter("datum.score === null").encode(y=alt.value("height")),
            base.mark_point(size=320, strokeWidth=2, color=BLUE, aria=False)
            .transform_filter("datum.chosen")
            .encode(y=y),
        ],
        width=520,
        height=280,
        title=build_title(
            f"{index} by labeling",
            ". ".join(note for note, applies in notes.items() if applies),
        ),
    )
