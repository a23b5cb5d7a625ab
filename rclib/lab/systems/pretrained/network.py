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

# The 8-bit layers take their ranges from this text, so that no answer depends on the questions that came before it.
SAMPLE = """ (Miller) -- A ferry carrying 240 people ran aground off Harris on Tuesday, and three of its crew were hurt,
officials said. "We didn't see the rocks until it was too late," the captain, Clark, told Miller. The 52-year-old had
worked for Walker since 1998. Police in Harris have opened an inquiry, but no one has been charged. The company's shares
fell 4% in early trading; its chief executive, Baker, promised to pay $1.5 million to the passengers. Why did it happen?
Last season, Turner beat Evans 2-1 in the final, with a late goal from Cook. The president will visit next week.
 Clark was the captain of the ferry that ran aground near {}.""".replace("\n", " ")
TRIAL = Prompt(np.arange(5, 16), np.arange(11) % 2 - 1, 1)  # to see that a model can be read at all
_GAP: ContextVar[int] = ContextVar("gap")  # in the prompt that this thread is reading


def load_tokenizer(folder: Path) -> Any:
    with _explained(f"{folder} cannot be loaded as a masked language model"):
        tokenizer = _transformers().AutoTokenizer.from_pretrained(folder)
        positions = (
            getattr(
                _transformers().AutoConfig.from_pretrained(folder), "max_position_embeddings", 0
            )
            or 0
        )
    if None in (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id):
        raise RclibError(
            f"{folder} is not a masked language model of BERT's kind: it has no mask token."
        )
    if (
        0 < positions < LONGEST
    ):  # RoBERTa's kind keeps two for padding, and a tokenizer need not know of any limit
        tokenizer.model_max_length = min(tokenizer.model_max_length, positions - 2)
    return tokenizer


class Model:
    """Any architecture that gives its attention over the tokens. Another is refused by name, as it loads."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        with _explained(f"{folder} cannot be loaded as a masked language model"):
            self.network, loaded = _transformers().AutoModelForMaskedLM.from_pretrained(
                folder, output_loading_info=True, attn_implementation="eager", dtype=torch.float32
            )  # no other implementation returns the attention
        self.device, self.kind = device, self.network.config.model_type
        self.unusable = f"The {self.kind} model in {folder} cannot be used"
        if missing := sorted(
            loaded["missing_keys"]
        ):  # transformers has filled them with random numbers
            raise RclibError(
                f"{self.unusable}: it was saved without weights that it needs, such as {missing[0]}."
            )
        self.network.eval().requires_grad_(False).to(device)
        self.network.base_model.register_forward_hook(_only_the_mask)
        with _explained(
            f"{self.unusable}: it does not give each head's attention, and a guess at the mask"
        ):
            self.read([TRIAL])

    def use_int8(self, tokenizer: Any) -> None:
        ids = np.array(tokenizer.encode(SAMPLE.format(tokenizer.mask_token), truncation=True))
        with _explained(f"{self.unusable} in 8 bits. Set `lm_int8` to false"):
            int8.quantise(self.network.base_model, lambda: self.run(Prompt(ids, ids, 0)))
            self.read([TRIAL])

    def run(self, prompt: Prompt, **options: Any) -> Any:
        """The network's output. Its logits are [1, 1, vocabulary], for the mask alone."""
        _GAP.set(prompt.gap)
        return self.network(input_ids=torch.from_numpy(prompt.ids)[None].to(self.device), **options)

    def read_all(self, questions: Sequence[Sequence[Prompt]]) -> list[dict[str, np.ndarray]]:
        """`read` for each. On a CPU, a question for each core is quicker than all cores on each question."""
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
        to, back   each head's attention from the mask to the token, and from the token to the mask
        alike      at each layer, the cosine of the two states
        """
        parts = []
        for prompt in prompts:
            out = self.run(prompt, output_attentions=True, output_hidden_states=True)
            places, gap = np.flatnonzero(prompt.owners >= 0), prompt.gap
            _, firsts, which = np.unique(
                prompt.owners[places], return_index=True, return_inverse=True
            )
            at, states = torch.from_numpy(places).to(self.device), torch.cat(out.hidden_states)
            heads = [self._square(layer[0]) for layer in out.attentions]
            if out.logits.shape[1] != 1 or {layer.shape[1:] for layer in heads} != {
                (len(prompt.ids),) * 2
            }:
                raise ValueError("its output has other shapes")
            values = {
                "logit": out.logits[0, 0].log_softmax(0)[
                    prompt.ids[places[firsts]][which].tolist(), None
                ],
                "to": torch.cat([layer[:, gap, at] for layer in heads]).T,
                "back": torch.cat([layer[:, at, gap] for layer in heads]).T,
                "alike": torch.cosine_similarity(states[:, at], states[:, gap, None], dim=2).T,
            }
            parts.append(
                {"candidate": prompt.owners[places]}
                | {k: v.cpu().numpy() for k, v in values.items()}
            )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _square(self, heads: Tensor) -> Tensor:
        """A layer's attention as [head, from, to]. Longformer's has, for each token, only a window around it."""
        if self.kind != "longformer":
            return heads
        tokens, width = torch.arange(heads.shape[1], device=heads.device), heads.shape[2]
        place = tokens - tokens[:, None] + width // 2
        return heads[:, tokens[:, None], place.clamp(0, width - 1)] * (
            (place >= 0) & (place < width)
        )


def _only_the_mask(encoder: Any, arguments: Any, output: Any) -> None:
    """Spare the output layer the other tokens, on which it would spend a sixth of the time."""
    output.last_hidden_state = output.last_hidden_state[:, _GAP.get(), None]


@contextmanager
def _explained(message: str) -> Iterator[None]:
    """Turn an error into a message. Each architecture, and each library behind a format, fails in its own way."""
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
