PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install -q --compile-bytecode -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint pytest bench

demo: .venv/mujoco.installed
	$(BIN)/genegate train HalfCheetah-v5 --algo g2ppo --steps 1e6

quick: .venv/dev.installed
	$(BIN)/pytest -q tests/unit

test: .venv/dev.installed
	$(MAKE) -j2 lint pytest

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

pytest: .venv/dev.installed
	$(BIN)/pytest -q -n 2 --dist loadgroup

bench: .venv/dev.installed .venv-peers/installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt uv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python -e ".[$*]"
	touch $@

.venv-peers/installed: benchmarks/peers.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -c constraints.txt -r benchmarks/peers.txt
	touch $@
