"""Tables of the runs that have been made, such as the paper's Table 2. Nothing here trains."""

from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis import published
from rclib.lab.analysis.intervals import Estimate, wilson
from rclib.lab.analysis.rows import SHIPPED, Row, ShippedQuestions
from rclib.lab.runs.record import Record
from rclib.lab.runs.result import Result
from rclib.lab.runs.results import TEXT_SCORES, scores
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import SYSTEMS

NOT_RUN = "not run"
COLUMNS = [
    *("system", "split", "n", "runs", "value", "low", "high", "seed_sd"),
    *("run_names", "left_out", "warning", "notes", "name", "shipped"),
]
WITHOUT_VECTORS = (  # published with no pretrained word vectors
    *("deep_lstm", "uniform_reader", "attentive_reader", "impatient_reader"),
    *("window_memnet", "window_memnet_selfsup", "attention_sum"),
)


def long_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """A line for each row and split: the mean accuracy over its seeds, with a 95% interval."""
    lines = [line for row in rows for line in _lines(row, data)]
    return pd.DataFrame(lines, columns=None if lines else COLUMNS).set_index("system")


def _lines(row: Row, data: Dataset) -> list[dict[str, Any]]:
    questions = row.questions(data)
    lines = []
    for split, answers in scores(row.runs, questions).groupby("split", sort=False):
        if row.is_shipped and split == "eval":  # the study's own eval may be anything
            continue
        seeds_that_score = np.bincount(answers.question)[answers.question]
        answers = answers[seeds_that_score == len(row.runs)]
        if answers.empty:
            continue
        n = len(answers) // len(row.runs)
        by_seed = 100 * answers.groupby("run").correct.mean()
        line = {"system": row.title, "split": split, "n": n, "runs": len(row.runs)}
        line |= wilson(by_seed.mean(), n)._asdict()
        line["seed_sd"] = by_seed.std()
        line["run_names"] = " ".join(run.id for run in row.runs)
        line["left_out"] = len(questions.splits[str(split)]) - n
        line["warning"] = row.warning
        line["notes"] = " ".join(row.runs[0].notes)
        line["name"] = row.system
        line["shipped"] = row.is_shipped
        lines.append(line | answers.filter(TEXT_SCORES).mean().to_dict())
    return lines


def cells(line: Any, data: Dataset) -> dict[str, str]:
    """One line of `long_table` as text, by the heading of each column."""
    corpus = data.splits[line.split]
    accuracy = Estimate(line.value, line.low, line.high)
    found = {heading(line.split, corpus): f"{accuracy}{coverage(line.n, corpus)}"}
    for name, title in zip(TEXT_SCORES, ("EM", "F1"), strict=True):
        value = getattr(line, name, None)
        if pd.notna(value):
            found[f"{line.split} {title}"] = f"{value:.1f}"
    return found


def heading(split: str, questions: Sized) -> str:
    return f"{split} (n = {len(questions):,})"


def coverage(n: int, questions: Sized) -> str:
    """What follows a figure that is on n questions, where those are not all of `questions`."""
    return f" (n = {n:,})" if n != len(questions) else ""


def name_of(data: Dataset, split: str) -> str:
    """What a sentence or a column calls a split. What systems were trained on is left to `note`."""
    if split != "eval":
        return data.label_of(split)
    name = f"{len(data.splits[split]):,} {data.eval_kind}"
    return name + SHIPPED if isinstance(data, ShippedQuestions) else name


def note(data: Dataset, shown: Iterable[Result | Row] = ()) -> str:
    """What is said once for a table or a figure: the training data, and each warning."""
    sentences = []
    if "eval" in data.splits and ("train" in data.splits or not data.has_text):
        sentences.append(f"Training data: {data.label}.")
    warned: dict[str, list[str]] = {}
    for each in shown:
        if each.warning:
            warned.setdefault(each.warning, []).append(each.title)
    for warning, titles in warned.items():
        sentences.append(f"{'; '.join(titles)}: {warning}")
    return " ".join(sentences)


def score_table(rows: Sequence[Row], data: Dataset, with_warnings: bool = True) -> pd.DataFrame:
    """Ours with 95% intervals and, in columns of their own, any published scores for this task."""
    family = published.beside(data)
    table = {}
    for row in rows:
        by_split = {line.split: line for line in long_table([row], data).itertuples()}
        line: dict[tuple[str, str], Any] = {}
        for split, corpus in data.reported.items():
            kind = data.eval_kind if split == "eval" else data.label
            texts = {heading(split, corpus): NOT_RUN}
            if split in by_split:
                texts = cells(by_split[split], data)
            for name, text in texts.items():
                line[f"Ours: {kind}", name] = text
        if family:
            for split in ("dev", "test"):
                line[f"Published: official {TITLES[family]}", split] = row.published(data, split)
        if row.runs and with_warnings and (row.warning or row.runs[0].notes):
            line["Warning", ""] = " ".join([row.warning, *row.runs[0].notes]).strip()
        table[row.title] = line
    return pd.DataFrame.from_dict(table, orient="index")


def measured(study: Study, name: str, measure: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """A table that needs the text: what `measure` returns, or the shipped one."""
    if not study.data.has_text:
        return study.shipped_table(name).fillna({"warning": ""})
    table = measure().reset_index()
    if "split" not in table:
        table["split"] = study.data.headline
    return table


def warning_of(runs: Iterable[Result | Row]) -> str:
    """For a saved table: the warnings of these runs, each after its run's title."""
    return " ".join(f"{run.title}: {run.warning}" for run in runs if run.warning)


def run_table(rows: Sequence[Row]) -> pd.DataFrame:
    """How each learned row was trained. A run that was trained elsewhere may not say."""
    lines = {}
    for row in rows:
        if not row.runs or not row.runs[0].record.history:
            continue
        record = row.runs[0].record
        line: dict[str, Any] = {"seeds": len(row.runs)}
        line["training questions"] = f"{record.train_questions:,}" if record.train_questions else ""
        line["epochs"] = _epochs(row) if row.is_reader else ""
        if notes := training_notes(record):
            line["trained with"] = ", ".join(notes)
        line["seconds"] = record.seconds
        line["computed on"] = record.path
        lines[row.title] = line
    return pd.DataFrame(lines).T


def _epochs(row: Row) -> str:
    run = row.runs[0]
    epochs = run.history.epoch.iloc[-1]
    if epochs < run.settings.epochs:
        return f"{epochs:.3g}, stopped early"
    if any(is_rising(each.history) for each in row.runs):
        return f"{epochs:.3g}, still rising"
    return f"{epochs:.3g}"


def training_notes(record: Record) -> list[str]:
    """What a reader's training had that no published recipe for it has. See docs/differences.md."""
    had = record.settings
    was_over_vocabulary = record.system in SYSTEMS and SYSTEMS[record.system].defaults
    shuffled = had.get("shuffled_markers")
    notes = {
        "Muon": had.get("optimizer") == "muon",
        "GloVe": record.system in WITHOUT_VECTORS and had.get("embeddings") != "random",
        "weight decay": had.get("weight_decay"),
        "a cooldown": had.get("cooldown"),
        "frozen rare words": had.get("trained_words") is not None,
        "a curriculum of excerpts": any(had.get("curriculum", ())),
        f"{shuffled} markers shuffled": shuffled and had.get("shuffle_entities"),
        "a softmax over entities": was_over_vocabulary and had.get("predict_over") == "entities",
    }
    return [note for note, applies in notes.items() if applies]


def is_rising(history: pd.DataFrame | Sequence[dict[str, float]]) -> bool:
    """Whether a reader was at its best on dev when its training ended."""
    curve = pd.DataFrame(history, columns=["updates", "dev_accuracy"]).dropna().dev_accuracy
    return len(curve) > 1 and curve.iloc[-1] > curve.iloc[:-1].max()
