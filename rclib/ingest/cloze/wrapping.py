"""Joining the lines of hard-wrapped text, as it comes from a PDF, an e-mail or an editor."""

import re
from itertools import pairwise

WIDEST = 132  # characters: no text is wrapped at a greater width
FULL = 2 / 3  # a line is full if it and the next word would take this share of the width
WRAPPED = 0.2  # a text is hard-wrapped if more than this share of its lines are full and stop in mid-sentence

_SENTENCE_END = re.compile(r"[.!?…][\s\"'”’)]*$")


def unwrap(text: str) -> str:
    """The text with a space for each line break inside a paragraph.

    The break stays after a short line, which is a heading, an item of a list or the end of a paragraph.
    """
    lines, width = _lines(text)
    joined = lines[0]
    for line, following in pairwise(lines):
        if not (line and following[:1].islower()) and not _is_full(
            line, following, min(width, WIDEST)
        ):
            joined += "\n"
        elif not re.search(r"\w-$", line):  # "Mary-" and "Louise" are one word
            joined += " "
        joined += following
    return joined


def is_wrapped(text: str) -> bool:
    """Whether a text is hard-wrapped throughout. None of the official CNN stories is, though many hold lists."""
    lines, width = _lines(text)
    if width > WIDEST or not any(map(_SENTENCE_END.search, lines)):
        return False
    cuts = sum(
        _is_full(line, following, width) and not _SENTENCE_END.search(line)
        for line, following in pairwise(lines)
    )
    return cuts > WRAPPED * sum(map(bool, lines))


def _lines(text: str) -> tuple[list[str], int]:
    """The lines, and the length of the longest that could have been wrapped, which a URL cannot."""
    lines = [line.strip() for line in text.splitlines()] or [""]
    return lines, max((len(line) for line in lines if " " in line), default=WIDEST)


def _is_full(line: str, following: str, width: int) -> bool:
    return bool(line and following) and len(line) + len(following.split()[0]) >= FULL * width
