"""The Python examples in README.md and docs/, and the demo.

The code blocks of a page share one namespace. A block of `>>>` prompts is a doctest. For any other
block, a `text` block that directly follows it is its expected output.
"""

import doctest
import re
import runpy
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
EXAMPLE_PATTERN = re.compile(
    r"^```(?:python|pycon)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S
)
PAGES = [
    page
    for page in [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
    if EXAMPLE_PATTERN.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_run_and_print_expected_output(page, request, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, expected_output in EXAMPLE_PATTERN.findall(page.read_text(encoding="utf-8")):
        if "SparkSession" in code:
            request.getfixturevalue("spark")
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(session, clear_globs=False).failed
            namespace = session.globs
        else:
            capsys.readouterr()
            exec(compile(code, page.name, "exec"), namespace)
            actual_output = capsys.readouterr().out
            assert not expected_output or actual_output == expected_output


def test_demo_ranks_rings_above_wedges_on_density_indices(capsys):
    runpy.run_path(str(REPOSITORY_ROOT / "examples" / "demo.py"), run_name="__main__")
    rows = re.findall(r"│ (?:rings|wedges) +┆(.*)│", capsys.readouterr().out)
    rings, wedges = ([float(cell) for cell in row.split("┆")] for row in rows)
    assert [
        ring_score > wedge_score for ring_score, wedge_score in zip(rings, wedges, strict=True)
    ] == [True] * 3 + [False]
