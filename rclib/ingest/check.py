"""A look at a source of questions that stores nothing: its statistics, and its faults."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.settings import Settings
from rclib.data.questions import MAX_FAULTS, Fault, LeftOut
from rclib.ingest.formats.reading import read_questions
from rclib.ingest.plain_text import anonymised


def check(
    path: Path, settings: Settings, answers: bool = True, only: str | None = None
) -> dict[str, Any]:
    """Means and maxima are over questions, as in the paper's Table 1. Reading stops at MAX_FAULTS."""
    found: dict[str, list[Any]] = {"passed_over": [], "left_out": [], "faults": []}
    passages, splits, rows = set(), Counter[str](), []
    for item in anonymised(
        read_questions(path, found["passed_over"], answers=answers, only=only), settings
    ):
        if isinstance(item, Fault):
            entry = {"file": item.file, "line": item.line, "cause": item.cause}
            found["left_out" if isinstance(item, LeftOut) else "faults"].append(entry)
            if len(found["faults"]) == MAX_FAULTS:
                break
        else:
            passages.add(hash(item.passage))
            splits[item.split or "unassigned"] += 1
            rows.append(
                (len(item.candidates), item.passage.count(" ") + 1, item.question.count(" ") + 1)
            )
    sizes = pd.DataFrame(
        rows or [(0, 0, 0)], columns=["entities", "passage_tokens", "question_tokens"]
    )
    return {
        "questions": len(rows),
        "passages": len(passages),
        "splits": splits,
        **sizes.mean().round(1).add_prefix("mean_").to_dict(),
        **sizes.max().add_prefix("max_").to_dict(),
        **{name: entries[:MAX_FAULTS] for name, entries in found.items()},
    }
