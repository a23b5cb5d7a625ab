"""The data set `reference` with its text, made again from the user's copy of the CNN stories.

A rebuilt question's id starts with the name of its story, and depends on no other story. So only
those stories are rebuilt. A shipped checksum of each question shows that it came out the same.
"""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.data.questions import Fault, Question
from rclib.ingest import cloze
from rclib.ingest.cloze.build import questions_of
from rclib.ingest.cloze.stories import Story, StoryFile, parsed, read_entries
from rclib.ingest.datasets import Dataset, open_questions
from rclib.ingest.parsers import Parser, RuleTagger
from rclib.ingest.parsers.workers import batches, parallel_map
from rclib.ingest.prepare import prepare
from rclib.ingest.rebuilt import story_paths
from rclib.ingest.sources import downloads
from rclib.ingest.sources.archives import members
from rclib.lab import reference
from rclib.util import machine, storage
from rclib.util.errors import RclibError

CHECKSUMS = reference.QUESTIONS.with_name("checksums.parquet")  # a row for each shipped question
REBUILT_SPLITS = ("dev", "test", "wide")
STORIES_PER_JOB = 100


def with_text(settings: Settings) -> Dataset:
    """The shipped dev, test and wide with their text, and eval if the real questions are at hand.

    The stories are at `data_path`, or are downloaded. The real questions are at `eval_path`, or in
    the data folder: they are never downloaded.
    """
    shipped = reference.questions().assign(checksum=pd.read_parquet(CHECKSUMS)["checksum"])
    rebuilt = shipped[shipped["split"] != "eval"]
    real = shipped[shipped["split"] == "eval"]

    eval_split = {}
    notes = []
    if settings.eval_path:
        eval_split["eval"] = _real_corpus(real, Path(settings.eval_path), settings)
    elif official := downloads.available("cnn"):
        try:
            eval_split["eval"] = _real_corpus(real, official, settings)
        except RclibError as error:
            notes.append(f"The split eval is left out. {error}")
    else:
        notes.append(
            f"The split eval is left out: its {len(real):,} real questions need cnn.tgz, in "
            f"{machine.data_dir()} or as `eval_path`."
        )

    whole = _rebuilt_corpus(rebuilt, settings)
    splits = {split: whole.take(rebuilt["split"].to_numpy() == split) for split in REBUILT_SPLITS}
    for note in notes:
        print(note, file=machine.notices())
    return reference.as_shipped(splits | eval_split, has_text=True, notes=notes)


def checksum(question: Question) -> int:
    text = f"{question.passage}\n{question.question}\n{question.answer}"
    return zlib.crc32(text.encode())


def write_checksums(corpora: Iterable[Corpus]) -> None:
    """Ship the checksums of these splits, which come in the order of the shipped questions."""
    values = [checksum(question) for corpus in corpora for question in corpus]
    table = pd.DataFrame({"checksum": values}, dtype="uint32")
    table.to_parquet(CHECKSUMS, use_dictionary=False)


def _rebuilt_corpus(shipped: pd.DataFrame, settings: Settings) -> Corpus:
    def read() -> list[Question]:
        path = Path(settings.data_path) if settings.data_path else _obtain_stories()
        names = {question_id.rsplit("-", 2)[0] for question_id in shipped["id"]}
        jobs = batches(_named_stories(story_paths(path), names), STORIES_PER_JOB)
        questions: list[Question] = []
        with machine.progress(total=len(names), desc="Rebuilding", unit=" stories") as bar:
            for story_count, batch in parallel_map(_rebuild, RuleTagger(), jobs):
                questions += batch
                bar.update(story_count)
        remedy = (
            "They need the .story files of cnn_stories.tgz, as published. Name that archive as "
            f"`data_path`, or put it in {machine.data_dir()} in place of any other copy."
        )
        return _checked(questions, shipped, path, remedy)

    key = ("rebuilt reference", storage.file_digest(CHECKSUMS), cloze.RECIPE, settings.data_path)
    return prepare(key, read).corpus


def _obtain_stories() -> Path:
    instead = "`-p data_path PATH` names a copy elsewhere. The shipped questions need the stories."
    return downloads.obtain("cnn_stories", without=instead)


def _named_stories(paths: list[Path], names: set[str]) -> Iterator[Story]:
    """The stories of these names. No other story file is parsed."""
    left = set(names)
    for entry in read_entries(paths):
        if isinstance(entry, Fault):
            continue
        name = entry.name if isinstance(entry, StoryFile) else entry.given_id.lower()
        if name not in left:
            continue
        story = parsed(entry)
        if isinstance(story, Story):
            left.remove(name)
            yield replace(story, given_id=name, given_split="test")  # any split spares it a hash
        if not left:
            return


def _rebuild(tagger: Parser, stories: list[Story]) -> tuple[int, list[Question]]:
    questions = []
    for story in stories:
        rows, _ = questions_of(story, tagger)
        questions += [Question(**row) for row in rows]
    return len(stories), questions


def _real_corpus(shipped: pd.DataFrame, path: Path, settings: Settings) -> Corpus:
    def read() -> list[Question]:
        questions = _real_questions(path, set(shipped["id"]), settings)
        remedy = "They are in cnn.tgz, the official CNN questions, under their file names."
        return _checked(questions, shipped, path, remedy)

    key = ("real reference", storage.file_digest(CHECKSUMS), str(path))
    return prepare(key, read).corpus


def _real_questions(path: Path, ids: set[str], settings: Settings) -> list[Question]:
    """The questions of these ids. Of the 387,420 files in cnn.tgz, no other is parsed."""
    left = set(ids)
    has_question_files = False
    with tempfile.TemporaryDirectory() as scratch:
        for member in machine.progress(members(path), desc="Finding eval", unit=" files"):
            if member.path.suffix != ".question":
                continue
            has_question_files = True
            if member.path.stem in left:
                Path(scratch, member.path.name).write_bytes(member.stream.read())
                left.remove(member.path.stem)
            if not left:
                break
        if has_question_files and left == ids:
            return []
        source = Path(scratch) if has_question_files else path
        corpus = open_questions(source, settings, [], pooled=True).corpus
    return list(corpus.take([i for i, name in enumerate(corpus.ids) if name in ids]))


def _checked(
    questions: list[Question], shipped: pd.DataFrame, source: Path, remedy: str
) -> list[Question]:
    """The shipped questions from among these, in order. Each must be there, with its checksum."""
    by_id = {question.id: question for question in questions}
    in_order = []
    missing = []
    different = []
    for place, row in enumerate(shipped.itertuples()):
        question = by_id.get(row.id)
        if question is None:
            missing.append(row.id)
        elif checksum(question) != row.checksum:
            different.append(row.id)
        else:
            in_order.append(replace(question, split=None, rank=("", place)))
    if missing or different:
        example = (different or missing)[0]
        raise RclibError(
            f"{source} does not give the {len(shipped):,} shipped questions: {len(missing):,} are "
            f"missing and {len(different):,} differ, such as {example}. {remedy}"
        )
    return in_order
