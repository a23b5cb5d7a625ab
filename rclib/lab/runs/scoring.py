"""`rclib score`: a file of predictions, from a model in any framework, as a run."""

import ast
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.questions import Question, is_marker
from rclib.ingest.formats.cells import cells
from rclib.ingest.formats.records import read_table
from rclib.ingest.formats.split_names import SPLIT_NAMES, splits_in
from rclib.ingest.formats.spreadsheets import as_typed
from rclib.ingest.formats.validation import Invalid, quoted, typed
from rclib.lab import harness
from rclib.lab.replies import CutOff, candidate_named, without_thoughts
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.run import Run
from rclib.lab.runs.study import Study
from rclib.lab.systems.functions import Unusable, probabilities
from rclib.lab.systems.generative.server import BLOCKED, BROKEN, CUT_OFF
from rclib.util import machine
from rclib.util.errors import RclibError

# Columns, as rclib, SQuAD and SuperGLUE name them
IDS = ("id", "idx")
PREDICTIONS = ("prediction", "prediction_text", "label")
CONFIDENCES = ("scores", "probabilities", "probability", "score", "confidence")

SPARE_ROWS = 100_000  # a file may have this many more rows than the data set has questions
MAX_CHARACTERS = 300_000_000
MAX_OBJECT_BYTES = 30_000_000  # a file of {id: answer} is read whole
PROBE_MARK = "~"  # in the id of a probe

Row = tuple[str, dict[str, Any]]  # its place in the file, and its cells by column
Faults = dict[str, list[str]]  # what is wrong -> the ids of which it holds


class Line(NamedTuple):
    """One prediction in the file."""

    place: str
    id: str
    reply: str  # without its thoughts
    is_cut_off: bool
    is_refused: bool
    cells: Mapping[str, Any]


def score(
    study: Study, path: Path, title: str, probes: Callable[[], Mapping[str, Corpus]] = dict
) -> tuple[Run, list[str]]:
    """Save each split in the file under `title`. Gives the run, and notes on what was wrong."""
    lines = list(_lines(path, study))
    splits = dict(study.data.reported)
    if not study.data.has_text and not all(is_marker(line.reply) for line in lines):
        with suppress(RclibError), machine.staying_offline():  # `export` has rebuilt the names
            splits |= study.data_with_text.reported
    if any(PROBE_MARK in line.id for line in lines):
        splits |= probes()

    found, unknown = _matched(lines, splits)
    if not found:
        example = quoted(next(iter(splits.values())).ids[0])
        notes = _notes({"Unknown ids": unknown}) if unknown else []
        message = (
            f"No id in {path} is of a scored question of {study.data.label}, such as {example}."
        )
        raise RclibError(" ".join([message, *notes]))

    samples = {split: study.sample(splits[split]) for split in found}
    kept = _main_splits(found, samples)
    faults: Faults = defaultdict(list)
    if unknown:
        faults[f"Unknown ids, beside those of {' and '.join(kept)}, left out"] = unknown
    predictions = {}
    for split, matched in found.items():
        if split in kept:
            predictions[split] = _predictions(study, split, splits[split], matched, faults)
        else:
            faults[f"Stray ids of {split}, left out"] = [line.id for line in matched.values()]

    _check_some_answer(predictions, found)
    run = study.save_predictions(title, predictions, _notes(faults))
    return run, run.notes


# Reading the file


def _lines(path: Path, study: Study) -> Iterator[Line]:
    max_rows = sum(map(len, study.data.splits.values())) + SPARE_ROWS
    characters = 0
    for count, (place, row) in enumerate(_rows(path), 1):
        characters += len(str(row))
        if count > max_rows or characters > MAX_CHARACTERS:
            raise RclibError(
                f"{path} is over the limit of {max_rows:,} rows or {MAX_CHARACTERS:,} characters."
            )
        yield _line(place, row)


def _rows(path: Path) -> Iterator[Row]:
    """The rows of lm_eval's samples, of one JSON object from id to answer, or of a table."""
    if logs := harness.sample_files(path):
        for log in logs:
            yield from harness.read_samples(log)
    elif pairs := _answers_by_id(path):
        for number, (id, answer) in enumerate(pairs, 1):
            yield f"{path}, entry {number}", {"id": id, "prediction": answer}
    else:
        yield from read_table(path, *product(IDS, PREDICTIONS))


def _answers_by_id(path: Path) -> Sequence[tuple[str, Any]]:
    """The pairs in a file of {id: answer}, as SQuAD's are. Any other file has none."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return ()
    with path.open("rb") as file:
        content = file.read(MAX_OBJECT_BYTES + 1)
    is_object = re.match(rb"[\xef\xbb\xbf\xff\xfe\x00\s]*\{", content)  # after any byte order mark
    has_columns = re.search(rb'(?i)(?<!\\)"(id|idx|data)"\s*:', content)
    if has_columns or not is_object:
        return ()
    if len(content) > MAX_OBJECT_BYTES:
        raise RclibError(
            f"{path} is over the limit of {MAX_OBJECT_BYTES / 1e6:g} MB for {{id: answer}}. "
            "Save it as JSON Lines or CSV, with the columns id and prediction."
        )
    try:
        return json.loads(content, object_pairs_hook=tuple)  # a dict would hide a repeated id
    except (ValueError, RecursionError):
        return ()  # the table reader says what is wrong


def _line(place: str, row: dict[str, Any]) -> Line:
    id_column = next(name for name in IDS if name in row)
    reply_column = next(name for name in PREDICTIONS if name in row)
    other_columns = row.keys() - {*IDS, *CONFIDENCES, "label", "split", ""}
    if reply_column == "label" and other_columns:
        raise RclibError(
            f"{place}: beside other columns, `label` may be the answer. Name one `prediction`."
        )

    id = row[id_column]
    if isinstance(id, dict):  # SuperGLUE's {"passage": 3, "query": 10}
        id = id.get("query")
    finish = _text(row.get("finish_reason")).lower()
    is_cut_off = finish in CUT_OFF
    try:
        reply = without_thoughts(_text(row[reply_column]))
    except CutOff:
        is_cut_off = True
    if is_cut_off:
        reply = ""
    is_left_out = bool(BLOCKED.search(finish)) or finish in BROKEN
    return Line(place, _text(id), reply, is_cut_off, is_left_out, row)


def _text(cell: Any) -> str:
    """An empty cell may be NaN, and pandas writes the id 7 as 7.0 in a column that has one."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return re.sub(r"^(\d+)\.0$", r"\1", as_typed(str(cell).strip()))


# Finding each line's question


def _matched(
    lines: list[Line], splits: Mapping[str, Corpus]
) -> tuple[dict[str, dict[int, Line]], list[str]]:
    """The lines by split and by the question's position in it; and the ids of no question."""
    questions = _questions_by_id(splits)
    splits_share_ids = any(len(_splits_of(places)) > 1 for places in questions.values())
    found: dict[str, dict[int, Line]] = defaultdict(dict)
    unknown = []
    for line in lines:
        places = questions.get(line.id, [])
        named = _named_splits(line, by_file_name=splits_share_ids)
        if named:
            places = [(split, i) for split, i in places if split in named]
        if not places:
            unknown.append(line.id[:80] or "blank")
            continue
        if len(places) > 1:
            raise RclibError(
                f"{line.place}: {quoted(line.id)} is the id of {len(places)} questions, "
                f"in {' and '.join(_splits_of(places))}. Add a column `split`."
            )
        split, i = places[0]
        if i in found[split]:
            raise RclibError(
                f"{line.place}: {quoted(line.id)} has another prediction at "
                f"{found[split][i].place}. Keep one."
            )
        found[split][i] = line
    return found, unknown


def _questions_by_id(splits: Mapping[str, Corpus]) -> dict[str, list[tuple[str, int]]]:
    """The split and position of each question that an id could mean."""
    questions = defaultdict(list)
    for split, corpus in splits.items():
        for i, id in enumerate(corpus.ids):
            questions[id].append((split, i))
            query = re.search(r"\d-(\d+)$", id)
            if query and corpus.answer_texts[i]:  # SuperGLUE's idx for ReCoRD
                questions[query[1]].append((split, i))
    return questions


def _splits_of(places: Iterable[tuple[str, int]]) -> list[str]:
    return list(dict.fromkeys(split for split, _ in places))


def _named_splits(line: Line, by_file_name: bool) -> set[str]:
    """The splits that a line's column `split`, or else its file's name, confines it to."""
    if PROBE_MARK in line.id:
        return set()
    given = typed(_text(line.cells.get("split"))).lower().removesuffix(".")
    if given:
        return {SPLIT_NAMES.get(given, given)}
    if not by_file_name:
        return set()
    file_name = Path(line.place).name
    named = set(splits_in(file_name))
    if "wide" in re.findall("[a-z]+", file_name.lower()):
        named.add("wide")
    return named


def _main_splits(
    found: Mapping[str, Mapping[int, Line]], samples: Mapping[str, np.ndarray]
) -> list[str]:
    """The splits that the file is for. A few ids of another must not replace its predictions."""
    covered = {}
    for split, lines in found.items():
        covered[split] = samples[split][list(lines)].sum() / samples[split].sum()
    most = max(covered.values())
    if most == 0:
        raise RclibError("No prediction is for a question that `sample` picks. Leave `sample` out.")
    return [split for split, share in covered.items() if share >= most / 2]


# Judging the answers


def _predictions(
    study: Study, split: str, corpus: Corpus, lines: Mapping[int, Line], faults: Faults
) -> Predictions:
    scores = corpus.normalise(np.ones(corpus.offsets[-1]))
    answered = np.zeros(len(corpus), bool)
    included = study.sample(corpus).copy()
    columns = {name for line in lines.values() for name in line.cells}
    column = next((name for name in CONFIDENCES if name in columns), None)

    for i in np.flatnonzero(included).tolist():
        if i not in lines:
            faults[f"Missing ids of {split}, counted as wrong"].append(corpus.ids[i])
            continue
        line = lines[i]
        if line.is_refused:
            faults[f"Questions of {split} that the server did not answer, left out"].append(line.id)
            included[i] = False
            continue
        if line.is_cut_off:
            faults[f"Predictions for {split} that were cut off, counted as wrong"].append(line.id)
            continue
        question = corpus[i]
        marker = candidate_named(line.reply, question.candidates, question.names, question.answers)
        if marker is None:
            fault = f"Predictions for {split} that name no candidate, or several, counted as wrong"
            faults[fault].append(line.id)
            continue

        confidence = line.cells.get(column) if column else 1
        usual_order = [] if study.data.reorders_candidates else question.candidates
        try:
            order = cells(line.cells, "candidates") or usual_order
            values, is_whole = _distribution(confidence, order, marker, question)
        except (Unusable, Invalid) as error:
            raise RclibError(f"{line.place}: {error}") from None
        if not is_whole:
            fault = f"Values of `{column}` for {split} that are missing, NaN or no probability"
            faults[f"{fault}, ignored"].append(line.id)
        scores[corpus.offsets[i] : corpus.offsets[i + 1]] = values
        answered[i] = True

    texts = [lines[i].reply if i in lines else "" for i in range(len(corpus))]
    return Predictions(corpus, scores, answered, included, texts)


def _check_some_answer(
    predictions: Mapping[str, Predictions], found: Mapping[str, Mapping[int, Line]]
) -> None:
    """Refuse a file that names no candidate at all, as one of candidates' numbers does."""
    lines = []
    for split, each in predictions.items():
        if each.answered.any():
            return
        scored = [line for i, line in found[split].items() if each.included[i]]
        if scored and all(each.corpus.answer_texts):  # other words can still earn F1
            return
        lines += scored
    if not lines:
        raise RclibError("By its `finish_reason`, no question was answered. Nothing can be scored.")
    if not any(line.is_cut_off for line in lines):
        raise RclibError(
            f"{lines[0].place}: {quoted(lines[0].reply)} is not a candidate, and nor is any other "
            "prediction. Give a marker such as @entity3, or a name, as text."
        )


def _distribution(
    confidence: Any, order: list[str], marker: str, question: Question
) -> tuple[np.ndarray, bool]:
    """A probability for each candidate, and whether all of the confidence could be used."""
    candidates = question.candidates
    chosen = candidates.index(marker)
    scores = {}
    for key, cell in _scores_in(confidence, order).items():
        named = candidate_named(str(key), candidates, question.names, [marker])
        scores[named or key] = _number(cell)
    known = {key: value for key, value in scores.items() if not math.isnan(value)}
    missing = scores.keys() - known.keys()

    if known and marker not in missing:
        values = probabilities(known, candidates)
        is_whole = missing.isdisjoint(candidates)
        if values[chosen] < values.max():
            best = candidates[values.argmax()]
            raise Unusable(f"the prediction is {marker}, but {best} has a higher score.")
    else:
        # The prediction's own probability, with the rest shared out. Without one, it is certain.
        is_whole = not scores and 0 <= _number(confidence) <= 1
        own = max(_number(confidence), 1 / len(candidates)) if is_whole else 1
        values = np.full(len(candidates), (1 - own) / max(1, len(candidates) - 1))
        values[chosen] = own
    values[chosen] = values.max() + 1e-9  # it wins a tie
    return values / values.sum(), is_whole


def _scores_in(cell: Any, order: list[str]) -> dict[Any, Any]:
    """The scores in an object or a list, which CSV holds as JSON, Python or NumPy printed it."""
    if isinstance(cell, str) and cell.startswith("{"):
        in_python = re.sub(r"(?<=[: ])(?:nan|NaN|null)(?=\s*[,}])", "None", cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(in_python)
    elif isinstance(cell, str) and cell.startswith("["):
        cell = cell.strip("[]").replace(",", " ").split()

    if isinstance(cell, dict):
        return cell
    if not isinstance(cell, list):
        return {}
    if not order:
        raise Unusable(
            "a list of scores is ambiguous, as `export` reorders this data's candidates. "
            "Add a column `candidates` with their order, or give the scores as an object by name."
        )
    if len(cell) != len(order):
        raise Unusable(f"there are {len(cell)} scores for {len(order)} candidates.")
    return dict(zip(order, cell, strict=True))


def _number(cell: Any) -> float:
    """A number or a percentage, with a decimal point or comma. NaN if it is missing."""
    if cell in (None, "", "null", "None"):
        return math.nan
    text = typed(str(cell)).replace(",", ".")
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise Unusable(f"the score {quoted(str(cell))} is not a number.") from None
    return number / 100 if text.endswith("%") else number


def _notes(faults: Faults) -> list[str]:
    notes = []
    for fault, ids in faults.items():
        examples = ", ".join(ids[:5])
        if len(ids) > 5:
            examples += ", ..."
        notes.append(f"{fault}: {len(ids):,} ({examples}).")
    return notes
