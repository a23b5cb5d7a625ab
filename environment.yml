# `conda env create -f environment.yml`, in a checkout, makes the environment `rclib`; `make` builds .venv/ from this too.
# Where there is an NVIDIA GPU, `make` asks for pytorch-gpu in place of pytorch, and adds cuda-bindings.
name: rclib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - beautifulsoup4>=4.12
  - filelock>=3.13
  - gdown>=5.2
  - ipykernel>=6.17
  - ipython>=7.34
  - ipywidgets>=7.7.1
  - jinja2>=3.1.2
  - joblib>=1.5
  - jupyter_client>=7.4.9
  - jupyter_core>=5.3
  - jupyterlab>=4.2
  - latex2mathml>=3.77
  - lightgbm>=4.5
  - llvmlite>=0.43
  - loky>=3.4.1
  - matplotlib-base>=3.9  # without Qt
  - nbclient>=0.10
  - nbconvert>=7.16.6
  - nbformat>=5.10.4
  - numba>=0.60
  - numpy>=2.0
  - pandas>=2.2.2
  - papermill>=2.6
  - platformdirs>=4.2
  - pyarrow>=17
  - pydantic>=2.9
  - requests>=2.32.3
  - ruamel.yaml>=0.18.6
  - scipy>=1.13
  - seaborn>=0.13.2
  - stanza>=1.10.1
  - submitit>=1.5.2
  - pytorch>=2.6
  - tqdm>=4.66.3
  - typer>=0.16
  - urllib3>=2.2.2
  # A parser that needs no download
  - spacy>=3.8.7
  - spacy-model-en_core_web_sm
  # Language models
  - huggingface_hub>=1.3
  - safetensors>=0.4.3
  - transformers>=5
  # Tests and checks
  - mypy
  - psutil
  - pytest
  - pytest-xdist
  - pyyaml
  - ruff
  - selenium
  - pip:
      - import-linter
      - --editable .
