"""The system `masked_lm`: a language model reads each question, and a readout turns its evidence into scores."""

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

SOURCES = [
    Path(__file__).with_name(name) for name in ("masked_lm.py", "network.py", "int8.py")
]  # of the evidence
CPU_WORDS = 200  # what two cores can read with roberta-large in well under a second
CHUNK = 32  # questions that are read together


class MaskedLM:
    def __init__(self, settings: Settings, real_names: bool = False) -> None:
        """`real_names` undoes the anonymisation, to measure what it costs. No run is made that way."""
        self.real_names = real_names
        self.settings, self.folder = (
            settings,
            locate_model(settings.language_model, settings.lm_revision),
        )
        self.device = choose_device(settings.device)
        on_cpu = self.device.type == "cpu"
        self.words = CPU_WORDS * on_cpu if settings.lm_words is None else settings.lm_words
        self.int8 = settings.lm_int8 and on_cpu and int8.available()
        self.identity = {"model": content_digest(weights_file(self.folder)), "words": self.words}
        # The weights' hash names a run. Their commit on the Hub says where to get them.
        self.recorded = {
            "lm_revision": self.folder.name if self.folder.parent.name == "snapshots" else None
        }
        self.weights: np.ndarray | None = None  # the readout's
        self.tuned: dict[str, Tensor] = {}
        self.questions_used = 0

    @cached_property
    def prompter(self) -> Prompter:
        namings, seed, cue = (
            self.settings.lm_namings,
            self.settings.seed,
            self.settings.lm_cue or "",
        )
        return Prompter(load_tokenizer(self.folder), self.words, namings, seed, cue)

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
            examples = [
                (prompt, answer)
                for prompts, answer in pairs
                for prompt in prompts
                if answer in prompt.owners
            ]
            self.tuned = tune(
                Model(self.folder, self.device), examples, self.settings, folder / CHECKPOINT
            )
            self.questions_used = len(taught)
        sample, held_out = train.take(order[:wanted]), dev.take(slice(100 * CHUNK))
        rows, dev_rows = (
            np.concatenate(list(self.features(corpus))) for corpus in (sample, held_out)
        )
        self.weights, curve = readout.fit(sample, rows, held_out, dev_rows)
        self.questions_used += len(sample)
        return curve

    def scores(self, corpus: Corpus) -> np.ndarray:
        return corpus.softmax(
            np.concatenate([readout.logits(rows, self.weights) for rows in self.features(corpus)])
        )

    def features(self, corpus: Corpus) -> Iterator[np.ndarray]:
        """The readout's input, a chunk of questions at a time."""
        sums = [values.double().abs().sum().item() for values in self.tuned.values()]
        key = digest(source_hash(*SOURCES), self.identity["model"], self.int8, sums)
        starts = range(0, len(corpus), CHUNK)
        for start in machine.progress(
            starts, desc="Language model", unit=" batches", disable=len(starts) == 1
        ):
            chunk = corpus.take(slice(start, start + CHUNK))
            evidence = self._evidence(self._prompts(chunk), machine.cache_dir() / "readings" / key)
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
        store = corpus.store
        return [
            list(
                self.prompter.prompts(
                    x, store.lexicon, json.loads(store.names[passage]) if self.real_names else {}
                )
            )
            for x, passage in zip(overlaps(corpus), corpus.passages, strict=True)
        ]

    def _evidence(self, questions: list[list[Prompt]], cache: Path) -> list[readout.Evidence]:
        """Each question's, from the cache or else from the model, so that a long run resumes."""
        keys = [
            digest([(prompt.ids.tolist(), prompt.owners.tolist()) for prompt in each])
            for each in questions
        ]
        found: dict[str, Any] = {}
        for key in keys:
            with suppress(Damaged), opened(cache / f"{key}.npz") as file, file.open("rb") as stream:
                found[key] = dict(np.load(stream))
        if missing := {
            key: prompts for key, prompts in zip(keys, questions, strict=True) if key not in found
        }:
            for key, read in zip(missing, self.model.read_all(list(missing.values())), strict=True):
                found[key] = {
                    name: read[name].astype(int if name == "candidate" else np.float16)
                    for name in read
                }
                with stored(cache / f"{key}.npz") as scratch, scratch.open("wb") as stream:
                    np.savez(stream, **found[key])
        return [found[key] for key in keys]


def _spread(corpus: Corpus, seed: int) -> np.ndarray:
    """The questions in a seeded order that takes one from each passage before a second from any."""
    order = np.random.default_rng(seed).permutation(len(corpus))
    turn = pd.Series(order).groupby(corpus.passages[order]).cumcount()
    return order[np.argsort(turn.to_numpy(), kind="stable")]
