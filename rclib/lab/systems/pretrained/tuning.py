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

RATE, BATCH = 5e-5, 8


def tune(
    model: Model, examples: Sequence[tuple[Prompt, int]], settings: Settings, checkpoint: Path
) -> dict[str, Tensor]:
    """One pass over (prompt, answer), resumed from `checkpoint`. Returns the weights that it changed."""
    stack = max(
        (each for each in model.network.modules() if isinstance(each, nn.ModuleList)), key=len
    )
    if settings.lm_tune_layers > len(stack):
        raise RclibError(
            f"`lm_tune_layers` is {settings.lm_tune_layers}, but the model has {len(stack)} layers."
        )
    stack[-settings.lm_tune_layers :].requires_grad_(True)
    tuned = {
        name: values for name, values in model.network.named_parameters() if values.requires_grad
    }
    optimizer, done, saved = torch.optim.Adam(tuned.values(), RATE), 0, time.monotonic()
    with suppress(Damaged):  # missing too: either way, the pass starts at its beginning
        with opened(checkpoint):
            state = torch.load(checkpoint, "cpu", weights_only=True)
        model.network.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        done = state["done"]
    for start in machine.progress(
        range(done, len(examples), BATCH), desc="Fine-tuning", unit=" batches"
    ):
        optimizer.param_groups[0]["lr"] = RATE * min(
            (start + BATCH) / (10 * BATCH), 1 - start / len(examples)
        )
        optimizer.zero_grad()
        for prompt, answer in examples[start : start + BATCH]:
            candidates, firsts = np.unique(
                prompt.owners, return_index=True
            )  # the first is -1, for plain words
            logits = model.run(prompt).logits[0, 0, prompt.ids[firsts[1:]].tolist()]
            (-logits.log_softmax(0)[list(candidates[1:]).index(answer)] / BATCH).backward()
        nn.utils.clip_grad_norm_(tuned.values(), 1.0)
        optimizer.step()
        if (
            start + BATCH >= len(examples)
            or time.monotonic() - saved >= settings.checkpoint_seconds
        ):
            save_tensors(
                {"weights": tuned, "optimizer": optimizer.state_dict(), "done": start + BATCH},
                checkpoint,
            )
            saved = time.monotonic()
    model.network.zero_grad()
    model.network.requires_grad_(False)
    return {name: values.detach().cpu() for name, values in tuned.items()}
