"""A look at a source of questions that stores nothing: its statistics, and its faults."""

from collections import Counter
from pathlib import Path
from typing import Any

from rclib.data.questions import MARKER, MAX_FAULTS, Fault, LeftOut, left_out_notes
from rclib.ingest.formats.reading import read_questions
from rclib.ingest.formats.remarks import Remarks
from rclib.ingest.plain_text import anonymised
from rclib.settings import Settings


def check(path: Path, settings: Settings, answers: bool = True, only: str | None = None) -> dict[str, Any]:
    """Means and maxima are over questions, as in the paper's Table 1."""
    faults, left_out, remarks = list[Fault](), list[LeftOut](), Remarks()
    splits, totals, largest = Counter[str](), Counter[str](), Counter[str]()
    passages: dict[int, dict[str, int]] = {}
    for record in anonymised(read_questions(path, answers=answers, only=only, remarks=remarks), settings):
        if isinstance(record, LeftOut):
            left_out.append(record)
            continue
        if isinstance(record, Fault):
            faults.append(record)
            if len(faults) == MAX_FAULTS:
                break
            continue
        text = record.passage
        if hash(text) not in passages:
            passages[hash(text)] = {"passage_tokens": text.count(" ") + 1, "entities": len(set(MARKER.findall(text)))}
        sizes = Counter({**passages[hash(text)], "question_tokens": record.question.count(" ") + 1})
        splits[record.split or "unassigned"] += 1
        totals += sizes
        largest |= sizes
    stop = [f"Stopped after {MAX_FAULTS:,} faults. The rest is unread."] if len(faults) == MAX_FAULTS else []
    return {
        "questions": splits.total(),
        "passages": len(passages),
        "splits": dict(sorted(splits.items())),
        **{f"mean_{name}": round(total / splits.total(), 1) for name, total in sorted(totals.items())},
        **{f"max_{name}": size for name, size in sorted(largest.items())},
        "notes": [*stop, *remarks.notes(), *left_out_notes(left_out)],
        "passed_over": remarks.passed_over[:MAX_FAULTS],
        "left_out": list(map(_entry, left_out[:100])),
        "stopped": bool(stop),
        "faults": list(map(_entry, faults)),
    }


def _entry(fault: Fault) -> dict[str, Any]:
    return {"file": fault.file, "line": fault.line, "cause": fault.cause}
