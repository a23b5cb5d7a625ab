"""The pointer readers against their equations, one question at a time."""

import numpy as np
import pytest
import torch

from rclib.config.settings import Settings
from rclib.data.batches import plan_batches
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import entry
from tests.made import random_questions, who_won

SMALL = Settings(embeddings="random", embedding_dim=8, hidden_size=6, device="cpu")


def started(name, corpus, **changes):
    system = entry(name).make(SMALL.but(**changes))
    system.start(corpus)
    system.reader.eval()
    return system


def batch_of(system, corpus):
    return system.batches(corpus).assemble(plan_batches(corpus, len(corpus), grouped=True)[0])


def attention_sum(reader, b):
    f, g = (
        reader.passage_rnn(reader.E(b.passages), b.passage_lengths)[0],
        reader.question_rnn(reader.E(b.questions), b.question_lengths)[0],
    )
    return (f @ torch.cat([g[-1, :6], g[0, 6:]])).softmax(0)


def gated_attention(reader, b):
    x = reader.E(b.passages)[0]
    for hop in range(3):
        if hop == 2 and reader.flag:
            x = torch.cat([x, reader.flag(torch.isin(b.passages[0], b.questions[0]).long())], 1)
        D, Q = (
            reader.passage_rnns[hop](x[None], b.passage_lengths)[0],
            reader.question_rnns[hop](reader.E(b.questions), b.question_lengths)[0],
        )
        x = torch.stack([d * (Q.T @ (Q @ d).softmax(0)) for d in D])
    return (D @ Q[b.gaps[0]]).softmax(0)


@pytest.mark.parametrize(
    ("plain", "flag"), [(attention_sum, False), (gated_attention, False), (gated_attention, True)]
)
@torch.no_grad()
def test_a_batch_follows_the_equations(plain, flag):
    corpus = corpus_of(random_questions(3, passages=4))
    system, expected = started(plain.__name__, corpus, question_flag=flag), []
    for i in range(len(corpus)):
        b = batch_of(system, corpus.take([i]))
        s = plain(system.reader, b)
        expected += [float(s[b.entities[0] == e].sum()) for e in range(corpus.candidate_counts[i])]
    np.testing.assert_allclose(
        system.scores(corpus), corpus.normalise(np.array(expected)), atol=1e-5
    )


def test_the_rate_is_halved_after_the_given_epoch(tmp_path):
    system = entry("attention_sum").make(SMALL.but(epochs=4, halve_after=2, learning_rate=0.4))
    system.fit(who_won(0, 8), who_won(1, 4), tmp_path)
    assert torch.load(tmp_path / "checkpoint.pt")["optimizer"]["param_groups"][0]["lr"] == 0.1
