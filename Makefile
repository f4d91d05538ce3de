PYTHON ?= python3
DATA ?= data
BIN = .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # or each process that a test starts would compile all that it imports
# These run with a check compiled into every index.
ENGINE_TESTS = tests/engine $(addprefix tests/vehicular/,by_hand properties simpy_model test_rules.py test_world.py)

.PHONY: demo docs lint test test-commands test-engine test-rest test-lowest bench

demo: .venv/installed
	$(BIN)/offramp compare highway

docs: .venv/installed-test
	$(BIN)/mkdocs build

# The first two compile the engine, without and with the checks. The workers of the third then find it compiled.
test: .venv/installed-test
	$(MAKE) --no-print-directory -j2 test-commands test-engine test-rest lint

# Every command, with nothing but the runtime dependencies.
test-commands: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/slim
	$(BIN)/uv pip install --quiet --python .venv/slim --editable .
	.ci/commands .venv/slim

# Each worker starts on its own half of the files, so that few kernels are compiled by both.
test-rest: .venv/installed-test
	$(BIN)/pytest -n 2 --dist worksteal $(addprefix --ignore=,$(ENGINE_TESTS))

lint: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-engine: .venv/installed-test
	$(BIN)/pytest -p tests.engine.checked_indices $(ENGINE_TESTS)

# The same commands, installed from a wheel with the lowest runtime dependencies that it allows.
test-lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct -r pyproject.toml .
	.ci/commands .venv/lowest
	.venv/lowest/bin/offramp reproduce apso-sac --quick
	.venv/lowest/bin/offramp reproduce sq-ddto --quick

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks --data $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/pip install --quiet uv

.venv/installed-test: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[test]'
	touch $@

.venv/installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[bench]'
	touch $@
