"""Run the peer comparisons and the growth benchmarks, and print each result with its target.

Each call runs in its own process on all cores after a warm-up, and its fastest run is reported.
Peers receive NumPy arrays. polars-cvi receives a Polars frame, and its time includes building the
expression and converting the columns. Peak memory excludes the input data. The exit status is 1 if
polars-cvi and a peer compute different values.
"""

import argparse
import re
import sys
from pathlib import Path

import case_types
import comparisons
import corpora
import growth
from reporting import MarkdownTable


def build_argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="run the cases whose name matches this regex"
    )
    parser.add_argument("--table", choices=["comparisons", "growth"], help="run only this table")
    sides = parser.add_mutually_exclusive_group()
    sides.add_argument("--ours-only", action="store_true", help="skip the peer of each comparison")
    sides.add_argument("--peers-only", action="store_true", help="measure only the peers")
    parser.add_argument("--list", action="store_true", help="print the case names and exit")
    parser.add_argument(
        "--markdown", type=Path, metavar="FILE", help="also write the tables to this file"
    )
    return parser


def select_cases[T: comparisons.Comparison | case_types.Case](
    cases: list[T], pattern: str
) -> list[T]:
    """Return the `cases` whose name matches `pattern` and whose data is available."""
    return [case for case in cases if case.job.spec.is_available and re.search(pattern, case.name)]


def main() -> None:
    parser = build_argument_parser()
    arguments = parser.parse_args()
    corpora.report_missing_corpora()

    comparison_cases, growth_cases = [], []
    if arguments.table != "growth":
        comparison_cases = select_cases(comparisons.CASES, arguments.pattern)
    if arguments.table != "comparisons" and not arguments.peers_only:
        growth_cases = select_cases(growth.CASES, arguments.pattern)
    if not comparison_cases and not growth_cases:
        parser.error(f"no case matches {arguments.pattern!r}; use --list to print the case names")
    if arguments.list:
        print(*(case.name for case in [*comparison_cases, *growth_cases]), sep="\n")
        return

    comparison_table = MarkdownTable(comparisons.COLUMN_WIDTHS)
    for case in comparison_cases:
        comparison_table.print_row(
            case.measure_row(
                include_cvi=not arguments.peers_only, include_peer=not arguments.ours_only
            )
        )
    growth_table = MarkdownTable(case_types.COLUMN_WIDTHS)
    for case in growth_cases:
        growth_table.print_row(case.measure_row())

    if arguments.markdown:
        lines = [*comparison_table.lines, "", *growth_table.lines, ""]
        arguments.markdown.write_text("\n".join(lines), encoding="utf-8")
    if any(comparisons.MISMATCH_MARKER in line for line in comparison_table.lines):
        sys.exit("error: polars-cvi and a peer computed different values; see the values column")


if __name__ == "__main__":
    main()
