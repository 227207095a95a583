PYTHON ?= python3
BIN := .venv/bin
# Without cached bytecode, importing torch and Lightning takes nearly three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test lint notebooks installation demo bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[dev,sam]"
	$(BIN)/python -c "import motionrec.cli.main, motionrec.workflows.train, timm"
	touch $@

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

notebooks: install
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute --timeout 600 notebooks/*.ipynb

installation: install
	.ci/installation

# ONLY=name... chooses among the scripts in benchmarks/.
bench: install
	$(BIN)/python benchmarks/run.py $(ONLY)

demo: install
	$(BIN)/python train.py experiment=liris_hms hydra.run.dir=outputs/demo/tubes
