"""The one rule for which split a file belongs to, whether it holds questions, stories or a list of URLs."""

import re
from functools import lru_cache

from rclib.ingest.sources.archives import Member, SourceError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORDS = {**SPLIT_NAMES, "tests": "test", "eval": "eval", "evaluation": "eval"}
_WORD = re.compile(
    r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*"
)  # cnnTest and CNNTest are two words; contest is one


def file_split(member: Member) -> str | None:
    """The split that a word of a file's name gives, or else the nearest folder. A .question file's name is its id."""
    named = splits_in(member.path.stem) if member.path.suffix.lower() != ".question" else ()
    if len(named) > 1 and folder_split(member) not in named:
        cause = (
            f"has {' and '.join(sorted(named))} in its name. Rename it, or give each row a `split`."
        )
        raise SourceError(member.label, cause)
    return min(named) if len(named) == 1 else folder_split(member)


def folder_split(member: Member) -> str | None:
    """The nearest folder's split. The top folder counts only if its whole name is a split: not `my_test_data`."""
    for folder in member.path.parts[-2::-1]:
        if len(named := splits_in(folder)) == 1 and (
            folder != member.source or folder.lower() in SPLIT_NAMES
        ):
            return min(named)
    return None


def plain_split(member: Member) -> str | None:
    """The split in a name with no other word, such as `dev`, `train-00000-of-00003` or `cbtest_NE_valid_2000ex`."""
    found = re.fullmatch(r"(?:cbtest_[a-z]+_)?([a-z]+)(?:[-_][0-9].*)?", member.path.stem.lower())
    return (
        SPLIT_NAMES.get(found[1]) if found and member.path.suffix.lower() != ".question" else None
    )


def pooled_split(member: Member) -> str | None:
    """For questions that are scored together. It only orders them, but stored predictions depend on that order."""
    folders = (SPLIT_NAMES.get(folder.lower()) for folder in member.path.parts[-2::-1])
    return plain_split(member) or next(filter(None, folders), None)


@lru_cache(maxsize=100)
def splits_in(name: str) -> frozenset[str]:
    words = (
        re.sub("^(cnn|dailymail|dm|cbt)|(set|data|split)$", "", word.lower())
        for word in _WORD.findall(name)
    )
    named = frozenset(_WORDS[word] for word in words if word in _WORDS)
    return named - {"eval"} if named & {"dev", "test"} else named
