"""The system `masked_lm`: prompts in, a readout on top, and every reading kept so that a long run can resume."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.errors import RclibError
from rclib.ingest.digests import content_digest
from rclib.lab.overlap import overlaps
from rclib.lab.systems.neural import CHECKPOINT, choose_device
from rclib.lab.systems.pretrained import int8, readout
from rclib.lab.systems.pretrained.hub import locate_model, revision_of, weights_file
from rclib.lab.systems.pretrained.network import Model, load_tokenizer
from rclib.lab.systems.pretrained.prompts import Prompt, Prompter
from rclib.lab.systems.pretrained.tuning import tune
from rclib.settings import Settings
from rclib.storage import Damaged, digest, opened, read_json, stored, write_json
from rclib.training.loop import save_tensors

RECIPE = 1  # raise it whenever the same prompt would give other evidence
CPU_WORDS = 200  # what two cores can read with roberta-large in well under a second
CHUNK = 32  # questions whose evidence is stored together


class MaskedLM:
    def __init__(self, settings: Settings, real_names: bool = False) -> None:
        """`real_names` undoes the anonymisation, to measure what it costs. No run is made that way."""
        self.real_names = real_names
        self.settings, self.folder = settings, locate_model(settings.language_model, settings.lm_revision)
        self.device = choose_device(settings.device)
        on_cpu = self.device.type == "cpu"
        self.words = CPU_WORDS * on_cpu if settings.lm_words is None else settings.lm_words
        self.int8 = settings.lm_int8 and on_cpu and int8.available()
        self.identity = {"model": content_digest(weights_file(self.folder)), "words": self.words}
        self.recorded = {"lm_revision": revision_of(self.folder)}  # the weights name a run; this says where to get them
        self.weights: np.ndarray | None = None  # the readout's
        self.tuned: dict[str, Tensor] = {}
        self.questions_used = 0

    @cached_property
    def prompter(self) -> Prompter:
        own = self.settings
        return Prompter(load_tokenizer(self.folder), self.words, own.lm_namings, own.seed, own.lm_cue or "")

    @cached_property
    def model(self) -> Model:
        model = Model(self.folder, self.device)
        model.network.load_state_dict(self.tuned, strict=False)
        if self.int8:
            model.use_int8(self.prompter.tokenizer)
        return model

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        """The readout gets other questions than fine-tuning did, as the model has learnt those by heart."""
        wanted, order = self.settings.lm_questions, _spread(train, self.settings.seed)
        if not wanted:
            return []
        if self.settings.lm_tune_layers:
            wanted = min(wanted, (len(order) + 1) // 2)
            taught = train.take(order[wanted : 2 * wanted])
            pairs = zip(self._prompts(taught), taught.answers.tolist(), strict=True)
            examples = [(prompt, answer) for own, answer in pairs for prompt in own if answer in prompt.owners]
            self.tuned = tune(Model(self.folder, self.device), examples, self.settings, folder / CHECKPOINT)
            self.questions_used = len(taught)
        sample, held_out = train.take(order[:wanted]), dev.take(slice(100 * CHUNK))
        rows, dev_rows = (np.concatenate(list(self.features(corpus))) for corpus in (sample, held_out))
        self.weights, curve = readout.fit(sample, rows, held_out, dev_rows)
        self.questions_used += len(sample)
        return curve

    def scores(self, corpus: Corpus) -> np.ndarray:
        return corpus.softmax(np.concatenate([readout.logits(rows, self.weights) for rows in self.features(corpus)]))

    def own_guess(self, corpus: Corpus) -> np.ndarray:
        """Scores from the model's prediction at the mask alone, with no readout."""
        return corpus.softmax(np.concatenate([readout.own_guess(rows) for rows in self.features(corpus)]))

    def features(self, corpus: Corpus) -> Iterator[np.ndarray]:
        """The readout's input, a chunk of questions at a time."""
        sums = [values.double().abs().sum().item() for values in self.tuned.values()]
        cache = machine.cache_dir() / "readings" / digest(RECIPE, self.identity["model"], self.int8, sums)
        with machine.progress(
            total=len(corpus), desc="Language model", unit=" questions", disable=len(corpus) == 1
        ) as bar:
            for start in range(0, len(corpus), CHUNK):
                chunk = corpus.take(slice(start, start + CHUNK))
                evidence = self._evidence(self._prompts(chunk), cache)
                yield readout.features(chunk, evidence, self.settings.lm_namings)
                bar.update(len(chunk))

    def save(self, folder: Path) -> None:
        weights = None if self.weights is None else self.weights.tolist()
        write_json(folder / "readout.json", {"model": self.identity["model"], "weights": weights})
        if self.tuned:
            save_tensors(self.tuned, folder / "tuned.pt")

    def load(self, folder: Path) -> None:
        remedy = f"Delete {folder}, and run masked_lm again."
        saved = read_json(folder / "readout.json", remedy)
        if saved["model"] != self.identity["model"]:
            raise RclibError(f"The run in {folder} was fitted to other weights than those in {self.folder}.")
        self.weights = None if saved["weights"] is None else np.array(saved["weights"])
        if self.settings.lm_tune_layers and self.weights is not None:
            with opened(folder / "tuned.pt", remedy) as file:
                self.tuned = torch.load(file, "cpu", weights_only=True)

    def _prompts(self, corpus: Corpus) -> list[list[Prompt]]:
        store = corpus.store
        return [
            list(self.prompter.prompts(x, store.lexicon, json.loads(store.names[passage]) if self.real_names else {}))
            for x, passage in zip(overlaps(corpus), corpus.passages, strict=True)
        ]

    def _evidence(self, questions: list[list[Prompt]], cache: Path) -> list[readout.Evidence]:
        content = [[(prompt.ids.tolist(), prompt.owners.tolist()) for prompt in own] for own in questions]
        arrays = self._reading(questions, cache / f"{digest(content)}.npz")
        ends = np.cumsum([sum(np.count_nonzero(prompt.owners >= 0) for prompt in own) for own in questions])
        columns = {name: np.split(values, ends[:-1]) for name, values in arrays.items()}
        return [{name: column[i] for name, column in columns.items()} for i in range(len(questions))]

    def _reading(self, questions: list[list[Prompt]], file: Path) -> dict[str, np.ndarray]:
        """The questions' evidence end to end: from its file or, if that is missing or damaged, from the model."""
        with suppress(Damaged), opened(file), file.open("rb") as kept:
            return dict(np.load(kept))
        read = self.model.read_all(questions)
        arrays: dict[str, Any] = {name: np.concatenate([own[name] for own in read]) for name in read[0]}
        arrays |= {name: values.astype(np.float16) for name, values in arrays.items() if name != "candidate"}
        with stored(file) as scratch, scratch.open("wb") as stream:
            np.savez(stream, **arrays)
        return arrays


def _spread(corpus: Corpus, seed: int) -> np.ndarray:
    """The questions in a seeded order that takes one from each passage before a second from any."""
    order = np.random.default_rng(seed).permutation(len(corpus))
    turn = pd.Series(order).groupby(corpus.passages[order]).cumcount()
    return order[np.argsort(turn.to_numpy(), kind="stable")]
