"""The time limit and the progress counter, which both depend on cost estimates."""

import threading

import numpy as np
import polars as pl
import polars_cvi as cvi
import pytest
from polars.exceptions import ComputeError
from polars_cvi import _native


def make_class_frame(row_count, feature_count, class_count, separation=0.0):
    rng = np.random.default_rng(0)
    label = np.arange(row_count) % class_count
    points = (
        rng.normal(size=(row_count, feature_count))
        + separation * rng.normal(size=(class_count, feature_count))[label]
    )
    return pl.DataFrame({"x": points.astype(np.float32), "label": label})


@pytest.fixture
def set_time_limit(monkeypatch):
    """Return a function that sets the time limit, in CPU seconds."""
    return lambda limit: monkeypatch.setenv(
        "POLARS_CVI_MAX_HOURS", str(limit / 3600 / pl.thread_pool_size())
    )


def test_time_limit_accounts_for_pruning(set_time_limit):
    set_time_limit(15)
    separated = make_class_frame(400_000, 2, 400, separation=1e4)
    assert separated.select(cvi.silhouette("x", "label")).item() > 0.9
    with pytest.raises(ComputeError, match=r"most of it in silhouette.*POLARS_CVI_MAX_HOURS"):
        make_class_frame(400_000, 2, 400).select(cvi.silhouette("x", "label"))


def test_time_limit_accounts_for_feature_count(set_time_limit):
    set_time_limit(15)
    assert make_class_frame(400_000, 2, 3).select(cvi.disco("x", "label")).item() < 0.1
    with pytest.raises(ComputeError, match="most of it in disco"):
        make_class_frame(400_000, 128, 3).select(cvi.disco("x", "label"))


@pytest.mark.parametrize("hours", ["soon", "0", "-1", "nan"])
def test_invalid_max_hours_is_rejected(hours, monkeypatch):
    monkeypatch.setenv("POLARS_CVI_MAX_HOURS", hours)
    with pytest.raises(ComputeError, match="POLARS_CVI_MAX_HOURS must be a number above 0"):
        make_class_frame(1_000_000, 1, 2).select(cvi.dsi("x", "label"))


@pytest.mark.parametrize(
    ("function", "row_count", "class_count"),
    [(cvi.silhouette, 40_000, 10), (cvi.dcsi, 40_000, 800), (cvi.dbcv, 100_000, 4)],
)
def test_progress_is_monotonic_and_passes_intermediate_values(function, row_count, class_count):
    df, fractions, stop_event = make_class_frame(row_count, 2, class_count), [], threading.Event()

    def poll_progress():
        while not stop_event.wait(0.001):
            if ticks := _native.progress():
                fractions.append(ticks[0] / ticks[1])

    poller = threading.Thread(target=poll_progress)
    expression = function("x", "label")
    poller.start()
    df.select(expression)
    stop_event.set()
    poller.join()

    # Schema resolution is a separate call, which completes immediately.
    fractions = [fraction for fraction in fractions if 0 < fraction < 1]
    assert fractions == sorted(fractions)
    assert {int(4 * fraction) for fraction in fractions} >= {1, 2}
