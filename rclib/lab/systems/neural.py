"""A torch module as a system: its vocabulary, vectors and device, behind fit, scores, save and load.

The names of the module's arguments say what it is given: sizes and settings for the constructor, and tensors for
`forward`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from rclib import model
from rclib.config.settings import PARAMETERS, Settings
from rclib.data.batches import Batch, Batches, cut
from rclib.data.corpus import Corpus
from rclib.data.vocabulary import Vocabulary
from rclib.gru.birnn import Recurrent
from rclib.gru.cpu.threads import no_denormals
from rclib.gru.cuda.fused import tf32
from rclib.gru.cuda.graphs import keeping_random_state
from rclib.ingest.vectors import locate_vectors, read_vectors
from rclib.lab.systems.readers.attention import UserAttention
from rclib.lab.systems.readers.layers import copy_init, favour_markers
from rclib.train import Hyperparameters, Reader, Trainer, load_tensors, save_tensors, train
from rclib.util import machine, storage, user_code
from rclib.util.errors import RclibError

REMEDY = "Restore it from a copy, or delete its folder and train again."


class NeuralSystem:
    def __init__(self, module_class: Any, settings: Settings) -> None:
        self.module_class, self.settings, self.device = (
            module_class,
            settings,
            choose_device(settings.device),
        )
        self.attends = issubclass(
            module_class, model.StanfordReader
        )  # only it takes an attention, and shows it
        self.vocabulary: Vocabulary
        self.reader: Any  # the module
        self.wrapped: Reader  # the module, as the training loop calls it
        self.coverage: dict[
            str, float
        ] = {}  # of words and of tokens by the pretrained vectors, in %
        self.title = module_class.__name__  # on progress bars
        self.path = ""  # the device and the fast paths that `fit` really used

    def fit(self, corpus: Corpus, dev: Corpus, folder: Path | None) -> list[dict[str, float]]:
        with self.on_device(), keeping_random_state(self.device):
            torch.manual_seed(self.settings.seed)
            self.start(corpus)
            trainer = self.trainer(corpus)
            history = train(trainer, self.batches(dev), folder, self.title)
            self.path = self.describe(trainer)
            return history

    def first_losses(self, sample: Corpus) -> list[float]:
        """The losses of three updates from the seed, on a few questions and with no pretrained weights or vectors."""
        untrained = {"embeddings": "random", "init_from": None, "device": "cpu", "bfloat16": False}
        settings = self.settings.but(
            **untrained, batch_size=8, epochs=3, max_updates=3, eval_every=1
        )
        history = NeuralSystem(self.module_class, settings).fit(sample, sample.take([0]), None)
        return [point["train_loss"] for point in history]

    def start(self, corpus: Corpus) -> None:
        """Make the vocabulary and the reader that training starts from."""
        settings = self.settings
        if settings.init_from:
            self.load(
                Path(settings.init_from),
                "`init_from` needs a finished run of this reader, at the same sizes.",
            )
            return
        relabel = settings.relabel or settings.shuffle_entities
        self.vocabulary = Vocabulary.build(corpus, settings.vocabulary_size, relabel)
        self._build()
        if settings.embeddings != "random":
            self._copy_vectors(corpus)
        if settings.copy_init:
            self._copy_init(self.reader.eval())
        self.reader.train().to(self.device)

    def _build(self) -> None:
        """Make the module, from those of the settings and sizes that its constructor asks for."""
        settings, code = self.settings, self.module_class
        size, first_word = len(self.vocabulary), self.vocabulary.first_word
        outputs = size if settings.predict_over == "vocabulary" else first_word
        offered = {name: getattr(settings, name) for name in PARAMETERS} | settings.arguments
        offered |= {"vocabulary_size": size, "outputs": outputs, "first_word": first_word}
        if self.attends and user_code.is_name(settings.attention):
            offered["attention"] = partial(
                UserAttention, user_code.bound(settings.attention, settings.arguments)
            )
        elif self.attends and settings.attention == "tanh":
            offered["attention"] = partial(model.Tanh, init=settings.tanh_init)
        elif self.attends:
            offered["attention"] = getattr(model, settings.attention.capitalize())
        asked = user_code.arguments(code, "__init__", offered)
        self.reader = code(**{name: offered[name] for name in asked})
        if self.attends and self.reader.W_a.bias is not None:
            favour_markers(self.reader.W_a.bias, first_word)
        for table in self._word_tables():
            table.weight.requires_grad &= settings.train_embeddings
        for layer in self._recurrent_layers():
            layer.overlap = settings.overlap_directions
            if self.device.type == "cuda" and not settings.cuda_kernel:
                layer.fused = False
        self.wrapped = Reader(
            self.reader,
            user_code.arguments(code, "forward", Batch.PER_PASSAGE + Batch.PER_QUESTION),
            size if outputs == size and "outputs" in asked else 0,
            settings.attention_loss if self.attends else 0,
            user_code.place(code.forward),
        )

    def _word_tables(self) -> list[nn.Embedding]:
        shape = len(self.vocabulary), self.settings.embedding_dim
        return [
            x
            for x in self.reader.modules()
            if isinstance(x, nn.Embedding) and x.weight.shape == shape
        ]

    def _recurrent_layers(self) -> list[Recurrent]:
        return [layer for layer in self.reader.modules() if isinstance(layer, Recurrent)]

    def _copy_vectors(self, corpus: Corpus) -> None:
        words, d = self.vocabulary.words, self.settings.embedding_dim
        vectors = read_vectors(locate_vectors(self.settings.embeddings, d), d, set(words))
        if not vectors:
            raise RclibError(
                f"The vectors in {self.settings.embeddings} cover none of the corpus's words."
            )
        rows = [self.vocabulary.ids[word] for word in vectors]
        for table in self._word_tables():
            table.weight.data[rows] = torch.from_numpy(np.stack(list(vectors.values()))).float()
        counts = corpus.word_counts() * ~corpus.store.is_marker
        covered = counts[[word in vectors for word in corpus.store.lexicon]].sum() / counts.sum()
        self.coverage = {"words": 100 * len(vectors) / len(words), "tokens": 100 * float(covered)}

    @torch.no_grad()
    def _copy_init(self, reader: Any) -> None:
        """Set the output weights so that attending to a marker predicts it. Other readers are left as they are."""
        markers = torch.arange(self.vocabulary.first_word)[:, None]
        if self.attends:
            copy_init(
                reader.W_a,
                reader.encode(markers.clamp(min=1), markers.clamp(min=1))[0][:, 0],
                reader.W_g,
            )
        elif hasattr(reader, "init_output"):
            reader.init_output(markers)

    def batches(self, corpus: Corpus) -> Batches:
        shuffle = self.settings.shuffle_entities and (self.settings.shuffled_markers or True)
        return Batches(corpus, self.vocabulary, self.settings.relabel, shuffle, str(self.device))

    def trainer(self, corpus: Corpus) -> Trainer:
        values = {each.name: getattr(self.settings, each.name) for each in fields(Hyperparameters)}
        if not self.attends:
            values["bilinear_rate"] = 1.0
        return Trainer(self.wrapped, self.batches(corpus), Hyperparameters(**values))

    def describe(self, trainer: Trainer) -> str:
        """What has run, such as `NVIDIA H100, cuDNN GRU, CUDA graphs, TF32` or `CPU, fused GRU, float32`."""
        recurrences = sorted({layer.ran for layer in self._recurrent_layers()} - {""})
        if self.device.type != "cuda":
            precision = (
                f"bfloat16 for {' and '.join(trainer.in_bfloat16)}"
                if trainer.in_bfloat16
                else "float32"
            )
            return ", ".join(["CPU", *recurrences, precision])
        has_tf32 = self.settings.tf32 and torch.cuda.get_device_capability(self.device) >= (8, 0)
        precision = "mixed float16" if trainer.mixed else "TF32" if has_tf32 else "float32"
        launches = "CUDA graphs" if trainer.graphs.captured else "no CUDA graphs"
        return ", ".join(
            [torch.cuda.get_device_name(self.device), *recurrences, launches, precision]
        )

    def scores(self, corpus: Corpus) -> np.ndarray:
        with self.on_device():
            return corpus.checked(
                self.wrapped.predict(self.batches(corpus), self.settings.batch_size)
            )

    @torch.no_grad()
    def attention(self, corpus: Corpus, i: int) -> np.ndarray:
        """The weight alpha that question i puts on each token of its passage."""
        if not self.attends:
            raise RclibError(f"{self.title} has no single attention over the passage.")
        self.reader.eval()
        with self.on_device():
            batch = self.batches(one := corpus.take([i])).assemble(cut(one, 1, grouped=False)[0])
            return self.wrapped(batch)[1][0].cpu().numpy()

    def save(self, folder: Path, half: bool = False) -> None:
        """`half` rounds the weights to 16 bits, which halves the file."""
        storage.write_json(
            folder / "vocabulary.json", {**asdict(self.vocabulary), "coverage": self.coverage}
        )
        weights = {name: values.cpu() for name, values in self.reader.state_dict().items()}
        if half:
            weights |= {
                name: values.half()
                for name, values in weights.items()
                if values.is_floating_point()
            }
        save_tensors(weights, folder / "weights.pt")

    def load(self, folder: Path, remedy: str = REMEDY) -> None:
        saved = storage.read_json(folder / "vocabulary.json", remedy)
        self.vocabulary, self.coverage = (
            Vocabulary(saved["markers"], saved["words"]),
            saved["coverage"],
        )
        weights = load_tensors(folder / "weights.pt", remedy)
        self._build()
        try:
            self.reader.load_state_dict(weights)  # which widens 16 bits to 32
        except RuntimeError as error:
            first = str(error).splitlines()[1].strip()[:200]
            raise storage.Damaged(
                f"{folder / 'weights.pt'} does not fit this reader ({first}). {remedy}"
            ) from error
        with self.on_device():
            self.reader.to(self.device)

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Where the reader's work is done: on its card, or with the CPU's slow denormal numbers off."""
        card, settings = self.device.type == "cuda", self.settings
        try:
            with (
                torch.cuda.device(self.device if card else -1),
                tf32(settings.tf32) if card else no_denormals(),
            ):
                yield
        except torch.OutOfMemoryError as error:
            raise RclibError(
                f"{self.device} ran out of memory. Lower `batch_size` (now {settings.batch_size}), or `hidden_size` "
                f"(now {settings.hidden_size}). The corpus stays on the device, and takes 6 bytes a token."
            ) from error


@cache
def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    cards = (
        0 if name == "cpu" else torch.cuda.device_count()
    )  # which asks the driver, however old that is
    if cards and not torch.cuda.is_available():
        advice = (
            f"torch cannot use the GPU. Most likely the NVIDIA driver is too old for CUDA {torch.version.cuda}, which "
            "this torch was built for. Update the driver, or install torch for the CUDA version that nvidia-smi shows."
        )
        if name != "auto":
            raise RclibError(advice)
        print(f"Using the CPU, because {advice}", file=machine.notices())
        cards = 0
    if name in ("cpu", "auto") and not cards:
        return torch.device("cpu")
    if (index := int(name.partition(":")[2] or 0)) >= cards:
        raise RclibError(
            f"`device` is {name}, but torch sees {cards} CUDA devices. Use auto or cpu."
        )
    return torch.device("cuda", index)
