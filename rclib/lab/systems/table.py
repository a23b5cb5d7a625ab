"""The table of systems: what each one is, and which hyperparameters it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol

from rclib.config import systems as configs
from rclib.config.base import Config
from rclib.config.settings import HYPERPARAMETERS, PARAMETERS, Settings
from rclib.config.training import AttentionTrainingConfig
from rclib.util import user_code
from rclib.util.errors import RclibError, unknown

if TYPE_CHECKING:
    import numpy as np

    from rclib.data.corpus import Corpus

Kind = Literal["rule", "function", "fitted", "reader", "blend"]
NO_PARSE = "_no_parse"  # ends the name of a classifier that had no parser
ENSEMBLE = "_ensemble"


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
    kind: Kind
    code: Any = ""  # the user's class or function; or module:Class under rclib, imported when used
    config: type[Config] = Config
    fixed: Mapping[str, Any] = field(default_factory=dict)  # the values that make it this system
    defaults: Mapping[str, Any] = field(default_factory=dict)  # as a user's signature gives them
    also_uses: tuple[str, ...] = ()  # parameters outside `config` that a user's code names
    members: tuple[str, ...] = ()  # the systems of a blend
    pretrained: bool = False  # on text that may include the articles

    @property
    def uses(self) -> tuple[str, ...]:
        """The hyperparameters that can change its answers."""
        used = {*self.config.model_fields, *self.also_uses}
        return tuple(name for name in HYPERPARAMETERS if name in used)

    @property
    def neural(self) -> bool:
        return self.kind == "reader"

    @property
    def learns(self) -> bool:
        return self.kind in ("fitted", "reader", "blend")

    def make(self, settings: Settings) -> System:
        """The system, not yet fitted."""
        code = resolve_name(f"rclib.{self.code}") if isinstance(self.code, str) else self.code
        if self.kind == "function":
            from rclib.lab.systems.functions import Function

            return Function(code, settings)
        if self.kind == "reader":
            from rclib.lab.systems.neural import NeuralSystem

            reader = NeuralSystem(code, settings)
            reader.title = self.title
            return reader
        offered = {name: getattr(settings, name) for name in PARAMETERS} | settings.arguments
        asked = user_code.arguments(code, "__init__", offered, skip=1)
        return code(settings, **{name: offered[name] for name in asked})


HERMANN = {"rnn": "lstm", "relabel": False, "shuffle_entities": True}
ATTENTIVE = {**HERMANN, "attention": "tanh", "output_layer": True}
HILL = {"relabel": False, "shuffle_entities": False}
# As these were published. It is a way of training, which a recipe may change.
OVER_VOCABULARY = {"predict_over": "vocabulary"}

PAPER = {  # the systems of its Table 2
    "max_frequency": Entry("Maximum frequency", "rule", "lab.systems.baselines:MaxFrequency"),
    "exclusive_frequency": Entry(
        "Exclusive frequency", "rule", "lab.systems.baselines:ExclusiveFrequency"
    ),
    "frame_rules": Entry(
        "Frame rules", "rule", "lab.systems.frames:FrameRules", configs.ParserConfig
    ),
    "word_distance": Entry(
        "Word distance", "rule", "lab.systems.baselines:WordDistance", configs.WordDistanceConfig
    ),
    "deep_lstm": Entry(
        "Deep LSTM Reader",
        "reader",
        "lab.systems.readers.hermann:DeepLSTMReader",
        configs.HermannConfig,
        fixed=HERMANN,
        defaults=OVER_VOCABULARY,
    ),
    "uniform_reader": Entry(
        "Uniform Reader",
        "reader",
        "model:StanfordReader",
        configs.StanfordConfig,
        fixed={**ATTENTIVE, "attention": "uniform"},
        defaults=OVER_VOCABULARY,
    ),
    "attentive_reader": Entry(
        "Attentive Reader",
        "reader",
        "model:StanfordReader",
        configs.StanfordConfig,
        fixed=ATTENTIVE,
        defaults=OVER_VOCABULARY,
    ),
    "impatient_reader": Entry(
        "Impatient Reader",
        "reader",
        "lab.systems.readers.hermann:ImpatientReader",
        configs.HermannConfig,
        fixed=HERMANN,
        defaults=OVER_VOCABULARY,
    ),
    "window_memnet": Entry(
        "Window MemNN",
        "reader",
        "lab.systems.readers.memnets:WindowMemNet",
        configs.MemNetConfig,
        fixed=HILL,
        defaults=OVER_VOCABULARY,
    ),
    "window_memnet_selfsup": Entry(
        "Window MemNN, self-supervised",
        "reader",
        "lab.systems.readers.memnets:SelfSupervisedMemNet",
        configs.MemNetConfig,
        fixed={**HILL, "predict_over": "entities"},
    ),
    "classifier": Entry(
        "Classifier", "fitted", "lab.systems.ranker:Classifier", configs.ClassifierConfig
    ),
    "stanford_reader": Entry(
        "Stanford reader", "reader", "model:StanfordReader", configs.StanfordConfig
    ),
}

# On rebuilt dev, the classifier adds nothing to a blend of these.
FROM_SCRATCH = ("attention_sum", "gated_attention", "match_reader")
BEYOND = {
    "attention_sum": Entry(
        "Attention Sum Reader",
        "reader",
        "lab.systems.readers.pointers:AttentionSumReader",
        configs.AttentionSumConfig,
    ),
    "gated_attention": Entry(
        "Gated-Attention Reader",
        "reader",
        "lab.systems.readers.pointers:GatedAttentionReader",
        configs.GatedAttentionConfig,
    ),
    "match_reader": Entry(
        "Match reader", "reader", "lab.systems.readers.match:MatchReader", configs.MatchConfig
    ),
    "best_from_scratch": Entry("Best from scratch", "blend", members=FROM_SCRATCH),
    "masked_lm": Entry(
        "Masked language model",
        "fitted",
        "lab.systems.pretrained.masked_lm:MaskedLM",
        configs.MaskedLMConfig,
        pretrained=True,
    ),
    "best": Entry("Best blend", "blend", members=(*FROM_SCRATCH, "masked_lm")),
}

SYSTEMS = PAPER | BEYOND
BASELINES = ("max_frequency", "exclusive_frequency", "word_distance")
WITH_ENSEMBLES = ("window_memnet_selfsup", "stanford_reader")  # those that Table 2 gives one for


def is_system(name: Any) -> bool:
    """Whether it names one of these systems, or a user's code."""
    return isinstance(name, str) and (name in SYSTEMS or user_code.is_name(name))


def is_ours(name: str) -> bool:
    """Whether a run's name is that of one of rclib's own systems."""
    return name.removesuffix(ENSEMBLE).removesuffix(NO_PARSE) in SYSTEMS


def entry(system: str) -> Entry:
    """The system of that name, or a user's: see `user_code`."""
    if user_code.is_name(system):
        return _users_entry(system)
    if system not in SYSTEMS:
        raise unknown("system", str(system), SYSTEMS)
    return SYSTEMS[system]


def notebook_of(system: str) -> str:
    """The number of the notebook that makes a system's runs."""
    if user_code.is_name(system) or entry(system).neural:
        return "03"
    return "07" if system in BEYOND else "02"


def _users_entry(name: str) -> Entry:
    """A function or a module reads the parameters that its arguments name."""
    given = user_code.load(name)
    code = user_code.unwrapped(given)
    kind, config, also_uses = _users_kind(code)
    defaults = {}
    for argument, function in user_code.signature(code, skip=0 if kind == "reader" else 1):
        also_uses.append("predict_over" if argument.name == "outputs" else argument.name)
        has_default = argument.default is not argument.empty and argument.default is not None
        can_set = argument.name in PARAMETERS and argument.name not in (
            "dataset",
            "vocabulary_size",
        )
        if has_default and can_set and user_code.is_users(function):
            defaults[argument.name] = argument.default

    attributes = getattr(code, "__dict__", {}) | getattr(given, "__dict__", {})
    title = attributes.get("title")
    return Entry(
        title if isinstance(title, str) else user_code.short(name),
        kind,
        given if kind == "function" else code,
        config,
        defaults=defaults,
        also_uses=tuple(also_uses),
        pretrained=attributes.get("pretrained") is True,
    )


def _users_kind(code: Any) -> tuple[Kind, type[Config], list[str]]:
    """What kind of system some code is, its config, and any further parameters that it uses."""
    if not isinstance(code, type):
        return "function", configs.SampleConfig, []
    bases = [
        f"{base.__module__}.{base.__name__}" for base in code.__mro__
    ]  # torch is slow to import
    if "rclib.model.StanfordReader" in bases:
        further = [*configs.OutputConfig.model_fields, *AttentionTrainingConfig.model_fields]
        return "reader", configs.OwnModuleConfig, [*further, "tanh_init"]
    if "torch.nn.modules.module.Module" in bases:
        return "reader", configs.OwnModuleConfig, []
    if all(hasattr(code, method) for method in ("fit", "scores", "save", "load")):
        # It is handed all the settings, so it may read any.
        return "fitted", Config, [name for name in HYPERPARAMETERS if name != "init_from"]
    raise RclibError(
        f"The class {code.__name__} is neither a torch module, "
        "nor a class with fit, scores, save and load."
    )
