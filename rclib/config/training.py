"""The parameters of the training loop."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from rclib.config.base import Config, Count, Natural, Number, Rate, Share, Text, Weight, as_list


class MachineConfig(Config):
    """How the work is done. These are not part of a run's key."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    parser_model: Text | None = None
    checkpoint_seconds: Weight = 60.0
    cuda_kernel: bool = True
    cuda_graphs: bool = True
    tf32: bool = True


class LearningConfig(Config):
    """For every system that learns."""

    seed: Natural = 0
    train_fraction: Annotated[float, Number, Field(gt=0, le=1)] = 1.0


class LoopConfig(LearningConfig):
    """For every system that is trained by gradient descent."""

    optimizer: Literal["sgd", "adam", "rmsprop", "muon"] = "sgd"
    learning_rate: Rate = 0.1
    halve_after: Count | None = None
    weight_decay: Share = 0.0
    cooldown: Share = 0.0
    curriculum: Annotated[tuple[Natural, ...], BeforeValidator(as_list)] = ()
    trained_words: Natural | None = None
    clip_norm: Rate = 10.0
    batch_size: Count = 32
    group_by_passage: bool = False
    epochs: Count = 30
    patience_epochs: Count | None = None
    max_updates: Count | None = None
    eval_every: Count = 1000
    bfloat16: bool = True


class AttentionTrainingConfig(Config):
    """For training the Stanford reader's attention."""

    bilinear_rate: Rate = 1.0
    attention_loss: Weight = 0.0


class TrainingConfig(LoopConfig, AttentionTrainingConfig, MachineConfig):
    """All that `train.py` reads. `Settings` is one of these."""
