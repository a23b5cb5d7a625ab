"""A data set: its splits, ready to use, and an honest name for what they are."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from rclib import machine
from rclib.data import cloze, demo
from rclib.data.corpus import Corpus
from rclib.data.downloads import obtain
from rclib.data.formats import read_questions
from rclib.data.parsers import Parser, choose_parser
from rclib.data.prepare import prepare
from rclib.data.questions import SPLITS, Fault, Question
from rclib.data.validation import Invalid, check, is_plain
from rclib.errors import RclibError
from rclib.settings import Settings
from rclib.storage import digest, read_json, stamp, write_json

OFFICIAL_SIZES = {
    "cnn": {"train": 380_298, "dev": 3_924, "test": 3_198},
    "dailymail": {"train": 879_450, "dev": 64_835, "test": 53_182},
    "cbt_ne": {"train": 108_719, "dev": 2_000, "test": 2_500},
    "cbt_cn": {"train": 120_769, "dev": 2_000, "test": 2_500},
}
OFFICIAL_TEST_NAMES = {  # SHA-256 of the sorted file names, one a line
    "cnn": "469725ac2776cb62710f472096cc132b4677a8aa19f82571b272606805d216d3",
    "dailymail": "dcd945492526e9cb39dd90547f6fed59ab530531aa581483d4bb46f0ee093c0d",
}
TITLES = {"cnn": "CNN", "dailymail": "Daily Mail", "cbt_ne": "CBT-NE", "cbt_cn": "CBT-CN"}
FILE_NAME = re.compile(r"[0-9a-f]{40}")
STANFORD_ID = re.compile(r"(train|dev|valid|test|cbtest_).*-[0-9]{6,}", re.IGNORECASE)


@dataclass(frozen=True)
class Dataset:
    """`origin` is official, partial, rebuilt, demo or custom. The split `eval` is what `eval_path` holds."""

    name: str
    family: str | None  # the published corpus that it is, or stands in for: a key of TITLES
    origin: str
    splits: dict[str, Corpus]
    eval_origin: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def train(self) -> Corpus:
        return self.splits["train"]

    @property
    def dev(self) -> Corpus:
        return self.splits["dev"]

    @property
    def scored(self) -> dict[str, Corpus]:
        return {split: corpus for split, corpus in self.splits.items() if split != "train"}

    @property
    def headline(self) -> str:
        """The split whose figures matter most: `eval` if there is one, else `test`, else `dev`."""
        return list(self.scored)[-1]

    @property
    def label(self) -> str:
        """What every table and figure calls this data."""
        if self.origin == "demo":
            return "demo data"
        return f"{self.origin} {TITLES[self.family]}" if self.family else f"{self.origin} data ({self.name})"

    def label_of(self, split: str) -> str:
        if split != "eval":
            return f"{self.label}, {split}"
        kind = "real questions (partial)" if self.eval_origin == "partial" else f"{self.eval_origin} questions"
        return f"{len(self.splits['eval']):,} {kind}, beside {self.label}"

    def describe(self) -> str:
        """A paragraph on what the data is, and what its figures can and cannot be compared with."""
        official = OFFICIAL_SIZES[self.family] if self.family and self.origin == "partial" else {}
        sizes = ", ".join(
            f"{split} {len(self.splits.get(split, ())):,}"
            + (f" of the official {official[split]:,}" if official else "")
            for split in SPLITS
        )
        caution = {
            "official": "",
            "partial": "The corpus is incomplete, so these figures do not reproduce the paper's.",
            "rebuilt": "The questions were rebuilt from stories. They are not the official ones.",
            "demo": "A program wrote the text. Its figures show that the code works, and reproduce nothing.",
            "custom": "The questions are not the paper's.",
        }[self.origin]
        scored = [f"The split eval is only scored: {self.label_of('eval')}."] if "eval" in self.splits else []
        return " ".join(filter(None, [f"Data: {self.label}. Questions: {sizes}.", caution, *scored, *self.notes]))


def load_dataset(settings: Settings) -> Dataset:
    """Find, download, rebuild or generate the questions, and prepare them if that has not been done."""
    notes: list[str] = []
    family = settings.source.removesuffix("_stories")
    extra = open_questions(Path(settings.eval_path), settings, notes) if settings.eval_path else None
    if settings.source == "demo" and not settings.data_path:
        source = ("demo", demo.RECIPE, settings.demo_passages, settings.split_seed)
        corpus, origin = (
            prepare(source, lambda: demo.demo_questions(settings.demo_passages, settings.split_seed))[0],
            "demo",
        )
    else:
        path = _find_questions(settings)
        corpus = open_questions(path, settings, notes)
        origin = _origin(corpus, path, family)
    splits = _split(corpus, settings.split_seed, notes)
    if origin == "partial" and _is_whole(splits, family):
        origin = "official"
    eval_origin = None
    if extra is not None and settings.eval_path:
        _keep_apart(splits, extra, origin == "rebuilt", notes)
        splits["eval"], eval_origin = extra, _origin(extra, Path(settings.eval_path), None)
    known = family in TITLES and origin != "custom"
    return Dataset(settings.name, family if known else None, origin, splits, eval_origin, notes)


def open_questions(path: Path, settings: Settings, notes: list[str], answers: bool = True) -> Corpus:
    """The questions at a path, in any supported form."""
    if not path.exists():
        raise RclibError(f"{path} does not exist.")
    only = settings.source[4:].upper() if settings.source.startswith("cbt_") else None
    source = (stamp(path), only, answers, settings.parser, settings.parser_model, cloze.RECIPE)
    corpus, skipped = prepare(
        source, lambda: anonymised(read_questions(path, answers=answers, only=only), settings), settings.skip_bad
    )
    if skipped:
        notes.append(f"Bad records skipped in {path.name}: {skipped:,}.")
    return corpus


def anonymised(records: Iterable[Question | Fault], settings: Settings) -> Iterator[Question | Fault]:
    """The records, with markers put into those that came as plain text."""
    plain = []
    for record in records:
        if isinstance(record, Question) and is_plain(record):
            plain.append(record)
        else:
            yield record
    if plain:
        parser = require_parser(settings, "Finding the entities in plain text")
        for passage, group in groupby(sorted(plain, key=lambda q: q.passage), lambda q: q.passage):
            yield from _with_markers(passage, list(group), parser)


def _with_markers(passage: str, questions: list[Question], parser: Parser) -> Iterator[Question | Fault]:
    marked = cloze.anonymise(passage, [q.question for q in questions], parser, [q.answer for q in questions])
    for q, asked, answer in zip(questions, marked.questions, marked.answers, strict=True):
        file, name = q.rank[0], f"question {q.id}"
        if q.answer is not None and answer is None:
            yield Fault(file, None, f"{name}: the answer '{q.answer}' is not a name in the passage.")
            continue
        try:
            yield check(replace(q, passage=marked.passage, question=asked, answer=answer, names=marked.names))
        except Invalid as error:
            yield Fault(file, None, f"{name}: {error}")


def require_parser(settings: Settings, task: str) -> Parser:
    parser = choose_parser(settings.parser, settings.parser_model, settings.device)
    if parser is None:
        raise RclibError(
            f"{task} needs spaCy or Stanza with an English model. Use `-p parser stanza`, which downloads its own, "
            "or install spaCy's en_core_web_sm."
        )
    return parser


def _find_questions(settings: Settings) -> Path:
    if settings.data_path:
        path = Path(settings.data_path)
    elif settings.source in ("questions", "stories"):
        raise RclibError(f"The data set '{settings.name}' needs a `data_path`.")
    else:
        path = obtain("cbt" if settings.source.startswith("cbt_") else settings.source)
    if not settings.source.endswith("stories") or _is_rebuilt(path):
        return path
    if not path.exists():
        raise RclibError(f"{path} does not exist.")
    parser = require_parser(settings, "Rebuilding questions from stories")
    out = machine.cache_dir() / "rebuilt" / digest(stamp(path), parser.identity, cloze.RECIPE, settings.skip_bad)
    cloze.build_cloze(path, out, parser, skip_bad=settings.skip_bad)
    return out


def _is_rebuilt(path: Path) -> bool:
    return (path / "manifest.json").is_file() and read_json(path / "manifest.json").get("origin") == "rebuilt"


def _origin(corpus: Corpus, path: Path, family: str | None) -> str:
    """Questions count as part of an official corpus if they come in one of its own layouts."""
    if _is_rebuilt(path):
        return "rebuilt"
    ids = corpus.take(slice(100)).ids
    in_one_file = family in TITLES and all(map(STANFORD_ID.fullmatch, ids))
    is_official = all(map(FILE_NAME.fullmatch, ids)) or in_one_file
    return "partial" if is_official and (family is None or family in TITLES) else "custom"


def _is_whole(splits: dict[str, Corpus], family: str) -> bool:
    if {split: len(corpus) for split, corpus in splits.items()} != OFFICIAL_SIZES[family]:
        return False
    ids = splits["test"].ids
    names = "".join(f"{name}.question\n" for name in sorted(ids))
    return not FILE_NAME.fullmatch(ids[0]) or hashlib.sha256(names.encode()).hexdigest() == OFFICIAL_TEST_NAMES[family]


def _split(corpus: Corpus, seed: int, notes: list[str]) -> dict[str, Corpus]:
    """The source's own splits. Where it names none, or no dev, a seeded tenth of the passages makes each."""
    train, dev, test = range(3)
    given = corpus.store.splits.copy()

    def deal(which: np.ndarray, into: list[int]) -> None:
        passages = np.unique(corpus.passages[which])
        mixed = sorted(passages, key=lambda p: digest(seed, corpus.store.passage(p)))
        tenth = max(1, len(mixed) // 10)
        given[which] = train
        for i, split in enumerate(into[: len(mixed) - 1]):
            given[which & np.isin(corpus.passages, mixed[i * tenth : (i + 1) * tenth])] = split

    if (given < 0).any():
        notes.append(f"{(given < 0).sum():,} questions name no split, and were split by passage with seed {seed}.")
        deal(given < 0, [split for split in (dev, test) if split not in given])
    if dev not in given and train in given:
        notes.append(f"There is no dev split, so a tenth of the training passages serves as one (seed {seed}).")
        deal(given == train, [dev])
    if train not in given or dev not in given:
        raise RclibError(
            "A data set needs training questions on at least two passages. To score questions without training on "
            "them, pass them as `eval_path`."
        )
    return {name: corpus.take(given == split) for split, name in enumerate(SPLITS) if split in given}


def _keep_apart(splits: dict[str, Corpus], extra: Corpus, drop: bool, notes: list[str]) -> None:
    """Find the articles that training or model choice shares with `eval_path`. A rebuilt corpus loses them."""
    for split in ("train", "dev"):
        corpus = splits[split]
        note = machine.cache_dir() / "overlaps" / f"{digest(corpus.fingerprint, extra.fingerprint, cloze.RECIPE)}.json"
        if not note.exists():
            passages = np.unique(corpus.passages)
            texts = (map(corpus.store.passage, passages), map(extra.store.passage, np.unique(extra.passages)))
            write_json(note, passages[cloze.article_overlap(*texts)].tolist())
        if shared := read_json(note):
            fate = "They were dropped." if drop else "The eval figures are not held out."
            notes.append(f"{len(shared):,} {split} articles are also in eval_path. {fate}")
            if drop:
                splits[split] = corpus.take(~np.isin(corpus.passages, shared))
            if not len(splits[split]):
                raise RclibError(f"Every {split} article is also in eval_path, so none is left.")
