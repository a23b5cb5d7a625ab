"""A first pass over the stories, which finds faults and duplicates before any tagger is loaded."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from rclib.data.questions import Fault
from rclib.ingest.cloze.stories import Entry, Story, parsed, read_entries, read_several
from rclib.ingest.cloze.url_lists import listed_place
from rclib.ingest.parsers.workers import batches, parallel_map
from rclib.ingest.sources.archives import passed_over_notes
from rclib.util import machine, storage
from rclib.util.errors import RclibError

CASELESS = 20  # the input is refused if most of this many first stories have no capitals
STORIES_PER_JOB = 500


class Place(NamedTuple):
    """What the input, or the lists of URLs, call a story and where they put it."""

    id: str
    split: str | None


class Survey:
    """The distinct stories at some paths.

    They wait in the file `scratch`, so they are never all in memory, and no archive is read twice.
    """

    def __init__(
        self,
        paths: list[Path],
        splits: Mapping[str, str] | None,
        skip_bad: bool,
        scratch: IO[bytes],
    ) -> None:
        first_stories(paths)
        self.label = ", ".join(map(str, paths))
        self.places: dict[str, Place] = {}  # by the hash of the story's text
        self.counts: Counter[str] = Counter()
        self._scratch = scratch
        self._splits = splits or {}
        self._key_of_id: dict[str, str] = {}

        passed_over: list[str] = []
        jobs = batches(read_entries(paths, passed_over), STORIES_PER_JOB)
        with machine.progress(desc="Checking stories", unit=" stories") as bar:
            for batch in parallel_map(_parse_batch, None, jobs):
                for key, story in batch:
                    self.counts["read"] += 1
                    if isinstance(story, Story):
                        self._add(key, story)
                    elif skip_bad:
                        self.counts["unreadable"] += 1
                    else:
                        remedy = "Correct such stories, or leave them out with --skip-bad."
                        raise RclibError(f"{story}\n{remedy}")
                bar.update(len(batch))

        self.notes = passed_over_notes(passed_over)
        if not self.places:
            problem = (
                f"{self.label} holds no stories that can be read. They are .story files, or JSON, "
                "CSV or Parquet files with the columns 'article' and 'highlights'."
            )
            raise RclibError(" ".join([problem, *self.notes]))
        self.notes += self._warnings()

    @property
    def content(self) -> str:
        """A hash of the stories with their ids and splits, whatever their order and container."""
        stories = sorted(self.places.items())
        return storage.digest([[key, *place] if any(place) else key for key, place in stories])

    def __iter__(self) -> Iterator[Story]:
        self._scratch.seek(0)
        for place in self.places.values():
            story = pickle.load(self._scratch)
            yield replace(story, given_id=place.id, given_split=place.split)

    def _add(self, key: str, story: Story) -> None:
        if self._splits:
            place = Place(*listed_place(story, self._splits))
        else:
            place = Place(story.given_id, story.given_split)
        if place.id and self._key_of_id.setdefault(place.id, key) != key:
            raise RclibError(
                f"Two different stories in {self.label} have the id '{place.id[:50]}'."
            )
        if len(story.highlights) == 1:
            self.counts["single"] += 1
        if key in self.places:
            self.counts["duplicate"] += 1
            self.places[key] = min(self.places[key], place, key=_held_out_first)
        else:
            self.places[key] = place
            pickle.dump(story, self._scratch)

    def _warnings(self) -> Iterator[str]:
        if 2 * self.counts["single"] > self.counts["read"]:
            yield (
                "Most stories have a single highlight. If that is several joined on one line, "
                "every question holds them all: put each on a line of its own."
            )
        listed = {name for name, split in self._splits.items() if split != "train"}
        absent = len(listed - self._key_of_id.keys())
        if absent:
            yield f"Of the {len(listed):,} stories listed for dev and test, {absent:,} are missing."


def first_stories(paths: list[Path]) -> list[Story]:
    """The first few stories, which must have their capitals."""
    first = [story for story in islice(read_several(paths), CASELESS) if isinstance(story, Story)]
    if 2 * sum(story.is_caseless for story in first) > len(first):
        raise RclibError(
            f"The stories in {paths[0]}, or their highlights, are lower-cased or all in capitals. "
            "Names are found by their capitals, so these would give no questions. Use the stories "
            "as they were published."
        )
    return first


def _parse_batch(_: None, entries: list[Entry]) -> list[tuple[str, Story | Fault]]:
    """Each story with its key. A fault has none."""
    stories = map(parsed, entries)
    return [(story.key if isinstance(story, Story) else "", story) for story in stories]


def _held_out_first(place: Place) -> tuple[int, str]:
    """Of a story's copies, the one that is kept is never trained on if another is for testing."""
    return ("test", "dev", "train", None).index(place.split), place.id
