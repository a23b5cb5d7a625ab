"""The time that the Stanford reader takes to reach the paper's accuracy, on rebuilt CNN.

    make bench BENCH=record
    make bench BENCH="record hidden_size=96 epochs=1"     # try to beat it; or dataset=mine.yaml

A record needs a mean of the paper's 73.6 on rebuilt test, over five seeds. Choose a recipe on dev.
The clock covers all of `fit`: the vocabulary, reading the word vectors, batching, training and
scoring dev. It leaves out rebuilding the corpus and compiling the kernels, which happen once. Each
seed trains afresh, and none is stored.
"""

import statistics
import time
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns

from benchmarks.cpu import baselines
from benchmarks.made import race
from benchmarks.training import PAPER
from rclib import Study
from rclib.lab.analysis.published import TABLE_2
from rclib.lab.runs.provenance import provenance
from rclib.lab.runs.spec import Spec
from rclib.util import machine

TARGET = TABLE_2["stanford_reader"].cnn[1]
FEWEST_SEEDS = 5


def record(dataset: str = "cnn_quick", **changes: Any) -> dict[str, Any]:
    study = Study(dataset, **changes | {"device": "cpu"})  # as the baseline is
    spec = study.chosen()
    train = study.data.train
    warm_up = spec.entry.make(spec.settings.but(max_updates=2))
    warm_up.fit(train, study.data.dev.take([0]), None)  # which compiles the kernels

    stock_tasks = baselines(PAPER)
    stock_rates = []
    runs = []
    for seed in spec.seeds:  # the baseline takes a turn before each
        stock_rates.append(max(race(stock_tasks, 2).values()))
        runs.append(timed_run(study, spec.with_seed(seed)))
    stock_epoch = len(train) / statistics.median(stock_rates)

    figures = [{"seconds": run["seconds"]} | run["accuracy"] for run in runs]
    table = pd.DataFrame(figures, index=spec.seeds)
    table.insert(1, "% of a stock epoch", 100 * table.seconds / stock_epoch)
    table.loc["Mean"] = table.mean()
    draw(runs, study.data.label)
    rows = [["Seed", *table.columns]]
    for seed, values in table.iterrows():
        rows.append([str(seed)] + [f"{value:.2f}" for value in values])
    test_accuracy = table.loc["Mean", study.data.label_of("test")]
    counts = test_accuracy >= TARGET and len(runs) >= FEWEST_SEEDS
    if not counts:
        print(
            f"This is no record: that takes {FEWEST_SEEDS} seeds that average {TARGET} on test.\n"
        )
    return {
        "table": rows,
        "runs": runs,
        "settings": spec.hyperparameters,
        "stock_epoch_seconds": stock_epoch,
        "speedup": {"record": stock_epoch / table.seconds["Mean"] if counts else None},
    }


def timed_run(study: Study, spec: Spec) -> dict[str, Any]:
    data = study.data
    system: Any = spec.entry.make(spec.settings)
    started = time.perf_counter()
    history = system.fit(data.train.sample(spec.settings.train_fraction, seed=0), data.dev, None)
    seconds = time.perf_counter() - started
    accuracy = {
        data.label_of(split): corpus.accuracy(system.scores(corpus))
        for split, corpus in data.scored.items()
    }
    print(f"Seed {spec.settings.seed}: {seconds:.0f} s, {accuracy}", file=machine.notices())
    outside_loop = seconds - history[-1]["seconds"]
    curve = [(outside_loop + point["seconds"], point["dev_accuracy"]) for point in history]
    return {
        "seed": spec.settings.seed,
        "seconds": seconds,
        "accuracy": accuracy,
        "curve": curve,
        "path": system.path,
    }


def draw(runs: list[dict[str, Any]], data: str) -> None:
    """Write outputs/record.png."""
    sns.set_theme(style="whitegrid", palette="colorblind")
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for run in runs:
        seconds, accuracy = zip(*run["curve"], strict=True)
        ax.plot(seconds, accuracy, marker=".", label=f"Seed {run['seed']}")
    ax.set(xlabel="seconds of training", ylabel="dev accuracy (%)", xlim=(0, None))
    ax.set_title(
        f"The Stanford reader on {data}\n{provenance()['hardware']}; {runs[0]['path']}", fontsize=11
    )
    ax.legend(loc="lower right")
    figure.savefig(machine.outputs_dir() / "record.png", dpi=110)
