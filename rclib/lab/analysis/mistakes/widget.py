"""A JupyterLab widget for labelling a sample of questions. The file is its only memory."""

import math
import time
from functools import partial
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.lab.analysis.mistakes.breakdowns import uniform_sample
from rclib.lab.analysis.mistakes.categories import EXAMPLES, MEANINGS, TITLES
from rclib.lab.analysis.mistakes.label_files import (
    is_blank,
    label_of,
    read_rows,
    save_label,
    text_hash,
)
from rclib.lab.analysis.passages import passage_html, text
from rclib.util.errors import RclibError

DOUBLE_CLICK = 0.8  # seconds, in which nobody reads a question
QUEUED = 0.1  # seconds. A click that comes so soon after a question was made before it was shown.
NO_CATEGORY = ""


class Labeller(widgets.VBox):
    """Opens at the first question with no label, and saves at every click.

    It hides what the systems chose. Its buttons stay in place, and so keep the keyboard's focus.
    """

    def __init__(self, corpus: Corpus, path: str | Path, size: int = 100, seed: int = 0) -> None:
        self.path = Path(path).expanduser()
        self.ids = set(corpus.ids)
        distinct = corpus.take(~pd.Index(corpus.ids).duplicated())  # a label names one question
        self.sample = distinct.take(uniform_sample(distinct, size, seed))
        self.questions = list(self.sample)
        self.labels: list[str | None] = [None] * len(self.sample)
        self.at = 0
        self._shown_at = -math.inf  # when a click brought up this question
        self._last_category: str | None = None  # that click's

        self.buttons = {}
        for category, title in TITLES.items():
            self.buttons[category] = widgets.Button(description=title, tooltip=MEANINGS[category])
        self.buttons[NO_CATEGORY] = widgets.Button(description="Clear label")
        for category, button in self.buttons.items():
            button.on_click(partial(self._label, category))
        self.back = widgets.Button(description="Previous")
        self.back.on_click(partial(self._move, -1))
        self.skip = widgets.Button(description="Next")
        self.skip.on_click(partial(self._move, 1))
        self.names = widgets.Checkbox(description="Show names", indent=False)
        self.names.observe(lambda _: self._draw(), "value")

        self.status = widgets.HTML()
        self.passage = widgets.HTML()
        wrapping = {"flex_flow": "row wrap"}
        moves = widgets.HBox([self.back, self.skip, self.names], layout=wrapping)
        choices = widgets.HBox(list(self.buttons.values()), layout=wrapping)
        super().__init__([widgets.HTML(_guide()), self.status, moves, choices, self.passage])
        self._refresh(onward_from=0)

    def __repr__(self) -> str:
        return "Labeller (run this cell in JupyterLab to use it)"

    def _refresh(self, onward_from: int | None = None) -> None:
        """Read the file. From a place onward, going round, show the first unlabelled question."""
        try:
            rows = {} if is_blank(self.path) else read_rows(self.path, self.ids)
        except RclibError as error:
            self._draw(f"The file has a fault: {error}")
            return
        self.labels = [label_of(question, rows) for question in self.questions]
        if onward_from is not None:
            order = [(onward_from + step) % len(self.sample) for step in range(len(self.sample))]
            self.at = next((i for i in order if not self.labels[i]), order[0])
        self._draw()

    def _label(self, category: str, _: widgets.Button) -> None:
        seconds = time.monotonic() - self._shown_at
        is_double_click = category == self._last_category and seconds < DOUBLE_CLICK
        if is_double_click or seconds < QUEUED:  # it was meant for the question before
            return
        question = self.questions[self.at]
        try:
            hashed = text_hash(question)
            save_label(self.path, question.id, category, self.ids, hashed, question.place)
        except (RclibError, OSError, UnicodeError) as error:
            self._draw(f"Not saved: {error}")  # raised from a click, it would reach only the log
            return
        if category == NO_CATEGORY:
            self._refresh()
            return
        self._refresh(onward_from=self.at + 1)
        self._shown_at = time.monotonic()
        self._last_category = category

    def _move(self, step: int, _: widgets.Button) -> None:
        self.at = (self.at + step) % len(self.sample)
        self._draw()
        self._shown_at = time.monotonic()
        self._last_category = None

    def _draw(self, problem: str = "") -> None:
        question = self.questions[self.at]
        self.passage.value = passage_html(question, names=self.names.value)
        for category, button in self.buttons.items():
            button.button_style = "info" if self.labels[self.at] == category else ""

        done = sum(map(bool, self.labels))
        status = f"<b>Question {self.at + 1} of {len(self.sample)}</b> ({text(question.id)}). "
        status += f"{done} labelled in {text(self.path.name)}. "
        if done == len(self.sample):
            status += "The sample is done."
        else:
            status += "Choose the first category that fits."
        if problem:
            status += f'<br><b role="alert" style="color:#d55e00">{text(problem)}</b>'
        self.status.value = status


def _guide() -> str:
    """Each category with an example, in a fold."""
    items = []
    for category, (passage, question) in EXAMPLES.items():
        example = f"Passage: <i>{text(passage)}</i><br>Question: <i>{text(question)}</i>"
        items.append(f"<li><b>{TITLES[category]}.</b> {MEANINGS[category]}<br>{example}</li>")
    summary = "An invented example of each category. The answer is always @entity1."
    listing = f'<ol style="line-height:1.4">{"".join(items)}</ol>'
    return f"<details open><summary>{summary}</summary>{listing}</details>"
