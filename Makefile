PYTHON ?= python3
# The torch to install, for example TORCH=torch==2.13.0.
TORCH ?= torch
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/.local
	$(BIN)/dpg ask "Describe green tea benefits"

test: lint
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python -m tests.test_docs

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks.speed

.venv/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[$*]"
	touch $@
