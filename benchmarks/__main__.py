"""`python -m benchmarks [NAME...]` runs benchmarks, the quick ones by default, and adds to outputs/bench.json."""

import argparse
import json
import os
import tempfile
from importlib import import_module
from typing import Any

from rclib import machine
from rclib.lab.runs.provenance import provenance
from rclib.storage import read_json, write_json

HOMES = {
    "cpu_train": "training",
    "cpu_predict": "training",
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
QUICK = ["cpu_train", "cpu_predict", "features", "gpu_train"]


def markdown(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def main() -> None:
    options = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    options.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*HOMES, "or all"]))
    names = options.parse_args().names or QUICK
    names = list(HOMES) if names == ["all"] else names
    if strange := set(names) - set(HOMES):
        options.error(f"there is no benchmark {', '.join(strange)}. Choose from {', '.join(HOMES)}.")
    out = machine.outputs_dir() / "bench.json"
    out.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = read_json(out) if out.exists() else {"speedup": {}}  # other benchmarks' figures stay
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        os.environ["RCLIB_OUTPUTS"] = scratch  # nothing is cached beforehand, and nothing is left behind
        for name in names:
            results[name] = getattr(import_module(f"benchmarks.{HOMES[name]}"), name)() | {"run_with": provenance()}
            shown = {key: value for key, value in results[name].items() if key != "run_with"}
            text = markdown(shown["table"]) if "table" in shown else json.dumps(shown, indent=1)
            print(f"{name}\n\n{text}\n", flush=True)
            results["speedup"] |= results[name].pop("speedup", {})
            results |= results[name].pop("summary", {})
            write_json(out, results)
    print(json.dumps(provenance(), indent=1), out, sep="\n")


if __name__ == "__main__":
    main()
