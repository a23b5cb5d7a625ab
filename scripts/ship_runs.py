"""Copy the runs of `cnn_full` to outputs/reference, small enough to ship.

    python scripts/ship_runs.py [NAME=VALUE]...

Every finished run on the data keeps its record and its predictions, rounded. The recipe's run of each system in
`WITH_WEIGHTS` also keeps its weights, a reader's in half precision, and is scored again with those. Runs that are there
already stay. It also writes the questions without their words, and the hashes of the training articles.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rclib import Study
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, is_marker
from rclib.lab.analysis.mistakes import rules
from rclib.lab.analysis.published import TABLE_2
from rclib.lab.runs.run import SHIPPED, Run
from rclib.lab.systems.table import ENSEMBLE, PAPERS_RECIPE
from rclib.util.storage import atomic, read_json, stored, write_json

WITH_WEIGHTS = (
    "stanford_reader",
    "classifier",
    "match_reader",
    "masked_lm",
)  # the last one's are only its readout
STEPS = 16  # to which the log of a probability is rounded: that moves it by at most 3%
LEAST, LEAST_AVERAGED = 1e-4, 0.02
BLANK = "_"
COMPRESSION = {"compression": "brotli", "compression_level": 11}
# Dictionary encoding stores each passage once, if its page is large enough for all of them.
DICTIONARY = {
    "use_dictionary": ["passage", "answer", "rule_category"],
    "dictionary_pagesize_limit": 1 << 26,
}


def ship(study: Study) -> None:
    shipped = {Run(file.parent).id for file in SHIPPED.glob("runs/*/run.json")}
    for run in study.store.runs(data_hash=study.data_hash):
        if run.id not in shipped and not run.members and not run.code and "choices" in run.record:
            ship_run(study, run, SHIPPED / "runs")
    ship_articles(study)
    ship_questions(study)


def ship_run(study: Study, run: Run, runs: Path) -> None:
    has_weights = (
        run.name in WITH_WEIGHTS and not run.differences and not (runs / run.name).exists()
    )
    with atomic(runs / (run.name if has_weights else run.id)) as scratch:
        scratch.mkdir()
        is_rule = run.record["kind"] == "rule"  # which has no weights to leave out
        record = {
            key: value for key, value in run.record.items() if key != "source"
        }  # it holds while it replays
        write_json(
            scratch / "run.json",
            {**record, "id": run.id, "predictions_only": not (has_weights or is_rule)},
        )
        if has_weights:
            run.system.save(scratch, **{"half": True} if run.record["kind"] == "reader" else {})
            drop_indents(scratch)
        for split, corpus in study.data.reported.items():
            if answers := run.stored(corpus):
                scores = Run(scratch).system.scores(corpus) if has_weights else answers.scores
                replace(answers, scores=rounded(corpus, scores, least_kept(run, split))).write(
                    scratch, split
                )
                if split == "wide" or not has_weights:
                    drop_ids(scratch, split)


def drop_indents(folder: Path) -> None:
    """Of a reader's vocabulary, where they are a fifth of the file."""
    for file in folder.glob("vocabulary.json"):
        text = json.dumps(read_json(file), ensure_ascii=False, separators=(",", ":"))
        with stored(file) as smaller:
            smaller.write_text(text, encoding="utf-8")


def drop_ids(folder: Path, split: str) -> None:
    """They are most of a file's size, and questions.parquet has them in the same order."""
    extra = [] if split == "wide" else ["correct"]
    for file in folder.glob(f"predictions/{split}-*.parquet"):
        table = pq.read_table(file, columns=["prediction", *extra, "probabilities"])
        with stored(file) as smaller:
            pq.write_table(table, smaller, **COMPRESSION)


def least_kept(run: Run, split: str) -> float:
    """The probability below which a candidate's is dropped. A blend multiplies them, and an ensemble only averages."""
    is_recipe = run.differences.keys() <= {"seed"} or has_papers_recipe(run)
    if split != "wide" and (not run.differences or (run.name in WITH_WEIGHTS and is_recipe)):
        return LEAST
    in_table_2 = is_recipe or not run.settings.relabel
    return LEAST_AVERAGED if in_table_2 and run.name + ENSEMBLE in TABLE_2 else 1


def has_papers_recipe(run: Run) -> bool:
    wanted = PAPERS_RECIPE | {"attention": "bilinear"}
    return run.name == "stanford_reader" and all(
        getattr(run.settings, name) == wanted[name] for name in wanted
    )


def rounded(corpus: Corpus, scores: np.ndarray, least: float) -> np.ndarray:
    """Scores of few distinct values, which compress well, and which give the same answers."""
    chosen = corpus.candidate_numbers() == corpus.spread(corpus.best(scores))
    levels = np.round(np.log((scores * (chosen | (scores >= least))).clip(LEAST)) * STEPS)
    levels[chosen] += corpus.best(levels) != corpus.best(scores)
    return np.exp(levels / STEPS).astype(np.float32)


def ship_articles(study: Study) -> None:
    """One file serves all the runs that had every training passage."""
    for folder in (folder for name in WITH_WEIGHTS if (folder := SHIPPED / "runs" / name).exists()):
        record = read_json(folder / "run.json")
        if (
            record["corpus"] != study.data_hash
        ):  # it was trained on other passages, and keeps its own file
            continue
        fraction = record["settings"]["train_fraction"]
        record["articles"] = "../../articles.npz" if fraction == 1 else "articles.npz"
        articles.save(
            (folder / record["articles"]).resolve(),
            articles.sketches(study.data.train.sample(fraction, 0)),
        )
        write_json(folder / "run.json", {"differences": {}, **record})


def ship_questions(study: Study) -> None:
    data = study.data
    tables = [blanked(corpus).assign(split=split) for split, corpus in data.reported.items()]
    pd.concat(tables, ignore_index=True).to_parquet(
        SHIPPED / "questions.parquet", **COMPRESSION, **DICTIONARY
    )
    about = {"hash": study.data_hash, "description": data.describe(), "eval_kind": data.eval_kind}
    about["fingerprints"] = {split: corpus.fingerprint for split, corpus in data.reported.items()}
    write_json(
        SHIPPED / "data.json",
        about | {"labels": {split: data.label_of(split) for split in data.splits}},
    )


def blanked(corpus: Corpus) -> pd.DataFrame:
    """Questions with only their markers, their placeholder and the ends of their sentences."""

    def blank(text: str) -> np.ndarray:
        return np.array(
            [t if t == PLACEHOLDER or is_marker(t) else BLANK for t in text.split(" ")], object
        )

    store, rows = corpus.store, []
    for question, passage in zip(corpus, corpus.passages, strict=True):
        tokens, first, last = blank(question.passage), *store.first_sentences[passage : passage + 2]
        tokens[store.sentence_starts[first + 1 : last] - 1 - store.passage_starts[passage]] = "."
        rows.append(
            (question.id, " ".join(tokens), " ".join(blank(question.question)), question.answer)
        )
    table = pd.DataFrame(rows, columns=["id", "passage", "question", "answer"])
    return table.assign(rule_category=rules.categories(corpus))


if __name__ == "__main__":
    ship(Study("cnn_full", **dict(change.split("=", 1) for change in sys.argv[1:])))
