"""How many CUDA graphs a whole training on CNN captures, and what their padding adds. It needs no GPU."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.made import CNN_QUESTIONS, ENTITIES, QUESTIONS, ragged_sizes
from rclib import Study
from rclib.data.batches import cut
from rclib.data.corpus import Corpus
from rclib.gru.cuda.graphs import padded_shapes, tokens


def wordless_cnn() -> Corpus:
    """A corpus of CNN's size that has lengths and no words, which is all that cutting batches looks at."""
    rng = np.random.default_rng(0)
    lengths, asked = zip(
        *(ragged_sizes(rng) for _ in range(CNN_QUESTIONS // QUESTIONS)), strict=True
    )
    store: Any = SimpleNamespace(
        passage_starts=np.cumsum([0, *lengths]),
        question_starts=np.cumsum(np.concatenate([[0], *asked])),
        candidate_starts=ENTITIES * np.arange(len(lengths) + 1),
        passage_of=np.repeat(np.arange(len(lengths)), [len(each) for each in asked]),
        entities=np.zeros(0),
    )
    return Corpus(store, np.arange(len(store.passage_of)))


def count_shapes(dataset: str) -> dict[str, float]:
    """`padding` is the tokens of passages and questions that the graphs work on, over the real ones."""
    corpus, recipe = wordless_cnn(), Study(dataset).spec("stanford_reader").settings
    cuts = cut(corpus, recipe.batch_size, recipe.group_by_passage, any(recipe.curriculum))
    padded = padded_shapes([each.shape for each in cuts])
    read = np.concatenate(
        [each.positions[np.unique(each.passage, return_index=True)[1]] for each in cuts]
    )
    real = corpus.passage_lengths[read].sum() + corpus.question_lengths.sum()
    work = tokens(np.array([padded[each.shape] for each in cuts])).sum()
    return {"captures": len(set(padded.values())), "padding": float(work / real)}


def shapes() -> dict[str, Any]:
    found = {dataset: count_shapes(dataset) for dataset in ("cnn_full", "cnn")}
    return found | {"summary": {"graphs": found["cnn_full"]}}
