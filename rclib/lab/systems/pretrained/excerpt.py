"""The part of one question's passage that an encoder reads, as tokens and as prose."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from rclib.data.questions import PLACEHOLDER, Question, sentence_starts
from rclib.data.words import is_content, stem
from rclib.lab.overlap import Overlap
from rclib.lab.systems.pretrained.prompts import as_prose
from rclib.lab.systems.pretrained.sentences import choose_sentences


def excerpt(question: Question, words: int) -> list[str]:
    """The tokens of the sentences that best match the question, up to `words` in all.

    There is at least one sentence, and 0 keeps them all. The answer plays no part in the choice.
    """
    passage = question.passage.split(" ")
    overlap = _overlap(passage, question.question.split(" "), question.candidates)
    sentences = choose_sentences(overlap, words)
    return [passage[position] for position in overlap.tokens_of(sentences)]


def spell_out(tokens: list[str], names: Mapping[str, str]) -> str:
    """Sentences with capitals and ordinary spacing, each after a space. `names` replace tokens."""
    bounds = [*sentence_starts(tokens), len(tokens)]
    pieces: list[str] = []
    for start, end in pairwise(bounds):
        pieces.extend(as_prose(tokens[start:end], names))
    return "".join(pieces)


def _overlap(passage: list[str], asked: list[str], candidates: list[str]) -> Overlap:
    """What `overlaps` gives for a stored question, made from the text alone."""
    lexicon = {word: number for number, word in enumerate(dict.fromkeys(passage + asked))}
    entities = {marker: number for number, marker in enumerate(candidates)}
    bounds = np.array([*sentence_starts(passage), len(passage)])

    wanted = np.array(sorted({stem(word) for word in asked if is_content(word)}), str)
    stems = np.array([stem(word) for word in passage])
    matches = stems[:, None] == wanted  # [token, content word of the question]
    return Overlap(
        words=np.array([lexicon[word] for word in passage]),
        entities=np.array([entities.get(word, -1) for word in passage]),
        question=np.array([lexicon[word] for word in asked]),
        asked=np.array([entities.get(word, -1) for word in asked]),
        gap=asked.index(PLACEHOLDER),
        bounds=bounds,
        shared=np.logical_or.reduceat(matches, bounds[:-1], axis=0),
    )
