# Tests start the command hundreds of times, and each start would otherwise compile it anew.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test test-slow lint

demo: install
	$(BIN)/mine-prs demo

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install -q uv; }
	$(BIN)/uv pip install -q --compile-bytecode -p .venv -e '.[dev]'
	touch $@

test: install
	$(BIN)/pytest -q -n auto -m 'not slow'

test-slow: install
	$(BIN)/pytest -q -n auto -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
