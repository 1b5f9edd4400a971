PYTHON ?= python3
BIN := .venv/bin

# Other releases of torch, from conda-forge, each with a Python of its time.
TORCHES ?= 2.6.0 2.8.0 2.10.0 2.14.1
TORCH_ENVS ?= .venv/torches
OLDEST_TORCH := 2.6.0
PYTHON_FOR_2.6.0 := 3.10
PYTHON_FOR_2.8.0 := 3.11
PYTHON_FOR_2.14.1 := 3.13
CAPTURE_TESTS ?= tests/nvtx tests/pretend/gpu tests/api tests/recording tests/launch/test_endings.py tests/machine
PYTEST := -m pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-torches test-torch-pinned lint benchmarks
.PRECIOUS: $(TORCH_ENVS)/%/bin/python $(TORCH_ENVS)/%/installed

demo: .venv/installed
	$(BIN)/pyprof try examples/slow_training.py
	$(BIN)/pyprof run -o .venv/lenet.trace.json.gz examples/lenet.py
	$(BIN)/pyprof predict --on "H100 SXM" --on L4 examples/transformer.py

test: .venv/installed-dev
	$(BIN)/python $(PYTEST)

test-torches: test-torch-pinned $(TORCHES:%=test-torch-%)

test-torch-pinned: .venv/installed-dev
	$(BIN)/python $(PYTEST) $(CAPTURE_TESTS)

# conda-forge's torch.compile looks for its headers in CONDA_PREFIX.
test-torch-%: $(TORCH_ENVS)/%/installed
	CONDA_PREFIX=$(abspath $(<D)) PYTHONPATH=$(CURDIR) $(<D)/bin/python $(PYTEST) $(CAPTURE_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/installed-dev
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/everything.py
	$(BIN)/python benchmarks/distinct.py
	$(BIN)/python benchmarks/report.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints-dev.txt torch --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python -m pip install --quiet --constraint constraints-dev.txt --requirement requirements-dev.txt
	touch $@

$(TORCH_ENVS)/%/bin/python:
	micromamba create --yes --quiet --prefix $(abspath $(TORCH_ENVS)/$*) --channel conda-forge \
		python=$(or $(PYTHON_FOR_$*),3.12) pytorch-cpu=$* pip

# Nothing here pins torch, so this shows that pip leaves it in place. The oldest gets all our lowest bounds.
$(TORCH_ENVS)/%/installed: pyproject.toml | $(TORCH_ENVS)/%/bin/python
	$(@D)/bin/python -m pip install --quiet --editable . expecttest hypothesis pytest pytest-xdist transformers
	$(@D)/bin/python -m pip show torch | grep '^Version: $*'
	$(if $(filter $(OLDEST_TORCH),$*),$(@D)/bin/python -m pip install --quiet --no-warn-conflicts $(LOWEST_BOUNDS))
	touch $@

LOWEST_BOUNDS = $(shell sed -n '/^dependencies/,/^]/ s/^ *\("[^>]*\)>=\(.*"\),$$/\1==\2/p' pyproject.toml)
