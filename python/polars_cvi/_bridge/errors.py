"""A hook on the construction of `ComputeError`, the only exception that a plugin can raise.

The hook has two purposes:

- Polars appends the failed expression to the plugin's message, with one clause per column. The hook
  removes that text.
- Python runs a signal handler only when it next enters a Python function, which does not happen
  while an exception propagates. The `ComputeError` of an interrupted call would therefore bypass
  the caller's `except KeyboardInterrupt`. The hook is a Python function, so the handler runs inside
  it, and the exception that the handler raises replaces the `ComputeError`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from polars.exceptions import ComputeError

from polars_cvi import _native

# Polars puts this prefix before a plugin's message, and may put one of the suffixes after it.
_MESSAGE_PREFIX = "the plugin failed with message: "
_MESSAGE_SUFFIXES = ("\n\nThis error occurred", "\n\nError originated", "\n\nResolved plan")


class _InitDescriptor:
    """A descriptor for `ComputeError.__init__` that shortens this plugin's messages.

    For every other error it returns the inherited `__init__`, so the signature is unchanged.
    """

    def __get__(self, error: ComputeError | None, owner: type[ComputeError]) -> Any:
        init = super(ComputeError, owner if error is None else error).__init__  # type: ignore[misc]
        match getattr(error, "args", ()):
            case (str(message),) if _native.__file__ in message:
                if plugin_message := _extract_plugin_message(message):
                    return lambda _: init(plugin_message)
        return init


@cache
def install_error_hook() -> None:
    """Replace `ComputeError.__init__` with `_InitDescriptor`, once per process."""
    ComputeError.__init__ = _InitDescriptor()  # type: ignore[assignment, method-assign]


@contextmanager
def unwrap_plugin_errors() -> Iterator[None]:
    """Re-raise a plugin's `ComputeError` without the text that Polars adds to its message."""
    try:
        yield
    except ComputeError as error:
        if not (plugin_message := _extract_plugin_message(str(error))):
            raise
        raise ComputeError(plugin_message) from None


def _extract_plugin_message(message: str) -> str:
    """Return the plugin's own part of Polars' `message`, or "" if no plugin failed."""
    plugin_message = message.partition(_MESSAGE_PREFIX)[2]
    for suffix in _MESSAGE_SUFFIXES:
        plugin_message = plugin_message.partition(suffix)[0]
    return plugin_message
