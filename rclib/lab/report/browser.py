"""Examples to read: one of each category, and a browser of them all that needs no kernel."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.mistakes.rules import excerpt
from rclib.lab.analysis.passages import (
    COLOUR_LEGEND,
    STYLES,
    attention_marks,
    entity_colours,
    passage_html,
)
from rclib.lab.report.markup import TEMPLATES
from rclib.lab.runs.result import Result
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import digest

MAX_BYTES = 10_000_000
ENTRY_BYTES = 1000  # a question with its colours, attention and contributions, roughly

Entry = dict[str, Any]  # a question, as browser.js reads it


def table_4(labels: Labels, data: Dataset, seed: int = 0) -> str:
    """A question drawn from each category, with the sentences that bear on it most."""
    drawn = labels.categories.sample(frac=1, random_state=seed).drop_duplicates()
    examples = {
        category: passage_html(excerpt(data.splits[split], position))
        for (split, position), category in drawn.items()
    }
    template = TEMPLATES.get_template("table_4.html")
    return template.render(caption=labels.caption(data), titles=labels.titles, examples=examples)


def browser_html(
    runs: Mapping[str, Result],
    data: Dataset,
    labels: Sequence[Labels],
    correct: pd.DataFrame,
    size: int | None = None,
    seed: int = 0,
) -> str:
    """Every labelled question, up to `size` of them and about `MAX_BYTES`."""
    kinds: list[str] = []  # such as `Exact match (rule-labelled)`
    columns = []
    for each in labels:
        named = {category: f"{title} ({each.source})" for category, title in each.titles.items()}
        kinds += [kind for kind in named.values() if kind not in kinds]
        columns.append(each.categories.map(named))
    kinds_by_question = pd.concat(columns, axis=1)

    passages: dict[str, int] = {}  # each is stored once, with its names
    held: dict[str, dict[int, Entry]] = {split: {} for split in data.scored}
    room = MAX_BYTES
    for split, position in _varied(kinds_by_question, correct, seed)[:size]:
        question = data.splits[split][position]
        passage = _json([question.passage, question.names])
        room -= ENTRY_BYTES
        if passage not in passages:
            room -= len(passage.encode())
        if room < 0:
            break
        held[split][position] = {
            "id": question.id,
            "question": question.question,
            "answers": question.answers,
            "passage": passages.setdefault(passage, len(passages)),
            "colours": entity_colours(question),
            "split": split,
            "kinds": list(kinds_by_question.loc[split, position].dropna()),
        }

    entries = []
    for split, by_position in held.items():
        if by_position:
            entries += _explained(list(runs.values()), data.splits[split], by_position)
    about = {
        "systems": list(runs),
        "kinds": kinds,
        "splits": {split: data.label_of(split) for split in held},
        "colourLegend": COLOUR_LEGEND,
    }
    content = _json(
        {"about": about, "passages": list(map(json.loads, passages)), "questions": entries}
    )
    return TEMPLATES.get_template("browser.html").render(
        about=about,
        content=content,
        key=digest(content),
        styles=STYLES,
        held=len(entries),
        total=len(kinds_by_question),
        seed=seed,
    )


def _varied(kinds: pd.DataFrame, correct: pd.DataFrame, seed: int) -> pd.Index:
    """A random order of the questions that takes turns among categories and outcomes."""
    table = pd.concat([kinds, correct.loc[kinds.index]], axis=1, ignore_index=True)
    table = table.sample(frac=1, random_state=seed)
    turn = table.groupby(list(table), dropna=False).cumcount()
    return table.index[turn.argsort(kind="stable")]


def _explained(runs: Sequence[Result], corpus: Corpus, held: Mapping[int, Entry]) -> list[Entry]:
    """The entries with each system's stored choice, and with what explains it.

    That is the attention of the first system that has any, and each template's contribution.
    """
    positions = sorted(held)
    entries: list[Entry] = []
    for position in positions:
        entries.append(held[position] | {"choices": [], "ties": [], "shares": []})
    questions = corpus.take(positions)
    for number, run in enumerate(runs):
        _add_choices(entries, run, corpus, positions)
        system = _system_of(run)
        if hasattr(system, "contributions"):
            _add_contributions(entries, number, system.contributions(questions), questions)
        if getattr(system, "attends", False) and "attention" not in entries[0]:
            for entry, weights in zip(entries, _attention(system, questions), strict=True):
                entry["attention"] = [number, *attention_marks(weights)]
    return entries


def _system_of(run: Result) -> Any:
    """The fitted system, or None. Opening a user's function would call it."""
    if not run.can_answer or run.record.kind == "function":
        return None
    try:
        return run.system
    except RclibError:  # its weights are damaged, or its code has changed
        return None


def _add_choices(entries: list[Entry], run: Result, corpus: Corpus, positions: list[int]) -> None:
    """A run's choice, or None; and the other candidates that it scored exactly as high."""
    choices = {}
    scores = np.empty(0)
    if run.scored(corpus).any():
        choices = run.predictions(corpus)["prediction"].to_dict()
        scores = run.scores(corpus)
    for entry, position in zip(entries, positions, strict=True):
        choice = choices.get(position)
        tied = []
        if choice:
            start, end = corpus.offsets[position : position + 2]
            by_marker = dict(zip(corpus.candidates(position), scores[start:end], strict=True))
            top = by_marker.pop(choice, None)
            tied = [marker for marker, score in by_marker.items() if score == top]
        entry["choices"].append(choice)
        entry["ties"].append(tied)


def _add_contributions(
    entries: list[Entry], system: int, table: pd.DataFrame, questions: Corpus
) -> None:
    """`table` has a row for each candidate, and a column for each template."""
    for i, entry in enumerate(entries):
        start, end = questions.offsets[i : i + 2]
        shares = table.iloc[start:end].set_axis(questions.candidates(i))
        compared = _compared(shares, entry["answers"], entry["choices"][system])
        entry["shares"].append([system, " ".join(table.columns), compared])


def _compared(shares: pd.DataFrame, answers: Sequence[str], choice: str | None) -> list[list[Any]]:
    """The contributions for the answer and its strongest rival. The stored choice wins a tie."""
    totals = shares.sum(axis=1)
    ranked = sorted(shares.index, key=lambda marker: (marker != choice, -totals[marker]))
    right = [marker for marker in ranked if marker in answers]
    wrong = [marker for marker in ranked if marker not in answers]
    return [[marker, *shares.loc[marker].round(2)] for marker in right[:1] + wrong[:1]]


def _attention(reader: Any, corpus: Corpus) -> list[np.ndarray]:
    """It works on a copy, as each call looks up every word of a store that may hold all train."""
    with machine.empty_cache():
        copy = corpus_of(corpus)
        return [reader.attention(copy, i)[:length] for i, length in enumerate(copy.passage_lengths)]


def _json(value: Any) -> str:
    """JSON that cannot end the script element which holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
