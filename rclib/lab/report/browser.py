"""Examples to read: one of each category, and a browser of them all that needs neither a kernel nor a network."""

import html
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.mistakes.breakdowns import choices, covering
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.mistakes.rules import excerpt
from rclib.lab.analysis.passages import STYLES, attention_marks, passage_html, text
from rclib.lab.runs.store import Run
from rclib.storage import digest

MAX_BYTES = 10_000_000  # of questions
LISTED = 5  # questions that show where scripts do not run
AT_ONCE = 256  # questions

Entry = dict[str, Any]  # a question, as browser.js reads it


def table_4(labels: Labels, data: Dataset, seed: int = 0) -> str:
    """A question drawn from each category, with the sentences that bear on it most."""
    parts = [f"<p><b>Table 4, an example of each category: {text(labels.caption(data))}</b></p>"]
    drawn = labels.categories.sample(frac=1, random_state=seed).drop_duplicates()
    places = dict(zip(drawn, drawn.index, strict=True))
    for category, title in labels.titles.items():
        if category in places:
            split, i = places[category]
            parts.append(f"<p><i>{title}</i></p>{passage_html(excerpt(data.splits[split], i))}")
        else:
            parts.append(f"<p><i>{title}</i>: none of these questions.</p>")
    return "".join(parts)


def browser_html(
    runs: Mapping[str, Run],
    data: Dataset,
    labels: Sequence[Labels],
    correct: pd.DataFrame,
    size: int | None = None,
    seed: int = 0,
) -> str:
    """Every labelled question, up to `size` of them and `MAX_BYTES`. Where scripts do not run, it lists a few."""
    tags = pd.concat([each.categories.map(dict(each.titles)) + f" ({each.source})" for each in labels], axis=1)
    kinds = list(dict.fromkeys(f"{title} ({each.source})" for each in labels for title in each.titles.values()))
    order = _varied(tags, correct.loc[tags.index], seed)[:size]
    own_tags = dict(zip(tags.index, tags.to_numpy(), strict=True))
    passages: dict[str, int] = {}  # each is written once, with its names
    held: dict[tuple[int, int], str] = {}
    listed, room = list[str](), MAX_BYTES
    for split, i, question, entry in _entries(runs, data, order):
        passage, place = _json([question.passage, question.names]), list(data.scored).index(split)
        own = [tag for tag in own_tags[split, i] if isinstance(tag, str)]
        entry |= {"split": place, "kinds": list(map(kinds.index, own)), "passage": passages.get(passage, len(passages))}
        written = _json(entry)
        room -= len((written + passage * (passage not in passages)).encode()) + 2
        if room < 0:
            break
        passages.setdefault(passage, len(passages))
        held[place, i] = written
        if len(listed) < LISTED:
            given = {name: marker for name, marker in zip(runs, entry["choices"], strict=True) if marker}
            listed.append(
                f"<details><summary>{text('; '.join(own))} <small>{text(question.id)}</small></summary>"
                f"{passage_html(question, choices=given)}</details>"
            )

    about = _json({"systems": list(runs), "kinds": kinds, "splits": list(map(data.label_of, data.scored))})
    questions = ",".join(held[place] for place in sorted(held))
    content = f'{{"about":{about},"passages":[{",".join(passages)}],"questions":[{questions}]}}'
    css, script = (Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".css", ".js"))
    css += "".join(f".example-browser .{name}{{{style}}}" for name, style in STYLES.items())
    holds = f"<b>All {len(tags):,} questions</b>. The browser holds up to {MAX_BYTES / 1e6:g} MB of them."
    if len(held) < len(tags):
        holds = (
            f"<b>{len(held):,} of {len(tags):,} questions</b>, as the browser holds up to {MAX_BYTES / 1e6:g} MB"
            f"{f' and {size:,} questions' if size else ''}. They were drawn with seed {seed} so as to cover the "
            "categories and outcomes, so their counts are not estimates."
        )
    return (
        f'<div class="example-browser" data-key="{digest(content)}"><style>{css}</style><p>{holds}</p>'
        f'<div class="live" style="display:none">{_controls(list(runs), kinds)}'
        '<ol class="matches" aria-label="Matches"></ol><div class="example"></div></div>'
        '<div class="still"><p>Scripts do not run here, so these are a few of them. In JupyterLab, run the cell again '
        f"or trust the notebook.</p>{''.join(listed)}</div>"
        f'<script type="application/json">{content}</script><script>{script}</script></div>'
    )


def _varied(tags: pd.DataFrame, correct: pd.DataFrame, seed: int) -> pd.Index:
    """The questions in a random order that takes turns among categories and, within each, among outcomes."""
    kind, outcome = (["|".join(map(str, row)) for row in part.to_numpy()] for part in (tags, correct))
    table = pd.DataFrame({"kind": kind, "outcome": outcome}, tags.index).sample(frac=1, random_state=seed)
    for turns in (["kind", "outcome"], ["kind"]):
        table = table.iloc[np.argsort(table.groupby(turns).cumcount().to_numpy(), kind="stable")]
    return table.index


def _entries(runs: Mapping[str, Run], data: Dataset, order: pd.Index) -> Iterator[tuple[str, int, Question, Entry]]:
    """(split, position, question, entry), worked out some at a time, as there may be room for only a part."""
    chosen = {
        split: {name: choices(run, corpus) for name, run in covering(runs, corpus).items()}
        for split, corpus in data.scored.items()
    }
    systems: dict[str, Any] = {name: run.system for name, run in runs.items() if run.can_answer}
    for start in machine.progress(range(0, len(order), AT_ONCE), desc="Filling the browser", unit=" batches"):
        some, made = order[start : start + AT_ONCE], dict[Any, Any]()
        for split in some.unique("split"):
            places = [i for own, i in some if own == split]
            given = [[chosen[split][name][i] if name in chosen[split] else None for name in runs] for i in places]
            entries = _explained(data.splits[split].take(places), list(runs), given, systems)
            made |= {(split, i): entry for i, entry in zip(places, entries, strict=True)}
        yield from ((split, i, *made[split, i]) for split, i in some)


def _explained(
    corpus: Corpus, names: list[str], given: list[list[str | None]], systems: Mapping[str, Any]
) -> Iterator[tuple[Question, Entry]]:
    """With the attention of the first system that has any, and the contributions of each that has those."""
    reader = next((name for name, system in systems.items() if getattr(system, "attends", False)), None)
    shares = {
        name: system.contributions(corpus) for name, system in systems.items() if hasattr(system, "contributions")
    }
    numbers = {name: table.to_numpy() for name, table in shares.items()}
    attention = _attention(systems[reader], corpus) if reader else []
    for i, question in enumerate(corpus):
        answers = question.answers
        entry: Entry = {"id": question.id, "question": question.question, "answers": answers, "choices": given[i]}
        if reader:
            entry["attention"] = [names.index(reader), *attention_marks(attention[i])]
        for name, table in shares.items():
            own = dict(zip(corpus.candidates(i), numbers[name][slice(*corpus.offsets[i : i + 2])], strict=True))
            ranked = sorted(own, key=lambda marker: -own[marker].sum())
            pair = [*[m for m in ranked if m in answers][:1], *[m for m in ranked if m not in answers][:1]]
            lines = [[marker, *(round(float(share), 2) for share in own[marker])] for marker in pair]
            entry.setdefault("shares", []).append([names.index(name), " ".join(table.columns), lines])
        yield question, entry


def _attention(reader: Any, corpus: Corpus) -> list[np.ndarray]:
    """On a copy of the questions: each call looks up every word of their store, which may hold all of train."""
    with machine.empty_cache():
        apart = corpus_of(corpus)
        return [reader.attention(apart, i)[:length] for i, length in enumerate(apart.passage_lengths)]


def _json(value: Any) -> str:
    """JSON that cannot end the script element which holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _controls(systems: Sequence[str], kinds: Sequence[str]) -> str:
    """The script restores them itself, so the web browser is told not to."""

    def menu(label: str, name: str, options: Sequence[str]) -> str:
        listed = "".join(f'<option value="{i}">{html.escape(option)}</option>' for i, option in enumerate(options))
        opening = f'<select name="{name}" autocomplete="off"><option value="">any</option>'
        return f"<label>{text(label)} {opening}{listed}</select></label>"

    return (
        '<div class="controls"><label>Words <input type="search" name="words" autocomplete="off" '
        'placeholder="in the question, passage or id"></label>'
        + menu("Category", "category", kinds)
        + "".join(menu(system, "system", ["wrong", "right"]) for system in systems)
        + '<label><input type="checkbox" name="names" autocomplete="off"> Show names</label><div class="pager">'
        '<button type="button" name="previous">Previous</button><button type="button" name="next">Next</button>'
        '<output aria-live="polite"></output></div></div>'
    )
