# `make` builds .venv/ from this file, then adds rclib with `pip install --no-deps -e .`
# Where there is an NVIDIA GPU it asks for pytorch-gpu in place of pytorch.
name: rclib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - filelock
  - gdown
  - ipykernel
  - ipython
  - ipywidgets
  - jinja2
  - jupyter_client
  - jupyter_core
  - jupyterlab
  - latex2mathml
  - lightgbm>=4
  - llvmlite
  - loky
  - matplotlib
  - nbclient
  - nbconvert
  - nbformat
  - numba
  - numpy
  - pandas
  - papermill
  - pillow>=9.1
  - platformdirs
  - pooch
  - pyarrow
  - pydantic>=2
  - pygments
  - pyyaml
  - requests
  - scipy
  - seaborn>=0.13
  - stanza
  - submitit
  - pytorch>=2.4
  - tqdm
  - typer
  # A parser that needs no download
  - spacy>=3.7
  - spacy-model-en_core_web_sm
  # The pretrained language model
  - huggingface_hub
  - safetensors
  - transformers>=5
  # Tests and checks
  - beautifulsoup4
  - mypy
  - psutil
  - pytest
  - pytest-xdist
  - ruff
  - selenium
  - pip:
      - import-linter
