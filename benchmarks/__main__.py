"""`python -m benchmarks [NAME...]` runs them, or the quick ones, and adds to outputs/bench.json."""

import argparse
import json
import os
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from rclib import RclibError
from rclib.lab.runs.provenance import provenance
from rclib.util import machine
from rclib.util.storage import read_json, write_json

HOMES = {
    "peak": "peak",
    "cpu_train": "cpu",
    "cpu_predict": "cpu",
    "cores": "cores",
    "record": "record",
    "gpu_train": "training",
    "gpu_launches": "training",
    "shapes": "shapes",
    "readers": "readers",
    "features": "features",
    "scale": "scale",
    "cloze": "cloze",
    "language_model": "language_model",
    "typed_questions": "typed_questions",
    "busy": "busy",
}
QUICK = ["peak", "cpu_train", "cpu_predict", "features", "gpu_train"]


def markdown(rows: list[list[str]]) -> str:
    header = rows[0]
    rule = ["---"] * len(header)
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, rule, *rows[1:]])


def read_command() -> tuple[list[str], dict[str, str]]:
    """The benchmarks to run, and the parameters to change."""
    options = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    choices = ", ".join([*HOMES, "or all"])
    options.add_argument(
        "words", nargs="*", metavar="NAME", help=f"{choices}. `record` also takes PARAMETER=VALUE."
    )
    words = options.parse_args().words
    changes = dict(word.split("=", 1) for word in words if "=" in word)
    names = [word for word in words if "=" not in word] or QUICK
    if names == ["all"]:
        names = [name for name in HOMES if name != "record"]  # which needs the stories
    strange = set(names) - set(HOMES)
    if strange:
        options.error(
            f"there is no benchmark {', '.join(strange)}. Choose from {', '.join(HOMES)}."
        )
    if changes and "record" not in names:
        options.error("only `record` takes parameters.")
    return names, changes


def main() -> None:
    names, changes = read_command()
    out = machine.outputs_dir() / "bench.json"
    out.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"speedup": {}}
    if out.exists():  # other benchmarks' figures stay
        results = read_json(out)
    for name in names:
        try:
            result = run(name, changes)
        except RclibError as error:
            raise SystemExit(str(error)) from None
        text = markdown(result["table"]) if "table" in result else json.dumps(result, indent=1)
        print(f"{name}\n\n{text}\n", flush=True)
        results["speedup"] |= result.pop("speedup", {})
        results |= result.pop("summary", {})
        results[name] = result | {"run_with": provenance()}
        write_json(out, results)
    print(json.dumps(provenance(), indent=1), out, sep="\n")


def run(name: str, changes: dict[str, str]) -> dict[str, Any]:
    """Nothing is cached beforehand or left behind, but for the corpus that `record` rebuilds."""
    benchmark = getattr(import_module(f"benchmarks.{HOMES[name]}"), name)
    if name == "record":
        return benchmark(**changes)
    with (
        TemporaryDirectory(dir=machine.outputs_dir()) as scratch,
        patch.dict(os.environ, RCLIB_OUTPUTS=scratch),
    ):
        return benchmark()


if __name__ == "__main__":
    main()
