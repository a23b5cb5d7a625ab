"""Joining the lines of hard-wrapped text, as it comes from a PDF, an e-mail or an editor."""

import re
from itertools import pairwise

WIDEST = 132  # characters: no text is wrapped at a greater width
FULL = 2 / 3  # a line is full if it and the next word would take this share of the width
WRAPPED = 0.2  # in hard-wrapped text, more than this share of lines are full and stop mid-sentence

_SENTENCE_END = re.compile(r"[.!?…][\s\"'”’)]*$")


def unwrap(text: str) -> str:
    """The text with a space for each line break inside a paragraph.

    The break stays after a short line: a heading, an item of a list or the end of a paragraph.
    """
    lines = _lines(text)
    width = min(_width(lines), WIDEST)
    joined = lines[0]
    for line, following in pairwise(lines):
        sentence_goes_on = bool(line) and following[:1].islower()
        if not sentence_goes_on and not _is_full(line, following, width):
            joined += "\n"
        elif not re.search(r"\w-$", line):  # "Mary-" and "Louise" are one word
            joined += " "
        joined += following
    return joined


def is_wrapped(text: str) -> bool:
    """Whether a text is hard-wrapped throughout. No CNN story is, though many hold lists."""
    lines = _lines(text)
    width = _width(lines)
    if width > WIDEST or not any(map(_SENTENCE_END.search, lines)):
        return False
    cut_sentences = sum(
        _is_full(line, following, width) and not _SENTENCE_END.search(line)
        for line, following in pairwise(lines)
    )
    return cut_sentences > WRAPPED * sum(map(bool, lines))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines()] or [""]


def _width(lines: list[str]) -> int:
    """The length of the longest line that could have been wrapped, which a URL cannot."""
    return max([len(line) for line in lines if " " in line], default=WIDEST)


def _is_full(line: str, following: str, width: int) -> bool:
    if not line or not following:
        return False
    next_word = following.split()[0]
    return len(line) + len(next_word) >= FULL * width
