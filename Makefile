PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, as tests often wait for a sandbox.
WORKERS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))
TEST_IMAGE := commitarena-test-base

.PHONY: demo test lint docker-base

demo: .venv/installed
	$(BIN)/commitarena demo

test: .venv/installed-dev
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict pytest_commitarena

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
