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
from rclib.lab.asking.choosing import choose_system
from rclib.lab.asking.typed import anonymised, article_text, cloze_of, question_list
from rclib.lab.overlap import overlaps, shared_words
from rclib.util.errors import RclibError


@dataclass
class Answer:
    asked: str  # the question as it was typed
    refusal: str = ""  # why it has no answer
    cloze: str = ""  # as a sentence with a gap
    question: Question | None = None  # as the system saw it, with markers
    name: str | None = None
    sentence: str | None = (
        None  # of those that mention the name, the one that shares most with the question
    )
    ranking: pd.DataFrame = field(
        default_factory=pd.DataFrame
    )  # each name, its probability and its sentence
    system: str = ""
    note: str = ""  # what the system was trained on, or why it was used

    def __str__(self) -> str:
        return as_text([self])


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
        lines += [
            f"{100 * row.probability:5.1f}%  {row.name}"
            for row in found.ranking.head(top).itertuples()
        ]
        lines.append(f"\nSupporting sentence: {found.sentence}\n")
    return "\n".join(
        [*lines, *{f"System: {found.system}. {found.note}" for found in answers if found.system}]
    )


def answer(
    article: str | Path,
    question: Any,
    dataset: str | Path | None = None,
    system: str | None = None,
    **changes: Any,
) -> Any:
    """The `Answer` to a question about an article, which is its text or the `Path` of a file.

    A list of questions, or the `Path` of a file with one on each line, gives a list, in which one that cannot be
    answered has a `refusal`. If none can be, that is an error.
    """
    settings, text = load_settings(dataset or "cnn_rebuilt", **changes), article_text(article)
    answers = list(
        map(Answer, question_list([question] if isinstance(question, str) else question))
    )
    for found in answers:
        try:
            found.cloze = cloze_of(found.asked, text)
        except RclibError as error:
            found.refusal = str(error)
    if not (accepted := [found for found in answers if not found.refusal]):
        raise RclibError("\n".join(found.refusal for found in answers))

    questions, starts = anonymised(text, [found.cloze for found in accepted], settings)
    corpus, sentences = corpus_of(questions), np.array(sentence_texts(text), dtype=object)
    name, note, fitted = choose_system(system, dataset, changes)
    for i, scores in enumerate(np.split(fitted.scores(corpus), corpus.offsets[1:-1])):
        one, found = corpus.take([i]), accepted[i]
        table = pd.DataFrame(
            {"name": map(questions[i].names.get, one.candidates(0)), "probability": scores}
        )
        table = table.assign(sentence=sentences[_supporting(one, starts)]).iloc[one.shuffled]
        found.ranking = table.sort_values(
            "probability", ascending=False, kind="stable", ignore_index=True
        )
        found.name, _, found.sentence = found.ranking.iloc[0]
        found.question, found.system, found.note = questions[i], name, note
    return answers[0] if isinstance(question, str) else answers


def _supporting(corpus: Corpus, starts: list[int]) -> np.ndarray:
    """For each candidate, which of its sentences shares most with the question. `starts` are the article's own."""
    (x,) = overlaps(corpus)
    bounds = np.array([*starts, len(x.words)])
    x = x._replace(bounds=bounds, shared=shared_words(corpus.store, x.words, x.question, bounds))
    return np.where(x.mentioned, x.evidence.sum(axis=1)[:, None], -1).argmax(axis=0)
