"""Finding a language model: in a folder, in the Hugging Face cache, or on the Hub."""

import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from rclib import machine
from rclib.errors import RclibError

WEIGHTS = "model.safetensors"
FILES = [WEIGHTS, "config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt"]


class NoModel(RclibError):
    """The language model cannot be had. What does not need it can go on."""


def locate_model(name: str) -> Path:
    """The folder of the model that the `language_model` setting names, downloaded if need be."""
    if name == "none":
        raise NoModel("`language_model` is none. Name one, as in `-p language_model FacebookAI/roberta-large`.")
    if not find_spec("transformers"):
        raise NoModel("A language model needs the package transformers: `pip install 'transformers>=5'`.")
    if Path(name).is_absolute():
        if not _is_whole(Path(name)):
            raise RclibError(f"{name} is not a model. It should hold config.json, {WEIGHTS} and a tokenizer.")
        return Path(name)

    from huggingface_hub import errors, snapshot_download

    try:
        with suppress(errors.LocalEntryNotFoundError):
            if _is_whole(folder := Path(snapshot_download(name, allow_patterns=FILES, local_files_only=True))):
                return folder
    except errors.HFValidationError:
        raise RclibError(f"`language_model` is {name}, which is neither a folder nor a name on the Hub.") from None
    if machine.offline():
        raise NoModel(f"The model {name} is not on this machine, and RCLIB_OFFLINE forbids downloading it.")
    print(f"Downloading {name} from the Hugging Face Hub", file=sys.stderr)
    try:
        folder = Path(snapshot_download(name, allow_patterns=FILES))
    except Exception as error:  # the Hub's client passes on those of its HTTP library
        raise NoModel(
            f"The model {name} could not be downloaded ({type(error).__name__}). Check the name and the network, "
            "or set `language_model` to a folder that holds it, or to another model such as FacebookAI/roberta-base."
        ) from error
    if not _is_whole(folder):
        raise NoModel(f"The model {name} lacks config.json, {WEIGHTS} or a tokenizer.")
    return folder


def _is_whole(folder: Path) -> bool:
    has_tokenizer = any((folder / name).is_file() for name in ("tokenizer.json", "vocab.txt", "merges.txt"))
    return has_tokenizer and (folder / WEIGHTS).is_file() and (folder / "config.json").is_file()
