# Every target first sets up .venv/, if that has not been done.
#   make report [DATASET=demo]   run the notebooks, and write outputs/<dataset>/report.html
#   make test                    the tests, except the slow ones
#   make lab                     JupyterLab
#   make lint                    ruff, mypy and import-linter
#   make bench [BENCH=all]       the quick benchmarks, or those named
#   make gpu                     the tests and the benchmark that need an NVIDIA GPU

DATASET = demo
# Set CONDA= to use venv and pip even where conda is installed.
# Without the `;`, make before 4.3 would look for a program called `command`. The variables are set by conda's activation.
CONDA = $(or $(firstword $(foreach tool,micromamba mamba conda,$(if $(shell command -v $(tool);),$(tool)))),$(MAMBA_EXE),$(CONDA_EXE))
PYTHON = python3

VENV = PATH="$$PWD/.venv/bin:$$PATH" JUPYTER_PREFER_ENV_PATH=1
ONE_THREAD = OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
CORES = $$(.venv/bin/python -c "from rclib.util.machine import cores; print(cores())")

.PHONY: report test lab lint bench gpu setup

report: setup
	$(VENV) .venv/bin/rclib run "$(DATASET)"

test: setup
	$(VENV) $(ONE_THREAD) .venv/bin/python -m pytest -m "not slow" -n $(CORES) --dist worksteal

# JupyterLab starts each kernel in notebooks/, where a relative path would mean something else.
lab: setup
	@for name in RCLIB_DATA RCLIB_OUTPUTS; do \
	    path=$$(printenv $$name); \
	    case "$$path" in "" | /* | "~"*) ;; *) export "$$name=$$PWD/$$path" ;; esac; \
	done; \
	$(VENV) exec .venv/bin/python -m jupyterlab --LabApp.default_url=/lab/tree/notebooks/01_data_stats.ipynb

lint: setup
	.venv/bin/python -m ruff check .
	.venv/bin/python -m ruff format --check .
	.venv/bin/python -m mypy
	.venv/bin/lint-imports --no-logo

bench: setup
	$(VENV) .venv/bin/python -m benchmarks $(BENCH)

gpu: setup
	@.venv/bin/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch sees no CUDA device.')"
	$(VENV) .venv/bin/python -m pytest -m gpu; tests=$$?; \
	$(VENV) .venv/bin/python -m benchmarks gpu_train gpu_launches && exit $$tests

# .venv/ is made anew if it is missing, half made or moved, and updated in place if the dependencies have changed.
# The mark of a half-made one lies outside it, because conda wants to create the folder itself.
UNFINISHED = outputs/.venv-unfinished
setup:
	@set -e; here=$$(pwd -P); wanted=$$(cat environment.yml pyproject.toml | cksum); \
	if [ -e $(UNFINISHED) ] || [ ! -x .venv/bin/python ] || \
	    { [ -e .venv/.home ] && [ "$$(cat .venv/.home)" != "$$here" ]; }; then \
	    mkdir -p outputs; touch $(UNFINISHED); rm -rf .venv; action=create; \
	elif [ -e .venv/.ready ] && [ "$$(cat .venv/.ready)" = "$$wanted" ]; then exit 0; \
	else action=update; fi; \
	torch=pytorch; cuda=; \
	if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then torch=pytorch-gpu; cuda=,cuda; fi; \
	if [ -n "$(CONDA)" ] && { [ $$action = create ] || [ -d .venv/conda-meta ]; }; then \
	    echo "Setting up .venv with $(CONDA)"; \
	    scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	    sed -e "s/- pytorch/- $$torch/" -e '/- --editable/d' environment.yml | \
	        awk -v cuda="$$cuda" '{ print } cuda && /- pytorch/ { print "  - cuda-bindings" }' > "$$scratch/environment.yml"; \
	    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
	        "$(CONDA)" env $$action --prefix "$$here/.venv" --file "$$scratch/environment.yml"; \
	    .venv/bin/python -m pip install --quiet --no-deps --editable .; \
	else \
	    if [ "$$(uname)" = Darwin ]; then \
	        echo "On macOS, pip's torch and LightGBM crash in one process. Use conda: install micromamba or Miniforge." >&2; \
	        exit 1; \
	    fi; \
	    echo "Setting up .venv with pip"; \
	    if [ $$action = create ]; then \
	        "$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	            echo "rclib needs Python 3.11 or later. Name one, as in make PYTHON=python3.12, or install micromamba." >&2; \
	            exit 1; }; \
	        "$(PYTHON)" -m venv .venv; \
	    fi; \
	    .venv/bin/python -m pip install --editable ".[dev,spacy,lm$$cuda]"; \
	    echo "spaCy's English model is not on PyPI. To add it: .venv/bin/python -m spacy download en_core_web_sm"; \
	fi; \
	echo "$$here" > .venv/.home; echo "$$wanted" > .venv/.ready; rm -f $(UNFINISHED)
