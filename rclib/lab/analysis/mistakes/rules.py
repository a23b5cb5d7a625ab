"""Rule-made categories for every question, from the words that it shares with the sentences that name its answer.

Rules see words, not meaning: a paraphrase in new words has "no evidence", and a coreference error goes unnoticed.
"""

from dataclasses import replace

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


def rule_labels(data: Dataset, with_wide: bool = False) -> Labels:
    """The rules need the text, so for the shipped results their categories are shipped too."""
    splits = data.reported if with_wide else data.scored
    if data.has_text:
        found = {split: categories(corpus) for split, corpus in splits.items()}
    else:
        shipped = reference.questions().set_index("split").rule_category
        found = {split: shipped[split].to_numpy() for split in splits}
    return Labels("rule-labelled", by_question(found), TITLES)


def as_papers(labels: Labels) -> Labels:
    """Rule labels, each taken for the nearest of the paper's categories."""
    return Labels(labels.source, labels.categories.map(NEAREST))


def categories(corpus: Corpus) -> np.ndarray:
    content = corpus.store.flags(is_content)
    each = machine.progress(
        overlaps(corpus), total=len(corpus), desc="Applying rules", unit=" questions"
    )
    return np.array(
        [category(x, answer, content) for x, answer in zip(each, corpus.answers, strict=True)]
    )


def category(x: Overlap, answer: int, content: np.ndarray) -> str:
    """The first rule that holds."""
    if is_exact_match(x, answer, content):
        return "exact_match"
    one = x.shared[x.sentences_with(x.entities == answer)].sum(axis=1).max()
    if one and one >= ONE_COVERS * x.shared.shape[1]:
        return "one_sentence"
    two = x.shared[best_pair(x, answer)].any(axis=0).sum()
    if two and two >= TWO_COVER * x.shared.shape[1]:
        return "spread"
    return "partial_overlap" if one else "no_evidence"


def is_exact_match(x: Overlap, answer: int, content: np.ndarray) -> bool:
    """Whether a mention of the answer stands in an unbroken run of the placeholder's neighbours, not all stop words."""
    for mention in np.flatnonzero(x.entities == answer).tolist():
        run = []
        for step in (-1, 1):
            i, j = mention + step, x.gap + step
            while (
                0 <= i < len(x.words) and 0 <= j < len(x.question) and x.words[i] == x.question[j]
            ):
                run.append(x.words[i])
                i, j = i + step, j + step
        if len(run) >= min(NEIGHBOURS, len(x.question) - 1) and content[run].any():
            return True
    return False


def best_pair(x: Overlap, answer: int) -> list[int]:
    """The sentence with the answer and the linked one that cover most of the question. The two may be the same.

    Sentences are linked if they are neighbours, or mention the same entity.
    """
    has = x.mentioned.astype(np.float32)
    own = np.flatnonzero(has[:, answer])
    away = np.abs(own[:, None] - np.arange(len(has)))
    linked = (has[own] @ has.T > 0) | (away == 1)
    covered = (x.shared[own, None] | x.shared).sum(axis=2)
    first, second = divmod(int(np.argmax(linked * (2 * covered + (away == 0)))), len(has))
    return sorted({int(own[first]), second})


def excerpt(corpus: Corpus, i: int) -> Question:
    """Question i with only the sentences that bear on it most, as in the paper's Table 4."""
    (x,) = overlaps(corpus.take([i]))
    sentences = best_pair(x, corpus.answers[i])
    texts = [" ".join(corpus.store.lexicon[x.words[x.tokens_of([s])]]) for s in sentences]
    return replace(
        corpus[i], passage=(" … " if sentences[-1] - sentences[0] > 1 else " ").join(texts)
    )
