"""The two lists of dependencies agree with the code, and the Makefile sets up from them."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

import rclib

ROOT = Path(__file__).parents[1]
LOCK = ROOT / "environment.lock.yml"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {
    *PROJECT["dependencies"],
    *(name for extra in PROJECT["optional-dependencies"].values() for name in extra),
}
EXTRAS = PROJECT["optional-dependencies"]
ON_ANY_MACHINE = REQUIRED - {*EXTRAS["cuda"], *EXTRAS["harness"]}

# Stands in for micromamba, and leaves a `python` that only says how it was called.
CONDA = """#!/bin/sh
echo "$2 $(grep -oE -- '- (pytorch[a-z-]*|cuda-bindings|--editable)' "$6" | xargs)" >> calls
mkdir -p "$4/bin" "$4/conda-meta"
printf '#!/bin/sh\\necho "$* data=$RCLIB_DATA outputs=$RCLIB_OUTPUTS"\\n' > "$4/bin/python"
chmod +x "$4/bin/python"
[ -z "$INTERRUPT" ]
"""


def test_conda_and_pip_install_the_same_packages():
    environment = yaml.safe_load((ROOT / "environment.yml").read_text())
    *named, from_pip = environment["dependencies"]
    conda = {*named, *from_pip["pip"]} - {"python=3.12", "pip", "spacy-model-en_core_web_sm"}
    conda.remove("--editable .")  # rclib itself, without which the notebooks cannot start
    assert {
        name.replace("pytorch", "torch").replace("-base", "").replace("_", "-") for name in conda
    } == ON_ANY_MACHINE
    assert environment["channels"] == ["conda-forge", "nodefaults"]


def test_every_dependency_has_a_lowest_version():
    assert [
        name for name in REQUIRED - set(PROJECT["optional-dependencies"]["dev"]) if ">=" not in name
    ] == []


def test_every_import_is_declared():
    imported = set()
    for file in (ROOT / "rclib").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    outside = imported - sys.stdlib_module_names - {"rclib"}
    known_as = {
        "bs4": "beautifulsoup4",
        "yaml": "pyyaml",
        "ruamel": "ruamel.yaml",
        "cuda": "cuda-bindings",
        "thinc": "spacy",  # which it comes with
    }
    packages = {known_as.get(name, name.lower().replace("_", "-")) for name in outside}
    assert packages - {re.match(r"[\w.-]+", name)[0] for name in REQUIRED} == set()


def test_the_lock_file_pins_every_dependency_within_its_range():
    *conda, from_pip = yaml.safe_load(LOCK.read_text())["dependencies"]
    pinned = {
        name.replace("_", "-"): version
        for name, version, *_ in (re.split("=+", line) for line in conda + from_pip["pip"])
    }
    pinned |= {"torch": pinned["pytorch"], "matplotlib": pinned["matplotlib-base"]}
    for requirement in map(Requirement, ON_ANY_MACHINE):
        assert pinned[requirement.name] in requirement.specifier


def test_the_citation_names_this_version():
    assert (
        yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"]
        == PROJECT["version"]
        == rclib.__version__
    )


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path.resolve() / "a checkout"
    (folder / "tools").mkdir(parents=True)
    for name in ("Makefile", "environment.yml", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    for name, script in (("micromamba", CONDA), ("nvidia-smi", '#!/bin/sh\necho "$CARDS"')):
        (folder / "tools" / name).write_text(script)
        (folder / "tools" / name).chmod(0o755)
    return folder


def make(checkout, *words, **variables):
    """RCLIB_TEST_MAKE may name another make: .ci/run gives one from before 4.3, as macOS has."""
    environment = {"PATH": f"{checkout / 'tools'}:{os.environ['PATH']}", **variables}
    return subprocess.run(
        [os.environ.get("RCLIB_TEST_MAKE", "make"), *(words or ["setup"])],
        cwd=checkout,
        env=environment,
        capture_output=True,
        text=True,
    )


def calls(checkout):
    return (checkout / "calls").read_text().splitlines()


def test_set_up_is_done_once_and_again_if_interrupted(checkout):
    assert make(checkout, INTERRUPT="1").returncode
    assert make(checkout).returncode == make(checkout).returncode == 0
    assert calls(checkout) == ["create - pytorch"] * 2


def test_new_dependencies_update_and_a_move_recreates(checkout):
    make(checkout)
    with (checkout / "environment.yml").open("a") as file:
        file.write("  - another\n")
    make(checkout)
    moved = checkout.rename(checkout.with_name("moved"))
    make(moved)
    assert [call.split()[0] for call in calls(moved)] == ["create", "update", "create"]


def test_a_gpu_gets_a_cuda_torch(checkout):
    make(checkout, CARDS="GPU 0: NVIDIA A100")
    assert calls(checkout) == ["create - pytorch-gpu - cuda-bindings"]


def test_macos_without_conda_is_told_at_once(checkout):
    (checkout / "tools" / "uname").write_text("#!/bin/sh\necho Darwin")
    (checkout / "tools" / "uname").chmod(0o755)
    done = make(checkout, "setup", "CONDA=")
    assert done.returncode and "Use conda" in done.stderr and not (checkout / ".venv").exists()


def test_relative_folders_keep_their_meaning_in_jupyterlab(checkout):
    said = make(checkout, "lab", RCLIB_DATA="/my data", RCLIB_OUTPUTS="my outputs").stdout
    assert said.endswith(
        f"notebooks/01_data_stats.ipynb data=/my data outputs={checkout}/my outputs\n"
    )
