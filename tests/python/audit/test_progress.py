"""Progress bars. These tests mock or poll the plugin's counter, so none depends on timing."""

import io
import re
import sys
import threading
from functools import partial

import polars_cvi as cvi
import pytest
from audit_datasets import make_class_grid, make_clean_frame
from polars_cvi import _progress
from sklearn.cluster import DBSCAN
from tqdm import tqdm


class FakeTerminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def disable_delays(monkeypatch):
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(_progress, "_POLL_SECONDS", 0.001)
    # By default tqdm redraws every 0.1 s, which is longer than these calls on a fast machine.
    monkeypatch.setattr(_progress, "_import_bar_class", lambda: partial(tqdm, mininterval=0))


def replace_stderr(monkeypatch, stream):
    monkeypatch.setattr(sys, "stderr", stream)
    return stream


@pytest.mark.usefixtures("disable_delays")
def test_plugin_call_advances_progress_bar(monkeypatch):
    stream = replace_stderr(monkeypatch, io.StringIO())
    frame = make_class_grid(4, rows_per_class=5_000)
    with cvi.progress():
        for _ in range(200):
            frame.select(cvi.silhouette(["x", "y"], "label"))
            if re.search(r"[1-9]\d%", stream.getvalue()):
                return
    pytest.fail(f"the bar never moved: {stream.getvalue()!r}")


def test_call_shorter_than_delay_shows_no_bar(monkeypatch, capsys):
    polled = threading.Event()
    counter_values = iter([(0, 4), (1, 4), (2, 4)])
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 3600)
    monkeypatch.setattr(
        _progress._native, "progress", lambda: next(counter_values, None) or polled.set()
    )
    with cvi.progress():
        assert polled.wait(60)
    assert capsys.readouterr().err == ""


def test_nested_blocks_share_one_thread_that_stops_on_error():
    def count_pollers():
        return sum(thread.name == "polars-cvi progress" for thread in threading.enumerate())

    def raise_in_nested_blocks():
        with cvi.progress(), cvi.progress():
            raise KeyError(count_pollers())

    for _ in range(2):
        with pytest.raises(KeyError, match="1"):
            raise_in_nested_blocks()
        assert count_pollers() == 0


@pytest.mark.usefixtures("disable_delays")
@pytest.mark.parametrize(
    ("stream", "option", "is_shown"),
    [
        (FakeTerminal, None, True),
        (io.StringIO, None, False),
        (FakeTerminal, False, False),
        (io.StringIO, True, True),
    ],
)
def test_search_shows_fit_progress_in_terminal(stream, option, is_shown, monkeypatch):
    stream = replace_stderr(monkeypatch, stream())
    cvi.ClusterSearch(DBSCAN(), {"eps": [2.0]}, progress=option).fit(
        make_clean_frame().drop("label")
    )
    assert ("clustering" in stream.getvalue()) == is_shown


def test_audit_shows_progress_in_notebook(monkeypatch):
    poller_calls = []
    monkeypatch.setattr(_progress, "_poll_progress", lambda *_: poller_calls.append(True))
    cvi.audit(make_clean_frame(), "label")
    assert not poller_calls
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    cvi.audit(make_clean_frame(), "label")
    assert poller_calls
