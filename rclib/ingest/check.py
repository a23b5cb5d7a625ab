"""A look at a source of questions that stores nothing: its statistics, and its faults."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.settings import Settings
from rclib.data.questions import MAX_FAULTS, Fault, LeftOut, PassedOver
from rclib.ingest.formats.reading import read_questions
from rclib.ingest.plain_text import anonymised


class _TooManyFaults(Exception):
    pass


def check(
    path: Path, settings: Settings, answers: bool = True, only: str | None = None
) -> dict[str, Any]:
    """Means and maxima are over questions, as in the paper's Table 1. It stops at MAX_FAULTS."""
    passed_over, left_out, faults = [], [], []

    def report(fault: Fault) -> None:
        entry = {"file": fault.file, "line": fault.line, "cause": fault.cause}
        if isinstance(fault, PassedOver):
            passed_over.append(fault.file)
        elif isinstance(fault, LeftOut):
            left_out.append(entry)
        else:
            faults.append(entry)
            if len(faults) == MAX_FAULTS:
                raise _TooManyFaults

    passages = set()
    splits = Counter[str]()
    rows = []
    with suppress(_TooManyFaults):
        questions = read_questions(path, report, answers=answers, only=only)
        for question in anonymised(questions, settings, report):
            passages.add(hash(question.passage))
            splits[question.split or "unassigned"] += 1
            passage_tokens = question.passage.count(" ") + 1
            question_tokens = question.question.count(" ") + 1
            rows.append((len(question.candidates), passage_tokens, question_tokens))

    columns = ["entities", "passage_tokens", "question_tokens"]
    sizes = pd.DataFrame(rows or [(0, 0, 0)], columns=columns)
    return {
        "questions": len(rows),
        "passages": len(passages),
        "splits": splits,
        **sizes.mean().round(1).add_prefix("mean_").to_dict(),
        **sizes.max().add_prefix("max_").to_dict(),
        "passed_over": passed_over[:MAX_FAULTS],
        "left_out": left_out[:MAX_FAULTS],
        "faults": faults,
    }
