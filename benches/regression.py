"""Time every polars-cvi call of `make bench` in the current build and in a baseline build.

The speed of a shared machine varies by more than the slowdowns that this benchmark must detect.
The two builds therefore run interleaved, in several pairs of processes, and the result for a call
is the median of the time ratios of all rounds.

The exit status is 1 if a call is more than 10% slower, if a call fails in the current build, if no
call could be compared, or if both sides would run the same build. A call that fails only in the
baseline build is skipped, because that build may predate the function or one of its options.
"""

import argparse
import hashlib
import re
import sys
import time
from contextlib import closing
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from statistics import median
from typing import NamedTuple

import comparisons
import corpora
import growth
from case_types import TimeRatioCase
from cvi_calls import is_cvi_call
from harness import Job, JobError, Measurement, Worker
from reporting import MarkdownTable, TableRow, format_duration, format_memory

COLUMN_WIDTHS = {
    "call": 84,
    "baseline time": 13,
    "current time": 12,
    "ratio": 11,
    "baseline memory": 15,
    "current memory": 14,
}
MAX_TIME_RATIO = 1.1
MIN_SECONDS_PER_PROCESS_PAIR = 1.5
MIN_SECONDS_PER_MEASUREMENT = 0.02


class Round(NamedTuple):
    """Two consecutive measurements of the same job, one in each build."""

    baseline: Measurement
    current: Measurement


class BaselineJobError(Exception):
    """A job failed in the baseline build and succeeded in the current build."""


class InvalidBuildError(Exception):
    """A build cannot be imported, or the baseline build is the same as the current build."""


def locate_package() -> Path:
    """Import `polars_cvi` in this process and return its directory."""
    import polars_cvi

    return Path(polars_cvi.__file__).parent.resolve()


def locate_worker_package(build_name: str, import_directory: Path | None = None) -> Path:
    """Return the directory from which a worker with `import_directory` imports `polars_cvi`."""
    with closing(Worker(import_directory=import_directory)) as worker:
        try:
            return worker.call_function(locate_package)
        except JobError as error:
            raise InvalidBuildError(f"cannot import the {build_name} build: {error}") from error


def hash_native_libraries(package_directory: Path) -> set[bytes]:
    """Return the SHA-256 digest of each extension module in `package_directory`."""
    return {
        hashlib.sha256(path.read_bytes()).digest()
        for path in package_directory.rglob("*")
        if path.name.endswith(tuple(EXTENSION_SUFFIXES))
    }


def validate_builds(baseline_directory: Path) -> None:
    """Raise `InvalidBuildError` unless the two workers import different builds."""
    current_package = locate_worker_package("current")
    baseline_package = locate_worker_package("baseline", baseline_directory)
    if baseline_package != (baseline_directory / "polars_cvi").resolve():
        raise InvalidBuildError(
            f"the baseline directory {baseline_directory} contains no polars_cvi package,"
            f" so the build in {baseline_package} would be compared with itself"
        )
    if baseline_package == current_package:
        raise InvalidBuildError(
            f"the baseline and the current build are the same package, {current_package}"
        )
    if hash_native_libraries(baseline_package) == hash_native_libraries(current_package):
        raise InvalidBuildError(
            f"the native libraries in {baseline_package} and {current_package} are identical;"
            " rebuild the current one or choose another baseline"
        )


def select_jobs(pattern: str) -> dict[str, Job]:
    """Return the polars-cvi jobs whose name matches `pattern` and whose data is available."""
    jobs = []
    for case in [*comparisons.CASES, *growth.CASES]:
        jobs.append(case.job)
        if isinstance(case, TimeRatioCase):
            jobs.append(case.baseline_job)
    jobs_by_name = {
        format_job_name(job): job for job in jobs if is_cvi_call(job.call) and job.spec.is_available
    }
    return {name: job for name, job in jobs_by_name.items() if re.search(pattern, name)}


def format_job_name(job: Job) -> str:
    noise_suffix = " with noise" if job.spec.noise_fraction else ""
    return f"{job.call}, {job.spec}{noise_suffix}"


def run_interleaved(job: Job, baseline_directory: Path, timeout: float) -> list[Round]:
    """Measure `job` alternately in both builds, in one new pair of processes.

    There are at least two rounds, because the first one includes page faults. Raise `JobError` if
    the job fails in the current build, and `BaselineJobError` if it fails only in the baseline.
    """
    with (
        closing(Worker(import_directory=baseline_directory)) as baseline_worker,
        closing(Worker()) as current_worker,
    ):

        def run_job_in(worker: Worker) -> Measurement:
            return worker.run_job(job, min_seconds=MIN_SECONDS_PER_MEASUREMENT, timeout=timeout)

        def run_round() -> Round:
            try:
                baseline = run_job_in(baseline_worker)
            except JobError as error:
                # A failure in the baseline build must not hide a failure in the current build.
                run_job_in(current_worker)
                raise BaselineJobError(str(error)) from error
            return Round(baseline, run_job_in(current_worker))

        rounds = [run_round()]
        end_time = time.perf_counter() + MIN_SECONDS_PER_PROCESS_PAIR
        while len(rounds) < 2 or time.perf_counter() < end_time:
            rounds.append(run_round())
        return rounds


def summarize_rounds(rounds_by_pair: list[list[Round]]) -> tuple[bool, TableRow]:
    """Return whether the time ratio exceeds `MAX_TIME_RATIO`, and the result cells of the row."""
    rounds = [pair_round for pair_rounds in rounds_by_pair for pair_round in pair_rounds]
    # Later rounds reuse allocated memory, so only the first round of a process shows the peak.
    first_rounds = [pair_rounds[0] for pair_rounds in rounds_by_pair]
    ratio = median(current.seconds / baseline.seconds for baseline, current in rounds)
    is_slower = ratio > MAX_TIME_RATIO
    return is_slower, (
        format_duration(median(baseline.seconds for baseline, _ in rounds)),
        format_duration(median(current.seconds for _, current in rounds)),
        f"{ratio:.2f} SLOWER" if is_slower else f"{ratio:.2f}",
        format_memory(median(baseline.peak_bytes for baseline, _ in first_rounds)),
        format_memory(median(current.peak_bytes for _, current in first_rounds)),
    )


def compare_builds(
    jobs: dict[str, Job], baseline_directory: Path, pair_count: int, timeout: float
) -> list[str]:
    """Print one table row per job, and return an error message for each failure or slowdown."""
    table = MarkdownTable(COLUMN_WIDTHS)
    failures = []
    compared_count = 0
    for name, job in jobs.items():
        try:
            rounds = [run_interleaved(job, baseline_directory, timeout) for _ in range(pair_count)]
        except BaselineJobError as error:
            first_line = str(error).splitlines()[0]
            table.print_row((name, f"skipped because the baseline build failed: {first_line}"))
        except JobError as error:
            table.print_row((name, "FAILED in the current build"))
            failures.append(f'"{name}" failed in the current build: {error}')
        else:
            is_slower, cells = summarize_rounds(rounds)
            table.print_row((name, *cells))
            compared_count += 1
            if is_slower:
                failures.append(f'"{name}" takes more than {MAX_TIME_RATIO}× the baseline time')
    print(f"\nCompared {compared_count} of {len(jobs)} calls.", flush=True)
    if compared_count == 0:
        failures.append("no call succeeded in both builds, so nothing was compared")
    return failures


def build_argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "baseline_directory", type=Path, help="the directory that contains the baseline polars_cvi"
    )
    parser.add_argument(
        "pattern", nargs="?", default="", help="time the calls whose name matches this regex"
    )
    parser.add_argument("--pairs", type=int, default=3, help="the number of process pairs per call")
    parser.add_argument(
        "--timeout",
        type=float,
        default=300,
        help="the timeout per measurement in seconds, which includes generating the data",
    )
    return parser


def main() -> None:
    parser = build_argument_parser()
    arguments = parser.parse_args()
    if arguments.pairs < 1:
        parser.error(f"--pairs must be at least 1, got {arguments.pairs}")
    corpora.report_missing_corpora()
    jobs = select_jobs(arguments.pattern)
    if not jobs:
        parser.error(f"no call matches {arguments.pattern!r}")

    try:
        validate_builds(arguments.baseline_directory)
    except InvalidBuildError as error:
        sys.exit(f"error: {error}")
    errors = compare_builds(jobs, arguments.baseline_directory, arguments.pairs, arguments.timeout)
    if errors:
        sys.exit("\n".join(f"error: {message}" for message in errors))


if __name__ == "__main__":
    main()
