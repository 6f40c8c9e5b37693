"""The wheel, the sdist and a git URL each install into a new environment and work there.

Each case compiles the crate, so these run only under `pytest -m install`.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
# The environments share only the checkout's compiled Rust dependencies.
ENVIRONMENT = {"CARGO_TARGET_DIR": str(REPOSITORY_ROOT / "target"), **os.environ, "PYTHONPATH": ""}

SMOKE_TEST_SCRIPT = """
import sys
from importlib.resources import files

import polars as pl
import polars_cvi as cvi

assert cvi.__file__.startswith(sys.prefix)
assert (files(cvi) / "py.typed").is_file() and (files(cvi) / "_audit/report.html").is_file()

df = pl.DataFrame({"x": [0, 1, 5, 7], "label": [0, 0, 1, 1]})
assert df.select(cvi.dunn("x", "label")).item() == 2
assert cvi.audit(df, "x", "label").rows.height == 4
try:
    cvi.plot
except ImportError as error:
    assert "polars-cvi[plot]" in str(error)
else:
    raise AssertionError("an optional dependency was installed")
"""


def run_command(*command, cwd):
    subprocess.run(command, cwd=cwd, env=ENVIRONMENT, check=True)


@pytest.fixture(autouse=True)
def clean_crate_build():
    """Cargo compares file times, so it could reuse the build of another copy of the source."""
    yield
    run_command(
        "cargo", "clean", "--quiet", "--release", "--package", "polars-cvi", cwd=REPOSITORY_ROOT
    )


def run_maturin(work_directory, *arguments):
    run_command(
        sys.executable,
        "-m",
        "maturin",
        *arguments,
        "--out",
        work_directory / "dist",
        cwd=REPOSITORY_ROOT,
    )
    (artifact,) = (work_directory / "dist").iterdir()
    return artifact


def build_wheel(work_directory):
    artifact = run_maturin(work_directory, "build", "--release", "--locked")
    assert "-cp310-abi3-" in artifact.name
    return artifact


def build_sdist(work_directory):
    return run_maturin(work_directory, "sdist")


def get_git_url(work_directory):
    return f"git+{REPOSITORY_ROOT.as_uri()}"


@pytest.mark.parametrize("make_requirement", [build_wheel, build_sdist, get_git_url])
def test_package_installs_and_runs_outside_checkout(make_requirement, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    run_command(python, "-m", "pip", "install", "--quiet", make_requirement(tmp_path), cwd=tmp_path)
    run_command(python, "-c", SMOKE_TEST_SCRIPT, cwd=tmp_path)
    run_command(python, REPOSITORY_ROOT / "examples" / "demo.py", cwd=tmp_path)
    readme = (REPOSITORY_ROOT / "README.md").read_text(encoding="utf-8")
    run_command(python, "-c", readme.split("```python")[1].split("```")[0], cwd=tmp_path)
