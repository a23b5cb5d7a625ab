"""The Stanza back end, and where its models come from. Stanza is imported when a model is first used."""

import os
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.util import machine, storage
from rclib.util.errors import RclibError

STANZA_INDEX = "https://raw.githubusercontent.com/stanfordnlp/stanza-resources/main"
STANZA_SYNTAX = ("pos", "lemma", "depparse")
STANZA_NAMES = ("ner",)


class StanzaParser(Parser):
    """Stanza's default English models, from a folder that holds `resources.json` and `en/`."""

    name = "stanza"

    def __init__(self, model: str | None = None, device: str = "auto") -> None:
        super().__init__()
        self.device = device
        self._given = machine.locate(model) if model else None
        if self._given and not (self._given / "resources.json").is_file():
            raise RclibError(
                f"{self._given} holds no English Stanza models, in resources.json and en/."
            )

    @cached_property
    def folder(self) -> Path:
        """The folder of models, downloaded if there is none."""
        return self._given or stanza_folder() or _download_stanza()

    @cached_property
    def identity(self) -> str:
        names = _stanza_files(storage.read_json(self.folder / "resources.json"))
        files = [self.folder / "en" / name for name in names]
        return f"stanza-en-{storage.digest([storage.file_digest(file) for file in files if file.is_file()])}"

    @property
    def is_on_disk(self) -> bool:
        return bool(self._given or stanza_folder())

    @property
    def on_gpu(self) -> bool:
        if self.device != "auto":
            return self.device != "cpu"
        import torch

        return torch.cuda.is_available()

    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]:
        return [
            [Word(w.lemma or w.text, w.upos, w.head - 1, w.deprel.lower()) for w in sentence.words]
            for sentence in self._read(STANZA_SYNTAX, sentences)
        ]

    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]:
        return [
            [Span(e.tokens[0].id[0] - 1, e.tokens[-1].id[-1], e.type) for e in sentence.ents]
            for sentence in self._read(STANZA_NAMES, sentences)
        ]

    def _read(self, processors: tuple[str, ...], sentences: list[list[str]]) -> list[Any]:
        if processors not in self._pipelines:
            self._pipelines[processors] = self._load(processors)
        return self._pipelines[processors](sentences).sentences

    def _load(self, processors: tuple[str, ...]) -> Any:
        folder = self.folder  # first, as importing Stanza takes seconds
        import stanza

        try:
            return stanza.Pipeline(
                "en",
                dir=str(folder),
                processors=",".join(("tokenize", *processors)),
                tokenize_pretokenized=True,
                download_method=None,
                device=None if self.device == "auto" else self.device,
                logging_level="ERROR",
            )
        except (
            Exception
        ) as error:  # a model of another release fails wherever its layout first differs
            raise RclibError(
                f"Stanza cannot load the models in {folder} ({error!r:.100}). If they are damaged or from another "
                "release, delete that folder and `-p parser stanza` fetches them again. Or use `-p parser spacy`."
            ) from error


def _stanza_files(index: dict[str, Any]) -> dict[str, str]:
    """The default English model of each processor, and what those depend on: file name under `en/` -> MD5."""
    english = index.get("en", {})
    defaults = english.get("packages", {}).get("default", {})
    models = [(kind, defaults[kind]) for kind in STANZA_SYNTAX + STANZA_NAMES if kind in defaults]
    models += [
        (d["model"], d["package"])
        for kind, name in models
        for d in english[kind][name].get("dependencies", [])
    ]
    return {f"{kind}/{name}.pt": english[kind][name]["md5"] for kind, name in models}


def _stanza_release() -> str:
    """The version of the models that go with the installed Stanza."""
    major, minor, *_ = metadata.version("stanza").split(".")
    return os.environ.get("STANZA_RESOURCES_VERSION", f"{major}.{minor}.0")


def stanza_folder() -> Path | None:
    """The first place with English models: rclib's folders, then those that Stanza itself downloads to."""
    from platformdirs import user_cache_path

    places = [
        os.environ.get("STANZA_RESOURCES_DIR"),
        machine.data_dir() / "stanza",
        machine.cache_dir() / "stanza",
        user_cache_path("stanza", "StanfordNLP", _stanza_release()) / "resources",
        Path.home() / "stanza_resources",
    ]
    folders = [Path(place) for place in places if place and Path(place, "resources.json").is_file()]
    return next((folder for folder in folders if any(folder.glob("en/depparse/*.pt"))), None)


def _download_stanza() -> Path:
    """Fetch the models that are missing or differ, from the addresses that Stanza's own downloader would use."""
    import requests

    from rclib.ingest.sources.transfer import TIMEOUT, NotFetched, transfer

    folder, release = machine.data_dir() / "stanza", _stanza_release()
    target = folder if storage.is_writable(folder) else machine.cache_dir() / "stanza"
    address = f"{os.environ.get('STANZA_RESOURCES_URL', STANZA_INDEX)}/resources_{release}.json"
    try:
        if machine.offline():
            raise NotFetched("RCLIB_OFFLINE is set")
        reply = requests.get(address, timeout=TIMEOUT)
        reply.raise_for_status()
        index, mirror = reply.json(), os.environ.get("STANZA_MODEL_URL", "default")
        pattern = index["url"] if mirror.lower() == "default" else mirror
        for name, md5 in _stanza_files(index).items():
            transfer(
                pattern.format(resources_version=release, lang="en", filename=name),
                md5,
                target / "en" / name,
            )
    except (OSError, NotFetched) as error:
        raise RclibError(
            f"Stanza's English models are missing, and the download failed ({error}). On a machine with a network, "
            f"run `python -c \"import stanza; stanza.download('en', model_dir='stanza')\"` and put resources.json and "
            f"en/ from that folder in {folder}. Or use spaCy, with `-p parser spacy`."
        ) from error
    storage.write_text(
        target / "resources.json", reply.text
    )  # last, so that a part never passes for the whole
    return target
