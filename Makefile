PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, as tests often wait for a sandbox.
WORKERS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))
TEST_IMAGE := commitarena-test-base
# An installed package has bytecode. Without it, each process that we start would compile ours again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast lint bench docker-base

demo: .venv/installed
	$(BIN)/commitarena demo

test: .venv/installed-dev
	@.ci/sandbox
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

# The tests that need no sandbox, browser or network.
test-fast: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m "not slow" $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict pytest_commitarena
	$(BIN)/lint-imports --no-cache

# Needs Docker and bubblewrap. docs/benchmarks.md has the other benchmarks.
bench: .venv/installed-dev .venv/peer/installed
	$(BIN)/python -m benchmarks.speed $$(docker image inspect -f --base-image=$(TEST_IMAGE) $(TEST_IMAGE) 2>/dev/null) $(ARGS)

.venv/peer/installed: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/peer
	$(BIN)/uv pip install --quiet --python .venv/peer --compile-bytecode mini-swe-agent==2.4.6
	touch $@

# A base image for the Docker tests, on machines that can pull none. Needs root and debootstrap.
docker-base:
	docker image inspect $(TEST_IMAGE) >/dev/null 2>&1 || .ci/base-image $(TEST_IMAGE)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --group dev
	touch $@
