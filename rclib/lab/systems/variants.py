"""Named variants of the paper's two systems, which the ablations use."""

from collections.abc import Sequence
from typing import Any

from rclib.config.settings import HYPERPARAMETERS, Settings
from rclib.features import TEMPLATES
from rclib.lab.systems.table import SYSTEMS, entry, notebook_of
from rclib.util import user_code
from rclib.util.errors import RclibError, unknown

Changes = dict[str, Any]
PERCENTS = (1, 3, 10, 30)  # of the training passages, for accuracy against size

# The paper's training, with the authors' initialisation. The sizes and the length depend on the
# data set, so they are in its file.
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

# A data set's file may give the control a smaller budget than the reader's. Its ablations then
# have that one too.
ABLATIONS: dict[str, Changes] = {
    "control": {},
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

# Two walks between readers. Each step keeps the changes of those before it. The variant `quick` is
# at one end of both, and a data set's lines for it give every step its size and its length.
STEPS_TO_ATTENTIVE: dict[str, Changes] = {
    "walk_shuffled_markers": {"relabel": False, "shuffle_entities": True, "shuffled_markers": 40},
    "walk_lstm": {"rnn": "lstm"},
    "walk_random_vectors": ABLATIONS["random_embeddings"],
    "walk_tanh": {"attention": "tanh", "tanh_init": "xavier"},
    "walk_output_layer": {"output_layer": True},
    "walk_vocabulary": {"predict_over": "vocabulary"},
}
# Each of these steps gives some parameters the values of `quick`, in place of the paper's.
STEPS_FROM_PAPERS_RECIPE = {
    "walk_papers_training": [],
    "walk_curriculum": ["curriculum"],
    "walk_muon": ["optimizer", "learning_rate", "bilinear_rate", "weight_decay", "batch_size"],
    "walk_frozen_words": ["trained_words"],
    "walk_cooldown": ["cooldown"],
}


def walk_variants() -> dict[str, Changes]:
    variants: dict[str, Changes] = {"quick": {}}
    changes: Changes = {}
    for step, change in STEPS_TO_ATTENTIVE.items():
        changes = changes | change
        variants[step] = changes

    changes = PAPERS_RECIPE
    for step, ours in STEPS_FROM_PAPERS_RECIPE.items():
        changes = {name: value for name, value in changes.items() if name not in ours}
        variants[step] = changes
    return variants


# With a curriculum of excerpts, a reader would have little context to lose.
CONTEXT: dict[str, Changes] = {
    "whole_passages": {"curriculum": ()},
    "single_sentences": {"curriculum": (), "single_sentences": True},
}
QUICK_VARIANTS = walk_variants() | CONTEXT

# A variant also takes a data set's lines for the variant that it is compared with.
COMPARED_WITH = {
    **dict.fromkeys(ABLATIONS, "control"),
    **dict.fromkeys(QUICK_VARIANTS, "quick"),
    "papers_tanh": "papers_recipe",
}

READER_VARIANTS: dict[str, Changes] = {
    **ABLATIONS,
    **QUICK_VARIANTS,
    "relabeled_ids": {"relabel": True, "shuffle_entities": False},
    "papers_recipe": PAPERS_RECIPE,
    "papers_tanh": {**PAPERS_RECIPE, "attention": "tanh", "tanh_init": "xavier"},
    **{f"reader_{n}_percent": {"train_fraction": n / 100} for n in PERCENTS},
}


def classifier_variants(features: Sequence[str] = ()) -> dict[str, Changes]:
    """The user's own among `features` stay in, and can be taken out like any other."""
    every = [*TEMPLATES, *filter(user_code.is_name, features)]
    variants: dict[str, Changes] = {}
    for feature in every:
        others = [each for each in every if each != feature]
        variants[f"without_{user_code.short(feature)}"] = {"features": others}
    variants["plain"] = {"plain_templates": True}
    for template in TEMPLATES:
        others = [each for each in TEMPLATES if each != template]
        variants[f"plain_without_{template}"] = {"plain_templates": True, "features": others}
    for feature in every:
        variants[f"only_{user_code.short(feature)}"] = {"features": [feature]}
    for n in (*PERCENTS, 100):
        variants[f"classifier_{n}_percent"] = {"train_fraction": n / 100}
    return variants


def variants_of(system: str, features: Sequence[str] = ()) -> dict[str, Changes]:
    if system == "classifier":
        return classifier_variants(features)
    return READER_VARIANTS if system == "stanford_reader" else {}


def variant_changes(system: str, variant: str, features: Sequence[str]) -> Changes:
    known = variants_of(system, features)
    if variant not in known:
        raise unknown(f"variant of {user_code.short(system)}", str(variant), known or ["(none)"])
    return known[variant]


def is_variant(name: str, features: Sequence[str] = ()) -> bool:
    return name in READER_VARIANTS or name in classifier_variants(features)


def owner(variant: str) -> str:
    """The system that a variant is of."""
    return "stanford_reader" if variant in READER_VARIANTS else "classifier"


def own_variant(system: str, variant: str | None) -> str | None:
    """The variant, if it is one of this system. `rclib run` hands the same one to each notebook."""
    return variant if variant and owner(variant) == system else None


def check_names(settings: Settings) -> None:
    """Refuse settings that name a system or a variant that does not exist."""
    for key in settings.file_lines | settings.changes:
        scope = key.rpartition(".")[0]
        if scope and not is_variant(scope, settings.features):
            entry(scope)
    for key in settings.changes:
        scope, _, name = key.rpartition(".")
        if scope in SYSTEMS and name in HYPERPARAMETERS and name not in SYSTEMS[scope].uses:
            raise RclibError(f"`{name}` would have no effect on {scope}. Leave `{key}` out.")
    for name in (settings.system, settings.attention, *settings.features):
        if user_code.is_name(name):
            user_code.load(name)
    variant = settings.variant
    if variant is None:
        return
    if not is_variant(variant, settings.features):
        raise unknown("variant", variant, [*READER_VARIANTS, *classifier_variants()])
    if owner(variant) not in ("classifier", settings.system):
        raise RclibError(f"{variant} is a variant of {owner(variant)}, not of {settings.system}.")


def check_trainable(system: str) -> None:
    """Refuse a `system` that notebook 03 does not run."""
    if (notebook := notebook_of(system)) != "03":
        raise RclibError(
            "`system` chooses the reader, or the system of your own, that notebook 03 runs. "
            f"Notebook {notebook} runs {system}."
        )
