"""Running a masked language model, and collecting its evidence about each candidate."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rclib.lab.systems.pretrained import int8
from rclib.lab.systems.pretrained.prompts import LONGEST, Prompt
from rclib.util import machine
from rclib.util.errors import RclibError

# The 8-bit layers take their ranges from this text, so that no answer depends on the questions that
# came before it.
SAMPLE = (
    " (Miller) -- A ferry carrying 240 people ran aground off Harris on Tuesday, and three of its "
    'crew were hurt, officials said. "We didn\'t see the rocks until it was too late," the '
    "captain, Clark, told Miller. The 52-year-old had worked for Walker since 1998. Police in "
    "Harris have opened an inquiry, but no one has been charged. The company's shares fell 4% in "
    "early trading; its chief executive, Baker, promised to pay $1.5 million to the passengers. "
    "Why did it happen? Last season, Turner beat Evans 2-1 in the final, with a late goal from "
    "Cook. The president will visit next week.  Clark was the captain of the ferry that ran "
    "aground near {}."
)
# A prompt of no meaning, to see that a model can be read at all.
TRIAL = Prompt(ids=np.arange(5, 16), owners=np.arange(11) % 2 - 1, gap=1)
_GAP: ContextVar[int] = ContextVar("gap")  # in the prompt that this thread is reading


def load_tokenizer(folder: Path) -> Any:
    with _explained(f"{folder} cannot be loaded as a masked language model"):
        tokenizer = _transformers().AutoTokenizer.from_pretrained(folder)
        config = _transformers().AutoConfig.from_pretrained(folder)
    if None in (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id):
        raise RclibError(
            f"{folder} is not a masked language model of BERT's kind: it has no mask token."
        )
    # A tokenizer need not know the model's limit. RoBERTa's kind keeps two positions for padding.
    positions = getattr(config, "max_position_embeddings", None) or 0
    if 0 < positions < LONGEST:
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions - 2)
    return tokenizer


class Model:
    """Any architecture that gives its attention over the tokens. Another is refused as it loads."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        with _explained(f"{folder} cannot be loaded as a masked language model"):
            self.network, loaded = _transformers().AutoModelForMaskedLM.from_pretrained(
                folder,
                output_loading_info=True,
                attn_implementation="eager",  # no other returns the attention
                dtype=torch.float32,
            )
        self.device = device
        self.kind = self.network.config.model_type
        self.unusable = f"The {self.kind} model in {folder} cannot be used"
        missing = sorted(loaded["missing_keys"])
        if missing:  # transformers has filled them with random numbers
            raise RclibError(
                f"{self.unusable}: it was saved without weights that it needs, "
                f"such as {missing[0]}."
            )
        self.network.eval().requires_grad_(False).to(device)
        self.network.base_model.register_forward_hook(_only_the_mask)
        with _explained(
            f"{self.unusable}: it does not give each head's attention, and a guess at the mask"
        ):
            self.read([TRIAL])

    def use_int8(self, tokenizer: Any) -> None:
        text = SAMPLE.format(tokenizer.mask_token)
        ids = np.array(tokenizer.encode(text, truncation=True))
        sample = Prompt(ids, owners=ids, gap=0)  # only its ids matter
        with _explained(f"{self.unusable} in 8 bits. Set `lm_int8` to false"):
            int8.quantise(self.network.base_model, lambda: self.run(sample))
            self.read([TRIAL])

    def run(self, prompt: Prompt, **options: Any) -> Any:
        """The network's output. Its logits are [1, 1, vocabulary], for the mask alone."""
        _GAP.set(prompt.gap)
        ids = torch.from_numpy(prompt.ids)[None].to(self.device)
        return self.network(input_ids=ids, **options)

    def read_all(self, questions: Sequence[Sequence[Prompt]]) -> list[dict[str, np.ndarray]]:
        """`read` for each. On a CPU, a question for each core beats all cores on each question."""
        if self.device.type != "cpu" or len(questions) < max(2, machine.cores()):
            return list(map(self.read, questions))
        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(machine.cores(), initializer=torch.set_num_threads, initargs=(1,))
        try:
            return list(pool.map(self.read, questions))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    @torch.no_grad()
    def read(self, prompts: Sequence[Prompt]) -> dict[str, np.ndarray]:
        """What one question's prompts show, in arrays with a row for each token of a mention.

        candidate  whose mention it is
        logit      the log probability that the mask is the first token of that candidate's name
        to, back   each head's attention from the mask to the token, and the other way
        alike      at each layer, the cosine of the two states
        """
        parts = [self._read_one(prompt) for prompt in prompts]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _read_one(self, prompt: Prompt) -> dict[str, np.ndarray]:
        output = self.run(prompt, output_attentions=True, output_hidden_states=True)
        states = torch.cat(output.hidden_states)  # [layer, token, width]
        layers = [self._square(attention[0]) for attention in output.attentions]
        T = len(prompt.ids)
        if output.logits.shape[1] != 1 or {heads.shape[1:] for heads in layers} != {(T, T)}:
            raise ValueError("its output has other shapes")

        places = np.flatnonzero(prompt.owners >= 0)
        candidates = prompt.owners[places]
        _, firsts, which = np.unique(candidates, return_index=True, return_inverse=True)
        first_tokens = prompt.ids[places[firsts]][which]  # of each one's name
        log_probabilities = output.logits[0, 0].log_softmax(0)

        gap = prompt.gap
        mentions = torch.from_numpy(places).to(self.device)
        tensors = {
            "logit": log_probabilities[first_tokens.tolist(), None],
            "to": torch.cat([heads[:, gap, mentions] for heads in layers]).T,
            "back": torch.cat([heads[:, mentions, gap] for heads in layers]).T,
            "alike": torch.cosine_similarity(states[:, mentions], states[:, gap, None], dim=2).T,
        }
        arrays = {name: values.cpu().numpy() for name, values in tensors.items()}
        return {"candidate": candidates} | arrays

    def _square(self, heads: Tensor) -> Tensor:
        """A layer's attention as [head, from, to]. Longformer gives a window around each token."""
        if self.kind != "longformer":
            return heads
        _, T, width = heads.shape
        tokens = torch.arange(T, device=heads.device)
        place = tokens - tokens[:, None] + width // 2  # [from, to], within the window
        is_inside = (place >= 0) & (place < width)
        return heads[:, tokens[:, None], place.clamp(0, width - 1)] * is_inside


def _only_the_mask(encoder: Any, arguments: Any, output: Any) -> None:
    """Spare the output layer the other tokens, on which it would spend a sixth of the time."""
    output.last_hidden_state = output.last_hidden_state[:, _GAP.get(), None]


@contextmanager
def _explained(message: str) -> Iterator[None]:
    """Turn an error into a message. Each architecture and file format fails in its own way."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise RclibError(f"{message} ({cause}).") from error


def _transformers() -> Any:
    """The optional package, without its own warnings and progress bars."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
