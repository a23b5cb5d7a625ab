"""A look at a source of questions that stores nothing: its statistics, and every fault."""

from collections import Counter
from pathlib import Path
from typing import Any

from rclib.data.formats.reading import read_questions
from rclib.data.plain_text import anonymised
from rclib.data.questions import MARKER, Fault
from rclib.settings import Settings


def check(path: Path, settings: Settings, answers: bool = True, only: str | None = None) -> dict[str, Any]:
    """Means and maxima are over questions, as in the paper's Table 1."""
    faults: list[Fault] = []
    splits, totals, largest = Counter[str](), Counter[str](), Counter[str]()
    passages: dict[int, dict[str, int]] = {}
    for record in anonymised(read_questions(path, answers=answers, only=only), settings):
        if isinstance(record, Fault):
            faults.append(record)
            continue
        text = record.passage
        if hash(text) not in passages:
            passages[hash(text)] = {"passage_tokens": text.count(" ") + 1, "entities": len(set(MARKER.findall(text)))}
        sizes = Counter({**passages[hash(text)], "question_tokens": record.question.count(" ") + 1})
        splits[record.split or "unassigned"] += 1
        totals += sizes
        largest |= sizes
    return {
        "questions": splits.total(),
        "passages": len(passages),
        "splits": dict(sorted(splits.items())),
        **{f"mean_{name}": round(total / splits.total(), 1) for name, total in sorted(totals.items())},
        **{f"max_{name}": size for name, size in sorted(largest.items())},
        "faults": [{"file": fault.file, "line": fault.line, "cause": fault.cause} for fault in faults],
    }
