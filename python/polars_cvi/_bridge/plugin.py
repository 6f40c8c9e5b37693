"""Construction and execution of the expressions that call the Rust plugin.

Every input is imploded to one List per group. A single elementwise call then receives all groups,
and can distribute them over its threads.
"""

import io
import pickle
from typing import Any

import polars as pl
from polars.plugins import register_plugin_function

from polars_cvi import _native
from polars_cvi._bridge.errors import install_error_hook, unwrap_plugin_errors
from polars_cvi._bridge.interrupt import install_wakeup_socket
from polars_cvi._bridge.request import build_index_spec, encode_noise_rule
from polars_cvi._bridge.roles import Argument, FeatureSpaces, build_arguments
from polars_cvi._bridge.validation import nest_under_task, validate_standardize
from polars_cvi._types import Column, Columns, Noise, OnUndefined


def build_index_expr(
    name: str,
    features: Columns,
    label: Column,
    noise: Noise,
    on_undefined: OnUndefined,
    *,
    standardize: bool,
    **options: Any,
) -> pl.Expr:
    """Build the expression that computes the index `name` with `options`."""
    spec = build_index_spec(name, noise=noise, on_undefined=on_undefined, **options)
    score = build_scalar_expr("score", features, label, noise, spec, standardize=standardize)
    return score.alias(name)


def build_scalar_expr(
    task_name: str,
    features: Columns | None,
    label: Column | None,
    noise: Noise,
    options: Any,
    *,
    truth: Column | None = None,
    standardize: bool = False,
) -> pl.Expr:
    """Build an expression that runs the task `task_name` and has one result per frame or group."""
    arguments = build_arguments(features, label, truth)
    results = call_plugin(arguments, nest_under_task(task_name, options), noise, standardize)
    # `first` marks the result as a scalar. Without it, Polars would recompute it for each morsel.
    return results.first().alias(task_name.rpartition(".")[2])


def build_vector_expr(
    task_name: str,
    features: Columns | FeatureSpaces | None,
    labels: Columns | None,
    noise: Noise,
    options: Any,
    *,
    truth: Column | None = None,
    standardize: bool = False,
) -> pl.Expr:
    """Build an expression that runs the task `task_name` and has a result per row, or a table."""
    arguments = build_arguments(features, labels, truth)
    results = call_plugin(arguments, nest_under_task(task_name, options), noise, standardize)
    return results.explode(empty_as_null=False).alias(task_name.rpartition(".")[2])


def call_plugin(
    arguments: list[Argument], task: Any, noise: Noise = None, standardize: bool = False
) -> pl.Expr:
    """Build the expression that passes `arguments` to the plugin and has one element per group."""
    install_error_hook()
    install_wakeup_socket()
    request = {
        "task": task,
        "noise": encode_noise_rule(noise),
        "standardize": validate_standardize(standardize, task),
        "roles": [role for _, role in arguments],
    }
    expressions = [expression for expression, _ in arguments]
    return register_plugin_function(
        plugin_path=_native.__file__,
        function_name="evaluate",
        args=[
            expression.implode().name.prefix(f"{argument_index}:")
            for argument_index, expression in enumerate(expressions)
        ],
        kwargs={
            "request": _serialize_request(request),
            # Without this hash, Polars would merge two calls whose inputs differ only in name.
            "identity": hash(tuple(hash(expression.meta) for expression in expressions)),
        },
        is_elementwise=True,
        input_wildcard_expansion=True,
        pass_name_to_apply=True,
    )


def run_select(frame: pl.DataFrame, *expressions: pl.Expr) -> pl.DataFrame:
    """Return `frame.select(*expressions)`. An error has only the plugin's own message."""
    with unwrap_plugin_errors():
        return frame.select(*expressions)


def _serialize_request(request: dict[str, Any]) -> bytes:
    """Pickle `request` without the memo table, which would dominate the cost of unpickling."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.fast = True
    pickler.dump(request)
    return buffer.getvalue()
