"""A reader as a system: its vocabulary, vectors and device, behind fit, scores, save and load."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from rclib.data.corpus import Corpus
from rclib.data.vectors import locate_vectors, read_vectors
from rclib.data.vocabulary import Vocabulary
from rclib.errors import RclibError
from rclib.settings import Settings
from rclib.storage import read_json, write_json
from rclib.systems.readers.base import Embedding, Reader
from rclib.systems.readers.stanford import StanfordReader
from rclib.training.batches import Batches, Cut
from rclib.training.loop import save_tensors, train_reader

CHECKPOINT = "checkpoint.pt"


class NeuralSystem:
    def __init__(self, model: type[Reader], settings: Settings) -> None:
        self.model, self.settings, self.device = model, settings, choose_device(settings.device)
        self.vocabulary: Vocabulary
        self.reader: Reader
        self.coverage: dict[str, float] = {}  # of words and of tokens by the pretrained vectors, in %

    def start(self, train: Corpus) -> None:
        """Make the vocabulary and an untrained reader."""
        settings = self.settings
        self.vocabulary = Vocabulary.build(
            train, settings.vocabulary_size, settings.relabel or settings.shuffle_entities
        )
        self.reader = self.model(self.vocabulary, settings)
        if settings.embeddings != "random":
            self._copy_vectors(train)
        if settings.copy_init:
            with torch.no_grad():
                self.reader.eval().start_as_copier(torch.arange(self.vocabulary.first_word)[:, None])
        self.reader.train().to(self.device)

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        with self.on_device(), torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(self.settings.seed)
            self.start(train)
            held_out = self.batches(dev)
            cuts = self._cut_for_scoring(held_out)

            def dev_accuracy() -> float:
                return dev.accuracy(self._scores(held_out, cuts))

            return train_reader(self.reader, self.batches(train), dev_accuracy, self.settings, folder / CHECKPOINT)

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
        return self.reader.eval().read(batches.assemble(cut.places, cut.shape))[0][0].cpu().numpy()

    def save(self, folder: Path) -> None:
        write_json(folder / "vocabulary.json", {**asdict(self.vocabulary), "coverage": self.coverage})
        save_tensors({name: values.cpu() for name, values in self.reader.state_dict().items()}, folder / "weights.pt")

    def load(self, folder: Path) -> None:
        saved = read_json(folder / "vocabulary.json")
        self.vocabulary, self.coverage = Vocabulary(saved["markers"], saved["words"]), saved["coverage"]
        self.reader = self.model(self.vocabulary, self.settings)
        self.reader.load_state_dict(torch.load(folder / "weights.pt", "cpu", weights_only=True))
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
        for cut in cuts:
            values = self.reader.candidate_logits(batches.assemble(cut.places, cut.shape)).cpu().numpy()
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
            if isinstance(table, Embedding):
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
