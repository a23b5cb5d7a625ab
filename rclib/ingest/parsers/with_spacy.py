"""The spaCy back end. spaCy is imported when a model is first used."""

from collections.abc import Iterator
from functools import cached_property
from importlib import util
from pathlib import Path
from typing import Any

from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.util import machine, storage
from rclib.util.errors import RclibError

SPACY_MODEL = "en_core_web_sm"


class SpacyParser(Parser):
    """A spaCy pipeline, given as an installed package or a folder. It runs on the CPU."""

    name = "spacy"

    def __init__(self, model: str = SPACY_MODEL) -> None:
        super().__init__()
        folder = spacy_folder(model)
        if folder is None:
            raise RclibError(
                f"spaCy with the model '{model}' is not installed. Run `conda install -c "
                f"conda-forge spacy spacy-model-{SPACY_MODEL}`, or `pip install spacy` and "
                f"`python -m spacy download {SPACY_MODEL}`."
            )
        self.folder = folder

    @cached_property
    def identity(self) -> str:
        about = storage.read_json(self.folder / "meta.json")
        files = sorted(self.folder.glob("*/model"))
        weights = storage.digest([storage.file_digest(file) for file in files])
        return f"spacy-{about['lang']}_{about['name']}-{about['version']}-{weights[:8]}"

    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]:
        documents = self._read("parser", sentences)
        return [[_word(token) for token in document] for document in documents]

    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]:
        documents = self._read("ner", sentences)
        return [[_span(entity) for entity in document.ents] for document in documents]

    def _read(self, component: str, sentences: list[list[str]]) -> Iterator[Any]:
        from spacy.tokens import Doc

        if component not in self._pipelines:
            self._pipelines[component] = self._load(component)
        nlp = self._pipelines[component]
        documents = []
        for words in sentences:
            one_sentence: list[int | None] = [i == 0 for i in range(len(words))]
            documents.append(Doc(nlp.vocab, words, sent_starts=one_sentence))
        return nlp.pipe(documents, batch_size=64)

    def _load(self, component: str) -> Any:
        import spacy

        config = spacy.util.load_config(self.folder / "config.cfg")
        present = config["nlp"]["pipeline"]
        if component not in present:
            raise RclibError(f"The spaCy model in {self.folder} has no '{component}' component.")
        if component == "parser":
            nlp = spacy.load(self.folder, exclude=["ner", "senter"])
            _use_numpys_blas(nlp)
            return nlp
        needed = ["ner"]
        if "Listener" in str(config["components"]["ner"]):  # it shares the pipeline's encoder
            needed += ["tok2vec", "transformer"]
        return spacy.load(self.folder, exclude=[name for name in present if name not in needed])


def _use_numpys_blas(nlp: Any) -> None:
    """The encoder's matrix products are half of a parse, and spaCy's own BLIS is slower at them."""
    from thinc.api import NumpyOps

    if not nlp.has_pipe("tok2vec"):
        return
    for layer in nlp.get_pipe("tok2vec").model.walk():
        if type(layer.ops) is NumpyOps:  # and not a GPU's or Apple's
            layer.ops = NumpyOps(use_blis=False)


def _word(token: Any) -> Word:
    head = token.head.i
    if head == token.i:
        head = -1
    return Word(token.lemma_ or token.text, token.pos_, head, token.dep_.lower())


def _span(entity: Any) -> Span:
    return Span(entity.start, entity.end, entity.label_)


def spacy_folder(model: str) -> Path | None:
    """Where the model's files are, found without importing anything."""
    if util.find_spec("spacy") is None:
        return None
    folders = []
    package = util.find_spec(model) if model.isidentifier() else None
    if package and package.submodule_search_locations:
        folders = [Path(location) for location in package.submodule_search_locations]
    for folder in [*folders, machine.locate(model)]:
        for config in (folder / "config.cfg", *sorted(folder.glob("*/config.cfg"))):
            if config.is_file():
                return config.parent
    return None
