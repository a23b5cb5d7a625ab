"""How many CUDA graphs training on CNN captures, and what their padding adds. It needs no GPU."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.made import CNN_QUESTIONS, ENTITIES, QUESTIONS, ragged_sizes
from rclib import Study
from rclib.data.batches import plan_batches
from rclib.data.corpus import Corpus
from rclib.gru.cuda.graphs import padded_shapes, tokens


def wordless_cnn() -> Corpus:
    """A corpus of CNN's size that has lengths and no words, which is enough to plan batches."""
    rng = np.random.default_rng(0)
    lengths = []
    asked = []
    for _ in range(CNN_QUESTIONS // QUESTIONS):
        length, question_lengths = ragged_sizes(rng)
        lengths.append(length)
        asked.append(question_lengths)
    store: Any = SimpleNamespace(
        passage_starts=np.cumsum([0, *lengths]),
        question_starts=np.cumsum(np.concatenate([[0], *asked])),
        candidate_starts=ENTITIES * np.arange(len(lengths) + 1),
        passage_of=np.repeat(np.arange(len(lengths)), [len(each) for each in asked]),
        entities=np.zeros(0),
    )
    return Corpus(store, np.arange(len(store.passage_of)))


def count_shapes(dataset: str) -> dict[str, float]:
    """`padding` is the tokens that the graphs work on, over the real ones."""
    corpus = wordless_cnn()
    recipe = Study(dataset).spec("stanford_reader").settings
    plans = plan_batches(corpus, recipe.batch_size, recipe.group_by_passage, any(recipe.curriculum))
    padded = padded_shapes([plan.shape for plan in plans])
    real = corpus.question_lengths.sum()
    for plan in plans:
        _, first_questions = np.unique(plan.passage, return_index=True)
        real += corpus.passage_lengths[plan.positions[first_questions]].sum()
    work = tokens(np.array([padded[plan.shape] for plan in plans])).sum()
    return {"captures": len(set(padded.values())), "padding": float(work / real)}


def shapes() -> dict[str, Any]:
    found = {dataset: count_shapes(dataset) for dataset in ("cnn_full", "cnn")}
    return found | {"summary": {"graphs": found["cnn_full"]}}
