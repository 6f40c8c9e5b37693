"""Consistency of docs/reference.md with the registry of indices."""

import re
from pathlib import Path

import pytest
from polars_cvi._registry import INDICES

PAGE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
TABLE = {
    name: [cell.strip() for cell in cells.split("|")]
    for name, cells in re.findall(r"^\| \[`(\w+)`\]\(#\1\) \|(.*)\|$", PAGE, re.MULTILINE)
}


def test_reference_page_has_row_and_section_for_every_index():
    assert list(TABLE) == list(INDICES)
    assert re.findall(r"^### (\w+)$", PAGE, re.MULTILINE) == list(INDICES)


@pytest.mark.parametrize("name", INDICES)
def test_reference_page_row_matches_registry(name):
    info = INDICES[name]
    bounds, direction, noise, metric, normalized, _cost = TABLE[name]

    assert bounds == f"[{info.low:g}, {info.high:g}]".replace("-", "−").replace("inf", "∞")
    assert direction == ("high" if info.higher_is_better else "low")
    assert noise == ("scored" if info.scores_noise else "dropped")
    assert metric == (info.defaults.get("metric", "Euclidean only") or "by variant")
    assert bool(normalized) == ("normalize" in info.defaults)
