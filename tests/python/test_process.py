"""Process-level behavior of a call: interrupts, resource limits, threads and forks."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from expression_helpers import assert_identical, make_blob_frame, run_all_expressions

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

SCRIPT_PRELUDE = """
import polars as pl
import polars_cvi as cvi

inputs = pl.all(), "label"

def make_uniform_frame(row_count, feature_count, class_count):
    row_index = pl.int_range(row_count)
    features = ((row_index.hash(i) / 2.0**64).alias(f"f{i}") for i in range(feature_count))
    return pl.select(*features, label=row_index % class_count)

def assert_plugin_works():
    df = pl.DataFrame({"x": [0, 1, 5, 7], "label": [0, 0, 1, 1]})
    assert df.select(cvi.dunn("x", "label")).item() == 2
"""


def start_script(script, **environment):
    return subprocess.Popen(
        [sys.executable, "-u", "-c", SCRIPT_PRELUDE + textwrap.dedent(script)],
        cwd=Path(__file__).parent,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        text=True,
    )


def wait_for_output(process):
    """Return the remaining output of `process`, which must succeed within a minute."""
    try:
        output, _ = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 0
    return output


@linux_only
@pytest.mark.parametrize(
    ("shape", "query"),
    [
        ("1_000_000, 4, 2", "df.select(cvi.silhouette(*inputs))"),
        ("2_000_000, 2, 2", "df.select(cvi.dbcv(*inputs))"),
        ("500_000, 2, 2", "df.select(cvi.umap(inputs[0]))"),
        ("20_000, 2, 2", "df.select(cvi.baseline(*inputs, 'n3', shuffles=10**6))"),
        ("1_000_000, 2, 2", "df.select(cvi.dsi(*inputs), cvi.cvnn(*inputs), cvi.dbcv(*inputs))"),
        ("400_000, 32, 2", "df.lazy().select(cvi.disco(*inputs)).collect(engine='streaming')"),
        ("400_000, 32, 2", "df.select(cvi.dcsi_pairs(*inputs))"),
        ("1_000_000, 2, 500", "df.select(cvi.by_pair(*inputs, 'silhouette'))"),
        ("1_000_000, 2, 2", "df.group_by(pl.col('f0').round(2)).agg(cvi.scores(*inputs))"),
    ],
    ids=[
        "quadratic",
        "far field",
        "umap",
        "shuffles",
        "several",
        "streaming",
        "high-dimensional",
        "pairs",
        "groups",
    ],
)
def test_sigint_cancels_call_and_next_call_succeeds(shape, query):
    process = start_script(f"""
        import signal, threading, time
        from polars_cvi import _native

        def report_first_progress():
            while not any(_native.progress() or ()):
                time.sleep(0.01)
            print("working")

        df = make_uniform_frame({shape})
        threading.Thread(target=report_first_progress).start()
        try:
            {query}
        except KeyboardInterrupt:
            # The streaming engine raises the interrupt itself, and Python then raises it again.
            try:
                time.sleep(0)
            except KeyboardInterrupt:
                assert {"streaming" in query}
            print(time.time())
        assert_plugin_works()
    """)
    assert process.stdout.readline() == "working\n"
    time.sleep(0.3)
    signal_time = time.time()
    process.send_signal(signal.SIGINT)
    assert float(wait_for_output(process)) - signal_time < 2


@linux_only
def test_custom_sigint_handler_is_preserved():
    wait_for_output(
        start_script("""
            import os, signal, threading

            received_signals = []
            signal.signal(signal.SIGINT, lambda *_: received_signals.append(True))
            df = make_uniform_frame(1_000_000, 4, 2)
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                df.select(cvi.silhouette(*inputs))
            except pl.exceptions.ComputeError as error:
                assert "interrupted" in str(error)
            assert len(received_signals) == 1

            assert_plugin_works()
            signal.raise_signal(signal.SIGINT)
            assert len(received_signals) == 2
        """)
    )


@linux_only
@pytest.mark.parametrize(
    ("shape", "call_source", "message"),
    [
        ("200_000, 2, 100_000", "by_pair(*inputs)", "ID column"),
        ("200_000, 2, 100_000", "dcsi_pairs(*inputs)", "ID column"),
        ("9_000, 2, 9_000", "by_pair(*inputs)", "ID column"),
        ("1_000_000, 2, 500_000", "dcsi(*inputs)", "ID column"),
        ("1_000_000, 2, 10**6", "davies_bouldin(*inputs)", "ID column"),
        ("6_000_000, 4, 2", "silhouette(*inputs)", "sample the rows"),
        ("2_000_000, 32, 2", "dsi(*inputs)", "most of it in dsi"),
        ("400_000, 2, 2", "scores(*inputs)", "most of it in cls_coef"),
        ("1_000_000, 1, 2", "cls_coef(*inputs)", "n_neighbors or eps"),
        ("1_000_000, 1, 2", "disco(*inputs, min_pts=500_000)", "lower min_pts"),
        ("20_000, 1, 9_000", "dcsi_pairs(*inputs)", "out of memory"),
        ("20_000, 1, 9_000", "by_pair(*inputs, 'n3')", "out of memory"),
        (
            "2_000_000, 1, 2",
            "disco([pl.col('f0') > 0] * 200, 'label')",
            "out of memory",
        ),
    ],
)
def test_oversized_call_is_rejected_under_memory_and_cpu_limits(shape, call_source, message):
    process = start_script(
        f"""
        import resource

        assert_plugin_works()
        df = make_uniform_frame({shape})
        mapped_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + 2**31,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        try:
            df.select(cvi.{call_source})
        except pl.exceptions.ComputeError as error:
            print(error)
        assert_plugin_works()
        """,
        POLARS_MAX_THREADS="2",
    )
    assert message in wait_for_output(process)


def test_error_hook_is_installed_lazily_and_does_not_affect_subclasses():
    wait_for_output(
        start_script("""
            import inspect, pickle
            from polars.exceptions import ComputeError

            class ErrorWithCode(Exception):
                def __init__(self, message, *, code):
                    super().__init__(message)
                    self.code = code

            class DerivedError(ComputeError, ErrorWithCode):
                pass

            class ErrorWithName(ComputeError, ImportError):
                def __init__(self):
                    super().__init__("message", name="module")

            def inspect_subclasses():
                return (
                    DerivedError("message", code=3).code,
                    ErrorWithName().name,
                    inspect.signature(DerivedError.__init__),
                    pickle.loads(pickle.dumps(ComputeError("message"))).args,
                )

            assert "__init__" not in vars(ComputeError)
            before = inspect_subclasses()
            assert_plugin_works()
            assert "__init__" in vars(ComputeError)
            assert inspect_subclasses() == before
        """)
    )


def test_results_are_bit_identical_for_any_thread_count():
    script = """
        from expression_helpers import make_blob_frame, run_all_expressions

        print(run_all_expressions(make_blob_frame(3_000)).write_json())
    """
    outputs = {
        wait_for_output(start_script(script, POLARS_MAX_THREADS=thread_count))
        for thread_count in ("1", "2", "5")
    }
    assert len(outputs) == 1


@linux_only
def test_polars_max_threads_sets_thread_pool_size():
    script = """
        from pathlib import Path

        make_uniform_frame(10_000, 2, 2).select(cvi.silhouette(*inputs))
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        print(sum(name.startswith("polars-cvi") for name in names))
    """
    assert wait_for_output(start_script(script, POLARS_MAX_THREADS="3")) == "3\n"


def test_concurrent_calls_from_python_threads_match_serial_calls():
    frames = [make_blob_frame(200, seed) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        for concurrent_result, df in zip(
            pool.map(run_all_expressions, frames), frames, strict=True
        ):
            assert_identical(concurrent_result, run_all_expressions(df))


@linux_only
def test_fork_after_import_can_call_plugin():
    wait_for_output(
        start_script("""
            import os

            cvi.scores("x", "label")
            if os.fork() == 0:
                assert_plugin_works()
                os._exit(0)
            assert os.wait()[1] == 0
        """)
    )


@linux_only
@pytest.mark.parametrize(
    ("shape", "call_source"),
    [("30_000, 20, 2", "disco(*inputs, min_pts=300)"), ("10_000, 768, 2", "dcsi(*inputs)")],
)
@pytest.mark.parametrize("megabytes", [100, 300])
def test_memory_limit_gives_error_or_result_without_abort(shape, call_source, megabytes):
    process = start_script(
        f"""
        import resource

        assert_plugin_works()
        df = make_uniform_frame({shape})
        mapped_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes + {megabytes} * 2**20,) * 2)
        try:
            assert -1 <= df.select(cvi.{call_source}).item() <= 1
        except pl.exceptions.ComputeError as error:
            assert "out of memory" in str(error)
        """,
        POLARS_MAX_THREADS="2",
    )
    wait_for_output(process)


@pytest.mark.parametrize("context", ["select", "group_by('label').agg"])
def test_interrupt_main_cancels_call(context):
    """Jupyter interrupts its kernel this way on Windows. The call would take many minutes."""
    script = f"""
        import _thread, threading
        df = make_uniform_frame(2_000_000, 2, 2).with_columns(half=pl.col("f0") < 0.5)
        threading.Timer(1, _thread.interrupt_main).start()
        try:
            df.{context}(cvi.silhouette(["f0", "f1"], "half"))
        except KeyboardInterrupt:
            print("interrupted")
        assert_plugin_works()
    """
    assert wait_for_output(start_script(script)) == "interrupted\n"
