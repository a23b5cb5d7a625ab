"""Replacing the names in an article, and in sentences about it, with `@entityN`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rclib.data.questions import PLACEHOLDER
from rclib.ingest.cloze.entities import Entities, Name, name_of
from rclib.ingest.cloze.mentions import TITLES, Casing, Mention, find_mentions
from rclib.ingest.cloze.tokens import HYPHEN, sentences, spelling, tokenise, written
from rclib.ingest.parsers import Parser
from rclib.util.errors import RclibError

GAP = re.compile(rf"_{{3,}}|{PLACEHOLDER}")
BEFORE_NAMES = TITLES | {"the", "a", "an"}
TOKENS_PER_NUMBER = (
    5  # official numbers rise with the position of the first mention, at about this rate
)


class Anonymised(NamedTuple):
    passage: str
    questions: list[str]
    names: dict[str, str]  # marker -> the name it hides
    answers: list[
        str | None
    ]  # the marker of each answer; None where none was given or the article does not name it
    starts: list[int]  # where each of the article's sentences begins among the passage's tokens


class Article:
    """An article with its names replaced. What is said about it afterwards changes neither its tokens nor numbers."""

    def __init__(self, body: list[list[str]], parser: Parser) -> None:
        self._parser, self._casing = parser, Casing(body)
        mentions = self._mentions(body)
        self._entities = Entities(
            (name_of(tokens[start:end]), person)
            for tokens, found in zip(body, mentions, strict=True)
            for start, end, person in found
        )
        self._markers: dict[Name, str] = {}
        self._number = -1
        self.names: dict[str, str] = {}
        self.tokens: list[str] = []
        self.starts: list[int] = []
        for tokens, found in zip(body, mentions, strict=True):
            self.starts.append(len(self.tokens))
            self.tokens += self._replace(tokens, found)

    def rewrite(self, lines: list[list[str]]) -> list[list[str]]:
        """Sentences about the article, with its markers. A name that it lacks gets a new one."""
        return [
            self._replace(tokens, found)
            for tokens, found in zip(lines, self._mentions(lines), strict=True)
        ]

    def marker(self, name: list[str]) -> str | None:
        """The marker of the article's entity of that name or, failing that, of the only one whose name contains it."""
        present = {
            entity: marker for entity, marker in self._markers.items() if marker in self.tokens
        }
        words = name_of(name)
        wider = [
            marker
            for entity, marker in present.items()
            if f" {' '.join(words)} " in f" {' '.join(entity)} "
        ]
        return present.get(self._entities.find(words), wider[0] if len(wider) == 1 else None)

    def _mentions(self, lines: list[list[str]]) -> list[list[Mention]]:
        tagged = self._parser.entities(
            [["Smith" if t == PLACEHOLDER else written(t) for t in line] for line in lines]
        )
        return [
            _around_gap(tokens, find_mentions(tokens, spans, self._casing))
            for tokens, spans in zip(lines, tagged, strict=True)
        ]

    def _replace(self, tokens: list[str], mentions: list[Mention]) -> list[str]:
        words = ["-" if token == HYPHEN else token.lower() for token in tokens]
        markers = []
        for start, end, _ in mentions:
            entity = self._entities.find(name_of(tokens[start:end]))
            if entity not in self._markers:
                self._number = max(
                    self._number + 1, (len(self.tokens) + start) // TOKENS_PER_NUMBER
                )
                self._markers[entity] = f"@entity{self._number}"
            marker, name = self._markers[entity], spelling(tokens[start:end])
            if (
                self.names.setdefault(marker, name) == name.upper()
            ):  # "Paris" reads better than a dateline's "PARIS"
                self.names[marker] = name
            markers.append(marker)
        for (start, end, _), marker in reversed(list(zip(mentions, markers, strict=True))):
            words[start:end] = [marker]
        return words


def _around_gap(tokens: list[str], mentions: list[Mention]) -> list[Mention]:
    """The mentions, with any that the tagger stretched across a question's gap cut in two."""
    if PLACEHOLDER not in tokens:
        return mentions
    gap = tokens.index(PLACEHOLDER)
    kept = [mention for mention in mentions if not mention.start <= gap < mention.end]
    for start, end, person in set(mentions).difference(kept):
        for side in (range(start, gap), range(gap + 1, end)):
            if capitals := [i for i in side if tokens[i][0].isupper()]:
                kept.append(Mention(capitals[0], capitals[-1] + 1, person))
    return sorted(kept)


def anonymise(
    article: str,
    questions: Sequence[str],
    parser: Parser,
    answers: Sequence[str | None] | None = None,
) -> Anonymised:
    """Plain text in the form of the official data. Each question has one gap, written `___` or `@placeholder`.

    `answers`, one for each question, are names in plain text. They have no effect on which entities are found.
    """
    body = sentences(article)
    if not body:
        raise RclibError("The article is empty.")
    lines = []
    for question in questions:
        sides = GAP.split(question)
        if len(sides) != 2:
            raise RclibError(
                f"'{question}' has {len(sides) - 1} gaps. Mark exactly one, with ___ or {PLACEHOLDER}."
            )
        lines.append(without_full_stop([*tokenise(sides[0]), PLACEHOLDER, *tokenise(sides[1])]))
    names = [_bare(tokenise(answer or "")) for answer in answers or [None] * len(questions)]
    marked = Article(body, parser)
    asked = [" ".join(tokens) for tokens in marked.rewrite(lines)]
    answered = [marked.marker(name) if name else None for name in names]
    return Anonymised(" ".join(marked.tokens), asked, marked.names, answered, marked.starts)


def without_full_stop(tokens: list[str]) -> list[str]:
    """Official questions have none; the Hub's copy of the stories adds one to each highlight."""
    return tokens[:-1] if tokens[-1:] == ["."] else tokens


def _bare(name: list[str]) -> list[str]:
    """An answer as the article's mention would be cut: "the White House." is "White House", "Dr. Roe" is "Roe"."""
    name = without_full_stop(name)
    while len(name) > 1 and name[0].lower().rstrip(".") in BEFORE_NAMES:
        name = name[1:]
    return name
