"""`rclib score`: a file of predictions, from a model in any framework, as a run."""

import ast
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest.formats.cells import cells
from rclib.ingest.formats.records import read_table
from rclib.ingest.formats.split_names import SPLIT_NAMES, splits_in
from rclib.ingest.formats.spreadsheets import as_typed
from rclib.ingest.formats.validation import Invalid, quoted, typed
from rclib.lab.replies import candidate_named
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.run import Run
from rclib.lab.runs.study import Study
from rclib.lab.systems.functions import Unusable, probabilities
from rclib.util.errors import RclibError

IDS, PREDICTIONS = (
    ("id", "idx"),
    ("prediction", "prediction_text", "label"),
)  # as rclib, SQuAD and SuperGLUE name them
CONFIDENCES = ("scores", "probabilities", "probability", "score", "confidence")
SPARE_ROWS = 100_000  # a file may have this many more rows than the data set has questions
MAX_CHARACTERS = 300_000_000

Faults = dict[str, list[str]]  # what is wrong -> the ids of which it holds


class Line(NamedTuple):
    """One prediction in the file."""

    place: str
    id: str
    reply: str
    cells: Mapping[str, Any]


def score(
    study: Study, path: Path, title: str, probes: Callable[[], Mapping[str, Corpus]] = dict
) -> tuple[Run, list[str]]:
    """The run, and notes on what was wrong with the file. Each split in the file is saved under `title`."""
    lines, faults = list(_lines(path, study)), defaultdict[str, list[str]](list)
    splits = {**study.data.scored, **(probes() if any("~" in line.id for line in lines) else {})}
    if not (found := _matched(lines, splits, faults)):
        example = f"of a scored question of {study.data.label}, such as {quoted(next(iter(splits.values())).ids[0])}"
        raise RclibError(" ".join([f"No id in {path} is {example}.", *_notes(faults)]))

    # A few ids of another split are strays, and must not replace its predictions.
    shares = {split: len(found[split]) / len(splits[split]) for split in found}
    predictions = {}
    for split, matched in found.items():
        if shares[split] >= max(shares.values()) / 2:
            predictions[split] = _predictions(study, split, splits[split], matched, faults)
        else:
            faults[f"Stray ids of {split}, left out"] += [line.id for line in matched.values()]
    if not any(
        each.answered.any() or all(each.corpus.answer_texts) for each in predictions.values()
    ):
        line = next(line for split in predictions for line in found[split].values())
        fault = f"{quoted(line.reply)} is not a candidate, and nor is any other prediction"
        raise RclibError(
            f"{line.place}: {fault}. Give a marker such as @entity3, or a name, as text."
        )

    run = study.save_predictions(title, predictions, _notes(faults))
    return run, run.notes


def _lines(path: Path, study: Study) -> Iterator[Line]:
    max_rows, characters = sum(map(len, study.data.splits.values())) + SPARE_ROWS, 0
    for count, (place, row) in enumerate(
        _by_id(path) or read_table(path, *product(IDS, PREDICTIONS)), 1
    ):
        characters += len(str(row))
        if count > max_rows or characters > MAX_CHARACTERS:
            raise RclibError(
                f"{path} is over the limit of {max_rows:,} rows or {MAX_CHARACTERS:,} characters."
            )
        if row.keys().isdisjoint(PREDICTIONS[:2]) and row.keys() - {
            *IDS,
            *CONFIDENCES,
            "label",
            "split",
            "",
        }:
            raise RclibError(
                f"{place}: beside other columns, `label` may be the answer. Name one `prediction`."
            )
        id, reply = (
            next(row[name] for name in names if name in row) for names in (IDS, PREDICTIONS)
        )
        yield Line(place, _text(id.get("query") if isinstance(id, dict) else id), _text(reply), row)


def _by_id(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The rows of a file that is one JSON object from id to answer, as SQuAD's are. No rows for any other file."""
    with suppress(OSError, ValueError, RecursionError):  # the table reader says what is wrong
        if path.suffix.lower() == ".json" and path.stat().st_size <= MAX_CHARACTERS / 10:
            pairs = json.loads(
                path.read_bytes(), object_pairs_hook=tuple
            )  # a dict would hide a repeated id
            if isinstance(pairs, tuple) and dict(pairs).keys().isdisjoint([*IDS, "data"]):
                return [
                    (f"{path}, entry {n}", {"id": id, "prediction": text})
                    for n, (id, text) in enumerate(pairs, 1)
                ]
    return []


def _text(cell: Any) -> str:
    """An empty cell may be NaN, and pandas writes the id 7 as 7.0 in a column that has one."""
    return (
        ""
        if cell is None or cell != cell
        else re.sub(r"^(\d+)\.0$", r"\1", as_typed(str(cell).strip()))
    )


def _matched(
    lines: list[Line], splits: Mapping[str, Corpus], faults: Faults
) -> dict[str, dict[int, Line]]:
    """The file's lines, by split and by the question's position in it."""
    questions = defaultdict[str, list[tuple[str, int]]](list)
    for split, corpus in splits.items():
        for i, id in enumerate(corpus.ids):
            questions[id].append((split, i))
            if corpus.answer_texts[i] and (
                query := re.search(r"\d-(\d+)$", id)
            ):  # SuperGLUE's idx for ReCoRD
                questions[query[1]].append((split, i))
    ids_repeat = any(len(dict(places)) > 1 for places in questions.values())
    found = defaultdict[str, dict[int, Line]](dict)
    for line in lines:
        given = _text(line.cells.get("split")).lower()
        named = {SPLIT_NAMES.get(given, given)} if given else splits_in(Path(line.place).name)
        places = questions.get(line.id, [])
        if named and (given or ids_repeat) and "~" not in line.id:
            places = [place for place in places if place[0] in named]
        if len(places) > 1:
            where = f"{len(places)} questions, in {' and '.join(dict(places))}"
            raise RclibError(
                f"{line.place}: {quoted(line.id)} is the id of {where}. Add a column `split`."
            )
        if not places:
            faults["Unknown ids, of no scored question, left out"].append(line.id[:80] or "blank")
        elif (first := found[places[0][0]].setdefault(places[0][1], line)) is not line:
            raise RclibError(
                f"{line.place}: {quoted(line.id)} has another prediction at {first.place}. Keep one."
            )
    return found


def _predictions(
    study: Study, split: str, corpus: Corpus, lines: Mapping[int, Line], faults: Faults
) -> Predictions:
    scores, answered = corpus.normalise(np.ones(corpus.offsets[-1])), np.zeros(len(corpus), bool)
    included = study.sample(corpus)
    column = next(
        (name for name in CONFIDENCES if any(name in line.cells for line in lines.values())), None
    )
    for i in np.flatnonzero(included).tolist():
        if (line := lines.get(i)) is None:
            faults[f"Missing ids of {split}, counted as wrong"].append(corpus.ids[i])
            continue
        question, candidates = corpus[i], corpus.candidates(i)
        if (
            marker := candidate_named(line.reply, candidates, question.names, question.answers)
        ) is None:
            faults[
                f"Predictions for {split} that name no candidate, or several, counted as wrong"
            ].append(line.id)
            continue
        try:
            order = cells(line.cells, "candidates") or (
                [] if study.data.reorders_candidates else candidates
            )
            values, is_whole = _distribution(
                line.cells.get(column) if column else 1, order, marker, question
            )
        except (Unusable, Invalid) as fault:
            raise RclibError(f"{line.place}: {fault}") from None
        if not is_whole:
            faults[f"Values of `{column}` that are missing, NaN or no probability, ignored"].append(
                line.id
            )
        scores[corpus.offsets[i] : corpus.offsets[i + 1]], answered[i] = values, True
    texts = [lines[i].reply if i in lines else "" for i in range(len(corpus))]
    return Predictions(corpus, scores, answered, included, texts)


def _distribution(
    cell: Any, order: list[str], marker: str, question: Question
) -> tuple[np.ndarray, bool]:
    """A probability for each candidate, the prediction's the highest; and whether the whole confidence was usable."""
    candidates, given = question.candidates, _by_key(cell, order)
    scores = {
        candidate_named(str(key), candidates, question.names, [marker]) or key: given[key]
        for key in given
    }
    known = {
        key: number for key, value in scores.items() if not math.isnan(number := _number(value))
    }
    chosen = candidates.index(marker)
    if known and (marker in known or marker not in scores):
        values, is_whole = (
            probabilities(known, candidates),
            (scores.keys() - known.keys()).isdisjoint(candidates),
        )
        if values[chosen] < values.max():
            raise Unusable(
                f"the prediction is {marker}, but {candidates[values.argmax()]} has a higher score."
            )
    else:  # the prediction's own probability, with the rest shared out. Without one, the model is taken to be certain.
        is_whole = not given and 0 <= _number(cell) <= 1
        sure = max(_number(cell), 1 / len(candidates)) if is_whole else 1
        values = np.full(len(candidates), (1 - sure) / max(1, len(candidates) - 1))
        values[chosen] = sure
    values[chosen] = values.max() + 1e-9  # it wins a tie
    return values / values.sum(), is_whole


def _by_key(cell: Any, order: list[str]) -> dict[Any, Any]:
    """The scores in an object or a list, which a CSV file holds as JSON, Python or NumPy printed it."""
    if isinstance(cell, str) and cell.startswith("{"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(re.sub(r"(?<=[: ])(?:nan|NaN|null)(?=\s*[,}])", "None", cell))
    elif isinstance(cell, str) and cell.startswith("["):
        cell = cell.strip("[]").replace(",", " ").split()
    if not isinstance(cell, list):
        return cell if isinstance(cell, dict) else {}
    if not order:
        remedy = (
            "Add a column `candidates` with their order, or give the scores as an object by name."
        )
        raise Unusable(
            f"a list of scores is ambiguous, as `export` reorders this data's candidates. {remedy}"
        )
    if len(cell) != len(order):
        raise Unusable(f"there are {len(cell)} scores for {len(order)} candidates.")
    return dict(zip(order, cell, strict=True))


def _number(cell: Any) -> float:
    """A number or a percentage, with a decimal point or comma. NaN if it is missing."""
    text = "nan" if cell in (None, "", "null", "None") else typed(str(cell)).replace(",", ".")
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise Unusable(f"the score {quoted(str(cell))} is not a number.") from None


def _notes(faults: Faults) -> list[str]:
    first = {
        fault: ", ".join([*ids[:5], "..."] if len(ids) > 5 else ids)
        for fault, ids in faults.items()
    }
    return [f"{fault}: {len(ids):,} ({first[fault]})." for fault, ids in faults.items()]
