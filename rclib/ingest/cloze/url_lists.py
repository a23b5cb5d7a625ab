"""The official split: lists of the URLs of the dev and test stories. A story's name is the SHA-1 of its URL."""

import hashlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from rclib.data.questions import SPLITS, Fault
from rclib.errors import RclibError
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.remarks import Remarks
from rclib.ingest.formats.split_names import file_split
from rclib.ingest.sources.archives import Member, members

STORY_NAME = re.compile(r"[0-9a-f]{40}")


def read_url_lists(paths: Iterable[Path], notes: list[str] | None = None) -> dict[str, str]:
    """The split of each listed story, by name. A line is a URL or a story's name, and the file's name has its split.

    The files that are not such lists are named in `notes` or, without that, on standard error.
    """
    found: dict[str, str] = {}
    paths, remarks = list(paths), Remarks()
    for member in (member for path in paths for member in members(path)):
        split = file_split(member) if member.path.suffix.lower() in (".txt", ".csv", ".urls", "") else None
        names = _names(member) if split in SPLITS else {}
        if not split or not names:
            remarks.pass_over(member)
            continue
        for name, line in names.items():
            if found.setdefault(name, split) != split:
                raise RclibError(f"{member.label}, line {line}: this story is in the list for {found[name]} too.")
    if not found:
        raise RclibError(
            f"{', '.join(map(str, paths))} holds no lists of URLs. They are text files with a URL on each line and "
            "their split in their name, such as cnn_wayback_test_urls.txt."
        )
    for note in remarks.notes():
        if notes is None:
            print(note, file=sys.stderr)
        else:
            notes.append(note)
    return found


def _names(member: Member) -> dict[str, int]:
    """Each story of a list, with its line. A title may stand above them, but no line among them is dropped."""
    names: dict[str, int] = {}
    for line in lines(member):
        if isinstance(line, Fault):
            raise RclibError(str(line))
        number, text = line[0], line[1].strip()
        if not text or text.startswith("#"):
            continue
        if name := _story_name(text):
            names.setdefault(name, number)
        elif names:
            raise RclibError(f"{member.label}, line {number}: this is neither a URL nor the name of a story.")
    return names


def _story_name(line: str) -> str | None:
    line = line[1:-1] if line[0] == line[-1] == '"' else line
    if re.match(r"[a-z]+://", line):
        return hashlib.sha1(line.encode()).hexdigest()
    name = line.lower().removesuffix(".story")
    return name if STORY_NAME.fullmatch(name) else None
