"""What some chapters will download and train, and roughly how long that takes, said before any of it starts."""

import os
import sys
from collections import defaultdict
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

from rclib.ingest.datasets import OFFICIAL_SIZES, is_prepared, to_download
from rclib.lab.chapters import chapter_specs, trains
from rclib.lab.runs.provenance import gpus
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.study import Study
from rclib.util import machine

# Seconds a question, on one core of a 2 GHz Xeon. A recent desktop's core takes half as long.
READING, REBUILDING, PARSING, LANGUAGE_MODEL = 0.001, 0.004, 0.02, 2.5
FLOPS = 3.5e10  # of a reader on such a core
TOKENS, QUESTIONS_A_PASSAGE = 770, 4  # as in CNN
HOUR = 3600


class Forecast(NamedTuple):
    downloads: list[str]
    work: dict[str, float]  # seconds on this machine's CPU
    specs: list[Spec]  # to be trained

    def __str__(self) -> str:
        lines = [f"To download: {', '.join(self.downloads) or 'nothing'}."]
        lines += [f"To do: {task}, {_duration(seconds)}." for task, seconds in self.work.items()]
        total = f"In all, {_duration(sum(self.work.values()))} on this CPU, as a rough estimate. A stopped run resumes."
        return "\n".join([*lines, total if self.work else "To train: nothing."])


def forecast(study: Study, chapters: Collection[str]) -> Forecast:
    """It opens the data only if that needs no download and no rebuilding."""
    settings, work = study.settings, defaultdict[str, float](float)
    if study.is_reference:
        return Forecast([], {}, [])
    if is_ready := is_prepared(settings):
        sizes = {name: len(corpus) for name, corpus in study.data.splits.items()}
        tokens = float(next(iter(study.data.splits.values())).passage_lengths.mean())
    else:
        sizes, tokens = (
            OFFICIAL_SIZES.get(settings.source.removesuffix("_stories"), OFFICIAL_SIZES["cnn"]),
            TOKENS,
        )
        rate = REBUILDING if settings.source.endswith("stories") else READING
        work["prepare the questions, taken to be as many as the official ones"] = rate * sum(
            sizes.values()
        )

    wanted = {
        spec.title: spec
        for each in chapters
        if trains(study, each)
        for spec in chapter_specs(study, each)
    }
    specs = [spec for spec in wanted.values() if spec.entry.learns and not spec.entry.members]
    if (
        settings.trained_on or "train" not in sizes
    ):  # then only the language model takes long, to score
        specs = [spec for spec in specs if settings.trained_on and spec.system == "masked_lm"]
    specs = [spec for spec in specs if not (is_ready and _is_stored(study, spec))]
    for spec in specs:
        work[f"{'score' if settings.trained_on else 'train'} {spec.name}"] += _seconds(
            spec, sizes, tokens
        )
    needs_vectors = any("embeddings" in spec.entry.uses for spec in specs)
    downloads = to_download(settings if needs_vectors else settings.but(embeddings="random"))
    if any(spec.system == "masked_lm" for spec in specs):
        downloads.append(
            f"the language model {settings.language_model} (`-p language_model none` does without)"
        )
    return Forecast(
        downloads, {task: seconds / machine.cores() ** 0.8 for task, seconds in work.items()}, specs
    )


def warn_if_slow(study: Study, chapters: Collection[str] = ("03",)) -> None:
    """Say at once if training would take a CPU over half a day, and name the quicker ways to real results."""
    if machine.UNATTENDED in os.environ or (gpus() and study.settings.device != "cpu"):
        return  # `rclib run` has said it, or there is a GPU
    if (seconds := sum(forecast(study, chapters).work.values())) > 12 * HOUR:
        print(
            f"With no GPU, this takes {_duration(seconds)}. For real results sooner, use the data set `cnn_full` "
            "(a few hours on a CPU) or `reference` (the shipped predictions, with no download or training).",
            file=sys.__stderr__,  # which reaches both the notebook and papermill's terminal
        )


def _is_stored(study: Study, spec: Spec) -> bool:
    run = study.find(spec)
    return run is not None and (spec.settings.reuse or not (run.is_outdated or spec.code))


def _seconds(spec: Spec, sizes: dict[str, int], tokens: float) -> float:
    settings = spec.settings
    train, scored = (
        sizes.get("train", 0) * settings.train_fraction,
        sum(sizes.values()) - sizes.get("train", 0),
    )
    if spec.system == "masked_lm":
        return LANGUAGE_MODEL * (min(train, settings.lm_questions) + scored)
    if not spec.entry.neural:  # an ablation reuses the cached parses
        return 0 if spec.is_ablation else PARSING * (train + scored) * tokens / TOKENS
    questions = min(
        train * settings.epochs, (settings.max_updates or float("inf")) * settings.batch_size
    )
    passages = questions / QUESTIONS_A_PASSAGE if settings.group_by_passage else questions
    if (
        settings.curriculum
    ):  # each stage reads so many tokens a question, or whole passages if that is 0
        tokens = fmean(
            min(tokens, stage * questions / passages) if stage else tokens
            for stage in settings.curriculum
        )
    # Three gates in two directions, a multiplication and an addition each, and twice that again for the gradient
    return (
        passages
        * tokens
        * 36
        * settings.hidden_size
        * (settings.embedding_dim + settings.hidden_size)
        / FLOPS
    )


def _duration(seconds: float) -> str:
    for unit, size in (("days", 24 * HOUR), ("hours", HOUR), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"about {seconds / size:.0f} {unit}"
    return "a minute or less"
