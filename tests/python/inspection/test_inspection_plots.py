"""The charts of the inspection tables, and the example that draws on all four expressions."""

import runpy
from html import unescape
from pathlib import Path

import polars as pl
import polars_cvi as cvi
import pytest
import vl_convert
from inspection_datasets import FEATURES, make_blobs

SPECIAL_TEXT = "</script>\"a.b[0]' {0}"
FRAME = make_blobs(90).with_columns(
    pl.col("label").cast(pl.String).replace("0", SPECIAL_TEXT),
    pl.col("label").cast(pl.String).replace("0", "<b>").alias("datum.kind['a']"),
)
SPACES = {SPECIAL_TEXT: FEATURES, "x only": "x"}
CHARTS = {
    "stability": (cvi.measure_stability(FEATURES), ["Jaccard"]),
    "comparison": (
        cvi.compare_features(SPACES, "label", ["disco", "dunn"]),
        [f"difference from {SPECIAL_TEXT}", "x only", "dunn", "has no interval"],
    ),
    "description": (
        cvi.describe_clusters(pl.all(), "label"),
        [SPECIAL_TEXT, "datum.kind['a']", "<b> (100%)"],
    ),
}


def render_svg(chart):
    return vl_convert.vegalite_to_svg(chart.to_json())


@pytest.mark.parametrize("name", CHARTS)
def test_chart_renders_user_text_as_text(name):
    expression, expected_texts = CHARTS[name]
    svg = render_svg(getattr(cvi.plot, name)(FRAME.select(expression)))
    assert "<b>" not in svg
    assert [text for text in expected_texts if text not in unescape(svg)] == []


@pytest.mark.parametrize("name", CHARTS)
def test_chart_renders_empty_unnested_table(name):
    table = FRAME.clear().select(CHARTS[name][0]).to_series().struct.unnest()
    assert render_svg(getattr(cvi.plot, name)(table)).startswith("<svg")


@pytest.mark.parametrize("name", CHARTS)
def test_chart_rejects_other_input(name):
    with pytest.raises(ValueError, match="this table has no column"):
        getattr(cvi.plot, name)(FRAME)
    with pytest.raises(TypeError, match="takes a Polars DataFrame, not Expr"):
        getattr(cvi.plot, name)(CHARTS[name][0])


def test_description_draws_only_the_largest_classes():
    df = pl.DataFrame({"x": range(600)}).with_columns(label=pl.col("x").sqrt().cast(pl.Int32))
    svg = render_svg(cvi.plot.description(df.select(cvi.describe_clusters("x", "label"))))
    assert "The 20 largest of 25" in svg
    assert "23 (n = 47)" in svg
    assert "0 (n = 1)" not in svg


def test_segmentation_example_finds_and_assigns_the_planted_segments(capsys):
    path = Path(__file__).resolve().parents[3] / "examples" / "segment_customers.py"
    runpy.run_path(str(path))["main"](row_count=900)
    output = capsys.readouterr().out
    assert "3 segments, of which 3 are stable" in output
    assert "Outliers among the new customers" in output
