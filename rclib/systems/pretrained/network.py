"""A masked language model at work, and the evidence that one reading gives about each candidate."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rclib import machine
from rclib.errors import RclibError
from rclib.systems.pretrained import int8
from rclib.systems.pretrained.prompts import Prompt

# The 8-bit layers take their ranges from this text, so that no answer depends on the questions that came before it.
SAMPLE = """ (Miller) -- A ferry carrying 240 people ran aground off Harris on Tuesday, and three of its crew were hurt,
officials said. "We didn't see the rocks until it was too late," the captain, Clark, told Miller. The 52-year-old had
worked for Walker since 1998. Police in Harris have opened an inquiry, but no one has been charged. The company's shares
fell 4% in early trading; its chief executive, Baker, promised to pay $1.5 million to the passengers. Why did it happen?
Last season, Turner beat Evans 2-1 in the final, with a late goal from Cook. The president will visit next week.
 Clark was the captain of the ferry that ran aground near {}.""".replace("\n", " ")


def load_tokenizer(folder: Path) -> Any:
    with _loading(folder) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if None in (tokenizer.mask_token_id, tokenizer.cls_token_id, tokenizer.sep_token_id):
        raise RclibError(f"{folder} is not a masked language model of BERT's kind: it has no mask token.")
    return tokenizer


class Model:
    def __init__(self, folder: Path, device: torch.device) -> None:
        with _loading(folder) as transformers:
            options = {"attn_implementation": "eager", "dtype": torch.float32}  # no other gives the attention
            self.network = transformers.AutoModelForMaskedLM.from_pretrained(folder, **options)
        self.network.eval().requires_grad_(False).to(device)
        self.device = device
        self.network.base_model.register_forward_hook(_only_the_mask, with_kwargs=True)

    def use_int8(self, tokenizer: Any) -> None:
        ids = np.array(tokenizer.encode(SAMPLE.format(tokenizer.mask_token), truncation=True))
        int8.quantise(self.network.base_model, lambda: self.run(Prompt(ids, ids, 0)))

    def run(self, prompt: Prompt, **options: Any) -> Any:
        """The network's output. Its logits are [1, 1, vocabulary], for the mask alone."""
        ids = torch.from_numpy(prompt.ids)[None].to(self.device)
        return self.network(input_ids=ids, only_at=prompt.gap, **options)

    def read_all(self, questions: Sequence[Sequence[Prompt]]) -> list[dict[str, np.ndarray]]:
        """`read` for each. On a CPU, a question for each core is quicker than all cores on each question."""
        if self.device.type != "cpu" or len(questions) < max(2, machine.cores()):
            return list(map(self.read, questions))
        threads, pool = torch.get_num_threads(), ThreadPoolExecutor(machine.cores(), initializer=_one_thread)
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
            _, firsts, which = np.unique(prompt.owners[places], return_index=True, return_inverse=True)
            at, states = torch.from_numpy(places).to(self.device), torch.cat(out.hidden_states)
            values = {
                "logit": out.logits[0, 0].log_softmax(0)[prompt.ids[places[firsts]][which].tolist(), None],
                "to": torch.cat([heads[0, :, gap, at] for heads in out.attentions]).T,
                "back": torch.cat([heads[0, :, at, gap] for heads in out.attentions]).T,
                "alike": torch.cosine_similarity(states[:, at], states[:, gap, None], dim=2).T,
            }
            parts.append({"candidate": prompt.owners[places]} | {k: v.cpu().numpy() for k, v in values.items()})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _only_the_mask(encoder: Any, arguments: Any, options: dict[str, Any], output: Any) -> None:
    """Spare the output layer the other tokens, on which it would spend a sixth of the time."""
    states: Tensor = output.last_hidden_state
    output.last_hidden_state = states[:, options["only_at"], None]


def _one_thread() -> None:
    torch.set_num_threads(1)


@contextmanager
def _loading(folder: Path) -> Iterator[Any]:
    import transformers
    from safetensors import SafetensorError

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise RclibError(f"{folder} cannot be loaded as a masked language model: {cause}") from error
