"""The table of systems, and of the named variants of them that the ablations use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from rclib.config.settings import HYPERPARAMETERS, PARAMETERS, Settings
from rclib.features import TEMPLATES
from rclib.util import user_code
from rclib.util.errors import RclibError, unknown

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
    """What a system is, and which hyperparameters it reads."""

    title: str
    code: Any = (
        ""  # the user's class or function; or module.Class under rclib, to import when first needed
    )
    uses: tuple[str, ...] = ()  # the hyperparameters that can change its answers
    fixed: Mapping[str, Any] = field(default_factory=dict)  # the values that make it this system
    members: tuple[str, ...] = ()  # the systems that it blends, if it is a blend
    kind: Literal["rule", "function", "fitted", "reader"] = "rule"
    defaults: Mapping[str, Any] = field(
        default_factory=dict
    )  # such as a user's signature gives to parameters
    pretrained: bool = False  # on text that may include the articles

    @property
    def neural(self) -> bool:
        return self.kind == "reader"

    @property
    def learns(self) -> bool:
        return self.kind in ("fitted", "reader")

    @property
    def modules(self) -> list[str]:
        """The modules of rclib whose source its runs are keyed on."""
        if isinstance(self.code, str):
            classes = [f"rclib.{self.code}"]
        else:
            classes = [name for name in _ancestors(self.code) if name.startswith("rclib.")]
        shared = {"reader": ["rclib.train", "rclib.util.optimizers"], "function": []}.get(
            self.kind, ["rclib.features"] if classes else []
        )
        return [name.rpartition(".")[0] for name in classes] + shared

    def make(self, settings: Settings) -> System:
        """The system, not yet fitted."""
        code = self.code
        if isinstance(code, str):
            module, _, name = code.rpartition(".")
            code = getattr(import_module(f"rclib.{module}"), name)
        if self.kind == "function":
            from rclib.lab.systems.functions import Function

            return Function(code, settings)
        if self.kind == "reader":
            from rclib.lab.systems.neural import NeuralSystem

            reader = NeuralSystem(code, settings)
            reader.title = self.title
            return reader
        names = user_code.arguments(code, "__init__", [*PARAMETERS, *settings.arguments], skip=1)
        return code(
            settings, **{name: (dict(settings) | settings.arguments)[name] for name in names}
        )


def _ancestors(code: Any) -> list[str]:
    """The full names of a class and its bases, to test for a torch module without importing torch."""
    return [f"{base.__module__}.{base.__name__}" for base in getattr(code, "__mro__", ())]


RANKER = (
    "seed",
    "train_fraction",
    "parser",
    "features",
    "plain_templates",
    "trees",
    "leaves",
    "shrinkage",
    "patience",
)
LOOP = (
    *(
        "seed",
        "train_fraction",
        "vocabulary_size",
        "relabel",
        "shuffle_entities",
        "optimizer",
        "learning_rate",
    ),
    *(
        "halve_after",
        "clip_norm",
        "batch_size",
        "group_by_passage",
        "epochs",
        "max_updates",
        "eval_every",
    ),
    *("mixed_precision", "init_from", "weight_decay", "cooldown", "curriculum", "shuffled_markers"),
    *("patience_epochs", "bfloat16"),
)
VECTORS = ("embeddings", "embedding_dim", "train_embeddings", "trained_words")
NEURAL = (*LOOP, *VECTORS, "embedding_init", "dropout", "predict_over", "copy_init")
RECURRENT = (*NEURAL, "rnn", "hidden_size")
READER = (*RECURRENT, "attention", "tanh_init", "output_layer", "attention_loss", "bilinear_rate")
POINTER = tuple(name for name in RECURRENT if name not in ("predict_over", "copy_init"))
MATCH = tuple(
    name for name in POINTER if name not in ("relabel", "shuffle_entities", "shuffled_markers")
)
LANGUAGE_MODEL = (
    *("seed", "train_fraction", "language_model", "lm_revision", "lm_cue"),
    *("lm_words", "lm_namings", "lm_questions", "lm_tune_layers", "lm_int8"),
)
HERMANN = {"rnn": "lstm", "relabel": False, "shuffle_entities": True}
HILL = {"relabel": False, "shuffle_entities": False}
ATTENTIVE = {**HERMANN, "attention": "tanh", "output_layer": True}

Baseline, Fitted, Neural = (
    partial(Entry, kind="rule"),
    partial(Entry, kind="fitted"),
    partial(Entry, kind="reader"),
)
# These were published with a softmax over the vocabulary. That is a way of training, which a recipe may change.
OverVocabulary = partial(Neural, defaults={"predict_over": "vocabulary"})
STANFORD = "model.StanfordReader"

PAPER = {  # the systems of its Table 2
    "max_frequency": Baseline("Maximum frequency", "lab.systems.baselines.MaxFrequency"),
    "exclusive_frequency": Baseline(
        "Exclusive frequency", "lab.systems.baselines.ExclusiveFrequency"
    ),
    "frame_rules": Baseline("Frame rules", "lab.systems.frames.FrameRules", ("parser",)),
    "word_distance": Baseline(
        "Word distance", "lab.systems.baselines.WordDistance", ("distance_cap",)
    ),
    "deep_lstm": OverVocabulary(
        "Deep LSTM Reader", "lab.systems.readers.hermann.DeepLSTMReader", RECURRENT, HERMANN
    ),
    "uniform_reader": OverVocabulary(
        "Uniform Reader", STANFORD, READER, {**ATTENTIVE, "attention": "uniform"}
    ),
    "attentive_reader": OverVocabulary("Attentive Reader", STANFORD, READER, ATTENTIVE),
    "impatient_reader": OverVocabulary(
        "Impatient Reader", "lab.systems.readers.hermann.ImpatientReader", RECURRENT, HERMANN
    ),
    "window_memnet": OverVocabulary(
        "Window MemNN", "lab.systems.readers.memnets.WindowMemNet", NEURAL, HILL
    ),
    "window_memnet_selfsup": Neural(
        "Window MemNN, self-supervised",
        "lab.systems.readers.memnets.SelfSupervisedMemNet",
        NEURAL,
        {**HILL, "predict_over": "entities"},
    ),
    "classifier": Fitted("Classifier", "lab.systems.ranker.Classifier", RANKER),
    "stanford_reader": Neural("Stanford reader", STANFORD, READER),
}
FROM_SCRATCH = (
    "attention_sum",
    "gated_attention",
    "match_reader",
)  # on rebuilt dev, the classifier adds nothing
BEYOND = {
    "attention_sum": Neural(
        "Attention Sum Reader", "lab.systems.readers.pointers.AttentionSumReader", POINTER
    ),
    "gated_attention": Neural(
        "Gated-Attention Reader",
        "lab.systems.readers.pointers.GatedAttentionReader",
        (*POINTER, "hops", "question_flag"),
    ),
    "match_reader": Neural("Match reader", "lab.systems.readers.match.MatchReader", MATCH),
    "best_from_scratch": Fitted("Best from scratch", members=FROM_SCRATCH),
    "masked_lm": Fitted(
        "Masked language model",
        "lab.systems.pretrained.masked_lm.MaskedLM",
        LANGUAGE_MODEL,
        pretrained=True,
    ),
    "best": Fitted("Best blend", members=(*FROM_SCRATCH, "masked_lm")),
}
SYSTEMS = PAPER | BEYOND
BASELINES = ("max_frequency", "exclusive_frequency", "word_distance")
NO_PARSE = "_no_parse"  # ends the name of a classifier that had no parser
ENSEMBLE = "_ensemble"
PERCENTS = (1, 3, 10, 30)  # of the training passages, for accuracy against size
# The paper's training, with the authors' initialisation. The sizes and the length depend on the data set, so they are
# in its file.
PAPERS_RECIPE = {
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "batch_size": 32,
    "dropout": 0.2,
    "clip_norm": 10.0,
    "embedding_init": "uniform",
    "train_embeddings": True,
    # None of our additions
    "bilinear_rate": 1.0,
    "halve_after": None,
    "weight_decay": 0.0,
    "cooldown": 0.0,
    "curriculum": (),
    "trained_words": None,
    "attention_loss": 0.0,
    "copy_init": False,
}

# A data set's file may give the control a smaller budget than the reader's. Its ablations then have that one too.
CONTROL = "control"
ABLATIONS: dict[str, dict[str, Any]] = {
    CONTROL: {},
    "tanh_attention": {"attention": "tanh"},
    "dot_attention": {"attention": "dot"},
    "output_layer": {"output_layer": True},
    "whole_vocabulary": {"predict_over": "vocabulary"},
    "original_ids": {"relabel": False, "shuffle_entities": False},
    "shuffled_ids": {"relabel": False, "shuffle_entities": True},
    "random_embeddings": {"embeddings": "random", "train_embeddings": True, "trained_words": None},
    "papers_loss": {"attention_loss": 0.0},
    "no_aids": {"attention_loss": 0.0, "copy_init": False},
    "uniform_start": {"embedding_init": "uniform"},
    "lstm": {"rnn": "lstm"},
}


# A variant also takes a data set's lines for the variant that it is compared with.
COMPARED_WITH = dict.fromkeys(ABLATIONS, CONTROL) | {"papers_tanh": "papers_recipe"}


def _all_but(template: str) -> tuple[str, ...]:
    return tuple(name for name in TEMPLATES if name != template)


# name -> (system, what it changes)
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    **{f"without_{t}": ("classifier", {"features": _all_but(t)}) for t in TEMPLATES},
    "plain": ("classifier", {"plain_templates": True}),
    **{
        f"plain_without_{t}": ("classifier", {"plain_templates": True, "features": _all_but(t)})
        for t in TEMPLATES
    },
    **{f"only_{t}": ("classifier", {"features": (t,)}) for t in TEMPLATES},
    **{
        f"classifier_{n}_percent": ("classifier", {"train_fraction": n / 100})
        for n in (*PERCENTS, 100)
    },
    **{name: ("stanford_reader", change) for name, change in ABLATIONS.items()},
    "relabeled_ids": ("stanford_reader", {"relabel": True, "shuffle_entities": False}),
    "papers_recipe": ("stanford_reader", PAPERS_RECIPE),
    "papers_tanh": (
        "stanford_reader",
        {**PAPERS_RECIPE, "attention": "tanh", "tanh_init": "xavier"},
    ),
    **{f"reader_{n}_percent": ("stanford_reader", {"train_fraction": n / 100}) for n in PERCENTS},
}


def entry(system: str) -> Entry:
    """The system of that name, or a user's: see `user_code`."""
    if user_code.is_name(system):
        return _users_entry(user_code.load(system), user_code.short(system))
    if system not in SYSTEMS:
        raise unknown("system", str(system), SYSTEMS)
    return SYSTEMS[system]


def _users_entry(given: Any, name: str) -> Entry:
    """A function or a module reads the parameters that its arguments name. Any other class is handed them all."""
    code = user_code.unwrapped(given)
    attributes = getattr(code, "__dict__", {}) | getattr(given, "__dict__", {})
    kind: Literal["function", "fitted", "reader"]
    if not isinstance(code, type):
        code, kind, shared = given, "function", ["sample"]
    elif "torch.nn.modules.module.Module" in _ancestors(code):
        kind, shared = "reader", [*LOOP, *VECTORS]
        if "rclib.model.StanfordReader" in _ancestors(code):
            shared += ["predict_over", "copy_init", "attention_loss", "bilinear_rate", "tanh_init"]
    elif all(hasattr(code, method) for method in ("fit", "scores", "save", "load")):
        kind, shared = (
            "fitted",
            [name for name in HYPERPARAMETERS if name not in ("sample", "init_from")],
        )
    else:
        raise RclibError(
            f"The class {name} is neither a torch module, nor a class with fit, scores, save and load."
        )
    defaults = {}
    for argument, function in user_code.signature(code, skip=0 if kind == "reader" else 1):
        if argument.name == "outputs":
            shared.append("predict_over")
        if argument.name in HYPERPARAMETERS:
            shared.append(argument.name)
        has_default = argument.default is not argument.empty and argument.default is not None
        is_settable = argument.name in PARAMETERS and argument.name not in (
            "dataset",
            "vocabulary_size",
        )
        if has_default and is_settable and user_code.is_users(function):
            defaults[argument.name] = argument.default
    title = attributes["title"] if isinstance(attributes.get("title"), str) else name
    uses, pretrained = tuple(dict.fromkeys(shared)), attributes.get("pretrained") is True
    return Entry(title, code, uses, kind=kind, defaults=defaults, pretrained=pretrained)


def notebook_of(system: str) -> str:
    """The number of the notebook that makes a system's runs."""
    return (
        "03"
        if user_code.is_name(system) or entry(system).neural
        else "07"
        if system in BEYOND
        else "02"
    )


def variant_changes(
    system: str, variant: str | None, features: tuple[str, ...] = ()
) -> dict[str, Any]:
    """What a variant changes. The user's own among `features` stay in, and can be taken out like any other."""
    if variant is None:
        return {}
    known = {name: changes for name, (owner, changes) in VARIANTS.items() if owner == system}
    if system == "classifier" and (added := tuple(filter(user_code.is_name, features))):
        for feature in (*TEMPLATES, *added):
            known[f"without_{user_code.short(feature)}"] = {
                "features": [f for f in TEMPLATES + added if f != feature]
            }
            known[f"only_{user_code.short(feature)}"] = {"features": [feature]}
    if variant not in known:
        raise unknown(f"variant of {user_code.short(system)}", str(variant), known or ["(none)"])
    return known[variant]


def owner(variant: str) -> str:
    """The system that a variant is of."""
    return VARIANTS[variant][0] if variant in VARIANTS else "classifier"


def own_variant(system: str, variant: str | None) -> str | None:
    """The variant, if it is one of this system. `rclib run` hands the same one to every notebook."""
    return variant if variant and owner(variant) == system else None


def check_names(settings: Settings) -> None:
    """Refuse settings that name a system or a variant that does not exist."""
    for system in settings.recipes.keys() - VARIANTS.keys():
        entry(system)
    if not entry(settings.system).neural and not user_code.is_name(settings.system):
        maker = f"Notebook {notebook_of(settings.system)} runs {settings.system}."
        raise RclibError(
            f"`system` chooses the reader, or the system of your own, that notebook 03 runs. {maker}"
        )
    for name in filter(user_code.is_name, (settings.attention, *settings.features)):
        user_code.load(name)
    if (variant := settings.variant) is None:
        return
    if variant not in VARIANTS and not variant.startswith(("without_", "only_")):
        raise unknown("variant", variant, VARIANTS)
    variant_changes(owner(variant), variant, settings.features)
    if owner(variant) not in ("classifier", settings.system):
        raise RclibError(f"{variant} is a variant of {owner(variant)}, not of {settings.system}.")


def title(name: str) -> str:
    """What tables call a system, an ensemble or a classifier with no parser."""
    for suffix, remark in ((ENSEMBLE, ", ensemble"), (NO_PARSE, " (no parse features)")):
        if name.endswith(suffix):
            return title(name.removesuffix(suffix)) + remark
    return SYSTEMS[name].title if name in SYSTEMS else user_code.short(name)
