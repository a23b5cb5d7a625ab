"""A data set of stories: its questions, rebuilt into the cache when they are first asked for."""

import re
from itertools import islice
from pathlib import Path

from rclib.config.settings import Settings
from rclib.ingest import cloze
from rclib.ingest.cloze.build import is_whole
from rclib.ingest.cloze.survey import first_stories
from rclib.ingest.formats.records import records
from rclib.ingest.plain_text import require_parser
from rclib.ingest.sources import downloads
from rclib.ingest.sources.archives import members
from rclib.util import machine, storage
from rclib.util.errors import RclibError

SHARD = re.compile(r"questions/[0-9]{5}\.jsonl$")
COLUMNS = {"id", "split", "passage", "question", "answer", "names"}


class Rebuilding:
    """The stories at a path or a pattern, such as `part-*.tar.bz2`, and their questions' folder."""

    def __init__(self, path: Path, settings: Settings, notes: list[str]) -> None:
        self.paths = story_paths(path)
        self.skip_bad = settings.skip_bad
        self.tagger = require_parser(settings, "Rebuilding questions from stories")
        self.splits = _splits(path, settings, notes)
        inputs = [*map(storage.stamp, self.paths), self.splits, self.skip_bad]
        key = storage.digest(inputs, self.tagger.identity, cloze.RECIPE)
        self.folder = machine.cache_dir() / "rebuilt" / key

    def finished(self) -> Path | None:
        """The folder, if a build has been finished there."""
        return self.folder if (self.folder / "manifest.json").exists() else None

    def build(self) -> Path:
        """The folder of questions, which are made first unless they are there and undamaged."""
        # `build_cloze` always reads the stories, so wait for another process's build before it.
        with storage.locked(self.folder.with_suffix(".questions")):
            if not is_whole(self.folder):
                cloze.build_cloze(
                    self.paths, self.folder, self.tagger, skip_bad=self.skip_bad, splits=self.splits
                )
        return self.folder


def needs_rebuilding(path: Path, settings: Settings) -> bool:
    return settings.source.endswith("stories") and not is_rebuilt(story_paths(path)[0])


def story_paths(path: Path) -> list[Path]:
    """The path itself or, if it is a pattern, what it matches."""
    if path.exists():
        return [path]
    matches = sorted(path.parent.glob(path.name))
    if not matches:
        raise RclibError(f"{path} does not exist.")
    return matches


def is_rebuilt(path: Path) -> bool:
    """Whether a folder or an archive starts with a shard that `build_cloze` wrote."""
    for member in islice(members(path), 5):
        if SHARD.search(str(member.path)):
            first = next(records(member, ()), None)
            return isinstance(first, tuple) and first[1].keys() == COLUMNS
    return False


def official_lists(stories: Path | None, settings: Settings) -> list[str]:
    """The downloads that say how to split the stories, which need not be on this machine yet."""
    if settings.splits != "official":
        return []
    first = first_stories(story_paths(stories)) if stories else []
    if first and first[0].given_split:  # such as the Hub's tables, which are split already
        return []
    if settings.source not in ("cnn_stories", "dailymail_stories"):
        raise RclibError(
            "`splits: official` goes with the source cnn_stories or dailymail_stories. "
            "Name a folder."
        )
    site = settings.source.removesuffix("_stories")
    return [f"{site}_wayback_validation_urls.txt", f"{site}_wayback_test_urls.txt"]


def _splits(stories: Path, settings: Settings, notes: list[str]) -> dict[str, str]:
    if settings.splits and settings.splits not in ("none", "official"):
        return cloze.read_url_lists([Path(settings.splits)], notes)
    lists = [downloads.obtain(name) for name in official_lists(stories, settings)]
    return cloze.read_url_lists(lists, notes)
