"""What some chapters will download and train, and roughly how long that takes on this CPU.

It gives no time where it cannot know: for a GPU, for a user's code, and for questions that are at
hand but have not been counted yet.
"""

import os
import sys
from collections.abc import Collection
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from rclib.config.settings import Settings
from rclib.ingest.datasets import OFFICIAL_SIZES, is_prepared, source_at_hand, to_download
from rclib.lab.chapters import chapter_specs, trains
from rclib.lab.runs.inputs import reads_parses
from rclib.lab.runs.provenance import gpus
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.study import Study
from rclib.util import machine

# Seconds for a question of CNN, on one core of an AMD Zen 3
READING = 0.0004
REBUILDING = 0.0007
PARSING = 0.008
LANGUAGE_MODEL = 1.0

SHARE_OF_PEAK = 0.75  # a reader's speed, against that of a small matrix product in float32
SECOND_CORE = 0.7  # n cores are n ** SECOND_CORE times as fast as one
SHORTEST_EXCERPT = 30  # tokens: a sentence
QUESTION_TOKENS = 13
HOUR = 3600


class Size(NamedTuple):
    """How much data there is. The defaults are CNN's."""

    train: int
    scored: int
    tokens: float = 770  # of a passage
    questions_a_passage: float = 4


class Forecast(NamedTuple):
    downloads: list[str]
    work: dict[str, float | None]  # seconds for each task, or None if that is not known
    specs: list[Spec]  # to be trained

    @property
    def seconds(self) -> float:
        """Of the tasks whose time is known."""
        return sum(filter(None, self.work.values()))

    def __str__(self) -> str:
        lines = [f"To download: {', '.join(self.downloads) or 'nothing'}."]
        for task, seconds in self.work.items():
            duration = "no estimate" if seconds is None else _duration(seconds)
            lines.append(f"To do: {task}: {duration}.")
        if not self.work:
            lines.append("To train: nothing.")
        elif None not in self.work.values():
            lines.append(f"In all, {_duration(self.seconds)} on this CPU, as a rough estimate.")
        return "\n".join(lines)


def forecast(study: Study, chapters: Collection[str]) -> Forecast:
    """It opens the data only if that needs no download and no rebuilding."""
    settings = study.settings
    if study.is_reference:
        return Forecast([], {}, [])
    work: dict[str, float | None] = {}
    is_ready = is_prepared(settings)
    size = _size_of(study) if is_ready else _size_to_download(settings)
    if not is_ready and size is None:
        work["rebuild the questions, whose number decides the other times"] = None
    elif not is_ready and size:
        rate = REBUILDING if settings.source.endswith("stories") else READING
        work["prepare the questions"] = _on_all_cores(rate * (size.train + size.scored))

    specs = _specs_to_train(study, chapters, has_train=size is None or size.train > 0)
    specs = [spec for spec in specs if not (is_ready and _is_stored(study, spec))]
    for spec in specs:
        task = f"{'score' if settings.trained_on else 'train'} {spec.name}"
        if _uses_gpu(spec):
            task += " on the GPU"
        seconds = _seconds(spec, size) if size else None
        work[task] = None if seconds is None else (work.get(task) or 0) + seconds

    needs_vectors = any(spec.entry.neural for spec in specs)
    downloads = to_download(settings if needs_vectors else settings.but(embeddings="random"))
    if any(spec.system == "masked_lm" for spec in specs):
        model = settings.language_model
        downloads.append(f"the language model {model} (`-p language_model none` does without)")
    return Forecast(downloads, work, specs)


def warn_if_slow(study: Study, chapters: Collection[str] = ("03",)) -> None:
    """Say at once if training would take a CPU over half a day, and name the quicker ways."""
    if machine.UNATTENDED in os.environ:  # `rclib run` has said it
        return
    seconds = forecast(study, chapters).seconds
    if seconds > 12 * HOUR:
        print(
            f"On this CPU, this takes {_duration(seconds)}. For real results sooner, use the data "
            "set `cnn_quick` (minutes), `cnn_full` (hours) or `reference` (shipped predictions).",
            file=sys.__stderr__,  # which reaches both the notebook and papermill's terminal
        )


def _size_of(study: Study) -> Size:
    splits = study.data.splits
    first = next(iter(splits.values()))
    return Size(
        train=len(splits.get("train", ())),
        scored=sum(map(len, study.data.reported.values())),
        tokens=float(first.passage_lengths.mean()),
        questions_a_passage=len(first) / len(np.unique(first.passages)),
    )


def _size_to_download(settings: Settings) -> Size | None:
    """A download is the whole published corpus. What is at hand may be any part of one."""
    sizes = OFFICIAL_SIZES.get(settings.source.removesuffix("_stories"))
    if sizes is None or source_at_hand(settings):
        return None
    wide = settings.wide_questions
    return Size(sizes["train"] - wide, sizes["dev"] + sizes["test"] + wide)


def _specs_to_train(study: Study, chapters: Collection[str], has_train: bool) -> list[Spec]:
    wanted: dict[str, Spec] = {}
    for chapter in chapters:
        if trains(study, chapter):
            wanted |= {spec.title: spec for spec in chapter_specs(study, chapter)}
    specs = [spec for spec in wanted.values() if spec.entry.learns and not spec.entry.members]
    if study.settings.trained_on:  # then only the language model takes long, to score
        return [spec for spec in specs if spec.system == "masked_lm"]
    return specs if has_train else []


def _is_stored(study: Study, spec: Spec) -> bool:
    run = study.find(spec)
    return run is not None and (spec.settings.reuse or not (run.is_outdated or spec.code))


def _uses_gpu(spec: Spec) -> bool:
    device = spec.settings.device
    can_use_one = spec.entry.neural or spec.system == "masked_lm"
    return can_use_one and (device.startswith("cuda") or (device == "auto" and bool(gpus())))


def _seconds(spec: Spec, size: Size) -> float | None:
    if spec.code or _uses_gpu(spec):
        return None
    settings = spec.settings
    train = size.train * settings.train_fraction
    if spec.system == "masked_lm":
        return _on_all_cores(LANGUAGE_MODEL * (min(train, settings.lm_questions) + size.scored))
    if spec.entry.neural:
        return _reader_operations(settings, train, size) / (SHARE_OF_PEAK * _peak())
    if spec.is_ablation or not reads_parses(spec) or settings.parser in ("none", "rules"):
        return 0  # an ablation reuses the cached parses
    length = size.tokens / Size._field_defaults["tokens"]
    return _on_all_cores(PARSING * (train + size.scored) * length)


def _reader_operations(settings: Settings, train: float, size: Size) -> float:
    """The multiplications and additions of training its recurrent layer."""
    questions = train * settings.epochs
    if settings.max_updates:
        questions = min(questions, settings.max_updates * settings.batch_size)
    whole = size.tokens / size.questions_a_passage if settings.group_by_passage else size.tokens
    stages = settings.curriculum or [0]
    tokens = fmean(min(whole, max(stage, SHORTEST_EXCERPT)) if stage else whole for stage in stages)
    tokens += QUESTION_TOKENS
    gates = 4 if settings.rnn == "lstm" else 3
    weights = gates * settings.hidden_size * (settings.embedding_dim + settings.hidden_size)
    # Two directions; a multiplication and an addition; and twice that again for the gradient
    return questions * tokens * weights * 2 * 2 * 3


@cache
def _peak() -> float:
    """Operations a second on all cores, from the timing of the kernels' own matrix product."""
    from rclib.gru.cpu.precision import product_rate  # it imports torch, which is slow

    return product_rate(bfloat16=False) * machine.cores() ** SECOND_CORE


def _on_all_cores(seconds: float) -> float:
    return seconds / machine.cores() ** SECOND_CORE


def _duration(seconds: float) -> str:
    for unit, size in (("days", 24 * HOUR), ("hours", HOUR), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"about {seconds / size:.0f} {unit}"
    return "under two minutes"
