"""The Stanza back end, and where its models come from. Stanza is imported when a model is first used."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from rclib import machine, storage
from rclib.errors import RclibError
from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.ingest.sources.transfer import NotFetched, checksum_like, transfer

STANZA_INDEX = "https://raw.githubusercontent.com/stanfordnlp/stanza-resources/main"
STANZA_SYNTAX = ("pos", "lemma", "depparse")
STANZA_NAMES = ("ner",)
TIMEOUT = (10, 30)  # for the index: seconds to connect, and to wait for the next bytes


class StanzaParser(Parser):
    """Stanza's default English models, from a folder that holds `resources.json` and `en/`."""

    name = "stanza"

    def __init__(self, model: str | None = None, device: str = "auto") -> None:
        super().__init__()
        self.device = device
        self._given = machine.locate(model) if model else None
        if self._given and not _stanza_has(self._given, STANZA_SYNTAX) and not _stanza_has(self._given, STANZA_NAMES):
            raise RclibError(
                f"{self._given} holds no English Stanza models of this release, in resources.json and en/."
            )

    @cached_property
    def folder(self) -> Path:
        """The folder of models, downloaded if there is none for this release."""
        return self._given or _current_folder() or _download_stanza()

    @cached_property
    def identity(self) -> str:
        names = _stanza_files(_index(self.folder), STANZA_SYNTAX + STANZA_NAMES)
        files = [self.folder / "en" / name for name in names]
        return f"stanza-en-{storage.digest([storage.file_digest(file) for file in files if file.is_file()])}"

    @property
    def is_on_disk(self) -> bool:
        return bool(self._given or _current_folder())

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
        if not _stanza_has(self.folder, processors):
            raise _no_stanza(f"{self.folder} lacks the models for {', '.join(processors)}", self.folder)
        import stanza

        try:
            return stanza.Pipeline(
                "en",
                dir=str(self.folder),
                processors=",".join(("tokenize", *processors)),
                tokenize_pretokenized=True,
                download_method=None,
                device=("cuda" if self.on_gpu else "cpu") if self.device == "auto" else self.device,
                logging_level="ERROR",
            )
        except Exception as error:  # a model of another release fails wherever its layout first differs
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:100]
            raise RclibError(
                f"Stanza {metadata.version('stanza')} cannot load the models in {self.folder} ({cause}). They are "
                "damaged, or from another release: delete that folder and `-p parser stanza` fetches them again, or "
                "use `-p parser spacy`."
            ) from error


def _index(folder: Path) -> dict[str, Any]:
    """Stanza's own downloader may rewrite this file, so it has no checksum of ours."""
    return json.loads((folder / "resources.json").read_bytes())


def _stanza_files(index: dict[str, Any], processors: Iterable[str]) -> dict[str, str]:
    """The default English model of each processor, and what those depend on: file name under `en/` -> MD5."""
    english = index.get("en", {})
    defaults = english.get("packages", {}).get("default", {})
    models = [(processor, defaults[processor]) for processor in processors if processor in defaults]
    models += [(d["model"], d["package"]) for kind, name in models for d in english[kind][name].get("dependencies", [])]
    return {f"{kind}/{name}.pt": english[kind][name]["md5"] for kind, name in models}


def _stanza_has(folder: Path, processors: Iterable[str]) -> bool:
    try:
        index = _index(folder)
        needs = [_stanza_files(index, [processor]) for processor in processors]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # missing, damaged, or of another release
        return False
    return all(names and all((folder / "en" / name).is_file() for name in names) for names in needs)


def _stanza_release() -> str:
    """The version of the models that go with the installed Stanza."""
    return ".".join([*metadata.version("stanza").split(".")[:2], "0"])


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
    folders = [Path(place) for place in places if place and _stanza_has(Path(place), STANZA_SYNTAX)]
    return min(folders, key=_is_outdated, default=None)


def _current_folder() -> Path | None:
    """Where nothing can be fetched, another release's models are still worth a try."""
    folder = stanza_folder()
    return folder if folder and (machine.offline() or not _is_outdated(folder)) else None


def _is_outdated(folder: Path) -> bool:
    """Whether rclib fetched these models for another release of Stanza."""
    return _index(folder).get("rclib", {}).get("release", _stanza_release()) != _stanza_release()


def _download_stanza() -> Path:
    """Fetch the models that are missing or differ. Stanza's own downloader waits for ever on a silent server."""
    folder = machine.data_dir() / "stanza"
    if machine.offline():
        raise _no_stanza("RCLIB_OFFLINE forbids downloading them", folder)
    import requests

    target, release = machine.first_writable(folder, machine.cache_dir() / "stanza"), _stanza_release()
    address = f"{os.environ.get('STANZA_RESOURCES_URL', STANZA_INDEX)}/resources_{release}.json"
    try:
        with storage.locked(target):
            reply = requests.get(address, timeout=TIMEOUT)
            reply.raise_for_status()
            index = reply.json()
            for name, md5 in _stanza_files(index, STANZA_SYNTAX + STANZA_NAMES).items():
                file = target / "en" / name
                if not file.is_file() or checksum_like(md5, file) != md5:
                    transfer(index["url"].format(resources_version=release, lang="en", filename=name), md5, file)
            # Last, so that a part never passes for the whole.
            storage.write_text(target / "resources.json", json.dumps(index | {"rclib": {"release": release}}))
    except (OSError, ValueError, NotFetched) as error:
        raise _no_stanza(f"the download failed ({error})", folder) from error
    return target


def _no_stanza(cause: str, folder: Path) -> RclibError:
    return RclibError(
        f"Stanza's English models are missing: {cause}. On a machine with a network, run "
        f"`python -c \"import stanza; stanza.download('en', model_dir='stanza')\"` and put resources.json and en/ "
        f"from that folder in {folder}. Or use spaCy, with `-p parser spacy`."
    )
