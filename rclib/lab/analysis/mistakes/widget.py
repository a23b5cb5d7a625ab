"""A JupyterLab widget for labelling a sample of questions. The file is its only memory."""

import time
from functools import partial
from pathlib import Path

import ipywidgets as widgets

from rclib.data.corpus import Corpus
from rclib.lab.analysis.mistakes.breakdowns import uniform_sample
from rclib.lab.analysis.mistakes.categories import MEANINGS, TITLES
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


class Labeller(widgets.VBox):
    """Opens at the first question with no label, and saves at every click. It hides what the systems chose.

    Each question has buttons of its own, so a click that waited for a busy kernel labels the question that was shown.
    """

    def __init__(self, corpus: Corpus, path: str | Path, size: int = 100, seed: int = 0) -> None:
        self.path, self.ids = Path(path).expanduser(), set(corpus.ids)
        firsts = {
            id: i for i, id in reversed(list(enumerate(corpus.ids)))
        }  # a label can name only one question
        named = corpus.take(sorted(firsts.values()))
        self.sample = named.take(uniform_sample(named, size, seed))
        self.questions = list(self.sample)
        self.labels: list[str | None] = [None] * len(self.sample)
        self._buttons: dict[int, dict[str, widgets.Button]] = {}
        self._moved_on = ("", 0.0)  # the category whose click brought up this question, and when

        self.status, self.passage = widgets.HTML(), widgets.HTML()
        self.back, self.skip = (
            widgets.Button(description="Previous"),
            widgets.Button(description="Next"),
        )
        self.back.on_click(partial(self._move, -1))
        self.skip.on_click(partial(self._move, 1))
        self.names = widgets.Checkbox(description="Show names", indent=False)
        self.names.observe(lambda _: self._draw(), "value")
        moves = widgets.HBox([self.back, self.skip, self.names], layout={"flex_flow": "row wrap"})
        self.choices = widgets.HBox(layout={"flex_flow": "row wrap"})
        super().__init__([self.status, moves, self.choices, self.passage])
        self.at = 0
        self._refresh(onward_from=0)

    def __repr__(self) -> str:
        return "Labeller (run this cell in JupyterLab to use it)"

    @property
    def buttons(self) -> dict[str, widgets.Button]:
        """The shown question's, by category. The one that clears its label has the empty name."""
        if self.at not in self._buttons:
            own = {
                name: widgets.Button(description=TITLES[name], tooltip=MEANINGS[name])
                for name in TITLES
            }
            own[""] = widgets.Button(description="Clear label")
            for name, button in own.items():
                button.on_click(partial(self._label, self.at, name))
            self._buttons[self.at] = own
        return self._buttons[self.at]

    def _refresh(self, onward_from: int | None = None) -> None:
        """Read the file. From a place onward, going round, show the first question with no label."""
        try:
            rows = {} if is_blank(self.path) else read_rows(self.path, self.ids)
        except RclibError as error:
            return self._draw(f"The file has a fault: {error}")
        self.labels = [label_of(question, rows) for question in self.questions]
        if onward_from is not None:
            order = [(onward_from + step) % len(self.sample) for step in range(len(self.sample))]
            self.at = next((i for i in order if not self.labels[i]), order[0])
        self._draw()

    def _label(self, place: int, category: str, _: widgets.Button) -> None:
        last, when = self._moved_on
        if place == self.at and category == last and time.monotonic() - when < DOUBLE_CLICK:
            return (
                None  # the second half of a double click, which fell on the next question's button
            )
        question = self.questions[place]
        try:
            hashed = text_hash(question)
            save_label(self.path, question.id, category, self.ids, hashed, question.place)
        except (
            RclibError,
            OSError,
            UnicodeError,
        ) as error:  # raised from a click, it would reach only the log
            return self._draw(f"Not saved: {error}")
        if place != self.at or not category:
            return self._refresh()
        self._refresh(onward_from=place + 1)
        self._moved_on = (category, time.monotonic())

    def _move(self, step: int, _: widgets.Button) -> None:
        self.at, self._moved_on = (self.at + step) % len(self.sample), ("", 0.0)
        self._draw()

    def _draw(self, problem: str = "") -> None:
        question, done = self.questions[self.at], sum(map(bool, self.labels))
        self.passage.value = passage_html(question, names=self.names.value)
        for name, button in self.buttons.items():
            button.button_style = "info" if self.labels[self.at] == name else ""
        self.buttons[""].disabled = not self.labels[self.at]
        self.choices.children = list(
            self.buttons.values()
        )  # after the passage, so never with the one before
        self.status.value = (
            f"<b>Question {self.at + 1} of {len(self.sample)}</b> ({text(question.id)}). "
            f"{done} labelled in {text(self.path.name)}. "
            + (
                "The sample is done."
                if done == len(self.sample)
                else "Choose the first category that fits."
            )
            + (f'<br><b role="alert" style="color:#d55e00">{text(problem)}</b>' if problem else "")
        )
