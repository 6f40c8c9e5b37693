"""Delivery of interrupts that are not operating-system signals to a running plugin call.

Jupyter on Windows interrupts through `_thread.interrupt_main`. That function sets a flag, which the
main thread cannot read while it is blocked in Polars. It also writes to Python's wakeup socket, so
the plugin polls that socket.
"""

import signal
import socket
import threading
from functools import cache

from polars_cvi import _native


def install_wakeup_socket() -> None:
    """Set Python's wakeup socket, unless an event loop has already set one."""
    if threading.current_thread() is threading.main_thread():
        descriptor = _open_wakeup_socket()
        previous_descriptor = signal.set_wakeup_fd(descriptor, warn_on_full_buffer=False)
        if previous_descriptor not in (-1, descriptor):
            signal.set_wakeup_fd(previous_descriptor)


@cache
def _open_wakeup_socket() -> int:
    """Return the descriptor of a socket whose other end the plugin reads."""
    reader, writer = socket.socketpair()
    reader.setblocking(False)
    writer.setblocking(False)
    _native.set_wakeup_socket(reader.detach())
    return writer.detach()
