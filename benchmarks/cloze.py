"""The `rules` tagger against spaCy, for the whole of `rclib build-cloze`: its speed, and how many questions agree.

`python -m benchmarks.cloze [STORIES]` takes the stories from a path, or else from `cnn_stories` in RCLIB_TEST_DATA.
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

from rclib.ingest.parsers.rules_counting import COUNTED

from rclib.ingest.cloze.stories import Story, read_stories
from rclib.ingest.parsers import SPACY_MODEL, spacy_folder
from rclib.util import machine

STORIES = 2_000


def cloze(path: Path | None = None, stories: int = STORIES, skip: int = COUNTED) -> dict[str, Any]:
    """`skip` passes over the stories from which the tagger's lists were counted."""
    if path is None and os.environ.get("RCLIB_TEST_DATA"):
        path = Path(os.environ["RCLIB_TEST_DATA"], "cnn_stories")
    if path is None or not spacy_folder(SPACY_MODEL):
        return {
            "skipped": f"It needs spaCy's {SPACY_MODEL}, and stories in RCLIB_TEST_DATA/cnn_stories."
        }
    chosen = list(
        islice(
            (story for story in read_stories(path) if isinstance(story, Story)),
            skip,
            skip + stories,
        )
    )
    if not chosen:
        return {
            "skipped": f"{path} has no more than the {skip:,} stories that are passed over. Use --skip 0."
        }
    seconds, asked = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "stories")).mkdir()
        for story in chosen:
            text = "\n\n@highlight\n\n".join(["\n\n".join(story.paragraphs), *story.highlights])
            (folder / f"{story.key}.story").write_text(text, encoding="utf-8")
        for parser in ("spacy", "rules"):
            command = [
                sys.executable,
                "-m",
                "rclib",
                "build-cloze",
                str(folder),
                "--parser",
                parser,
            ]
            start = time.perf_counter()
            subprocess.run(
                [*command, "--out", f"{scratch}/{parser}"], check=True, stdout=subprocess.DEVNULL
            )
            seconds[parser] = time.perf_counter() - start
            asked[parser] = _questions(Path(scratch, parser))
    return {
        "stories": len(chosen),
        "cores": machine.cores(),
        "seconds": seconds,
        "questions": {parser: found.total() for parser, found in asked.items()},
        "same_questions_percent": 100
        * (asked["spacy"] & asked["rules"]).total()
        / asked["spacy"].total(),
        "speedup": {"cloze": seconds["spacy"] / seconds["rules"]},
    }


def _questions(folder: Path) -> Counter[tuple[str, ...]]:
    """Each question's story, words and answer, with names for markers, whose numbers differ between taggers."""
    found: Counter[tuple[str, ...]] = Counter()
    for file in folder.glob("questions/*.jsonl"):
        for q in map(json.loads, file.read_bytes().splitlines()):
            words = " ".join(q["names"].get(token, token) for token in q["question"].split(" "))
            found[q["id"].rsplit("-", 2)[0], words.lower(), q["names"][q["answer"]].lower()] += 1
    return found


if __name__ == "__main__":
    options = argparse.ArgumentParser(prog="python -m benchmarks.cloze", description=__doc__)
    options.add_argument("path", nargs="?", type=Path, metavar="STORIES")
    options.add_argument("--stories", type=int, default=STORIES, help="how many to build from")
    options.add_argument("--skip", type=int, default=COUNTED, help="how many to pass over first")
    print(json.dumps(cloze(**vars(options.parse_args())), indent=1))
