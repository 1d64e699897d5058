# Each target does its own set-up, and repeats it only when pyproject.toml or constraints.txt has changed.

VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: help run test crash-test lint format reference constraints

help:
	@echo "make run          chat with the starter flow, in ./starter"
	@echo "make test         run the tests; ARGS='tests/cli -x' goes to pytest"
	@echo "make crash-test   kill and resume 200 runs; CRASH_ROUNDS sets another number"
	@echo "make lint         check style, types and the layers of imports"
	@echo "make format       mend what ruff can"
	@echo "make reference    write docs/nodes.md again"
	@echo "make constraints  pin the dependencies again; ARGS=--upgrade takes newer ones"

run: $(VENV)/.ready-to-run
	@test -f starter/assistant.flow.yaml || { $(BIN)/wirework init starter && echo; }
	@$(BIN)/wirework chat starter/assistant.flow.yaml $(ARGS)

test: $(VENV)/.ready-to-develop
	$(BIN)/pytest -n 2 $(ARGS)

crash-test: $(VENV)/.ready-to-develop
	CRASH_ROUNDS=$(or $(CRASH_ROUNDS),200) $(BIN)/pytest -s tests/e2e/test_crash.py $(ARGS)

lint: $(VENV)/.ready-to-develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

format: $(VENV)/.ready-to-develop
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

reference: $(VENV)/.ready-to-develop
	$(BIN)/python scripts/node_reference.py > docs/nodes.md

constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python $(BIN)/python --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	@test -n "$(PYTHON)" || { echo "Wirework needs Python 3.11 or later. Install it, or name it: make PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

$(VENV)/.ready-to-run: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Wirework into $(VENV)"
	@$(INSTALL) --editable ".[local]"
	@touch $@

$(VENV)/.ready-to-develop: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Wirework and its development tools into $(VENV)"
	@$(INSTALL) --editable . --requirement pyproject.toml --all-extras
	@touch $@ $(VENV)/.ready-to-run
