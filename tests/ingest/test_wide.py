"""The split `wide`: nothing is trained or chosen on it, and nothing slow is asked it."""

import random

import pandas as pd

from rclib import Study, compare
from rclib.data.questions import Question
from rclib.ingest.prepare import corpus_of
from rclib.ingest.splits import set_aside_wide

SMALL = {"demo_passages": 100, "wide_questions": 20, "parser": "none"}


def article(number, ending=""):
    words = random.Random(number).choices([a + b for a in "abcdefghij" for b in "klmnopqrst"], k=60)
    return f"@entity1 {' '.join(words)} {ending}."


def divided(train, dev, size):
    """Each article has two questions. `train` and `dev` map names to passages."""
    rows = [(name, text, i) for name, text in (train | dev).items() for i in range(2)]
    whole = corpus_of(
        Question(f"{name}-{i}", text, "@placeholder" + " x" * i, "@entity1")
        for name, text, i in rows
    )
    splits = {
        "train": whole.take(slice(2 * len(train))),
        "dev": whole.take(slice(2 * len(train), None)),
    }
    set_aside_wide(splits, size, [])
    return {split: {id.split("-")[0] for id in corpus.ids} for split, corpus in splits.items()}


def test_whole_articles_are_moved_and_the_choice_survives_a_few_more_stories():
    train, dev = {f"a{n}": article(n) for n in range(200)}, {"d": article(-999)}
    found = divided(train, dev, 30)
    assert len(found["wide"]) == 15 and found["train"] == train.keys() - found["wide"]
    assert len(divided(train | {"new": article(500)}, dev, 30)["wide"] & found["wide"]) >= 14
    assert len(divided(train, dev, 20_000)["wide"]) == 20  # a tenth


def test_no_near_copy_links_wide_to_train_or_dev():
    train = {f"{copy}{n}": article(n, f"updated {copy} ") for n in range(100) for copy in "ab"}
    found = divided(train, {f"d{n}": article(n, "first edition ") for n in range(50)}, 40)
    numbers = {split: {int(name[1:]) for name in names} for split, names in found.items()}
    assert len(numbers["wide"]) > 4 and not numbers["wide"] & (numbers["train"] | numbers["dev"])


def test_every_system_answers_it_and_a_sample_limits_a_function():
    study = Study("demo", **SMALL)
    wide = study.data.splits["wide"]
    assert not set(study.data.train.ids) & set(wide.ids)

    def mine(question):
        return question.candidates[0]

    runs = [study.run("classifier"), study.run(mine), study.run(mine, sample=5)]
    results = pd.read_csv(study.folder / "results.csv").query("split == 'wide'")
    assert list(results.n) == [len(wide), len(wide), 5]
    assert all(compare(study, *runs)["wide difference"][1:])
