"""Rule-made categories, from the words that a question shares with its answer's sentences.

Rules see words, not meaning: a paraphrase in new words has "no evidence", and a coreference error
goes unnoticed.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.data.words import is_content
from rclib.ingest.datasets import Dataset
from rclib.lab import reference
from rclib.lab.analysis.mistakes.labels import Labels, by_question
from rclib.lab.overlap import Overlap, overlaps
from rclib.util import machine

TITLES = {
    "exact_match": "Exact match",
    "one_sentence": "One sentence covers it",
    "partial_overlap": "Partial overlap",
    "spread": "Spread over sentences",
    "no_evidence": "No evidence",
}
NEAREST = {  # of the paper's categories
    "exact_match": "exact_match",
    "one_sentence": "paraphrasing",
    "partial_overlap": "partial_clue",
    "spread": "multiple_sentences",
    "no_evidence": "ambiguous_hard",
}
NEIGHBOURS = 3  # words around the placeholder that an exact match repeats
ONE_COVERS, TWO_COVER = 1 / 2, 2 / 3  # shares of the question's content words


def rule_labels(data: Dataset, splits: Iterable[str] = ()) -> Labels:
    """For some splits, or else the scored ones. Without the text, they are the shipped labels."""
    splits = splits or data.scored
    if data.has_text:
        found = {split: categories(data.splits[split]) for split in splits}
    else:
        shipped = reference.questions().set_index("split").rule_category
        found = {split: shipped[split].to_numpy() for split in splits}
    return Labels("rule-labelled", by_question(found), TITLES)


def as_papers(labels: Labels) -> Labels:
    """Rule labels, each taken for the nearest of the paper's categories."""
    return Labels(labels.source, labels.categories.map(NEAREST))


@lru_cache(maxsize=4)  # a data set's splits
def categories(corpus: Corpus) -> np.ndarray:
    content = corpus.store.flags(is_content)
    questions = zip(overlaps(corpus), corpus.answers, strict=True)
    progress = machine.progress(questions, total=len(corpus), desc="Rules", unit=" questions")
    return np.array([category(overlap, answer, content) for overlap, answer in progress])


def category(overlap: Overlap, answer: int, content: np.ndarray) -> str:
    """The first rule that holds. `content` says which words of the lexicon are not stop words."""
    if is_exact_match(overlap, answer, content):
        return "exact_match"
    content_words = overlap.shared.shape[1]
    with_answer = overlap.sentences_with(overlap.entities == answer)
    in_one = overlap.shared[with_answer].sum(axis=1).max()
    if in_one and in_one >= ONE_COVERS * content_words:
        return "one_sentence"
    in_two = overlap.shared[best_pair(overlap, answer)].any(axis=0).sum()
    if in_two and in_two >= TWO_COVER * content_words:
        return "spread"
    return "partial_overlap" if in_one else "no_evidence"


def is_exact_match(overlap: Overlap, answer: int, content: np.ndarray) -> bool:
    """Whether a mention of the answer has the placeholder's neighbours, not all stop words."""
    words = overlap.words
    question = overlap.question
    for mention in np.flatnonzero(overlap.entities == answer).tolist():
        matched = []
        for step in (-1, 1):
            i = mention + step
            j = overlap.gap + step
            while 0 <= i < len(words) and 0 <= j < len(question) and words[i] == question[j]:
                matched.append(words[i])
                i += step
                j += step
        if len(matched) >= min(NEIGHBOURS, len(question) - 1) and content[matched].any():
            return True
    return False


def best_pair(overlap: Overlap, answer: int) -> list[int]:
    """The sentence with the answer, and the linked one, that cover most of the question.

    Sentences are linked if they are neighbours, or mention the same entity. So one is linked to
    itself, and wins a tie alone.
    """
    mentioned = overlap.mentioned.astype(np.float32)
    with_answer = np.flatnonzero(mentioned[:, answer])
    # Each of these is [sentence with the answer, any sentence].
    distance = np.abs(with_answer[:, None] - np.arange(len(mentioned)))
    is_linked = (mentioned[with_answer] @ mentioned.T > 0) | (distance == 1)
    covered = (overlap.shared[with_answer, None] | overlap.shared).sum(axis=2)
    merit = is_linked * (2 * covered + (distance == 0))
    first, second = np.unravel_index(merit.argmax(), merit.shape)
    return sorted({int(with_answer[first]), int(second)})


def excerpt(corpus: Corpus, i: int) -> Question:
    """Question i with only the sentences that bear on it most, as in the paper's Table 4."""
    (overlap,) = overlaps(corpus.take([i]))
    sentences = best_pair(overlap, corpus.answers[i])
    texts = []
    for sentence in sentences:
        words = overlap.words[overlap.tokens_of([sentence])]
        texts.append(" ".join(corpus.store.lexicon[words]))
    separator = " … " if sentences[-1] - sentences[0] > 1 else " "
    return replace(corpus[i], passage=separator.join(texts))
