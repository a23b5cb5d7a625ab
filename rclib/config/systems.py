"""Each system's config class: the hyperparameters that can change its answers."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from rclib.config.base import Config, Count, Natural, Number, Rate, Text, as_list
from rclib.config.training import AttentionTrainingConfig, LearningConfig, LoopConfig
from rclib.features import TEMPLATES
from rclib.util import user_code
from rclib.util.errors import unknown

ATTENTIONS = ("bilinear", "tanh", "dot", "uniform")


class WordDistanceConfig(Config):
    distance_cap: Count = 8


class ParserConfig(Config):
    parser: Literal["stanza", "spacy", "rules", "auto", "none"] = "auto"


class ClassifierConfig(ParserConfig, LearningConfig):
    features: tuple[str, ...] = TEMPLATES
    plain_templates: bool = False
    plain_distance: Literal["nearest", "aligned"] = "nearest"
    trees: Count = 1000
    leaves: Annotated[int, Number, Field(ge=2, le=4096)] = 10
    shrinkage: Rate = 0.1
    patience: Count = 100

    @field_validator("features", mode="before")
    @classmethod
    def _templates_then_own(cls, value: Any) -> tuple[str, ...]:
        names = [str(user_code.name_of(each)) for each in feature_list(value)]
        if not names:
            raise ValueError("it should name at least one template")
        own = list(filter(user_code.is_name, names))
        for name in names:
            if name not in (*TEMPLATES, "all", *own):
                raise unknown("feature template", name, TEMPLATES)
        if len(set(map(user_code.short, own))) < len(own):
            raise ValueError("two of your features have one name. Give each a name of its own")
        templates = [name for name in TEMPLATES if name in names or "all" in names]
        return (*templates, *own)


def feature_list(value: Any) -> list[Any]:
    """In text, commas part the features, and so do spaces outside a file's name."""
    if not isinstance(value, str):
        return as_list(value)
    features = []
    for part in map(str.strip, value.split(",")):
        is_one_file = user_code.is_name(part) and part.count(".py:") == 1
        if is_one_file and part.split()[0] not in (*TEMPLATES, "all"):
            features.append(part)
        else:
            features += part.split()
    return features


# What the neural readers' configs are made of


class VectorsConfig(Config):
    init_from: Text | None = None
    vocabulary_size: Count = 50_000
    embeddings: Text = "glove"
    embedding_dim: Count = 100
    train_embeddings: bool = True


class NumberingConfig(Config):
    relabel: bool = True
    shuffle_entities: bool = False
    shuffled_markers: Count | None = None


class NetworkConfig(LoopConfig, VectorsConfig):
    embedding_init: Literal["normal", "uniform"] = "normal"
    dropout: Annotated[float, Number, Field(ge=0, lt=1)] = 0.2


class RecurrentConfig(Config):
    rnn: Literal["gru", "lstm"] = "gru"
    hidden_size: Count = 128


class OutputConfig(Config):
    predict_over: Literal["entities", "vocabulary"] = "entities"
    copy_init: bool = False


# The neural readers


class OwnModuleConfig(LoopConfig, VectorsConfig, NumberingConfig):
    """For a user's torch module. It also gets the parameters that its constructor names."""


class MemNetConfig(NetworkConfig, NumberingConfig, OutputConfig):
    pass


class HermannConfig(NetworkConfig, RecurrentConfig, NumberingConfig, OutputConfig):
    pass


class StanfordConfig(HermannConfig, AttentionTrainingConfig):
    attention: Text = "bilinear"
    tanh_init: Literal["paired", "xavier"] = "paired"
    output_layer: bool = False
    single_sentences: bool = False

    @field_validator("attention", mode="before")
    @classmethod
    def _ours_or_own(cls, value: Any) -> Any:
        name = user_code.name_of(value)
        if name not in ATTENTIONS and not user_code.is_name(name):
            raise ValueError(f"it should be {', '.join(ATTENTIONS)}, or your own: FILE.py:NAME")
        return name


class MatchConfig(NetworkConfig, RecurrentConfig):
    pass


class AttentionSumConfig(NetworkConfig, RecurrentConfig, NumberingConfig):
    pass


class GatedAttentionConfig(AttentionSumConfig):
    hops: Count = 3
    question_flag: bool = False


# Systems that may be slow to answer


class SampleConfig(Config):
    sample: Count | None = None


class MaskedLMConfig(LearningConfig, SampleConfig):
    language_model: Text = "FacebookAI/roberta-large"
    lm_revision: Text | None = None
    lm_words: Natural | None = None
    lm_cue: Text | None = None
    lm_namings: Count = 1
    lm_questions: Natural = 1024
    lm_tune_layers: Natural = 0
    lm_int8: bool = True


class Hyperparameters(
    StanfordConfig, GatedAttentionConfig, ClassifierConfig, WordDistanceConfig, MaskedLMConfig
):
    """Those of every system."""
