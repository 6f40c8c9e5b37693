"""Measurement of a call's run time and peak memory in a separate process."""

import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from dataset import Dataset, DatasetSpec

WARM_UP_ROW_COUNT = 500

type BenchmarkCall = Callable[[Dataset], Any]
type ValueExtractor = Callable[[Dataset, Any], Any]


@dataclass(frozen=True)
class Job:
    """A call to measure and the data set to run it on. All fields must be picklable."""

    spec: DatasetSpec
    call: BenchmarkCall
    extract_value: ValueExtractor | None = None
    """An untimed function that converts the call's result to the values to compare."""
    thread_count: int | None = None
    """The size of the Polars thread pool, or None to use every core."""


@dataclass(frozen=True)
class Measurement:
    """The result of a job."""

    seconds: float
    """The wall time of the fastest run."""
    cpu_seconds: float
    """The CPU time of all threads in that run."""
    peak_bytes: float
    """The first run's increase in peak resident memory, or NaN if the system does not report it."""
    value: Any
    """The result of `Job.extract_value`, or None if the job has no such function."""


class JobError(Exception):
    """A job raised an exception, crashed its worker process or exceeded its timeout."""


class Worker:
    """A process that runs jobs. It is restarted after a crash or a timeout."""

    def __init__(
        self, thread_count: int | None = None, import_directory: Path | None = None
    ) -> None:
        """Start the process, with `import_directory` first on its module search path if given."""
        self._thread_count = thread_count
        self._import_directory = import_directory
        self._start_process()

    def run_job(self, job: Job, *, min_seconds: float, timeout: float | None = None) -> Measurement:
        """Repeat the call of `job` until the runs add up to `min_seconds`, and measure them."""
        return self.call_function(_measure_in_process, job, min_seconds, timeout=timeout)

    def call_function[T](
        self, function: Callable[..., T], *arguments: Any, timeout: float | None = None
    ) -> T:
        """Return the result of `function(*arguments)` in the worker process.

        Raise `JobError` if the function raises, crashes or takes more than `timeout` seconds.
        """
        self._connection.send((function, arguments))
        try:
            if not self._connection.poll(timeout):
                raise TimeoutError(f"timed out after {timeout:g} s")
            response = self._connection.recv()
        except (TimeoutError, EOFError, ConnectionError) as error:
            self.close()
            self._start_process()
            raise JobError(str(error) or "the worker process exited unexpectedly") from error
        if isinstance(response, JobError):
            raise response
        return response

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _start_process(self) -> None:
        # The OpenBLAS variables can restrict NumPy to slower kernels than the processor supports.
        # They are removed here too, because a script can be run without `make`.
        for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "POLARS_MAX_THREADS"):
            os.environ.pop(variable, None)
        if os.environ.get("POLARS_CVI_SIMD") == "avx2":
            # The peers' BLAS is then limited to AVX2 too.
            os.environ["OPENBLAS_CORETYPE"] = "Haswell"
        if self._thread_count:
            os.environ["POLARS_MAX_THREADS"] = str(self._thread_count)
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(
            target=_serve_requests, args=(child_connection, self._import_directory)
        )
        self._process.start()
        child_connection.close()


_measurement_cache: dict[str, Measurement] = {}


def measure_job(job: Job, min_seconds: float = 2.0) -> Measurement:
    """Measure `job`, or return its cached measurement.

    Each job gets a new process, so that it cannot reuse memory that another job allocated.
    """
    cache_key = repr(job)
    if cache_key not in _measurement_cache:
        with closing(Worker(job.thread_count)) as worker:
            _measurement_cache[cache_key] = worker.run_job(job, min_seconds=min_seconds)
    return _measurement_cache[cache_key]


def _serve_requests(connection: Connection, import_directory: Path | None) -> None:
    """Run the main loop of a worker process, which answers `Worker.call_function`."""
    if import_directory:
        sys.path.insert(0, str(import_directory))
    while True:
        function, arguments = connection.recv()
        try:
            connection.send(function(*arguments))
        except Exception as error:
            connection.send(JobError(f"{type(error).__name__}: {error}"))


def _measure_in_process(job: Job, min_seconds: float) -> Measurement:
    job.call(_build_cached_dataset(_make_warm_up_spec(job.spec)))
    dataset = _build_cached_dataset(job.spec)
    _reset_peak_memory()
    initial_bytes = _read_peak_memory()
    first_times, result = _time_call(job.call, dataset)
    peak_bytes = _read_peak_memory() - initial_bytes

    times = [first_times]
    # The first run includes page faults, so a second run follows unless the call is very slow.
    min_run_count = 2 if first_times[0] < 8 * min_seconds else 1
    while sum(seconds for seconds, _ in times) < min_seconds or len(times) < min_run_count:
        times.append(_time_call(job.call, dataset)[0])
    value = job.extract_value(dataset, result) if job.extract_value else None
    return Measurement(*min(times), peak_bytes, value)


def _make_warm_up_spec(spec: DatasetSpec) -> DatasetSpec:
    """Return a small version of `spec`, which triggers imports and JIT compilation at low cost."""
    return replace(
        spec,
        row_count=min(spec.row_count, WARM_UP_ROW_COUNT),
        class_count=min(spec.class_count, 10),
        group_count=min(spec.group_count, 2),
    )


_build_cached_dataset = lru_cache(maxsize=8)(DatasetSpec.build_dataset)


def _time_call(call: BenchmarkCall, dataset: Dataset) -> tuple[tuple[float, float], Any]:
    """Return the wall time and the CPU time of `call`, and its result."""
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    result = call(dataset)
    return (time.perf_counter() - start_time, time.process_time() - start_cpu_time), result


def _reset_peak_memory() -> None:
    """Reset the peak resident set size of this process to its current value, on Linux."""
    if (clear_refs_path := Path("/proc/self/clear_refs")).exists():
        clear_refs_path.write_text("5")


def _read_peak_memory() -> float:
    """Return the peak resident set size of this process in bytes on Linux, and NaN elsewhere."""
    status_path = Path("/proc/self/status")
    match = status_path.exists() and re.search(r"VmHWM:\s*(\d+) kB", status_path.read_text())
    return int(match[1]) * 1024 if match else float("nan")
