"""The `rules` tagger against spaCy in `rclib build-cloze`: its speed, and how many questions agree.

`python -m benchmarks.cloze [STORIES]` takes the stories from a path, or else from `cnn_stories` in
RCLIB_TEST_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from rclib.ingest.cloze.stories import Story, read_stories
from rclib.ingest.parsers import SPACY_MODEL, spacy_folder
from rclib.util import machine
from scripts.count_rules_words import COUNTED

STORIES = 2_000


def cloze(path: Path | None = None, stories: int = STORIES, skip: int = COUNTED) -> dict[str, Any]:
    """`skip` passes over the stories from which the tagger's lists were counted."""
    if path is None and os.environ.get("RCLIB_TEST_DATA"):
        path = Path(os.environ["RCLIB_TEST_DATA"], "cnn_stories")
    if path is None or not spacy_folder(SPACY_MODEL):
        needs = f"spaCy's {SPACY_MODEL}, and stories in RCLIB_TEST_DATA/cnn_stories"
        return {"skipped": f"It needs {needs}."}
    readable = (story for story in read_stories(path) if isinstance(story, Story))
    chosen = list(islice(readable, skip, skip + stories))
    if not chosen:
        reason = f"{path} has no more than the {skip:,} stories that are passed over."
        return {"skipped": f"{reason} Use --skip 0."}

    seconds = {}
    asked = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "stories")
        _write_stories(chosen, folder)
        for parser in ("spacy", "rules"):
            out = Path(scratch, parser)
            seconds[parser] = _time_build(folder, parser, out)
            asked[parser] = _questions(out)
    shared = asked["spacy"] & asked["rules"]
    return {
        "stories": len(chosen),
        "cores": machine.cores(),
        "seconds": seconds,
        "questions": {parser: questions.total() for parser, questions in asked.items()},
        "same_questions_percent": 100 * shared.total() / asked["spacy"].total(),
        "speedup": {"cloze": seconds["spacy"] / seconds["rules"]},
    }


def _write_stories(stories: list[Story], folder: Path) -> None:
    folder.mkdir()
    for story in stories:
        text = "\n\n@highlight\n\n".join(["\n\n".join(story.paragraphs), *story.highlights])
        (folder / f"{story.key}.story").write_text(text, encoding="utf-8")


def _time_build(stories: Path, parser: str, out: Path) -> float:
    arguments = ["build-cloze", str(stories), "--parser", parser, "--out", str(out)]
    command = [sys.executable, "-m", "rclib", *arguments]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def _questions(folder: Path) -> Counter[tuple[str, ...]]:
    """Each question's story, words and answer, with names for markers, whose numbers may differ."""
    questions: Counter[tuple[str, ...]] = Counter()
    for file in folder.glob("questions/*.jsonl"):
        for row in map(json.loads, file.read_bytes().splitlines()):
            names = row["names"]
            story = row["id"].rsplit("-", 2)[0]
            words = " ".join(names.get(token, token) for token in row["question"].split(" "))
            questions[story, words.lower(), names[row["answer"]].lower()] += 1
    return questions


if __name__ == "__main__":
    options = argparse.ArgumentParser(prog="python -m benchmarks.cloze", description=__doc__)
    options.add_argument("path", nargs="?", type=Path, metavar="STORIES")
    options.add_argument("--stories", type=int, default=STORIES, help="how many to build from")
    options.add_argument("--skip", type=int, default=COUNTED, help="how many to pass over first")
    print(json.dumps(cloze(**vars(options.parse_args())), indent=1))
