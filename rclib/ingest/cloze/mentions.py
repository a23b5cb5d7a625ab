"""Which tokens are names.

The official tagger marks nearly every capitalised phrase, and leaves titles, dates and amounts as words. So the
capitals decide what is marked, and the statistical tagger decides where a name ends and whether a sentence opens
with one.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rclib.ingest.cloze.tokens import HYPHEN
from rclib.ingest.parsers import Span
from rclib.ingest.parsers.rules import opens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


AMOUNTS = _words("DATE TIME PERCENT MONEY QUANTITY ORDINAL CARDINAL")
PEOPLE = _words("PERSON PER")
NEVER_NAMES = _words(
    """I OK TV TVs CEO CEOs CFO Internet DNA HIV AIDS No. A.M. P.M. AM PM GMT ET PT EST EDT BST UPDATED PUBLISHED
    Monday Tuesday Wednesday Thursday Friday Saturday Sunday Mondays Tuesdays Wednesdays Thursdays Fridays Saturdays
    Sundays January February March April May June July August September October November December
    Jan. Feb. Aug. Sept. Oct. Nov. Dec. E-mail X-ray X-rays"""
)
TITLES = _words(
    """mr mrs ms miss dr drs prof sen sens rep reps gov gen lt col maj capt sgt cpl pvt pfc spc adm cmdr brig det supt
    rev president presidents senator congressman congresswoman representative governor mayor minister secretary
    chancellor premier ambassador attorney general judge justice sheriff chief commissioner chairman chairwoman
    director leader speaker officer detective inspector superintendent professor prosecutor coach captain sergeant
    colonel lieutenant spokesman spokeswoman administrator editor correspondent analyst manager agent sir"""
)
# Words that belong to a title next to them: "Foreign Minister", "Secretary of State".
OFFICES = _words(
    """vice prime foreign deputy assistant acting former senior executive managing associate special staff rear first
    defense defence state interior finance treasury health home press transportation energy education labor commerce
    information majority minority district police fire political medical financial operating"""
)
FUNCTION_WORDS = _words(
    """a an the this that these those he she it they we you his her its their our my your in on at by for from with of
    to as and but or if when while after before since although though because so yet now then there here what who why
    how where which some many most all both each no not one two three is are was were do does did watch read see"""
)
PARTICLES = _words("al el bin ibn de del della di da du la le van von der den")
BREAKS = _words('" ( ) / -- : ;')


class Mention(NamedTuple):
    start: int
    end: int
    person: bool = False


class Casing:
    """How an article writes its words where the grammar does not force a capital."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.seen = {
            token for tokens in sentences for i, token in enumerate(tokens) if not opens(tokens, i)
        }

    def is_name(self, word: str, tagged: bool) -> bool:
        """Whether a word that opens a sentence owes its capital to more than that."""
        if word.lower() in FUNCTION_WORDS and not (
            word.isupper() and word in self.seen and len(word) > 1
        ):
            return False
        if word in self.seen or not word[1:].islower():
            return tagged or word.lower() not in self.seen
        return tagged and word.lower() not in self.seen


def find_mentions(tokens: Sequence[str], spans: Iterable[Span], casing: Casing) -> list[Mention]:
    """The names in a sentence, in order and not overlapping, given the tagger's spans."""
    spans = [span for span in spans if span.label not in AMOUNTS]
    owner = {i: span for span in spans for i in range(span.start, span.end)}
    named = [
        not token.islower()
        and _capitalised(token)
        and (not opens(tokens, i) or casing.is_name(token, i in owner))
        for i, token in enumerate(tokens)
    ]
    if not any(named):
        return []
    for i, token in enumerate(tokens):
        if token in NEVER_NAMES and not (i in owner and _has_other_name(tokens, owner[i], i)):
            named[i] = False
    if list(tokens[:2]) == ["NEW", ":"]:  # how CNN flags a highlight that was added later
        named[0] = False
    for i in _titles(tokens, owner):
        named[i] = False
    for span in spans:
        _fill(tokens, named, span)
    for i in reversed(range(len(tokens) - 1)):
        named[i] = named[i] or (named[i + 1] and _links(tokens, named, i))
    return [
        Mention(start, end, any(i in owner and owner[i].label in PEOPLE for i in range(start, end)))
        for start, end in _runs(tokens, named, owner)
    ]


def _capitalised(token: str) -> bool:
    """True of "Paris" and "iPhone", and not of "anti-Obama", "4x100M" or an address."""
    return token[0].isupper() or (
        token.isalnum() and token[0].isalpha() and not token.islower() and token.isascii()
    )


def _has_other_name(tokens: Sequence[str], span: Span, i: int) -> bool:
    """True of "May" in "Theresa May"."""
    return any(
        j != i and tokens[j][0].isupper() and tokens[j] not in NEVER_NAMES
        for j in range(span.start, span.end)
    )


def _titles(tokens: Sequence[str], owner: dict[int, Span]) -> Iterator[int]:
    """The positions of titles, which does not include "General" in "General Motors"."""
    words = [token.lower().rstrip(".") for token in tokens]
    for i, word in enumerate(words):
        if word not in TITLES or not tokens[i].istitle():
            continue
        span = owner.get(i)
        if span and span.label not in PEOPLE and not tokens[i].endswith("."):
            rest = [
                w
                for w in words[i + 1 : span.end]
                if w not in TITLES | OFFICES and w not in ("of", HYPHEN)
            ]
            if rest or (word == "justice" and i > span.start):
                continue
        start, end = i, i + 1
        while start and (words[start - 1] in OFFICES or words[start - 1] == HYPHEN):
            start -= 1
        if words[end : end + 1] == ["of"] and OFFICES.intersection(words[end + 1 : end + 2]):
            end += 2
        yield from range(start, end)


def _fill(tokens: Sequence[str], named: list[bool], span: Span) -> None:
    """Take in the small words of a tagged name: "Bank of America", "Ban Ki-moon", "Apollo 11"."""
    inside = [i for i in range(span.start, span.end) if named[i]]
    if not inside:
        return
    last = inside[-1]
    ending = tokens[last + 1 : span.end]
    if ending and ending[0].isdigit():
        last += 1
    elif (
        len(ending) > 1
        and ending[0] == HYPHEN
        and span.label in PEOPLE
        and not ending[1].endswith("ed")
    ):
        last += 2
    breaks = BREAKS if span.label in ("ORG", "WORK_OF_ART") else BREAKS | {","}
    for i in range(inside[0], last + 1):
        named[i] = named[i] or not (tokens[i].lower().rstrip(".") in TITLES or tokens[i] in breaks)


def _links(tokens: Sequence[str], named: list[bool], i: int) -> bool:
    """Whether a small word belongs to the name after it: "al Qaeda", "Mary-Louise", but not "U.S.-China"."""
    if tokens[i] == HYPHEN and i:
        return tokens[i - 1] in PARTICLES or (
            named[i - 1] and "." not in tokens[i - 1] + tokens[i + 1]
        )
    return tokens[i] in PARTICLES or (tokens[i] == "&" and i > 0 and named[i - 1])


def _runs(
    tokens: Sequence[str], named: list[bool], owner: dict[int, Span]
) -> Iterator[tuple[int, int]]:
    """Each stretch of named tokens, cut where one tagged name ends and another begins."""
    for is_name, group in groupby(range(len(tokens)), named.__getitem__):
        if not is_name:
            continue
        run = list(group)
        cuts = [i for i in run[1:] if i in owner and i - 1 in owner and owner[i] != owner[i - 1]]
        for start, end in zip([run[0], *cuts], [*cuts, run[-1] + 1], strict=True):
            while start < end and not (_capitalised(tokens[start]) or tokens[start] in PARTICLES):
                start += 1
            while start < end and (
                not tokens[end - 1][0].isalnum() or tokens[end - 1] in FUNCTION_WORDS
            ):
                end -= 1
            if sum(map(len, tokens[start:end])) > 1:
                yield start, end
