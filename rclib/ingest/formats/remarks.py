"""What is noticed while a source is read, such as the files that were passed over and those that have no split."""

from collections import Counter
from collections.abc import Collection
from pathlib import PurePosixPath

from rclib.ingest.sources.archives import Member

NAMES_SHOWN = 20


class Remarks:
    def __init__(self) -> None:
        self.passed_over: list[str] = []
        self.others: list[str] = []
        self.reorders_candidates = False  # some row lists its candidates in another order than first mention
        self._without_split: set[str] = set()
        self._any_split = False

    def pass_over(self, member: Member) -> None:
        self.passed_over.append(member.name)

    def saw(self, member: Member, split: str | None) -> None:
        """Note a record, and the split that it has."""
        if split:
            self._any_split = True
        else:
            self._without_split.add(member.name)

    def notes(self, about_splits: bool = True) -> list[str]:
        notes = [f"Passed over: {_some(self.passed_over)}."] if self.passed_over else []
        if about_splits and self._any_split and self._without_split:
            notes.append(
                f"Other files have a split, but none is given in {_some(self._without_split)}, which may therefore be "
                "trained on. Put train, dev or test in a file's name to say."
            )
        return notes + self.others


def _some(names: Collection[str]) -> str:
    """The first few, with rare types of file first, so that a thousand stories do not hide one table."""
    counts = Counter(PurePosixPath(name).suffix for name in names)
    shown = ", ".join(sorted(names, key=lambda name: (counts[PurePosixPath(name).suffix], name))[:NAMES_SHOWN])
    return f"{shown} and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else shown
