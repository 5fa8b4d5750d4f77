PYTHON ?= python3
# More workers than a two-core machine has: integration tests mostly wait.
JOBS ?= 3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo docs test test-cgroup-v2 test-e2e lint bench

test: lint
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=loadgroup --no-loadscope-reorder $(ARGS)

test-cgroup-v2: $(INSTALLED)
	$(BIN)/python -m tests.bed.emulator $(BIN)/python -m pytest --confcutdir=tests/cgroup_v2 \
		-p no:cacheprovider -W ignore::pytest.PytestConfigWarning $(or $(ARGS),tests/cgroup_v2)

test-e2e: $(INSTALLED)
	$(BIN)/pytest --capture=no $(ARGS) tests/e2e/test_lifecycle.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python tools/make_settings_doc.py > docs/settings.md

bench: $(INSTALLED)
	@test -n "$(NAME)" || { echo "usage: make bench NAME=plan" >&2; exit 2; }
	@$(BIN)/python -m bench.$(NAME) $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	@echo "Installing into .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]' >&2
	@touch $@
