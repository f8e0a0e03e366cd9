PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS := $(VENV)/floors
# Playwright and what it needs differ by Python; see pyproject.toml.
UNPINNED := pip setuptools playwright greenlet pyee
# Updates come last, since they uninstall.
BOOTED_PARTS ?= $(patsubst %,tests/appliance/booted_%.py,away coral update)

.PHONY: soak run test test-floors lint bench constraints image image-test

run: $(VENV)/.run ## the filter, with a demo gallery
	$(BIN)/hearthgate serve --demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=auto $(ARGS)

test-floors: $(VENV)/.dev ## the tests, with each dependency at the lowest version that pyproject.toml allows
	$(BIN)/python -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --disable-pip-version-check uv
	$(FLOORS)/bin/uv pip compile --python $(FLOORS) --extra audit --resolution lowest-direct --only-binary :all: \
		--no-annotate pyproject.toml > $(FLOORS)/floors.txt
	$(FLOORS)/bin/uv pip install --python $(FLOORS) -c $(FLOORS)/floors.txt -e '.[test]'
	XDG_CACHE_HOME=$(abspath $(FLOORS))/cache $(FLOORS)/bin/pytest --numprocesses=auto $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.dev ## see docs/performance.md
	$(BIN)/python -m tests.benchmarks $(ARGS)

image: $(VENV)/.run ## a card image in dist/; see docs/box.md
	VENV=$(VENV) image_build/build.sh $(ARGS)

image-test: $(VENV)/.dev ## boots that image in QEMU
	$(BIN)/pytest tests/appliance/booted.py $(BOOTED_PARTS) --verbose --capture=no --timeout=0 $(ARGS)

soak: $(VENV)/.dev ## needs root, libfaketime and wireguard-go, and fails without them
	SOAK_SECONDS=1200 $(BIN)/pytest --capture=no --fail-on-skip tests/e2e/test_soak.py

constraints: ## pin what the environment holds now
	$(BIN)/pip list --format=freeze --exclude-editable $(addprefix --exclude=,$(UNPINNED)) > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Hearthgate needs Python 3.11 or later." * (sys.version_info < (3, 11)) or 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check -c constraints.txt -e '.[test,lint]'
	touch $@ $(VENV)/.run
