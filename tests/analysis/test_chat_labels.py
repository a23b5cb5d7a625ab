import hashlib
from dataclasses import replace

import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from rclib.data.questions import CATEGORIES, Question
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.categories import MODEL_LABELS, TITLES, UNANSWERABLE
from rclib.lab.analysis.mistakes.chat_labels import INSTRUCTIONS, Counts, label_with_chat
from rclib.lab.analysis.mistakes.label_files import is_model_labelled, read_labels, save_label
from rclib.lab.replies import Refused
from rclib.util import machine
from rclib.util.errors import RclibError

QUESTION = Question(
    id="a",
    passage="@entity1 sold a boat to @entity12 .",
    question="@placeholder buys a boat",
    answer="@entity12",
    names={"@entity1": "Mara Quill", "@entity12": "Tobin Ash"},
)
THREE = [replace(QUESTION, id=id) for id in ("a", "=b,c", "d")]
RIGHT = "answer: @entity12\nconfident: yes"
WRONG = "answer: @entity1\nconfident: no"


class StandIn:
    """Gives its replies in turn, raises those that are exceptions, and keeps what it was sent."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.sent = []

    def __call__(self, messages):
        self.sent.append(messages)
        reply = self.replies.pop(0)
        if isinstance(reply, BaseException):
            raise reply
        return reply


@pytest.fixture
def file(tmp_path):
    return tmp_path / "new" / "labels.csv"


def test_the_answer_and_names_are_shown_only_in_the_second_step(file):
    chat = StandIn(RIGHT, "category: paraphrasing")
    assert label_with_chat([QUESTION], chat, file, "m") == Counts(labelled=1)
    (blind,), (again, reply, revealed) = chat.sent
    assert (again, reply) == (blind, {"role": "assistant", "content": RIGHT})
    step_1, asked = blind["content"].split("Passage: ")
    step_2, shown = revealed["content"].split("\nRight answer: ")
    assert step_1 + step_2 == INSTRUCTIONS.read_text(encoding="utf-8")
    assert asked == f"{QUESTION.passage}\n\nQuestion: {QUESTION.question}"
    assert shown == "@entity12\n\nNames: @entity1 is Mara Quill; @entity12 is Tobin Ash"
    assert all(name in step_2 and name not in step_1 for name in CATEGORIES)


def test_the_file_records_both_steps_and_no_text(file):
    chat = StandIn(
        "**Answer:** `@entity12`\r\nConfident: Yes.",
        "Category: 2. Paraphrasing",
        WRONG,
        "category: 6",
    )
    label_with_chat(THREE[::2], chat, file, "m")
    assert pd.read_csv(file, comment="#").drop(columns="text_hash").to_numpy().tolist() == [
        ["a", "@entity12", "yes", "yes", "paraphrasing", "m"],
        ["d", "@entity1", "no", "no", "ambiguous_hard", "m"],
    ]


@pytest.mark.parametrize(
    "replies",
    [
        [""],
        [None],
        ["@entity12"],
        ["answer: @entity12"],
        ["answer: @entity12\nconfident: perhaps"],
        ["answer: @entity9\nconfident: yes"],
        ["answer: @entity12 or @entity1\nconfident: yes"],
        [f"{RIGHT}\nanswer: @entity1"],
        [RIGHT, ""],
        [RIGHT, "category: easy"],
        [RIGHT, "category: exact_match or paraphrasing"],
        [RIGHT, "category: 1\ncategory: 2"],
    ],
)
def test_a_reply_that_cannot_be_read_is_counted_and_asked_again_later(file, replies):
    assert label_with_chat([QUESTION], StandIn(*replies), file, "m") == Counts(unreadable=1)
    assert read_labels(file) == {}
    assert label_with_chat([QUESTION], StandIn(RIGHT, "category: 3"), file, "m") == Counts(
        labelled=1
    )


def test_a_wrong_answer_is_never_labelled_answerable(file):
    assert label_with_chat([QUESTION], StandIn(WRONG, "category: 1"), file, "m") == Counts(
        inconsistent=1
    )
    assert read_labels(file) == {}


def test_an_interruption_loses_no_finished_label(file):
    with pytest.raises(KeyboardInterrupt):
        label_with_chat(
            THREE,
            StandIn(RIGHT, "category: 1", RIGHT, "category: 2", KeyboardInterrupt()),
            file,
            "m",
        )
    assert list(read_labels(file).values()) == list(CATEGORIES[:2])
    assert label_with_chat(THREE, StandIn(RIGHT, "category: 3"), file, "m") == Counts(labelled=3)
    assert read_labels(file) == {"a": CATEGORIES[0], "=b,c": CATEGORIES[1], "d": CATEGORIES[2]}


def test_labels_from_two_sources_are_never_mixed(file, tmp_path):
    label_with_chat([QUESTION], StandIn(RIGHT, "category: 1"), file, "m")
    own = tmp_path / "own.csv"
    save_label(own, "a", "partial_clue")
    assert is_model_labelled(file) and not is_model_labelled(own)
    for path, message in [(file, "not by another"), (own, "something other than")]:
        before = path.read_bytes()
        with pytest.raises(RclibError, match=message):
            label_with_chat(THREE, StandIn(), path, "another")
        assert path.read_bytes() == before


def test_bad_arguments_are_refused_before_any_request(file):
    with pytest.raises(RclibError, match="known answer"):
        label_with_chat([QUESTION, replace(QUESTION, answer=None)], StandIn(), file, "m")
    with pytest.raises(RclibError, match=r"\.csv file"):
        label_with_chat([QUESTION], StandIn(), file.with_suffix(".parquet"), "m")


def test_thoughts_are_ignored_and_no_question_stops_the_rest(file):
    thinking = [f"<think>\n{WRONG}\n</think>\n{RIGHT}", "category: 1\n</think>\ncategory: 3"]
    chat = StandIn(Refused(), f"<think>\n{RIGHT}", *thinking)
    assert label_with_chat(THREE, chat, file, "m") == Counts(labelled=1, cut_off=1, refused=1)
    assert pd.read_csv(file, comment="#").category.tolist() == ["partial_clue"]


def test_the_manual_gives_the_shares_of_both_batches():
    table = pd.read_csv(MODEL_LABELS, comment="#")
    manual = (machine.shipped() / "docs" / "error-analysis.md").read_text(encoding="utf-8")
    rows = {title: table.category == category for category, title in TITLES.items()}
    rows["wrong answer)"] = table.category.isin(UNANSWERABLE)
    rows["answering blind"] = table.blind_right == "yes"
    for title, members in rows.items():
        parts = [members, members[table.batch == 1], members[table.batch == 2]]
        shares = " | ".join(f"{intervals.accuracy(part):.0f}" for part in parts)
        assert f"{title} | {shares} |" in manual
    assert f"p = {chi2_contingency(pd.crosstab(table.batch, table.category)).pvalue:.2f}" in manual


@pytest.mark.realdata
def test_every_real_question_is_labelled_in_the_batch_of_its_hash(real_data):
    files = (real_data / "sample" / "cnn").rglob("*.question")
    files = sorted(files, key=lambda file: hashlib.sha256(f"1:{file.stem}".encode()).hexdigest())
    table = pd.read_csv(MODEL_LABELS, comment="#", index_col="filename")
    assert len(table) == len(files)
    table = table.loc[[file.name for file in files]]
    assert list(table.batch) == [1] * 300 + [2] * 253
    answers = [file.read_text(encoding="utf-8").split("\n\n")[3] for file in files]
    assert list(table.blind_answer == answers) == list(table.blind_right == "yes")
    assert table.category[table.blind_right == "no"].isin(UNANSWERABLE).all()
