PYTHON ?= python3
JOBS ?= 5000
FAULTS ?= 100
NEWEST := python3.15
BIN := .venv/bin
FETCHED := $(BIN)/python -m tests.support.programs

.PHONY: test test-long test-newest test-ml quick lint demo bench chaos big-batch pins

test: lint test-newest
	$(BIN)/pytest -n 4 --dist worksteal -m "not long"

test-long: .venv/dev
	$(BIN)/pytest -n 4 --dist worksteal -m long

# Forked scripts are here too, because they depend on how the interpreter starts and exits.
test-newest: .cache/newest/installed
	.cache/newest/bin/pytest -n 2 --dist worksteal tests/unit tests/e2e/workers/test_forked_scripts.py

# It has a virtualenv of its own, so that the other tests run without these packages.
test-ml: .cache/ml/installed .cache/sweeper/installed
	.cache/ml/bin/pytest -n 2 --dist worksteal tests/ml

quick: lint
	$(BIN)/pytest -n 2 --dist worksteal -m "not real_server" tests/unit tests/store/rules

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(FETCHED) selene tasks_pkg
	$(FETCHED) stylua --check tasks_pkg
	$(FETCHED) biome ci --error-on-warnings

demo: .venv/demo
	$(BIN)/python examples/demo.py .cache/report.html

# It has a virtualenv of its own, so that the tests run without the peers and PyTorch.
bench: .cache/bench/installed
	.cache/bench/bin/python -m benchmarks
	.cache/bench/bin/python -m benchmarks nodes

chaos: .venv/dev
	$(BIN)/python -m tests.chaos.run --jobs $(JOBS) --faults $(FAULTS) $(if $(SEED),--seed $(SEED))

big-batch: .venv/dev
	DISTINCT=10000 $(BIN)/pytest --timeout 0 tests/e2e/batches/test_batches.py -k batch_of_10000

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[demo]'
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv -c constraints.txt -e '.[dev]'
	touch $@

.cache/ml/installed .cache/bench/installed: .cache/%/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .cache/$*
	.cache/$*/bin/python -m pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@

# The newest Python has pins of its own, since some of the others have no wheels for it.
.cache/newest/installed: pyproject.toml constraints-newest.txt | .venv/dev
	$(FETCHED) $(NEWEST) -m venv --clear --without-pip .cache/newest
	$(BIN)/uv pip install --quiet --python .cache/newest -c constraints-newest.txt -e '.[unit]'
	touch $@

# Hydra's Optuna sweeper needs an older Optuna than the other tests have.
.cache/sweeper/installed: pyproject.toml
	$(PYTHON) -m venv .cache/sweeper
	.cache/sweeper/bin/python -m pip install --quiet -e . hydra-core==1.3.8 hydra-optuna-sweeper==1.3.0
	touch $@

# Writes both files of constraints again, from the newest releases that pyproject.toml allows.
pins: .venv/dev
	$(PYTHON) -m venv --clear .cache/pins
	.cache/pins/bin/python -m pip install --quiet -e '.[bench,ml]'
	.cache/pins/bin/python -m pip freeze --exclude-editable --exclude setuptools \
		| sed 's/+cpu$$//' > constraints.txt
	$(BIN)/uv pip compile --quiet --upgrade --no-header --no-annotate --extra unit pyproject.toml \
		--python-version $(NEWEST:python%=%) -o constraints-newest.txt
