"""A torch module as a system: its vocabulary, vectors and device, behind fit, scores, save, load.

The names of the module's arguments say what it is given: sizes and settings for the constructor,
and tensors for `forward`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rclib import model
from rclib.config.settings import PARAMETERS, Settings
from rclib.data.batches import Batch, Batches, plan_batches
from rclib.data.corpus import Corpus
from rclib.data.reader import Reader
from rclib.data.vocabulary import Vocabulary
from rclib.gru.birnn import Recurrent
from rclib.gru.cpu.threads import no_denormals
from rclib.gru.cuda.fused import tf32
from rclib.ingest.vectors import locate_vectors, read_vectors
from rclib.lab.systems.readers.attention import UserAttention
from rclib.lab.systems.readers.layers import copy_init, favour_markers
from rclib.lab.systems.readers.sentences import SentenceReader
from rclib.train import History, Trainer, train
from rclib.util import checkpoints, machine, storage, user_code
from rclib.util.errors import RclibError
from rclib.util.randomness import seeded

REMEDY = "Restore it from a copy, or delete its folder and train again."
INIT_FROM_REMEDY = "`init_from` needs a finished run of this reader, at the same sizes."
ATTENTIONS = {"bilinear": model.Bilinear, "dot": model.Dot, "uniform": model.Uniform}


def build_vocabulary(train: Corpus, settings: Settings) -> Vocabulary:
    relabel = settings.relabel or settings.shuffle_entities
    return Vocabulary.build(train, settings.vocabulary_size, relabel)


def make_batches(
    corpus: Corpus, vocabulary: Vocabulary, settings: Settings, device: str = "cpu"
) -> Batches:
    markers_to_shuffle = 0
    if settings.shuffle_entities:
        markers_to_shuffle = settings.shuffled_markers or vocabulary.marker_count
    return Batches(corpus, vocabulary, settings.relabel, markers_to_shuffle, device)


class NeuralSystem:
    vocabulary: Vocabulary
    reader: Any  # the module
    wrapped: Reader  # the module, as the training loop calls it

    def __init__(self, module_class: Any, settings: Settings) -> None:
        if module_class is model.StanfordReader and settings.single_sentences:
            module_class = SentenceReader
        self.module_class = module_class
        self.settings = settings
        self.device = choose_device(settings.device)
        # Only the Stanford reader takes an attention, and shows it.
        self.attends = issubclass(module_class, model.StanfordReader)
        self.coverage: dict[str, float] = {}  # of words and of tokens by the vectors, in %
        self.title = module_class.__name__  # on progress bars
        self.path = ""  # the device and the fast paths that `fit` really used

    def fit(self, corpus: Corpus, dev: Corpus, folder: Path | None) -> History:
        with self.on_device(), seeded(self.settings.seed, self.device):
            self.start(corpus)
            trainer = self.trainer(corpus)
            history = train(trainer, self.batches(dev), folder, self.title)
            self.path = self.describe(trainer)
            return history

    def scores(self, corpus: Corpus) -> np.ndarray:
        with self.on_device():
            scores = self.wrapped.predict(self.batches(corpus), self.settings.batch_size)
        return corpus.checked(scores)

    @torch.no_grad()
    def attention(self, corpus: Corpus, i: int) -> np.ndarray:
        """The weight alpha that question i puts on each token of its passage."""
        if not self.attends:
            raise RclibError(f"{self.title} has no single attention over the passage.")
        question = corpus.take([i])
        (plan,) = plan_batches(question, 1, grouped=False)
        self.wrapped.eval()
        with self.on_device():
            _, alpha = self.wrapped.read(self.batches(question), plan)
        return alpha[0].cpu().numpy()

    def save(self, folder: Path, half: bool = False) -> None:
        """`half` rounds the weights to 16 bits, which halves the file."""
        vocabulary = asdict(self.vocabulary) | {"coverage": self.coverage}
        storage.write_json(folder / "vocabulary.json", vocabulary)
        buffers = checkpoints.copy_buffers(self.reader)
        if buffers:
            checkpoints.save_tensors(buffers, folder / "buffers.pt")
        weights = checkpoints.copy_weights(self.reader)
        for name, values in weights.items():
            if half and isinstance(values, Tensor) and values.is_floating_point():
                weights[name] = values.half()
        checkpoints.save_tensors(weights, folder / "weights.pt")

    def load(self, folder: Path, remedy: str = REMEDY) -> None:
        """Under the run's seed, so that the constructor draws what it drew for `fit`."""
        with self.on_device(), seeded(self.settings.seed, self.device):
            self._load(folder, remedy)

    def _load(self, folder: Path, remedy: str) -> None:
        saved = storage.read_json(folder / "vocabulary.json", remedy)
        self.vocabulary = Vocabulary(saved["markers"], saved["words"])
        self.coverage = saved["coverage"]
        weights = checkpoints.load_tensors(folder / "weights.pt", remedy)
        self._build()
        checkpoints.load_weights(self.reader, weights, folder / "weights.pt", remedy)
        if (folder / "buffers.pt").exists():
            buffers = checkpoints.load_tensors(folder / "buffers.pt", remedy)
            checkpoints.load_buffers(self.reader, buffers)
        self.reader.to(self.device)

    def start(self, corpus: Corpus) -> None:
        """Make the vocabulary and the reader that training starts from."""
        settings = self.settings
        if settings.init_from:
            self._load(Path(settings.init_from), INIT_FROM_REMEDY)
            return
        self.vocabulary = build_vocabulary(corpus, settings)
        self._build()
        if settings.embeddings != "random":
            self._copy_vectors(corpus)
        if settings.copy_init:
            self._copy_init()
        self.reader.to(self.device)

    def batches(self, corpus: Corpus) -> Batches:
        return make_batches(corpus, self.vocabulary, self.settings, str(self.device))

    def trainer(self, corpus: Corpus) -> Trainer:
        return Trainer(self.wrapped, self.batches(corpus), self.settings)

    def _build(self) -> None:
        """Make the module, from those of the settings and sizes that its constructor asks for."""
        settings = self.settings
        offered = self._constructor_arguments()
        asked = user_code.arguments(self.module_class, "__init__", offered)
        self.reader = self.module_class(**{name: offered[name] for name in asked})

        if self.attends and self.reader.W_a.bias is not None:
            favour_markers(self.reader.W_a.bias, self.vocabulary.first_word)
        if not settings.train_embeddings:
            for table in self._word_tables():
                table.weight.requires_grad = False
        if self.device.type == "cuda" and not settings.cuda_kernel:
            for layer in self._recurrent_layers():
                layer.fused = False

        tensors = Batch.PER_PASSAGE + Batch.PER_QUESTION
        self.wrapped = Reader(
            self.reader,
            inputs=user_code.arguments(self.module_class, "forward", tensors),
            name=user_code.place(self.module_class.forward),
        )
        if settings.predict_over == "vocabulary" and "outputs" in asked:
            self.wrapped.predict_over = len(self.vocabulary)
        if self.attends:
            self.wrapped.attention_loss = settings.attention_loss

    def _constructor_arguments(self) -> dict[str, Any]:
        """All that a constructor may ask for."""
        settings = self.settings
        offered = {name: getattr(settings, name) for name in PARAMETERS} | settings.arguments
        offered["vocabulary_size"] = len(self.vocabulary)
        offered["first_word"] = self.vocabulary.first_word
        if settings.predict_over == "vocabulary":
            offered["outputs"] = len(self.vocabulary)
        else:
            offered["outputs"] = self.vocabulary.first_word
        if self.attends:
            offered["attention"] = self._attention_class()
        return offered

    def _attention_class(self) -> Callable[[int], nn.Module]:
        name = self.settings.attention
        if user_code.is_name(name):
            return partial(UserAttention, user_code.bound(name, self.settings.arguments))
        if name == "tanh":
            return partial(model.Tanh, init=self.settings.tanh_init)
        return ATTENTIONS[name]

    def _word_tables(self) -> list[nn.Embedding]:
        shape = (len(self.vocabulary), self.settings.embedding_dim)
        tables = [layer for layer in self.reader.modules() if isinstance(layer, nn.Embedding)]
        return [table for table in tables if table.weight.shape == shape]

    def _recurrent_layers(self) -> list[Recurrent]:
        return [layer for layer in self.reader.modules() if isinstance(layer, Recurrent)]

    def _copy_vectors(self, corpus: Corpus) -> None:
        source = self.settings.embeddings
        width = self.settings.embedding_dim
        words = self.vocabulary.words
        vectors = read_vectors(locate_vectors(source, width), width, set(words))
        if not vectors:
            raise RclibError(f"The vectors in {source} cover none of the corpus's words.")
        rows = [self.vocabulary.ids[word] for word in vectors]
        values = torch.from_numpy(np.stack(list(vectors.values()))).float()
        for table in self._word_tables():
            table.weight.data[rows] = values

        counts = corpus.word_counts() * ~corpus.store.is_marker
        has_vector = [word in vectors for word in corpus.store.lexicon]
        self.coverage = {
            "words": 100 * len(vectors) / len(words),
            "tokens": 100 * float(counts[has_vector].sum() / counts.sum()),
        }

    @torch.no_grad()
    def _copy_init(self) -> None:
        """Set the output weights, if any, so that attending to a marker predicts it."""
        markers = torch.arange(self.vocabulary.first_word)[:, None]  # each a text of one token
        self.wrapped.eval()
        if self.attends:
            texts = markers.clamp(min=1)  # none may be all padding
            states, _ = self.reader.encode(texts, texts)
            copy_init(self.reader.W_a, states[:, 0], self.reader.W_g)
        elif hasattr(self.reader, "init_output"):
            self.reader.init_output(markers)
        self.wrapped.train()

    def describe(self, trainer: Trainer) -> str:
        """What has run, such as `NVIDIA H100, cuDNN GRU, CUDA graphs, TF32`."""
        fast = trainer.fast_update
        assert fast is not None
        recurrences = sorted({layer.ran for layer in self._recurrent_layers() if layer.ran})
        precision = "float32"
        if self.device.type == "cpu":
            if fast.in_bfloat16:
                precision = "bfloat16 for " + " and ".join(fast.in_bfloat16)
            return ", ".join(["CPU", *recurrences, precision])
        if self.settings.tf32 and torch.cuda.get_device_capability(self.device) >= (8, 0):
            precision = "TF32"
        launches = "CUDA graphs" if fast.graphs.captured else "no CUDA graphs"
        card = torch.cuda.get_device_name(self.device)
        return ", ".join([card, *recurrences, launches, precision])

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Work on the reader's card, or with the CPU's slow denormal numbers off."""
        settings = self.settings
        try:
            if self.device.type == "cuda":
                with torch.cuda.device(self.device), tf32(settings.tf32):
                    yield
            else:
                with no_denormals():
                    yield
        except torch.OutOfMemoryError as error:
            raise RclibError(
                f"{self.device} ran out of memory. Lower `batch_size` (now {settings.batch_size}), "
                f"or `hidden_size` (now {settings.hidden_size}). The corpus stays on the device, "
                "and takes 6 bytes a token."
            ) from error


@cache
def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "cpu":
        return torch.device("cpu")
    cards = torch.cuda.device_count()  # which asks the driver, however old that is
    if cards and not torch.cuda.is_available():
        advice = (
            "torch cannot use the GPU. Most likely the NVIDIA driver is too old for CUDA "
            f"{torch.version.cuda}, which this torch was built for. Update the driver, or install "
            "torch for the CUDA version that nvidia-smi shows."
        )
        if name != "auto":
            raise RclibError(advice)
        print(f"Using the CPU, because {advice}", file=machine.notices())
        return torch.device("cpu")
    if name == "auto" and not cards:
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= cards:
        raise RclibError(
            f"`device` is {name}, but torch sees {cards} CUDA devices. Use auto or cpu."
        )
    return torch.device("cuda", index)
