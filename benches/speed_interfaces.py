"""Time the same call through the expression, `evaluate` and `group_by`, at three row counts.

`group_by` has ten groups, so a function whose time is linear takes as long there as in `select`.
"""

import argparse
import re
from contextlib import closing
from dataclasses import replace
from itertools import product

import generators
from cvi_calls import EvaluateCall, ExpressionCall, run_group_by
from dataset import DatasetSpec
from harness import Job, Worker
from reporting import MarkdownTable, format_duration

FUNCTION_NAMES = (
    *("cluster", "sweep", "umap", "diagnose", "measure_stability"),
    *("compare_features", "describe_clusters", "dbcv", "silhouette"),
)
ROW_COUNTS = (200, 5_000, 200_000)
COLUMN_WIDTHS = {"function": 17, "rows": 7, "select": 8, "evaluate": 8, "group_by": 8}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="run the cases whose function and rows match this"
    )
    pattern, table = parser.parse_args().pattern, MarkdownTable(COLUMN_WIDTHS)
    with closing(Worker()) as worker:
        for name, row_count in product(FUNCTION_NAMES, ROW_COUNTS):
            if not re.search(pattern, f"{name} {row_count}"):
                continue
            spec = DatasetSpec(row_count, 4, generators.generate_heavy_tails, class_count=5)
            jobs = (
                Job(spec, ExpressionCall(name)),
                Job(spec, EvaluateCall(name)),
                Job(replace(spec, group_count=10), ExpressionCall(name, run_query=run_group_by)),
            )
            times = (worker.run_job(job, min_seconds=0.1).seconds for job in jobs)
            table.print_row((name, f"{row_count:,}", *map(format_duration, times)))


if __name__ == "__main__":
    main()
