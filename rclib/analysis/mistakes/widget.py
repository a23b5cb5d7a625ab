"""A JupyterLab widget for labelling a sample of questions. The file is its only memory."""

from functools import partial
from pathlib import Path

import ipywidgets as widgets

from rclib.analysis.mistakes.breakdowns import uniform_sample
from rclib.analysis.mistakes.categories import MEANINGS, TITLES
from rclib.analysis.mistakes.label_files import is_blank, read_labels, save_label
from rclib.analysis.passages import passage_html, text
from rclib.data.corpus import Corpus
from rclib.errors import RclibError


class Labeller(widgets.VBox):
    """Opens at the first question with no label, and saves at every click. It hides what the systems chose."""

    def __init__(self, corpus: Corpus, path: str | Path, size: int = 100, seed: int = 0) -> None:
        self.path, self.ids = Path(path).expanduser(), set(corpus.ids)
        firsts = {id: i for i, id in reversed(list(enumerate(corpus.ids)))}  # a label can name only one question
        named = corpus.take(sorted(firsts.values()))
        self.sample = named.take(uniform_sample(named, size, seed))
        self.labels: dict[str, str] = {}

        self.status, self.passage = widgets.HTML(), widgets.HTML()
        self.buttons = {name: widgets.Button(description=TITLES[name], tooltip=MEANINGS[name]) for name in TITLES}
        for name, button in self.buttons.items():
            button.on_click(partial(self._label, name))
        self.back, self.skip = widgets.Button(description="Previous"), widgets.Button(description="Next")
        self.back.on_click(partial(self._move, -1))
        self.skip.on_click(partial(self._move, 1))
        self.names = widgets.Checkbox(description="Show names", indent=False)
        self.names.observe(lambda _: self._draw(), "value")
        rows = ([self.back, self.skip, self.names], list(self.buttons.values()))
        bars = [widgets.HBox(row, layout={"flex_flow": "row wrap"}) for row in rows]
        super().__init__([self.status, *bars, self.passage])
        self.at = 0
        self._resume(0)

    def __repr__(self) -> str:
        return "Labeller (run this cell in JupyterLab to use it)"

    def _resume(self, start: int) -> None:
        """Read the file, and show the first question with no label from `start` on, going round."""
        try:
            self.labels = {} if is_blank(self.path) else read_labels(self.path, self.ids)
        except RclibError as error:
            return self._draw(f"The file has a fault: {error}")
        order = [(start + step) % len(self.sample) for step in range(len(self.sample))]
        self.at = next((i for i in order if self.sample.ids[i] not in self.labels), order[0])
        self._draw()

    def _label(self, category: str, _: widgets.Button) -> None:
        try:
            save_label(self.path, self.sample.ids[self.at], category, self.ids)
        except (RclibError, OSError) as error:  # raised from a click, it would reach only the log
            return self._draw(f"Not saved: {error}")
        self._resume(self.at + 1)

    def _move(self, step: int, _: widgets.Button) -> None:
        self.at = (self.at + step) % len(self.sample)
        self._draw()

    def _draw(self, problem: str = "") -> None:
        question, done = self.sample[self.at], sum(id in self.labels for id in self.sample.ids)
        for name, button in self.buttons.items():
            button.button_style = "info" if self.labels.get(question.id) == name else ""
        self.status.value = (
            f"<b>Question {self.at + 1} of {len(self.sample)}</b> ({text(question.id)}). "
            f"{done} labelled in {text(self.path.name)}. "
            + ("The sample is done." if done == len(self.sample) else "Choose the first category that fits.")
            + (f'<br><b role="alert" style="color:#d55e00">{text(problem)}</b>' if problem else "")
        )
        self.passage.value = passage_html(question, names=self.names.value)
