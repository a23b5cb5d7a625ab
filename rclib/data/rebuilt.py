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


def rebuild(path: Path, settings: Settings) -> Path:
    """The folder of the questions of the stories at `path`, which may be a pattern such as `part-*.tar.bz2`."""
    paths = story_paths(path)
    if is_rebuilt(paths[0]):
        return paths[0]
    tagger, splits = require_parser(settings, "Rebuilding questions from stories"), _splits(paths[0], settings)
    key = digest(*map(stamp, paths), tagger.identity, cloze.RECIPE, settings.skip_bad, *filter(None, [splits]))
    out = machine.cache_dir() / "rebuilt" / key
    cloze.build_cloze(paths, out, tagger, skip_bad=settings.skip_bad, splits=splits)
    return out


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


def _splits(stories: Path, settings: Settings) -> dict[str, str] | None:
    if settings.splits in (None, "none"):
        return None
    if settings.splits != "official":
        return cloze.read_url_lists([Path(settings.splits)])
    names = downloads.url_lists(settings.source.removesuffix("_stories"))
    if not names:
        raise RclibError("`splits: official` goes with the source cnn_stories or dailymail_stories. Name a folder.")
    first = next((story for story in read_stories(stories) if isinstance(story, Story)), None)
    if first and first.given_split:  # the Hub's tables, which are split already
        return None
    return cloze.read_url_lists(map(downloads.obtain, names))
