"""Hermann et al.'s six rules over (subject, predicate, object) triples.

Their frame-semantic parser was never released. Triples read off a dependency parse stand in for its output, so this
is their rules on different evidence, not their system. Both Stanza's labels and spaCy's are understood.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, is_marker
from rclib.ingest.parsers import Word, choose_parser
from rclib.ingest.trees import all_sentences, parse_questions, parse_sentences
from rclib.lab.systems.baselines import ExclusiveFrequency
from rclib.util.errors import RclibError

SUBJECTS = {"nsubj", "obl:agent"}
OBLIQUES = {"obl", "obl:unmarked", "obl:npmod", "obl:tmod"}  # `unmarked` has replaced the last two
OBJECTS = {"obj", "dobj", "iobj", "dative", "attr", "nsubjpass", "nsubj:pass", *OBLIQUES}
PARTS_OF_A_NAME = {"compound", "flat", "appos", "poss", "nmod:poss", "amod", "conj"}


class Triple(NamedTuple):
    """`x` and `y` are words, or empty where the sentence has no such argument. `V` is a lemma."""

    x: str
    V: str
    y: str

    def reversed(self) -> "Triple":
        return Triple(self.y, self.V, self.x)


# Each rule sees the question's (placeholder, V, y) and a triple of the passage, and proposes an answer or nothing.
RULES: dict[str, Callable[[Triple, Triple], str | None]] = {
    "exact match": lambda q, p: p.x if q.y and q.V != "be" and (p.V, p.y) == (q.V, q.y) else None,
    "be match": lambda q, p: p.x if q.y and q.V == "be" and (p.V, p.y) == (q.V, q.y) else None,
    "correct frame": lambda q, p: p.x if p.V == q.V else None,
    "permuted frame": lambda q, p: p.y if q.y and (p.x, p.V) == (q.y, q.V) else None,
    "matching entity": lambda q, p: p.x if is_marker(q.y) and p.y == q.y else None,
}


def triples(tokens: list[str], tree: list[Word]) -> Iterator[Triple]:
    """A sentence's triples, with passives turned active."""

    def below(i: int, relations: set[str]) -> list[int]:
        return [j for j, word in enumerate(tree) if word.head == i and word.relation in relations]

    def through(i: int, link: str) -> list[int]:
        return [k for j in below(i, {link}) for k in below(j, {"pobj"})]

    def words(heads: list[int]) -> list[str]:
        """An argument stands for its head word and for any entity in its name, as in "president @entity3"."""
        parts = [tokens[j] for i in heads for j in below(i, PARTS_OF_A_NAME)]
        return [tokens[i] for i in heads] + [
            part for part in parts if is_marker(part) or part == PLACEHOLDER
        ] or [""]

    for i, word in enumerate(tree):
        subjects = below(i, SUBJECTS) + through(i, "agent")
        objects, predicate = below(i, OBJECTS) + through(i, "prep"), word.lemma
        outer, copulas = below(i, {"nsubj:outer"}), len(below(i, {"cop"}))
        if (
            outer and copulas
        ):  # "the winner is whoever scores": a copula of its own joins it to the whole clause
            yield from (Triple(x, "be", y) for x in words(outer) for y in words([i]))
            copulas -= 1
        else:
            subjects += outer
        if copulas:
            objects, predicate = [i], "be"
        if subjects or (objects and word.tag == "VERB"):
            yield from (Triple(x, predicate, y) for x in words(subjects) for y in words(objects))


def proposals(asked: list[Triple], told: list[Triple], candidates: set[str]) -> set[str]:
    """What the first rule that fires proposes. A placeholder in the object's place is matched in mirror image."""
    pairs = [(q, p) for q in asked if q.x == PLACEHOLDER for p in told]
    pairs += [(q.reversed(), p.reversed()) for q in asked if q.y == PLACEHOLDER for p in told]
    for rule in RULES.values():
        if found := {x for q, p in pairs if (x := rule(q, p)) in candidates and x and x != q.y}:
            return found
    return set()


class FrameRules(ExclusiveFrequency):
    """The rules in order; the sixth backs off to exclusive frequency."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        parser = choose_parser(settings.parser, settings.parser_model, settings.device)
        if parser is None:
            raise RclibError(
                "frame_rules needs a parser. Install spaCy or Stanza with its English model."
            )
        self.parser = parser

    def scores(self, corpus: Corpus) -> np.ndarray:
        store, scores = corpus.store, super().scores(corpus)
        parse_questions(corpus, self.parser)
        parses = parse_sentences(corpus, self.parser, all_sentences(corpus))
        read = parses.reader()

        def triples_in(start: int, end: int) -> list[Triple]:
            return list(triples(store.tokens(start, end), read(start, end)))

        @lru_cache(maxsize=1)
        def told(passage: int) -> list[Triple]:
            sentences = range(*store.first_sentences[passage : passage + 2])
            return [
                triple
                for s in sentences
                for triple in triples_in(*store.sentence_starts[s : s + 2])
            ]

        for i in np.argsort(corpus.passages):
            row, candidates = corpus.rows[i], corpus.candidates(i)
            asked = triples_in(*store.question_starts[row : row + 2])
            if found := proposals(asked, told(corpus.passages[i]), set(candidates)):
                scores[corpus.offsets[i] : corpus.offsets[i + 1]] = [
                    (e in found) / len(found) for e in candidates
                ]
        return scores
