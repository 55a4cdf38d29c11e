PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark

install: .venv/installed-core

demo: .venv/installed-core
	$(BIN)/certmc run src/certmc/cli/examples/plaquette.toml --out plaquette

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-bench
	set -e; for each in spins glass potts vectors electrons fields fermions multilevel posteriors calibration; do $(BIN)/python benchmarks/$$each.py; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("certmc needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@
