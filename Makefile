# `make demo` and `make test` install what they need. docs/contributing/development.md lists it.
# The distribution's Python, if it will do: it is built with optimisations that a plain build from source lacks.
PYTHON ?= $(shell /usr/bin/python3 -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' 2>/dev/null || echo python3)
BIN := $(CURDIR)/.venv/bin
COLLECTIONS := $(CURDIR)/.cache/collections
LINK := $(COLLECTIONS)/ansible_collections/gpunode/provision
JOBS ?= 2

# One scenario that is asked for by name runs whole.
export SKIP_EXTENDED ?= $(if $(SCENARIO),,yes)
TIER := PYTEST_ADDOPTS="$$PYTEST_ADDOPTS$(if $(SKIP_EXTENDED), -m 'not extended')"
# Only the integration tests of `make test` patch Ansible and Python for speed.
SHORTCUTS ?= $(if $(SKIP_EXTENDED),yes,no)

EVERY_SCENARIO := $(patsubst molecule/%/molecule.yml,%,$(wildcard molecule/*/molecule.yml))
SCENARIOS := $(or $(SCENARIO),$(filter-out $(if $(SKIP_EXTENDED),dkms vm),$(EVERY_SCENARIO)))
FOLDERS := $(sort $(notdir $(patsubst %/,%,$(dir $(wildcard tests/integration/*/test_*.py)))))
LAB_JOBS := $(SCENARIOS:%=scenario-%) $(FOLDERS:%=integration-%)
# These start first, so that short jobs are left to fill the end.
LONGEST := scenario-dra integration-provision scenario-training scenario-health scenario-upgrade scenario-kubernetes integration-partitions \
	scenario-vgpu integration-runtimes scenario-default scenario-gke_cos

# The parts of `make test-all`. A new file falls to `provision` or `runtimes`, and a new scenario to `scenarios`.
INTEGRATION_PARTS := driver provision upgrade partitions doctor runtimes
SCENARIO_PARTS := kubernetes scenarios vm
PARTS := checks $(INTEGRATION_PARTS) $(SCENARIO_PARTS)
matching = $(sort $(wildcard $(1:%=tests/integration/%.py)))
FILES.driver := $(call matching,$(addprefix provision/test_,driver* apt_systems nvswitch closed_network interruptions))
FILES.provision := $(filter-out $(FILES.driver),$(call matching,provision/test_*))
FILES.upgrade := $(call matching,upgrade/test_* repair/test_*)
FILES.partitions := $(call matching,partitions/test_* rpm/test_*)
FILES.doctor := $(call matching,doctor/test_* callers/test_*)
FILES.runtimes := $(filter-out $(foreach part,$(INTEGRATION_PARTS),$(FILES.$(part))),$(call matching,*/test_*))
SCENARIOS.kubernetes := dra kubernetes gke_cos
SCENARIOS.vm := vm
SCENARIOS.scenarios := $(filter-out $(SCENARIOS.kubernetes) $(SCENARIOS.vm),$(EVERY_SCENARIO))
ifneq ($(filter-out $(PARTS),$(PART)),)
$(error There is no part $(filter-out $(PARTS),$(PART)). Choose from: $(PARTS))
endif

export PATH := $(BIN):$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(COLLECTIONS)
export MYPYPATH := $(COLLECTIONS)
export PYTHONPATH := $(CURDIR)/tests:$(COLLECTIONS)
export LAB_SHORTCUTS := no

.PHONY: demo test test-all quick bench sweep coverage lint lint-slow docs changelog release unit integration scenarios tools lab images lab-jobs
MAKEFLAGS += --no-print-directory
# A job's output appears when it ends, and its failure stops no other job.
IN_TURN := --keep-going --jobs=1
SIDE_BY_SIDE := --keep-going --output-sync=target --jobs
WITH_LAB := trap '$(BIN)/python -m lab down' EXIT; $(BIN)/python -m lab install &&

demo: tools
	@$(BIN)/python -m harness.demo

test: tools
	@$(WITH_LAB) $(MAKE) $(IN_TURN) $(if $(SCENARIO),scenarios,part-checks lab-jobs)

test-all: tools
	@$(WITH_LAB) $(MAKE) $(IN_TURN) SKIP_EXTENDED= $(addprefix part-,$(or $(PART),$(PARTS)))

part-checks:
	@$(MAKE) $(SIDE_BY_SIDE)=3 unit lint images $(if $(SKIP_EXTENDED),,lint-slow)

$(INTEGRATION_PARTS:%=part-%): part-%:
	@$(MAKE) integration FILES='$(FILES.$*)'

$(SCENARIO_PARTS:%=part-%): part-%:
	@$(MAKE) $(SIDE_BY_SIDE)=$(JOBS) $(addprefix scenario-,$(SCENARIOS.$*))

lab-jobs:
	@$(MAKE) $(SIDE_BY_SIDE)=$(JOBS) $(filter $(LAB_JOBS),$(LONGEST)) $(filter-out $(LONGEST),$(LAB_JOBS))

quick: tools
	$(BIN)/ruff check .
	$(BIN)/mypy -p ansible_collections.gpunode.provision.plugins
	$(BIN)/pytest -q -m 'not spawns' tests/unit

bench: tools
	@$(WITH_LAB) $(BIN)/python -m bench $(GOALS)

sweep: tools
	@export KILLS=all PYTEST_ADDOPTS='-s -k killed'; $(WITH_LAB) \
	$(BIN)/pytest -q tests/integration/upgrade && $(MAKE) scenarios SCENARIO=upgrade SKIP_EXTENDED=

# OF names the goals to measure, and APPEND=yes adds to the last measurement.
coverage: tools
	@$(BIN)/python -m harness.measured $(if $(APPEND),--append) $(MAKE) $(IN_TURN) $(or $(OF),test)

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p ansible_collections.gpunode.provision.plugins
	$(BIN)/mypy tools
	$(BIN)/lint-imports --cache-dir .cache/import-linter
	$(BIN)/ansible-lint --offline </dev/null
	$(BIN)/python -m harness.changelog check
	$(BIN)/python -m harness.reference check
	$(BIN)/python -m harness.sanity

lint-slow: tools
	$(BIN)/python -m harness.sanity --slow

docs: tools
	$(BIN)/python -m harness.reference write

changelog: tools
	$(BIN)/python -m harness.changelog write

release: tools
	$(BIN)/python -m harness.changelog release

# Simulated nodes look through this machine's processes, so each worker sees only its own.
unit: tools
	$(BIN)/pytest -q --dist=loadfile --tx='$(JOBS)*popen//python=$(CURDIR)/tests/harness/own-processes $(BIN)/python' tests/unit

# The tests of a file share their nodes, so a file stays with one worker.
integration: tools
	LAB_SHORTCUTS=$(SHORTCUTS) $(TIER) $(BIN)/pytest -q --dist=loadfile -n $(JOBS) $(or $(FILES),tests/integration)

integration-%: tools
	LAB_SHORTCUTS=$(SHORTCUTS) LAB_NAMESPACE=$* $(TIER) $(BIN)/pytest -q tests/integration/$*

scenarios: $(SCENARIOS:%=scenario-%)

scenario-%: tools
	$(TIER) $(BIN)/molecule test --scenario-name $* </dev/null

lab: tools
	@$(BIN)/python -m lab prepare

# A test that needs another image builds it.
images: tools
	@$(BIN)/python -m lab prepare $(addprefix --platform=,debian13 debian12 ubuntu2404 ubuntu2204 debian13-engines alma9)

tools: .venv/installed $(LINK)

$(LINK):
	@mkdir -p $(@D) && ln -sfn ../../../.. $@

.venv/installed: requirements.txt requirements-dev.txt
	@tests/harness/make-venv $(PYTHON)
	@touch $@
