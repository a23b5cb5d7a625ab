"""A day's work, and ways to cut it short.

`python -m tests.mishaps kill|fill FOLDER` works until it gets through. Each attempt is a process of
its own. Between attempts, `check` makes sure that nothing finished has changed and that every file
with its final name opens. What happened is printed as JSON.
"""

import errno
import json
import os
import re
import resource
import signal
import sys
import traceback
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import torch
import torch._dynamo  # optimisers import it, which each attempt would otherwise pay for

from rclib import Study
from rclib.ingest.cloze import build_cloze
from rclib.lab.analysis.mistakes.label_files import save_label
from rclib.lab.launch.starter import copy_out
from rclib.lab.report import write_report
from rclib.lab.runs import inputs
from rclib.lab.systems import ranker
from tests.ingest.cloze.newsroom import ListTagger
from tests.made import ScriptedParser

OPENERS = {
    ".json": lambda file: json.loads(file.read_text()),
    ".jsonl": lambda file: [json.loads(line) for line in file.read_text().splitlines()],
    ".parquet": pd.read_parquet,
    ".npy": np.load,
    ".npz": lambda file: dict(np.load(file)),
    ".csv": pd.read_csv,
    ".pt": lambda file: torch.load(file, weights_only=True),
    ".txt": lambda file: file.name != "forest.txt" or lgb.Booster(model_file=file),
    ".html": lambda file: file.read_text().index("</html>"),
}
# These may go once the work is finished.
TEMPORARY = ("checkpoint.pt", "unfinished.json", "started.json")
FULL = 28  # the exit status of an attempt that was told of the full disk in a proper way


def work(folder):
    """Write corpora, parses, readings, checkpoints, runs, tables, labels and reports."""
    ranker.choose_parser = inputs.choose_parser = lambda *_: ScriptedParser()
    ScriptedParser.name = "spacy"
    build_cloze(folder.parent / "stories", folder / "rebuilt", ListTagger())
    study = Study("demo", demo_passages=20, epochs=2, hidden_size=4, trees=3, device="cpu")
    for system in ("classifier", "stanford_reader"):
        study.run(system)
    if (folder.parent / "model").exists():
        study.run(
            "best",
            language_model=folder.parent / "model",
            lm_questions=8,
            lm_tune_layers=1,
            epochs=1,
        )
    study.save_table("results", study.results())
    for id in ("a", "b"):
        save_label(folder / "labels.csv", id, "exact_match")
    write_report(study.settings)
    if not (folder / "published").exists():
        write_report(study.settings, folder / "published")
    copy_out(folder / "project")


def visible(folder):
    names = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return [
        name
        for name in names
        if not any(part.startswith(".") or ".draft" in part for part in name.parts)
    ]


def check(folder, finished):
    for name in visible(folder):
        OPENERS.get(name.suffix, str)(folder / name)
        marks = [
            folder / parent / mark
            for parent in name.parents
            for mark in ("run.json", "manifest.json")
        ]
        if any(mark.exists() for mark in marks) and name.name not in TEMPORARY:
            finished.setdefault(name, (folder / name).read_bytes())
    assert all((folder / name).read_bytes() == content for name, content in finished.items())


def kind(path):
    if path.suffix == ".crc":
        return "checksum"
    return re.sub(r"[0-9a-f]{16}|\d+", "#", "copy" if "project" in path.parts else path.name)


def die_in_a_new_kind_of_write(log):
    """Be killed with half of the file written or, next time, just after it has taken its name."""
    replace = Path.replace
    done = log.read_text().splitlines()

    def replace_or_die(scratch, path):
        if f"during {kind(path)}" not in done:
            moment = f"during {kind(path)}"
            for file in [scratch, *scratch.rglob("*")]:
                if file.is_file():
                    os.truncate(file, file.stat().st_size // 2)
        elif f"after {kind(path)}" not in done:
            moment = f"after {kind(path)}"
            replace(scratch, path)
        else:
            return replace(scratch, path)
        log.write_text("\n".join([*done, moment]))
        os.kill(os.getpid(), signal.SIGKILL)

    Path.replace = replace_or_die


def run_out_of_room(room):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))


def attempt(folder, mishap):
    child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        mishap()
        work(folder)
        os._exit(0)
    except BaseException as error:
        if isinstance(error, OSError) and error.errno in (errno.EFBIG, errno.ENOSPC):
            os._exit(FULL)
        traceback.print_exc()
        os._exit(1)


def main(how, folder):
    os.environ["RCLIB_OUTPUTS"] = str(folder / "outputs")
    log, finished, statuses = folder.with_suffix(".log"), {}, []
    log.touch()
    if (folder.parent / "model").exists():
        import transformers.models.roberta.modeling_roberta  # noqa: F401 (once, not in each attempt)
    mishaps = {
        "kill": lambda: die_in_a_new_kind_of_write(log),
        "fill": lambda: run_out_of_room(int(100 * 1.6 ** len(statuses))),
        "nothing": lambda: None,
    }
    while not statuses or statuses[-1] in (-signal.SIGKILL, FULL):
        statuses.append(attempt(folder, mishaps[how]))
        check(folder, finished)
        assert len(statuses) < 100
    print(json.dumps({"statuses": statuses, "moments": log.read_text().splitlines()}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
