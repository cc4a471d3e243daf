PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile

.PHONY: demo test lint benchmark gpu

demo: .venv/installed
	$(BIN)/voxcube generate --category chair --seed 0 -o demo/chair.glb
	$(BIN)/voxcube convert demo/chair.glb demo/chair.png

test: .venv/installed-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

gpu: .venv/installed-test .venv/installed-peers
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'PyTorch sees no GPU'"
	$(BIN)/python -m pytest -k cuda
	$(BIN)/python -m benchmarks --device cuda $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python scripts/install_torch.py
	$(PIP) --editable .
	touch $@

.venv/installed-peers: .venv/installed benchmarks/requirements.txt benchmarks/requirements-bare.txt
	$(PIP) -r benchmarks/requirements.txt
	$(PIP) --no-deps -r benchmarks/requirements-bare.txt
	touch $@

.venv/installed-%: .venv/installed
	$(PIP) --editable ".[$*]"
	touch $@
