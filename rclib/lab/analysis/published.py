"""Figures that other people published. Nothing here was measured by rclib. Accuracies are in %."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from rclib.config.settings import Settings
from rclib.features import TEMPLATES
from rclib.ingest.datasets import OFFICIAL_SIZES, Dataset
from rclib.lab.analysis.intervals import Estimate, wilson

CHEN, HERMANN, HILL = "Chen et al. 2016", "Hermann et al. 2015", "Hill et al. 2016"

# Chen et al.'s Table 1: train, dev and test questions; then, as means over train, tokens and
# sentences per passage, tokens per question, and entities.
TABLE_1 = {
    "cnn": (*OFFICIAL_SIZES["cnn"].values(), 761.8, 32.3, 12.5, 26.2),
    "dailymail": (*OFFICIAL_SIZES["dailymail"].values(), 813.1, 28.9, 14.3, 26.2),
}


class Score(NamedTuple):
    source: str
    cnn: tuple[float, float] | None  # dev, test
    dailymail: tuple[float, float] | None = None


# Chen et al.'s Table 2, and three more rows of Hermann et al.'s.
# `original_ids` marks a reader without relabeling.
TABLE_2 = {
    "max_frequency": Score(HERMANN, (30.5, 33.2), (25.6, 25.5)),
    "exclusive_frequency": Score(HERMANN, (36.6, 39.3), (32.7, 32.8)),
    "frame_rules": Score(HERMANN, (36.3, 40.2), (35.5, 35.5)),
    "word_distance": Score(HERMANN, (50.5, 50.9), (56.4, 55.5)),
    "deep_lstm": Score(HERMANN, (55.0, 57.0), (63.3, 62.2)),
    "uniform_reader": Score(HERMANN, (39.0, 39.4), (34.6, 34.4)),
    "attentive_reader": Score(HERMANN, (61.6, 63.0), (70.5, 69.0)),
    "impatient_reader": Score(HERMANN, (61.8, 63.8), (69.0, 68.0)),
    "window_memnet": Score(HILL, (58.0, 60.6)),
    "window_memnet_selfsup": Score(HILL, (63.4, 66.8)),
    "window_memnet_selfsup_ensemble": Score(HILL, (66.2, 69.4)),
    "classifier": Score(CHEN, (67.1, 67.9), (69.1, 68.3)),
    "stanford_reader original_ids": Score(CHEN, (72.5, 72.7), (76.9, 76.0)),
    "stanford_reader_ensemble original_ids": Score(CHEN, (76.2, 76.5), (79.5, 78.7)),
    "stanford_reader": Score(CHEN, (73.8, 73.6), (77.6, 76.6)),
    "stanford_reader_ensemble": Score(CHEN, (77.2, 77.6), (80.2, 79.2)),
}

# Later single models. The Gated-Attention Reader's figures are without its question flag.
LATER = {
    "attention_sum": Score("Kadlec et al. 2016", (68.6, 69.5), (75.0, 73.9)),
    "gated_attention": Score("Dhingra et al. 2017", (77.9, 77.9), (81.5, 80.9)),
}

# Chen et al.'s Table 3: the classifier's accuracy on CNN dev without each template
TABLE_3 = dict(zip(TEMPLATES, (67.1, 67.0, 63.7, 65.9, 60.5, 65.4, 66.0, 65.6), strict=True))

# Chen et al.'s Tables 5 and 6: for each category of their 100 CNN dev questions, how many it has,
# and how many of those the classifier and the reader got right.
TABLE_6 = {
    "exact_match": (13, 13, 13),
    "paraphrasing": (41, 32, 39),
    "partial_clue": (19, 14, 17),
    "multiple_sentences": (2, 1, 1),
    "coreference_error": (8, 4, 3),
    "ambiguous_hard": (17, 2, 1),
}
FINAL_PERCENT = 20  # of the questions, for which their conclusion (vi) sees poor prospects
SEEDS = 5  # behind each of their reader's scores

# Their reader and its training. A run that differs in one of these is not of their recipe.
RECIPE = {
    "rnn": "gru",
    "attention": "bilinear",
    "output_layer": False,
    "single_sentences": False,
    "predict_over": "entities",
    "relabel": True,
    "shuffle_entities": False,
    "embedding_init": "uniform",
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "batch_size": 32,
    "dropout": 0.2,
    "clip_norm": 10,
    "embedding_dim": 100,
    "vocabulary_size": 50_000,
    "epochs": 30,
    "max_updates": None,
    "train_fraction": 1,
}
HIDDEN_SIZES = {"cnn": 128, "dailymail": 256}
LEAST_PATIENCE = 5  # epochs with no gain on dev, after which we let a run end early
FULL_SIZE = 0.9  # of the official training questions. A corpus of all the stories has more.

# Hill et al. on the Children's Book Test (dev, test). rclib hides the candidates behind markers, so
# the memory network's row is their "candidates anonymised" one. The baselines do not depend on it.
CBT: dict[str, dict[str, tuple[float | None, float]]] = {
    "cbt_ne": {
        "max_frequency": (29.9, 33.5),
        "word_distance": (43.6, 39.8),
        "window_memnet_selfsup": (None, 58.1),
    },
    "cbt_cn": {
        "max_frequency": (27.3, 28.1),
        "word_distance": (37.1, 36.4),
        "window_memnet_selfsup": (None, 47.3),
    },
}


def reference(family: str | None) -> str:
    """The published corpus that a data set is shown beside: its own, or else CNN."""
    return family or "cnn"


def beside(data: Dataset) -> str | None:
    """The corpus whose published figures belong beside a data set's. The demo imitates CNN."""
    corpus = "cnn" if data.origin == "demo" else data.family
    return corpus if corpus in TABLE_1 or corpus in CBT else None


def accuracy(system: str, family: str | None, split: str, relabel: bool = True) -> float | None:
    """The published score of a system on the official dev or test set, if there is one."""
    corpus = reference(family)
    if "stanford" in system and not relabel:
        system += " original_ids"
    if corpus in CBT:
        scores = CBT[corpus].get(system)
    else:
        scores = getattr((TABLE_2 | LATER).get(system), corpus, None)
    if scores is None:
        return None
    dev, test = scores
    return {"dev": dev, "test": test}[split]


def is_full_size(data: Dataset) -> bool:
    """Whether a training set is about as large as that of the official corpus."""
    if "train" not in data.splits or data.family not in OFFICIAL_SIZES:
        return False
    return len(data.train) >= FULL_SIZE * OFFICIAL_SIZES[data.family]["train"]


def on_test(systems: Iterable[str], data: Dataset) -> Estimate:
    """The best published test score of some systems, with the official test set's interval.

    It is CNN's, unless the data is Daily Mail.
    """
    corpus = _news_corpus(data)
    best = max(accuracy(system, corpus, "test") or 0 for system in systems)
    return wilson(best, OFFICIAL_SIZES[corpus]["test"])


def in_table_6(system: str, categories: Iterable[str]) -> Estimate:
    """The published accuracy of `classifier` or `stanford_reader` on some categories."""
    column = {"classifier": 1, "stanford_reader": 2}[system]
    lines = [TABLE_6[category] for category in categories]
    questions = sum(line[0] for line in lines)
    right = sum(line[column] for line in lines)
    return wilson(100 * right / questions, questions)


def is_papers_recipe(settings: Settings, data: Dataset, ablated: Container[str] = ()) -> bool:
    """Whether a reader is trained as the paper says, to the end, but for what is `ablated`."""
    if settings.embeddings == "random":
        return False
    if settings.patience_epochs and settings.patience_epochs < LEAST_PATIENCE:
        return False
    wanted = RECIPE | {"hidden_size": HIDDEN_SIZES[_news_corpus(data)]}
    return all(
        getattr(settings, name) == value for name, value in wanted.items() if name not in ablated
    )


def _news_corpus(data: Dataset) -> str:
    return "dailymail" if data.family == "dailymail" else "cnn"
