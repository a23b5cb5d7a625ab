"""The match reader: its clues by hand, and its compiled path against its plain one."""

import copy
import dataclasses

import numpy as np
import pytest
import torch

from rclib.config.settings import Settings
from rclib.data.batches import Shape, plan_batches
from rclib.data.questions import Question
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.readers import match
from rclib.lab.systems.readers.pairs import Pairs
from rclib.lab.systems.readers.pairs_cpu import CompiledPairs
from rclib.lab.systems.table import entry
from tests.made import one, random_questions, who_won

SMALL = Settings(
    embeddings="random", embedding_dim=7, hidden_size=6, dropout=0, device="cpu", bfloat16=False
)
AWKWARD = [
    Question("alone", "@entity1", "@placeholder", "@entity1"),
    Question(
        "first", "@entity1 met @entity2 . @entity1 won", "@entity1 met @placeholder", "@entity2"
    ),
    Question(
        "long",
        "the cup . @entity3 won the cup",
        "of the city said " * 9 + "@placeholder won cup",
        "@entity3",
    ),
]


def started(corpus):
    torch.manual_seed(0)
    system = entry("match_reader").make(SMALL)
    system.start(corpus)
    for values in system.reader.parameters():  # so that every weight matters
        torch.nn.init.normal_(values, std=0.3)
    return system


def texts_of(system, batch, monkeypatch):
    """What the reader finds its pairs in."""
    seen = []
    monkeypatch.setattr(match, "find_pairs", lambda texts: seen.append(texts) or Pairs(texts))
    system.wrapped(batch)
    return seen[0]


def batch_of(system, corpus, kind):
    (whole,) = plan_batches(corpus, len(corpus), grouped=kind != "ungrouped")
    if kind == "padded":  # as for a CUDA graph
        whole = whole._replace(shape=Shape(*(size + 2 for size in whole.shape[:7]), padded=True))
    if kind == "excerpts":
        whole = system.trainer(corpus).excerpts.shorten(whole, 3, np.random.default_rng(0))
    return system.batches(corpus).assemble(whole)


def results(reader, batch):
    """The scores, and the gradient of every weight."""
    return [
        reader(batch)[0],
        *torch.autograd.grad(reader.loss(batch), list(reader.module.parameters())),
    ]


def test_the_features_of_words_that_have_no_vector(monkeypatch):
    system = started(who_won(0, 5))
    corpus = one("zebras ran . then @entity1 saw one zebra", "@placeholder zebra okapi")
    texts = texts_of(system, batch_of(system, corpus, "grouped"), monkeypatch)
    _, zebra, okapi = Pairs(texts).features[0, :, 0]
    closeness = np.exp(
        [-3 / 3, -3 / 12, -4 / 3, -4 / 12, -2 / 2, -3 / 50]
    )  # 3 to the right, and 4 to the left
    np.testing.assert_allclose(zebra, [*closeness, 1, 1, 1, 0, 0, 0, 0, 1, 0, 1 / 2], rtol=1e-5)
    np.testing.assert_allclose(okapi, 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["grouped", "ungrouped", "padded", "excerpts"])
def test_the_compiled_features_are_the_plain_ones_without_padding(kind, monkeypatch):
    corpus = corpus_of(random_questions(1) + AWKWARD)
    system = started(corpus)
    texts = texts_of(system, batch_of(system, corpus, kind), monkeypatch)
    plain, compiled = Pairs(texts), CompiledPairs(texts)
    is_real = (texts.question_stems >= 0)[:, :, None] & (texts.entities >= 0)[texts.passage, None]
    assert (plain.features[is_real].std(0) > 0.01).all()
    torch.testing.assert_close(compiled.features.T, plain.features[is_real])
    assert torch.equal(compiled.counts, plain.counts)


@pytest.mark.parametrize("kind", ["grouped", "ungrouped", "padded", "excerpts"])
def test_scores_and_gradients_are_those_of_the_plain_path_in_float64(kind):
    corpus = corpus_of(random_questions(2) + AWKWARD)
    system = started(corpus)
    batch = batch_of(system, corpus, kind)
    plain = dataclasses.replace(system.wrapped, module=copy.deepcopy(system.reader).double())
    for found, expected in zip(results(system.wrapped, batch), results(plain, batch), strict=True):
        torch.testing.assert_close(found.double(), expected, rtol=1e-4, atol=2e-5)


def test_a_question_scores_the_same_alone_as_in_a_batch():
    corpus = corpus_of(random_questions(3, passages=4))
    system = started(corpus)
    alone = [system.scores(corpus.take([i])) for i in range(len(corpus))]
    np.testing.assert_allclose(system.scores(corpus), np.concatenate(alone), atol=1e-5)


def test_the_compiled_results_do_not_depend_on_the_threads(monkeypatch):
    corpus = corpus_of(random_questions(4, passages=30))
    system = started(corpus)
    texts = texts_of(system, batch_of(system, corpus, "grouped"), monkeypatch)
    weight = torch.randn(32, 16, requires_grad=True)
    bias, worth = torch.randn(2, *texts.questions.shape, 32, requires_grad=True)
    found = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        evidence = CompiledPairs(texts).evidence(weight, bias, worth)
        found.append(
            [evidence, *torch.autograd.grad(evidence.square().sum(), (weight, bias, worth))]
        )
    assert all(map(torch.equal, *found))


def test_the_plain_path_reads_no_value_back_from_the_device():
    """Tensors on the meta device have no values, so it fails wherever a CUDA graph would."""
    corpus = corpus_of(random_questions(5))
    system = started(corpus)
    batch = batch_of(system, corpus, "padded")
    tensors = {
        name: getattr(batch, name).to("meta") for name in system.wrapped.inputs if name != "sharing"
    }
    sharing = type(batch.sharing)(*(x.to("meta") for x in batch.sharing))
    scores = system.reader.to("meta")(**tensors, sharing=sharing)
    scores.sum().backward()
    assert scores.shape == batch.candidates.shape
    assert all(values.grad is not None for values in system.reader.parameters())
