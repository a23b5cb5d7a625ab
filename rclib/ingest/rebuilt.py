"""A data set of stories: its questions, rebuilt into the cache the first time that they are asked for."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rclib import storage
from rclib.errors import RclibError
from rclib.ingest import cache, cloze
from rclib.ingest.cloze.build import CASELESS, FORMAT, OtherWork, require_capitals
from rclib.ingest.cloze.shards import is_whole
from rclib.ingest.cloze.stories import READER, Story, read_several
from rclib.ingest.formats.reading import SHARD
from rclib.ingest.formats.records import records
from rclib.ingest.plain_text import require_parser
from rclib.ingest.sources import downloads
from rclib.ingest.sources.archives import members
from rclib.settings import Settings

COLUMNS = {"id", "split", "passage", "question", "answer", "names"}


class Rebuilding:
    """The stories at a path, which may be a pattern such as `part-*.tar.bz2`, and the folder of their questions."""

    def __init__(self, path: Path, settings: Settings, notes: list[str]) -> None:
        self.paths, self.skip_bad = story_paths(path), settings.skip_bad
        self.tagger = require_parser(settings, "Rebuilding questions from stories")
        self.splits = _splits(path, settings, notes)
        how = [self.tagger.identity, cloze.RECIPE, self.skip_bad, *filter(None, [self.splits])]
        self.folders = cache.places("rebuilt", storage.digest(*map(storage.stamp, self.paths), *how))

    def finished(self) -> Path | None:
        """The folder, if a build has been finished there."""
        # One that names no reader may hold misread tables. Those that were split by lists are later than that fault.
        readers = (READER, None) if self.splits else (READER,)
        return next((f for f in self.folders if is_built(f) and _manifest(f).get("reader") in readers), None)

    def build(self) -> Path:
        """Make the questions, or finish or mend them. What is kept read-only is used as it is, if it is sound."""
        if (kept := self.finished()) and kept != self.folders[0] and is_whole(kept, _manifest(kept)):
            return kept
        try:
            self._build()
        except OtherWork:  # the folder is ours alone, so it is damaged, or was made by an older reader of stories
            storage.remove(self.folders[0])
            self._build()
        return self.folders[0]

    def _build(self) -> None:
        cloze.build_cloze(self.paths, self.folders[0], self.tagger, skip_bad=self.skip_bad, splits=self.splits)


def _manifest(folder: Path) -> dict[str, Any]:
    return storage.read_manifest(folder / "manifest.json", FORMAT)


def is_built(folder: Path) -> bool:
    """Whether `build_cloze` has finished this folder of the cache."""
    with suppress(storage.Damaged):
        return folder.parent in cache.places("rebuilt") and "questions" in _manifest(folder)
    return False


def needs_rebuilding(path: Path, settings: Settings) -> bool:
    return settings.source.endswith("stories") and not is_rebuilt(story_paths(path)[0])


def story_paths(path: Path) -> list[Path]:
    if paths := [path] if path.exists() else sorted(path.parent.glob(path.name)):
        return paths
    raise RclibError(f"{path} does not exist.")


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
    if stories:
        head = list(islice(read_several(story_paths(stories)), CASELESS * 2))
        first = [story for story in head if isinstance(story, Story)]
        require_capitals(stories, sum(story.is_caseless for story in first), len(head))  # before any download
        if first and first[0].given_split:  # such as the Hub's tables, which are split already
            return []
    if names := downloads.url_lists(settings.source.removesuffix("_stories")):
        return names
    raise RclibError("`splits: official` goes with the source cnn_stories or dailymail_stories. Name a folder.")


def _splits(stories: Path, settings: Settings, notes: list[str]) -> dict[str, str] | None:
    own = [Path(settings.splits)] if settings.splits and settings.splits not in ("none", "official") else []
    lists = own or [downloads.obtain(name) for name in official_lists(stories, settings)]
    return cloze.read_url_lists(lists, notes) if lists else None
