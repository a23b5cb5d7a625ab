"""The data set `reference` with its text, made again from the user's copy of the CNN stories.

A rebuilt question's id starts with the name of its story, and depends on no other story. So only
those stories are rebuilt. Shipped checksums show that their questions came out the same.
"""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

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

CHECKSUMS = reference.QUESTIONS.with_name("checksums.json")
REBUILT_SPLITS = ("dev", "test", "wide")
STORIES_PER_JOB = 100


def with_text(settings: Settings) -> Dataset:
    """The shipped dev, test and wide with their text, and eval if the real questions are at hand.

    The stories are at `data_path`, or are downloaded. The real questions are at `eval_path`, or in
    the data folder: they are never downloaded.
    """
    shipped = reference.questions()
    rebuilt = shipped[shipped["split"] != "eval"]
    real_ids = shipped[shipped["split"] == "eval"]["id"].tolist()

    eval_split = {}
    notes = []
    if settings.eval_path:
        eval_split["eval"] = _real_corpus(real_ids, Path(settings.eval_path), settings)
    elif official := downloads.available("cnn"):
        try:
            eval_split["eval"] = _real_corpus(real_ids, official, settings)
        except RclibError as error:
            notes.append(f"The split eval is left out. {error}")
    else:
        notes.append(
            f"The split eval is left out: its {len(real_ids):,} real questions need cnn.tgz, in "
            f"{machine.data_dir()} or as `eval_path`."
        )

    whole = _rebuilt_corpus(rebuilt["id"].tolist(), settings)
    splits = {split: whole.take(rebuilt["split"].to_numpy() == split) for split in REBUILT_SPLITS}
    for note in notes:
        print(note, file=machine.notices())
    return reference.as_shipped(splits | eval_split, has_text=True, notes=notes)


def write_checksums(splits: Mapping[str, Iterable[Question]]) -> None:
    """Ship the checksums of these splits."""
    rebuilt = (question for split in REBUILT_SPLITS for question in splits[split])
    checksums = {"rebuilt": _checksums(rebuilt), "real": _checksums(splits["eval"])}
    storage.write_json(CHECKSUMS, checksums)


def _checksums(questions: Iterable[Question]) -> dict[str, str]:
    """A hash for each first character of the ids, so that a part can be checked by itself."""
    hashes: dict[str, Any] = defaultdict(hashlib.sha256)
    for each in questions:
        hashes[each.id[0]].update(f"{each.passage}\n{each.question}\n{each.answer}\n".encode())
    return {first: hashes[first].hexdigest()[:16] for first in sorted(hashes)}


def _rebuilt_corpus(ids: list[str], settings: Settings) -> Corpus:
    def read() -> list[Question]:
        path = Path(settings.data_path) if settings.data_path else _obtain_stories()
        names = {question_id.rsplit("-", 2)[0] for question_id in ids}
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
        return _checked(questions, ids, "rebuilt", path, remedy)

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


def _real_corpus(ids: list[str], path: Path, settings: Settings) -> Corpus:
    def read() -> list[Question]:
        questions = _real_questions(path, set(ids), settings)
        remedy = "They are in cnn.tgz, the official CNN questions, under their file names."
        return _checked(questions, ids, "real", path, remedy)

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
    questions: list[Question], ids: list[str], kind: str, source: Path, remedy: str
) -> list[Question]:
    """The questions of these ids, in order. All must be there, with the checksums of their kind."""
    problem = f"{source} does not give the {len(ids):,} shipped questions"
    by_id = {question.id: question for question in questions}
    missing = [name for name in ids if name not in by_id]
    if missing:
        raise RclibError(f"{problem}: {len(missing):,} are missing, such as {missing[0]}. {remedy}")
    in_order = [replace(by_id[name], split=None, rank=("", i)) for i, name in enumerate(ids)]
    expected = storage.read_json(CHECKSUMS)[kind]
    different = [first for first, found in _checksums(in_order).items() if found != expected[first]]
    if different:
        where = f"among those whose ids start with {', '.join(different)}"
        raise RclibError(f"{problem}: the text differs, {where}. {remedy}")
    return in_order
