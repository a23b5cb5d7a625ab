"""A first pass over the stories, which finds faults and duplicates before a model is loaded or a file written."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from rclib.data.questions import Fault
from rclib.ingest.cloze.stories import Story, read_several
from rclib.ingest.cloze.url_lists import with_listed_split
from rclib.ingest.sources.archives import passed_over_notes
from rclib.util import machine, storage
from rclib.util.errors import RclibError

CASELESS = 20  # the input is refused if most of this many first stories have no capitals

Place = tuple[str, str | None]  # the id and the split that the input gives a story


class Survey:
    """The distinct stories at some paths. Iterating reads them again, so they are never all in memory."""

    def __init__(self, paths: list[Path], splits: Mapping[str, str] | None, skip_bad: bool) -> None:
        first_stories(paths)
        self.paths, self.splits, self.label = paths, splits, ", ".join(map(str, paths))
        self.places: dict[str, Place] = {}  # by the hash of the story's text
        self.counts: Counter[str] = Counter()
        passed_over, key_of_id, counts = list[str](), dict[str, str](), self.counts
        for story in self._readable(skip_bad, passed_over):
            key, place = story.key, (story.given_id, story.given_split)
            if story.given_id and key_of_id.setdefault(story.given_id, key) != key:
                raise RclibError(
                    f"Two different stories in {self.label} have the id '{story.given_id[:50]}'."
                )
            counts.update(duplicate=key in self.places, single=len(story.highlights) == 1)
            self.places[key] = min(self.places.get(key, place), place, key=_held_out_first)
        self.notes = passed_over_notes(passed_over)
        if not self.places:
            raise RclibError(
                f"{self.label} holds no stories that can be read. They are .story files, or JSON, CSV or Parquet "
                f"files with the columns 'article' and 'highlights'. {' '.join(self.notes)}".strip()
            )
        if 2 * counts["single"] > counts["read"]:
            self.notes.append(
                "Most stories have a single highlight. If that is several joined on one line, every question holds "
                "them all: put each on a line of its own."
            )
        listed = {name for name, split in (splits or {}).items() if split != "train"}
        if absent := len(listed - key_of_id.keys()):
            self.notes.append(
                f"Of the {len(listed):,} stories listed for dev and test, {absent:,} are missing."
            )

    @property
    def content(self) -> str:
        """A hash of the stories with their ids and splits, whatever their order and container."""
        return storage.digest(
            [[key, *place] if any(place) else key for key, place in sorted(self.places.items())]
        )

    def __iter__(self) -> Iterator[Story]:
        left = dict(self.places)
        for story in read_several(self.paths):
            if isinstance(story, Story) and (place := left.pop(story.key, None)):
                yield replace(story, given_id=place[0], given_split=place[1])
        if left:
            raise RclibError(
                f"{self.label} changed while it was being read. Run this again, into a new folder."
            )

    def _readable(self, skip_bad: bool, passed_over: list[str]) -> Iterator[Story]:
        for story in machine.progress(
            read_several(self.paths, passed_over), desc="Checking stories", unit=" stories"
        ):
            self.counts.update(read=1, unreadable=isinstance(story, Fault))
            if isinstance(story, Story):
                yield with_listed_split(story, self.splits) if self.splits else story
            elif not skip_bad:
                raise RclibError(
                    f"{story}\nCorrect such stories, or leave them out with --skip-bad."
                )


def first_stories(paths: list[Path]) -> list[Story]:
    """The first few stories, which must have their capitals."""
    first = [story for story in islice(read_several(paths), CASELESS) if isinstance(story, Story)]
    if 2 * sum(story.is_caseless for story in first) > len(first):
        raise RclibError(
            f"The stories in {paths[0]}, or their highlights, are lower-cased or all in capitals. Names are found by "
            "their capitals, so these would give no questions. Use the stories as they were published."
        )
    return first


def _held_out_first(place: Place) -> tuple[int, str]:
    """Of a story's copies, the one that is kept is never trained on if another is for testing."""
    return ("test", "dev", "train", None).index(place[1]), place[0]
