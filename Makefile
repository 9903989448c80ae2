# Each target sets up what it needs. .venv never holds a framework, which proves that reading a
# dump needs none; .venv-frameworks adds TensorFlow and PyTorch.

PYTHON ?= python3
PLAIN := .venv/bin
FULL := .venv-frameworks/bin
NO_FRAMEWORK := --ignore tests/frameworks --ignore tests/test_packaging.py

# make test PYTEST='-k slices'    make fixtures CASES='v1_* tt_*'    make bench BENCH='v1-big --repeats 5'
PYTEST ?= -n auto
CASES ?= *
BENCH ?=
OLDEST ?= python3.11
NEWEST ?= python3.14

.PHONY: help demo test test-frameworks test-packaging test-all lint bench survey fixtures examples
.PHONY: test-oldest test-newest damage fuzz
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

demo: .venv/ready ## Open the example dump
	$(PLAIN)/tfdbg-cli examples/nan-loss

test: .venv/ready-to-test ## Run the tests that need no framework
	$(PLAIN)/pytest $(NO_FRAMEWORK) $(PYTEST)

test-frameworks: .venv-frameworks/ready ## Run the tests against live TensorFlow, PyTorch, Dask and S3
	$(FULL)/pytest tests/frameworks $(PYTEST)

test-packaging: .venv/ready-to-test ## Install the package as users do, and run it
	$(PLAIN)/pytest tests/test_packaging.py $(PYTEST)

test-all: test test-packaging test-frameworks ## Run every test

test-oldest: ## Run `make test` on the oldest Python and the lowest version of each dependency
	$(OLDEST) -m venv --clear .venv-oldest
	grep -v '^requires' pyproject.toml | grep -oE '[A-Za-z0-9_-]+>=[0-9.]+' | sed 's/>=/==/' > .venv-oldest/floors
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/floors --editable '.[test]'
	.venv-oldest/bin/pytest $(NO_FRAMEWORK) $(PYTEST)

test-newest: ## Run it on the newest Python and the latest of each
	$(NEWEST) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install --quiet --editable '.[test]'
	.venv-newest/bin/pytest $(NO_FRAMEWORK) $(PYTEST)

damage: .venv/ready-to-test ## Run the whole damage campaign
	$(PLAIN)/python -m tests.damage

fuzz: .venv/ready-to-test ## Fuzz each of our parsers for a minute, with the corpus in .fuzz/
	$(PLAIN)/python -m pip install --quiet atheris
	set -e; for parser in records tensor tracer lexer torch; do $(PLAIN)/python -m tests.damage.fuzz $$parser .fuzz; done

lint: .venv-frameworks/ready ## Check style and types
	$(FULL)/ruff check
	$(FULL)/ruff format --check
	$(FULL)/mypy --strict

bench: .venv-frameworks/ready ## Time tfdbg-cli beside TensorFlow's readers (2.6 GB in .bench/)
	$(FULL)/python -m pip install --quiet --editable '.[frameworks,bench]'
	$(FULL)/python -m benchmarks $(BENCH)

survey: .venv-frameworks/ready ## Find what grows faster than its job, on dumps of many shapes
	$(FULL)/python -m benchmarks.survey --slower-than 0.5

fixtures: .venv-frameworks/ready ## Record tests/fixtures/ again
	set -f; $(FULL)/python -m tests.corpus --archive tests/fixtures $(CASES)

examples: .venv-frameworks/ready ## Record the dumps in examples/ again
	rm -rf examples/nan-loss examples/session
	$(FULL)/python examples/train.py examples/nan-loss
	$(FULL)/python examples/drain.py examples/session
	$(FULL)/python examples/port.py examples/two-runs
	$(FULL)/python -m tests.corpus.scrub examples/nan-loss examples/session

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PLAIN)/python -m pip install --quiet --editable .
	touch $@

.venv/ready-to-test: .venv/ready
	$(PLAIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

.venv-frameworks/ready: pyproject.toml
	$(PYTHON) -m venv .venv-frameworks
	$(FULL)/python -m pip install --quiet --editable '.[test,lint,frameworks,remote,dask,test-servers]'
	touch $@
