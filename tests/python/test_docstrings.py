"""Every public function, class and method has a complete NumPy-style docstring."""

import dataclasses
import inspect
import re
import subprocess
import sys

import polars_cvi as cvi
import pytest
from polars_cvi._registry import INDICES


def collect_public_objects():
    """Map a qualified name to each public function, class and method that the package defines."""
    objects = {name: getattr(cvi, name) for name in [*cvi.__all__, "ClusterSearch"]}
    for module in (cvi.plot, cvi.spark):
        objects |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    objects = {name: value for name, value in objects.items() if callable(value)}
    methods = {
        f"{class_name}.{name}": getattr(value, name)
        for class_name, value in objects.items()
        if inspect.isclass(value)
        for name in vars(value)
        if not name.startswith("_") and inspect.isfunction(getattr(value, name))
    }
    # scikit-learn adds its own `set_*_request` methods to an estimator's class.
    return objects | {
        name: method
        for name, method in methods.items()
        if method.__module__.startswith("polars_cvi")
    }


PUBLIC_OBJECTS = collect_public_objects()
DATACLASS_NAMES = [
    name for name, value in PUBLIC_OBJECTS.items() if dataclasses.is_dataclass(value)
]


def parse_sections(value):
    """Map each section title in the docstring of `value` to the section's text."""
    _, *parts = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(value), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def parse_entries(section):
    """Return the name and the type of each entry of `section`, which must have a description."""
    entries = re.findall(r"^(\S+) : (.+)\n {4}\S", section, flags=re.MULTILINE)
    assert len(entries) == len(re.findall(r"^\S", section, flags=re.MULTILINE)), section
    return entries


def test_public_objects_include_methods_and_submodule_functions():
    expected = {"Audit.check", "ClusterSearch.predict", "polars_cvi.spark.scores", *INDICES}
    assert expected <= PUBLIC_OBJECTS.keys()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_has_summary_line_returns_and_examples(name):
    value = PUBLIC_OBJECTS[name]
    summary, separator, *_ = inspect.getdoc(value).splitlines()
    sections = parse_sections(value)
    assert summary.endswith((".", "?"))
    assert separator == ""
    assert ">>>" in sections["Examples"]
    assert inspect.isclass(value) or sections["Returns"].strip()


@pytest.mark.parametrize("name", [name for name in PUBLIC_OBJECTS if name not in DATACLASS_NAMES])
def test_docstring_lists_exactly_the_parameters_with_their_defaults(name):
    value = PUBLIC_OBJECTS[name]
    expected = [
        (
            f"**{parameter.name}" if parameter.kind is parameter.VAR_KEYWORD else parameter.name,
            "" if parameter.default is parameter.empty else repr(parameter.default),
        )
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    entries = parse_entries(parse_sections(value).get("Parameters", ""))
    assert [(key, type_text.partition(", default ")[2]) for key, type_text in entries] == expected


@pytest.mark.parametrize("name", DATACLASS_NAMES)
def test_dataclass_docstring_lists_exactly_the_public_fields(name):
    value = PUBLIC_OBJECTS[name]
    expected = [field.name for field in dataclasses.fields(value) if not field.name.startswith("_")]
    assert [key for key, _ in parse_entries(parse_sections(value)["Attributes"])] == expected


@pytest.mark.parametrize("name", INDICES)
def test_index_docstring_gives_reference_range_and_direction(name):
    info, sections = INDICES[name], parse_sections(getattr(cvi, name))
    assert sections["References"].strip()
    assert f"[{info.low:g}, {info.high:g}]".replace("inf", "∞") in sections["Returns"]
    assert ("Higher is better" in sections["Returns"]) == info.higher_is_better


def test_package_imports_when_docstrings_are_stripped():
    subprocess.run([sys.executable, "-B", "-OO", "-c", "import polars_cvi"], check=True)
