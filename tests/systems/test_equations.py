"""Hermann et al.'s and Hill et al.'s readers against their equations, one question at a time."""

import random

import numpy as np
import pytest
import torch

from rclib.config.settings import Settings
from rclib.data.batches import Shape, plan_batches
from rclib.data.questions import Question
from rclib.data.vocabulary import PAD
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import SYSTEMS, entry
from tests.made import random_questions

SMALL = Settings(embeddings="random", embedding_dim=6, hidden_size=5, dropout=0, device="cpu")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    x = np.exp(np.array(x) - np.max(x))
    return x / x.sum()


def lstm(w, name, xs):
    h = c = np.zeros(w[f"{name}.weight_hh_l0"].shape[1])
    states = []
    for x in xs:
        total = w[f"{name}.weight_ih_l0"] @ x + w[f"{name}.weight_hh_l0"] @ h
        i, f, g, o = np.split(total + w[f"{name}.bias_ih_l0"] + w[f"{name}.bias_hh_l0"], 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return states


def encode(w, name, ids):
    """Each token's y, and u: the last forward state beside the first token's backward state."""
    xs = w["E.weight"][ids]
    forward, backward = (
        lstm(w, f"{name}.left_to_right", xs),
        lstm(w, f"{name}.right_to_left", xs[::-1])[::-1],
    )
    return [np.concatenate(pair) for pair in zip(forward, backward, strict=True)], np.append(
        forward[-1], backward[0]
    )


def layer(w, name, x):
    return w[f"{name}.weight"] @ x + w.get(f"{name}.bias", 0)


def read(weights, vectors):
    return sum(weight * vector for weight, vector in zip(weights, vectors, strict=True))


def attentive(w, one):
    y_d, u = encode(w, "passage_rnn", one["p"])[0], encode(w, "question_rnn", one["q"])[1]
    m = [np.tanh(layer(w, "relevance.W_ym", y) + layer(w, "relevance.W_um", u)) for y in y_d]
    r = read(softmax([layer(w, "relevance.w", m_t)[0] for m_t in m]), y_d)
    return layer(w, "W_a", np.tanh(layer(w, "W_g", np.append(r, u))))


def uniform(w, one):
    y_d, u = encode(w, "passage_rnn", one["p"])[0], encode(w, "question_rnn", one["q"])[1]
    return layer(w, "W_a", np.tanh(layer(w, "W_g", np.append(np.mean(y_d, axis=0), u))))


def impatient(w, one):
    y_d, (y_q, u) = encode(w, "passage_rnn", one["p"])[0], encode(w, "question_rnn", one["q"])
    r = np.zeros_like(u)
    for word in y_q:
        m = [
            np.tanh(layer(w, "W_dm", y) + layer(w, "W_rm", r) + layer(w, "W_qm", word)) for y in y_d
        ]
        r = read(softmax([layer(w, "w", m_t)[0] for m_t in m]), y_d) + np.tanh(layer(w, "W_rr", r))
    return layer(w, "W_a", np.tanh(layer(w, "W_g", np.append(r, u))))


def deep(w, one):
    """With torch's cell, which has no peepholes.

    The delimiter is kept as its difference from the padding's vector.
    """
    E = w["E.weight"]
    xs = [*E[one["q"]], E[PAD] + w["delimiter"], *E[one["p"]]]
    lower = lstm(w, "layers.0", xs)
    upper = lstm(w, "layers.1", [np.append(x, h) for x, h in zip(xs, lower, strict=True)])
    return layer(w, "W_a", np.append(lower[-1], upper[-1]))


def window(w, name, ids, centre):
    """A table for each of five places. Ours rolls each table by its place, and scales the sum."""
    words = [ids[i] if 0 <= i < len(ids) else PAD for i in range(centre - 2, centre + 3)]
    total = sum(np.roll(w[f"{name}.tables.{i}.weight"][word], i) for i, word in enumerate(words))
    return total / len(total) ** 0.25


def memories(w, one):
    q, centres = window(w, "A", one["q"], one["gap"]), np.flatnonzero(one["entities"] >= 0)
    return (
        q,
        centres,
        np.array(
            [window(w, "A", one["p"], i) @ q + w["gamma"] * i / len(one["p"]) for i in centres]
        ),
    )


def memory_network(w, one):
    q, centres, scores = memories(w, one)
    return layer(
        w,
        "U",
        layer(w, "H", q) + read(softmax(scores), [window(w, "B", one["p"], i) for i in centres]),
    )


def padded_batch(system, corpus, grouped):
    """All the questions in one batch, with every size padded, as for a CUDA graph."""
    (whole,) = plan_batches(corpus, len(corpus), grouped)
    shape = Shape(*(size + 2 for size in whole.shape[:7]), padded=True)
    return system.batches(corpus).assemble(
        whole._replace(shape=shape if grouped else shape._replace(K=1))
    )


def case(name, grouped):
    """A reader whose every weight matters, a padded batch, and each question with no padding."""
    torch.manual_seed(0)
    system = entry(name).make(SMALL.but(**entry(name).fixed, **entry(name).defaults))
    corpus = corpus_of(random_questions(3, passages=5, longest=15))
    system.start(corpus)
    for values in system.reader.eval().parameters():
        torch.nn.init.normal_(values, std=0.5)
    batch, questions = padded_batch(system, corpus, grouped), []
    for i, passage in enumerate(batch.sharing.passage[: len(corpus)]):
        T, L, markers = (
            batch.passage_lengths[passage],
            batch.question_lengths[i],
            batch.candidates[i],
        )
        parts = {
            "p": batch.passages[passage, :T],
            "entities": batch.entities[passage, :T],
            "q": batch.questions[i, :L],
        }
        parts |= {
            "gap": batch.gaps[i],
            "answer": batch.answers[i],
            "markers": markers[markers != PAD],
        }
        questions.append({part: values.numpy() for part, values in parts.items()})
    weights = {key: values.double().numpy() for key, values in system.reader.state_dict().items()}
    return system.wrapped, batch, weights, questions


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("name", "equations"),
    [
        ("attentive_reader", attentive),
        ("uniform_reader", uniform),
        ("impatient_reader", impatient),
        ("deep_lstm", deep),
        ("window_memnet", memory_network),
    ],
)
def test_logits_and_loss_follow_the_equations(name, equations, grouped):
    reader, batch, w, questions = case(name, grouped)
    losses = []
    for found, one in zip(reader(batch)[0][:-2].detach().numpy(), questions, strict=True):
        logits, count = equations(w, one), len(one["markers"])
        assert len(logits) == len(
            w.get("E.weight", w.get("A.tables.0.weight"))
        )  # these readers choose among all words
        np.testing.assert_allclose(found[:count], logits[one["markers"]], atol=2e-5)
        assert (found[count:] == -np.inf).all()
        if equations in (attentive, uniform):  # model.py never offers the padding as an answer
            logits[PAD] = -np.inf
        losses.append(-np.log(softmax(logits)[one["markers"][one["answer"]]]))
    assert reader.loss(batch).item() == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.parametrize("grouped", [False, True])
def test_self_supervision_follows_its_description(grouped):
    reader, batch, w, questions = case("window_memnet_selfsup", grouped)
    losses = []
    for found, one in zip(reader(batch)[0][:-2].exp().detach().numpy(), questions, strict=True):
        _, centres, scores = memories(w, one)
        alpha, owners = softmax(scores), one["entities"][centres]
        np.testing.assert_allclose(
            found, [alpha[owners == c].sum() for c in range(len(found))], atol=1e-5
        )
        is_right = owners[scores.argmax()] == one["answer"]
        losses.append(0 if is_right else -np.log(alpha[owners == one["answer"]].max()))
    assert 0 < np.count_nonzero(losses) < len(losses)
    reader.module.train()
    assert reader.loss(batch).item() == pytest.approx(np.mean(losses), rel=1e-5)


def test_the_deep_lstms_cells_do_not_saturate_over_a_long_passage():
    torch.manual_seed(0)
    system = entry("deep_lstm").make(SMALL.but(embedding_dim=100, hidden_size=32))
    system.start(corpus_of(random_questions(0)))
    common = torch.randn(100) / 2  # words have much in common, which a cell must not simply add up
    with torch.no_grad():
        _, (_, cells) = torch.nn.LSTM.forward(
            system.reader.layers[0], common + torch.randn(2, 760, 100) / 2
        )
    assert (cells.abs() > 2).float().mean() < 0.1


def who_did_what(seed, count):
    """Each passage is asked who won and who lost, so without the question half are wrong."""
    rng, questions = random.Random(seed), []
    for i in range(count):
        facts = dict(
            zip(("won", "lost"), rng.sample([f"@entity{n}" for n in range(3)], 2), strict=True)
        )
        passage = " ".join(
            rng.sample([f"{verb} : {marker} ." for verb, marker in facts.items()], 2)
        )
        questions += [
            Question(f"{i}{verb}", passage, f"@placeholder {verb}", facts[verb]) for verb in facts
        ]
    return corpus_of(questions)


@pytest.mark.slow
def test_the_deep_lstm_learns_to_use_the_question(tmp_path):
    changes = {
        "embedding_dim": 16,
        "hidden_size": 32,
        "optimizer": "adam",
        "learning_rate": 0.02,
        "epochs": 25,
    }
    changes |= entry("deep_lstm").defaults  # the published softmax, over the vocabulary
    system, dev = (
        entry("deep_lstm").make(SMALL.but(**changes, **entry("deep_lstm").fixed)),
        who_did_what(1, 30),
    )
    system.fit(who_did_what(0, 160), dev, tmp_path)
    assert dev.accuracy(system.scores(dev)) > 90
    assert system.path.startswith("CPU, fused LSTM")


@pytest.mark.parametrize(
    ("attention", "least", "most"), [("bilinear", 95, 100), ("uniform", 0, 50)]
)
def test_the_papers_own_recipe_learns_what_needs_attention_to_the_question(
    attention, least, most, tmp_path
):
    settings = Settings(embeddings="random", device="cpu", epochs=4, attention=attention)
    assert (settings.optimizer, settings.attention_loss, settings.copy_init) == ("sgd", 0, False)
    system, dev = entry("stanford_reader").make(settings), who_did_what(1, 30)
    system.fit(who_did_what(0, 320), dev, tmp_path)
    assert least <= dev.accuracy(system.scores(dev)) <= most


@pytest.mark.parametrize("name", [name for name in SYSTEMS if SYSTEMS[name].neural])
@pytest.mark.parametrize("grouped", [False, True])
def test_padding_a_batch_changes_no_loss(name, grouped):
    system, corpus = (
        entry(name).make(SMALL.but(question_flag=True)),
        corpus_of(random_questions(2, passages=4)),
    )
    system.start(corpus)
    tight = system.batches(corpus).assemble(plan_batches(corpus, len(corpus), grouped=False)[0])
    losses = [
        system.wrapped.loss(batch).item()
        for batch in (tight, padded_batch(system, corpus, grouped))
    ]
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)


def test_skipping_the_questions_that_have_ended_leaves_the_impatient_readers_gradients(monkeypatch):
    reader, batch, _, _ = case("impatient_reader", grouped=True)
    weights = list(reader.module.parameters())
    found = torch.autograd.grad(reader.loss(batch), weights)

    def for_all(keys, queries, passage, is_running):
        return torch.tanh(keys[passage] + queries[:, None]) @ reader.module.w.weight[0]

    monkeypatch.setattr(reader.module, "relevances", for_all)
    torch.testing.assert_close(found, torch.autograd.grad(reader.loss(batch), weights))
