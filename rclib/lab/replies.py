"""Reading a reply in free text: which part is the answer, and which candidate that names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from rclib.data.words import is_content
from rclib.util.errors import RclibError

# How each family of reasoning models starts and ends a thought
_TAG = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|scratchpad)"
THOUGHT_MARKS = (
    (rf"<{_TAG}>", rf"</{_TAG}>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"◁think▷", r"◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (r"<\|channel\|>analysis", r"<\|channel\|>final(?:<\|message\|>)?"),
    (r"\A(?-i:analysis(?=[A-Z@]))", r"assistantfinal"),  # the same, without its special tokens
)
THOUGHT_START = re.compile("|".join(start for start, _ in THOUGHT_MARKS), re.IGNORECASE)
THOUGHT_END = re.compile("|".join(end for _, end in THOUGHT_MARKS), re.IGNORECASE)


class CutOff(RclibError):
    """The reply ended before the model had finished. It is counted, and it is wrong."""


class Refused(RclibError):
    """The question cannot be put to the model. It is counted, and left out of the score."""


class Shortened(dict[str, float]):
    """Scores by marker, from a prompt that was cut to fit the model. They are counted."""


def without_thoughts(reply: str) -> str:
    """What a reply says outside its thoughts. Raises `CutOff` if it ends inside one."""
    *ended, last = THOUGHT_END.split(reply)
    if THOUGHT_START.search(last):
        raise CutOff("The reply ends inside a thought.")
    said = []
    for part in ended:
        start = THOUGHT_START.search(part)
        if start:  # where there is none, the chat template began the thought
            said.append(part[: start.start()])
    said.append(last)
    return " ".join(said).strip()


def candidate_named(
    reply: str,
    candidates: Sequence[str],
    names: Mapping[str, str] = {},
    answers: Container[str] = (),
) -> str | None:
    """The one candidate that a reply names, by its marker or its whole name, outside any thought.

    None if it names none, or several. Case and punctuation do not matter. A name that two
    candidates share stands for the one that is in `answers`.
    """
    try:
        reply = without_thoughts(reply)
    except CutOff:
        return None

    spellings = [(marker, marker) for marker in candidates]
    spellings += [(marker, names[marker]) for marker in candidates if names.get(marker)]
    named = {marker for marker, text in spellings if text == reply}
    if not named:
        named = _mentioned(_words(reply), spellings)

    in_order = [marker for marker in candidates if marker in named]
    for marker in in_order:
        if marker in answers:
            return marker
    return in_order[0] if in_order else None


def _mentioned(words: list[str], spellings: list[tuple[str, str]]) -> set[str]:
    """The candidates that fit every mention among the words.

    The longest name wins: "New York Times" is not "New York".
    """
    markers_of: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for marker, text in spellings:
        markers_of[tuple(_words(text.casefold()))].add(marker)
    longest = max(map(len, markers_of), default=0)
    exact_spellings = [_words(text) for _, text in spellings]
    folded = tuple(word.casefold() for word in words)

    mentions = []
    start = 0
    while start < len(words):
        name = folded[start : start + longest]
        while name and name not in markers_of:
            name = name[:-1]
        # In a sentence, "us" and "may" are plain words unless spelt as the name is: "US", "May".
        could_be_plain = len(name) == 1 and len(words) > 1 and not is_content(name[0])
        is_plain = could_be_plain and [words[start]] not in exact_spellings
        if name and not is_plain:
            mentions.append(markers_of[name])
        start += max(len(name), 1)
    return set.intersection(*mentions) if mentions else set()


def _words(text: str) -> list[str]:
    """Runs of letters, accents and digits. In Chinese and Japanese, each character is a word."""
    pieces = []
    for character in unicodedata.normalize("NFKC", text):
        if unicodedata.category(character)[0] not in "LMN":
            pieces.append(" ")
        elif unicodedata.east_asian_width(character) == "W":
            pieces.append(f" {character} ")
        else:
            pieces.append(character)
    return "".join(pieces).split()
