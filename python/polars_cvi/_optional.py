"""Imports of the optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(name: str) -> Iterator[None]:
    """Re-raise a failed import inside the block with the command that installs extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of polars-cvi needs {error.name}, which is not installed; "
            f'run: pip install "polars-cvi[{name}]"',
            name=error.name,
        ) from error
