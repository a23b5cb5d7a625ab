"""What every system must do."""

import numpy as np
import pytest

from rclib.config.files import load_settings
from rclib.config.settings import Settings
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems import frames, ranker, variants
from rclib.lab.systems.table import SYSTEMS, entry
from tests.made import ScriptedParser, one, random_questions, who_did, who_won

SMALL = Settings(
    embeddings="random",
    embedding_dim=32,
    hidden_size=32,
    optimizer="adam",
    learning_rate=0.01,
    device="cpu",
)
READER_VARIANTS = (
    "tanh_attention",
    "dot_attention",
    "output_layer",
    "whole_vocabulary",
    "original_ids",
    "lstm",
    "single_sentences",
)
SINGLE = [name for name in SYSTEMS if not SYSTEMS[name].members]  # blends have tests of their own
TRAINED = [name for name in SINGLE if SYSTEMS[name].learns and name != "masked_lm"]


@pytest.fixture(autouse=True)
def scripted_parser(monkeypatch):
    for module in (frames, ranker):
        monkeypatch.setattr(module, "choose_parser", lambda *_: ScriptedParser())


def make(name, **changes):
    system = name if name in SYSTEMS else variants.owner(name)
    varied = variants.variants_of(system).get(name, {})
    return entry(system).make(SMALL.but(**{**changes, **varied, **entry(system).fixed}))


@pytest.mark.parametrize("name", [*TRAINED, *READER_VARIANTS])
def test_it_learns_a_small_set(name, tmp_path):
    system, dev = make(name, epochs=20, dropout=0, trees=20), who_won(1, 60)
    system.fit(who_won(0, 320), dev, tmp_path)
    assert dev.accuracy(system.scores(dev)) > 90


@pytest.mark.parametrize(("attention", "low", "high"), [("bilinear", 95, 100), ("uniform", 0, 45)])
def test_the_papers_own_recipe_learns_what_needs_attention(attention, low, high, tmp_path):
    settings = load_settings(
        "cnn", embeddings="random", device="cpu", epochs=3, attention=attention
    )
    assert (settings.optimizer, settings.copy_init, settings.attention_loss) == ("sgd", False, 0)
    system, test = entry("stanford_reader").make(settings), who_did(2, 300)
    system.fit(who_did(0, 3200), who_did(1, 200), tmp_path)
    assert low <= test.accuracy(system.scores(test)) <= high


@pytest.mark.parametrize("name", [*SINGLE, *READER_VARIANTS])
def test_it_answers_the_same_after_loading_and_in_any_company(name, tmp_path, request):
    model = {"language_model": request.getfixturevalue("tiny_model")} if name == "masked_lm" else {}
    system, loaded = make(name, epochs=2, trees=20, **model), make(name, **model)
    corpus = corpus_of(random_questions(1, passages=5))
    system.fit(corpus_of(random_questions(0, passages=40)), corpus, tmp_path)
    scores = system.scores(corpus)
    np.testing.assert_allclose(np.add.reduceat(scores, corpus.offsets[:-1]), 1)

    system.save(tmp_path)
    loaded.load(tmp_path)
    np.testing.assert_array_equal(loaded.scores(corpus), scores)

    alone = [
        system.scores(one(q.passage, q.question)) for q in corpus
    ]  # unanswered, and with a lexicon of its own
    np.testing.assert_allclose(np.concatenate(alone), scores, atol=1e-5)

    crowd = one(
        " and ".join(f"@entity{n}" for n in range(1000, 1600)), "@placeholder met @entity7777"
    )
    assert system.scores(crowd).sum() == pytest.approx(1)
