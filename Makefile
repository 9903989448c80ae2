# Each target sets up what it needs. .venv never holds a framework, which proves that reading a
# dump needs none; .venv-frameworks adds TensorFlow and PyTorch.

PYTHON ?= python3
PLAIN := .venv/bin
FULL := .venv-frameworks/bin

# make test PYTEST='-k slices'    make fixtures CASES='v1_* tt_*'    make bench BENCH='v1-big --repeats 5'
PYTEST ?= -n auto
CASES ?= *
BENCH ?=

.PHONY: help demo test test-frameworks test-packaging test-all lint bench fixtures examples
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

demo: .venv/ready ## Open the example dump
	$(PLAIN)/tfdbg-cli examples/nan-loss

test: .venv/ready-to-test ## Run the tests that need no framework
	$(PLAIN)/pytest --ignore tests/frameworks --ignore tests/test_packaging.py $(PYTEST)

test-frameworks: .venv-frameworks/ready ## Run the tests against live TensorFlow, PyTorch, Dask and S3
	$(FULL)/pytest tests/frameworks $(PYTEST)

test-packaging: .venv/ready-to-test ## Install the package as users do, and run it
	$(PLAIN)/pytest tests/test_packaging.py $(PYTEST)

test-all: test test-packaging test-frameworks ## Run every test

lint: .venv-frameworks/ready ## Check style and types
	$(FULL)/ruff check
	$(FULL)/ruff format --check
	$(FULL)/mypy --strict

bench: .venv-frameworks/ready ## Time tfdbg-cli beside TensorFlow's readers (2.6 GB in .bench/)
	$(FULL)/python -m benchmarks $(BENCH)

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
