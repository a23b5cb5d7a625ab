"""What a run is called: its system's title, and how it differs from the data set's recipe."""

from collections.abc import Mapping, Sequence
from typing import Any

from rclib.config.settings import HYPERPARAMETERS, in_words
from rclib.features import TEMPLATES
from rclib.lab.systems.variants import PERCENTS
from rclib.util import user_code

LONGEST_VALUE = 60  # characters
VARIANT_TITLES = {  # any other is its name, with spaces
    "papers_recipe": "the paper's recipe",
    "papers_tanh": "the paper's recipe with tanh attention",
    "papers_loss": "the paper's loss",
    "lstm": "LSTM",
    "plain": "plain reading",
    "quick": "our quickest recipe",
    "walk_shuffled_markers": "walk as far as shuffled markers",
    "walk_lstm": "walk as far as the LSTM",
    "walk_random_vectors": "walk as far as random word vectors",
    "walk_tanh": "walk as far as tanh attention",
    "walk_output_layer": "walk as far as the extra layer",
    "walk_vocabulary": "walk as far as a softmax over the vocabulary",
    "walk_papers_training": "the paper's training, cut short",
    "walk_curriculum": "walk as far as the curriculum",
    "walk_muon": "walk as far as Muon",
    "walk_frozen_words": "walk as far as frozen rare words",
    "walk_cooldown": "walk as far as the cooldown",
    **{f"reader_{n}_percent": f"{n}% of train" for n in PERCENTS},
    **{f"classifier_{n}_percent": f"{n}% of train" for n in (*PERCENTS, 100)},
}


def of_variant(title: str, variant: str) -> str:
    """Such as `Stanford reader, the paper's recipe`."""
    return f"{title}, {VARIANT_TITLES.get(variant, variant.replace('_', ' '))}"


def differences(
    values: Mapping[str, Any], arguments: Mapping[str, Any], recipe: Mapping[str, Any]
) -> dict[str, str]:
    """In words, the hyperparameters that are not the recipe's, and the user's own arguments."""
    found = {}
    for name in HYPERPARAMETERS:
        if name not in values or user_code.is_name(values[name]):  # that is in the title already
            continue
        value, expected = values[name], recipe[name]
        if name == "features":
            value = [feature for feature in value if feature in TEMPLATES]
            expected = [feature for feature in expected if feature in TEMPLATES]
        if not agrees(name, value, expected):
            found[name] = _features_in_words(value) if name == "features" else in_words(value)
    found |= {name: in_words(value) for name, value in arguments.items()}
    return {name: words or "none" for name, words in found.items()}


def agrees(name: str, recorded: Any, wanted: Any) -> bool:
    """Whether a run's value is the wanted one.

    Some values leave the choice to the machine, and a run records what was chosen.
    """
    if name == "parser" and "auto" in (recorded, wanted):
        return True
    if name in ("lm_words", "lm_revision") and wanted is None:
        return True
    return recorded == wanted


def _features_in_words(templates: list[str]) -> str:
    missing = [template for template in TEMPLATES if template not in templates]
    if len(missing) < 4:
        return f"all but {in_words(missing)}"
    return in_words(templates)


def label(title: str, differences: Mapping[str, str], remarks: Sequence[str] = ()) -> str:
    """Such as `Stanford reader (hidden_size=12)`."""
    shown = []
    for name, words in differences.items():
        if len(words) > LONGEST_VALUE:
            words = words[: LONGEST_VALUE - 3] + "..."
        shown.append(f"{name}={words}")
    shown += remarks
    return f"{title} ({', '.join(shown)})" if shown else title
