PYTHON ?= python3
BIN = .venv/bin
UV = .venv/uv/bin/uv

.PHONY: demo test lint pins

demo: .venv/ready-to-run
	$(BIN)/recourse-audit run data/taiwan.toml

test: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(UV):
	@echo "Making .venv and fetching uv, which installs in seconds what takes pip minutes."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --target .venv/uv uv==0.13.15

# The demo needs none of the models' libraries that the tests do.
.venv/ready-to-run: pyproject.toml constraints.txt | $(UV)
	@echo "Installing the pinned dependencies into .venv."
	@$(UV) pip install --quiet --python .venv -c constraints.txt -e '.[pdf]'
	@touch $@

.venv/installed: pyproject.toml constraints.txt | $(UV)
	@echo "Installing the pinned dependencies of the tests into .venv."
	@$(UV) pip install --quiet --compile-bytecode --python .venv -c constraints.txt -e '.[dev]'
	@touch $@

# Pins the versions that are installed now.
pins: | $(UV)
	$(UV) pip freeze --quiet --python .venv --exclude-editable --exclude pip --exclude setuptools > constraints.txt
