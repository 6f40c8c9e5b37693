"""Progress bars."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from polars_cvi import _native
from polars_cvi._optional import require_extra

if TYPE_CHECKING:
    from tqdm import tqdm

_DELAY_SECONDS = 1.0
_POLL_SECONDS = 0.1
# The bar shows no remaining time, because the cost estimates that drive it are too imprecise.
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}"

# The plugin's progress counter is process-wide, so nested `progress` blocks share one thread.
_poller_lock = threading.Lock()


@contextmanager
def progress() -> Iterator[None]:
    """Show a bar on standard error for any call inside the block that takes over a second.

    Requires tqdm: `pip install "polars-cvi[progress]"`. Blocks may be nested.

    Returns
    -------
    contextlib.AbstractContextManager
        A context manager that yields None.

    Examples
    --------
    >>> import polars_cvi as cvi
    >>> with cvi.progress():
    ...     cvi.evaluate([[0.0], [1.0], [9.0], [10.0]], [0, 0, 1, 1], "dunn")
    8.0
    """
    bar_class = _import_bar_class()
    if not _poller_lock.acquire(blocking=False):
        yield
        return
    stop_event = threading.Event()
    poller = threading.Thread(
        target=_poll_progress, name="polars-cvi progress", args=(bar_class, stop_event), daemon=True
    )
    try:
        poller.start()
        yield
    finally:
        stop_event.set()
        _poller_lock.release()
        poller.join()


def should_show_progress(option: bool | None) -> bool:
    """Resolve a `progress` argument. None means in a terminal or notebook, if tqdm is installed."""
    if option is not None:
        return option
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    return (is_terminal or "ipykernel" in sys.modules) and find_spec("tqdm") is not None


def make_progress_context(option: bool | None) -> AbstractContextManager[None]:
    """Return `progress()` if the `progress` argument `option` enables it, and otherwise a no-op."""
    return progress() if should_show_progress(option) else nullcontext()


def track_items(items: Iterator[Any], total: int, description: str) -> Iterator[Any]:
    """Yield `items`, and show a bar that counts them up to `total`."""
    bar_class = _import_bar_class()
    yield from bar_class(items, desc=description, total=total, delay=_DELAY_SECONDS, leave=False)


def _import_bar_class() -> "type[tqdm[Any]]":
    with require_extra("progress"):
        from tqdm import tqdm
    return tqdm


def _poll_progress(bar_class: "type[tqdm[Any]]", stop_event: threading.Event) -> None:
    """Show one bar for each plugin call until `stop_event` is set."""
    while not stop_event.wait(_POLL_SECONDS):
        if _native.progress() is None:
            continue
        with bar_class(
            desc="polars-cvi", bar_format=_BAR_FORMAT, delay=_DELAY_SECONDS, miniters=0, leave=False
        ) as bar:
            while (ticks := _native.progress()) is not None and not stop_event.wait(_POLL_SECONDS):
                completed_ticks, bar.total = ticks
                if completed_ticks < bar.n:
                    break  # The counter decreased, so it belongs to the next call.
                bar.update(completed_ticks - bar.n)
