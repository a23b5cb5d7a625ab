"""Examples to read: one of each category, and a browser of them all that needs neither a kernel nor a network."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.mistakes.rules import excerpt
from rclib.lab.analysis.passages import STYLES, attention_marks, passage_html
from rclib.lab.report.markup import TEMPLATES
from rclib.lab.runs.run import Run
from rclib.storage import digest

MAX_BYTES = 10_000_000
ENTRY_BYTES = 1000  # a question with its attention and contributions, roughly
LISTED = 5  # questions that show where scripts do not run

Entry = dict[str, Any]  # a question, as browser.js reads it


def table_4(labels: Labels, data: Dataset, seed: int = 0) -> str:
    """A question drawn from each category, with the sentences that bear on it most."""
    drawn = labels.categories.sample(frac=1, random_state=seed).drop_duplicates()
    examples = {category: passage_html(excerpt(data.splits[split], i)) for (split, i), category in drawn.items()}
    template = TEMPLATES.get_template("table_4.html")
    return template.render(caption=labels.caption(data), titles=labels.titles, examples=examples)


def browser_html(
    runs: Mapping[str, Run],
    data: Dataset,
    labels: Sequence[Labels],
    correct: pd.DataFrame,
    size: int | None = None,
    seed: int = 0,
) -> str:
    """Every labelled question, up to `size` of them and about `MAX_BYTES`. Where scripts do not run, it lists a few."""
    tags = pd.concat([each.categories.map(dict(each.titles)) + f" ({each.source})" for each in labels], axis=1)
    kinds = list(dict.fromkeys(f"{title} ({each.source})" for each in labels for title in each.titles.values()))
    passages: dict[str, int] = {}  # each is stored once, with its names
    held: dict[str, list[int]] = {split: [] for split in data.scored}
    room = MAX_BYTES
    for split, i in _varied(tags, correct.loc[tags.index], seed)[:size]:
        passage = _passage(data.splits[split][i])
        room -= ENTRY_BYTES + (0 if passage in passages else len(passage.encode()))
        if room < 0:
            break
        passages.setdefault(passage, len(passages))
        held[split].append(i)

    entries, listed = [], list[tuple[Entry, str]]()
    for split, rows in held.items():
        for i, question, entry in _entries(runs, data.splits[split], sorted(rows)):
            numbers = [kinds.index(tag) for tag in tags.loc[split, i].dropna()]
            entries.append(entry | {"split": split, "kinds": numbers, "passage": passages[_passage(question)]})
            if len(listed) < LISTED:
                chosen = {name: marker for name, marker in zip(runs, entry["choices"], strict=True) if marker}
                listed.append((entries[-1], passage_html(question, choices=chosen)))
    about = {"systems": list(runs), "kinds": kinds, "splits": {split: data.label_of(split) for split in held}}
    content = f'{{"about":{_json(about)},"passages":[{",".join(passages)}],"questions":{_json(entries)}}}'
    return TEMPLATES.get_template("browser.html").render(
        about=about,
        content=content,
        key=digest(content),
        listed=listed,
        held=len(entries),
        total=len(tags),
        seed=seed,
        styles=STYLES,
    )


def _varied(tags: pd.DataFrame, correct: pd.DataFrame, seed: int) -> pd.Index:
    """The questions in a random order that takes turns among categories and, within each, among outcomes."""
    kind, outcome = (["|".join(map(str, row)) for row in part.to_numpy()] for part in (tags, correct))
    table = pd.DataFrame({"kind": kind, "outcome": outcome}, tags.index).sample(frac=1, random_state=seed)
    for turns in (["kind", "outcome"], ["kind"]):
        table = table.iloc[np.argsort(table.groupby(turns).cumcount().to_numpy(), kind="stable")]
    return table.index


def _entries(runs: Mapping[str, Run], corpus: Corpus, rows: list[int]) -> Iterator[tuple[int, Question, Entry]]:
    """Each system's stored choice, the attention of the first that has any, and the contributions of any that do."""
    some, choices, shares, reader = corpus.take(rows), [], {}, None
    for number, run in enumerate(runs.values() if rows else ()):
        choices.append(run.predictions(corpus)["prediction"].to_dict() if run.scored(corpus).any() else {})
        system: Any = run.system if run.can_answer else None
        if hasattr(system, "contributions"):
            shares[number] = system.contributions(some)
        if reader is None and getattr(system, "attends", False):
            reader, attention = number, _attention(system, some)
    for i, question in enumerate(some):
        chosen = [column.get(rows[i]) for column in choices]
        entry: Entry = {"id": question.id, "question": question.question, "answers": question.answers}
        entry |= {"choices": chosen, "shares": []}
        if reader is not None:
            entry["attention"] = [reader, *attention_marks(attention[i])]
        for number, table in shares.items():
            candidates = table.iloc[slice(*some.offsets[i : i + 2])].set_axis(some.candidates(i))
            entry["shares"].append([number, " ".join(table), _compared(candidates, question.answers, chosen[number])])
        yield rows[i], question, entry


def _compared(shares: pd.DataFrame, answers: Sequence[str], choice: str | None) -> list[list[Any]]:
    """The contributions for the answer and for its strongest rival. The system's stored choice wins a tie."""
    totals = shares.sum(axis=1)
    ranked = sorted(shares.index, key=lambda marker: (marker != choice, -totals[marker]))
    pair = [m for m in ranked if m in answers][:1] + [m for m in ranked if m not in answers][:1]
    return [[marker, *shares.loc[marker].round(2)] for marker in pair]


def _attention(reader: Any, corpus: Corpus) -> list[np.ndarray]:
    """On a copy of the questions: each call looks up every word of their store, which may hold all of train."""
    with machine.empty_cache():
        apart = corpus_of(corpus)
        return [reader.attention(apart, i)[:length] for i, length in enumerate(apart.passage_lengths)]


def _passage(question: Question) -> str:
    return _json([question.passage, question.names])


def _json(value: Any) -> str:
    """JSON that cannot end the script element which holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
