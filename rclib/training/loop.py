"""The training loop: shuffle the batches, update, score dev, keep the best, and checkpoint along the way."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rclib import machine
from rclib.errors import RclibError
from rclib.training.checkpoints import Progress, resume, save_checkpoint, save_tensors
from rclib.training.steps import Step

__all__ = ["save_tensors", "train_reader"]


def train_reader(step: Step, dev_accuracy: Callable[[], float], checkpoint: Path, title: str) -> list[dict[str, float]]:
    """Leave the step's reader with the weights that did best on dev, and return its learning curve."""
    settings, progress = step.settings, resume(checkpoint, step)
    cuts = step.batches.cut(settings.batch_size, settings.group_by_passage)
    total = min(settings.epochs * len(cuts), settings.max_updates or settings.epochs * len(cuts))
    epochs = math.ceil(total / len(cuts))
    if progress.updates:
        print(f"Resuming after update {progress.updates:,} of {total:,}", file=machine.notices())
    saved, started = time.monotonic(), time.monotonic() - progress.seconds
    step.reader.train()
    with machine.progress(total=total, initial=progress.updates, unit=" batches") as bar, _held_interrupt() as stop:
        for epoch in range(progress.updates // len(cuts), epochs):
            bar.set_description(f"{title}, epoch {epoch + 1}/{epochs}", refresh=False)
            step.set_rate(settings.learning_rate / 2 ** max(0, epoch + 1 - (settings.halve_after or settings.epochs)))
            order = np.random.default_rng([settings.seed, epoch]).permutation(len(cuts))[: total - epoch * len(cuts)]
            for done in range(progress.updates - epoch * len(cuts), len(order)):
                step(cuts[order[done]])
                progress.updates += 1
                progress.seconds = time.monotonic() - started
                bar.update()
                ends_epoch = done + 1 == len(order)
                if (done + 1) % settings.eval_every == 0 or ends_epoch:
                    _evaluate(progress, step, dev_accuracy, len(cuts))
                    bar.set_postfix(dev=f"{progress.history[-1]['dev_accuracy']:.1f}%", refresh=False)
                stopping = stop.is_set()
                if ends_epoch or stopping or time.monotonic() - saved >= settings.checkpoint_seconds:
                    save_checkpoint(checkpoint, step, progress)
                    saved = time.monotonic()
                if stopping:
                    raise KeyboardInterrupt
    step.reader.load_state_dict(progress.best_weights)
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


@contextmanager
def _held_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C only sets the event, as half an update cannot be saved. A second one interrupts at once."""
    asked = threading.Event()
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield asked
        return

    def hold(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        asked.set()

    signal.signal(signal.SIGINT, hold)
    try:
        yield asked
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if asked.is_set():
        raise KeyboardInterrupt
