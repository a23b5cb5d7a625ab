"""Which code, libraries and machine made a result."""

import platform
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

from rclib.util import machine

LIBRARIES = (
    "rclib",
    "torch",
    "numpy",
    "numba",
    "pandas",
    "lightgbm",
    "stanza",
    "spacy",
    "transformers",
    "papermill",
)


def provenance() -> dict[str, str]:
    return {"commit": commit(), "versions": versions(), "hardware": hardware()}


def commit() -> str:
    """The checkout's commit, marked if files have changed since."""
    if not (machine.PACKAGE.parent / ".git").exists():
        return "not a git checkout"
    return (
        _output("git", "-C", str(machine.PACKAGE), "describe", "--always", "--dirty=, with changes")
        or "unknown"
    )


@cache
def versions() -> str:
    found = [
        f"{name} {known.version}"
        for name in LIBRARIES
        for known in list(metadata.distributions(name=name))[:1]
    ]
    return ", ".join([f"Python {platform.python_version()}", *found])


def hardware() -> str:
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    cpu = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")),
        platform.machine(),
    )
    return ", ".join(
        [
            f"{machine.cores()} core{'s' * (machine.cores() > 1)} of {cpu}",
            *(gpus() or ["no GPU"]),
            sys.platform,
        ]
    )


def gpus() -> list[str]:
    """The names of the NVIDIA cards, found without importing torch."""
    return _output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()


def _output(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=20
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
