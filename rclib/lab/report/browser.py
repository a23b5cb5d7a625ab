"""Examples to read: one of each category, and a browser of them all that needs neither a kernel nor a network."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.mistakes.rules import excerpt
from rclib.lab.analysis.passages import STYLES, attention_marks, passage_html
from rclib.lab.report.markup import TEMPLATES
from rclib.lab.runs.result import Result
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import digest

MAX_BYTES = 10_000_000
ENTRY_BYTES = 1000  # a question with its attention and contributions, roughly

Entry = dict[str, Any]  # a question, as browser.js reads it


def table_4(labels: Labels, data: Dataset, seed: int = 0) -> str:
    """A question drawn from each category, with the sentences that bear on it most."""
    drawn = labels.categories.sample(frac=1, random_state=seed).drop_duplicates()
    examples = {
        category: passage_html(excerpt(data.splits[split], i))
        for (split, i), category in drawn.items()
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
    tags = pd.concat(
        [each.categories.map(dict(each.titles)) + f" ({each.source})" for each in labels], axis=1
    )
    kinds = list(
        dict.fromkeys(
            f"{title} ({each.source})" for each in labels for title in each.titles.values()
        )
    )
    passages: dict[str, int] = {}  # each is stored once, with its names
    held: dict[str, dict[int, Entry]] = {split: {} for split in data.scored}
    room = MAX_BYTES
    for split, i in _varied(tags, correct.loc[tags.index], seed)[:size]:
        question = data.splits[split][i]
        passage = _json([question.passage, question.names])
        room -= ENTRY_BYTES + (0 if passage in passages else len(passage.encode()))
        if room < 0:
            break
        held[split][i] = {
            "id": question.id,
            "question": question.question,
            "answers": question.answers,
            "passage": passages.setdefault(passage, len(passages)),
            "split": split,
            "kinds": list(tags.loc[split, i].dropna()),
        }
    entries = [
        entry for split in held for entry in _explained(runs, data.splits[split], held[split])
    ]
    about = {
        "systems": list(runs),
        "kinds": kinds,
        "splits": {split: data.label_of(split) for split in held},
    }
    content = (
        f'{{"about":{_json(about)},"passages":[{",".join(passages)}],"questions":{_json(entries)}}}'
    )
    template = TEMPLATES.get_template("browser.html", globals={"styles": STYLES})
    return template.render(
        about=about, content=content, key=digest(content), entries=entries, tags=tags, seed=seed
    )


def _varied(tags: pd.DataFrame, correct: pd.DataFrame, seed: int) -> pd.Index:
    """The questions in a random order that takes turns among the combinations of category and outcome."""
    table = pd.concat([tags, correct], axis=1, ignore_index=True).sample(frac=1, random_state=seed)
    return table.index[table.groupby(list(table), dropna=False).cumcount().argsort(kind="stable")]


def _explained(
    runs: Mapping[str, Result], corpus: Corpus, entries: Mapping[int, Entry]
) -> Iterator[Entry]:
    """Add each system's stored choice, the attention of the first that has any, and any template contributions."""
    rows = sorted(entries)
    some, choices, shares, reader = corpus.take(rows), [], {}, None
    for number, run in enumerate(runs.values() if rows else ()):
        choices.append(
            run.predictions(corpus)["prediction"].to_dict() if run.scored(corpus).any() else {}
        )
        system: Any = None
        if run.can_answer and run.record.kind != "function":  # opening a function would call it
            with suppress(RclibError):  # its weights are damaged, or its code has changed
                system = run.system
        if hasattr(system, "contributions"):
            shares[number] = system.contributions(some)
        if reader is None and getattr(system, "attends", False):
            reader, attention = number, _attention(system, some)
    for i, row in enumerate(rows):
        chosen = [column.get(row) for column in choices]
        entry: Entry = entries[row] | {"choices": chosen, "shares": []}
        if reader is not None:
            entry["attention"] = [reader, *attention_marks(attention[i])]
        for number, table in shares.items():
            candidates = table.iloc[slice(*some.offsets[i : i + 2])].set_axis(some.candidates(i))
            entry["shares"].append(
                [number, " ".join(table), _compared(candidates, entry["answers"], chosen[number])]
            )
        yield entry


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
        return [
            reader.attention(apart, i)[:length] for i, length in enumerate(apart.passage_lengths)
        ]


def _json(value: Any) -> str:
    """JSON that cannot end the script element which holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
