name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  PYTHONUTF8: "1"
  RUST_VERSION: "1.100"

jobs:
  wheel:
    name: Wheel for ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: ${{ env.RUST_VERSION }}
          # The `release` profile leaves Polars unoptimized for a short build. `dist` optimizes it.
          args: --profile dist --locked --strip --out dist
      - name: Run the demo from the wheel, on the oldest supported Python and Polars
        shell: bash
        run: |
          python -m pip install dist/*.whl "polars==1.44.*"
          python -m pip check
          python examples/demo.py
      # On Python 3.10, pip resolves to an older Polars than the current release.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Test the wheel on the current Polars
        shell: bash
        run: |
          python -m pip install dist/*.whl pytest hypothesis pyarrow scikit-learn
          python -m pip check
          python examples/demo.py
          python -m pytest tests/python/test_{common,contexts,input}.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.target }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          rust-toolchain: ${{ env.RUST_VERSION }}
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist

  docs:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup default "$RUST_VERSION"
      - run: make docs
      - uses: actions/upload-artifact@v4
        with:
          name: api-reference
          path: target/docs

  publish:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [wheel, sdist, docs]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # for trusted publishing
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
