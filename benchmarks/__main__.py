"""`python -m benchmarks [NAME...]` runs the benchmarks, all by default, and writes bench.json in the outputs folder."""

import argparse
import json
import os
import tempfile
from importlib import import_module
from typing import Any

from rclib import machine
from rclib.runs.provenance import provenance
from rclib.storage import read_json, write_json

HOMES = {
    "cpu_train": "training",
    "cpu_predict": "training",
    "gpu_train": "training",
    "features": "features",
    "scale": "scale",
    "cloze": "cloze",
    "language_model": "language_model",
    "busy": "busy",
}


def main() -> None:
    options = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    options.add_argument("names", nargs="*", metavar="NAME", help=", ".join(HOMES))
    names = options.parse_args().names or list(HOMES)
    if strange := set(names) - set(HOMES):
        options.error(f"there is no benchmark {', '.join(strange)}. Choose from {', '.join(HOMES)}.")
    out = machine.outputs_dir() / "bench.json"
    out.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = read_json(out) if out.exists() else {"speedup": {}}  # other benchmarks' figures stay
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        os.environ["RCLIB_OUTPUTS"] = scratch  # nothing is cached beforehand, and nothing is left behind
        for name in names:
            results[name] = getattr(import_module(f"benchmarks.{HOMES[name]}"), name)() | {"run_with": provenance()}
            print(name, json.dumps(results[name], indent=1), flush=True)
            results["speedup"] |= results[name].pop("speedup", {})
            write_json(out, results)
    print(out)


if __name__ == "__main__":
    main()
