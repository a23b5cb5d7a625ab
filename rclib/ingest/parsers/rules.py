"""A quick tagger that needs no model: runs of capitals, cut and joined with the help of some word lists.

The lists, in `rules_words.json`, were counted from spaCy's tags on news stories (`scripts/count_rules_words.py`). They
are fixed, so an article gets the same names alone as in a corpus. This tagger finds names, and gives no parses.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.util import storage
from rclib.util.errors import RclibError

WORDS = Path(__file__).with_name("rules_words.json")
OPENERS = frozenset("\" ' : -- ( ) [ • * ... | ? ! .".split())  # noqa: SIM905
COMMON_ENDINGS = (
    "ing",
    "ings",
    "ly",
    "ed",
    "tion",
    "tions",
    "ment",
    "ments",
    "ness",
    "ists",
    "ous",
    "ful",
    "ities",
)
IN_TITLES = frozenset("of the a an and in on to for with at from 's - : & !".split())  # noqa: SIM905
LONGEST_TITLE = 8
LONGEST_LINK = 2  # small words inside a name, as in "Museum of the City"


class Lists(NamedTuple):
    common: frozenset[str]  # owe their capital to opening a sentence
    outside: frozenset[str]  # capitalised, but seldom part of a name: titles, days
    people: frozenset[str]
    others: frozenset[str]  # parts of names that are not people's
    ends: frozenset[str]  # end a name even where a capital follows, as "Russian" does
    starts: frozenset[str]  # start a name even after a capital, as first names do
    joined: frozenset[str]  # pairs, `left_right`, that are one name whatever the other lists say
    parted: frozenset[str]  # and pairs that are not
    links: frozenset[str]  # `Bank_of`: a word and the small ones that carry its name on


@cache
def _lists() -> Lists:
    return Lists(
        **{
            name: frozenset(" ".join(rows).split())
            for name, rows in storage.read_json(WORDS).items()
        }
    )


class RuleTagger(Parser):
    name = "rules"

    @cached_property
    def identity(self) -> str:
        return f"rules-1-{storage.digest(storage.read_json(WORDS))[:8]}"  # the code is hashed in `cloze.RECIPE`

    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]:
        raise RclibError(
            "The `rules` tagger gives no dependency parses. Set `parser` to spacy or stanza."
        )

    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]:
        lists = _lists()
        return [list(names(tokens, lists)) for tokens in sentences]


def names(tokens: Sequence[str], lists: Lists) -> Iterator[Span]:
    end = 0
    for start in [i for i, token in enumerate(tokens) if token[0].isupper()]:
        if start >= end and (title := _quoted_title(tokens, start)):
            end = start + title
            yield Span(
                start,
                end,
                "PERSON" if tokens[start] in lists.starts and title == 2 else "WORK_OF_ART",
            )
        elif start >= end and _starts_name(tokens, start, lists):
            end = start + 1
            while step := _goes_on(tokens, end, lists):
                end += step
            is_person = _is_person(tokens[start:end], lists)
            end += 2 * (is_person and _has_small_ending(tokens[end : end + 2], lists))
            yield Span(start, end, "PERSON" if is_person else "ORG")


def opens(tokens: Sequence[str], i: int) -> bool:
    """Whether the grammar forces a capital on a token."""
    return i == 0 or tokens[i - 1] in OPENERS


def parts(left: str, right: str, lists: Lists) -> bool:
    """Whether two capitalised words are of different names, going by each word alone."""
    if right in lists.outside:
        return True
    if left in lists.ends:
        return right in lists.people or right.lower() not in lists.common
    return right in lists.starts and left in lists.others


def _quoted_title(tokens: Sequence[str], start: int) -> int:
    """The length of a run of several capitalised words that fills a pair of quotes, or else 0."""
    if not start or tokens[start - 1] not in ('"', "'"):
        return 0
    for length, token in enumerate(tokens[start : start + LONGEST_TITLE + 1]):
        if token in ('"', "'", ",", "."):
            closed = tokens[start - 1] in tokens[start + length : start + length + 2]
            return (
                length if closed and length > 1 and tokens[start + length - 1][0].isupper() else 0
            )
        if not (token[0].isupper() or token in IN_TITLES):
            break
    return 0


def _has_small_ending(following: Sequence[str], lists: Lists) -> bool:
    """As "Kim Jong-il" has, and "an Obama-era rule" has not."""
    if len(following) < 2 or following[0] != "-":
        return False
    return following[1].islower() and len(following[1]) < 6 and following[1] not in lists.common


def _starts_name(tokens: Sequence[str], i: int, lists: Lists) -> bool:
    word = tokens[i]
    if "_".join(tokens[i : i + 2]) in lists.joined:
        return True
    if word in lists.outside:
        return False
    if not opens(tokens, i) or not word[1:].islower():
        return True
    is_known = word in lists.people or word in lists.others
    if word.lower() in lists.common:
        following = "".join(tokens[i + 1 : i + 3]).removeprefix("-")
        return (word in lists.people or word == "Al") and following[:1].isupper()  # "Bill Gates"
    return is_known or not word.endswith(COMMON_ENDINGS)


def _goes_on(tokens: Sequence[str], end: int, lists: Lists) -> int:
    """How many more tokens the name that has reached `end` takes next."""
    if end == len(tokens):
        return 0
    left, right = tokens[end - 1 : end + 1]
    pair = f"{left}_{right}"
    if right[0].isupper() or right.isdigit():
        return pair in lists.joined or not (
            right.isdigit() or pair in lists.parted or parts(left, right, lists)
        )
    for after in range(end + 1, min(end + 1 + LONGEST_LINK, len(tokens))):
        if tokens[after][0].isupper():
            is_noun = right == "of" and left.lower() in lists.common and left not in lists.people
            return (
                after + 1 - end
                if is_noun or "_".join(tokens[end - 1 : after]) in lists.links
                else 0
            )
    return 0


def _is_person(words: Sequence[str], lists: Lists) -> bool:
    """A name of words that the lists do not know is most often a person's."""
    if len(words) > 3 or any(word.isupper() and len(word.rstrip(".")) > 1 for word in words):
        return False
    if words[-1] in lists.others or words[-1].lower() in lists.common:
        return words[-1] in lists.people or (len(words) > 1 and words[0] in lists.starts)
    return words[0] not in lists.others or words[-1] in lists.people
