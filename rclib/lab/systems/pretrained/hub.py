"""Finding a language model: in a folder, in the Hugging Face cache, or on the Hub."""

from contextlib import suppress
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from rclib.util import machine
from rclib.util.errors import RclibError

WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # older models have only the second
TOKENIZERS = (
    "tokenizer.json",
    "vocab.txt",
    "merges.txt",
    "spm.model",
    "spiece.model",
    "sentencepiece.bpe.model",
)
FILES = [
    "config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    *TOKENIZERS,
]
PARTS = f"config.json, a tokenizer, and its weights in one file, {' or '.join(WEIGHTS)}"
PINNED = {
    "FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59"
}  # the default model's revision


class NoModel(RclibError):
    """The language model cannot be had. What does not need it can go on."""


def locate_model(name: str, revision: str | None = None) -> Path:
    """The folder of the model that the settings `language_model` and `lm_revision` name, downloaded if need be."""
    if name == "none":
        raise NoModel("`language_model` is none. Name one, such as FacebookAI/roberta-large.")
    if not find_spec("transformers"):
        raise NoModel(
            "A language model needs the package transformers: `pip install 'transformers>=5'`."
        )
    if Path(name).is_absolute():
        if not _is_whole(Path(name)):
            raise RclibError(f"{name} is not a model. It should hold {PARTS}.")
        return Path(name)

    from huggingface_hub import errors, snapshot_download

    revision = revision or PINNED.get(name)
    called = f"{name} at revision {revision}" if revision else name
    try:
        for download, weights in product([False] if machine.offline() else [False, True], WEIGHTS):
            if download:
                print(
                    f"Downloading {weights} of {name} from the Hugging Face Hub",
                    file=machine.notices(),
                )
            options: Any = {
                "revision": revision,
                "allow_patterns": [weights, *FILES],
                "local_files_only": not download,
            }
            with suppress(errors.LocalEntryNotFoundError):
                if _is_whole(folder := Path(snapshot_download(name, **options))):
                    return folder
    except errors.HFValidationError:
        raise RclibError(
            f"`language_model` is {name}, which is neither a folder nor a name on the Hub."
        ) from None
    except Exception as error:  # the Hub's client passes on those of its HTTP library
        raise NoModel(
            f"The model {called} could not be downloaded ({type(error).__name__})."
        ) from error
    cause = (
        "RCLIB_OFFLINE forbids it"
        if machine.offline()
        else f"check the network, and that it has {PARTS}"
    )
    raise NoModel(
        f"The model {called} could not be downloaded: {cause}. `language_model` may also be a folder."
    )


def weights_file(folder: Path) -> Path:
    """The one that transformers will load."""
    return next(
        (folder / name for name in WEIGHTS if (folder / name).is_file()), folder / WEIGHTS[0]
    )


def _is_whole(folder: Path) -> bool:
    has_tokenizer = any((folder / name).is_file() for name in TOKENIZERS)
    return has_tokenizer and weights_file(folder).is_file() and (folder / "config.json").is_file()
