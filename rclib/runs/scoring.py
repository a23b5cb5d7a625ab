"""A file of predictions, from a model in any framework, as a run."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.formats.records import records
from rclib.data.formats.split_names import SPLIT_NAMES
from rclib.data.formats.spreadsheets import as_typed
from rclib.data.formats.validation import quoted, typed
from rclib.data.questions import Fault
from rclib.data.sources.archives import members
from rclib.errors import RclibError
from rclib.runs.naming import OURS
from rclib.runs.run import Run, write_predictions
from rclib.runs.study import Study
from rclib.storage import digest
from rclib.systems.own import Unusable, probabilities
from rclib.systems.table import ENSEMBLE, NO_PARSE

CONFIDENCE = ("probability", "score", "confidence")  # names for the column that says how sure the prediction is
NAMED = 5  # ids in a message


class Row(NamedTuple):
    place: str
    id: str
    split: str
    prediction: str
    cells: Mapping[str, Any]


def score(
    study: Study, path: Path, title: str, probes: Callable[[], Mapping[str, Corpus]] = dict
) -> tuple[Run, list[str]]:
    """The run, and what was odd about the file. A file for other splits than the last of that name adds to it."""
    name = re.sub(r"[^\w-]+", "_", title).strip("_-")
    if not name or len(title) > 80 or not title.isprintable():
        raise RclibError(f"--name {quoted(title)} should be a few words, such as my_model.")
    if name.lower() in OURS or name.endswith((ENSEMBLE, NO_PARSE)):
        raise RclibError(f"{name} is the name of one of rclib's own systems. Choose another --name.")
    rows, notes = list(_rows(path)), list[str]()
    sets = {**study.data.scored, **(probes() if any("~" in row.id for row in rows) else {})}
    if not (found := _matched(rows, sets, notes)):
        example = quoted(next(iter(sets.values())).ids[0])
        raise RclibError(" ".join([f"No id in {path} is of a scored question, such as {example}.", *notes]))
    answers = {split: _answers(split, sets[split], found[split], notes) for split in sets if split in found}

    earlier = study.extra(name)
    if earlier and not earlier.record.get("scored"):
        raise RclibError(f"{name} is the name of a system that has been run here. Choose another --name.")
    content = {split: digest(sets[split].fingerprint, *(x.tolist() for x in pair)) for split, pair in answers.items()}
    before = earlier.record["scored"] if earlier else {}
    adds = all(before.get(split, value) == value for split, value in content.items())
    if not adds and (lost := sorted(before.keys() - content.keys())):
        notes.append(f"These predictions replace the last ones of {title}, so score {', '.join(lost)} again too.")
    content = before | content if adds else content

    def fill(folder: Path) -> dict[str, Any]:
        if earlier and adds:
            shutil.copytree(earlier.folder / "predictions", folder / "predictions", dirs_exist_ok=True)
        for split, pair in answers.items():
            write_predictions(folder, split, sets[split], *pair)
        return {"notes": notes}

    record = {"system": name, "name": name, "title": title, "scored": content, "predictions_only": True, "code": {}}
    record |= {"settings": {}, "history": [], "corpus": study.corpus, "data": study.data.describe()}
    return study.mark(study.store.make(f"{name}-{digest(title, content, study.corpus)}", record, fill)), notes


def _rows(path: Path) -> Iterator[Row]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise RclibError(f"{path} is a workbook. Save its sheet as CSV (UTF-8).")
    for member in members(path):
        for record in records(member, ("id", "prediction")):
            if isinstance(record, Fault):
                raise RclibError(str(record))
            line, cells = record
            id, split, prediction = (_text(cells.get(column)) for column in ("id", "split", "prediction"))
            split = SPLIT_NAMES.get(split.lower(), split.lower())
            yield Row(f"{member.label}, line {line}", id, split, prediction, cells)


def _text(cell: Any) -> str:
    return "" if cell is None or cell != cell else as_typed(" ".join(str(cell).split()))


def _plain_id(id: str) -> str:
    """As a spreadsheet leaves a number: 007 and 7.0 are 7."""
    return re.sub(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", id.casefold())


def _matched(rows: list[Row], sets: Mapping[str, Corpus], notes: list[str]) -> dict[str, dict[int, Row]]:
    """The file's rows, by split and position."""
    exact, plain = defaultdict[str, list[tuple[str, int]]](list), defaultdict[str, list[tuple[str, int]]](list)
    for split, corpus in sets.items():
        for i, id in enumerate(corpus.ids):
            exact[id].append((split, i))
            plain[_plain_id(id)].append((split, i))
    found: dict[str, dict[int, Row]] = {}
    strange, repeated = [], []
    for row in rows:
        places = exact.get(row.id) or plain.get(_plain_id(row.id), [])
        places = [place for place in places if place[0] == row.split or not row.split or "~" in row.id]
        if len(places) > 1:
            splits = " and ".join(split for split, _ in places)
            raise RclibError(f"{row.place}: {quoted(row.id)} is an id in {splits}. Add a column `split` to say which.")
        if not places:
            strange.append(row.id)
            continue
        ((split, i),) = places
        if (first := found.setdefault(split, {}).setdefault(i, row)) is not row:
            repeated.append((row, first))
    if clashes := [(row, first) for row, first in repeated if _folded(row.prediction) != _folded(first.prediction)]:
        places = f"See {clashes[0][1].place}, and {clashes[0][0].place.rpartition(', ')[2]}. Keep one of each."
        raise RclibError(f"{_counted('Ids repeated with another prediction', [row.id for row, _ in clashes])} {places}")
    if strange:
        notes.append(_counted("Unknown ids, of no scored question, left out", strange))
    if repeated:
        notes.append(_counted("Repeated ids, with the same prediction, counted once", [row.id for row, _ in repeated]))
    return found


def _answers(split: str, corpus: Corpus, rows: Mapping[int, Row], notes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and which questions were answered with a candidate. The others count as wrong."""
    scores, answered = corpus.normalise(np.ones(corpus.offsets[-1])), np.zeros(len(corpus), bool)
    for i, row in rows.items():
        candidates, names = corpus.candidates(i), json.loads(corpus.store.names[corpus.passages[i]])
        spelt = {_folded(names[marker]): marker for marker in reversed(candidates) if marker in names}
        spelt |= {form: marker for marker in candidates for form in (marker, marker[1:], f"={marker}")}
        if marker := spelt.get(_folded(row.prediction)):
            try:
                scores[corpus.offsets[i] : corpus.offsets[i + 1]] = _spread(row, marker, candidates, spelt)
            except (Unusable, ValueError) as fault:
                raise RclibError(f"{row.place}: {fault}") from None
            answered[i] = True
    if missing := [id for i, id in enumerate(corpus.ids) if i not in rows]:
        notes.append(_counted(f"Missing ids of {split}, counted as wrong", missing))
    if unusable := [f"{row.id} ({quoted(row.prediction)})" for i, row in rows.items() if not answered[i]]:
        notes.append(_counted(f"Predictions for {split} that name no candidate, counted as wrong", unusable))
    return scores, answered


def _folded(name: str) -> str:
    """A name whatever its case, its typography and the spaces that a tokeniser put in it."""
    return "".join(typed(name).casefold().split())


def _spread(row: Row, marker: str, candidates: list[str], spelt: Mapping[str, str]) -> np.ndarray:
    """A probability for each candidate, with the prediction's the highest."""
    chosen, given = candidates.index(marker), row.cells.get("scores")
    if given not in (None, ""):
        given = json.loads(given) if isinstance(given, str) else given
        if isinstance(given, list) and len(given) != len(candidates):
            raise Unusable(f"there are {len(given)} scores for {len(candidates)} candidates.")
        pairs = zip(candidates, given, strict=True) if isinstance(given, list) else dict(given).items()
        values = probabilities({spelt.get(_folded(k), k): v for k, v in pairs if v is not None}, candidates)
        if values[chosen] < values.max():
            raise Unusable(f"the prediction is {marker}, but {candidates[values.argmax()]} has a higher score.")
    else:
        sure = max(_confidence(row), 1 / len(candidates))
        values = np.full(len(candidates), (1 - sure) / max(1, len(candidates) - 1))
        values[chosen] = sure
    values[chosen] = values.max() * (1 + 1e-9 * (np.sum(values >= values[chosen]) > 1))  # it wins a tie
    return values


def _confidence(row: Row) -> float:
    """Only a number from 0 to 1, or a percentage, is a probability. Any other score of one candidate says nothing."""
    text = next((_text(row.cells[column]) for column in CONFIDENCE if column in row.cells), "").replace(",", ".")
    try:
        value = float(text.removesuffix("%") or 1) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise Unusable(f"the score {quoted(text)} is not a number.") from None
    return value if 0 <= value <= 1 else 1


def _counted(what: str, ids: list[str]) -> str:
    more = f", and {len(ids) - NAMED:,} more" if len(ids) > NAMED else ""
    return f"{what}: {len(ids):,} ({', '.join(id[:80] or '(blank)' for id in ids[:NAMED])}{more})."
