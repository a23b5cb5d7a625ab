"""The training loop: shuffle the batches, update, score dev, keep the best, and checkpoint along the way."""

import io
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rclib import machine
from rclib.errors import RclibError
from rclib.settings import Settings
from rclib.storage import atomic
from rclib.systems.readers.base import Reader
from rclib.training.batches import Batches
from rclib.training.steps import Step, make_step

FORMAT = 1


@dataclass
class Progress:
    updates: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def train_reader(
    reader: Reader, batches: Batches, dev_accuracy: Callable[[], float], settings: Settings, checkpoint: Path
) -> list[dict[str, float]]:
    """Leave the reader with the weights that did best on dev, and return its learning curve."""
    cuts = batches.cut(settings.batch_size, settings.group_by_passage)
    step = make_step(reader, batches, settings)
    progress = _resume(checkpoint, step) if checkpoint.exists() else Progress()
    if progress.updates:
        print(f"Resuming after update {progress.updates:,} of {settings.epochs * len(cuts):,}", file=sys.stderr)
    saved, started = time.monotonic(), time.monotonic() - progress.seconds
    reader.train()
    with machine.progress(total=settings.epochs * len(cuts), initial=progress.updates, unit=" batches") as bar:
        for epoch in range(progress.updates // len(cuts), settings.epochs):
            bar.set_description(f"Epoch {epoch + 1}/{settings.epochs}", refresh=False)
            step.set_rate(settings.learning_rate / 2 ** max(0, epoch + 1 - (settings.halve_after or settings.epochs)))
            order = np.random.default_rng([settings.seed, epoch]).permutation(len(cuts))
            for done in range(progress.updates - epoch * len(cuts), len(cuts)):
                step(cuts[order[done]])
                progress.updates += 1
                progress.seconds = time.monotonic() - started
                bar.update()
                if (done + 1) % settings.eval_every == 0 or done + 1 == len(cuts):
                    _evaluate(progress, step, dev_accuracy, len(cuts))
                    bar.set_postfix(dev=f"{progress.history[-1]['dev_accuracy']:.1f}%", refresh=False)
                if done + 1 == len(cuts) or time.monotonic() - saved >= settings.checkpoint_seconds:
                    _save(checkpoint, step, progress)
                    saved = time.monotonic()
    reader.load_state_dict(progress.best_weights)
    return progress.history


def _evaluate(progress: Progress, step: Step, dev_accuracy: Callable[[], float], epoch_length: int) -> None:
    loss = step.total_loss.item() / (progress.updates - (progress.history[-1]["updates"] if progress.history else 0))
    if not math.isfinite(loss):
        raise RclibError("Training diverged: the loss is no longer a number. Lower `learning_rate`.")
    step.total_loss.zero_()
    accuracy = dev_accuracy()
    step.reader.train()
    if all(accuracy > point["dev_accuracy"] for point in progress.history):
        progress.best_weights = {name: values.to("cpu", copy=True) for name, values in step.reader.state_dict().items()}
    point = {"updates": progress.updates, "epoch": progress.updates / epoch_length, "seconds": progress.seconds}
    progress.history.append({**point, "train_loss": loss, "dev_accuracy": accuracy})


def save_tensors(value: Any, path: Path) -> None:
    """By way of memory, as torch.save reports a full disk as a fault in its own zip writer."""
    torch.save(value, buffer := io.BytesIO())
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def _save(checkpoint: Path, step: Step, progress: Progress) -> None:
    device = step.batches.device
    state = {
        "format": FORMAT,
        "progress": vars(progress),
        "weights": step.reader.state_dict(),
        "optimizer": step.optimizer.state_dict(),
        "total_loss": step.total_loss,
        "cpu_random": torch.get_rng_state(),
        "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }
    save_tensors(state, checkpoint)


def _resume(checkpoint: Path, step: Step) -> Progress:
    state, device = torch.load(checkpoint, "cpu", weights_only=True), step.batches.device
    if state["format"] > FORMAT:
        raise RclibError(f"{checkpoint} was written by a later rclib. Upgrade this one.")
    step.reader.load_state_dict(state["weights"])
    step.restore(state["optimizer"])
    step.total_loss.copy_(state["total_loss"])
    torch.set_rng_state(state["cpu_random"])
    if device.type == "cuda" and state["cuda_random"] is not None:
        torch.cuda.set_rng_state(state["cuda_random"], device)
    return Progress(**state["progress"])
