PYTHON ?= python3
RUN := .venv-demo
DEV := .venv

BENCHMARKS := add_checkpoint many_logs once busy mirror watch watch_pushes network convergence flood verify seal trail page year feed

# Tests and benchmarks start hundreds of processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs package simulate bench soak mutate fuzz

demo: $(RUN)/.ready
	$(RUN)/bin/witness demo

test: $(DEV)/.ready
	$(DEV)/bin/python -m pytest -q -n 3 --dist worksteal $(TESTS)

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

docs: $(DEV)/.ready
	$(DEV)/bin/python -m tools.reference

package: $(DEV)/.ready
	.ci/package

simulate: $(DEV)/.ready
	$(DEV)/bin/python -m tests.simulation.soak 200 --first 50

bench: $(DEV)/.ready
	set -e; for name in $(BENCHMARKS); do echo "== $$name"; $(DEV)/bin/python -m benchmarks.$$name; done

soak: $(DEV)/.ready
	$(DEV)/bin/python -m tests.simulation.soak 100000
	$(DEV)/bin/python -m tests.endurance.kills 1000
	WITNESS_EXHAUSTIVE=1 $(DEV)/bin/python -m pytest -q -n 2 --timeout 0 tests/mirror/test_every_fork.py tests/exhaustive

mutate: $(DEV)/.ready
	$(DEV)/bin/python -m tests.mutation.run

fuzz: $(DEV)/.ready
	$(DEV)/bin/python -m pip install -q -c constraints.txt -e '.[fuzz]'
	$(DEV)/bin/python -m tests.fuzz.run 10

$(RUN)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(RUN)
	$(RUN)/bin/python -m pip install -q -c constraints.txt -e .
	touch $@

$(DEV)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install -q -c constraints.txt -e '.[dev]'
	touch $@
