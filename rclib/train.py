"""Training a reader: take a batch, compute the loss, update, score dev, save a checkpoint.

    vocabulary = Vocabulary.build(corpus, 50_000, relabel=True)
    reader = Reader(StanfordReader(len(vocabulary), vocabulary.first_word))
    trainer = Trainer(reader, Batches(corpus, vocabulary), TrainingConfig())
    history = train(trainer, Batches(dev, vocabulary))

`docs/parameters.md` describes the config. What is only there for speed is in `rclib/gru`.
"""

import math
import time
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from rclib.config.training import TrainingConfig
from rclib.data.batches import Batches, BatchPlan, plan_batches
from rclib.data.excerpts import Excerpts
from rclib.data.reader import Reader
from rclib.gru.update import FastUpdate
from rclib.model import Bilinear, StanfordReader
from rclib.util import checkpoints, machine, storage
from rclib.util.checkpoints import CHECKPOINT, Progress
from rclib.util.errors import RclibError
from rclib.util.optimizers import Optimizer

# Training has diverged if the loss grows to so many times the first, or a weight to this size.
MOST_LOSS_GROWTH = 100
LARGEST_WEIGHT = 1e4

History = list[dict[str, float]]  # the learning curve: a point for each time that dev was scored


def train(
    trainer: "Trainer", dev: Batches, folder: Path | None = None, title: str = "Reader"
) -> History:
    """Leave the reader with the weights that did best on dev, and return its learning curve.

    `folder` gets `history.csv`, and a checkpoint to go on from after a stop.
    """
    config = trainer.config
    per_epoch = len(trainer.plans)
    total = total_updates(config, per_epoch)
    epochs = math.ceil(total / per_epoch)
    progress = trainer.resume(folder)
    if progress.updates:
        print(f"Resuming after update {progress.updates:,} of {total:,}", file=machine.notices())
    started = time.monotonic() - progress.seconds
    last_saved = time.monotonic()

    with machine.progress(total=total, initial=progress.updates, unit=" batches") as bar:
        for step in range(progress.updates, total):
            epoch, place = divmod(step, per_epoch)
            if place == 0 and has_stopped_gaining(progress.history, config.patience_epochs):
                break
            bar.set_description(f"{title}, epoch {epoch + 1}/{epochs}", refresh=False)

            plan = trainer.plan_for(step, total)
            trainer.update(plan, learning_rate(config, epoch, step / total))
            if step == 0:
                progress.first_loss = trainer.total_loss.item()
                check_first_update(trainer, progress.first_loss)
            progress.updates = step + 1
            progress.seconds = time.monotonic() - started
            bar.update()

            ends_epoch = place + 1 == per_epoch or step + 1 == total
            if ends_epoch or (place + 1) % config.eval_every == 0:
                accuracy = evaluate(trainer, dev, progress, folder)
                bar.set_postfix(dev=f"{accuracy:.1f}%", refresh=False)
            is_due = time.monotonic() - last_saved >= config.checkpoint_seconds
            if folder and (ends_epoch or is_due):
                trainer.save(folder, progress)
                last_saved = time.monotonic()

    trainer.reader.module.load_state_dict(progress.best_weights)
    checkpoints.load_buffers(trainer.reader.module, progress.best_buffers)
    return progress.history


class Trainer:
    """A reader with its training batches and its optimiser. Without `fast`, it is plain torch."""

    def __init__(
        self, reader: Reader, batches: Batches, config: TrainingConfig, fast: bool = True
    ) -> None:
        self.reader = reader
        self.batches = batches
        self.config = config
        self.plans = plan_batches(
            batches.corpus,
            config.batch_size,
            grouped=config.group_by_passage,
            for_excerpts=any(config.curriculum),
            join_lone=reader.needs_two_questions,
        )
        self.total_loss = torch.zeros((), device=batches.device)  # since dev was last scored

        reader.train()
        reader.shape_lazy_layers(batches, self.plans[0])
        self.weights = trainable(reader.module)
        self.trained_rows = trained_rows(reader.module, batches, config.trained_words)
        self.optimizer = Optimizer(
            config.optimizer,
            reader.module,
            config.weight_decay,
            shares=rate_shares(reader.module, config.bilinear_rate),
            vocabulary_size=len(batches.vocabulary),
            outputs=batches.vocabulary.first_word,
        )
        self.fast_update = FastUpdate(self) if fast else None

    def plan_for(self, step: int, total: int) -> BatchPlan:
        """The batch of one update. It depends on nothing but the seed and the update's number."""
        config = self.config
        epoch, place = divmod(step, len(self.plans))
        order = epoch_order(config.seed, epoch, len(self.plans))
        plan = self.plans[order[place]]
        tokens = excerpt_length(config, step, total)
        if tokens:
            plan = self.excerpts.shorten(plan, tokens, np.random.default_rng([config.seed, step]))
        return plan

    def update(self, plan: BatchPlan, learning_rate: float) -> None:
        self.optimizer.set_rate(learning_rate)
        if self.fast_update:
            self.total_loss += self.fast_update(plan)
        else:
            self.total_loss += self.plain_update(plan)

    def plain_update(self, plan: BatchPlan) -> Tensor:
        """One step of gradient descent. `FastUpdate` makes the same one, in less time."""
        batch = self.batches.assemble(plan, training=True)
        loss = self.reader.loss(batch)
        self.reader.module.zero_grad()
        loss.backward()
        for table, rows in self.trained_rows.items():
            if table.grad is not None:
                table.grad[rows:] = 0
        nn.utils.clip_grad_norm_(self.weights, self.config.clip_norm)
        self.optimizer.step()
        return loss.detach()

    def accuracy(self, dev: Batches) -> float:
        if self.fast_update:
            scores = self.fast_update.predict(dev)
        else:
            scores = self.reader.predict(dev, self.config.batch_size)
        self.reader.train()
        return dev.corpus.accuracy(scores)

    def save(self, folder: Path, progress: Progress) -> None:
        checkpoints.save_checkpoint(
            folder / CHECKPOINT,
            self.reader.module,
            self.optimizer.algorithm,
            self.total_loss,
            progress,
        )

    def resume(self, folder: Path | None) -> Progress:
        if folder is None:
            return Progress()
        return checkpoints.resume(
            folder / CHECKPOINT, self.reader.module, self.optimizer.algorithm, self.total_loss
        )

    @cached_property
    def excerpts(self) -> Excerpts:
        return Excerpts(self.batches.corpus)


# Which weights learn, and how fast


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


def trained_rows(module: nn.Module, batches: Batches, words: int | None) -> dict[Tensor, int]:
    """With `trained_words`, only a word table's first rows learn: markers and common words."""
    rows: dict[Tensor, int] = {}
    if words is not None:
        for layer in module.modules():
            if isinstance(layer, nn.Embedding) and layer.num_embeddings == len(batches.vocabulary):
                rows[layer.weight] = batches.vocabulary.first_word + words
    return rows


def rate_shares(module: nn.Module, bilinear_rate: float) -> dict[Tensor, float]:
    """Adam moves each weight about as far, and q^T W_s p h^2 times as far. So W_s is slowed."""
    shares: dict[Tensor, float] = {}
    if isinstance(module, StanfordReader):
        for layer in module.modules():
            if isinstance(layer, Bilinear):
                shares[layer.W_s.weight] = bilinear_rate
    return shares


# The schedule. Epochs and steps count from 0.


def total_updates(config: TrainingConfig, per_epoch: int) -> int:
    total = config.epochs * per_epoch
    if config.max_updates:
        total = min(total, config.max_updates)
    return total


@lru_cache(maxsize=1)
def epoch_order(seed: int, epoch: int, batch_count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(batch_count)


def excerpt_length(config: TrainingConfig, step: int, total: int) -> int:
    """In tokens a question, or 0 for whole passages. The curriculum's stages are equally long."""
    if not config.curriculum:
        return 0
    stage = len(config.curriculum) * step // total
    return config.curriculum[stage]


def learning_rate(config: TrainingConfig, epoch: int, share_done: float) -> float:
    """It is halved for each epoch past `halve_after`, and falls to zero over the `cooldown`."""
    rate = config.learning_rate
    if config.cooldown:
        rate *= min(1, (1 - share_done) / config.cooldown)
    if config.halve_after:
        rate /= 2 ** max(0, epoch + 1 - config.halve_after)
    return rate


def has_stopped_gaining(history: History, patience_epochs: int | None) -> bool:
    """Whether so many epochs have passed since dev was first at its best."""
    if patience_epochs is None or not history:
        return False
    best = max(history, key=lambda point: point["dev_accuracy"])
    return history[-1]["epoch"] - best["epoch"] >= patience_epochs


# Watching it learn


def evaluate(trainer: Trainer, dev: Batches, progress: Progress, folder: Path | None) -> float:
    """Add dev's accuracy to the learning curve, and keep the weights if they are the best yet."""
    history = progress.history
    last_scored = history[-1]["updates"] if history else 0
    loss = trainer.total_loss.item() / (progress.updates - last_scored)
    trainer.total_loss.zero_()
    check_not_diverged(trainer, loss, progress, folder)

    accuracy = trainer.accuracy(dev)
    if all(accuracy > point["dev_accuracy"] for point in history):
        progress.best_weights = checkpoints.copy_weights(trainer.reader.module)
        progress.best_buffers = checkpoints.copy_buffers(trainer.reader.module)
    point = {
        "updates": progress.updates,
        "epoch": progress.updates / len(trainer.plans),
        "seconds": progress.seconds,
        "train_loss": loss,
        "dev_accuracy": accuracy,
    }
    history.append(point)
    if folder:
        storage.write_text(folder / "history.csv", pd.DataFrame(history).to_csv(index=False))
    return accuracy


def check_first_update(trainer: Trainer, loss: float) -> None:
    """For faults in the module, which no learning rate would cure."""
    name = trainer.reader.name
    if not math.isfinite(loss):
        raise RclibError(
            f"{name}: the loss is {loss} before any update, so the learning rate is not the cause. "
            "Look for a division by zero, the log of zero, or a softmax over nothing but padding."
        )
    if len(trainable(trainer.reader.module)) > len(trainer.weights):
        raise RclibError(
            f"{name}: it makes weights as it runs, which the optimiser would miss. "
            "Make them in the constructor. `nn.LazyLinear` and its like need no input size."
        )


def check_not_diverged(
    trainer: Trainer, loss: float, progress: Progress, folder: Path | None
) -> None:
    largest = nn.utils.get_total_norm(trainer.weights, math.inf).item()
    highest_loss = MOST_LOSS_GROWTH * max(abs(progress.first_loss), 1)
    if loss < highest_loss and largest < LARGEST_WEIGHT:  # which NaN is not
        return
    if folder:
        storage.remove(folder / CHECKPOINT)
    raise RclibError(
        f"Training diverged by update {progress.updates:,}: the loss went from "
        f"{progress.first_loss:.3g} to {loss:.3g}, and the largest weight is {largest:.3g}. "
        "Lower `learning_rate`."
    )
