"""Training a reader: take a batch, compute the loss, update the weights, score dev, and save a checkpoint.

    vocabulary = Vocabulary.build(corpus, 50_000, relabel=True)
    reader = Reader(StanfordReader(len(vocabulary), vocabulary.first_word))
    history = train(Trainer(reader, Batches(corpus, vocabulary), Hyperparameters()), Batches(dev, vocabulary))

The shapes are named as in `model.py`. What is only there for speed is in `rclib/gru`.
"""

import io
import math
import time
import zipfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch, Batches, Cut, cut
from rclib.data.excerpts import Excerpts
from rclib.data.vocabulary import PAD
from rclib.gru.cpu.precision import use_bfloat16
from rclib.gru.cpu.sparse import SparseTables
from rclib.gru.cuda.graphs import Graphs
from rclib.util import machine, storage
from rclib.util.errors import RclibError
from rclib.util.optimizers import make_optimizer

CHECKPOINT, FORMAT = "checkpoint.pt", 1
# Training has diverged if the loss grows to this many times the first, or if a weight grows to this size.
MOST_LOSS_GROWTH, LARGEST_WEIGHT = 100, 1e4


@dataclass(frozen=True)
class Hyperparameters:
    """The defaults are the paper's. `docs/parameters.md` describes each one."""

    seed: int = 0
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    bilinear_rate: float = 1.0
    halve_after: int | None = None
    weight_decay: float = 0.0
    cooldown: float = 0.0
    trained_words: int | None = None
    curriculum: Sequence[int] = ()
    clip_norm: float = 10.0
    batch_size: int = 32
    group_by_passage: bool = False
    epochs: int = 30
    patience_epochs: int | None = None
    max_updates: int | None = None
    eval_every: int = 1000
    checkpoint_seconds: float = 60.0
    bfloat16: bool = True
    cuda_graphs: bool = True
    mixed_precision: bool = False


@dataclass
class Reader:
    """Any torch module that scores candidates, and how to call it on a batch."""

    module: Any
    inputs: Sequence[str] = (
        "passages",
        "questions",
        "candidates",
        "sharing",
    )  # the tensors that `forward` takes
    predict_over: int = (
        0  # if set, the training softmax spans this many ids, and not only the candidates
    )
    attention_loss: float = (
        0.0  # the weight of an auxiliary loss on the attention paid to the answer
    )
    name: str = "forward"  # for messages

    def __call__(self, batch: Batch, candidates: Tensor | None = None) -> tuple[Tensor, Any]:
        """The scores [B, C] of the batch's candidates or of other ids; and the attention [B, T], if there is one."""
        tensors = {name: getattr(batch, name) for name in self.inputs}
        if "sharing" not in tensors:  # each question gets its own copy of its passage
            tensors |= {
                name: batch.sharing.per_question(x)
                for name, x in tensors.items()
                if name in batch.PER_PASSAGE
            }
        if candidates is not None:
            tensors["candidates"] = candidates
        result = self.module(**tensors)
        scores, attention = result if isinstance(result, tuple) else (result, None)
        wanted = tensors.get("candidates", batch.candidates).shape
        if not isinstance(scores, Tensor) or scores.shape != wanted:
            found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise RclibError(
                f"{self.name}: it should score each candidate, [B, C] = {list(wanted)}, not {found}."
            )
        return scores.masked_fill(
            batch.candidates == PAD, -torch.inf
        ) if candidates is None else scores, attention

    def loss(self, batch: Batch) -> Tensor:
        """The module's `loss(scores, answers)` or else cross-entropy, as a mean over the batch's questions."""
        ids, answers, device = None, batch.answers, batch.answers.device
        if self.predict_over:
            ids = torch.arange(self.predict_over, device=device).expand(len(answers), -1)
            answers = batch.candidates.gather(1, answers[:, None])[:, 0]
        scores, attention = self(batch, ids)
        is_real = torch.arange(len(answers), device=device) < batch.count
        if (
            batch.shape.padded
        ):  # the questions that only fill the batch get perfect scores, which cost nothing
            scores = scores.where(
                is_real[:, None], torch.full_like(scores, -1e4).scatter_(1, answers[:, None], 0)
            )
        loss = getattr(self.module, "loss", F.cross_entropy)(scores, answers)
        if self.attention_loss:
            on_answer = (
                attention * (batch.sharing.per_question(batch.entities) == batch.answers[:, None])
            ).sum(1)
            loss = loss - self.attention_loss * (on_answer.clamp(min=1e-12).log() * is_real).mean()
        return loss / is_real.float().mean()

    @torch.no_grad()
    def predict(self, batches: Batches, batch_size: int) -> np.ndarray:
        """A probability for every candidate of every question, laid out as `Corpus` describes."""
        self.module.eval()
        corpus = batches.corpus
        # With no gradients to keep, four times the questions fit. More than 512 only cost memory.
        cuts = cut(corpus, min(4 * batch_size, 512), grouped=True)
        found = [self(batches.assemble(each))[0] for each in cuts]
        logits = np.empty(corpus.offsets[-1], np.float32)
        for each, scores in zip(
            cuts, found, strict=True
        ):  # only now does anything wait for the device
            numbers = np.arange(each.shape.C)
            real = numbers < corpus.candidate_counts[each.positions, None]
            logits[(corpus.offsets[each.positions, None] + numbers)[real]] = (
                scores.float().cpu().numpy()[real]
            )
        return corpus.softmax(logits)


class Trainer:
    """A reader with its training batches and its optimiser. No update reads a value back from the device."""

    def __init__(self, reader: Reader, batches: Batches, hyperparameters: Hyperparameters) -> None:
        h, device = hyperparameters, batches.device
        self.reader, self.batches, self.hyperparameters = reader, batches, h
        self.cuts = cut(
            batches.corpus, h.batch_size, h.group_by_passage, for_excerpts=any(h.curriculum)
        )
        self.parameters = [values for values in reader.module.parameters() if values.requires_grad]
        # With `trained_words`, the optimiser is given only the first rows of a word table: markers and common words.
        size, first_word = len(batches.vocabulary), batches.vocabulary.first_word
        self.parts: dict[Tensor, Tensor] = {}
        for layer in reader.module.modules():
            if (
                h.trained_words is not None
                and isinstance(layer, nn.Embedding)
                and layer.num_embeddings == size
            ):
                self.parts[layer.weight] = layer.weight.detach()[: first_word + h.trained_words]
        self.trained = [self.parts.get(values, values) for values in self.parameters]
        layers = [
            layer for layer in reader.module.modules() if isinstance(layer, nn.Linear | nn.RNNBase)
        ]
        self.matrices = {
            x for layer in layers for x in layer.parameters() if x.dim() == 2
        }  # the weights that decay
        rates, id_counts = (h.learning_rate, h.bilinear_rate), (size, first_word)
        self.optimizer = make_optimizer(h.optimizer, *rates, reader.module, self.trained, id_counts)
        self.in_bfloat16 = use_bfloat16(
            reader.module, self.optimizer, h.bfloat16 and device.type == "cpu"
        )
        self.total_loss = torch.zeros((), device=device)  # since dev was last scored
        # With mixed precision, the GRU's gradients are too small for 16 bits unless the loss is scaled up.
        self.mixed = h.mixed_precision and device.type == "cuda"
        self.scaler = torch.amp.GradScaler("cuda", init_scale=2.0**13, enabled=self.mixed)
        self.sparse = SparseTables(reader.module) if device.type == "cpu" else None
        self.graphs = Graphs(enabled=h.cuda_graphs and device.type == "cuda")

    @cached_property
    def excerpts(self) -> Excerpts:
        return Excerpts(self.batches.corpus)

    def backward(self, batch: Batch) -> Tensor:
        """The loss on a batch. Its gradients are added to the weights' `grad`."""
        with torch.autocast(
            self.batches.device.type, torch.float16, self.mixed, cache_enabled=False
        ):
            loss = self.reader.loss(batch)
        self.scaler.scale(loss).backward()
        return loss.detach()

    def update(self, cut: Cut, learning_rate: float) -> None:
        """One step of gradient descent, with the gradients' norm clipped."""
        if cut.kept is None and self.graphs.ready(
            self
        ):  # the shapes of excerpts are not known in advance
            self.total_loss += self.graphs.backward(cut)
        else:
            self.reader.module.zero_grad(set_to_none=not self.graphs.captured)
            with self.sparse or nullcontext():
                self.total_loss += self.backward(self.batches.assemble(cut, training=True))
        for table, part in self.parts.items():
            part.grad = None if table.grad is None else first_rows(table.grad, len(part))
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["share"]
            if decay := group["lr"] * self.hyperparameters.weight_decay:
                for values in filter(self.matrices.__contains__, group["params"]):
                    values.data.mul_(1 - decay)
        if self.sparse:
            self.sparse.step(self.optimizer, self.hyperparameters.clip_norm)
        else:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.trained, self.hyperparameters.clip_norm)
            self.scaler.step(self.optimizer)
            self.scaler.update()


def first_rows(gradient: Tensor, count: int) -> Tensor:
    if not gradient.is_sparse:
        return gradient[:count]
    rows = gradient._indices()[0].clamp(max=count)  # all the later ones are added to a spare row
    return torch.zeros(count + 1, gradient.shape[1]).index_add_(0, rows, gradient._values())[:count]


def learning_rate(h: Hyperparameters, epoch: int, done: float) -> float:
    """The rate is halved for each epoch past `halve_after`, and falls to zero over the `cooldown`.

    Epochs count from 0, and `done` is the share of all the updates that have been made.
    """
    cooling = min(1, (1 - done) / h.cooldown) if h.cooldown else 1
    return cooling * h.learning_rate / 2 ** max(0, epoch + 1 - (h.halve_after or h.epochs))


def has_stopped_gaining(history: list[dict[str, float]], patience_epochs: int | None) -> bool:
    """Whether so many epochs have passed since dev was first at its best."""
    if patience_epochs is None or not history:
        return False
    best = max(history, key=lambda point: point["dev_accuracy"])
    return history[-1]["epoch"] - best["epoch"] >= patience_epochs


@dataclass
class Progress:
    """How far training has come."""

    updates: int = 0
    seconds: float = 0.0
    first_loss: float = 10.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def train(
    trainer: Trainer, dev: Batches, folder: Path | None = None, title: str = "Reader"
) -> list[dict[str, float]]:
    """Leave the reader with the weights that did best on dev, and return its learning curve.

    `folder` gets `history.csv` and a checkpoint, from which training goes on as if it had never stopped.
    """
    h, module, per_epoch = trainer.hyperparameters, trainer.reader.module, len(trainer.cuts)
    total = min(h.epochs * per_epoch, h.max_updates or h.epochs * per_epoch)
    progress = resume(folder / CHECKPOINT, trainer) if folder else Progress()
    if progress.updates:
        print(f"Resuming after update {progress.updates:,} of {total:,}", file=machine.notices())
    saved, started = time.monotonic(), time.monotonic() - progress.seconds
    module.train()
    with machine.progress(total=total, initial=progress.updates, unit=" batches") as bar:
        while progress.updates < total:
            epoch, done = divmod(progress.updates, per_epoch)
            if done == 0 and has_stopped_gaining(progress.history, h.patience_epochs):
                break
            bar.set_description(
                f"{title}, epoch {epoch + 1}/{math.ceil(total / per_epoch)}", refresh=False
            )
            order = np.random.default_rng([h.seed, epoch]).permutation(per_epoch)[
                : total - epoch * per_epoch
            ]
            for step, number in enumerate(order[done:], done + 1):
                chosen, share = trainer.cuts[number], progress.updates / total
                if tokens := (h.curriculum or [0])[len(h.curriculum) * progress.updates // total]:
                    chosen = trainer.excerpts.shorten(
                        chosen, tokens, np.random.default_rng([h.seed, progress.updates])
                    )
                trainer.update(chosen, learning_rate(h, epoch, share))
                if progress.updates == 0:
                    progress.first_loss = trainer.total_loss.item()
                progress.updates += 1
                progress.seconds = time.monotonic() - started
                bar.update()

                ends_epoch = step == len(order)
                if ends_epoch or step % h.eval_every == 0:
                    evaluate(trainer, dev, progress, folder)
                    bar.set_postfix(
                        dev=f"{progress.history[-1]['dev_accuracy']:.1f}%", refresh=False
                    )
                if folder and (ends_epoch or time.monotonic() - saved >= h.checkpoint_seconds):
                    save_checkpoint(folder / CHECKPOINT, trainer, progress)
                    saved = time.monotonic()
    module.load_state_dict(progress.best_weights)
    return progress.history


def evaluate(trainer: Trainer, dev: Batches, progress: Progress, folder: Path | None) -> None:
    """Add a point to the learning curve, and keep the weights if they are the best so far."""
    reader, history = trainer.reader, progress.history
    loss = trainer.total_loss.item() / (
        progress.updates - (history[-1]["updates"] if history else 0)
    )
    trainer.total_loss.zero_()
    largest = nn.utils.get_total_norm(trainer.parameters, math.inf).item()
    if not (
        loss < MOST_LOSS_GROWTH * max(abs(progress.first_loss), 1) and largest < LARGEST_WEIGHT
    ):  # or is NaN
        if folder:
            storage.remove(folder / CHECKPOINT)
        raise RclibError(
            f"Training diverged by update {progress.updates:,}: the loss went from {progress.first_loss:.3g} to "
            f"{loss:.3g}, and the largest weight is {largest:.3g}. Lower `learning_rate`."
        )
    scores = trainer.graphs.making_room(
        lambda: reader.predict(dev, trainer.hyperparameters.batch_size)
    )
    accuracy = dev.corpus.accuracy(scores)
    reader.module.train()
    if all(accuracy > point["dev_accuracy"] for point in history):
        progress.best_weights = {
            name: x.to("cpu", copy=True) for name, x in reader.module.state_dict().items()
        }
    point = {
        "updates": progress.updates,
        "epoch": progress.updates / len(trainer.cuts),
        "seconds": progress.seconds,
    }
    history.append({**point, "train_loss": loss, "dev_accuracy": accuracy})
    if folder:
        storage.write_text(folder / "history.csv", pd.DataFrame(history).to_csv(index=False))


def save_checkpoint(path: Path, trainer: Trainer, progress: Progress) -> None:
    device = trainer.batches.device
    state = {
        "format": FORMAT,
        "progress": vars(progress),
        "weights": trainer.reader.module.state_dict(),
        "optimizer": trainer.optimizer.state_dict(),
        "scaler": trainer.scaler.state_dict(),
        "total_loss": trainer.total_loss,
        "cpu_random": torch.get_rng_state(),
        "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }
    save_tensors(state, path)


def resume(path: Path, trainer: Trainer) -> Progress:
    """Put the trainer as the checkpoint has it. With none, or a damaged one, it is left at the start."""
    if not path.exists():
        return Progress()
    try:
        state, device = load_tensors(path, "Training starts again."), trainer.batches.device
    except storage.Damaged as error:
        print(error, file=machine.notices())
        return Progress()
    if state["format"] > FORMAT:
        raise RclibError(f"{path} was written by a later rclib. Upgrade this one.")
    trainer.reader.module.load_state_dict(state["weights"])
    options = trainer.optimizer.state_dict()["param_groups"]  # those that suit this device
    trainer.optimizer.load_state_dict(state["optimizer"] | {"param_groups": options})
    if state.get("scaler"):
        trainer.scaler.load_state_dict(state["scaler"])
    trainer.total_loss.copy_(state["total_loss"])
    torch.set_rng_state(state["cpu_random"])
    if device.type == "cuda" and state["cuda_random"] is not None:
        torch.cuda.set_rng_state(state["cuda_random"], device)
    return Progress(**state["progress"])


def save_tensors(value: Any, path: Path) -> None:
    """By way of memory, as torch.save reports a full disk as a fault in its own zip writer."""
    torch.save(value, buffer := io.BytesIO())
    with storage.stored(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load_tensors(path: Path, *remedy: str) -> Any:
    """On the CPU. The file is a zip, whose checksums torch does not look at."""
    with storage.opened(path, *remedy):
        with zipfile.ZipFile(path) as archive:
            # torch would skip a member that is flagged as a folder (0x10), and leave its tensor unset.
            if archive.testzip() or any(
                member.external_attr & 0x10 for member in archive.infolist()
            ):
                raise zipfile.BadZipFile
        return torch.load(path, "cpu", weights_only=True)
