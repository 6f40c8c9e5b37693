# Each target requires only Rust, Python and make, and installs the other tools in .venv.
# PYTHON is the interpreter that creates .venv, as in:  make test PYTHON=python3.13

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet
OLDEST_POLARS := $(VENV)/oldest-polars

.PHONY: demo build test lint docs test-rust test-python test-oldest test-install test-long format

demo: build
	$(BIN)/python examples/demo.py

build: $(VENV)/.build-tools
	$(PIP) install --no-build-isolation --editable .

# The build backend looks for maturin on the path.
build: export PATH := $(abspath $(BIN)):$(PATH)

test: lint docs test-rust test-python test-oldest test-install

# Clippy uses the dev profile, because maturin configures PyO3 differently and the two would
# invalidate each other's release builds.
lint: $(VENV)/.dev-tools
	cargo fmt --check
	cargo clippy --locked --all-features --all-targets -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# The API reference, from the docstrings. Open target/docs/index.html.
docs: build $(VENV)/.docs-tools
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs/api target/docs

test-rust:
	cargo test --locked --features arrow
	cargo run --locked --features arrow --example record_batch

test-python: build $(VENV)/.dev-tools
	$(BIN)/pytest

test-oldest: build $(VENV)/.dev-tools $(OLDEST_POLARS)
	PYTHONPATH=$(abspath $(OLDEST_POLARS)) $(BIN)/pytest

test-install: $(VENV)/.dev-tools
	$(BIN)/pytest -m install

# The property tests, on far more cases and with fresh seeds.
test-long: build $(VENV)/.dev-tools
	$(BIN)/pytest --hypothesis-profile=long tests/python/test_properties.py

format: $(VENV)/.dev-tools
	cargo fmt
	$(BIN)/ruff format

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade pip

$(VENV)/.%-tools: pyproject.toml | $(BIN)/python
	$(PIP) install --group $*
	touch $@

$(OLDEST_POLARS): pyproject.toml | $(BIN)/python
	rm -rf $@
	$(PIP) install --target $@ --group oldest

include benches/bench.mk
