import numpy as np
import pytest
import torch

from rclib.data.batches import plan_batches
from rclib.data.excerpts import Excerpts
from rclib.data.questions import Question, sentence_starts
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import SYSTEMS, entry
from rclib.train import Trainer
from tests.made import one, random_questions
from tests.training.helpers import READERS, TINY, started

SENTENCES = [
    "it rained all day .",
    "@entity1 stayed home .",
    "@entity2 sold a red boat .",
    "@entity3 saw the red boat .",
    "@entity2 slept .",
]


@pytest.mark.parametrize(
    ("answer", "tokens", "expected"),
    [
        ("@entity2", 1, [2]),
        ("@entity2", 7, [2, 3]),
        ("@entity1", 1, [1]),
        ("@entity2", 19, [1, 2, 3, 4]),
    ],
)
def test_the_answers_best_sentence_stays_then_its_rivals_and_last_those_with_no_entity(
    answer, tokens, expected
):
    corpus = one(" ".join(SENTENCES), "@placeholder sold red boat", answer)
    (plan,) = plan_batches(corpus, 1, grouped=False)
    for seed in range(20):
        (kept,) = Excerpts(corpus).shorten(plan, tokens, np.random.default_rng(seed)).kept
        words = corpus.store.lexicon[corpus.store.words[kept]]
        assert " ".join(words) == " ".join(SENTENCES[i] for i in expected)


@pytest.mark.parametrize("grouped", [False, True])
def test_an_excerpt_is_whole_sentences_of_its_passage_with_every_answer_under_its_own_marker(
    grouped,
):
    corpus = corpus_of(random_questions(1, passages=30, longest=200))
    rng = np.random.default_rng(0)
    batches = started(corpus=corpus).batches
    shortened = 0
    for whole in plan_batches(corpus, 8, grouped, for_excerpts=True):
        short = Excerpts(corpus).shorten(whole, 5, rng)
        full = batches.assemble(whole)
        part = batches.assemble(short)
        assert torch.equal(part.candidates, full.candidates)
        assert torch.equal(part.questions, full.questions)
        assert part.mentions[np.arange(whole.shape.B), part.answers].any(1).all()
        assert (part.entities >= 0).sum(1).max() == short.shape.M
        for i, row in zip(whole.positions, whole.passage, strict=True):
            kept = short.kept[row]
            places = kept[kept >= 0] - corpus.store.passage_starts[corpus.passages[i]]
            assert torch.equal(part.passages[row, : len(places)], full.passages[row, places])
            tokens = corpus[i].passage.split(" ")
            sentences = np.split(np.isin(range(len(tokens)), places), sentence_starts(tokens)[1:])
            assert all(each.all() or not each.any() for each in sentences)
            shortened += len(places) < len(tokens)
    assert shortened > 10


@pytest.mark.parametrize("name", READERS)
def test_every_reader_takes_excerpts_and_one_of_everything_is_the_passage(name):
    trainer = started(name, **SYSTEMS[name].fixed, group_by_passage=True)
    whole = trainer.plans[-1]

    def loss(plan):
        return trainer.reader.loss(trainer.batches.assemble(plan)).item()

    def excerpt(tokens):
        return trainer.excerpts.shorten(whole, tokens, np.random.default_rng(0))

    assert loss(excerpt(1000)) == pytest.approx(loss(whole))
    assert np.isfinite(loss(excerpt(1)))


def test_a_curriculum_divides_the_updates_evenly_and_scoring_reads_whole_passages(monkeypatch):
    corpus = corpus_of(random_questions(0, passages=20))
    update = Trainer.update
    shorten = Excerpts.shorten
    seen = []
    asked = []

    def watched_shorten(excerpts, plan, tokens, rng):
        asked.append(tokens)
        return shorten(excerpts, plan, tokens, rng)

    def watched_update(trainer, plan, rate):
        seen.append((plan.kept, rate))
        update(trainer, plan, rate)

    monkeypatch.setattr(Excerpts, "shorten", watched_shorten)
    monkeypatch.setattr(Trainer, "update", watched_update)
    settings = TINY.but(curriculum="5, 9,0", max_updates=6, cooldown=0.5, learning_rate=0.3)
    system = entry("stanford_reader").make(settings)
    system.fit(corpus, corpus, None)
    system.scores(corpus)
    assert asked == [5, 5, 9, 9]
    assert [kept is None for kept, _ in seen] == [False] * 4 + [True] * 2
    assert [rate for _, rate in seen] == pytest.approx([0.3, 0.3, 0.3, 0.3, 0.2, 0.1])


@pytest.mark.parametrize("name", READERS)
def test_every_reader_trains_on_an_excerpt_that_lacks_most_of_the_entities(name):
    passage = " ".join(f"@entity{n} ran ." for n in range(8))
    corpus = corpus_of([Question("a", passage, "@placeholder ran", "@entity7")])
    history = entry(name).make(TINY.but(curriculum="1", epochs=2)).fit(corpus, corpus, None)
    assert np.isfinite(history[-1]["train_loss"])
