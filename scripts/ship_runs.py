"""Copy the runs of `cnn_full` to outputs/reference, small enough to ship.

    python scripts/ship_runs.py [NAME=VALUE]...

Every finished run on the data keeps its record and its predictions, rounded. The first seed of the
paper's recipe, and the recipe's run of each system in `WITH_WEIGHTS`, also keep their weights, a
reader's in half precision, and are scored again with those. Runs that are there already stay. It
also writes the questions without their words, and the hashes of the training articles.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rclib import Study
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, is_marker
from rclib.lab import reference_text
from rclib.lab.analysis.mistakes import rules
from rclib.lab.analysis.published import is_papers_recipe
from rclib.lab.runs.combinations import LEAST_AVERAGED, LEAST_MULTIPLIED
from rclib.lab.runs.finding import on_data
from rclib.lab.runs.record import FORMAT
from rclib.lab.runs.run import SHIPPED, Run
from rclib.lab.systems.table import WITH_ENSEMBLES
from rclib.util.checkpoints import load_tensors, save_tensors
from rclib.util.storage import atomic, read_json, stored, write_json

# The language model's are only its readout.
WITH_WEIGHTS = ("stanford_reader", "classifier", "match_reader", "masked_lm")
STEPS = 16  # to which the log of a probability is rounded: that moves it by at most 3%
VECTOR_STEPS = 64  # to which a word vector's values are rounded. Their spread is about 0.5.
BLANK = "_"
COMPRESSION = {"compression": "brotli", "compression_level": 11}
# Dictionary encoding stores each passage once, if its page is large enough for all of them.
DICTIONARY = {
    "use_dictionary": ["passage", "answer", "rule_category"],
    "dictionary_pagesize_limit": 1 << 26,
}


def ship(study: Study) -> None:
    shipped = {Run(file.parent).id for file in SHIPPED.glob("runs/*/run.json")}
    for run in on_data(study):
        if run.id not in shipped and run.record.kind not in ("blend", "transfer"):
            ship_run(study, run, SHIPPED / "runs")
    articles.save(SHIPPED / "articles.npz", articles.sketches(study.data.train))
    ship_questions(study)
    reference_text.write_checksums(study.data.reported)


def ship_run(study: Study, run: Run, runs: Path) -> None:
    is_recipe = run.name in WITH_WEIGHTS and not run.differences and not (runs / run.name).exists()
    is_papers = run.name == "stanford_reader" and is_papers_recipe(run.settings, study.data)
    has_weights = is_recipe or (is_papers and run.settings.seed == 0)
    with atomic(runs / (run.name if is_recipe else run.id)) as scratch:
        scratch.mkdir()
        record = run.record.model_copy(update={"format": FORMAT, "source": {}, "data_changes": {}})
        record.is_rounded = True
        record.least_kept = {
            corpus.fingerprint: least_kept(run, split, is_papers)
            for split, corpus in study.data.reported.items()
        }
        record.has_weights = has_weights or record.kind == "rule"  # which needs none
        if record.kind == "function":  # a notebook's, which is then known by its name alone
            record.kind = "predictions"
            record.system = record.name
            record.differences = {}
        if has_weights:
            run.system.save(scratch, **{"half": True} if record.kind == "reader" else {})
            drop_indents(scratch)
            compress_weights(scratch)
            if run.settings.train_fraction == 1:
                record.articles = "../../articles.npz"  # one file serves them all
            else:
                articles.save(scratch / record.articles, run.articles)
        write_json(scratch / "run.json", record.model_dump(mode="json"))

        for split, corpus in study.data.reported.items():
            if answers := run.stored(corpus):
                least = record.least_kept[corpus.fingerprint]
                scores = Run(scratch).system.scores(corpus) if has_weights else answers.scores
                replace(answers, scores=rounded(corpus, scores, least)).write(scratch, split)
                if split == "wide" or not has_weights:
                    drop_columns(scratch, split, with_probabilities=least < 1 or is_plain(run))


def drop_indents(folder: Path) -> None:
    """Of a reader's vocabulary, where they are a fifth of the file."""
    for file in folder.glob("vocabulary.json"):
        text = json.dumps(read_json(file), ensure_ascii=False, separators=(",", ":"))
        with stored(file) as smaller:
            smaller.write_text(text, encoding="utf-8")


def compress_weights(folder: Path) -> None:
    """Round a reader's word vectors, which are most of its weights, so that its zip compresses."""
    for file in folder.glob("weights.pt"):
        weights = load_tensors(file)
        weights["E.weight"] = (weights["E.weight"] * VECTOR_STEPS).round() / VECTOR_STEPS
        save_tensors(weights, file)
        with ZipFile(file) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with stored(file) as smaller, ZipFile(smaller, "w", ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)


def drop_columns(folder: Path, split: str, with_probabilities: bool) -> None:
    """The ids are most of a file's size, and questions.parquet has them in the same order."""
    columns = ["prediction", "position"]
    if with_probabilities:
        columns.append("probabilities")
    if split != "wide":
        columns.append("correct")
    for file in folder.glob(f"predictions/{split}-*.parquet"):
        table = pq.ParquetFile(file).read(columns)
        with stored(file) as smaller:
            pq.write_table(table, smaller, **COMPRESSION)


def is_plain(run: Run) -> bool:
    """Whether it is the first seed of a system's own recipe, or a notebook's function."""
    return not run.differences or run.record.kind == "function"


def least_kept(run: Run, split: str, is_papers: bool) -> float:
    """The probability below which a candidate's is dropped. The chosen one's never is.

    A blend multiplies them, and an ensemble only averages.
    """
    is_recipe = run.differences.keys() <= {"seed"} or is_papers
    if split != "wide" and (is_plain(run) or (run.name in WITH_WEIGHTS and is_recipe)):
        return LEAST_MULTIPLIED
    has_original_ids = not (run.settings.relabel or run.settings.shuffle_entities)
    in_table_2 = is_recipe or has_original_ids
    return LEAST_AVERAGED if in_table_2 and run.name in WITH_ENSEMBLES else 1


def rounded(corpus: Corpus, scores: np.ndarray, least: float) -> np.ndarray:
    """Scores of few distinct values, which compress well, and which give the same answers."""
    chosen = corpus.candidate_numbers() == corpus.spread(corpus.best(scores))
    is_kept = chosen | (scores >= least)
    kept = np.where(is_kept, scores, 0).clip(LEAST_MULTIPLIED)
    levels = np.round(np.log(kept) * STEPS)
    lost_its_lead = corpus.best(levels) != corpus.best(scores)  # by a tie that rounding made
    levels[chosen] += lost_its_lead
    return np.exp(levels / STEPS).astype(np.float32)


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
