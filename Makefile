PYTHON ?= python3
RUN := .venv-demo
DEV := .venv

.PHONY: demo test lint bench soak

demo: $(RUN)/.ready
	$(RUN)/bin/witness demo

test: $(DEV)/.ready
	$(DEV)/bin/python -m pytest -q -n 3 --dist worksteal

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

$(RUN)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/python -m pip install -q -c constraints.txt -e .
	touch $@

$(DEV)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
