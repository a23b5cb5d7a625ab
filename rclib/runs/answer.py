"""Answering a question of one's own about a raw article."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data import cloze
from rclib.data.cloze.tokens import sentence_texts
from rclib.data.corpus import Corpus
from rclib.data.formats.lines import lines
from rclib.data.formats.validation import Invalid, check
from rclib.data.overlap import overlaps, shared_words
from rclib.data.plain_text import require_parser
from rclib.data.prepare import corpus_of
from rclib.data.questions import Fault, Question
from rclib.data.sources.archives import Member
from rclib.data.words import is_content
from rclib.errors import RclibError
from rclib.runs.predict import fitted_system
from rclib.runs.store import Run, is_finished
from rclib.runs.study import RESULT_COLUMNS
from rclib.settings import Settings, load_settings
from rclib.storage import read_json
from rclib.systems.pretrained.hub import NoModel
from rclib.systems.table import BASELINES, SYSTEMS, entry

# A typed question is often so short that the model takes it for the article's next sentence, and picks the last name.
CUE = "Highlights:"
NARROWEST = 50  # characters; a shorter line was not broken for want of room
WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Answer:
    ranking: pd.DataFrame  # name, probability and sentence of each entity of the article, likeliest first
    system: str  # which one answered
    note: str  # what it was trained on, or why it was used
    question: Question  # as the system saw it, with markers

    @property
    def name(self) -> str:
        return str(self.ranking["name"][0])

    @property
    def sentence(self) -> str:
        """Of the sentences that mention the answer, the one that shares most with the question."""
        return str(self.ranking["sentence"][0])

    def text(self, top: int = 5) -> str:
        ranked = [f"{100 * row.probability:5.1f}%  {row.name}" for row in self.ranking.head(top).itertuples()]
        return "\n".join(
            [*ranked, "", f"Supporting sentence: {self.sentence}", "", f"System: {self.system}. {self.note}"]
        )

    def __str__(self) -> str:
        return self.text()


def answer(
    article: str | Path, question: str, dataset: str | Path | None = None, system: str | None = None, **changes: Any
) -> Answer:
    """Fill the gap, `___`, in a question about an article: its text, or the `Path` of a file.

    The run that is best on dev answers, of `dataset` or else of any data set but the demo. If there is none, the
    pretrained language model does, and failing that word distance.
    """
    settings = load_settings(dataset, **changes) if dataset else load_settings("cnn_rebuilt", **changes)
    settings = settings.but(lm_cue=settings.lm_cue or CUE)
    text = read_article(article) if isinstance(article, Path) else article
    text = _unwrapped(re.split(r"(?m)^@highlight\s*$", text)[0])  # a story's highlights would give the answer away
    marked = cloze.anonymise(
        text, [_recased(question, text)], require_parser(settings, "Finding the names in an article")
    )
    if "@entity" not in marked.passage:
        hint = " To read a file, pass a pathlib.Path." if len(text.split()) == 1 and isinstance(article, str) else ""
        raise RclibError(f"No names were found in the article, so there is nothing to choose from.{hint}")
    try:
        asked = check(Question("question", marked.passage, marked.questions[0], names=marked.names))
    except Invalid as error:
        raise RclibError(f"This cannot be answered: {error}") from None

    corpus = corpus_of([asked])
    runs = [run for run in _runs_by_merit(settings.name if dataset else None, settings.device) if _fits(run, settings)]
    system, note, scores = _named(system, runs, corpus, settings) if system else _best(runs, corpus, settings)
    ranking = {
        "name": [marked.names[marker] for marker in corpus.candidates(0)],
        "probability": scores,
        "sentence": np.array(sentence_texts(text), dtype=object)[_supporting(corpus, marked.starts)],
    }
    table = pd.DataFrame(ranking).iloc[corpus.shuffled]
    return Answer(
        table.sort_values("probability", ascending=False, kind="stable", ignore_index=True), system, note, asked
    )


def read_article(path: Path) -> str:
    path = path.expanduser()
    if not path.exists() or path.is_dir():
        raise RclibError(f"{path} is not a file. Give the article as a text file.")
    with path.open("rb") as stream:
        read = []
        for line in lines(Member(PurePosixPath(path.name), str(path), stream)):
            if isinstance(line, Fault):
                raise RclibError(str(line))
            read.append(line[1])
    return "\n".join(read)


def _unwrapped(text: str) -> str:
    """Without the line breaks that were made to fit a width: after a full line, or before a word in lower case."""
    lines = [line.strip() for line in text.splitlines()]
    full, joined = max(0.9 * max(map(len, lines), default=0), NARROWEST), ""
    for line, following in pairwise([*lines, ""]):
        word = following.partition(" ")[0]
        joined += line + (" " if line and word and (word.islower() or len(f"{line} {word}") > full) else "\n")
    return joined


def _recased(question: str, article: str) -> str:
    """With the article's capitals on each word that it never has in lower case, so that "okafor" is a name."""
    words = set(WORD.findall(article))
    capitals = {word.lower(): word for word in sorted(words) if word.lower() not in words and is_content(word.lower())}
    return WORD.sub(lambda found: capitals.get(found[0], found[0]), question)


def _runs_by_merit(dataset: str | None, device: str) -> Iterator[Run]:
    """The latest runs, best on their own dev set first."""
    found = []
    for file in sorted(machine.outputs_dir().glob("*/latest/*.json")):
        folder, note = file.parents[1], read_json(file)
        dev = dict(zip(RESULT_COLUMNS, note["results"][0], strict=True))
        wanted = folder.name == dataset if dataset else not dev["data"].startswith("demo data")
        if wanted and is_finished(run := folder / "runs" / note["run"]):
            found.append((-dev["accuracy"], run))
    return (Run(run, device) for _, run in sorted(found))


def _fits(run: Run, settings: Settings) -> bool:
    """Whether the run has no other language model than one that was asked for. One that it has is given the cue."""
    for part in run.members or [run]:
        if part.name == "masked_lm":
            if settings.changes.get("language_model") not in (None, part.settings.language_model):
                return False
            part.settings = part.settings.but(lm_cue=part.settings.lm_cue or settings.lm_cue)
    return True


def _best(runs: list[Run], corpus: Corpus, settings: Settings) -> tuple[str, str, np.ndarray]:
    for run in runs:
        if run.name == "word_distance":
            break  # what learnt less than this baseline knows is of no use
        if run.members or (run.record["system"] in SYSTEMS and entry(run.record["system"]).learns):
            try:
                return _named(run.name, [run], corpus, settings)
            except NoModel:
                continue
    try:
        system, why = "masked_lm", f" It is {Path(settings.language_model).name}, as pretrained."
        scores = SYSTEMS[system].make(settings).scores(corpus)
    except NoModel as error:
        system, why = "word_distance", f" The language model would do much better. {error}"
        scores = SYSTEMS[system].make(settings).scores(corpus)
    return system, f"There is no trained run to use, and this is the best system at hand that needs none.{why}", scores


def _named(system: str, runs: list[Run], corpus: Corpus, settings: Settings) -> tuple[str, str, np.ndarray]:
    run = next((run for run in runs if system in (run.name, run.record["system"])), None)
    fitted, note = fitted_system(system, run, settings)
    if run and run.record["system"] not in BASELINES:
        note = f"The run {run.folder.name}. {run.record['data'].partition(' Questions:')[0]}"
    return system, note, fitted.scores(corpus)


def _supporting(corpus: Corpus, starts: list[int]) -> np.ndarray:
    """For each candidate, which of its sentences shares most with the question. `starts` are the article's own."""
    (x,) = overlaps(corpus)
    bounds = np.array([*starts, len(x.words)])
    x = x._replace(bounds=bounds, shared=shared_words(corpus.store, x.words, x.question, bounds))
    return np.where(x.mentioned, x.evidence.sum(axis=1)[:, None], -1).argmax(axis=0)
