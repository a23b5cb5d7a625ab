"""Counts the word lists of the `rules` tagger from stories, with spaCy as the teacher.

For maintainers: `python scripts/count_rules_words.py STORIES` rewrites
rclib/ingest/parsers/rules_words.json.
"""

import json
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from rclib.ingest.cloze.stories import Story, read_stories
from rclib.ingest.cloze.tokens import sentences, written
from rclib.ingest.parsers.interface import Span
from rclib.ingest.parsers.rules import LONGEST_LINK, WORDS, Lists, opens, parts
from rclib.ingest.parsers.with_spacy import SpacyParser

TAGGED, COUNTED = 2_600, 20_000  # stories that spaCy reads, and stories whose capitals are counted
NOT_NAMES = ("DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL")


class Votes:
    """How often something was said to be so, and how often not."""

    def __init__(self) -> None:
        self.yes, self.all = Counter[str](), Counter[str]()

    def add(self, key: str, vote: bool) -> None:
        self.yes[key] += vote
        self.all[key] += 1

    def won(self, fewest: int, share: float = 0.5) -> frozenset[str]:
        return frozenset(
            key for key, n in self.all.items() if n >= fewest and self.yes[key] > share * n
        )

    def lost(self, fewest: int, share: float = 0.5) -> frozenset[str]:
        return frozenset(
            key for key, n in self.all.items() if n >= fewest and self.yes[key] < share * n
        )


def count(
    tagged: Iterable[tuple[Sequence[str], Sequence[Span]]], untagged: Iterable[Sequence[str]]
) -> Lists:
    named, person, ends, starts, pairs, links = (Votes() for _ in range(6))
    for tokens, spans in tagged:
        owner = {
            i: span
            for span in spans
            if span.label not in NOT_NAMES
            for i in range(span.start, span.end)
        }
        for i, word in enumerate(tokens):
            if not word[0].isupper():
                continue
            if not opens(tokens, i):
                named.add(word, i in owner)
            if i in owner:
                person.add(word, owner[i].label == "PERSON")
            following = tokens[i + 1 : i + 2 + LONGEST_LINK]
            gap = next(
                (n for n, token in enumerate(following) if token[0].isupper() or token.isdigit()),
                None,
            )
            together = gap is not None and i in owner and owner.get(i + 1 + gap) == owner[i]
            if gap == 0:
                pairs.add(f"{word}_{following[0]}", together)
                if i in owner and i + 1 in owner:
                    ends.add(word, not together)
                if i + 1 in owner:
                    starts.add(following[0], not together and owner[i + 1].label == "PERSON")
            elif gap and i in owner:
                links.add("_".join([word, *following[:gap]]), together)
            if i in owner and owner[i].label == "PERSON" and owner[i].end - owner[i].start > 1:
                starts.add(word, i == owner[i].start)

    nothing = frozenset[str]()
    lists = Lists(
        *(
            _common(untagged),
            named.lost(3),
            person.won(1),
            person.lost(1),
            ends.won(3),
            starts.won(2),
        ),
        *(nothing, nothing, links.won(3)),
    )

    def by_rule(pair: str) -> bool:
        left, _, right = pair.partition("_")
        unnamed = left in lists.outside or left.lower() in lists.common or right.isdigit()
        return not (unnamed or parts(left, right, lists))

    joined = frozenset(pair for pair in pairs.won(2) if not by_rule(pair))
    return lists._replace(joined=joined, parted=frozenset(filter(by_rule, pairs.lost(3))))


def _common(sentences: Iterable[Sequence[str]]) -> frozenset[str]:
    """The frequent words that, within a sentence, are more often in lower case than not."""
    lower, opening = Votes(), Counter[str]()
    for tokens in sentences:
        for i, token in enumerate(tokens):
            if token.isalpha() and token.isascii():
                if opens(tokens, i):
                    opening[token.lower()] += token.istitle()
                else:
                    lower.add(token.lower(), token.islower())
    return frozenset(word for word in lower.won(3) if opening[word] > 1 or lower.yes[word] >= 25)


def write(lists: Lists) -> None:
    rows = {
        name: textwrap.wrap(" ".join(sorted(words)), 116, break_on_hyphens=False)
        for name, words in lists._asdict().items()
    }
    WORDS.write_text(json.dumps(rows, indent=0, ensure_ascii=False) + "\n", encoding="utf-8")


def main(path: Path) -> None:
    def lines(stories: int) -> list[list[str]]:
        read = (story for story in islice(read_stories(path), stories) if isinstance(story, Story))
        texts = ("\n".join([*story.paragraphs, *story.highlights]) for story in read)
        return [list(map(written, tokens)) for text in texts for tokens in sentences(text)]

    taught = lines(TAGGED)
    write(count(zip(taught, SpacyParser().entities(taught), strict=True), lines(COUNTED)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
