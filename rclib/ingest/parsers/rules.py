"""A quick tagger that needs no model: runs of capitals, cut and joined by some word lists.

The lists, in `rules_words.json`, were counted from spaCy's tags on news stories by
`scripts/count_rules_words.py`. They are fixed, so an article gets the same names alone as in a
corpus. This tagger finds names, and gives no parses.
"""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.util import storage
from rclib.util.errors import RclibError

WORDS = Path(__file__).with_name("rules_words.json")
OPENERS = frozenset("\" ' : -- ( ) [ • * ... | ? ! .".split())  # noqa: SIM905
QUOTES = ('"', "'")
COMMON_ENDINGS = tuple(
    "ing ings ly ed tion tions ment ments ness ists ous ful ities".split()  # noqa: SIM905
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
    stored = storage.read_json(WORDS)
    return Lists(**{name: frozenset(" ".join(rows).split()) for name, rows in stored.items()})


class RuleTagger(Parser):
    name = "rules"

    @cached_property
    def identity(self) -> str:
        """That of the word lists. The code is hashed in `cloze.RECIPE`."""
        return f"rules-1-{storage.digest(storage.read_json(WORDS))[:8]}"

    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]:
        raise RclibError(
            "The `rules` tagger gives no dependency parses. Set `parser` to spacy or stanza."
        )

    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]:
        lists = _lists()
        return [names(tokens, lists) for tokens in sentences]


def names(tokens: Sequence[str], lists: Lists) -> list[Span]:
    spans = []
    end = 0
    capitals = [i for i, token in enumerate(tokens) if token[0].isupper()]
    for start in capitals:
        if start < end:
            continue
        if start > 0 and tokens[start - 1] in QUOTES:
            length = _quoted_title(tokens, start)
            if length:
                end = start + length
                is_person = length == 2 and tokens[start] in lists.starts
                spans.append(Span(start, end, "PERSON" if is_person else "WORK_OF_ART"))
                continue
        if not _starts_name(tokens, start, lists):
            continue
        end = _end_of_name(tokens, start, lists)
        is_person = _is_person(tuple(tokens[start:end]))
        if is_person and _has_small_ending(tokens, end, lists):
            end += 2
        spans.append(Span(start, end, "PERSON" if is_person else "ORG"))
    return spans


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
    """After a quote: the length of a run of capitalised words that fills the quotes, or else 0."""
    quote = tokens[start - 1]
    for end in range(start, min(start + LONGEST_TITLE + 1, len(tokens))):
        token = tokens[end]
        if token in QUOTES or token in (",", "."):
            is_closed = quote in tokens[end : end + 2]
            if is_closed and end - start > 1 and tokens[end - 1][0].isupper():
                return end - start
            return 0
        if not token[0].isupper() and token not in IN_TITLES:
            return 0
    return 0


def _has_small_ending(tokens: Sequence[str], end: int, lists: Lists) -> bool:
    """As "Kim Jong-il" has, and "an Obama-era rule" has not."""
    if end + 1 >= len(tokens) or tokens[end] != "-":
        return False
    ending = tokens[end + 1]
    return ending.islower() and len(ending) < 6 and ending not in lists.common


def _starts_name(tokens: Sequence[str], i: int, lists: Lists) -> bool:
    word = tokens[i]
    if word not in lists.outside and not opens(tokens, i):
        return True
    if "_".join(tokens[i : i + 2]) in lists.joined:
        return True
    if word in lists.outside:
        return False
    if not word[1:].islower():
        return True
    if word.lower() in lists.common:
        if word not in lists.people and word != "Al":
            return False
        following = "".join(tokens[i + 1 : i + 3]).removeprefix("-")
        return following[:1].isupper()  # "Bill Gates"
    return word in lists.people or word in lists.others or not word.endswith(COMMON_ENDINGS)


def _end_of_name(tokens: Sequence[str], start: int, lists: Lists) -> int:
    end = start + 1
    while end < len(tokens):
        left = tokens[end - 1]
        right = tokens[end]
        if right[0].isupper() or right.isdigit():
            step = 1 if _are_joined(left, right, lists) else 0
        else:
            step = _link_length(tokens, end, lists)
        if not step:
            break
        end += step
    return end


def _are_joined(left: str, right: str, lists: Lists) -> bool:
    pair = f"{left}_{right}"
    if pair in lists.joined:
        return True
    return not (right.isdigit() or pair in lists.parted or parts(left, right, lists))


def _link_length(tokens: Sequence[str], end: int, lists: Lists) -> int:
    """How many tokens, small words and then a capitalised one, carry a name on from `end`."""
    length = 1
    for token in tokens[end + 1 : end + 1 + LONGEST_LINK]:
        length += 1
        if token[0].isupper():
            left = tokens[end - 1]
            if tokens[end] == "of" and left.lower() in lists.common and left not in lists.people:
                return length
            link = "_".join(tokens[end - 1 : end + length - 1])
            return length if link in lists.links else 0
    return 0


@lru_cache(maxsize=100_000)
def _is_person(words: tuple[str, ...]) -> bool:
    """A name of words that the lists do not know is most often a person's."""
    lists = _lists()
    has_acronym = any(word.isupper() and len(word.rstrip(".")) > 1 for word in words)
    if len(words) > 3 or has_acronym:
        return False
    if words[-1] in lists.people:
        return True
    if words[-1] in lists.others or words[-1].lower() in lists.common:
        return len(words) > 1 and words[0] in lists.starts
    return words[0] not in lists.others
