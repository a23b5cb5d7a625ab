"""Answering questions of one's own about a raw article."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.errors import RclibError
from rclib.ingest import cloze
from rclib.ingest.cloze.tokens import sentence_texts
from rclib.ingest.formats.validation import Invalid, check
from rclib.ingest.plain_text import require_parser
from rclib.ingest.prepare import corpus_of
from rclib.lab.overlap import overlaps, shared_words
from rclib.lab.runs.latest import RESULT_COLUMNS, Latest
from rclib.lab.runs.predict import fitted_system
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.typed import article_text, clozes
from rclib.lab.systems.cascade import Cascade
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.lab.systems.table import SYSTEMS, entry
from rclib.settings import Settings, load_settings

# A typed question is often so short that the model takes it for the article's next sentence, and picks the last name.
CUE = "Highlights:"
READING = ("lm_words", "lm_cue", "lm_namings", "lm_int8")  # settings that a fitted readout does not fix
SHIPPED = machine.shipped() / "outputs" / "reference" / "cnn_full" / "runs"  # a checkout has these; a wheel has not
SHIPPED_READERS = ("match_reader", "stanford_reader")  # the better first

Choice = tuple[str, str, np.ndarray]  # the system, a note on it, and its scores


@dataclass(frozen=True)
class Answer:
    ranking: pd.DataFrame  # name, probability and sentence of each entity of the article, likeliest first
    system: str  # which one answered
    note: str  # what it was trained on, or why it was used
    question: Question  # as the system saw it, with markers
    asked: str = ""  # as it was typed
    cloze: str = ""  # as a sentence with a gap

    @property
    def name(self) -> str:
        return str(self.ranking["name"][0])

    @property
    def sentence(self) -> str:
        """Of the sentences that mention the answer, the one that shares most with the question."""
        return str(self.ranking["sentence"][0])

    def text(self, top: int = 5) -> str:
        return as_text([self], top)

    def __str__(self) -> str:
        return self.text()


def as_text(answers: list[Answer], top: int = 5) -> str:
    """What `rclib answer` prints. A question heads its answer if there are several, or if it was reworded."""
    lines = []
    for found in answers:
        is_reworded = found.cloze.lower() != found.asked.lower()
        lines += [f"Question: {found.asked}"] * (is_reworded or len(answers) > 1)
        lines += [f"As a cloze: {found.cloze}"] * is_reworded
        lines += [f"{100 * row.probability:5.1f}%  {row.name}" for row in found.ranking.head(top).itertuples()]
        lines += ["", f"Supporting sentence: {found.sentence}", ""]
    return "\n".join([*lines, f"System: {answers[0].system}. {answers[0].note}"])


@overload
def answer(
    article: str | Path, question: str, dataset: str | Path | None = None, system: str | None = None, **changes: Any
) -> Answer: ...
@overload
def answer(
    article: str | Path,
    question: list[str] | tuple[str, ...] | Path,
    dataset: str | Path | None = None,
    system: str | None = None,
    **changes: Any,
) -> list[Answer]: ...
def answer(
    article: str | Path, question: Any, dataset: str | Path | None = None, system: str | None = None, **changes: Any
) -> Answer | list[Answer]:
    """Answer a question about an article, which is its text or the `Path` of a file.

    A question has a gap, `___`, or asks who, what, which or where. A list of them, or the `Path` of a file with one on
    each line, gives a list of answers, and the system is loaded once.

    The run that is best on dev answers, of `dataset` or else of any data set but the demo. If there is none, the
    pretrained language model does; failing that, the reader that a checkout ships; and failing that, word distance.
    """
    settings = load_settings(dataset or "cnn_rebuilt", **changes)
    settings = settings.but(lm_cue=settings.lm_cue or CUE)
    text = article_text(article)
    pairs = clozes([question] if isinstance(question, str) else question, text)
    marked = cloze.anonymise(
        text, [own for _, own in pairs], require_parser(settings, "Finding the names in an article")
    )
    if "@entity" not in marked.passage:
        hint = " To read a file, pass a pathlib.Path." if len(text.split()) == 1 and isinstance(article, str) else ""
        raise RclibError(f"No names were found in the article, so there is nothing to choose from.{hint}")
    try:
        questions = [
            check(Question(f"question{i or ''}", marked.passage, own, names=marked.names))
            for i, own in enumerate(marked.questions)
        ]
    except Invalid as error:
        raise RclibError(f"This cannot be answered: {error}") from None

    corpus, sentences = corpus_of(questions), np.array(sentence_texts(text), dtype=object)
    runs = [run for run in _runs_by_merit(settings.name if dataset else None, settings.device) if _fits(run, settings)]
    if system:
        if not dataset or settings.name == SHIPPED.parent.name:
            runs += [run for run in _shipped([system], settings.device) if _fits(run, settings)]
        run = next((run for run in runs if system in (run.name, run.record["system"])), None)
        system, note, scores = _ask(system, run, corpus, settings)
    else:
        runs += _shipped(SHIPPED_READERS, settings.device) if settings.name == SHIPPED.parent.name else []
        system, note, scores = _best(runs, corpus, settings)
    answers = []
    for i, own in enumerate(np.split(scores, corpus.offsets[1:-1])):
        one = corpus.take([i])
        names = [marked.names[marker] for marker in one.candidates(0)]
        table = pd.DataFrame(
            {"name": names, "probability": own, "sentence": sentences[_supporting(one, marked.starts)]}
        )
        table = table.iloc[one.shuffled].sort_values("probability", ascending=False, kind="stable", ignore_index=True)
        answers.append(Answer(table, system, note, questions[i], *pairs[i]))
    return answers[0] if isinstance(question, str) else answers


def _runs_by_merit(dataset: str | None, device: str) -> Iterator[Run]:
    """The latest runs that can answer a new question, best on their own dev set first."""
    found = []
    for name in [dataset] if dataset else [place.parent.name for place in machine.outputs_dir().glob("*/latest")]:
        latest = Latest(name)
        for values in (values for note in latest.notes().values() for values in note["results"]):
            row = dict(zip(RESULT_COLUMNS, values, strict=False))
            is_wanted = row["split"] == "dev" and (dataset or not row["data"].startswith("demo data"))
            if is_wanted and is_finished(run := latest.folder / "runs" / row["run"]):
                found.append((-row["accuracy"], run))
    runs = (Run(folder, device) for _, folder in sorted(found))
    return (run for run in runs if run.can_answer and (dataset or "borrowed" not in run.record))  # it may be the demo's


def _shipped(systems: list[str] | tuple[str, ...], device: str) -> list[Run]:
    runs = (Run(SHIPPED / system, device) for system in systems if system in SYSTEMS and is_finished(SHIPPED / system))
    return [run for run in runs if run.can_answer]


def _language_models(run: Run) -> list[Run]:
    return [part for part in run.members or [run] if part.name == "masked_lm"]


def _fits(run: Run, settings: Settings) -> bool:
    """Whether the run has no other language model than one that was asked for."""
    asked = settings.changes.get("language_model")
    return all(asked in (None, part.settings.language_model) for part in _language_models(run))


def _best(runs: list[Run], corpus: Corpus, settings: Settings) -> Choice:
    for run in runs:
        if run.name == "word_distance":
            break  # what learnt less than this baseline knows is of no use
        if run.members or (run.record["system"] in SYSTEMS and entry(run.record["system"]).learns):
            with suppress(NoModel):
                return _ask(run.name, run, corpus, settings)
    untrained = "There is no trained run to use, and this is the best system at hand that needs none."
    try:
        scores = SYSTEMS["masked_lm"].make(settings).scores(corpus)
        return "masked_lm", f"{untrained} It is {Path(settings.language_model).name}, as pretrained.", scores
    except NoModel as error:
        better = f"The language model would do better. {error}"
    for run in _shipped(SHIPPED_READERS, settings.device):
        system, note, scores = _ask(run.name, run, corpus, settings)
        return system, f"This is the full-size reader that is shipped with rclib. {note} {better}", scores
    return "word_distance", f"{untrained} {better}", SYSTEMS["word_distance"].make(settings).scores(corpus)


def _ask(system: str, run: Run | None, corpus: Corpus, settings: Settings) -> Choice:
    asked = {name: getattr(settings, name) for name in READING if name in settings.changes}
    for part in _language_models(run) if run else []:
        part.settings = part.settings.but(**{"lm_cue": part.settings.lm_cue or settings.lm_cue} | asked)
    fitted, note = fitted_system(system, run, settings)
    if isinstance(fitted, Cascade):
        fitted.threshold = np.inf  # dev does not say how far the readers can be trusted on a typed question
    return system, note.partition(" Questions:")[0], fitted.scores(corpus)


def _supporting(corpus: Corpus, starts: list[int]) -> np.ndarray:
    """For each candidate, which of its sentences shares most with the question. `starts` are the article's own."""
    (x,) = overlaps(corpus)
    bounds = np.array([*starts, len(x.words)])
    x = x._replace(bounds=bounds, shared=shared_words(corpus.store, x.words, x.question, bounds))
    return np.where(x.mentioned, x.evidence.sum(axis=1)[:, None], -1).argmax(axis=0)
