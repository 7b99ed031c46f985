PYTHON ?= python3
NEWEST_PYTHON ?= $(shell .ci/newest-python)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints-dev.txt
UV := UV_PYTHON_DOWNLOADS=never $(BIN)/uv --quiet
PYTEST := pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)
NOT_QUICK := research serve/test_page.py site/test_review_page.py
WITHOUT_TORCH := tests/core tests/video tests/data
# Compiling only the modules that get imported is minutes quicker than compiling all on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint install test-without-torch test-newest test-lowest

demo: .venv/package-installed
	$(BIN)/reelkeep demo

quick: lint
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST) --quiet -m "not (slow or hub or shared)" $(NOT_QUICK:%=--ignore tests/%)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/tools-installed

# The newest Python and libraries, without torch's download of several GB.
test-without-torch: install
	$(UV) venv --clear --python $(NEWEST_PYTHON) .venv-without-torch
	echo torch | $(UV) pip install --python .venv-without-torch --upgrade --excludes - --editable '.[test]'
	.venv-without-torch/bin/$(PYTEST) $(WITHOUT_TORCH)

test-newest: install
	$(UV) venv --clear --python $(NEWEST_PYTHON) .venv-newest
	$(UV) pip install --python .venv-newest --upgrade --editable '.[all,test]'
	OMP_NUM_THREADS=1 .venv-newest/bin/$(PYTEST)

# The lower bounds in pyproject.toml and requirements-light.txt. PYTHON should be the oldest supported.
test-lowest: install
	$(UV) venv --clear --python $(BIN)/python .venv-lowest
	$(UV) pip install --python .venv-lowest --resolution lowest-direct --editable '.[all,test]'
	OMP_NUM_THREADS=1 .venv-lowest/bin/$(PYTEST)

.venv/package-installed: pyproject.toml hatch_build.py requirements-light.txt constraints-dev.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/tools-installed: pyproject.toml hatch_build.py requirements-light.txt constraints-dev.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch .venv/package-installed $@
