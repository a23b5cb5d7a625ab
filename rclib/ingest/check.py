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
    faults, left_out, remarks, passages = [], [], Remarks(), set()
    splits: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    largest: Counter[str] = Counter()
    for item in anonymised(read_questions(path, answers=answers, only=only, remarks=remarks), settings):
        if isinstance(item, LeftOut):
            left_out.append(item)
        elif isinstance(item, Fault):
            faults.append(item)
            if len(faults) == MAX_FAULTS:
                break
        else:
            passages.add(hash(item.passage))
            splits[item.split or "unassigned"] += 1
            sizes = Counter(
                entities=len(set(MARKER.findall(item.passage))),
                passage_tokens=item.passage.count(" ") + 1,
                question_tokens=item.question.count(" ") + 1,
            )
            totals += sizes
            largest |= sizes
    stop = [f"Stopped after {MAX_FAULTS:,} faults. The rest is unread."] if len(faults) == MAX_FAULTS else []
    return {
        "questions": splits.total(),
        "passages": len(passages),
        "splits": dict(sorted(splits.items())),
        **{f"mean_{name}": round(total / splits.total(), 1) for name, total in totals.items()},
        **{f"max_{name}": size for name, size in largest.items()},
        "notes": stop + remarks.notes() + left_out_notes(left_out),
        "passed_over": remarks.passed_over[:MAX_FAULTS],
        "left_out": list(map(_entry, left_out[:100])),
        "stopped": bool(stop),
        "faults": list(map(_entry, faults)),
    }


def _entry(fault: Fault) -> dict[str, Any]:
    return {"file": fault.file, "line": fault.line, "cause": fault.cause}
