PYTHON ?= python3
BIN := .venv/bin
# Without cached bytecode, importing torch and Lightning takes nearly three times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install test lint notebooks installation demo demo-horse bench gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[dev,onnx,sam]"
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
	PATH="$(abspath $(BIN)):$$PATH" MOTIONREC_QUICK=1 $(BIN)/jupyter-execute --timeout 600 notebooks/*.ipynb

installation: install
	.ci/installation

# ONLY=name... chooses among the scripts in benchmarks/.
bench: install
	$(BIN)/python benchmarks/run.py $(ONLY)

# Runs everything end to end on a GPU, or else on the CPU, within eight minutes. ONLY=name... chooses among its stages.
# It downloads nothing, so it uses .venv if that has been set up, and otherwise the environment of PYTHON.
gpu-check:
	$(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py $(ONLY)

demo: install
	rm -rf outputs/demo/tubes
	$(BIN)/python train.py experiment=liris_hms hydra.run.dir=outputs/demo/tubes
	$(MAKE) demo-horse

# From a generated video to a gait report; and from generated markers, keypoints and masks, through the fit, to one
# with the classifier's answer.
demo-horse: install
	rm -rf outputs/demo/fit outputs/demo/lameness outputs/demo/gait outputs/demo/video
	$(BIN)/python -m motionrec.samples.trot_video outputs/demo/trot.mp4
	$(BIN)/motionrec gait outputs/demo/trot.mp4 --height 1.6 --out outputs/demo/video
	$(BIN)/python train.py experiment=hsmal_fit hydra.run.dir=outputs/demo/fit
	$(BIN)/python train.py experiment=lameness hydra.run.dir=outputs/demo/lameness
	$(BIN)/motionrec gait outputs/demo/fit/fit.npz --run outputs/demo/lameness --out outputs/demo/gait
	@echo "Reports, all from generated samples:"; ls outputs/demo/*/report.html
