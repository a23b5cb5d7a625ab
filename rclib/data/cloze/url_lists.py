"""The official split: lists of the URLs of the dev and test stories. A story's name is the SHA-1 of its URL."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from rclib.data.formats.layouts import SPLIT_NAMES
from rclib.data.formats.lines import lines
from rclib.data.questions import Fault
from rclib.data.sources.archives import members
from rclib.errors import RclibError

STORY_NAME = re.compile(r"[0-9a-f]{40}")


def read_url_lists(paths: Iterable[Path]) -> dict[str, str]:
    """The split of each listed story, by name. A line is a URL or a story's name, and the file's name has its split."""
    found: dict[str, str] = {}
    paths = list(paths)
    for member in (member for path in paths for member in members(path)):
        named = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", member.path.stem.lower()) if word in SPLIT_NAMES}
        if member.path.suffix.lower() != ".txt" or len(named) != 1:
            continue
        (split,) = named
        for line in lines(member):
            if isinstance(line, Fault):
                raise RclibError(str(line))
            name = _story_name(line[1].strip())
            if name and found.setdefault(name, split) != split:
                raise RclibError(f"{member.label}, line {line[0]}: this story is in the list for {found[name]} too.")
    if not found:
        raise RclibError(
            f"{', '.join(map(str, paths))} holds no lists of URLs. They are text files with a URL on each line and "
            "their split in their name, such as cnn_wayback_test_urls.txt."
        )
    return found


def _story_name(line: str) -> str | None:
    if "://" in line:
        return hashlib.sha1(line.encode()).hexdigest()
    name = line.lower().removesuffix(".story")
    return name if STORY_NAME.fullmatch(name) else None
