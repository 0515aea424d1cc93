PYTHON ?= python3
BIN := .venv/bin
SHIPPED := src/cellfix/csi/shipped
EXTRAS := train,raytrace,gis,cluster,dev
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test wheel oldest models

demo: .venv/base-installed
	$(BIN)/cellfix demo

test: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Install the built wheel outside the checkout, with no extras, and run its demo there.
wheel: .venv/dev-installed
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$$work" .; \
	$(PYTHON) -m venv "$$work/venv"; \
	"$$work/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -c constraints.txt "$$work"/*.whl; \
	cd "$$work"; venv/bin/cellfix demo

# Test with the oldest version of each dependency that pyproject.toml allows.
oldest:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	grep -oE '"[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > "$$work/floors.txt"; \
	$(PYTHON) -m venv "$$work/venv"; \
	"$$work/venv/bin/pip" install --quiet --disable-pip-version-check -c "$$work/floors.txt" --editable '.[$(EXTRAS)]'; \
	NUMBA_CACHE_DIR="$$work/numba" "$$work/venv/bin/pytest"

# Rebuild the CSI models and samples that the package ships. It takes about 12 minutes.
models: .venv/dev-installed
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/cellfix csi simulate etoile -n 1404000 -o "$$work/train.h5"; \
	$(BIN)/cellfix csi train "$$work/train.h5" --minutes 8 -o $(SHIPPED)/etoile.model; \
	$(BIN)/cellfix csi train "$$work/train.h5" --minutes 2 --ideal -o $(SHIPPED)/etoile-ideal.model
	$(BIN)/cellfix csi simulate etoile -n 50 --seed 3 -o $(SHIPPED)/samples.h5

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@ .venv/base-installed
