"""Time `diagnose`, `audit` and the report on real data, each against its baseline.

Each call runs in its own process on all cores after a warm-up, and its fastest run is reported.
"""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import polars_cvi as cvi
from cleanlab.filter import find_label_issues
from sklearn.neighbors import KNeighborsClassifier

from dataset import NEWS_PATH, REAL_DATA_DIRECTORY
from harness import Worker
from reporting import MarkdownTable, format_duration, format_ratio, format_target

COLUMN_WIDTHS = {"call": 9, "data": 5, "time": 8, "baseline": 9, "its time": 8, "ratio": 6}
RUN_COUNT = 3

type TimedCall = Callable[[], object]


def load_frame(name: str) -> pl.DataFrame:
    """Return the features of the data set `name`, and a column `label`."""
    if name == "news":
        return pl.read_parquet(NEWS_PATH).drop("truth")
    frame = pl.read_parquet(REAL_DATA_DIRECTORY / "churn.parquet")
    return frame.rename({"Churn": "label"})


def prepare_diagnose(frame: pl.DataFrame) -> TimedCall:
    metric = "gower" if pl.String in frame.dtypes else "euclidean"
    return lambda: frame.select(cvi.diagnose(pl.all(), "label", metric=metric))


def prepare_audit(frame: pl.DataFrame) -> TimedCall:
    return lambda: cvi.audit(frame, "label")


def prepare_report(frame: pl.DataFrame) -> TimedCall:
    audit = cvi.audit(frame, "label")

    def write_report() -> None:
        with TemporaryDirectory() as output_directory:
            audit.to_html(Path(output_directory, "report.html"))

    return write_report


def prepare_cleanlab(frame: pl.DataFrame) -> TimedCall:
    points, labels = frame["embedding"].to_numpy(), frame["label"].to_numpy()
    classifier = KNeighborsClassifier(n_neighbors=10)

    def find_issues() -> object:
        probabilities = classifier.fit(points, labels).predict_proba(None)
        # cleanlab's process pool fails in a spawned process. The search still uses every core.
        return find_label_issues(labels, probabilities, n_jobs=1)

    return find_issues


PREPARERS = {
    "diagnose": prepare_diagnose,
    "audit": prepare_audit,
    "to_html": prepare_report,
    "cleanlab": prepare_cleanlab,
}
# Each case has a call, a data set, a baseline, and the maximum ratio of their times, if any.
CASES = [
    ("diagnose", "news", "cleanlab", 0.5),
    ("audit", "news", "diagnose", 2),
    ("audit", "churn", "diagnose", 2),
    ("to_html", "news", "audit", None),
]


def time_call(call_name: str, data_name: str) -> float:
    """Return the wall time in seconds of the fastest of `RUN_COUNT` runs."""
    call, durations = PREPARERS[call_name](load_frame(data_name)), []
    for _ in range(RUN_COUNT):
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_call(call_name: str, data_name: str) -> float:
    with closing(Worker()) as worker:
        return worker.call_function(time_call, call_name, data_name)


def main() -> None:
    if not REAL_DATA_DIRECTORY.exists():
        print(f"Skipping the audit's timings: {REAL_DATA_DIRECTORY} does not exist.")
        return
    table = MarkdownTable({**COLUMN_WIDTHS, "target": 18})
    for call_name, data_name, baseline_name, max_ratio in CASES:
        seconds, baseline_seconds = (
            measure_call(name, data_name) for name in (call_name, baseline_name)
        )
        ratio = seconds / baseline_seconds
        target = format_target(f"at most {max_ratio}×", ratio <= max_ratio) if max_ratio else ""
        durations = format_duration(seconds), baseline_name, format_duration(baseline_seconds)
        table.print_row((call_name, data_name, *durations, format_ratio(ratio), target))


if __name__ == "__main__":
    main()
