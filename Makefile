# `make demo` and `make test` install what they need. docs/development.md lists it.
# The distribution's Python, if it will do: it is built with optimisations that a plain build from source lacks.
PYTHON ?= $(shell /usr/bin/python3 -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' 2>/dev/null || echo python3)
BIN := $(CURDIR)/.venv/bin
COLLECTIONS := $(CURDIR)/.cache/collections
LINK := $(COLLECTIONS)/ansible_collections/gpunode/provision
# One scenario that is asked for by name runs whole.
export SKIP_EXTENDED ?= $(if $(SCENARIO),,yes)
EVERY_SCENARIO := $(patsubst molecule/%/molecule.yml,%,$(wildcard molecule/*/molecule.yml))
SCENARIOS := $(or $(SCENARIO),$(filter-out $(if $(SKIP_EXTENDED),dkms vm),$(EVERY_SCENARIO)))

export PATH := $(BIN):$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(COLLECTIONS)
export MYPYPATH := $(COLLECTIONS)
export PYTHONPATH := $(CURDIR)/tests:$(COLLECTIONS)

.PHONY: demo test test-all quick bench sweep lint unit integration scenarios tools lab first-lane second-lane
ifeq ($(filter %-lane,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif
MAKEFLAGS += --no-print-directory

demo: tools
	@$(BIN)/python -m harness.demo

test: tools
	@trap '$(BIN)/python -m lab down' EXIT; \
	$(BIN)/python -m lab install && $(MAKE) $(if $(SCENARIO),scenarios,--jobs=2 first-lane second-lane)

test-all:
	@$(MAKE) test SKIP_EXTENDED=

# Unit tests can see this machine's processes, so they end before the first node starts.
first-lane:
	@$(MAKE) unit integration scenarios

# A test that needs an image which is not there yet waits for it, or builds it.
second-lane:
	@$(MAKE) lab lint >.cache/second-lane.log 2>&1; status=$$?; echo; cat .cache/second-lane.log; exit $$status

quick: tools
	$(BIN)/ruff check .
	$(BIN)/mypy -p ansible_collections.gpunode.provision.plugins
	$(BIN)/pytest -q $(addprefix tests/unit/,cluster driver report runtimes upgrade test_roles.py test_bundle.py)

bench: tools
	@trap '$(BIN)/python -m lab down' EXIT; $(BIN)/python -m lab install && $(BIN)/python -m bench $(GOALS)

sweep: tools
	@trap '$(BIN)/python -m lab down' EXIT; export SKIP_EXTENDED= KILLS=all PYTEST_ADDOPTS='-s -k killed'; \
	$(BIN)/pytest -q tests/upgrade && $(MAKE) scenarios SCENARIO=upgrade

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ansible_collections.gpunode.provision.plugins
	$(BIN)/mypy tools
	$(BIN)/lint-imports --cache-dir .cache/import-linter
	$(BIN)/ansible-lint --offline </dev/null
	$(BIN)/python -m harness.sanity

unit: tools
	$(BIN)/pytest -q tests/unit

integration: tools
	$(BIN)/pytest -q tests/containerd tests/runtimes tests/provision tests/partitions tests/upgrade tests/rpm tests/doctor tests/callers

scenarios: tools
	@set -e; for name in $(SCENARIOS); do $(BIN)/molecule test --scenario-name $$name </dev/null; done

lab: tools
	@$(BIN)/python -m lab prepare

tools: .venv/installed
	@mkdir -p $(dir $(LINK)) && ln -sfn ../../../.. $(LINK)

.venv/installed: requirements.txt requirements-dev.txt
	@tests/harness/make-venv $(PYTHON)
	@touch $@
