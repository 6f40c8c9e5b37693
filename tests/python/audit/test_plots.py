"""The charts, and the HTML report as a browser renders it."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from html.parser import HTMLParser

import altair as alt
import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
import vl_convert
from audit_datasets import (
    FEATURES,
    make_blob,
    make_class_grid,
    make_clean_frame,
    make_two_gaussians,
    make_uniform_noise,
    relabel_rows,
    rename_classes,
)
from polars_cvi._audit import report
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA

SPECIAL_CHARACTER_LABELS = [
    "</script><b>a",
    "<img src=x>",
    "<!--",
    "a\"b'c\\",
    "$vega {0}",
    "constructor",
    "__proto__",
    "a.b[0]",
    "猫 &amp;",
]
SPECIAL_CHARACTER_COLUMNS = {"x": '</script><b>"x\\', "y": "datum.y['a']"}


def render_svg(chart):
    """Validate `chart` against the Vega-Lite schema, and render it as SVG."""
    return vl_convert.vegalite_to_svg(chart.to_json())


@pytest.mark.parametrize(
    "frame",
    [
        make_clean_frame().drop("y"),
        make_clean_frame().with_columns(
            z=pl.col("x") * pl.col("y"), t=pl.format("kind {}", "label")
        ),
        pl.concat([make_clean_frame(), make_uniform_noise(30)]),
        make_clean_frame().with_columns(x=0.0, y=0.0, z=0.0),
        make_blob(0, (0, 0)),
        make_uniform_noise(30),
        make_clean_frame().with_columns(z=1.0).clear(),
    ],
    ids=["one feature", "mixed", "noise", "all equal", "one class", "only noise", "no rows"],
)
def test_audit_charts_render_for_edge_cases(frame):
    audit = cvi.audit(frame, "label", indices="n3")
    assert "DCSI by pair" in render_svg(cvi.plot.pairs(audit))
    assert "Row scores by class" in render_svg(cvi.plot.profiles(audit))
    for projection in ["auto", "umap", "pca"]:
        chart = cvi.plot.scatter(audit, color="label", projection=projection)
        assert "Coloured by label" in render_svg(chart)


def test_pairs_heatmap_keeps_worst_pairs():
    frame = pl.concat([make_class_grid(50), make_blob(77, (41, 40), 30)])
    cells = cvi.plot.pairs(cvi.audit(frame, "label"), max_classes=5).data
    assert cells.height == 5 * 4
    assert cells.sort("dcsi", "label_a").row(0)[:2] == ("18", "77")


def test_sampled_scatter_keeps_suspect_rows():
    audit = cvi.audit(relabel_rows(make_clean_frame(), [3, 9], 1), "label", standardize=False)
    points = cvi.plot.scatter(audit, max_rows=50).data
    assert points.height == 50
    assert set(points.filter("suspect")["row"]) == {3, 9}
    assert points["x"].to_list() == make_clean_frame()["x"].gather(points["row"]).to_list()


def test_scatter_projection_matches_pca():
    points = np.random.default_rng(0).normal(size=(300, 80)) * np.geomspace(10, 0.1, 80)
    audit = cvi.audit(points, points[:, 0] > 0, standardize=False, indices="n3")
    chart = cvi.plot.scatter(audit, projection="pca")
    pca = PCA(2, svd_solver="full")
    expected = pca.fit_transform(points)
    np.testing.assert_allclose(
        abs(chart.data.sort("row")[FEATURES].to_numpy()), abs(expected), atol=1e-3
    )
    assert f"component 1 ({pca.explained_variance_ratio_[0]:.0%} of variance)" in render_svg(chart)


def make_high_dimensional_classes(class_count=12, rows_per_class=25):
    """Return separate classes whose first two principal components explain little variance."""
    labels = np.repeat(np.arange(class_count), rows_per_class)
    return np.random.default_rng(0).normal(np.eye(class_count, 100)[labels], 0.1), labels


def test_scatter_embeds_rows_if_principal_components_explain_little_variance():
    points, labels = make_high_dimensional_classes()
    audit = cvi.audit(points, labels, metric="cosine", indices="n3")
    chart = cvi.plot.scatter(audit)
    expected = cvi.evaluate(points, None, "umap", metric="cosine")
    np.testing.assert_array_equal(chart.data.sort("row")[FEATURES].to_numpy(), expected)
    assert "A UMAP embedding of the features, which widens gaps" in render_svg(chart)


def test_scatter_keeps_principal_components_if_they_explain_most_variance():
    points, labels = make_high_dimensional_classes(3)
    points[:, :3] *= 10
    audit = cvi.audit(points, labels, standardize=False, indices="n3")
    assert "principal component 1" in render_svg(cvi.plot.scatter(audit))
    assert "UMAP 1" in render_svg(cvi.plot.scatter(audit, projection="umap"))
    with pytest.raises(ValueError, match=r"projection must be one of .* not 'tsne'"):
        cvi.plot.scatter(audit, projection="tsne")


@pytest.mark.parametrize(
    ("convert_points", "metric"),
    [
        (lambda points: csr_array(points * (points > 0.2)), "euclidean"),
        (lambda points: squareform(pdist(points)), "precomputed"),
        (pdist, "precomputed"),
        (
            lambda points: pl.DataFrame(points[:, :3]).with_columns(
                kind=pl.Series(points.argmax(axis=1)).cast(pl.String)
            ),
            "gower",
        ),
    ],
    ids=["sparse", "square", "condensed", "text"],
)
def test_sampled_umap_scatter_separates_classes_of_any_input(convert_points, metric):
    points, labels = make_high_dimensional_classes(6, rows_per_class=60)
    audit = cvi.audit(convert_points(points), labels, metric=metric, indices="n3")
    drawn_rows = cvi.plot.scatter(audit, projection="umap", max_rows=200).data
    assert drawn_rows.height == 200
    assert drawn_rows.select(cvi.n3(FEATURES, "label")).item() > 0.98


def test_legend_shows_long_class_names_within_half_of_the_report():
    names = [f"balance_not_updated_after_transfer_{i:05}" for i in range(77)]
    audit = cvi.audit(rename_classes(make_class_grid(77), names), "label", indices="n3")
    svg = render_svg(cvi.plot.scatter(audit, color="label"))
    assert len(set(names) & set(ParsedPage(svg).text[None])) == 10
    assert float(re.search(r'width="([\d.]+)"', svg)[1]) <= 540


def test_sweep_chart_marks_degenerate_labelings():
    frame = make_clean_frame().with_columns(one=pl.lit(0))
    table = frame.select(cvi.compare(FEATURES, ["one", "label"], indices=["disco", "dbcv"]))
    chart = cvi.plot.sweep(table, "dbcv")
    assert chart.data.select("x", "shape").rows() == [("one", "degenerate"), ("label", "usable")]
    assert "without a finite score" in render_svg(chart)
    with pytest.raises(ValueError, match="it has disco, dbcv"):
        cvi.plot.sweep(table, "n3")
    with pytest.raises(ValueError, match="must be the table of"):
        cvi.plot.sweep(frame)


class ParsedPage(HTMLParser):
    """The tags of an HTML page, and its text grouped by the preceding div, table or script."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.section = [], defaultdict(list), None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag in ("div", "table", "script"):
            self.section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        self.text[self.section].append(data)


def render_in_chromium(path):
    browser = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        browser,
        *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
        *["--disable-background-networking", "--disable-component-update"],
        *["--enable-logging=stderr", "--virtual-time-budget=10000", "--dump-dom"],
        *(["--no-sandbox"] if is_root else []),
        f"--user-data-dir={path.parent / 'profile'}",
        path.as_uri(),
    ]
    process = subprocess.run(
        command, capture_output=True, encoding="utf-8", check=True, timeout=120
    )
    # The Content Security Policy blocks every request, and an attempt would be logged here.
    assert [line for line in process.stderr.splitlines() if "CONSOLE" in line] == []
    return ParsedPage(process.stdout)


def test_report_escapes_labels_and_column_names(tmp_path):
    frame = rename_classes(
        relabel_rows(make_class_grid(len(SPECIAL_CHARACTER_LABELS)), [0], 1),
        SPECIAL_CHARACTER_LABELS,
    ).rename(SPECIAL_CHARACTER_COLUMNS)
    audit = cvi.audit(frame.with_columns(pl.lit("<b>id").alias("<i>")), "label", id="<i>")
    audit.to_html(tmp_path / "report.html")

    page = render_in_chromium(tmp_path / "report.html")
    for section in ["by-label", "pairs", "profiles", "table"]:
        assert set(SPECIAL_CHARACTER_LABELS) <= set(page.text[section]), section
    assert {f"{name} (z-score)" for name in SPECIAL_CHARACTER_COLUMNS.values()} <= set(
        page.text["by-score"]
    )
    assert {"<i>", "<b>id"} <= set(page.text["table"])
    assert page.tags.count("svg") == 4
    for parsed_page in (page, ParsedPage(audit._repr_html_())):
        assert not {"img", "i", "b"} & set(parsed_page.tags)


def test_report_on_large_data_has_bounded_size_and_renders(tmp_path):
    path = tmp_path / "report.html"
    cvi.audit(make_class_grid(100, rows_per_class=500), "label", indices="n3").to_html(path)
    assert path.stat().st_size < 3e6

    page = render_in_chromium(path)
    assert "The 30 of 100 classes in the worst pairs" in page.text["pairs"]
    assert "4,000 of 50,000 rows, the most suspect among them" in page.text["by-score"]
    assert len(json.loads(page.text["charts"][0])["specs"]) == page.tags.count("svg")


def test_report_shows_verdict_and_suspect_rows_with_neighbors(tmp_path):
    frame = relabel_rows(make_clean_frame(), [7], 1).select(
        e=pl.concat_arr(FEATURES),
        text=pl.format("item {}", pl.int_range(pl.len())),
        topic=pl.Series(["cat", "dog", "eel"]).gather(
            relabel_rows(make_clean_frame(), [7], 1)["label"]
        ),
    )
    audit = cvi.audit(frame, "e", "topic")
    audit.to_html(tmp_path / "report.html")
    page = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8"))

    assert audit.verdict in page.text[None]
    assert "'topic'" in audit.verdict
    assert "Next, review" in audit.verdict
    cells = page.text["table"]
    assert cells[:10] == [
        "row",
        "topic",
        "suggested",
        "p_wrong",
        "text",
        "7",
        "dog",
        "cat",
        "1.00",
        "item 7",
    ]
    points = make_clean_frame()[FEATURES].to_numpy()
    nearest = np.argsort(np.linalg.norm(points - points[7], axis=1))[1:4]
    assert cells[10:19] == [cell for row in nearest for cell in (str(row), "cat", f"item {row}")]
    assert f"{audit.baseline.filter(index='n3')['chance'].item():.3f}" in cells


def test_color_scale_spans_scores_of_embedding():
    points, labels = make_two_gaussians(300, 0.5, 3, feature_count=200)
    chart = cvi.plot.scatter(cvi.audit(points, labels, indices="n3"))
    low, high = chart.to_dict()["layer"][0]["encoding"]["color"]["scale"]["domain"]
    assert 0 < high - low < 0.1
    assert chart.data["disco"].is_between(low, high).mean() > 0.95


ROW_INDEX = pl.int_range(pl.len())


@pytest.mark.parametrize(
    "id",
    [
        ROW_INDEX.alias("value"),
        ROW_INDEX.cast(pl.String).cast(pl.Binary).add(b"\xff").alias("key"),
        ROW_INDEX.cast(pl.Duration("ms")).alias("key"),
        pl.concat_list(ROW_INDEX, ROW_INDEX).alias("key"),
    ],
    ids=["value", "Binary", "Duration", "List"],
)
def test_report_accepts_id_of_any_dtype(id, tmp_path):
    frame = relabel_rows(make_clean_frame(), [7], 1).with_columns(id)
    audit = cvi.audit(frame, "label", id=frame.columns[-1], indices="n3")
    audit.to_html(tmp_path / "report.html")
    assert (
        str(frame[:, -1].to_list()[7])
        in ParsedPage((tmp_path / "report.html").read_text("utf-8")).text["table"]
    )


def test_report_renders_without_consolidated_datasets(monkeypatch, tmp_path):
    monkeypatch.setattr(alt.data_transformers, "consolidate_datasets", False)
    cvi.audit(make_clean_frame(), "label", indices="n3").to_html(tmp_path / "report.html")
    assert "Coloured by label" in render_in_chromium(tmp_path / "report.html").text["by-label"]


def test_long_labels_are_truncated_and_remain_distinct(tmp_path):
    names = ["a" * 50_000 + middle + "z" * 50_000 for middle in "123"]
    audit = cvi.audit(
        rename_classes(relabel_rows(make_clean_frame(), [7], 1), names), "label", indices="n3"
    )
    audit.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 2e6
    assert len(str(audit)) < 10_000
    assert cvi.plot.scatter(audit, color="label").data["label"].n_unique() == 3


@pytest.mark.parametrize("name", ["scatter", "pairs", "profiles"])
@pytest.mark.parametrize(
    "argument", [make_clean_frame(), make_clean_frame().to_numpy(), None], ids=type
)
def test_audit_charts_reject_other_types(name, argument):
    with pytest.raises(
        TypeError, match=rf"{name} .* not {type(argument).__name__}; pass cvi.audit"
    ):
        getattr(cvi.plot, name)(argument)


def test_sweep_rejects_other_types():
    audit, search = (
        cvi.audit(make_clean_frame(), "label", indices="n3"),
        cvi.ClusterSearch(None, {}),
    )
    for argument in [
        audit,
        search,
        make_clean_frame().lazy(),
        make_clean_frame().to_pandas(),
        cvi.sweep(FEATURES),
    ]:
        with pytest.raises(TypeError, match=f"not {type(argument).__name__}; pass .* results_"):
            cvi.plot.sweep(argument)


def count_chart_rows(chart):
    [rows] = json.loads(chart.to_json())["datasets"].values()
    return len(rows)


def test_charts_are_not_subject_to_altairs_row_limit():
    audit = cvi.audit(make_class_grid(72, rows_per_class=72), "label", indices="n3")
    scatter = cvi.plot.scatter(audit, max_rows=6000)
    assert count_chart_rows(scatter) == 72 * 72
    assert "Coloured by disco" in render_svg(scatter)
    assert count_chart_rows(cvi.plot.pairs(audit, max_classes=72)) == 72 * 71
    table = make_clean_frame().select(cvi.compare(FEATURES, "label"))
    assert count_chart_rows(cvi.plot.sweep(pl.concat([table] * 5001))) == 5001
    with pytest.raises(alt.MaxRowsError):
        alt.Chart(audit.rows).mark_point().to_dict()


def test_profiles_are_not_subject_to_altairs_row_limit():
    audit = cvi.audit(make_class_grid(2501, rows_per_class=3), "label", indices="n3")
    assert count_chart_rows(cvi.plot.profiles(audit, max_classes=2501)) == 2 * 2501


def test_chart_library_is_cached_in_file_if_directory_is_writable(tmp_path, monkeypatch):
    bundles = iter(["first", "second"])
    monkeypatch.setattr("vl_convert.javascript_bundle", lambda _: next(bundles))
    bundle_chart_library = report._bundle_chart_library.__wrapped__
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert bundle_chart_library() == bundle_chart_library() == "first"
    (cache_file,) = (tmp_path / "polars-cvi").iterdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_file))
    assert bundle_chart_library() == "second"
