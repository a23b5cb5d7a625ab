"""Tensors on disk, and the checkpoint from which training goes on as if it had never stopped."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rclib import machine
from rclib.errors import RclibError
from rclib.storage import Damaged, opened, stored
from rclib.training.steps import Step

FORMAT = 1
FOLDER_FLAG = 0x10  # among a zip member's attributes


@dataclass
class Progress:
    updates: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save_tensors(value: Any, path: Path) -> None:
    """By way of memory, as torch.save reports a full disk as a fault in its own zip writer."""
    torch.save(value, buffer := io.BytesIO())
    with stored(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load_tensors(path: Path, *remedy: str) -> Any:
    """On the CPU. A file with no checksum beside it still has the zip's own, which torch does not look at."""
    with opened(path, *remedy):
        with zipfile.ZipFile(path) as archive:
            # torch would skip a member that is flagged as a folder, and leave its tensor unset.
            if archive.testzip() or any(member.external_attr & FOLDER_FLAG for member in archive.infolist()):
                raise zipfile.BadZipFile
        return torch.load(path, "cpu", weights_only=True)


def save_checkpoint(path: Path, step: Step, progress: Progress) -> None:
    device = step.batches.device
    state = {
        "format": FORMAT,
        "progress": vars(progress),
        "weights": step.reader.state_dict(),
        "optimizer": step.optimizer.state_dict(),
        "total_loss": step.total_loss,
        "cpu_random": torch.get_rng_state(),
        "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }
    save_tensors(state, path)


def resume(path: Path, step: Step) -> Progress:
    """Put the step as the checkpoint has it. With none, or a damaged one, the step is left at the start."""
    if not path.exists():
        return Progress()
    try:
        state, device = load_tensors(path, "Training starts again."), step.batches.device
    except Damaged as error:
        print(error, file=machine.notices())
        return Progress()
    if state["format"] > FORMAT:
        raise RclibError(f"{path} was written by a later rclib. Upgrade this one.")
    step.reader.load_state_dict(state["weights"])
    step.restore(state["optimizer"])
    step.total_loss.copy_(state["total_loss"])
    torch.set_rng_state(state["cpu_random"])
    if device.type == "cuda" and state["cuda_random"] is not None:
        torch.cuda.set_rng_state(state["cuda_random"], device)
    return Progress(**state["progress"])
