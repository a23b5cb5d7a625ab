"""Tables of the runs that have been made, such as the paper's Table 2. Nothing here trains."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rclib.config.settings import in_words
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis import published
from rclib.lab.analysis.intervals import Estimate, accuracy, paired
from rclib.lab.runs.run import Run
from rclib.lab.runs.spec import label
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import ENSEMBLE, PAPER, SYSTEMS

NOT_RUN = "not run"
WITHOUT_VECTORS = (  # published with no pretrained word vectors
    *("deep_lstm", "uniform_reader", "attentive_reader", "impatient_reader"),
    *("window_memnet", "window_memnet_selfsup", "attention_sum"),
)
PAPERS_READER = "Stanford reader, the paper's recipe"


@dataclass(frozen=True)
class Row:
    """A system's runs, one for each seed. It has none if the system has not been run."""

    title: str
    system: str
    runs: Sequence[Run]
    relabel: bool = True

    @property
    def is_reader(self) -> bool:
        """Whether it is a neural reader, whose score varies with its seed."""
        return bool(self.runs) and "updates" in self.runs[0].history

    @property
    def warning(self) -> str:
        return self.runs[0].warning if self.runs else ""

    def scored(self, corpus: Corpus) -> np.ndarray:
        """A mask of the questions that are in the score of all its runs."""
        return np.all([run.scored(corpus) for run in self.runs] or [np.zeros(len(corpus))], axis=0)

    def parts(self, data: Dataset) -> dict[str, Corpus]:
        """Its scored questions, for each split that has any. `wide` counts only if its answers are stored."""
        has_wide = "wide" in data.splits and all(
            run.stored(data.splits["wide"]) for run in self.runs
        )
        splits = data.reported if has_wide else data.scored
        return {
            split: part
            for split, corpus in splits.items()
            if (part := corpus.take(self.scored(corpus)))
        }

    def correct(self, corpus: Corpus) -> np.ndarray:
        """For each question, the share of the runs that get it right."""
        return np.mean([run.correct(corpus) for run in self.runs], axis=0)

    def accuracy(self, corpus: Corpus) -> Estimate:
        """On those of the questions that it scores."""
        return accuracy(self.correct(corpus.take(self.scored(corpus))))

    def spread(self, corpus: Corpus) -> float | None:
        """The standard deviation over seeds."""
        return (
            float(np.std([run.accuracy(corpus) for run in self.runs], ddof=1))
            if len(self.runs) > 1
            else None
        )

    def published(self, data: Dataset, split: str) -> float | None:
        name, corpus = self.runs[0].name if self.runs else self.system, published.beside(data)
        return (
            published.accuracy(name.removesuffix("_from_elsewhere"), corpus, split, self.relabel)
            if corpus
            else None
        )


def difference(a: Row, b: Row, corpus: Corpus, *like: Row) -> Estimate | None:
    """a less b, paired on the questions that both score, and widened by how much a reader varies with its seed.

    That variance is pooled over a, b and any rows `like` them. If none has two seeds, it is left out.
    """
    if not (common := corpus.take(a.scored(corpus) & b.scored(corpus))):
        return None
    value, low, high = paired(a.correct(common), b.correct(common), common.passages)
    margin = max(high - value, value - low)  # one end may have been cut at 100
    seeded = {
        frozenset(row.runs): row
        for row in (a, b, *like)
        if len(row.runs) > 1 and row.scored(common).all()
    }
    if freedom := sum(len(runs) - 1 for runs in seeded):
        variance = (
            sum((len(runs) - 1) * (row.spread(common) or 0) ** 2 for runs, row in seeded.items())
            / freedom
        )
        error = math.sqrt(sum(variance / len(row.runs) for row in (a, b) if row.is_reader))
        margin = math.hypot(margin, stats.t.ppf(0.975, freedom) * error)
    return Estimate(value, max(value - margin, -100), min(value + margin, 100))


def row_of(*runs: Run) -> Row:
    """The row of one run, or of several that differ only in their seed."""
    first = runs[0]
    return Row(
        first.group_title if runs[1:] else first.title,
        first.record["system"],
        runs,
        first.settings.relabel,
    )


def exact_row(study: Study, system: Any, variant: str | None = None, **changes: Any) -> Row:
    """The stored runs with exactly these settings, over the seeds that the study asks for."""
    if runs := list(filter(None, study.seeds(system, variant, **changes).values())):
        return row_of(*runs)
    spec = study.spec(system, variant, **changes)
    return Row(spec.title, spec.system, [], spec.settings.relabel)


def find_row(study: Study, system: Any, variant: str | None = None) -> Row:
    """`exact_row` or, if that is empty, the system's newest run, whose title says how it differs."""
    row = exact_row(study, system, variant)
    return row_of(run) if not row.runs and (run := study.find(system, variant)) else row


def ensemble_row(study: Study, members: Row) -> Row:
    if len(members.runs) > 1:
        return row_of(study.ensemble(members.runs))
    return Row(f"{members.title}, ensemble", members.system + ENSEMBLE, [], members.relabel)


def papers_row(study: Study, variant: str = "papers_recipe", **changes: Any) -> Row:
    """The reader's runs that follow the paper's recipe to its end. Only these may decide a verdict."""
    row = exact_row(study, "stanford_reader", variant, **changes)
    ablated = dict(changes)
    if variant == "papers_tanh":
        ablated["attention"] = "tanh"
    runs = [
        run for run in row.runs if published.is_papers_recipe(run.settings, study.data, ablated)
    ]
    title = label(PAPERS_READER, {name: in_words(value) for name, value in ablated.items()})
    return replace(row, title=title, runs=runs)


def papers_ensemble(study: Study) -> Row:
    return replace(ensemble_row(study, papers_row(study)), title=f"{PAPERS_READER}, ensemble")


def table_2_rows(study: Study) -> list[Row]:
    """The reader with the paper's recipe if it has been run, the paper's rows in its order, and then the user's.

    Of the paper's rows, one with no run is kept if it could be trained here.
    """
    leading = [row for row in (papers_row(study), papers_ensemble(study)) if row.runs]
    rows = []
    for system in PAPER:
        for variant in ("original_ids", None) if system == "stanford_reader" else (None,):
            rows.append(find_row(study, system, variant))
            if system + ENSEMBLE in published.TABLE_2:
                rows.append(ensemble_row(study, rows[-1]))
    already_shown = [
        list(row.runs) for row in leading
    ]  # where the data set's recipe is the paper's
    rows = leading + [row for row in rows if list(row.runs) not in already_shown]
    shown = {run for row in rows for run in row.runs}
    rows += [row_of(run) for run in study.extras() if run not in shown]
    can_train = "train" in study.data.splits and not study.settings.trained_on
    return list({row.title: row for row in rows if row.runs or can_train}.values())


def measured(study: Study, name: str, measure: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """A table that needs the questions' text: what `measure` returns or, with no text, the shipped one. It is saved."""
    if study.data.has_text:
        table = measure().reset_index()
        if "split" not in table:
            table["split"] = study.data.headline
    else:
        table = study.shipped_table(name).fillna({"warning": ""})
    if len(table):
        study.save_table(name, table.set_index(table.columns[0]))
    return table


def warning_of(runs: Iterable[Run | Row]) -> str:
    """The warnings that must stand beside any figure of these runs, each after its run's title."""
    return " ".join(f"{run.title}: {run.warning}" for run in runs if run.warning)


def coverage(n: int, questions: Sized) -> str:
    """What follows a figure that is on only n of some questions."""
    return f" (n = {n:,}; {len(questions) - n:,} left out)" if n < len(questions) else ""


def score_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """Ours with 95% intervals and, in columns of their own, any published scores for this task."""
    family, cells = published.beside(data), {}
    for row in rows:
        cells[row.title] = line = dict[tuple[str, str], Any]()
        for split, corpus in data.reported.items():
            ours, part = (
                f"Ours: {data.eval_kind if split == 'eval' else data.label}",
                row.parts(data).get(split),
            )
            score = f"{row.accuracy(part)}{coverage(len(part), corpus)}" if part else NOT_RUN
            line[ours, f"{split} (n = {len(corpus):,})"] = score
            if part:
                as_text = pd.DataFrame(
                    [run.text_scores(part) for run in row.runs]
                ).mean()  # exact match and F1
                line |= {(ours, f"{split} {name}"): value for name, value in as_text.items()}
        if family:
            line |= {
                (f"Published: official {TITLES[family]}", s): row.published(data, s)
                for s in ("dev", "test")
            }
        if row.warning:
            line["Warning", ""] = row.warning
    return pd.DataFrame.from_dict(cells, orient="index")


def long_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """The same figures as numbers, a line for each row and split."""
    lines = []
    for row in rows:
        ids = " ".join(run.id for run in row.runs)
        for split, part in row.parts(data).items():
            figures = (len(part), len(row.runs), *row.accuracy(part), row.spread(part))
            lines.append(
                (row.title, split, *figures, ids, len(data.splits[split]) - len(part), row.warning)
            )
    columns = [
        "system",
        "split",
        "n",
        "runs",
        "value",
        "low",
        "high",
        "seed_sd",
        "run_names",
        "left_out",
        "warning",
    ]
    return pd.DataFrame(lines, columns=columns).set_index("system")


def trained_on_wide(study: Study) -> pd.DataFrame:
    """The shipped runs that were made before `wide` was taken out of train, with their training sizes."""
    sizes = {}
    for run in study.store.runs(data_hash=study.data_hash):
        if run.record["corpus"] != study.data_hash:
            sizes[run.title] = run.record["train_questions"]
    return pd.Series(sizes, name="training questions", dtype=int).sort_values().to_frame()


def run_table(rows: Sequence[Row]) -> pd.DataFrame:
    """How each learned row was trained. A run that was trained elsewhere may not say."""
    lines = {}
    for row in rows:
        if row.runs and len((run := row.runs[0]).history):
            size = f"{run.record['train_questions']:,}" if "train_questions" in run.record else ""
            line = {"seeds": len(row.runs), "training questions": size, "epochs": ""}
            if row.is_reader:
                epochs = run.history.epoch.iloc[-1]
                remark = (
                    ", still rising" if any(is_rising(each.history) for each in row.runs) else ""
                )
                line["epochs"] = (
                    f"{epochs:.3g}{', stopped by its budget' if epochs < run.settings.epochs else remark}"
                )
                line |= (
                    {"trained with": ", ".join(notes)}
                    if (notes := training_notes(run.record))
                    else {}
                )
            lines[row.title] = line | {
                "seconds": run.record.get("seconds"),
                "computed on": run.record.get("path"),
            }
    return pd.DataFrame(lines).T


def training_notes(record: Mapping[str, Any]) -> list[str]:
    """What a reader's training had that no published recipe for it has. `docs/differences.md` explains each."""
    had, ours = record["settings"], SYSTEMS.get(record["system"])
    notes = {
        "Muon": had.get("optimizer") == "muon",
        "GloVe": record["system"] in WITHOUT_VECTORS
        and had.get("embeddings", "random") != "random",
        "weight decay": had.get("weight_decay"),
        "a cooldown": had.get("cooldown"),
        "frozen rare words": had.get("trained_words") is not None,
        "a curriculum of excerpts": any(had.get("curriculum", ())),
        f"{had.get('shuffled_markers')} markers shuffled": had.get("shuffle_entities")
        and had.get("shuffled_markers"),
        "a softmax over entities": ours and ours.defaults and had.get("predict_over") == "entities",
    }
    return [note for note, applies in notes.items() if applies]


def is_rising(history: pd.DataFrame | Sequence[dict[str, float]]) -> bool:
    """Whether a reader was at its best on dev when its training ended."""
    scores = pd.DataFrame(history, columns=["updates", "dev_accuracy"]).dropna().dev_accuracy
    return len(scores) > 1 and scores.iloc[-1] > scores.iloc[:-1].max()
