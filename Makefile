PYTHON ?= python$(shell cat .python-version)
CHIPS ?= H100 A100
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

.PHONY: demo test test-slow lint bench gpu gpu-rehearsal gpu-compile compile-for-H100 compile-for-A100

demo: $(VENV)/with-base
	$(BIN)/tropicortex demo

test: $(VENV)/with-test
	$(PYTEST) -m 'not slow' $(TESTS)

test-slow: $(VENV)/with-test
	$(PYTEST) -m slow $(TESTS)

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

bench: $(VENV)/with-peers
	$(BIN)/tropicortex bench

# Checks every function against the CPU's answers, times it, and writes out/gpu.html.
gpu: $(VENV)/with-cuda
	$(BIN)/tropicortex gpu

# The same on the CPU, at small sizes. Most of it is compiling, which LLVM's optimisations would make twice as slow.
gpu-rehearsal: $(VENV)/with-test
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(BIN)/tropicortex gpu --shrink 256 --out out/rehearsal.html

# Needs no GPU. It has its own environment, where JAX would complain of the missing driver.
gpu-compile:
	JAX_PLATFORMS=cpu $(MAKE) --jobs=2 --output-sync VENV=$(VENV)-compiler $(CHIPS:%=compile-for-%)
	JAX_PLATFORMS=cpu $(VENV)-compiler/bin/python -m pytest tests/experiments/gpu/test_inspection.py

compile-for-H100 compile-for-A100: compile-for-%: $(VENV)/with-gpu-compiler
	$(BIN)/tropicortex gpu --compile-for $* --out out/$*.html

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-base: pyproject.toml tropical/__init__.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/with-%: pyproject.toml tropical/__init__.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
