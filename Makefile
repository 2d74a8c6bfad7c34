# Each target first builds what it needs in .venv. It takes Python 3.11+ and a C++17 compiler.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
CPP := $(wildcard native/*.h native/*.cpp tests/stress/*.cpp)
BUILD_FLAGS ?=

.PHONY: demo test lint format bench-setup

demo: .venv/built
	@mkdir -p build
	$(BIN)/openlsh dedup examples/posts.jsonl -o build/clean.jsonl --removed build/removed.csv
	@$(BIN)/python examples/show_removed.py examples/posts.jsonl

# A file stays in one process, so that its servers start once, and the slow files start early.
test: .venv/dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/clang-format --dry-run --Werror $(CPP)

format: .venv/dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP)
	$(BIN)/python scripts/command_reference.py > docs/commands.md

bench-setup: .venv/dev
	$(PIP) --group bench

.venv/tools: constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) pip nanobind scikit-build-core cmake ninja
	@touch $@

.venv/built: .venv/tools pyproject.toml CMakeLists.txt $(wildcard native/*)
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation $(BUILD_FLAGS) --editable .
	@touch $@

# PySpark comes as source, and needs the isolated build that the editable install goes without.
.venv/dev: .venv/built
	$(PIP) pyspark
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation --editable ".[all]" --group dev
	@touch $@
