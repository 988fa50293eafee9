# Needs only Python 3.11 or later. `make PYTHON3=python3.13 ...` picks the interpreter for a new .venv.
PYTHON3 ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The markers of tests that need more than Python, or more time. scripts/real/MARKER.sh installs what each needs.
REAL := $(basename $(notdir $(wildcard scripts/real/*.sh)))
ONLY ?= $(REAL)
empty :=
any = $(subst $(empty) $(empty), or ,$(strip $(1)))

.PHONY: demo test lint test-real bench simulate-faults

demo: .venv/installed
	$(BIN)/hanse demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not ($(call any,$(REAL)))"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: .venv/installed-dev
	$(if $(filter-out $(REAL),$(ONLY)),$(error ONLY must be among: $(REAL)))
	for marker in $(ONLY); do PYTHON=$(CURDIR)/$(BIN)/python bash scripts/real/$$marker.sh || exit; done
	$(BIN)/pytest -q -n 3 --dist loadfile -m "$(call any,$(ONLY))"

# It takes about 9 minutes, or 16 with BENCH=--soak. Without root it leaves out kube-scheduler.
bench: .venv/installed
	$(INSTALL) hyperqueue==0.27.0 psutil
	[ "$$(id -u)" != 0 ] || sh scripts/real/kubernetes.sh
	$(BIN)/python benchmarks/table.py $(BENCH)

STEPS ?= 100000
SEED ?= 1000
simulate-faults: .venv/installed-dev
	$(BIN)/python -m tests.faults.simulation --steps $(STEPS) --seed $(SEED)
	$(BIN)/python -m tests.faults.peering --steps $(STEPS) --seed $(SEED)

$(BIN)/python:
	@$(PYTHON3) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "hanse needs Python 3.11 or later")'
	$(PYTHON3) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	touch $@ .venv/installed
