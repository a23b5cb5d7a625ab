"""Examples to read: one of each category, and a browser of many that needs neither a kernel nor a network."""

import html
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib.analysis.mistakes.labels import Labels
from rclib.analysis.mistakes.rules import excerpt
from rclib.analysis.passages import passage_html, text
from rclib.data.corpus import Corpus
from rclib.data.datasets import Dataset
from rclib.runs.store import Run
from rclib.storage import digest

MAX_BYTES = 550_000
SHADED = 40  # tokens; attention that is spread thin would fill the page with markup
STYLE = re.compile(r'<span style="([^"]*)"')


def table_4(labels: Labels, data: Dataset, seed: int = 0) -> str:
    """A question drawn from each category, with the sentences that bear on it most."""
    parts = [f"<p><b>An example of each category: {text(labels.caption(data))}</b></p>"]
    drawn = labels.categories.sample(frac=1, random_state=seed).drop_duplicates()
    places = dict(zip(drawn, drawn.index, strict=True))
    for category, title in labels.titles.items():
        if category in places:
            split, i = places[category]
            parts.append(f"<p><i>{title}</i></p>{passage_html(excerpt(data.splits[split], i))}")
    return "".join(parts)


def browser_html(
    runs: Mapping[str, Run],
    data: Dataset,
    labels: Sequence[Labels],
    correct: pd.DataFrame,
    size: int = 60,
    seed: int = 0,
) -> str:
    """Up to `size` labelled questions, and fewer if they are long. Where scripts do not run, it is a plain list."""
    tags = pd.concat([each.categories.map(dict(each.titles)) + f" ({each.source})" for each in labels], axis=1)
    chosen = {
        name: {split: corpus.markers(corpus.best(run.scores(corpus))) for split, corpus in data.scored.items()}
        for name, run in runs.items()
    }
    styles: dict[str, int] = {}  # each is written once, which halves the page
    examples, offered, room = list[str](), set[str](), MAX_BYTES
    for split, i in _varied(tags, correct.loc[tags.index], seed)[:size]:
        own = list(tags.loc[(split, i)].dropna())
        choices = {name: markers[split][i] for name, markers in chosen.items()}
        example = _example(runs, data.splits[split].take([i]), choices, data.label_of(split), own)
        new = [style for style in dict.fromkeys(STYLE.findall(example)) if style not in styles]
        numbers = styles | {style: number for number, style in enumerate(new, len(styles))}
        example = _with_classes(example, numbers)
        if (cost := len((example + _rules(new, numbers, "0" * 16)).encode())) <= room:
            styles = numbers
            room -= cost
            examples.append(example)
            offered.update(own)

    categories = dict.fromkeys(f"{title} ({each.source})" for each in labels for title in each.titles.values())
    controls = [_menu("Category", "category", [category for category in categories if category in offered])]
    controls += [_menu(system, "system", ["right", "wrong"]) for system in runs]
    if any('class="name"' in example for example in examples):
        controls.append('<label><input type="checkbox" name="names"> Show names</label>')
    scope = digest(list(styles))
    css, script = (Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".css", ".js"))
    css += _rules(list(styles), styles, scope)
    return (
        f'<div class="example-browser in-{scope}"><style>{css}</style>'
        f"<p><b>{len(examples)} of {len(tags):,} questions</b>, drawn with seed {seed} so as to cover the categories "
        "and outcomes. Their counts are not estimates.</p>"
        f'<div class="controls" style="display:none">{"".join(controls)}<div class="pager">'
        '<button type="button" name="previous">Previous</button><button type="button" name="next">Next</button>'
        '<output aria-live="polite"></output></div></div>'
        f"{''.join(examples)}<script>{script}</script></div>"
    )


def _varied(tags: pd.DataFrame, correct: pd.DataFrame, seed: int) -> pd.Index:
    """The questions in a random order that takes turns among categories and, within each, among outcomes."""
    table = pd.DataFrame({"kind": tags.fillna("").sum(axis=1), "outcome": correct @ 2 ** np.arange(correct.shape[1])})
    table = table.sample(frac=1, random_state=seed)
    for turns in (["kind", "outcome"], ["kind"]):
        table = table.iloc[np.argsort(table.groupby(turns).cumcount().to_numpy(), kind="stable")]
    return table.index


def _example(runs: Mapping[str, Run], one: Corpus, choices: Mapping[str, str], data: str, tags: Sequence[str]) -> str:
    question, attention, extras = one[0], None, []
    for name, run in runs.items():
        system: Any = run.system
        if getattr(system, "attends", False):
            attention = system.attention(one, 0)
            attention[np.argsort(-attention)[SHADED:]] = 0
            weight = f"at most {SHADED} tokens are shaded, and they hold {attention.sum():.0%} of its attention"
            extras.append(f"<p><b>{text(name)}:</b> {weight}.</p>")
        if hasattr(system, "contributions"):
            shares = system.contributions(one).set_axis(one.candidates(0))
            extras.append(_contributions(name, shares, str(question.answer), choices[name]))
    outcomes = " ".join("right" if marker == question.answer else "wrong" for marker in choices.values())
    listed = "; ".join(f'<span class="category">{text(tag)}</span>' for tag in tags)
    return (
        f'<details class="example" data-outcomes="{outcomes}">'
        f"<summary>{listed} <small>{text(question.id)}; {text(data)}</small></summary>"
        f"{passage_html(question, attention, choices, names=True)}{''.join(extras)}</details>"
    )


def _contributions(system: str, shares: pd.DataFrame, answer: str, chosen: str) -> str:
    """What each template adds to the score of the answer, and of its strongest rival."""
    rival = [chosen] if chosen != answer else list(shares.drop(answer).sum(axis=1).nlargest(1).index)
    table = shares.loc[[answer, *rival]].set_axis([f"{answer} (answer)", *rival])
    table.columns = table.columns.str.replace("_", " ")
    body = table.assign(total=table.sum(axis=1)).T.to_html(float_format="{:+.2f}".format, border=0)
    return f"<p><b>{text(system)}:</b> what each template adds to a score</p>{' '.join(body.split())}"


def _with_classes(markup: str, numbers: Mapping[str, int]) -> str:
    return STYLE.sub(lambda found: f'<span class="s{numbers[found[1]]}"', markup)


def _rules(styles: Sequence[str], numbers: Mapping[str, int], scope: str) -> str:
    """CSS for some styles, scoped so that two browsers can share a page."""
    return "".join(f".in-{scope} .s{numbers[style]}{{{style}}}" for style in styles)


def _menu(label: str, name: str, options: Sequence[str]) -> str:
    listed = "".join(f'<option value="{html.escape(option)}">{html.escape(option)}</option>' for option in options)
    return f'<label>{text(label)} <select name="{name}"><option value="">any</option>{listed}</select></label>'
