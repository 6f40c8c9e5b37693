# The benchmarks use a separate virtual environment, because one peer requires Python 3.12.
# Pass command-line options in ARGS:  make bench ARGS="'disco blobs' --ours-only"
# Limit polars-cvi and the peers' BLAS to AVX2:  make bench SIMD=avx2

BENCH_VENV := .venv-bench
BENCH_READY := $(BENCH_VENV)/ready

# These two variables can restrict OpenBLAS to slow kernels, which would penalize the NumPy peers.
BENCH_ENV := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE POLARS_CVI_SIMD=$(SIMD)
BENCH_RUN := $(BENCH_ENV) $(BENCH_VENV)/bin/python

# Use pyenv's Python 3.12 if it is installed. Otherwise uv locates or downloads that version.
BENCH_PYTHON ?= $(or $(shell pyenv prefix 3.12 2>/dev/null),3.12)

.PHONY: bench bench-against bench-quality bench-survey bench-scaling bench-kernels

# Compare polars-cvi with its peers, and measure how its time and memory grow with the input.
bench: build $(BENCH_READY)
	$(BENCH_RUN) benches/run.py $(ARGS)
ifndef ARGS
	$(BENCH_RUN) benches/speed_audit.py
	$(BENCH_RUN) benches/speed_interfaces.py
endif

# Check for performance regressions since a commit:  make bench-against COMMIT=2540337
bench-against: build $(BENCH_READY) $(BENCH_VENV)/builds/$(COMMIT)
	$(BENCH_RUN) benches/regression.py $(BENCH_VENV)/builds/$(COMMIT) $(ARGS)

$(BENCH_VENV)/builds/%: | $(BIN)/python
	CARGO_TARGET_DIR=$(CURDIR)/target/against $(PIP) install --no-deps --target $@ git+file://$(CURDIR)@$*

# Measure the quality of clustering, label auditing and approximate search with default options.
bench-quality: build $(BENCH_READY)
	$(BENCH_RUN) benches/quality_clustering.py
	$(BENCH_RUN) benches/quality_cluster_real.py
	$(BENCH_RUN) benches/quality_audit.py
	$(BENCH_RUN) benches/quality_approximate.py
	$(BENCH_RUN) benches/quality_intervals.py --runs 200
	$(BENCH_RUN) benches/quality_umap.py

# Run the stress test, which searches for inputs on which a function is unexpectedly slow.
bench-survey: build $(BENCH_READY)
	$(BENCH_RUN) benches/stress.py $(ARGS)

# Regenerate docs/scaling.svg.
bench-scaling: build $(BENCH_READY)
	$(BENCH_RUN) benches/scaling.py $(ARGS)

# Compare the kernels with the processor's peak throughput, and the k-NN search with kiddo.
bench-kernels:
	$(BENCH_ENV) cargo bench --features bench --bench kernels

$(BENCH_READY): benches/requirements.txt | $(BIN)/python
	$(PIP) install uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BENCH_PYTHON) $(BENCH_VENV)
	$(BENCH_RUN) -m ensurepip >/dev/null
	$(BENCH_RUN) -m pip install --quiet --requirement benches/requirements.txt
	$(BENCH_RUN) -m pip install --quiet --no-deps clustpy
	echo "$(CURDIR)/python" > $(BENCH_VENV)/lib/python3.12/site-packages/polars_cvi.pth
	touch $@
