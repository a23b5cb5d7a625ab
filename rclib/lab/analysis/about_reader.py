"""Notebook 03's views of a reader: its network, settings, learning curve and attention."""

from itertools import groupby

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.lab.analysis import recipes, statistics, tables
from rclib.lab.analysis.passages import passage_html
from rclib.lab.analysis.plots import OURS, duration, figure, say, show, show_html
from rclib.lab.analysis.rows import row_of
from rclib.lab.runs.result import Result
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.study import Study

BOXES = {  # name: (x, y, text)
    "passage": (0, 5, "passage\n[B, T]"),
    "question": (1, 5, "question\n[B, L]"),
    "passage words": (0, 4, "word vectors $E$\n[B, T, d]"),
    "question words": (1, 4, "word vectors $E$\n[B, L, d]"),
    "p": (0, 3, "bidirectional GRU, every state\n$\\tilde{p}_i$  [B, T, h]"),
    "q": (1, 3, "bidirectional GRU, last states\n$q$  [B, h]"),
    "alpha": (1, 2, "attention, softmax of $q^\\top W_s \\tilde{p}_i$\n$\\alpha_i$  [B, T]"),
    "o": (0, 1, "weighted sum of the $\\tilde{p}_i$\n$o$  [B, h]"),
    "scores": (0, 0, "scores $W_a^\\top o$\n[B, C]"),
    "answer": (1, 0, "the best candidate\n[B]"),
}
ARROWS = [
    ("passage", "passage words"),
    ("question", "question words"),
    ("passage words", "p"),
    ("question words", "q"),
    ("p", "alpha"),
    ("q", "alpha"),
    ("p", "o"),
    ("alpha", "o"),
    ("o", "scores"),
    ("scores", "answer"),
]
# The settings that matter to a score, in the order of the table
MEANINGS = {
    "embeddings": "where the word vectors start",
    "embedding_dim": "numbers in a word vector",
    "train_embeddings": "whether the word vectors are trained",
    "trained_words": "only this many of the commonest words are trained",
    "vocabulary_size": "words that have a vector",
    "rnn": "the recurrent unit",
    "hidden_size": "units in each direction",
    "attention": "how a token is scored against the question",
    "output_layer": "a further layer before the prediction",
    "predict_over": "what the last softmax is over",
    "relabel": "entities are numbered by first mention",
    "shuffle_entities": "entities are numbered at random in each batch",
    "optimizer": "the update rule",
    "learning_rate": "the size of a step",
    "bilinear_rate": "the attention's rate, as a share of that",
    "halve_after": "the rate is halved in each epoch after this one",
    "cooldown": "the last share of training, in which the rate falls to zero",
    "batch_size": "questions in an update",
    "epochs": "passes over the training questions",
    "max_updates": "training stops after this many updates",
    "train_fraction": "the share of the training passages that is used",
    "dropout": "the share of each word vector that is dropped in training",
    "weight_decay": "how hard the weights are pulled to zero",
    "curriculum": "training goes from short excerpts to long ones; 0 is whole passages",
    "copy_init": "our aid: at first, attending to a marker predicts it",
    "attention_loss": "our aid: a further loss, for attending to the answer",
}


def draw_network() -> None:
    ax = figure("The Stanford reader", "", height=6)
    ax.set(xlim=(-0.55, 1.55), ylim=(-0.5, 5.5))
    ax.axis("off")
    look = {"boxstyle": "round", "facecolor": "aliceblue", "edgecolor": OURS}
    frames = {}
    for name, (x, y, text) in BOXES.items():
        box = ax.text(x, y, text, parse_math=True, ha="center", va="center", size=13, bbox=look)
        frames[name] = box.get_bbox_patch()
    for start, end in ARROWS:
        arrow = {"arrowstyle": "-|>", "color": "black"}
        arrow |= {"patchA": frames[start], "patchB": frames[end]}
        ax.annotate("", BOXES[end][:2], BOXES[start][:2], arrowprops=arrow)


def settings_that_matter(spec: Spec) -> pd.DataFrame:
    """Those of `MEANINGS` that are not the paper's, and any that the user has set."""
    table = recipes.recipe(spec)
    differing = table.index[table["this run"] != table["paper"]]
    names = [name for name in MEANINGS if name in differing]
    names += [name for name in table.index if name in spec.given.changes and name not in names]
    table = table.loc[names].replace({"None": "none", "": "none"})
    if "curriculum" in names and spec.settings.curriculum:
        lengths = [str(length) for length, _ in groupby(spec.settings.curriculum)]
        table.loc["curriculum", "this run"] = " → ".join(lengths)
    table["what it is"] = [MEANINGS.get(name, "") for name in names]
    if "optimizer" in names and spec.settings.optimizer == "muon":
        table.loc["optimizer", "what it is"] += ": Muon makes each matrix's step orthogonal"
    return table


def show_settings(study: Study) -> None:
    spec = study.chosen()
    table = settings_that_matter(spec)
    if len(table):
        show(table, f"{spec.title} ({study.data.label}), against the paper's reader on CNN")
    elif spec.entry.neural and not spec.settings.trained_on:
        say(f"{spec.title} has the settings of the paper's reader on CNN.")


def say_training(run: Result, study: Study) -> None:
    """What a run was trained on, for how long, and where."""
    record = run.record
    if not row_of(run).is_reader:
        say(f"{run.title} has answered the questions ({study.data.label}).")
        return
    questions = f"{record.train_questions:,} questions" if record.train_questions else "questions"
    sentences = [f"{run.title} was trained on {questions} ({_training_data(study)})."]
    if record.seconds:
        sentences.append(f"That took {duration(record.seconds)}.")
    if record.hardware:
        sentences.append(f"Machine: {record.hardware}.")
    if record.path:
        sentences.append(f"Computed with: {record.path}.")
    say(" ".join(sentences))
    coverage = run.system.coverage if run.can_answer else None
    if coverage:
        say(
            f"Pretrained vectors cover {coverage['words']:.1f}% of its words "
            f"and {coverage['tokens']:.1f}% of the text."
        )


def _training_data(study: Study) -> str:
    return "the data that it was trained on" if study.settings.trained_on else study.data.label


def plot_learning_curve(run: Result, study: Study) -> None:
    if not row_of(run).is_reader:
        say(f"{run.title} is not trained in epochs, so it has no learning curve.")
        return
    curve = run.history
    best_epoch = curve.epoch[curve.dev_accuracy.idxmax()]
    left, right = figure(f"Learning curve: {run.title}", _training_data(study), columns=2)
    left.plot(curve.epoch, curve.train_loss, "o-", color=OURS, markersize=4)
    left.set(xlabel="epoch", ylabel="training loss")
    right.plot(curve.epoch, curve.dev_accuracy, "o-", color=OURS, markersize=4)
    right.axvline(best_epoch, color="black", linestyle=":", label="weights kept")
    right.set(xlabel="epoch", ylabel="dev accuracy (%)")
    right.legend(loc="lower right")
    if tables.is_rising(curve):
        say(f"{run.title} was best on dev at the very end, so more epochs may help.")
    else:
        say(f"{run.title} was best on dev at epoch {best_epoch:.3g}.")


def solved_question(run: Result, study: Study) -> Corpus:
    """One question with a short passage: of dev, and one that a run gets right, if there is any."""
    questions = next(iter(row_of(run).parts(study.data).values()))
    is_right = run.correct(questions)
    if is_right.any():
        questions = questions.take(is_right)
    return questions.take([statistics.typical_question(questions)])


def _attention(run: Result, one: Corpus) -> np.ndarray | None:
    if not run.can_answer or not getattr(run.system, "attends", False):
        return None
    return run.system.attention(one, 0)[: one.passage_lengths[0]]


def plot_attention(run: Result, one: Corpus, study: Study) -> None:
    """The weight on each token of the passage, for a corpus of one question."""
    weights = _attention(run, one)
    if weights is None:
        say(
            f"There is no attention of {run.title} to draw: that takes the text, "
            "and a reader that attends once."
        )
        return
    question = one[0]
    is_answer = np.array(question.passage.split(" ")) == question.answer
    split = next(iter(row_of(run).parts(study.data)))
    title = f"Attention over the passage: {run.title}"
    ax = figure(title, f"{study.data.label_of(split)}, one question", height=2.6)
    ax.vlines(range(len(weights)), 0, weights, color="grey")
    mentions = np.flatnonzero(is_answer)
    ax.plot(mentions, weights[mentions], "o", color=OURS, label="mentions of the answer")
    ax.set(xlabel="position in the passage", ylabel="attention")
    ax.legend()
    share = 100 * weights[mentions].sum()
    say(f"{run.title} puts {share:.0f}% of its attention on mentions of the answer.")


def show_passage(run: Result, one: Corpus) -> None:
    """The passage with the run's attention and choice, for a corpus of one question."""
    weights = _attention(run, one)
    if weights is not None:
        choices = {run.title: run.predictions(one).prediction[0]}
        show_html(passage_html(one[0], attention=weights, choices=choices))
