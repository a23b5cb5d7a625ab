"""The table of systems, and of the named variants of them that the ablations use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from rclib.errors import RclibError, unknown
from rclib.settings import TEMPLATES, Settings

if TYPE_CHECKING:
    import numpy as np

    from rclib.data.corpus import Corpus


class System(Protocol):
    """Anything that answers questions. See `Corpus` for the layout of scores."""

    def fit(self, train: "Corpus", dev: "Corpus", folder: Path) -> list[dict[str, float]]:
        """Learn, and return the learning curve. `folder` may hold a checkpoint to go on from."""

    def scores(self, corpus: "Corpus") -> "np.ndarray": ...

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class Entry:
    title: str
    code: str | type = ""  # its class, or module.Class under rclib to import when first needed
    uses: tuple[str, ...] = ()  # the settings that can change its answers
    fixed: Mapping[str, Any] = field(default_factory=dict)  # the settings that make it this system
    members: tuple[str, ...] = ()  # the systems that it blends, if it is a blend

    @property
    def neural(self) -> bool:
        return "epochs" in self.uses

    @property
    def learns(self) -> bool:
        return "seed" in self.uses or bool(self.members)

    def make(self, settings: Settings) -> System:
        code: Any = self.code
        if isinstance(code, str):
            module, _, name = code.rpartition(".")
            code = getattr(import_module(f"rclib.{module}"), name)
        return import_module("rclib.systems.neural").NeuralSystem(code, settings) if self.neural else code(settings)


RANKER = ("seed", "train_fraction", "parser", "features", "trees", "leaves", "shrinkage", "patience")
NEURAL = (
    *("seed", "train_fraction", "embeddings", "embedding_dim", "train_embeddings", "vocabulary_size", "relabel"),
    *("shuffle_entities", "predict_over", "dropout", "optimizer", "learning_rate", "clip_norm", "batch_size"),
    *(
        "group_by_passage",
        "epochs",
        "eval_every",
        "mixed_precision",
        "copy_init",
        "halve_after",
        "embedding_init",
        "max_updates",
    ),
)
RECURRENT = (*NEURAL, "rnn", "hidden_size")
READER = (*RECURRENT, "attention", "output_layer", "attention_loss")
POINTER = tuple(name for name in RECURRENT if name not in ("predict_over", "copy_init"))
MATCH = tuple(name for name in POINTER if name not in ("relabel", "shuffle_entities"))
LANGUAGE_MODEL = (
    *("seed", "train_fraction", "language_model", "lm_cue"),
    *("lm_words", "lm_namings", "lm_questions", "lm_tune_layers", "lm_int8"),
)
HERMANN = {"rnn": "lstm", "relabel": False, "shuffle_entities": True, "predict_over": "vocabulary"}
HILL = {"relabel": False, "shuffle_entities": False, "predict_over": "entities"}
ATTENTIVE = {**HERMANN, "attention": "tanh", "output_layer": True}

PAPER = {  # the systems of its Table 2
    "max_frequency": Entry("Maximum frequency", "systems.baselines.MaxFrequency"),
    "exclusive_frequency": Entry("Exclusive frequency", "systems.baselines.ExclusiveFrequency"),
    "frame_rules": Entry("Frame rules", "systems.frames.FrameRules", ("parser",)),
    "word_distance": Entry("Word distance", "systems.baselines.WordDistance", ("distance_cap",)),
    "deep_lstm": Entry("Deep LSTM Reader", "systems.readers.hermann.DeepLSTMReader", RECURRENT, HERMANN),
    "uniform_reader": Entry(
        "Uniform Reader", "systems.readers.stanford.StanfordReader", READER, {**ATTENTIVE, "attention": "uniform"}
    ),
    "attentive_reader": Entry("Attentive Reader", "systems.readers.stanford.StanfordReader", READER, ATTENTIVE),
    "impatient_reader": Entry("Impatient Reader", "systems.readers.hermann.ImpatientReader", RECURRENT, HERMANN),
    "window_memnet": Entry(
        "Window MemNN", "systems.readers.memnets.WindowMemNet", NEURAL, {**HILL, "predict_over": "vocabulary"}
    ),
    "window_memnet_selfsup": Entry(
        "Window MemNN, self-supervised", "systems.readers.memnets.SelfSupervisedMemNet", NEURAL, HILL
    ),
    "classifier": Entry("Classifier", "systems.ranker.Classifier", RANKER),
    "stanford_reader": Entry("Stanford reader", "systems.readers.stanford.StanfordReader", READER),
}
FROM_SCRATCH = ("attention_sum", "gated_attention", "match_reader")  # on rebuilt dev, the classifier adds nothing
BEYOND = {
    "attention_sum": Entry("Attention Sum Reader", "systems.readers.pointers.AttentionSumReader", POINTER),
    "gated_attention": Entry(
        "Gated-Attention Reader", "systems.readers.pointers.GatedAttentionReader", (*POINTER, "hops", "question_flag")
    ),
    "match_reader": Entry("Match reader", "systems.readers.match.MatchReader", MATCH),
    "best_from_scratch": Entry("Best from scratch", members=FROM_SCRATCH),
    "masked_lm": Entry("Masked language model", "systems.pretrained.masked_lm.MaskedLM", LANGUAGE_MODEL),
    "best": Entry("Best blend", members=(*FROM_SCRATCH, "masked_lm")),
}
SYSTEMS = PAPER | BEYOND
BASELINES = ("max_frequency", "exclusive_frequency", "word_distance")
NO_PARSE = "_no_parse"  # ends the name of a classifier that had no parser
ENSEMBLE = "_ensemble"
PERCENTS = (10, 30)  # of the training passages, for accuracy against size

# name -> (system, what it changes)
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"without_{t}": ("classifier", {"features": tuple(u for u in TEMPLATES if u != t)}) for t in TEMPLATES},
    **{f"only_{t}": ("classifier", {"features": (t,)}) for t in TEMPLATES},
    **{f"classifier_{n}_percent": ("classifier", {"train_fraction": n / 100}) for n in (1, 3, *PERCENTS)},
    "tanh_attention": ("stanford_reader", {"attention": "tanh"}),
    "dot_attention": ("stanford_reader", {"attention": "dot"}),
    "output_layer": ("stanford_reader", {"output_layer": True}),
    "whole_vocabulary": ("stanford_reader", {"predict_over": "vocabulary"}),
    "original_ids": ("stanford_reader", {"relabel": False, "shuffle_entities": False}),
    "relabeled_ids": ("stanford_reader", {"relabel": True, "shuffle_entities": False}),
    "shuffled_ids": ("stanford_reader", {"relabel": False, "shuffle_entities": True}),
    "random_embeddings": ("stanford_reader", {"embeddings": "random", "train_embeddings": True}),
    "papers_loss": ("stanford_reader", {"attention_loss": 0.0}),
    "no_aids": ("stanford_reader", {"attention_loss": 0.0, "copy_init": False}),
    "lstm": ("stanford_reader", {"rnn": "lstm"}),
    **{f"reader_{n}_percent": ("stanford_reader", {"train_fraction": n / 100}) for n in PERCENTS},
}


def entry(system: str) -> Entry:
    if system not in SYSTEMS:
        raise unknown("system", system, SYSTEMS)
    return SYSTEMS[system]


def notebook_of(system: str) -> str:
    """The number of the notebook that makes a system's runs."""
    return "03" if entry(system).neural else "07" if system in BEYOND else "02"


def variant_changes(system: str, variant: str | None) -> dict[str, Any]:
    if variant is None:
        return {}
    own = {name: changes for name, (owner, changes) in VARIANTS.items() if owner == system}
    if variant not in own:
        raise unknown(f"variant of {system}", variant, own or ["(none)"])
    return own[variant]


def own_variant(system: str, variant: str | None) -> str | None:
    """The variant, if it is one of this system. `rclib run` hands the same one to every notebook."""
    return variant if variant and VARIANTS[variant][0] == system else None


def check_names(settings: Settings) -> None:
    """Refuse settings that name a system or a variant that does not exist."""
    for system in settings.recipes:
        entry(system)
    if not entry(settings.system).neural:
        maker = f"Notebook {notebook_of(settings.system)} runs {settings.system}."
        raise RclibError(f"`system` chooses the reader that notebook 03 trains. {maker}")
    if settings.variant is not None and settings.variant not in VARIANTS:
        raise unknown("variant", settings.variant, VARIANTS)
    if settings.variant and entry(owner := VARIANTS[settings.variant][0]).neural and owner != settings.system:
        raise RclibError(f"{settings.variant} is a variant of {owner}, not of {settings.system}.")


def title(name: str) -> str:
    """What tables call a system, an ensemble or a classifier with no parser."""
    for suffix, remark in ((ENSEMBLE, ", ensemble"), (NO_PARSE, " (no parse features)")):
        if name.endswith(suffix):
            return title(name.removesuffix(suffix)) + remark
    return SYSTEMS[name].title if name in SYSTEMS else name  # one that a user added in another process
