"""A language model that runs here, and gives the log probability of each ending of a prompt."""

import copy
import inspect
from collections.abc import Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F

from rclib.lab.replies import Refused, Shortened
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.util import machine
from rclib.util.errors import RclibError

# What the families of models call the length of their context
CONTEXT_NAMES = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "max_sequence_length",
    "max_target_positions",
    "seq_length",
    "n_ctx",
)
ROOM_FOR_ENDING = 16  # the fewest tokens that are left free when a prompt is cut

Tokens = list[int]


class LocalModel:
    """A causal model such as Llama or Mamba, or an encoder-decoder such as T5."""

    def __init__(self, tokenizer: Any, network: Any) -> None:
        self.tokenizer = tokenizer
        self.network = network.eval()
        self.context = _context_length(network.config)

    @torch.inference_mode()
    def log_probabilities(self, prompt: str, endings: Mapping[str, str]) -> dict[str, float]:
        """The log probability of each ending after the prompt, under the ending's key.

        A prompt that is too long loses its start, and the result is then `Shortened`.
        """
        before, text, after = self._encode(prompt)
        if self.network.config.is_encoder_decoder:
            kept = self._fitted(text, len(before) + len(after), spare=0)
            targets = [self._whole_answer(ending) for ending in endings.values()]
            scores = self._decoder_scores(before + kept + after, targets)
        else:
            # `after` is an end-of-text token or nothing, and this text goes on.
            text, targets = self._split(prompt, list(endings.values()))
            longest = max(map(len, targets))
            kept = self._fitted(text, len(before) + longest, max(ROOM_FOR_ENDING - longest, 0))
            scores = self._causal_scores(before + kept, targets)
        by_key = dict(zip(endings, scores, strict=True))
        return by_key if kept == text else Shortened(by_key)

    def _encode(self, text: str) -> tuple[Tokens, Tokens, Tokens]:
        """The special tokens that the tokenizer puts before a text, the text's, and those after."""
        encoded = self.tokenizer(text, return_special_tokens_mask=True, verbose=False)
        tokens = encoded["input_ids"]
        own = [i for i, is_special in enumerate(encoded["special_tokens_mask"]) if not is_special]
        if not own:
            raise Refused(f"The model's tokenizer has no token for {text!r:.40}.")
        start = own[0]
        end = own[-1] + 1
        return tokens[:start], tokens[start:end], tokens[end:]

    def _whole_answer(self, ending: str) -> Tokens:
        """What a decoder writes: the ending by itself, and then the end of the text."""
        before, text, after = self._encode(ending.strip())
        if not after and self.tokenizer.eos_token_id is not None:
            after = [self.tokenizer.eos_token_id]
        return before + text + after

    def _split(self, prompt: str, endings: list[str]) -> tuple[Tokens, list[Tokens]]:
        """The prompt's tokens, and each ending's.

        An ending is encoded with its prompt. Alone it may get other tokens, such as a stray space.
        """
        _, shared, _ = self._encode(prompt)
        wholes = []
        for ending in endings:
            _, whole, _ = self._encode(prompt + ending)
            drops_newline = ending.endswith("\n") and whole == self._encode(prompt + ending[:-1])[1]
            if drops_newline and self.tokenizer.eos_token_id is not None:
                whole.append(self.tokenizer.eos_token_id)
            while whole[: len(shared)] != shared:  # a token spans the join
                shared.pop()
            wholes.append(whole)
        return shared, [whole[len(shared) :] for whole in wholes]

    def _fitted(self, text: Tokens, others: int, spare: int) -> Tokens:
        """The text if it fits beside `others` tokens. If not, its end, with `spare` left free."""
        if self.context is None or len(text) + others <= self.context:
            return text
        room = self.context - others - spare
        if room < 1:
            raise Refused(f"A candidate alone fills the model's context of {self.context} tokens.")
        return text[-room:]

    def _causal_scores(self, prompt: Tokens, targets: list[Tokens]) -> list[float]:
        """The prompt is read once, if the model can go on from its keys and values."""
        cache = self._keys_and_values(prompt[:-1])
        scores = []
        for target in targets:
            if cache is None:
                output = self._forward(prompt + target[:-1], len(target), use_cache=False)
            else:
                tokens = prompt[-1:] + target[:-1]
                past = copy.deepcopy(cache)  # the model adds to it
                output = self._forward(tokens, len(target), use_cache=True, past_key_values=past)
            scores.append(_log_probability(output.logits[0, -len(target) :], target))
        return scores

    def _keys_and_values(self, tokens: Tokens) -> Any:
        """None for a recurrent or hybrid model, whose state may only go on by a token at a time."""
        from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

        if not tokens or not self._takes("past_key_values"):
            return None
        cache = self._forward(tokens, 1, use_cache=True).get("past_key_values")
        kinds = {type(layer) for layer in getattr(cache, "layers", [])}
        if kinds and kinds <= {DynamicLayer, DynamicSlidingWindowLayer}:
            return cache
        return None

    def _decoder_scores(self, prompt: Tokens, targets: list[Tokens]) -> list[float]:
        config = self.network.config
        if getattr(config, "decoder_start_token_id", None) is None:
            config.decoder_start_token_id = config.pad_token_id  # as in T5
        encoded = self.network.get_encoder()(input_ids=self._batch(prompt))
        scores = []
        for target in targets:
            output = self.network(encoder_outputs=encoded, labels=self._batch(target))
            scores.append(_log_probability(output.logits[0], target))
        return scores

    def _forward(self, tokens: Tokens, logits_wanted: int, **options: Any) -> Any:
        if self._takes("logits_to_keep"):  # those of a whole prompt can take a gigabyte
            options["logits_to_keep"] = logits_wanted
        return self.network(input_ids=self._batch(tokens), **options)

    def _takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.network.forward).parameters

    def _batch(self, tokens: Tokens) -> torch.Tensor:
        return torch.tensor([tokens], device=self.network.device)


@lru_cache(maxsize=1)
def load_local_model(name: str) -> LocalModel:
    """The model in a folder, or of that name on the Hugging Face Hub. It uses a GPU if it can."""
    if not find_spec("transformers"):
        raise NoModel("It needs the package transformers: `pip install 'transformers>=5'`.")
    import transformers

    folder = machine.locate(name)
    source = str(folder) if folder.is_dir() else name
    options: dict[str, Any] = {"local_files_only": machine.offline(), "trust_remote_code": False}
    has_gpu = torch.cuda.is_available()
    try:
        config = transformers.AutoConfig.from_pretrained(source, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
        dtype = "auto" if has_gpu else torch.float32
        network = _network_class(config, name).from_pretrained(source, dtype=dtype, **options)
    except (ImportError, OSError) as error:
        raise NoModel(f"{name} could not be loaded. {error}") from None
    except ValueError as error:
        raise RclibError(f"{name} is not a language model. {error!s:.300}") from None
    return LocalModel(tokenizer, network.to("cuda" if has_gpu else "cpu"))


def _network_class(config: Any, name: str) -> Any:
    import transformers

    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    # Transformers would load BERT as a causal model, which then sees the tokens that it predicts.
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if is_masked and not getattr(config, "is_decoder", False):
        raise RclibError(
            f"{name} is a masked language model, and cannot continue a prompt. "
            "Give it to the system `masked_lm`, as `language_model`."
        )
    return transformers.AutoModelForCausalLM


def _context_length(config: Any) -> int | None:
    """None for a model that has no limit, such as Mamba."""
    if not config.is_encoder_decoder:
        config = config.get_text_config()  # one that also sees images keeps this a level down
    for name in CONTEXT_NAMES:
        length = getattr(config, name, None)
        if isinstance(length, int) and length > 0:
            return length
    return None


def _log_probability(logits: torch.Tensor, target: Tokens) -> float:
    tokens = torch.tensor(target, device=logits.device)
    return -F.cross_entropy(logits.float(), tokens, reduction="sum").item()
