"""Replacing the names in an article, and in sentences about it, with `@entityN`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rclib.data.questions import PLACEHOLDER
from rclib.ingest.cloze.entities import Entities, Name, name_of
from rclib.ingest.cloze.mentions import TITLES, Casing, Mention, find_mentions
from rclib.ingest.cloze.tokens import HYPHEN, lower_cased, sentences, spelling, tokenise
from rclib.ingest.parsers import Parser
from rclib.util.errors import RclibError

GAP = re.compile(rf"_{{3,}}|{PLACEHOLDER}")
BEFORE_NAMES = TITLES | {"the", "a", "an"}
# Official numbers rise with the position of the first mention, at about this rate.
TOKENS_PER_NUMBER = 5
FOR_THE_TAGGER = {PLACEHOLDER: "Smith", HYPHEN: "-"}


class Anonymised(NamedTuple):
    passage: str
    questions: list[str]
    names: dict[str, str]  # marker -> the name it hides
    answers: list[str | None]  # markers; None if not given, or if the article does not name it
    starts: list[int]  # where each of the article's sentences begins among the passage's tokens


class Article:
    """An article with its names replaced.

    What is said about it afterwards changes neither its tokens nor its markers' numbers.
    """

    def __init__(self, body: list[list[str]], parser: Parser) -> None:
        self.names: dict[str, str] = {}
        self.tokens: list[str] = []
        self.starts: list[int] = []
        self._parser = parser
        self._casing = Casing(body)
        self._markers: dict[Name, str] = {}  # by entity
        self._markers_by_words: dict[tuple[str, ...], str] = {}  # by a mention's own tokens
        self._last_number = -1

        mentions = self._mentions(body)
        named = []
        for tokens, in_sentence in zip(body, mentions, strict=True):
            for start, end, is_person in in_sentence:
                named.append((name_of(tuple(tokens[start:end])), is_person))
        self._entities = Entities(named)
        for tokens, in_sentence in zip(body, mentions, strict=True):
            self.starts.append(len(self.tokens))
            self.tokens += self._replace(tokens, in_sentence)

    def rewrite(self, lines: list[list[str]]) -> list[list[str]]:
        """Sentences about the article, with its markers. A name that it lacks gets a new one."""
        return list(map(self._replace, lines, self._mentions(lines)))

    def marker(self, words: list[str]) -> str | None:
        """The marker of the article's entity of that name, or of the only one that contains it."""
        name = name_of(tuple(words))
        markers = {
            entity: marker for entity, marker in self._markers.items() if marker in self.tokens
        }
        entity = self._entities.find(name)
        if entity in markers:
            return markers[entity]
        phrase = f" {' '.join(name)} "
        longer = [entity for entity in markers if phrase in f" {' '.join(entity)} "]
        return markers[longer[0]] if len(longer) == 1 else None

    def _mentions(self, lines: list[list[str]]) -> list[list[Mention]]:
        tagged = self._parser.entities([_for_the_tagger(tokens) for tokens in lines])
        mentions = []
        for tokens, spans in zip(lines, tagged, strict=True):
            found = find_mentions(tokens, spans, self._casing)
            if found and PLACEHOLDER in tokens:
                found = _cut_at_gap(tokens, found)
            mentions.append(found)
        return mentions

    def _replace(self, tokens: list[str], mentions: list[Mention]) -> list[str]:
        words = lower_cased(tokens)
        replaced: list[str] = []
        done = 0
        for start, end, _ in mentions:
            replaced += words[done:start]
            replaced.append(self._marker_for(tuple(tokens[start:end]), len(self.tokens) + start))
            done = end
        return replaced + words[done:]

    def _marker_for(self, words: tuple[str, ...], position: int) -> str:
        """The marker of a mention. An entity's first mention gives it its number and its name."""
        if words in self._markers_by_words:
            return self._markers_by_words[words]
        entity = self._entities.find(name_of(words))
        name = spelling(words)
        if entity not in self._markers:
            self._last_number = max(self._last_number + 1, position // TOKENS_PER_NUMBER)
            self._markers[entity] = f"@entity{self._last_number}"
        marker = self._markers[entity]
        # "Paris" reads better than a dateline's "PARIS".
        if marker not in self.names or self.names[marker] == name.upper():
            self.names[marker] = name
        self._markers_by_words[words] = marker
        return marker


def anonymise(
    article: str,
    questions: Sequence[str],
    parser: Parser,
    answers: Sequence[str | None] | None = None,
) -> Anonymised:
    """Plain text in the form of the official data.

    Each question has one gap, written `___` or `@placeholder`. `answers`, one for each question,
    are names in plain text. They have no effect on which entities are found.
    """
    body = sentences(article)
    if not body:
        raise RclibError("The article is empty.")
    lines = [_question_tokens(question) for question in questions]
    marked = Article(body, parser)
    asked = [" ".join(tokens) for tokens in marked.rewrite(lines)]
    markers = []
    for answer in answers or [None] * len(questions):
        name = _bare(tokenise(answer or ""))
        markers.append(marked.marker(name) if name else None)
    return Anonymised(" ".join(marked.tokens), asked, marked.names, markers, marked.starts)


def without_full_stop(tokens: list[str]) -> list[str]:
    """Official questions have none; the Hub's copy of the stories adds one to each highlight."""
    return tokens[:-1] if tokens[-1:] == ["."] else tokens


def _question_tokens(question: str) -> list[str]:
    sides = GAP.split(question)
    if len(sides) != 2:
        raise RclibError(
            f"'{question}' has {len(sides) - 1} gaps. Mark exactly one, with ___ or {PLACEHOLDER}."
        )
    before, after = sides
    return without_full_stop([*tokenise(before), PLACEHOLDER, *tokenise(after)])


def _for_the_tagger(tokens: list[str]) -> list[str]:
    if FOR_THE_TAGGER.keys().isdisjoint(tokens):
        return tokens
    return [FOR_THE_TAGGER.get(token, token) for token in tokens]


def _cut_at_gap(tokens: list[str], mentions: list[Mention]) -> list[Mention]:
    """The mentions, with any that the tagger stretched across a question's gap cut in two."""
    gap = tokens.index(PLACEHOLDER)
    kept = []
    for mention in mentions:
        if not mention.start <= gap < mention.end:
            kept.append(mention)
            continue
        for side in (range(mention.start, gap), range(gap + 1, mention.end)):
            capitals = [i for i in side if tokens[i][0].isupper()]
            if capitals:
                kept.append(Mention(capitals[0], capitals[-1] + 1, mention.is_person))
    return kept


def _bare(name: list[str]) -> list[str]:
    """An answer cut as a mention is: "the White House." to "White House", "Dr. Roe" to "Roe"."""
    name = without_full_stop(name)
    while len(name) > 1 and name[0].lower().rstrip(".") in BEFORE_NAMES:
        name = name[1:]
    return name
