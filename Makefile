PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest

.PHONY: run quick test lowest lint bench

run: .venv/.run  ## The InfoMin sweep. Pass options as ARGS="--preset smoke".
	$(BIN)/python sweeps/infomin.py $(ARGS)

quick: .venv/.dev  ## For use between commits: all but the tests marked `slow` or `processes`.
	$(BIN)/pytest -q -n 2 --dist loadgroup -m "not slow and not processes" $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadgroup $(ARGS)

lowest: $(LOWEST)/.dev  ## The tests, on the lowest version of each dependency that pyproject.toml allows.
	$(LOWEST)/bin/pytest -q -n 2 --dist loadgroup $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mi-ray needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@ .venv/.run

# The baselines' libraries, which the product never needs. They are kept apart from its environment.
.venv/.bench: .venv/.run benchmarks/peers.txt
	$(BIN)/pip install -q --no-deps --upgrade --target .venv/peers -r benchmarks/peers.txt
	@touch $@

# pip cannot resolve downwards. The second install adds the test tools, and keeps what the first one chose.
$(LOWEST)/.dev: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct -r pyproject.toml --extra hf
	$(LOWEST)/bin/uv pip freeze --python $(LOWEST) --exclude setuptools > $(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --override $(LOWEST)/versions.txt -e '.[dev]'
	@touch $@
