"""Putting questions to a user's function, and counting what became of them."""

import json
import os
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.lab.runs.predictions import Predictions
from rclib.lab.systems.functions import Function, Reply, flat_scores
from rclib.util import machine, user_code
from rclib.util.errors import RclibError


def call(
    function: Function,
    splits: Mapping[str, Corpus],
    included: Mapping[str, np.ndarray],
    journal: Path,
) -> tuple[dict[str, Predictions], list[str]]:
    """The answers to the included questions, and notes on those that went amiss.

    The journal has a line for each reply, in the order of asking. What it holds is not asked again.
    """
    asked = []
    for split in sorted(splits, key=lambda name: name == "wide"):  # the largest comes last
        asked += [(split, i) for i in np.flatnonzero(included[split]).tolist()]
    replies: dict[str, dict[int, Reply]] = {split: {} for split in splits}

    saved = _whole_lines(journal)
    for (split, i), line in zip(asked, saved, strict=False):
        replies[split][i] = _saved_reply(function, splits[split][i], line, journal)
    if saved:
        print(f"Resuming after {len(saved):,} of {len(asked):,} questions", file=machine.notices())

    journal.parent.mkdir(parents=True, exist_ok=True)
    for split, i in machine.progress(asked[len(saved) :], unit=" questions"):
        with user_code.reporting_errors():
            replies[split][i] = function.ask(splits[split][i])
        with journal.open("a", encoding="utf-8") as file:
            file.write(json.dumps(replies[split][i]) + "\n")

    predictions = {}
    notes = []
    for split, corpus in splits.items():
        predictions[split] = _predictions(corpus, replies[split])
        notes += _notes(list(replies[split].values()), split)
    if not any(each.included.any() for each in predictions.values()):
        raise RclibError(" ".join(["No question is left to score.", *notes]))
    return predictions, notes


def answer(function: Function, corpus: Corpus) -> Predictions:
    """The answers to all of a corpus, with nothing saved. A refused question is not included."""
    with user_code.reporting_errors():
        questions = machine.progress(corpus, unit=" questions")
        replies = [function.ask(question) for question in questions]
    for note in _notes(replies, "this data"):
        print(note, file=machine.notices())
    return _predictions(corpus, dict(enumerate(replies)))


def _whole_lines(journal: Path) -> list[bytes]:
    """The journal's lines. One that a kill left half written is removed from the file."""
    if not journal.exists():
        return []
    *lines, unfinished = journal.read_bytes().split(b"\n")
    os.truncate(journal, journal.stat().st_size - len(unfinished))
    return lines


def _saved_reply(function: Function, question: Question, line: bytes, journal: Path) -> Reply:
    try:
        reply = Reply(*json.loads(line))
        fits = len(reply.probabilities) in (0, len(question.candidates))
    except (ValueError, TypeError):
        fits = False
    if not fits:
        raise RclibError(f"The saved replies in {journal} are damaged. Delete that file.")
    if reply.text:  # read anew, so that one rule judges all of a run's replies
        return function.read(question, reply.text)
    return reply


def _predictions(corpus: Corpus, replies: Mapping[int, Reply]) -> Predictions:
    answered = np.zeros(len(corpus), bool)
    included = np.zeros(len(corpus), bool)
    texts: list[str | None] = [None] * len(corpus)
    for i, reply in replies.items():
        answered[i] = bool(reply.probabilities)
        included[i] = reply.mishap != "refused"
        texts[i] = reply.text
    has_texts = any(text is not None for text in texts)
    scores = flat_scores(corpus, replies)
    return Predictions(corpus, scores, answered, included, texts if has_texts else None)


def _notes(replies: list[Reply], split: str) -> list[str]:
    mishaps = [reply.mishap for reply in replies]
    unclear = sum(not reply.probabilities and not reply.mishap for reply in replies)
    reasons = [reply.reason for reply in replies if reply.reason]
    refused = f"questions on {split} were refused, and are left out of the score."
    if reasons:
        refused += f' The first reason: "{textwrap.shorten(reasons[0], 200, placeholder="...")}"'
    counts = {
        f"replies on {split} name no candidate, or several.": unclear,
        f"replies on {split} were cut off, and count as wrong.": mishaps.count("cut_off"),
        refused: mishaps.count("refused"),
        f"prompts on {split} were cut to fit the model's context.": mishaps.count("shortened"),
    }
    return [f"{count:,} of {len(replies):,} {what}" for what, count in counts.items() if count]
