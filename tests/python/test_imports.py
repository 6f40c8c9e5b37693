"""The package's import graph, including the imports inside functions and type-checking blocks."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import polars_cvi as cvi
import pytest

PACKAGE_DIRECTORY = Path(cvi.__file__).parent
MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for path in [*PACKAGE_DIRECTORY.rglob("*.py"), PACKAGE_DIRECTORY / "_native.pyi"]
}


def find_imported_modules(path):
    """Yield the name of each module that the file at `path` imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULE_PATHS else node.module


@pytest.mark.parametrize("depth", [2, None], ids=["subpackages", "modules"])
def test_import_graph_has_no_cycles(depth):
    graph = defaultdict(set)
    for module, path in MODULE_PATHS.items():
        for imported_module in MODULE_PATHS.keys() & find_imported_modules(path):
            source, target = (tuple(name.split(".")[:depth]) for name in (module, imported_module))
            graph[source] |= {target} - {source}
    assert len(list(TopologicalSorter(graph).static_order())) > 10
