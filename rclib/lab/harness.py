"""lm-evaluation-harness: writing a task for `lm_eval`, and reading the samples that it logs."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import atomic

MAX_LINE_BYTES = 200_000_000  # a sample repeats the prompt for each candidate

PROMPT = (
    "Passage: {passage}\n\n"
    "Sentence: {question}\n\n"
    "Which of these is @placeholder in the sentence? Reply with one of them only: {choices}\n\n"
    "Answer:"
)
TASK = """\
task: rclib_{split}
custom_dataset: !function rclib_task.load
dataset_kwargs:
  questions_file: rclib_{split}.jsonl
test_split: test
output_type: multiple_choice
doc_to_text: prompt
doc_to_choice: choices
doc_to_target: right_choices
metric_list:
  - metric: acc
    aggregation: mean
    higher_is_better: true
metadata:
  version: 1
"""
LOADER = '''\
"""Gives lm_eval the questions beside this file, wherever the folder is, with no network."""

import json
from pathlib import Path

import datasets


def load(questions_file, **_):
    with Path(__file__).with_name(questions_file).open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return datasets.DatasetDict(test=datasets.Dataset.from_list(rows))
'''


def write_task(splits: Mapping[str, Corpus], out: Path, force: bool) -> list[Path]:
    """Write the task `rclib_<split>` for each split but train: all of the files, or none."""
    contents: dict[Path, Iterator[str] | list[str]] = {out / "rclib_task.py": [LOADER]}
    for split, corpus in splits.items():
        if split != "train":
            contents[out / f"rclib_{split}.yaml"] = [TASK.format(split=split)]
            contents[out / f"rclib_{split}.jsonl"] = _documents(corpus, split)

    if out.exists() and not out.is_dir():
        raise RclibError(f"{out} is a file. Name a folder.")
    for file in contents:
        if file.exists() and not force:
            raise RclibError(f"{file} exists. Name another folder, or replace it with --force.")
    with ExitStack() as drafts:
        for file, lines in contents.items():
            draft = drafts.enter_context(atomic(file))
            with draft.open("w", encoding="utf-8", newline="\n") as stream:
                stream.writelines(lines)
    return list(contents)


def _documents(corpus: Corpus, split: str) -> Iterator[str]:
    for id, count in Counter(corpus.ids).items():
        if count > 1:
            raise RclibError(f"Several {split} questions have the id '{id}'. Give each its own.")
    for question in machine.progress(corpus, desc=f"Writing {split}", unit=" questions"):
        yield json.dumps(_document(question, split), ensure_ascii=False) + "\n"


def _document(question: Question, split: str) -> dict[str, Any]:
    candidates = question.candidates
    prompt = PROMPT.format(
        passage=question.passage, question=question.question, choices=", ".join(candidates)
    )
    return {
        "id": question.id,
        "split": split,
        "passage": question.passage,
        "question": question.question,
        "prompt": prompt,
        # Without the line's end, @entity1 would always beat @entity12.
        "choices": [f"{marker}\n" for marker in candidates],
        "right_choices": [i for i, marker in enumerate(candidates) if marker in question.answers],
    }


def sample_files(path: Path) -> list[Path]:
    """The files of `--log_samples` at or under a path. There are none if it holds other things."""
    files = sorted(path.rglob("samples_*.jsonl")) if path.is_dir() else [path]
    return [file for file in files if _holds_samples(file)]


def _holds_samples(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            first = json.loads(stream.readline(MAX_LINE_BYTES))
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(first, dict) and "filtered_resps" in first


def read_samples(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place of each sample, and the row of predictions that it amounts to."""
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            place = f"{file}, line {number}"
            try:
                row = _prediction(json.loads(line))
            except (ValueError, LookupError, TypeError):
                raise RclibError(
                    f"{place}: this is not a whole sample of a task from `rclib export --lm-eval`."
                ) from None
            yield place, row


def _prediction(sample: dict[str, Any]) -> dict[str, Any]:
    document = sample["doc"]
    responses = sample["filtered_resps"]
    row = {"id": document["id"], "split": document["split"]}
    if isinstance(responses[0], str):  # the task was changed to generate its answers
        return row | {"prediction": responses[0]}

    markers = [choice.strip() for choice in document["choices"]]
    log_probabilities = [float(response[0]) for response in responses]
    if np.isnan(log_probabilities).any():
        return row | {"prediction": ""}
    scores = dict(zip(markers, log_probabilities, strict=True))
    return row | {"prediction": markers[np.argmax(log_probabilities)], "scores": scores}
