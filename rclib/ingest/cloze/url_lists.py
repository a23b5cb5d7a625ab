"""The official split: lists of the dev and test stories' URLs, whose SHA-1s name the stories."""

import hashlib
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from rclib.data.questions import SPLITS
from rclib.ingest.cloze.stories import Story
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.split_names import file_split
from rclib.ingest.sources.archives import Member, members
from rclib.util.errors import RclibError

STORY_NAME = re.compile(r"[0-9a-f]{40}")
LIST_SUFFIXES = (".txt", ".csv", ".urls", "")


def read_url_lists(paths: Iterable[Path], notes: list[str] | None = None) -> dict[str, str]:
    """The split of each listed story, by name.

    A line is a URL or a story's name, and the file's name gives the split. The files that are not
    such lists are named in `notes` or, without that, on standard error.
    """
    splits: dict[str, str] = {}
    for path in paths:
        for member in members(path):
            split = file_split(member) or ""
            is_list = split in SPLITS and member.path.suffix.lower() in LIST_SUFFIXES
            names = _names(member) if is_list else {}
            if not names:
                _note(f"Passed over: {member.name}.", notes)
            for name, line in names.items():
                if splits.setdefault(name, split) != split:
                    cause = f"this story is in the list for {splits[name]} too."
                    raise RclibError(f"{member.label}, line {line}: {cause}")
        if not splits:
            raise RclibError(
                f"{path} holds no lists of URLs. They are text files with a URL on each line and "
                "their split in their name, such as cnn_wayback_test_urls.txt."
            )
    return splits


def listed_place(story: Story, splits: Mapping[str, str]) -> tuple[str, str]:
    """A story's id, which is its name, and its split. Unlisted, it keeps its own, or is train."""
    name = story.given_id.lower() or story.name
    if STORY_NAME.fullmatch(name):
        return name, splits.get(name, story.given_split or "train")
    if not story.given_split:
        raise RclibError(
            "The lists name a story by the SHA-1 of its URL, but the input has one called "
            f"'{name[:50]}'. Keep the published file names or ids, or leave the lists out "
            "(`-p splits none`)."
        )
    return story.given_id, story.given_split


def _names(member: Member) -> dict[str, int]:
    """Each story of a list, with its line. A title may stand above them, but not among them."""
    names: dict[str, int] = {}
    for number, line in lines(member):
        text = line.strip().strip('"')
        if re.match(r"[a-z]+://", text):
            name = hashlib.sha1(text.encode()).hexdigest()
        else:
            name = text.lower().removesuffix(".story")
        if STORY_NAME.fullmatch(name):
            names.setdefault(name, number)
        elif names and text and not text.startswith("#"):
            raise RclibError(
                f"{member.label}, line {number}: this is neither a URL nor the name of a story."
            )
    return names


def _note(text: str, notes: list[str] | None) -> None:
    if notes is None:
        print(text, file=sys.stderr)
    else:
        notes.append(text)
