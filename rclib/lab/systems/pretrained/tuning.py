"""Fine-tuning a model's top layers to put the answer's stand-in name in the gap."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rclib.config.settings import Settings
from rclib.lab.systems.pretrained.network import Model
from rclib.lab.systems.pretrained.prompts import Prompt
from rclib.util import machine
from rclib.util.checkpoints import save_tensors
from rclib.util.errors import RclibError
from rclib.util.storage import Damaged, opened

RATE = 5e-5
BATCH = 8
WARMUP_BATCHES = 10


def tune(
    model: Model, examples: Sequence[tuple[Prompt, int]], settings: Settings, checkpoint: Path
) -> dict[str, Tensor]:
    """One pass over (prompt, answer), resumed from `checkpoint`. Returns the changed weights."""
    tuned = _unfreeze(model.network, settings.lm_tune_layers)
    optimizer = torch.optim.Adam(tuned.values(), RATE)
    done = 0
    with suppress(Damaged):  # missing too: either way, the pass starts at its beginning
        with opened(checkpoint):
            state = torch.load(checkpoint, "cpu", weights_only=True)
        model.network.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        done = state["done"]

    saved_at = time.monotonic()
    starts = range(done, len(examples), BATCH)
    for start in machine.progress(starts, desc="Fine-tuning", unit=" batches"):
        end = start + BATCH
        warmup = end / (WARMUP_BATCHES * BATCH)
        decay = 1 - start / len(examples)
        optimizer.param_groups[0]["lr"] = RATE * min(warmup, decay)

        optimizer.zero_grad()
        for prompt, answer in examples[start:end]:
            loss = _loss(model, prompt, answer) / BATCH
            loss.backward()
        nn.utils.clip_grad_norm_(tuned.values(), 1.0)
        optimizer.step()

        is_due = time.monotonic() - saved_at >= settings.checkpoint_seconds
        if is_due or end >= len(examples):
            state = {"weights": tuned, "optimizer": optimizer.state_dict(), "done": end}
            save_tensors(state, checkpoint)
            saved_at = time.monotonic()
    model.network.zero_grad()
    model.network.requires_grad_(False)
    return {name: values.detach().cpu() for name, values in tuned.items()}


def _unfreeze(network: nn.Module, layers: int) -> dict[str, nn.Parameter]:
    """Let the top layers learn, and return their weights."""
    lists = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    stack = max(lists, key=len)  # architectures name it differently
    if layers > len(stack):
        raise RclibError(f"`lm_tune_layers` is {layers}, but the model has {len(stack)} layers.")
    stack[-layers:].requires_grad_(True)
    return {name: values for name, values in network.named_parameters() if values.requires_grad}


def _loss(model: Model, prompt: Prompt, answer: int) -> Tensor:
    """-log P(answer), among the first tokens of the candidates' names."""
    owners, first_places = np.unique(prompt.owners, return_index=True)
    candidates = owners[1:].tolist()  # the first is -1, for plain words
    first_tokens = prompt.ids[first_places[1:]].tolist()
    logits = model.run(prompt).logits[0, 0, first_tokens]
    return -logits.log_softmax(0)[candidates.index(answer)]
