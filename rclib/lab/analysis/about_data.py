"""Notebook 01's tables and figures: the sizes of a data set, and where its answers are."""

import pandas as pd
import seaborn as sns

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis import published, statistics
from rclib.lab.analysis.plots import OURS, PUBLISHED, figure, say, show
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import BASELINES

MOST_QUESTIONS = 20_000  # a sample of this size gives any share to within a point
TELLING_TOKENS = ("-", "--", '"', "(", "'s", "n't", "$", ",", ".")
# How often Hermann et al. find the answer among the N most frequent entities, in %
AMONG_THE_COMMONEST = {
    "cnn": {1: 30.5, 2: 47.7, 3: 58.1, 5: 70.6, 10: 85.1},
    "dailymail": {1: 25.6, 2: 42.4, 3: 53.7, 5: 68.1, 10: 85.5},
}


def questions_to_describe(study: Study) -> tuple[Corpus, str]:
    """The training questions, or a sample if there are many, and what to call them."""
    split = _main_split(study.data)
    whole = study.data.splits[split]
    questions = _sample(study, whole)
    label = study.data.label_of(split)
    if len(questions) < len(whole):
        label += f", a random {len(questions):,} of {len(whole):,} questions"
    return questions, label


def _main_split(data: Dataset) -> str:
    """Data that is only for scoring has no train, and perhaps no dev."""
    for split in ("train", "dev"):
        if split in data.splits:
            return split
    return data.headline


def _sample(study: Study, corpus: Corpus) -> Corpus:
    return corpus.take(study.sample(corpus, MOST_QUESTIONS))


def table_1(study: Study) -> pd.DataFrame:
    """Our sizes, beside the paper's if the data is news. The cells are text."""
    if study.is_reference:  # which comes without its training questions
        return _shipped(study, "table_1")
    data = study.data
    ours: dict = {}
    for split in ("train", "dev", "test"):
        ours[f"{split} questions"] = len(data.splits.get(split, ()))
    ours |= statistics.sizes(data.splits[_main_split(data)]).mean().to_dict()

    table = pd.DataFrame(index=pd.Index(list(ours), name="measure"))
    table[f"Ours: {data.label}"] = [_size_as_text(size) for size in ours.values()]
    if published.beside(data) in published.TABLE_1:
        for corpus, sizes in published.TABLE_1.items():
            table[f"Paper: official {TITLES[corpus]}"] = [_size_as_text(size) for size in sizes]
    return table


def _size_as_text(size: float) -> str:
    return f"{size:,}" if isinstance(size, int) else f"{size:,.1f}"


def _shipped(study: Study, name: str) -> pd.DataFrame:
    table = study.shipped_table(name).drop(columns="data")
    # The file has a quote before a leading hyphen, which a spreadsheet would take for a formula.
    table["measure"] = table["measure"].str.replace("'-", "-")
    return table.set_index("measure")


def plot_sizes(measures: pd.DataFrame, label: str) -> None:
    columns = ["tokens per passage", "tokens per question", "entities"]
    axes = figure("How large the questions are", label, columns=3, height=3)
    for ax, column in zip(axes, columns, strict=True):
        has_few_values = measures[column].max() - measures[column].min() < 60
        sns.histplot(measures[column], bins=30, discrete=has_few_values, color=OURS, ax=ax)
        ax.set_ylabel("questions")
        ax.locator_params(axis="x", integer=True)


def plot_answers(rank: pd.Series, place: pd.Series, data: Dataset, label: str) -> None:
    """`rank` is each answer's by frequency. `place` is how far in it is first named, 0 to 1."""
    left, right = figure("The answer's frequency and position", label, columns=2)
    ranks = range(1, 11)
    shares = [100 * (rank <= n).mean() for n in ranks]
    left.plot(ranks, shares, "o-", color=OURS, label="ours (ties count as the higher rank)")
    corpus = published.beside(data)
    if corpus in AMONG_THE_COMMONEST:
        theirs = pd.Series(AMONG_THE_COMMONEST[corpus])
        source = f"Hermann et al., official {TITLES[corpus]}"
        left.plot(theirs, "D", color=PUBLISHED, label=source)
    left.set(xticks=ranks, xlabel="among the N commonest", ylim=(0, 104), ylabel="answers (%)")
    left.legend(loc="lower right")

    sns.histplot(100 * place, bins=20, binrange=(0, 100), stat="percent", color=OURS, ax=right)
    right.set(xlabel="first mention (% of the way through)", ylabel="answers (%)")


def compare_with_eval(study: Study) -> None:
    """Show and save how the training questions differ from those of `eval_path`."""
    data = study.data
    if study.is_reference:
        table = _shipped(study, "train_and_eval")
    elif "train" in data.splits and "eval" in data.splits:
        table = pd.DataFrame({split: _profile(study, split) for split in ("train", "eval")})
        divisor = table["eval"].where(table["eval"] > 0)
        table["difference (%)"] = 100 * (table["train"] / divisor - 1)
    else:
        say("There is nothing to compare here: that takes training questions and an eval_path.")
        return
    study.save_table("train_and_eval", table.rename_axis("measure"))
    show(table, f"train: {data.label}. eval: {data.eval_kind}")
    if max(len(data.splits.get(split, ())) for split in ("train", "eval")) > MOST_QUESTIONS:
        say(f"Scores and tokens are counted on at most {MOST_QUESTIONS:,} random questions.")

    is_token = table.index.str.endswith("per 1,000 tokens")
    gaps = table["difference (%)"][~is_token].abs()
    say(
        f"Of the sizes and baselines, the two differ most in {gaps.idxmax()}: "
        f"by {gaps.max():.0f}% of the eval figure."
    )


def _profile(study: Study, split: str) -> pd.Series:
    """A split's mean sizes, the baselines' scores on it, and how often some tokens occur in it."""
    whole = study.data.splits[split]
    profile = statistics.sizes(whole).mean()

    corpus = _sample(study, whole)
    for spec in map(study.spec, BASELINES):
        scores = spec.entry.make(spec.settings).scores(corpus)
        profile[f"{spec.plain_title.lower()} (%)"] = corpus.accuracy(scores)

    counts = pd.Series(corpus.word_counts(), corpus.store.lexicon)
    rates = 1000 * counts / counts.sum()
    profile["markers per 1,000 tokens"] = rates[corpus.store.is_marker].sum()
    for token in TELLING_TOKENS:
        profile[f"{token} per 1,000 tokens"] = rates.get(token, 0.0)
    return profile
