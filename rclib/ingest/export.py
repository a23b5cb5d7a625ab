"""A data set's splits as JSON Lines, for a model in any framework. They load back unchanged."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from rclib.data.corpus import Corpus
from rclib.data.questions import ALL_SPLITS, Question
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import atomic


def export(splits: Mapping[str, Corpus], out: Path, force: bool = False) -> list[Path]:
    """Write `<split>.jsonl` for each split, all or none. Only `force` replaces a file."""
    for split in ALL_SPLITS:
        stray = out / f"{split}.jsonl"
        if split not in splits and stray.exists():
            raise RclibError(
                f"{stray} is not of this data set, and would be read with it. Name another folder."
            )
    files = [out / f"{split}.jsonl" for split in splits]
    for file, (split, corpus) in zip(files, splits.items(), strict=True):
        if file.is_dir():
            raise RclibError(f"{file} is a folder. Name another folder to write to.")
        if file.exists() and not force:
            raise RclibError(f"{file} exists. Name another folder, or replace it with --force.")
        for id, count in Counter(corpus.ids).most_common(1):
            if count > 1:
                raise RclibError(
                    f"Several {split} questions have the id '{id}'. Give each an id of its own."
                )

    with ExitStack() as drafts:  # no file takes its name until all are written
        for file, (split, corpus) in zip(files, splits.items(), strict=True):
            draft = drafts.enter_context(atomic(file))
            questions = machine.progress(corpus, desc=f"Writing {split}", unit=" questions")
            with draft.open("w", encoding="utf-8", newline="\n") as stream:
                stream.writelines(map(_line, questions))
    return files


def _line(question: Question) -> str:
    row = {
        "id": question.id,
        "passage": question.passage,
        "question": question.question,
        "answer": question.answer,
        "candidates": question.candidates,
        "answers": question.answers if question.other_answers else None,
        "answer_texts": question.answer_texts,
        "names": question.names,
        "category": question.category,
    }
    filled = {name: value for name, value in row.items() if value}
    return json.dumps(filled, ensure_ascii=False) + "\n"
