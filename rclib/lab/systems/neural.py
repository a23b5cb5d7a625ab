"""A reader as a system: its vocabulary, vectors and device, behind fit, scores, save and load."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rclib.data.batches import Batches, Cut
from rclib.data.corpus import Corpus
from rclib.data.vocabulary import Vocabulary
from rclib.errors import RclibError
from rclib.gru.birnn import Recurrent
from rclib.gru.cuda.fused import tf32
from rclib.ingest.vectors import locate_vectors, read_vectors
from rclib.lab.systems.readers.adapter import Adapter
from rclib.lab.systems.readers.base import Reader
from rclib.lab.systems.readers.stanford import StanfordReader
from rclib.model import StanfordReader as PapersReader
from rclib.settings import Settings
from rclib.storage import Damaged, opened, write_json
from rclib.training.checkpoints import load_tensors, save_tensors
from rclib.training.loop import train_reader
from rclib.training.steps import Step, make_step

CHECKPOINT = "checkpoint.pt"
REMEDY = "Restore it from a copy, or delete its folder and train again."


class NeuralSystem:
    def __init__(self, model: Any, settings: Settings) -> None:
        if not issubclass(model, Reader):
            base = StanfordReader if issubclass(model, PapersReader) else Adapter
            model = type(model.__name__, (base,), {"code": model})
        self.model, self.settings, self.device = model, settings, choose_device(settings.device)
        self.vocabulary: Vocabulary
        self.reader: Reader
        self.coverage: dict[str, float] = {}  # of words and of tokens by the pretrained vectors, in %
        self.title = model.__name__  # on progress bars
        self.path = ""  # the device and the fast paths that `fit` really used

    def start(self, train: Corpus) -> None:
        """Make the vocabulary and an untrained reader."""
        settings = self.settings
        self.vocabulary = Vocabulary.build(
            train, settings.vocabulary_size, settings.relabel or settings.shuffle_entities
        )
        self._make_reader()
        if settings.embeddings != "random":
            self._copy_vectors(train)
        if settings.copy_init:
            with torch.no_grad():
                self.reader.eval().start_as_copier(torch.arange(self.vocabulary.first_word)[:, None])
        self.reader.train().to(self.device)

    def _make_reader(self) -> None:
        self.reader = self.model(self.vocabulary, self.settings)
        if self.device.type == "cuda" and not self.settings.cuda_kernel:
            for layer in self._recurrent_layers():
                layer.fused = False

    def _recurrent_layers(self) -> list[Recurrent]:
        return [module for module in self.reader.modules() if isinstance(module, Recurrent)]

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        with self.on_device(), torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.settings.seed)
            self.start(train)
            held_out = self.batches(dev)
            cuts = self._cut_for_scoring(held_out)

            def dev_accuracy() -> float:
                return dev.accuracy(self._scores(held_out, cuts))

            step = make_step(self.reader, self.batches(train), self.settings)
            history = train_reader(step, dev_accuracy, folder / CHECKPOINT, self.title)
            self.path = self.describe(step)
            return history

    def first_losses(self, sample: Corpus) -> list[float]:
        """The losses of the first updates from the seed, on a few questions and with no pretrained vectors."""
        settings = self.settings.but(embeddings="random", device="cpu", batch_size=8)
        trial = NeuralSystem(self.model, settings)
        with trial.on_device(), torch.random.fork_rng([]):
            torch.manual_seed(settings.seed)
            trial.start(sample)
            step, totals = make_step(trial.reader, trial.batches(sample), settings), [0.0]
            for cut in step.batches.cut(settings.batch_size, settings.group_by_passage)[:3]:
                step(cut)
                totals.append(step.total_loss.item())
        return np.diff(totals).tolist()

    def describe(self, step: Step) -> str:
        """What has run, such as `NVIDIA H100, rclib's CUDA GRU kernel, CUDA graphs, TF32` or `CPU, fused GRU`."""
        recurrences = sorted({layer.ran for layer in self._recurrent_layers()} - {""})
        if self.device.type != "cuda":
            return ", ".join(["CPU", *recurrences])
        has_tf32 = self.settings.tf32 and torch.cuda.get_device_capability(self.device) >= (8, 0)
        precision = "mixed float16" if step.mixed else "TF32" if has_tf32 else "float32"
        launches = "CUDA graphs" if step.replayed else "no CUDA graphs"
        return ", ".join([torch.cuda.get_device_name(self.device), *recurrences, launches, precision])

    def scores(self, corpus: Corpus) -> np.ndarray:
        with self.on_device():
            batches = self.batches(corpus)
            return self._scores(batches, self._cut_for_scoring(batches))

    @property
    def attends(self) -> bool:
        """Whether `attention` has anything to show."""
        return issubclass(self.model, StanfordReader)

    @torch.no_grad()
    def attention(self, corpus: Corpus, i: int) -> np.ndarray:
        """The weight alpha that question i puts on each token of its passage."""
        if not isinstance(self.reader, StanfordReader):
            raise RclibError(f"A {self.model.__name__} has no single attention over the passage.")
        batches = self.batches(corpus.take([i]))
        (cut,) = batches.cut(1, grouped=False)
        with self.on_device():
            return self.reader.eval().read(batches.assemble(cut.places, cut.shape))[0][0].cpu().numpy()

    def save(self, folder: Path, half: bool = False) -> None:
        """`half` rounds the weights to 16 bits, which halves the file."""
        write_json(folder / "vocabulary.json", {**asdict(self.vocabulary), "coverage": self.coverage})
        weights = {name: values.cpu() for name, values in self.reader.state_dict().items()}
        if half:
            weights |= {name: values.half() for name, values in weights.items() if values.is_floating_point()}
        save_tensors(weights, folder / "weights.pt")

    def load(self, folder: Path) -> None:
        with opened(folder / "vocabulary.json", REMEDY) as path:
            saved = json.loads(path.read_bytes())
            self.vocabulary, self.coverage = Vocabulary(saved["markers"], saved["words"]), saved["coverage"]
        weights = load_tensors(folder / "weights.pt", REMEDY)
        self._make_reader()
        try:
            self.reader.load_state_dict(weights)  # which widens 16 bits to 32
        except RuntimeError as error:
            raise Damaged(f"{folder / 'weights.pt'} does not fit this reader and its vocabulary. {REMEDY}") from error
        with self.on_device():
            self.reader.to(self.device)

    def batches(self, corpus: Corpus) -> Batches:
        return Batches(corpus, self.vocabulary, self.settings, self.device)

    def _cut_for_scoring(self, batches: Batches) -> list[Cut]:
        """Each passage is encoded once, and with no gradients to keep, four times the questions fit."""
        return batches.cut(4 * self.settings.batch_size, grouped=True)

    @torch.no_grad()
    def _scores(self, batches: Batches, cuts: list[Cut]) -> np.ndarray:
        corpus = batches.corpus
        logits = np.empty(corpus.offsets[-1], np.float32)
        self.reader.eval()
        found = [self.reader.candidate_logits(batches.assemble(cut.places, cut.shape)) for cut in cuts]
        for cut, on_device in zip(cuts, found, strict=True):  # only now does anything wait for the device
            values = on_device.float().cpu().numpy()
            numbers = np.arange(cut.shape.C)
            real = numbers < corpus.candidate_counts[cut.positions, None]
            logits[(corpus.offsets[cut.positions, None] + numbers)[real]] = values[real]
        return corpus.softmax(logits)

    def _copy_vectors(self, train: Corpus) -> None:
        words, d = self.vocabulary.words, self.settings.embedding_dim
        vectors = read_vectors(locate_vectors(self.settings.embeddings, d), d, set(words))
        if not vectors:
            raise RclibError(f"The vectors in {self.settings.embeddings} cover none of the corpus's words.")
        for table in self.reader.modules():
            if isinstance(table, nn.Embedding) and table.weight.shape == (len(self.vocabulary), d):
                rows = [self.vocabulary.ids[word] for word in vectors]
                table.weight.data[rows] = torch.from_numpy(np.stack(list(vectors.values()))).float()
        counts = train.word_counts() * ~train.store.is_marker
        covered = counts[[word in vectors for word in train.store.lexicon]].sum() / counts.sum()
        self.coverage = {"words": 100 * len(vectors) / len(words), "tokens": 100 * float(covered)}

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Where the reader's work is done: on its card, or with the CPU's slow denormal numbers off."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
                stack.enter_context(tf32(self.settings.tf32))
            elif torch.tensor(1e-40).item() and torch.set_flush_denormal(True):  # unless the caller already has
                stack.callback(torch.set_flush_denormal, False)  # gradients through 800 steps become denormal, and slow
            try:
                yield
            except torch.OutOfMemoryError as error:
                raise RclibError(
                    f"{self.device} ran out of memory. Lower `batch_size` (now {self.settings.batch_size}), "
                    f"or else `hidden_size` (now {self.settings.hidden_size}). The corpus, which "
                    "stays on the device, takes 6 bytes a token whatever they are."
                ) from error


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise RclibError(
            f"`device` is {name}, but torch sees {torch.cuda.device_count()} CUDA devices. Use auto or cpu."
        )
    return torch.device("cuda", index)
