"""Tables of the runs that have been made, such as the paper's Table 2. Nothing here trains."""

from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import pandas as pd

from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis import published
from rclib.lab.analysis.intervals import Estimate, wilson
from rclib.lab.analysis.rows import Row
from rclib.lab.runs.record import Record
from rclib.lab.runs.result import Result
from rclib.lab.runs.results import TEXT_SCORES, scores
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import SYSTEMS

NOT_RUN = "not run"
COLUMNS = [
    *("system", "split", "n", "runs", "value", "low", "high", "seed_sd"),
    *("run_names", "left_out", "warning", "notes", "name"),
]
WITHOUT_VECTORS = (  # published with no pretrained word vectors
    *("deep_lstm", "uniform_reader", "attentive_reader", "impatient_reader"),
    *("window_memnet", "window_memnet_selfsup", "attention_sum"),
)


def long_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """A line for each row and split: the mean accuracy over its seeds, with a 95% interval."""
    lines = []
    for row in rows:
        for split, answers in scores(row.runs, data).groupby("split", sort=False):
            seeds_that_score = answers.groupby("question").run.transform("size")
            answers = answers[seeds_that_score == len(row.runs)]
            if answers.empty:
                continue
            n = len(answers) // len(row.runs)
            by_seed = 100 * answers.groupby("run").correct.mean()
            line = {"system": row.title, "split": split, "n": n, "runs": len(row.runs)}
            line |= wilson(by_seed.mean(), n)._asdict()
            line["seed_sd"] = by_seed.std()
            line["run_names"] = " ".join(run.id for run in row.runs)
            line["left_out"] = len(data.splits[str(split)]) - n
            line["warning"] = row.warning
            line["notes"] = " ".join(row.runs[0].notes)
            line["name"] = row.system
            lines.append(line | answers.filter(TEXT_SCORES).mean().to_dict())
    return pd.DataFrame(lines, columns=None if lines else COLUMNS).set_index("system")


def cells(line: Any, data: Dataset) -> dict[str, str]:
    """One line of `long_table` as text, by the heading of each column."""
    corpus = data.splits[line.split]
    accuracy = Estimate(line.value, line.low, line.high)
    found = {heading(line.split, corpus): f"{accuracy}{coverage(line.n, corpus)}"}
    for name, title in zip(TEXT_SCORES, ("EM", "F1"), strict=True):
        if pd.notna(value := getattr(line, name, None)):
            found[f"{line.split} {title}"] = f"{value:.1f}"
    return found


def heading(split: str, questions: Sized) -> str:
    return f"{split} (n = {len(questions):,})"


def coverage(n: int, questions: Sized) -> str:
    """What follows a figure that is on only n of some questions."""
    return f" (n = {n:,})" if n < len(questions) else ""


def score_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """Ours with 95% intervals and, in columns of their own, any published scores for this task."""
    family = published.beside(data)
    table = {}
    for row in rows:
        measured = {line.split: line for line in long_table([row], data).itertuples()}
        line: dict[tuple[str, str], Any] = {}
        for split, corpus in data.reported.items():
            ours = f"Ours: {data.eval_kind if split == 'eval' else data.label}"
            texts = {heading(split, corpus): NOT_RUN}
            if split in measured:
                texts = cells(measured[split], data)
            line |= {(ours, name): text for name, text in texts.items()}
        for split in ("dev", "test") if family else ():
            line[f"Published: official {TITLES[str(family)]}", split] = row.published(data, split)
        remarks = [row.warning, *(row.runs[0].notes if row.runs else [])]
        if any(remarks):
            line["Warning", ""] = " ".join(remarks).strip()
        table[row.title] = line
    return pd.DataFrame.from_dict(table, orient="index")


def measured(study: Study, name: str, measure: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """A table that needs the text: what `measure` returns, or the shipped one. It is saved."""
    if study.data.has_text:
        table = measure().reset_index()
        if "split" not in table:
            table["split"] = study.data.headline
    else:
        table = study.shipped_table(name).fillna({"warning": ""})
    if len(table):
        study.save_table(name, table.set_index(table.columns[0]))
    return table


def warning_of(runs: Iterable[Result | Row]) -> str:
    """The warnings that must stand beside any figure of these runs, each after its run's title."""
    return " ".join(f"{run.title}: {run.warning}" for run in runs if run.warning)


def trained_on_wide(study: Study) -> pd.DataFrame:
    """The shipped runs that were made before `wide` was taken out of train, with their sizes."""
    sizes = {}
    for run in study.store.runs() if study.is_reference else []:
        if run.record.corpus != study.data_hash:
            sizes[run.title] = run.record.train_questions
    return pd.Series(sizes, name="training questions", dtype=int).sort_values().to_frame()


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
