"""Which tokens are names.

The official tagger marks nearly every capitalised phrase, and leaves titles, dates and amounts as
words. So the capitals decide what is marked, and the statistical tagger decides where a name ends
and whether a sentence opens with one.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rclib.ingest.cloze.tokens import HYPHEN
from rclib.ingest.parsers import Span
from rclib.ingest.parsers.rules import OPENERS, opens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


AMOUNTS = _words("DATE TIME PERCENT MONEY QUANTITY ORDINAL CARDINAL")
PEOPLE = _words("PERSON PER")
NEVER_NAMES = _words("""
    I OK TV TVs CEO CEOs CFO Internet DNA HIV AIDS No. A.M. P.M. AM PM GMT ET PT EST EDT BST UPDATED
    PUBLISHED Monday Tuesday Wednesday Thursday Friday Saturday Sunday Mondays Tuesdays Wednesdays
    Thursdays Fridays Saturdays Sundays January February March April May June July August September
    October November December Jan. Feb. Aug. Sept. Oct. Nov. Dec. E-mail X-ray X-rays
""")
TITLES = _words("""
    mr mrs ms miss dr drs prof sen sens rep reps gov gen lt col maj capt sgt cpl pvt pfc spc adm
    cmdr brig det supt rev president presidents senator congressman congresswoman representative
    governor mayor minister secretary chancellor premier ambassador attorney general judge justice
    sheriff chief commissioner chairman chairwoman director leader speaker officer detective
    inspector superintendent professor prosecutor coach captain sergeant colonel lieutenant
    spokesman spokeswoman administrator editor correspondent analyst manager agent sir
""")
# Words that belong to a title next to them: "Foreign Minister", "Secretary of State".
OFFICES = _words("""
    vice prime foreign deputy assistant acting former senior executive managing associate special
    staff rear first defense defence state interior finance treasury health home press
    transportation energy education labor commerce information majority minority district police
    fire political medical financial operating
""")
FUNCTION_WORDS = _words("""
    a an the this that these those he she it they we you his her its their our my your in on at by
    for from with of to as and but or if when while after before since although though because so
    yet now then there here what who why how where which some many most all both each no not one two
    three is are was were do does did watch read see
""")
PARTICLES = _words("al el bin ibn de del della di da du la le van von der den")
BREAKS = _words('" ( ) / -- : ;')
LINKS = PARTICLES | {HYPHEN, "&"}
TITLE_WORDS = TITLES | OFFICES | {"of", HYPHEN}


class Mention(NamedTuple):
    start: int
    end: int
    is_person: bool = False


class Casing:
    """How an article writes its words where the grammar does not force a capital."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.seen = {
            token
            for tokens in sentences
            for previous, token in pairwise(tokens)
            if previous not in OPENERS
        }

    def is_name(self, word: str, is_tagged: bool) -> bool:
        """Whether a word that opens a sentence owes its capital to more than that."""
        lower = word.lower()
        if lower in FUNCTION_WORDS:
            is_acronym = len(word) > 1 and word.isupper() and word in self.seen  # "WHO"
            if not is_acronym:
                return False
        is_common = lower in self.seen
        if word in self.seen or not word[1:].islower():
            return is_tagged or not is_common
        return is_tagged and not is_common


def find_mentions(tokens: Sequence[str], spans: Iterable[Span], casing: Casing) -> list[Mention]:
    """The names in a sentence, in order and not overlapping, given the tagger's spans."""
    spans = [span for span in spans if span.label not in AMOUNTS]
    span_at = {i: span for span in spans for i in range(span.start, span.end)}
    capitals = [i for i, token in enumerate(tokens) if not token.islower() and _capitalised(token)]

    named: set[int] = set()  # the positions that are part of a name
    for i in capitals:
        if opens(tokens, i) and not casing.is_name(tokens[i], i in span_at):
            continue
        if tokens[i] in NEVER_NAMES and not _has_other_name(tokens, span_at.get(i), i):
            continue
        named.add(i)
    if not named:
        return []
    if tokens[0] == "NEW" and list(tokens[1:2]) == [":"]:  # CNN's flag on a late highlight
        named.discard(0)
    for i in capitals:
        if _is_title(tokens[i]):
            named.difference_update(_whole_title(tokens, i, span_at.get(i)))
    for span in spans:
        if span.end - span.start > 1:
            _add_small_words(tokens, named, span)
    for start in sorted(named, reverse=True):
        i = start - 1
        while i >= 0 and tokens[i] in LINKS and i not in named and _links(tokens, named, i):
            named.add(i)
            i -= 1
    return _mentions(tokens, named, span_at)


@lru_cache(maxsize=100_000)
def _capitalised(token: str) -> bool:
    """True of "Paris" and "iPhone", and not of "anti-Obama", "4x100M" or an address."""
    if token[0].isupper():
        return True
    return token.isascii() and token.isalnum() and token[0].isalpha() and not token.islower()


@lru_cache(maxsize=100_000)
def _is_title(token: str) -> bool:
    return token.istitle() and _bare(token) in TITLES


def _bare(token: str) -> str:
    return token.lower().rstrip(".")


def _has_other_name(tokens: Sequence[str], span: Span | None, i: int) -> bool:
    """True of "May" in "Theresa May"."""
    if span is None:
        return False
    others = [*tokens[span.start : i], *tokens[i + 1 : span.end]]
    return any(token[0].isupper() and token not in NEVER_NAMES for token in others)


def _whole_title(tokens: Sequence[str], i: int, span: Span | None) -> range:
    """The positions of the title around `i`. There are none for "General" in "General Motors"."""
    if span and span.label not in PEOPLE and not tokens[i].endswith("."):
        name_goes_on = not TITLE_WORDS.issuperset(map(_bare, tokens[i + 1 : span.end]))
        if name_goes_on or (_bare(tokens[i]) == "justice" and i > span.start):
            return range(0)
    start = i
    while start > 0 and (_bare(tokens[start - 1]) in OFFICES or tokens[start - 1] == HYPHEN):
        start -= 1
    end = i + 1
    if end + 1 < len(tokens) and _bare(tokens[end]) == "of" and _bare(tokens[end + 1]) in OFFICES:
        end += 2
    return range(start, end)


def _add_small_words(tokens: Sequence[str], named: set[int], span: Span) -> None:
    """Take in the small words of a tagged name: "Bank of America", "Ban Ki-moon", "Apollo 11"."""
    inside = [i for i in range(span.start, span.end) if i in named]
    if len(inside) in (0, span.end - span.start):
        return
    last = inside[-1]
    ending = tokens[last + 1 : span.end]
    is_hyphenated = len(ending) > 1 and ending[0] == HYPHEN and not ending[1].endswith("ed")
    if ending and ending[0].isdigit():
        last += 1
    elif is_hyphenated and span.label in PEOPLE:
        last += 2
    breaks = BREAKS if span.label in ("ORG", "WORK_OF_ART") else BREAKS | {","}
    for i in range(inside[0], last + 1):
        if _bare(tokens[i]) not in TITLES and tokens[i] not in breaks:
            named.add(i)


def _links(tokens: Sequence[str], named: set[int], i: int) -> bool:
    """Whether one of `LINKS` joins the name after it: "al Qaeda", "Mary-Lou", not "U.S.-China"."""
    if tokens[i] in PARTICLES:
        return True
    if tokens[i] == "&":
        return i - 1 in named
    if i > 0 and tokens[i - 1] in PARTICLES:
        return True
    return i - 1 in named and "." not in tokens[i - 1] + tokens[i + 1]


def _mentions(tokens: Sequence[str], named: set[int], span_at: dict[int, Span]) -> list[Mention]:
    """Each run of named tokens, cut where one tagged name ends and another begins, and trimmed."""
    mentions = []
    end = 0
    for start in sorted(named):
        if start < end:
            continue
        end = start + 1
        while end in named and not _is_between_spans(span_at, end):
            end += 1
        mention = _trimmed(tokens, start, end, span_at)
        if mention:
            mentions.append(mention)
    return mentions


def _is_between_spans(span_at: dict[int, Span], i: int) -> bool:
    return i in span_at and i - 1 in span_at and span_at[i] != span_at[i - 1]


def _trimmed(
    tokens: Sequence[str], start: int, end: int, span_at: dict[int, Span]
) -> Mention | None:
    """A run without the small words and punctuation at its ends, if two characters are left."""
    while start < end and not (_capitalised(tokens[start]) or tokens[start] in PARTICLES):
        start += 1
    while start < end and (not tokens[end - 1][0].isalnum() or tokens[end - 1] in FUNCTION_WORDS):
        end -= 1
    if start == end or (end - start == 1 and len(tokens[start]) == 1):
        return None
    for i in range(start, end):
        if i in span_at and span_at[i].label in PEOPLE:
            return Mention(start, end, True)
    return Mention(start, end, False)
