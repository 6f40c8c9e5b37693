"""The kinds of benchmark case that measure polars-cvi against a baseline or a bound."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from harness import Job, measure_job
from reporting import TableRow, format_duration, format_memory, format_ratio, format_target

COLUMN_WIDTHS = {
    "case": 76,
    "measured": 8,
    "baseline": 8,
    "result": 6,
    "target": 14,
    "peak memory": 11,
}


@dataclass(frozen=True)
class Case(ABC):
    """A named job and a way to evaluate its measurement."""

    name: str
    job: Job

    @abstractmethod
    def measure_row(self) -> TableRow:
        """Run the case and return one cell for each column in `COLUMN_WIDTHS`."""


@dataclass(frozen=True)
class TimingCase(Case):
    """A job whose time is reported without a baseline or a target."""

    def measure_row(self) -> TableRow:
        result = measure_job(self.job)
        peak_memory = format_memory(result.peak_bytes)
        return self.name, format_duration(result.seconds), "", "", "", peak_memory


@dataclass(frozen=True)
class TimeRatioCase(Case):
    """A job that should take at most `max_ratio` times as long as `baseline_job`."""

    baseline_job: Job
    max_ratio: float

    def measure_row(self) -> TableRow:
        result, baseline = measure_job(self.job), measure_job(self.baseline_job)
        ratio = result.seconds / baseline.seconds
        return (
            self.name,
            format_duration(result.seconds),
            format_duration(baseline.seconds),
            *_format_bounded_ratio(ratio, self.max_ratio),
            format_memory(result.peak_bytes),
        )


@dataclass(frozen=True)
class ThreadSpeedupCase(Case):
    """A job that should be at least `min_speedup` times as fast on two threads as on one."""

    min_speedup: float

    def measure_row(self) -> TableRow:
        serial = measure_job(replace(self.job, thread_count=1))
        parallel = measure_job(replace(self.job, thread_count=2))
        speedup = serial.seconds / parallel.seconds
        return (
            self.name,
            format_duration(parallel.seconds),
            format_duration(serial.seconds),
            format_ratio(speedup),
            format_target(f"≥ {format_ratio(self.min_speedup)}", speedup >= self.min_speedup),
            format_memory(parallel.peak_bytes),
        )


@dataclass(frozen=True)
class SerialFractionCase(Case):
    """A job of which less than 5% should be serial.

    On two threads, the wall time is the serial time plus half of the parallel time, and the CPU
    time is their sum.
    """

    def measure_row(self) -> TableRow:
        result = measure_job(replace(self.job, thread_count=2))
        fraction = (2 * result.seconds - result.cpu_seconds) / result.cpu_seconds
        return (
            self.name,
            format_duration(result.seconds),
            "",
            f"{fraction:.1%}",
            format_target("< 5%", fraction < 0.05),
            format_memory(result.peak_bytes),
        )


@dataclass(frozen=True)
class MemoryPerRowCase(Case):
    """A job whose peak memory per row should be less than `max_bytes_per_row`."""

    max_bytes_per_row: float

    def measure_row(self) -> TableRow:
        peak_bytes = measure_job(self.job).peak_bytes
        bytes_per_row = peak_bytes / self.job.spec.row_count
        is_met = bytes_per_row < self.max_bytes_per_row
        target = format_target(f"< {self.max_bytes_per_row} B", is_met)
        peak_memory = format_memory(peak_bytes)
        return self.name, peak_memory, "", f"{bytes_per_row:.0f} B", target, peak_memory


@dataclass(frozen=True)
class MemoryOverheadCase(Case):
    """A job whose peak memory should be at most `max_ratio` times its Float32 input column."""

    max_ratio: float = 1.5

    def measure_row(self) -> TableRow:
        peak_bytes = measure_job(self.job).peak_bytes
        column_bytes = 4 * self.job.spec.row_count * self.job.spec.feature_count
        return (
            self.name,
            format_memory(peak_bytes),
            format_memory(column_bytes),
            *_format_bounded_ratio(peak_bytes / column_bytes, self.max_ratio),
            format_memory(peak_bytes),
        )


@dataclass(frozen=True)
class MemoryGrowthCase(Case):
    """A job whose peak memory should grow linearly when its rows and classes are quadrupled.

    Memory that is proportional to `row_count ** 2` or `row_count * class_count` grows 16 times.
    """

    def measure_row(self) -> TableRow:
        spec = self.job.spec
        large_spec = replace(spec, row_count=4 * spec.row_count, class_count=4 * spec.class_count)
        large_bytes = measure_job(replace(self.job, spec=large_spec), min_seconds=0).peak_bytes
        small_bytes = measure_job(self.job, min_seconds=0).peak_bytes
        # The resident set size is too coarse to measure less than 1 MB.
        ratio = large_bytes / max(small_bytes, 1e6)
        return (
            self.name,
            format_memory(large_bytes),
            format_memory(small_bytes),
            # Linear growth gives a ratio of 4. The limit of 5 allows for the allocator's rounding.
            *_format_bounded_ratio(ratio, 5),
            format_memory(large_bytes),
        )


def _format_bounded_ratio(ratio: float, max_ratio: float) -> tuple[str, str]:
    """Return the result and target cells for a `ratio` that should not exceed `max_ratio`."""
    return format_ratio(ratio), format_target(f"≤ {format_ratio(max_ratio)}", ratio <= max_ratio)
