"""A data set's splits as JSON Lines, for a model in any framework. They load back to the same questions."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.data.questions import ALL_SPLITS, Question
from rclib.errors import RclibError
from rclib.storage import atomic


def export(splits: Mapping[str, Corpus], out: Path) -> list[Path]:
    """Write `<split>.jsonl` for each split. No file takes its name until all of them are written."""
    if out.exists() and not out.is_dir():
        raise RclibError(f"{out} is a file. Name a folder for the questions.")
    files = [out / f"{split}.jsonl" for split in splits]
    if stale := [file for split in ALL_SPLITS if (file := out / f"{split}.jsonl").exists() and file not in files]:
        raise RclibError(f"{stale[0]} is not of this data set, and would be read with it. Name another folder.")
    for split, corpus in splits.items():
        if repeated := [id for id, count in Counter(corpus.ids).items() if count > 1]:
            raise RclibError(f"Several {split} questions have the id '{repeated[0]}'. Give each an id of its own.")
    with ExitStack() as stack:
        for file, corpus in zip(files, splits.values(), strict=True):
            with stack.enter_context(atomic(file)).open("w", encoding="utf-8", newline="\n") as stream:
                for question in machine.progress(corpus, desc=f"Writing {file.name}", unit=" questions"):
                    stream.write(json.dumps(_row(question), ensure_ascii=False) + "\n")
    return files


def _row(q: Question) -> dict[str, Any]:
    row = {"id": q.id, "passage": q.passage, "question": q.question, "answer": q.answer, "candidates": q.candidates}
    extras = {
        "answers": q.other_answers and q.answers,
        "answer_texts": q.answer_texts,
        "names": dict(q.names),
        "category": q.category,
    }
    return row | {name: value for name, value in extras.items() if value}
