"""Tokenising as the official questions do. Raw and Penn Treebank text give the same tokens."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise

from rclib.data.questions import sentence_starts

HYPHEN = "\N{HYPHEN}"  # one that was inside a word, told apart from a dash until it is written out

_ABBREVIATIONS = (
    "Mr|Mrs|Ms|Messrs|Dr|Drs|Prof|Sen|Sens|Rep|Reps|Gov|Gen|Lt|Col|Maj|Capt|Sgt|Cpl|Pvt|Pfc|Spc|"
    "Adm|Cmdr|Brig|Det|Supt|Rev|Hon|St|Mt|Ft|Ave|Blvd|Jr|Sr|Inc|Corp|Co|Ltd|Bros|Dept|Jan|Feb|Aug|"
    "Sept|Oct|Nov|Dec|Calif|Fla|Ph\\.D|vs|v|etc"
)
_PREFIXES = (  # these keep their hyphen: "co-founder", but "old - school"
    "a|e|u|x|agro|ante|anti|arch|be|bi|bio|co|counter|cross|cyber|de|eco|ex|extra|inter|intra|"
    "macro|mega|micro|mid|mini|multi|neo|non|over|pan|para|peri|post|pre|pro|pseudo|quasi|re|semi|"
    "sub|super|tri|ultra|un|uni|vice"
)
_SUFFIXES = "esque|ette|fest|fold|gate|itis|less|most|rama|wise"
_CLITIC = r"(?i:n't|'(?:s|re|ve|ll|d|m))(?!\w)"
_TOKEN = re.compile(
    rf"""
      https?://[^\s"()]*[\w/]
    | {_CLITIC}
    | (?:(?:{_PREFIXES})-)?(?:[^\W\d_]\.){{2,}} | [A-Z]\.[A-Z](?!\w)
    | (?:{_ABBREVIATIONS})\. | [A-HJ-Z]\.(?!\w) | No\.(?=\ ?\d)
    | (?i:can(?=not\b)|gon(?=na\b)|wan(?=na\b)|got(?=ta\b))
    | (?i:(?:{_PREFIXES})-(?=[^\W\d_]))?
      \w (?: (?!{_CLITIC})(?:\w|'(?=[^\W\d_]))            # O'Brien
           | (?<=\d)[,.:/](?=\d)                          # 1,500.50  7:30  9/11
           | \.(?=(?:com|org|net|gov|edu|co|uk)\b)        # CNN.com
           | &(?=\w)                                      # AT&T
         )*
      (?:-(?:{_SUFFIXES})\b)?
    | (?P<hyphen>(?<=[\w.])-(?=\w))
    | \.\.\. | -{{2,}} | \S
    """,
    re.VERBOSE,
)
_SPELLINGS = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-LCB-": "{",
    "-RCB-": "}",
    "\\/": "/",
    "\\*": "*",
    "``": '"',
    "''": '"',
    "“": '"',
    "”": '"',
    "`": "'",
    "‘": "'",
    "’": "'",
    "&amp;": "&",
    "—": "--",
    "–": "--",
    "…": "...",
    HYPHEN: "-",
    "\N{NON-BREAKING HYPHEN}": "-",
    "\N{SOFT HYPHEN}": "",
    "\N{ZERO WIDTH SPACE}": "",
    "\N{ZERO WIDTH NO-BREAK SPACE}": "",
}
_SPELLING = re.compile("|".join(map(re.escape, _SPELLINGS)))
_STOPS = frozenset(".!?")


def plain(text: str) -> str:
    """The text with one spelling of each quote, bracket, dash and accent."""
    return _SPELLING.sub(lambda match: _SPELLINGS[match[0]], unicodedata.normalize("NFC", text))


def tokenise(text: str) -> list[str]:
    """The tokens of a text, in their own case."""
    text = plain(text)
    if "No." in text:  # the one rule that looks across a space
        return list(_tokens(text))
    return list(chain.from_iterable(map(_word_tokens, text.split())))


def _tokens(text: str) -> tuple[str, ...]:
    return tuple([HYPHEN if match["hyphen"] else match[0] for match in _TOKEN.finditer(text)])


_word_tokens = lru_cache(maxsize=400_000)(_tokens)


def sentences(text: str) -> list[list[str]]:
    """The tokens of each sentence. A line break ends one too, as headings have no full stop."""
    found = []
    for line in text.splitlines():
        tokens = tokenise(line)
        if not tokens:
            continue
        if _STOPS.isdisjoint(tokens[:-1]):  # most paragraphs are one sentence
            found.append(tokens)
        else:
            edges = [*sentence_starts(tokens), len(tokens)]
            found += [tokens[start:end] for start, end in pairwise(edges)]
    return found


def sentence_texts(text: str) -> list[str]:
    """The same sentences as they were written, but for the spelling of quotes and dashes."""
    texts = []
    for line in map(plain, text.splitlines()):
        matches = list(_TOKEN.finditer(line))
        if not matches:
            continue
        first_tokens = sentence_starts([match[0] for match in matches])
        offsets = [matches[i].start() for i in first_tokens]
        for start, end in pairwise([*offsets, len(line)]):
            texts.append(" ".join(line[start:end].split()))
    return texts


def written(token: str) -> str:
    return "-" if token == HYPHEN else token


def lower_cased(tokens: Sequence[str]) -> list[str]:
    """The tokens as a passage has them."""
    return " ".join(tokens).replace(HYPHEN, "-").lower().split()


def spelling(tokens: Sequence[str]) -> str:
    """A name as the official name maps spell it: "Mary-Louise Parker", "Harper 's Bazaar"."""
    return " ".join(tokens).replace(f" {HYPHEN} ", "-").replace(HYPHEN, "-")
