"""`rclib answer`: the likeliest names for each question about a raw article."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib.config.files import load_settings
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest.cloze.tokens import sentence_texts
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.passages import passage_html, text
from rclib.lab.asking.choosing import choose_system
from rclib.lab.asking.typed import anonymised, article_text, cloze_of, question_list
from rclib.lab.overlap import overlaps, shared_words
from rclib.util.errors import RclibError


@dataclass
class Answer:
    """In a notebook, it shows itself as the passage, with the answer and any attention marked."""

    asked: str  # the question as it was typed
    refusal: str = ""  # why it has no answer
    cloze: str = ""  # as a sentence with a gap
    name: str | None = None
    probability: float | None = None
    marker: str | None = None  # what the name is in `question`
    sentence: str | None = None  # of those with the name, the one most like the question
    system: str = ""
    note: str = ""  # what the system was trained on, or why it was used
    # As the system saw it, with markers
    question: Question | None = field(default=None, repr=False)
    # Each name, its probability and its sentence
    ranking: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    # A weight for each token of the passage, indexed by the tokens with the names put back
    attention: pd.Series | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return as_text([self])

    def _repr_html_(self) -> str:
        return as_html([self])


class Answers(list[Answer]):
    """A list that shows itself as its answers do."""

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def answer(
    article: str | Path,
    question: Any,
    dataset: str | Path | None = None,
    system: Any = None,
    **changes: Any,
) -> Any:
    """The `Answer` to a question about an article, which is its text or the `Path` of a file.

    A list of questions, or the `Path` of a file with one on each line, gives a list. In it, a
    question that cannot be answered has a `refusal`. If none can be, that is an error.
    """
    settings = load_settings(dataset or "cnn_rebuilt", **changes)
    story = article_text(article)
    is_single = isinstance(question, str)
    answers = Answers(map(Answer, question_list([question] if is_single else question)))
    for found in answers:
        try:
            found.cloze = cloze_of(found.asked, story)
        except RclibError as error:
            found.refusal = str(error)
    accepted = [found for found in answers if not found.refusal]
    if not accepted:
        raise RclibError("\n".join(found.refusal for found in answers))

    questions, starts = anonymised(story, [found.cloze for found in accepted], settings)
    corpus = corpus_of(questions)
    sentences = sentence_texts(story)
    answerer = choose_system(system, dataset, changes)
    scores = np.split(answerer.system.scores(corpus), corpus.offsets[1:-1])
    for i, found in enumerate(accepted):
        ranking = _ranking(corpus.take([i]), scores[i], sentences, starts)
        ranking.insert(0, "name", ranking.marker.map(questions[i].names))
        best = ranking.iloc[0]
        found.name = best["name"]
        found.probability = float(best["probability"])
        found.marker = best["marker"]
        found.sentence = best["sentence"]
        found.system = answerer.name
        found.note = answerer.note
        found.question = questions[i]
        found.ranking = ranking.drop(columns="marker")
        if getattr(answerer.system, "attends", False):
            found.attention = _by_token(answerer.system.attention(corpus, i), questions[i])
    return answers[0] if is_single else answers


def _ranking(
    one: Corpus, scores: np.ndarray, sentences: list[str], starts: list[int]
) -> pd.DataFrame:
    """One question's candidates, likeliest first. Ties fall as they do in scoring."""
    table = pd.DataFrame({"marker": one.candidates(0), "probability": scores})
    table["sentence"] = [sentences[number] for number in _supporting_sentences(one, starts)]
    table = table.iloc[one.shuffled]
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def _supporting_sentences(one: Corpus, starts: list[int]) -> np.ndarray:
    """For each candidate, which of its sentences shares most with the question.

    `starts` are the article's own, which may differ from those that the corpus found.
    """
    (overlap,) = overlaps(one)
    bounds = np.array([*starts, len(overlap.words)])
    shared = shared_words(one.store, overlap.words, overlap.question, bounds)
    overlap = overlap._replace(bounds=bounds, shared=shared)
    evidence = overlap.evidence.sum(axis=1)  # for each sentence
    return np.where(overlap.mentioned, evidence[:, None], -1).argmax(axis=0)


def _by_token(weights: np.ndarray, question: Question) -> pd.Series:
    tokens = [question.names.get(token, token) for token in question.passage.split(" ")]
    return pd.Series(weights[: len(tokens)], pd.Index(tokens, name="token"), name="attention")


# Showing answers


def as_text(answers: list[Answer], top: int = 5) -> str:
    """What `rclib answer` prints."""
    lines = []
    for found in answers:
        lines.append(f"Question: {found.asked}")
        if found.refusal:
            lines.append(f"Refused: {found.refusal}\n")
            continue
        if found.cloze != found.asked:
            lines.append(f"As a cloze: {found.cloze}")
        for row in found.ranking.head(top).itertuples():
            lines.append(f"{100 * row.probability:5.1f}%  {row.name}")
        lines.append(f"\nSupporting sentence: {found.sentence}\n")
    return "\n".join(lines + _systems(answers))


def as_html(answers: list[Answer]) -> str:
    """What a notebook shows. All that a user typed stays text."""
    parts = [_one_as_html(found) for found in answers]
    parts += [f"<p><small>{text(line)}</small></p>" for line in _systems(answers)]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _one_as_html(found: Answer) -> str:
    lines = [f"<b>{text(found.asked)}</b>"]
    if found.question is None:
        return f"<p>{lines[0]}<br>Refused: {text(found.refusal)}</p>"
    if found.cloze != found.asked:
        lines.append(f"As a cloze: {text(found.cloze)}")
    lines.append(f"Answer: <b>{text(found.name)}</b>, with probability {found.probability:.1%}")
    lines.append(f"Supporting sentence: <i>{text(found.sentence)}</i>")
    choices = {found.system: str(found.marker)}
    passage = passage_html(found.question, found.attention, choices, names=True)
    return f"<p>{'<br>'.join(lines)}</p>{passage}"


def _systems(answers: list[Answer]) -> list[str]:
    """A line for each system that answered."""
    lines = [f"System: {found.system}. {found.note}" for found in answers if found.system]
    return list(dict.fromkeys(lines))
