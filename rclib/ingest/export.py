"""A data set's splits as JSON Lines, for a model in any framework. They load back to the same questions."""

import filecmp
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

_COLUMNS = (
    "id",
    "passage",
    "question",
    "answer",
    "candidates",
    "answers",
    "answer_texts",
    "names",
    "category",
)


def export(splits: Mapping[str, Corpus], out: Path) -> list[Path]:
    """Write `<split>.jsonl` for each split, all or none. A file with other content is never replaced."""
    for split in ALL_SPLITS:
        if split not in splits and (file := out / f"{split}.jsonl").exists():
            raise RclibError(
                f"{file} is not of this data set, and would be read with it. Name another folder."
            )
    files = []
    with ExitStack() as stack:
        for split, corpus in splits.items():
            if repeated := [id for id, count in Counter(corpus.ids).items() if count > 1]:
                raise RclibError(
                    f"Several {split} questions have the id '{repeated[0]}'. Give each an id of its own."
                )
            files.append(file := out / f"{split}.jsonl")
            draft = stack.enter_context(atomic(file))
            with draft.open("w", encoding="utf-8", newline="\n") as stream:
                stream.writelines(
                    map(_line, machine.progress(corpus, desc=f"Writing {split}", unit=" questions"))
                )
            if file.exists() and not filecmp.cmp(file, draft, shallow=False):
                raise RclibError(
                    f"{file} exists, with other content. Nothing was written: name another folder."
                )
    return files


def _line(q: Question) -> str:
    row = {name: getattr(q, name) for name in _COLUMNS} | {"answers": q.other_answers and q.answers}
    return (
        json.dumps({name: value for name, value in row.items() if value}, ensure_ascii=False) + "\n"
    )
