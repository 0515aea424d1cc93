PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
SHIPPED := src/cellfix/csi/shipped
EXTRAS := train,raytrace,gis,cluster,dev
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt

# Packages are installed uncompiled, so each command of the tests would otherwise compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint wheel models

demo: .venv/base-installed
	$(BIN)/cellfix demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Check that the wheel holds all of the source, and that the demo needs no extra. It runs from src, whose compiled
# loops the tests then find ready.
wheel:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(PYTHON) -m venv "$$work/venv"; \
	"$$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -c constraints.txt .; \
	diff -r -x __pycache__ src/cellfix "$$work"/venv/lib/*/site-packages/cellfix; \
	cd "$$work"; PYTHONPATH="$(CURDIR)/src" venv/bin/cellfix demo

# Rebuild the CSI models and samples that the package ships. It takes about 12 minutes.
models: .venv/dev-installed
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/cellfix csi simulate etoile --heard-only -n 1404000 -o "$$work/train.h5"; \
	$(BIN)/cellfix csi train "$$work/train.h5" --network geometric --minutes 8 -o $(SHIPPED)/etoile.model; \
	$(BIN)/cellfix csi train "$$work/train.h5" --network geometric --minutes 2 --ideal -o $(SHIPPED)/etoile-ideal.model
	$(BIN)/cellfix csi simulate etoile --heard-only -n 50 --seed 3 -o $(SHIPPED)/samples.h5

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@ .venv/base-installed
