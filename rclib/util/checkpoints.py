"""Weights on disk, and checkpoints, from which training goes on as if it had never stopped."""

import copy
import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rclib.util import machine, randomness, storage
from rclib.util.errors import RclibError

CHECKPOINT = "checkpoint.pt"
FORMAT = 1
FOLDER_FLAG = 0x10  # among the attributes of a zip's member


@dataclass
class Progress:
    """How far training has come."""

    updates: int = 0
    seconds: float = 0.0
    first_loss: float = 10.0
    history: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Any] = field(default_factory=dict)
    best_buffers: dict[str, Tensor] = field(default_factory=dict)


def save_checkpoint(
    path: Path,
    module: nn.Module,
    optimizer: torch.optim.Optimizer,
    total_loss: Tensor,
    progress: Progress,
) -> None:
    generators = randomness.generators_of(module)
    state = {
        "format": FORMAT,
        "progress": vars(progress),
        "weights": module.state_dict(),
        "buffers": copy_buffers(module),
        "optimizer": optimizer.state_dict(),
        "total_loss": total_loss,
        "cpu_random": torch.get_rng_state(),
        "cuda_random": None,
        "other_random": {name: randomness.get_state(each) for name, each in generators.items()},
    }
    if total_loss.is_cuda:
        state["cuda_random"] = torch.cuda.get_rng_state(total_loss.device)
    save_tensors(state, path)


def resume(
    path: Path, module: nn.Module, optimizer: torch.optim.Optimizer, total_loss: Tensor
) -> Progress:
    """Put everything as the checkpoint has it. With none, or a damaged one, nothing changes."""
    if not path.exists():
        return Progress()
    try:
        state = load_tensors(path, "Training starts again.")
    except storage.Damaged as error:
        print(error, file=machine.notices())
        return Progress()
    if state["format"] > FORMAT:
        raise RclibError(f"{path} was written by a later rclib. Upgrade this one.")

    load_weights(module, state["weights"], path, "Delete it to train from the start.")
    load_buffers(module, state.get("buffers", {}))
    _load_moments(optimizer, state["optimizer"])
    total_loss.copy_(state["total_loss"])

    torch.set_rng_state(state["cpu_random"])
    if total_loss.is_cuda and state["cuda_random"] is not None:
        torch.cuda.set_rng_state(state["cuda_random"], total_loss.device)
    random_states = state.get("other_random", {})
    for name, generator in randomness.generators_of(module).items():
        if name in random_states:
            randomness.set_state(generator, random_states[name])
    return Progress(**state["progress"])


def _load_moments(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """The optimiser keeps its own options, which suit this device."""
    groups = optimizer.state_dict()["param_groups"]
    if _muons_weights(saved["param_groups"]) == _muons_weights(groups):
        optimizer.load_state_dict({"state": saved["state"], "param_groups": groups})
    else:
        notice = "Muon had other matrices at the checkpoint, so the momentum starts from zero."
        print(notice, file=machine.notices())


def _muons_weights(groups: list[dict[str, Any]]) -> list[list[int]]:
    return [group["params"] for group in groups if group.get("blocks")]


def copy_weights(module: nn.Module) -> dict[str, Any]:
    """A copy of the `state_dict`, on the CPU."""
    weights = {}
    for name, value in module.state_dict().items():
        if isinstance(value, Tensor):
            weights[name] = value.to("cpu", copy=True)
        else:  # from a layer's `get_extra_state`
            weights[name] = copy.deepcopy(value)
    return weights


def load_weights(module: nn.Module, weights: dict[str, Any], path: Path, remedy: str) -> None:
    """`path` is the file that they came from."""
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        first_fault = str(error).splitlines()[1].strip()[:200]
        message = f"{path} does not fit this reader ({first_fault}). {remedy}"
        raise storage.Damaged(message) from error


def copy_buffers(module: nn.Module) -> dict[str, Tensor]:
    """What the `state_dict` lacks: buffers that are not persistent, and plain tensor attributes."""
    buffers = {}
    for layer_name, layer in module.named_modules():
        for name in [*layer._non_persistent_buffers_set, *vars(layer)]:
            value = getattr(layer, name, None)
            if isinstance(value, Tensor) and not value.requires_grad:
                buffers[f"{layer_name}.{name}"] = value.to("cpu", copy=True)
    return buffers


def load_buffers(module: nn.Module, buffers: dict[str, Tensor]) -> None:
    """One that the layer lacks, or has in another shape, is a cache. That is left to the layer."""
    layers = dict(module.named_modules())
    for full_name, saved in buffers.items():
        layer_name, _, name = full_name.rpartition(".")
        value = getattr(layers.get(layer_name), name, None)
        if isinstance(value, Tensor) and value.shape == saved.shape:
            setattr(layers[layer_name], name, saved.to(value.device, copy=True))


def save_tensors(value: Any, path: Path) -> None:
    """By way of memory, as torch.save reports a full disk as a fault in its own zip writer."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    with storage.stored(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load_tensors(path: Path, *remedy: str) -> Any:
    """On the CPU. The file is a zip, whose checksums torch does not look at."""
    with storage.opened(path, *remedy):
        with zipfile.ZipFile(path) as archive:
            # torch would skip a member that is flagged as a folder, and leave its tensor unset.
            has_folder = any(member.external_attr & FOLDER_FLAG for member in archive.infolist())
            if has_folder or archive.testzip():
                raise zipfile.BadZipFile
        return torch.load(path, "cpu", weights_only=True)
