"""Altair charts of an audit, of a sweep of clusterings, and of the inspection tables.

Requires Altair: `pip install "polars-cvi[plot]"`. Every chart holds a sample or a summary of
bounded size, regardless of the size of the data. The user's labels and column names appear in a
chart only as values, never as field names or expressions, so they may contain any characters.
"""

from polars_cvi._optional import require_extra

with require_extra("plot"):
    from polars_cvi.plot._classes import pairs, profiles
    from polars_cvi.plot._inspection import comparison, description, stability
    from polars_cvi.plot._scatter import scatter
    from polars_cvi.plot._sweep import sweep

__all__ = ["comparison", "description", "pairs", "profiles", "scatter", "stability", "sweep"]
