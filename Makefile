PYTHON ?= python3
RUN := .venv-demo
DEV := .venv

BENCHMARKS := add_checkpoint many_logs mirror network convergence flood verify trail year

.PHONY: demo test lint package bench soak

demo: $(RUN)/.ready
	$(RUN)/bin/witness demo

test: $(DEV)/.ready
	$(DEV)/bin/python -m pytest -q -n 3 --dist worksteal

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

package: $(DEV)/.ready
	.ci/package

bench: $(DEV)/.ready
	set -e; for name in $(BENCHMARKS); do echo "== $$name"; $(DEV)/bin/python -m benchmarks.$$name; done

soak: $(DEV)/.ready
	$(DEV)/bin/python -m tests.simulation.soak 10000

$(RUN)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/python -m pip install -q -c constraints.txt -e .
	touch $@

$(DEV)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
