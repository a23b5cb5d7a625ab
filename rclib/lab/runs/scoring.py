"""A file of predictions, from a model in any framework, as a run."""

import ast
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import Fault
from rclib.errors import RclibError
from rclib.ingest.formats.records import records
from rclib.ingest.formats.split_names import SPLIT_NAMES, splits_in
from rclib.ingest.formats.spreadsheets import as_typed, write_csv
from rclib.ingest.formats.validation import quoted, typed
from rclib.ingest.sources.archives import members
from rclib.lab.runs.naming import OURS
from rclib.lab.runs.run import Run, is_finished, write_predictions
from rclib.lab.runs.study import Study
from rclib.lab.systems.functions import Unusable, probabilities
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE
from rclib.storage import digest, remove

CONFIDENCE = ("probability", "score", "confidence", "scores")  # columns that may say how sure the prediction is
NAMED = 5  # ids in a message

Oddities = dict[str, list[str]]  # what is odd -> the ids of which it holds


class Row(NamedTuple):
    place: str
    id: str
    split: str  # as its own cell gives it
    hints: frozenset[str]  # the splits in its file's name, for an id that several splits have
    prediction: str
    cells: Mapping[str, Any]


def score(
    study: Study, path: Path, title: str, probes: Callable[[], Mapping[str, Corpus]] = dict
) -> tuple[Run, list[str]]:
    """The run, and what was odd about the file. A file for other splits than the last of that name adds to it."""
    name, title = _name(title), title.strip()
    rows, odd = list(_rows(path)), defaultdict[str, list[str]](list)
    sets = {**study.data.scored, **(probes() if any("~" in row.id for row in rows) else {})}
    if not (found := _matched(rows, sets, odd)):
        example = f"of a scored question of {study.data.label}, such as {quoted(next(iter(sets.values())).ids[0])}"
        raise RclibError(" ".join([f"No id in {path} is {example}.", *_counted(odd)]))
    answers = {split: _answers(split, sets[split], found[split], odd) for split in sets if split in found}
    if not any(answered.any() for _, answered in answers.values()):
        row = next(row for own in found.values() for row in own.values())
        fault = f"{quoted(row.prediction)} is not a candidate, and nor is any other prediction"
        raise RclibError(f"{row.place}: {fault}. Give a marker such as @entity3, or a name, as text.")

    earlier, notes = _earlier(study, name, title), _counted(odd)
    content = {split: digest(sets[split].fingerprint, *(x.tolist() for x in pair)) for split, pair in answers.items()}
    before = earlier.record["scored"] if earlier else {}
    adds = all(before.get(split, value) == value for split, value in content.items())
    if earlier and not adds:
        lost = ", ".join(sorted(before.keys() - content.keys()))
        notes.append(f"These predictions replace those of {earlier.id}{f', so score {lost} again too' * bool(lost)}.")
    content = before | content if adds else content
    folder = study.store.folder / f"{name}-{digest(title, content, study.corpus)}"

    def fill(folder: Path) -> dict[str, Any]:
        if earlier and adds and earlier.folder != folder:
            shutil.copytree(earlier.folder / "predictions", folder / "predictions", dirs_exist_ok=True)
        for split, pair in answers.items():
            write_predictions(folder, split, sets[split], *pair)
        remove(folder / "ids.csv")
        if odd:
            write_csv(folder / "ids.csv", pd.DataFrame({"id": odd.values(), "fault": odd.keys()}).explode("id"))
        return {"notes": notes}

    if is_finished(folder):
        fill(folder)  # which mends a damaged file
    record = {"system": name, "name": name, "title": title, "scored": content, "predictions_only": True, "code": {}}
    record |= {"settings": {}, "history": [], "corpus": study.corpus, "data": study.data.describe()}
    run = study.mark(study.store.make(folder.name, record, fill))
    return run, notes + [f"They are all in {folder / 'ids.csv'}."] * any(len(ids) > NAMED for ids in odd.values())


def _name(title: str) -> str:
    """What stands for a title in the names of files, and in results.csv."""
    name = re.sub(r"[^\w-]+", "_", title).strip("_-")
    if not name or len(title.encode(errors="replace")) > 100 or not title.isprintable():
        raise RclibError(f"--name {quoted(title)} should be a few words, such as my_model.")
    if name.lower() in OURS or name.endswith(NO_PARSE) or name.removesuffix(ENSEMBLE) in OURS:
        raise RclibError(f"{name} is the name of one of rclib's own systems. Choose another --name.")
    return name


def _earlier(study: Study, name: str, title: str) -> Run | None:
    """What was last scored under that name."""
    run = study.extra(name)
    if run and not run.record.get("scored"):
        raise RclibError(f"{name} is the name of a system that has been run here. Choose another --name.")
    if run and run.title != title:
        raise RclibError(
            f"{quoted(title)} and {quoted(run.title)} would both be kept as {name}. Choose another --name."
        )
    return run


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
            yield Row(f"{member.label}, line {line}", id, split, splits_in(member.path.stem), prediction, cells)


def _text(cell: Any) -> str:
    return "" if cell is None or cell != cell else as_typed(" ".join(str(cell).split()))


def _plain_id(id: str) -> str:
    """As a spreadsheet leaves a number: 007 and 7.0 are 7."""
    return re.sub(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", id.casefold())


def _matched(rows: list[Row], sets: Mapping[str, Corpus], odd: Oddities) -> dict[str, dict[int, Row]]:
    """The file's rows, by split and position."""
    exact, plain = defaultdict[str, list[tuple[str, int]]](list), defaultdict[str, list[tuple[str, int]]](list)
    for split, corpus in sets.items():
        for i, id in enumerate(corpus.ids):
            exact[id].append((split, i))
            plain[_plain_id(id)].append((split, i))
    found: dict[str, dict[int, Row]] = {}
    clashes = []
    for row in rows:
        places = exact.get(row.id) or plain.get(_plain_id(row.id), [])
        places = [place for place in places if place[0] == row.split or not row.split or "~" in row.id]
        places = [place for place in places if place[0] in row.hints] or places
        if len({split for split, _ in places}) > 1:
            splits = " and ".join(dict(places))
            remedy = "Say which in the file's name, or in a column `split`."
            raise RclibError(f"{row.place}: {quoted(row.id)} is an id in {splits}. {remedy}")
        if len(places) > 1:
            raise RclibError(f"{row.place}: {quoted(row.id)} is the id of {len(places)} questions of {places[0][0]}.")
        if not places:
            odd["Unknown ids, of no scored question, left out"].append(row.id)
        elif (first := found.setdefault(places[0][0], {}).setdefault(places[0][1], row)) is not row:
            odd["Repeated ids, with the same prediction, counted once"].append(row.id)
            clashes += [(first, row)] * (_folded(row.prediction) != _folded(first.prediction))
    if clashes:
        (counted,) = _counted({"Repeated ids, with another prediction": [row.id for _, row in clashes]})
        first, row = clashes[0]
        raise RclibError(f"{counted} See {first.place}, and {row.place}. Keep one of each.")
    return found


def _answers(split: str, corpus: Corpus, rows: Mapping[int, Row], odd: Oddities) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and which questions were answered with a candidate. The others count as wrong."""
    scores, answered = corpus.normalise(np.ones(corpus.offsets[-1])), np.zeros(len(corpus), bool)
    for i, id in enumerate(corpus.ids):
        if (row := rows.get(i)) is None:
            odd[f"Missing ids of {split}, counted as wrong"].append(id)
            continue
        candidates = corpus.candidates(i)
        marker_of = _speller(candidates, json.loads(corpus.store.names[corpus.passages[i]]))
        if (marker := marker_of(row.prediction)) not in candidates:
            odd[f"Predictions for {split} that are no candidate, counted as wrong"].append(id)
            continue
        try:
            scores[corpus.offsets[i] : corpus.offsets[i + 1]] = _spread(row, marker, candidates, marker_of, odd)
        except Unusable as fault:
            raise RclibError(f"{row.place}: {fault}") from None
        answered[i] = True
    return scores, answered


def _speller(candidates: list[str], names: Mapping[str, str]) -> Callable[[str], str]:
    """What turns a name into its marker. Of two candidates with the same name, it is the first that is mentioned."""
    exact = {names[marker]: marker for marker in reversed(candidates) if marker in names}
    exact |= {marker: marker for marker in candidates}

    def marker_of(text: str) -> str:
        if text in exact:
            return exact[text]
        forms = {_folded(name): marker for name, marker in exact.items()}
        forms |= {form: marker for marker in candidates for form in (marker[1:], f"={marker}")}  # a spreadsheet's
        return forms.get(_folded(text), text)

    return marker_of


def _folded(name: str) -> str:
    """A name whatever its case, its typography and the spaces that a tokeniser put in it."""
    return "".join(typed(name).casefold().split())


def _spread(row: Row, marker: str, candidates: list[str], marker_of: Callable[[str], str], odd: Oddities) -> np.ndarray:
    """A probability for each candidate, with the prediction's the highest."""
    chosen, given = candidates.index(marker), _unpacked(row.cells.get("scores"))
    if isinstance(given, list):
        if len(given) != len(candidates):
            raise Unusable(f"there are {len(given)} scores for {len(candidates)} candidates.")
        given = dict(zip(candidates, given, strict=True))
    if isinstance(given, dict):
        values = probabilities({marker_of(str(k)): v for k, v in given.items() if v is not None}, candidates)
        if values[chosen] < values.max():
            raise Unusable(f"the prediction is {marker}, but {candidates[values.argmax()]} has a higher score.")
    else:
        sure = max(_confidence(row, odd), 1 / len(candidates))
        values = np.full(len(candidates), (1 - sure) / max(1, len(candidates) - 1))
        values[chosen] = sure
    values[chosen] = values.max() * (1 + 1e-9 * (np.sum(values >= values[chosen]) > 1))  # it wins a tie
    return values


def _unpacked(cell: Any) -> Any:
    """A list or a dict that JSON or Python printed into a cell."""
    if not isinstance(cell, str) or not cell.startswith(("[", "{")):
        return cell
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(cell)
    raise Unusable(f'the scores {quoted(cell)} are not a list, or an object such as {{"@entity0": 0.7}}.')


def _confidence(row: Row, odd: Oddities) -> float:
    """Only a number from 0 to 1, or a percentage, is a probability. Any other score of one candidate says nothing."""
    text = next(filter(None, (_text(row.cells.get(column)) for column in CONFIDENCE)), "1")
    try:
        value = float(typed(text).removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise Unusable(f"the score {quoted(text)} is not a number.") from None
    if 0 <= value <= 1:
        return value
    odd["Scores that are no probability, taken as certainty"].append(row.id)
    return 1


def _counted(odd: Oddities) -> list[str]:
    def some(ids: list[str]) -> str:
        more = f", and {len(ids) - NAMED:,} more" if len(ids) > NAMED else ""
        return ", ".join(id[:80] or "(blank)" for id in ids[:NAMED]) + more

    return [f"{what}: {len(ids):,} ({some(ids)})." for what, ids in odd.items()]
