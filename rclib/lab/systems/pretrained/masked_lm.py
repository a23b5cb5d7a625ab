"""The system `masked_lm`: a language model reads each question, and a readout gives the scores."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.ingest.cache import content_digest
from rclib.lab.overlap import overlaps
from rclib.lab.systems.neural import choose_device
from rclib.lab.systems.pretrained import int8, readout
from rclib.lab.systems.pretrained.hub import locate_model, weights_file
from rclib.lab.systems.pretrained.network import Model, load_tokenizer
from rclib.lab.systems.pretrained.prompts import Prompt, Prompter
from rclib.lab.systems.pretrained.tuning import tune
from rclib.util import machine
from rclib.util.checkpoints import CHECKPOINT, save_tensors
from rclib.util.errors import RclibError
from rclib.util.storage import Damaged, digest, opened, read_json, source_hash, stored, write_json

# The code that makes a reading of a prompt.
SOURCES = [Path(__file__).with_name(name) for name in ("masked_lm.py", "network.py", "int8.py")]
CPU_WORDS = 200  # what two cores can read with roberta-large in well under a second
CHUNK = 32  # questions that are read together
MOST_DEV_QUESTIONS = 3200  # on which the readout's penalty is chosen


class MaskedLM:
    def __init__(self, settings: Settings, real_names: bool = False) -> None:
        """`real_names` undoes the anonymisation, to measure what it costs. No run does that."""
        self.settings = settings
        self.real_names = real_names
        self.folder = locate_model(settings.language_model, settings.lm_revision)
        self.device = choose_device(settings.device)
        on_cpu = self.device.type == "cpu"
        if settings.lm_words is not None:
            self.words = settings.lm_words
        elif on_cpu:
            self.words = CPU_WORDS
        else:
            self.words = 0  # the whole passage
        self.int8 = settings.lm_int8 and on_cpu and int8.available()
        self.identity = {"model": content_digest(weights_file(self.folder)), "words": self.words}
        # The weights' hash names a run. Their commit on the Hub says where to get them.
        is_from_hub = self.folder.parent.name == "snapshots"
        self.recorded = {"lm_revision": self.folder.name if is_from_hub else None}
        self.weights: np.ndarray | None = None  # the readout's
        self.tuned: dict[str, Tensor] = {}
        self.questions_used = 0

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(
            load_tokenizer(self.folder),
            self.words,
            namings=self.settings.lm_namings,
            seed=self.settings.seed,
            cue=self.settings.lm_cue or "",
        )

    @cached_property
    def model(self) -> Model:
        model = Model(self.folder, self.device)
        model.network.load_state_dict(self.tuned, strict=False)
        if self.int8:
            model.use_int8(self.prompter.tokenizer)
        return model

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        """Fine-tune, if that is asked for, and then fit the readout.

        The readout gets other questions than fine-tuning did, as the model knows those by heart.
        """
        count = self.settings.lm_questions
        if not count:
            return []
        order = _passage_by_passage(train, self.settings.seed)
        if self.settings.lm_tune_layers:
            count = min(count, (len(order) + 1) // 2)
            self._tune(train.take(order[count : 2 * count]), folder)

        sample = train.take(order[:count])
        dev = dev.take(slice(MOST_DEV_QUESTIONS))
        rows = np.concatenate(list(self.features(sample)))
        dev_rows = np.concatenate(list(self.features(dev)))
        self.weights, curve = readout.fit(sample, rows, dev, dev_rows)
        self.questions_used += len(sample)
        return curve

    def _tune(self, corpus: Corpus, folder: Path) -> None:
        examples = []
        for prompts, answer in zip(self._prompts(corpus), corpus.answers.tolist(), strict=True):
            examples += [(prompt, answer) for prompt in prompts if answer in prompt.owners]
        model = Model(self.folder, self.device)
        self.tuned = tune(model, examples, self.settings, folder / CHECKPOINT)
        self.questions_used = len(corpus)

    def scores(self, corpus: Corpus) -> np.ndarray:
        logits = [readout.logits(rows, self.weights) for rows in self.features(corpus)]
        return corpus.softmax(np.concatenate(logits))

    def features(self, corpus: Corpus) -> Iterator[np.ndarray]:
        """The readout's input, a chunk of questions at a time."""
        tuned_sums = [values.double().abs().sum().item() for values in self.tuned.values()]
        key = digest(source_hash(*SOURCES), self.identity["model"], self.int8, tuned_sums)
        cache = machine.cache_dir() / "readings" / key
        starts = range(0, len(corpus), CHUNK)
        for start in machine.progress(
            starts, desc="Language model", unit=" batches", disable=len(starts) == 1
        ):
            chunk = corpus.take(slice(start, start + CHUNK))
            evidence = self._evidence(self._prompts(chunk), cache)
            yield readout.features(chunk, evidence, self.settings.lm_namings)

    def save(self, folder: Path) -> None:
        weights = None if self.weights is None else self.weights.tolist()
        write_json(folder / "readout.json", {"model": self.identity["model"], "weights": weights})
        if self.tuned:
            save_tensors(self.tuned, folder / "tuned.pt")

    def load(self, folder: Path) -> None:
        remedy = f"Delete {folder}, and run masked_lm again."
        saved = read_json(folder / "readout.json", remedy)
        if saved["model"] != self.identity["model"]:
            raise RclibError(
                f"The run in {folder} was fitted to other weights than those in {self.folder}."
            )
        self.weights = None if saved["weights"] is None else np.array(saved["weights"])
        if self.settings.lm_tune_layers and self.weights is not None:
            with opened(folder / "tuned.pt", remedy) as file:
                self.tuned = torch.load(file, "cpu", weights_only=True)

    def _prompts(self, corpus: Corpus) -> list[list[Prompt]]:
        """Each question's."""
        store = corpus.store
        prompts = []
        for i, x in enumerate(overlaps(corpus)):
            names = corpus.names(i) if self.real_names else {}
            prompts.append(list(self.prompter.prompts(x, store.lexicon, names)))
        return prompts

    def _evidence(self, questions: list[list[Prompt]], cache: Path) -> list[readout.Evidence]:
        """Each question's, from the cache or else from the model, so that a long run resumes."""
        files = [cache / f"{_prompts_digest(prompts)}.npz" for prompts in questions]
        found = {}
        missing = {}
        for file, prompts in zip(files, questions, strict=True):
            try:
                with opened(file), file.open("rb") as stream:
                    found[file] = dict(np.load(stream))
            except Damaged:
                missing[file] = prompts

        if missing:  # otherwise the model need not even be loaded
            readings = self.model.read_all(list(missing.values()))
            for file, reading in zip(missing, readings, strict=True):
                found[file] = _compact(reading)
                with stored(file) as scratch, scratch.open("wb") as stream:
                    np.savez(stream, **found[file])
        return [found[file] for file in files]


def _prompts_digest(prompts: list[Prompt]) -> str:
    return digest([(prompt.ids.tolist(), prompt.owners.tolist()) for prompt in prompts])


def _compact(reading: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    compact = {name: values.astype(np.float16) for name, values in reading.items()}
    compact["candidate"] = reading["candidate"].astype(int)
    return compact


def _passage_by_passage(corpus: Corpus, seed: int) -> np.ndarray:
    """A seeded order of the questions that takes one from each passage before a second from any."""
    order = np.random.default_rng(seed).permutation(len(corpus))
    turn = pd.Series(order).groupby(corpus.passages[order]).cumcount()
    return order[np.argsort(turn.to_numpy(), kind="stable")]
