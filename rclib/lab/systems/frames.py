"""Hermann et al.'s six rules over (subject, predicate, object) triples.

Their frame-semantic parser was never released. Triples read off a dependency parse stand in for its
output, so this is their rules on different evidence, not their system. Both Stanza's labels and
spaCy's are understood.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, product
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


def triples(tokens: list[str], tree: list[Word]) -> Iterator[Triple]:
    """A sentence's triples, with passives turned active."""

    def dependents(head: int, relations: set[str]) -> list[int]:
        return [
            i for i, word in enumerate(tree) if word.head == head and word.relation in relations
        ]

    def through_prepositions(head: int, relation: str) -> list[int]:
        """spaCy hangs a noun from its preposition, and that from the head."""
        nouns = []
        for preposition in dependents(head, {relation}):
            nouns += dependents(preposition, {"pobj"})
        return nouns

    def words_of(arguments: list[int]) -> list[str]:
        """An argument stands for its head, and for any entity in it: "president @entity3"."""
        words = [tokens[i] for i in arguments]
        for head in arguments:
            for i in dependents(head, PARTS_OF_A_NAME):
                if is_marker(tokens[i]) or tokens[i] == PLACEHOLDER:
                    words.append(tokens[i])
        return words or [""]

    def combined(subjects: list[int], predicate: str, objects: list[int]) -> Iterator[Triple]:
        for x, y in product(words_of(subjects), words_of(objects)):
            yield Triple(x, predicate, y)

    for i, word in enumerate(tree):
        subjects = dependents(i, SUBJECTS) + through_prepositions(i, "agent")
        objects = dependents(i, OBJECTS) + through_prepositions(i, "prep")
        predicate = word.lemma
        outer_subjects = dependents(i, {"nsubj:outer"})
        copulas = len(dependents(i, {"cop"}))
        if outer_subjects and copulas:
            # "The winner is whoever scores": a copula of its own joins it to the whole clause.
            yield from combined(outer_subjects, "be", [i])
            copulas -= 1
        else:
            subjects += outer_subjects
        if copulas:
            objects = [i]
            predicate = "be"
        if subjects or (objects and word.tag == "VERB"):
            yield from combined(subjects, predicate, objects)


def rule_answers(q: Triple, p: Triple) -> Iterator[tuple[int, str]]:
    """The rules that fire on a question's (placeholder, V, y) and a triple of the passage.

    Each gives its number and its answer.
    """
    same_predicate = p.V == q.V
    if q.y and same_predicate and p.y == q.y:
        if q.V != "be":
            yield 1, p.x  # exact match
        else:
            yield 2, p.x  # be match
    if same_predicate:
        yield 3, p.x  # correct frame
    if q.y and same_predicate and p.x == q.y:
        yield 4, p.y  # permuted frame
    if is_marker(q.y) and p.y == q.y:
        yield 5, p.x  # matching entity


def proposals(asked: list[Triple], told: list[Triple], candidates: set[str]) -> set[str]:
    """What the first rule to find a candidate proposes, from a question's and a passage's triples.

    A placeholder in the object's place is matched in mirror image.
    """
    pairs = []
    for q in asked:
        if q.x == PLACEHOLDER:
            pairs += [(q, p) for p in told]
        if q.y == PLACEHOLDER:
            pairs += [(q.reversed(), p.reversed()) for p in told]

    by_rule: dict[int, set[str]] = {}
    for q, p in pairs:
        for rule, answer in rule_answers(q, p):
            if answer in candidates and answer != q.y:
                by_rule.setdefault(rule, set()).add(answer)
    if not by_rule:
        return set()
    return by_rule[min(by_rule)]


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
        store = corpus.store
        scores = super().scores(corpus)
        parse_questions(corpus, self.parser)
        parses = parse_sentences(corpus, self.parser, all_sentences(corpus))
        read = parses.reader()

        def triples_in(start: int, end: int) -> list[Triple]:
            return list(triples(store.tokens(start, end), read(start, end)))

        @lru_cache(maxsize=1)
        def passage_triples(passage: int) -> list[Triple]:
            first, last = store.first_sentences[passage : passage + 2]
            found = []
            for start, end in pairwise(store.sentence_starts[first : last + 1]):
                found += triples_in(start, end)
            return found

        for i in np.argsort(corpus.passages):  # so that each passage is read once
            row = corpus.rows[i]
            candidates = corpus.candidates(i)
            asked = triples_in(store.question_starts[row], store.question_starts[row + 1])
            told = passage_triples(corpus.passages[i])
            answers = proposals(asked, told, set(candidates))
            if answers:
                shares = [(e in answers) / len(answers) for e in candidates]
                scores[corpus.offsets[i] : corpus.offsets[i + 1]] = shares
        return scores
