"""Labelling questions with a chat model, in the two steps of labelling_instructions.txt."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rclib.data.questions import Question
from rclib.ingest.formats.records import read_table
from rclib.ingest.formats.spreadsheets import as_text, as_typed
from rclib.lab.analysis.mistakes import label_files
from rclib.lab.analysis.mistakes.categories import UNANSWERABLE, category_of
from rclib.lab.replies import CutOff, Refused, without_thoughts
from rclib.util.errors import RclibError
from rclib.util.storage import locked, write_text

INSTRUCTIONS = Path(__file__).with_name("labelling_instructions.txt")
TITLE = f"{label_files.MODEL_MARK}: a chat model answered blind and then chose each category."
COLUMNS = (
    "filename",
    "blind_answer",
    "confident",
    "blind_right",
    "category",
    label_files.HASH,
    "model",
)

Chat = Callable[[list[dict[str, str]]], str]  # messages, each with a role and content -> the reply


@dataclass
class Counts:
    """What became of the questions."""

    labelled: int = 0  # in this call or an earlier one
    unreadable: int = 0  # a reply was not in the form asked for
    inconsistent: int = 0  # the blind answer was wrong, but the category was an answerable one
    cut_off: int = 0
    refused: int = 0

    def __str__(self) -> str:
        return (
            f"Model-labelled questions: {self.labelled}. Left without a label: "
            f"{self.unreadable} unreadable, {self.inconsistent} inconsistent, "
            f"{self.cut_off} cut off and {self.refused} refused."
        )


def label_with_chat(
    questions: Iterable[Question], chat: Chat, path: str | Path, model: str
) -> Counts:
    """Label the questions that the CSV file at `path` lacks. `model` is the name to record.

    Each label is saved at once, so after an interruption the same call carries on.
    """
    path = Path(path).expanduser()
    questions = list(questions)
    if any(question.answer is None for question in questions):
        raise RclibError("Only questions with a known answer can be labelled.")
    _start_file(path, model)
    saved = dict(label_files.read_rows(path, {question.id for question in questions}))

    counts = Counts()
    for question in questions:
        if label_files.label_of(question, saved):
            counts.labelled += 1
            continue
        try:
            replies = _ask(question, chat)
        except CutOff:
            counts.cut_off += 1
            continue
        except Refused:
            counts.refused += 1
            continue
        if replies is None:
            counts.unreadable += 1
            continue
        answer, confident, category = replies
        is_right = answer in question.answers
        if not is_right and category not in UNANSWERABLE:
            counts.inconsistent += 1
            continue
        right = "yes" if is_right else "no"
        hashed = label_files.text_hash(question)
        _add_row(path, [question.id, answer, confident, right, category, hashed, model])
        saved[question.id, hashed] = category
        counts.labelled += 1
    return counts


def _ask(question: Question, chat: Chat) -> tuple[str, str, str] | None:
    """The blind answer, whether it was confident, and the category. None if one is unreadable."""
    instructions = INSTRUCTIONS.read_text(encoding="utf-8")
    split = instructions.index("STEP 2:")
    step_1 = instructions[:split]
    step_2 = instructions[split:]

    blind = f"{step_1}Passage: {question.passage}\n\nQuestion: {question.question}"
    first_reply = without_thoughts(chat([{"role": "user", "content": blind}]) or "")
    answer = _field(first_reply, "answer")
    confident = _field(first_reply, "confident")
    if answer not in question.candidates or confident not in ("yes", "no"):
        return None

    names = "; ".join(f"{marker} is {name}" for marker, name in question.names.items())
    answers = " or ".join(question.answers)
    revealed = f"{step_2}\nRight answer: {answers}\n\nNames: {names or 'not known'}"
    messages = [
        {"role": "user", "content": blind},
        {"role": "assistant", "content": first_reply},
        {"role": "user", "content": revealed},
    ]
    second_reply = without_thoughts(chat(messages) or "")
    category = category_of(_field(second_reply, "category"))
    if category is None:
        return None
    return answer, confident, category


def _field(reply: str, name: str) -> str:
    """The value on the reply's line `name: value`, or "" if it gives none, or several."""
    text = re.sub(r"[*`]", "", reply).lower()  # without Markdown's emphasis
    found = re.findall(rf"^\s*{name}:(.*)$", text, re.MULTILINE)
    values = {value.strip().removesuffix(".") for value in found}
    if len(values) != 1:
        return ""
    return values.pop()


def _start_file(path: Path, model: str) -> None:
    """Begin the file, or check that it holds this model's labels and no others."""
    if path.suffix.lower() != ".csv":
        raise RclibError(f"A chat model's labels are saved to a .csv file, which {path} is not.")
    heading = f"{TITLE}\n{','.join(COLUMNS)}\n"
    with locked(path):
        if label_files.is_blank(path):
            write_text(path, heading)
    content = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    if not content.startswith(heading):
        raise RclibError(
            f"{path} holds something other than a chat model's labels. Name a new file."
        )
    for place, row in read_table(path, COLUMNS):
        if as_typed(row["model"]) != model:
            raise RclibError(f"{place}: this label is not by {model}. Name a new file.")


def _add_row(path: Path, cells: list[str]) -> None:
    """The file is replaced whole, so an interruption never leaves half a row."""
    row = io.StringIO()
    csv.writer(row, lineterminator="\n").writerow(map(as_text, cells))
    with locked(path):
        earlier = path.read_text(encoding="utf-8").rstrip("\n")
        write_text(path, f"{earlier}\n{row.getvalue()}")
