PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint pins

demo: .venv/installed
	$(BIN)/recourse-audit run data/taiwan.toml

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

# Pins the versions that are installed now.
pins:
	$(BIN)/python -m pip freeze --exclude-editable --exclude uv > constraints.txt
