"""The paper's entity-centric classifier: LambdaMART over the feature templates (equation 1)."""

from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.data.examples import examples_of
from rclib.features import (
    COLUMNS,
    DIRECTIONS,
    feature_names,
    feature_table,
    needs_parses,
    sentences_that_can_match,
)
from rclib.ingest.parsers import Parser, choose_parser
from rclib.ingest.trees import Parses, parse_questions, parse_sentences
from rclib.lab.systems.functions import feature_column
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import opened, stored

REMEDY = "Delete the folder of that run, and run it again."
# The plainest reading of the paper has one word distance, and one indicator for "another entity or
# verb". Of these columns, `plain_templates` keeps only the one that `plain_distance` names.
RICHER_COLUMNS = (*COLUMNS["word_distance"], "with_verbs")
PLAIN_DISTANCES = {"nearest": "distance", "aligned": "aligned_distance"}


def needed_parses(corpus: Corpus, parser: Parser) -> Parses:
    """The questions' parses, and those of the passage sentences that can affect a feature."""
    questions = examples_of(corpus, parse_questions(corpus, parser))
    return parse_sentences(corpus, parser, sentences_that_can_match(questions))


class Classifier:
    """Boosted trees that rank a question's candidates, stopped where dev accuracy is best."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.templates = tuple(name for name in settings.features if name in COLUMNS)
        self.own = {}  # the user's features, by their columns
        for name in settings.features:
            if name not in COLUMNS:
                self.own[user_code.short(name)] = name

        self.parser = None
        self.lacks_parses = False
        if needs_parses(self.templates):
            self.parser = choose_parser(settings.parser, settings.parser_model, settings.device)
            self.lacks_parses = self.parser is None

        self.columns = feature_names(self.templates, parsed=self.parser is not None)
        if settings.plain_templates:
            left_out = set(RICHER_COLUMNS) - {PLAIN_DISTANCES[settings.plain_distance]}
            self.columns = [name for name in self.columns if name not in left_out]
        elif settings.plain_distance != "nearest":
            raise RclibError("`plain_distance` has no effect without `plain_templates`.")
        self.columns += list(self.own)
        if len(set(self.columns)) < len(self.columns):
            raise RclibError(
                f"Two features have one name, among {', '.join(self.columns)}. Rename yours."
            )
        if not self.columns:
            raise RclibError(
                "The template dependency_match needs a parser. Set `parser` to spacy or stanza."
            )
        self.forest: lgb.Booster

    def features(self, corpus: Corpus) -> pd.DataFrame:
        parses = needed_parses(corpus, self.parser) if self.parser else None
        table = feature_table(corpus, parses, self.templates)
        if self.settings.plain_templates and "with_verbs" in table:
            table["with_entities"] = table[["with_entities", "with_verbs"]].max(axis=1)
        own = {
            column: feature_column(name, corpus, self.settings.arguments)
            for column, name in self.own.items()
        }
        return table.assign(**own)[self.columns]

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        # LightGBM gives a tie to the earlier row, so the rows go in an order that says nothing.
        is_answer = train.candidate_numbers() == train.spread(train.answers)
        train_set = lgb.Dataset(
            self.features(train).to_numpy()[train.shuffled],
            label=is_answer[train.shuffled],
            group=train.candidate_counts,
            feature_name=self.columns,
        )
        dev_set = lgb.Dataset(
            self.features(dev).to_numpy(),
            label=np.zeros(dev.offsets[-1]),
            group=dev.candidate_counts,
        )

        def dev_accuracy(scores: np.ndarray, _: lgb.Dataset) -> tuple[str, float, bool]:
            return "accuracy", dev.accuracy(scores), True  # higher is better

        curves: dict[str, Any] = {}
        with machine.progress(total=self.settings.trees, desc="Boosting", unit=" trees") as bar:
            self.forest = lgb.train(
                self._options(),
                train_set,
                num_boost_round=self.settings.trees,
                valid_sets=[dev_set],
                valid_names=["dev"],
                feval=dev_accuracy,
                callbacks=[
                    lgb.early_stopping(self.settings.patience, verbose=False),
                    lgb.record_evaluation(curves),
                    lambda _: bar.update(),
                ],
            )
        accuracies = enumerate(curves["dev"]["accuracy"], start=1)
        return [{"trees": trees, "dev_accuracy": accuracy} for trees, accuracy in accuracies]

    def _options(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "objective": "lambdarank",
            "metric": "None",  # `fit` counts accuracy itself, with the same ties as everywhere else
            "lambdarank_norm": False,  # as in RankLib, which the paper used
            "lambdarank_truncation_level": 5,  # only the top of the ranking is scored
            "num_leaves": settings.leaves,
            "learning_rate": settings.shrinkage,
            "monotone_constraints": [DIRECTIONS.get(column, 0) for column in self.columns],
            "lambda_l2": 10.0,
            "feature_pre_filter": False,
            "seed": settings.seed,
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": machine.cores(),
            "verbosity": -1,
        }

    def scores(self, corpus: Corpus) -> np.ndarray:
        return corpus.softmax(self._predict(corpus))

    def contributions(self, corpus: Corpus) -> pd.DataFrame:
        """How much each template adds to each candidate's score (SHAP values)."""
        values = self._predict(corpus, pred_contrib=True)[:, :-1]  # the last is the base value
        by_column = pd.DataFrame(values, columns=self.columns)
        template_of = {column: name for name in COLUMNS for column in COLUMNS[name]}
        groups = np.array([template_of.get(column, column) for column in self.columns])
        return by_column.T.groupby(groups, sort=False).sum().T

    def _predict(self, corpus: Corpus, **options: Any) -> np.ndarray:
        rows = self.features(corpus).to_numpy()
        return np.asarray(self.forest.predict(rows, num_threads=machine.cores(), **options))

    def save(self, folder: Path) -> None:
        with stored(folder / "forest.txt") as scratch:
            scratch.write_text(self.forest.model_to_string(), encoding="utf-8")

    def load(self, folder: Path) -> None:
        with opened(folder / "forest.txt", REMEDY) as file:
            text = file.read_text(encoding="utf-8")
            is_whole = "\nend of parameters\n" in text and "\0" not in text
            if not is_whole:  # LightGBM would end the process
                raise ValueError(file)
            self.forest = lgb.Booster(model_str=text)
        if self.forest.feature_name() != self.columns:
            raise RclibError(
                f"The classifier in {folder} was trained with a parser that is not installed here."
            )
