"""What a reader of a folder or an archive must not keep to itself: files that it passed over, or gave no split."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

from rclib.ingest.sources.archives import Member

NAMES_SHOWN = 10  # of each type of file


class Remarks:
    def __init__(self) -> None:
        self.passed_over: list[str] = []
        self.others: list[str] = []
        self._unsplit: dict[str, None] = {}
        self._any_split = False

    def pass_over(self, member: Member) -> None:
        self.passed_over.append(member.name)

    def saw(self, member: Member, split: str | None) -> None:
        """Note a record, and the split that it has."""
        if split:
            self._any_split = True
        else:
            self._unsplit[member.name] = None

    def notes(self, about_splits: bool = True) -> list[str]:
        notes = [f"Passed over: {_some(self.passed_over)}."] if self.passed_over else []
        if about_splits and self._any_split and self._unsplit:
            notes.append(
                f"Other files have a split, but none is given in {_some(list(self._unsplit))}, which may therefore be "
                "trained on. Put train, dev or test in a file's name to say."
            )
        return [*notes, *self.others]


def _some(names: Sequence[str]) -> str:
    """The first few of each type, so that a thousand stories do not hide one table."""
    by_type = defaultdict(list)
    for name in names:
        by_type[PurePosixPath(name).suffix.lower()].append(name)
    shown = [name for group in by_type.values() for name in group[:NAMES_SHOWN]][: 5 * NAMES_SHOWN]
    return ", ".join(shown) + (f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else "")
