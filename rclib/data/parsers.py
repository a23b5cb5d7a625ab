"""Dependency parses and named entities, from Stanza or spaCy behind one interface, on all cores.

This is the only module that imports either library, and it does so when a model is first used.
"""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property
from importlib import metadata, util
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rclib import machine, storage
from rclib.errors import RclibError, unknown

PARSERS = ("stanza", "spacy", "auto", "none")
SPACY_MODEL = "en_core_web_sm"
STANZA_INDEX = "https://raw.githubusercontent.com/stanfordnlp/stanza-resources/main"
STANZA_SYNTAX = ("pos", "lemma", "depparse")
STANZA_NAMES = ("ner",)
LONGEST_SENTENCE = 200  # longer ones are read in pieces: a parser's memory grows with the square of the length
TIMEOUT = (5, 30)  # seconds to connect, and to wait for the next bytes

Job = TypeVar("Job")
Result = TypeVar("Result")


class Word(NamedTuple):
    lemma: str
    tag: str  # universal part of speech
    head: int  # index in the sentence; -1 for the root
    relation: str  # the back end's own label, in lower case


class Span(NamedTuple):
    """The tokens `start:end` of a sentence."""

    start: int
    end: int
    label: str


class Parser(ABC):
    """Reads sentences that are already tokenised. Models load on first use, and are left behind by pickling."""

    name: str

    def __init__(self) -> None:
        self._pipelines: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pipelines": {}}

    @property
    @abstractmethod
    def identity(self) -> str:
        """The back end and its model, for cache keys. The same wherever the model is kept."""

    @property
    def on_gpu(self) -> bool:
        return False

    def parse(self, sentences: Sequence[Sequence[str]]) -> list[list[Word]]:
        """One dependency tree for each sentence, with a word for each token."""
        trees: list[list[Word]] = [[] for _ in sentences]
        for i, offset, words in _in_pieces(self._parse, sentences):
            trees[i] += [word._replace(head=word.head + offset) if word.head >= 0 else word for word in words]
        return [_with_one_root(tree) for tree in trees]

    def entities(self, sentences: Sequence[Sequence[str]]) -> list[list[Span]]:
        """The named entities of each sentence, in order."""
        found: list[list[Span]] = [[] for _ in sentences]
        for i, offset, spans in _in_pieces(self._entities, sentences):
            found[i] += [Span(start + offset, end + offset, label) for start, end, label in spans]
        return found

    @abstractmethod
    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]: ...

    @abstractmethod
    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]: ...


def _in_pieces(
    read: Callable[[list[list[str]]], list[Result]], sentences: Sequence[Sequence[str]]
) -> list[tuple[int, int, Result]]:
    """(sentence, offset, result) for each piece of each sentence. An empty sentence has no pieces."""
    places = [(i, at) for i, tokens in enumerate(sentences) for at in range(0, len(tokens), LONGEST_SENTENCE)]
    results = read([list(sentences[i][at : at + LONGEST_SENTENCE]) for i, at in places]) if places else []
    return [(i, at, result) for (i, at), result in zip(places, results, strict=True)]


def _with_one_root(words: list[Word]) -> list[Word]:
    first, *others = [i for i, word in enumerate(words) if word.head < 0] or [0]
    for i in others:
        words[i] = words[i]._replace(head=first, relation="dep")
    return words


class SpacyParser(Parser):
    """A spaCy pipeline, given as an installed package or a folder. It runs on the CPU."""

    name = "spacy"

    def __init__(self, model: str = SPACY_MODEL) -> None:
        super().__init__()
        folder = _spacy_folder(model)
        if folder is None:
            raise RclibError(
                f"spaCy with the model '{model}' is not installed. Run `conda install -c conda-forge spacy "
                f"spacy-model-{SPACY_MODEL}`, or `pip install spacy` and `python -m spacy download {SPACY_MODEL}`."
            )
        self.folder = folder

    @cached_property
    def identity(self) -> str:
        about = storage.read_json(self.folder / "meta.json")
        weights = storage.digest([storage.file_digest(file) for file in sorted(self.folder.glob("*/model"))])
        return f"spacy-{about['lang']}_{about['name']}-{about['version']}-{weights[:8]}"

    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]:
        return [
            [Word(t.lemma_ or t.text, t.pos_, -1 if t.head.i == t.i else t.head.i, t.dep_.lower()) for t in document]
            for document in self._read("parser", sentences)
        ]

    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]:
        return [[Span(e.start, e.end, e.label_) for e in document.ents] for document in self._read("ner", sentences)]

    def _read(self, component: str, sentences: list[list[str]]) -> Iterator[Any]:
        from spacy.tokens import Doc

        if component not in self._pipelines:
            self._pipelines[component] = self._load(component)
        nlp = self._pipelines[component]
        documents = (Doc(nlp.vocab, words, sent_starts=[i == 0 for i in range(len(words))]) for words in sentences)
        return nlp.pipe(documents, batch_size=64)

    def _load(self, component: str) -> Any:
        import spacy

        config = spacy.util.load_config(self.folder / "config.cfg")
        present = config["nlp"]["pipeline"]
        if component not in present:
            raise RclibError(f"The spaCy model in {self.folder} has no '{component}' component.")
        if component == "parser":
            return spacy.load(self.folder, exclude=["ner", "senter"])
        shared = ["tok2vec", "transformer"] if "Listener" in str(config["components"]["ner"]) else []
        return spacy.load(self.folder, exclude=[name for name in present if name not in ("ner", *shared)])


def _spacy_folder(model: str) -> Path | None:
    """Where the model's files are, found without importing anything."""
    if util.find_spec("spacy") is None:
        return None
    package = util.find_spec(model) if model.isidentifier() else None
    for folder in (*map(Path, (package and package.submodule_search_locations) or []), machine.locate(model)):
        for config in (folder / "config.cfg", *sorted(folder.glob("*/config.cfg"))):
            if config.is_file():
                return config.parent
    return None


class StanzaParser(Parser):
    """Stanza's default English models, from a folder that holds `resources.json` and `en/`."""

    name = "stanza"

    def __init__(self, model: str | None = None, device: str = "auto") -> None:
        super().__init__()
        self.device = device
        self._given = machine.locate(model) if model else None
        if self._given and not _stanza_has(self._given, STANZA_SYNTAX) and not _stanza_has(self._given, STANZA_NAMES):
            raise RclibError(f"{self._given} holds no English Stanza models: it needs resources.json and en/.")

    @cached_property
    def folder(self) -> Path:
        """The folder of models, downloaded if there is none."""
        return self._given or _stanza_folder() or _download_stanza()

    @cached_property
    def identity(self) -> str:
        names = _stanza_files(storage.read_json(self.folder / "resources.json"), STANZA_SYNTAX + STANZA_NAMES)
        files = [self.folder / "en" / name for name in names]
        return f"stanza-en-{storage.digest([storage.file_digest(file) for file in files if file.is_file()])}"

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

        return stanza.Pipeline(
            "en",
            dir=str(self.folder),
            processors=",".join(("tokenize", *processors)),
            tokenize_pretokenized=True,
            download_method=None,
            device=("cuda" if self.on_gpu else "cpu") if self.device == "auto" else self.device,
            logging_level="ERROR",
        )


def _stanza_files(index: dict[str, Any], processors: Iterable[str]) -> dict[str, str]:
    """The default English model of each processor, and what those depend on: file name under `en/` -> MD5."""
    english = index.get("en", {})
    defaults = english.get("packages", {}).get("default", {})
    models = [(processor, defaults[processor]) for processor in processors if processor in defaults]
    models += [(d["model"], d["package"]) for kind, name in models for d in english[kind][name].get("dependencies", [])]
    return {f"{kind}/{name}.pt": english[kind][name]["md5"] for kind, name in models}


def _stanza_has(folder: Path, processors: Iterable[str]) -> bool:
    if not (folder / "resources.json").is_file():
        return False
    index = storage.read_json(folder / "resources.json")
    needs = [_stanza_files(index, [processor]) for processor in processors]
    return all(names and all((folder / "en" / name).is_file() for name in names) for names in needs)


def _stanza_release() -> str:
    """The version of the models that go with the installed Stanza."""
    return ".".join([*metadata.version("stanza").split(".")[:2], "0"])


def _stanza_folder() -> Path | None:
    """The first place with English models: rclib's folders, then those that Stanza itself downloads to."""
    from platformdirs import user_cache_path

    places = [
        os.environ.get("STANZA_RESOURCES_DIR"),
        machine.data_dir() / "stanza",
        machine.cache_dir() / "stanza",
        user_cache_path("stanza", "StanfordNLP", _stanza_release()) / "resources",
        Path.home() / "stanza_resources",
    ]
    return next((Path(place) for place in places if place and _stanza_has(Path(place), STANZA_SYNTAX)), None)


def _download_stanza() -> Path:
    """Fetch the models with pooch, as Stanza's own downloader waits for ever on a silent server."""
    folder = machine.data_dir() / "stanza"
    if machine.offline():
        raise _no_stanza("RCLIB_OFFLINE forbids downloading them", folder)
    import pooch
    import requests

    writable = os.access(next(place for place in (folder, *folder.parents) if place.exists()), os.W_OK)
    target, release = folder if writable else machine.cache_dir() / "stanza", _stanza_release()
    address = f"{os.environ.get('STANZA_RESOURCES_URL', STANZA_INDEX)}/resources_{release}.json"
    try:
        with storage.locked(target):
            reply = requests.get(address, timeout=TIMEOUT[0])
            reply.raise_for_status()
            index = reply.json()
            for name, md5 in _stanza_files(index, STANZA_SYNTAX + STANZA_NAMES).items():
                url = index["url"].format(resources_version=release, lang="en", filename=name)
                file, download = target / "en" / name, pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)
                pooch.retrieve(url, f"md5:{md5}", file.name, file.parent, downloader=download)
            storage.write_json(target / "resources.json", index)  # last, so that a part never passes for the whole
    except (OSError, ValueError) as error:
        raise _no_stanza(f"the download failed ({error})", folder) from error
    return target


def _no_stanza(cause: str, folder: Path) -> RclibError:
    return RclibError(
        f"Stanza's English models are missing: {cause}. On a machine with a network, run "
        f"`python -c \"import stanza; stanza.download('en', model_dir='stanza')\"` and put resources.json and en/ "
        f"from that folder in {folder}. Or use spaCy, with `-p parser spacy`."
    )


def choose_parser(name: str, model: str | None = None, device: str = "auto") -> Parser | None:
    """The parser of that name. `auto` takes what is on disk, spaCy first, and is None if there is nothing."""
    if name not in PARSERS:
        raise unknown("parser", name, PARSERS)
    if name == "spacy" or (name == "auto" and _spacy_folder(model or SPACY_MODEL)):
        return SpacyParser(model or SPACY_MODEL)
    if name == "stanza" or (name == "auto" and (model or _stanza_folder())):
        return StanzaParser(model, device)
    return None


def parallel_map(function: Callable[[Parser, Job], Result], parser: Parser, jobs: Iterable[Job]) -> Iterator[Result]:
    """`function(parser, job)` for each job, in order, on all cores. Only a few jobs are read ahead."""
    jobs = iter(jobs)
    first = list(islice(jobs, machine.cores()))
    if len(first) < 2 or parser.on_gpu:
        yield from (function(parser, job) for job in chain(first, jobs))
        return

    from loky import ProcessPoolExecutor  # unlike multiprocessing, it does not run the caller's script again

    _ = parser.identity  # finds or downloads the models here, once
    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "BLIS")}
    pool = ProcessPoolExecutor(len(first), initializer=_start_worker, initargs=(parser, os.getpid()), env=one_thread)
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(_work, function, job))
            if len(pending) > 2 * len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)


_worker_parser: Parser


def _start_worker(parser: Parser, parent: int) -> None:
    global _worker_parser
    _worker_parser = parser
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(function: Callable[[Parser, Job], Result], job: Job) -> Result:
    return function(_worker_parser, job)
