"""The Stanza back end, and where its models come from. Stanza is imported on first use."""

import hashlib
import os
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from rclib.ingest.cache import remembered
from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.util import machine, storage
from rclib.util.errors import RclibError

STANZA_INDEX = "https://raw.githubusercontent.com/stanfordnlp/stanza-resources/main"
STANZA_SYNTAX = ("pos", "lemma", "depparse")
STANZA_NAMES = ("ner",)
INDEX = "resources.json"


class StanzaParser(Parser):
    """Stanza's default English models, from a folder that holds `resources.json` and `en/`."""

    name = "stanza"

    def __init__(self, model: str | None = None, device: str = "auto") -> None:
        super().__init__()
        self.device = device
        self._given = machine.locate(model) if model else None
        if self._given and not (self._given / INDEX).is_file():
            raise RclibError(
                f"{self._given} holds no English Stanza models, in resources.json and en/."
            )

    @cached_property
    def folder(self) -> Path:
        """The folder of models, downloaded if there is none."""
        return self._given or stanza_folder() or _download_stanza()

    @cached_property
    def identity(self) -> str:
        files = [self.folder / "en" / name for name in _listed_models(self.folder)]
        hashes = [storage.file_digest(file) for file in files if file.is_file()]
        return f"stanza-en-{storage.digest(hashes)}"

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
        parsed = self._read(STANZA_SYNTAX, sentences)
        return [[_word(word) for word in sentence.words] for sentence in parsed]

    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]:
        tagged = self._read(STANZA_NAMES, sentences)
        return [[_span(entity) for entity in sentence.ents] for sentence in tagged]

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
        except Exception as error:  # a model of another release fails wherever it first differs
            raise RclibError(
                f"Stanza cannot load the models in {folder} ({error!r:.100}). They may be of "
                f"another release than {_release()}. {_download_command('FOLDER')} fetches "
                "the right ones into a new FOLDER, for `-p parser_model FOLDER`. Or use "
                "`-p parser spacy`."
            ) from error


def _word(word: Any) -> Word:
    """Stanza counts words from 1."""
    return Word(word.lemma or word.text, word.upos, word.head - 1, word.deprel.lower())


def _span(entity: Any) -> Span:
    return Span(entity.tokens[0].id[0] - 1, entity.tokens[-1].id[-1], entity.type)


def stanza_folder() -> Path | None:
    """The first folder with the default English models of the installed release, all intact.

    A folder's own index does not say which release it is of. So until the release's index has been
    downloaded, only a folder that is named after the release, or that the user has put forward, is
    taken at its word.
    """
    from platformdirs import user_cache_path

    places = [
        *_own_folders(),
        user_cache_path("stanza", "StanfordNLP", _release()) / "resources",
        machine.data_dir() / "stanza",
    ]
    if os.environ.get("STANZA_RESOURCES_DIR"):
        places.insert(0, Path(os.environ["STANZA_RESOURCES_DIR"]))
    of_this_release = next(filter(None, map(_listed_models, _own_folders())), None)
    if of_this_release:
        places.append(Path.home() / "stanza_resources")
    for folder in places:
        models = _listed_models(folder)
        if of_this_release and models != of_this_release:
            continue
        if models and all(_md5(folder / "en" / name) == md5 for name, md5 in models.items()):
            return folder
    return None


def _own_folders() -> list[Path]:
    """Where rclib downloads to: the data folder or, if that is read-only, the cache."""
    return [root / "stanza" / _release() for root in (machine.data_dir(), machine.cache_dir())]


def _release() -> str:
    """The version of the models that go with the installed Stanza."""
    major, minor = metadata.version("stanza").split(".")[:2]
    return os.environ.get("STANZA_RESOURCES_VERSION", f"{major}.{minor}.0")


def _listed_models(folder: Path) -> dict[str, str]:
    """What `_default_models` finds in a folder's index: nothing, if it has no such index."""
    try:
        return _default_models(storage.read_json(folder / INDEX))
    except (storage.Damaged, KeyError, TypeError):
        return {}


def _default_models(index: dict[str, Any]) -> dict[str, str]:
    """Each processor's default English model, and what those need: name under `en/` -> MD5."""
    english = index["en"]
    defaults = english["packages"]["default"]
    models = [(kind, defaults[kind]) for kind in STANZA_SYNTAX + STANZA_NAMES]
    needed = []
    for kind, package in models:
        for dependency in english[kind][package].get("dependencies", []):
            needed.append((dependency["model"], dependency["package"]))
    return {f"{kind}/{name}.pt": english[kind][name]["md5"] for kind, name in models + needed}


def _md5(file: Path) -> str | None:
    def compute() -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "md5").hexdigest()

    return remembered("md5", storage.stamp(file), compute) if file.is_file() else None


def _download_stanza() -> Path:
    """Fetch the release's index and then, unless some folder has them, its models.

    The addresses are those that Stanza's own downloader would use.
    """
    import requests

    from rclib.ingest.sources.transfer import TIMEOUT, NotFetched, require_online, transfer

    target = next(filter(storage.is_writable, _own_folders()))
    site = os.environ.get("STANZA_RESOURCES_URL", STANZA_INDEX)
    try:
        require_online()
        reply = requests.get(f"{site}/resources_{_release()}.json", timeout=TIMEOUT)
        reply.raise_for_status()
        index = reply.json()
        models = _default_models(index)
        storage.write_text(target / INDEX, reply.text)
        existing = stanza_folder()
        if existing:
            return existing
        pattern = os.environ.get("STANZA_MODEL_URL", "default")
        if pattern.lower() == "default":
            pattern = index["url"]
        for name, md5 in models.items():
            url = pattern.format(resources_version=_release(), lang="en", filename=name)
            transfer(url, md5, target / "en" / name)
    except (OSError, KeyError, NotFetched) as error:
        raise RclibError(
            f"Stanza's English models of release {_release()} were not found, and the download "
            f"failed ({error}). If you have them, name their folder with `-p parser_model FOLDER`. "
            f"Or run {_download_command('stanza')} on a machine with a network, and copy "
            f"that folder to {machine.data_dir() / 'stanza'}. Or use `-p parser spacy`."
        ) from error
    return target


def _download_command(folder: str) -> str:
    return f"`python -c \"import stanza; stanza.download('en', model_dir='{folder}')\"`"
