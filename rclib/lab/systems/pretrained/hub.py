"""Finding a language model: in a folder, in the Hugging Face cache, or on the Hub."""

from importlib.util import find_spec
from pathlib import Path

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
# The default model's revision.
PINNED = {"FacebookAI/roberta-large": "722cf37b1afa9454edce342e7895e588b6ff1d59"}


class NoModel(RclibError):
    """The language model cannot be had. What does not need it can go on."""


def locate_model(name: str, revision: str | None = None) -> Path:
    """The folder of the model that `language_model` and `lm_revision` name, fetched if need be."""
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

    from huggingface_hub.errors import HFValidationError

    revision = revision or PINNED.get(name)
    model = f"{name} at revision {revision}" if revision else name
    try:
        folder = _snapshot(name, revision, download=False)
        if folder is None and not machine.offline():
            folder = _snapshot(name, revision, download=True)
    except HFValidationError:
        raise RclibError(
            f"`language_model` is {name}, which is neither a folder nor a name on the Hub."
        ) from None
    except Exception as error:  # the Hub's client passes on those of its HTTP library
        raise NoModel(
            f"The model {model} could not be downloaded ({type(error).__name__})."
        ) from error
    if folder is not None:
        return folder

    if machine.offline():
        cause = "RCLIB_OFFLINE forbids it"
    else:
        cause = f"check the network, and that it has {PARTS}"
    raise NoModel(
        f"The model {model} could not be downloaded: {cause}. "
        "`language_model` may also be a folder."
    )


def _snapshot(name: str, revision: str | None, download: bool) -> Path | None:
    """The model's folder in the Hugging Face cache, if it is whole with either kind of weights."""
    from huggingface_hub import errors, snapshot_download

    for weights in WEIGHTS:
        if download:
            notice = f"Downloading {weights} of {name} from the Hugging Face Hub"
            print(notice, file=machine.notices())
        try:
            folder = snapshot_download(
                name,
                revision=revision,
                allow_patterns=[weights, *FILES],
                local_files_only=not download,
            )
        except errors.LocalEntryNotFoundError:
            continue
        if _is_whole(Path(folder)):
            return Path(folder)
    return None


def weights_file(folder: Path) -> Path:
    """The one that transformers will load."""
    for name in WEIGHTS:
        if (folder / name).is_file():
            return folder / name
    return folder / WEIGHTS[0]


def _is_whole(folder: Path) -> bool:
    has_tokenizer = any((folder / name).is_file() for name in TOKENIZERS)
    return has_tokenizer and weights_file(folder).is_file() and (folder / "config.json").is_file()
