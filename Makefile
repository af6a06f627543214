# Each target sets up the virtual environment that it needs. Only Python is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO ?= runs/demo

.PHONY: demo test lint saved-models

demo: $(VENV)/installed
	test -f $(DEMO)/metrics.json || $(BIN)/keras-highway train --out $(DEMO)
	$(BIN)/keras-highway export $(DEMO) --out $(DEMO)/export
	$(BIN)/keras-highway predict $(DEMO) docs/images/sample/*.png

test: $(VENV)/installed-for-tests
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

saved-models: $(VENV)/installed
	$(BIN)/python saved_models/build.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[test]"
	touch $@ $(VENV)/installed
