"""Formatting of measurements, and printing of result tables."""

from collections.abc import Iterable

type TableRow = tuple[str, ...]


def format_duration(seconds: float) -> str:
    return f"{_format_number(seconds)} s" if seconds >= 1 else f"{_format_number(seconds * 1e3)} ms"


def format_memory(byte_count: float) -> str:
    return f"{byte_count / 1e6:,.0f} MB"


def format_ratio(ratio: float) -> str:
    return f"{_format_number(ratio)}×"


def format_target(target: str, is_met: bool) -> str:
    """Append "met" or "MISSED" to the description of a target."""
    return f"{target} {'met' if is_met else 'MISSED'}"


class MarkdownTable:
    """A table that prints each row as it is added, so that a long benchmark shows its progress."""

    def __init__(self, column_widths: dict[str, int]) -> None:
        """Create an empty table. `column_widths` maps each heading to its minimum width."""
        self._column_widths = column_widths
        self.lines: list[str] = []

    def print_row(self, cells: Iterable[str]) -> None:
        """Print `cells` as a row, and print the header before the first row."""
        if not self.lines:
            print()
            self._print_line(self._column_widths)
            self._print_line("-" * width for width in self._column_widths.values())
        self._print_line(cells)

    def _print_line(self, cells: Iterable[str]) -> None:
        line = f"| {' | '.join(map(str.ljust, cells, self._column_widths.values()))} |"
        print(line, flush=True)
        self.lines.append(line)


def _format_number(value: float) -> str:
    """Format `value` with three significant digits, or as an integer if it is at least 100."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
