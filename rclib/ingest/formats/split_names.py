"""Which split a file belongs to, whether it holds questions, stories or a list of URLs."""

import re
from functools import lru_cache

from rclib.ingest.sources.archives import Member, SourceError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_WORDS = {**SPLIT_NAMES, "tests": "test", "eval": "eval", "evaluation": "eval"}
# cnnTest and CNNTest are two words; contest is one.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*")
_AFFIX = re.compile("^(cnn|dailymail|dm|cbt)|(set|data|split)$")


def file_split(member: Member) -> str | None:
    """The split that a word of a file's name gives, or else its nearest folder's."""
    named = splits_in(_title(member))
    if len(named) == 1:
        return min(named)
    split = folder_split(member)
    if named and split not in named:
        words = " and ".join(sorted(named))
        cause = f"has {words} in its name. Rename it, or give each row a `split`."
        raise SourceError(member.label, cause)
    return split


def folder_split(member: Member) -> str | None:
    """The nearest folder's split. The top one must be just a split's name: not `my_test_data`."""
    for folder in _folders(member):
        named = splits_in(folder)
        is_whole_name = folder.lower() in SPLIT_NAMES
        if len(named) == 1 and (folder != member.source or is_whole_name):
            return min(named)
    return None


def plain_split(member: Member) -> str | None:
    """The split in a name with no other word: `dev`, `train-00000`, `cbtest_NE_valid_2000ex`."""
    found = re.fullmatch(r"(?:cbtest_[a-z]+_)?([a-z]+)(?:[-_][0-9].*)?", _title(member).lower())
    return SPLIT_NAMES.get(found[1]) if found else None


def pooled_split(member: Member) -> str | None:
    """For questions that are scored together. It only orders them, which the fingerprint covers."""
    split = plain_split(member)
    for folder in _folders(member):
        split = split or SPLIT_NAMES.get(folder.lower())
    return split


@lru_cache(maxsize=100)
def splits_in(name: str) -> frozenset[str]:
    words = [_AFFIX.sub("", word.lower()) for word in _WORD.findall(name)]
    named = {_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS}
    if "dev" in named or "test" in named:
        named.discard("eval")
    return frozenset(named)


def _title(member: Member) -> str:
    """A file's name without its suffix. That of a .question file is an id, and says nothing."""
    return "" if member.path.suffix.lower() == ".question" else member.path.stem


def _folders(member: Member) -> list[str]:
    """Those above a file, nearest first."""
    return list(reversed(member.path.parts[:-1]))
