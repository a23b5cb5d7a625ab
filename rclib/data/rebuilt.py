"""A data set of stories: its questions, rebuilt into the cache the first time that they are asked for."""

import re
from itertools import islice
from pathlib import Path

from rclib import machine
from rclib.data import cloze
from rclib.data.cloze.stories import Story, read_stories
from rclib.data.formats.records import records
from rclib.data.plain_text import require_parser
from rclib.data.sources import downloads
from rclib.data.sources.archives import members
from rclib.errors import RclibError
from rclib.settings import Settings
from rclib.storage import digest, stamp

SHARD = re.compile(r"questions/[0-9]{5}\.jsonl$")
COLUMNS = {"id", "split", "passage", "question", "answer", "names"}


class Rebuilding:
    """The stories at a path, which may be a pattern such as `part-*.tar.bz2`, and the folder of their questions."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.paths, self.skip_bad = story_paths(path), settings.skip_bad
        self.tagger = require_parser(settings, "Rebuilding questions from stories")
        self.splits = _splits(path, settings)
        key = [*map(stamp, self.paths), self.tagger.identity, cloze.RECIPE, self.skip_bad, *filter(None, [self.splits])]
        self.out = machine.cache_dir() / "rebuilt" / digest(*key)

    def build(self) -> Path:
        cloze.build_cloze(self.paths, self.out, self.tagger, skip_bad=self.skip_bad, splits=self.splits)
        return self.out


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
        first = next((story for story in read_stories(story_paths(stories)[0]) if isinstance(story, Story)), None)
        if first and first.given_split:  # the Hub's tables, which are split already
            return []
    if names := downloads.url_lists(settings.source.removesuffix("_stories")):
        return names
    raise RclibError("`splits: official` goes with the source cnn_stories or dailymail_stories. Name a folder.")


def _splits(stories: Path, settings: Settings) -> dict[str, str] | None:
    own = [Path(settings.splits)] if settings.splits and settings.splits not in ("none", "official") else []
    lists = own or [downloads.obtain(name) for name in official_lists(stories, settings)]
    return cloze.read_url_lists(lists) if lists else None
