"""Notebook 02's figures of the classifier, and its choice of baselines."""

import pandas as pd
import seaborn as sns

from rclib.lab.analysis.plots import OURS, duration, figure, say
from rclib.lab.runs.result import Result
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import BASELINES, NO_PARSE

QUICK_TO_PARSE = 5_000  # questions


def run_baselines(study: Study) -> list[Result]:
    """The baselines' runs. Frame rules parse every sentence, so on large data they wait."""
    runs = [study.run(name) for name in BASELINES]
    questions = sum(len(corpus) for corpus in study.data.reported.values())
    if not study.can_run("frame_rules"):
        say("Frame rules are left out, as there is no parser.")
    elif study.settings.train_missing or questions < QUICK_TO_PARSE:
        runs.append(study.run("frame_rules"))
    elif stored := study.find("frame_rules"):
        runs.append(stored)
    else:
        say(
            f"Frame rules are left out, as parsing the passages of {questions:,} questions takes "
            "many minutes. To run them, set train_missing = True in the parameters cell, or add "
            "-p train_missing true to the command."
        )
    return runs


def say_training(run: Result, study: Study) -> None:
    record = run.record
    say(
        f"{run.title} was trained on {record.train_questions:,} questions ({study.data.label}). "
        f"That took {duration(record.seconds or 0)}, features included."
    )
    if run.name.endswith(NO_PARSE):
        say(
            "With no parser, this classifier lacks template 8 and the verbs of template 7. "
            "It is not the paper's.",
            bold=True,
        )


def plot_scores(scores: pd.DataFrame, answer: str, run: Result, study: Study) -> None:
    """`scores` has a row for each candidate, and a column for each number of trees."""
    title = f"{run.title}: each candidate's score as trees are added"
    ax = figure(title, f"{study.data.label}, one dev question")
    rivals = ax.plot(scores.T, color="silver")
    rivals[0].set_label("its rivals")
    ax.plot(scores.loc[answer], ".-", color=OURS, label="the answer")
    ax.set(xlabel="trees", ylabel="score")
    ax.locator_params(axis="x", integer=True)
    ax.legend()


def plot_training(run: Result, influence: pd.Series, study: Study) -> None:
    """The learning curve, and each template's `influence` on the scores."""
    left, right = figure(f"Training: {run.title}", study.data.label_of("dev"), columns=2)
    curve = run.history
    kept = curve.trees[curve.dev_accuracy.idxmax()]
    left.plot(curve.trees, curve.dev_accuracy, color=OURS)
    left.axvline(kept, color="black", linestyle=":", label=f"trees kept: {kept}")
    left.set(xlabel="trees", ylabel="dev accuracy (%)")
    left.locator_params(axis="x", integer=True)
    left.legend(loc="lower right")

    sns.barplot(influence.sort_values(ascending=False), orient="h", color=OURS, ax=right)
    right.set(xlabel="mean size of contribution", ylabel="template")
