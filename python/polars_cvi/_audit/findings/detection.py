"""The return type of a detector, and helpers that build it."""

from typing import Any, TypeAlias

import polars as pl

from polars_cvi._format import format_count

#: The `message` and the `evidence` of a `Finding`.
Detection: TypeAlias = tuple[str, dict[str, Any]]

#: The maximum length of a list of rows, labels or columns in the evidence.
MAX_EXAMPLES = 10
#: The maximum number of cases that one message describes.
MAX_DESCRIBED_CASES = 3


def build_row_evidence(rows: pl.DataFrame) -> dict[str, Any]:
    """Return the `count` of `rows`, and the row indices of the first `MAX_EXAMPLES` of them."""
    return {"count": rows.height, "rows": rows["row"].head(MAX_EXAMPLES).to_list()}


def merge_cases(cases: list[Detection], case_count: int, noun: str) -> Detection | None:
    """Merge `case_count` cases of one kind, each about one `noun`, into a single detection.

    `cases` has the most severe of them, in order. The first `MAX_DESCRIBED_CASES` are described,
    and the evidence of the first is also stored at the top level.
    """
    cases = cases[:MAX_DESCRIBED_CASES]
    if case_count <= 1:
        return next(iter(cases), None)
    sentences = [message for message, _ in cases]
    if (omitted_count := case_count - len(cases)) > 0:
        sentences.append(f"The same holds for {format_count(omitted_count, f'more {noun}')}.")
    case_evidence = [evidence for _, evidence in cases]
    return " ".join(sentences), {**case_evidence[0], "count": case_count, "cases": case_evidence}
