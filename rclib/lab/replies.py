"""Which candidate a reply in free text names."""

import unicodedata
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from rclib.data.words import is_content


def candidate_named(
    reply: str,
    candidates: Sequence[str],
    names: Mapping[str, str] = {},
    answers: Container[str] = (),
) -> str | None:
    """The one candidate that a reply names, by its marker or its whole name. None if it names none, or several.

    Case and punctuation do not matter. A name that two candidates share stands for the one that is in `answers`.
    """
    spellings = [
        (marker, text) for marker in candidates for text in (marker, names.get(marker)) if text
    ]
    named = {marker for marker, text in spellings if text == reply.strip()} or _named(
        _words(reply), spellings
    )
    return min(
        named, key=lambda marker: (marker not in answers, candidates.index(marker)), default=None
    )


def _named(reply: list[str], spellings: list[tuple[str, str]]) -> set[str]:
    """The candidates that fit every mention in the reply. The longest name wins: "New York Times" is not "New York"."""
    markers: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for marker, text in spellings:
        markers[tuple(_words(text.casefold()))].add(marker)
    folded, longest = tuple(word.casefold() for word in reply), max(map(len, markers), default=0)
    mentions, start = [], 0
    while start < len(reply):
        length = next((n for n in range(longest, 0, -1) if folded[start : start + n] in markers), 0)
        # Within a sentence, "us" and "may" are plain words unless they are spelt as the name is: "US", "May".
        is_plain = length == 1 and len(reply) > 1 and not is_content(folded[start])
        if length and (
            not is_plain or any(_words(text) == [reply[start]] for _, text in spellings)
        ):
            mentions.append(markers[folded[start : start + length]])
        start += length or 1
    return set.intersection(*mentions) if mentions else set()


def _words(text: str) -> list[str]:
    """Runs of letters, accents and digits. Chinese and Japanese have no spaces, so each character counts as a word."""
    pieces = []
    for character in unicodedata.normalize("NFKC", text):
        if unicodedata.category(character)[0] not in "LMN":
            pieces.append(" ")
        else:
            pieces.append(
                f" {character} " if unicodedata.east_asian_width(character) == "W" else character
            )
    return "".join(pieces).split()
