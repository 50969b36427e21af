# `make demo` and `make test` each set up all that they need, in .venv.

PYTHON ?= python3
MODEL = local
VENV = .venv
BIN = $(VENV)/bin

# The tests start pytest in a sandbox hundreds of times, and it reuses the plugins that the first one compiled.
unexport PYTHONDONTWRITEBYTECODE

ifneq ($(shell command -v uv),)
CREATE = uv venv --quiet --allow-existing --python $(PYTHON) $(VENV)
INSTALL = uv pip install --quiet --compile-bytecode --python $(BIN)/python
else
CREATE = $(PYTHON) -m venv $(VENV)
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
endif

# Prints a field of the latest run's report, or nothing when there is no run.
LATEST = $(BIN)/fleet show --home . --json 2>/dev/null \
	| $(BIN)/python -c 'import json, sys; print(json.load(sys.stdin)["$(1)"])' 2>/dev/null

.PHONY: demo test lint bench install

# `partial`, `failed` and a crash all exit 1, so the run's own report tells them apart.
demo: $(VENV)/.demo
	@rm -rf .demo/tally && mkdir -p .demo && cp -R examples/tally .demo/tally
	@before=$$($(call LATEST,run_id)); \
	$(BIN)/fleet run --home . --model '$(MODEL)' --workspace .demo/tally - < examples/tally-goal.txt; \
	code=$$?; \
	[ $$code = 1 ] && [ "$$($(call LATEST,run_id))" != "$$before" ] \
		&& [ "$$($(call LATEST,status))" = partial ] || exit $$code

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/fleet check --home .

bench: $(VENV)/.dev
	$(BIN)/python benchmarks/compare.py

install: $(VENV)/.dev

# The example's own tests need pytest.
$(VENV)/.demo: PACKAGES = --editable '.[local]' pytest
$(VENV)/.dev: PACKAGES = --editable '.[dev]'

$(VENV)/.demo $(VENV)/.dev: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Fleet needs Python 3.11 or newer, and $(PYTHON) is: $$($(PYTHON) --version 2>&1)" >&2; \
		echo "Install a newer one and name it, for example: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 2; }
	@echo "Installing Fleet into $(VENV)" >&2
	@[ -x $(BIN)/pip ] || $(CREATE)
	@$(INSTALL) $(PACKAGES)
	@touch $@
