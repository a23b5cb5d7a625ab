"""A data set: its splits, ready to use, and a label that says what they are."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest import cache, demo
from rclib.ingest.formats.reading import read_questions
from rclib.ingest.plain_text import anonymised, require_parser
from rclib.ingest.prepare import Log, Prepared, prepare
from rclib.ingest.rebuilt import Rebuilding, is_rebuilt, needs_rebuilding, official_lists
from rclib.ingest.sources import downloads
from rclib.ingest.splits import divide, hold_out, keep_apart, read_ids, set_aside_wide
from rclib.ingest.vectors import glove_file, own_glove
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import read_json, stamp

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
CAUTIONS = {
    "partial": "The corpus is incomplete, so these figures do not reproduce the paper's.",
    "rebuilt": "The questions were rebuilt from stories. They are not the official ones.",
    "demo": (
        "A program wrote the text. Its figures show that the code works, and reproduce nothing."
    ),
    "custom": "They are not known to be the paper's questions.",
}
FILE_NAME = re.compile(r"[0-9a-f]{40}")
NEWS = {"cnn", "dailymail"}
_READING_CODE = (
    "formats",
    "sources/archives.py",
    "datasets.py",
    "plain_text.py",
    "cloze",
    "parsers",
    "../data/words.py",
)


@dataclass(frozen=True)
class Dataset:
    """`origin` is official, partial, rebuilt, demo or custom.

    The split `eval` is what `eval_path` holds. `wide` is a large split that is taken out of train,
    to decide claims on. Data that is only for scoring has no `train`, and perhaps no `dev`.
    """

    name: str
    family: str | None  # the published corpus that it is, or stands in for: a key of TITLES
    origin: str
    splits: dict[str, Corpus]
    eval_kind: str = ""
    notes: list[str] = field(default_factory=list)
    has_text: bool = True  # the questions of the shipped results have their words blanked out
    reorders_candidates: bool = False  # the files may list them in another order than `export`
    has_candidates: bool = False  # each question chose which of its passage's names are marked
    has_official_splits: bool = False  # rebuilt, and split by the official lists of URLs

    def is_scored_whole(self, split: str) -> bool:
        """Whether a split keeps its questions on near-copies of training articles.

        A published split stays as it was defined, so that scores compare. A rebuilt corpus has
        already lost the articles of eval and wide. Any other split loses those questions.
        """
        if self.origin == "rebuilt":
            return self.has_official_splits or split in ("eval", "wide")
        return self.origin != "custom" and split != "eval"

    @property
    def train(self) -> Corpus:
        return self._needed("train", "train on")

    @property
    def dev(self) -> Corpus:
        return self._needed("dev", "choose a model on")

    def _needed(self, split: str, purpose: str) -> Corpus:
        if split not in self.splits:
            raise RclibError(
                f"The data set '{self.name}' has no {split} split to {purpose}: by its `split`, "
                f"or the name of its file or folder, every question is {' or '.join(self.splits)}. "
                "Score it with a system that needs no training or was trained elsewhere, or pass "
                "it to another data set as `eval_path`."
            )
        return self.splits[split]

    @property
    def scored(self) -> dict[str, Corpus]:
        """The splits that every system answers."""
        return {split: corpus for split, corpus in self.reported.items() if split != "wide"}

    @property
    def reported(self) -> dict[str, Corpus]:
        """Those and `wide`, which a new run answers, but which a stored run may lack."""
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
        if self.family:
            return f"{self.origin} {TITLES[self.family]}"
        return f"{self.origin} data ({self.name})"

    def label_of(self, split: str) -> str:
        if split != "eval":
            return f"{self.label}, {split}"
        trained = f"training data: {self.label}" if "train" in self.splits else self.label
        return f"{len(self.splits['eval']):,} {self.eval_kind} [{trained}]"

    def describe(self) -> str:
        """A paragraph on what the data is, and what its figures can be compared with."""
        official = OFFICIAL_SIZES[self.family] if self.family and self.origin == "partial" else {}
        sizes = []
        for split, corpus in self.splits.items():
            size = f"{split} {len(corpus):,}"
            if split in official:
                size += f" of the official {official[split]:,}"
            sizes.append(size)
        sentences = [f"Data: {self.label}. Questions: {', '.join(sizes)}."]
        if "train" not in self.splits:
            sentences.append("There is no train split: this data is only for scoring.")
        if self.origin in CAUTIONS:
            sentences.append(CAUTIONS[self.origin])
        if "eval" in self.splits:
            sentences.append(f"Only scored, as eval: {self.eval_kind}.")
        return " ".join(sentences + self.notes)


def load_dataset(settings: Settings) -> Dataset:
    """Find, download, rebuild or generate the questions, and prepare them if they are new."""
    held_out = set()
    if settings.held_out and settings.held_out != "none":
        held_out = read_ids(Path(settings.held_out))
    if settings.eval_path:
        data = _with_eval(Path(settings.eval_path), settings)
    else:
        data = _load(settings, [])
    if held_out:  # only now, as which passages count as one article depends on all the others
        hold_out(data.splits, held_out, data.notes)
    if settings.wide_questions and "train" in data.splits and "wide" not in data.splits:
        set_aside_wide(data.splits, settings.wide_questions, data.notes, data.has_candidates)
    return data


def _load(settings: Settings, notes: list[str]) -> Dataset:
    """The data set without `eval_path`."""
    if settings.source == "demo" and not settings.data_path:
        return _demo(settings, notes)
    name = _download_name(settings)
    path = downloads.obtain(name) if name else source_at_hand(settings)
    if not path:
        raise RclibError(f"The data set '{settings.name}' needs a `data_path`.")
    if needs_rebuilding(path, settings):
        work = Rebuilding(path, settings, notes)
        path = work.finished() or work.build()
        found = open_questions(path, settings, notes, mend=work.build)
        notes += read_json(path / "manifest.json").get("notes", [])
    else:
        found = open_questions(path, settings, notes)

    has_candidates = "choices" in found.kinds
    splits = divide(found.corpus, settings.split_seed, notes, has_candidates)
    # What was passed over, left out or split at random must not wait for someone to ask.
    if machine.UNATTENDED not in os.environ:  # `rclib run` has said it
        for note in notes:
            print(note, file=machine.notices())
    origin, family = _origin(found, path, settings.source.removesuffix("_stories"))
    if family and origin == "partial" and _is_official(splits, found.left_out, family):
        origin = "official"
    return Dataset(
        name=settings.name,
        family=family,
        origin=origin,
        splits=splits,
        eval_kind=f"{origin} questions" if "eval" in splits else "",
        notes=notes,
        reorders_candidates=_reorders(found),
        has_candidates=has_candidates,
        has_official_splits=family is not None and settings.splits == "official",
    )


def _demo(settings: Settings, notes: list[str]) -> Dataset:
    size = settings.demo_passages
    seed = settings.split_seed
    found = prepare([cache.code_hash("demo"), size, seed], lambda: demo.demo_questions(size, seed))
    return Dataset(settings.name, None, "demo", divide(found.corpus, seed, notes), notes=notes)


def _with_eval(path: Path, settings: Settings) -> Dataset:
    """The data set, with the questions at `path` as its eval split. They may be all that it has."""
    data = Dataset(settings.name, None, "custom", {})
    extra = open_questions(path, settings, data.notes, pooled=True)
    if settings.source != "questions" or settings.data_path:
        data = _load(settings, data.notes)
    has_candidates = data.has_candidates or "choices" in extra.kinds
    keep_apart(data.splits, extra.corpus, data.origin == "rebuilt", data.notes, has_candidates)
    data.splits["eval"] = extra.corpus
    origin, family = _origin(extra, path, "")
    return replace(
        data,
        eval_kind=f"real {TITLES[family]} questions (partial)" if family else f"{origin} questions",
        reorders_candidates=data.reorders_candidates or _reorders(extra),
    )


def open_questions(
    path: Path,
    settings: Settings,
    notes: list[str],
    answers: bool = True,
    pooled: bool = False,
    mend: Callable[[], Path] | None = None,
) -> Prepared:
    """The questions at a path, in any supported form.

    Without answers they keep the source's order, and each one's split becomes its `category`.

    `mend` gives the path with any damage repaired. It is slow, so it is called only if the
    questions are not cached.
    """
    if not path.exists():
        raise RclibError(f"{path} does not exist.")
    only = settings.source.removeprefix("cbt_") if settings.source.startswith("cbt_") else None
    log = Log(settings.skip_bad)

    def read() -> Iterator[Question]:
        source = mend() if mend else path
        questions = read_questions(source, log.report, answers=answers, only=only, pooled=pooled)
        for question in anonymised(questions, settings, log.report):
            if answers:
                yield question
            else:
                yield replace(question, split=None, category=question.split or "")

    code = cache.code_hash(*_READING_CODE)
    tagger = [settings.tagger or settings.parser, settings.parser_model]
    found = prepare([code, stamp(path), answers, pooled, only, tagger], read, log)
    notes += found.notes
    return found


def to_download(settings: Settings) -> list[str]:
    """The files that a run would fetch. No host is asked."""
    files = [downloads.DOWNLOADS[name].file for name in _missing(settings)]
    if settings.embeddings == "glove" and not own_glove(settings.embedding_dim):
        files.append(glove_file(settings.embedding_dim))
    return files


def is_prepared(settings: Settings) -> bool:
    """Whether `load_dataset` would return without downloading or rebuilding anything."""
    if _missing(settings):
        return False
    path = source_at_hand(settings)
    if not path or not needs_rebuilding(path, settings):
        return True
    tagger = require_parser(settings, "Rebuilding questions from stories")
    return tagger.is_on_disk and bool(Rebuilding(path, settings, []).finished())


def _download_name(settings: Settings) -> str | None:
    if settings.data_path or settings.source in ("questions", "stories", "demo"):
        return None
    return "cbt" if settings.source.startswith("cbt_") else settings.source


def source_at_hand(settings: Settings) -> Path | None:
    name = _download_name(settings)
    if name:
        return downloads.available(name)
    return Path(settings.data_path) if settings.data_path else None


def _missing(settings: Settings) -> list[str]:
    """The downloads that are needed and are not on this machine."""
    path = source_at_hand(settings)
    name = _download_name(settings)
    missing = [name] if name and not path else []
    is_stories = needs_rebuilding(path, settings) if path else settings.source.endswith("_stories")
    if is_stories:
        url_lists = official_lists(path, settings)
        missing += [name for name in url_lists if not downloads.available(name)]
    return missing


def _origin(found: Prepared, path: Path, claimed: str) -> tuple[str, str | None]:
    """The questions' origin and family. `claimed` is believed only if their layout does not say."""
    if found.kinds == ["table"] and is_rebuilt(path):
        return "rebuilt", claimed if claimed in TITLES else None
    unnamed = "unnamed_news" if claimed in NEWS else "unnamed_cbt"
    families = {claimed if kind == unnamed else kind for kind in found.kinds}
    if len(families) == 1 and families <= TITLES.keys():
        return "partial", families.pop()
    return "custom", None


def _reorders(found: Prepared) -> bool:
    """Whether the files list candidates of their own."""
    return not {"table", "unnamed_news", *NEWS}.issuperset(found.kinds)


def _is_official(splits: dict[str, Corpus], left_out: dict[str, int], family: str) -> bool:
    sizes = {split: len(corpus) + left_out.get(split, 0) for split, corpus in splits.items()}
    if sizes != OFFICIAL_SIZES[family]:
        return False
    ids = splits["test"].ids
    if not FILE_NAME.fullmatch(ids[0]):
        return True
    names = "".join(f"{name}.question\n" for name in sorted(ids))
    return hashlib.sha256(names.encode()).hexdigest() == OFFICIAL_TEST_NAMES[family]
