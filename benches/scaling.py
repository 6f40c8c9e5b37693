"""Plot the run time of four indices and their peers against the row count, as an SVG file."""

import argparse
from functools import partial
from pathlib import Path
from typing import NamedTuple

import peers
from cvi_calls import ExpressionCall
from harness import BenchmarkCall, Job, measure_job
from indices import make_blobs_spec
from reporting import format_duration

ROW_COUNTS = (1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)
LINE_STYLES = ("C0o-", "C1s--", "C2^--")

type Curve = dict[int, float]
"""The run time in seconds for each row count."""


class Implementation(NamedTuple):
    """An implementation of an index, which is plotted as one curve."""

    name: str
    call: BenchmarkCall
    max_row_count: int = ROW_COUNTS[-1]
    """A limit for the peers that store a distance matrix and would otherwise run out of memory."""


PEERS_BY_INDEX = {
    "disco": [
        Implementation("ClustPy", peers.compute_clustpy_disco, max_row_count=10_000),
        Implementation("quitefastmst, tree only", peers.build_mutual_reachability_mst),
    ],
    "dcsi": [Implementation("quitefastmst, SciPy", peers.compute_scipy_dcsi)],
    "dbcv": [
        Implementation("hdbscan", peers.compute_hdbscan_dbcv, max_row_count=30_000),
        Implementation("dbcv-revisit", peers.compute_revisit_dbcv, max_row_count=100_000),
    ],
    "silhouette": [
        Implementation("scikit-learn", partial(peers.compute_sklearn_score, "silhouette")),
        Implementation("genieclust", peers.compute_genieclust_silhouette),
    ],
}


def measure_curve(index: str, implementation: Implementation, max_seconds: float) -> Curve:
    """Time increasing row counts, and stop after the first that takes more than `max_seconds`."""
    curve: Curve = {}
    for row_count in ROW_COUNTS:
        if row_count > implementation.max_row_count:
            break
        job = Job(make_blobs_spec(index, row_count), implementation.call)
        curve[row_count] = measure_job(job, min_seconds=0.3).seconds
        if curve[row_count] > max_seconds:
            break
    return curve


def plot_curves(curves_by_index: dict[str, dict[str, Curve]], output_path: Path) -> None:
    """Draw one panel per index and one curve per implementation, and save the figure."""
    # Every worker process imports this module, and none of them should load Matplotlib.
    import matplotlib
    from matplotlib.figure import Figure

    # Storing text as text keeps the file small, and a fixed salt keeps the element IDs stable.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (index, curves) in zip(panels.flat, curves_by_index.items(), strict=True):
        for (name, curve), style in zip(curves.items(), LINE_STYLES, strict=False):
            axes.loglog(list(curve), list(curve.values()), style, label=name, markersize=3)
        axes.set(title=index, xlabel="row count (2 features, 10 blobs)")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter(lambda seconds, _: format_duration(seconds))
        axes.minorticks_off()
        axes.grid(color="0.9")
        axes.legend(frameon=False, loc="lower right")
        axes.label_outer()
    figure.savefig(output_path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_path", nargs="?", type=Path, default="docs/scaling.svg", help="the file to write"
    )
    parser.add_argument(
        "--max-seconds", type=float, default=2, help="end a curve when a call exceeds this time"
    )
    arguments = parser.parse_args()

    curves_by_index: dict[str, dict[str, Curve]] = {index: {} for index in PEERS_BY_INDEX}
    for index, index_peers in PEERS_BY_INDEX.items():
        for implementation in [Implementation("polars-cvi", ExpressionCall(index)), *index_peers]:
            curve = measure_curve(index, implementation, arguments.max_seconds)
            curves_by_index[index][implementation.name] = curve
            timings = (
                f"{row_count:,} rows in {format_duration(seconds)}"
                for row_count, seconds in curve.items()
            )
            print(f"{index}, {implementation.name}: {'; '.join(timings)}")
    plot_curves(curves_by_index, arguments.output_path)


if __name__ == "__main__":
    main()
