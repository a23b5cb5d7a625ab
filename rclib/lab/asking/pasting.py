"""Notebook 08's paste cells, and the choice between their text, the parameters and an example."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.magic import no_var_expand

from rclib.config.settings import Settings
from rclib.lab.analysis.plots import say
from rclib.util.errors import RclibError

PROMPT = "(Paste over this line.)"
FIRST_LINE = re.compile(r"(?P<name>article|question)(s\b)?:?(?P<text>.*)")  # what follows %%text
HOW_TO_MEND = (
    'A paste cell must start with the line "%%text article" or "%%text questions". '
    "Put that line at the top, with your text below it, and run the cell again."
)
OPENING = 60  # characters, by which an article is named


class PasteCells:
    """Adds `%%text article` and `%%text questions` to a notebook, which keep their cells' text.

    In a Python string, a backslash or a quotation mark would change it.
    """

    def __init__(self) -> None:
        self.article = ""
        self.questions: list[str] = []
        shell: Any = get_ipython()
        shell.register_magic_function(self._keep, "cell", "text")
        if _allow_empty_cell not in shell.input_transformers_cleanup:
            shell.input_transformers_cleanup.append(_allow_empty_cell)
            shell.events.register("post_run_cell", _advise_on_broken_cell)

    @no_var_expand
    def _keep(self, line: str, cell: str) -> None:
        first_line = FIRST_LINE.fullmatch(line.strip())
        if not first_line:
            raise RclibError(HOW_TO_MEND)
        text = f"{first_line['text']}\n{cell}".replace(PROMPT, "").strip()
        if first_line["name"] == "article":
            self.article = text
        else:
            self.questions = _lines(text)
        if not text:
            say("Nothing is pasted here. Paste below the cell's first line, and run it again.")

    def choose(
        self, settings: Settings, question: Any, example: str, example_question: str
    ) -> tuple[str | Path, list[str]]:
        """The article and the questions to answer. It says where they came from."""
        questions = self.questions + _lines(question)
        if self.questions and question:
            say("The pasted questions are answered first, and then the parameter question.")
        if not settings.article and not self.article:
            say("No article was given, so the answers are from the made-up example.", bold=True)
            return example, questions or [example_question]
        if not questions:
            raise RclibError(
                'The article has no question. Paste one, such as "Who won the final?", in a cell '
                'whose first line is "%%text questions", and run that cell.'
            )
        if settings.article and self.article:
            say("The pasted article is not used, as the parameter article is set.", bold=True)

        article = settings.article or self.article
        # The settings have made the path of a file absolute.
        if "\n" not in article and Path(article).is_absolute():
            say(f"The answers are from your article in {Path(article).name}.")
            return Path(article), questions
        opening = " ".join(article.split())[:OPENING]
        say(f"The answers are from your article, which begins “{opening}”.")
        return article, questions


def answer_options(settings: Settings) -> dict[str, Any]:
    """The notebook's other parameters, as `answer` takes them."""
    options = {name: value for name, value in settings.changes.items() if name != "article"}
    if settings.dataset != "demo":  # whose runs know no real text
        options["dataset"] = settings.dataset
    return options


def _lines(questions: str | Sequence[str] | None) -> list[str]:
    if isinstance(questions, str):
        questions = questions.splitlines()
    return [line for line in questions or [] if line.strip()]


def _allow_empty_cell(lines: list[str]) -> list[str]:
    """IPython would refuse a cell that has only its first line, whatever text is on that."""
    if lines and lines[0].startswith("%%text"):
        return [*lines, "\n"]
    return lines


def _advise_on_broken_cell(result: Any) -> None:
    """A paste cell that has lost its first line is run as Python, with a puzzling result."""
    if result is None:  # the run was interrupted
        return
    cell = result.info.raw_cell.strip()
    first_word = next(iter(cell.split()), "")
    is_other_command = first_word.startswith(("%", "!")) and "%text" not in first_word
    if first_word == "%%text" or is_other_command:
        return
    try:
        ast.parse(cell.removesuffix("?"))  # IPython takes `name?` for a call for help
    except (SyntaxError, ValueError):
        say(f"Was this meant to be pasted text? {HOW_TO_MEND}", bold=True)
