PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/with-base
	$(BIN)/tropicortex demo

test: $(VENV)/with-test
	$(BIN)/python -m pytest --numprocesses=2 $(TESTS)

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/with-peers
	$(BIN)/tropicortex bench

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
