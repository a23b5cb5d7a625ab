"""The paper's reader against its equations, written again in NumPy for one question."""

import numpy as np
import pytest
import torch

from rclib.config.settings import Settings
from rclib.data.batches import plan_batches
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.neural import NeuralSystem
from rclib.model import StanfordReader
from tests.made import random_questions

SMALL = Settings(embeddings="random", embedding_dim=5, hidden_size=4, device="cpu")


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def gru(weights, layer, inputs):
    W = weights[f"{layer}.weight_ih_l0"]
    U = weights[f"{layer}.weight_hh_l0"]
    b = weights[f"{layer}.bias_ih_l0"]
    c = weights[f"{layer}.bias_hh_l0"]
    states = [np.zeros(U.shape[1])]
    for x in inputs:
        x_r, x_z, x_n = np.split(W @ x + b, 3)
        h_r, h_z, h_n = np.split(U @ states[-1] + c, 3)
        r = 1 / (1 + np.exp(-x_r - h_r))
        z = 1 / (1 + np.exp(-x_z - h_z))
        states.append((1 - z) * np.tanh(x_n + r * h_n) + z * states[-1])
    return np.array(states[1:])


def equations(weights, ids, question, relabel):
    tokens = f"{question.passage} {question.question}".split()
    markers = list(dict.fromkeys(t for t in tokens if t.startswith("@entity")))
    label = {marker: f"@entity{n + 1}" if relabel else marker for n, marker in enumerate(markers)}

    def encode(layer, text):
        x = weights["E.weight"][[ids[label.get(token, token)] for token in text.split()]]
        rightwards = gru(weights, f"{layer}.left_to_right", x)
        leftwards = gru(weights, f"{layer}.right_to_left", x[::-1])[::-1]
        return rightwards, leftwards

    p = np.hstack(encode("passage_rnn", question.passage))
    rightwards, leftwards = encode("question_rnn", question.question)
    q = np.concatenate([rightwards[-1], leftwards[0]])
    alpha = softmax(np.array([q @ weights["relevance.W_s.weight"] @ p_i for p_i in p]))
    o = alpha @ p
    rows = [ids[label[e]] for e in markers if e in question.passage.split()]
    return alpha, softmax(weights["W_a.weight"][rows] @ o + weights["W_a.bias"][rows])


@pytest.mark.parametrize("relabel", [True, False])
def test_the_reader_computes_equations_2_to_4(relabel):
    corpus = corpus_of(random_questions(0))
    system = NeuralSystem(StanfordReader, SMALL.but(relabel=relabel, dropout=0))
    torch.manual_seed(0)
    system.start(corpus)
    for values in system.reader.parameters():
        torch.nn.init.normal_(values, std=0.7)
    weights = {name: values.double().numpy() for name, values in system.reader.state_dict().items()}
    alphas = []
    answers = []
    for question in corpus:
        alpha, answer = equations(weights, system.vocabulary.ids, question, relabel)
        alphas.append(alpha)
        answers.append(answer)
    np.testing.assert_allclose(system.scores(corpus), np.concatenate(answers), atol=2e-5)
    np.testing.assert_allclose(system.attention(corpus, 3), alphas[3], atol=2e-5)

    batches = system.batches(corpus)
    expected = np.mean([-np.log(p[a]) for p, a in zip(answers, corpus.answers, strict=True)])
    for grouped in (False, True):
        (whole,) = plan_batches(corpus, len(corpus), grouped)
        loss = system.wrapped.loss(batches.assemble(whole))
        assert loss.item() == pytest.approx(expected, rel=1e-4)

    (plan,) = plan_batches(corpus, len(corpus), grouped=False)
    batch = batches.assemble(plan)
    scores, _ = system.reader(batch.passages, batch.questions, batch.candidates)  # no `sharing`
    assert system.reader.loss(scores, batch.answers).item() == pytest.approx(expected, rel=1e-4)


def test_weights_start_as_the_paper_says_and_vectors_are_copied(tmp_path):
    (tmp_path / "vectors.txt").write_text("cup 1 2 3 4 5\nabsent 0 0 0 0 0\n")
    system = NeuralSystem(
        StanfordReader, SMALL.but(hidden_size=64, embeddings=str(tmp_path / "vectors.txt"))
    )
    system.start(corpus_of(random_questions(0)))
    reader = system.reader
    recurrent = reader.passage_rnn.left_to_right.weight_hh_l0
    assert recurrent.std().item() == pytest.approx(0.1, rel=0.05)
    for layer in (reader.relevance.W_s, reader.W_a):
        assert 0.009 < layer.weight.abs().max() <= 0.01
    assert reader.E.weight[system.vocabulary.ids["cup"]].tolist() == [1, 2, 3, 4, 5]
    assert system.coverage["words"] == pytest.approx(100 / len(system.vocabulary.words))


def test_tanh_attention_can_start_in_the_ordinary_way():
    system = NeuralSystem(
        StanfordReader, SMALL.but(hidden_size=64, attention="tanh", tanh_init="xavier")
    )
    system.start(corpus_of(random_questions(0)))
    attention = system.reader.relevance
    assert attention.W_ym.weight.std().item() == pytest.approx((2 / (128 + 64)) ** 0.5, rel=0.05)
    assert len(attention.W_ym.weight.unique(dim=0)) == 64
    assert attention.W_ym.bias.abs().max() <= 0.01
