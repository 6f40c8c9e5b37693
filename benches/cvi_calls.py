"""The benchmarked calls of polars-cvi.

Each call imports `polars_cvi` when it runs. A worker process can therefore choose which build to
import, and a process that measures a peer never loads the plugin.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import polars.selectors as cs

from dataset import Dataset

type QueryRunner = Callable[[pl.DataFrame, pl.Expr], pl.DataFrame]


def run_select(frame: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    return frame.select(expression)


def run_streaming(frame: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    return frame.lazy().select(expression).collect(engine="streaming")


def run_group_by(frame: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    return frame.group_by("group", maintain_order=True).agg(expression).drop("group")


def run_over(frame: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    return frame.select(expression.over("group"))


@dataclass(frozen=True)
class FunctionCall:
    """The name and the keyword arguments of a public function of polars-cvi."""

    function_name: str
    options: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        """Return the function name and the options. A list is shown as its length."""
        options = (
            f"{name}={len(value) if isinstance(value, list) else value}"
            for name, value in self.options.items()
        )
        return " ".join([self.function_name, *options])


@dataclass(frozen=True)
class ExpressionCall(FunctionCall):
    """A call that builds an expression and evaluates it on the frame with `run_query`."""

    run_query: QueryRunner = run_select

    def __call__(self, dataset: Dataset) -> pl.Series:
        import polars_cvi as cvi

        function = getattr(cvi, self.function_name)
        parameters = signature(function).parameters
        features = cs.starts_with("x")
        columns = [{"all": features} if "spaces" in parameters else features]
        # The functions with `noise_as`, such as `ari`, compare the feature column with the label.
        if "label" in parameters or "noise_as" in parameters:
            columns.append("label")
        elif "labels" in parameters:
            columns.append([name for name in dataset.frame.columns if name.startswith("labeling_")])
        expression = function(*columns, **self.options)
        return self.run_query(dataset.frame, expression).to_series()


@dataclass(frozen=True)
class EvaluateCall(FunctionCall):
    """A call that passes the arrays to `evaluate`, as a sparse matrix requires."""

    def __call__(self, dataset: Dataset) -> Any:
        import polars_cvi as cvi

        parameters = signature(getattr(cvi, self.function_name)).parameters
        labels = dataset.labels if {"label", "labels"} & parameters.keys() else None
        return cvi.evaluate(dataset.points, labels, self.function_name, **self.options)


@dataclass(frozen=True)
class SequentialCalls:
    """Several calls that run as separate queries, and therefore share no computation."""

    calls: tuple[ExpressionCall, ...]

    def __str__(self) -> str:
        return f"{len(self.calls)} separate calls"

    def __call__(self, dataset: Dataset) -> list[pl.Series]:
        return [call(dataset) for call in self.calls]


@dataclass(frozen=True)
class AuditCall:
    """A call of `audit` with default options, which can also write the HTML report."""

    write_report: bool = False

    def __str__(self) -> str:
        return "audit with report" if self.write_report else "audit"

    def __call__(self, dataset: Dataset) -> None:
        import polars_cvi as cvi

        audit = cvi.audit(dataset.frame, cs.starts_with("x"), "label")
        if self.write_report:
            with TemporaryDirectory() as output_directory:
                audit.to_html(Path(output_directory, "report.html"))


def is_cvi_call(call: object) -> bool:
    """Return whether `call` runs polars-cvi rather than a peer."""
    return isinstance(call, FunctionCall | SequentialCalls | AuditCall)
