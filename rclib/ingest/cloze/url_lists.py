"""The official split: lists of the URLs of the dev and test stories. A story's name is the SHA-1 of its URL."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from rclib.data.questions import SPLITS
from rclib.ingest.cloze.stories import Story
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.split_names import file_split
from rclib.ingest.sources.archives import Member, members
from rclib.util.errors import RclibError

STORY_NAME = re.compile(r"[0-9a-f]{40}")


def read_url_lists(paths: Iterable[Path], notes: list[str] | None = None) -> dict[str, str]:
    """The split of each listed story, by name. A line is a URL or a story's name, and the file's name has its split.

    The files that are not such lists are named in `notes` or, without that, on standard error.
    """
    found: dict[str, str] = {}
    say = partial(print, file=sys.stderr) if notes is None else notes.append
    for path in paths:
        for member in members(path):
            split = file_split(member) or ""
            is_list = split in SPLITS and member.path.suffix.lower() in (
                ".txt",
                ".csv",
                ".urls",
                "",
            )
            if not (names := _names(member) if is_list else {}):
                say(f"Passed over: {member.name}.")
            for name, line in names.items():
                if found.setdefault(name, split) != split:
                    raise RclibError(
                        f"{member.label}, line {line}: this story is in the list for {found[name]} too."
                    )
        if not found:
            raise RclibError(
                f"{path} holds no lists of URLs. They are text files with a URL on each line and their split in their "
                "name, such as cnn_wayback_test_urls.txt."
            )
    return found


def with_listed_split(story: Story, splits: Mapping[str, str]) -> Story:
    """The story with its name as its id. If it is in no list, it keeps the split that it has, or is for training."""
    name = story.given_id.lower() or story.name
    if STORY_NAME.fullmatch(name):
        return replace(
            story, given_id=name, given_split=splits.get(name, story.given_split or "train")
        )
    if not story.given_split:
        raise RclibError(
            f"The lists name a story by the SHA-1 of its URL, but the input has one called '{name[:50]}'. "
            "Keep the published file names or ids, or leave the lists out (`-p splits none`)."
        )
    return story


def _names(member: Member) -> dict[str, int]:
    """Each story of a list, with its line. A title may stand above them, but no line among them is dropped."""
    names: dict[str, int] = {}
    for number, line in lines(member):
        text = line.strip().strip('"')
        is_url = re.match(r"[a-z]+://", text)
        name = (
            hashlib.sha1(text.encode()).hexdigest()
            if is_url
            else text.lower().removesuffix(".story")
        )
        if STORY_NAME.fullmatch(name):
            names.setdefault(name, number)
        elif names and text and not text.startswith("#"):
            raise RclibError(
                f"{member.label}, line {number}: this is neither a URL nor the name of a story."
            )
    return names
