"""The random generators that a reader may draw from: torch's, NumPy's, Python's and its own."""

import json
import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

KINDS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Start the global generators from a seed, and put them back afterwards."""
    with keeping_random_state(device):
        torch.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        yield


@contextmanager
def keeping_random_state(device: torch.device) -> Iterator[None]:
    """After this context, the global generators are as they were before it."""
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    try:
        with keeping_torchs_state(device):
            yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def keeping_torchs_state(device: torch.device) -> AbstractContextManager[None]:
    cards = [device] if device.type == "cuda" else []
    return torch.random.fork_rng(cards)


def generators_of(module: nn.Module) -> dict[str, Any]:
    """By name: the global ones of NumPy and Python, and those that are attributes of layers."""
    generators: dict[str, Any] = {"numpy": np.random, "python": random}
    for layer_name, layer in module.named_modules():
        for name, value in vars(layer).items():
            if isinstance(value, KINDS) and not isinstance(value, random.SystemRandom):
                generators[f"{layer_name}.{name}"] = value
    return generators


def get_state(generator: Any) -> Any:
    """In a form that `torch.load` takes with `weights_only`, which rules out NumPy's arrays."""
    if isinstance(generator, torch.Generator):
        return generator.get_state()
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.Generator):
        return json.dumps(generator.bit_generator.state, default=np.ndarray.tolist)
    return json.dumps(generator.get_state(legacy=False), default=np.ndarray.tolist)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(state)
    elif generator is random or isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = json.loads(state)
    else:
        generator.set_state(json.loads(state))
